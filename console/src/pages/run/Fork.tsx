import { GitBranch } from "lucide-react";
import { useLocation } from "wouter";

import { api } from "../../api/clients";
import { useAction } from "../../api/queries";
import { useMay } from "../../app/caller";
import { chatPath } from "../../chat/path";
import { AccessRole } from "../../gen/longrun/v1/access_service_pb";
import type { Run } from "../../gen/longrun/v1/run_pb";
import { Problem } from "../../ui/states";
import type { ModelEntry, NodeEntry } from "./entry";

export function Fork({ run, entry: { checkpoint, scope } }: { run: Run; entry: ModelEntry | NodeEntry }) {
  const [, navigate] = useLocation();
  const may = useMay(AccessRole.RUNNER);
  const fork = useAction(async (goOn: boolean) => {
    const { thread } = await api.threads.forkThread({ threadId: run.threadId, checkpoint });
    if (!thread) return;
    if (!goOn) return navigate(chatPath(thread.id));
    const created = await api.runs.createRun({
      agent: `${run.agent}@${run.agentVersion}`,
      threadId: thread.id,
      checkpoint: thread.position,
      context: run.context,
      overrides: run.overrides,
    });
    navigate(`/runs/${created.run?.id}`);
  });
  if (!may || checkpoint === undefined) return null;
  return (
    <>
      <fieldset className="row" disabled={fork.isPending}>
        <button onClick={() => fork.mutate(true)}>
          <GitBranch /> Fork and run from here
        </button>
        <button onClick={() => fork.mutate(false)}>Fork into a chat</button>
      </fieldset>
      <p className="muted small">
        A fork copies the thread up to just before this {scope ? "super-step" : "step"}. The original does not change.
      </p>
      <Problem error={fork.error} />
    </>
  );
}
