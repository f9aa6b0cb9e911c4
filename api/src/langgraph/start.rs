//! What a request to create a run comes to: a new run, or answers to the one that waits.

use std::{sync::Arc, time::Duration};

use longrun_control::{Conflict, ControlError, NewRun};
use longrun_core::{
    id::{RunId, Seq},
    invalid::Invalid,
    run::StopReason,
    time::Timestamp,
};
use longrun_langgraph::{history, input::Given, run, stream::Modes};
use longrun_proto::v1::{self, BusyPolicy};
use longrun_store::{Idempotency, RunRecord, ThreadRecord};
use serde_json::json;
use tonic::Response;

use super::{
    Answer, Fields, Guest, events, found, options,
    resume::{Command, KEEPS_STATE, Resume, nothing_waits},
    state, threads,
};
use crate::{
    Api,
    convert::{read, write},
    follow::{self, Admitted, Tether},
    runs::trace_of,
};

/// How long a thread outlasts its run under `on_completion: delete`, so that a client can still reconnect.
pub(super) const LINGER: Duration = Duration::from_secs(30);

pub(super) struct Start {
    request: v1::CreateRunRequest,
    pub modes: Modes,
    cancels: bool,
    is_fleeting: bool,
    once: Option<Idempotency>,
    resumed: Option<Resume>,
    /// The run that waits, and that new input puts aside.
    displaced: Option<RunId>,
    /// The run that the same request made before, under the same idempotency key.
    repeated: Option<RunId>,
}

/// What the request says of the thread's past.
struct Past {
    checkpoint: Option<Seq>,
    given: Vec<Given>,
    command: Command,
}

impl Start {
    /// Changes nothing. `is_watched` says that the caller streams it now, and so need not join it later.
    pub async fn read(guest: &Guest, thread: &str, mut fields: Fields, is_watched: bool) -> Answer<Self> {
        let key = guest.header("idempotency-key").unwrap_or_default();
        let digest = (!key.is_empty()).then(|| fields.digest(json!([thread, guest.caller.user])));
        let mut request = v1::CreateRunRequest {
            agent: fields.required("assistant_id")?,
            thread_id: thread.to_owned(),
            idempotency_key: key.to_owned(),
            ..<_>::default()
        };
        let configured = options::apply(&mut fields, &mut request)?;
        let named = history::position("checkpoint", &fields.value("checkpoint"))?;
        let checkpoint =
            named.or(history::position("checkpoint_id", &fields.value("checkpoint_id"))?).or(configured);
        let modes = options::modes(&mut fields)?;
        if fields.flag("stream_resumable")?.unwrap_or(false) || !is_watched {
            options::remember(&modes, &mut request);
        }
        let (command, input) = Command::read(&mut fields)?;
        timing(&mut fields, &mut request)?;
        let creates = fields.choice("if_not_exists", &["reject", "create"])? == "create";
        let cancels = fields.choice("on_disconnect", &["continue", "cancel"])? == "cancel";
        let completions: &[_] = if thread.is_empty() { &["delete", "keep"] } else { &["keep"] };
        let is_fleeting = fields.choice("on_completion", completions)? == "delete";
        fields.finish()?;

        let mut start = Self {
            request,
            modes,
            cancels,
            is_fleeting,
            once: None,
            resumed: None,
            displaced: None,
            repeated: None,
        };
        if let Some(fingerprint) = digest {
            start.request.metadata.insert(run::REQUEST.into(), fingerprint.0.to_string());
            let once = start.once.insert(Idempotency { key: key.parse()?, fingerprint });
            start.repeated = Box::pin(earlier(guest, &start.request, once)).await?;
            if start.repeated.is_some() {
                return Ok(start);
            }
        }
        options::name_nodes(guest, &mut start.request).await?;
        let past = Past {
            checkpoint,
            given: options::apply_input(guest, input, &mut start.request).await?,
            command,
        };
        let thread = match thread {
            "" => None,
            id if creates => found(threads::record(guest, id).await)?,
            id => Some(threads::record(guest, id).await?),
        };
        match thread.filter(|thread| thread.seq > Seq(0)) {
            Some(thread) => Box::pin(start.place(guest, &thread, past)).await?,
            None if past.command.resume.is_some() => return Err(nothing_waits().into()),
            None if past.checkpoint > Some(Seq(0)) => {
                return Err(Invalid::new("checkpoint", "is not of this thread").into());
            }
            None => options::set_messages(past.given, &mut start.request),
        }
        Ok(start)
    }

    pub fn assistant(&self) -> &str {
        &self.request.agent
    }

    async fn place(&mut self, guest: &Guest, thread: &ThreadRecord, past: Past) -> Answer<()> {
        let Past { checkpoint, mut given, command } = past;
        let (request, asking) = (&mut self.request, state::asking(guest, thread).await?);
        let has_input = request.input.is_some() || !given.is_empty();
        if checkpoint > Some(thread.seq) {
            return Err(Invalid::new("checkpoint", "is not of this thread").into());
        }
        if checkpoint.is_some() || given.iter().any(|(id, _)| !id.is_empty()) {
            let log = state::log(guest, thread).await?;
            // The React hook names the latest checkpoint in any submit.
            let back = checkpoint.and_then(|seq| log.restart_at(seq)).filter(|seq| *seq < thread.seq);
            let undone = match thread.head.filter(|_| request.on_busy() == BusyPolicy::Rollback) {
                Some(head) => guest.api.control.run(guest.tenant(), head).await?.base,
                None => None,
            };
            given = log.view_at(back.or(undone).unwrap_or(thread.seq)).news(given)?;
            request.checkpoint = back.map(|seq| write::number(seq.0));
        }
        options::set_messages(given, request);
        match asking {
            Some(_) if command.is_update && request.checkpoint.is_none() => {
                return Err(
                    Invalid::new("command.update", format!("is not supported here: {KEEPS_STATE}")).into()
                );
            }
            Some((run, open)) if !has_input && request.checkpoint.is_none() => {
                guest.may(request.clone()).await?;
                self.resumed = Some(Resume::new(request, run, open, command)?);
            }
            _ if command.resume.is_some() => return Err(nothing_waits().into()),
            // As with LangGraph, new input puts an interrupt aside. Runs that are queued keep their turn.
            Some((run, _))
                if request.start_time.is_none()
                    && matches!(request.on_busy(), BusyPolicy::Unspecified | BusyPolicy::Reject) =>
            {
                request.set_on_busy(BusyPolicy::Enqueue);
                self.displaced = Some(run.id);
            }
            None if !has_input && thread.head.is_none() => {
                let at = request.checkpoint.map_or(thread.seq, read::position);
                request.checkpoint =
                    Some(write::number(state::log(guest, thread).await?.continuation(at)?.0));
            }
            _ => {}
        }
        Ok(())
    }

