//! Answers to requests from a channel. Each is in the audit, as one through `AnswerRequest` is.

use longrun_channels::{Decision, Receipt, Refusal, Ticket};
use longrun_control::{Conflict, ControlError};
use longrun_core::{
    access::Caller,
    id::{RunId, Seq},
    inbox::Letter,
    message::Part,
    request::{Answer, RequestKind},
};
use longrun_store::{RunRecord, Sent, StoredRequest};

use super::{Desk, messages::Arrival};

impl Desk<'_> {
    /// Takes a message as the answer to the oldest question of its sender's own run, if there is one.
    pub(super) async fn answer_question(
        self,
        Arrival { message, key, user, .. }: &Arrival<'_>,
        root: RunId,
        open: &[StoredRequest],
    ) -> Result<Option<Receipt>, ControlError> {
        let Some(asked) = open.iter().find(|it| it.open.request.kind == RequestKind::Question) else {
            return Ok(None);
        };
        let run = self.own_run(root).await?.filter(|run| run.user.as_ref() == Some(user));
        let Some(caller) = run.and_then(|_| self.channel.caller(&message.sender, Some(user))) else {
            return Ok(None);
        };
        let answer = Answer::Result { content: vec![Part::Text(message.text.clone())], is_error: false };
        if let Err(invalid) = asked.open.check(&answer) {
            return Ok(Some(Receipt::Refused(Refusal::Unfit(invalid.problem))));
        }
        let request = asked.open.request.id;
        let entry = self.record_intent(&caller, asked.run, "answer", request).await?;
        let letter = Letter::Answer { request, answer };
        let sent = self.control.store().send_once(&caller.tenant, asked.run, &letter, key, user).await?;
        let (outcome, receipt) = match sent {
            Some(Sent::Delivered { woken }) => {
                if let Some(queue) = &woken {
                    self.control.bus().announce(queue);
                }
                ("OK", Some(Receipt::Answered(root)))
            }
            Some(Sent::InboxFull) => ("RESOURCE_EXHAUSTED", Some(Receipt::Refused(Refusal::Busy))),
            Some(Sent::NotActive | Sent::NotOpen) => ("FAILED_PRECONDITION", None),
            None => ("ALREADY_EXISTS", Some(Receipt::Repeat)),
        };
        self.record_outcome(entry, outcome).await;
        Ok(receipt)
    }

    pub(super) async fn decide(self, decision: &Decision) -> Result<Receipt, ControlError> {
        let Ticket { root, asker, request } = decision.ticket;
        let Some(run) = self.own_run(root).await? else { return Ok(Receipt::Closed) };
        let Some(caller) = self.channel.caller(&decision.sender, run.user.as_ref()) else {
            return Ok(Receipt::Refused(Refusal::NotApprover));
        };
        // This also shows that the asker is of the root's family, and not just any run of the tenant.
        let open = self.control.store().requests_of(&caller.tenant, root).await?;
        if !open.iter().any(|it| it.run == asker && it.open.request.id == request) {
            return Ok(Receipt::Closed);
        }
        let (verdict, answer, receipt) = match decision.approves {
            true => ("approve", Answer::Approve { arguments: None }, Receipt::Approved),
            false => ("deny", Answer::Deny { reason: String::new() }, Receipt::Denied),
        };
        let entry = self.record_intent(&caller, asker, verdict, request).await?;
        let (outcome, receipt) = match self.control.answer(&caller, asker, Some(request), answer).await {
            Ok(_) => ("OK", receipt),
            Err(ControlError::Invalid(invalid)) => {
                ("INVALID_ARGUMENT", Receipt::Refused(Refusal::Unfit(invalid.problem)))
            }
            Err(ControlError::Conflict { kind: Conflict::Forbidden, .. }) => {
                ("PERMISSION_DENIED", Receipt::Refused(Refusal::NotApprover))
            }
            Err(ControlError::Conflict { kind: Conflict::InboxFull, .. }) => {
                ("RESOURCE_EXHAUSTED", Receipt::Refused(Refusal::Busy))
            }
            Err(ControlError::Conflict { .. } | ControlError::NotFound { .. }) => {
                ("FAILED_PRECONDITION", Receipt::Closed)
            }
            Err(error) => return Err(error),
        };
        self.record_outcome(entry, outcome).await;
        Ok(receipt)
    }

    /// A channel has no say in a run that it did not start.
    async fn own_run(self, id: RunId) -> Result<Option<RunRecord>, ControlError> {
        let run = self.control.store().run(&self.channel.tenant, id).await?;
        Ok(run.filter(|run| run.spec.reply_to.as_ref().is_some_and(|to| to.channel == self.channel.name)))
    }

    async fn record_intent(
        self,
        caller: &Caller,
        run: RunId,
        verdict: &str,
        request: Seq,
    ) -> Result<i64, ControlError> {
        let (target, detail) = (run.to_string(), format!("{verdict} {request}"));
        Ok(self.control.store().record_intent(caller, "AnswerRequest", &target, &detail).await?)
    }

    async fn record_outcome(self, entry: i64, outcome: &str) {
        if let Err(error) = self.control.store().record_outcome(entry, outcome, ["", ""]).await {
            tracing::warn!(%error, "an entry of the audit is left without its outcome");
        }
    }
}
