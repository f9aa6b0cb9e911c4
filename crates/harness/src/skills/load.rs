//! `load_skill`: a skill's instructions, or one of its files.

use std::{fmt::Write, sync::Arc};

use async_trait::async_trait;
use longrun_core::{
    invalid::quote,
    prompt::ToolSpec,
    skill::{MAIN_FILE, Skill},
    text,
};
use longrun_engine::tool::{Invocation, Tool, ToolError, ToolOutput};
use serde_json::{Value, json};

use super::{Pinned, Shelf, TOOL};

const PAGE_BYTES: usize = 32 * 1024;
const LISTED_FILES: usize = 100;

pub struct Loader {
    shelf: Arc<Shelf>,
    spec: ToolSpec,
}

impl Loader {
    pub fn new(shelf: Arc<Shelf>) -> Self {
        let properties = json!({
            "name": { "type": "string", "enum": Vec::from_iter(shelf.skills.keys()) },
            "file": { "type": "string", "description": "A path in the skill's folder, to read in place of its instructions." },
            "offset": { "type": "integer", "minimum": 0, "description": "In a long file, the byte to go on from." },
        });
        let description = "Loads a skill's instructions, or reads one of its files.";
        Self { spec: crate::spec(TOOL, description, properties, &["name"]), shelf }
    }

    async fn read(&self, pinned: &Pinned, path: &str, call: &Invocation) -> Result<ToolOutput, ToolError> {
        let skill = &*pinned.skill;
        let folder = format!("/skills/{}/", skill.name);
        let path = path.strip_prefix(&folder).unwrap_or(path).trim_start_matches("./");
        let Some(file) = skill.file(path) else {
            let known = files(skill).unwrap_or_else(|| "none".into());
            return Ok(ToolOutput::error(format!("The skill has no file {}. It has: {known}", quote(path))));
        };
        let content =
            pinned.read(&call.run, &[file.digest]).await.map_err(ToolError::UnknownOutcome)?.concat();
        let Some(text) = text::decode(&content).ok().filter(|text| !text.contains('\0')) else {
            let place =
                if self.shelf.is_mounted { format!(" Use it at {folder}{path}.") } else { String::new() };
            return Ok(ToolOutput::error(format!(
                "The file has {} bytes and is not text.{place}",
                file.size
            )));
        };
        let text = text.replace("\r\n", "\n");
        let offset = call.arguments.get("offset").and_then(Value::as_f64).unwrap_or(0.0) as usize;
        let (start, size) = (text.floor_char_boundary(offset), text.len());
        let end = text.floor_char_boundary(start + PAGE_BYTES);
        Ok(ToolOutput::text(match &text[start..end] {
            "" => format!("[That is the end, at {size} bytes.]"),
            page if end < size => format!("{page}\n[… Of {size} bytes, the next are at offset {end}.]"),
            page => page.to_owned(),
        }))
    }
}

#[async_trait]
impl Tool for Loader {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn idempotent(&self) -> bool {
        true
    }

    async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError> {
        let text = |name| call.arguments.get(name).and_then(Value::as_str).unwrap_or_default();
        let Some(pinned) = self.shelf.skills.get(text("name")) else {
            return Ok(ToolOutput::error("There is no such skill."));
        };
        let output = match text("file") {
            "" => ToolOutput::text(instructions(&self.shelf, &pinned.skill)),
            path => self.read(pinned, path, &call).await?,
        };
        Ok(output.writing("skill_context", pinned.reference()))
    }
}

/// What the model reads when a skill is loaded.
pub fn instructions(shelf: &Shelf, skill: &Skill) -> String {
    let Skill { name, body, .. } = skill;
    let mut text = format!("<skill name=\"{name}\">\n{body}\n</skill>");
    if let Some(files) = files(skill) {
        let _ = write!(text, "\nIts files, which {TOOL} reads with `file`: {files}");
    }
    if shelf.is_mounted {
        let _ = write!(text, "\nIts folder is /skills/{name}, which is read-only. Its paths start there.");
    }
    if let Some(rules) = &skill.allowed_tools {
        let _ = write!(text, "\nUntil you have answered, it allows {}.", super::allowed::describe(rules));
    }
    text
}

/// Those beside the instructions, if there are any.
fn files(skill: &Skill) -> Option<String> {
    let mut paths: Vec<_> =
        skill.files.iter().map(|it| &*it.path).filter(|path| *path != MAIN_FILE).collect();
    // What lies deep is mostly data, which the instructions do not name.
    paths.sort_by_key(|path| path.matches('/').count());
    let more = paths.len().saturating_sub(LISTED_FILES);
    paths.truncate(LISTED_FILES);
    let rest = if more > 0 { format!(" and {more} more") } else { String::new() };
    (!paths.is_empty()).then(|| paths.join(", ") + &rest)
}
