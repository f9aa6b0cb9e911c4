//! Schedules and occurrences, both ways.

use longrun_core::{
    invalid::Invalid,
    run::Status,
    schedule::{Definition, Missed, Outcome, Overlap, Rule, Template, Timing},
};
use longrun_proto::v1::{self, MissedPolicy, OccurrenceOutcome, OverlapPolicy, timing};
use longrun_store::{Occurrence, ScheduleRecord};

use super::{read, write};

const OVERLAPS: [(OverlapPolicy, Overlap); 4] = [
    (OverlapPolicy::Skip, Overlap::Skip),
    (OverlapPolicy::Enqueue, Overlap::Enqueue),
    (OverlapPolicy::Replace, Overlap::Replace),
    (OverlapPolicy::Allow, Overlap::Allow),
];
const MISSES: [(MissedPolicy, Missed); 3] = [
    (MissedPolicy::Once, Missed::Once),
    (MissedPolicy::All, Missed::All),
    (MissedPolicy::Skip, Missed::Skip),
];

/// `None` for the unspecified value.
fn policy<P: TryFrom<i32> + PartialEq, T: Copy>(
    field: &str,
    value: i32,
    table: &[(P, T)],
) -> Result<Option<T>, Invalid> {
    let wanted: P = read::known(field, value)?;
    Ok(table.iter().find(|(named, _)| *named == wanted).map(|(_, policy)| *policy))
}

fn number<P: Copy + Into<i32>, T: PartialEq>(policy: &T, table: &[(P, T)]) -> i32 {
    table.iter().find(|(_, other)| other == policy).map_or(0, |(named, _)| (*named).into())
}

pub fn read_overlap(value: i32) -> Result<Option<Overlap>, Invalid> {
    policy("overlap", value, &OVERLAPS)
}

pub fn read_definition(schedule: v1::Schedule) -> Result<Definition, Invalid> {
    Ok(Definition {
        timing: read_timing(read::required("timing", schedule.timing)?)?,
        overlap: read_overlap(schedule.overlap)?.unwrap_or_default(),
        missed: policy("missed", schedule.missed, &MISSES)?.unwrap_or_default(),
        window: read::duration("window", schedule.window)?,
        run: read_template(read::required("run", schedule.run)?).map_err(|invalid| invalid.within("run"))?,
    })
}

pub fn read_timing(timing: v1::Timing) -> Result<Timing, Invalid> {
    let rule =
        match timing.rule.ok_or_else(|| Invalid::new("timing", "needs one of `cron`, `every` and `at`"))? {
            timing::Rule::Cron(expression) => Rule::Cron { expression, zone: timing.tz },
            _ if !timing.tz.is_empty() => {
                return Err(Invalid::new("timing.tz", "goes only with `cron`; remove it"));
            }
            timing::Rule::Every(step) => {
                Rule::Every(read::duration("timing.every", Some(step))?.unwrap_or_default())
            }
            timing::Rule::At(time) => Rule::At(read::time(time)),
        };
    Ok(Timing {
        rule,
        start: timing.start_time.map(read::time),
        end: timing.end_time.map(read::time),
        jitter: read::duration("timing.jitter", timing.jitter)?,
    })
}

fn read_template(run: v1::CreateRunRequest) -> Result<Template, Invalid> {
    let for_one_run = [
        ("idempotency_key", !run.idempotency_key.is_empty()),
        ("on_busy", run.on_busy != 0),
        ("checkpoint", run.checkpoint.is_some()),
        ("start_time", run.start_time.is_some()),
        ("secrets", !run.secrets.is_empty()),
    ];
    if let Some((field, _)) = for_one_run.into_iter().find(|(_, set)| *set) {
        return Err(Invalid::new(field, "does not apply to a schedule's runs; remove it"));
    }
    let run = read::new_run(run)?;
    Ok(Template {
        agent: run.agent.to_string(),
        thread: run.thread,
        user: run.user,
        metadata: run.metadata,
        spec: run.spec,
    })
}

