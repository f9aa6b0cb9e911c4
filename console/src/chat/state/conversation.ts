// Merges stored history, the live stream and what was just sent.
//
// A message is known by its position in the log, so it makes no difference which source tells of it first, or how
// often. What stood in for it, a draft or a sent message, goes in the same step and hands over its key.

import { create } from "@bufbuild/protobuf";
import type { Timestamp } from "@bufbuild/protobuf/wkt";

import type { Event } from "../../gen/longrun/v1/event_pb";
import { type Message, MessageSchema, MessageSource, Role } from "../../gen/longrun/v1/message_pb";
import { type Run, RunStatus } from "../../gen/longrun/v1/run_pb";
import type { RunUpdate } from "../../gen/longrun/v1/run_service_pb";
import type { ListMessagesResponse } from "../../gen/longrun/v1/thread_service_pb";
import { sentence, textOf } from "../../ui/format";
import { inputText } from "../input";
import { advance, type Child, type Live, watching } from "./live";

/** A committed message. */
export interface Entry {
  key: string;
  position: number;
  time?: Timestamp;
  source: MessageSource;
  id: string;
  message: Message;
  /** A rail took this reply back. Only the stream tells of that. */
  withdrawn?: boolean;
}

/** What was asked for, and is not yet in the log. */
export interface Sent {
  /** Also the id of its message, and the idempotency key of its run. */
  key: string;
  /** `rerun` has no message. Only `text` can have an id. */
  kind: "text" | "json" | "steering" | "rerun";
  text: string;
  files: string[];
  /** The end of the log when it was sent. */
  after: number;
  /** The position from which it replaces the conversation. */
  replaces?: number;
  runId?: string;
  error?: unknown;
}

export interface Conversation {
  loaded: boolean;
  /** Whether the server has the thread. */
  exists: boolean;
  /** Oldest first, without gaps. */
  entries: Entry[];
  /** The token of the page before them, if there is one. */
  older: string;
  /** The log up to here is accounted for in `entries`. */
  position: number;
  /** The position at which the thread's files may last have changed. */
  filesAt: number;
  live?: Live;
  sent: Sent[];
  /** The subagents of the runs that were watched to their end. */
  children: Child[];
  /** The latest run that was heard of. */
  last?: Run;
  /** Why the thread cannot be followed just now. */
  trouble?: unknown;
}

export type Action =
  /** The newest page, read when the log had reached `position`. */
  | { type: "newest"; page: ListMessagesResponse; position: number; last?: Run }
  | { type: "older"; page: ListMessagesResponse; token: string }
  /** Runs that wait their turn, and so have logged nothing. */
  | { type: "queued"; runs: Run[] }
  | { type: "missing" }
  | { type: "watching"; runId: string }
  | { type: "update"; update: RunUpdate }
  | { type: "sent"; sent: Omit<Sent, "after"> }
  | { type: "amended"; key: string; change: Partial<Sent> }
  | { type: "discarded"; key: string }
  | { type: "trouble"; error: unknown };

export const EMPTY: Conversation = {
  loaded: false,
  exists: false,
  entries: [],
  older: "",
  position: 0,
  filesAt: 0,
  sent: [],
  children: [],
};

export function reduce(state: Conversation, action: Action): Conversation {
  switch (action.type) {
    case "newest":
      return withNewest({ ...state, last: action.last ?? state.last }, action.page, action.position);
    case "older":
      if (action.token !== state.older) return state;
      return { ...state, entries: [...listed(action.page), ...state.entries], older: action.page.nextPageToken };
    case "queued":
      return action.runs.reduce(withQueued, state);
    case "missing":
      return { ...EMPTY, loaded: true, sent: state.sent.filter(({ runId }) => !runId) };
    case "watching":
      return { ...state, live: watching(action.runId) };
    case "update":
      return state.live ? withUpdate(state, state.live, action.update) : state;
    case "sent": {
      const others = state.sent.filter(({ key }) => key !== action.sent.key);
      return { ...state, sent: [...others, { ...action.sent, after: state.position }] };
    }
    case "amended":
      return { ...state, sent: state.sent.map((it) => (it.key === action.key ? { ...it, ...action.change } : it)) };
    case "discarded":
      return { ...state, sent: state.sent.filter(({ key }) => key !== action.key) };
    case "trouble":
      return { ...state, trouble: action.error };
  }
}

/** The run, unless its stream is still replaying what is already on the screen. */
export function caughtUp({ live, position }: Conversation): Live | undefined {
  return live && live.position >= position ? live : undefined;
}

export function isBusy({ live, sent }: Conversation): boolean {
  return live !== undefined || sent.some(({ error }) => !error);
}

export function leftNothing(run: Run): boolean {
  return run.rolledBack || !run.startTime;
}

export function draftKey(runId: string, attempt: string): string {
  return `${runId}/${attempt}`;
}

function listed({ messages }: ListMessagesResponse): Entry[] {
  const entries = messages.flatMap(({ position, time, source, id, message }) =>
    message ? [{ key: String(position), position, time, source, id, message }] : [],
  );
  return entries.reverse();
}

