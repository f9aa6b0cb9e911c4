import { Bot, Check, CircleAlert, CircleDashed, Hand, LoaderCircle } from "lucide-react";
import { createContext, memo, useContext, useMemo } from "react";
import { Link } from "wouter";

import { RunStatus } from "../../gen/longrun/v1/run_pb";
import { StatusBadge } from "../../ui/Badge";
import { Code } from "../../ui/Code";
import { asText, indent, parseObject, textOf } from "../../ui/format";
import { Markdown } from "../../ui/Markdown";
import { takesAnswer } from "../../ui/RequestCard";
import type { Child, Live } from "../state/live";
import type { Call } from "../state/rows";
import { Fold } from "./Fold";
import { Images } from "./Images";

/** Reaches the cards past their rows, which then need not render again for each delta. */
export const ProgressContext = createContext<{ live?: Live; children: Child[] }>({ children: [] });

const STATES = {
  done: <Check className="done" role="img" aria-label="Done" />,
  failed: <CircleAlert className="failed" role="img" aria-label="Failed" />,
  waiting: <Hand className="waiting" role="img" aria-label="Waiting" />,
  running: <LoaderCircle className="spin" role="img" aria-label="Running" />,
  open: <CircleDashed role="img" aria-label="No result" />,
};

export function ToolCard({ call, result }: Call) {
  const { live, children } = useContext(ProgressContext);
  const given = useMemo(() => parseObject(call.arguments) ?? {}, [call]);
  const summed = useMemo(() => gist(given), [given]);
  const output = result && textOf(result.content);
  const running = live?.calls[call.id];
  const waits = live?.requests.some((request) => request.call?.id === call.id && takesAnswer(request));
  const state = result ? (result.isError ? "failed" : "done") : waits ? "waiting" : running ? "running" : "open";

  if (call.name === "task" && typeof given.agent === "string") {
    const child = [...children, ...(live?.children ?? [])].findLast((it) => it.callId === call.id && !it.scope)?.run;
    const summary = (
      <>
        {STATES[state]}
        <Bot />
        <strong>{given.agent}</strong>
        <span className="grow clip muted">{asText(given.prompt)}</span>
      </>
    );
    return (
      <section className="tool" aria-label={`Subagent ${given.agent}`}>
        <Fold summary={summary}>
          <p className="verbatim muted">{asText(given.prompt)}</p>
          {output !== undefined && <Markdown text={output} />}
          {child && <Link href={`/runs/${child.runId}`}>Open its run</Link>}
        </Fold>
        {child && !result && <ChildProgress run={child} />}
      </section>
    );
  }

  const asked = call.name === "ask_user" ? [asText(given.question), output].filter(Boolean).join(" → ") : undefined;
  const summary = (
    <>
      {STATES[state]}
      <code>{call.name}</code>
      <span className="grow clip muted">{asked ?? running?.progress ?? summed}</span>
    </>
  );
  return (
    <section className="tool" aria-label={`Tool ${call.name}`}>
      <Fold summary={summary}>
        <Details call={call} result={result} />
      </Fold>
    </section>
  );
}

const Details = memo(function Details({ call, result }: Call) {
  const output = result && textOf(result.content);
  return (
    <>
      <Code text={indent(call.arguments)} language="json" />
      {result && <h3>{result.isError ? "Error" : "Result"}</h3>}
      {output && <Code text={indent(output)} language={parseObject(output) && "json"} />}
      <Images content={result?.content} />
    </>
  );
});

/** The arguments in one line. */
function gist(given: Record<string, unknown>): string {
  const shown = ([name, value]: [string, unknown]) =>
    Array.isArray(value) && typeof value[0] === "object" ? `${value.length} ${name}` : `${name}: ${asText(value)}`;
  return Object.entries(given).map(shown).join(", ").slice(0, 200);
}

export function ChildProgress({ run }: { run: Live }) {
  const tools = Object.values(run.calls).map(({ name }) => name);
  const text = run.drafts.at(-1)?.text || run.said;
  return (
    <div className="progress">
      <div className="row small muted">
        <StatusBadge status={run.status} />
        {run.steps > 0 && `${run.steps} ${run.steps === 1 ? "step" : "steps"}`}
        {tools.length > 0 && <code className="grow clip">{tools.join(", ")}</code>}
      </div>
      {text && <p className="small muted">{text.length > 240 ? `…${text.slice(-240)}` : text}</p>}
      {run.children
        .filter((child) => child.run.status <= RunStatus.WAITING)
        .map((child) => (
          <ChildProgress key={child.run.runId} run={child.run} />
        ))}
    </div>
  );
}
