import { Brain, GitFork, RefreshCw } from "lucide-react";

import { MessageSource } from "../../gen/longrun/v1/message_pb";
import { Badge } from "../../ui/Badge";
import { CopyButton } from "../../ui/CopyButton";
import { IconButton } from "../../ui/IconButton";
import { Markdown } from "../../ui/Markdown";
import { Time } from "../../ui/Time";
import type { Reply } from "../state/rows";
import { useActions } from "./actions";
import { Fold } from "./Fold";
import { ToolCard } from "./ToolCard";

export function ReplyRow({ text, reasoning, calls, entry, scope }: Omit<Reply, "key">) {
  const { regenerate, fork } = useActions();
  const thinking = (
    <>
      <Brain /> {entry || text ? "Reasoning" : "Reasoning…"}
    </>
  );
  return (
    <article className="reply" aria-label="Agent" aria-busy={!entry}>
      {scope && <code className="muted">{scope}</code>}
      {reasoning && (
        <Fold className="aside" summary={thinking}>
          <Markdown text={reasoning} />
        </Fold>
      )}
      {text && (
        <div className="text">
          <Markdown text={text} />
        </div>
      )}
      {calls.map((made) => (
        <ToolCard key={made.call.id} {...made} />
      ))}
      {entry && !calls.length && (
        <footer>
          {entry.message.partial && <Badge>Stopped</Badge>}
          {entry.source === MessageSource.REVISION && <Badge>Revised by a rail</Badge>}
          <span className="actions">
            <CopyButton text={text} />
            {regenerate && entry.source !== MessageSource.INPUT && (
              <IconButton icon={RefreshCw} label="Regenerate" onClick={() => regenerate(entry)} />
            )}
            {fork && <IconButton icon={GitFork} label="Fork from here" onClick={() => fork(entry)} />}
            <Time at={entry.time} />
          </span>
        </footer>
      )}
    </article>
  );
}
