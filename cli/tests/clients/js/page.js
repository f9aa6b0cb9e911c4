// Puts `page/` on the stagehand's shelf, whose origin the API allows, and works it in Chromium.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";

import { build } from "esbuild";

import { browser } from "./chromium.js";
import { LONGRUN_KEY, LONGRUN_URL, STAGEHAND, backstage } from "./support.js";

const source = (name) => join(import.meta.dirname, "page", name);
const bundle = await build({ entryPoints: [source("chat.js")], bundle: true, minify: true, format: "esm", write: false });
await backstage("/shelf/chat.js", bundle.outputFiles[0].text, "text/javascript");
await backstage("/shelf/index.html", await readFile(source("index.html")), "text/html");

export async function openChat(context, hook) {
  const [page, errors] = [await browser.newPage(), []];
  page.setDefaultTimeout(15_000);
  page.on("pageerror", (error) => errors.push(error));
  context.after(() => page.close());
  await page.goto(`${STAGEHAND}/shelf/index.html?${new URLSearchParams({ hook, url: LONGRUN_URL, key: LONGRUN_KEY })}`);

  const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
  const type = (text) => page.getByRole("textbox").fill(text);
  return {
    page,
    press,
    thread: () => new URL(page.url()).searchParams.get("thread"),
    send: (text) => type(text).then(() => press("Send")),
    edit: (index, text) => type(text).then(() => press("Edit", page.getByRole("listitem").nth(index))),
    /** Waits until the page has just these messages. */
    async shows(status, ...messages) {
      const wanted = JSON.stringify([...messages, status]);
      const isShown = ([main, json]) =>
        JSON.stringify([...main.querySelectorAll("li p, output")].map((it) => it.textContent)) === json;
      await page.waitForFunction(isShown, [await page.locator("main").elementHandle(), wanted]).catch(async () => {
        assert.fail(`wanted ${wanted}, and found ${JSON.stringify(await page.locator("p, output").allTextContents())}`);
      });
      assert.deepEqual(errors, []);
    },
  };
}
