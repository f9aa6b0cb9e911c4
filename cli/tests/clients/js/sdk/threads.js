import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

import { ask, client, hold, newThread, refunding, refuses, said, test, texts } from "../support.js";

const { threads } = client;

test("a thread is created, updated and deleted", async () => {
  const threadId = randomUUID();
  const made = await threads.create({ threadId, metadata: { tags: ["a"] }, ttl: 60 });
  assert.deepEqual([made.thread_id, made.status, made.metadata], [threadId, "idle", { tags: ["a"] }]);
  await refuses(threads.create({ threadId }), 409);
  assert.deepEqual((await threads.create({ threadId, ifExists: "do_nothing" })).metadata, { tags: ["a"] });
  assert.deepEqual((await threads.update(threadId, { metadata: { n: 1 } })).metadata, { tags: ["a"], n: 1 });
  await ask(threadId, "hi");
  assert.deepEqual(texts((await threads.get(threadId)).values), ["hi", "re: hi"]);
  await threads.delete(threadId);
  await refuses(threads.get(threadId), 404);
  assert.deepEqual(await threads.prune([threadId, await newThread()]), { pruned_count: 1 });
});

test("threads are searched and counted by metadata and status", async () => {
  const metadata = { batch: randomUUID() };
  const ids = {};
  for (const status of ["idle", "busy", "interrupted", "error"]) ids[status] = await newThread({ metadata });
  const held = await hold(ids.busy);
  await ask(ids.interrupted, refunding(1));
  await ask(ids.error, "fail", { raiseError: false });
  for (const [status, thread_id] of Object.entries(ids)) {
    assert.deepEqual(await threads.search({ metadata, status, select: ["thread_id", "status"] }), [{ thread_id, status }]);
  }
  const page = await threads.search({ metadata, sortBy: "created_at", sortOrder: "asc", offset: 1, limit: 2 });
  assert.deepEqual(page.map((it) => it.thread_id), [ids.busy, ids.interrupted]);
  assert.equal(await threads.count({ metadata: { ...metadata, graph_id: "teller" } }), 3);
  await held.open();
});

test("a copy goes its own way", async () => {
  const thread = await newThread();
  await ask(thread, "one");
  const copy = await threads.copy(thread);
  assert.deepEqual(texts(await ask(copy.thread_id, "two")), ["one", "re: one", "two", "re: two"]);
  assert.deepEqual(texts((await threads.getState(thread)).values), ["one", "re: one"]);
});

test("history is a chain of checkpoints, each with its state", async () => {
  const thread = await newThread();
  await ask(thread, "one");
  await ask(thread, "two");
  const history = await threads.getHistory(thread);
  assert.deepEqual(history.map((state) => state.values.messages.length), [4, 3, 2, 1, 0]);
  assert.deepEqual(history.map((state) => state.next), [[], ["model"], [], ["model"], ["__start__"]]);
  assert.deepEqual(history.map((it) => it.parent_checkpoint), [...history.slice(1).map((it) => it.checkpoint), null]);
  assert.deepEqual(await threads.getState(thread), history[0]);
  const { checkpoint } = history[2];
  assert.deepEqual(await threads.getState(thread, checkpoint), history[2]);
  assert.deepEqual(await threads.getState(thread, checkpoint.checkpoint_id), history[2]);
  assert.deepEqual(await threads.getHistory(thread, { before: { configurable: checkpoint }, limit: 1 }), [history[3]]);
});

test("a run goes on from a checkpoint, with input or without", async () => {
  const thread = await newThread();
  await ask(thread, "one");
  await ask(thread, "two");
  const [head, , first, asked, empty] = (await threads.getHistory(thread)).map((state) => state.checkpoint);
  assert.equal((await ask(thread, "three", { checkpoint: head })).messages.length, 6);
  assert.deepEqual(texts(await ask(thread, "2", { checkpoint: first })), ["one", "re: one", "2", "re: 2"]);
  const again = await client.runs.wait(thread, "teller", { checkpointId: asked.checkpoint_id });
  assert.deepEqual(texts(again), ["one", "re: one"]);
  assert.deepEqual(texts(await ask(thread, "1", { checkpoint: empty })), ["1", "re: 1"]);
  assert.equal((await threads.getState(thread, head)).values.messages.length, 4);
});

test("an update goes through the reducers", async () => {
  const thread = await newThread();
  await client.runs.wait(thread, "desk", { input: { ...said("hi"), notes: ["given"] } });
  const { configurable } = await threads.updateState(thread, { values: { notes: ["added"], ...said("aside") } });
  const { values, checkpoint, metadata } = await threads.getState(thread);
  assert.deepEqual(values.notes, ["given", "re: hi", "re: check", "added"]);
  assert.equal(texts(values).at(-1), "aside");
  assert.deepEqual([checkpoint.checkpoint_id, metadata.source], [configurable.checkpoint_id, "update"]);
});

test("what a thread cannot do is refused by name", async () => {
  const thread = await newThread();
  await refuses(threads.create({ supersteps: [{ updates: [{ values: {}, asNode: "model" }] }] }), 422, /supersteps/);
  await refuses(threads.patchState(thread, { a: 1 }), 422, /metadata/);
  await refuses(threads.joinStream(thread).next(), 422, /stream/);
  await refuses(threads.search({ values: { a: 1 } }), 422, /values/);
  await refuses(threads.getState(thread, undefined, { subgraphs: true }), 422, /subgraphs/);
});
