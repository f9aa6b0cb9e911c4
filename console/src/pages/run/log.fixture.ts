// Builds logs for tests.

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";

import { type Event, EventSchema } from "../../gen/longrun/v1/event_pb";
import { RunStatus } from "../../gen/longrun/v1/run_pb";

type Kind = NonNullable<MessageInitShape<typeof EventSchema>["kind"]>;
export type Line = [ms: number, kind: Kind, scope?: string];

export function log(...lines: Line[]): Event[] {
  return lines.map(([ms, kind, scope], index) => {
    const event = create(EventSchema, { position: index + 1, time: timestampFromMs(ms), scope });
    return { ...event, kind: create(EventSchema, { kind } as MessageInitShape<typeof EventSchema>).kind };
  });
}

export const started: Kind = { case: "runStarted", value: {} };
export const suspended: Kind = { case: "runSuspended", value: {} };
export const nodeStarted: Kind = { case: "nodeStarted", value: {} };
export const nodeFinished: Kind = { case: "nodeFinished", value: {} };
export const ended = (status = RunStatus.SUCCEEDED): Kind => ({ case: "runEnded", value: { status } });
export const resumed = (epoch: number): Kind => ({ case: "runResumed", value: { epoch } });
export const superStep = (step: number, ...nodes: string[]): Kind => ({
  case: "superStepStarted",
  value: { step, nodes },
});
export const sent = (toolCallId: string): Kind => ({ case: "toolStarted", value: { toolCallId } });
export const result = (toolCallId: string): Kind => ({ case: "toolFinished", value: { message: { toolCallId } } });

/** Each call has its tool's name as its id. */
export const reply = (...tools: string[]): Kind => ({
  case: "modelReplied",
  value: {
    message: { toolCalls: tools.map((name) => ({ id: name, name })) },
    usage: { inputTokens: 10n, outputTokens: 2n, cost: 0.5 },
  },
});
