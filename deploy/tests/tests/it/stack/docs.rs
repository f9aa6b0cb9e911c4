//! Reads the operators' pages, so that tests run what those say.

use std::collections::BTreeSet;

use longrun_testkit::services::TestDatabase;

use super::{finish, program, read, succeed};
use crate::support::longrun;

pub const PAGES: [&str; 3] = ["docs/compose.md", "docs/backup.md", "docs/runbook.md"];

fn heading(line: &str) -> Option<&str> {
    line.strip_prefix("##").map(|rest| rest.trim_start_matches('#').trim())
}

pub fn headings(page: &str) -> Vec<String> {
    read(page).lines().filter_map(heading).map(str::to_owned).collect()
}

/// From a heading to the next of any level.
pub fn section(page: &str, title: &str) -> String {
    let page_text = read(page);
    let mut lines = page_text.lines().skip_while(|line| heading(line) != Some(title));
    assert!(lines.next().is_some(), "{page} has no section {title}");
    lines.take_while(|line| heading(line).is_none()).collect::<Vec<_>>().join("\n")
}

/// The blocks of code in a section.
#[track_caller]
pub fn blocks<const N: usize>(page: &str, title: &str) -> [String; N] {
    let section = section(page, title);
    let blocks =
        section.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1.into());
    Vec::from_iter(blocks).try_into().unwrap_or_else(|_| panic!("{title} has not {N} blocks of code"))
}

/// What follows each `longrun` that begins a line of code or a span of it.
fn commands(page: &str) -> Vec<String> {
    let page = read(page).replace("```", "`").replace("docker compose run --rm cli", "longrun");
    let lines = page.split('`').skip(1).step_by(2).flat_map(str::lines);
    let commands = lines.filter_map(|line| line.trim().strip_prefix("longrun ")?.split(['#', '|']).next());
    commands.map(str::to_owned).collect()
}

#[tokio::test]
async fn every_command_flag_and_value_in_the_pages_is_understood() {
    // With `--help` at the end, all before it is parsed and nothing is done.
    let is_understood = async |command: &str| {
        let script = format!(r#""$0" {} --help"#, command.replace("TIME", "2026-03-01T09:00:00Z"));
        finish(program("sh").args(["-c", &script]).arg(longrun())).await.status.success()
    };
    for mistake in ["runs revive", "runs list --state queued", "runs retry --stop-reason bad_luck"] {
        assert!(!is_understood(mistake).await, "{mistake}");
    }
    let commands = BTreeSet::from_iter(PAGES.into_iter().flat_map(commands));
    assert!(commands.len() > 30, "only these were found: {commands:?}");
    for command in commands {
        assert!(is_understood(&command).await, "longrun {command}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn postgres_takes_the_sql_of_the_runbook() {
    let (database, entry) = (TestDatabase::create().await, "LongrunCommitsSlow");
    succeed(program(longrun()).args(["migrate", "--database-url", &database.url()])).await;
    let [transactions, vacuum] = blocks("docs/runbook.md", entry);
    let psql = async |sql: &str| succeed(program("psql").args(["-XAtc", sql, &database.url()])).await;
    assert!(psql(&transactions).await.contains("|psql|"), "its own transaction is listed");
    assert_eq!(psql(&vacuum).await, "VACUUM");
}
