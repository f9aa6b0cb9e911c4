import { useEffect, useState, useSyncExternalStore } from "react";

import { Follower } from "./follower";
import { Sender } from "./sender";

function onVisibility(listener: () => void) {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}

export function useConversation(threadId: string, isNew: boolean) {
  const [sender] = useState(() => new Sender(new Follower(threadId, isNew)));
  const { follower } = sender;
  const state = useSyncExternalStore(follower.subscribe, follower.snapshot);
  // Over HTTP/1.1 a browser has six connections for all its tabs, so a hidden one lets go of its stream.
  const isVisible = useSyncExternalStore(onVisibility, () => !document.hidden);
  const follows = isVisible && (!isNew || state.exists || state.sent.some(({ runId }) => runId));
  useEffect(() => {
    if (!follows) return;
    const stop = new AbortController();
    void follower.follow(stop.signal);
    return () => stop.abort();
  }, [follower, follows]);
  return { state, sender };
}
