import { api } from "../../api/clients";
import { useAction } from "../../api/queries";
import type { Worker } from "../../gen/longrun/v1/operations_service_pb";
import { Badge } from "../../ui/Badge";
import { Problem } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";
import { Time } from "../../ui/Time";
import { Confirm } from "../common/controls";

function Drain({ worker: { id, host, drained } }: { worker: Worker }) {
  const undo = useAction(() => api.operations.drainWorker({ workerId: id, undo: true }));
  if (!drained) {
    return (
      <Confirm action="Drain" act={() => api.operations.drainWorker({ workerId: id })}>
        The worker on {host} hands its runs over and takes no more, until this is undone or it restarts.
      </Confirm>
    );
  }
  return (
    <>
      <button disabled={undo.isPending} onClick={() => undo.mutate()}>
        Undo drain
      </button>
      <Problem error={undo.error} />
    </>
  );
}

const COLUMNS: Column<Worker>[] = [
  {
    title: "Host",
    cell: ({ host, pid, drained }) => (
      <span className="verbatim">
        {host} <span className="muted small">pid {pid}</span> {drained && <Badge tone="warn">drained</Badge>}
      </span>
    ),
  },
  { title: "Queue", minor: true, cell: ({ queue }) => queue || "its own thread" },
  {
    title: "Slots in use",
    cell: ({ runs, slots }) => (
      <span className="row">
        <progress value={runs} max={slots} aria-label="Slots in use" /> {runs} of {slots}
      </span>
    ),
  },
  { title: "Release", minor: true, cell: ({ version }) => version },
  { title: "Started", minor: true, cell: ({ startTime }) => <Time at={startTime} /> },
  { title: "Heartbeat", minor: true, cell: ({ renewTime }) => <Time at={renewTime} /> },
  { title: "Action", numeric: true, cell: (worker) => <Drain worker={worker} /> },
];

export function Workers({ workers }: { workers: Worker[] }) {
  const empty = (
    <p className="notice bad">
      No worker is alive, so no run can move. Start one with <code>longrun worker</code>.
    </p>
  );
  return <Table label="Workers" columns={COLUMNS} rows={workers} rowKey={({ id }) => id} empty={empty} />;
}
