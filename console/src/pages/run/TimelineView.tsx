import { useEffect, useRef, useState } from "react";

import type { Run } from "../../gen/longrun/v1/run_pb";
import { duration } from "../../ui/format";
import { useAddress } from "../common/hooks";
import { describe } from "./describe";
import type { Entry } from "./entry";
import { EntryDetail } from "./EntryDetail";
import { type Scale, scaleOf } from "./scale";

const PAGE = 200;

/** The address names the open row by the position of its event. */
export function TimelineView({ run, entries, now }: { run: Run; entries: Entry[]; now: number }) {
  const [get, set] = useAddress();
  const [shown, setShown] = useState(PAGE);
  const open = entries.findIndex(({ position }) => String(position) === get("at"));
  const rows = entries.slice(0, Math.max(shown, open + 1));
  const scale = scaleOf(entries, now);
  return (
    <>
      <ol className="card timeline">
        {rows.map((entry, index) => (
          <li key={entry.position}>
            <Row
              entry={entry}
              scale={scale}
              now={now}
              isOpen={index === open}
              toggle={() => set({ at: index === open ? "" : String(entry.position) })}
            />
            {index === open && <EntryDetail run={run} entry={entry} />}
          </li>
        ))}
      </ol>
      {rows.length < entries.length && (
        <button className="more" onClick={() => setShown(rows.length + PAGE)}>
          Show more
        </button>
      )}
      {scale.squeezed.length > 0 && <p className="muted small">Long waits are drawn shorter than they were.</p>}
    </>
  );
}

function Row(props: { entry: Entry; scale: Scale; now: number; isOpen: boolean; toggle: () => void }) {
  const { entry, scale, now, isOpen, toggle } = props;
  const { icon: Icon, title, hint, tone } = describe(entry);
  const { start, end = now } = entry;
  const depth =
    entry.scope.split("/").filter((part) => part && !part.startsWith("~")).length - Number(entry.kind === "node");
  const isInstant = entry.kind === "note" || (entry.kind === "worker" && entry.afterWait);
  const button = useRef<HTMLButtonElement>(null);
  useEffect(() => {
    if (isOpen) button.current?.parentElement?.scrollIntoView({ block: "nearest" });
  }, [isOpen]);
  return (
    <button ref={button} className="timeline-row" data-tone={tone} aria-expanded={isOpen} onClick={toggle}>
      <span className="timeline-label" style={{ paddingLeft: depth * 18 }}>
        <Icon />
        <span className="clip">
          <strong>{title}</strong> <span className="muted">{hint.slice(0, 160)}</span>
        </span>
      </span>
      <span className="timeline-track">
        <span
          data-open={entry.end === undefined}
          style={{ left: `${scale.at(start) * 100}%`, width: `${(scale.at(end) - scale.at(start)) * 100}%` }}
        />
      </span>
      <span className="muted small">{!isInstant && duration(Math.max(0, end - start))}</span>
    </button>
  );
}
