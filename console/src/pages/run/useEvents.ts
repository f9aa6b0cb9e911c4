import { useEffect, useRef, useState } from "react";

import { api } from "../../api/clients";
import { isPassing } from "../../api/errors";
import { cache } from "../../api/queries";
import { useVisible } from "../../api/visibility";
import type { Event } from "../../gen/longrun/v1/event_pb";

const RECONNECT_MS = 1000;
/** A long log arrives at once, and is not to be drawn again for each event. */
const BATCH_MS = 40;

/** A run's events from its first, and then as they are committed. For one run: key the component by it. */
export function useEvents(runId: string) {
  const [state, setState] = useState<{ events: Event[]; error?: unknown }>({ events: [] });
  const read = useRef({ events: [] as Event[], cursor: "", hasEnded: false });
  const isVisible = useVisible();
  useEffect(() => {
    const soFar = read.current;
    const { events } = soFar;
    const leaving = new AbortController();
    const { signal } = leaving;
    let timer: number | undefined;
    const show = () => {
      timer = undefined;
      setState(({ error }) => ({ events: [...events], error }));
    };

    const watch = async () => {
      for await (const { update } of api.runs.watchRun({ runId, cursor: soFar.cursor }, { signal })) {
        signal.throwIfAborted();
        if (!update) continue;
        soFar.cursor = update.cursor;
        soFar.hasEnded = update.kind.case === "ended";
        if (update.kind.case === "event") {
          events.push(update.kind.value);
          timer ??= setTimeout(show, BATCH_MS);
        } else if (update.kind.case === "waiting" || update.kind.case === "ended") {
          void cache.invalidateQueries({ queryKey: ["run", runId] });
        }
      }
    };
    const keepWatching = async () => {
      while (!signal.aborted) {
        try {
          return await watch();
        } catch (error) {
          if (signal.aborted) return;
          if (!isPassing(error)) return setState({ events: [...events], error });
          await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
        }
      }
    };
    // What came just before the tab was hidden may not have been drawn.
    if (events.length) show();
    if (isVisible && !soFar.hasEnded) void keepWatching();
    return () => {
      leaving.abort();
      clearTimeout(timer);
    };
  }, [runId, isVisible]);
  return state;
}
