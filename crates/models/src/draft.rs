//! A reply while it streams in, held to the limits on a message.

use std::{borrow::Cow, ops::Deref};

use longrun_core::{
    frame::Channel,
    limits,
    message::{Assistant, Finish, Opaque, ToolCall, Usage},
};
use longrun_engine::model::{Completion, ModelErrorKind, OnDelta};
use serde::Deserialize;
use serde_json::Value;

use crate::http::Failure;

/// Reads one protocol's events into a draft.
pub(crate) trait Reader: Default + Send {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<Flow, Failure>;

    /// The provider's opaque fields, once the stream has ended.
    fn opaque(self, model: &str) -> Option<Value>;
}

#[derive(PartialEq)]
pub(crate) enum Flow {
    More,
    Done,
}

/// A string of an event, borrowed unless it has escapes. Serde never borrows a `Cow` inside an `Option`.
#[derive(Default, Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Servers write null, an empty string or nothing to mean the same.
pub(crate) fn text<'a>(field: &'a Option<Text<'_>>) -> &'a str {
    field.as_deref().unwrap_or_default()
}

pub(crate) struct Draft<'a> {
    pub message: Assistant,
    pub finish: Option<Finish>,
    pub usage: Usage,
    bytes: usize,
    on_delta: OnDelta<'a>,
    /// Where the text begins that `on_delta` has yet to get.
    untold: Option<(Channel, usize)>,
}

impl<'a> Draft<'a> {
    pub fn new(on_delta: OnDelta<'a>) -> Self {
        Self {
            message: Assistant::default(),
            finish: None,
            usage: Usage::default(),
            bytes: 0,
            on_delta,
            untold: None,
        }
    }

    /// The size of all that was kept so far. A stream makes progress when this grows.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Counts bytes before they are kept, here or in a reader.
    pub fn reserve(&mut self, bytes: usize) -> Result<(), Failure> {
        self.bytes += bytes;
        if self.bytes > limits::MESSAGE_BYTES { Err(Failure::too_large()) } else { Ok(()) }
    }

    pub fn say(&mut self, channel: Channel, text: &str) -> Result<(), Failure> {
        if !text.is_empty() {
            self.reserve(text.len())?;
            if self.untold.is_some_and(|(other, _)| other != channel) {
                self.tell();
            }
            let said = said_on(&mut self.message, channel);
            self.untold.get_or_insert((channel, said.len()));
            said.push_str(text);
        }
        Ok(())
    }

    /// Passes on, as one delta, what was said since the last time.
    pub fn tell(&mut self) {
        if let Some((channel, start)) = self.untold.take() {
            (self.on_delta)(channel, &said_on(&mut self.message, channel)[start..]);
        }
    }

    /// Starts a tool call and gives its position.
    pub fn start_call(&mut self) -> Result<usize, Failure> {
        if self.message.calls.len() == limits::CALLS_PER_STEP {
            let problem = format!("asked for more than {} tool calls in one reply", limits::CALLS_PER_STEP);
            return Err(Failure::new(ModelErrorKind::Rejected, problem).remedy("set a lower max_tokens"));
        }
        self.message.calls.push(ToolCall::default());
        Ok(self.message.calls.len() - 1)
    }

    /// Adds to a call's arguments. An id or name is kept only the first time: some servers repeat them.
    pub fn extend_call(
        &mut self,
        position: usize,
        id: &str,
        name: &str,
        arguments: &str,
    ) -> Result<(), Failure> {
        let call = &self.message.calls[position];
        let id = if call.id.is_empty() { id } else { "" };
        let name = if call.name.is_empty() { name } else { "" };
        self.reserve(id.len() + name.len() + arguments.len())?;
        let call = &mut self.message.calls[position];
        call.id.push_str(id);
        call.name.push_str(name);
        call.arguments.push_str(arguments);
        Ok(())
    }

    pub fn complete(mut self, provider: &str, opaque: Option<Value>) -> Result<Completion, Failure> {
        let finish = self
            .finish
            .ok_or_else(|| Failure::transient("ended its stream before the reply was finished"))?;
        if let Some(data) = opaque {
            limits::check_depth("opaque", &data, limits::DOCUMENT_DEPTH).map_err(|error| {
                Failure::new(ModelErrorKind::Rejected, format!("sent a field that {}", error.problem))
            })?;
            self.message.opaque = Some(Opaque { provider: provider.to_owned(), data });
        }
        // A call without arguments may stream none. In a reply that was cut short, they may be yet to come.
        for call in
            self.message.calls.iter_mut().filter(|call| call.arguments.is_empty() && finish == Finish::Stop)
        {
            call.arguments.push_str("{}");
        }
        Ok(Completion { message: self.message, finish, usage: self.usage })
    }
}

fn said_on(message: &mut Assistant, channel: Channel) -> &mut String {
    match channel {
        Channel::Text => &mut message.text,
        Channel::Reasoning => &mut message.reasoning,
    }
}
