//! Going back in a thread: checkpoints, forks, updates of state, and what a model was sent.

use longrun_core::{
    JsonObject,
    id::{Seq, TenantId, ThreadId},
    invalid::{Invalid, quote},
    limits,
    log::{self, Entry, Event, Fold, Scope},
    message::Message,
    prompt::ModelRequest,
    run::{Input, RunSpec, check_object},
    state,
    time::Timestamp,
};
use longrun_store::{Appended, NewThread, StoreError, ThreadRecord};

use crate::{Conflict, Control, ControlError, Resource, error::OPTIMISTIC_TRIES};

impl Control {
    pub async fn create_thread(
        &self,
        tenant: &TenantId,
        new: &NewThread,
    ) -> Result<ThreadRecord, ControlError> {
        limits::check_metadata(&new.metadata)?;
        new.ttl.map_or(Ok(()), |ttl| limits::check_period("ttl", ttl))?;
        self.store().create_thread(tenant, new).await?.ok_or_else(|| {
            ControlError::conflict(
                Conflict::ThreadExists,
                format!("the thread {} exists already", quote(new.id.as_str())),
            )
        })
    }

    pub async fn whole_log(&self, thread: &ThreadRecord) -> Result<Vec<Entry>, StoreError> {
        self.store().entries(thread.key, Seq(0), thread.seq).await
    }

    /// Copies a thread up to a checkpoint, by default its last.
    pub async fn fork(
        &self,
        tenant: &TenantId,
        from: &ThreadId,
        at: Option<Seq>,
        id: ThreadId,
    ) -> Result<ThreadRecord, ControlError> {
        let thread = self.thread(tenant, from).await?;
        let whole = self.whole_log(&thread).await?;
        let at = match at {
            Some(at) => check_checkpoint(&whole, at).map(|()| at)?,
            None => log::checkpoints(&whole).last().map_or(Seq(0), |last| last.seq),
        };
        let log = log::fork(from, &whole, at, Timestamp::now());
        let new = NewThread {
            id,
            user: thread.user,
            metadata: thread.metadata,
            log,
            ttl: None,
            source: Some(thread.key),
        };
        match self.create_thread(tenant, &new).await {
            // It may as well be the source that is gone.
            Err(refusal @ ControlError::Conflict { .. }) => self.thread(tenant, from).await.and(Err(refusal)),
            created => created,
        }
    }

    /// Replaces some fields of an idle thread's state and writes others, after going back to `from` if given.
    pub async fn update_state(
        &self,
        tenant: &TenantId,
        id: &ThreadId,
        (fields, writes): (JsonObject, JsonObject),
        from: Option<Seq>,
    ) -> Result<Seq, ControlError> {
        check_object("values", &fields)?;
        check_object("writes", &writes)?;
        if fields.contains_key(state::MESSAGES) {
            return Err(Invalid::new(
                "values.messages",
                "is the conversation; inject a message, or edit a run",
            )
            .into());
        }
        for _ in 0..OPTIMISTIC_TRIES {
            let thread = self.thread(tenant, id).await?;
            thread.head.map_or(Ok(()), |run| Err(ControlError::thread_busy(run)))?;
            let mut events = Vec::new();
            if let Some(from) = from {
                let whole = self.whole_log(&thread).await?;
                check_checkpoint(&whole, from)?;
                events = log::rewind(from, split(&whole, from).1);
            }
            events.push(Event::StateUpdated(fields.clone()));
            if !writes.is_empty() {
                events.extend(self.writing(tenant, &thread, from, &writes).await?);
            }
            let end = thread.seq.plus(events.len());
            if self.append(&thread, events).await? == Appended::Done {
                return Ok(end);
            }
        }
        Err(ControlError::contended("the thread"))
    }

