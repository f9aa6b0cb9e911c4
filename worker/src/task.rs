//! One claimed run's task: load it, hand it to the engine, and see that no failure goes further.

use std::{any::Any, collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use longrun_control::{Control, ControlError, Seize};
use longrun_core::{
    agent::{Agent, AgentRef, Pinned},
    log::Phase,
    run::{RunSpec, Stop, StopReason},
    secrets::Secrets,
};
use longrun_engine::{
    Assignment, Program, execute,
    journal::{Draft, Halt, Journal, Next},
    tool::RunInfo,
};
use longrun_store::{Claimed, Loaded};
use longrun_telemetry::{Outline, RunTrace, metrics};
use tokio::time::Instant;
use tracing::{Instrument, Span, field};

use crate::{
    extraction,
    held::{Key, Slot},
    journal::{RunJournal, outlast},
    tenure::Tenure,
};

enum Setback {
    Halt(Halt),
    /// The operator's settings do not let the run go on.
    Unfit(String),
}

impl From<Halt> for Setback {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

pub(crate) fn drive(tenure: Arc<Tenure>, run: Claimed, slot: Arc<Slot>) -> impl Future<Output = Key> {
    let Claimed { id, thread_id, tenant, .. } = &run;
    // At this level it names the run in every line, whatever the filter.
    let span = tracing::error_span!(target: "longrun::run", "run", run_id = %id, %thread_id, %tenant, trace_id = field::Empty);
    let (trace, outline, ancestors, extraction, brake) = <_>::default();
    attend(Arc::new(RunJournal { tenure, run, slot, trace, outline, ancestors, extraction, brake }))
        .instrument(span)
}

async fn attend(journal: Arc<RunJournal>) -> Key {
    let outcome = AssertUnwindSafe(load_and_execute(&journal)).catch_unwind().await;
    let Claimed { id, epoch, tenant, .. } = &journal.run;
    let failure = match outcome.unwrap_or_else(|panic| Err(Halt::Broken(describe(&*panic)).into())) {
        Ok(()) => None,
        Err(Setback::Halt(Halt::LeaseLost)) => {
            tracing::info!(%epoch, "a write was fenced; dropping the run");
            None
        }
        Err(Setback::Halt(why @ Halt::TooNew)) => {
            tracing::warn!("{why}; the run is left to a worker of that release");
            let store = journal.tenure.worker.control.store();
            drop(Box::pin(outlast(|| store.leave_to_newer(*id, *epoch))).await);
            None
        }
        Err(Setback::Halt(Halt::Broken(detail))) => {
            tracing::error!(detail, "a run broke");
            Some(Stop::new(StopReason::Internal, detail))
        }
        Err(Setback::Unfit(detail)) => Some(Stop::new(StopReason::Misconfigured, detail)),
    };
    if let Some(stop) = failure
        && let Err(error) =
            Box::pin(journal.tenure.worker.control.settle(tenant, *id, Seize::Failed(*epoch, stop))).await
    {
        tracing::error!(%error, "cannot end a broken run; the next audit releases it");
    }
    (*id, *epoch)
}

async fn load_and_execute(journal: &Arc<RunJournal>) -> Result<(), Setback> {
    if journal.is_recalled(&journal.run.agent.name) {
        journal.commit(&Draft { after: journal.run.seq, ..Draft::default() }, Next::HandOver).await?;
        return Ok(());
    }
    let assignment = Box::pin(load(journal)).await?;
    Ok(execute(&journal.tenure.worker.catalog, Arc::<RunJournal>::clone(journal), assignment).await?)
}

async fn load(journal: &RunJournal) -> Result<Assignment, Setback> {
    let RunJournal { tenure, run, .. } = journal;
    let deadline = run.time_left.map(|left| Instant::now() + left);
    let (worker, store) = (&tenure.worker, tenure.worker.control.store());
    let mut spec = outlast(|| store.spec(run)).await?;
    journal.ancestors.get_or_init(|| spec.ancestors.clone());
    if let Some(trace) = RunTrace::of(run.id, &spec) {
        join_trace(journal, trace).await?;
    }
    let key = (run.tenant.clone(), run.agent.clone(), spec.pins.clone(), spec.skills.clone());
    let mut program = worker.programs.get_or_insert_async(&key, link(&worker.control, run, &spec)).await?;
    journal.extraction.get_or_init(|| extraction::plan(journal, &program.agent, &spec));
    if spec.extraction {
        program = Box::pin(extraction::load(journal, &program.agent, &mut spec)).await?;
    }
    let Loaded { fold, wants_snapshot } = outlast(|| store.load(run.thread, run.seq)).await?;
    match fold.open_calls().filter(|(_, call)| call.phase == Phase::Started).count() {
        0 => tracing::debug!(epoch = %run.epoch, "took a run up"),
        calls => {
            metrics::unknown_outcomes(calls);
            tracing::info!(epoch = %run.epoch, calls, "took up a run whose calls were cut off");
        }
    }
    if wants_snapshot && let Err(error) = store.save_snapshot(run.thread, &fold).await {
        tracing::debug!(%error, "a snapshot was not saved");
    }
    let mut info = RunInfo::new(
        run.id,
        run.thread_id.clone(),
        run.agent.clone(),
        run.user.clone(),
        spec.context.clone(),
    );
    (info.tenant, info.parent, info.compact) =
        (run.tenant.clone(), spec.lineage.map(|it| it.parent), spec.compact);
    info.thread_key = run.thread.0;
    info.epoch = run.epoch;
    info.trace = journal.trace.get().map(|trace| trace.context());
    if run.may_have_secrets {
        info.secrets = secrets(&worker.control, run).await?;
    }
    info.budget =
        program.agent.definition.budget.within(spec.lineage.map(|it| it.budget).unwrap_or_default());
    Ok(Assignment { run: Arc::new(info), program, spec, epoch: run.epoch, base: run.base, fold, deadline })
}

async fn join_trace(journal: &RunJournal, trace: RunTrace) -> Result<(), Halt> {
    let RunJournal { tenure, run, .. } = journal;
    Span::current().record("trace_id", field::display(trace.context().trace.simple()));
    if trace.is_recorded() {
        trace.claimed(&tenure.worker.settings.queue, run.waited, run.epoch, run.deaths);
        let earlier = if run.seq > run.base { journal.entries(run.base, run.seq).await? } else { Vec::new() };
        journal.outline.get_or_init(|| Box::new(Outline::resume(trace.clone(), &earlier).into()));
    }
    journal.trace.get_or_init(|| Box::new(trace));
    Ok(())
}

/// Loads the run's agent with all the agents and skills that it is pinned to.
async fn link(control: &Control, run: &Claimed, spec: &RunSpec) -> Result<Arc<Program>, Setback> {
    let mut references = BTreeMap::new();
    for (name, version) in &spec.pins {
        let reference = name.parse::<AgentRef>().map_err(|invalid| Halt::Broken(invalid.to_string()))?;
        let pinned = Pinned { name: reference.name, version: *version };
        let agent = granted(control, run, &pinned).await?;
        references.insert(name.clone(), (pinned, agent));
    }
    let mut program = Program::new(granted(control, run, &run.agent).await?, references);
    program.skills = outlast(|| control.pinned_skills(&run.tenant, &spec.skills)).await?;
    Ok(Arc::new(program))
}

/// A grant may have been withdrawn since the run was admitted.
async fn granted(control: &Control, run: &Claimed, pinned: &Pinned) -> Result<Arc<Agent>, Setback> {
    let agent = outlast(|| control.agent(&run.tenant, pinned)).await?;
    control.tenants().of(&run.tenant).check_agent(&agent).map_err(|why| Setback::Unfit(why.to_string()))?;
    Ok(agent)
}

async fn secrets(control: &Control, run: &Claimed) -> Result<Secrets, Setback> {
    let read = || async {
        match control.secrets(&run.tenant, run.id).await {
            Err(ControlError::Store(error)) => Err(error),
            opened => Ok(opened),
        }
    };
    outlast(read).await?.map_err(|why| Setback::Unfit(why.to_string()))
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let message =
        panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    format!("the run panicked: {}", message.unwrap_or("no message"))
}
