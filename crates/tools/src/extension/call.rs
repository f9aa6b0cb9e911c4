//! One tool or node of an extension.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use longrun_core::{invalid::Invalid, prompt::ToolSpec};
use longrun_engine::tool::{Invocation, Tool, ToolError, ToolOutput};
use longrun_proto::v1::{self, call_tool_response, node_result::Outcome, run_node_response};
use longrun_wire::{read, write};
use tokio::time::{Instant, timeout};

use super::{
    connection::Encoded, declared::Callable, failure::Failure, json, link::Link, moment, reply::Reply,
};

/// How long a handler has to return after its result, before it is cancelled.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Kind {
    Tool,
    Node,
}

pub struct RemoteCall {
    pub kind: Kind,
    pub declared: Callable,
    pub link: Arc<Link>,
}

enum Item {
    Event(v1::CustomEvent),
    Result(Result<ToolOutput, Invalid>),
    /// Of a later release.
    Unknown,
}

#[async_trait]
impl Tool for RemoteCall {
    fn spec(&self) -> &ToolSpec {
        &self.declared.spec
    }

    fn idempotent(&self) -> bool {
        self.declared.idempotent
    }

    fn timeout(&self) -> Duration {
        self.declared.timeout.unwrap_or(self.link.settings.timeout)
    }

    async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError> {
        let name = &self.link.name;
        match self.make(&call).await {
            Ok(output) => Ok(output),
            Err(Failure::Raised(why)) => Ok(ToolOutput::error(format!("The call failed with {why}"))),
            Err(Failure::Down(why) | Failure::Refused(why)) => {
                Err(ToolError::NotSent(format!("extension `{name}` did not take the call: {why}")))
            }
            Err(Failure::Broken(why) | Failure::Unanswered(why)) => {
                Err(ToolError::UnknownOutcome(format!("extension `{name}` did not answer the call: {why}")))
            }
        }
    }
}

impl RemoteCall {
    async fn make(&self, call: &Invocation) -> Result<ToolOutput, Failure> {
        let deadline = Instant::now() + call.timeout;
        let request = &self.request(call)?.traced(call.trace_headers());
        // Gives up well before the engine does, which would take a call that never left for an unknown one.
        let patience = self.link.settings.connect_timeout.min(call.timeout / 2);
        let sent =
            self.link.request(patience, |connection| async move { connection.send(request, deadline).await });
        let mut reply = sent.await?;
        let mut has_warned = false;
        let output = loop {
            match self.next(&mut reply).await? {
                Some(Item::Event(event)) => {
                    let data =
                        json::value("data_json", &event.data_json).map_err(|invalid| invalid.to_string());
                    // Not worth cancelling a call that may be halfway through its effect.
                    if let Err(mut problem) = data.and_then(|data| call.emit(event.name, data))
                        && !std::mem::replace(&mut has_warned, true)
                    {
                        call.run.secrets.strike(&mut problem);
                        let (extension, name) = (&self.link.name, &self.declared.spec.name);
                        tracing::warn!(extension, name, "a custom event was dropped: {problem}");
                    }
                }
                Some(Item::Unknown) => {}
                Some(Item::Result(output)) => break output,
                None => return Ok(ToolOutput::error("The call was made, but it ended without a result.")),
            }
        };
        let grace = GRACE.min(deadline.saturating_duration_since(Instant::now()) / 2);
        drop(timeout(grace, self.next(&mut reply)).await);
        let unusable =
            |invalid| ToolOutput::error(format!("The call was made, but its result is unusable: {invalid}."));
        Ok(output.unwrap_or_else(unusable))
    }

    fn request(&self, call: &Invocation) -> Result<Encoded, Failure> {
        let (name, call_key, scope) = (self.declared.spec.name.clone(), call.key.clone(), call.scope.clone());
        let (arguments_json, state_json) = (json::text(&call.arguments), json::text(&call.state));
        let run = Some(moment::run(&call.run));
        match self.kind {
            Kind::Tool => Encoded::new(
                "CallTool",
                &v1::CallToolRequest { name, arguments_json, call_key, run, scope, state_json },
            ),
            Kind::Node => {
                let messages = call.history.iter().map(|message| write::message(message)).collect();
                let request =
                    v1::RunNodeRequest { name, arguments_json, call_key, run, scope, state_json, messages };
                Encoded::new("RunNode", &request)
            }
        }
    }

    async fn next(&self, reply: &mut Reply) -> Result<Option<Item>, Failure> {
        Ok(match self.kind {
            Kind::Tool => reply.next().await?.map(|item: v1::CallToolResponse| match item.kind {
                Some(call_tool_response::Kind::Event(event)) => Item::Event(event),
                Some(call_tool_response::Kind::Result(result)) => Item::Result(tool_output(result)),
                None => Item::Unknown,
            }),
            Kind::Node => reply.next().await?.map(|item: v1::RunNodeResponse| match item.kind {
                Some(run_node_response::Kind::Event(event)) => Item::Event(event),
                Some(run_node_response::Kind::Result(result)) => Item::Result(node_output(result)),
                None => Item::Unknown,
            }),
        })
    }
}

fn tool_output(result: v1::ToolResult) -> Result<ToolOutput, Invalid> {
    Ok(ToolOutput {
        content: read::content("content", result.content)?,
        is_error: result.is_error,
        writes: json::object("writes_json", &result.writes_json)?,
        files: None,
    })
}

fn node_output(result: v1::NodeResult) -> Result<ToolOutput, Invalid> {
    let output = match result.outcome {
        Some(Outcome::Error(error)) => ToolOutput::error(error),
        Some(Outcome::ValueJson(text)) => ToolOutput::text(json::value("value_json", &text)?.to_string()),
        None => ToolOutput::text("null"),
    };
    Ok(ToolOutput { writes: json::object("writes_json", &result.writes_json)?, ..output })
}
