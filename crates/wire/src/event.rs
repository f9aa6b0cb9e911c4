//! The log and the stream, as clients see them.

use longrun_core::{
    frame::Channel,
    log::{Checkpoint, CheckpointKind, Entry, Event, Reply, Source},
    message::{Finish, Message},
    prompt::Digest,
    request::Answer,
    state::Write,
    watch::Item,
};
use longrun_proto::{
    json,
    v1::{self, event, event::Kind},
    well_known,
};

use super::write::{self, number, owned_message};

pub fn item(item: Item) -> v1::run_update::Kind {
    use v1::run_update::Kind as Update;
    match item {
        Item::Event(logged) => Update::Event(entry(*logged)),
        Item::Retraction(attempt) => Update::Retraction(v1::Retraction { attempt: attempt.to_string() }),
        Item::Delta { scope, attempt, channel, text } => {
            let kind = match channel {
                Channel::Text => v1::delta::Kind::Text(text),
                Channel::Reasoning => v1::delta::Kind::Reasoning(text),
            };
            Update::Delta(v1::Delta { scope: scope.0, attempt: attempt.to_string(), kind: Some(kind) })
        }
    }
}

pub fn entry(Entry { seq, at, scope, event }: Entry) -> v1::Event {
    v1::Event { position: number(seq.0), time: write::time(at), scope: scope.0, kind: Some(kind(event)) }
}

fn kind(event: Event) -> Kind {
    let digest = |digest: Option<Digest>| digest.map(|digest| digest.to_string()).unwrap_or_default();
    match event {
        Event::RunStarted { run, agent } => Kind::RunStarted(event::RunStarted {
            run_id: run.to_string(),
            agent: agent.name.to_string(),
            agent_version: number(agent.version.0),
        }),
        Event::RunResumed { epoch } => Kind::RunResumed(event::RunResumed { epoch: number(epoch.0) }),
        Event::RunSuspended => Kind::RunSuspended(event::RunSuspended {}),
        Event::RunEnded { run, stop } => Kind::RunEnded(event::RunEnded {
            run_id: run.to_string(),
            status: write::status(stop.reason.status()).into(),
            stop_reason: write::stop_reason(stop.reason).into(),
            stop_detail: stop.detail,
        }),
        Event::PromptSet(prompt) => Kind::PromptSet(event::PromptSet {
            model: prompt.model.name,
            instructions_digest: digest(prompt.instructions),
            tools_digest: digest(prompt.tools),
        }),
        Event::MessageAdded { source: from, message, id } => Kind::MessageAdded(event::MessageAdded {
            source: source(from).into(),
            message: Some(write::message(&message)),
            id: id.unwrap_or_default(),
        }),
        Event::ModelReplied(reply) => Kind::ModelReplied(model_replied(reply)),
        Event::ModelFailed { attempt, error } => {
            Kind::ModelFailed(event::ModelFailed { attempt: attempt.to_string(), error })
        }
        Event::ToolStarted { call_id, arguments, idempotent } => {
            Kind::ToolStarted(event::ToolStarted { tool_call_id: call_id, arguments, idempotent })
        }
        Event::ToolFinished(result) => {
            Kind::ToolFinished(event::ToolFinished { message: Some(owned_message(Message::Tool(result))) })
        }
        Event::FilesChanged(changed) => Kind::FilesChanged(crate::file::changed(&changed)),
        Event::RequestOpened(request) => Kind::RequestOpened(write::request(None, &request)),
        Event::RequestAnswered { request, answer: given } => Kind::RequestAnswered(event::RequestAnswered {
            request_id: request.to_string(),
            answer: Some(answer(given)),
        }),
        Event::StateUpdated(fields) => {
            Kind::StateUpdated(event::StateUpdated { values: write::object(&fields) })
        }
        Event::MessageWritten { id, message } => Kind::MessageAdded(event::MessageAdded {
            source: v1::MessageSource::Write.into(),
            message: Some(write::message(&message)),
            id: id.unwrap_or_default(),
        }),
        Event::ReplyRevised { text } => Kind::ReplyRevised(event::ReplyRevised { text }),
        Event::Concluded { text } => Kind::Concluded(event::Concluded { text }),
        Event::Compacted { replaced, summary } => {
            Kind::Compacted(event::Compacted { replaced: replaced.try_into().unwrap_or(u32::MAX), summary })
        }
        Event::CallPlanned(call) => Kind::CallPlanned(write::call(call)),
        Event::StateWritten(all) => Kind::StateWritten(event::StateWritten { writes: writes(&all) }),
        Event::Remembered { key, value: kept } => {
            Kind::Remembered(event::Remembered { key, value: value(&kept) })
        }
        Event::Custom { source, name, data } => {
            Kind::Custom(event::Custom { source, name, data: value(&data) })
        }
        Event::SuperStepStarted(walk) => {
            Kind::SuperStepStarted(event::SuperStepStarted { step: walk.step, nodes: walk.nodes })
        }
        Event::SuperStepEnded => Kind::SuperStepEnded(event::SuperStepEnded {}),
        Event::NodeStarted { .. } => Kind::NodeStarted(event::NodeStarted {}),
        Event::NodeFinished(finished) => Kind::NodeFinished(event::NodeFinished {
            writes: writes(&finished.writes),
            result: value(&finished.result).filter(|_| !finished.result.is_null()),
        }),
        Event::Rewound { to } => Kind::Rewound(event::Rewound { to: number(to.0) }),
        Event::Forked { thread, at } => {
            Kind::Forked(event::Forked { thread_id: thread.to_string(), checkpoint: number(at.0) })
        }
    }
}

