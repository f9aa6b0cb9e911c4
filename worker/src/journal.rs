//! The engine's journal, on the store and the bus.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use backon::Retryable;
use longrun_core::{
    brake::{Brake, Brakes},
    frame::{Delta, Frame},
    id::{AgentName, BrakeKey, LetterNo, Seq},
    inbox::Inbox,
    log::{Entry, Scope, codec::CodecError},
    message::ToolCall,
    prompt::{ModelRequest, Shared},
    run::{Spawn, Status, Stop, StopReason},
};
use longrun_engine::{
    journal::{Author, Draft, Halt, Journal, ModelCall, Next, Receipt, Turn},
    witness::{ModelWitness, ToolWitness},
};
use longrun_store::{Charge, Claimed, Commit, Keeper, Landed, Store, StoreError, Then, Verdict};
use longrun_telemetry::{Outline, RunFacts, RunTrace, metrics};
use parking_lot::Mutex;

use crate::{held::Slot, patiently, tenure::Tenure, witness};

pub(crate) struct RunJournal {
    pub tenure: Arc<Tenure>,
    pub run: Claimed,
    pub slot: Arc<Slot>,
    /// Both are set as the run is loaded: if it is in a trace, and if this worker sends its spans.
    pub trace: OnceLock<Box<RunTrace>>,
    pub outline: OnceLock<Box<Mutex<Outline>>>,
    /// Those of its spec, once that is loaded.
    pub ancestors: OnceLock<Vec<AgentName>>,
    /// What its ending admits if it succeeds, once it is loaded.
    pub extraction: OnceLock<Option<Box<Spawn>>>,
    /// The last brake that held something back, under which a hand-over parks the run.
    pub brake: Mutex<Option<BrakeKey>>,
}

/// Repeats a call to the store until the database is back.
pub(crate) async fn outlast<T, F: Future<Output = Result<T, StoreError>>>(
    call: impl FnMut() -> F,
) -> Result<T, Halt> {
    call.retry(patiently()).when(StoreError::is_outage).await.map_err(|error| match error {
        StoreError::Codec(CodecError::NewerFormat(_)) => Halt::TooNew,
        error => Halt::Broken(error.to_string()),
    })
}

impl RunJournal {
    fn store(&self) -> &Store {
        self.tenure.worker.control.store()
    }

    fn is_braked(&self, find: impl Fn(&Brakes) -> Option<&Brake>) -> bool {
        let found = find(&self.tenure.orders.borrow().brakes).map(|brake| brake.key);
        found.inspect(|key| *self.brake.lock() = Some(*key)).is_some()
    }

    fn report(&self, draft: &Draft, commit: &Commit, landed: &Landed) {
        let Claimed { id, tenant, thread_id: thread, agent, created_at, .. } = &self.run;
        self.outline.get().inspect(|outline| outline.lock().committed(&draft.entries));
        if let Then::End { outcome, .. } = &commit.then {
            let facts = RunFacts { id: *id, tenant, thread, agent, created_at: *created_at };
            facts.ended(self.trace.get().map(Box::as_ref), outcome, landed.at);
            match outcome.stop.reason {
                reason if reason.status() == Status::Failed => tracing::info!(?reason, "a run failed"),
                reason => tracing::debug!(?reason, "a run ended"),
            }
        }
    }

    /// Gives a child its own agent's queue and limit, and its place in the trace.
    async fn place(&self, mut child: Spawn) -> Result<Spawn, Halt> {
        let agent = outlast(|| self.tenure.worker.control.agent(&self.run.tenant, &child.agent)).await?;
        (child.spec.queue, child.spec.agent_limit) =
            (agent.definition.queue.clone(), agent.definition.max_running);
        child.spec.ancestors = self.ancestors.get().cloned().unwrap_or_default();
        child.spec.ancestors.push(self.run.agent.name.clone());
        child.spec.trace = self.trace.get().map(|trace| Box::new(trace.context_of_request(child.request)));
        Ok(child)
    }
}

#[async_trait]
impl Journal for RunJournal {
    async fn commit(&self, draft: &Draft, next: Next) -> Result<Receipt, Halt> {
        let (run, worker) = (&self.run, &self.tenure.worker);
        let then = match next {
            Next::Continue => Then::Continue,
            Next::HandOver => Then::Release,
            Next::Suspend { seen } => Then::Suspend { seen },
            Next::End { seen, outcome } => Then::End { seen, outcome },
        };
        let mut commit = Commit::new(run.id, run.thread, run.epoch, draft.after, &draft.entries, then);
        (commit.consumed, commit.opened) = (draft.consumed.clone(), draft.opened.clone());
        commit.objects.clone_from(&draft.objects);
        commit.brake = self.brake.lock().filter(|_| commit.then == Then::Release);
        if matches!(&commit.then, Then::End { outcome, .. } if outcome.stop.reason.status() == Status::Succeeded)
        {
            commit.extraction = self.extraction.get().cloned().flatten();
        }
        for child in &draft.spawned {
            commit.spawned.push(Box::pin(self.place(child.clone())).await?);
        }
        let charge = |(model, usage): &(String, _)| {
            Charge::new(run.tenant.clone(), run.user.clone(), run.agent.clone(), model, *usage)
        };
        commit.charges = draft.charges.iter().map(charge).collect();
        let commit = Arc::new(commit);
        match outlast(|| worker.committer.commit(&commit)).await? {
            Verdict::LeaseLost => {
                metrics::fenced();
                Err(Halt::LeaseLost)
            }
            Verdict::InboxChanged => Ok(Receipt::InboxChanged),
            Verdict::Committed(landed) => {
                self.slot.hear_of(landed.inbox);
                worker.control.note_charges(&commit.charges);
                if commit.is_progress() {
                    self.tenure.held.acquit(&self.slot);
                }
                if let Some(lifted) =
                    commit.brake.filter(|_| landed.ready.is_some() && commit.spawned.is_empty())
                {
                    // Or until its next renewal the worker would claim the run and hand it back, again and again.
                    self.tenure
                        .orders
                        .send_modify(|orders| orders.brakes.0.retain(|brake| brake.key != lifted));
                }
                self.report(draft, &commit, &landed);
                worker.control.announce(run.id, &commit, &landed, Some(run.started_at));
                if !landed.orphans.is_empty() {
                    worker.control.settle_orphans(&run.tenant, &landed).await;
                }
                Ok(Receipt::Committed)
            }
        }
    }

