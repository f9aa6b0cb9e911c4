import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import { useSyncExternalStore } from "react";

import { relative } from "./format";

const TICK = 20_000;

function onTick(listener: () => void) {
  const timer = setInterval(listener, TICK);
  return () => clearInterval(timer);
}

export function Time({ at }: { at: Timestamp | undefined }) {
  useSyncExternalStore(onTick, () => Math.floor(Date.now() / TICK));
  if (!at) return <span className="muted">–</span>;
  const date = timestampDate(at);
  return (
    <time dateTime={date.toISOString()} title={date.toLocaleString()}>
      {relative(at)}
    </time>
  );
}
