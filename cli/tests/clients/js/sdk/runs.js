import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

import { AIMessage, HumanMessage, SystemMessage } from "@langchain/core/messages";

import {
  STAGEHAND, WHOLE, ask, backstage, client, gate, hold, newThread, readUntil, refuses, said, test, texts,
} from "../support.js";

const { runs, threads } = client;
const status = async (thread, run) => (await runs.get(thread, run)).status;

test("a run is created, joined, listed and deleted", async () => {
  const thread = await newThread();
  let created;
  const { run, open, text } = await hold(thread, { metadata: { n: 1 }, onRunCreated: (it) => (created = it) });
  assert.deepEqual(created, { run_id: run, thread_id: thread });
  assert.equal(await status(thread, run), "running");
  const joined = runs.join(thread, run);
  await open();
  assert.deepEqual(texts(await joined), [text, WHOLE]);
  const listed = await runs.list(thread, { status: "success", select: ["run_id", "metadata"] });
  assert.deepEqual(listed, [{ run_id: run, metadata: { n: 1 } }]);
  assert.deepEqual(await runs.list(thread, { status: "error" }), []);
  await runs.delete(thread, run);
  await refuses(runs.get(thread, run), 404);
});

test("runs need no thread, alone or in a batch", async () => {
  assert.deepEqual(texts(await ask(null, "hi")), ["hi", "re: hi"]);
  const kept = await runs.create(null, "teller", { input: said("a"), onCompletion: "keep" });
  const batch = await runs.createBatch(["b", "c"].map((text) => ({ assistantId: "teller", input: said(text) })));
  const answers = await Promise.all([kept, ...batch].map((run) => runs.join(run.thread_id, run.run_id)));
  assert.deepEqual(answers.map((values) => texts(values)[1]), ["re: a", "re: b", "re: c"]);
  assert.equal((await threads.get(kept.thread_id)).ttl, null);
  assert.equal((await threads.get(batch[0].thread_id)).ttl.strategy, "delete");
});

test("messages come in every form", async () => {
  const messages = [
    new SystemMessage("system"),
    new HumanMessage({ content: "class", id: "mine" }),
    new AIMessage("reply"),
    ["user", "pair"],
    { type: "human", content: [{ type: "text", text: "block" }] },
    { role: "assistant", content: "role" },
    "text",
  ];
  const values = await runs.wait(null, "teller", { input: { messages } });
  assert.deepEqual(texts(values), ["system", "class", "reply", "pair", "block", "role", "text", "re: text"]);
  assert.equal(values.messages.map((it) => it.type).join(" "), "system human ai human human ai human ai");
  assert.equal(values.messages[1].id, "mine");
});

test("a conversation that is sent whole is not doubled", async () => {
  const thread = await newThread();
  const { messages } = await ask(thread, "one");
  const values = await runs.wait(thread, "teller", { input: { messages: [...messages, "two"] } });
  assert.deepEqual(texts(values), ["one", "re: one", "two", "re: two"]);
});

test("a run that fails raises its error", async () => {
  await assert.rejects(ask(null, "fail"), /told to fail/);
});

test("if_not_exists decides about a missing thread", async () => {
  const thread = randomUUID();
  await refuses(ask(thread, "hi"), 404);
  await ask(thread, "hi", { ifNotExists: "create" });
  assert.equal((await threads.get(thread)).status, "idle");
});

test("a busy thread rejects or enqueues", async () => {
  const thread = await newThread();
  const held = await hold(thread);
  await refuses(ask(thread, "no", { multitaskStrategy: "reject" }), 409);
  const queued = await runs.create(thread, "teller", { input: said("next"), multitaskStrategy: "enqueue" });
  assert.equal(queued.status, "pending");
  await held.open();
  assert.deepEqual(texts(await runs.join(thread, queued.run_id)), [held.text, WHOLE, "next", "re: next"]);
});

for (const [strategy, keepsInput] of [["interrupt", true], ["rollback", false]]) {
  test(`${strategy} stops a run, as a strategy and as a cancel`, async () => {
    const thread = await newThread();
    const first = await hold(thread);
    const after = texts(await ask(thread, "next", { multitaskStrategy: strategy }));
    assert.deepEqual([after.includes(first.text), after.at(-1)], [keepsInput, "re: next"]);
    const second = await hold(thread);
    await runs.cancel(thread, second.run, true, strategy);
    assert.equal(texts((await threads.getState(thread)).values).includes(second.text), keepsInput);
    for (const { run } of [first, second]) assert.equal(await status(thread, run), "interrupted");
  });
}

test("after_seconds delays a run, which can be cancelled meanwhile", async () => {
  const [thread, began] = [await newThread(), Date.now()];
  await ask(thread, "soon", { afterSeconds: 1 });
  assert.ok(Date.now() - began >= 1000);
  const { run_id } = await runs.create(thread, "teller", { input: said("late"), afterSeconds: 3600 });
  await runs.cancelMany({ threadId: thread, status: "pending" });
  assert.equal(await status(thread, run_id), "interrupted");
});

for (const [onDisconnect, ending] of [["cancel", "interrupted"], ["continue", "success"]]) {
  test(`on_disconnect: ${onDisconnect} leaves the run ${ending}`, async () => {
    const [thread, held, leaving] = [await newThread(), gate(), new AbortController()];
    const options = { input: said(held.text), streamMode: "messages-tuple", onDisconnect, signal: leaving.signal };
    const [{ data }] = await readUntil(runs.stream(thread, "teller", options), (part) => part.event === "messages");
    leaving.abort();
    if (onDisconnect === "continue") await held.open();
    await runs.join(thread, data.run_id);
    assert.equal(await status(thread, data.run_id), ending);
  });
}

test("a webhook gets the run with its values", async () => {
  const shelf = `/shelf/${randomUUID()}`;
  const { run_id } = await runs.create(await newThread(), "teller", { input: said("hi"), webhook: STAGEHAND + shelf });
  const body = await (await backstage(shelf)).json();
  assert.deepEqual([body.run_id, body.status, texts(body.values)], [run_id, "success", ["hi", "re: hi"]]);
});

test("what a run cannot do is refused by name", async () => {
  const create = (options) => runs.create(null, "teller", { input: said("hi"), ...options });
  await refuses(create({ feedbackKeys: ["score"] }), 422, /feedback_keys/);
  await refuses(create({ command: { goto: "tools" } }), 422, /command\.goto/);
  await refuses(create({ streamMode: "events" }), 422, /stream_mode/);
  await refuses(create({ interruptBefore: ["nowhere"] }), 422, /nowhere/);
  await refuses(runs.create(null, "nobody", { input: said("hi") }), 404);
});
