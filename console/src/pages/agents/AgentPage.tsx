import { MessageSquare } from "lucide-react";
import { useMemo } from "react";
import { Link, useParams } from "wouter";

import { api } from "../../api/clients";
import { useAction, useLoad, usePages } from "../../api/queries";
import { useMay } from "../../app/caller";
import { AccessRole } from "../../gen/longrun/v1/access_service_pb";
import type { Agent } from "../../gen/longrun/v1/agent_service_pb";
import { Code } from "../../ui/Code";
import { indent } from "../../ui/format";
import { Page } from "../../ui/Page";
import { Loaded, Problem } from "../../ui/states";
import { useAddress } from "../common/hooks";
import { Section } from "../common/layout";
import { Versions } from "../common/Versions";
import { Graph } from "../graph/Graph";
import { shapeOf } from "../graph/shape";
import { outline } from "./definition";
import { diff } from "./diff";

export function AgentPage() {
  const { name = "" } = useParams();
  const [get, set] = useAddress();
  const isAdmin = useMay(AccessRole.ADMIN);
  const wanted = get("version") ? `${name}@${get("version")}` : name;
  const versions = usePages(
    ["agent versions", name],
    (pageToken, call) => api.agents.listAgentVersions({ name, pageToken, pageSize: 20 }, call),
    (page) => page.agents,
  );
  const query = useLoad(["agent", wanted], (call) => api.agents.getAgent({ agent: wanted }, call));
  // What the list has is shown at once, so that choosing a version keeps the focus where it is.
  const agent = query.data?.agent ?? versions.data?.find(({ version }) => String(version) === get("version"));
  const actions = agent && (
    <>
      <Link className="button" href={`/runs?agent=${name}`}>
        Runs
      </Link>
      <Link className="button" href={`/chat?agent=${name}`}>
        <MessageSquare /> Chat
      </Link>
    </>
  );
  return (
    <Page title={name} about={agent && outline(agent).description} actions={actions}>
      <Loaded query={{ ...query, data: agent }}>
        {(shown) => (
          <div className="columns">
            <Version agent={shown} previous={versions.data?.find(({ version }) => version === shown.version - 1)} />
            <div className="stack">
              <Versions query={versions} current={shown.version} choose={(version) => set({ version })} />
              {isAdmin && <LabelForm agent={shown} />}
            </div>
          </div>
        )}
      </Loaded>
    </Page>
  );
}

/** With line breaks in strings written out, so that a change to the instructions shows as one line. */
const readable = ({ definitionJson }: Agent) =>
  indent(definitionJson).replace(/\\./g, (escape) => (escape === "\\n" ? "\n    " : escape));

function Version({ agent, previous }: { agent: Agent; previous?: Agent }) {
  const shape = useMemo(() => shapeOf(agent.definitionJson), [agent]);
  const changes = useMemo(() => previous && diff(readable(previous), readable(agent)), [previous, agent]);
  const { instructions } = outline(agent);
  return (
    <div className="stack">
      {!shape.loop && (
        <Section title="Graph">
          <div className="card">
            <Graph shape={shape} />
          </div>
        </Section>
      )}
      {instructions && (
        <Section title="Instructions">
          <p className="card verbatim">{instructions.trimEnd()}</p>
        </Section>
      )}
      {changes && (
        <Section title={`Changes since version ${previous?.version}`}>
          <Code language="diff" text={changes} />
        </Section>
      )}
      <Section title={`Definition of version ${agent.version}`}>
        <Code language="json" text={indent(agent.definitionJson)} />
      </Section>
    </div>
  );
}

function LabelForm({ agent: { name, version } }: { agent: Agent }) {
  const label = useAction((word: string) => api.agents.setAgentLabel({ agent: `${name}@${version}`, label: word }));
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        const form = event.currentTarget;
        label.mutate(String(new FormData(form).get("label")).trim(), { onSuccess: () => form.reset() });
      }}
    >
      <div className="filters">
        <label className="field">
          Point a label at version {version}
          <input name="label" placeholder="prod" autoCapitalize="none" required />
        </label>
        <button disabled={label.isPending}>Set label</button>
      </div>
      <Problem error={label.error} />
    </form>
  );
}
