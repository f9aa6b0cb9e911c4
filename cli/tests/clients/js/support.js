// The cluster that `clients.rs` has started, and its stagehand.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { after, it } from "node:test";

import { Client } from "@langchain/langgraph-sdk";

export const { LONGRUN_URL, LONGRUN_KEY, STAGEHAND } = process.env;

// A stream that a failed test has left open would keep the process alive.
const ended = new AbortController();
after(() => ended.abort());
const send = (url, init) => fetch(url, { ...init, signal: AbortSignal.any([ended.signal, init?.signal ?? []].flat()) });

export const connect = (apiKey) => new Client({ apiUrl: LONGRUN_URL, apiKey, callerOptions: { fetch: send } });
export const client = connect(LONGRUN_KEY);

export const test = (name, body) => it(name, { timeout: 30_000 }, body);

/** Gets, or with a body posts. */
export async function backstage(path, body, type = "application/json") {
  const init = body === undefined ? {} : { method: "POST", body, headers: { "content-type": type } };
  const response = await send(`${STAGEHAND}${path}`, init);
  assert.ok(response.ok, `${path}: ${response.status} ${await response.clone().text()}`);
  return response;
}

export const killWorker = () => backstage("/worker/kill", "");
export const drainApi = () => backstage("/api/drain", "");
export const makeKey = async (asked) => (await backstage("/keys", JSON.stringify(asked))).text();
export const lastPrompt = async () => (await (await backstage("/model/requests")).json()).at(-1).messages;

/** How often the bank has refunded an order. */
export async function refunds(order) {
  return (await (await backstage("/tools/refund/calls")).json()).filter((call) => call.order === order).length;
}

/** Told `text`, the model says `so far`, and the rest of `WHOLE` once the gate opens. */
export function gate() {
  const name = randomUUID();
  return {
    text: `hold ${name}`,
    reached: (replies = 1) => backstage(`/gates/${name}/reached/${replies}`),
    open: () => backstage(`/gates/${name}/open`, ""),
  };
}
export const WHOLE = "so far, and the rest";

/** Has the model make calls, each a name and its arguments, and then repeat their results. */
export const calling = (...calls) => JSON.stringify(calls);
export const refunding = (order) => calling(["bank__refund", { order }]);
export const APPROVE = { decisions: [{ type: "approve" }] };

export const said = (content) => ({ messages: [{ role: "user", content }] });
export const texts = ({ messages }) => messages.map((message) => message.text ?? message.content);
export const newThread = async (options) => (await client.threads.create(options)).thread_id;
export const ask = (thread, text, options) => client.runs.wait(thread, "teller", { input: said(text), ...options });

/** Starts a run, and returns once it is in mid-answer. */
export async function hold(thread, options) {
  const held = gate();
  const { run_id } = await client.runs.create(thread, "teller", { input: said(held.text), ...options });
  await held.reached();
  return { ...held, run: run_id };
}

/** Reads up to and with the first item that `isLast` accepts, and leaves the stream open. */
export async function readUntil(iterator, isLast) {
  const items = [];
  for (let next = await iterator.next(); !next.done; next = await iterator.next()) {
    items.push(next.value);
    if (isLast(next.value)) return items;
  }
  assert.fail(`the stream ended after ${JSON.stringify(items)}`);
}

export async function readAll(stream) {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

export const refuses = (request, status, message = /./) => assert.rejects(request, { status, message });

for (const file of (await readFile(new URL("agents.yaml", import.meta.url), "utf8")).split("---\n")) {
  await backstage("/agents", file);
}
