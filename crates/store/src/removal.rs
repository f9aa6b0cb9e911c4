//! Deleting threads with all that belongs to them, one by one or for an end user.

use std::collections::{HashMap, HashSet};

use longrun_core::id::{RunId, TenantId, ThreadId, UserId};

use crate::{
    Store, StoreError, ThreadKey,
    db::{Connection, Row, sql},
    holdings,
};

/// Threads in one transaction, not counting their children.
pub(crate) const BATCH: usize = 64;

pub(crate) const LOCK_THREADS: &str =
    "SELECT key FROM threads WHERE key IN (SELECT key FROM {rows}) ORDER BY key FOR UPDATE";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deleted {
    Done,
    NotFound,
    /// This run has not ended.
    Busy(RunId),
}

/// One step toward erasing an end user. It is done when a step deletes nothing and finds nothing in its way.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Erasure {
    /// With their children.
    pub threads: usize,
    /// The runs that must end first, the latest first.
    pub in_the_way: Vec<RunId>,
}

/// The threads that were deleted, and those that were not, each with a run of its family that has not ended.
pub(crate) struct Removed {
    pub deleted: usize,
    pub busy: HashMap<ThreadKey, RunId>,
}

impl Store {
    /// The idempotency keys of its runs stay until they expire, so that a late repeat does not run again.
    pub async fn delete_thread(&self, tenant: &TenantId, id: &ThreadId) -> Result<Deleted, StoreError> {
        let mut tx = self.db.begin().await?;
        // In the order of a firing, which would otherwise deadlock with this.
        let follow_ups = "
            SELECT key FROM schedules WHERE thread_id = $2 AND tenant = $1 AND creator IS NOT NULL ORDER BY key FOR UPDATE";
        tx.run(sql(follow_ups).bind(tenant).bind(id)).await?;
        let lock =
            sql("SELECT key FROM threads WHERE tenant = $1 AND id = $2 FOR UPDATE").bind(tenant).bind(id);
        let found = keys(&tx.all(lock).await?)?;
        let Removed { deleted, busy } = remove(&mut tx, found).await?;
        tx.commit().await?;
        Ok(match busy.into_values().next() {
            Some(run) => Deleted::Busy(run),
            None if deleted == 0 => Deleted::NotFound,
            None => Deleted::Done,
        })
    }

    /// Deletes some of the threads that belong to an end user, that they had a run on, or that are forks of those.
    pub async fn erase_threads(&self, tenant: &TenantId, user: &UserId) -> Result<Erasure, StoreError> {
        let lock = "
            SELECT key FROM threads WHERE key IN (
                SELECT * FROM (SELECT key FROM threads WHERE tenant = $1 AND end_user = $2 ORDER BY key LIMIT $3) AS own
                UNION
                SELECT * FROM (SELECT thread FROM runs WHERE tenant = $1 AND end_user = $2 ORDER BY key LIMIT $3) AS shared
                UNION
                SELECT * FROM (SELECT thread FROM holdings WHERE tenant = $1 AND kind = 'guest' AND item = $2 LIMIT $3) AS forks
            ) ORDER BY key FOR UPDATE";
        let unfinished = "
            SELECT r.id FROM runs b JOIN runs r ON r.thread = b.thread
            WHERE b.id IN (SELECT id FROM {rows}) AND r.status IS NULL ORDER BY r.key DESC";
        let mut tx = self.db.begin().await?;
        let found = keys(&tx.all(sql(lock).bind(tenant).bind(user).bind(BATCH)).await?)?;
        let Removed { deleted, busy } = remove(&mut tx, found).await?;
        let runs = tx.over(sql(unfinished), &[("id", Vec::from_iter(busy.values().copied()).into())]).await?;
        tx.commit().await?;
        let mut in_the_way =
            runs.iter().map(|row| row.get("id").map(RunId)).collect::<Result<Vec<_>, _>>()?;
        // One that ended between the two looks must not pass for there being nothing left.
        in_the_way.extend(busy.into_values());
        Ok(Erasure { threads: deleted, in_the_way })
    }

