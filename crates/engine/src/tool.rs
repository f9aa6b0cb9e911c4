//! The port to tools.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use longrun_core::{
    JsonObject,
    agent::Pinned,
    budget::Budget,
    files::Manifest,
    id::{Epoch, RunId, TenantId, ThreadId, UserId},
    limits,
    log::Event,
    message::{Message, Part},
    prompt::{Digest, ToolSpec},
    secrets::Secrets,
    trace::TraceContext,
};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::{files::Recorded, rail::Rail};

/// Something that a model can call.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its own name, without a server's prefix, and the schema that arguments are checked against.
    fn spec(&self) -> &ToolSpec;

    /// Whether it is read-only, or making a call twice has the effect of making it once.
    fn idempotent(&self) -> bool {
        false
    }

    /// How long a call may take when the agent does not say.
    fn timeout(&self) -> Duration {
        Duration::from_secs(300)
    }

    /// Whether it works on the thread's files. Such calls are made one at a time, in the order they were asked.
    #[doc(hidden)]
    fn uses_files(&self) -> bool {
        false
    }

    /// Makes one call. The engine cancels, and enforces the deadline, by dropping the future.
    async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError>;
}

/// A named set of tools that may change over time, such as an MCP server or an extension.
#[async_trait]
pub trait ToolServer: Send + Sync {
    /// The current tools. Called whenever a run is taken up, so it answers from a cache, and with the
    /// same `Arc` for as long as nothing changed.
    async fn tools(&self) -> Result<Arc<[Arc<dyn Tool>]>, String>;

    /// The same for its nodes of graphs, which are called like tools.
    async fn nodes(&self) -> Result<Arc<[Arc<dyn Tool>]>, String> {
        Ok(Arc::default())
    }

    /// The same for its rails, each named `server.rail`.
    async fn rails(&self) -> Result<Arc<[Arc<dyn Rail>]>, String> {
        Ok(Arc::default())
    }
}

/// One call of a tool or a node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Invocation {
    /// Checked against the tool's schema, with bound arguments filled in.
    pub arguments: JsonObject,
    /// The same for every attempt at this call and for no other, so that the tool can deduplicate.
    pub key: String,
    pub run: Arc<RunInfo>,
    /// The path of the node in a graph, or empty.
    pub scope: String,
    /// The thread's state, or in a node its own.
    pub state: Arc<JsonObject>,
    /// For a node, its graph's conversation. A tool is shown none.
    pub history: Vec<Arc<Message>>,
    /// How long the call may take, from now.
    pub timeout: Duration,
    /// All the tools of the agent.
    pub tools: Arc<[ToolSpec]>,
    #[doc(hidden)]
    pub tools_digest: Option<Digest>,
    /// Whether some of the arguments are the run's secrets.
    #[doc(hidden)]
    pub has_bound_secrets: bool,
    /// Whether a rail may yet change or deny the result, so that no part of it may be shown early.
    #[doc(hidden)]
    pub is_screened: bool,
    /// Only for a tool that uses files.
    #[doc(hidden)]
    pub files: Option<Arc<Manifest>>,
    pub(crate) trace: Option<TraceContext>,
    pub(crate) emitter: Option<Emitter>,
}

#[derive(Clone, Debug)]
pub(crate) struct Emitter {
    call_id: String,
    events: mpsc::UnboundedSender<Box<Event>>,
    count: Arc<AtomicUsize>,
}

/// The run that a call belongs to.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunInfo {
    pub id: RunId,
    pub thread: ThreadId,
    pub user: Option<UserId>,
    pub context: JsonObject,
    pub agent: Pinned,
    /// The run that started this one as a subagent.
    pub parent: Option<RunId>,
    /// Its agent's, within what its parent had left.
    pub budget: Budget,
    pub tenant: TenantId,
    /// Unlike its id, no other thread ever has this number.
    #[doc(hidden)]
    pub thread_key: i64,
    /// Under which this worker holds it.
    #[doc(hidden)]
    pub epoch: Epoch,
    #[doc(hidden)]
    pub secrets: Secrets,
    /// Whether it was asked to compact.
    #[doc(hidden)]
    pub compact: bool,
    #[doc(hidden)]
    pub trace: Option<TraceContext>,
}

