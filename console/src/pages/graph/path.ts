// The log says which nodes ran in each super-step, and not which edges chose them. An edge counts as taken when its
// target ran right after its source.

import type { Event } from "../../gen/longrun/v1/event_pb";
import { RunStatus } from "../../gen/longrun/v1/run_pb";
import { END, type GraphEdge, type Shape, START } from "./shape";

export interface Path {
  /** How often each node ran. */
  visits: Map<string, number>;
  edges: Set<GraphEdge>;
  /** Where the run is now, or where it stopped short. */
  current: Set<string>;
  stopped: boolean;
}

interface Trail {
  steps: string[][];
  /** The nodes of the last step that have finished. */
  finished: Set<string>;
}

function superSteps(events: readonly Event[]): Trail {
  const trail: Trail = { steps: [], finished: new Set() };
  for (const { kind, scope } of events) {
    if (kind.case === "superStepStarted" && !scope) {
      // A retry or a fork begins in the middle.
      if (kind.value.step === 1) trail.steps.push([START]);
      trail.steps.push(kind.value.nodes);
      trail.finished.clear();
    } else if (kind.case === "nodeFinished" && !scope.includes("/")) {
      trail.finished.add(scope.slice(0, scope.lastIndexOf(":")));
    }
  }
  return trail;
}

function loopSteps(events: readonly Event[]): Trail {
  const steps = events.length > 0 ? [[START], ["model"]] : [];
  const open = new Set<string>();
  let answered = false;
  for (const { kind } of events.filter(({ scope }) => !scope)) {
    if (kind.case === "modelReplied") {
      // After steering the model speaks again, with no tools between.
      if (answered) steps.push(["model"]);
      for (const { id } of kind.value.message?.toolCalls ?? []) open.add(id);
      answered = open.size === 0;
      if (!answered) steps.push(["tools"]);
    } else if (kind.case === "toolFinished" && open.delete(kind.value.message?.toolCallId ?? "") && open.size === 0) {
      steps.push(["model"]);
    } else if (kind.case === "runEnded" && !answered && steps.length > 2 && steps.at(-1)?.[0] === "model") {
      // Results are also logged as a run is stopped, and no call follows them.
      if (!events.some((event) => event.kind.case === "modelFailed")) steps.pop();
    }
  }
  return { steps, finished: new Set() };
}

export function pathOf(shape: Shape, events: readonly Event[]): Path {
  const { steps, finished } = shape.loop ? loopSteps(events) : superSteps(events);
  const status = events.flatMap(({ kind }) => (kind.case === "runEnded" ? [kind.value.status] : [])).at(0);
  if (status === RunStatus.SUCCEEDED && steps.length > 0) steps.push([END]);

  const visits = new Map<string, number>();
  const edges = new Set<GraphEdge>();
  steps.forEach((nodes, index) => {
    const before = steps[index - 1] ?? [];
    for (const edge of shape.edges.filter(({ to }) => nodes.includes(to))) {
      const sources = edge.join ?? [edge.from];
      if (sources.some((name) => before.includes(name)) && sources.every((name) => visits.has(name))) edges.add(edge);
    }
    for (const name of nodes) visits.set(name, (visits.get(name) ?? 0) + 1);
  });

  const unfinished = status === RunStatus.SUCCEEDED ? [] : (steps.at(-1) ?? []).filter((name) => !finished.has(name));
  return { visits, edges, current: new Set(unfinished), stopped: status !== undefined };
}
