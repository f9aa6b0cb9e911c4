//! What this worker knows of a step beyond the log: the calls that it has sent, by their index.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use longrun_core::{
    files::HandBack,
    log::{Event, Scope},
    message::ToolCall,
};
use tokio::{sync::mpsc, task::JoinSet};
use tracing::Instrument;

use super::{decide::Setback, strike::strike};
use crate::{
    Execution,
    files::take_back,
    tool::{Invocation, Tool, ToolError, ToolOutput},
    writer::{FileTurn, Writer},
};

/// A call whose intent is staged.
pub(super) struct Outgoing {
    pub index: usize,
    /// The tool's, in the agent's file.
    pub name: String,
    pub asked: ToolCall,
    pub tool: Arc<dyn Tool>,
    pub invocation: Invocation,
    pub timeout: Duration,
}

/// A call, its outcome, of which there is none after a rest, and its turn at the files, to end once that is staged.
pub(super) type Returned = (usize, Option<Result<ToolOutput, ToolError>>, Option<FileTurn>);

pub(super) struct Flight {
    /// Tasks of their own, so that calls go on while a commit waits for the database.
    pub tasks: JoinSet<Returned>,
    pub sent: Vec<usize>,
    pub setbacks: HashMap<usize, Setback>,
    /// Those that have waited since their setback.
    pub rested: Vec<usize>,
    /// Whether a call was not sent because the run is winding down, or its tool is paused.
    pub held_back: bool,
    /// Custom events. Each call may send only so many.
    pub emitter: mpsc::UnboundedSender<Box<Event>>,
    pub events: mpsc::UnboundedReceiver<Box<Event>>,
}

impl Flight {
    pub fn new() -> Self {
        let (emitter, events) = mpsc::unbounded_channel();
        Self {
            tasks: JoinSet::new(),
            sent: Vec::new(),
            setbacks: HashMap::new(),
            rested: Vec::new(),
            held_back: false,
            emitter,
            events,
        }
    }

    pub fn emitted(&mut self) -> impl Iterator<Item = Event> {
        std::iter::from_fn(|| self.events.try_recv().ok().map(|event| *event))
    }

    /// Waits before a call is tried again. That comes before its intent, so that a brake can still hold it.
    pub fn rest(&mut self, index: usize, pause: Duration) {
        self.sent.push(index);
        self.rested.push(index);
        self.tasks.spawn(async move {
            tokio::time::sleep(pause).await;
            (index, None, None)
        });
    }

    /// Merges a child's files, and returns its answer with that change.
    pub fn take_back(
        &mut self,
        parent: &Execution<'_>,
        index: usize,
        returned: HandBack,
        answer: ToolOutput,
    ) {
        let (run, kit) = (parent.run, Arc::clone(&parent.kit));
        let (turn, store, info) = (run.writer.file_turn(), run.catalog.files.clone(), Arc::clone(&run.info));
        self.sent.push(index);
        let merge = async move {
            let (turn, present) = turn.await;
            (
                index,
                Some(Ok(take_back(store.as_deref(), &kit, &info, &present, &returned, answer).await)),
                Some(turn),
            )
        };
        self.tasks.spawn(merge.in_current_span());
    }

    pub fn send(
        &mut self,
        writer: &Writer<'_>,
        Outgoing { index, name, asked, tool, mut invocation, timeout }: Outgoing,
    ) {
        let (journal, turn) = (Arc::clone(&writer.journal), tool.uses_files().then(|| writer.file_turn()));
        let call = async move {
            let (turn, files) = OptionFuture::from(turn).await.unzip();
            invocation.files = files;
            journal.leased().await;
            let witness = journal.witness_tool(&Scope(invocation.scope.clone()), &name, &asked);
            (invocation.timeout, invocation.trace) = (timeout, witness.context());
            let late = |_| {
                Err(ToolError::UnknownOutcome(format!(
                    "no result came within {}",
                    humantime::format_duration(timeout)
                )))
            };
            let run = (!invocation.run.secrets.is_empty()).then(|| Arc::clone(&invocation.run));
            let mut outcome = tokio::time::timeout(timeout, tool.call(invocation)).await.unwrap_or_else(late);
            if let Some(run) = run {
                strike(&run.secrets, &mut outcome);
            }
            witness.ended(&outcome);
            (index, Some(outcome), turn)
        };
        self.tasks.spawn(call.in_current_span());
    }
}
