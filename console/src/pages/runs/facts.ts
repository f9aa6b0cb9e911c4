import { toJsonString } from "@bufbuild/protobuf";
import { timestampMs, ValueSchema } from "@bufbuild/protobuf/wkt";

import { api } from "../../api/clients";
import { useLoad } from "../../api/queries";
import { type Input, type Run, RunStatus } from "../../gen/longrun/v1/run_pb";
import { textOf } from "../../ui/format";

export const ACTIVE = [RunStatus.QUEUED, RunStatus.RUNNING, RunStatus.WAITING];

export function isActive(run: Run): boolean {
  return ACTIVE.includes(run.status);
}

export function inputText(input: Input | undefined): string {
  const kind = input?.kind;
  if (kind?.case === "messages") return kind.value.messages.map(({ content }) => textOf(content)).join("\n\n");
  if (kind?.case === "json") return toJsonString(ValueSchema, kind.value);
  return kind?.value ?? "";
}

/** Since a worker first took it. */
export function elapsed({ startTime, endTime }: Run, now: number): number | undefined {
  return startTime && Math.max(0, (endTime ? timestampMs(endTime) : now) - timestampMs(startTime));
}

/** A run with its holdup and requests, which lists leave out. */
export function useRun(runId: string, every: number | false = false) {
  return useLoad(["run", runId], async (call) => (await api.runs.getRun({ runId }, call)).run, { every });
}
