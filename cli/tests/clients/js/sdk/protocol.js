import assert from "node:assert/strict";

import { ProtocolSseTransportAdapter } from "@langchain/langgraph-sdk";

import {
  APPROVE, LONGRUN_KEY, LONGRUN_URL, WHOLE, ask, calling, client, gate, hold, newThread, readAll, readUntil, refunding,
  refunds, said, test, texts,
} from "../support.js";
import { data, follow, isDelta, isLifecycle, open } from "./follow.js";

test("protocol: a run gives its messages, calls and output", async (context) => {
  const thread = open(context, "teller");
  const { run_id } = await thread.run.start({ input: said(calling(["bank__balance", { customer: "ann" }])) });
  const [messages, [call], output] = await Promise.all([readAll(thread.messages), readAll(thread.toolCalls), thread.output]);
  assert.deepEqual(await Promise.all(messages.map((message) => message.text)), ["", "100"]);
  assert.deepEqual((await messages[0].toolCalls).map((it) => it.args), [{ customer: "ann" }]);
  assert.deepEqual([call.name, call.input, String(await call.output)], ["bank__balance", { customer: "ann" }, "100"]);
  assert.deepEqual(texts(output).slice(2), ["100", "100"]);
  assert.equal((await client.runs.get(thread.threadId, run_id)).status, "success");
});

test("protocol: one subscription follows later runs, whoever starts them", async (context) => {
  const thread = open(context, "teller");
  const read = await follow(thread, ["values"]);
  await thread.run.start({ input: said("one") });
  assert.deepEqual(texts(data(await read("completed"), "values").at(-1)), ["one", "re: one"]);
  const heard = new Promise((resolve) => thread.onEvent((it) => it.params.data.messages?.length === 4 && resolve(it)));
  await readAll(client.runs.stream(thread.threadId, "teller", { input: said("two") }));
  assert.deepEqual(texts((await heard).params.data), ["one", "re: one", "two", "re: two"]);
});

test("protocol: a late subscriber gets the answer from its start", async (context) => {
  const id = await newThread();
  await ask(id, "earlier");
  const held = await hold(id);
  const { value: message } = await open(context, "teller", id).messages[Symbol.asyncIterator]().next();
  const tokens = message.text[Symbol.asyncIterator]();
  const first = await tokens.next();
  await held.open();
  assert.equal(await message.text, WHOLE);
  assert.equal(first.value + (await readAll({ [Symbol.asyncIterator]: () => tokens })).join(""), WHOLE);
});

test("protocol: an approval is requested and answered", async (context) => {
  const thread = open(context, "teller");
  const read = await follow(thread, ["input", "values"]);
  await thread.run.start({ input: said(refunding(40)) });
  const [{ interrupt_id, payload }] = data(await read("interrupted"), "input.requested");
  assert.deepEqual(payload.action_requests[0].args, { order: 40 });
  const answer = { namespace: [], interrupt_id, response: APPROVE };
  await thread.input.respond(answer);
  const rest = await read("completed");
  assert.deepEqual(data(rest, "lifecycle").map((it) => it.event), ["running", "completed"]);
  assert.equal(texts(data(rest, "values").at(-1)).at(-1), "refunded 40");
  await assert.rejects(thread.input.respond(answer), { code: "no_such_interrupt" });
  assert.equal(await refunds(40), 1);
});

test("protocol: a subagent's approval is answered through the root", async (context) => {
  const thread = open(context, "lead");
  const read = await follow(thread, ["input", "values"]);
  await thread.run.start({ input: said(calling(["task", { agent: "teller", prompt: refunding(41) }])) });
  const [{ interrupt_id }] = data(await read("interrupted"), "input.requested");
  await thread.input.respond({ namespace: [], interrupt_id, response: APPROVE });
  const rest = await read("completed");
  assert.deepEqual([rest[0].params.namespace, rest[0].params.data.event], [[], "running"]);
  assert.equal(texts(data(rest, "values").at(-1)).at(-1), "refunded 41");
});

