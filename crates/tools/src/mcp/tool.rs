//! One tool of an MCP server.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use longrun_core::{JsonObject, prompt::ToolSpec};
use longrun_engine::tool::{Invocation, Tool, ToolError, ToolOutput};
use rmcp::{
    Peer, RoleClient,
    model::{self, CallToolRequestParams},
};
use serde_json::Value;

use super::{failure::Failure, link::Link, output, server::MAX_PAGES};

const CALL_KEY: &str = "longrun/call-key";
const RUN_ID: &str = "longrun/run-id";

/// All that Longrun takes from a server's listing of a tool.
#[derive(Clone, PartialEq)]
pub struct Declared {
    pub spec: ToolSpec,
    idempotent: bool,
}

pub struct McpTool {
    pub declared: Declared,
    pub link: Arc<Link>,
}

impl From<model::Tool> for Declared {
    fn from(tool: model::Tool) -> Self {
        let hints = tool.annotations.unwrap_or_default();
        let spec = ToolSpec::new(
            tool.name.into_owned(),
            tool.description.map(String::from).or(tool.title).unwrap_or_default(),
            Value::Object(Arc::unwrap_or_clone(tool.input_schema)),
        );
        Self { spec, idempotent: hints.read_only_hint == Some(true) || hints.idempotent_hint == Some(true) }
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.declared.spec
    }

    fn idempotent(&self) -> bool {
        self.declared.idempotent
    }

    fn timeout(&self) -> Duration {
        self.link.route.settings.timeout
    }

    async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError> {
        let server = &self.link.route.name;
        let not_sent =
            |why| ToolError::NotSent(format!("MCP server `{server}` did not take the call: {why}"));
        let is_personal = !self.link.route.settings.run_headers.is_empty();
        let own = is_personal.then(|| self.link.for_run(&call.run.secrets)).transpose().map_err(not_sent)?;
        if call.has_bound_secrets {
            self.link.entrust();
        }
        let meta = [(CALL_KEY, call.key.clone()), (RUN_ID, call.run.id.to_string())];
        let meta: JsonObject = meta
            .into_iter()
            .chain(call.trace_headers())
            .map(|(key, value)| (key.to_owned(), value.into()))
            .collect();
        let mut params = CallToolRequestParams::new(self.spec().name.clone()).with_arguments(call.arguments);
        params.meta = Some(meta.into());
        let params = &params;
        // rmcp repeats such arguments as headers only for a tool that it has seen listed in the same session.
        let lists_first = is_personal && self.spec().parameters.to_string().contains("x-mcp-header");
        let send = |peer: Peer<RoleClient>| async move {
            if lists_first {
                drop(peer.list_all_tools_with_max_pages(MAX_PAGES).await);
            }
            // Unlike `call_tool`, this never sends a second request. When dropped it sends the cancellation.
            peer.call_tool_once(params.clone()).await
        };
        let answer = own.as_ref().unwrap_or(&self.link).request(send).await;
        answer.map(output::of).map_err(|failure| match failure {
            Failure::Disconnected(why) | Failure::Refused(why) => not_sent(why),
            Failure::Unanswered(why) => {
                ToolError::UnknownOutcome(format!("MCP server `{server}` did not answer the call: {why}"))
            }
        })
    }
}
