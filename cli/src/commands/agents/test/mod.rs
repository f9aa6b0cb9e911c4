//! `longrun agents test`. Each case is a real run, in a Longrun of its own whose tools are stubs.

mod answer;
mod desk;
mod expect;
mod script;
mod stubs;
mod suite;
mod trial;

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

pub(super) use self::suite::Suite;
use crate::commands::{Exit, Failure, Outcome, Session, signals::Signals};

#[derive(Args)]
pub(in crate::commands) struct Test {
    /// Files of cases, such as teller.test.yaml
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only the cases whose name contains this
    #[arg(long, value_name = "TEXT")]
    case: Option<String>,
}

impl Test {
    pub(super) async fn execute(self, session: &Session) -> Outcome {
        let suites = self.files.iter().map(|path| Suite::read(path)).collect::<Result<Vec<_>, _>>()?;
        let mut signals = Signals::install(Exit::Left)?;
        let (mut passed, mut failed) = (0, 0);
        // The exit status is the verdict, so a reader that has left must not end this early.
        let tolerate =
            |printed: Outcome<()>| printed.or_else(|it| if it.is_closed_pipe() { Ok(()) } else { Err(it) });
        for suite in &suites {
            let file = suite.path.display().to_string();
            for case in
                suite.cases.iter().filter(|case| case.name.contains(self.case.as_deref().unwrap_or("")))
            {
                let problems = tokio::select! {
                    problems = trial::run(&session.config, suite, case) => problems?,
                    signal = signals.first() => return Ok(Exit::Left(signal)),
                };
                *(if problems.is_empty() { &mut passed } else { &mut failed }) += 1;
                let result = json!({ "file": file, "case": case.name, "passed": problems.is_empty(), "problems": problems });
                tolerate(session.out.show(&result, || {
                    let verdict = if problems.is_empty() { "ok    " } else { "FAILED" };
                    let lines: String = problems.iter().map(|problem| format!("\n{problem}")).collect();
                    format!("{verdict} {file}: {}{}", case.name, lines.replace('\n', "\n         "))
                }))?;
            }
        }
        if passed + failed == 0 {
            return Err(Failure::usage("--case: no case has that in its name"));
        }
        if !session.out.json {
            tolerate(session.out.answer(&format!("{passed} passed, {failed} failed")))?;
        }
        Ok(if failed == 0 { Exit::Done } else { Exit::Failed })
    }
}
