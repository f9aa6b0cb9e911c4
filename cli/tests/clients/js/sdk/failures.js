import assert from "node:assert/strict";

import { WHOLE, client, drainApi, gate, killWorker, newThread, readAll, readUntil, said, test, texts } from "../support.js";
import { data, follow, isDelta, open } from "./follow.js";

const isToken = (part) => part.event === "messages";

/** A run in mid-answer, which both protocols stream. Returns a function that lets it end, and gives all that they got. */
async function midAnswer(context) {
  const [id, held] = [await newThread(), gate()];
  const options = { input: said(held.text), streamMode: ["messages-tuple", "values"], reconnectDelayMs: (n) => 200 * n };
  const stream = client.runs.stream(id, "teller", options);
  const parts = await readUntil(stream, isToken);
  const read = await follow(open(context, "teller", id), ["messages", "values"]);
  const events = await read(isDelta);
  return async () => {
    await held.open();
    parts.push(...(await readAll(stream)));
    events.push(...(await read("completed")));
    const values = parts.at(-1).data;
    assert.deepEqual(texts(values), [held.text, WHOLE]);
    assert.deepEqual(data(events, "values").at(-1), values);
    return { id, chunks: parts.filter(isToken).map((part) => part.data[0]), events, kept: values.messages[1].id };
  };
}

test("a stream survives its worker's death, and drops the abandoned message", async (context) => {
  const finish = await midAnswer(context);
  await killWorker();
  const { id, chunks, events, kept } = await finish();
  const abandoned = chunks[0].id;
  assert.notEqual(abandoned, kept);
  assert.equal(chunks.findLast((chunk) => chunk.id === abandoned).type, "remove");
  assert.equal(chunks.filter((chunk) => chunk.id === kept).map((chunk) => chunk.content).join(""), WHOLE);
  const outline = data(events, "messages").filter((it) => !it.event.startsWith("content")).map((it) => it.id ?? it.event);
  assert.deepEqual(outline, [abandoned, "error", kept, "message-finish"]);

  // For a client that saw the abandoned message, and was cut off before the worker was replaced.
  const replay = await follow(open(context, "teller", id), ["values"]);
  const replies = data(await replay("completed"), "values").map((values) => values.messages[1]?.id);
  assert.deepEqual(replies, [undefined, abandoned, undefined, kept]);
});

test("a stream survives the draining of its API node", async (context) => {
  const finish = await midAnswer(context);
  await drainApi();
  const { chunks, events, kept } = await finish();
  assert.deepEqual(new Set(chunks.map((chunk) => chunk.id)), new Set([kept]));
  assert.equal(chunks.map((chunk) => chunk.content).join(""), WHOLE);
  assert.equal(data(events, "messages").map((it) => it.delta?.text ?? "").join(""), WHOLE);
});
