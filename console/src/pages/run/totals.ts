import { RequestKind } from "../../gen/longrun/v1/request_pb";
import type { Entry } from "./entry";

export interface Totals {
  steps: number;
  modelMs: number;
  toolMs: number;
  childMs: number;
  waitMs: number;
  inputTokens: number;
  outputTokens: number;
  cost: number;
  handovers: number;
}

/** The time during which at least one of them went on, so that parallel calls do not add up to more than the run. */
function covered(entries: Entry[], now: number): number {
  let total = 0;
  let reached = -Infinity;
  for (const { start, end = now } of [...entries].sort((a, b) => a.start - b.start)) {
    total += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return total;
}

/** Tokens and cost include the children that have returned. */
export function totalsOf(entries: Entry[], now: number): Totals {
  const time = (matches: (entry: Entry) => boolean) => covered(entries.filter(matches), now);
  const isChild = (entry: Entry) => entry.kind === "request" && entry.request.kind === RequestKind.CHILD;
  const usages = entries.flatMap((entry) => {
    if (entry.kind === "model") return entry.usage ?? [];
    if (entry.kind === "request" && entry.answer?.kind.case === "returned") return entry.answer.kind.value.usage ?? [];
    return [];
  });
  return {
    steps: entries.filter((entry) => entry.kind === "model" && entry.error === undefined).length,
    modelMs: time((entry) => entry.kind === "model"),
    toolMs: time((entry) => entry.kind === "tool"),
    childMs: time(isChild),
    waitMs: time((entry) => entry.kind === "request" && !isChild(entry)),
    inputTokens: usages.reduce((sum, usage) => sum + Number(usage.inputTokens), 0),
    outputTokens: usages.reduce((sum, usage) => sum + Number(usage.outputTokens), 0),
    cost: usages.reduce((sum, usage) => sum + usage.cost, 0),
    handovers: entries.filter((entry) => entry.kind === "worker" && !entry.afterWait).length,
  };
}
