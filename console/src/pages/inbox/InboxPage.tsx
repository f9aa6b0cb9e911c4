import { CheckCheck } from "lucide-react";
import { Link } from "wouter";

import { api } from "../../api/clients";
import { usePages } from "../../api/queries";
import { useMay } from "../../app/caller";
import { chatPath } from "../../chat/path";
import { AccessRole } from "../../gen/longrun/v1/access_service_pb";
import type { Request } from "../../gen/longrun/v1/request_pb";
import { Page } from "../../ui/Page";
import { RequestCard } from "../../ui/RequestCard";
import { Empty, Loaded, More } from "../../ui/states";
import { Time } from "../../ui/Time";
import { RunLink } from "../common/links";
import { inputText, useRun } from "../runs/facts";

function Origin({ request }: { request: Request }) {
  const run = useRun(request.runId).data;
  return (
    <div className="muted small">
      <div>
        Run <RunLink id={request.runId} />
        {run && (
          <>
            {" "}
            of <strong>{run.agent}</strong>
            {run.user && ` for ${run.user}`} · started <Time at={run.startTime} /> ·{" "}
            <Link href={chatPath(run.threadId)}>Open chat</Link>
          </>
        )}
      </div>
      <div className="clip">{inputText(run?.input).slice(0, 300) || "\u00a0"}</div>
    </div>
  );
}

export function InboxPage() {
  const may = useMay(AccessRole.RUNNER);
  const requests = usePages(
    ["inbox"],
    (pageToken, call) => api.runs.listRequests({ pageToken, pageSize: 20 }, call),
    (page) => page.requests,
    { every: 3000 },
  );
  const empty = (
    <Empty icon={CheckCheck} title="Nothing waits for you">
      When an agent needs an approval or asks a question, it appears here.
    </Empty>
  );
  return (
    <Page title="Inbox" about="Everything that waits for a person, oldest first.">
      {!may && <p className="notice">This login may read these. Answering needs the role runner.</p>}
      <Loaded query={requests}>
        {(open) =>
          open.length === 0
            ? empty
            : open.map((request) => (
                <RequestCard key={`${request.runId} ${request.id}`} request={request}>
                  <Origin request={request} />
                </RequestCard>
              ))
        }
      </Loaded>
      <More query={requests} />
    </Page>
  );
}
