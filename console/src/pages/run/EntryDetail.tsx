import type { ReactNode } from "react";

import type { Message } from "../../gen/longrun/v1/message_pb";
import type { Run } from "../../gen/longrun/v1/run_pb";
import { Code } from "../../ui/Code";
import { count, indent, parseObject, textOf } from "../../ui/format";
import { cost, pretty } from "../common/format";
import { Facts } from "../common/layout";
import { RunLink } from "../common/links";
import type { Entry, ModelEntry, RequestEntry } from "./entry";
import { Fork } from "./Fork";
import { ModelSaw } from "./ModelSaw";

function Block({ title, text = "" }: { title: string; text?: string }) {
  if (!text) return null;
  return (
    <div className="stack entry-block">
      <h3>{title}</h3>
      <Code text={indent(text)} language={parseObject(text) && "json"} />
    </div>
  );
}

function Result({ of }: { of?: Message }) {
  return of && <Block title={of.isError ? "Error" : "Result"} text={textOf(of.content) || "(no text)"} />;
}

function ModelDetail({ run, entry }: { run: Run; entry: ModelEntry }) {
  const { usage, reply } = entry;
  const part = (amount: bigint, name: string) => (amount > 0 ? ` (${count(amount)} ${name})` : "");
  return (
    <>
      <Facts
        of={{
          Model: entry.model,
          Tokens:
            usage &&
            `${count(usage.inputTokens)} in${part(usage.cacheReadTokens, "cached")}, ${count(usage.outputTokens)} out${part(usage.reasoningTokens, "reasoning")}`,
          Cost: usage?.cost && cost(usage.cost),
        }}
      />
      <ModelSaw run={run} entry={entry} />
      <Block title="Error" text={entry.error} />
      <Block title="Its reasoning" text={reply?.reasoning} />
      <Block title={reply?.partial ? "Its reply, cut short" : "Its reply"} text={textOf(reply?.content ?? [])} />
      {reply?.toolCalls.map((call) => (
        <Block key={call.id} title={`Its call to ${call.name}`} text={call.arguments || "{}"} />
      ))}
      {reply && <Fork run={run} entry={entry} />}
    </>
  );
}

function RequestDetail({ entry: { request, answer, result } }: { entry: RequestEntry }) {
  const given = answer?.kind;
  return (
    <>
      <Facts
        of={{
          Child: request.childRunId && <RunLink id={request.childRunId} />,
          Why: request.reason,
          Approvers: request.approvers.join(", "),
          Denied: given?.case === "deny" && (given.value.reason || "without a reason"),
        }}
      />
      <Block title="Arguments" text={request.call?.arguments} />
      {given?.case === "approve" && <Block title="Approved as" text={given.value.arguments} />}
      <Result of={result} />
    </>
  );
}

function detailOf(run: Run, entry: Entry): ReactNode {
  switch (entry.kind) {
    case "model":
      return <ModelDetail run={run} entry={entry} />;
    case "request":
      return <RequestDetail entry={entry} />;
    case "tool":
      return (
        <>
          <Block title="Arguments" text={entry.arguments} />
          <Result of={entry.result} />
        </>
      );
    case "node":
      return (
        <>
          {entry.writes?.map(({ field, value }, index) => (
            <Block key={index} title={`Wrote to ${field}`} text={pretty(value)} />
          ))}
          <Fork run={run} entry={entry} />
        </>
      );
    case "worker":
      return entry.afterWait
        ? "The run held no worker while it waited. One took it up again here."
        : "A worker took the run up from its log, after the last one died, handed it over or met a pause. The time counts from the event before.";
    case "note":
      return <Block title="Text" text={entry.text} />;
  }
}

export function EntryDetail({ run, entry }: { run: Run; entry: Entry }) {
  return (
    <div className="stack entry-detail">
      <p className="muted small">
        {new Date(entry.start).toLocaleString()} · event {entry.position} {entry.scope && `· scope ${entry.scope}`}
      </p>
      {detailOf(run, entry)}
    </div>
  );
}
