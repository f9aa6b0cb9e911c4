//! One run of a chat: what it has shown, and what it waits for.

use std::{collections::HashSet, time::Instant};

use longrun_proto::v1::{
    Event, MessageSource, Request, Role, Run, RunStatus, RunUpdate, StopReason, delta, event,
    run_update::Kind,
};

use super::{ask, say};
use crate::{
    Updates,
    commands::{
        Outcome,
        output::{Live, Output, clean, describe, transcript},
    },
};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Going,
    /// It has ended, and its stream has yet to say so.
    Over,
    /// Ctrl-C came before the run's id did.
    ToCancel,
    Cancelling,
}

pub struct Turn {
    pub updates: Updates,
    /// `None` until it is accepted.
    pub run: Option<Run>,
    pub phase: Phase,
    /// Sent to the run, and not read by it yet.
    pub steering: Vec<String>,
    pub saw_files: bool,
    /// Whether its last update was part of a reply, which may yet be retracted.
    pub is_streaming: bool,
    /// The request that the prompt is about.
    pub asked: Option<Request>,
    open: Vec<Request>,
    /// By run and id. A `waiting` that was on its way may list them still.
    answered: HashSet<(String, String)>,
    /// Whether it was started elsewhere, so that its input is not on the screen.
    joined: bool,
    live: Live,
    doing: &'static str,
    since: Instant,
}

impl Turn {
    pub fn new(updates: Updates, run: Option<Run>, out: Output) -> Self {
        Self {
            updates,
            joined: run.is_some(),
            run,
            phase: Phase::Going,
            steering: Vec::new(),
            saw_files: false,
            is_streaming: false,
            asked: None,
            open: Vec::new(),
            answered: HashSet::new(),
            live: Live::new(out),
            doing: "queued",
            since: Instant::now(),
        }
    }

    pub fn id(&self) -> Option<String> {
        self.run.as_ref().map(|run| run.id.clone())
    }

    pub fn show(&mut self, update: &RunUpdate) -> Outcome<()> {
        self.is_streaming = matches!(update.kind, Some(Kind::Delta(_)));
        if let Some(Kind::Event(Event { kind: Some(event::Kind::MessageAdded(added)), scope, .. })) =
            &update.kind
            && let Some(message) =
                added.message.as_ref().filter(|it| scope.is_empty() && it.role() == Role::User)
            && match added.source() {
                MessageSource::Steering | MessageSource::FollowUp => true,
                source => source == MessageSource::Input && self.joined,
            }
        {
            let text = transcript::content(message);
            if let Some(at) = self.steering.iter().position(|sent| *sent == text) {
                self.steering.remove(at);
            }
            self.live.end_line()?;
            if added.source() != MessageSource::Input {
                say::gap();
            }
            say::own(&text);
            return Ok(());
        }
        self.live.show(update)?;
        self.track(&self.id().unwrap_or_default(), update);
        match &update.kind {
            Some(Kind::Accepted(run)) => self.run = Some(run.clone()),
            Some(Kind::Delta(delta)) if matches!(delta.kind, Some(delta::Kind::Text(_))) => {
                self.doing = "writing"
            }
            Some(Kind::Waiting(run)) => {
                let is_open = |it: &&Request| it.takes_answer() && !self.answered.contains(&key(it));
                self.open = run.requests.iter().filter(is_open).cloned().collect();
                self.doing = "waiting";
            }
            Some(Kind::Ended(run)) => self.sum_up(run),
            _ => self.doing = "thinking",
        }
        Ok(())
    }

    /// Follows the events of the run and of its descendants.
    fn track(&mut self, run_id: &str, update: &RunUpdate) {
        match &update.kind {
            Some(Kind::Child(child)) => {
                child.update.iter().for_each(|inner| self.track(&child.run_id, inner))
            }
            Some(Kind::Event(Event { kind: Some(event::Kind::FilesChanged(_)), .. })) => {
                self.saw_files = true
            }
            Some(Kind::Event(Event { kind: Some(event::Kind::RequestAnswered(it)), .. })) => {
                let settled = (run_id.to_owned(), it.request_id.clone());
                if self.asked.as_ref().is_some_and(|asked| key(asked) == settled) {
                    say::aside(&format!(
                        "[meanwhile: {}]",
                        transcript::answer(it.answer.as_ref()).trim_end()
                    ));
                }
                self.settle(settled);
            }
            _ => {}
        }
    }

    fn settle(&mut self, settled: (String, String)) {
        self.open.retain(|request| key(request) != settled);
        self.asked.take_if(|asked| key(asked) == settled);
        self.answered.insert(settled);
    }

    /// Takes the request that the prompt is about, to answer it.
    pub fn take_asked(&mut self) -> Option<Request> {
        let asked = self.asked.clone()?;
        self.settle(key(&asked));
        Some(asked)
    }

    /// Its answer was refused, and it is still open.
    pub fn reopen(&mut self, request: Request) {
        self.answered.remove(&key(&request));
        self.open.insert(0, request);
    }

    pub fn ask_next(&mut self) {
        if self.asked.is_none() && self.phase == Phase::Going {
            self.asked = self.open.first().cloned().inspect(ask::show);
        }
    }

    pub fn status(&self) -> String {
        if let Some(request) = &self.asked {
            return ask::hint(request).into();
        }
        let elapsed = self.since.elapsed();
        let spinner = SPINNER[(elapsed.as_millis() / 100) as usize % SPINNER.len()];
        let tools = self.live.open_calls();
        let doing = match self.phase {
            Phase::ToCancel | Phase::Cancelling => {
                return format!("{spinner} cancelling · Ctrl-C again leaves");
            }
            _ if !self.open.is_empty() => "a request waits until this line is sent or cleared".into(),
            _ if tools.is_empty() => self.doing.into(),
            _ => clean::brief(&format!("running {}", tools.join(", "))),
        };
        format!("{spinner} {doing} · {}s · Enter steers · Ctrl-C cancels", elapsed.as_secs())
    }

    fn sum_up(&self, run: &Run) {
        if run.stop_reason() != StopReason::Completed {
            let standing = format!("[{}]", describe::standing(run));
            if run.status() == RunStatus::Cancelled { say::aside(&standing) } else { say::problem(standing) }
        } else if let Some(usage) = run.usage.filter(|usage| usage.output_tokens > 0) {
            let cost = if usage.cost > 0.0 { format!(" · cost {:.4}", usage.cost) } else { String::new() };
            say::aside(&format!("[{} tokens in, {} out{cost}]", usage.input_tokens, usage.output_tokens));
        }
    }
}

fn key(request: &Request) -> (String, String) {
    (request.run_id.clone(), request.id.clone())
}
