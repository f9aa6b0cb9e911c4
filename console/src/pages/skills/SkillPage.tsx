import { useParams } from "wouter";

import { api } from "../../api/clients";
import { useLoad, usePages } from "../../api/queries";
import type { ReadSkillFileResponse } from "../../gen/longrun/v1/skill_service_pb";
import { Code } from "../../ui/Code";
import { bytes } from "../../ui/format";
import { Page } from "../../ui/Page";
import { Loaded } from "../../ui/states";
import { useAddress } from "../common/hooks";
import { Section } from "../common/layout";
import { Versions } from "../common/Versions";

const SHOWN = 200_000;

export function SkillPage() {
  const { name = "" } = useParams();
  const [get, set] = useAddress();
  const wanted = get("version") ? `${name}@${get("version")}` : name;
  const path = get("file") || "SKILL.md";
  const versions = usePages(
    ["skill versions", name],
    (pageToken, call) => api.skills.listSkillVersions({ name, pageToken, pageSize: 20 }, call),
    (page) => page.skills,
  );
  const query = useLoad(["skill", wanted], async (call) => (await api.skills.getSkill({ skill: wanted }, call)).skill);
  const file = useLoad(["skill file", wanted, path], (call) => api.skills.readSkillFile({ skill: wanted, path }, call));
  const listed = versions.data?.find(({ version }) => String(version) === get("version"));
  return (
    <Page title={name} about={(query.data ?? listed)?.description}>
      <Loaded query={{ ...query, data: query.data ?? listed }}>
        {(skill) => (
          <div className="columns">
            <Section title={path}>
              <Loaded query={file}>{(read) => <Content path={path} file={read} />}</Loaded>
            </Section>
            <div className="stack">
              <Section title="Files">
                <div className="card picker">
                  {skill.files.map((each) => (
                    <button key={each.path} aria-current={each.path === path} onClick={() => set({ file: each.path })}>
                      <span className="mono grow verbatim">{each.path}</span>
                      <span className="muted small">{bytes(each.size)}</span>
                    </button>
                  ))}
                </div>
              </Section>
              {skill.restrictsTools && (
                <Section title="Allowed tools">
                  <p className="card mono verbatim">{skill.allowedTools.join("\n") || "None"}</p>
                </Section>
              )}
              <Versions query={versions} current={skill.version} choose={(version) => set({ version })} />
            </div>
          </div>
        )}
      </Loaded>
    </Page>
  );
}

/** As the model reads it: Markdown would hide a comment from whoever reviews the skill. */
function Content({ path, file: { content, size } }: { path: string; file: ReadSkillFileResponse }) {
  const start = content.subarray(0, SHOWN);
  if (start.includes(0)) return <p className="card muted">This file of {bytes(size)} is not text.</p>;
  return (
    <>
      <Code text={new TextDecoder().decode(start)} language={path.split(".").at(-1)} />
      {size > SHOWN && (
        <p className="muted small">
          These are the first {bytes(SHOWN)} of {bytes(size)}.
        </p>
      )}
    </>
  );
}
