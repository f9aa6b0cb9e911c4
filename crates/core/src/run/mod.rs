//! The states that a run passes through, and how it ends.

mod spec;

use serde::{Deserialize, Serialize};

pub use self::spec::{Concurrency, Input, Lineage, Retry, RunSpec, Spawn, check_object};
use crate::{files::HandBack, id::Seq, is_default, message::Usage, time::Timestamp};

/// `queued → running ⇄ waiting → succeeded | failed | cancelled | timed_out`
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    Queued,
    Running,
    Waiting,
    Succeeded,
    Failed,
    Cancelled,
    TimedOut,
}

impl Status {
    pub const ALL: [Self; 7] = [
        Self::Queued,
        Self::Running,
        Self::Waiting,
        Self::Succeeded,
        Self::Failed,
        Self::Cancelled,
        Self::TimedOut,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.as_str() == name)
    }

    pub fn is_terminal(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::TimedOut => "timed_out",
        }
    }
}

/// Why a run ended. Each reason implies one terminal [`Status`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Completed,
    MaxTokens,
    Refusal,
    GoalUnmet,
    StepLimit,
    ModelAuth,
    ModelQuota,
    ModelRejected,
    ContextOverflow,
    ModelUnavailable,
    ToolUnavailable,
    Misconfigured,
    Denied,
    Budget,
    Looping,
    InvalidOutput,
    NodeFailed,
    StateConflict,
    CrashLoop,
    Internal,
    Cancelled,
    Superseded,
    Disconnected,
    ParentEnded,
    Deadline,
}

impl StopReason {
    #[doc(hidden)]
    pub fn status(self) -> Status {
        match self {
            Self::Completed | Self::MaxTokens | Self::Refusal | Self::GoalUnmet => Status::Succeeded,
            Self::Cancelled | Self::Superseded | Self::Disconnected | Self::ParentEnded => Status::Cancelled,
            Self::Deadline => Status::TimedOut,
            Self::StepLimit
            | Self::ModelAuth
            | Self::ModelQuota
            | Self::ModelRejected
            | Self::ContextOverflow
            | Self::ModelUnavailable
            | Self::ToolUnavailable
            | Self::Misconfigured
            | Self::Denied
            | Self::Budget
            | Self::Looping
            | Self::InvalidOutput
            | Self::NodeFailed
            | Self::StateConflict
            | Self::CrashLoop
            | Self::Internal => Status::Failed,
        }
    }
}

/// A decision to end a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub reason: StopReason,
    /// What happened and what to do about it, when the reason alone does not say.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: String,
    /// The thread continues from where it was before the run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: bool,
}

impl Stop {
    pub fn new(reason: StopReason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into(), rollback: false }
    }

    pub fn deadline() -> Self {
        Self::new(StopReason::Deadline, "the run passed its deadline")
    }
}

impl From<StopReason> for Stop {
    fn from(reason: StopReason) -> Self {
        Self::new(reason, "")
    }
}

/// What a finished run gives back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub stop: Stop,
    /// The text of the run's last reply, or a graph's output.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: u32,
    /// Of a child that has succeeded, and changed the files that it was given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Option<HandBack>,
}

/// A run's outcome with its place in the log and in time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub outcome: Outcome,
    /// The position of its last event.
    pub seq: Seq,
    pub started_at: Option<Timestamp>,
    pub ended_at: Timestamp,
}

/// What admission does when the thread already has a run that has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BusyPolicy {
    #[default]
    Enqueue,
    Reject,
    Interrupt,
    Rollback,
}

impl BusyPolicy {
    /// How the runs that are already on the thread end, if they do.
    pub fn stop(self) -> Option<Stop> {
        let superseded = |rollback| Stop { rollback, ..StopReason::Superseded.into() };
        match self {
            Self::Enqueue | Self::Reject => None,
            Self::Interrupt => Some(superseded(false)),
            Self::Rollback => Some(superseded(true)),
        }
    }
}
