use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Scope, Walk};
use crate::{
    JsonObject,
    agent::Pinned,
    files::FilesChanged,
    id::{Attempt, Epoch, RunId, Seq, ThreadId},
    is_default,
    message::{Assistant, Finish, Message, ToolCall, ToolResult, Usage},
    prompt::Prompt,
    request::{Answer, Request},
    run::Stop,
    state::{Reducer, Write},
    time::Timestamp,
};

/// An event in its place in a log.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub seq: Seq,
    pub at: Timestamp,
    pub scope: Scope,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    RunStarted {
        run: RunId,
        agent: Pinned,
    },
    /// A worker took the run up again, after a wait, a hand-over or a crash.
    RunResumed {
        epoch: Epoch,
    },
    /// The run gave up its worker until one of its requests is answered.
    RunSuspended,
    RunEnded {
        run: RunId,
        stop: Stop,
    },
    /// Holds for every request from here on.
    PromptSet(Prompt),
    MessageAdded {
        #[serde(default, skip_serializing_if = "is_default")]
        source: Source,
        message: Arc<Message>,
        /// The caller's own name for a message of its input.
        #[serde(default, skip_serializing_if = "is_default")]
        id: Option<String>,
    },
    /// A write to `messages`. It replaces the message that was written with the same id.
    MessageWritten {
        #[serde(default, skip_serializing_if = "is_default")]
        id: Option<String>,
        message: Arc<Message>,
    },
    /// The model's request was this scope's part of the fold of the log up to here.
    ModelReplied(Reply),
    ModelFailed {
        attempt: Attempt,
        error: String,
    },
    /// A rail gave the latest reply other text, or without any withdrew it and its calls.
    ReplyRevised {
        text: Option<String>,
    },
    /// A rail or a graph gave the last word, in the place of a model. Empty text leaves the output as it is.
    Concluded {
        text: String,
    },
    /// For the model, one user message stands in for the first so many of its history.
    Compacted {
        replaced: usize,
        summary: String,
    },
    /// A node's call, which no model asked for.
    CallPlanned(ToolCall),
    /// The intent to make a call, committed before it is sent. Logged again for each repeat.
    ToolStarted {
        call_id: String,
        /// As JSON, when they differ from what the model wrote.
        #[serde(default, skip_serializing_if = "is_default")]
        arguments: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        idempotent: bool,
    },
    ToolFinished(ToolResult),
    /// The files are the thread's, whatever the scope.
    FilesChanged(Arc<FilesChanged>),
    RequestOpened(Request),
    RequestAnswered {
        request: Seq,
        answer: Answer,
    },
    /// Replaces fields of the scope's state. Null removes one.
    StateUpdated(JsonObject),
    /// Changes them through their reducers.
    StateWritten(Vec<Write>),
    /// What a rail or a driver keeps for the rest of the run.
    Remembered {
        key: String,
        value: Value,
    },
    /// For watchers. `source` is the id of a call or the name of a rail.
    Custom {
        source: String,
        name: String,
        data: Value,
    },
    SuperStepStarted(Walk),
    /// The writes of its nodes are merged.
    SuperStepEnded,
    /// This scope begins, with its parent's state or only those `fields` of it, and perhaps its history.
    NodeStarted {
        #[serde(default, skip_serializing_if = "is_default")]
        history: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        fields: Option<Vec<String>>,
    },
    NodeFinished(Arc<Finished>),
    /// The thread continues from position `to`. What lies between stays in the log.
    Rewound {
        to: Seq,
    },
    /// What comes before was copied from another thread, up to its position `at`.
    Forked {
        thread: ThreadId,
        at: Seq,
    },
}

/// How a message that is not a step's own came into the conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    #[default]
    Input,
    /// Read before the next model call.
    Steering,
    /// Read when the agent would otherwise finish.
    FollowUp,
    /// Read before the next model call, but never the cause of one.
    Context,
    /// Written by Longrun or a rail.
    Note,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub attempt: Attempt,
    pub message: Assistant,
    #[serde(default, skip_serializing_if = "is_default")]
    pub finish: Finish,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
}

/// What a node leaves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Finished {
    /// Only of an item, whose map collects it.
    #[serde(skip_serializing_if = "is_default")]
    pub result: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub writes: Vec<Write>,
}

impl Event {
    /// Changes a child's entry in `delegations`.
    pub fn delegation(child: RunId, entry: Value) -> Self {
        let value = json!({ child.to_string(): entry });
        Self::StateWritten(vec![Write { field: "delegations".into(), reducer: Reducer::Delegations, value }])
    }

    /// The message that this event adds to the conversation, if any.
    pub fn message(&self) -> Option<Arc<Message>> {
        match self {
            Self::MessageAdded { message, .. } | Self::MessageWritten { message, .. } => {
                Some(Arc::clone(message))
            }
            Self::ModelReplied(reply) => Some(Arc::new(Message::Assistant(reply.message.clone()))),
            Self::ToolFinished(result) => Some(Arc::new(Message::Tool(result.clone()))),
            Self::Concluded { text } | Self::ReplyRevised { text: Some(text) } if !text.is_empty() => {
                Some(Arc::new(Message::Assistant(Assistant { text: text.clone(), ..Assistant::default() })))
            }
            _ => None,
        }
    }

    /// What the output of its scope is after this event, if it changes that.
    pub fn output(&self) -> Option<&str> {
        match self {
            Self::ModelReplied(reply) => Some(&reply.message.text),
            Self::ReplyRevised { text } => Some(text.as_deref().unwrap_or_default()),
            Self::Concluded { text } if !text.is_empty() => Some(text),
            Self::MessageWritten { message, .. } => match &**message {
                Message::Assistant(said) => Some(&said.text),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether this is a committed result, which shows that the run does not kill its workers.
    pub fn is_progress(&self) -> bool {
        matches!(self, Self::ModelReplied(_) | Self::ToolFinished(_) | Self::NodeFinished(_))
    }
}
