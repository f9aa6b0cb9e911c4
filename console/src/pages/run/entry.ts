// The rows of a run's timeline. Times are in milliseconds since the epoch.

import type { Message, Usage } from "../../gen/longrun/v1/message_pb";
import type { Answer, Request } from "../../gen/longrun/v1/request_pb";

export interface Span {
  /** Of the event that made it. */
  position: number;
  scope: string;
  start: number;
  /** Unset while it goes on. */
  end?: number;
}

export interface ModelEntry extends Span {
  kind: "model";
  /** Counts this run's replies from 1. A failed attempt has the number that it tried for. */
  step: number;
  model: string;
  reply?: Message;
  usage?: Usage;
  error?: string;
  /** The nearest position before it from which the thread can go on. */
  checkpoint?: number;
}

export interface ToolEntry extends Span {
  kind: "tool";
  name: string;
  arguments: string;
  /** Unset once it has ended if it was cut off. */
  result?: Message;
}

export interface RequestEntry extends Span {
  kind: "request";
  request: Request;
  answer?: Answer;
  result?: Message;
}

export interface NodeEntry extends Span {
  kind: "node";
  finished?: boolean;
  writes?: { field: string; value: unknown }[];
  checkpoint?: number;
}

export interface WorkerEntry extends Span {
  kind: "worker";
  epoch: number;
  /** Otherwise the last worker died, was drained or met a pause, and the span is the time since its last event. */
  afterWait: boolean;
}

export interface NoteEntry extends Span {
  kind: "note";
  title: string;
  text: string;
}

export type Entry = ModelEntry | ToolEntry | RequestEntry | NodeEntry | WorkerEntry | NoteEntry;
