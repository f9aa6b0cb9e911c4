//! What a model is sent besides the conversation, and the whole request.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use crate::{JsonObject, invalid::Invalid, is_default, message::Message};

/// The first 128 bits of a SHA-256. It names content within one tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "uuid::serde::simple")] pub uuid::Uuid);

impl Digest {
    pub fn of(content: &[u8]) -> Self {
        let mut bits = [0; 16];
        bits.copy_from_slice(&Sha256::digest(content)[..16]);
        Self(uuid::Uuid::from_bytes(bits))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.simple().fmt(f)
    }
}

/// Text that many threads share, stored once under its digest: instructions, or tool schemas as JSON.
#[derive(Clone, Debug, PartialEq)]
pub struct Shared {
    pub digest: Digest,
    pub text: Arc<str>,
}

impl Shared {
    pub fn new(text: impl Into<Arc<str>>) -> Self {
        let text = text.into();
        Self { digest: Digest::of(text.as_bytes()), text }
    }
}

/// A tool as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema for the arguments.
    pub parameters: Value,
}

impl ToolSpec {
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }
}

/// Settings that every provider understands. Anything else goes in `extra_body`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Parameters {
    #[serde(skip_serializing_if = "is_default")]
    pub temperature: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub top_p: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub stop: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub seed: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning_effort: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub parallel_tool_calls: Option<bool>,
}

impl Parameters {
    #[doc(hidden)]
    pub const NAMES: [&str; 7] =
        ["temperature", "top_p", "max_tokens", "stop", "seed", "reasoning_effort", "parallel_tool_calls"];

    pub(crate) fn check(&self, field: &str) -> Result<(), Invalid> {
        let refuse = |name, range| Err(Invalid::new(format!("{field}.{name}"), format!("must be {range}")));
        if self.temperature.is_some_and(|value| !(0.0..=2.0).contains(&value)) {
            refuse("temperature", "between 0 and 2")
        } else if self.top_p.is_some_and(|value| !(0.0..=1.0).contains(&value)) {
            refuse("top_p", "between 0 and 1")
        } else if self.max_tokens == Some(0) {
            refuse("max_tokens", "at least 1")
        } else {
            Ok(())
        }
    }
}

/// Which model is called, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelChoice {
    /// A provider, a slash, and the provider's own name for the model.
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: Parameters,
    /// Merged into the top level of the request's body, over what Longrun put there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra_body: JsonObject,
}

impl ModelChoice {
    /// The provider's own name for the model.
    pub fn provider_model(&self) -> &str {
        self.name.split_once('/').map_or(&self.name, |(_, model)| model)
    }
}

/// The logged form of all that a request holds besides the conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub model: ModelChoice,
    #[serde(default, skip_serializing_if = "is_default")]
    pub instructions: Option<Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools: Option<Digest>,
}

/// Everything that a model is sent. A provider's request body is a pure function of this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelRequest {
    pub model: ModelChoice,
    /// Empty when the agent has none.
    pub instructions: Arc<str>,
    pub tools: Arc<[ToolSpec]>,
    pub messages: Vec<Arc<Message>>,
}
