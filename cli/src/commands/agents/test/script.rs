//! A model that says what a case has written for it.

use std::collections::VecDeque;

use async_trait::async_trait;
use longrun_core::{
    JsonObject,
    agent::model_name,
    message::{Assistant, ToolCall},
    prompt::ModelRequest,
};
use longrun_engine::model::{Completion, Model, ModelError, ModelErrorKind, OnDelta};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use crate::commands::output::clean;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    /// Keeps it for a call whose instructions or last message contain this. Calls side by side have no order.
    #[serde(default)]
    when: String,
    #[serde(default)]
    text: String,
    #[serde(default)]
    calls: Vec<Call>,
}

/// A tool goes by the name that the agent's file has for it.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    pub tool: String,
    #[serde(default)]
    pub arguments: JsonObject,
}

pub struct Script(Mutex<VecDeque<Reply>>);

impl Script {
    pub fn new(replies: &[Reply]) -> Self {
        Self(Mutex::new(replies.iter().cloned().collect()))
    }

    pub fn unused(&self) -> usize {
        self.0.lock().len()
    }
}

#[async_trait]
impl Model for Script {
    async fn complete(&self, request: &ModelRequest, _: OnDelta<'_>) -> Result<Completion, ModelError> {
        let last = request.messages.last().map(|message| message.text()).unwrap_or_default();
        let mut replies = self.0.lock();
        let problem = match replies.is_empty() {
            true => "the model was called again after the last of `replies`".into(),
            false => format!("the `when` of no reply that is left fits {:?}", clean::brief(&last)),
        };
        let fits = |reply: &Reply| last.contains(&reply.when) || request.instructions.contains(&reply.when);
        let reply = replies.iter().position(fits).and_then(|at| replies.remove(at));
        let Reply { text, calls, .. } =
            reply.ok_or_else(|| ModelError::new(ModelErrorKind::Rejected, problem))?;
        let calls = calls.into_iter().map(|Call { tool, arguments }| ToolCall {
            id: String::new(),
            name: tool
                .split_once('.')
                .map_or_else(|| tool.clone(), |(server, tool)| model_name(server, tool)),
            arguments: Value::Object(arguments).to_string(),
        });
        Ok(Completion {
            message: Assistant { text, calls: calls.collect(), ..<_>::default() },
            ..<_>::default()
        })
    }
}
