//! Turns what the person says into runs, steering and answers. Nothing here waits: a call sits out an outage,
//! and keys must work meanwhile.

use std::collections::{HashSet, VecDeque};

use futures::{
    FutureExt, StreamExt,
    future::{LocalBoxFuture, OptionFuture},
    stream::FuturesUnordered,
};
use longrun_proto::v1::{
    Answer, AnswerRequestRequest, CreateRunRequest, Input, Message, Request, Run, RunStatus, RunUpdate,
    SteerRunRequest, answer, run_update::Kind,
};

use super::{
    say,
    turn::{Phase, Turn},
};
use crate::{
    Client, Error, Result,
    commands::{Outcome, Session, files, memory, output::clean, silence},
};

pub struct Unsent {
    pub text: String,
    /// Whether a run that is going reads it only when it would finish.
    pub follow_up: bool,
}

pub enum Happening {
    Update(Box<Result<RunUpdate>>),
    Steered(String, Unsent, Result<()>),
    Answered(Box<Request>, Result<()>),
    Cancelled(Result<()>),
    Chore(Outcome<()>),
}

pub struct Conversation<'a> {
    session: &'a Session,
    client: &'a Client,
    /// Every run's, but for its input.
    pub template: CreateRunRequest,
    pub turn: Option<Turn>,
    /// Whether the thread is known to have had a run.
    pub begun: bool,
    unsent: VecDeque<Unsent>,
    /// Made one at a time, so that they arrive in order.
    calls: VecDeque<LocalBoxFuture<'a, Happening>>,
    chores: FuturesUnordered<LocalBoxFuture<'a, Outcome<()>>>,
    /// The threads that this process has a worker for.
    worked: HashSet<String>,
}

impl<'a> Conversation<'a> {
    pub fn new(session: &'a Session, client: &'a Client, template: CreateRunRequest) -> Self {
        let (unsent, calls, chores, worked) = <_>::default();
        Self { session, client, template, turn: None, begun: false, unsent, calls, chores, worked }
    }

    pub fn join(&mut self, run: Run) -> Outcome<()> {
        self.attend(&run)?;
        say::gap();
        self.turn = Some(Turn::new(self.client.watch(&run.id), Some(run), self.session.out));
        Ok(())
    }

    pub fn send(&mut self, message: Unsent) {
        self.unsent.push_back(message);
    }

    pub fn answer(&mut self, kind: answer::Kind) {
        let Some(request) = self.turn.as_mut().and_then(Turn::take_asked) else { return };
        let (client, run_id, request_id) = (self.client, request.run_id.clone(), request.id.clone());
        let call = client.call(AnswerRequestRequest {
            run_id,
            request_id,
            answer: Some(Answer { kind: Some(kind) }),
        });
        self.calls
            .push_back(call.map(|done| Happening::Answered(request.into(), done.map(drop))).boxed_local());
    }

    pub fn cancel(&mut self) {
        self.unsent.clear();
        if let Some(turn) = &mut self.turn {
            (turn.phase, turn.asked) = (Phase::ToCancel, None);
        }
    }

    pub fn is_calling(&self) -> bool {
        !self.calls.is_empty()
    }

    /// What was typed and has not been read by a run.
    pub fn pending(&self) -> impl Iterator<Item = String> {
        let steering = self.turn.iter().flat_map(|turn| &turn.steering);
        steering.chain(self.unsent.iter().map(|it| &it.text)).map(|text| format!("↳ {}", clean::brief(text)))
    }

    /// What was typed and never left this process.
    pub fn unsent(&self) -> impl Iterator<Item = &str> {
        self.unsent.iter().map(|it| it.text.as_str())
    }

    /// Starts the next call, if one is due.
    pub fn advance(&mut self) {
        let client = self.client;
        if self.is_calling() {
            return;
        }
        let Some(turn) = &mut self.turn else {
            if let Some(Unsent { text, .. }) = self.unsent.pop_front() {
                say::gap();
                say::own(&text);
                let request = CreateRunRequest { input: Some(Input::text(text)), ..self.template.clone() };
                self.turn = Some(Turn::new(client.run(request), None, self.session.out));
            }
            return;
        };
        let Some(run_id) = turn.id() else { return };
        if turn.phase == Phase::ToCancel {
            turn.phase = Phase::Cancelling;
            self.calls.push_back(Box::pin(async move {
                Happening::Cancelled(client.cancel(&run_id).await.map(drop))
            }));
        } else if turn.phase == Phase::Going
            && let Some(unsent) = self.unsent.pop_front()
        {
            turn.steering.push(unsent.text.clone());
            let (message, follow_up) = (Some(Message::user(unsent.text.as_str())), unsent.follow_up);
            let call = client.call(SteerRunRequest { run_id: run_id.clone(), message, follow_up });
            self.calls
                .push_back(call.map(|done| Happening::Steered(run_id, unsent, done.map(drop))).boxed_local());
        }
    }

