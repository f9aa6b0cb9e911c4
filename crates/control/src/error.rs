use std::fmt::Display;

use longrun_blobs::BlobError;
use longrun_core::invalid::{Invalid, quote};
use longrun_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("there is no {} {}", resource.as_str(), quote(name))]
    NotFound { resource: Resource, name: String },
    #[error("{message}")]
    Conflict { kind: Conflict, message: String },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Objects(#[from] BlobError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Agent,
    Label,
    Skill,
    SkillFile,
    Thread,
    Run,
    Step,
    Output,
    File,
    Schedule,
    Delivery,
    Memory,
    Key,
    Worker,
}

/// Why a well-formed request cannot be granted as things stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflict {
    ThreadExists,
    ScheduleExists,
    AgentExists,
    NoObjectStore,
    KeyReused,
    ThreadBusy,
    OtherUser,
    RunEnded,
    NotRetryable,
    TooManyPauses,
    RequestNotOpen,
    QueueFull,
    InboxFull,
    MemoryFull,
    RateLimited,
    BudgetSpent,
    NoSecretKey,
    /// The caller may not.
    Forbidden,
    /// The operator has not granted it to the tenant.
    NotGranted,
    /// Others kept changing it. Trying again may succeed.
    Contended,
}

impl Resource {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Label => "label",
            Self::Skill => "skill",
            Self::SkillFile => "skill file",
            Self::Thread => "thread",
            Self::Run => "run",
            Self::Step => "step",
            Self::Output => "output",
            Self::File => "file",
            Self::Schedule => "schedule",
            Self::Delivery => "delivery",
            Self::Memory => "memory",
            Self::Key => "key",
            Self::Worker => "worker",
        }
    }
}

impl ControlError {
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::conflict(Conflict::Forbidden, message)
    }

    pub fn not_granted(why: impl Display) -> Self {
        Self::conflict(Conflict::NotGranted, why.to_string())
    }

    pub fn other_user() -> Self {
        Self::conflict(Conflict::OtherUser, "the thread belongs to another end user")
    }

    pub fn not_found(resource: Resource, name: impl Display) -> Self {
        Self::NotFound { resource, name: name.to_string() }
    }

    pub fn conflict(kind: Conflict, message: impl Into<String>) -> Self {
        Self::Conflict { kind, message: message.into() }
    }

    pub fn thread_busy(run: impl Display) -> Self {
        Self::conflict(
            Conflict::ThreadBusy,
            format!("the thread is busy with run {run}; wait for it or cancel it"),
        )
    }

    /// For a span.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "invalid",
            Self::NotFound { .. } => "not_found",
            Self::Conflict { .. } => "refused",
            Self::Store(_) | Self::Objects(_) => "unavailable",
        }
    }

    pub(crate) fn contended(what: &str) -> Self {
        Self::conflict(Conflict::Contended, format!("{what} kept changing; try again"))
    }
}

/// How often an operation reads again after finding that what it read had changed.
pub(crate) const OPTIMISTIC_TRIES: usize = 16;
