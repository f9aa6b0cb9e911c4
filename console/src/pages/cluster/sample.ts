import { timestampMs } from "@bufbuild/protobuf/wkt";

import { api } from "../../api/clients";
import type { Run, RunStatus } from "../../gen/longrun/v1/run_pb";

/** The API has no totals over runs, so the page lists them. This bounds what one refresh asks for. */
export const SAMPLE = 1000;

export interface Sample {
  runs: Run[];
  /** There were more than it holds. */
  isCut: boolean;
}

/** The newest runs, back to those that were admitted at `since`. */
export async function sample(statuses: RunStatus[], since: number, call: { signal: AbortSignal }): Promise<Sample> {
  const runs: Run[] = [];
  let pageToken = "";
  while (runs.length < SAMPLE) {
    const page = await api.runs.listRuns({ statuses, pageToken, pageSize: 250 }, call);
    runs.push(...page.runs);
    pageToken = page.nextPageToken;
    const oldest = runs.at(-1)?.createTime;
    if (!pageToken || (oldest && timestampMs(oldest) < since)) return { runs, isCut: false };
  }
  return { runs, isCut: true };
}
