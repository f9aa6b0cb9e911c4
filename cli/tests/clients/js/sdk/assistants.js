import assert from "node:assert/strict";

import { LONGRUN_URL, ask, client, connect, lastPrompt, makeKey, refuses, said, test } from "../support.js";

const { assistants } = client;

test("only /ok and /info need no key", async () => {
  assert.deepEqual(await (await fetch(`${LONGRUN_URL}/ok`)).json(), { ok: true });
  assert.equal((await (await fetch(`${LONGRUN_URL}/info`)).json()).flags.crons, true);
  await refuses(connect(null).assistants.search(), 401);
  await refuses(connect("lr_wrong").threads.create(), 401);
});

test("a key keeps its role and its end user", async () => {
  const viewer = connect(await makeKey({ role: "viewer" }));
  assert.equal((await viewer.assistants.get("teller")).graph_id, "teller");
  await refuses(viewer.runs.wait(null, "teller", { input: said("hi") }), 403);
  const ann = connect(await makeKey({ role: "runner", user: "ann" }));
  const bob = connect(await makeKey({ role: "runner", user: "bob" }));
  const { thread_id } = await ann.threads.create();
  assert.equal(await ann.threads.count(), 1);
  assert.equal(await bob.threads.count(), 0);
  await refuses(bob.threads.getState(thread_id), 404);
});

test("an assistant is created, run, updated, set back and deleted", async () => {
  const asked = { graphId: "teller", name: "Gold", context: { plan: "gold" }, metadata: { tier: 1 } };
  const { assistant_id: id, ...made } = await assistants.create(asked);
  assert.deepEqual([made.graph_id, made.name, made.version, made.metadata], ["teller", "Gold", 1, { tier: 1 }]);
  await refuses(assistants.create({ ...asked, assistantId: id }), 409);
  assert.equal((await assistants.create({ graphId: "clerk", assistantId: id, ifExists: "do_nothing" })).name, "Gold");

  await client.runs.wait(null, id, { input: said("hi") });
  assert.match((await lastPrompt())[0].content, /the gold plan/);

  assert.equal((await assistants.update(id, { config: { configurable: { plan: "tin" } } })).version, 2);
  assert.deepEqual((await assistants.getVersions(id)).map((it) => it.context.plan), ["tin", "gold"]);
  await assistants.setLatest(id, 1);
  assert.deepEqual((await assistants.get(id)).context, { plan: "gold" });

  await refuses(assistants.delete(id, { deleteThreads: true }), 422, /delete_threads/);
  await assistants.delete(id);
  await refuses(assistants.get(id), 404);
});

test("assistants are searched, paged and counted", async () => {
  const metadata = { shelf: "paged" };
  for (const name of ["b", "a", "c"]) await assistants.create({ graphId: "clerk", name, metadata });
  const query = { metadata, sortBy: "name", sortOrder: "asc", select: ["name"], limit: 2, includePagination: true };
  assert.deepEqual(await assistants.search(query), { assistants: [{ name: "a" }, { name: "b" }], next: "2" });
  assert.deepEqual(await assistants.search({ ...query, offset: 2 }), { assistants: [{ name: "c" }], next: null });
  assert.equal(await assistants.count({ graphId: "clerk" }), 4);
});

test("an agent shows its graph, schemas and subgraphs", async () => {
  const edges = (await assistants.getGraph("desk")).edges.map((edge) => `${edge.source}>${edge.target}`);
  assert.deepEqual(edges, ["__start__>draft", "draft>review", "review>answer", "answer>__end__"]);
  const { nodes } = await assistants.getGraph("teller", { xray: true });
  assert.deepEqual(nodes.map((node) => node.id), ["__start__", "model", "tools", "__end__"]);
  assert.deepEqual(Object.keys((await assistants.getSchemas("desk")).state_schema.properties), ["messages", "notes"]);
  assert.deepEqual(Object.keys(await assistants.getSubgraphs("desk", { recurse: true })), ["review"]);
});

test("a run's context reaches the instructions in either form", async () => {
  await ask(null, "hi", { context: { plan: "silver" } });
  assert.match((await lastPrompt())[0].content, /the silver plan/);
  await ask(null, "hi", { config: { configurable: { plan: "bronze" } } });
  assert.match((await lastPrompt())[0].content, /the bronze plan/);
});
