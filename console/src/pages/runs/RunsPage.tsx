import { Activity, SearchX } from "lucide-react";
import { Link } from "wouter";

import { api } from "../../api/clients";
import { usePages } from "../../api/queries";
import { RunStatus } from "../../gen/longrun/v1/run_pb";
import { Page } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/states";
import { useAgents } from "../agents/definition";
import { Segments, Select, TextFilter } from "../common/controls";
import { useAddress } from "../common/hooks";
import { RunsTable } from "./RunsTable";

const STATUSES = [
  ["", "All", undefined],
  ["queued", "Queued", RunStatus.QUEUED],
  ["running", "Running", RunStatus.RUNNING],
  ["waiting", "Waiting", RunStatus.WAITING],
  ["succeeded", "Succeeded", RunStatus.SUCCEEDED],
  ["failed", "Failed", RunStatus.FAILED],
  ["timed_out", "Timed out", RunStatus.TIMED_OUT],
  ["cancelled", "Cancelled", RunStatus.CANCELLED],
] as const;

const FILTERS = ["status", "agent", "user", "thread", "metadata", "parent"];

/** `a=1, b=2` */
function pairs(text: string): Record<string, string> {
  const found = text.split(",").map((pair) => /^([^=]+)=(.*)$/.exec(pair.trim()));
  return Object.fromEntries(found.flatMap((pair) => (pair ? [[pair[1], pair[2]]] : [])));
}

export function RunsPage() {
  const [get, set] = useAddress();
  const agents = useAgents().data ?? [];
  const status = STATUSES.find(([name]) => name === get("status"))?.[2];
  const filter = {
    statuses: status ? [status] : [],
    agent: get("agent"),
    user: get("user"),
    threadId: get("thread"),
    parentRunId: get("parent"),
    metadata: pairs(get("metadata")),
  };
  const runs = usePages(
    ["runs", ...FILTERS.map(get)],
    (pageToken, call) => api.runs.listRuns({ ...filter, pageToken, pageSize: 30 }, call),
    (page) => page.runs,
    { every: 4000 },
  );
  const bound = (key: string) => ({ value: get(key), onChange: (value: string) => set({ [key]: value }) });
  const isFiltered = FILTERS.some(get);
  const empty = isFiltered ? (
    <Empty icon={SearchX} title="No run matches">
      Every filter must match exactly.
    </Empty>
  ) : (
    <Empty icon={Activity} title="No runs yet">
      <Link href="/chat">Start a chat</Link>, or use <code>longrun run AGENT TEXT</code>.
    </Empty>
  );

  return (
    <Page title="Runs" about="Newest first, and why each one waits.">
      <search className="stack">
        <div>
          <Segments label="Status" {...bound("status")} options={STATUSES.map(([name, title]) => [name, title])} />
        </div>
        <div className="filters">
          <Select
            label="Agent"
            {...bound("agent")}
            options={[["", "Any"], ...agents.map(({ name }) => [name, name] as const)]}
          />
          <TextFilter label="End user" {...bound("user")} />
          <TextFilter label="Thread" {...bound("thread")} />
          <TextFilter label="Metadata" placeholder="key=value" {...bound("metadata")} />
          {get("parent") && <TextFilter label="Parent run" {...bound("parent")} />}
          {isFiltered && (
            <Link className="button quiet" href="/runs">
              Clear
            </Link>
          )}
        </div>
      </search>
      <Loaded query={runs}>{(rows) => <RunsTable label="Runs" runs={rows} empty={empty} />}</Loaded>
      <More query={runs} />
    </Page>
  );
}
