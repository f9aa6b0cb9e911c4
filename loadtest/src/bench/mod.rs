//! Benchmarks. The workload is agent3: a new thread, one user message, and three streamed calls to a
//! mock model, of which two ask for `echo` and the third gives 50 chunks of text.
//!
//! A run counts only if its client got exactly that text. Only seeding and the meters know SQL.

mod cases;
mod client;
mod cluster;
mod langgraph;
mod load;
mod meter;
mod model;
mod options;
mod plot;
mod report;
mod rig;
mod seed;
mod tally;

use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Builder;

use self::{
    cases::{agent3, fairness, in_flight, long_thread, overload, schedules, watchers, workspace},
    options::Common,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Measures throughput, latency, and what a run costs in CPU and storage.
    Agent3(With<agent3::Options>),
    /// Counts the runs of a tenant with a long queue that start ahead of another tenant's.
    Fairness(With<fairness::Options>),
    /// Measures the size of one thread of many turns, and the time of its last turns.
    LongThread(With<long_thread::Options>),
    /// Measures memory when idle, and with many watched runs inside a model call.
    InFlight(With<in_flight::Options>),
    /// Measures how late tokens reach many watchers of one run.
    Watchers(With<watchers::Options>),
    /// Admits runs past the queue's bound, with no worker, and checks how they are refused.
    Overload(With<overload::Options>),
    /// Measures how late schedules start their runs: very many at once, then a few every second.
    Schedules(With<schedules::Options>),
    /// Measures what an edit of one file adds to a run, in a workspace of many.
    Workspace(With<workspace::Options>),
}

#[derive(clap::Args)]
pub struct With<Case: clap::Args> {
    #[command(flatten)]
    case: Case,
    #[command(flatten)]
    common: Common,
}

/// Exits with 1 if anything failed, after the report.
pub fn main(command: Command) -> anyhow::Result<ExitCode> {
    // Every model call in flight is a connection, here and in the worker, which inherits the limit.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    match command {
        Command::Agent3(with) => with.execute(agent3::run),
        Command::Fairness(with) => with.execute(fairness::run),
        Command::LongThread(with) => with.execute(long_thread::run),
        Command::InFlight(with) => with.execute(in_flight::run),
        Command::Watchers(with) => with.execute(watchers::run),
        Command::Overload(with) => with.execute(overload::run),
        Command::Schedules(with) => with.execute(schedules::run),
        Command::Workspace(with) => with.execute(workspace::run),
    }
}

impl<Case: clap::Args> With<Case> {
    fn execute(
        self,
        run: impl AsyncFnOnce(Case, Common) -> anyhow::Result<serde_json::Value>,
    ) -> anyhow::Result<ExitCode> {
        let as_json = self.common.json;
        let runtime = match self.common.threads {
            1 => Builder::new_current_thread().enable_all().build(),
            threads => Builder::new_multi_thread().worker_threads(threads.into()).enable_all().build(),
        };
        let report = runtime?.block_on(run(self.case, self.common))?;
        report::print(&report, as_json)?;
        Ok(if report["failed"] == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
