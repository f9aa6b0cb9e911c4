import { useEffect, useState } from "react";

import { api } from "../../api/clients";
import { isPassing } from "../../api/errors";
import { cache } from "../../api/queries";
import type { Event } from "../../gen/longrun/v1/event_pb";

const RECONNECT_MS = 1000;
/** A long log arrives at once, and is not to be drawn again for each event. */
const BATCH_MS = 40;

/** A run's events from its first, and then as they are committed. For one run: key the component by it. */
export function useEvents(runId: string) {
  const [state, setState] = useState<{ events: Event[]; error?: unknown }>({ events: [] });
  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    const events: Event[] = [];
    let cursor = "";
    let timer: number | undefined;
    const show = () => {
      timer = undefined;
      setState({ events: [...events] });
    };

    const watch = async () => {
      for await (const { update } of api.runs.watchRun({ runId, cursor }, { signal })) {
        if (!update) continue;
        cursor = update.cursor;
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
          if (!isPassing(error)) return setState({ events, error });
          await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
        }
      }
    };
    void keepWatching();
    return () => {
      leaving.abort();
      clearTimeout(timer);
    };
  }, [runId]);
  return state;
}
