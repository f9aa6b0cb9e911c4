use std::sync::Arc;

use longrun_core::{
    frame::Channel,
    message::{Assistant, Message, ToolCall, ToolResult},
    prompt::{ModelChoice, ModelRequest, ToolSpec},
};
use longrun_engine::model::{Completion, ModelError, ModelErrorKind};
use longrun_models::Providers;
use longrun_testkit::model::{ModelServer, Reply};
use serde_json::{Value, json};

pub const KINDS: [&str; 2] = ["openai", "anthropic"];
pub const TRANSIENT: ModelErrorKind = ModelErrorKind::Transient { retry_after: None };

pub fn providers(settings: Value, env: &[(&str, &str)]) -> Result<Providers, String> {
    let settings = serde_json::from_value(settings).map_err(|error| error.to_string())?;
    let lookup = |name: &str| env.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
    Providers::new(&settings, lookup).map_err(|error| error.to_string())
}

/// A provider `p` with these settings, in front of a scripted server.
pub struct Rig {
    pub server: ModelServer,
    pub providers: Providers,
}

impl Rig {
    pub async fn new(kind: &str, reply: Reply) -> Self {
        Self::with(json!({"kind": kind}), [reply]).await
    }

    pub async fn with(mut settings: Value, replies: impl IntoIterator<Item = Reply>) -> Self {
        let server = ModelServer::sequence(replies).await;
        settings["base_url"] = server.base_url().into();
        Self { server, providers: providers(json!({"p": settings}), &[("KEY", "sk-very-secret")]).unwrap() }
    }

    pub async fn ask(&self) -> Result<Completion, ModelError> {
        complete(&self.providers, &request([Message::user("hi")])).await
    }

    /// The body that the strict server accepted.
    pub async fn sent(&self, request: &ModelRequest) -> Value {
        complete(&self.providers, request).await.unwrap();
        let received = self.server.requests().pop().unwrap();
        assert_eq!(received.raw, self.providers.body(request).unwrap());
        received.body.clone()
    }
}

/// Also checks that the deltas add up to the completion.
pub async fn complete(providers: &Providers, request: &ModelRequest) -> Result<Completion, ModelError> {
    let (_, model) = providers.resolve(&request.model.name).unwrap();
    let (mut text, mut reasoning) = (String::new(), String::new());
    let mut on_delta = |channel, delta: &str| match channel {
        Channel::Text => text.push_str(delta),
        Channel::Reasoning => reasoning.push_str(delta),
    };
    let completion = model.complete(request, &mut on_delta).await?;
    assert_eq!((&text, &reasoning), (&completion.message.text, &completion.message.reasoning));
    Ok(completion)
}

pub fn request(messages: impl IntoIterator<Item = Message>) -> ModelRequest {
    let echo = ToolSpec::new("echo", "Echoes.", json!({"type": "object"}));
    ModelRequest {
        model: ModelChoice { name: "p/m".into(), ..ModelChoice::default() },
        instructions: "Be brief.".into(),
        tools: [echo].into(),
        messages: messages.into_iter().map(Arc::new).collect(),
    }
}

/// The request that follows a reply to "hi".
pub fn after(said: &Assistant) -> ModelRequest {
    let results = said.calls.iter().map(|call| Message::Tool(ToolResult::text(&call.id, "ok")));
    request([Message::user("hi"), Message::Assistant(said.clone())].into_iter().chain(results))
}

pub fn call(id: &str, name: &str, arguments: &str) -> ToolCall {
    ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() }
}

pub fn said(text: &str, calls: impl IntoIterator<Item = ToolCall>) -> Assistant {
    Assistant { text: text.into(), calls: calls.into_iter().collect(), ..Assistant::default() }
}

#[track_caller]
pub fn assert_fails(result: Result<Completion, ModelError>, kind: ModelErrorKind, words: &str) {
    let error = result.expect_err(words);
    assert!(
        error.kind == kind && error.message.contains(words),
        "expected {kind:?} {words:?}, got {error:?}"
    );
}
