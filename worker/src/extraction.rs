//! A worker's part in extracting memories: planning the run that follows another, and loading it.

use std::sync::Arc;

use longrun_core::{
    agent::Agent,
    id::{RunId, Seq},
    memory::{self, Owner},
    run::{Input, RunSpec, Spawn},
};
use longrun_engine::{Program, journal::Halt};

use crate::journal::{RunJournal, outlast};

/// What the run's ending is to admit, if the run succeeds.
pub(crate) fn plan(journal: &RunJournal, agent: &Agent, spec: &RunSpec) -> Option<Box<Spawn>> {
    let run = &journal.run;
    let mut spec =
        agent.extraction(run.id, spec, &Owner { tenant: run.tenant.clone(), user: run.user.clone() })?;
    spec.trace = journal.trace.get().map(|trace| Box::new(trace.context()));
    Some(Box::new(Spawn { id: RunId::generate(), request: Seq(0), agent: run.agent.clone(), spec }))
}

/// Gives an extraction its input, and returns what executes it. The source is read only now, so that its own ending
/// waits for none of this. Its thread cannot be deleted while a child lives.
pub(crate) async fn load(
    journal: &RunJournal,
    agent: &Agent,
    spec: &mut RunSpec,
) -> Result<Arc<Program>, Halt> {
    let (store, tenant) = (journal.tenure.worker.control.store(), &journal.run.tenant);
    let sourceless = || Halt::Broken("the run to extract memories from is gone".into());
    let id = spec.lineage.ok_or_else(sourceless)?.parent;
    let source = outlast(|| store.run(tenant, id)).await?.ok_or_else(sourceless)?;
    let base = source.base.unwrap_or_default();
    let before = outlast(|| store.load(source.thread, source.spec.from.unwrap_or(base))).await?.fold;
    let own = outlast(|| store.entries(source.thread, base, source.progress.seq)).await?;
    let answer = source.outcome.as_ref().map_or("", |outcome| &outcome.output);
    spec.input = Input::Messages(vec![Arc::new(memory::conversation(&before.root, &own, answer))]);
    let extractor = agent.extractor().map_err(|invalid| Halt::Broken(invalid.to_string()))?;
    Ok(Arc::new(Program::new(Arc::new(extractor), <_>::default())))
}
