import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

import { STAGEHAND, backstage, client, newThread, refuses, said, test, texts } from "../support.js";

const { crons } = client;

test("a cron is created, updated, searched and deleted", async () => {
  const metadata = { batch: randomUUID() };
  const made = await crons.create("teller", { schedule: "0 9 1 1 *", timezone: "Asia/Tokyo", input: said("hi"), metadata });
  assert.match(made.next_run_date, /-01-01T00:00:00/);
  assert.deepEqual([made.thread_id, made.enabled, texts(made.payload.input)], [null, true, ["hi"]]);
  const changed = await crons.update(made.cron_id, { schedule: "0 9 2 1 *", enabled: false });
  assert.deepEqual([changed.schedule, changed.enabled, changed.payload], ["0 9 2 1 *", false, made.payload]);
  assert.deepEqual(await crons.search({ metadata, enabled: false, select: ["cron_id"] }), [{ cron_id: made.cron_id }]);
  assert.equal(await crons.count({ metadata, assistantId: "teller" }), 1);
  await crons.delete(made.cron_id);
  assert.equal(await crons.count({ metadata }), 0);
  await refuses(crons.create("teller", { schedule: "often", input: said("hi") }), 422);
});

test("a cron runs on its thread", async (context) => {
  const [thread, shelf] = [await newThread(), `/shelf/${randomUUID()}`];
  const asked = { schedule: "* * * * * *", input: said("tick"), webhook: STAGEHAND + shelf };
  const { cron_id } = await crons.createForThread(thread, "teller", asked);
  context.after(() => crons.delete(cron_id));
  const run = await (await backstage(shelf)).json();
  assert.deepEqual([run.thread_id, texts(run.values).slice(0, 2)], [thread, ["tick", "re: tick"]]);
  assert.equal(await crons.count({ threadId: thread }), 1);
});
