//! Steering, context and answers: what people send to a run that has not ended.

use std::sync::Arc;

use longrun_core::{
    access::{self, Caller},
    id::{RunId, Seq, TenantId, ThreadId},
    inbox::Letter,
    invalid::Invalid,
    limits,
    log::{Event, Source},
    message::Message,
    request::{Answer, OpenRequest, Request},
};
use longrun_store::{Appended, Sent, StoreError, StoredRequest};

use crate::{Conflict, Control, ControlError, error::OPTIMISTIC_TRIES};

impl Control {
    /// `source` says when the run reads it.
    pub async fn steer(
        &self,
        tenant: &TenantId,
        run: RunId,
        source: Source,
        message: Message,
    ) -> Result<(), ControlError> {
        let letter = Letter::Message { source, message: check(message)? };
        if source == Source::FollowUp
            && self.agent(tenant, &self.run(tenant, run).await?.agent).await?.graph.is_some()
        {
            return Err(Invalid::new(
                "follow_up",
                "a graph takes none, as it would start over; enqueue another run",
            )
            .into());
        }
        match self.store().send(tenant, run, &letter).await? {
            Sent::Delivered { .. } => Ok(()),
            Sent::InboxFull => Err(inbox_full()),
            Sent::NotActive | Sent::NotOpen => {
                self.run(tenant, run).await?;
                Err(ControlError::conflict(
                    Conflict::RunEnded,
                    "the run has ended; start another on its thread",
                ))
            }
        }
    }

    /// Adds a message to a thread: to its log if it is idle, else to the inbox of the run that holds it.
    pub async fn inject(
        &self,
        tenant: &TenantId,
        id: &ThreadId,
        message: Message,
    ) -> Result<(), ControlError> {
        let (source, message) = (Source::Context, check(message)?);
        for _ in 0..OPTIMISTIC_TRIES {
            let (thread, message) = (self.thread(tenant, id).await?, Arc::clone(&message));
            let done = match thread.head {
                None => {
                    self.append(&thread, vec![Event::MessageAdded { source, message, id: None }]).await?
                        == Appended::Done
                }
                Some(run) => {
                    match self.store().send(tenant, run, &Letter::Message { source, message }).await? {
                        Sent::InboxFull => return Err(inbox_full()),
                        sent => matches!(sent, Sent::Delivered { .. }),
                    }
                }
            };
            if done {
                return Ok(());
            }
        }
        Err(ControlError::contended("the thread"))
    }

    /// Answers a run's request with this id, or without one the only request of the run and its descendants. Returns
    /// it with the run that asked.
    pub async fn answer(
        &self,
        caller: &Caller,
        run: RunId,
        id: Option<Seq>,
        answer: Answer,
    ) -> Result<(RunId, Request), ControlError> {
        let tenant = &caller.tenant;
        let not_open = || {
            let which = id.map_or("no open request".to_owned(), |id| format!("no open request {id}"));
            ControlError::conflict(
                Conflict::RequestNotOpen,
                format!("the run has {which}; it may have been answered or have expired"),
            )
        };
        let mut open = self.store().requests_of(tenant, run).await?;
        // Each run counts its own ids, so a repeated answer would otherwise reach a relative's request.
        open.retain(|stored| match id {
            Some(id) => stored.run == run && stored.open.request.id == id,
            None => stored.open.request.kind.takes_answer(),
        });
        if open.len() > 1 {
            let name = |stored: &StoredRequest| match stored.open.request.id {
                id if stored.run == run => id.to_string(),
                id => format!("{id} of run {}", stored.run),
            };
            let names: Vec<_> = open.iter().map(name).collect();
            return Err(Invalid::new(
                "request_id",
                format!(
                    "several requests are open; name one, with the run that asked it: {}",
                    names.join(", ")
                ),
            )
            .into());
        }
        let Some(StoredRequest { run, open, .. }) = open.pop() else {
            return self.run(tenant, run).await.and(Err(not_open()));
        };
        self.check_answer(caller, run, &open, &answer).await?;
        match self.deliver_answer(tenant, run, open.request.id, answer).await? {
            Sent::Delivered { .. } => Ok((run, open.request)),
            Sent::InboxFull => Err(inbox_full()),
            Sent::NotActive | Sent::NotOpen => Err(not_open()),
        }
    }

    pub async fn check_answer(
        &self,
        caller: &Caller,
        run: RunId,
        open: &OpenRequest,
        answer: &Answer,
    ) -> Result<(), ControlError> {
        // Whoever may cancel the run may as well deny.
        if open.request.kind.needs_approver()
            && !matches!(answer, Answer::Deny { .. })
            && !caller
                .may_approve(&open.request.approvers, self.run(&caller.tenant, run).await?.user.as_ref())
        {
            return Err(ControlError::forbidden(format!(
                "this may be approved only by {}",
                access::describe(&open.request.approvers)
            )));
        }
        Ok(open.check(answer)?)
    }

    /// Closes a request and wakes its run, unless it was closed already.
    pub async fn deliver_answer(
        &self,
        tenant: &TenantId,
        run: RunId,
        request: Seq,
        answer: Answer,
    ) -> Result<Sent, StoreError> {
        let sent = self.store().send(tenant, run, &Letter::Answer { request, answer }).await?;
        if let Sent::Delivered { woken: Some(queue) } = &sent {
            self.bus().announce(queue);
        }
        Ok(sent)
    }
}

fn check(message: Message) -> Result<Arc<Message>, Invalid> {
    if !matches!(message, Message::User(_) | Message::System(_)) {
        return Err(Invalid::new("message.role", "must be user or system"));
    }
    message.check("message").map(|()| Arc::new(message))
}

fn inbox_full() -> ControlError {
    let (count, mib) = (limits::INBOX_LETTERS, limits::INBOX_BYTES >> 20);
    let message = format!("too much already waits for this run; the limit is {count} messages or {mib} MiB");
    ControlError::conflict(Conflict::InboxFull, message)
}
