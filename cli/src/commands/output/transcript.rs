//! Messages and events in words.

use longrun_proto::v1::{
    Answer, Event, GetThreadStateResponse, Message, MessageSource, Role, answer,
    event::{FilesChanged, Kind, Write},
    image,
    list_messages_response::Item,
    part,
};
use longrun_proto::{json, well_known::Value};

use super::{
    clean::{brief, line},
    describe::{call, time, word},
};

pub fn item(item: &Item) -> String {
    item.message.as_ref().map(|said| message(said, item.source())).unwrap_or_default()
}

pub fn state(state: &GetThreadStateResponse) -> String {
    let values = serde_json::to_string(&state.values.clone().unwrap_or_default()).unwrap_or_default();
    let mut text = format!("position  {}\nvalues    {values}\n", state.position);
    text.extend(state.open_calls.iter().map(|open| format!("open      {}\n", call(open))));
    text.extend(state.messages.iter().map(|said| format!("\n{}", message(said, MessageSource::Unspecified))));
    text.trim_end().to_owned()
}

/// Who speaks, and what they say. Further lines are indented, so that none can pose as a speaker.
fn message(message: &Message, source: MessageSource) -> String {
    let calls = message.tool_calls.iter().map(|made| format!("→ {}", call(made)));
    let lines: Vec<_> = [content(message)].into_iter().filter(|text| !text.is_empty()).chain(calls).collect();
    format!("{}: {}", speaker(message, source), lines.join("\n").replace('\n', "\n  "))
}

pub(super) fn speaker(message: &Message, source: MessageSource) -> String {
    let role = if message.role() == Role::Unspecified { Role::User } else { message.role() };
    let role = word(role.as_str_name(), "ROLE_");
    match source {
        _ if message.partial => format!("{role} (partial)"),
        _ if message.is_error => format!("{role} (error)"),
        MessageSource::Unspecified | MessageSource::Input => role,
        _ => format!("{role} ({})", word(source.as_str_name(), "MESSAGE_SOURCE_")),
    }
}

pub fn content(message: &Message) -> String {
    let parts = message.content.iter().filter_map(|part| match part.kind.as_ref()? {
        part::Kind::Text(text) => Some(text.clone()),
        part::Kind::Image(image) => Some(match image.source.as_ref()? {
            image::Source::Url(url) => format!("[image at {url}]"),
            image::Source::Data(bytes) => format!("[{}, {} bytes]", image.media_type, bytes.len()),
        }),
    });
    parts.collect::<Vec<_>>().join("\n")
}

pub fn answer(answer: Option<&Answer>) -> String {
    match answer.and_then(|answer| answer.kind.as_ref()) {
        Some(answer::Kind::Approve(answer::Approve { arguments: None })) => "approved".into(),
        Some(answer::Kind::Approve(answer::Approve { arguments: Some(edited) })) => {
            format!("approved as {}", brief(edited))
        }
        Some(answer::Kind::Deny(deny)) => format!("denied {}", brief(&deny.reason)),
        Some(answer::Kind::Expired(_)) => "expired".into(),
        Some(answer::Kind::Returned(_)) => "the child has ended".into(),
        Some(answer::Kind::Result(_)) | None => "answered".into(),
    }
}

