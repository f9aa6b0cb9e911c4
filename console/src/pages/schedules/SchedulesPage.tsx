import { CalendarClock } from "lucide-react";
import { Link } from "wouter";

import { api } from "../../api/clients";
import { usePages } from "../../api/queries";
import type { Schedule } from "../../gen/longrun/v1/schedule_service_pb";
import { Page } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";
import { Time } from "../../ui/Time";
import { State, When } from "./parts";

const COLUMNS: Column<Schedule>[] = [
  { title: "Name", cell: ({ name }) => <Link href={`/schedules/${name}`}>{name}</Link> },
  { title: "State", cell: (schedule) => <State schedule={schedule} /> },
  { title: "When", minor: true, cell: ({ timing }) => <When timing={timing} /> },
  { title: "Agent", minor: true, cell: ({ run }) => run?.agent },
  { title: "Pending", numeric: true, minor: true, cell: ({ pending }) => pending || "–" },
  { title: "Next", numeric: true, cell: ({ nextTime }) => <Time at={nextTime} /> },
];

export function SchedulesPage() {
  const schedules = usePages(
    ["schedules"],
    (pageToken, call) => api.schedules.listSchedules({ pageToken }, call),
    (page) => page.schedules,
    { every: 5000 },
  );
  const empty = (
    <Empty icon={CalendarClock} title="No schedules yet">
      Add one with <code>longrun schedules apply FILE</code>.
    </Empty>
  );
  return (
    <Page title="Schedules" about="Runs that start at set times.">
      <Loaded query={schedules}>
        {(rows) => <Table label="Schedules" columns={COLUMNS} rows={rows} rowKey={({ name }) => name} empty={empty} />}
      </Loaded>
      <More query={schedules} />
    </Page>
  );
}
