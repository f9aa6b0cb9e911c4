//! The run that updates memory after another. The commit that ends that one admits it, so there is exactly one.

use longrun_core::{
    id::{QueueName, RunId},
    run::Spawn,
};

use crate::{
    StoreError,
    db::{Connection, sql},
    family,
};

/// `source` is locked, and about to end. Returns the queue on which its extraction is ready.
pub(crate) async fn admit(tx: &mut Connection, source: RunId, run: &Spawn) -> Result<QueueName, StoreError> {
    // It stays a child in `runs`, so that its thread goes wherever the source's does. But it answers nobody, outlives
    // its parent, and is no news to the parent's receivers.
    let detach = "
        UPDATE active_runs SET parent = NULL, request = NULL, root = NULL, receivers = NULL, limit_key = $2, key_limit = $3
        WHERE id = $1 RETURNING queue";
    family::admit(tx, source, run).await?;
    let turns = run.spec.concurrency.as_ref();
    let detach = sql(detach).bind(run.id).bind(turns.map(|it| it.key.as_str()));
    tx.the(detach.bind(turns.map(|it| i64::from(it.limit)))).await?.id("queue")
}
