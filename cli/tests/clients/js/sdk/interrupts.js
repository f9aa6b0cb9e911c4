import assert from "node:assert/strict";

import {
  APPROVE, ask, calling, client, newThread, readAll, refunding, refunds, refuses, said, test, texts,
} from "../support.js";

const { runs, threads } = client;
const resume = (thread, value) => runs.wait(thread, "teller", { command: { resume: value } });

test("an approval interrupts a stream, and a resume makes the call once", async () => {
  const [thread, streamMode] = [await newThread(), ["values", "updates"]];
  const parts = await readAll(runs.stream(thread, "teller", { input: said(refunding(10)), streamMode }));
  const [update, values] = parts.slice(-2).map((part) => part.data.__interrupt__);
  const { action_requests: [action], review_configs } = values[0].value;
  assert.deepEqual([action.name, action.args], ["bank__refund", { order: 10 }]);
  assert.deepEqual(review_configs, [{ action_name: "bank__refund", allowed_decisions: ["approve", "edit", "reject"] }]);
  const state = await threads.getState(thread);
  assert.deepEqual([update, state.tasks[0].interrupts, state.next], [values, values, ["tools"]]);
  assert.equal(await refunds(10), 0);

  const rest = await readAll(runs.stream(thread, "teller", { command: { resume: APPROVE } }));
  assert.deepEqual(texts(rest.at(-1).data).slice(2), ["refunded 10", "refunded 10"]);
  await refuses(resume(thread, APPROVE), 409);
  assert.equal(await refunds(10), 1);
});

test("each call of a step has its own decision", async () => {
  const thread = await newThread();
  await ask(thread, calling(...[20, 21, 22].map((order) => ["bank__refund", { order }])));
  await refuses(resume(thread, APPROVE), 422, /decisions/);
  const edit = { type: "edit", editedAction: { name: "bank__refund", args: { order: 23 } } };
  const values = await resume(thread, { decisions: [{ type: "approve" }, edit, { type: "reject", message: "too old" }] });
  assert.match(texts(values).at(-1), /^refunded 20\n.*refunded 23.*\n.*too old/s);
  assert.deepEqual(await Promise.all([20, 21, 22, 23].map(refunds)), [1, 0, 0, 1]);
});

test("a question and a client's tool are answered by id", async () => {
  const thread = await newThread();
  const { __interrupt__: open } = await ask(thread, calling(["ask_user", { question: "Why?" }], ["locate", {}]));
  const question = open.find(({ value }) => value.question === "Why?");
  const tool = open.find(({ value }) => value.tool_call?.name === "locate");
  assert.equal(texts(await resume(thread, { [question.id]: "Because", [tool.id]: "Paris" })).at(-1), "Because\nParis");
});

test("new input puts an interrupt aside", async () => {
  const thread = await newThread();
  await ask(thread, refunding(30));
  assert.equal(texts(await ask(thread, "never mind")).at(-1), "re: never mind");
  assert.equal(await refunds(30), 0);
});

test("a run stops before and after nodes, and goes on with no input", async () => {
  const thread = await newThread();
  const step = async (options) => {
    const { notes } = await runs.wait(thread, "desk", options);
    return [notes, (await threads.getState(thread)).next];
  };
  const options = { input: said("hi"), interruptAfter: ["draft"], interruptBefore: ["answer"] };
  assert.deepEqual(await step(options), [["re: hi"], ["review"]]);
  assert.deepEqual(await step(), [["re: hi", "re: check"], ["answer"]]);
  assert.deepEqual(await step(), [["re: hi", "re: check"], []]);

  const plain = await newThread();
  await ask(plain, calling(["bank__balance", { customer: "ann" }]), { interruptBefore: ["tools"] });
  assert.deepEqual((await threads.getState(plain)).next, ["tools"]);
  assert.equal(texts(await runs.wait(plain, "teller")).at(-1), "100");
});