/// One line. `--json` has the whole event.
pub fn event(event: &Event) -> String {
    let said = |said: &Option<Message>, source| {
        said.as_ref().map(|said| brief(&message(said, source))).unwrap_or_default()
    };
    let (name, detail) = match &event.kind {
        Some(Kind::RunStarted(it)) => {
            ("run_started", format!("{} {}@{}", it.run_id, it.agent, it.agent_version))
        }
        Some(Kind::RunResumed(it)) => ("run_resumed", format!("epoch {}", it.epoch)),
        Some(Kind::RunSuspended(_)) => ("run_suspended", String::new()),
        Some(Kind::RunEnded(it)) => {
            let reason = word(it.stop_reason().as_str_name(), "STOP_REASON_");
            ("run_ended", format!("{} {reason} {}", it.run_id, brief(&it.stop_detail)))
        }
        Some(Kind::PromptSet(it)) => ("prompt_set", it.model.clone()),
        Some(Kind::MessageAdded(it)) => ("message_added", said(&it.message, it.source())),
        Some(Kind::ModelReplied(it)) => ("model_replied", said(&it.message, MessageSource::Unspecified)),
        Some(Kind::ModelFailed(it)) => ("model_failed", brief(&it.error)),
        Some(Kind::ToolStarted(it)) => ("tool_started", it.tool_call_id.clone()),
        Some(Kind::ToolFinished(it)) => ("tool_finished", said(&it.message, MessageSource::Unspecified)),
        Some(Kind::RequestOpened(it)) => {
            let asked = it.call.as_ref().map(call).unwrap_or_default();
            let kind = word(it.kind().as_str_name(), "REQUEST_KIND_");
            ("request_opened", format!("{} {kind} {}", it.id, brief(&asked)))
        }
        Some(Kind::RequestAnswered(it)) => {
            ("request_answered", format!("{} {}", it.request_id, answer(it.answer.as_ref())))
        }
        Some(Kind::StateUpdated(it)) => {
            ("state_updated", brief(&serde_json::to_string(&it.values).unwrap_or_default()))
        }
        Some(Kind::Rewound(it)) => ("rewound", format!("to {}", it.to)),
        Some(Kind::Forked(it)) => ("forked", format!("from {} at {}", it.thread_id, it.checkpoint)),
        Some(Kind::ReplyRevised(it)) => {
            ("reply_revised", it.text.as_deref().map_or("withdrawn".into(), brief))
        }
        Some(Kind::Concluded(it)) => ("concluded", brief(&it.text)),
        Some(Kind::Compacted(it)) => {
            ("compacted", format!("{} messages: {}", it.replaced, brief(&it.summary)))
        }
        Some(Kind::CallPlanned(it)) => ("call_planned", brief(&call(it))),
        Some(Kind::StateWritten(it)) => ("state_written", writes(&it.writes)),
        Some(Kind::Remembered(it)) => ("remembered", format!("{} {}", it.key, value(&it.value))),
        Some(Kind::Custom(it)) => ("custom", format!("{} {}", it.name, value(&it.data))),
        Some(Kind::SuperStepStarted(it)) => {
            ("super_step_started", format!("{}: {}", it.step, it.nodes.join(", ")))
        }
        Some(Kind::SuperStepEnded(_)) => ("super_step_ended", String::new()),
        Some(Kind::NodeStarted(_)) => ("node_started", String::new()),
        Some(Kind::NodeFinished(it)) => ("node_finished", writes(&it.writes)),
        Some(Kind::FilesChanged(it)) => ("files_changed", files(it)),
        None => ("unknown", "written by a later release".into()),
    };
    let scope = if event.scope.is_empty() { String::new() } else { format!("[{}] ", event.scope) };
    line(format!("{:<5} {}  {name:18}  {scope}{detail}", event.position, time(event.time)).trim_end())
}

pub(super) fn value(value: &Option<Value>) -> String {
    let json = value.clone().and_then(|value| json::from_value(value).ok());
    brief(&json.unwrap_or_default().to_string())
}

pub(super) fn files(changed: &FilesChanged) -> String {
    let written = changed.written.iter().map(|file| file.path.clone());
    let removed = changed.removed.iter().map(|path| format!("{path} (removed)"));
    let more = changed.incomplete.then(|| "more than are listed".to_owned());
    brief(&written.chain(removed).chain(more).collect::<Vec<_>>().join(", "))
}

fn writes(writes: &[Write]) -> String {
    brief(
        &writes
            .iter()
            .map(|write| format!("{}={}", write.field, value(&write.value)))
            .collect::<Vec<_>>()
            .join(" "),
    )
}