test("protocol: every channel has its events", async (context) => {
  await client.store.putItem(["memories"], "bees", { text: "Keeps bees" });
  const thread = open(context, "keeper");
  const read = await follow(thread, ["updates", "tasks", "checkpoints", "custom"]);
  await thread.run.start({ input: said(calling(["search_memory", {}])) });
  const events = await read("completed");
  assert.deepEqual(data(events, "updates").map((it) => it.node), ["model", "tools", "model"]);
  assert.equal(data(events, "tasks").length, 6);
  assert.deepEqual(data(events, "custom").map((it) => [it.name, it.payload.keys]), [["memory_recalled", ["bees"]]]);
  const { checkpoints } = await thread.state.listCheckpoints({ limit: 4 });
  assert.deepEqual(data(events, "checkpoints").map((it) => it.id), checkpoints.map((it) => it.id).reverse());
});

test("protocol: subgraphs and subagents are discovered", async (context) => {
  const desk = open(context, "desk");
  await desk.run.start({ input: said("hi") });
  assert.deepEqual((await readAll(desk.subgraphs)).map((it) => it.name), ["review"]);
  const read = await follow(open(context, "desk", desk.threadId), ["updates"], { namespaces: [["review"]] });
  const inner = await read((event) => event.params.data.event === "completed");
  assert.deepEqual(data(inner, "updates"), [{ node: "check", values: { notes: "re: check" } }]);

  const lead = open(context, "lead");
  await lead.run.start({ input: said(calling(["task", { agent: "clerk", prompt: "file it" }])) });
  const [clerk] = await readAll(lead.subagents);
  assert.deepEqual([clerk.name, await clerk.taskInput, await clerk.output], ["clerk", "file it", "re: file it"]);
});

test("protocol: the state is read, added to and forked", async (context) => {
  const thread = open(context, "teller", await newThread());
  await ask(thread.threadId, "one");
  const { checkpoint } = await thread.state.get({ namespace: [] });
  await thread.input.inject({ namespace: [], message: { role: "user", content: "aside" } });
  assert.deepEqual(texts((await thread.state.get({ keys: ["messages"] })).values), ["one", "re: one", "aside"]);
  const { run_id } = await thread.state.fork({ checkpoint_id: checkpoint.id, input: said("two") });
  assert.deepEqual(texts(await client.runs.join(thread.threadId, run_id)), ["one", "re: one", "two", "re: two"]);
});

test("protocol: a message is injected into a run under way", async (context) => {
  const [thread, held] = [open(context, "teller"), gate()];
  await thread.run.start({ input: said(held.text) });
  await held.reached();
  await thread.input.inject({ namespace: [], message: { role: "user", content: "also" } });
  await held.open();
  assert.deepEqual(texts(await thread.output).slice(-2), ["also", "re: also"]);
});

test("protocol: since replays what follows any event, across runs", async (context) => {
  const id = await newThread();
  await ask(id, "one");
  await ask(id, "two");
  const defaultHeaders = { "x-api-key": LONGRUN_KEY };
  const transport = new ProtocolSseTransportAdapter({ apiUrl: LONGRUN_URL, threadId: id, defaultHeaders });
  context.after(() => transport.close());
  const replay = async (since, isLast) => {
    const { events, close } = transport.openEventStream({ channels: ["values", "messages", "lifecycle"], since });
    return readUntil(events[Symbol.asyncIterator](), isLast).finally(close);
  };
  let ends = 0;
  const all = await replay(0, (event) => isLifecycle("completed")(event) && ++ends === 2);
  for (const [index, { seq }] of all.slice(0, -1).entries()) {
    assert.deepEqual(await replay(seq, (event) => event.event_id === all.at(-1).event_id), all.slice(index + 1));
  }
});

test("protocol: an answer has the same events live as in a replay", async (context) => {
  const [thread, held] = [open(context, "teller"), gate()];
  const read = await follow(thread, ["messages"]);
  await thread.run.start({ input: said(held.text) });
  const live = await read(isDelta);
  await held.open();
  live.push(...(await read("completed")));
  const replay = await follow(open(context, "teller", thread.threadId), ["messages"]);
  assert.deepEqual(await replay("completed"), live);
});

test("protocol: failures and refusals say why", async (context) => {
  const thread = open(context, "teller");
  const read = await follow(thread, []);
  await thread.run.start({ input: said("fail") });
  assert.match((await read("failed")).at(-1).params.data.error, /told to fail/);
  await assert.rejects(thread.agent.getTree(), { code: "not_supported" });
  const input = { messages: [{ role: "cat" }] };
  await assert.rejects(thread.run.start({ input }), { code: "invalid_argument", message: /cat/ });
});
