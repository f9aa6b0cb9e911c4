import { MessageSquare, RotateCw } from "lucide-react";
import { Link, useLocation } from "wouter";

import { api } from "../../api/clients";
import { useAction } from "../../api/queries";
import { useCaller, useMay } from "../../app/caller";
import { chatPath } from "../../chat/path";
import { AccessRole } from "../../gen/longrun/v1/access_service_pb";
import { type Run, RunStatus } from "../../gen/longrun/v1/run_pb";
import { Problem } from "../../ui/states";
import { Confirm } from "../common/controls";
import { isActive } from "../runs/facts";

export function RunActions({ run }: { run: Run }) {
  const [, navigate] = useLocation();
  const may = useMay(AccessRole.RUNNER);
  const isEndUser = Boolean(useCaller().data?.user);
  const retry = useAction(async () => navigate(`/runs/${(await api.runs.retryRun({ runId: run.id })).run?.id}`));
  const canRetry = !isActive(run) && run.status !== RunStatus.SUCCEEDED && !run.parentRunId && !isEndUser;
  return (
    <>
      <Link className="button" href={chatPath(run.threadId)}>
        <MessageSquare /> Open chat
      </Link>
      {may && isActive(run) && (
        <Confirm action="Cancel run" act={() => api.runs.cancelRun({ runId: run.id })}>
          Its calls in flight are dropped, and its work so far is kept.
        </Confirm>
      )}
      {may && canRetry && (
        <button disabled={retry.isPending} onClick={() => retry.mutate()}>
          <RotateCw /> Retry
        </button>
      )}
      <Problem error={retry.error} />
    </>
  );
}
