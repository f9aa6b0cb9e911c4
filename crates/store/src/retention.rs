//! What expires: idle threads that have a time to live, and bookkeeping that has served its purpose.
//!
//! No index follows a thread's `updated_at`, which would make every run dearer. A thread has a `check_at` instead,
//! before which it cannot expire; whoever looks then deletes it or moves that on.

use std::time::Duration;

use longrun_core::{
    id::{TenantId, ThreadId},
    time::millis,
};

use crate::{
    Store, StoreError, ThreadKey,
    db::{Statement, sql},
    removal::{self, BATCH, keys},
};

/// Rows of bookkeeping in one statement.
const ROWS: usize = 1000;

impl Store {
    pub async fn tenant_ttl(&self, tenant: &TenantId) -> Result<Option<Duration>, StoreError> {
        let row = self.db.read_one(sql("SELECT ttl FROM retention WHERE tenant = $1").bind(tenant)).await?;
        row.map_or(Ok(None), |row| row.duration("ttl"))
    }

    pub async fn set_tenant_ttl(&self, tenant: &TenantId, ttl: Option<Duration>) -> Result<(), StoreError> {
        let set =
            "INSERT INTO retention VALUES ($1, $2, 0) ON CONFLICT (tenant) DO UPDATE SET ttl = $2, swept = 0";
        let statement = match ttl {
            Some(ttl) => sql(set).bind(tenant).bind(millis(ttl)),
            None => sql("DELETE FROM retention WHERE tenant = $1").bind(tenant),
        };
        let mut tx = self.db.begin().await?;
        tx.run(statement).await?;
        tx.commit().await
    }

    /// Without a time of its own, a thread has its tenant's.
    pub async fn set_thread_ttl(
        &self,
        tenant: &TenantId,
        id: &ThreadId,
        ttl: Option<Duration>,
    ) -> Result<(), StoreError> {
        let set = sql("UPDATE threads SET ttl = $3, check_at = now_ms() WHERE tenant = $1 AND id = $2");
        let mut tx = self.db.begin().await?;
        tx.run(set.bind(tenant).bind(id).bind(ttl.map(millis))).await?;
        tx.commit().await
    }

    /// Has the next threads that are as old as their tenant's time to live checked. Returns how many.
    pub async fn sweep_tenants(&self) -> Result<usize, StoreError> {
        let ripe = "
            SELECT tenant FROM retention r WHERE now_ms() - ttl >= (
                SELECT created_at FROM threads t WHERE t.tenant = r.tenant AND t.key > r.swept AND t.key > 0
                ORDER BY t.key LIMIT 1
            )";
        let mut swept = 0;
        for row in self.db.read(sql(ripe)).await? {
            swept += self.sweep(&row.id("tenant")?).await?;
        }
        Ok(swept)
    }

    async fn sweep(&self, tenant: &TenantId) -> Result<usize, StoreError> {
        let next = "
            SELECT key, created_at <= now_ms() - $3 AS ripe FROM threads WHERE tenant = $1 AND key > $2 AND key > 0
            ORDER BY key LIMIT $4";
        let lock = "SELECT key FROM threads WHERE key IN (SELECT key FROM {rows}) FOR UPDATE SKIP LOCKED";
        let mark =
            "UPDATE threads SET check_at = now_ms() WHERE key IN (SELECT key FROM {rows}) AND NOT is_child";
        let mut tx = self.db.begin().await?;
        let policy =
            sql("SELECT ttl, swept FROM retention WHERE tenant = $1 FOR UPDATE SKIP LOCKED").bind(tenant);
        let Some(policy) = tx.one(policy).await? else { return tx.rollback().await.map(|()| 0) };
        let next = sql(next).bind(tenant).bind(policy.get::<i64>("swept")?).bind(policy.get::<i64>("ttl")?);
        let mut rows = tx.all(next.bind(4 * BATCH)).await?;
        rows.truncate(rows.iter().take_while(|row| row.get("ripe").unwrap_or(false)).count());
        let mut threads = keys(&rows)?;
        // It waits for no thread, and passes over none.
        let locked = keys(&tx.over(sql(lock), &[("key", threads.clone().into())]).await?)?;
        threads.truncate(threads.iter().take_while(|thread| locked.contains(thread)).count());
        if let Some(last) = threads.last() {
            tx.run(sql("UPDATE retention SET swept = $2 WHERE tenant = $1").bind(tenant).bind(*last)).await?;
        }
        tx.over(sql(mark), &[("key", threads.clone().into())]).await?;
        tx.commit().await.map(|()| threads.len())
    }

