import { durationMs, timestampDate } from "@bufbuild/protobuf/wkt";

import type { Schedule, Timing } from "../../gen/longrun/v1/schedule_service_pb";
import { Badge } from "../../ui/Badge";

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
  ["ms", 1],
] as const;

/** As a schedule's file would have it. */
export function span(millis: number): string {
  const [unit, size] = UNITS.find(([, size]) => millis % size === 0) ?? UNITS[4];
  return `${millis / size}${unit}`;
}

export function When({ timing }: { timing?: Timing }) {
  const rule = timing?.rule;
  if (rule?.case === "every") return `every ${span(durationMs(rule.value))}`;
  if (rule?.case === "at") return `once, ${timestampDate(rule.value).toLocaleString()}`;
  return (
    <>
      <code>{rule?.value}</code> <span className="muted small">{timing?.tz || "UTC"}</span>
    </>
  );
}

export function State({ schedule: { paused, problem, nextTime } }: { schedule: Schedule }) {
  if (problem) return <Badge tone="bad">cannot fire</Badge>;
  if (paused) return <Badge tone="warn">paused</Badge>;
  return nextTime ? <Badge tone="good">active</Badge> : <Badge>finished</Badge>;
}
