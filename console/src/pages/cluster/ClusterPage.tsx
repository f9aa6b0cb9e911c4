import { timestampFromMs } from "@bufbuild/protobuf/wkt";

import { api } from "../../api/clients";
import { allPages, useLoad } from "../../api/queries";
import { useCaller, useMay } from "../../app/caller";
import { AccessRole } from "../../gen/longrun/v1/access_service_pb";
import type { Pause } from "../../gen/longrun/v1/operations_service_pb";
import { Badge } from "../../ui/Badge";
import { count } from "../../ui/format";
import { Page } from "../../ui/Page";
import { Loaded } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";
import { Time } from "../../ui/Time";
import { Section } from "../common/layout";
import { ACTIVE } from "../runs/facts";
import { Activity } from "./Activity";
import { sample } from "./sample";
import { type Queue, queuesOf } from "./series";
import { Workers } from "./Workers";

const EVERY = { every: 5000 };

const QUEUES: Column<Queue>[] = [
  { title: "Queue", cell: ({ name }) => name },
  { title: "Queued", numeric: true, cell: ({ queued }) => count(queued) },
  { title: "Running", numeric: true, cell: ({ running }) => count(running) },
  { title: "Waiting", numeric: true, minor: true, cell: ({ waiting }) => count(waiting) },
  {
    title: "Oldest queued",
    numeric: true,
    minor: true,
    cell: ({ oldest }) => <Time at={oldest ? timestampFromMs(oldest) : undefined} />,
  },
];

const CAPACITY: Column<Queue>[] = [
  { title: "Workers", numeric: true, cell: ({ workers }) => workers || <Badge tone="bad">none</Badge> },
  { title: "Slots", numeric: true, minor: true, cell: ({ slots }) => count(slots) },
];

function PauseNotice({ pause: { target, reason, actor, createTime } }: { pause: Pause }) {
  const what = target?.agent ? `the agent ${target.agent}` : target?.tool ? `the tool ${target.tool}` : "all runs";
  return (
    <p className="notice warn">
      <strong>
        Paused: {what}
        {target?.allTenants && ", in every tenant"}.
      </strong>{" "}
      Set by {actor} <Time at={createTime} />
      {reason && `: ${reason}`}. <code>longrun resume</code> lifts it.
    </p>
  );
}

export function ClusterPage() {
  const tenant = useCaller().data?.tenant;
  const isOperator = useMay(AccessRole.OPERATOR);
  const active = useLoad(["active runs"], (call) => sample(ACTIVE, 0, call), EVERY);
  const pauses = useLoad(["pauses"], (call) => api.operations.listPauses({ pageSize: 1000 }, call), EVERY);
  const workers = useLoad(
    ["workers"],
    (call) =>
      allPages(
        (pageToken) => api.operations.listWorkers({ pageToken, pageSize: 1000 }, call),
        (page) => page.workers,
      ),
    { ...EVERY, enabled: isOperator },
  );
  return (
    <Page
      title="Cluster"
      about={`Load and capacity. It counts the runs that this login sees in the tenant “${tenant}”.`}
    >
      {pauses.data?.pauses.map((pause, index) => (
        <PauseNotice key={index} pause={pause} />
      ))}
      <Activity />
      <Section title="Queues">
        <Loaded query={active}>
          {({ runs, isCut }) => (
            <>
              {isCut && <p className="notice warn">Only the newest {count(runs.length)} active runs are counted.</p>}
              <Table
                label="Queues"
                columns={workers.data ? [...QUEUES, ...CAPACITY] : QUEUES}
                rows={queuesOf(runs, workers.data ?? [])}
                rowKey={({ name }) => name}
              />
            </>
          )}
        </Loaded>
      </Section>
      <Section title="Workers">
        {isOperator ? (
          <Loaded query={workers}>{(all) => <Workers workers={all} />}</Loaded>
        ) : (
          <p className="notice">Workers serve every tenant, so only an operator's key may see them.</p>
        )}
      </Section>
    </Page>
  );
}
