import { expect, test } from "vitest";

import { layOut } from "./layout";
import { shapeOf } from "./shape";

test("nothing overlaps in a graph with a fan, a cycle and a short cut", () => {
  const nodes = Object.fromEntries(["search", "lookup", "draft", "review"].map((name) => [name, { kind: "model" }]));
  const edges = [
    { from: "start", to: ["search", "lookup", "review"] },
    { from: ["search", "lookup"], to: "draft" },
    { from: "draft", to: ["draft", "review"] },
    { from: "review", to: "search", when: "state.score < 8" },
    { from: "review", to: "end", otherwise: true },
  ];
  const layout = layOut(shapeOf(JSON.stringify({ graph: { nodes, edges } })));

  const spots = [...new Set([...layout.routes.values()].flat())];
  for (const [index, a] of spots.entries()) {
    for (const b of spots.slice(index + 1).filter(({ y }) => y === a.y)) {
      expect(Math.abs(a.x - b.x)).toBeGreaterThan((a.width + b.width) / 2);
    }
  }
  for (const [{ from, to }, route] of layout.routes) {
    expect([route[0], route.at(-1)]).toEqual([layout.nodes.get(from), layout.nodes.get(to)]);
  }
});

test("a short cut passes on the side of its target", () => {
  const nodes = Object.fromEntries(["read", "review", "pay", "refuse"].map((name) => [name, { kind: "model" }]));
  const edges = [
    { from: "start", to: "read" },
    { from: "read", to: ["review", "pay"] },
    { from: "review", to: ["pay", "refuse"] },
  ];
  const layout = layOut(shapeOf(JSON.stringify({ graph: { nodes, edges } })));
  const x = (name: string) => layout.nodes.get(name)?.x ?? NaN;
  expect(Math.sign(x("read") - x("review"))).toBe(Math.sign(x("pay") - x("refuse")));
});
