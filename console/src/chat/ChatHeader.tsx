import { Activity, PanelLeft, Trash2 } from "lucide-react";
import { Link } from "wouter";

import { IconButton } from "../ui/IconButton";
import { useTitle } from "../ui/Page";

interface Props {
  title: string;
  runId?: string;
  remove?: () => void;
  isListing: boolean;
  toggleList: () => void;
}

export function ChatHeader({ title, runId, remove, isListing, toggleList }: Props) {
  useTitle(title);
  const confirmRemoval = () =>
    confirm("Delete this thread, with its runs and files? That cannot be undone.") && remove?.();
  return (
    <header>
      <IconButton
        className="quiet lister"
        icon={PanelLeft}
        label="Threads"
        aria-expanded={isListing}
        onClick={toggleList}
      />
      <h1 className="grow clip">{title}</h1>
      {runId && (
        <Link className="button quiet" href={`/runs/${runId}`} title="The timeline of the latest run">
          <Activity /> Run
        </Link>
      )}
      {remove && <IconButton icon={Trash2} label="Delete the thread" onClick={confirmRemoval} />}
    </header>
  );
}
