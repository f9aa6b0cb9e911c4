// Every page of the console but the chat.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";

import { browser } from "./chromium.js";
import { openTab } from "./console.js";
import { LONGRUN_KEY, LONGRUN_URL, WHOLE, ask, backstage, calling, client, hold, killWorker } from "./support.js";
import { makeKey, newThread, refunding, refunds, said, test } from "./support.js";

const MARKUP = '<img src="https://example.invalid/x.png">';

/** Encodes fields of a protobuf message that are text or messages, each shorter than 128 bytes. */
function encode(fields) {
  const encoded = Object.entries(fields).map(([number, value]) => {
    const bytes = typeof value === "string" ? Buffer.from(value) : encode(value);
    assert.ok(bytes.length < 128);
    return Buffer.from([(number << 3) | 2, bytes.length, ...bytes]);
  });
  return Buffer.concat(encoded);
}

/** For what LangGraph's routes do not offer. */
async function grpc(method, fields) {
  const message = encode(fields);
  const response = await fetch(`${LONGRUN_URL}/longrun.v1.${method}`, {
    method: "POST",
    headers: { "content-type": "application/grpc-web+proto", authorization: `Bearer ${LONGRUN_KEY}` },
    body: Buffer.from([0, 0, 0, 0, message.length, ...message]),
  });
  assert.match(await response.text(), /grpc-status: ?0/, response.headers.get("grpc-message") ?? method);
}

const start = async (agent, text, thread) =>
  (await client.runs.create(thread ?? (await newThread()), agent, { input: said(text) })).run_id;

// The lease runs out while the other tests go on.
const crashed = await hold(await newThread());
await killWorker();

test("runs say why they wait, and the inbox lets them go on", async (context) => {
  const thread = await newThread();
  const waiting = await start("teller", refunding(7), thread);
  await start("teller", MARKUP, thread);
  const tab = await openTab(context, `/runs?thread=${thread}`);
  await tab.go("Inbox");
  await tab.region("Approval needed", "bank__refund", "of teller");
  await tab.page.goBack();
  await tab.row("waiting", "It waits for approval");
  await tab.row("queued", MARKUP, "thread");
  await tab.named("link", waiting.slice(-8)).waitFor();
  await tab.press("Failed");
  await tab.sees("No run matches");

  await tab.go("Inbox");
  await tab.press("Approve");
  await tab.sees("Nothing waits for you");
  await tab.go("Runs");
  await tab.follow(refunding(7));
  await tab.region("Answer", "refunded 7");
  await tab.region("Timeline", /Step 1.*Approval approved.*bank__refund.*Step 2/);
  assert.equal(await refunds(7), 1);
});

test("a step shows what the model saw, and forks", async (context) => {
  const thread = await newThread();
  await ask(thread, "earlier");
  const asked = calling(["bank__balance", { customer: "ann" }]);
  const run = await start("teller", asked, thread);
  const tab = await openTab(context, `/runs/${run}`);
  await tab.named("button", /^Step 2/).click();
  await tab.page.reload();
  await tab.region("What the model saw", "Serve the basic plan.", "re: earlier", /tool100$/);
  await tab.press("HTTP body");
  const body = await tab.named("region", "What the model saw").locator("pre").textContent();
  assert.deepEqual(JSON.parse(body), (await (await backstage("/model/requests")).json()).at(-1));

  await tab.press("Fork and run from here");
  await tab.page.waitForURL((url) => !url.pathname.endsWith(run));
  await tab.region("Answer", "100");
  await tab.region("Timeline", /^TimelineStep 1 100[^S]*$/);

  await tab.page.goBack();
  await tab.press("Fork into a chat");
  await tab.shows("idle", "earlier", "re: earlier", asked);
});

test("a run is cancelled and retried, and found by its filters", async (context) => {
  const held = await hold(await newThread(), { metadata: { ticket: "t-1" } });
  const tab = await openTab(context, `/runs/${held.run}`);
  await tab.confirm("Cancel run");
  await tab.sees("Stopped: cancelled");
  await held.open();
  await tab.press("Retry");
  await tab.region("Details", "Retry of", held.run.slice(-8));
  await tab.region("Answer", WHOLE);

  await tab.go("Runs");
  await tab.named("searchbox", "Metadata").fill("ticket=t-1");
  await tab.page.waitForURL(/metadata=/);
  await tab.row("cancelled", held.text);
  assert.equal(await tab.named("table", "Runs").getByRole("link").count(), 2);
  await tab.named("combobox", "Agent").selectOption("clerk");
  await tab.sees("No run matches");
});

