//! What the items of one run mean to a client.

use std::collections::HashMap;

use longrun_core::{
    breakpoints::{MODEL, TOOLS},
    frame::Channel,
    id::{Attempt, Epoch, Seq},
    log::{Entry, Event, Reply, Scope, Source},
    message::ToolCall,
    prompt::Digest,
    request::Request,
    run::{Input, Status},
    state::{self, Reducer, Write},
    time::Timestamp,
    watch::Item,
};
use longrun_store::RunRecord;
use serde_json::Value;

use super::node_of;
use crate::{
    View,
    message::Said,
    run,
    view::{Change, reply_id},
};

pub struct Narrator {
    pub run: RunRecord,
    /// Of the run: empty, unless it is a subagent.
    pub(super) namespace: Vec<String>,
    /// The call that started it.
    pub(super) cause: Option<String>,
    pub(super) is_graph: bool,
    /// It must be made before the first event, and again after a rewind.
    pub view: View,
    pub(super) at: Timestamp,
    speaking: HashMap<Attempt, Scope>,
    /// The latest that has ended in the log.
    attempt: Attempt,
    is_suspended: bool,
}

pub struct Told {
    /// The node that it concerns, which lies in the namespace of the scope's parent.
    pub(super) scope: Scope,
    pub(super) node: String,
    pub(super) beat: Beat,
}

pub(super) enum Beat {
    /// As the thread protocol names it, with any error.
    Lifecycle(&'static str, Option<String>),
    Token {
        id: String,
        channel: Channel,
        text: String,
    },
    /// Whole. A model's reply has had its tokens.
    Message(Said),
    Withdrawn(String),
    /// The reply that a worker was writing when it lost the run, if it had begun one.
    Lost(String),
    Call(ToolCall),
    TaskStarted(String),
    TaskFinished {
        id: String,
        said: Vec<Said>,
        writes: Vec<Write>,
    },
    /// Of the root, or of the subgraph that `scope` lies in.
    Values,
    Checkpoint,
    Custom {
        name: String,
        data: Value,
    },
}

impl Narrator {
    pub fn new(run: RunRecord, is_graph: bool) -> Self {
        let (namespace, view, speaking, attempt, is_suspended) = <_>::default();
        Self {
            at: run.created_at,
            run,
            namespace,
            cause: None,
            is_graph,
            view,
            speaking,
            attempt,
            is_suspended,
        }
    }

    /// For the child that a request of this run waits for.
    pub fn child(&self, request: &Request, run: RunRecord, is_graph: bool) -> Self {
        let mut namespace = self.namespace_in(&request.scope);
        namespace.push(format!("{TOOLS}:{}", request.call_id));
        Self { namespace, cause: Some(request.call_id.clone()), ..Self::new(run, is_graph) }
    }

    /// The position that its view is at.
    pub fn position(&self) -> Seq {
        self.view.fold.seq
    }

    /// The values as they stand, to open a stream that begins in the middle of a run.
    pub fn recap(&self) -> Vec<Told> {
        vec![told(&Scope::ROOT, MODEL, Beat::Values)]
    }

    pub fn hear(&mut self, item: Item) -> Vec<Told> {
        match item {
            Item::Event(entry) => self.hear_entry(&entry),
            Item::Delta { scope, attempt, channel, text } => {
                let token =
                    told(&scope, MODEL, Beat::Token { id: reply_id(self.run.id, attempt), channel, text });
                self.speaking.insert(attempt, scope);
                vec![token]
            }
            Item::Retraction(attempt) => {
                let scope = self.speaking.remove(&attempt).unwrap_or_default();
                vec![told(&scope, MODEL, Beat::Withdrawn(reply_id(self.run.id, attempt)))]
            }
        }
    }

    pub(super) fn namespace_of(&self, told: &Told) -> Vec<String> {
        self.namespace_in(&told.scope.parent())
    }

    fn namespace_in(&self, scope: &Scope) -> Vec<String> {
        self.namespace.iter().cloned().chain(scope.0.split_terminator('/').map(str::to_owned)).collect()
    }

    pub(super) fn values_of(&self, told: &Told) -> Value {
        match told.scope.parent() {
            root if root.is_root() => self.view.values(),
            subgraph => self.view.values_in(&subgraph),
        }
    }

