//! Logs such as runs, people and rewinds could have written, from a fixed seed.

mod work;

use std::sync::Arc;

use longrun_core::{
    agent::Pinned,
    id::{RunId, Seq, Version},
    inbox::Inbox,
    log::{self, Entry, Event, Fold, Scope, Source},
    message::Message,
    prompt::{ModelChoice, Prompt},
    run::{Stop, StopReason},
    time::Timestamp,
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7470),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Control characters, quotes and other planes included.
pub fn text() -> impl Strategy<Value = String> {
    vec(any::<char>(), 0..8).prop_map(String::from_iter)
}

pub fn threads() -> impl Strategy<Value = Thread> {
    vec((0..20u8, 0..240usize, text()), 0..70).prop_map(|moves| {
        let mut thread = Thread { log: Vec::new(), live: vec![Fold::default()], base: 0 };
        moves.into_iter().for_each(|(kind, choice, text)| thread.play(kind, choice, &text));
        thread
    })
}

#[derive(Clone)]
pub struct Thread {
    pub log: Vec<Entry>,
    /// The fold that the writer held at each position, from 0, kept up event by event.
    pub live: Vec<Fold>,
    /// The position before the latest run.
    base: usize,
}

impl std::fmt::Debug for Thread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.log.iter().try_for_each(|entry| writeln!(f, "{} [{}] {:?}", entry.seq, entry.scope, entry.event))
    }
}

pub fn index(seq: Seq) -> usize {
    seq.0.try_into().unwrap()
}

fn prompt(model: &str) -> Event {
    let model = ModelChoice { name: model.into(), ..ModelChoice::default() };
    Event::PromptSet(Prompt { model, instructions: None, tools: None })
}

impl Thread {
    pub fn fold(&self) -> &Fold {
        self.live.last().unwrap()
    }

    fn play(&mut self, kind: u8, choice: usize, text: &str) {
        // Its position makes each text unique.
        let text = format!("<{}>{text}", self.log.len());
        match (self.fold().run.is_some(), kind) {
            (_, 0) => self.say(Source::Context, &text),
            (_, 1) => {
                let value =
                    if choice.is_multiple_of(4) { Value::Null } else { json!([text, choice as f64 / 7.0]) };
                self.push(Event::StateUpdated([((choice % 3).to_string(), value)].into_iter().collect()));
            }
            (false, 2) => {
                self.rewind(choice);
                self.push(Event::StateUpdated(Default::default()));
            }
            (false, _) => self.start(kind < 11, choice, &text),
            (true, 2) => {
                self.end(Stop { rollback: choice.is_multiple_of(2), ..StopReason::Cancelled.into() })
            }
            (true, 3) => self.say([Source::Steering, Source::Note][choice % 2], &text),
            (true, _) => self.work(kind, choice, text),
        }
    }

    fn start(&mut self, from_checkpoint: bool, choice: usize, text: &str) {
        self.base = self.log.len();
        if from_checkpoint {
            self.rewind(choice);
        }
        let agent = Pinned { name: "helper".parse().unwrap(), version: Version(1) };
        self.push(Event::RunStarted { run: RunId(uuid::Uuid::from_u128(self.base as u128)), agent });
        self.say(Source::Input, text);
        if self.fold().root.prompt.is_none() || choice.is_multiple_of(3) {
            self.push(prompt(text));
        }
    }

    fn rewind(&mut self, choice: usize) {
        let checkpoints = log::checkpoints(&self.log);
        let to =
            checkpoints.get(choice % checkpoints.len().max(1)).map_or(Seq(0), |checkpoint| checkpoint.seq);
        log::rewind(to, &self.log[index(to)..]).into_iter().for_each(|event| self.push(event));
    }

    fn end(&mut self, stop: Stop) {
        let run = self.fold().run.as_ref().unwrap().id;
        let ending =
            log::end(run, self.fold(), &Inbox::default(), stop, &self.log[self.base..], Timestamp(0));
        ending.entries.into_iter().for_each(|entry| self.push_in(&entry.scope, entry.event));
    }

    fn say(&mut self, source: Source, text: &str) {
        self.push(Event::MessageAdded { source, message: Arc::new(Message::user(text)), id: None });
    }

    fn push(&mut self, event: Event) {
        self.push_in(&Scope::ROOT, event);
    }

    fn push_in(&mut self, scope: &Scope, event: Event) {
        let mut fold = match event {
            Event::Rewound { to } => self.live[index(to)].clone(),
            _ => self.fold().clone(),
        };
        let seq = self.fold().seq.plus(1);
        let entry = Entry { seq, at: Timestamp(seq.0 / 3), scope: scope.clone(), event };
        fold.apply(&entry);
        self.live.push(fold);
        self.log.push(entry);
    }
}
