import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after } from "node:test";

import { chromium } from "playwright-core";

const { CHROMIUM, PATH } = process.env;
const executablePath = CHROMIUM || PATH.split(delimiter).map((folder) => join(folder, "chromium")).find(existsSync);
assert.ok(executablePath, "put chromium on PATH, or name it in CHROMIUM");
const args = ["gpu", "quic", "background-networking", "component-update", "sync"].map((name) => `--disable-${name}`);
export const browser = await chromium.launch({ executablePath, args });
after(() => browser.close());