    /// The events of some writes, by the reducers of the agent that ran last.
    async fn writing(
        &self,
        tenant: &TenantId,
        thread: &ThreadRecord,
        from: Option<Seq>,
        fields: &JsonObject,
    ) -> Result<Vec<Event>, ControlError> {
        let whole = self.whole_log(thread).await?;
        let last = whole.iter().rev().find_map(|entry| match &entry.event {
            Event::RunStarted { agent, .. } => Some(agent),
            _ => None,
        });
        let declared = match last {
            Some(agent) => self.agent(tenant, agent).await?.definition.state.clone(),
            None => <_>::default(),
        };
        let refuse = |problem| Invalid::new("writes", problem);
        let writes = fields.iter().map(|(field, value)| declared.write(field, value.clone()));
        let writes = writes.collect::<Result<Vec<_>, _>>().map_err(refuse)?;
        let present = Fold::of(split(&whole, from.unwrap_or(thread.seq)).0).root.state;
        state::check_merge(&present, [("it", &writes[..])]).map_err(refuse)?;
        let (messages, others): (Vec<_>, Vec<_>) =
            writes.into_iter().partition(|it| it.field == state::MESSAGES);
        let messages = messages.iter().flat_map(|it| state::written_messages(&it.value).unwrap_or_default());
        let messages = messages.map(|(id, message)| Event::MessageWritten { id, message: message.into() });
        Ok(messages.chain((!others.is_empty()).then_some(Event::StateWritten(others))).collect())
    }

    /// Rebuilds a step's request, and returns it with the position of its reply.
    pub async fn model_request(
        &self,
        tenant: &TenantId,
        id: &ThreadId,
        step: usize,
    ) -> Result<(Seq, ModelRequest), ControlError> {
        let whole = self.whole_log(&self.thread(tenant, id).await?).await?;
        let sent =
            log::sent_request(&whole, step).ok_or_else(|| ControlError::not_found(Resource::Step, step))?;
        let mut request =
            ModelRequest { model: sent.prompt.model, messages: sent.messages, ..ModelRequest::default() };
        if let Some(digest) = sent.prompt.instructions {
            request.instructions = self.store().prompt(tenant, digest).await?.into();
        }
        if let Some(digest) = sent.prompt.tools {
            let tools = serde_json::from_str(&self.store().prompt(tenant, digest).await?);
            request.tools = tools.map_err(|error| StoreError::Codec(error.into()))?;
        }
        Ok((sent.seq, request))
    }

    /// Refuses a run that could not continue from `checkpoint`.
    pub(crate) async fn check_restart(
        &self,
        tenant: &TenantId,
        id: &ThreadId,
        checkpoint: Seq,
        spec: &RunSpec,
    ) -> Result<(), ControlError> {
        let whole = self.whole_log(&self.thread(tenant, id).await?).await?;
        check_checkpoint(&whole, checkpoint)?;
        let then = Fold::of(split(&whole, checkpoint).0).root;
        let answered = then.walk.is_none()
            && then.messages.last().is_none_or(|last| matches!(**last, Message::Assistant(_)));
        if answered
            && !spec.compact
            && matches!(&spec.input, Input::Messages(messages) if messages.is_empty())
        {
            return Err(Invalid::new(
                "input",
                format!("is missing, and nothing waits for an answer at checkpoint {checkpoint}"),
            )
            .into());
        }
        Ok(())
    }

    pub(crate) async fn append(
        &self,
        thread: &ThreadRecord,
        events: Vec<Event>,
    ) -> Result<Appended, StoreError> {
        let at = Timestamp::now();
        let entry = |(n, event)| Entry { seq: thread.seq.plus(n), at, scope: Scope::ROOT, event };
        self.store().append_idle(thread.key, &(1..).zip(events).map(entry).collect::<Vec<_>>()).await
    }
}

fn split(whole: &[Entry], at: Seq) -> (&[Entry], &[Entry]) {
    whole.split_at(whole.partition_point(|entry| entry.seq <= at))
}

fn check_checkpoint(whole: &[Entry], at: Seq) -> Result<(), Invalid> {
    if at == Seq(0) || log::checkpoints(whole).iter().any(|checkpoint| checkpoint.seq == at) {
        return Ok(());
    }
    Err(Invalid::new(
        "checkpoint",
        format!("position {at} is not a checkpoint; list the thread's checkpoints"),
    ))
}
