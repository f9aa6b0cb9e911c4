import { Bot, LoaderCircle } from "lucide-react";
import { Link } from "wouter";

import { api } from "../../api/clients";
import { useLoad } from "../../api/queries";
import { HoldupReason, type Run, RunStatus, StopReason } from "../../gen/longrun/v1/run_pb";
import { HoldupText } from "../../pages/runs/HoldupText";
import { sentence, words } from "../../ui/format";
import { RequestCard, takesAnswer } from "../../ui/RequestCard";
import { inputText } from "../input";
import { caughtUp, type Conversation, isBusy, leftNothing } from "../state/conversation";
import { type Live, openRequests } from "../state/live";
import { useActions } from "./actions";
import { ChildProgress } from "./ToolCard";

/** What stands below the last message: what the run is doing or asks for, or how it ended. */
export function Activity({ state }: { state: Conversation }) {
  const live = caughtUp(state);
  const requests = live ? openRequests(live).filter(takesAnswer) : [];
  const ofNodes = live?.children.filter(({ scope, run }) => scope && run.status <= RunStatus.WAITING);
  return (
    <div className="column stack activity">
      {ofNodes?.map(({ run }) => (
        <section key={run.runId} className="tool" aria-label={`Subagent ${run.agent}`}>
          <header>
            <Bot /> <strong>{run.agent}</strong>
          </header>
          <ChildProgress run={run} />
        </section>
      ))}
      {requests.map((request) => (
        <RequestCard key={`${request.runId}/${request.id}`} request={request}>
          {request.runId !== live?.runId && (
            <p className="muted small">
              From a <Link href={`/runs/${request.runId}`}>subagent</Link>.
            </p>
          )}
        </RequestCard>
      ))}
      <div role="status">
        {isBusy(state) ? (
          requests.length ? (
            <span className="unseen">The agent waits for you.</span>
          ) : (
            <Doing live={state.live} />
          )
        ) : (
          state.last && <Ending run={state.last} />
        )}
      </div>
    </div>
  );
}

function Doing({ live }: { live?: Live }) {
  const runId = live?.runId ?? "";
  const isStill = live !== undefined && live.status !== RunStatus.RUNNING;
  const run = useLoad(["chat", "holdup", runId, live?.status], (call) => api.runs.getRun({ runId }, call), {
    enabled: isStill,
    every: 3000,
  });

  const holdup = isStill ? run.data?.run?.holdup : undefined;
  const why =
    holdup?.reason === HoldupReason.CHILDREN ? "Waiting for subagents" : holdup && <HoldupText holdup={holdup} />;
  const setback = live?.setback && `The model's call failed, and is being tried again: ${live.setback}`;
  return (
    <p className="doing late muted small">
      <LoaderCircle className="spin" />
      <span>{setback || why || "Working"}</span>
    </p>
  );
}

const SHORTFALLS: Partial<Record<StopReason, string>> = {
  [StopReason.MAX_TOKENS]: "The answer stops at the model's limit on output.",
  [StopReason.REFUSAL]: "The model refused, or its provider filtered the answer.",
  [StopReason.GOAL_UNMET]: "The agent reached a limit before its goal.",
};

function Ending({ run }: { run: Run }) {
  const { retry } = useActions();
  const shortfall = SHORTFALLS[run.stopReason];
  if (shortfall) return <p className="notice warn">{shortfall}</p>;
  if (run.status === RunStatus.SUCCEEDED) return <span className="unseen">The agent has answered.</span>;
  if (run.status <= RunStatus.WAITING) return null;
  const lost = leftNothing(run) && inputText(run.input);
  const stopped = run.status === RunStatus.CANCELLED;
  if (stopped && !lost) return <span className="unseen">The run was stopped.</span>;
  return (
    <div className={`notice stack ending ${stopped ? "" : "bad"}`}>
      <p>
        <strong>{stopped ? "The run was stopped." : `The run failed: ${words(StopReason[run.stopReason])}.`}</strong>{" "}
        {sentence(run.stopDetail)}
      </p>
      {lost && <p className="verbatim">Your message was not kept: “{lost}”</p>}
      <div className="row">
        {retry && <button onClick={() => retry(run)}>Try again</button>}
        <Link className="button" href={`/runs/${run.id}`}>
          Open the run
        </Link>
      </div>
    </div>
  );
}
