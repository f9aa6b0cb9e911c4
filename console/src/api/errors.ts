import { Code, ConnectError } from "@connectrpc/connect";

export function hasCode(error: unknown, ...codes: Code[]): boolean {
  return error instanceof ConnectError && codes.includes(error.code);
}

/** Whether the same call may succeed later. A connection that breaks has the code `Unknown`. */
export function isPassing(error: unknown): boolean {
  return hasCode(error, Code.Unavailable, Code.Unknown, Code.Aborted, Code.DeadlineExceeded);
}

export function explain(error: unknown): string {
  if (!(error instanceof ConnectError)) return error instanceof Error ? error.message : String(error);
  if (error.cause instanceof TypeError) return "The server cannot be reached. Check that it is running.";
  return error.rawMessage || Code[error.code];
}
