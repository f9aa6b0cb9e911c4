//! One scope's part of a fold: its history, its state, and how far it has come.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{Call, Entry, Event, Finished, Phase, Reply, Scope, Source, Step};
use crate::{
    JsonObject,
    id::Seq,
    message::{Finish, Message, ToolResult},
    prompt::Prompt,
    request::{Answer, RequestKind},
    state::{Reducer, Write},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Strand {
    pub prompt: Option<Prompt>,
    /// The model's history. A step's results join it when the last one is in, in the order of the calls.
    pub messages: Vec<Arc<Message>>,
    /// Where in it the messages are that were written with an id.
    pub named: BTreeMap<String, usize>,
    /// The latest input or follow-up from a user, which a compaction may have taken out of the history.
    pub request: Option<Arc<Message>>,
    /// The provider's count of the first so many messages, with the instructions and tools.
    pub measured: Option<(usize, u64)>,
    /// The step whose calls are not all finished.
    pub step: Option<Step>,
    /// Why the model stopped, while its last reply asked for no tool and nothing since needs an answer.
    pub answered: Option<Finish>,
    pub state: Arc<JsonObject>,
    /// In a node, the writes that made its state differ from its graph's.
    pub written: Vec<Write>,
    /// In a graph, the latest super-step.
    pub walk: Option<Walk>,
    /// Of a node that has finished, only this is left.
    pub finished: Option<Arc<Finished>>,
    pub turn: Turn,
}

/// What starts anew with each run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub replies: u32,
    /// Failed attempts at the next model call, and those of them that were at the present model.
    pub failures: u32,
    pub failures_of_model: u32,
    /// The text of the latest reply or conclusion.
    pub output: String,
    /// A rail or a graph has had the last word.
    pub concluded: bool,
    /// The result of the call that a graph planned.
    pub returned: Option<ToolResult>,
    /// What each rail has remembered.
    pub memory: JsonObject,
    /// Each pause by its key, with its request and any answer.
    pub pauses: BTreeMap<String, (Seq, Option<Answer>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Walk {
    /// Counted from 1.
    pub step: u32,
    pub nodes: Vec<String>,
    /// For each join that still waits, the nodes that have come.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub arrived: BTreeMap<String, BTreeSet<String>>,
    /// Whether the nodes' writes are in the state.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub merged: bool,
}

impl Strand {
    /// The calls of the open step.
    pub fn calls(&self) -> &[Call] {
        self.step.as_ref().map_or(&[], |step| &step.calls)
    }

    /// The requests that it waits on.
    pub fn open_requests(&self) -> impl Iterator<Item = Seq> {
        let pauses = self.turn.pauses.values().filter(|(_, answer)| answer.is_none()).map(|(id, _)| *id);
        self.calls().iter().filter_map(|call| Some(call.request()?.id)).chain(pauses)
    }

    /// The strand of a node that starts in this one.
    pub(super) fn branch(&self, history: bool, fields: Option<&[String]>) -> Self {
        let shared = |name: &String| Some((name.clone(), self.state.get(name)?.clone()));
        let state = fields.map_or_else(
            || Arc::clone(&self.state),
            |names| Arc::new(names.iter().filter_map(shared).collect()),
        );
        let mut branch = Self { state, request: self.request.clone(), ..Self::default() };
        if history {
            (branch.messages, branch.named) = (self.messages.clone(), self.named.clone());
        }
        branch
    }

    pub(super) fn write(&mut self, writes: &[Write], scope: &Scope) {
        for write in writes {
            write.apply(Arc::make_mut(&mut self.state));
            if !scope.is_root() {
                // Or else a cycle would keep every version of the field, in each snapshot too.
                if write.reducer == Reducer::Replace {
                    self.written.retain(|earlier| earlier.field != write.field);
                }
                self.written.push(write.clone());
            }
        }
    }

    pub(super) fn apply(&mut self, Entry { seq, scope, event, .. }: &Entry) {
        match event {
            Event::RunStarted { .. } => (self.answered, self.turn) = (None, Turn::default()),
            Event::RunEnded { .. } => self.walk = None,
            Event::PromptSet(prompt) => {
                if self.prompt.replace(prompt.clone()).is_some_and(|old| old.model.name != prompt.model.name)
                {
                    self.turn.failures_of_model = 0;
                }
            }
            Event::MessageAdded { source, message, id } => {
                // A write may later replace it, which must never part a call from its result.
                if let (Some(id), None, Message::User(_) | Message::System(_)) = (id, &self.step, &**message)
                {
                    self.named.entry(id.clone()).or_insert(self.messages.len());
                }
                self.hear(*source, message);
            }
            Event::MessageWritten { id, message } => self.push(id.clone(), Arc::clone(message)),
            Event::ModelReplied(reply) => self.open_step(*seq, reply),
            Event::ModelFailed { .. } => {
                self.turn.failures = self.turn.failures.saturating_add(1);
                self.turn.failures_of_model = self.turn.failures_of_model.saturating_add(1);
            }
            Event::ReplyRevised { text } => self.revise(text.as_deref()),
            Event::Concluded { .. } => {
                (self.answered, self.turn.concluded) = (Some(Finish::Stop), true);
                event.message().into_iter().for_each(|message| self.push(None, message));
            }
            Event::Compacted { replaced, summary } => self.compact(*replaced, summary),
            Event::CallPlanned(call) => self.step = Some(Step::planned(*seq, call)),
            Event::RequestOpened(request) if request.kind == RequestKind::Pause => {
                self.turn.pauses.insert(request.call_id.clone(), (request.id, None));
            }
            Event::RequestAnswered { request, answer } => {
                match self.turn.pauses.values_mut().find(|(id, _)| id == request) {
                    Some((_, answered)) => *answered = Some(answer.clone()),
                    None => self.advance_step(event),
                }
            }
            Event::ToolStarted { .. } | Event::RequestOpened(_) | Event::ToolFinished(_) => {
                self.advance_step(event)
            }
            Event::StateUpdated(fields) => {
                let state = Arc::make_mut(&mut self.state);
                state.extend(fields.clone());
                state.retain(|_, value| !value.is_null());
            }
            Event::StateWritten(writes) => self.write(writes, scope),
            Event::Remembered { key, value } => drop(self.turn.memory.insert(key.clone(), value.clone())),
            Event::SuperStepStarted(walk) => self.walk = Some(walk.clone()),
            Event::SuperStepEnded => self.walk.iter_mut().for_each(|walk| walk.merged = true),
            Event::NodeFinished(finished) => {
                *self = Self { finished: Some(Arc::clone(finished)), ..Self::default() }
            }
            Event::RunResumed { .. }
            | Event::RunSuspended
            | Event::NodeStarted { .. }
            | Event::Custom { .. }
            | Event::FilesChanged(_)
            | Event::Rewound { .. }
            | Event::Forked { .. } => {}
        }
        if let Some(output) = event.output() {
            output.clone_into(&mut self.turn.output);
        }
    }

    fn hear(&mut self, source: Source, message: &Arc<Message>) {
        self.push(None, Arc::clone(message));
        if source != Source::Context {
            (self.answered, self.turn.concluded) = (None, false);
        }
        if source == Source::Input {
            self.walk = None;
        }
        if matches!((source, &**message), (Source::Input | Source::FollowUp, Message::User(_))) {
            self.request = Some(Arc::clone(message));
        }
    }

    fn push(&mut self, id: Option<String>, message: Arc<Message>) {
        if let Some(step) = &mut self.step {
            return step.held.push((id, message));
        }
        let place = id.map(|id| *self.named.entry(id).or_insert(self.messages.len()));
        match place.and_then(|place| self.messages.get_mut(place)) {
            Some(earlier) => *earlier = message,
            None => self.messages.push(message),
        }
    }

    fn open_step(&mut self, seq: Seq, Reply { message, finish, usage, .. }: &Reply) {
        let turn = &mut self.turn;
        (turn.replies, turn.failures, turn.failures_of_model) = (turn.replies.saturating_add(1), 0, 0);

        self.measured = Some((self.messages.len(), usage.input));
        self.answered = message.calls.is_empty().then_some(*finish);
        self.step = (!message.calls.is_empty()).then(|| Step::new(seq, *finish, &message.calls));
        // Strict providers refuse an assistant message with neither text nor calls.
        if !message.text.is_empty() || !message.calls.is_empty() {
            self.messages.push(Arc::new(Message::Assistant(message.clone())));
        }
    }

    /// Gives the latest reply other text, or withdraws it with its calls.
    fn revise(&mut self, text: Option<&str>) {
        let Some((place, _)) = self.measured else { return };
        let in_history = matches!(self.messages.get(place).map(AsRef::as_ref), Some(Message::Assistant(_)));
        let mut said = match self.messages.get(place).map(AsRef::as_ref) {
            Some(Message::Assistant(said)) => said.clone(),
            _ => Default::default(),
        };
        text.unwrap_or_default().clone_into(&mut said.text);

        let kept = (text.is_some() && (!said.text.is_empty() || !said.calls.is_empty()))
            .then(|| Arc::new(Message::Assistant(said)));
        self.splice(place, usize::from(in_history), kept);
        if text.is_none() {
            self.answered = None;
            self.step
                .take()
                .into_iter()
                .flat_map(|step| step.held)
                .for_each(|(id, message)| self.push(id, message));
        }
    }

    fn compact(&mut self, mut replaced: usize, summary: &str) {
        // Whatever the event says, a result never outlives its call.
        while matches!(self.messages.get(replaced).map(AsRef::as_ref), Some(Message::Tool(_))) {
            replaced += 1;
        }
        if self.step.is_none() {
            self.splice(0, replaced, Some(Arc::new(Message::user(summary))));
            self.measured = None;
        }
    }

    /// Puts a message, or none, in the place of `count` others.
    fn splice(&mut self, start: usize, count: usize, message: Option<Arc<Message>>) {
        let length = self.messages.len();
        let (start, end, added) =
            (start.min(length), start.saturating_add(count).min(length), usize::from(message.is_some()));
        self.messages.splice(start..end, message);
        self.named.retain(|_, place| !(start..end).contains(place));
        self.named
            .values_mut()
            .filter(|place| **place >= end)
            .for_each(|place| *place = *place + added - (end - start));
    }

    fn advance_step(&mut self, event: &Event) {
        self.step.iter_mut().for_each(|step| step.apply(event));
        let Some(step) = self.step.take_if(|step| step.calls.iter().all(Call::is_finished)) else { return };
        let planned = step.calls.iter().any(|call| call.planned);
        let mut results = step.calls.into_iter().filter_map(|call| match call.phase {
            Phase::Finished(result) => Some(result),
            _ => None,
        });
        if planned {
            self.turn.returned = results.next();
        } else {
            self.messages.extend(results.map(|result| Arc::new(Message::Tool(result))));
        }
        step.held.into_iter().for_each(|(id, message)| self.push(id, message));
    }
}
