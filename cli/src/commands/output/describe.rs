//! Runs, threads and requests in words.

use std::collections::BTreeMap;

use longrun_core::breakpoints::PAUSER;
use longrun_proto::{
    v1::{Request, RequestKind, Run, StopReason, Thread, ToolCall},
    well_known::{Duration, Timestamp},
};

use super::clean;

/// `RUN_STATUS_TIMED_OUT` as `timed_out`.
pub fn word(name: &str, prefix: &str) -> String {
    name.trim_start_matches(prefix).to_lowercase()
}

pub fn time(time: Option<Timestamp>) -> String {
    let time = time.and_then(|time| jiff::Timestamp::from_second(time.seconds).ok());
    time.map(|time| time.to_string()).unwrap_or_default()
}

pub fn duration(duration: Option<Duration>) -> String {
    let duration = duration.and_then(|duration| duration.try_into().ok());
    duration.map(|duration| humantime::format_duration(duration).to_string()).unwrap_or_default()
}

/// The whole call, however long: someone may approve it on the strength of this line.
pub fn call(call: &ToolCall) -> String {
    clean::line(&format!("{} {}", call.name, call.arguments))
}

/// The status, with the reason where it adds something.
pub fn standing(run: &Run) -> String {
    let mut text = word(run.status().as_str_name(), "RUN_STATUS_");
    if !matches!(run.stop_reason(), StopReason::Unspecified | StopReason::Completed | StopReason::Cancelled) {
        text += &format!(" ({})", word(run.stop_reason().as_str_name(), "STOP_REASON_"));
    }
    if run.rolled_back {
        text += " and rolled back";
    }
    if !run.stop_detail.is_empty() {
        text += &format!(": {}", run.stop_detail);
    }
    text
}

pub fn run(run: &Run) -> String {
    let usage = run.usage.map(|usage| format!("{} in, {} out", usage.input_tokens, usage.output_tokens));
    let mut text = fields(&[
        ("run", run.id.clone()),
        ("status", standing(run)),
        ("why", run.holdup.clone().unwrap_or_default().detail),
        ("agent", format!("{}@{}", run.agent, run.agent_version)),
        ("thread", run.thread_id.clone()),
        (if run.extraction { "extracts" } else { "parent" }, run.parent_run_id.clone()),
        ("retry of", run.retry_of_run_id.clone()),
        ("trace", run.trace_id.clone()),
        ("queue", run.queue.clone()),
        ("priority", if run.priority == 0 { String::new() } else { run.priority.to_string() }),
        ("user", run.user.clone()),
        ("metadata", metadata(&run.metadata)),
        ("created", time(run.create_time)),
        ("started", time(run.start_time)),
        ("ended", time(run.end_time)),
        ("steps", if run.status().is_terminal() { run.steps.to_string() } else { String::new() }),
        ("tokens", usage.unwrap_or_default()),
        (
            "cost",
            run.usage
                .filter(|usage| usage.cost > 0.0)
                .map(|usage| usage.cost.to_string())
                .unwrap_or_default(),
        ),
    ]);
    if run.needs_answer() {
        text += &format!("\n\n{}", wanted(run));
    } else if !run.output.is_empty() {
        text += &format!("\n\n{}", run.output);
    }
    text
}

pub fn thread(thread: &Thread) -> String {
    fields(&[
        ("thread", thread.id.clone()),
        ("status", word(thread.status().as_str_name(), "THREAD_STATUS_")),
        ("run", thread.active_run_id.clone()),
        ("user", thread.user.clone()),
        ("metadata", metadata(&thread.metadata)),
        ("position", thread.position.to_string()),
        ("created", time(thread.create_time)),
        ("updated", time(thread.update_time)),
        ("ttl", duration(thread.ttl)),
    ])
}

/// What a waiting run wants, and the commands that give it.
pub fn wanted(run: &Run) -> String {
    let open: Vec<_> = run.requests.iter().filter(|request| request.takes_answer()).collect();
    let paragraphs = open.iter().map(|request| match open.len() {
        1 => paragraph(request, &run.id),
        _ => paragraph(request, &format!("{} --request {}", request.run_id, request.id)),
    });
    format!("{}Then follow it with: longrun runs wait {}", paragraphs.collect::<String>(), run.id)
}

fn paragraph(request: &Request, target: &str) -> String {
    let approve = format!("  longrun runs approve {target}");
    let deny = format!("  longrun runs deny {target} [--reason TEXT]");
    let answer = format!("  longrun runs answer {target} TEXT");
    let (what, commands) = match request.kind() {
        RequestKind::Approval => ("approval of", format!("{approve} [--arguments JSON]\n{deny}")),
        RequestKind::Pause => ("leave to go on", format!("{approve}\n{deny}")),
        RequestKind::Question => ("an answer to", format!("{answer}\n{deny}")),
        RequestKind::UnknownOutcome => (
            "a decision on a call that may or may not have taken effect",
            format!("{approve}    makes it again\n{deny}    does not\n{answer}    gives the result it had"),
        ),
        _ => ("the result of", format!("{answer}\n{deny}")),
    };
    let call = request
        .call
        .as_ref()
        .filter(|it| it.name != PAUSER)
        .map(|it| format!(": {}", call(it)))
        .unwrap_or_default();
    let until = request.expire_time.map(|at| format!(", until {},", time(Some(at)))).unwrap_or_default();
    let who = match request.scope.as_str() {
        "" => "The run".to_owned(),
        scope => format!("The node {}", clean::line(scope)),
    };
    let why = if request.reason.is_empty() {
        String::new()
    } else {
        format!(" ({})", clean::line(&request.reason))
    };
    format!("{who} waits{until} for {what}{call}{why}\n{commands}\n")
}

pub fn metadata(metadata: &BTreeMap<String, String>) -> String {
    metadata.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

pub fn fields(fields: &[(&str, String)]) -> String {
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    let width = given.clone().map(|(name, _)| name.len()).fold(9, usize::max);
    given.map(|(name, value)| format!("{name:width$} {}", clean::line(value))).collect::<Vec<_>>().join("\n")
}
