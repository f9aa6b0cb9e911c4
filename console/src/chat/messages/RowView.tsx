import { Info } from "lucide-react";
import { memo } from "react";

import { MessageSource, Role } from "../../gen/longrun/v1/message_pb";
import { Boundary } from "../../ui/Boundary";
import type { Note, Row } from "../state/rows";
import { Fold } from "./Fold";
import { ReplyRow } from "./ReplyRow";
import { SaidRow } from "./SaidRow";

export const RowView = memo(function RowView({ row }: { row: Row }) {
  const { key, ...shown } = row;
  return (
    <div className="column" data-row={key}>
      <Boundary place={key} fallback={<p className="verbatim">{row.text}</p>}>
        {shown.kind === "reply" && <ReplyRow key={key} {...shown} />}
        {shown.kind === "said" && <SaidRow key={key} {...shown} />}
        {shown.kind === "note" && <NoteRow key={key} {...shown} />}
      </Boundary>
    </div>
  );
});

function NoteRow({ text, entry }: Omit<Note, "key">) {
  const name =
    entry.message.role === Role.TOOL ? "Result" : entry.source === MessageSource.CONTEXT ? "Context" : "Note";
  const summary = (
    <>
      <Info /> <span className="clip">{`${name}: ${text.replace(/^\[Longrun\] /, "").slice(0, 200)}`}</span>
    </>
  );
  return (
    <Fold className="aside note" summary={summary}>
      <p className="verbatim">{text}</p>
    </Fold>
  );
}
