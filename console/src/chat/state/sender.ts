import type { JsonObject, MessageInitShape } from "@bufbuild/protobuf";
import { fromJsonString } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import { Code } from "@connectrpc/connect";

import { api } from "../../api/clients";
import { hasCode } from "../../api/errors";
import { allPages, cache } from "../../api/queries";
import { type Message, Role } from "../../gen/longrun/v1/message_pb";
import type { Run } from "../../gen/longrun/v1/run_pb";
import type { CreateRunRequestSchema } from "../../gen/longrun/v1/run_service_pb";
import { CheckpointKind } from "../../gen/longrun/v1/thread_service_pb";
import { upload } from "../files/transfer";
import { newId } from "../path";
import { type Entry, leftNothing, type Sent } from "./conversation";
import type { Follower } from "./follower";

/** What the pickers say of the next run. */
export interface Setup {
  agent: string;
  /** Whether the agent has an `input_schema`. */
  takesJson: boolean;
  overrides?: JsonObject;
  context?: JsonObject;
}

type Start = Pick<
  Exclude<MessageInitShape<typeof CreateRunRequestSchema>, { $typeName: string }>,
  "input" | "files" | "checkpoint"
>;

const TITLE_LENGTH = 80;

/** Does what the user asks of a thread. Each thing shows at once, and reaches the server after those before it. */
export class Sender {
  #queue: Promise<unknown> = Promise.resolve();
  #failed = new Map<string, (setup: Setup) => void>();
  #threadId: string;

  constructor(readonly follower: Follower) {
    this.#threadId = follower.threadId;
  }

  send(setup: Setup, text: string, files: File[]) {
    const sent = said(setup, text, { files: files.map(({ name }) => name) });
    this.#perform(setup, sent, async (setup) => {
      const input = inputOf(sent);
      if (!this.follower.state.exists) await this.#createThread(text);
      const uploads = [];
      for (const file of files) uploads.push(await upload(this.#threadId, file));
      return this.#start(setup, sent, { input, files: uploads });
    });
  }

