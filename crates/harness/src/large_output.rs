//! Keeps a large result whole in the object store, and shows the model its two ends and a handle.

use std::sync::Arc;

use async_trait::async_trait;
use longrun_blobs::{BlobError, Handle, Page};
use longrun_core::{message::content_text, prompt::ToolSpec};
use longrun_engine::{
    Program,
    kit::Kit,
    plugin::{Failure, Host, Plugin},
    rail::{Decision, Moment, Point, Rail, Rewrite, Subject},
    tool::{Invocation, RunInfo, Tool, ToolError, ToolOutput},
};
use serde_json::{Value, json};

use crate::priority;

/// The service, an `Option<Arc<dyn Outputs>>`.
pub const BLOBS: &str = "blobs";
pub const TOOL: &str = "read_output";
const NAME: &str = "large_output";
const NO_STORE: &str = "the plugin `large_output` needs an object store; set `blob_url` in longrun.yaml, or \
    `plugins: { large_output: false }` in the agent";

/// Where large outputs are kept, for as long as the thread of their run is.
#[async_trait]
pub trait Outputs: Send + Sync {
    async fn put(&self, run: &RunInfo, text: String) -> Result<Handle, BlobError>;

    async fn read(&self, run: &RunInfo, handle: &Handle, offset: u64, bytes: u64) -> Result<Page, BlobError>;
}

pub struct LargeOutputs;

#[async_trait]
impl Plugin for LargeOutputs {
    fn name(&self) -> &str {
        NAME
    }

    fn needs(&self) -> &[&str] {
        &[BLOBS]
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        let blobs = host.service::<Option<Arc<dyn Outputs>>>(BLOBS)?;
        host.catalog.add_ability(move |kit: &mut Kit, _: &Program| {
            let Some(settings) = &kit.agent.abilities.large_output else { return Ok(()) };
            let properties =
                json!({ "handle": { "type": "string" }, "offset": { "type": "integer", "minimum": 0 } });
            let description = "Reads on in a result that was too long to show, from an offset in bytes.";
            let archive = Archive {
                blobs: Option::clone(&blobs).ok_or(NO_STORE)?,
                max_bytes: settings.max_bytes,
                spec: crate::spec(TOOL, description, properties, &["handle"]),
            };
            kit.add_rail(archive.clone());
            kit.add_tool(archive);
            Ok(())
        });
        Ok(())
    }
}

#[derive(Clone)]
struct Archive {
    blobs: Arc<dyn Outputs>,
    max_bytes: usize,
    spec: ToolSpec,
}

#[async_trait]
impl Rail for Archive {
    fn name(&self) -> &str {
        NAME
    }

    fn points(&self) -> &[Point] {
        &[Point::AfterToolCall]
    }

    fn priority(&self) -> i32 {
        priority::LAST
    }

    fn screens_results(&self) -> bool {
        false
    }

    async fn on(&self, moment: &Moment<'_>) -> Result<Decision, Failure> {
        let Subject::Result(call, result) = moment.subject else { return Ok(Decision::Proceed) };
        let text = content_text(&result.content);
        // A skill with its middle left out would be followed wrongly.
        if text.len() <= self.max_bytes || call.name == TOOL || call.name == crate::skills::TOOL {
            return Ok(Decision::Proceed);
        }
        let (size, head) = (text.len(), text[..text.floor_char_boundary(self.max_bytes / 2)].to_owned());
        let tail = text[text.ceil_char_boundary(size - self.max_bytes / 4)..].to_owned();
        let handle = match self.blobs.put(moment.run, text).await {
            Ok(handle) => handle,
            // The call has been made, and its result must not be lost.
            Err(error) => {
                tracing::warn!(%error, "a large output stays in the log");
                return Ok(Decision::Proceed);
            }
        };
        let (offset, omitted) = (head.len(), size - head.len() - tail.len());
        let arguments = json!({ "handle": handle.to_string(), "offset": offset });
        Ok(Decision::All(vec![
            Decision::Emit(
                NAME.into(),
                json!({ "call_id": call.id, "handle": handle.to_string(), "bytes": size }),
            ),
            Decision::Rewrite(Rewrite::Text(format!(
                "{head}\n[… {omitted} of {size} bytes left out. Read them with {TOOL} {arguments} …]\n{tail}"
            ))),
        ]))
    }
}

#[async_trait]
impl Tool for Archive {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn idempotent(&self) -> bool {
        true
    }

    async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError> {
        let handle = match call
            .arguments
            .get("handle")
            .and_then(Value::as_str)
            .unwrap_or_default()
            .parse::<Handle>()
        {
            Ok(handle) => handle,
            Err(invalid) => return Ok(ToolOutput::error(invalid.problem)),
        };
        let offset = call.arguments.get("offset").and_then(Value::as_f64).unwrap_or(0.0) as u64;
        match self.blobs.read(&call.run, &handle, offset, self.max_bytes as u64).await {
            Ok(Page { text, range, size }) if range.end < size => Ok(ToolOutput::text(format!(
                "{text}\n[… Of {size} bytes, the next are at offset {}.]",
                range.end
            ))),
            Ok(Page { text, size, .. }) => {
                Ok(ToolOutput::text(format!("{text}\n[That is the end, at {size} bytes.]")))
            }
            Err(error @ BlobError::NotFound) => Ok(ToolOutput::error(error.to_string())),
            // The cause names the operator's addresses, which the model has no business knowing.
            Err(error) => {
                tracing::warn!(%error, "a large output cannot be read");
                Err(ToolError::UnknownOutcome("the object store does not answer".into()))
            }
        }
    }
}
