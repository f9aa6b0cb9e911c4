//! The outer layer: taking a run up, giving it to its driver, and leaving it.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use longrun_core::{
    id::{Attempt, Epoch, LetterNo, Seq},
    log::{Event, Fold, Scope, Source},
    message::Message,
    run::{RunSpec, Status, Stop, StopReason},
};
use tokio::{sync::watch, time::Instant};

use crate::{
    Execution, Exit, Program, call_ids,
    catalog::Catalog,
    journal::{Halt, Journal, Receipt},
    rail::{Matter, Point, Ruling},
    tool::RunInfo,
    writer::Writer,
};

/// A claimed run, as the engine needs it.
pub struct Assignment {
    pub run: Arc<RunInfo>,
    pub program: Arc<Program>,
    pub spec: RunSpec,
    pub epoch: Epoch,
    /// The thread's position before the run.
    pub base: Seq,
    /// The fold of the thread's whole log.
    pub fold: Fold,
    pub deadline: Option<Instant>,
}

/// What the scopes of one run share, under one epoch.
pub(crate) struct Run<'a> {
    pub catalog: &'a Catalog,
    pub program: Arc<Program>,
    pub info: Arc<RunInfo>,
    pub spec: RunSpec,
    pub writer: Writer<'a>,
    pub resumed: bool,
    /// Set when a node has failed: the others finish their calls in flight, and start none.
    pub failing: watch::Sender<bool>,
    base: Seq,
    epoch: Epoch,
    attempts: AtomicU32,
}

/// Drives a run until it ends, waits or is handed over.
pub async fn execute(
    catalog: &Catalog,
    journal: Arc<dyn Journal>,
    assignment: Assignment,
) -> Result<(), Halt> {
    let Assignment { run: info, program, spec, epoch, base, fold, deadline } = assignment;
    let run = Run {
        resumed: fold.seq > base,
        writer: Writer::new(journal, Arc::clone(&info), &catalog.observers, fold, deadline),
        failing: watch::Sender::new(false),
        attempts: AtomicU32::new(0),
        catalog,
        program,
        info,
        spec,
        base,
        epoch,
    };
    let mut root = Execution::new(&run, Scope::ROOT, &run.program.agent);
    let mut outcome = Box::pin(root.take_up()).await;
    loop {
        let exit = match outcome {
            Ok(()) => root.drive().await.map_or_else(|exit| exit, Exit::Stop),
            Err(exit) => exit,
        };
        let paused = exit == Exit::Suspend;
        if Box::pin(root.leave(exit)).await? == Receipt::Committed {
            return Ok(());
        }
        outcome = Box::pin(root.resume(paused)).await;
    }
}

impl Run<'_> {
    pub fn next_attempt(&self) -> Attempt {
        Attempt(self.epoch, self.attempts.fetch_add(1, Ordering::Relaxed).wrapping_add(1))
    }
}