    /// Nothing is lost when this is dropped.
    pub async fn next(&mut self) -> Happening {
        tokio::select! {
            Some(update) = OptionFuture::from(self.turn.as_mut().map(|turn| turn.updates.next())) => {
                Happening::Update(Box::new(update.unwrap_or_else(|| Err(Error::missing("ended")))))
            }
            Some(done) = OptionFuture::from(self.calls.front_mut()) => {
                self.calls.pop_front();
                done
            }
            Some(done) = self.chores.next() => Happening::Chore(done),
            else => std::future::pending().await,
        }
    }

    pub fn take(&mut self, happening: Happening) -> Outcome<()> {
        match happening {
            Happening::Update(update) => match *update {
                Ok(update) => self.update(update)?,
                Err(error) => {
                    say::problem(format!("error: {error}"));
                    if let Some(run) = self.turn.take().and_then(|turn| turn.id()) {
                        say::aside(&format!("Run {run} may go on. To join it, leave and resume the thread."));
                    }
                }
            },
            Happening::Steered(run_id, unsent, Err(error)) => {
                let has_ended = error.reason().as_deref() == Some("RUN_ENDED");
                if let Some(turn) = self.turn.as_mut().filter(|turn| turn.id() == Some(run_id)) {
                    turn.steering.pop();
                    if has_ended && turn.phase == Phase::Going {
                        turn.phase = Phase::Over;
                    }
                }
                // Too late to steer by, it starts the next run.
                if has_ended {
                    self.unsent.push_front(unsent)
                } else {
                    say::problem(format!("error: {error}"))
                }
            }
            Happening::Answered(request, Err(error)) => {
                say::problem(format!("error: {error}"));
                let is_open = !matches!(error.reason().as_deref(), Some("REQUEST_NOT_OPEN" | "RUN_ENDED"));
                if let Some(turn) = self.turn.as_mut().filter(|_| is_open) {
                    turn.reopen(*request);
                }
            }
            Happening::Cancelled(Err(error)) => {
                say::problem(format!("error: {error}"));
                self.turn.iter_mut().for_each(|turn| turn.phase = Phase::Going);
            }
            Happening::Chore(Err(failure)) => say::problem(format!("error: {failure}")),
            _ => {}
        }
        Ok(())
    }

    /// Waits for what was asked of the API and for what follows a run, such as an update of the memory.
    pub async fn finish(&mut self) {
        loop {
            // A message that has no run to go to is not worth starting one that nobody would watch.
            if self.turn.is_some() {
                self.advance();
            }
            let is_unaccepted = self.turn.as_ref().is_some_and(|turn| turn.run.is_none());
            if !is_unaccepted && !self.is_calling() && self.chores.is_empty() {
                return;
            }
            let happening = self.next().await;
            if self.take(happening).is_err() {
                return;
            }
        }
    }

    fn update(&mut self, update: RunUpdate) -> Outcome<()> {
        let (session, client) = (self.session, self.client);
        let Some(turn) = &mut self.turn else { return Ok(()) };
        turn.show(&update)?;
        match update.kind {
            Some(Kind::Accepted(run)) => {
                self.attend(&run)?;
                self.chores.push(Box::pin(async move {
                    silence::note_queue(client, &run).await;
                    silence::note_pause(client, &run).await;
                    Ok(())
                }));
            }
            Some(Kind::Ended(run)) => {
                let saw_files = turn.saw_files;
                self.turn = None;
                if run.status() == RunStatus::Succeeded {
                    self.chores.push(Box::pin(async move {
                        if saw_files {
                            files::note_artifacts(client, &run).await?;
                        }
                        memory::see_extraction_through(session, client, &run).await
                    }));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn attend(&mut self, run: &Run) -> Outcome<()> {
        self.begun = true;
        if let Some(node) = &self.session.node
            && self.worked.insert(run.thread_id.clone())
        {
            node.work_on(&run.thread_id)?;
        }
        Ok(())
    }
}
