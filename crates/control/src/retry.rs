//! A retry: a new run that goes on from the last checkpoint of one that did not succeed.

use std::sync::Arc;

use longrun_core::{
    agent::{AgentRef, Selector},
    id::{RunId, Seq, TenantId},
    log::{self, CheckpointKind, Entry, Event, Fold, Source},
    message::Message,
    run::{BusyPolicy, Input, Retry, RunSpec, Status},
    secrets::Secrets,
    trace::TraceContext,
};
use longrun_store::{Page, RunFilter, RunRecord};

use crate::{Conflict, Control, ControlError, NewRun};

#[derive(Clone, Debug, Default)]
pub struct RetryOptions {
    /// The agent's latest version, and not the one that the run had.
    pub latest: bool,
    /// Lets a graph make calls again that may have changed something.
    pub repeat_effects: bool,
    pub secrets: Secrets,
    pub trace: Option<Box<TraceContext>>,
}

impl Control {
    /// A run has at most one retry, which a repeated call returns.
    pub async fn retry(
        &self,
        tenant: &TenantId,
        id: RunId,
        options: RetryOptions,
    ) -> Result<RunRecord, ControlError> {
        let run = self.run(tenant, id).await?;
        if let Some(earlier) = self.retry_of(tenant, &run).await? {
            return Ok(earlier);
        }
        match self.admit_retry(tenant, run.clone(), options).await {
            // Another call may have come between.
            Err(refused @ ControlError::Conflict { .. }) => self.retry_of(tenant, &run).await?.ok_or(refused),
            admitted => admitted,
        }
    }

    /// It is among the thread's later runs. Its idempotency key settles a race, but expires.
    async fn retry_of(&self, tenant: &TenantId, run: &RunRecord) -> Result<Option<RunRecord>, ControlError> {
        let filter = RunFilter { thread: Some(run.thread_id.clone()), ..RunFilter::default() };
        let mut page = Page { after: None, size: 16 };
        loop {
            let listed = self.store().list_runs(tenant, &filter, page).await?;
            page = Page { after: listed.items.last().map(|later| later.key), size: 256 };
            let found =
                listed.items.into_iter().find(|later| later.spec.retry.is_some_and(|it| it.of == run.id));
            if found.is_some() || !listed.more || page.after <= Some(run.key) {
                return Ok(found);
            }
        }
    }

    async fn admit_retry(
        &self,
        tenant: &TenantId,
        run: RunRecord,
        options: RetryOptions,
    ) -> Result<RunRecord, ControlError> {
        if run.spec.extraction {
            return Err(refusal("the run is an extraction of memories, which cannot be retried"));
        }
        if let Some(lineage) = run.spec.lineage {
            return Err(refusal(format!("the run is a child; retry its parent, {}", lineage.parent)));
        }
        if !run.progress.status.is_terminal() || run.progress.status == Status::Succeeded {
            let status = run.progress.status.as_str();
            return Err(refusal(format!(
                "the run's status is {status}; only one that failed, timed out or was cancelled can be retried"
            )));
        }
        let thread = self.thread(tenant, &run.thread_id).await?;
        let whole = self.whole_log(&thread).await?;
        let agent = self.agent(tenant, &run.agent).await?;
        let is_graph = agent.graph.is_some();
        let (from, input) = restart(&run, &whole, is_graph);
        if from.is_some() && (thread.head.is_some() || thread.seq != run.progress.seq) {
            return Err(moved_on());
        }
        // A model is told of such calls, but a graph would make them again.
        let redone = between(&whole, from.or(run.base).unwrap_or(run.progress.seq), run.progress.seq);
        if is_graph && !options.repeat_effects && log::has_effects(redone) {
            return Err(refusal(
                "the graph would repeat calls that may have taken effect; allow that with --repeat-effects",
            ));
        }
        let retry = Some(Retry { of: run.id, after: from.map(|_| thread.seq) });
        let mut spec = RunSpec { input, from, retry, agent_limit: None, trace: None, ..(*run.spec).clone() };
        if spec.input != run.spec.input {
            spec.files.clear();
            spec.message_ids.clear();
            spec.writes.clear();
        }
        if options.latest {
            spec.pins.clear();
            spec.skills.clear();
            spec.queue.take_if(|queue| Some(&*queue) == agent.definition.queue.as_ref());
        }
        let selector = if options.latest { Selector::Latest } else { Selector::Version(run.agent.version) };
        let new = NewRun {
            id: RunId::generate(),
            agent: AgentRef { name: run.agent.name, selector },
            thread: Some(run.thread_id),
            user: run.user,
            metadata: run.metadata,
            spec: Arc::new(spec),
            idempotency_key: Some(format!("retry:{}", run.id).parse()?),
            on_busy: BusyPolicy::Enqueue,
            start_at: None,
            confined: false,
            secrets: options.secrets,
            trace: options.trace,
        };
        self.admit(tenant, new).await
    }
}

/// The checkpoint to go on from, and the input that is still to be given there.
fn restart(run: &RunRecord, whole: &[Entry], is_graph: bool) -> (Option<Seq>, Input) {
    let (spec, end) = (&run.spec, run.progress.seq);
    let own = between(whole, run.base.unwrap_or(end), end);
    let has_input = spec.input.messages().is_empty()
        || own.iter().any(|entry| matches!(entry.event, Event::MessageAdded { source: Source::Input, .. }));
    let is_rolled_back = run.outcome.as_ref().is_some_and(|outcome| outcome.stop.rollback);
    if own.is_empty() || !has_input || is_rolled_back || spec.compact {
        return (spec.from, spec.input.clone());
    }
    let so_far = between(whole, Seq(0), end);
    let checkpoints = log::checkpoints(so_far);
    let last =
        |kind| checkpoints.iter().rfind(|it| it.run == Some(run.id) && it.kind == kind).map(|it| it.seq);
    let checkpoint = match Fold::of(so_far).root.messages.last().map(Arc::as_ref) {
        _ if is_graph => last(CheckpointKind::BeforeSuperStep),
        Some(Message::Assistant(_)) | None => last(CheckpointKind::BeforeReply),
        Some(_) => Some(end),
    };
    match checkpoint {
        Some(checkpoint) => (Some(checkpoint), Input::Messages(Vec::new())),
        None => (last(CheckpointKind::BeforeRun), spec.input.clone()),
    }
}

fn between(whole: &[Entry], after: Seq, upto: Seq) -> &[Entry] {
    let so_far = &whole[..whole.partition_point(|entry| entry.seq <= upto)];
    &so_far[so_far.partition_point(|entry| entry.seq <= after)..]
}

fn refusal(why: impl Into<String>) -> ControlError {
    ControlError::conflict(Conflict::NotRetryable, why)
}

pub(crate) fn moved_on() -> ControlError {
    refusal("its thread has moved on since; fork the thread to go on from there")
}
