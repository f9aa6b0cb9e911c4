import { Paperclip, Pencil } from "lucide-react";
import { useContext, useState } from "react";

import { MessageSource } from "../../gen/longrun/v1/message_pb";
import { Badge } from "../../ui/Badge";
import { CopyButton } from "../../ui/CopyButton";
import { IconButton } from "../../ui/IconButton";
import { Problem } from "../../ui/states";
import { Time } from "../../ui/Time";
import { submitOnEnter } from "../Composer";
import type { Said } from "../state/rows";
import { useActions } from "./actions";
import { Images } from "./Images";
import { ProgressContext } from "./ToolCard";

export function SaidRow({ text, entry, sent }: Omit<Said, "key">) {
  const { edit, resend, discard } = useActions();
  const { live } = useContext(ProgressContext);
  const [edited, setEdited] = useState<string>();

  if (edited !== undefined && entry && edit) {
    return (
      <form
        className="editor stack"
        onKeyDown={(event) => event.key === "Escape" && setEdited(undefined)}
        onSubmit={(event) => {
          event.preventDefault();
          edit(entry, edited);
          setEdited(undefined);
        }}
      >
        <textarea
          aria-label="Edited message"
          value={edited}
          required
          autoFocus
          onChange={(event) => setEdited(event.target.value)}
          onKeyDown={submitOnEnter}
        />
        <div className="row">
          <span className="grow muted small">What follows it is replaced. Tool calls are not undone.</span>
          <button type="button" onClick={() => setEdited(undefined)}>
            Cancel
          </button>
          <button className="primary">Rerun</button>
        </div>
      </form>
    );
  }

  return (
    <article className="said" aria-label="User" aria-busy={!entry}>
      {text && <p className="text verbatim">{text}</p>}
      <Images content={entry?.message.content} />
      {sent?.files.map((name) => (
        <span key={name} className="row small muted">
          <Paperclip /> {name}
        </span>
      ))}
      <Problem error={sent?.error} />
      <footer>
        {sent?.error ? (
          <span className="row">
            <button onClick={() => resend?.(sent.key)}>Send again</button>
            <button onClick={() => discard?.(sent.key)}>Discard</button>
          </span>
        ) : (
          entry && (
            <span className="actions">
              <Time at={entry.time} />
              <CopyButton text={text} />
              {edit && entry.source === MessageSource.INPUT && (
                <IconButton icon={Pencil} label="Edit and rerun" onClick={() => setEdited(text)} />
              )}
            </span>
          )
        )}
        {entry?.source === MessageSource.STEERING && <Badge>Steering</Badge>}
        {sent?.kind === "steering" && !sent.error && <Badge>Read before the next step</Badge>}
        {live && sent?.runId && sent.runId !== live.runId && <Badge>Queued</Badge>}
      </footer>
    </article>
  );
}
