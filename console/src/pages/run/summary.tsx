import { timestampDate, timestampMs } from "@bufbuild/protobuf/wkt";
import { Link } from "wouter";

import type { Run } from "../../gen/longrun/v1/run_pb";
import { count, duration } from "../../ui/format";
import { compact, cost, plural } from "../common/format";
import { Facts, Figure, Figures, Section } from "../common/layout";
import { AgentLink, RunLink } from "../common/links";
import { elapsed } from "../runs/facts";
import type { Entry } from "./entry";
import { totalsOf } from "./totals";

export function RunFigures({ run, entries, now }: { run: Run; entries: Entry[]; now: number }) {
  const totals = totalsOf(entries, now);
  const took = elapsed(run, now);
  const input = Number(run.usage?.inputTokens ?? totals.inputTokens);
  const output = Number(run.usage?.outputTokens ?? totals.outputTokens);
  const price = run.usage?.cost ?? totals.cost;
  if (took === undefined) return null;
  return (
    <Figures>
      <Figure name="Took" note={totals.waitMs > 0 && `${duration(totals.waitMs)} waiting`}>
        {duration(took)}
      </Figure>
      <Figure name="Steps" note={totals.handovers > 0 && `${plural(totals.handovers, "change")} of worker`}>
        {count(totals.steps)}
      </Figure>
      <Figure name="Model time">{duration(totals.modelMs)}</Figure>
      <Figure name="Tool time" note={totals.childMs > 0 && `${duration(totals.childMs)} in children`}>
        {duration(totals.toolMs)}
      </Figure>
      <Figure name="Tokens" note={`${compact(input)} in, ${compact(output)} out`}>
        {count(input + output)}
      </Figure>
      <Figure name="Cost" note={!price && input > 0 && "No price is set"}>
        {cost(price)}
      </Figure>
    </Figures>
  );
}

const json = (value: object | undefined) => Object.keys(value ?? {}).length > 0 && <code>{JSON.stringify(value)}</code>;

export function RunFacts({ run }: { run: Run }) {
  const { createTime, startTime } = run;
  const runsWith = (key: string, value: string) =>
    value && <Link href={`/runs?${new URLSearchParams({ [key]: value })}`}>{value}</Link>;
  return (
    <Section title="Details">
      <div className="card">
        <Facts
          of={{
            Agent: <AgentLink name={run.agent} version={run.agentVersion} />,
            Thread: <span className="mono">{runsWith("thread", run.threadId)}</span>,
            "End user": runsWith("user", run.user),
            Parent: run.parentRunId && <RunLink id={run.parentRunId} />,
            "Retry of": run.retryOfRunId && <RunLink id={run.retryOfRunId} />,
            Created: createTime && timestampDate(createTime).toLocaleString(),
            Queued: createTime && startTime && duration(Math.max(0, timestampMs(startTime) - timestampMs(createTime))),
            Queue: run.queue,
            Priority: run.priority,
            Files: run.files.map(({ name }) => name).join(", "),
            Metadata: json(run.metadata),
            Context: json(run.context),
            Overrides: json(run.overrides),
            Trace: run.traceId && <code>{run.traceId}</code>,
          }}
        />
      </div>
    </Section>
  );
}
