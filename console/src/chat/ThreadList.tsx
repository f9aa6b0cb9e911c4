import { useQuery } from "@tanstack/react-query";
import { SquarePen } from "lucide-react";
import { Link } from "wouter";

import { api } from "../api/clients";
import { usePages } from "../api/queries";
import { MessageSource, Role } from "../gen/longrun/v1/message_pb";
import { type Thread, ThreadStatus } from "../gen/longrun/v1/thread_service_pb";
import { textOf } from "../ui/format";
import { Loaded, More } from "../ui/states";
import { Time } from "../ui/Time";
import { inputText } from "./input";
import { chatPath } from "./path";

async function firstInput(threadId: string): Promise<string> {
  const { messages } = await api.threads.listMessages({ threadId, pageSize: 4 });
  const first = messages.find(({ source, message }) => source === MessageSource.INPUT && message?.role === Role.USER);
  if (first?.message) return textOf(first.message.content);
  // Its run is queued, or was rolled back.
  return inputText((await api.runs.listRuns({ threadId, pageSize: 1 })).runs[0]?.input);
}

/** A thread that began elsewhere has no title, and goes by what its user first said. */
export function useThreadTitle(thread: Thread | undefined): string | undefined {
  const first = useQuery({
    queryKey: ["chat", "title", thread?.id],
    queryFn: () => firstInput(thread?.id ?? ""),
    enabled: thread !== undefined && !thread.metadata.title,
    staleTime: Infinity,
  });
  return (thread?.metadata.title || first.data || thread?.id)?.slice(0, 120);
}

export function ThreadList({ current, onChoose }: { current: string; onChoose: () => void }) {
  const threads = usePages(
    ["chat", "threads"],
    (pageToken, call) => api.threads.listThreads({ pageSize: 25, pageToken }, call),
    (page) => page.threads,
    { every: 10_000 },
  );
  return (
    <nav className="threads" aria-label="Threads">
      <Link className="button" href="/chat" onClick={onChoose}>
        <SquarePen /> New chat
      </Link>
      <div className="stack">
        <Loaded query={threads}>
          {(all) => (
            <ul>
              {all.map((thread) => (
                <Item key={thread.id} thread={thread} isCurrent={thread.id === current} onChoose={onChoose} />
              ))}
              {!all.length && <li className="muted small none">Your threads will be listed here.</li>}
            </ul>
          )}
        </Loaded>
        <More query={threads} />
      </div>
    </nav>
  );
}

function Item({ thread, isCurrent, onChoose }: { thread: Thread; isCurrent: boolean; onChoose: () => void }) {
  const title = useThreadTitle(thread);
  return (
    <li>
      <Link href={chatPath(thread.id)} aria-current={isCurrent && "page"} onClick={onChoose}>
        <div className="clip">{title}</div>
        <div className="clip muted small">
          {thread.status === ThreadStatus.BUSY ? <span className="busy">Busy</span> : <Time at={thread.updateTime} />}
          {thread.user && ` · ${thread.user}`}
        </div>
      </Link>
    </li>
  );
}
