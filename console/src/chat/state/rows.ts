// Lays a conversation out as the rows that people read.

import { type Message, MessageSource, Role, type ToolCall } from "../../gen/longrun/v1/message_pb";
import { asText, parseObject, textOf } from "../../ui/format";
import { caughtUp, type Conversation, draftKey, type Entry, type Sent } from "./conversation";

export interface Call {
  call: ToolCall;
  result?: Message;
}

export interface Reply {
  kind: "reply";
  key: string;
  text: string;
  reasoning: string;
  calls: Call[];
  /** None while it is a draft. */
  entry?: Entry;
  /** The node of a graph that speaks. */
  scope?: string;
}

export interface Said {
  kind: "said";
  key: string;
  text: string;
  entry?: Entry;
  sent?: Sent;
}

/** What neither the user nor the model said, or a result whose call is on an older page. */
export interface Note {
  kind: "note";
  key: string;
  text: string;
  entry: Entry;
}

export type Row = Reply | Said | Note;

export function storedRows(entries: Entry[]): Row[] {
  const rows: Row[] = [];
  const calls = new Map<string, Call>();
  const named = new Map<string, number>();
  for (const entry of entries) {
    if (entry.withdrawn) continue;
    const { message, source, id } = entry;
    const call = message.role === Role.TOOL ? calls.get(message.toolCallId) : undefined;
    const row = rowOf(entry);
    const previous = rows.at(-1);
    // A rail's note may stand between a reply and its revision.
    const revisedAt = source === MessageSource.REVISION ? rows.findLastIndex(({ kind }) => kind === "reply") : -1;
    const revised = rows[revisedAt];
    const rewritten = source === MessageSource.WRITE ? named.get(id) : undefined;
    if (call) {
      call.result = message;
    } else if (revised?.kind === "reply") {
      rows[revisedAt] = { ...revised, text: row.text, entry };
    } else if (rewritten !== undefined) {
      rows[rewritten] = row;
    } else if (source !== MessageSource.CONCLUSION || previous?.kind !== "reply" || previous.text !== row.text) {
      if (id) named.set(id, rows.length);
      rows.push(row);
    }
    if (row.kind === "reply") for (const made of row.calls) calls.set(made.call.id, made);
  }
  return rows;
}

function rowOf(entry: Entry): Row {
  const { key, source, message } = entry;
  const text = textOf(message.content);
  if (message.role === Role.ASSISTANT) {
    const calls = message.toolCalls.map((call) => ({ call }));
    return { kind: "reply", key, text, reasoning: message.reasoning, calls, entry };
  }
  const isAside = source === MessageSource.NOTE || source === MessageSource.CONTEXT;
  return { kind: message.role === Role.USER && !isAside ? "said" : "note", key, text, entry };
}

/** The stored rows, then the drafts, then what waits to be read. */
export function allRows(stored: Row[], state: Conversation): Row[] {
  const isReplaced = ({ entry }: Row) =>
    state.sent.some(
      ({ replaces = Infinity, after, error }) =>
        !error && entry && entry.position >= replaces && entry.position <= after,
    );
  const live = caughtUp(state);
  const drafts = live?.drafts.map(({ attempt, text, reasoning, scope }): Row => {
    return { kind: "reply", key: draftKey(live.runId, attempt), text, reasoning, scope, calls: [] };
  });
  const waiting = state.sent
    .filter(({ kind, error }) => kind !== "rerun" || error)
    .map((sent): Row => ({ kind: "said", key: sent.key, text: sent.text, sent }));
  return [...stored.filter((row) => !isReplaced(row)), ...(drafts ?? []), ...waiting];
}

export interface Todo {
  content: string;
  status: string;
}

/** The list that `write_todos` last accepted, if that is among these rows. */
export function todosOf(rows: Row[]): Todo[] | undefined {
  const calls = rows.flatMap((row) => (row.kind === "reply" ? row.calls : []));
  const latest = calls.findLast(({ call, result }) => call.name === "write_todos" && result && !result.isError);
  return latest && readTodos(parseObject(latest.call.arguments)?.todos);
}

export function readTodos(todos: unknown): Todo[] {
  return Array.isArray(todos) ? todos.map((it) => ({ content: asText(it?.content), status: asText(it?.status) })) : [];
}
