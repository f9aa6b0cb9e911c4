import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { expect, test } from "vitest";

import { WorkerSchema } from "../../gen/longrun/v1/operations_service_pb";
import { RunSchema, RunStatus } from "../../gen/longrun/v1/run_pb";
import { bucketsOf, percentile, queuesOf } from "./series";

function run(status: RunStatus, times: number[], queue = "") {
  const [createTime, startTime, endTime] = times.map(timestampFromMs);
  return create(RunSchema, { status, queue, createTime, startTime, endTime });
}

test("a run's delay counts where it began, and its duration where it ended", () => {
  const runs = [
    run(RunStatus.SUCCEEDED, [105, 110, 250]),
    run(RunStatus.TIMED_OUT, [0, 1, 999]),
    run(RunStatus.FAILED, [0, 1, 2]),
  ];
  expect(bucketsOf(runs, 299, 100, 2)).toEqual([
    { start: 100, succeeded: 0, failed: 0, cancelled: 0, durations: [], delays: [5] },
    { start: 200, succeeded: 1, failed: 1, cancelled: 0, durations: [140, 998], delays: [] },
  ]);
});

test("a percentile is one of the values", () => {
  expect([0.5, 0.95].map((share) => percentile([30, 100, 9, 20], share))).toEqual([20, 100]);
  expect(percentile([], 0.5)).toBeUndefined();
});

test("a queue whose workers are drained has none", () => {
  const workers = [
    { queue: "default", slots: 8 },
    { queue: "gpu", slots: 2, drained: true },
  ];
  const runs = [run(RunStatus.QUEUED, [7], "gpu"), run(RunStatus.QUEUED, [3], "gpu"), run(RunStatus.RUNNING, [1])];
  expect(
    queuesOf(
      runs,
      workers.map((worker) => create(WorkerSchema, worker)),
    ),
  ).toMatchObject([
    { name: "default", running: 1, workers: 1, slots: 8 },
    { name: "gpu", queued: 2, oldest: 3, workers: 0 },
  ]);
});
