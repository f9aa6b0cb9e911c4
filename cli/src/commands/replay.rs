//! Recordings: made from a thread, and played when an agent file is run with no model to call.

use std::{collections::HashMap, path::Path};

use futures::TryStreamExt;
use longrun_core::{
    invalid::quote,
    message::{Assistant, Finish, Message, Part, ToolCall, ToolResult, Usage},
};
use longrun_models::{Recorded, Recording, Replay};
use longrun_proto::v1::{
    self, CreateRunRequest, FinishReason, ListEventsRequest, ListMessagesRequest, Role, event, input, part,
};

use super::{Failure, Outcome, output::note};
use crate::{Builder, Client, Config, FileError, node::configured_providers};

const NO_MODEL: &str = "No model is configured: set OPENAI_API_KEY, ANTHROPIC_API_KEY or DEEPSEEK_API_KEY, \
    or OPENAI_BASE_URL for a server of your own.";

/// Makes `default` the recording beside the agent's file, if it means nothing else.
pub(super) fn unless_configured(
    builder: Builder,
    config: &Config,
    agent: &Path,
    request: &CreateRunRequest,
) -> Outcome<Builder> {
    if config.default_model.is_some() || configured_providers(config)?.has_default() {
        return Ok(builder);
    }
    let path = agent.with_extension("recording.json");
    if !path.exists() {
        return Err(Failure::usage(NO_MODEL));
    }
    let recording = Recording::load(&path).map_err(|problem| FileError::new(&path, None, problem))?;
    let recorded = recording.first_question().unwrap_or_default();
    if let Some(input::Kind::Text(asked)) = request.input.as_ref().and_then(|input| input.kind.as_ref())
        && !answers(&recording, asked)
    {
        return Err(Failure::usage(format!(
            "{NO_MODEL}\nThe recording {} has no answer to {}. It answers:\n{recorded}",
            path.display(),
            quote(asked),
        )));
    }
    note(format!(
        "{NO_MODEL}\nReplaying the model's recorded replies from {}; the tools are real.",
        path.display()
    ));
    Ok(builder.model("replay", Replay::new(recording)).default_model("replay/recording"))
}

fn answers(recording: &Recording, asked: &str) -> bool {
    recording.messages.iter().any(|recorded| match &recorded.message {
        Message::User(parts) => longrun_core::message::content_text(parts).trim() == asked.trim(),
        _ => false,
    })
}

/// The conversation as it stands, so without what was rewound.
pub(super) async fn export(client: &Client, thread_id: String) -> Outcome<String> {
    let messages = ListMessagesRequest { thread_id: thread_id.clone(), page_size: 500, ..Default::default() };
    let messages: Vec<_> = client.list(messages).try_collect().await?;
    // Read second, so that it covers every message of a thread that is still growing.
    let mut events = client.list(ListEventsRequest { thread_id, page_size: 500, ..Default::default() });
    let mut replies = HashMap::new();
    while let Some(event) = events.try_next().await? {
        if let Some(event::Kind::ModelReplied(reply)) = event.kind {
            replies.insert(event.position, (finish(reply.finish_reason()), reply.usage.map(usage)));
        }
    }
    let recorded = super::output::revised(messages).into_iter().filter_map(|item| {
        let (finish, usage) = replies.remove(&item.position).unwrap_or_default();
        Some(Recorded { message: message(item.message?), finish, usage })
    });
    Ok(Recording::new(recorded).to_json())
}

/// Without images, which a replay does not look at.
fn message(message: v1::Message) -> Message {
    let (role, text) = (message.role(), message.text());
    let texts = message.content.into_iter().filter_map(|part| match part.kind? {
        part::Kind::Text(text) => Some(Part::Text(text)),
        part::Kind::Image(_) => None,
    });
    let v1::Message { reasoning, tool_calls, tool_call_id: call_id, is_error, partial, .. } = message;
    match role {
        Role::Unspecified | Role::User => Message::User(texts.collect()),
        Role::System => Message::System(text),
        Role::Tool => Message::Tool(ToolResult { call_id, content: texts.collect(), is_error }),
        Role::Assistant => {
            let call = |v1::ToolCall { id, name, arguments }| ToolCall { id, name, arguments };
            let calls = tool_calls.into_iter().map(call).collect();
            Message::Assistant(Assistant { text, reasoning, calls, opaque: None, partial })
        }
    }
}

fn finish(reason: FinishReason) -> Option<Finish> {
    match reason {
        FinishReason::Unspecified | FinishReason::Stop => None,
        FinishReason::Length => Some(Finish::Length),
        FinishReason::Refusal => Some(Finish::Refusal),
    }
}

fn usage(usage: v1::Usage) -> Usage {
    Usage {
        input: usage.input_tokens,
        output: usage.output_tokens,
        cache_read: usage.cache_read_tokens,
        cache_write: usage.cache_write_tokens,
        reasoning: usage.reasoning_tokens,
        cost: 0,
    }
}
