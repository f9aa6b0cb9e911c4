import { useMemo, useState } from "react";

import { api } from "../../api/clients";
import { cache, useLoad } from "../../api/queries";
import type { Run } from "../../gen/longrun/v1/run_pb";
import { Code } from "../../ui/Code";
import { indent } from "../../ui/format";
import { Loaded } from "../../ui/states";
import { Segments } from "../common/controls";
import { plural } from "../common/format";
import type { ModelEntry } from "./entry";
import { readRequest } from "./request";

const LATEST = 6;

/** The API counts steps over the thread's whole log. What lies before a run never changes, so it is read once. */
function stepsBefore({ id, threadId }: Run): Promise<number> {
  const count = async () => {
    let steps = 0;
    let pageToken = "";
    do {
      const page = await api.threads.listEvents({ threadId, pageToken, pageSize: 1000 });
      for (const { kind } of page.events) {
        if (kind.case === "runStarted" && kind.value.runId === id) return steps;
        if (kind.case === "modelReplied") steps += 1;
      }
      pageToken = page.nextPageToken;
    } while (pageToken);
    return steps;
  };
  return cache.ensureQueryData({ queryKey: ["steps before", id], queryFn: count });
}

export function ModelSaw({ run, entry }: { run: Run; entry: ModelEntry }) {
  const [view, setView] = useState("messages");
  const sent = useLoad(["model request", run.id, entry.position], async (call) =>
    api.threads.getModelRequest({ threadId: run.threadId, step: (await stepsBefore(run)) + entry.step }, call),
  );
  const views: [string, string][] = [
    ["messages", "Messages"],
    ["json", "JSON"],
  ];
  if (sent.data?.body) views.push(["body", "HTTP body"]);
  if (sent.data && sent.data.position !== entry.position) {
    return <p className="muted">A failed attempt's request can be rebuilt only while it is the thread's latest.</p>;
  }
  return (
    <section className="stack entry-block" aria-label="What the model saw">
      <header className="row">
        <h3 className="heading">What the model saw</h3>
        <Segments label="Form" value={view} options={views} onChange={setView} />
      </header>
      <Loaded query={sent}>
        {({ requestJson, body }) =>
          view === "messages" ? (
            <Messages json={requestJson} />
          ) : (
            <Code language="json" text={view === "body" ? body : indent(requestJson)} />
          )
        }
      </Loaded>
    </section>
  );
}

function Messages({ json }: { json: string }) {
  const { turns, tools, instructions } = useMemo(() => readRequest(json), [json]);
  const [shown, setShown] = useState(LATEST);
  const hidden = Math.max(0, turns.length - shown);
  const turn = (role: string, text: string, key: number) => (
    <div key={key} className="turn">
      <span className="muted small">{role}</span>
      <p className="verbatim">{text}</p>
    </div>
  );
  return (
    <div className="turns">
      {instructions && turn("instructions", instructions, -1)}
      {tools.length > 0 && (
        <div className="turn">
          <span className="muted small">tools</span>
          <details>
            <summary className="mono">{tools.map(({ name }) => name).join(", ")}</summary>
            <Code language="json" text={JSON.stringify(tools, null, 2)} />
          </details>
        </div>
      )}
      {hidden > 0 && (
        <button className="quiet" onClick={() => setShown(shown + 100)}>
          Show earlier ({plural(hidden, "message")})
        </button>
      )}
      {turns.slice(hidden).map(({ role, text }, index) => turn(role, text, hidden + index))}
    </div>
  );
}
