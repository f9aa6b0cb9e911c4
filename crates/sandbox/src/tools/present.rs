//! `present_files`: marks files as artifacts. It needs only their manifest, and so no sandbox.

use std::sync::Arc;

use async_trait::async_trait;
use longrun_core::{
    files::{FilePath, Item, Tree, WORKSPACE},
    invalid::quote,
    prompt::ToolSpec,
};
use longrun_engine::{
    files::{FileError, FileStore},
    tool::{Invocation, Tool, ToolError, ToolOutput},
};
use serde_json::{Value, json};

pub(super) const TOOL: &str = "present_files";

pub(super) struct PresentFiles {
    pub spec: ToolSpec,
    pub store: Arc<dyn FileStore>,
}

#[async_trait]
impl Tool for PresentFiles {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn idempotent(&self) -> bool {
        true
    }

    fn uses_files(&self) -> bool {
        true
    }

    async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError> {
        let tree = match self.store.tree(&call.run, &call.files.unwrap_or_default()).await {
            Ok(tree) => tree,
            Err(FileError::Refused(why)) => {
                return Ok(ToolOutput::error(format!("Nothing was presented: {why}.")));
            }
            Err(error) => return Err(ToolError::UnknownOutcome(error.to_string())),
        };
        let asked = call.arguments.get("paths").and_then(Value::as_array).into_iter().flatten();
        Ok(
            match asked.filter_map(Value::as_str).map(|path| find(&tree, path)).collect::<Result<Vec<_>, _>>()
            {
                Ok(paths) => ToolOutput::text(format!("The user can now download {}.", paths.join(", ")))
                    .writing("artifacts", json!(paths)),
                Err(why) => ToolOutput::error(format!("Nothing was presented: {why}.")),
            },
        )
    }
}

fn find(tree: &Tree, asked: &str) -> Result<String, String> {
    let start = if asked.starts_with('/') { "" } else { WORKSPACE };
    let mut parts = Vec::new();
    for part in start.split('/').chain(asked.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    let path = format!("/{}", parts.join("/")).parse::<FilePath>().map_err(|invalid| invalid.problem)?;
    let problem = match tree.get(&path) {
        Some(Item::File { .. }) => return Ok(path.to_string()),
        Some(Item::Folder { .. }) => "is a folder; present its files, or an archive of it",
        Some(Item::Link { .. }) => "is a link; present the file itself",
        None => "does not exist, or is ignored",
    };
    Err(format!("{} {problem}", quote(path.as_str())))
}
