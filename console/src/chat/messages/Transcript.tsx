import { ArrowDown } from "lucide-react";
import { type ReactNode, useEffect, useLayoutEffect, useRef, useState } from "react";
import { Virtualizer } from "virtua";

import { IconButton } from "../../ui/IconButton";
import type { Row } from "../state/rows";
import { RowView } from "./RowView";

/** Within this many pixels of the end, the view follows what is added. */
const NEAR_END = 32;
/** Within this many of the start, the page before is fetched. */
const NEAR_START = 2000;

interface Props {
  rows: Row[];
  /** Given while there is an older page. */
  loadOlder?: () => void;
  /** When this changes to another key, the view goes to the end. */
  latestSent?: string;
  children: ReactNode;
}

/** Renders only the rows that are in sight. */
export function Transcript({ rows, loadOlder, latestSent, children }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const follows = useRef(true);
  const lastTop = useRef(0);
  const [isAway, setAway] = useState(false);
  const prepended = usePrepended(rows);
  // The row that last had the focus stays when it is out of sight: it may hold an edit.
  const [focused, setFocused] = useState<string>();
  const kept = rows.findIndex(({ key }) => key === focused);

  const toEnd = () => {
    follows.current = true;
    scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
  };
  useLayoutEffect(() => {
    if (latestSent) toEnd();
  }, [latestSent]);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => {
      if (follows.current || (scroller.current && isAtEnd(scroller.current))) toEnd();
      setAway(!follows.current);
    });
    for (const box of [scroller.current, scroller.current?.firstElementChild]) if (box) observer.observe(box);
    return () => observer.disconnect();
  }, []);
  // A page of rows may be too short to scroll.
  useEffect(() => {
    const box = scroller.current;
    if (box && box.scrollHeight <= box.clientHeight && rows.length < 20) loadOlder?.();
  }, [rows.length, loadOlder]);

  const onScroll = (box: HTMLElement) => {
    const { scrollTop } = box;
    // Growth also takes the end out of sight. Only going up means that the reader has left it.
    if (isAtEnd(box)) follows.current = true;
    else if (scrollTop < lastTop.current) follows.current = false;
    lastTop.current = scrollTop;
    setAway(!follows.current);
    if (scrollTop < NEAR_START) loadOlder?.();
  };

  return (
    <div className="transcript">
      <div
        className="scroller"
        ref={scroller}
        role="region"
        aria-label="Messages"
        tabIndex={0}
        onScroll={(event) => onScroll(event.currentTarget)}
        onFocus={({ target }) => setFocused(target.closest<HTMLElement>("[data-row]")?.dataset.row ?? focused)}
        // What is unfolded is meant to be read, and must not be scrolled away.
        onClick={({ target }) => target instanceof Element && target.closest("summary") && (follows.current = false)}
      >
        <div>
          <Virtualizer
            data={rows}
            scrollRef={scroller}
            shift={prepended}
            startMargin={16}
            bufferSize={800}
            keepMounted={kept < 0 ? undefined : [kept]}
          >
            {(row) => <RowView key={row.key} row={row} />}
          </Virtualizer>
          {children}
        </div>
      </div>
      {isAway && <IconButton className="to-end" icon={ArrowDown} label="Go to the latest message" onClick={toEnd} />}
    </div>
  );
}

function isAtEnd({ scrollTop, scrollHeight, clientHeight }: HTMLElement): boolean {
  return scrollHeight - scrollTop - clientHeight < NEAR_END;
}

/** Whether the rows last changed by growing at their start. */
function usePrepended(rows: Row[]): boolean {
  const [seen, setSeen] = useState({ rows, prepended: false });
  if (seen.rows === rows) return seen.prepended;
  const prepended = rows.length > seen.rows.length && seen.rows.length > 0 && rows[0]?.key !== seen.rows[0]?.key;
  setSeen({ rows, prepended });
  return prepended;
}
