// Works the console that the API serves, in Chromium.

import assert from "node:assert/strict";

import { browser } from "./chromium.js";

const { LONGRUN_KEY, LONGRUN_URL } = process.env;

const served = await fetch(`${LONGRUN_URL}/console`);
assert.ok(served.ok, await served.text());

/** Tabs of one browser profile, which share its cache and a remembered key. */
const profile = await browser.newContext({ viewport: { width: 1100, height: 1100 } });

export async function openTab(context, path, within = profile) {
  const [page, faults] = [await within.newPage(), []];
  page.setDefaultTimeout(20_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin === LONGRUN_URL || faults.push(request.url()));
  context?.after(() => page.close().then(() => assert.deepEqual(faults, [])));
  await page.goto(`${LONGRUN_URL}/console${path}`);

  const press = (name) => page.getByRole("button", { name, exact: true }).last().click();
  const fill = (name, text) => page.getByRole("textbox", { name, exact: true }).fill(text);
  const main = page.getByRole("main");
  const named = (role, name) => main.getByRole(role, { name, exact: typeof name === "string" }).first();
  const has = (part, texts) => texts.reduce((it, hasText) => it.filter({ hasText }), part).first().waitFor();
  return {
    page,
    press,
    fill,
    named,
    go: (name) => page.getByRole("navigation", { name: "Console" }).getByRole("link", { name }).click(),
    follow: (name) => named("link", name).click(),
    sees: (...texts) => has(main, texts),
    row: (...texts) => has(main.getByRole("row"), texts),
    region: (name, ...texts) => has(named("region", name), texts),
    /** Presses a button that asks first. */
    async confirm(name) {
      await press(name);
      await page.getByRole("dialog").getByRole("button", { name }).click();
    },
    thread: () => new URL(page.url()).pathname.split("/").at(-1),
    signIn: (key) => page.getByLabel("Key").fill(key).then(() => press("Sign in")),
    send: (text, button = "Send") => fill("Message", text).then(() => press(button)),
    /** Waits until the chat has just these messages. */
    async shows(status, ...messages) {
      const wanted = JSON.stringify([String(status === "busy"), ...messages]);
      const isShown = ([root, json]) => {
        const texts = [...root.querySelectorAll("article > .text")].map((it) => it.textContent);
        return JSON.stringify([root.querySelector(".chat")?.dataset.busy, ...texts]) === json;
      };
      await page.waitForFunction(isShown, [await page.locator("body").elementHandle(), wanted]).catch(async () => {
        assert.fail(`wanted ${wanted}, and found ${JSON.stringify(await page.locator("main").innerText())}`);
      });
    },
  };
}

export async function openChat(context, agent = "teller") {
  const chat = await openTab(context, `/chat?agent=${agent}`);
  await chat.page.getByText(`Chat with ${agent}`).waitFor();
  return chat;
}

if (LONGRUN_KEY) {
  const first = await openTab(undefined, "");
  await first.page.getByLabel("Stay signed in").check();
  await first.signIn(LONGRUN_KEY);
  await first.page.getByRole("navigation", { name: "Console" }).waitFor();
  await first.page.close();
}
