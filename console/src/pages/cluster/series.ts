// What the cluster page works out from lists of runs and workers.

import { timestampMs } from "@bufbuild/protobuf/wkt";

import type { Worker } from "../../gen/longrun/v1/operations_service_pb";
import { type Run, RunStatus } from "../../gen/longrun/v1/run_pb";

export interface Bucket {
  start: number;
  succeeded: number;
  /** Or timed out. */
  failed: number;
  cancelled: number;
  /** From start to end, of the runs that ended in it. */
  durations: number[];
  /** From admission to the first worker, of the runs that began in it. */
  delays: number[];
}

/** The last bucket holds `now`. All begin at a multiple of `width`, so a refresh moves no run to another. */
export function bucketsOf(runs: readonly Run[], now: number, width: number, count: number): Bucket[] {
  const first = (Math.floor(now / width) - count + 1) * width;
  const buckets = Array.from({ length: count }, (_, index): Bucket => {
    return { start: first + index * width, succeeded: 0, failed: 0, cancelled: 0, durations: [], delays: [] };
  });
  // The server's clock may be ahead of the browser's.
  const at = (time: number) => buckets[Math.min(Math.floor((time - first) / width), count - 1)];

  for (const { createTime, startTime, endTime, status } of runs) {
    const started = startTime && timestampMs(startTime);
    if (started !== undefined && createTime) at(started)?.delays.push(Math.max(0, started - timestampMs(createTime)));
    const bucket = endTime && at(timestampMs(endTime));
    if (!bucket) continue;
    if (status === RunStatus.SUCCEEDED) bucket.succeeded += 1;
    else if (status === RunStatus.CANCELLED) bucket.cancelled += 1;
    else bucket.failed += 1;
    if (started !== undefined) bucket.durations.push(Math.max(0, timestampMs(endTime) - started));
  }
  return buckets;
}

/** By nearest rank. */
export function percentile(values: readonly number[], share: number): number | undefined {
  return [...values].sort((a, b) => a - b)[Math.max(0, Math.ceil(values.length * share) - 1)];
}

export interface Queue {
  name: string;
  queued: number;
  running: number;
  waiting: number;
  /** When the oldest queued run was admitted. */
  oldest?: number;
  workers: number;
  slots: number;
}

export function queuesOf(active: readonly Run[], workers: readonly Worker[]): Queue[] {
  const queues = new Map<string, Queue>();
  const named = (name: string) => {
    const queue = queues.get(name) ?? { name, queued: 0, running: 0, waiting: 0, workers: 0, slots: 0 };
    queues.set(name, queue);
    return queue;
  };
  named("default");
  for (const worker of workers.filter(({ queue, drained }) => queue && !drained)) {
    named(worker.queue).workers += 1;
    named(worker.queue).slots += worker.slots;
  }
  for (const run of active) {
    const queue = named(run.queue || "default");
    if (run.status === RunStatus.RUNNING) queue.running += 1;
    if (run.status === RunStatus.WAITING) queue.waiting += 1;
    if (run.status === RunStatus.QUEUED) {
      queue.queued += 1;
      if (run.createTime) queue.oldest = Math.min(queue.oldest ?? Infinity, timestampMs(run.createTime));
    }
  }
  return [...queues.values()].sort((a, b) => a.name.localeCompare(b.name));
}
