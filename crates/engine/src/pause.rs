//! Pauses: requests that belong to no call, and that a person approves or denies.

use longrun_core::{
    access::{Approver, Role},
    breakpoints::PAUSER,
    id::Seq,
    log::Event,
    request::{Answer, OpenRequest, Request, RequestKind},
    run::{Stop, StopReason},
};
use serde_json::Value;

use crate::{Execution, Exit};

impl Execution<'_> {
    /// Returns once the pause with this key is approved. It is opened only the first time.
    pub(crate) fn pause(&self, key: &str, who: &str, reason: &str, details: Value) -> Result<(), Exit> {
        if !self.look(|strand| strand.turn.pauses.contains_key(key)) {
            let request = Request {
                reason: reason.to_owned(),
                ..self.request(RequestKind::Pause, key, who, details.to_string())
            };
            self.run.writer.stage_request(OpenRequest { request, schema: None }, None);
        }
        self.settle_pauses()
    }

    /// Pauses between these nodes and the next, if the run asked for that. `step` tells such pauses apart.
    pub(crate) fn breakpoint(
        &self,
        step: u32,
        last: &[impl AsRef<str>],
        next: &[impl AsRef<str>],
    ) -> Result<(), Exit> {
        if !self.scope.is_root() || !self.run.spec.breakpoints.lie_between(last, next) {
            return Ok(());
        }
        let next = Vec::from_iter(next.iter().map(AsRef::as_ref)).join(", ");
        let key = format!("before {next} in step {step}");
        if !self.look(|strand| strand.turn.pauses.contains_key(&key)) {
            let request = Request {
                reason: format!(
                    "it asked to pause here, before {}",
                    if next.is_empty() { "its end" } else { &next }
                ),
                // It guards nothing, so whoever may start a run may let it go on.
                approvers: vec![Approver::EndUser, Approver::Role(Role::Runner)],
                ..self.request(RequestKind::Pause, &key, PAUSER, "{}".into())
            };
            self.run.writer.stage_request(OpenRequest { request, schema: None }, None);
        }
        self.settle_pauses()
    }

    /// An agent's limit on steps, or the run's if that is lower.
    pub(crate) fn step_limit(&self, own: u32) -> u32 {
        self.run.spec.step_limit.filter(|_| self.scope.is_root()).map_or(own, |asked| asked.min(own))
    }

    /// Logs the answers to this scope's pauses, and leaves unless all are approved.
    pub(crate) fn settle_pauses(&self) -> Result<(), Exit> {
        for (request, answer) in self.look(|strand| strand.turn.pauses.values().cloned().collect::<Vec<_>>())
        {
            let denial = match answer.or_else(|| self.take_answer(request, |_| {})) {
                None => return Err(Exit::Suspend),
                Some(Answer::Approve { .. }) => continue,
                Some(Answer::Deny { reason }) if !reason.is_empty() => {
                    format!("a person denied going on: {reason}")
                }
                Some(_) => "a person denied going on".to_owned(),
            };
            return Err(Stop::new(StopReason::Denied, denial).into());
        }
        Ok(())
    }

    /// Moves the answer to a request from the inbox to the log, if it has come.
    pub(crate) fn take_answer(&self, request: Seq, edit: impl FnOnce(&mut Answer)) -> Option<Answer> {
        let writer = &self.run.writer;
        let (no, mut answer) =
            writer.inbox(|inbox| inbox.answer(request).map(|(no, answer)| (no, answer.clone())))?;
        edit(&mut answer);
        self.stage(Event::RequestAnswered { request, answer: answer.clone() });
        writer.consume(no);
        Some(answer)
    }

    /// A request of this scope, to be staged next.
    pub(crate) fn request(&self, kind: RequestKind, call_id: &str, tool: &str, arguments: String) -> Request {
        let (id, scope) = (self.fold().seq.plus(1), self.scope.clone());
        let approvers = [self.agent(), &*self.run.program.agent].map(|agent| &agent.definition.approvers);
        let approvers = approvers.into_iter().find(|named| !named.is_empty());
        Request {
            id,
            kind,
            call_id: call_id.to_owned(),
            tool: tool.to_owned(),
            arguments,
            deadline: None,
            scope,
            child: None,
            reason: String::new(),
            approvers: approvers.filter(|_| kind.needs_approver()).cloned().unwrap_or_default(),
        }
    }
}
