//! What a run is asked to do.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    JsonObject,
    breakpoints::Breakpoints,
    budget::Budget,
    files::{Attachment, Manifest},
    id::{AgentName, ConcurrencyKey, QueueName, RunId, Seq, Version},
    invalid::Invalid,
    is_default, limits,
    message::{Message, check_pairing},
    trace::TraceContext,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    Messages(Vec<Arc<Message>>),
    /// The model sees it as one user message.
    Json(Value),
}

impl Input {
    pub fn messages(&self) -> Vec<Arc<Message>> {
        match self {
            Self::Messages(messages) => messages.clone(),
            Self::Json(value) => vec![Arc::new(Message::user(value.to_string()))],
        }
    }
}

/// The immutable part of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    pub input: Input,
    /// The caller's id for each message of the input. An empty one is none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message_ids: Vec<String>,
    /// To the thread's state, with the input.
    #[serde(default, skip_serializing_if = "is_default")]
    pub writes: JsonObject,
    #[serde(default, skip_serializing_if = "is_default")]
    pub breakpoints: Breakpoints,
    /// Lowers the limit of its agent or graph.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step_limit: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<Attachment>,
    /// The files that a child begins with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub given: Option<Arc<Manifest>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: JsonObject,
    /// Values for what the agent lists as `overridable`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overrides: JsonObject,
    /// The checkpoint to continue from, when it is not the end of the log.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Option<Seq>,
    #[serde(default, skip_serializing_if = "is_default", with = "humantime_serde")]
    pub timeout: Option<Duration>,
    /// Compacts the history before anything else. Without input, that is all that the run does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compact: bool,
    /// It updates the memory from its parent's conversation, and is executed by its agent's extractor.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extraction: bool,
    /// The version of each agent that its own refers to, directly or not, as admission found them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pins: BTreeMap<String, Version>,
    /// The same for the skills of all those agents.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skills: crate::skill::SkillPins,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lineage: Option<Lineage>,
    /// A user's URL, which is told when the run ends or waits for a person.
    #[serde(default, skip_serializing_if = "is_default")]
    pub webhook: Option<String>,
    /// The conversation that is told the same.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reply_to: Option<Box<crate::delivery::ReplyTo>>,
    /// The time to live that its admission gives its thread.
    #[serde(default, skip_serializing_if = "is_default", with = "humantime_serde")]
    pub thread_ttl: Option<Duration>,
    /// By default its agent's, or else its parent's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue: Option<QueueName>,
    /// Among its tenant's runs, the highest is claimed first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub concurrency: Option<Concurrency>,
    /// Its agent's `max_running`, as admission found it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent_limit: Option<u32>,
    /// The agents of its ancestors, a brake on any of which holds it too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ancestors: Vec<AgentName>,
    /// The span that its own hangs from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trace: Option<Box<TraceContext>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: Option<Retry>,
}

/// What a retry goes on from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    pub of: RunId,
    /// Where the thread must still end, and be idle. Or going back would take away a later run's work.
    pub after: Option<Seq>,
}

/// A run is claimed only while fewer than `limit` with the same key are running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Concurrency {
    pub key: ConcurrencyKey,
    pub limit: u32,
}

/// What a child run has from its parent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    pub parent: RunId,
    /// 1 for the child of a run that has no parent.
    pub depth: u32,
    /// The tightest limit of its ancestors.
    pub max_depth: u32,
    pub budget: Budget,
}

/// A child run, which its parent's commit admits.
#[derive(Clone, Debug, PartialEq)]
pub struct Spawn {
    pub id: RunId,
    /// The parent's request that its end answers.
    pub request: Seq,
    pub agent: crate::agent::Pinned,
    pub spec: RunSpec,
}

impl RunSpec {
    pub fn new(input: Input) -> Self {
        Self {
            input,
            message_ids: Vec::new(),
            writes: JsonObject::new(),
            breakpoints: Breakpoints::default(),
            step_limit: None,
            files: Vec::new(),
            given: None,
            context: JsonObject::new(),
            overrides: JsonObject::new(),
            from: None,
            timeout: None,
            compact: false,
            extraction: false,
            pins: BTreeMap::new(),
            skills: BTreeMap::new(),
            lineage: None,
            webhook: None,
            reply_to: None,
            thread_ttl: None,
            queue: None,
            priority: 0,
            concurrency: None,
            agent_limit: None,
            ancestors: Vec::new(),
            trace: None,
            retry: None,
        }
    }

    /// Checks all that does not depend on the agent or the thread.
    pub fn check(&self) -> Result<(), Invalid> {
        Attachment::check_all(&self.files)?;
        check_object("context", &self.context)?;
        check_object("writes", &self.writes)?;
        self.check_message_ids()?;
        if self.step_limit == Some(0) {
            return Err(Invalid::new("step_limit", "must be at least 1"));
        }
        check_object("overrides", &self.overrides)?;
        self.thread_ttl.map_or(Ok(()), |ttl| limits::check_period("thread_ttl", ttl))?;
        self.timeout.map_or(Ok(()), |timeout| limits::check_duration("timeout", timeout))?;
        if self.priority.unsigned_abs() > limits::PRIORITY.unsigned_abs() {
            return Err(Invalid::new("priority", format!("must be between -{0} and {0}", limits::PRIORITY)));
        }
        match &self.input {
            Input::Json(value) => {
                limits::check_depth("input.json", value, limits::VALUE_DEPTH)?;
                limits::check_bytes("input.json", limits::json_bytes(value), limits::MESSAGE_BYTES)
            }
            Input::Messages(messages) if messages.is_empty() && self.from.is_none() && !self.compact => {
                Err(Invalid::new("input", "is missing; give text, messages or JSON"))
            }
            Input::Messages(messages) => check_messages(messages),
        }
    }

    fn check_message_ids(&self) -> Result<(), Invalid> {
        let count = if let Input::Messages(messages) = &self.input { messages.len() } else { 0 };
        if ![0, count].contains(&self.message_ids.len()) {
            return Err(Invalid::new("input.ids", "must have one id for each message, or none"));
        }
        self.message_ids
            .iter()
            .try_for_each(|id| limits::check_bytes("input.ids", id.len(), limits::ID_BYTES))
    }
}

/// Checks a context, overrides or an update of state.
pub fn check_object(field: &str, object: &JsonObject) -> Result<(), Invalid> {
    for value in object.values() {
        limits::check_below(value, 1, limits::VALUE_DEPTH).map_err(|problem| Invalid::new(field, problem))?;
    }
    limits::check_bytes(field, limits::json_bytes(object), limits::CONTEXT_BYTES)
}

fn check_messages(messages: &[Arc<Message>]) -> Result<(), Invalid> {
    let refuse = |problem| Invalid::new("input.messages", problem);
    if messages.len() > limits::INPUT_MESSAGES {
        return Err(refuse(format!(
            "has {} messages; the limit is {}",
            messages.len(),
            limits::INPUT_MESSAGES
        )));
    }
    for (index, message) in messages.iter().enumerate() {
        message.check("").map_err(|invalid| invalid.at(format!("input.messages[{index}]")))?;
    }
    check_pairing(messages.iter().map(AsRef::as_ref)).map_err(refuse)?;
    if matches!(messages.last().map(AsRef::as_ref), Some(Message::Assistant(_))) {
        return Err(refuse("ends with the assistant, so there is nothing to answer".into()));
    }
    Ok(())
}
