// Folds a run's events into what happened when. The log has no event for the start of a model call, so a call is
// taken to begin at the event before it in its scope.

import { toJson } from "@bufbuild/protobuf";
import { timestampMs, ValueSchema } from "@bufbuild/protobuf/wkt";

import type { Event } from "../../gen/longrun/v1/event_pb";
import { type Message, MessageSource, type ToolCall } from "../../gen/longrun/v1/message_pb";
import { type Request, RequestKind } from "../../gen/longrun/v1/request_pb";
import { textOf } from "../../ui/format";
import type { Entry, ModelEntry, NodeEntry, RequestEntry, Span, ToolEntry } from "./entry";

const NOTES: Partial<Record<MessageSource, string>> = {
  [MessageSource.STEERING]: "Steered",
  [MessageSource.FOLLOW_UP]: "Follow-up",
  [MessageSource.CONTEXT]: "Context added",
  [MessageSource.NOTE]: "Note to the model",
};

class Fold {
  readonly entries: Entry[] = [];
  private steps = 0;
  private last = 0;
  private resumed = 0;
  private suspended = false;
  private beforeSuperStep?: number;
  private readonly lastIn = new Map<string, number>();
  private readonly models = new Map<string, string>();
  private readonly nodes = new Map<string, NodeEntry>();
  private readonly requests = new Map<string, RequestEntry>();
  // By scope and id, as two nodes' calls may have the same id.
  private readonly calls = new Map<string, ToolCall>();
  private readonly working = new Map<string, ToolEntry | RequestEntry>();

  apply(event: Event) {
    const { kind, position, scope } = event;
    const at = event.time ? timestampMs(event.time) : this.last;
    const span = { position, scope, start: at };
    const note = (title: string, text: string) => this.entries.push({ ...span, kind: "note", end: at, title, text });

    switch (kind.case) {
      case "promptSet":
        this.models.set(scope, kind.value.model);
        break;
      case "modelReplied": {
        const { message, usage } = kind.value;
        this.entries.push({ ...this.modelCall(event, at), reply: message, usage });
        this.steps += 1;
        for (const call of message?.toolCalls ?? []) this.calls.set(`${scope} ${call.id}`, call);
        break;
      }
      case "modelFailed":
        this.entries.push({ ...this.modelCall(event, at), error: kind.value.error });
        break;
      case "callPlanned":
        this.calls.set(`${scope} ${kind.value.id}`, kind.value);
        break;
      case "toolStarted":
        this.startTool(span, kind.value.toolCallId, kind.value.arguments);
        break;
      case "toolFinished":
        if (kind.value.message) this.finishTool(span, kind.value.message);
        break;
      case "requestOpened":
        this.openRequest(span, kind.value);
        break;
      case "requestAnswered": {
        const entry = this.requests.get(kind.value.requestId);
        if (entry) Object.assign(entry, { end: at, answer: kind.value.answer });
        break;
      }
      case "superStepStarted":
        if (!scope) this.beforeSuperStep = position - 1;
        break;
      case "nodeStarted":
        if (!this.nodes.has(scope)) {
          const entry: NodeEntry = { ...span, kind: "node", checkpoint: this.beforeSuperStep };
          this.nodes.set(scope, entry);
          this.entries.push(entry);
        }
        break;
      case "nodeFinished": {
        const entry = this.nodes.get(scope);
        const writes = kind.value.writes.map(({ field, value }) => ({
          field,
          value: value && toJson(ValueSchema, value),
        }));
        if (entry) Object.assign(entry, { end: at, finished: true, writes });
        break;
      }
      case "runSuspended":
        this.suspended = true;
        break;
      case "runResumed":
        this.resume(span, kind.value.epoch);
        break;
      case "runEnded":
        for (const entry of this.entries) entry.end ??= at;
        break;
      case "messageAdded": {
        const title = NOTES[kind.value.source];
        if (title && !scope) note(title, textOf(kind.value.message?.content ?? []));
        break;
      }
      case "compacted":
        note(`Compacted ${kind.value.replaced} messages`, kind.value.summary);
        break;
      case "replyRevised":
        note(kind.value.text === undefined ? "Reply withdrawn" : "Reply revised", kind.value.text ?? "");
        break;
      default:
        break;
    }
    this.last = at;
    this.lastIn.set(scope, at);
  }

  private modelCall({ position, scope }: Event, at: number): ModelEntry {
    return {
      kind: "model",
      position,
      scope,
      start: Math.min(at, Math.max(this.lastIn.get(scope) ?? this.last, this.resumed)),
      end: at,
      step: this.steps + 1,
      model: this.models.get(scope) ?? "",
      checkpoint: scope ? this.beforeSuperStep : position - 1,
    };
  }

  private startTool(span: Span, id: string, edited?: string): ToolEntry {
    const key = `${span.scope} ${id}`;
    const call = this.calls.get(key);
    const earlier = this.working.get(key);
    if (earlier) earlier.end ??= span.start;
    const entry: ToolEntry = {
      ...span,
      kind: "tool",
      name: call?.name ?? id,
      arguments: edited ?? call?.arguments ?? "",
    };
    this.working.set(key, entry);
    this.entries.push(entry);
    return entry;
  }

  private finishTool(span: Span, result: Message) {
    const key = `${span.scope} ${result.toolCallId}`;
    // A call that was refused has a result and no start.
    const entry = this.working.get(key) ?? this.startTool(span, result.toolCallId);
    entry.end ??= span.start;
    entry.result = result;
    this.working.delete(key);
  }

  private openRequest(span: Span, request: Request) {
    const entry: RequestEntry = { ...span, kind: "request", request };
    this.requests.set(request.id, entry);
    this.entries.push(entry);
    if (!request.call || request.kind === RequestKind.PAUSE) return;
    const key = `${span.scope} ${request.call.id}`;
    const earlier = this.working.get(key);
    if (earlier) earlier.end ??= span.start;
    this.working.set(key, entry);
  }

  private resume(span: Span, epoch: number) {
    const start = this.suspended ? span.start : this.last || span.start;
    // Calls die with their worker. The time until another took over is not theirs.
    for (const entry of this.working.values()) if (entry.kind === "tool") entry.end ??= start;
    this.entries.push({ ...span, kind: "worker", start, end: span.start, epoch, afterWait: this.suspended });
    this.resumed = span.start;
    this.suspended = false;
  }
}

/** In the order in which they began, except that what happened in a node follows that node. */
export function foldTimeline(events: readonly Event[]): Entry[] {
  const fold = new Fold();
  for (const event of events) fold.apply(event);
  return nest(fold.entries);
}

function nest(entries: Entry[]): Entry[] {
  const inside = new Map<string, Entry[]>([["", []]]);
  for (const entry of entries) {
    const segments = entry.scope.split("/");
    if (entry.kind === "node") {
      inside.set(entry.scope, []);
      segments.pop();
    }
    while (!inside.has(segments.join("/"))) segments.pop();
    inside.get(segments.join("/"))?.push(entry);
  }
  const below = (scope: string): Entry[] =>
    (inside.get(scope) ?? [])
      .sort((a, b) => a.start - b.start || a.position - b.position)
      .flatMap((entry) => (entry.kind === "node" && entry.scope ? [entry, ...below(entry.scope)] : [entry]));
  return below("");
}
