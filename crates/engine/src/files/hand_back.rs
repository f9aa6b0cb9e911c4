//! Taking the files that a child has changed into its parent's.

use std::{fmt::Write, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use longrun_core::{
    files::{self, HandBack, Manifest, Merge, Revision},
    message::Part,
};

use super::{FileError, FileStore, NO_STORE, Recorded, hold_written, quota};
use crate::{
    kit::Kit,
    tool::{RunInfo, ToolOutput},
};

const PATIENCE: Duration = Duration::from_secs(120);
/// Paths that the model is told of, in each list.
const LISTED: usize = 30;

/// Adds the change, and a word about it, to the child's answer.
pub(crate) async fn take_back(
    store: Option<&dyn FileStore>,
    kit: &Kit,
    run: &RunInfo,
    present: &Manifest,
    returned: &HandBack,
    mut answer: ToolOutput,
) -> ToolOutput {
    let take = || async {
        if kit.agent.definition.sandbox.is_read_only() {
            return Err(FileError::Refused("this agent's files are read-only".into()));
        }
        take(store.ok_or_else(|| FileError::Refused(NO_STORE.into()))?, kit, run, present, returned).await
    };
    let backoff = ExponentialBuilder::new().without_max_times().with_total_delay(Some(PATIENCE));
    let told = match take.retry(backoff).when(|error| *error == FileError::Unavailable).await {
        Ok((told, recorded)) => {
            answer.files = recorded.map(Box::new);
            told
        }
        Err(error) => format!("[The subagent's files were not taken: {error}.]"),
    };
    answer.content.extend((!told.is_empty()).then_some(Part::Text(told)));
    answer
}

async fn take(
    store: &dyn FileStore,
    kit: &Kit,
    run: &RunInfo,
    present: &Manifest,
    HandBack { given, left }: &HandBack,
) -> Result<(String, Option<Recorded>), FileError> {
    let (base, ours, theirs) =
        futures::try_join!(store.tree(run, given), store.tree(run, present), store.tree(run, left))?;
    let merge = files::merge(&base, &ours, &theirs);
    let told = describe(&merge);
    if merge.changes.is_empty() {
        return Ok((told, None));
    }
    quota::check(kit.quota, &ours, &merge.changes)?;
    hold_written(store, run, &files::handles(merge.changes.values().flatten())).await?;
    Ok((told, Some(store.record(run, present, merge.changes, Revision::generate()).await?)))
}

fn describe(Merge { changes, conflicts }: &Merge) -> String {
    let mut text = String::new();
    let mut list = |heading, lines: Vec<String>| {
        if !lines.is_empty() {
            let more = lines.len().saturating_sub(LISTED);
            let more = if more > 0 { format!(", and {more} more") } else { String::new() };
            let _ = writeln!(text, "[{heading}: {}{more}]", lines[..lines.len().min(LISTED)].join(", "));
        }
    };
    let files = changes.iter().filter(|(_, item)| !item.as_ref().is_some_and(files::Item::is_folder));
    let changed =
        files.map(|(path, item)| format!("{path}{}", if item.is_some() { "" } else { " (removed)" }));
    list("The subagent changed", changed.collect());
    let conflicts = conflicts.iter().map(|(path, aside)| match aside {
        Some(aside) => format!("{path} (its version is {aside})"),
        None => path.to_string(),
    });
    list("Not taken, because they have changed here too", conflicts.collect());
    text.trim_end().to_owned()
}
