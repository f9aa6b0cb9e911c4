import { timestampDate, timestampMs } from "@bufbuild/protobuf/wkt";

import { api } from "../../api/clients";
import { usePages } from "../../api/queries";
import { type Occurrence, OccurrenceOutcome as Outcome } from "../../gen/longrun/v1/schedule_service_pb";
import { Badge, type Tone } from "../../ui/Badge";
import { duration, words } from "../../ui/format";
import { Loaded, More } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";
import { Section } from "../common/layout";
import { RunLink } from "../common/links";

const TONES: Partial<Record<Outcome, Tone>> = {
  [Outcome.STARTED]: "info",
  [Outcome.SUCCEEDED]: "good",
  [Outcome.SKIPPED]: "warn",
  [Outcome.MISSED]: "warn",
  [Outcome.REFUSED]: "bad",
  [Outcome.FAILED]: "bad",
  [Outcome.TIMED_OUT]: "bad",
};

const COLUMNS: Column<Occurrence>[] = [
  {
    title: "Due",
    cell: ({ dueTime, triggered }) => (
      <>
        {dueTime && timestampDate(dueTime).toLocaleString()} {triggered && <Badge>triggered</Badge>}
      </>
    ),
  },
  {
    title: "Outcome",
    cell: ({ outcome, detail }) => (
      <>
        <Badge tone={TONES[outcome]}>{words(Outcome[outcome])}</Badge>
        <div className="muted small">{detail}</div>
      </>
    ),
  },
  { title: "Run", cell: ({ runId }) => runId && <RunLink id={runId} /> },
  {
    title: "Took",
    numeric: true,
    minor: true,
    cell: ({ startTime, endTime }) =>
      startTime && endTime ? duration(timestampMs(endTime) - timestampMs(startTime)) : "–",
  },
];

export function History({ name }: { name: string }) {
  const history = usePages(
    ["occurrences", name],
    (pageToken, call) => api.schedules.listOccurrences({ name, pageToken, pageSize: 20 }, call),
    (page) => page.occurrences,
    { every: 3000 },
  );
  const key = ({ dueTime, triggered }: Occurrence) => `${dueTime?.seconds} ${dueTime?.nanos} ${triggered}`;
  const empty = <p className="card muted">It has not come due yet.</p>;
  return (
    <Section title="History">
      <Loaded query={history}>
        {(rows) => <Table label="History" columns={COLUMNS} rows={rows} rowKey={key} empty={empty} />}
      </Loaded>
      <More query={history} />
    </Section>
  );
}