    async fn keep(&self, shared: &Shared, author: Author) -> Result<(), Halt> {
        let tenant = &self.run.tenant;
        let keeper = if author == Author::Agent { Keeper::Tenant } else { Keeper::Thread(self.run.thread) };
        let put = async { Box::pin(outlast(|| self.store().put_prompt(tenant, shared, keeper))).await };
        self.tenure.worker.kept.get_or_insert_async(&(tenant.clone(), shared.digest, keeper), put).await
    }

    async fn entries(&self, after: Seq, upto: Seq) -> Result<Vec<Entry>, Halt> {
        outlast(|| self.store().entries(self.run.thread, after, upto)).await
    }

    async fn inbox(&self) -> Result<Inbox, Halt> {
        let heard_of = self.latest_letter();
        let inbox = outlast(|| self.store().inbox(self.run.id)).await?;
        // The counter only rises, unless someone else has ended the run.
        if inbox.seen < heard_of { Err(Halt::LeaseLost) } else { Ok(inbox) }
    }

    fn latest_letter(&self) -> LetterNo {
        *self.slot.latest_letter.borrow()
    }

    async fn mail(&self, seen: LetterNo) {
        // The sender lives in the slot, so this cannot fail.
        drop(self.slot.latest_letter.subscribe().wait_for(|latest| *latest > seen).await);
    }

    async fn leased(&self) {
        self.tenure.validity.wait().await;
    }

    async fn refusal(&self, model: &str, is_priced: bool) -> Result<Option<Stop>, Halt> {
        let (control, tenant) = (&self.tenure.worker.control, &self.run.tenant);
        let policy = control.tenants().of(tenant);
        if let Err(why) = policy.check_model(model) {
            return Ok(Some(Stop::new(StopReason::Misconfigured, why)));
        }
        match policy.budget {
            None => Ok(None),
            Some(budget) if budget.cost.is_some() && !is_priced => {
                let why = format!(
                    "the tenant has a budget for cost, and `{model}` has no price under `models` in longrun.yaml"
                );
                Ok(Some(Stop::new(StopReason::Misconfigured, why)))
            }
            Some(_) => Ok(Box::pin(outlast(|| control.overspent(tenant)))
                .await?
                .map(|why| Stop::new(StopReason::Budget, why))),
        }
    }

    fn turn(&self, call: ModelCall<'_>) -> Option<Turn> {
        self.tenure.worker.providers.turn(self.run.id, call)
    }

    fn pause_provider(&self, model: &str, pause: Duration) {
        self.tenure.worker.providers.turnstile.pause(model, pause);
    }

    async fn sit_out(&self, model: &str, pause: Duration) {
        self.tenure.worker.providers.turnstile.sit_out(self.run.id, model, pause).await;
    }

    fn publish(&self, delta: Delta) {
        if self.tenure.validity.holds() {
            self.tenure.worker.control.bus().publish(self.run.id, Frame::Delta(delta).encode());
        }
    }

    fn witness_model(&self, scope: &Scope, request: &ModelRequest) -> Box<dyn ModelWitness> {
        let mut outline = self.outline.get().map(|outline| outline.lock());
        Box::new(witness::ModelCall::begin(outline.as_deref_mut(), &self.run.thread_id, scope, request))
    }

    fn witness_tool(&self, scope: &Scope, tool: &str, call: &ToolCall) -> Box<dyn ToolWitness> {
        let (outline, of_run) =
            (self.outline.get().map(|it| it.lock()), self.trace.get().map(|it| it.context()));
        Box::new(witness::ToolTry::begin(outline.as_deref(), of_run, scope, tool, call))
    }

    fn is_recalled(&self, agent: &AgentName) -> bool {
        let Claimed { tenant, agent: own, .. } = &self.run;
        let agents = || [&own.name, agent].into_iter().chain(self.ancestors.get().into_iter().flatten());
        self.is_braked(|brakes| agents().find_map(|agent| brakes.on_agent(tenant, agent)))
            || self.tenure.is_draining()
    }

    async fn recalled(&self, agent: &AgentName) {
        let mut orders = self.tenure.orders.subscribe();
        while !self.is_recalled(agent) {
            self.tenure.shutdown.run_until_cancelled(orders.changed()).await;
        }
    }

    fn holds_back(&self, tool: &str, call: &ToolCall) -> bool {
        self.is_braked(|brakes| brakes.on_tool(&self.run.tenant, tool, &call.name))
    }
}
