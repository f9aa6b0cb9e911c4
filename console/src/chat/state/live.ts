// What the stream of a run says beyond its messages. It goes when the run ends.

import type { Event } from "../../gen/longrun/v1/event_pb";
import { type Request, RequestKind } from "../../gen/longrun/v1/request_pb";
import { RunStatus } from "../../gen/longrun/v1/run_pb";
import type { Delta, RunUpdate } from "../../gen/longrun/v1/run_service_pb";
import { textOf } from "../../ui/format";

/** A reply ahead of its commit. */
export interface Draft {
  attempt: string;
  scope: string;
  text: string;
  reasoning: string;
  /** A node's reply stays until its super-step ends, which is when it may join the conversation. */
  committed?: boolean;
}

export interface Child {
  callId: string;
  scope: string;
  run: Live;
}

export interface Live {
  runId: string;
  agent: string;
  status: RunStatus;
  cursor: string;
  /** Of the last event that the stream has sent. */
  position: number;
  steps: number;
  drafts: Draft[];
  /** The latest reply that had text. */
  said: string;
  /** The calls without a result, by id, each with its tool and its latest word of progress. */
  calls: Record<string, { name: string; progress?: string }>;
  requests: Request[];
  children: Child[];
  /** Why the model's last attempt failed, until another speaks. */
  setback: string;
}

export function watching(runId: string): Live {
  const nothing = { agent: "", cursor: "", said: "", setback: "", drafts: [], calls: {}, requests: [], children: [] };
  return { runId, status: RunStatus.QUEUED, position: 0, steps: 0, ...nothing };
}

export function advance(before: Live, { cursor, kind }: RunUpdate): Live {
  const live = { ...before, cursor };
  switch (kind.case) {
    case "delta":
      return { ...live, setback: "", drafts: extended(live.drafts, kind.value) };
    case "retraction":
      return { ...live, drafts: live.drafts.filter(({ attempt }) => attempt !== kind.value.attempt) };
    case "event":
      return { ...live, position: kind.value.position, ...effect(live, kind.value) };
    case "child": {
      const { runId, update } = kind.value;
      const told = (child: Child) =>
        update && child.run.runId === runId ? { ...child, run: advance(child.run, update) } : child;
      return { ...live, children: live.children.map(told) };
    }
    case "ended":
      return { ...live, status: kind.value.status, drafts: [], calls: {}, requests: [], children: [] };
    default:
      return live;
  }
}

/** Those of the run and of its descendants. */
export function openRequests(live: Live): Request[] {
  return [...live.requests, ...live.children.flatMap(({ run }) => openRequests(run))];
}

function extended(drafts: Draft[], { attempt, scope, kind }: Delta): Draft[] {
  if (!kind.case) return drafts;
  const known = drafts.find((draft) => draft.attempt === attempt);
  const draft = known ?? { attempt, scope, text: "", reasoning: "" };
  const longer = { ...draft, [kind.case]: draft[kind.case] + kind.value };
  return known ? drafts.map((other) => (other === known ? longer : other)) : [...drafts, longer];
}

function effect(live: Live, { kind, scope }: Event): Partial<Live> {
  switch (kind.case) {
    case "runStarted":
      return { status: RunStatus.RUNNING, agent: kind.value.agent };
    case "runResumed":
      return { status: RunStatus.RUNNING };
    case "runSuspended":
      return { status: RunStatus.WAITING };
    case "modelFailed":
      return { setback: kind.value.error };
    case "modelReplied": {
      const { attempt, message } = kind.value;
      const draft = live.drafts.find((it) => it.attempt === attempt);
      const kept = draft && scope ? [{ ...draft, committed: true }] : [];
      const calls = message?.toolCalls.map(({ id, name }) => [id, { name }]) ?? [];
      return {
        steps: live.steps + 1,
        setback: "",
        // A replay has no deltas. A plugin's own call, in a scope with `~`, says nothing.
        said: (!scope.includes("~") && textOf(message?.content ?? [])) || live.said,
        drafts: live.drafts.flatMap((other) => (other === draft ? kept : [other])),
        calls: { ...live.calls, ...Object.fromEntries(calls) },
      };
    }
    case "callPlanned":
      return { calls: { ...live.calls, [kind.value.id]: { name: kind.value.name } } };
    case "custom": {
      const { source, name, data } = kind.value;
      const call = live.calls[source];
      const progress = data?.kind.case === "stringValue" ? data.kind.value : name;
      return call ? { calls: { ...live.calls, [source]: { ...call, progress } } } : {};
    }
    case "toolFinished": {
      const open = Object.entries(live.calls).filter(([id]) => id !== kind.value.message?.toolCallId);
      return { calls: Object.fromEntries(open) };
    }
    case "superStepEnded":
      return scope ? {} : { drafts: live.drafts.filter(({ committed }) => !committed) };
    case "requestOpened": {
      const request = { ...kind.value, runId: live.runId };
      if (request.kind !== RequestKind.CHILD) return { requests: [...live.requests, request] };
      return {
        children: [...live.children, { callId: request.call?.id ?? "", scope, run: watching(request.childRunId) }],
      };
    }
    case "requestAnswered":
      return { requests: live.requests.filter(({ id }) => id !== kind.value.requestId) };
    default:
      return {};
  }
}
