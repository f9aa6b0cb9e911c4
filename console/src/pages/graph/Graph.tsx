import "./graph.css";

import { useId, useMemo } from "react";

import type { Spot } from "./arrange";
import { LABEL_LENGTH, layOut, NODE_HEIGHT } from "./layout";
import type { Path } from "./path";
import { END, type GraphNode, type Shape, START } from "./shape";

const END_HEIGHT = 24;
const isEnd = (name: string) => name === START || name === END;
const heightOf = (name: string) => (isEnd(name) ? END_HEIGHT : NODE_HEIGHT);

/** A curve through `route` that leaves and meets its nodes at their borders. */
function curve(route: Spot[], from: string, to: string): string {
  const points = route.map((spot, index) => {
    const isFirst = index === 0;
    const next = route[isFirst ? 1 : index - 1];
    if (!next || (!isFirst && index < route.length - 1)) return spot;
    const reach = spot.width / 2 - 16;
    const x = spot.x + Math.max(-reach, Math.min(reach, (next.x - spot.x) * 0.7));
    return { x, y: spot.y + (Math.sign(next.y - spot.y) * heightOf(isFirst ? from : to)) / 2 };
  });
  return points
    .map(({ x, y }, index) => {
      const before = points[index - 1];
      if (!before) return `M${x},${y}`;
      const middle = (before.y + y) / 2;
      if (index < points.length - 1) return `C${before.x},${middle} ${x},${middle} ${x},${y}`;
      const stem = y - Math.sign(y - before.y) * 7;
      return `C${before.x},${(before.y + stem) / 2} ${x},${(before.y + stem) / 2} ${x},${stem} V${y}`;
    })
    .join("");
}

const selfLoop = ({ x, y, width }: Spot) => `M${x + width / 2},${y - 9}c30,-14 30,32 0,18`;

function Node({ node: { name, kind }, spot, path }: { node: GraphNode; spot: Spot; path?: Path }) {
  const visits = path?.visits.get(name) ?? 0;
  const here = path?.current.has(name) && (path.stopped ? "stopped here" : "here now");
  const state = path && (here || (visits ? "visited" : "not visited"));
  const height = heightOf(name);
  const note = visits > 1 ? `${kind} ×${visits}` : kind;
  return (
    <g
      role="img"
      aria-label={state ? `${name}: ${state}` : name}
      data-state={state}
      className="graph-node"
      transform={`translate(${spot.x} ${spot.y})`}
    >
      <rect x={-spot.width / 2} y={-height / 2} width={spot.width} height={height} rx={isEnd(name) ? 12 : 8} />
      {!isEnd(name) && <text y={note ? -2 : 4}>{name}</text>}
      <text className="kind" y={isEnd(name) ? 4 : 12}>
        {note}
      </text>
    </g>
  );
}

export function Graph({ shape, path }: { shape: Shape; path?: Path }) {
  const { nodes, routes, left, width, height } = useMemo(() => layOut(shape), [shape]);
  const id = useId();
  const isTaken = (edge: Shape["edges"][number]) => Boolean(path?.edges.has(edge));
  return (
    <div className="graph">
      <svg
        role="group"
        aria-label="Graph"
        viewBox={`${left} 0 ${width} ${height}`}
        style={{ maxWidth: width, minWidth: width * 0.7 }}
      >
        {[false, true].map((taken) => (
          <marker
            key={String(taken)}
            id={`${id}${taken}`}
            data-taken={taken}
            viewBox="0 0 8 8"
            refX={7}
            refY={4}
            markerWidth={8}
            markerHeight={8}
            markerUnits="userSpaceOnUse"
            orient="auto"
          >
            <path d="M0,0 8,4 0,8z" />
          </marker>
        ))}
        {shape.edges.map((edge, index) => {
          const { from, to, condition } = edge;
          const route = routes.get(edge);
          const own = nodes.get(from);
          const label = route?.slice(1, -1).reduce((widest, spot) => (spot.width > widest.width ? spot : widest));
          return (
            <g key={index} className="graph-edge" data-taken={isTaken(edge)}>
              <title>{`${from} to ${to}${condition ? `: ${condition}` : ""}${isTaken(edge) ? " (taken)" : ""}`}</title>
              <path
                d={route ? curve(route, from, to) : own && selfLoop(own)}
                markerEnd={`url(#${id}${isTaken(edge)})`}
              />
              {label && condition && (
                <text x={label.x} y={label.y + 3}>
                  {condition.length > LABEL_LENGTH ? `${condition.slice(0, LABEL_LENGTH - 1)}…` : condition}
                </text>
              )}
            </g>
          );
        })}
        {shape.nodes.map((node) => {
          const spot = nodes.get(node.name);
          return spot && <Node key={node.name} node={node} spot={spot} path={path} />;
        })}
      </svg>
    </div>
  );
}
