// Places a graph in rows, top down. Nodes take the even rows. An edge takes a spot in every row that it crosses, so
// that it passes beside nodes and has room for its label.

import { arrange, type Parents, type Spot } from "./arrange";
import { END, type GraphEdge, type Shape, START } from "./shape";

export interface Layout {
  nodes: Map<string, Spot>;
  /** From source to target. An edge from a node to itself has none. */
  routes: Map<GraphEdge, Spot[]>;
  left: number;
  width: number;
  height: number;
}

export const NODE_HEIGHT = 40;
export const LABEL_LENGTH = 24;
const ROW = 43;
const MARGIN = 32;

/** The edges that close a cycle. */
function backEdges(shape: Shape): Set<GraphEdge> {
  const back = new Set<GraphEdge>();
  const seen = new Set<string>();
  const visit = (trail: string[], name: string) => {
    if (seen.has(name)) return;
    seen.add(name);
    for (const edge of shape.edges.filter(({ from }) => from === name)) {
      if (trail.includes(edge.to)) back.add(edge);
      else visit([...trail, name], edge.to);
    }
  };
  for (const { name } of shape.nodes) visit([], name);
  return back;
}

export function layOut(shape: Shape): Layout {
  const back = backEdges(shape);
  const downward = shape.edges
    .filter(({ from, to }) => from !== to)
    .map((edge) => ({
      edge,
      ...(back.has(edge) ? { top: edge.to, bottom: edge.from } : { top: edge.from, bottom: edge.to }),
    }));

  const ranks = new Map<string, number>();
  const rowOf = (name: string): number => {
    const above = () =>
      name === END
        ? shape.nodes.map((node) => node.name).filter((other) => other !== END)
        : downward.filter(({ bottom }) => bottom === name).map(({ top }) => top);
    const row = ranks.get(name) ?? Math.max(-2, ...above().map(rowOf)) + 2;
    ranks.set(name, row);
    return row;
  };

  const rows = Array.from({ length: rowOf(END) + 1 }, (): Spot[] => []);
  const parents: Parents = new Map();
  const add = (row: number, width: number) => {
    const spot = { x: 0, y: row * ROW + NODE_HEIGHT / 2, width };
    rows[row]?.push(spot);
    return spot;
  };
  const widthOf = (name: string) => (name === START || name === END ? 56 : Math.max(96, name.length * 8 + 44));
  const nodes = new Map(shape.nodes.map(({ name }) => [name, add(rowOf(name), widthOf(name))]));

  const routes = new Map<GraphEdge, Spot[]>();
  for (const { edge, top, bottom } of downward) {
    const label = Math.min(edge.condition?.length ?? 0, LABEL_LENGTH) * 6.4;
    const between = Array.from({ length: rowOf(bottom) - rowOf(top) - 1 }, (_, index) =>
      add(rowOf(top) + 1 + index, index === 0 ? Math.max(label, 8) : 8),
    );
    const route = [nodes.get(top) ?? [], between, nodes.get(bottom) ?? []].flat();
    route.forEach((spot, index) =>
      parents.set(spot, [...(parents.get(spot) ?? []), ...route.slice(0, index).slice(-1)]),
    );
    routes.set(edge, back.has(edge) ? route.reverse() : route);
  }

  arrange(rows, parents);
  const left = Math.min(...rows.flat().map(({ x, width }) => x - width / 2)) - MARGIN;
  const right = Math.max(...rows.flat().map(({ x, width }) => x + width / 2)) + MARGIN;
  return { nodes, routes, left, width: right - left, height: rowOf(END) * ROW + NODE_HEIGHT };
}
