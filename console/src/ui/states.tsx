import { Code } from "@connectrpc/connect";
import { CircleAlert, CircleDashed, LoaderCircle, Lock, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";

import { explain, hasCode } from "../api/errors";
import { sentence } from "./format";

export function Empty(props: { icon?: LucideIcon; title: string; children?: ReactNode }) {
  const { icon: Icon = CircleDashed, title, children } = props;
  return (
    <div className="empty">
      <Icon />
      <h2>{title}</h2>
      {children && <div className="muted">{children}</div>}
    </div>
  );
}

export function Loading() {
  return (
    <div className="empty late" role="status" aria-label="Loading">
      <LoaderCircle className="spin" />
    </div>
  );
}

/** Stands in for what could not be loaded. */
export function Failure({ error, retry }: { error: unknown; retry?: () => unknown }) {
  const denied = hasCode(error, Code.PermissionDenied);
  const missing = hasCode(error, Code.NotFound);
  const title = denied ? "This login may not see that" : missing ? "Not found" : "That did not load";
  return (
    <div className="empty" role="alert">
      {denied ? <Lock /> : <CircleAlert />}
      <h2>{title}</h2>
      <div className="muted">{sentence(explain(error))}</div>
      {retry && !denied && !missing && <button onClick={() => retry()}>Try again</button>}
    </div>
  );
}

/** Says why an action failed, if it did. */
export function Problem({ error }: { error: unknown }) {
  if (!error) return null;
  return (
    <p className="notice bad" role="alert">
      {explain(error)}
    </p>
  );
}

interface Query<T> {
  data: T | undefined;
  error: unknown;
  refetch: () => unknown;
}

/** What a query has loaded. If it then fails, that stays, under a notice. */
export function Loaded<T>({ query, children }: { query: Query<T>; children: (data: T) => ReactNode }) {
  if (query.data === undefined)
    return query.error ? <Failure error={query.error} retry={query.refetch} /> : <Loading />;
  return (
    <>
      <Problem error={query.error} />
      {children(query.data)}
    </>
  );
}

export function More(props: {
  query: { hasNextPage: boolean; isFetchingNextPage: boolean; fetchNextPage(): unknown };
}) {
  const { query } = props;
  if (!query.hasNextPage) return null;
  return (
    <button className="more" disabled={query.isFetchingNextPage} onClick={() => query.fetchNextPage()}>
      Show more
    </button>
  );
}
