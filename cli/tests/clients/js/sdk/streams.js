import assert from "node:assert/strict";

import { WHOLE, calling, client, hold, newThread, readAll, readUntil, said, test, texts } from "../support.js";

const { runs } = client;
const BALANCE = calling(["bank__balance", { customer: "ann" }]);

/** The parts after `metadata`. */
async function stream(agent, text, streamMode, options) {
  const [first, ...parts] = await readAll(runs.stream(null, agent, { input: said(text), streamMode, ...options }));
  assert.equal(first.event, "metadata");
  return parts;
}

const data = (parts, event) => parts.filter((part) => part.event === event).map((part) => part.data);
const spoken = (parts, event = "messages") => data(parts, event).map(([chunk]) => chunk.content).join("");

test("values grow step by step", async () => {
  const values = data(await stream("teller", BALANCE), "values");
  assert.deepEqual(values.map((it) => it.messages.length), [1, 2, 3, 4]);
  const [, asked, result] = values.at(-1).messages;
  assert.deepEqual([asked.tool_calls[0].args, asked.tool_calls[0].id], [{ customer: "ann" }, result.tool_call_id]);
});

test("updates and tasks name their nodes", async () => {
  const parts = await stream("teller", BALANCE, ["updates", "tasks"]);
  const updates = data(parts, "updates").flatMap(Object.entries).map(([node, update]) => [node, ...texts(update)]);
  assert.deepEqual(updates, [["model", ""], ["tools", "100"], ["model", "100"]]);
  const [started, ended] = [false, true].map((has) => data(parts, "tasks").filter((task) => "result" in task === has));
  assert.deepEqual(started.map((task) => task.name), ["model", "tools", "model"]);
  assert.deepEqual(ended.map((task) => task.id), started.map((task) => task.id));
});

test("messages-tuple has tokens and calls under the ids of the values", async () => {
  const parts = await stream("teller", BALANCE, ["messages-tuple", "values"]);
  const chunks = data(parts, "messages");
  const ids = data(parts, "values").at(-1).messages.map((message) => message.id);
  assert.deepEqual([...new Set(chunks.map(([chunk]) => chunk.id))], ids.slice(1));
  assert.deepEqual([...new Set(chunks.map(([, about]) => about.langgraph_node))], ["model", "tools"]);
  assert.deepEqual(JSON.parse(chunks[0][0].tool_call_chunks[0].args), { customer: "ann" });
  assert.equal(spoken(parts), "100100");
});

test("messages repeats the text so far", async () => {
  const parts = await stream("teller", "hi", "messages");
  const [[whole]] = data(parts, "messages/complete");
  assert.deepEqual([whole.content, parts[0].data[whole.id].metadata.langgraph_node], ["re: hi", "model"]);
  const partials = data(parts, "messages/partial").map(([message]) => message.content);
  assert.ok(partials.length > 1 && partials.every((text) => whole.content.startsWith(text)), String(partials));
});

test("checkpoints are those of the history, and debug wraps them", async () => {
  const thread = await newThread();
  const parts = await readAll(runs.stream(thread, "teller", { input: said(BALANCE), streamMode: ["checkpoints", "debug"] }));
  const history = (await client.threads.getHistory(thread)).reverse().slice(1);
  assert.deepEqual(
    data(parts, "checkpoints").map((it) => [it.config.configurable, it.values, it.next]),
    history.map((it) => [it.checkpoint, it.values, it.next]),
  );
  const wrapped = data(parts, "debug").filter((it) => it.type === "checkpoint");
  assert.deepEqual(wrapped.map((it) => it.payload), data(parts, "checkpoints"));
});

test("tools tells of each call", async () => {
  const events = data(await stream("teller", calling(["bank__fail", {}]), "tools"), "tools");
  assert.deepEqual(events.map((it) => `${it.event} ${it.name}`), ["on_tool_start bank__fail", "on_tool_error bank__fail"]);
});

test("custom has what a plugin emits", async () => {
  await client.store.putItem(["memories"], "bees", { text: "Keeps bees" });
  assert.deepEqual(data(await stream("keeper", "hi", "custom"), "custom"), [{ namespace: ["memories"], keys: ["bees"] }]);
});

test("a subgraph streams in its namespace, and only when asked", async () => {
  const nodes = (parts) => parts.map((part) => `${part.event} ${Object.keys(part.data)}`);
  assert.deepEqual(nodes(await stream("desk", "hi", "updates")), ["updates draft", "updates review", "updates answer"]);
  assert.deepEqual(
    nodes(await stream("desk", "hi", "updates", { streamSubgraphs: true })),
    ["updates draft", "updates|review:2 check", "updates review", "updates answer"],
  );
});

test("a subagent streams in the namespace of its call", async () => {
  const task = calling(["task", { agent: "clerk", prompt: "file it" }]);
  const parts = await stream("lead", task, ["values", "messages-tuple"], { streamSubgraphs: true });
  const [call] = data(parts, "values").at(-1).messages[1].tool_calls;
  assert.equal(spoken(parts, `messages|tools:${call.id}`), "re: file it");
  assert.deepEqual(texts(data(parts, `values|tools:${call.id}`).at(-1)), ["file it", "re: file it"]);
});

test("a failure ends a stream with an error", async () => {
  const last = (await stream("teller", "fail")).at(-1);
  assert.equal(last.event, "error");
  assert.match(last.data.message, /told to fail/);
});

test("Last-Event-ID resumes after any event, with no gap and nothing twice", async () => {
  const [thread, streamMode] = [await newThread(), ["values", "updates", "tasks", "messages-tuple"]];
  const { run_id } = await runs.create(thread, "teller", { input: said(BALANCE), streamMode });
  await runs.join(thread, run_id);
  const all = await readAll(runs.joinStream(thread, run_id));
  assert.deepEqual(new Set(all.map((part) => part.event)), new Set(["metadata", "values", "updates", "tasks", "messages"]));
  for (const [index, { id }] of all.entries()) {
    assert.deepEqual(await readAll(runs.joinStream(thread, run_id, { lastEventId: id })), all.slice(index + 1));
  }
});

test("a stream is joined, left and resumed in mid-answer", async () => {
  const [thread, streamMode, leaving] = [await newThread(), "messages-tuple", new AbortController()];
  const { run, open } = await hold(thread);
  const joined = runs.joinStream(thread, run, { streamMode, signal: leaving.signal });
  const before = await readUntil(joined, (part) => part.event === "messages");
  leaving.abort();
  await open();
  const after = await readAll(runs.joinStream(thread, run, { streamMode, lastEventId: before.at(-1).id }));
  assert.equal(spoken([...before, ...after]), WHOLE);
});
