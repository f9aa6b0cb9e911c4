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

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reply {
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
    async fn complete(&self, _: &ModelRequest, _: OnDelta<'_>) -> Result<Completion, ModelError> {
        let none = || {
            ModelError::new(
                ModelErrorKind::Rejected,
                "the model was called again after the last of `replies`",
            )
        };
        let Reply { text, calls } = self.0.lock().pop_front().ok_or_else(none)?;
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
