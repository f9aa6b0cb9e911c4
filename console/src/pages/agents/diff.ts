/** Past this many pairs of lines, one text is shown as removed and the other as added. */
const COMPARED = 4_000_000;
const CONTEXT = 3;

/** Each line with `-`, `+` or a space before it, by longest common subsequence. */
function marked(before: string[], after: string[]): string[] {
  if (before.length * after.length > COMPARED)
    return [...before.map((line) => `-${line}`), ...after.map((line) => `+${line}`)];
  const width = after.length + 1;
  const table = new Uint16Array((before.length + 1) * width);
  const common = (i: number, j: number) => table[i * width + j] ?? 0;
  for (let i = before.length - 1; i >= 0; i--) {
    for (let j = after.length - 1; j >= 0; j--) {
      table[i * width + j] =
        before[i] === after[j] ? common(i + 1, j + 1) + 1 : Math.max(common(i + 1, j), common(i, j + 1));
    }
  }
  const lines: string[] = [];
  for (let i = 0, j = 0; i < before.length || j < after.length;) {
    if (before[i] === after[j]) {
      lines.push(` ${before[i++]}`);
      j++;
    } else if (i < before.length && common(i + 1, j) >= common(i, j + 1)) lines.push(`-${before[i++]}`);
    else lines.push(`+${after[j++]}`);
  }
  return lines;
}

/** The lines that changed, with a few around them. */
export function diff(before: string, after: string): string {
  const lines = marked(before.split("\n"), after.split("\n"));
  const isShown = lines.map((_, index) =>
    lines.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).some((line) => !line.startsWith(" ")),
  );
  return lines
    .flatMap((line, index) => (isShown[index] ? [line] : isShown[index - 1] === false ? [] : [" …"]))
    .join("\n");
}
