import { renderToStaticMarkup } from "react-dom/server";
import { expect, test, vi } from "vitest";

import { indent } from "./format";
import { Markdown } from "./Markdown";

vi.stubGlobal("isSecureContext", false);

const html = (text: string) => renderToStaticMarkup(<Markdown text={text} />);

test.each([
  "<script>alert(1)</script>",
  "a <img src=x onerror=alert(1)> b",
  "![a](https://example.com/a.png)",
  "[a](javascript:alert(1))",
  "[a](/v1/threads/t/files)",
  "[a](//example.com)",
  "```html\n<script>alert(1)</script>\n```",
])("%j loads and runs nothing", (text) => {
  expect(html(text)).not.toMatch(/<(script|img|link)|href="(?!https:)/);
});

test("deep nesting is shown as it was written", () => {
  expect(html(`${"> ".repeat(10_000)}deep`)).toContain("&gt; deep");
});

test.each([
  ["brackets", `${"[".repeat(5000)}a${"]".repeat(5000)}`],
  ["emphasis", `${"*".repeat(5000)}a${"*".repeat(5000)}`],
  ["a list", "- a\n".repeat(5000)],
  ["a table", `${"|a".repeat(200)}\n${"|-".repeat(200)}\n${"a\n".repeat(200)}`],
])("%s that would take seconds to parse stays as it was written", (_, text) => {
  expect(html(text)).toBe(`<div class="verbatim">${text}</div>`);
});

test("long prose and long code are still Markdown", () => {
  const text = `${"A **bold** [link](https://example.com).\n\n".repeat(400)}\`\`\`\n${"a[0] * 2\n".repeat(4000)}\`\`\``;
  expect(html(text)).toMatch(/<strong>[^]*<pre/);
});

test("indenting JSON changes no value", () => {
  expect(indent('{"id":12345678901234567890,"a":[ ],"s":"x, {\\"y\\": 1}"}')).toBe(
    '{\n  "id": 12345678901234567890,\n  "a": [],\n  "s": "x, {\\"y\\": 1}"\n}',
  );
});

test("indenting writes out what would hide or reorder text", () => {
  const json = '{"to":"a\u202eb\u{e0041}"}';
  expect(indent(json)).toBe('{\n  "to": "a\\u202eb\\udb40\\udc41"\n}');
  expect(JSON.parse(indent(json))).toEqual(JSON.parse(json));
});

test("indenting takes the longest string and the deepest nesting", () => {
  expect(indent(`{"a":"${"x".repeat(16_000_000)}"}`).length).toBe(16_000_013);
  expect(indent(`{"a":${"[".repeat(50_000)}${"]".repeat(50_000)}}`).length).toBeLessThan(7_000_000);
});
