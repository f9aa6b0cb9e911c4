// Chooses where in its row each spot of a graph goes.

export interface Spot {
  x: number;
  y: number;
  width: number;
}

/** The spots in the row above from which an edge leads to each. */
export type Parents = Map<Spot, Spot[]>;

const GAP = 20;
const ATTEMPTS = 12;

/** Moves each spot as near to its `x` as its neighbours allow. Those that collide move as one block. */
function spread(row: Spot[]) {
  const blocks: { spots: Spot[]; left: number; width: number }[] = [];
  for (const spot of row.sort((a, b) => a.x - b.x)) {
    let spots = [spot];
    for (;;) {
      const width = spots.reduce((sum, each) => sum + each.width + GAP, 0);
      const left = spots.reduce((sum, { x }) => sum + x, 0) / spots.length - width / 2;
      const before = blocks.at(-1);
      if (!before || before.left + before.width <= left) {
        blocks.push({ spots, left, width });
        break;
      }
      blocks.pop();
      spots = [...before.spots, ...spots];
    }
  }
  for (const block of blocks) {
    for (const spot of block.spots) {
      spot.x = block.left + (spot.width + GAP) / 2;
      block.left += spot.width + GAP;
    }
  }
}

/** Puts each spot below its parents. Siblings come in an order that follows from `attempt`: for 0, as declared. */
function place(rows: Spot[][], parents: Parents, attempt: number) {
  for (const [depth, row] of rows.entries()) {
    for (const [index, spot] of row.entries()) {
      const above = parents.get(spot) ?? [];
      const nudge = Math.sin(attempt * (index + 1) * (depth + 1)) / 100;
      spot.x = above.reduce((sum, { x }) => sum + x / above.length, nudge);
    }
    spread([...row]);
  }
}

function crossings(rows: Spot[][], parents: Parents): number {
  let found = 0;
  for (const row of rows) {
    const lines = row.flatMap((spot) => (parents.get(spot) ?? []).map(({ x }) => [x, spot.x] as const));
    for (const [top, bottom] of lines) found += lines.filter(([from, to]) => from < top && to > bottom).length;
  }
  return found;
}

/** Keeps the first of a few arrangements in which the fewest edges cross. */
export function arrange(rows: Spot[][], parents: Parents) {
  const tried = Array.from({ length: ATTEMPTS }, (_, attempt) => {
    place(rows, parents, attempt);
    return crossings(rows, parents);
  });
  place(rows, parents, tried.indexOf(Math.min(...tried)));
}
