//! Taking in a thread that another database exported.

use std::collections::BTreeSet;

use longrun_core::{
    archive,
    id::{RunId, TenantId, ThreadId},
    log::codec,
    prompt::Shared,
};

use crate::{
    Keeper, NewThread, Store, StoreError, ThreadKey,
    db::{Connection, sql},
    holdings,
    objects::{self, Grip},
    outcomes, prompts,
    tags::{self, Owner},
    threads,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Imported {
    Done,
    ThreadExists(ThreadId),
    RunExists(RunId),
}

impl Store {
    /// The threads of the children of a thread's runs, oldest first.
    pub async fn child_threads(&self, thread: ThreadKey) -> Result<Vec<ThreadId>, StoreError> {
        let select = "
            SELECT child.thread_id FROM runs r JOIN runs child ON child.parent = r.id WHERE r.thread = $1 ORDER BY child.key";
        self.db.read(sql(select).bind(thread)).await?.iter().map(|row| row.id("thread_id")).collect()
    }

    /// Stores all the threads of an archive or none. Each holds the objects with its `hashes` from the start.
    pub async fn import(
        &self,
        tenant: &TenantId,
        threads: Vec<(archive::Thread, Vec<String>)>,
    ) -> Result<Imported, StoreError> {
        let mut tx = self.db.begin().await?;
        for (index, (thread, hashes)) in threads.into_iter().enumerate() {
            let refusal = insert(&mut tx, tenant, thread, &hashes, index > 0).await?;
            if refusal != Imported::Done {
                return tx.rollback().await.map(|()| refusal);
            }
        }
        tx.commit().await.map(|()| Imported::Done)
    }
}

async fn insert(
    tx: &mut Connection,
    tenant: &TenantId,
    thread: archive::Thread,
    hashes: &[String],
    is_child: bool,
) -> Result<Imported, StoreError> {
    let archive::Thread { id, user, guests, metadata, ttl, created_at, log, runs, prompts, .. } = thread;
    let new = NewThread { id, user, metadata, log, ttl, source: None };
    let Some(key) = threads::insert(tx, tenant, &new).await?.map(|created| created.key) else {
        return Ok(Imported::ThreadExists(new.id));
    };
    let restore = sql("UPDATE threads SET created_at = $2, is_child = $3 WHERE key = $1");
    tx.run(restore.bind(key).bind(created_at).bind(is_child)).await?;
    for run in &runs {
        if !insert_run(tx, tenant, (key, &new.id), run, is_child).await? {
            return Ok(Imported::RunExists(run.id));
        }
    }
    for text in prompts {
        prompts::put(tx, tenant, &Shared::new(text), Keeper::Thread(key)).await?;
    }
    for guest in &guests {
        holdings::add(tx, key, holdings::GUEST, guest.as_str()).await?;
    }
    let hashes = BTreeSet::from_iter(hashes.iter().map(String::as_str));
    objects::hold(tx, tenant, key, Vec::from_iter(hashes), Grip::Firm).await?;
    Ok(Imported::Done)
}

/// Says whether its id was free.
async fn insert_run(
    tx: &mut Connection,
    tenant: &TenantId,
    (thread, thread_id): (ThreadKey, &ThreadId),
    run: &archive::Run,
    is_child: bool,
) -> Result<bool, StoreError> {
    let insert = "
        INSERT INTO runs (id, tenant, thread, thread_id, agent, agent_version, end_user, metadata, spec, parent,
                          status, outcome, base, seq, created_at, started_at, ended_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, (SELECT id FROM runs WHERE id = $10 AND tenant = $2),
                $11, $12, $13, $14, $15, $16, $17)
        ON CONFLICT DO NOTHING RETURNING key";
    let (metadata, spec, outcome) =
        (tags::encode(&run.metadata), codec::encode(&run.spec), outcomes::encode(&run.outcome, &[]));
    // A child that was exported alone belongs to no run here.
    let parent = run.spec.lineage.filter(|_| is_child).map(|lineage| lineage.parent);
    let insert = sql(insert).bind(run.id).bind(tenant).bind(thread).bind(thread_id).bind(&run.agent.name);
    let insert = insert
        .bind(run.agent.version)
        .bind(run.user.as_ref())
        .bind(metadata.as_deref())
        .bind(&*spec)
        .bind(parent);
    let insert =
        insert.bind(run.outcome.stop.reason.status().as_str()).bind(&*outcome).bind(run.base).bind(run.seq);
    let Some(row) = tx.one(insert.bind(run.created_at).bind(run.started_at).bind(run.ended_at)).await? else {
        return Ok(false);
    };
    tags::insert(tx, tags::of(tenant, Owner::Run, &run.metadata), row.get("key")?, thread)
        .await
        .map(|()| true)
}
