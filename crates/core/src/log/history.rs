//! Projections that look back over a whole log.

use std::sync::Arc;

use super::{Branch, Entry, Event, Fold, Source};
use crate::{
    id::{RunId, Seq},
    message::{Assistant, Message},
    prompt::Prompt,
    time::Timestamp,
};

/// A position between steps, from which a thread can continue.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub seq: Seq,
    pub at: Timestamp,
    pub kind: CheckpointKind,
    pub run: Option<RunId>,
    /// Whether it leads to the end of the log, or lies on a branch that was left.
    pub live: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckpointKind {
    /// Just before a run. Continue from here with other input to edit that run.
    BeforeRun,
    /// Just before a model's reply. Continue from here without input to regenerate it.
    BeforeReply,
    /// Just before a super-step of a graph. Continue from here without input to take it again.
    BeforeSuperStep,
    /// The thread was at rest, and no run followed directly.
    Idle,
}

/// What one step sent to the model, with instructions and tools still by digest.
#[derive(Clone, Debug, PartialEq)]
pub struct SentRequest {
    /// The position of the reply, or of the failure.
    pub seq: Seq,
    pub prompt: Prompt,
    pub messages: Vec<Arc<Message>>,
}

/// The message that people read for an entry, if it has one and was not rewound.
pub fn transcribe(branch: &Branch, entry: &Entry) -> Option<Arc<Message>> {
    if !entry.scope.is_root() || !branch.contains(entry.seq) {
        return None;
    }
    // Or a reply that a rail took all text from would seem to stand.
    let emptied = || Arc::new(Message::Assistant(Assistant::default()));
    entry.event.message().or_else(|| matches!(entry.event, Event::ReplyRevised { .. }).then(emptied))
}

/// Every checkpoint of a log, oldest first.
pub fn checkpoints(log: &[Entry]) -> Vec<Checkpoint> {
    let branch = Branch::of(log);
    let mut found = Vec::new();
    let mut add =
        |seq, at, kind, run| found.push(Checkpoint { seq, at, kind, run, live: branch.contains(seq) });
    let (mut running, mut rewinding) = (None, false);
    for entry in log {
        let before = Seq(entry.seq.0 - 1);
        match entry.event {
            Event::RunStarted { run, .. } => {
                add(before, entry.at, CheckpointKind::BeforeRun, Some(run));
                (running, rewinding) = (Some(run), false);
            }
            Event::ModelReplied(_) if entry.scope.is_root() => {
                add(before, entry.at, CheckpointKind::BeforeReply, running);
            }
            Event::SuperStepStarted(_) if entry.scope.is_root() => {
                add(before, entry.at, CheckpointKind::BeforeSuperStep, running);
            }
            Event::RunEnded { .. } | Event::Forked { .. } => (running, rewinding) = (None, false),
            // No checkpoint lies between a rewind and what it was made for, where its note is.
            Event::Rewound { .. }
            | Event::StateUpdated(_)
            | Event::MessageAdded { source: Source::Context, .. }
                if running.is_none() =>
            {
                if !rewinding {
                    add(before, entry.at, CheckpointKind::Idle, None);
                }
                rewinding = matches!(entry.event, Event::Rewound { .. });
            }
            _ => {}
        }
    }
    if let Some(last) = log.last().filter(|_| running.is_none()) {
        add(last.seq, last.at, CheckpointKind::Idle, None);
    }
    found
}

/// Rebuilds the request of a step. Steps are counted from 1 over the whole log, left branches included,
/// and the last may be one that has only failed.
pub fn sent_request(log: &[Entry], step: usize) -> Option<SentRequest> {
    let is_reply = |(_, entry): &(_, &Entry)| matches!(entry.event, Event::ModelReplied(_));
    let mut unanswered = log.iter().enumerate().rev().take_while(|found| !is_reply(found));
    let failed = unanswered.find(|(_, entry)| matches!(entry.event, Event::ModelFailed { .. }));
    let (index, reply) = log.iter().enumerate().filter(is_reply).chain(failed).nth(step.checked_sub(1)?)?;
    let fold = Fold::of(log.get(..index)?);
    let strand = fold.strand(&reply.scope);
    Some(SentRequest { seq: reply.seq, prompt: strand.prompt.clone()?, messages: strand.messages.clone() })
}