/// Logged values were checked to fit.
fn value(value: &serde_json::Value) -> Option<well_known::Value> {
    json::to_value(value).ok()
}

fn writes(writes: &[Write]) -> Vec<event::Write> {
    let name = |write: &Write| serde_json::to_value(write.reducer).ok()?.as_str().map(str::to_owned);
    let convert = |write: &Write| event::Write {
        field: write.field.clone(),
        reducer: name(write).unwrap_or_default(),
        value: value(&write.value),
    };
    writes.iter().map(convert).collect()
}

/// How the message of an event came into the conversation.
pub fn source_of(event: &Event) -> v1::MessageSource {
    match event {
        Event::MessageAdded { source: from, .. } => source(*from),
        Event::MessageWritten { .. } => v1::MessageSource::Write,
        Event::ReplyRevised { .. } => v1::MessageSource::Revision,
        Event::Concluded { .. } => v1::MessageSource::Conclusion,
        _ => v1::MessageSource::Unspecified,
    }
}

fn model_replied(Reply { attempt, message, finish, usage }: Reply) -> event::ModelReplied {
    let finish_reason = match finish {
        _ if message.partial => v1::FinishReason::Unspecified,
        Finish::Stop => v1::FinishReason::Stop,
        Finish::Length => v1::FinishReason::Length,
        Finish::Refusal => v1::FinishReason::Refusal,
    };
    event::ModelReplied {
        attempt: attempt.to_string(),
        message: Some(owned_message(Message::Assistant(message))),
        usage: Some(write::usage(usage)),
        finish_reason: finish_reason.into(),
    }
}

pub fn answer(answer: Answer) -> v1::Answer {
    use v1::answer::{self as a, Kind};
    let kind = match answer {
        Answer::Approve { arguments } => Kind::Approve(a::Approve { arguments }),
        Answer::Deny { reason } => Kind::Deny(a::Deny { reason }),
        Answer::Result { content, is_error } => {
            Kind::Result(a::Result { content: write::content(content), is_error })
        }
        Answer::Expired => Kind::Expired(a::Expired {}),
        Answer::Returned(outcome) => Kind::Returned(a::Returned { usage: Some(write::usage(outcome.usage)) }),
    };
    v1::Answer { kind: Some(kind) }
}

fn source(source: Source) -> v1::MessageSource {
    match source {
        Source::Input => v1::MessageSource::Input,
        Source::Steering => v1::MessageSource::Steering,
        Source::FollowUp => v1::MessageSource::FollowUp,
        Source::Context => v1::MessageSource::Context,
        Source::Note => v1::MessageSource::Note,
    }
}

pub fn checkpoint(checkpoint: Checkpoint) -> v1::Checkpoint {
    let kind = match checkpoint.kind {
        CheckpointKind::BeforeRun => v1::CheckpointKind::BeforeRun,
        CheckpointKind::BeforeReply => v1::CheckpointKind::BeforeReply,
        CheckpointKind::Idle => v1::CheckpointKind::Idle,
        CheckpointKind::BeforeSuperStep => v1::CheckpointKind::BeforeSuperStep,
    };
    v1::Checkpoint {
        position: number(checkpoint.seq.0),
        kind: kind.into(),
        run_id: checkpoint.run.map(|run| run.to_string()).unwrap_or_default(),
        abandoned: !checkpoint.live,
        time: write::time(checkpoint.at),
    }
}
