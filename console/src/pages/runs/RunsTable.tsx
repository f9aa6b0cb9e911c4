import "./runs.css";

import type { ReactNode } from "react";
import { Link } from "wouter";

import { type Run, RunStatus, StopReason } from "../../gen/longrun/v1/run_pb";
import { StatusBadge } from "../../ui/Badge";
import { count, duration, sentence, words } from "../../ui/format";
import { type Column, Table } from "../../ui/Table";
import { Time } from "../../ui/Time";
import { cost, shortId } from "../common/format";
import { elapsed, inputText, isActive, useRun } from "./facts";
import { HoldupText } from "./HoldupText";

/** Each reason takes a call of its own. */
function Holdup({ run }: { run: Run }) {
  const holdup = useRun(run.id, run.status === RunStatus.RUNNING ? 30_000 : 10_000).data?.holdup;
  return (
    holdup && (
      <div className="small run-holdup">
        <HoldupText holdup={holdup} />
      </div>
    )
  );
}

function Summary({ run }: { run: Run }) {
  const input = inputText(run.input).slice(0, 300);
  const stop = sentence(run.stopDetail || words(StopReason[run.stopReason]));
  return (
    <div className="fill">
      <Link className="clip run-input" href={`/runs/${run.id}`} title={input}>
        {input.trim() || `Run ${shortId(run.id)}`}
      </Link>
      {isActive(run) ? (
        <Holdup key={run.status} run={run} />
      ) : (
        run.stopReason !== StopReason.COMPLETED && (
          <div className="small muted clip" title={stop}>
            {stop}
          </div>
        )
      )}
    </div>
  );
}

function took(run: Run) {
  const millis = elapsed(run, Date.now());
  return millis === undefined ? "–" : duration(millis);
}

const COLUMNS: Column<Run>[] = [
  { title: "Status", cell: ({ status }) => <StatusBadge status={status} /> },
  { title: "Input", cell: (run) => <Summary run={run} /> },
  {
    title: "Agent",
    minor: true,
    cell: (run) => (
      <span className="nowrap">
        {run.agent}
        <span className="muted">
          @{run.agentVersion} {run.parentRunId && (run.extraction ? "· extraction" : "· child")}
        </span>
      </span>
    ),
  },
  { title: "Took", numeric: true, minor: true, cell: took },
  {
    title: "Tokens",
    numeric: true,
    minor: true,
    cell: ({ usage }) => (usage?.inputTokens ? count(usage.inputTokens + usage.outputTokens) : "–"),
  },
  { title: "Cost", numeric: true, minor: true, cell: ({ usage }) => cost(usage?.cost ?? 0) },
  { title: "Created", numeric: true, minor: true, cell: ({ createTime }) => <Time at={createTime} /> },
];

export function RunsTable({ label, runs, empty }: { label: string; runs: Run[]; empty?: ReactNode }) {
  return <Table label={label} columns={COLUMNS} rows={runs} rowKey={({ id }) => id} empty={empty} />;
}
