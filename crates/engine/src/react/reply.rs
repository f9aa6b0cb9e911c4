//! The loop's call to its model, with the mount points around it.

use std::borrow::Cow;

use longrun_core::{
    log::Phase,
    message::Message,
    run::{Stop, StopReason},
};

use crate::{
    Execution, Exit,
    attempt::Briefing,
    model::{ModelError, ModelErrorKind},
    rail::{Matter, Point, Ruling},
};

/// Failed attempts at one model call, after which no rail gets another.
const MAX_FAILURES: u32 = 100;

impl Execution<'_> {
    /// Makes one attempt, and says whether it brought a reply that stands.
    pub(super) async fn call_model(&self, briefing: &Briefing, max_steps: u32) -> Result<bool, Exit> {
        let (writer, seen) = (&self.run.writer, self.run.writer.seen());
        // Counted from the log, so the limit holds across workers.
        if self.look(|strand| strand.turn.replies) >= max_steps {
            let limit = if self.run.spec.step_limit == Some(max_steps) { "step_limit" } else { "max_steps" };
            let detail =
                format!("the model was still going after step {max_steps}; raise `{limit}` if it needs more");
            return Err(Stop::new(StopReason::StepLimit, detail).into());
        }
        if self.is_winding_down() {
            return Err(Exit::HandOver);
        }
        let mut briefing = Cow::Borrowed(briefing);
        if self.guard(Point::BeforeModelCall, Matter::Request(&mut briefing)).await? != Ruling::Proceed {
            return Ok(false);
        }
        self.brief(&self.scope, &briefing).await?;
        // Steering that came before that commit must be in this request.
        if writer.has_mail() || writer.seen() > seen {
            return Ok(false);
        }
        match self.attempt(&self.scope, &briefing).await? {
            Ok(mut reply) => {
                Ok(self.guard(Point::AfterModelCall, Matter::Reply(&mut reply)).await? == Ruling::Proceed)
            }
            Err(error) => Box::pin(self.after_failure(&error)).await.map(|()| false),
        }
    }

    async fn after_failure(&self, error: &ModelError) -> Result<(), Exit> {
        match self.guard(Point::ModelError, Matter::ModelError(error)).await? {
            Ruling::Finish => return Ok(()),
            Ruling::Retry if self.look(|strand| strand.turn.failures) < MAX_FAILURES => return Ok(()),
            _ => {}
        }
        let Err(mut stop) = self.recover(&self.scope, error, self.agent().definition.model_retries).await?
        else {
            return Ok(());
        };
        if matches!(error.kind, ModelErrorKind::Rejected | ModelErrorKind::ContextOverflow) {
            stop.detail += " (if it is the history that is refused, go back or fork the thread)";
            // Input that stayed in the history would have every later run refused too.
            let fold = self.fold();
            stop.rollback = match &fold.root.walk {
                Some(walk) if !self.scope.is_root() => {
                    walk.step == 1 && fold.run.as_ref().is_some_and(|run| run.steps == 0)
                }
                _ => fold.root.turn.replies == 0,
            };
        }
        Err(stop.into())
    }

    /// Fires the points that follow the last committed result, which a crash or a pause may have cut off.
    pub(crate) async fn fire_missed(&self) -> Result<(), Exit> {
        let last = self.look(|strand| {
            let paused = Point::AfterModelCall.pause_key(strand.turn.replies, "");
            let paused = strand.turn.pauses.keys().any(|key| key.starts_with(&paused));
            let place = if paused { strand.measured?.0 } else { strand.messages.len().checked_sub(1)? };
            let untouched = strand.calls().iter().all(|call| call.phase == Phase::Asked);
            let is_due = strand.turn.replies > 0 && !strand.turn.concluded;
            let is_last_word = !paused
                || strand.messages.get(place + 1).is_none_or(|next| !matches!(**next, Message::Tool(_)));
            let place = if is_last_word { place } else { strand.messages.len() - 1 };
            strand.messages.get(place).filter(|_| is_due && untouched).cloned()
        });
        match last.as_deref() {
            Some(Message::Assistant(reply)) => {
                if self.guard(Point::AfterModelCall, Matter::Reply(&mut reply.clone())).await?
                    != Ruling::Proceed
                {
                    return Ok(());
                }
            }
            Some(Message::Tool(_)) => {}
            _ => return Ok(()),
        }
        if self.look(|strand| strand.step.is_none()) {
            self.guard(Point::AfterIteration, Matter::Nothing).await?;
        }
        Ok(())
    }
}