test("a run shows its path through a graph, and its children", async (context) => {
  const tab = await openTab(context, `/runs/${await start("desk", "one")}`);
  await tab.named("img", "end: visited").waitFor();
  await tab.region("Path taken", "draft to review (taken)");
  await tab.named("button", /^Step 2/).click();
  await tab.region("What the model saw", /^(?!.*one).*usercheck$/);
  await tab.press("Fork and run from here");
  await tab.named("img", "draft: not visited").waitFor();
  await tab.region("Path taken", "review to answer (taken)");
  await tab.region("Answer", "re: one");

  await start("lead", calling(["task", { agent: "clerk", prompt: "count" }]));
  await tab.go("Runs");
  await tab.follow(/"task"/);
  await tab.region("Children", "succeeded", "count", "clerk@1");
});

test("schedules, agents, skills and memory show what is stored", async (context) => {
  await backstage("/agents", "{ name: clerk, model: model/m, instructions: Count twice. }");
  const schedule = { 1: "yearly", 2: { 1: "0 9 1 1 *" }, 3: { 1: "clerk", 2: { 1: "Hi" } } };
  await grpc("ScheduleService/CreateSchedule", { 1: schedule });
  const file = { 1: "SKILL.md", 2: `---\nname: sums\ndescription: Adds up.\n---\n${MARKUP}` };
  await grpc("SkillService/ApplySkills", { 1: file });
  await client.store.putItem(["pets"], "bees", { text: MARKUP });

  const tab = await openTab(context, "/schedules");
  await tab.row("yearly", "active", "0 9 1 1 *");
  await tab.follow("yearly");
  await tab.press("Run now");
  await tab.row("triggered");
  await tab.press("Pause");
  await tab.sees("paused");
  await tab.press("Resume");
  await tab.region("Coming, in your time zone", /\d{4}/);
  await tab.confirm("Delete");
  await tab.sees("No schedules yet");

  await tab.go("Agents");
  await tab.follow("clerk");
  await tab.region("Changes since version 1", /\+ +"instructions": "Count twice\."/);
  await tab.named("button", /^Version 1/).click();
  await tab.fill("Point a label at version 1", "prod");
  await tab.page.keyboard.press("Enter");
  await tab.named("button", /^Version 1 prod/).waitFor();

  await tab.go("Skills");
  await tab.row("sums", "Adds up.");
  await tab.follow("sums");
  await tab.region("SKILL.md", MARKUP);

  await tab.go("Memory");
  await tab.sees("pets / bees", MARKUP);
  await tab.named("searchbox", "Search").fill("wasps");
  await tab.sees("No item matches");
  await tab.named("searchbox", "Search").fill("");
  await tab.confirm("Forget");
  await tab.sees("no items of its own");
});

test("usage and the cluster count the runs so far", async (context) => {
  const tab = await openTab(context, "/usage?by=model");
  await tab.row(/^model\/m[1-9]/);
  await grpc("OperationsService/PauseRuns", { 1: { 2: "keeper" } });
  await tab.go("Cluster");
  await tab.sees("Paused: the agent keeper");
  await tab.row(/^default/);
  await tab.sees("only an operator's key");
  await tab.named("figure", /^Throughput/).locator(".chart-series rect").first().waitFor();
  await tab.named("figure", /^Latency: start to end/).locator(".chart-series circle").first().waitFor();
});

test("an end user is told what is not theirs to see", async (context) => {
  const tab = await openTab(context, `/runs/${crashed.run}`, browser);
  await tab.signIn(await makeKey({ role: "runner", user: "ann" }));
  await tab.sees("Not found");
  await tab.go("Schedules");
  await tab.sees("This login may not see that");
  await tab.go("Runs");
  await tab.sees("No runs yet");
});

test("a run shows where it changed workers", async (context) => {
  const tab = await openTab(context, `/runs/${crashed.run}`);
  await crashed.reached(2);
  await tab.named("img", "model: here now").waitFor();
  await crashed.open();
  await tab.region("Answer", WHOLE);
  await tab.region("Timeline", /Changed workers.*Step 1/);
  await tab.sees("1 change of worker");
});
