import assert from "node:assert/strict";

import { browser } from "./chromium.js";
import { openChat, openTab } from "./console.js";
import { LONGRUN_URL, WHOLE, ask, calling, client, drainApi, gate, killWorker } from "./support.js";
import { makeKey, newThread, refunding, refunds, refuses, test } from "./support.js";

test("a deep link asks for a key, and a viewer can only read", async (context) => {
  const thread = await newThread();
  await ask(thread, "one");
  const tab = await openTab(context, `/chat/${thread}`, browser);
  await tab.signIn("wrong");
  await tab.page.getByRole("alert").waitFor();
  await tab.signIn(await makeKey({ role: "viewer" }));
  await tab.shows("idle", "one", "re: one");
  assert.equal(await tab.page.getByRole("textbox").count(), 0);
  await tab.press("Sign out");
  await tab.page.getByLabel("Key").waitFor();
  await tab.page.evaluate(`sessionStorage.setItem("longrun.login", '{"key": "lr_old", "tenant": ""}')`);
  await tab.page.reload();
  await tab.sees("no longer accepted");
});

test("chats, edits, regenerates and forks", async (context) => {
  const chat = await openChat(context);
  await chat.send("one");
  const sent = await chat.page.getByRole("article", { name: "User" }).elementHandle();
  await chat.shows("idle", "one", "re: one");
  assert.ok(await sent.evaluate((it) => it.isConnected), "the message was drawn anew");
  await chat.send("two");
  await chat.shows("idle", "one", "re: one", "two", "re: two");

  const held = gate();
  await chat.press("Edit and rerun");
  await chat.fill("Edited message", held.text);
  await chat.press("Rerun");
  await chat.shows("busy", "one", "re: one", held.text, "so far");
  await chat.press("Stop");
  await chat.shows("idle", "one", "re: one", held.text, "so far");
  await held.open();
  await chat.press("Regenerate");
  await chat.shows("idle", "one", "re: one", held.text, WHOLE);

  const original = chat.thread();
  await chat.page.getByRole("button", { name: "Fork from here" }).first().click();
  await chat.shows("idle", "one", "re: one");
  assert.notEqual(chat.thread(), original);

  const fork = chat.thread();
  chat.page.once("dialog", (dialog) => dialog.accept());
  await chat.press("Delete the thread");
  await chat.sees("Chat with");
  await refuses(client.threads.get(fork), 404);
});

test("approves a call after a reload, edits one and denies one", async (context) => {
  const chat = await openChat(context);
  await chat.send(refunding(1));
  await chat.page.getByRole("region", { name: "Approval needed" }).waitFor();
  await chat.page.reload();
  assert.equal(await refunds(1), 0);
  await chat.press("Approve");
  await chat.shows("idle", refunding(1), "refunded 1");

  await chat.send(refunding(2));
  await chat.press("Edit");
  await chat.fill("Arguments", '{"order": 3}');
  await chat.press("Approve as edited");
  await chat.page.getByText("refunded 3").waitFor();

  await chat.send(refunding(4));
  await chat.press("Deny");
  await chat.fill("Reason (optional)", "Too much.");
  await chat.press("Deny");
  await chat.page.getByRole("article").getByText("Too much.").waitFor();
  assert.deepEqual(await Promise.all([1, 2, 3, 4].map(refunds)), [1, 0, 1, 0]);
});

test("shows a subagent at work, and answers its question", async (context) => {
  const [chat, held] = [await openChat(context, "lead"), gate()];
  const asking = calling(["ask_user", { question: "Which?", options: ["Red", "Blue"] }]);
  const text = calling(["task", { agent: "clerk", prompt: held.text }], ["task", { agent: "teller", prompt: asking }]);
  await chat.send(text);
  await chat.page.getByRole("region", { name: "Subagent clerk" }).getByText("so far").waitFor();
  await chat.press("Blue");
  await held.open();
  await chat.shows("idle", text, `${WHOLE}\nBlue`);
});

test("rejoins an answer after a reload and after a deploy, and steers it", async (context) => {
  const [chat, held] = [await openChat(context), gate()];
  await chat.send(held.text);
  await chat.shows("busy", held.text, "so far");
  await chat.page.reload();
  await chat.shows("busy", held.text, "so far");
  await drainApi();
  await chat.send("faster", "Steer");
  await chat.shows("busy", held.text, "so far", "faster");
  await held.open();
  await chat.shows("idle", held.text, WHOLE, "faster", "re: faster");
});

