/** The parser's work grows with the square of these counts. At a bound it takes some tenths of a second. */
const MOST = { characters: 100_000, lines: 3000, marks: 2000, cells: 10_000 };

const FENCED = /^```[^`\n]*\n[^]*?(?:^```|(?![^]))/gm;
const DEEP = /^(?:[ \t]*(?:>|[-*+] |\d+[.)] )){40}/m;

const countOf = (text: string, pattern: RegExp) => text.match(pattern)?.length ?? 0;

/** Whether reading this as Markdown would hold up the page, as a model that repeats itself can make it. */
export function isCostly(text: string): boolean {
  if (text.length > MOST.characters || DEEP.test(text)) return true;
  const prose = text.replace(FENCED, "");
  let [squares, cells] = [0, 0];
  for (const block of prose.split(/\n\s*\n/)) {
    const lines = block.split("\n");
    squares += countOf(block, /[*_~[\]]/g) ** 2;
    // A short row of a table is filled up to the widest.
    cells += lines.length * lines.reduce((most, line) => Math.max(most, countOf(line, /\|/g)), 0);
  }
  return countOf(prose, /^.*\S/gm) > MOST.lines || squares > MOST.marks ** 2 || cells > MOST.cells;
}
