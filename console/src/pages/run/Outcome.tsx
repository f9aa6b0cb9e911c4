import { type Run, RunStatus, StopReason } from "../../gen/longrun/v1/run_pb";
import { Code } from "../../ui/Code";
import { indent, parseObject, sentence, words } from "../../ui/format";
import { Markdown } from "../../ui/Markdown";
import { RequestCard } from "../../ui/RequestCard";
import { Section } from "../common/layout";
import { RunLink } from "../common/links";
import { inputText, isActive } from "../runs/facts";
import { HoldupText } from "../runs/HoldupText";

/** What the run was asked, and what it answered or waits for. */
export function Outcome({ run }: { run: Run }) {
  const input = inputText(run.input);
  const stoppedShort = !isActive(run) && run.stopReason !== StopReason.COMPLETED;
  const isFault = run.status === RunStatus.FAILED || run.status === RunStatus.TIMED_OUT;
  return (
    <>
      {run.holdup && (
        <p className="notice warn" role="status">
          <HoldupText holdup={run.holdup} />
        </p>
      )}
      {stoppedShort && (
        <div className={`notice ${isFault ? "bad" : "warn"}`}>
          <strong>
            Stopped: {words(StopReason[run.stopReason])}
            {run.rolledBack && ", and rolled back"}
          </strong>
          <p>{sentence(run.stopDetail)}</p>
        </div>
      )}
      {input && (
        <Section title="Input">
          <p className="card verbatim run-text" tabIndex={0}>
            {input}
          </p>
        </Section>
      )}
      {run.requests.map((request) => (
        <RequestCard key={`${request.runId} ${request.id}`} request={request}>
          {request.runId !== run.id && (
            <p className="muted small">
              From the subagent <RunLink id={request.runId} />
            </p>
          )}
        </RequestCard>
      ))}
      {run.output && (
        <Section title="Answer">
          {parseObject(run.output) ? (
            <Code text={indent(run.output)} language="json" />
          ) : (
            <div className="card run-text" tabIndex={0}>
              <Markdown text={run.output} />
            </div>
          )}
        </Section>
      )}
    </>
  );
}