    /// Checks some threads, and deletes those that have been idle for their time to live. Returns how many it checked.
    pub async fn expire_threads(&self) -> Result<usize, StoreError> {
        let due = || {
            sql("SELECT key FROM threads WHERE check_at <= now_ms() ORDER BY check_at LIMIT $1").bind(BATCH)
        };
        let lives = "
            SELECT t.key, t.updated_at, now_ms() AS now,
                   CASE WHEN NOT t.is_child THEN coalesce(t.ttl, (SELECT ttl FROM retention WHERE tenant = t.tenant)) END AS ttl,
                   EXISTS (SELECT 1 FROM outbox WHERE thread = t.key AND status = 'pending')
                   OR EXISTS (
                       SELECT 1 FROM schedules s
                       WHERE s.thread_id = t.id AND s.tenant = t.tenant AND (s.next_due IS NOT NULL OR s.pending > 0)
                   ) AS needed
            FROM {rows} JOIN threads t ON t.key = i.key";
        if self.db.read(due()).await?.is_empty() {
            return Ok(0);
        }
        let mut tx = self.db.begin().await?;
        let checked = keys(&tx.all(due().then(" FOR UPDATE SKIP LOCKED")).await?)?;
        let (mut expired, mut threads, mut again) = (Vec::new(), Vec::new(), Vec::new());
        for row in tx.over(sql(lives), &[("key", checked.into())]).await? {
            let (thread, ttl, now) =
                (ThreadKey(row.get("key")?), row.get::<Option<i64>>("ttl")?, row.get::<i64>("now")?);
            let ends = ttl.map(|ttl| Ok::<_, StoreError>(ttl + row.get::<i64>("updated_at")?)).transpose()?;
            if ends.is_some_and(|ends| ends <= now) && !row.get::<bool>("needed")? {
                expired.push(thread);
            }
            threads.push(thread);
            // One that is overdue and still in use is looked at every so often.
            again.push(
                ends.zip(ttl).map(|(ends, ttl)| if ends > now { ends } else { now + ttl.min(3_600_000) }),
            );
        }
        removal::remove(&mut tx, expired).await?;
        let (checked, later) =
            (threads.len(), "UPDATE threads SET check_at = i.again FROM {rows} WHERE threads.key = i.key");
        tx.over(sql(later), &[("key", threads.into()), ("again", again.into())]).await?;
        tx.commit().await.map(|()| checked)
    }

    /// The key of a run that has not ended stays. Returns how many went.
    pub async fn expire_idempotency_keys(&self, age: Duration) -> Result<usize, StoreError> {
        let old = "
            SELECT tenant, key FROM idempotency_keys k
            WHERE created_at <= now_ms() - $1 AND NOT EXISTS (SELECT 1 FROM active_runs a WHERE a.id = k.run)
            ORDER BY created_at LIMIT $2";
        self.trim("DELETE FROM idempotency_keys WHERE (tenant, key) IN (", old, age, None).await
    }

    pub async fn expire_deliveries(&self, age: Duration) -> Result<usize, StoreError> {
        let old = "
            SELECT key FROM outbox WHERE status = 'delivered' AND ended_at <= now_ms() - $1 ORDER BY ended_at LIMIT $2";
        self.trim("DELETE FROM outbox WHERE status = 'delivered' AND key IN (", old, age, None).await
    }

    pub async fn expire_audit(&self, age: Duration) -> Result<usize, StoreError> {
        let old = "SELECT key FROM audit WHERE created_at <= now_ms() - $1 ORDER BY created_at LIMIT $2";
        self.trim("DELETE FROM audit WHERE key IN (", old, age, None).await
    }

    /// A tenant's time to live also bounds its schedules' history, but for each one's last success.
    pub async fn expire_occurrences(&self) -> Result<usize, StoreError> {
        // Tenant by tenant, since a join may be planned to walk through every occurrence.
        let ripe = "
            SELECT tenant, ttl FROM retention r
            WHERE now_ms() - ttl >= (SELECT min(ended_at) FROM occurrences WHERE tenant = r.tenant AND ended_at IS NOT NULL)";
        let old = "
            SELECT schedule, due, manual FROM occurrences o WHERE tenant = $3 AND ended_at <= now_ms() - $1 AND (
                outcome <> 'succeeded'
                OR due < (SELECT max(due) FROM occurrences WHERE schedule = o.schedule AND outcome = 'succeeded')
            ) ORDER BY ended_at LIMIT $2";
        let delete = "DELETE FROM occurrences WHERE outcome NOT IN ('pending', 'started') AND (schedule, due, manual) IN (";
        let mut expired = 0;
        for row in self.db.read(sql(ripe)).await? {
            let ttl = row.duration("ttl")?.unwrap_or(Duration::MAX);
            expired += self.trim(delete, old, ttl, Some(&row.id("tenant")?)).await?;
        }
        Ok(expired)
    }

    /// Reads first, since on SQLite even a write that finds nothing holds up the others.
    pub(crate) async fn trim(
        &self,
        delete: &'static str,
        old: &'static str,
        age: Duration,
        tenant: Option<&TenantId>,
    ) -> Result<usize, StoreError> {
        let bound = |statement: Statement<'static>, rows: usize| {
            tenant.into_iter().fold(statement.bind(millis(age)).bind(rows), Statement::bind)
        };
        if self.db.read(bound(sql(old), 1)).await?.is_empty() {
            return Ok(0);
        }
        let delete = bound(sql(delete).then(old).then(") RETURNING 1"), ROWS);
        Ok(self.db.writer().await?.all(delete).await?.len())
    }
}
