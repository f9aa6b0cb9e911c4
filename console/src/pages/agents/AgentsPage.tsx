import { Bot } from "lucide-react";
import { Link } from "wouter";

import type { Agent } from "../../gen/longrun/v1/agent_service_pb";
import { Badge } from "../../ui/Badge";
import { Page } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";
import { Time } from "../../ui/Time";
import { outline, useAgents } from "./definition";

const COLUMNS: Column<Agent>[] = [
  {
    title: "Agent",
    cell: (agent) => (
      <>
        <Link href={`/agents/${agent.name}`}>{agent.name}</Link>
        <div className="muted small verbatim">{outline(agent).description}</div>
      </>
    ),
  },
  { title: "Kind", minor: true, cell: (agent) => <Badge>{outline(agent).kind}</Badge> },
  { title: "Model", minor: true, cell: (agent) => outline(agent).model },
  { title: "Version", numeric: true, cell: ({ version }) => version },
  { title: "Applied", numeric: true, minor: true, cell: ({ createTime }) => <Time at={createTime} /> },
];

export function AgentsPage() {
  const empty = (
    <Empty icon={Bot} title="No agents yet">
      Add one with <code>longrun agents apply FILE</code>.
    </Empty>
  );
  return (
    <Page title="Agents" about="A version never changes, and a run stays on the one that admitted it.">
      <Loaded query={useAgents()}>
        {(rows) => <Table label="Agents" columns={COLUMNS} rows={rows} rowKey={({ name }) => name} empty={empty} />}
      </Loaded>
    </Page>
  );
}
