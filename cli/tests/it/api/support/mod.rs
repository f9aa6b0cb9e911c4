//! The processes under test, a plain gRPC client, and short ways to write requests.

mod api;
mod schedules;
mod script;
mod stage;
mod watch;

pub use longrun_proto::v1::*;
use longrun_proto::{json, well_known};
pub use longrun_testkit::model::{Reply, Said};
pub use serde_json::{Value, json};
pub use tonic::Code;

pub use self::{
    api::Api,
    schedules::{HOUR, cron, every, schedule},
    script::{HOLD, obey},
    stage::{MODELS, Shape, Stage},
    watch::{Watch, ended, kinds, shown},
};
pub use crate::cluster::{Plan, until, within};

/// A run of the agent `a`.
pub fn say(thread: &str, text: impl Into<String>) -> CreateRunRequest {
    CreateRunRequest { thread_id: thread.into(), ..CreateRunRequest::new("a", text) }
}

/// A run in which the model makes these calls, each `[name, arguments]`, and then repeats their results.
pub fn call(thread: &str, calls: Value) -> CreateRunRequest {
    say(thread, calls.to_string())
}

pub fn with_messages(thread: &str, messages: Vec<Message>) -> CreateRunRequest {
    let kind = Some(input::Kind::Messages(input::Messages { messages, ids: Vec::new() }));
    CreateRunRequest { input: Some(Input { kind }), ..say(thread, "") }
}

pub fn with_json(thread: &str, value: &Value) -> CreateRunRequest {
    let kind = Some(input::Kind::Json(json::to_value(value).unwrap()));
    CreateRunRequest { input: Some(Input { kind }), ..say(thread, "") }
}

pub fn regenerate(thread: &str, checkpoint: u32) -> CreateRunRequest {
    CreateRunRequest { input: None, ..edit(thread, checkpoint, "") }
}

pub fn edit(thread: &str, checkpoint: u32, text: &str) -> CreateRunRequest {
    CreateRunRequest { checkpoint: Some(checkpoint), ..say(thread, text) }
}

pub fn fork(thread: &str, checkpoint: Option<u32>, new: &str) -> ForkThreadRequest {
    ForkThreadRequest { thread_id: thread.into(), checkpoint, new_thread_id: new.into() }
}

pub fn upload(thread: &str, name: &str, content: impl Into<Vec<u8>>) -> UploadFileRequest {
    UploadFileRequest {
        thread_id: thread.into(),
        name: name.into(),
        data: content.into(),
        ..Default::default()
    }
}

pub fn update(thread: &str, values: Value) -> UpdateThreadStateRequest {
    UpdateThreadStateRequest { thread_id: thread.into(), values: object(values), ..Default::default() }
}

pub fn inject(thread: &str, text: &str) -> InjectContextRequest {
    InjectContextRequest { thread_id: thread.into(), message: Some(Message::user(text)) }
}

pub fn steer(run: &Run, text: &str) -> SteerRunRequest {
    SteerRunRequest { run_id: run.id.clone(), message: Some(Message::user(text)), follow_up: false }
}

pub fn follow_up(run: &Run, text: &str) -> SteerRunRequest {
    SteerRunRequest { follow_up: true, ..steer(run, text) }
}

fn answer(request: &Request, kind: answer::Kind) -> AnswerRequestRequest {
    let answer = Some(Answer { kind: Some(kind) });
    AnswerRequestRequest { run_id: request.run_id.clone(), request_id: request.id.clone(), answer }
}

pub fn approve(request: &Request) -> AnswerRequestRequest {
    answer(request, answer::Kind::Approve(answer::Approve::default()))
}

pub fn approve_with(request: &Request, arguments: impl ToString) -> AnswerRequestRequest {
    answer(request, answer::Kind::Approve(answer::Approve { arguments: Some(arguments.to_string()) }))
}

pub fn deny(request: &Request, reason: &str) -> AnswerRequestRequest {
    answer(request, answer::Kind::Deny(answer::Deny { reason: reason.into() }))
}

pub fn reply(request: &Request, text: &str) -> AnswerRequestRequest {
    answer(request, answer::Kind::Result(answer::Result { content: vec![Part::text(text)], is_error: false }))
}

pub fn object(value: Value) -> Option<well_known::Struct> {
    Some(json::to_struct(value.as_object().unwrap()).unwrap())
}

pub fn from_object(object: Option<well_known::Struct>) -> Value {
    json::from_struct(object.unwrap_or_default()).unwrap().into()
}

pub fn labels(pairs: &[(&str, &str)]) -> std::collections::BTreeMap<String, String> {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

pub fn seconds(seconds: i64) -> Option<well_known::Duration> {
    Some(well_known::Duration { seconds, nanos: 0 })
}

pub fn in_seconds(seconds: i64) -> Option<well_known::Timestamp> {
    Some(well_known::Timestamp { seconds: jiff::Timestamp::now().as_second() + seconds, nanos: 0 })
}

pub fn millis(time: Option<well_known::Timestamp>) -> i64 {
    time.map(|time| time.seconds * 1000 + i64::from(time.nanos) / 1_000_000).unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:.2000}");
}
