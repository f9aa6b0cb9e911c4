import { useEffect, useState, useSyncExternalStore } from "react";

import { useVisible } from "../../api/visibility";
import { Follower } from "./follower";
import { Sender } from "./sender";

export function useConversation(threadId: string, isNew: boolean) {
  const [sender] = useState(() => new Sender(new Follower(threadId, isNew)));
  const { follower } = sender;
  const state = useSyncExternalStore(follower.subscribe, follower.snapshot);
  const isVisible = useVisible();
  const follows = isVisible && (!isNew || state.exists || state.sent.some(({ runId }) => runId));
  useEffect(() => {
    if (!follows) return;
    const stop = new AbortController();
    void follower.follow(stop.signal);
    return () => stop.abort();
  }, [follower, follows]);
  return { state, sender };
}
