import { Code } from "@connectrpc/connect";

import { api } from "../../api/clients";
import { hasCode } from "../../api/errors";
import { cache } from "../../api/queries";
import { HoldupReason, RunStatus } from "../../gen/longrun/v1/run_pb";
import { type Action, type Conversation, EMPTY, reduce } from "./conversation";

const PAGE = 200;
/** How often an idle thread is asked whether someone else has moved it. All times are in milliseconds. */
const POLL = 3000;
/** The stream's updates reach the screen together, this often. */
const PAINT = 40;
/** A draft's Markdown is parsed whole for each paint, so each so many characters add a millisecond to the pause. */
const CHARACTERS_A_MILLI = 100;

/** Keeps one thread's conversation up with the server. */
export class Follower {
  state: Conversation;
  #shown: Conversation;
  #listeners = new Set<() => void>();
  #painting?: number;
  #nudged = false;
  #wake?: () => void;
  #paging = false;

  constructor(
    readonly threadId: string,
    isNew: boolean,
  ) {
    this.state = this.#shown = { ...EMPTY, loaded: isNew };
  }

  snapshot = () => this.#shown;

  subscribe = (listener: () => void) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  dispatch(action: Action) {
    this.state = reduce(this.state, action);
    if (action.type !== "update") return this.#paint();
    const drafted = this.state.live?.drafts.reduce((sum, { text }) => sum + text.length, 0) ?? 0;
    this.#painting ??= window.setTimeout(() => this.#paint(), PAINT + Math.min(drafted / CHARACTERS_A_MILLI, 1000));
  }

  /** Has the thread looked at now, and not at the next poll. */
  nudge() {
    this.#nudged = true;
    this.#wake?.();
  }

  /** Until `signal` aborts. A later call goes on from the same cursor. */
  async follow(signal: AbortSignal) {
    for (let failures = 0; !signal.aborted;) {
      this.#nudged = false;
      const cursor = this.state.live?.cursor;
      try {
        if (!this.state.live) await this.#look(signal);
        if (this.state.live) await this.#watch(this.state.live, signal);
        else await this.#rest(POLL, signal);
        failures = 0;
      } catch (error) {
        if (signal.aborted) return;
        if (hasCode(error, Code.NotFound)) {
          this.dispatch({ type: "missing" });
          await this.#rest(POLL, signal);
          continue;
        }
        if (hasCode(error, Code.Unauthenticated)) void cache.invalidateQueries({ queryKey: ["caller"] });
        // One broken stream is routine, as in a deploy, and not worth a notice.
        failures = this.state.live?.cursor === cursor ? failures + 1 : 1;
        if (failures > 1) this.dispatch({ type: "trouble", error });
        await this.#rest(Math.min(100 * 2 ** failures, POLL), signal);
      }
    }
  }

  async loadOlder() {
    const token = this.state.older;
    if (!token || this.#paging) return;
    this.#paging = true;
    try {
      this.dispatch({ type: "older", token, page: await this.#page(token) });
    } catch (error) {
      this.dispatch({ type: "trouble", error });
    } finally {
      this.#paging = false;
    }
  }

  async #look(signal: AbortSignal) {
    const { thread } = await api.threads.getThread({ threadId: this.threadId }, { signal });
    const runId = thread?.activeRunId || this.state.sent.find((sent) => sent.runId)?.runId;
    const position = thread?.position ?? 0;
    // Asked for before the page, which then has the message of any that starts meanwhile.
    const queued = thread?.activeRunId && !this.state.loaded ? await this.#queued(signal) : [];
    if (!this.state.exists || (!runId && position !== this.state.position)) await this.#load(position, signal);
    signal.throwIfAborted();
    this.#reconnected();
    if (queued.length) this.dispatch({ type: "queued", runs: queued });
    if (runId) this.dispatch({ type: "watching", runId });
  }

  /** The runs that are next in turn, oldest first. One with a start time of its own is not. */
  async #queued(signal: AbortSignal) {
    const request = { threadId: this.threadId, statuses: [RunStatus.QUEUED], pageSize: 20 };
    const { runs } = await api.runs.listRuns(request, { signal });
    const whole = await Promise.all(runs.map(({ id }) => api.runs.getRun({ runId: id }, { signal })));
    const found = whole.flatMap(({ run }) => run ?? []).reverse();
    return found.filter(({ startTime, holdup }) => !startTime && holdup?.reason !== HoldupReason.START_TIME);
  }

  #reconnected() {
    if (this.state.trouble) this.dispatch({ type: "trouble", error: undefined });
  }

  async #watch({ runId, cursor }: { runId: string; cursor: string }, signal: AbortSignal) {
    // A run in a long call has nothing to send, so the headers are the only sign that the server is back.
    const call = { signal, onHeader: () => this.#reconnected() };
    for await (const { update } of api.runs.watchRun({ runId, cursor }, call)) {
      if (!update) continue;
      if (update.kind.case === "event") {
        const { position, kind } = update.kind.value;
        // We have missed something, or the thread has gone back, perhaps to a branch that we do not hold.
        const goesBack = kind.case === "rewound" && position > this.state.position;
        if (goesBack || position > this.state.position + 1) await this.#load(position, signal);
      }
      signal.throwIfAborted();
      this.dispatch({ type: "update", update });
    }
  }

  async #load(position: number, signal: AbortSignal) {
    const latest = api.runs.listRuns({ threadId: this.threadId, pageSize: 1 }, { signal });
    const [page, { runs }] = await Promise.all([this.#page("", signal), latest]);
    signal.throwIfAborted();
    this.dispatch({ type: "newest", page, position, last: runs[0] });
  }

  #page(pageToken: string, signal?: AbortSignal) {
    const request = { threadId: this.threadId, newestFirst: true, pageSize: PAGE, pageToken };
    return api.threads.listMessages(request, { signal });
  }

  #rest(millis: number, signal: AbortSignal) {
    if (this.#nudged || signal.aborted) return;
    return new Promise<void>((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        signal.removeEventListener("abort", wake);
        resolve();
      };
      const timer = setTimeout(wake, millis);
      signal.addEventListener("abort", wake);
      this.#wake = wake;
    });
  }

  #paint() {
    clearTimeout(this.#painting);
    [this.#painting, this.#shown] = [undefined, this.state];
    for (const listener of this.#listeners) listener();
  }
}
