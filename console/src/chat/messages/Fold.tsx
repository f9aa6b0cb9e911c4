import { ChevronRight } from "lucide-react";
import { type ReactNode, useState } from "react";

interface Props {
  className?: string;
  summary: ReactNode;
  children: ReactNode;
}

/** Its content costs nothing until it is opened. */
export function Fold({ className = "", summary, children }: Props) {
  const [open, setOpen] = useState(false);
  return (
    <details className={`fold ${className}`} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {summary}
        <ChevronRight className="chevron" />
      </summary>
      {open && <div className="stack">{children}</div>}
    </details>
  );
}
