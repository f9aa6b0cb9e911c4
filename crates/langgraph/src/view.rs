//! A thread as a client sees it: one more fold of the log.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use longrun_core::{
    JsonObject,
    agent::Pinned,
    breakpoints::{MODEL, TOOLS},
    id::{Attempt, RunId, Seq},
    invalid::{Invalid, quote},
    log::{Branch, Entry, Event, Fold, Scope, Source},
    message::{Assistant, Message, ToolCall},
    run::{Status, Stop},
    time::Timestamp,
};
use serde_json::Value;

use crate::{input::Given, message::Said};

#[derive(Default)]
pub struct View {
    pub(crate) fold: Fold,
    /// The conversation, which no compaction shortens, without Longrun's notes to the model.
    said: Vec<Said>,
    /// Of the run that started last.
    pub(crate) run: Option<RunId>,
    pub(crate) agent: Option<Pinned>,
    pub(crate) inputs: usize,
    pub(crate) failure: Option<Stop>,
    pub(crate) mark: Mark,
    has_changed: bool,
    /// The latest reply in each node of this super-step. A write of its text keeps its id.
    spoken: HashMap<Scope, Said>,
}

/// A checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub seq: Seq,
    pub at: Timestamp,
    pub parent: Option<Seq>,
    pub source: Origin,
    pub run: Option<RunId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    Input,
    Loop,
    Update,
}

/// What one entry did.
#[derive(Default)]
pub(crate) struct Change {
    /// In any scope.
    pub said: Option<Said>,
    pub is_checkpoint: bool,
}

impl View {
    /// `log` starts at its first entry.
    pub fn of(log: &[Entry]) -> Self {
        let (branch, mut view) = (Branch::of(log), Self::default());
        log.iter().filter(|entry| branch.contains(entry.seq)).for_each(|entry| drop(view.apply(entry)));
        view
    }

    /// Its latest checkpoint.
    pub fn checkpoint(&self) -> Seq {
        self.mark.seq
    }

    pub fn values(&self) -> Value {
        self.values_with(None)
    }

    pub(crate) fn values_with(&self, draft: Option<&Said>) -> Value {
        values(self.said.iter().chain(draft), &self.fold.root.state)
    }

    /// Those of a subgraph.
    pub(crate) fn values_in(&self, scope: &Scope) -> Value {
        let strand = self.fold.strand(scope);
        let named = |(index, message): (usize, &Arc<Message>)| {
            let known = self.said.get(index).filter(|said| said.message == *message).cloned();
            known.unwrap_or_else(|| {
                Said::new(format!("{}-{scope}-{index}", self.run_name()), Arc::clone(message))
            })
        };
        values(Vec::from_iter(strand.messages.iter().enumerate().map(named)).iter(), &strand.state)
    }

    /// The nodes that a run under way takes next.
    pub(crate) fn next(&self) -> Vec<String> {
        let root = &self.fold.root;
        match &root.walk {
            _ if self.fold.run.is_none() => Vec::new(),
            Some(walk) => {
                let is_open =
                    |node: &&String| self.fold.strand(&Scope::ROOT.node(node, walk.step)).finished.is_none();
                let open = Vec::from_iter(walk.nodes.iter().filter(is_open).cloned());
                // Clients take an empty list for the end of the run.
                if open.is_empty() { walk.nodes.clone() } else { open }
            }
            None => vec![if root.step.is_some() { TOOLS } else { MODEL }.to_owned()],
        }
    }

    pub fn call_ids(&self) -> HashSet<&str> {
        self.said
            .iter()
            .filter_map(Said::assistant)
            .flat_map(|it| &it.calls)
            .map(|it| it.id.as_str())
            .collect()
    }

    /// Leaves out what the thread has already, since many clients send the whole conversation each time.
    pub fn news(&self, given: Vec<Given>) -> Result<Vec<Given>, Invalid> {
        let known: HashMap<_, _> = self.said.iter().map(|said| (said.id.as_str(), &said.message)).collect();
        let mut calls = Vec::from_iter(
            self.said.iter().filter_map(Said::assistant).flat_map(|it| &it.calls).map(|it| it.id.clone()),
        );
        let mut news = Vec::new();
        for (id, message) in given {
            match (known.get(id.as_str()), &message) {
                (Some(old), _) if old.text() == message.text() => {}
                (Some(_), _) => {
                    let problem = format!(
                        "changes the message {}; to edit it, go on from the checkpoint before it",
                        quote(&id)
                    );
                    return Err(Invalid::new("input.messages", problem));
                }
                // Some clients close open calls themselves. Here the end of their run does.
                (None, Message::Tool(result)) if calls.contains(&result.call_id) => {}
                (None, _) => {
                    if let Message::Assistant(said) = &message {
                        calls.retain(|old| said.calls.iter().all(|call| call.id != *old));
                    }
                    news.push((id, message));
                }
            }
        }
        Ok(news)
    }

    /// Whether a write with this id would replace that message for the model too, or add a new one.
    pub fn takes_write(&self, id: &str) -> bool {
        self.fold.root.named.contains_key(id) || self.said.iter().all(|said| said.id != id)
    }

    pub(crate) fn call(&self, scope: &Scope, id: &str) -> Option<&ToolCall> {
        self.fold.strand(scope).calls().iter().map(|call| &call.asked).find(|call| call.id == id)
    }

    /// The id of the reply whose text a node has written.
    pub(crate) fn id_of_spoken(&self, message: &Message) -> Option<&str> {
        let Message::Assistant(written) = message else { return None };
        let alike =
            self.spoken.values().filter(|said| said.assistant().is_some_and(|it| it.text == written.text));
        alike.map(|said| said.id.as_str()).min()
    }

