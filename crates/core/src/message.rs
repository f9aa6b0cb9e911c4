//! What users, models and tools say to each other, in a form that no provider owns.

use std::{collections::HashSet, ops::AddAssign};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    invalid::{Invalid, quote},
    is_default, limits,
};

/// For estimates, where no provider has counted.
pub const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: usize = 1500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// Guidance in the middle of a conversation. The agent's own instructions are not a message.
    System(String),
    User(Vec<Part>),
    Assistant(Assistant),
    Tool(ToolResult),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
    Image(Image),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Image {
    /// Fetched by the provider, never by Longrun.
    Url(String),
    Inline {
        media_type: String,
        base64: String,
    },
}

/// What a model said in one step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assistant {
    #[serde(skip_serializing_if = "is_default")]
    pub text: String,
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: String,
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "is_default")]
    pub opaque: Option<Opaque>,
    /// The run was stopped while the model was still speaking.
    #[serde(skip_serializing_if = "is_default")]
    pub partial: bool,
}

/// Fields that a provider wants back on later requests, such as the signatures of its reasoning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opaque {
    /// The name of the provider that issued them. No other is sent them.
    pub provider: String,
    pub data: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique within the model's history once logged.
    pub id: String,
    pub name: String,
    /// Exactly as the model wrote them, so not always JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub content: Vec<Part>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_error: bool,
}

/// Tokens, counted the same way for every provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// All input, cached or not.
    pub input: u64,
    /// All output, reasoning included.
    pub output: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: u64,
    /// By the operator's prices, in billionths of their currency. Longrun fills it in.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: u64,
}

/// Why a model stopped speaking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    /// It was done, with or without tool calls.
    #[default]
    Stop,
    /// It reached its limit on output.
    Length,
    /// It refused, or the provider filtered its answer.
    Refusal,
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(vec![Part::Text(text.into())])
    }

    /// Its text, without images, reasoning and calls.
    pub fn text(&self) -> String {
        match self {
            Self::System(text) | Self::Assistant(Assistant { text, .. }) => text.clone(),
            Self::User(parts) | Self::Tool(ToolResult { content: parts, .. }) => content_text(parts),
        }
    }

    /// The bytes that count toward [`limits::MESSAGE_BYTES`].
    #[doc(hidden)]
    pub fn bytes(&self) -> usize {
        match self {
            Self::System(text) => text.len(),
            Self::User(parts) => content_bytes(parts),
            Self::Assistant(said) => said.bytes(),
            Self::Tool(result) => content_bytes(&result.content),
        }
    }

    /// Its bytes for an estimate of tokens, with each image at a flat rate.
    #[doc(hidden)]
    pub fn weight(&self) -> usize {
        let of = |part: &Part| match part {
            Part::Text(text) => text.len(),
            Part::Image(_) => TOKENS_PER_IMAGE * BYTES_PER_TOKEN,
        };
        match self {
            Self::User(parts) | Self::Tool(ToolResult { content: parts, .. }) => parts.iter().map(of).sum(),
            other => other.bytes(),
        }
    }

    /// Checks a message that comes from a caller.
    #[doc(hidden)]
    pub fn check(&self, field: &str) -> Result<(), Invalid> {
        limits::check_bytes(field, self.bytes(), limits::MESSAGE_BYTES)?;
        if self.bytes() == 0 && !matches!(self, Self::Tool(_)) {
            return Err(Invalid::new(field, "is empty; give it text or an image"));
        }
        Ok(())
    }
}

impl Assistant {
    #[doc(hidden)]
    pub fn bytes(&self) -> usize {
        let calls = self.calls.iter().map(|call| call.id.len() + call.name.len() + call.arguments.len());
        self.text.len() + self.reasoning.len() + calls.sum::<usize>()
    }
}

impl ToolResult {
    pub fn text(call_id: &str, text: impl Into<String>) -> Self {
        Self { call_id: call_id.to_owned(), content: vec![Part::Text(text.into())], is_error: false }
    }

    pub fn error(call_id: &str, text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(call_id, text) }
    }
}

impl Usage {
    /// Input and output together.
    pub fn tokens(self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// The cost in the prices' currency.
    pub fn money(self) -> f64 {
        self.cost as f64 / crate::budget::COST_UNITS
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.reasoning = self.reasoning.saturating_add(other.reasoning);
        self.cost = self.cost.saturating_add(other.cost);
    }
}

pub fn content_bytes(parts: &[Part]) -> usize {
    let bytes = |part: &Part| match part {
        Part::Text(text) | Part::Image(Image::Url(text)) => text.len(),
        Part::Image(Image::Inline { media_type, base64 }) => media_type.len() + base64.len(),
    };
    parts.iter().map(bytes).sum()
}

/// The first so many characters of a text.
pub fn excerpt(text: &str, characters: usize) -> String {
    text.char_indices()
        .nth(characters)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// The text parts of some content, one a line.
pub fn content_text(parts: &[Part]) -> String {
    let texts = parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(text.as_str()),
        Part::Image(_) => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

/// Checks what a strict provider checks: each tool call has its own id and is answered, once, by the
/// messages that directly follow it.
pub fn check_pairing<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Result<(), String> {
    let unanswered = |id: &str| format!("tool call {} has no result right after it", quote(id));
    let (mut seen, mut open) = (HashSet::new(), HashSet::<&str>::new());
    for message in messages {
        if let Message::Tool(result) = message {
            if !open.remove(result.call_id.as_str()) {
                return Err(format!("the result for {} follows no such tool call", quote(&result.call_id)));
            }
            continue;
        }
        if let Some(id) = open.iter().next() {
            return Err(unanswered(id));
        }
        let Message::Assistant(said) = message else { continue };
        for call in &said.calls {
            if call.id.is_empty() || !seen.insert(call.id.as_str()) {
                return Err(format!("tool call id {} is empty or used twice", quote(&call.id)));
            }
            open.insert(&call.id);
        }
    }
    open.iter().next().map_or(Ok(()), |id| Err(unanswered(id)))
}
