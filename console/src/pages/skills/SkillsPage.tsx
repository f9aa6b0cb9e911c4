import { BookOpen } from "lucide-react";
import { Link } from "wouter";

import { api } from "../../api/clients";
import { usePages } from "../../api/queries";
import type { Skill } from "../../gen/longrun/v1/skill_service_pb";
import { Page } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";
import { Time } from "../../ui/Time";

const COLUMNS: Column<Skill>[] = [
  {
    title: "Skill",
    cell: ({ name, description }) => (
      <>
        <Link href={`/skills/${name}`}>{name}</Link>
        <div className="muted small verbatim">{description}</div>
      </>
    ),
  },
  { title: "Version", numeric: true, cell: ({ version }) => version },
  { title: "Applied", numeric: true, minor: true, cell: ({ createTime }) => <Time at={createTime} /> },
];

export function SkillsPage() {
  const skills = usePages(
    ["skills"],
    (pageToken, call) => api.skills.listSkills({ pageToken }, call),
    (page) => page.skills,
  );
  const empty = (
    <Empty icon={BookOpen} title="No skills yet">
      Add a folder that has a <code>SKILL.md</code> with <code>longrun skills apply FOLDER</code>.
    </Empty>
  );
  return (
    <Page title="Skills" about="Instructions and files that a model reads when it needs them.">
      <Loaded query={skills}>
        {(rows) => <Table label="Skills" columns={COLUMNS} rows={rows} rowKey={({ name }) => name} empty={empty} />}
      </Loaded>
      <More query={skills} />
    </Page>
  );
}
