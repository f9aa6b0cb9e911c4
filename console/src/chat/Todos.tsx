import { Circle, CircleCheck, CircleDot, CircleSlash, ListTodo } from "lucide-react";

import { words } from "../ui/format";
import { Fold } from "./messages/Fold";
import type { Todo } from "./state/rows";

const ICONS = new Map([
  ["in_progress", CircleDot],
  ["completed", CircleCheck],
  ["cancelled", CircleSlash],
]);

export function Todos({ todos }: { todos: Todo[] }) {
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