    fn hear_entry(&mut self, entry: &Entry) -> Vec<Told> {
        let (scope, was_graph) = (&entry.scope, self.view.fold.strand(&entry.scope).walk.is_some());
        let Change { said, is_checkpoint } = self.view.apply(entry);
        self.at = entry.at;
        if let Event::ModelReplied(Reply { attempt, .. }) | Event::ModelFailed { attempt, .. } = entry.event {
            self.attempt = self.attempt.max(attempt);
        }
        let (mut all, is_own) = (Vec::new(), scope.is_root());
        let mut tell = |node: &str, beat| all.push(told(scope, node, beat));
        // Within a subgraph, and so in its namespace.
        let inside = |beat| told(&scope.item(0), MODEL, beat);
        match (&entry.event, said) {
            _ if scope.is_aside() => {}
            (Event::RunStarted { .. }, _) => {
                tell(MODEL, Beat::Lifecycle(if self.cause.is_some() { "started" } else { "running" }, None));
                // No input will show that the thread has gone back.
                if self.inputs() == 0 {
                    tell(MODEL, Beat::Values);
                }
            }
            (Event::RunSuspended, _) => self.is_suspended = true,
            (Event::RunResumed { epoch }, _) => {
                if !std::mem::take(&mut self.is_suspended)
                    && !self.is_graph
                    && self.view.fold.root.step.is_none()
                {
                    tell(MODEL, Beat::Lost(reply_id(self.run.id, self.attempt_before(*epoch))));
                }
                tell(MODEL, Beat::Lifecycle("running", None));
            }
            (Event::ModelReplied(reply), Some(said)) => {
                self.speaking.remove(&reply.attempt);
                tell(MODEL, Beat::Message(said.clone()));
                if is_own {
                    tell(MODEL, self.finished(self.view.fold.root.turn.replies, said));
                    reply
                        .message
                        .calls
                        .iter()
                        .for_each(|call| tell(TOOLS, Beat::TaskStarted(self.task(&call.id))));
                }
            }
            (
                Event::ToolStarted { call_id, .. }
                | Event::RequestOpened(Request { call_id, child: Some(_), .. }),
                _,
            ) => {
                self.view
                    .call(scope, call_id)
                    .into_iter()
                    .for_each(|call| tell(TOOLS, Beat::Call(call.clone())));
            }
            (Event::ToolFinished(result), Some(said)) => {
                tell(TOOLS, Beat::Message(said.clone()));
                if is_own {
                    tell(TOOLS, self.finished(&result.call_id, said));
                }
            }
            (Event::MessageWritten { .. } | Event::Concluded { .. }, Some(said))
                if is_own && !said.id.starts_with("run-") =>
            {
                tell(MODEL, Beat::Message(said));
            }
            (Event::StateWritten(writes), _) if is_own && !self.is_graph => {
                tell(
                    TOOLS,
                    Beat::TaskFinished { id: String::new(), said: Vec::new(), writes: writes.clone() },
                );
            }
            (Event::Custom { name, data, .. }, _) => {
                tell(TOOLS, Beat::Custom { name: name.clone(), data: data.clone() })
            }
            (Event::NodeStarted { .. }, _) => tell(MODEL, Beat::TaskStarted(self.task(scope))),
            (Event::NodeFinished(finished), _) => {
                all.extend(was_graph.then(|| inside(Beat::Lifecycle("completed", None))));
                all.push(told(scope, MODEL, self.node_finished(scope, &finished.writes)));
            }
            (Event::SuperStepStarted(_), _) if !is_own && !was_graph => {
                all.push(inside(Beat::Lifecycle("started", None)))
            }
            (Event::SuperStepStarted(_) | Event::Concluded { .. }, _) if !is_own && was_graph => {
                all.push(inside(Beat::Values))
            }
            _ => {}
        }
        if is_own {
            self.conclude(entry, is_checkpoint, |beat| all.push(told(scope, MODEL, beat)));
        }
        all
    }

    /// What follows from an entry of the root for the run as a whole.
    fn conclude(&self, entry: &Entry, is_checkpoint: bool, mut tell: impl FnMut(Beat)) {
        let is_midway = matches!(entry.event, Event::MessageAdded { source: Source::Input, .. })
            && self.view.inputs < self.inputs();
        let root = &self.view.fold.root;
        if is_checkpoint && !is_midway {
            tell(Beat::Checkpoint);
            tell(Beat::Values);
            if !self.is_graph
                && self.view.fold.run.is_some()
                && root.step.is_none()
                && root.answered.is_none()
            {
                tell(Beat::TaskStarted(self.task(root.turn.replies + 1)));
            }
        }
        let Event::RunEnded { stop, .. } = &entry.event else { return };
        if stop.rollback && !is_checkpoint {
            tell(Beat::Values);
        }
        tell(match stop.reason.status() {
            Status::Succeeded => Beat::Lifecycle("completed", None),
            Status::Cancelled => Beat::Lifecycle("interrupted", None),
            _ => Beat::Lifecycle("failed", run::error(stop)["message"].as_str().map(str::to_owned)),
        });
    }

    /// The log does not name an attempt that was cut short. But the epoch rose once as its worker lost the run, and once since.
    fn attempt_before(&self, resumed: Epoch) -> Attempt {
        let epoch = Epoch(resumed.0 - 2);
        Attempt(epoch, if self.attempt.0 == epoch { self.attempt.1 + 1 } else { 1 })
    }

    fn finished(&self, task: impl std::fmt::Display, said: Said) -> Beat {
        Beat::TaskFinished { id: self.task(task), said: vec![said], writes: Vec::new() }
    }

    fn node_finished(&self, scope: &Scope, writes: &[Write]) -> Beat {
        let (messages, writes): (Vec<_>, Vec<_>) =
            writes.iter().cloned().partition(|it| it.reducer == Reducer::Messages);
        let said = messages.iter().flat_map(|it| state::written_messages(&it.value).unwrap_or_default()).map(
            |(id, message)| {
                let id = id.or_else(|| self.view.id_of_spoken(&message).map(str::to_owned));
                Said::new(id.unwrap_or_default(), message.into())
            },
        );
        Beat::TaskFinished { id: self.task(scope), said: said.collect(), writes }
    }

    fn task(&self, name: impl std::fmt::Display) -> String {
        Digest::of(format!("{} {name}", self.run.id).as_bytes()).0.to_string()
    }

    fn inputs(&self) -> usize {
        if let Input::Messages(messages) = &self.run.spec.input { messages.len() } else { 1 }
    }
}

/// `node` is for an agent that is no graph.
fn told(scope: &Scope, node: &str, beat: Beat) -> Told {
    Told { node: node_of(scope).unwrap_or(node).to_owned(), scope: scope.clone(), beat }
}

/// What a node changed.
pub(super) fn update(said: &[Said], writes: &[Write]) -> Value {
    let messages =
        (!said.is_empty()).then(|| ("messages".to_owned(), said.iter().map(Said::to_json).collect()));
    messages
        .into_iter()
        .chain(writes.iter().map(|write| (write.field.clone(), write.value.clone())))
        .collect()
}