test("keeps what is queued through a reload, and what is unsent through a visit elsewhere", async (context) => {
  const [chat, held] = [await openChat(context), gate()];
  await chat.send(held.text);
  await chat.send("next", "Queue");
  await chat.sees("Queued");
  await chat.page.reload();
  await chat.shows("busy", held.text, "so far", "next");

  await chat.fill("Message", "half a thought");
  await chat.follow("Run");
  await chat.follow("Open chat");
  assert.equal(await chat.named("textbox", "Message").inputValue(), "half a thought");
  await held.open();
  await chat.shows("idle", held.text, WHOLE, "next", "re: next");
});

test("says that the server is away, and no longer than it is", async (context) => {
  const [chat, held] = [await openChat(context), gate()];
  await chat.send(held.text);
  await chat.shows("busy", held.text, "so far");
  await chat.page.route("**/{WatchRun,SteerRun}", (route) => route.abort());
  await chat.page.evaluate("stop()");
  await chat.sees("Reconnecting");
  await chat.send("faster", "Steer");
  await chat.named("button", "Send again").waitFor();
  await chat.page.unrouteAll();
  await chat.page.getByText("Reconnecting").waitFor({ state: "detached" });
  await chat.press("Send again");
  await chat.sees("Read before the next step");
  await held.open();
  await chat.shows("idle", held.text, WHOLE, "faster", "re: faster");
});

test("drops the answer of a worker that dies", async (context) => {
  const [chat, held] = [await openChat(context), gate()];
  await chat.send(held.text);
  await chat.shows("busy", held.text, "so far");
  const abandoned = await chat.page.getByRole("article", { name: "Agent" }).elementHandle();
  await killWorker();
  await chat.page.waitForFunction((it) => !it.isConnected, abandoned);
  await chat.shows("busy", held.text, "so far");
  await held.open();
  await chat.shows("idle", held.text, WHOLE);
});

test("text stays text, and a message that the model refuses is not lost", async (context) => {
  const chat = await openChat(context);
  const markup = `<img src="/ok" onerror="alert(1)"><script>alert(1)</script>`;
  const image = `${LONGRUN_URL.replace("127.0.0.1", "localhost")}/ok`;
  const text = `${markup} ![pixel](${image}) [link](javascript:alert(1)) &copy;`;
  await chat.send(text);
  await chat.shows("idle", text, `re: ${markup} [image: pixel] link ©`);
  assert.equal(await chat.page.locator("main :is(img, script, [href^=javascript])").count(), 0);
  const { headers } = await fetch(chat.page.url());
  assert.match(headers.get("content-security-policy"), /^default-src 'none'; script-src 'self'; /);

  await chat.send("fail");
  await chat.page.getByRole("status").getByText("not kept: “fail”").waitFor();
  assert.equal(await chat.page.getByRole("article").count(), 2);
  const failed = await chat.named("link", "Open the run").getAttribute("href");
  await chat.press("Try again");
  await chat.named("link", "Open the run").and(chat.page.locator(`:not([href="${failed}"])`)).waitFor();

  await chat.send(calling(["task", { agent: "clerk", prompt: { toString: 1 } }]));
  await chat.region("Subagent clerk", '{"toString":1}');
});

test("a thread of 5,000 messages comes in pages, and only what is in sight is drawn", async (context) => {
  const thread = await newThread();
  const messages = Array.from({ length: 4999 }, (_, at) => ({ role: at % 2 ? "assistant" : "user", content: `m${at}` }));
  await client.runs.wait(thread, "clerk", { input: { messages } });
  const { page } = await openTab(context, `/chat/${thread}`);
  await page.getByText("re: m4998").waitFor();
  const reachesStart = (box) => {
    box.scrollTo(0, 0);
    return box.querySelector(".text")?.textContent === "m0";
  };
  await page.waitForFunction(reachesStart, await page.getByRole("region", { name: "Messages" }).elementHandle());
  assert.ok((await page.getByRole("article").count()) < 100);
});

test("every page opens at a phone's width, and labels its controls", async (context) => {
  const { page, press, go } = await openChat(context);
  await page.setViewportSize({ width: 360, height: 740 });
  const opens = async (name) => {
    await press("Menu");
    await go(name);
    await page.getByRole("heading", { level: 1, name: new RegExp(name, "i") }).waitFor();
    await page.waitForFunction((main) => !main.querySelector("[aria-label=Loading]"), await page.locator("main").elementHandle());
    assert.deepEqual(await page.locator("main [role=alert]").allTextContents(), [], name);
    assert.ok(await page.locator("main").evaluate((main) => main.scrollWidth <= 360), `${name} is too wide`);
    assert.doesNotMatch(await page.locator("body").ariaSnapshot(), /- (button|link|\w+box)(?! ")/, name);
  };
  for (const name of ["Inbox", "Runs", "Schedules", "Agents", "Skills", "Memory", "Usage", "Cluster", "Chat"]) {
    await opens(name);
  }
});