  /** If the run has ended meanwhile, the message starts another. */
  steer(setup: Setup, text: string) {
    const sent = said(setup, text);
    this.#perform(setup, { ...sent, kind: "steering" }, async (setup) => {
      const runId = this.#running();
      try {
        if (runId) return await api.runs.steerRun({ runId, message: userMessage(text) }).then(() => runId);
      } catch (error) {
        if (!hasCode(error, Code.FailedPrecondition)) throw error;
      }
      this.follower.dispatch({ type: "amended", key: sent.key, change: { kind: sent.kind } });
      return this.#start(setup, sent, { input: inputOf(sent) });
    });
  }

  edit(setup: Setup, entry: Entry, text: string) {
    const sent = said(setup, text, { replaces: entry.position });
    const { entries } = this.follower.state;
    this.#perform(setup, sent, async (setup) => {
      const { position, runId } = await this.#checkpointBefore(entry, CheckpointKind.BEFORE_RUN);
      // The run's uploads and its other input go back with it, so they are given again.
      const others = entries.filter(
        (it) => it.source === entry.source && it.position > position && it.position < entry.position,
      );
      const files = await api.runs.getRun({ runId }).then(
        ({ run }) => run?.files,
        (error) => (hasCode(error, Code.NotFound) ? [] : Promise.reject(error)),
      );
      const input = inputOf(
        sent,
        others.map(({ message }) => message),
      );
      return this.#start(setup, sent, { checkpoint: position, input, files });
    });
  }

  regenerate(setup: Setup, entry: Entry) {
    const sent = rerun(entry.position);
    this.#perform(setup, sent, async (setup) => {
      const kinds = [CheckpointKind.BEFORE_REPLY, CheckpointKind.BEFORE_SUPER_STEP];
      return this.#start(setup, sent, { checkpoint: (await this.#checkpointBefore(entry, ...kinds)).position });
    });
  }

  /** A run that left nothing in the thread has nothing to go on from, so its input is sent again. */
  retry(setup: Setup, run: Run) {
    const sent = rerun();
    this.#perform(setup, sent, async (setup) => {
      const { input, files } = run;
      if (leftNothing(run) && input?.kind.case) return this.#start(setup, sent, { input, files });
      return (await api.runs.retryRun({ runId: run.id })).run?.id;
    });
  }

  /** With the pickers as they are now, since they may be why it was refused. */
  resend(setup: Setup, key: string) {
    const again = this.#failed.get(key);
    if (again) return again(setup);
    // It was accepted, and then lost with its run.
    const lost = this.follower.state.sent.find((sent) => sent.key === key);
    this.discard(key);
    if (lost) this.send(setup, lost.text, []);
  }

  discard(key: string) {
    this.#failed.delete(key);
    this.follower.dispatch({ type: "discarded", key });
  }

  async stop() {
    if (!this.follower.state.live) await this.#queue;
    const runId = this.#running();
    if (runId) await api.runs.cancelRun({ runId });
  }

  /** Copies the thread up to and with `entry`, and returns the copy's id. */
  async fork(entry: Entry): Promise<string> {
    const checkpoint = (await this.#checkpoints()).find(({ position }) => position >= entry.position)?.position;
    const threadId = newId();
    const { thread } = await api.threads.forkThread({ threadId: this.#threadId, newThreadId: threadId, checkpoint });
    const title = `Fork of ${thread?.metadata.title?.replace(/^Fork of /, "") ?? this.#threadId}`;
    const agent = this.follower.state.last?.agent;
    await api.threads.updateThread({ threadId, metadata: { title, ...(agent && { agent }) } });
    return threadId;
  }

  #perform(setup: Setup, sent: Omit<Sent, "after">, act: (setup: Setup) => Promise<string | undefined>) {
    const { follower } = this;
    this.#failed.delete(sent.key);
    follower.dispatch({ type: "sent", sent });
    this.#queue = this.#queue.then(async () => {
      try {
        follower.dispatch({ type: "amended", key: sent.key, change: { runId: await act(setup) } });
      } catch (error) {
        this.#failed.set(sent.key, (mended) => this.#perform(mended, sent, act));
        follower.dispatch({ type: "amended", key: sent.key, change: { error } });
      }
      follower.nudge();
    });
  }

  #running(): string | undefined {
    const { live, sent } = this.follower.state;
    return live?.runId ?? sent.find(({ runId }) => runId)?.runId;
  }

  async #start({ agent, overrides, context }: Setup, { key }: { key: string }, start: Start) {
    const request = { ...start, agent, overrides, context, threadId: this.#threadId, idempotencyKey: key };
    return (await api.runs.createRun(request)).run?.id;
  }

  async #createThread(text: string) {
    const title = [...text.trim().replace(/\s+/g, " ")].slice(0, TITLE_LENGTH).join("");
    try {
      await api.threads.createThread({ threadId: this.#threadId, metadata: { title } });
    } catch (error) {
      if (!hasCode(error, Code.AlreadyExists)) throw error;
    }
    void cache.invalidateQueries({ queryKey: ["chat", "threads"] });
  }

  #checkpoints() {
    return allPages(
      (pageToken) => api.threads.listCheckpoints({ threadId: this.#threadId, pageSize: 1000, pageToken }),
      ({ checkpoints }) => checkpoints.filter(({ abandoned }) => !abandoned),
    );
  }

  async #checkpointBefore(entry: Entry, ...kinds: CheckpointKind[]) {
    const all = await this.#checkpoints();
    const found = all.findLast(({ position, kind }) => position < entry.position && kinds.includes(kind));
    if (!found) throw new Error("The thread has no checkpoint before this message.");
    return found;
  }
}

function said({ takesJson }: Setup, text: string, more?: Partial<Sent>): Omit<Sent, "after"> {
  return { key: newId(), kind: takesJson ? "json" : "text", text, files: [], ...more };
}

function rerun(replaces?: number): Omit<Sent, "after"> {
  return { key: newId(), kind: "rerun", text: "", files: [], replaces };
}

function userMessage(value: string) {
  return { role: Role.USER, content: [{ kind: { case: "text" as const, value } }] };
}

function inputOf({ kind, key, text }: Omit<Sent, "after">, before: Message[] = []): Start["input"] {
  if (kind === "json") return { kind: { case: "json", value: fromJsonString(ValueSchema, text) } };
  const value = { messages: [...before, userMessage(text)], ids: [...before.map(() => newId()), key] };
  return { kind: { case: "messages", value } };
}
