// What the tests of the thread protocol share.

import { randomUUID } from "node:crypto";

import { client, readUntil } from "../support.js";

export function open(context, assistantId, id = randomUUID()) {
  const thread = client.threads.stream(id, { assistantId, reconnectDelayMs: (attempt) => 200 * attempt });
  context.after(() => thread.close());
  return thread;
}

export const isDelta = (event) => event.params.data.event === "content-block-delta";
export const isLifecycle = (name) => ({ method, params }) =>
  method === "lifecycle" && params.namespace.length === 0 && params.data.event === name;

/** Returns a function that reads on, to a lifecycle event of the root or to an event that it accepts. */
export async function follow(thread, channels, options) {
  const events = (await thread.subscribe([...channels, "lifecycle"], options))[Symbol.asyncIterator]();
  return (last) => readUntil(events, typeof last === "string" ? isLifecycle(last) : last);
}

export const data = (events, method) => events.filter((it) => it.method === method).map((it) => it.params.data);
