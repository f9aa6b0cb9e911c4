//! A schedule as a file. Its keys are the flags of `longrun schedules create`.

use std::{collections::BTreeMap, path::Path, time::Duration};

use longrun_core::{
    JsonObject,
    id::ScheduleName,
    invalid::Invalid,
    schedule::{Missed, Overlap},
};
use longrun_proto::{
    json,
    v1::{
        Concurrency, CreateRunRequest, Input, MissedPolicy, OverlapPolicy, Schedule, Timing, input,
        timing::Rule,
    },
    well_known,
};
use serde::Deserialize;
use serde_json::Value;

use super::{Document, FileError};

pub(crate) struct ScheduleFile {
    pub schedule: Schedule,
    /// If the file says so either way.
    pub paused: Option<bool>,
    document: Document,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    name: ScheduleName,
    agent: String,
    /// Text, or any other value as JSON.
    input: Value,
    cron: Option<String>,
    tz: Option<String>,
    #[serde(default, with = "humantime_serde")]
    every: Option<Duration>,
    at: Option<String>,
    start: Option<String>,
    end: Option<String>,
    #[serde(default, with = "humantime_serde")]
    jitter: Option<Duration>,
    overlap: Option<Overlap>,
    missed: Option<Missed>,
    #[serde(default, with = "humantime_serde")]
    window: Option<Duration>,
    paused: Option<bool>,
    thread: Option<String>,
    user: Option<String>,
    context: Option<JsonObject>,
    overrides: Option<JsonObject>,
    metadata: Option<BTreeMap<String, String>>,
    #[serde(default, with = "humantime_serde")]
    timeout: Option<Duration>,
    webhook: Option<String>,
    #[serde(default, with = "humantime_serde")]
    thread_ttl: Option<Duration>,
    queue: Option<String>,
    priority: Option<i32>,
    concurrency_key: Option<String>,
    concurrency_limit: Option<u32>,
    writes: Option<JsonObject>,
    step_limit: Option<u32>,
    #[serde(default)]
    pause_before: Vec<String>,
    #[serde(default)]
    pause_after: Vec<String>,
}

impl ScheduleFile {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let document = Document::read(path)?;
        let empty = || {
            FileError::new(
                path,
                None,
                "is empty; give it `name`, `agent`, `input`, and `cron`, `every` or `at`",
            )
        };
        let keys = document.parse::<Keys>()?.ok_or_else(empty)?;
        let (paused, schedule) = (keys.paused, keys.schedule().map_err(|invalid| document.blame(invalid))?);
        Ok(Self { schedule, paused, document })
    }

    /// Points at the key for a field of the API's message.
    pub fn blame(&self, invalid: Invalid) -> FileError {
        let key = match invalid.field.trim_start_matches("timing.").trim_start_matches("run.") {
            "start_time" => "start",
            "end_time" => "end",
            "thread_id" => "thread",
            "concurrency.key" => "concurrency_key",
            field if field.starts_with("input") => "input",
            field => field,
        };
        self.document.blame(Invalid::new(key, &invalid.problem))
    }
}

impl Keys {
    fn schedule(self) -> Result<Schedule, Invalid> {
        let rule = match (self.cron, self.every, time("at", self.at)?) {
            (Some(cron), None, None) => Rule::Cron(cron),
            (None, Some(every), None) => Rule::Every(every.into()),
            (None, None, Some(at)) => Rule::At(at),
            _ => return Err(Invalid::new("cron", "give exactly one of `cron`, `every` and `at`")),
        };
        let input = match self.input {
            Value::Null => return Err(Invalid::new("input", "is empty; say what to ask")),
            Value::String(text) => input::Kind::Text(text),
            value => input::Kind::Json(
                json::to_value(&value).map_err(|error| Invalid::new("input", error.to_string()))?,
            ),
        };
        let concurrency = match (self.concurrency_key, self.concurrency_limit) {
            (None, Some(_)) => return Err(Invalid::new("concurrency_limit", "needs a `concurrency_key`")),
            (key, limit) => key.map(|key| Concurrency { key, limit: limit.unwrap_or(1) }),
        };
        let run = CreateRunRequest {
            agent: self.agent,
            input: Some(Input { kind: Some(input) }),
            thread_id: self.thread.unwrap_or_default(),
            user: self.user.unwrap_or_default(),
            context: object("context", self.context)?,
            overrides: object("overrides", self.overrides)?,
            metadata: self.metadata.unwrap_or_default(),
            timeout: self.timeout.map(Into::into),
            webhook: self.webhook.unwrap_or_default(),
            thread_ttl: self.thread_ttl.map(Into::into),
            queue: self.queue.unwrap_or_default(),
            priority: self.priority.unwrap_or_default(),
            concurrency,
            writes: object("writes", self.writes)?,
            step_limit: self.step_limit,
            pause_before: self.pause_before,
            pause_after: self.pause_after,
            ..CreateRunRequest::default()
        };
        let overlap = match self.overlap.unwrap_or_default() {
            Overlap::Skip => OverlapPolicy::Skip,
            Overlap::Enqueue => OverlapPolicy::Enqueue,
            Overlap::Replace => OverlapPolicy::Replace,
            Overlap::Allow => OverlapPolicy::Allow,
        };
        let missed = match self.missed.unwrap_or_default() {
            Missed::Once => MissedPolicy::Once,
            Missed::All => MissedPolicy::All,
            Missed::Skip => MissedPolicy::Skip,
        };
        Ok(Schedule {
            name: self.name.to_string(),
            timing: Some(Timing {
                rule: Some(rule),
                tz: self.tz.unwrap_or_default(),
                start_time: time("start", self.start)?,
                end_time: time("end", self.end)?,
                jitter: self.jitter.map(Into::into),
            }),
            run: Some(run),
            overlap: overlap.into(),
            missed: missed.into(),
            window: self.window.map(Into::into),
            paused: self.paused.unwrap_or_default(),
            ..Schedule::default()
        })
    }
}

fn time(key: &str, text: Option<String>) -> Result<Option<well_known::Timestamp>, Invalid> {
    text.map(|text| super::time(&text).map(super::timestamp).map_err(|problem| Invalid::new(key, problem)))
        .transpose()
}

fn object(key: &str, fields: Option<JsonObject>) -> Result<Option<well_known::Struct>, Invalid> {
    fields
        .map(|fields| json::to_struct(&fields).map_err(|error| Invalid::new(key, error.to_string())))
        .transpose()
}
