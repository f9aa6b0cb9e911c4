// Reads the graph out of an agent's definition, which the server checked when it was applied.

export const START = "start";
export const END = "end";

export interface GraphNode {
  name: string;
  kind: string;
}

export interface GraphEdge {
  from: string;
  to: string;
  /** Its `when`, or `otherwise`. */
  condition?: string;
  /** Of a join: every node that it waits for. */
  join?: string[];
}

export interface Shape {
  nodes: GraphNode[];
  edges: GraphEdge[];
  /** The agent is no graph, and this is its loop of model and tools. */
  loop: boolean;
}

interface Definition {
  graph?: {
    nodes: Record<string, { kind: string }>;
    edges: { from: string | string[]; to: string | string[]; when?: unknown; otherwise?: boolean }[];
  };
}

const ends = (nodes: GraphNode[]) => [{ name: START, kind: START }, ...nodes, { name: END, kind: END }];

const LOOP: Shape = {
  loop: true,
  nodes: ends([
    { name: "model", kind: "" },
    { name: "tools", kind: "" },
  ]),
  edges: [
    { from: START, to: "model" },
    { from: "model", to: "tools" },
    { from: "tools", to: "model" },
    { from: "model", to: END },
  ],
};

export function shapeOf(definitionJson: string): Shape {
  const { graph } = JSON.parse(definitionJson) as Definition;
  if (!graph) return LOOP;

  const nodes = Object.entries(graph.nodes).map(([name, { kind }]) => ({ name, kind }));
  const edges = graph.edges.flatMap(({ from, to, when, otherwise }): GraphEdge[] => {
    const sources = [from].flat();
    const written = typeof when === "string" || when === undefined ? when : JSON.stringify(when);
    const condition = otherwise ? "otherwise" : written;
    const join = sources.length > 1 ? sources : undefined;
    return sources.flatMap((source) => [to].flat().map((target) => ({ from: source, to: target, condition, join })));
  });
  const leaves = nodes.filter(({ name }) => !edges.some(({ from }) => from === name));
  return { loop: false, nodes: ends(nodes), edges: [...edges, ...leaves.map(({ name }) => ({ from: name, to: END }))] };
}
