//! Tools that need no server.

mod calculate;
mod echo;
mod expression;
mod number;

use std::sync::Arc;

use longrun_core::prompt::ToolSpec;
use longrun_engine::tool::{Invocation, Tool, ToolOutput};
use serde_json::{Value, json};

/// `echo` and `calculate`.
pub fn builtins() -> Vec<Arc<dyn Tool>> {
    vec![Arc::new(echo::Echo::new()), Arc::new(calculate::Calculate::new())]
}

/// The spec of a tool that takes one string.
fn spec(name: &str, description: &str, argument: &str) -> ToolSpec {
    let parameters =
        json!({ "type": "object", "properties": { argument: { "type": "string" } }, "required": [argument] });
    ToolSpec::new(name, description, parameters)
}

fn take_string(mut call: Invocation, argument: &str) -> Result<String, ToolOutput> {
    match call.arguments.get_mut(argument).map(Value::take) {
        Some(Value::String(text)) => Ok(text),
        _ => Err(ToolOutput::error(format!("give `{argument}` as a string"))),
    }
}
