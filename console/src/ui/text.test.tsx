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

test("indenting JSON changes no value", () => {
  expect(indent('{"id":12345678901234567890,"a":[ ],"s":"x, {\\"y\\": 1}"}')).toBe(
    '{\n  "id": 12345678901234567890,\n  "a": [],\n  "s": "x, {\\"y\\": 1}"\n}',
  );
});
