//! A message starts a run, answers a question, or is refused.
//!
//! Each of the three spends the message's idempotency key in its own transaction. So of all the copies that reach any
//! nodes, at any time, one has an effect.

use std::sync::Arc;

use longrun_channels::{Message, Receipt, Refusal};
use longrun_control::{Conflict, ControlError, NewRun, Resource};
use longrun_core::{
    delivery::ReplyTo,
    id::{IdempotencyKey, RunId, ThreadId, UserId},
    limits::Metadata,
    message,
    run::{BusyPolicy, Input, RunSpec},
    secrets::Secrets,
};
use longrun_store::{NewThread, Spent};

use super::Desk;

/// A message with the names that it has here.
pub(super) struct Arrival<'a> {
    pub message: &'a Message,
    pub key: IdempotencyKey,
    pub thread: ThreadId,
    pub user: UserId,
}

impl Desk<'_> {
    pub(super) async fn take(self, message: &Message) -> Result<Receipt, ControlError> {
        let (channel, store) = (self.channel, self.control.store());
        let arrival = Arrival {
            message,
            key: channel.key(&message.id)?,
            thread: channel.thread(&message.conversation)?,
            user: channel.user(&message.sender)?,
        };
        // A copy would be found out anyway, but only after using up some of the tenant's rate.
        if store.is_spent(&channel.tenant, &arrival.key).await? {
            return Ok(Receipt::Repeat);
        }
        let receipt = self.route(&arrival).await?;
        if matches!(receipt, Receipt::Refused(_))
            && channel.service.shows_refusals()
            && store.spend(&channel.tenant, &arrival.key, &arrival.user).await? == Spent::Before
        {
            return Ok(Receipt::Repeat);
        }
        Ok(receipt)
    }

    async fn route(self, arrival: &Arrival<'_>) -> Result<Receipt, ControlError> {
        let (message, tenant, store) = (arrival.message, &self.channel.tenant, self.control.store());
        let refuse =
            |refusal| if message.is_addressed { Receipt::Refused(refusal) } else { Receipt::Ignored };
        if !self.channel.allows(&message.sender) {
            return Ok(refuse(Refusal::Stranger));
        }
        if message.text.trim().is_empty() {
            return Ok(refuse(Refusal::NoText));
        }
        let head = match store.thread(tenant, &arrival.thread).await? {
            Some(thread) => thread.head,
            None if !message.is_addressed => return Ok(Receipt::Ignored),
            None => {
                // Admission would give the thread to its first sender, and shut out the others.
                let new = NewThread {
                    id: arrival.thread.clone(),
                    user: (!message.is_shared).then(|| arrival.user.clone()),
                    metadata: self.metadata(),
                    log: Vec::new(),
                    ttl: None,
                    source: None,
                };
                store.create_thread(tenant, &new).await?;
                None
            }
        };
        let Some(head) = head else { return self.admit(arrival, Receipt::Started).await };
        let mut open = store.requests_of(tenant, head).await?;
        open.retain(|it| it.open.request.kind.takes_answer());
        if open.is_empty() {
            return self.admit(arrival, Receipt::Started).await;
        }
        match self.answer_question(arrival, head, &open).await? {
            Some(receipt) => Ok(receipt),
            None => self.admit(arrival, Receipt::Held).await,
        }
    }

    async fn admit(
        self,
        arrival: &Arrival<'_>,
        admitted: fn(RunId) -> Receipt,
    ) -> Result<Receipt, ControlError> {
        let (channel, id) = (self.channel, RunId::generate());
        let reply_to = ReplyTo { channel: channel.name.clone(), address: arrival.message.address.clone() };
        let input = Input::Messages(vec![Arc::new(message::Message::user(arrival.message.text.clone()))]);
        let new = NewRun {
            id,
            agent: channel.agent.clone(),
            thread: Some(arrival.thread.clone()),
            user: Some(arrival.user.clone()),
            metadata: self.metadata(),
            spec: Arc::new(RunSpec { reply_to: Some(Box::new(reply_to)), ..RunSpec::new(input) }),
            idempotency_key: Some(arrival.key.clone()),
            on_busy: BusyPolicy::Enqueue,
            start_at: None,
            confined: false,
            secrets: Secrets::default(),
            trace: None,
        };
        let error = match self.control.admit(&channel.tenant, new).await {
            Ok(run) => return Ok(if run.id == id { admitted(id) } else { Receipt::Repeat }),
            Err(error) => error,
        };
        Ok(Receipt::Refused(match error {
            ControlError::Conflict { kind: Conflict::KeyReused, .. } => return Ok(Receipt::Repeat),
            // The copy that came first may have been deleted with its thread.
            ControlError::NotFound { resource: Resource::Run, .. } => return Ok(Receipt::Repeat),
            ControlError::Conflict { kind: Conflict::RateLimited | Conflict::QueueFull, .. } => Refusal::Busy,
            ControlError::Conflict { kind: Conflict::BudgetSpent, .. } => Refusal::BudgetSpent,
            ControlError::Conflict { kind: Conflict::OtherUser, .. } => Refusal::OthersConversation,
            ControlError::Conflict { kind: Conflict::Contended, .. }
            | ControlError::Store(_)
            | ControlError::Objects(_) => {
                return Err(error);
            }
            _ => {
                tracing::warn!(channel = channel.name, %error, "a channel cannot start its agent");
                Refusal::Misconfigured
            }
        }))
    }

    fn metadata(self) -> Metadata {
        Metadata::from([("longrun.channel".to_owned(), self.channel.name.clone())])
    }
}
