//! `longrun agents check`.

use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;

use super::test::Suite;
use crate::{
    AgentFile, Config, FileError, Longrun, SkillFolder,
    commands::{Exit, Outcome, Session, output::note},
};

/// Reports the first mistake of each file. It opens none of the configured stores.
pub(super) async fn execute(session: &Session, paths: &[PathBuf]) -> Outcome {
    let scratch = TempDir::new()?;
    // What a server's workers have is not known here.
    let node = match session.is_embedded() {
        true => Some(Longrun::builder().config(session.config.scratch(scratch.path())).open().await?),
        false => None,
    };
    let results: Vec<_> = paths.iter().map(|path| (path.display(), check(path, node.as_ref()))).collect();
    if let Some(node) = node {
        node.shutdown().await;
    }
    for (path, result) in &results {
        let problem = result.as_ref().err().map(FileError::to_string);
        let printed = match problem {
            Some(problem) if !session.out.json => {
                note(format!("error: {problem}"));
                Ok(())
            }
            _ => session
                .out
                .show(&json!({ "file": path.to_string(), "error": problem }), || format!("{path} ok")),
        };
        printed.or_else(|failure| if failure.is_closed_pipe() { Ok(()) } else { Err(failure) })?;
    }
    Ok(if results.iter().all(|(_, result)| result.is_ok()) { Exit::Done } else { Exit::Usage })
}

fn check(path: &Path, node: Option<&Longrun>) -> Result<(), FileError> {
    // Whoever writes `*.yaml` names these too.
    match path.file_stem().and_then(|stem| stem.to_str()) {
        Some("longrun") if AgentFile::read(path).is_err() => return Config::read(path).map(drop),
        Some(stem) if stem.ends_with(".test") => return Suite::read(path).map(drop),
        _ => {}
    }
    let files = AgentFile::read_with_references(path)?;
    SkillFolder::read_beside(&files)?;
    node.map_or(Ok(()), |node| files.iter().try_for_each(|file| node.check(file)))
}
