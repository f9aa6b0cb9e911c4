//! The lines that tell what a run is doing between its words.

use std::collections::{BTreeSet, HashMap};

use longrun_proto::{
    json,
    v1::{
        MessageSource, RequestKind, ToolCall,
        event::{Custom, Kind},
    },
};

use super::{
    clean::{self, brief},
    describe, transcript,
};

pub const BOLD: &str = "1";
pub const DIM: &str = "2";
pub const YELLOW: &str = "33";
pub const CYAN: &str = "36";
pub const RED: &str = "31";

type Line = (&'static str, String);

#[derive(Default)]
pub struct Progress {
    /// The tools of the calls that have no result yet, by who makes them and their id.
    tools: HashMap<(String, String), String>,
}

impl Progress {
    /// `who` is the node or the child, or empty for the agent itself.
    pub fn lines(&mut self, who: &str, kind: &Kind) -> Vec<Line> {
        let mut lines = Vec::new();
        match kind {
            Kind::ModelReplied(reply) => {
                let said = reply.message.clone().unwrap_or_default();
                lines
                    .extend((!who.is_empty() && !said.text().is_empty()).then(|| (DIM, brief(&said.text()))));
                lines.extend(said.tool_calls.iter().map(|call| self.call(who, call)));
            }
            Kind::CallPlanned(call) => lines.push(self.call(who, call)),
            Kind::ToolFinished(finished) => {
                let result = finished.message.clone().unwrap_or_default();
                let tool = self
                    .tools
                    .remove(&(who.into(), result.tool_call_id.clone()))
                    .unwrap_or_else(|| "tool".into());
                let (style, verdict) = if result.is_error { (RED, " failed") } else { (DIM, "") };
                lines.push((style, format!("← {tool}{verdict}: {}", brief(&transcript::content(&result)))));
            }
            Kind::Custom(custom)
                if custom.name == "output"
                    && let Some(text) = output(custom) =>
            {
                lines.extend(text.lines().map(|line| (DIM, format!("  {}", clean::line(line)))));
            }
            kind => lines.extend(aside(kind).map(|(style, text)| (style, format!("[{text}]")))),
        }
        lines
            .into_iter()
            .map(|(style, text)| (style, if who.is_empty() { text } else { format!("  {who} │ {text}") }))
            .collect()
    }

    /// The tools that have been asked for and have given no result, each once.
    pub fn open_calls(&self) -> Vec<&str> {
        self.tools.values().map(String::as_str).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn call(&mut self, who: &str, call: &ToolCall) -> Line {
        self.tools.insert((who.into(), call.id.clone()), call.name.clone());
        (CYAN, format!("→ {} {}", call.name, brief(&call.arguments)))
    }
}

/// What a command has written lately.
fn output(custom: &Custom) -> Option<String> {
    Some(json::from_value(custom.data.clone()?).ok()?.get("text")?.as_str()?.to_owned())
}

fn aside(kind: &Kind) -> Option<Line> {
    Some(match kind {
        Kind::ModelFailed(failed) => (YELLOW, format!("the model call failed: {}", brief(&failed.error))),
        Kind::ReplyRevised(revised) if revised.text.is_none() => (YELLOW, "the reply was withdrawn".into()),
        Kind::MessageAdded(added) if added.source() != MessageSource::Input => {
            let message = added.message.as_ref()?;
            (
                DIM,
                format!(
                    "{}: {}",
                    transcript::speaker(message, added.source()),
                    brief(&transcript::content(message))
                ),
            )
        }
        Kind::RequestOpened(request) if request.kind() == RequestKind::Timer => {
            (DIM, format!("sleeping until {}", describe::time(request.expire_time)))
        }
        Kind::Compacted(compacted) => (DIM, format!("compacted {} messages", compacted.replaced)),
        Kind::FilesChanged(changed) => (DIM, format!("files: {}", transcript::files(changed))),
        Kind::Custom(custom) => (DIM, format!("{} {}", custom.name, transcript::value(&custom.data))),
        _ => return None,
    })
}