function withNewest(state: Conversation, page: ListMessagesResponse, read: number): Conversation {
  const entries = listed(page);
  const position = Math.max(read, entries.at(-1)?.position ?? 0);
  const known = new Map(state.entries.map((entry) => [entry.position, entry]));
  // A message has one past. If the page begins with one that we have, what we have before it still stands.
  const joint = state.entries.findIndex((entry) => entry.position === entries[0]?.position);
  const kept = joint < 0 ? { entries: [], older: page.nextPageToken } : { entries: state.entries.slice(0, joint) };
  const start = { ...state, ...kept, loaded: true, exists: true, position, filesAt: position };
  return entries.reduce<Conversation>((next, entry) => {
    const same = known.get(entry.position);
    return same ? { ...next, entries: [...next.entries, same] } : withEntry(next, entry);
  }, start);
}

/** Without an id, its message could not be told from another's when it is logged. */
function withQueued(state: Conversation, { id: runId, input, files }: Run): Conversation {
  const key = input?.kind.case === "messages" ? input.kind.value.ids.at(-1) : undefined;
  if (!key || state.sent.some((it) => it.key === key) || state.entries.some(({ id }) => id === key)) return state;
  const shown = { text: inputText(input), files: files.map(({ name }) => name) };
  return { ...state, sent: [...state.sent, { key, kind: "text", runId, after: state.position, ...shown }] };
}

function withEntry(state: Conversation, entry: Entry): Conversation {
  const sent = state.sent.find((it) => became(it, entry));
  return {
    ...state,
    entries: [...state.entries, sent ? { ...entry, key: sent.key } : entry],
    sent: sent ? state.sent.filter((other) => other !== sent) : state.sent,
  };
}

function became({ kind, key, text, after, error }: Sent, { id, position, source, message }: Entry): boolean {
  if (kind === "text") return id === key;
  if (id || position <= after || message.role !== Role.USER) return false;
  if (source === MessageSource.INPUT) return kind === "json" && !error;
  return kind === "steering" && textOf(message.content) === text;
}

function withUpdate(before: Conversation, live: Live, update: RunUpdate): Conversation {
  const state = { ...before, trouble: undefined, live: advance(live, update) };
  const { kind } = update;
  if (kind.case === "ended") {
    const sent = [...lostWith(kind.value, state), ...state.sent.filter(({ runId }) => runId !== live.runId)];
    return { ...state, live: undefined, last: kind.value, sent, children: [...state.children, ...live.children] };
  }
  if (kind.case !== "event" || kind.value.position <= state.position) return state;
  return withEvent({ ...state, position: kind.value.position }, live.runId, kind.value);
}

/** What a run that left nothing would take with it. Its notice quotes its input, unless another run follows. */
function lostWith(run: Run, { sent, position }: Conversation): Sent[] {
  if (run.status === RunStatus.SUCCEEDED || !leftNothing(run)) return [];
  const failure = { runId: undefined, error: new Error(`This was not kept. ${sentence(run.stopDetail)}`.trim()) };
  const steering = sent.filter(({ kind, runId }) => kind === "steering" && runId === run.id);
  const text = inputText(run.input);
  const input: Sent = { key: `${run.id}/input`, kind: "text", text, files: [], after: position };
  const isFollowed = sent.some(({ kind, runId, error }) => kind !== "steering" && runId !== run.id && !error);
  return [...(text && isFollowed ? [input] : []), ...steering].map((it) => ({ ...it, ...failure }));
}

function withEvent(state: Conversation, runId: string, { kind, scope, position, time }: Event): Conversation {
  const add = (message: Message | undefined, more?: Partial<Entry>) => {
    const entry = { key: String(position), position, time, source: MessageSource.UNSPECIFIED, id: "", ...more };
    return message && !scope ? withEntry(state, { ...entry, message }) : state;
  };
  switch (kind.case) {
    case "messageAdded":
      return add(kind.value.message, { source: kind.value.source, id: kind.value.id });
    case "modelReplied":
      return add(kind.value.message, { key: draftKey(runId, kind.value.attempt) });
    case "toolFinished":
      return add(kind.value.message);
    case "replyRevised":
      if (scope || kind.value.text) return add(said(kind.value.text), { source: MessageSource.REVISION });
      return { ...state, entries: emptied(state.entries, kind.value.text === undefined) };
    case "concluded":
      return add(said(kind.value.text), { source: MessageSource.CONCLUSION });
    case "filesChanged":
      return { ...state, filesAt: position };
    case "rewound":
      return { ...state, filesAt: position, entries: state.entries.filter((it) => it.position <= kind.value.to) };
    default:
      return state;
  }
}

/** Takes the text from the latest reply. Its calls stand unless it is `withdrawn`. */
function emptied(entries: Entry[], withdrawn: boolean): Entry[] {
  const from = entries.findLastIndex(({ message, source }) => message.role === Role.ASSISTANT && !source);
  return entries.map((entry, index) => {
    const isOfReply = from >= 0 && (index === from || (index > from && entry.source === MessageSource.REVISION));
    return isOfReply ? { ...entry, withdrawn, message: { ...entry.message, content: [] } } : entry;
  });
}

function said(value: string | undefined): Message | undefined {
  if (!value) return undefined;
  return create(MessageSchema, { role: Role.ASSISTANT, content: [{ kind: { case: "text", value } }] });
}
