import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";

import { relative } from "./format";

export function Time({ at }: { at: Timestamp | undefined }) {
  if (!at) return <span className="muted">–</span>;
  const date = timestampDate(at);
  return (
    <time dateTime={date.toISOString()} title={date.toLocaleString()}>
      {relative(at)}
    </time>
  );
}
