// The console of `longrun serve`, which has files and no login. `console.rs` has its agents and its model.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { readFile } from "node:fs/promises";
import { it } from "node:test";

import { openChat, openTab } from "./console.js";

const test = (name, body) => it(name, { timeout: 30_000 }, body);

test("the pickers choose the model, whose answer has Markdown, folded reasoning and a cost", async (context) => {
  const chat = await openChat(context, "a");
  await chat.named("combobox", "Model").fill("model/dear");
  await chat.fill("Message", "think");
  await chat.page.keyboard.press("Enter");
  const reply = chat.named("article", "Agent");
  await reply.locator("strong", { hasText: "dear" }).waitFor();
  await reply.locator("pre .hljs-keyword", { hasText: "return" }).waitFor();
  assert.doesNotMatch(await reply.textContent(), /Let me see/);
  await reply.locator("summary").press("Enter");
  await reply.getByText("Let me see.").waitFor();

  await chat.follow("Run");
  await chat.sees(/Model time\d.*Tool time\d.*Tokens1,500.*Cost2\.50/);
  await chat.go("Usage");
  await chat.row(/^a.*1,000.*500.*2\.50$/);
});

test("a message that is refused is sent again with what the pickers then say", async (context) => {
  const chat = await openChat(context, "a");
  await chat.named("combobox", "Agent").selectOption("b");
  await chat.send("one");
  await chat.named("article", "User").getByRole("alert").waitFor();
  await chat.press("Context");
  await chat.fill("Context as JSON", '{"plan": "gold"}');
  await chat.press("Done");
  await chat.press("Send again");
  await chat.shows("idle", "one", "re: one");
  await chat.follow("Run");
  await chat.region("Details", "b@1", '{"plan":"gold"}');
});

test("shows uploads, tool calls, artifacts and todos, also from beyond the newest page", async (context) => {
  const chat = await openChat(context, "a");
  const page = "<script>alert(1)</script>";
  const upload = { name: "page.html", mimeType: "text/html", buffer: Buffer.from(page) };
  await chat.page.locator("input[type=file]").setInputFiles(upload);
  const todos = [{ content: "Read", status: "completed" }, { content: "Write", status: "in_progress" }];
  const calls = [
    ["write_todos", { todos }],
    ["read_file", { path: "/uploads/page.html" }],
    ["write_file", { path: "/outputs/report.md", content: "# Findings" }],
    ["present_files", { paths: ["/outputs/report.md"] }],
  ];
  await chat.send(JSON.stringify(calls));
  await chat.region("Todo list", "1 of 2 done", "Write");

  await chat.named("button", /^report\.md/).click();
  await chat.named("dialog", "/outputs/report.md").getByRole("heading", { name: "Findings" }).waitFor();
  const [download] = await Promise.all([chat.page.waitForEvent("download"), chat.press("Download")]);
  assert.equal(await readFile(await download.path(), "utf8"), "# Findings");
  await chat.page.keyboard.press("Escape");
  await chat.named("button", /^page\.html/).click();
  await chat.named("dialog", "/uploads/page.html").getByText(page).waitFor();
  await chat.press("Close");
  await chat.named("region", "Tool read_file").locator("summary").click();
  await chat.region("Tool read_file", /Result.*<script>/);

  const messages = Array.from({ length: 201 }, (_, at) => ({ role: at % 2 ? "assistant" : "user", content: `m${at}` }));
  const data = { assistant_id: "a", input: { messages } };
  assert.ok((await chat.page.request.post(`${process.env.LONGRUN_URL}/threads/${chat.thread()}/runs/wait`, { data })).ok());
  await chat.page.reload();
  await chat.sees("re: m200");
  await chat.region("Todo list", "1 of 2 done");
});

test("an operator drains a worker, and undoes that", async (context) => {
  const tab = await openTab(context, "/cluster");
  await tab.confirm("Drain");
  await tab.row("pid", "drained");
  await tab.press("Undo drain");
  await tab.named("button", "Drain").waitFor();
});

test("the keyboard reaches the content, and the theme follows the system until one is chosen", async (context) => {
  const { page, press, named, sees } = await openTab(context, "/nowhere");
  await sees("no such page");
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  assert.equal(await page.locator("main:focus").count(), 1);

  const isDark = () => page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128");
  assert.equal(await isDark(), false);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await isDark(), true);
  await press("Theme: system. Change to light");
  await page.reload();
  await named("heading", "Not found").waitFor();
  assert.equal(await isDark(), false);
});

test("a hidden tab lets go of its stream, and catches up when it is shown", async (context) => {
  const chat = await openChat(context, "a");
  await chat.send(JSON.stringify([["ask_user", { question: "Which?" }]]));
  await chat.region("Question", "Which?");
  await chat.follow("Run");
  await chat.region("Timeline", "Question");
  const hide = (hidden) =>
    chat.page.evaluate(`Object.defineProperty(document, "hidden", { value: ${hidden}, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"))`);
  await Promise.all([chat.page.waitForEvent("requestfailed", (call) => call.url().endsWith("/WatchRun")), hide(true)]);
  await chat.fill("Your answer", "Blue");
  await chat.press("Answer");
  await chat.region("Answer", "Blue");
  await hide(false);
  await chat.region("Timeline", /^TimelineStep 1[^S]*answered.*Step 2 Blue[^S]*$/);
});

test("a page that did not load says why, and tries again", async (context) => {
  const tab = await openTab(context, "/inbox");
  const headers = { "content-type": "application/grpc-web+proto", "grpc-status": "13", "grpc-message": "broken" };
  await tab.page.route("**/ListSkills", (route) => route.fulfill({ headers }), { times: 1 });
  await tab.go("Skills");
  await tab.sees("That did not load", "broken");
  await tab.press("Try again");
  await tab.sees("No skills yet");
});
