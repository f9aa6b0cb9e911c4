//! The port to a run's log, inbox and watchers, as held under one epoch.

use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use longrun_core::{
    files::Handle,
    frame::Delta,
    id::{AgentName, LetterNo, Seq},
    inbox::Inbox,
    log::{Entry, Scope},
    message::{ToolCall, Usage},
    prompt::{ModelRequest, Shared},
    request::OpenRequest,
    run::{Outcome, Spawn, Stop},
};

use crate::witness::{ModelWitness, ToolWitness};

/// Calls outlast an outage of the database: they return when it does, or when the lease is lost.
#[async_trait]
pub trait Journal: Send + Sync {
    async fn commit(&self, draft: &Draft, next: Next) -> Result<Receipt, Halt>;

    /// Stores text that a later event names by its digest.
    async fn keep(&self, shared: &Shared, author: Author) -> Result<(), Halt>;

    async fn entries(&self, after: Seq, upto: Seq) -> Result<Vec<Entry>, Halt>;

    async fn inbox(&self) -> Result<Inbox, Halt>;

    /// The number of the latest letter that the worker has heard of.
    fn latest_letter(&self) -> LetterNo;

    /// Returns once [`Self::latest_letter`] is past `seen`.
    async fn mail(&self, seen: LetterNo);

    /// Returns while the lease is known to be good. Nothing is sent to a model or tool without this.
    async fn leased(&self);

    /// Says why the run's tenant may not call this model now, if it may not.
    async fn refusal(&self, model: &str, is_priced: bool) -> Result<Option<Stop>, Halt>;

    /// Takes a place in line at the model's provider. `None` means go ahead: it has no limit and no pause.
    fn turn(&self, call: ModelCall<'_>) -> Option<Turn>;

    /// Holds every worker's next calls to this model's provider, for a minute at most.
    fn pause_provider(&self, model: &str, pause: Duration);

    /// Sleeps, and meanwhile the run is said to wait for this model's provider.
    async fn sit_out(&self, model: &str, pause: Duration);

    fn publish(&self, delta: Delta);

    fn witness_model(&self, scope: &Scope, request: &ModelRequest) -> Box<dyn ModelWitness>;

    /// `tool` is its name in the agent's file.
    fn witness_tool(&self, scope: &Scope, tool: &str, call: &ToolCall) -> Box<dyn ToolWitness>;

    /// Whether the worker wants the run back: it is draining, or a brake holds the run or this agent in it.
    fn is_recalled(&self, agent: &AgentName) -> bool;

    /// Returns once [`Self::is_recalled`].
    async fn recalled(&self, agent: &AgentName);

    /// Whether a brake holds calls of a tool. The run is then to be handed over once it has no call in flight.
    fn holds_back(&self, tool: &str, call: &ToolCall) -> bool;
}

/// A call that is about to be made.
#[derive(Clone, Copy)]
pub struct ModelCall<'a> {
    /// `provider/model`.
    pub model: &'a str,
    /// Estimates its tokens, which only a limit on them needs.
    pub tokens: &'a dyn Fn() -> u64,
    /// Whether the model stands in for another. Only a pause that it asked for itself then holds it.
    pub is_fallback: bool,
    /// The longest pause that the call would wait out, if it has somewhere else to go.
    pub patience: Option<Duration>,
}

/// A place in line. Dropping it gives the place up.
pub type Turn = BoxFuture<'static, Result<Box<dyn Permit>, Paused>>;

/// Leave for one call. Dropping it gives it back.
pub trait Permit: Send {
    /// Replaces the estimate of the call's tokens.
    fn used(&mut self, tokens: u64);
}

/// The provider is paused for longer than the call's patience.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Paused;

/// Whose words a stored text has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// Only the agent's file's, or a tool server's.
    Agent,
    /// It was made for this run and may hold an end user's content, so it must not outlast the thread.
    Run,
}

/// What a commit writes.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// The position of the commit before.
    pub after: Seq,
    pub entries: Vec<Entry>,
    /// The letters that the entries came from.
    pub consumed: Vec<LetterNo>,
    /// The requests that the entries open.
    pub opened: Vec<OpenRequest>,
    /// The children that answer some of those.
    pub spawned: Vec<Spawn>,
    /// What the replies among the entries used, each with its model.
    pub charges: Vec<(String, Usage)>,
    /// The objects that the entries refer to.
    pub objects: Vec<Handle>,
}

/// What becomes of the run with a commit. `seen` is its inbox counter as last read.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Continue,
    HandOver,
    Suspend { seen: LetterNo },
    End { seen: LetterNo, outcome: Outcome },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receipt {
    Committed,
    /// A letter came that the run must read before it waits or ends. Nothing was written.
    InboxChanged,
}

/// The engine must stop at once and write nothing more.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    #[error("the run has another owner")]
    LeaseLost,
    /// The run is left as it is, for a worker that has been upgraded.
    #[error("a newer release has written to the run's thread")]
    TooNew,
    /// Something that trying again will not mend.
    #[error("{0}")]
    Broken(String),
}
