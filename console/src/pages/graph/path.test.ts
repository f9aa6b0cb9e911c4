import { expect, test } from "vitest";

import { RunStatus } from "../../gen/longrun/v1/run_pb";
import * as on from "../run/log.fixture";
import { pathOf } from "./path";
import { shapeOf } from "./shape";

function walk(edges: object[] | undefined, ...lines: on.Line[]) {
  const nodes = { a: { kind: "model" }, b: { kind: "tool" }, c: { kind: "human" } };
  const path = pathOf(shapeOf(JSON.stringify({ graph: edges && { nodes, edges } })), on.log(...lines));
  const taken = [...path.edges].map(({ from, to }) => `${from}>${to}`);
  return { taken, visits: Object.fromEntries(path.visits), current: [...path.current] };
}

const BRANCH = [
  { from: "start", to: "a" },
  { from: "a", to: "a", when: "again" },
  { from: "a", to: "b", when: "small" },
  { from: "a", to: "c", otherwise: true },
];

test("only the branch that ran is taken, and a loop is counted", () => {
  const path = walk(
    BRANCH,
    [0, on.superStep(1, "a")],
    [0, on.superStep(2, "a")],
    [0, on.superStep(3, "c")],
    [0, on.ended()],
  );
  expect(path).toEqual({
    taken: ["start>a", "a>a", "a>c", "c>end"],
    visits: { start: 1, a: 2, c: 1, end: 1 },
    current: [],
  });
});

test("a join is taken from a node that ran super-steps before", () => {
  const edges = [
    { from: "start", to: "a" },
    { from: "a", to: "b" },
    { from: ["a", "b"], to: "c" },
  ];
  const path = walk(edges, [0, on.superStep(1, "a")], [0, on.superStep(2, "b")], [0, on.superStep(3, "c")]);
  expect(path.taken).toEqual(["start>a", "a>b", "a>c", "b>c"]);
});

test("a failed run stops at its unfinished node, whatever subgraphs did", () => {
  const path = walk(
    BRANCH,
    [0, on.superStep(4, "b", "c")],
    [0, on.superStep(1, "a"), "c:4"],
    [0, on.nodeFinished, "c:4/a:1"],
    [0, on.nodeFinished, "b:4"],
    [0, on.ended(RunStatus.FAILED)],
  );
  expect(path).toEqual({ taken: [], visits: { b: 1, c: 1 }, current: ["c"] });
});

test("a plain agent goes round model and tools", () => {
  const lines: on.Line[] = [
    [0, on.started],
    [0, on.reply("x", "y")],
    [0, on.result("x")],
  ];
  expect(walk(undefined, ...lines).current).toEqual(["tools"]);
  expect(walk(undefined, ...lines, [0, on.result("y")], [0, on.ended(RunStatus.CANCELLED)]).visits.model).toBe(1);
  expect(walk(undefined, ...lines, [0, on.result("y")], [0, on.reply()], [0, on.ended()])).toMatchObject({
    taken: ["start>model", "model>tools", "tools>model", "model>end"],
    visits: { model: 2, tools: 1 },
  });
});
