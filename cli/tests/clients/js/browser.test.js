import assert from "node:assert/strict";

import { openChat } from "./page.js";
import { WHOLE, calling, client, gate, killWorker, refunding, refunds, test } from "./support.js";

// With what each shows of an answer that is held. The thread protocol keeps back a word that may go on.
const HOOKS = { "@langchain/langgraph-sdk/react": "so far", "@langchain/react": "so " };

for (const [index, hook] of Object.keys(HOOKS).entries()) {
  test(`${hook} chats, and edits earlier messages`, async (context) => {
    const chat = await openChat(context, hook);
    await chat.send("one");
    await chat.shows("idle", "one", "re: one");
    await chat.send("two");
    await chat.shows("idle", "one", "re: one", "two", "re: two");
    await chat.edit(2, "2");
    await chat.shows("idle", "one", "re: one", "2", "re: 2");
    await chat.send("3");
    await chat.shows("idle", "one", "re: one", "2", "re: 2", "3", "re: 3");
    await chat.page.reload();
    await chat.shows("idle", "one", "re: one", "2", "re: 2", "3", "re: 3");
    await chat.edit(0, "1");
    await chat.shows("idle", "1", "re: 1");
  });

  test(`${hook} approves a call, at once or after a reload`, async (context) => {
    const [chat, shown] = [await openChat(context, hook), []];
    for (const order of [index * 2, index * 2 + 1]) {
      await chat.send(refunding(order));
      shown.push(refunding(order), "");
      await chat.shows("idle", ...shown);
      if (order % 2) await chat.page.reload();
      assert.equal(await refunds(order), 0);
      await chat.press(`Approve order ${order}`);
      shown.push(`refunded ${order}`, `refunded ${order}`);
      await chat.shows("idle", ...shown);
      assert.equal(await refunds(order), 1);
      await chat.page.getByText("Approve").waitFor({ state: "detached" });
    }
  });

  test(`${hook} carries out a client's tool`, async (context) => {
    const [chat, text] = [await openChat(context, hook), calling(["locate", {}])];
    await chat.send(text);
    await chat.shows("idle", text, "", "Paris", "Paris");
  });

  test(`${hook} rejoins an answer after a reload`, async (context) => {
    const [chat, held] = [await openChat(context, hook), gate()];
    await chat.send("one");
    await chat.shows("idle", "one", "re: one");
    await chat.send(held.text);
    await chat.shows("busy", "one", "re: one", held.text, HOOKS[hook]);
    await chat.page.reload();
    await chat.shows("busy", "one", "re: one", held.text, HOOKS[hook]);
    await held.open();
    await chat.shows("idle", "one", "re: one", held.text, WHOLE);
    assert.equal((await client.runs.list(chat.thread())).length, 2);
  });

  test(`${hook} stops an answer, shows a failure, and goes on`, async (context) => {
    const [chat, held] = [await openChat(context, hook), gate()];
    await chat.send(held.text);
    await chat.shows("busy", held.text, HOOKS[hook]);
    await chat.press("Stop");
    const [{ run_id }] = await client.runs.list(chat.thread());
    await client.runs.join(chat.thread(), run_id);
    await chat.send("fail");
    await chat.page.getByRole("alert").getByText("told to fail").waitFor();
    await chat.send("again");
    // Input that the model refuses is rolled back.
    await chat.shows("idle", held.text, "so far", "again", "re: again");
    assert.equal(await chat.page.getByRole("alert").count(), 0);
  });
}

test("@langchain/react approves after a reload, before its streams are open", async (context) => {
  const [chat, text] = [await openChat(context, "@langchain/react"), refunding(4)];
  await chat.send(text);
  await chat.shows("idle", text, "");
  const answered = chat.page.waitForResponse("**/commands");
  await chat.page.route("**/stream/events", (route) => answered.then(() => route.continue()));
  await chat.page.reload();
  await chat.press("Approve order 4");
  await answered;
  await chat.shows("idle", text, "", "refunded 4", "refunded 4");
  assert.equal(await refunds(4), 1);
  await chat.page.getByText("Approve").waitFor({ state: "detached" });
});

test("both hooks drop the answer of a worker that dies", async (context) => {
  const chats = [];
  for (const hook of Object.keys(HOOKS)) {
    const [chat, held] = [await openChat(context, hook), gate()];
    await chat.send(held.text);
    await chat.shows("busy", held.text, HOOKS[hook]);
    chats.push({ hook, chat, held, abandoned: await chat.page.getByRole("listitem").last().getAttribute("data-id") });
  }
  await killWorker();
  for (const { hook, chat, held, abandoned } of chats) {
    await chat.page.locator(`[data-id="${abandoned}"]`).waitFor({ state: "detached" });
    await chat.shows("busy", held.text, HOOKS[hook]);
    await held.open();
    await chat.shows("idle", held.text, WHOLE);
  }
});
