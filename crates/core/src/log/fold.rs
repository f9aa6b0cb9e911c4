//! The fold of a whole log: each scope's strand, and how scopes begin, merge and end.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde::{Deserialize, Serialize};

use super::{Call, Entry, Event, Scope, Source, Strand, rewind::live};
use crate::{
    files::{Cause, Manifest},
    id::{RunId, Seq},
    message::Usage,
    request::{Answer, Request},
    time::Timestamp,
};

/// All that follows from a log up to one position: the model's history, the thread's state and the
/// place to resume. A snapshot is this, encoded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fold {
    pub seq: Seq,
    /// The run that started last, until it ends.
    pub run: Option<RunProgress>,
    pub root: Strand,
    /// The other scopes, each until what it lies in has taken its result.
    pub nodes: BTreeMap<Scope, Strand>,
    pub files: Arc<Manifest>,
}

/// Counted over all the scopes of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunProgress {
    pub id: RunId,
    pub started: Timestamp,
    pub has_input: bool,
    pub steps: u32,
    /// With that of the children that have ended.
    pub usage: Usage,
    pub nodes: u32,
    pub children: u32,
    /// The files that it has from its parent.
    pub given: Option<Arc<Manifest>>,
}

/// The tail rewinds to before the snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NeedsWholeLog;

impl Fold {
    /// Folds a log from its first event.
    pub fn of(log: &[Entry]) -> Self {
        let mut fold = Self::default();
        fold.apply_branch(log);
        fold
    }

    /// Continues this fold with the entries that follow it.
    pub fn with_tail(mut self, tail: &[Entry]) -> Result<Self, NeedsWholeLog> {
        if tail.iter().any(|entry| matches!(entry.event, Event::Rewound { to } if to < self.seq)) {
            return Err(NeedsWholeLog);
        }
        self.apply_branch(tail);
        Ok(self)
    }

    fn apply_branch(&mut self, entries: &[Entry]) {
        live(entries).for_each(|entry| self.apply(entry));
    }

    /// Applies the next entry. For [`Event::Rewound`], `self` must be the fold at its target.
    pub fn apply(&mut self, entry: &Entry) {
        self.seq = entry.seq;
        self.count(entry);
        let scope = &entry.scope;
        match &entry.event {
            Event::RunEnded { .. } => self.nodes.clear(),
            Event::NodeStarted { history, fields } => {
                let strand = self.strand(&scope.parent()).branch(*history, fields.as_deref());
                self.nodes.insert(scope.clone(), strand);
            }
            Event::NodeFinished(_) => self.forget(&scope.child("")),
            Event::ModelReplied(_) if !self.nodes.is_empty() => self.forget(&scope.aside("")),
            Event::SuperStepEnded => self.merge(scope),
            Event::FilesChanged(changed) => {
                Arc::make_mut(&mut self.files).apply(changed);
                if let (Cause::Parent, Some(run)) = (&changed.cause, &mut self.run) {
                    run.given = Some(Arc::clone(&self.files));
                }
            }
            _ => {}
        }
        self.strand_mut(scope).apply(entry);
    }

    fn count(&mut self, entry: &Entry) {
        let more = |count: &mut u32| *count = count.saturating_add(1);
        match (&entry.event, &mut self.run) {
            (Event::RunStarted { run: id, .. }, run) => {
                let (id, started, usage) = (*id, entry.at, Usage::default());
                *run = Some(RunProgress {
                    id,
                    started,
                    has_input: false,
                    steps: 0,
                    usage,
                    nodes: 0,
                    children: 0,
                    given: None,
                });
            }
            (Event::RunEnded { .. } | Event::Forked { .. } | Event::Rewound { .. }, run) => *run = None,
            (Event::MessageAdded { source: Source::Input, .. }, Some(run)) => run.has_input = true,
            (Event::ModelReplied(reply), Some(run)) => {
                more(&mut run.steps);
                run.usage += reply.usage;
            }
            (Event::NodeStarted { .. }, Some(run)) => more(&mut run.nodes),
            (Event::RequestOpened(Request { child: Some(_), .. }), Some(run)) => more(&mut run.children),
            (Event::RequestAnswered { answer: Answer::Returned(child), .. }, Some(run)) => {
                run.usage += child.usage
            }
            _ => {}
        }
    }

    /// Takes in the writes of a super-step's nodes, in the order in which it lists them.
    fn merge(&mut self, scope: &Scope) {
        let Some(walk) = self.strand(scope).walk.clone() else { return };
        for name in &walk.nodes {
            let finished = self.nodes.remove(&scope.node(name, walk.step)).and_then(|node| node.finished);
            let writes = finished.map(|finished| Arc::unwrap_or_clone(finished).writes);
            self.strand_mut(scope).write(&writes.unwrap_or_default(), scope);
        }
    }

    /// Drops the scopes whose path starts so.
    fn forget(&mut self, start: &Scope) {
        let scopes = self
            .nodes
            .range(start..)
            .map(|(scope, _)| scope)
            .take_while(|scope| scope.0.starts_with(&start.0));
        for scope in scopes.cloned().collect::<Vec<_>>() {
            self.nodes.remove(&scope);
        }
    }

    /// An empty one, if nothing has happened in that scope.
    pub fn strand(&self, scope: &Scope) -> &Strand {
        static EMPTY: LazyLock<Strand> = LazyLock::new(Strand::default);
        if scope.is_root() { &self.root } else { self.nodes.get(scope).unwrap_or(&EMPTY) }
    }

    fn strand_mut(&mut self, scope: &Scope) -> &mut Strand {
        if scope.is_root() { &mut self.root } else { self.nodes.entry(scope.clone()).or_default() }
    }

    pub fn strands(&self) -> impl Iterator<Item = (&Scope, &Strand)> {
        static ROOT: Scope = Scope::ROOT;
        [(&ROOT, &self.root)].into_iter().chain(&self.nodes)
    }

    /// The calls without a result, in all scopes.
    pub fn open_calls(&self) -> impl Iterator<Item = (&Scope, &Call)> {
        let calls =
            self.strands().flat_map(|(scope, strand)| strand.calls().iter().map(move |call| (scope, call)));
        calls.filter(|(_, call)| !call.is_finished())
    }

    /// The progress of `run`, if it has started and not ended.
    pub fn progress(&self, run: RunId) -> Option<&RunProgress> {
        self.run.as_ref().filter(|progress| progress.id == run)
    }
}
