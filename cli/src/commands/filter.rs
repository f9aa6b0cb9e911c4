//! The flags that select runs.

use clap::{Args, ValueEnum, builder::NonEmptyStringValueParser as NonEmpty};
use futures::{StreamExt, TryStreamExt, future::ready, stream::BoxStream};
use longrun_proto::v1::{ListRunsRequest, Run, RunStatus, StopReason};

use super::values;
use crate::Client;

// An empty value is refused, since it would select all.
#[derive(Args, Default, PartialEq)]
pub(super) struct Filter {
    /// Only runs on this thread
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    thread: Option<String>,
    /// Only runs of this agent
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    agent: Option<String>,
    /// Only runs with one of these statuses
    #[arg(long, value_enum, value_delimiter = ',')]
    pub status: Vec<Status>,
    /// Only runs that ended for one of these reasons, such as model_unavailable
    #[arg(long = "stop-reason", value_name = "REASON", value_delimiter = ',', value_parser = reason)]
    reason: Vec<StopReason>,
    /// Only runs created since this time, or this long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<jiff::Timestamp>,
    /// Only the children of this run
    #[arg(long, value_name = "RUN", value_parser = NonEmpty::new())]
    parent: Option<String>,
    /// Only runs of this end user
    #[arg(long, value_parser = NonEmpty::new())]
    user: Option<String>,
    /// Only runs with this label; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    metadata: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub(super) enum Status {
    Queued = RunStatus::Queued as isize,
    Running = RunStatus::Running as isize,
    Waiting = RunStatus::Waiting as isize,
    Succeeded = RunStatus::Succeeded as isize,
    Failed = RunStatus::Failed as isize,
    Cancelled = RunStatus::Cancelled as isize,
    #[value(alias = "timed-out")]
    TimedOut = RunStatus::TimedOut as isize,
}

impl Filter {
    pub fn names_a_reason(&self) -> bool {
        !self.reason.is_empty()
    }

    /// Newest first.
    pub fn list(self, client: &Client, page_size: u32) -> BoxStream<'static, crate::Result<Run>> {
        let runs = client.list(ListRunsRequest {
            page_size: if self.reason.is_empty() { page_size } else { values::Listing::ALL.page_size() },
            page_token: String::new(),
            thread_id: self.thread.unwrap_or_default(),
            agent: self.agent.unwrap_or_default(),
            statuses: self.status.into_iter().map(|status| status as i32).collect(),
            metadata: self.metadata.into_iter().collect(),
            user: self.user.unwrap_or_default(),
            parent_run_id: self.parent.unwrap_or_default(),
        });
        let since = self.since.map(|since| (since.as_second(), since.subsec_nanosecond()));
        runs.try_take_while(move |run| ready(Ok(run.create_time.map(|at| (at.seconds, at.nanos)) >= since)))
            .try_filter(move |run| ready(self.reason.is_empty() || self.reason.contains(&run.stop_reason())))
            .boxed()
    }
}

fn reason(name: &str) -> Result<StopReason, String> {
    StopReason::from_str_name(&format!("STOP_REASON_{}", name.trim().to_uppercase().replace('-', "_")))
        .ok_or_else(|| "is no stop reason; write it as `longrun runs get` shows it".into())
}

fn moment(text: &str) -> Result<jiff::Timestamp, String> {
    let ago = || jiff::Timestamp::now().checked_sub(values::duration(text).ok()?).ok();
    text.trim()
        .parse()
        .ok()
        .or_else(ago)
        .ok_or_else(|| "write 2h, or a time such as 2026-03-01T09:00:00Z".into())
}
