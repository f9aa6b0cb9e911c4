//! Schedules: what one is, when it is due, and what becomes of each occurrence.

mod calendar;
mod cron;
mod plan;

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::{
    calendar::{Calendar, Rule, Timing},
    plan::{Fate, Plan, Standing},
};
use crate::{
    agent::AgentRef,
    id::{RunId, ScheduleName, ThreadId, UserId},
    invalid::Invalid,
    limits::{self, Metadata},
    run::{RunSpec, Status},
    time::Timestamp,
};

/// The key of a run's context that tells of its schedule.
pub const CONTEXT_KEY: &str = "schedule";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub timing: Timing,
    pub overlap: Overlap,
    pub missed: Missed,
    /// How late an occurrence may be and still count. By default [`Missed::window`].
    #[serde(with = "humantime_serde")]
    pub window: Option<Duration>,
    pub run: Template,
}

/// The run that each occurrence starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template {
    /// Resolved anew for each.
    pub agent: String,
    pub thread: Option<ThreadId>,
    pub user: Option<UserId>,
    pub metadata: Metadata,
    pub spec: Arc<RunSpec>,
}

/// What an occurrence does while an earlier one has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    #[default]
    Skip,
    Enqueue,
    Replace,
    Allow,
}

/// Which of the occurrences that came due while no scheduler could act still start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Missed {
    /// The latest.
    #[default]
    Once,
    All,
    /// None, unless the latest is hardly late.
    Skip,
}

/// What has become of an occurrence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Pending,
    Started,
    Skipped,
    Missed,
    /// Its run was not admitted.
    Refused,
    Ended(Status),
}

/// The latest occurrence whose run succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Success {
    pub due: Timestamp,
    pub run: RunId,
}

impl Definition {
    /// Checks all that depends on no agent and no clock.
    pub fn check(&self) -> Result<(), Invalid> {
        limits::check_bytes("schedule", limits::json_bytes(self), limits::SCHEDULE_BYTES)?;
        self.window.map_or(Ok(()), |window| limits::check_period("window", window))?;
        if !self.run.spec.files.is_empty() {
            return Err(Invalid::new(
                "run.files",
                "cannot be scheduled; give them to a run on its thread first",
            ));
        }
        if self.run.spec.context.contains_key(CONTEXT_KEY) {
            return Err(Invalid::new("run.context.schedule", "is set for each occurrence; use another key"));
        }
        Ok(())
    }
}

impl Template {
    pub fn agent(&self) -> Result<AgentRef, Invalid> {
        self.agent.parse()
    }

    /// The spec of one occurrence's run.
    pub fn spec(&self, name: &ScheduleName, due: Timestamp, last: Option<Success>) -> RunSpec {
        let mut spec = (*self.spec).clone();
        let about = json!({
            "name": name,
            "due_time": due.rfc3339(),
            "last_success_time": last.map(|last| last.due.rfc3339()),
            "last_success_run_id": last.map(|last| last.run),
        });
        spec.context.insert(CONTEXT_KEY.into(), about);
        spec
    }
}

impl Missed {
    pub fn window(self) -> Duration {
        match self {
            Self::Once => Duration::MAX,
            Self::All => Duration::from_secs(24 * 3600),
            Self::Skip => Duration::from_secs(10),
        }
    }
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Started => "started",
            Self::Skipped => "skipped",
            Self::Missed => "missed",
            Self::Refused => "refused",
            Self::Ended(status) => status.as_str(),
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let own = [Self::Pending, Self::Started, Self::Skipped, Self::Missed, Self::Refused];
        own.into_iter().find(|it| it.as_str() == name).or(Status::named(name).map(Self::Ended))
    }
}
