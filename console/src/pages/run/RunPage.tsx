import "./run.css";

import { useMemo } from "react";
import { useParams } from "wouter";

import { api } from "../../api/clients";
import { cache, useLoad, usePages } from "../../api/queries";
import type { Event } from "../../gen/longrun/v1/event_pb";
import type { Run } from "../../gen/longrun/v1/run_pb";
import { StatusBadge } from "../../ui/Badge";
import { Page } from "../../ui/Page";
import { Loaded, More, Problem } from "../../ui/states";
import { useNow } from "../common/hooks";
import { Section } from "../common/layout";
import { Graph } from "../graph/Graph";
import { pathOf } from "../graph/path";
import { shapeOf } from "../graph/shape";
import { isActive, useRun } from "../runs/facts";
import { RunsTable } from "../runs/RunsTable";
import { Outcome } from "./Outcome";
import { RunActions } from "./RunActions";
import { RunFacts, RunFigures } from "./summary";
import { foldTimeline } from "./timeline";
import { TimelineView } from "./TimelineView";
import { useEvents } from "./useEvents";

export function RunPage() {
  const { id = "" } = useParams();
  const known = cache.getQueryData<Run>(["run", id]);
  const query = useRun(id, known && isActive(known) ? 2000 : false);
  const run = query.data;
  const about = run && (
    <span className="row">
      <StatusBadge status={run.status} /> <span className="mono">{run.id}</span>
    </span>
  );
  return (
    <Page title={run ? `Run of ${run.agent}` : "Run"} about={about} actions={run && <RunActions key={id} run={run} />}>
      <Loaded query={query}>{(loaded) => <RunView key={id} run={loaded} />}</Loaded>
    </Page>
  );
}

function RunView({ run }: { run: Run }) {
  const { events, error } = useEvents(run.id);
  const entries = useMemo(() => foldTimeline(events), [events]);
  // The browser's clock may be behind the worker's.
  const now = entries.reduce((latest, { start, end = start }) => Math.max(latest, end), useNow(isActive(run)));
  return (
    <>
      <RunFigures run={run} entries={entries} now={now} />
      <div className="columns">
        <div className="stack">
          <Outcome run={run} />
          <Section title="Timeline">
            <Problem error={error} />
            {!run.startTime && !events.length && <p className="card muted">No worker has taken this run.</p>}
            {entries.length > 0 && <TimelineView run={run} entries={entries} now={now} />}
          </Section>
        </div>
        <div className="stack">
          <PathTaken run={run} events={events} />
          <RunFacts run={run} />
        </div>
      </div>
      <Children run={run} />
    </>
  );
}

function PathTaken({ run, events }: { run: Run; events: Event[] }) {
  const agent = `${run.agent}@${run.agentVersion}`;
  const query = useLoad(["agent", agent], (call) => api.agents.getAgent({ agent }, call));
  // An extraction has its agent's name, and none of its graph.
  const definition = run.extraction ? "{}" : query.data?.agent?.definitionJson;
  const shape = useMemo(() => (definition ? shapeOf(definition) : undefined), [definition]);
  const path = useMemo(() => shape && pathOf(shape, events), [shape, events]);
  return (
    <Section title="Path taken">
      <div className="card">
        {shape ? <Graph shape={shape} path={path} /> : <Loaded query={query}>{() => null}</Loaded>}
      </div>
    </Section>
  );
}

function Children({ run }: { run: Run }) {
  const children = usePages(
    ["run", run.id, "children"],
    (pageToken, call) => api.runs.listRuns({ parentRunId: run.id, pageToken }, call),
    (page) => page.runs,
    { every: isActive(run) && 3000 },
  );
  if (!children.data?.length) return <Problem error={children.error} />;
  return (
    <Section title="Children">
      <RunsTable label="Children" runs={children.data} />
      <More query={children} />
    </Section>
  );
}
