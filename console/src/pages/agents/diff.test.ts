import { expect, test } from "vitest";

import { diff } from "./diff";

const lines = (letters: string) => [...letters].join("\n");

test("shows what changed, and folds what is far from it", () => {
  expect(diff(lines("abcdefg"), lines("abcdeXgh")).split("\n")).toEqual([
    " …",
    " c",
    " d",
    " e",
    "-f",
    "+X",
    " g",
    "+h",
  ]);
  expect(diff(lines("ab"), lines("b")).split("\n")).toEqual(["-a", " b"]);
});