/// What a tool answered, be it success or a failure that the model should read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolOutput {
    pub content: Vec<Part>,
    pub is_error: bool,
    /// Fields of the state to write through their reducers, in the commit that holds the result.
    pub writes: JsonObject,
    #[doc(hidden)]
    pub files: Option<Box<Recorded>>,
}

/// A call that got no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ToolError {
    /// The request certainly did not reach the tool.
    #[error("{0}")]
    NotSent(String),
    /// The request left, and may or may not have taken effect.
    #[error("{0}")]
    UnknownOutcome(String),
}

impl Invocation {
    pub fn new(arguments: JsonObject, key: String, run: Arc<RunInfo>) -> Self {
        Self {
            arguments,
            key,
            run,
            scope: String::new(),
            state: Arc::default(),
            history: Vec::new(),
            timeout: limits::DURATION,
            tools: Arc::default(),
            tools_digest: None,
            has_bound_secrets: false,
            is_screened: false,
            files: None,
            trace: None,
            emitter: None,
        }
    }

    /// The W3C headers `traceparent` and `tracestate`, as far as the run has them, to send on with requests.
    pub fn trace_headers(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.trace.iter().flat_map(TraceContext::headers)
    }

    /// One of the run's secrets. Its value is struck from whatever the call returns, emits or writes.
    pub fn secret(&self, name: &str) -> Option<&str> {
        self.run.secrets.get(name)
    }

    /// Logs a custom event for the run's watchers, or says which limit it breaks. A repeat of the call
    /// logs its events again.
    pub fn emit(&self, name: impl Into<String>, mut data: Value) -> Result<(), String> {
        let Some(Emitter { call_id, events, count }) = &self.emitter else { return Ok(()) };
        if count.fetch_add(1, Ordering::Relaxed) >= limits::CUSTOM_EVENTS_PER_CALL {
            return Err(format!("a call may emit at most {} events", limits::CUSTOM_EVENTS_PER_CALL));
        }
        let mut name = name.into();
        self.run.secrets.strike(&mut name);
        self.run.secrets.strike_value(&mut data);
        // Nobody listens once the step is over.
        drop(events.send(Box::new(custom_event(call_id, name, data)?)));
        Ok(())
    }
}

impl Emitter {
    pub fn new(call_id: &str, events: mpsc::UnboundedSender<Box<Event>>) -> Self {
        Self { call_id: call_id.to_owned(), events, count: Arc::default() }
    }
}

pub(crate) fn custom_event(source: &str, name: String, data: Value) -> Result<Event, String> {
    if !(1..=limits::ID_BYTES).contains(&name.len()) {
        return Err(format!("an event's name has 1 to {} bytes", limits::ID_BYTES));
    }
    limits::check_value(&data, limits::CUSTOM_EVENT_BYTES)?;
    Ok(Event::Custom { source: source.to_owned(), name, data })
}

impl RunInfo {
    /// One with no parent and no budget.
    pub fn new(
        id: RunId,
        thread: ThreadId,
        agent: Pinned,
        user: Option<UserId>,
        context: JsonObject,
    ) -> Self {
        Self {
            id,
            thread,
            user,
            context,
            agent,
            parent: None,
            budget: Budget::default(),
            tenant: TenantId::default(),
            thread_key: 0,
            epoch: Epoch::default(),
            secrets: Secrets::default(),
            compact: false,
            trace: None,
        }
    }
}

impl ToolOutput {
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: vec![Part::Text(text.into())], ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }

    /// Adds a write to a field of the state.
    #[must_use]
    pub fn writing(mut self, field: impl Into<String>, value: Value) -> Self {
        self.writes.insert(field.into(), value);
        self
    }
}
