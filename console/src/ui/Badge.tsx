import type { ReactNode } from "react";

import { RunStatus } from "../gen/longrun/v1/run_pb";
import { words } from "./format";

export type Tone = "plain" | "good" | "warn" | "bad" | "info";

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ReactNode }) {
  return <span className={`badge ${tone}`}>{children}</span>;
}

const TONES: Partial<Record<RunStatus, Tone>> = {
  [RunStatus.RUNNING]: "info",
  [RunStatus.WAITING]: "warn",
  [RunStatus.SUCCEEDED]: "good",
  [RunStatus.FAILED]: "bad",
  [RunStatus.TIMED_OUT]: "bad",
};

export function StatusBadge({ status }: { status: RunStatus }) {
  return <Badge tone={TONES[status]}>{words(RunStatus[status])}</Badge>;
}
