use std::{str::FromStr, sync::Arc, time::Duration};

use longrun_control::NewRun;
use longrun_core::{
    breakpoints::Breakpoints,
    id::{RunId, Seq},
    invalid::Invalid,
    limits,
    message::Message,
    request::Answer,
    run::{BusyPolicy, Concurrency, Input, RunSpec, Status},
    secrets::Secrets,
    time::Timestamp,
};
use longrun_proto::{json, v1, well_known};
pub use longrun_wire::read::*;

/// An id that may be left empty.
pub fn optional<T: FromStr<Err = Invalid>>(text: &str) -> Result<Option<T>, Invalid> {
    (!text.is_empty()).then(|| text.parse()).transpose()
}

pub fn required<T>(field: &str, value: Option<T>) -> Result<T, Invalid> {
    value.ok_or_else(|| Invalid::new(field, "is required"))
}

pub fn position(position: u32) -> Seq {
    Seq(position.into())
}

pub fn new_run(request: v1::CreateRunRequest) -> Result<NewRun, Invalid> {
    let mut kind = request.input.and_then(|input| input.kind);
    let spec = RunSpec {
        message_ids: match &mut kind {
            Some(v1::input::Kind::Messages(list)) => std::mem::take(&mut list.ids),
            _ => Vec::new(),
        },
        writes: object("writes", request.writes)?,
        breakpoints: Breakpoints { before: request.pause_before, after: request.pause_after },
        step_limit: request.step_limit,
        context: object("context", request.context)?,
        overrides: object("overrides", request.overrides)?,
        from: request.checkpoint.map(position),
        timeout: duration("timeout", request.timeout)?,
        thread_ttl: duration("thread_ttl", request.thread_ttl)?,
        webhook: Some(request.webhook.trim().to_owned()).filter(|url| !url.is_empty()),
        compact: request.compact,
        files: longrun_wire::file::read_attachments(&request.files)?,
        queue: optional(&request.queue)?,
        priority: request.priority,
        concurrency: request
            .concurrency
            .map(|it| Ok::<_, Invalid>(Concurrency { key: it.key.parse()?, limit: it.limit.max(1) }))
            .transpose()?,
        ..RunSpec::new(input(kind)?)
    };
    Ok(NewRun {
        id: RunId::generate(),
        agent: request.agent.parse()?,
        thread: optional(&request.thread_id)?,
        user: optional(&request.user)?,
        metadata: request.metadata,
        spec: Arc::new(spec),
        idempotency_key: optional(&request.idempotency_key)?,
        on_busy: match known("on_busy", request.on_busy)? {
            v1::BusyPolicy::Unspecified | v1::BusyPolicy::Enqueue => BusyPolicy::Enqueue,
            v1::BusyPolicy::Reject => BusyPolicy::Reject,
            v1::BusyPolicy::Interrupt => BusyPolicy::Interrupt,
            v1::BusyPolicy::Rollback => BusyPolicy::Rollback,
        },
        start_at: request.start_time.map(time),
        confined: false,
        trace: None,
        secrets: Secrets::new(request.secrets)?,
    })
}

pub fn time(time: well_known::Timestamp) -> Timestamp {
    Timestamp(time.seconds.saturating_mul(1000).saturating_add(i64::from(time.nanos) / 1_000_000))
}

pub fn duration(field: &str, duration: Option<well_known::Duration>) -> Result<Option<Duration>, Invalid> {
    let Some(duration) = duration else { return Ok(None) };
    match (duration.seconds.try_into(), duration.nanos.try_into()) {
        (Ok(seconds), Ok(nanos @ ..1_000_000_000)) => Ok(Some(Duration::new(seconds, nanos))),
        _ => Err(Invalid::new(field, "must be a positive duration")),
    }
}

pub fn ttl(ttl: Option<well_known::Duration>) -> Result<Option<Duration>, Invalid> {
    let ttl = duration("ttl", ttl)?;
    ttl.map_or(Ok(()), |ttl| limits::check_period("ttl", ttl)).map(|()| ttl)
}

fn input(input: Option<v1::input::Kind>) -> Result<Input, Invalid> {
    let listed = |(index, item)| message(&format!("input.messages[{index}]"), item).map(Arc::new);
    Ok(match input {
        None => Input::Messages(Vec::new()),
        Some(v1::input::Kind::Text(text)) => {
            let message = Message::user(text);
            message.check("input.text")?;
            Input::Messages(vec![Arc::new(message)])
        }
        Some(v1::input::Kind::Messages(list)) => {
            Input::Messages(list.messages.into_iter().enumerate().map(listed).collect::<Result<_, _>>()?)
        }
        Some(v1::input::Kind::Json(value)) => Input::Json(
            json::from_value(value).map_err(|error| Invalid::new("input.json", error.to_string()))?,
        ),
    })
}

pub fn answer(answer: Option<v1::Answer>) -> Result<Answer, Invalid> {
    use v1::answer::Kind;
    match required("answer", answer.and_then(|answer| answer.kind))? {
        Kind::Approve(approve) => Ok(Answer::Approve { arguments: approve.arguments }),
        Kind::Deny(deny) => Ok(Answer::Deny { reason: deny.reason }),
        Kind::Result(result) => Ok(Answer::Result {
            content: content("answer.result", result.content)?,
            is_error: result.is_error,
        }),
        Kind::Returned(_) => Err(Invalid::new("answer", "only a child's end gives this answer")),
        Kind::Expired(_) => Err(Invalid::new("answer", "only a deadline expires a request; deny it instead")),
    }
}

pub fn status(value: i32) -> Result<Status, Invalid> {
    let wanted: v1::RunStatus = known("statuses", value)?;
    let found = Status::ALL.into_iter().find(|status| super::write::status(*status) == wanted);
    found.ok_or_else(|| Invalid::new("statuses", "has an unspecified status"))
}
