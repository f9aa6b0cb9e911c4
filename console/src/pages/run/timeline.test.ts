import { expect, test } from "vitest";

import { RequestKind } from "../../gen/longrun/v1/request_pb";
import { RunStatus } from "../../gen/longrun/v1/run_pb";
import * as on from "./log.fixture";
import { scaleOf } from "./scale";
import { foldTimeline } from "./timeline";
import { totalsOf } from "./totals";

const fold = (...lines: on.Line[]) => foldTimeline(on.log([0, on.started], ...lines));
const spans = (...lines: on.Line[]) => fold(...lines).map(({ kind, start, end }) => [kind, start, end]);
const opened = (ms: number, kind: RequestKind, id: string): on.Line => [
  ms,
  { case: "requestOpened", value: { id: "1", kind, call: { id } } },
];
const approved = (ms: number): on.Line => [ms, { case: "requestAnswered", value: { requestId: "1" } }];

test("parallel calls count once toward tool time", () => {
  const entries = fold(
    [100, on.reply("a", "b")],
    [100, on.sent("a")],
    [100, on.sent("b")],
    [150, on.result("a")],
    [180, on.result("b")],
    [300, on.reply()],
  );
  expect(totalsOf(entries, 999)).toMatchObject({ steps: 2, modelMs: 220, toolMs: 80, inputTokens: 20, cost: 1 });
});

test("the time without a worker belongs to no call", () => {
  expect(
    spans([10, on.reply("a")], [10, on.sent("a")], [900, on.resumed(2)], [900, on.sent("a")], [950, on.result("a")]),
  ).toEqual([
    ["model", 0, 10],
    ["tool", 10, 10],
    ["worker", 10, 900],
    ["tool", 900, 950],
  ]);
  expect(spans([5, on.nodeStarted, "n:1"], [900, on.resumed(2)], [950, on.reply(), "n:1"])).toContainEqual([
    "model",
    900,
    950,
  ]);
});

test("waking from a wait is no hand-over", () => {
  const entries = fold(
    [10, on.reply("a")],
    opened(10, RequestKind.APPROVAL, "a"),
    [10, on.suspended],
    [500, on.resumed(2)],
    approved(500),
    [500, on.sent("a")],
    [520, on.result("a")],
  );
  expect(totalsOf(entries, 999)).toMatchObject({ handovers: 0, waitMs: 490, toolMs: 20 });
});

test("a child's tokens count once it has returned", () => {
  const answer = { kind: { case: "returned", value: { usage: { inputTokens: 90n } } } } as const;
  const entries = fold(
    [10, on.reply("task")],
    opened(10, RequestKind.CHILD, "task"),
    [70, { case: "requestAnswered", value: { requestId: "1", answer } }],
    [70, on.result("task")],
  );
  expect(entries.map(({ kind }) => kind)).toEqual(["model", "request"]);
  expect(totalsOf(entries, 999)).toMatchObject({ inputTokens: 100, childMs: 60, waitMs: 0 });
});

test("a failed attempt is no step", () => {
  const entries = fold([10, { case: "modelFailed", value: { error: "busy" } }], [30, on.reply()]);
  expect(entries).toMatchObject([
    { step: 1, error: "busy" },
    { step: 1, start: 10, checkpoint: 2 },
  ]);
  expect(totalsOf(entries, 999).steps).toBe(1);
});

test("an open call lasts until the run ends", () => {
  const lines: on.Line[] = [
    [10, on.reply("a")],
    [10, on.sent("a")],
  ];
  expect(spans(...lines).at(-1)).toEqual(["tool", 10, undefined]);
  expect(spans(...lines, [40, on.ended(RunStatus.CANCELLED)]).at(-1)).toEqual(["tool", 10, 40]);
});

test("what a node did follows it, and forks before its super-step", () => {
  const entries = fold(
    [1, on.superStep(1, "a", "b")],
    [1, on.nodeStarted, "a:1"],
    [1, on.nodeStarted, "b:1"],
    [5, on.reply("t"), "b:1"],
    [6, on.reply("t"), "a:1"],
    [7, on.sent("t"), "a:1"],
    [7, on.sent("t"), "b:1"],
    [9, on.result("t"), "b:1"],
  );
  expect(entries).toMatchObject([
    { kind: "node", scope: "a:1" },
    { kind: "model", step: 2, checkpoint: 1 },
    { kind: "tool", scope: "a:1" },
    { kind: "node", scope: "b:1" },
    { kind: "model", step: 1, checkpoint: 1 },
    { kind: "tool", scope: "b:1", end: 9 },
  ]);
  expect(entries[2]?.end).toBeUndefined();
});

test("a wait of a day leaves room for the calls around it", () => {
  const day = 86_400_000;
  const scale = scaleOf(
    fold([1000, on.reply()], [1000, on.suspended], [day, on.resumed(2)], [day + 1000, on.reply()]),
    0,
  );
  expect([0, 1000, day, day + 1000].map(scale.at)).toEqual([0, 0.4, 0.6, 1]);
  expect(scale.squeezed).toEqual([[1000, day]]);
});
