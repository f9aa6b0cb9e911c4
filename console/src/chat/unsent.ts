import { useEffect, useRef, useState } from "react";

/** What was typed in each chat that has been left. */
const left = new Map<string, { text: string; files: File[] }>();

/** The message that is being written, which outlasts a visit to another page. `place` may change under it. */
export function useUnsent(place: string) {
  const [unsent, setUnsent] = useState(() => left.get(place) ?? { text: "", files: [] });
  const latest = useRef({ place, unsent });
  useEffect(() => {
    latest.current = { place, unsent };
    left.delete(place);
  }, [place, unsent]);
  useEffect(
    () => () => {
      const { place, unsent } = latest.current;
      if (unsent.text || unsent.files.length) left.set(place, unsent);
    },
    [],
  );
  return [unsent, setUnsent] as const;
}
