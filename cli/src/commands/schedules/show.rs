//! Schedules and occurrences in words.

use jiff::tz::TimeZone;
use longrun_proto::{
    v1::{Occurrence, Schedule, Timing, input, timing::Rule},
    well_known::{Struct, Timestamp},
};

use crate::commands::output::describe::{self, duration, time, word};

pub(super) const SCHEDULES: [&str; 5] = ["SCHEDULE", "STATE", "NEXT", "AGENT", "WHEN"];
pub(super) const OCCURRENCES: [&str; 4] = ["DUE", "OUTCOME", "RUN", "DETAIL"];

pub(super) fn row(schedule: &Schedule) -> [String; 5] {
    let agent = schedule.run.as_ref().map(|run| run.agent.clone()).unwrap_or_default();
    let timing = schedule.timing.clone().unwrap_or_default();
    [
        schedule.name.clone(),
        state(schedule).into(),
        local(schedule.next_time, &timing.tz),
        agent,
        rule(&timing),
    ]
}

pub(super) fn schedule(schedule: &Schedule) -> String {
    let (timing, run) =
        (schedule.timing.clone().unwrap_or_default(), schedule.run.clone().unwrap_or_default());
    let input = match run.input.and_then(|input| input.kind) {
        Some(input::Kind::Messages(list)) => {
            list.messages.iter().map(|it| it.text()).collect::<Vec<_>>().join(" ")
        }
        Some(input::Kind::Json(value)) => serde_json::to_string(&value).unwrap_or_default(),
        _ => String::new(),
    };
    let json =
        |object: Option<Struct>| object.and_then(|it| serde_json::to_string(&it).ok()).unwrap_or_default();
    let pauses = run.pause_before.iter().map(|node| format!("before {node}"));
    let pauses = pauses.chain(run.pause_after.iter().map(|node| format!("after {node}")));
    describe::fields(&[
        ("schedule", schedule.name.clone()),
        ("state", state(schedule).into()),
        ("problem", schedule.problem.clone()),
        ("when", rule(&timing)),
        ("next", local(schedule.next_time, &timing.tz)),
        ("pending", if schedule.pending > 0 { schedule.pending.to_string() } else { String::new() }),
        ("start", time(timing.start_time)),
        ("end", time(timing.end_time)),
        ("jitter", duration(timing.jitter)),
        ("overlap", word(schedule.overlap().as_str_name(), "OVERLAP_POLICY_")),
        ("missed", word(schedule.missed().as_str_name(), "MISSED_POLICY_")),
        ("window", duration(schedule.window)),
        ("agent", run.agent),
        ("input", input),
        ("thread", run.thread_id),
        ("user", run.user),
        ("context", json(run.context)),
        ("overrides", json(run.overrides)),
        ("writes", json(run.writes)),
        ("metadata", describe::metadata(&run.metadata)),
        ("step limit", run.step_limit.map(|limit| limit.to_string()).unwrap_or_default()),
        ("pauses", pauses.collect::<Vec<_>>().join(", ")),
        ("queue", run.queue),
        ("priority", if run.priority == 0 { String::new() } else { run.priority.to_string() }),
        ("concurrency", run.concurrency.map(|it| format!("{} of {}", it.limit, it.key)).unwrap_or_default()),
        ("timeout", duration(run.timeout)),
        ("webhook", run.webhook),
        ("thread ttl", duration(run.thread_ttl)),
        ("made by", schedule.creator_run_id.clone()),
    ])
}

pub(super) fn occurrence(occurrence: &Occurrence) -> [String; 4] {
    let outcome = word(occurrence.outcome().as_str_name(), "OCCURRENCE_OUTCOME_");
    let detail = [if occurrence.triggered { "triggered" } else { "" }, &occurrence.detail].join("; ");
    [time(occurrence.due_time), outcome, occurrence.run_id.clone(), detail.trim_matches([';', ' ']).into()]
}

/// RFC 3339, with the offset of the zone.
pub(super) fn local(at: Option<Timestamp>, zone: &str) -> String {
    let instant = at.and_then(|at| jiff::Timestamp::new(at.seconds, at.nanos).ok());
    match (instant, TimeZone::get(zone.trim()).map(|zone| instant.map(|instant| zone.to_offset(instant)))) {
        (Some(instant), Ok(Some(offset))) if !offset.is_zero() => {
            instant.display_with_offset(offset).to_string()
        }
        (instant, _) => instant.map(|instant| instant.to_string()).unwrap_or_default(),
    }
}

fn state(schedule: &Schedule) -> &'static str {
    match schedule {
        Schedule { paused: true, .. } => "paused",
        _ if !schedule.problem.is_empty() => "stalled",
        Schedule { next_time: None, pending: 0, .. } => "finished",
        _ => "active",
    }
}

fn rule(timing: &Timing) -> String {
    match &timing.rule {
        Some(Rule::Cron(expression)) => {
            format!("{expression} {}", if timing.tz.is_empty() { "UTC" } else { &timing.tz })
        }
        Some(Rule::Every(step)) => format!("every {}", duration(Some(*step))),
        Some(Rule::At(at)) => format!("at {}", time(Some(*at))),
        None => String::new(),
    }
}
