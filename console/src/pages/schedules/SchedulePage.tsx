import { durationMs, type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import { useLocation, useParams } from "wouter";

import { api } from "../../api/clients";
import { useAction, useLoad } from "../../api/queries";
import { useMay } from "../../app/caller";
import { AccessRole } from "../../gen/longrun/v1/access_service_pb";
import { MissedPolicy, OverlapPolicy, type Schedule } from "../../gen/longrun/v1/schedule_service_pb";
import { words } from "../../ui/format";
import { Page } from "../../ui/Page";
import { Loaded, Problem } from "../../ui/states";
import { Confirm } from "../common/controls";
import { Facts, Section } from "../common/layout";
import { RunLink } from "../common/links";
import { inputText } from "../runs/facts";
import { History } from "./History";
import { span, State, When } from "./parts";

const DATE = new Intl.DateTimeFormat(undefined, {
  weekday: "short",
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
  second: "2-digit",
});
const date = (time?: Timestamp) => time && DATE.format(timestampDate(time));

export function SchedulePage() {
  const { name = "" } = useParams();
  const query = useLoad(
    ["schedule", name],
    async (call) => (await api.schedules.getSchedule({ name }, call)).schedule,
    { every: 5000 },
  );
  const found = query.data;
  return (
    <Page title={name} about={found && <State schedule={found} />} actions={found && <Actions schedule={found} />}>
      <Loaded query={query}>
        {(schedule) => (
          <>
            {schedule.problem && <p className="notice bad">{schedule.problem}</p>}
            <div className="columns">
              <History name={name} />
              <div className="stack">
                <Definition schedule={schedule} />
                {schedule.nextTime && <Coming schedule={schedule} />}
              </div>
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Actions({ schedule: { name, paused } }: { schedule: Schedule }) {
  const [, navigate] = useLocation();
  const isRunner = useMay(AccessRole.RUNNER);
  const isAdmin = useMay(AccessRole.ADMIN);
  const trigger = useAction(() => api.schedules.triggerSchedule({ name }));
  const toggle = useAction(
    async () => void (await api.schedules[paused ? "resumeSchedule" : "pauseSchedule"]({ name })),
  );
  return (
    <>
      {isRunner && (
        <button disabled={trigger.isPending} onClick={() => trigger.mutate()}>
          Run now
        </button>
      )}
      {isAdmin && (
        <>
          <button disabled={toggle.isPending} onClick={() => toggle.mutate()}>
            {paused ? "Resume" : "Pause"}
          </button>
          <Confirm
            action="Delete"
            act={() => api.schedules.deleteSchedule({ name }).then(() => navigate("/schedules"))}
          >
            The schedule {name} and its history are removed. Its runs go on.
          </Confirm>
        </>
      )}
      <Problem error={trigger.error ?? toggle.error} />
    </>
  );
}

function Definition({ schedule }: { schedule: Schedule }) {
  const { timing, run } = schedule;
  return (
    <Section title="Definition">
      <div className="card">
        <Facts
          of={{
            When: <When timing={timing} />,
            From: date(timing?.startTime),
            Until: date(timing?.endTime),
            Jitter: timing?.jitter && span(durationMs(timing.jitter)),
            Agent: run?.agent,
            Input: inputText(run?.input),
            Thread: run?.threadId || "a new one each time",
            "End user": run?.user,
            Overlap: words(OverlapPolicy[schedule.overlap || OverlapPolicy.SKIP]),
            Missed: words(MissedPolicy[schedule.missed || MissedPolicy.ONCE]),
            "Made by": schedule.creatorRunId && <RunLink id={schedule.creatorRunId} />,
          }}
        />
      </div>
    </Section>
  );
}

function Coming({ schedule: { name } }: { schedule: Schedule }) {
  const preview = useLoad(
    ["preview", name],
    (call) => api.schedules.previewSchedule({ of: { case: "name", value: name }, count: 5 }, call),
    { every: 5000 },
  );
  return (
    <Section title="Coming, in your time zone">
      <div className="card">
        <Loaded query={preview}>
          {({ times }) => times.map((time) => <div key={time.seconds}>{date(time)}</div>)}
        </Loaded>
      </div>
    </Section>
  );
}