impl Execution<'_> {
    async fn take_up(&mut self) -> Result<(), Exit> {
        let Run { writer, spec, info, epoch, resumed, .. } = self.run;
        self.check().await?;
        if *resumed {
            self.stage(Event::RunResumed { epoch: *epoch });
        } else {
            let told = match spec.from {
                Some(checkpoint) => writer.stage_rewind(checkpoint).await?,
                None => Vec::new(),
            };
            let goes_on = spec.from.is_some() && spec.input.messages().is_empty();
            let memories = if goes_on { self.lasting_memories() } else { Vec::new() };
            self.stage(Event::RunStarted { run: info.id, agent: info.agent.clone() });
            memories.into_iter().for_each(|event| self.stage(event));
            // As input they would start a graph afresh.
            told.into_iter().filter(|_| spec.retry.is_some()).for_each(|event| self.stage(event));
        }
        self.equip().await?;
        self.resume(true).await
    }

    /// `cut_off` says that a mount point may have been left before all its rails had decided.
    async fn resume(&self, cut_off: bool) -> Result<(), Exit> {
        self.settle_pauses()?;
        self.start().await?;
        if cut_off { self.fire_missed().await } else { Ok(()) }
    }

    /// Starts the run, unless it is past that. A rail may have paused it, or committed before its input.
    async fn start(&self) -> Result<(), Exit> {
        if self.recall(STARTED).is_some() || self.fold().run.as_ref().is_some_and(|run| run.has_input) {
            return Ok(());
        }
        // A graph that goes on from a checkpoint keeps the state that it had there.
        if self.look(|strand| strand.walk.is_none()) {
            self.stage_defaults();
        }
        self.guard(Point::BeforeInvoke, Matter::Nothing).await?;
        let mut input = self.run.spec.input.messages();
        call_ids::name_input(&mut input, &self.fold().root.messages, self.fold().seq);
        // All are judged before any is logged, so that a denial never parts a call from its result.
        let (mut taken, mut skipped) = (Vec::new(), None);
        for (index, mut message) in input.into_iter().enumerate() {
            let id = self.run.spec.message_ids.get(index).filter(|id| !id.is_empty()).cloned();
            // A client may send it again while the run that brings it is still queued.
            let is_known = self
                .look(|it| id.as_ref().and_then(|id| it.messages.get(*it.named.get(id)?)) == Some(&message));
            if is_known {
                continue;
            }
            match self.guard(Point::UserMessage, Matter::Message(&mut message)).await? {
                Ruling::Skip(text) => skipped = Some(text),
                _ => taken.push((id, message)),
            }
        }
        // A message that a rail has dropped takes its uploads with it.
        if skipped.is_none()
            && let Some(received) = self.receive_files().await?
        {
            self.stage_received(received)?;
        }
        if skipped.is_none() {
            let conflict = |problem| Stop::new(StopReason::StateConflict, problem);
            self.write(self.run.spec.writes.clone()).map_err(conflict)?;
        }
        if taken.is_empty() {
            self.remember(STARTED, true.into());
        }
        let is_open = taken.last().is_some_and(|(_, last)| !matches!(**last, Message::Assistant(_)));
        taken
            .into_iter()
            .for_each(|(id, message)| self.stage(Event::MessageAdded { source: Source::Input, message, id }));
        if let Some(text) = skipped.filter(|_| !is_open) {
            self.stage(Event::Concluded { text });
        }
        Ok(())
    }

    /// After [`Receipt::InboxChanged`] the run goes on.
    async fn leave(&self, exit: Exit) -> Result<Receipt, Halt> {
        let writer = &self.run.writer;
        let mut stop = match (exit, writer.stop()) {
            (Exit::Halt(halt), _) => return Err(halt),
            (Exit::Stop(stop), _) | (Exit::Suspend, Some(stop)) => stop,
            (Exit::HandOver, _) => return writer.hand_over().await,
            // The inbox may have been read for another purpose since the waiting scope looked.
            (Exit::Suspend, None) if !writer.answered_scopes().is_empty() => {
                return Ok(Receipt::InboxChanged);
            }
            (Exit::Suspend, None) => return writer.suspend().await,
        };
        let succeeds = |stop: &Stop| stop.reason.status() == Status::Succeeded;
        if succeeds(&stop) && self.is_mounted(Point::AfterInvoke) {
            // The commit's reply tells of any letter, with which the run would go on.
            writer.commit_results().await?;
            if writer.has_mail() || self.has_unanswered() {
                return Ok(Receipt::InboxChanged);
            }
        }
        match self.guard(Point::AfterInvoke, Matter::Stop(&stop)).await {
            Err(Exit::Halt(halt)) => return Err(halt),
            Err(Exit::Stop(instead)) if succeeds(&stop) => stop = instead,
            Err(Exit::HandOver) if succeeds(&stop) => return writer.hand_over().await,
            _ => {}
        }
        loop {
            self.screen_unread().await?;
            if succeeds(&stop) && self.has_unanswered() {
                return Ok(Receipt::InboxChanged);
            }
            // A cancel that was accepted before the end is the one that everybody is told.
            stop = writer.inbox(|inbox| inbox.stop().cloned()).unwrap_or(stop);
            let receipt = writer.end(self.run.base, stop.clone()).await?;
            if receipt == Receipt::Committed || succeeds(&stop) {
                return Ok(receipt);
            }
        }
    }

    /// Whether a message has been read from the inbox that the agent would still answer.
    fn has_unanswered(&self) -> bool {
        self.kit.agent.graph.is_none()
            && self.run.writer.inbox(|inbox| inbox.messages().any(|(_, source, _)| source != Source::Context))
    }

    /// Drops those of the waiting messages that a rail refuses, which the run's end would log.
    async fn screen_unread(&self) -> Result<(), Halt> {
        let writer = &self.run.writer;
        if !self.is_mounted(Point::UserMessage) {
            return Ok(());
        }
        let mut screened = LetterNo(0);
        let after = |screened| {
            writer.inbox(|inbox| {
                inbox.messages().find(|(no, ..)| *no > screened).map(|(no, _, it)| (no, Arc::clone(it)))
            })
        };
        while let Some((no, mut message)) = after(screened) {
            match self.fire(Point::UserMessage, Matter::Message(&mut message)).await {
                Ok(Ruling::Proceed) => writer.reword(no, message),
                Err(Exit::Halt(halt)) => return Err(halt),
                _ => drop(writer.consume(no)),
            }
            screened = no;
        }
        Ok(())
    }
}

/// Remembered by a run that logs no input, in the place of that.
const STARTED: &str = "started";

pub(crate) fn misconfigured(detail: impl ToString) -> Stop {
    Stop::new(StopReason::Misconfigured, detail.to_string())
}
