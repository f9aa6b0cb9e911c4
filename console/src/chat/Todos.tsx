import { useQuery } from "@tanstack/react-query";
import { Circle, CircleCheck, CircleDot, CircleSlash, ListTodo } from "lucide-react";
import { useState } from "react";

import { api } from "../api/clients";
import { words } from "../ui/format";
import { Fold } from "./messages/Fold";
import type { Conversation } from "./state/conversation";
import { readTodos, type Todo } from "./state/rows";

const ICONS = new Map([
  ["in_progress", CircleDot],
  ["completed", CircleCheck],
  ["cancelled", CircleSlash],
]);

/** The list as it was at a message that we hold. The call brings the model's whole history, so it is made once. */
function useEarlierTodos(threadId: string, { entries, older }: Conversation, isWanted: boolean): Todo[] {
  const [position, setPosition] = useState<number>();
  if (entries[0] && !entries.some((entry) => entry.position === position)) setPosition(entries[0].position);
  const enabled = isWanted && older !== "";
  const { data } = useQuery({
    queryKey: ["chat", "todos", threadId, position],
    queryFn: async ({ signal }) =>
      readTodos((await api.threads.getThreadState({ threadId, position }, { signal })).values?.todos),
    staleTime: "static",
    enabled,
  });
  return (enabled && data) || [];
}

/** `written` is the latest list among the messages that have been fetched. */
export function Todos({ threadId, state, written }: { threadId: string; state: Conversation; written?: Todo[] }) {
  const earlier = useEarlierTodos(threadId, state, !written);
  const todos = written ?? earlier;
  if (!todos.length) return null;
  const done = todos.filter(({ status }) => status === "completed").length;
  const summary = (
    <>
      <ListTodo />
      <strong>
        {done} of {todos.length} done
      </strong>
      <span className="grow clip muted">{todos.find(({ status }) => status === "in_progress")?.content}</span>
    </>
  );
  return (
    <section className="tool todos" aria-label="Todo list">
      <Fold summary={summary}>
        <ul>
          {todos.map(({ content, status }, index) => {
            const Icon = ICONS.get(status) ?? Circle;
            return (
              <li key={index} data-status={status}>
                <Icon role="img" aria-label={words(status)} /> {content}
              </li>
            );
          })}
        </ul>
      </Fold>
    </section>
  );
}
