//! The `longrun.v1` gRPC API: messages, clients and servers, with protobuf JSON through serde.
//!
//! Everything in [`v1`] is generated from the `.proto` files, whose comments are the reference.
//! A later release may add fields and variants, so end a struct with `..Default::default()`, and a `match` with `_`.

pub mod json;

/// The well-known types that messages use: `Struct`, `Value`, `Timestamp` and `Duration`.
pub use pbjson_types as well_known;

/// The package `longrun.v1`.
#[allow(clippy::all, reason = "generated")]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/longrun.v1.rs"));
    include!(concat!(env!("OUT_DIR"), "/longrun.v1.serde.rs"));
}

/// The encoded `FileDescriptorSet` of the package and its imports, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

impl v1::Message {
    /// A user message with one piece of text.
    pub fn user(text: impl Into<String>) -> Self {
        Self { role: v1::Role::User.into(), content: vec![v1::Part::text(text)], ..Self::default() }
    }

    /// The text parts, one a line.
    pub fn text(&self) -> String {
        let texts = self.content.iter().filter_map(|part| match &part.kind {
            Some(v1::part::Kind::Text(text)) => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

impl v1::Part {
    /// A piece of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { kind: Some(v1::part::Kind::Text(text.into())) }
    }
}

impl v1::Input {
    /// One user message.
    pub fn text(text: impl Into<String>) -> Self {
        Self { kind: Some(v1::input::Kind::Text(text.into())) }
    }
}

impl v1::CreateRunRequest {
    /// A run of `agent` on a new thread, with one user message.
    pub fn new(agent: impl Into<String>, text: impl Into<String>) -> Self {
        Self { agent: agent.into(), input: Some(v1::Input::text(text)), ..Self::default() }
    }
}

impl v1::RunStatus {
    /// Whether a run with this status has ended.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled | Self::TimedOut)
    }
}

impl v1::Request {
    /// Whether a person or a client is to answer it.
    pub fn takes_answer(&self) -> bool {
        !matches!(self.kind(), v1::RequestKind::Timer | v1::RequestKind::Child)
    }
}

impl v1::Run {
    /// Whether the run has stopped to wait for a person or a client, and not only for a timer or a child.
    pub fn needs_answer(&self) -> bool {
        self.status() == v1::RunStatus::Waiting && self.requests.iter().any(|request| request.takes_answer())
    }
}