    /// After a rewind, the view must be made again with [`Self::of`].
    pub(crate) fn apply(&mut self, entry: &Entry) -> Change {
        let said = self.hear(entry);
        self.fold.apply(entry);
        match &said {
            Some(said) if entry.scope.is_root() => self.add(said, &entry.event),
            Some(said) if said.ending.is_some() => {
                drop(self.spoken.insert(entry.scope.clone(), said.clone()))
            }
            _ => {}
        }
        Change { said, is_checkpoint: entry.scope.is_root() && self.advance(entry) }
    }

    fn hear(&self, Entry { seq, scope, event, .. }: &Entry) -> Option<Said> {
        let message = event.message().filter(|_| !scope.is_aside())?;
        let own = |id: Option<&str>| id.map_or_else(|| format!("{}-{seq}", self.run_name()), str::to_owned);
        Some(match event {
            Event::MessageAdded { source: Source::Note, .. } => return None,
            Event::MessageAdded { id, .. } => Said::new(own(id.as_deref()), message),
            Event::MessageWritten { id, .. } => {
                Said::new(own(id.as_deref().or(self.id_of_spoken(&message))), message)
            }
            Event::ModelReplied(reply) => Said {
                ending: Some((reply.finish, reply.usage)),
                ..Said::new(reply_id(self.run?, reply.attempt), message)
            },
            Event::ToolFinished(result) => Said {
                tool: self.call(scope, &result.call_id).map(|call| call.name.clone()),
                ..Said::new(own(None), message)
            },
            _ => Said::new(own(None), message),
        })
    }

    fn add(&mut self, said: &Said, event: &Event) {
        self.spoken.retain(|_, spoken| spoken.id != said.id);
        match event {
            Event::MessageWritten { id: Some(id), .. }
                if let Some(old) = self.said.iter_mut().rfind(|it| it.id == *id) =>
            {
                old.clone_from(said);
            }
            Event::ReplyRevised { .. } => {}
            _ if said.message.bytes() == 0 && said.assistant().is_some() => {}
            _ => self.said.push(said.clone()),
        }
    }

    /// Takes in an entry of the root, and says whether it makes a checkpoint.
    fn advance(&mut self, entry: &Entry) -> bool {
        let (mut seq, is_idle) = (entry.seq, self.fold.run.is_none());
        let source = match &entry.event {
            Event::RunStarted { run, agent } => {
                (self.run, self.agent, self.inputs, self.failure) =
                    (Some(*run), Some(agent.clone()), 0, None);
                return false;
            }
            Event::MessageAdded { source: Source::Note, .. } => return false,
            Event::MessageAdded { source: Source::Input, .. } => Origin::Input,
            Event::MessageAdded { .. }
            | Event::MessageWritten { .. }
            | Event::StateUpdated(_)
            | Event::StateWritten(_)
                if is_idle =>
            {
                Origin::Update
            }
            Event::ReplyRevised { text } => {
                self.revise(seq, text.as_deref());
                Origin::Loop
            }
            Event::MessageAdded { .. } | Event::ModelReplied(_) => Origin::Loop,
            Event::ToolFinished(_) if self.fold.root.step.is_none() => Origin::Loop,
            // A super-step's messages follow its end, so its checkpoint lies just before whatever comes next.
            Event::SuperStepStarted(_) if self.has_changed => {
                self.spoken.clear();
                seq = Seq(seq.0 - 1);
                Origin::Loop
            }
            Event::RunEnded { stop, .. } => {
                self.spoken.clear();
                self.failure =
                    matches!(stop.reason.status(), Status::Failed | Status::TimedOut).then(|| stop.clone());
                if !self.has_changed {
                    return false;
                }
                Origin::Loop
            }
            event => {
                self.has_changed |= event.message().is_some()
                    || matches!(
                        event,
                        Event::StateUpdated(_) | Event::StateWritten(_) | Event::SuperStepEnded
                    );
                return false;
            }
        };
        // The messages of one input are one checkpoint, and so are the parts of one update.
        let goes_on = match source {
            Origin::Input => self.inputs > 0,
            Origin::Update => {
                (self.mark.source, self.mark.at, self.mark.seq.plus(1)) == (source, entry.at, seq)
            }
            Origin::Loop => false,
        };
        self.inputs += usize::from(source == Origin::Input);
        let parent = if goes_on { self.mark.parent } else { Some(self.mark.seq) };
        self.mark =
            Mark { seq, at: entry.at, parent, source, run: self.run.filter(|_| source != Origin::Update) };
        self.has_changed = false;
        true
    }

    /// It gets a new id, or a client would keep the text that it was streamed.
    fn revise(&mut self, seq: Seq, text: Option<&str>) {
        let id = format!("{}-{seq}", self.run_name());
        let Some(index) = self.said.iter().rposition(|said| said.ending.is_some()) else { return };
        let old = self.said.remove(index);
        if let Some((text, reply)) = text.zip(old.assistant()) {
            let message = Arc::new(Message::Assistant(Assistant { text: text.into(), ..reply.clone() }));
            self.said.insert(index, Said { id, message, ..old });
        }
    }

    fn run_name(&self) -> String {
        self.run.map_or_else(|| "message".to_owned(), |run| run.to_string())
    }
}

pub(crate) fn reply_id(run: RunId, attempt: Attempt) -> String {
    format!("run-{run}-{attempt}")
}

fn values<'a>(said: impl Iterator<Item = &'a Said>, state: &JsonObject) -> Value {
    let messages = ("messages".to_owned(), said.map(Said::to_json).collect());
    [messages].into_iter().chain(state.clone()).collect()
}