pub fn write_schedule(record: &ScheduleRecord) -> v1::Schedule {
    let definition = record.definition.as_ref().ok();
    v1::Schedule {
        name: record.name.to_string(),
        timing: definition.map(|it| write_timing(&it.timing)),
        run: definition.map(|it| write_template(&it.run)),
        overlap: definition.map_or(0, |it| number(&it.overlap, &OVERLAPS)),
        missed: definition.map_or(0, |it| number(&it.missed, &MISSES)),
        window: definition.and_then(|it| it.window).map(Into::into),
        paused: record.paused,
        next_time: record.standing.next.filter(|_| !record.paused).and_then(write::time),
        pending: write::count(record.standing.pending),
        problem: record.definition.as_ref().err().unwrap_or(&record.problem).clone(),
        creator_run_id: write::or_empty(record.creator),
        create_time: write::time(record.created_at),
        update_time: write::time(record.updated_at),
    }
}

fn write_timing(timing: &Timing) -> v1::Timing {
    let (rule, tz) = match timing.rule.clone() {
        Rule::Cron { expression, zone } => (Some(timing::Rule::Cron(expression)), zone),
        Rule::Every(step) => (Some(timing::Rule::Every(step.into())), String::new()),
        Rule::At(time) => (write::time(time).map(timing::Rule::At), String::new()),
    };
    let (start_time, end_time) = (timing.start.and_then(write::time), timing.end.and_then(write::time));
    v1::Timing { rule, tz, start_time, end_time, jitter: timing.jitter.map(Into::into) }
}

fn write_template(Template { agent, thread, user, metadata, spec }: &Template) -> v1::CreateRunRequest {
    v1::CreateRunRequest {
        agent: agent.clone(),
        input: Some(write::input(spec)),
        thread_id: write::or_empty(thread.as_ref()),
        user: write::or_empty(user.as_ref()),
        context: write::object(&spec.context),
        overrides: write::object(&spec.overrides),
        metadata: metadata.clone(),
        timeout: spec.timeout.map(Into::into),
        compact: spec.compact,
        writes: write::object(&spec.writes),
        pause_before: spec.breakpoints.before.clone(),
        pause_after: spec.breakpoints.after.clone(),
        step_limit: spec.step_limit,
        webhook: write::or_empty(spec.webhook.as_ref()),
        thread_ttl: spec.thread_ttl.map(Into::into),
        queue: write::or_empty(spec.queue.as_ref()),
        priority: spec.priority,
        concurrency: spec
            .concurrency
            .as_ref()
            .map(|it| v1::Concurrency { key: it.key.to_string(), limit: it.limit }),
        ..v1::CreateRunRequest::default()
    }
}

pub fn write_occurrence(occurrence: &Occurrence) -> v1::Occurrence {
    let outcome = match occurrence.outcome {
        Outcome::Pending => OccurrenceOutcome::Pending,
        Outcome::Skipped => OccurrenceOutcome::Skipped,
        Outcome::Missed => OccurrenceOutcome::Missed,
        Outcome::Refused => OccurrenceOutcome::Refused,
        Outcome::Started | Outcome::Ended(Status::Queued | Status::Running | Status::Waiting) => {
            OccurrenceOutcome::Started
        }
        Outcome::Ended(Status::Succeeded) => OccurrenceOutcome::Succeeded,
        Outcome::Ended(Status::Failed) => OccurrenceOutcome::Failed,
        Outcome::Ended(Status::Cancelled) => OccurrenceOutcome::Cancelled,
        Outcome::Ended(Status::TimedOut) => OccurrenceOutcome::TimedOut,
    };
    v1::Occurrence {
        due_time: write::time(occurrence.due),
        triggered: occurrence.manual,
        outcome: outcome.into(),
        detail: occurrence.detail.clone(),
        run_id: write::or_empty(occurrence.run),
        start_time: occurrence.started_at.and_then(write::time),
        end_time: occurrence.ended_at.and_then(write::time),
    }
}