    /// Deletes an end user's idempotency keys, takes their name off keys, usage and the audit, and on SQLite drops
    /// the old pages that its write-ahead log still has.
    pub async fn erase_traces(&self, tenant: &TenantId, user: &UserId) -> Result<(), StoreError> {
        let delete = "
            DELETE FROM idempotency_keys WHERE tenant = $1 AND key IN (
                SELECT key FROM idempotency_keys WHERE tenant = $1 AND end_user = $2 LIMIT 1000
            ) RETURNING created_at";
        while !self.db.writer().await?.all(sql(delete).bind(tenant).bind(user)).await?.is_empty() {}
        self.disown_keys(tenant, user).await?;
        self.disown_usage(tenant, user).await?;
        self.disown_audit(tenant, user).await?;
        if !self.db.is_postgres()
            && self
                .db
                .writer()
                .await?
                .the(sql("PRAGMA wal_checkpoint(TRUNCATE)"))
                .await?
                .get::<i64>("busy")?
                != 0
        {
            return Err(StoreError::Timeout);
        }
        Ok(())
    }
}

pub(crate) fn keys(rows: &[Row]) -> Result<Vec<ThreadKey>, StoreError> {
    rows.iter().map(|row| row.get("key").map(ThreadKey)).collect()
}

/// Deletes each of some locked threads with those of its runs' descendants, unless a run on any has not ended.
pub(crate) async fn remove(tx: &mut Connection, roots: Vec<ThreadKey>) -> Result<Removed, StoreError> {
    let unfinished = "
        SELECT i.root, (SELECT id FROM runs WHERE thread = i.key AND status IS NULL ORDER BY key LIMIT 1) AS id FROM {rows}";
    let children = "
        SELECT DISTINCT i.root, child.thread AS key
        FROM {rows} JOIN runs r ON r.thread = i.key JOIN runs child ON child.parent = r.id";
    let mut level: Vec<_> = roots.into_iter().map(|root| (root, root)).collect();
    let (mut families, mut busy) =
        (HashSet::<(ThreadKey, ThreadKey)>::from_iter(level.clone()), HashMap::new());
    while !level.is_empty() {
        let (roots, keys): (Vec<_>, Vec<_>) = level.drain(..).unzip();
        let threads = [("root", roots.into()), ("key", keys.into())];
        tx.over(sql(LOCK_THREADS), &threads).await?;
        for row in tx.over(sql(unfinished), &threads).await? {
            if let Some(run) = row.get("id")? {
                busy.entry(ThreadKey(row.get("root")?)).or_insert(RunId(run));
            }
        }
        for row in tx.over(sql(children), &threads).await? {
            let member = (ThreadKey(row.get("root")?), ThreadKey(row.get("key")?));
            level.extend(families.insert(member).then_some(member));
        }
    }
    let doomed = families.into_iter().filter(|(root, _)| !busy.contains_key(root)).map(|(_, key)| key);
    let doomed = Vec::from_iter(doomed.collect::<HashSet<_>>());
    let (deleted, threads) = (doomed.len(), [("key", doomed.into())]);

    // An agent's follow-ups belong to their thread, and would otherwise bring it back.
    let follow_ups = "
        DELETE FROM schedules WHERE creator IS NOT NULL AND thread_id IS NOT NULL
          AND (thread_id, tenant) IN (SELECT t.id, t.tenant FROM {rows} JOIN threads t ON t.key = i.key)
        RETURNING key";
    let schedules = keys(&tx.over(sql(follow_ups), &threads).await?)?;
    tx.over(
        sql("DELETE FROM occurrences WHERE schedule IN (SELECT key FROM {rows})"),
        &[("key", schedules.into())],
    )
    .await?;
    holdings::release(tx, &threads).await?;
    for delete in [
        "DELETE FROM log WHERE thread IN (SELECT key FROM {rows})",
        "DELETE FROM snapshots WHERE thread IN (SELECT key FROM {rows})",
        "DELETE FROM tags WHERE thread IN (SELECT key FROM {rows})",
        "DELETE FROM outbox WHERE thread IN (SELECT key FROM {rows})",
        "DELETE FROM runs WHERE thread IN (SELECT key FROM {rows})",
        "DELETE FROM threads WHERE key IN (SELECT key FROM {rows})",
    ] {
        tx.over(sql(delete), &threads).await?;
    }
    Ok(Removed { deleted, busy })
}
