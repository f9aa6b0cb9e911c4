import type { MessageInitShape } from "@bufbuild/protobuf";
import { Hand } from "lucide-react";
import { type ReactNode, useState } from "react";

import { api } from "../api/clients";
import { useAction } from "../api/queries";
import { useMay } from "../app/caller";
import { AccessRole } from "../gen/longrun/v1/access_service_pb";
import { type AnswerSchema, type Request, RequestKind } from "../gen/longrun/v1/request_pb";
import { Code } from "./Code";
import { asText, indent, parseObject } from "./format";
import { Markdown } from "./Markdown";
import { Problem } from "./states";
import { Time } from "./Time";

type Answer = NonNullable<MessageInitShape<typeof AnswerSchema>["kind"]>;

/** What each kind of request is called, and the buttons of the answers that it takes. */
const KINDS: Partial<Record<RequestKind, { title: string; approve?: string; result?: string; deny: string }>> = {
  [RequestKind.APPROVAL]: { title: "Approval needed", approve: "Approve", deny: "Deny" },
  [RequestKind.QUESTION]: { title: "Question", result: "Answer", deny: "Decline" },
  [RequestKind.CLIENT_TOOL]: { title: "Waiting for a client's tool", result: "Give result", deny: "Decline" },
  [RequestKind.PAUSE]: { title: "Paused", approve: "Continue", deny: "Fail the run" },
  [RequestKind.UNKNOWN_OUTCOME]: {
    title: "This call may or may not have taken effect",
    approve: "Send again",
    result: "Give result",
    deny: "Report as unknown",
  },
};

export function takesAnswer(request: Request): boolean {
  return request.kind in KINDS;
}

/** An open request, with its `runId` set, and the means to answer it. `children` say where it comes from. */
export function RequestCard({ request, children }: { request: Request; children?: ReactNode }) {
  const [form, setForm] = useState<"edit" | "deny">();
  const may = useMay(AccessRole.RUNNER);
  const answer = useAction((kind: Answer) =>
    api.runs.answerRequest({ runId: request.runId, requestId: request.id, answer: { kind } }),
  );
  const kind = KINDS[request.kind];
  if (!kind) return null;

  const { name = "", arguments: json = "" } = request.call ?? {};
  const { question, options } = (request.kind === RequestKind.QUESTION && parseObject(json)) || {};
  const result = (value: string) =>
    answer.mutate({ case: "result", value: { content: [{ kind: { case: "text", value } }] } });
  const approve = (edited?: string) => answer.mutate({ case: "approve", value: { arguments: edited } });
  const deny = (reason: string) => answer.mutate({ case: "deny", value: { reason } });
  const back = <Button onClick={() => setForm(undefined)}>Back</Button>;
  const choices = (
    <>
      {kind.approve && (
        <Button className="primary" onClick={() => approve()}>
          {kind.approve}
        </Button>
      )}
      {request.kind === RequestKind.APPROVAL && <Button onClick={() => setForm("edit")}>Edit</Button>}
      <Button onClick={() => setForm("deny")}>{kind.deny}</Button>
    </>
  );

  return (
    <section className="card request stack" aria-label={kind.title}>
      <header className="row">
        <Hand />
        <strong>{kind.title}</strong>
        {!question && name && <code>{name}</code>}
        <span className="grow" />
        {request.expireTime && (
          <span className="muted small">
            Expires <Time at={request.expireTime} />
          </span>
        )}
      </header>
      {children}
      {request.reason && <p className="verbatim">{request.reason}</p>}
      {typeof question === "string" ? (
        <Markdown text={question} />
      ) : (
        form !== "edit" && json && json !== "{}" && <Code text={indent(json)} language="json" />
      )}
      {request.approvers.length > 0 && <p className="muted small">For {request.approvers.join(", ")} to approve.</p>}
      <fieldset className="stack" disabled={!may || answer.isPending || answer.isSuccess}>
        {!form && Array.isArray(options) && (
          <div className="row">
            {options.map(asText).map((option, index) => (
              <Button key={index} onClick={() => result(option)}>
                {option}
              </Button>
            ))}
          </div>
        )}
        {form === "edit" && (
          <TextForm label="Arguments" code={indent(json)} action="Approve as edited" submit={approve}>
            {back}
          </TextForm>
        )}
        {form === "deny" && (
          <TextForm label="Reason (optional)" optional action={kind.deny} submit={deny}>
            {back}
          </TextForm>
        )}
        {!form && kind.result && (
          <TextForm label={question ? "Your answer" : "Result"} action={kind.result} submit={result}>
            {choices}
          </TextForm>
        )}
        {!form && !kind.result && <div className="row">{choices}</div>}
      </fieldset>
      <Problem error={answer.error} />
    </section>
  );
}

function Button(props: { className?: string; onClick: () => void; children: ReactNode }) {
  return <button type="button" {...props} />;
}

interface TextFormProps {
  label: string;
  /** Code to start from. */
  code?: string;
  optional?: boolean;
  action: string;
  submit: (text: string) => void;
  children: ReactNode;
}

function TextForm({ label, code, optional, action, submit, children }: TextFormProps) {
  const [text, setText] = useState(code ?? "");
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        submit(text);
      }}
    >
      <label className="field">
        {label}
        <textarea
          className={code && "mono"}
          value={text}
          required={!optional}
          autoFocus={optional || code !== undefined}
          spellCheck={!code}
          onChange={(event) => setText(event.target.value)}
        />
      </label>
      <div className="row">
        <button className="primary">{action}</button>
        {children}
      </div>
    </form>
  );
}
