import type { Entry } from "./entry";

/** A stretch with no call in it gets at most this share of the time that calls took. */
const IDLE_SHARE = 0.25;

export interface Scale {
  /** From 0 to 1. */
  at: (time: number) => number;
  /** The stretches that are drawn shorter than they were. */
  squeezed: [number, number][];
}

/** Maps time to the timeline's width. Three days of waiting for a person would otherwise leave no pixel for a call. */
export function scaleOf(entries: Entry[], now: number): Scale {
  const calls = entries
    .filter(({ kind }) => kind === "model" || kind === "tool")
    .map(({ start, end = now }) => [start, end] as const)
    .sort((a, b) => a[0] - b[0]);
  const first = entries.reduce((least, { start }) => Math.min(least, start), Infinity);
  const last = entries.reduce((most, { end = now }) => Math.max(most, end), first);

  const idle: [number, number][] = [];
  let reached = first;
  for (const [start, end] of [...calls, [last, last] as const]) {
    if (start > reached) idle.push([reached, start]);
    reached = Math.max(reached, end);
  }
  const busy = last - first - idle.reduce((sum, [from, to]) => sum + to - from, 0);
  const cap = Math.max(busy * IDLE_SHARE, 50);
  const squeezed = idle.filter(([from, to]) => to - from > Math.max(cap * 4, 2000));

  const drawn = (time: number) =>
    squeezed.reduce((length, [from, to]) => {
      const passed = Math.min(Math.max(time - from, 0), to - from);
      return length - passed + (passed / (to - from)) * cap;
    }, time - first);
  const width = drawn(last);
  return { at: (time) => (width > 0 ? drawn(time) / width : 0), squeezed };
}