    pub async fn launch(self, guest: &Guest) -> Answer<(RunRecord, Tether)> {
        let cancels = self.cancels;
        let launched = match self.resume(guest).await? {
            Some((id, _)) => (guest.api.control.run(guest.tenant(), id).await?, tether(guest, id, cancels)),
            None => self.admit(guest, |new| guest.api.admit(guest.tenant(), new, cancels)).await?,
        };
        events::announce(guest, &launched.0.thread_id);
        Ok(launched)
    }

    /// With the cursor that its updates follow, if it is a run that goes on.
    pub async fn launch_and_watch(self, guest: &Guest) -> Answer<(Admitted, Option<(String, Seq)>)> {
        let (api, tenant, cancels) = (&guest.api, guest.tenant().clone(), self.cancels);
        let Some((id, cursor)) = self.resume(guest).await? else {
            return Ok((self.admit(guest, |new| api.admit_and_watch(tenant, new, cancels)).await?, None));
        };
        let (tether, watched) = (tether(guest, id, cancels), api.watch(tenant, id, &cursor).await?);
        Ok((Admitted { run: watched.run, tether, updates: watched.updates }, Some((cursor, watched.after))))
    }

    /// The run that goes on, if no new one is to start, with the cursor that its updates follow.
    async fn resume(&self, guest: &Guest) -> Answer<Option<(RunId, String)>> {
        match &self.resumed {
            Some(resume) => Box::pin(resume.give(guest, self.once.as_ref())).await.map(Some),
            None => Ok(self.repeated.map(|run| (run, follow::start(run)))),
        }
    }

    async fn admit<T, F>(self, guest: &Guest, admit: impl FnOnce(NewRun) -> F) -> Answer<T>
    where
        F: Future<Output = Result<T, tonic::Status>>,
    {
        let is_fleeting = self.is_fleeting;
        let create = |api: &'_ Api, request| {
            let api = api.clone();
            async move {
                let (trace, (caller, request)) = (trace_of(&request), api.open_as(request).await?);
                let mut new = api.new_run(&caller, trace, request).await?;
                // Even for an end user, who may set no other time to live.
                Arc::make_mut(&mut new.spec).thread_ttl = is_fleeting.then_some(LINGER);
                admit(new).await.map(Response::new)
            }
        };
        let admitted = guest.call(create, self.request).await?;
        if let Some(run) = self.displaced {
            super::runs::stop_run(guest, run.to_string(), StopReason::Superseded.into(), false).await?;
        }
        Ok(admitted)
    }
}

pub(super) fn tether(guest: &Guest, run: RunId, cancels: bool) -> Tether {
    if cancels { Tether::new(guest.api.clone(), guest.tenant().clone(), run) } else { Tether::default() }
}

/// Admission cannot tell a repeat: what a request comes to depends on its thread, which its first run has changed.
async fn earlier(guest: &Guest, request: &v1::CreateRunRequest, once: &Idempotency) -> Answer<Option<RunId>> {
    use longrun_store::Admitted::{KeyReused, Repeat};

    let control = &guest.api.control;
    let spent = control.store().repeat(guest.tenant(), once).await?;
    let Some(Repeat(id) | KeyReused(id)) = spent else { return Ok(None) };
    let made = control.run(guest.tenant(), id).await?;
    guest.may(request.clone()).await?;
    if !matches!(spent, Some(Repeat(_)))
        && made.metadata.get(run::REQUEST) != request.metadata.get(run::REQUEST)
    {
        let message = "the Idempotency-Key was used for another request; choose a new key";
        return Err(ControlError::conflict(Conflict::KeyReused, message).into());
    }
    guest.may(v1::GetRunRequest { run_id: id.to_string() }).await?;
    super::runs::may_see_thread(guest, &made).await?;
    Ok(Some(id))
}

fn timing(fields: &mut Fields, request: &mut v1::CreateRunRequest) -> Result<(), Invalid> {
    let strategy = fields.choice("multitask_strategy", &["enqueue", "reject", "interrupt", "rollback"])?;
    let delay = fields.duration("after_seconds", 1.0)?.filter(|delay| !delay.is_zero());
    request.start_time = delay.and_then(|delay| write::time(Timestamp::now().plus(delay)));
    if strategy == "enqueue" {
        return Ok(());
    }
    request.set_on_busy(
        BusyPolicy::from_str_name(&format!("BUSY_POLICY_{}", strategy.to_uppercase())).unwrap_or_default(),
    );
    request.metadata.insert(run::STRATEGY.into(), strategy.into());
    delay.map_or(Ok(()), |_| {
        Err(Invalid::new("multitask_strategy", "must be enqueue for a run with `after_seconds`"))
    })
}
