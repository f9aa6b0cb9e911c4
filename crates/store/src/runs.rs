//! Reading runs.

use std::sync::Arc;

use longrun_core::{
    agent::Pinned,
    id::{AgentName, Epoch, RunId, Seq, TenantId, ThreadId, UserId, Version},
    limits::Metadata,
    run::{Outcome, RunSpec, Status},
    time::Timestamp,
};

use crate::{
    Listed, Page, Store, StoreError, ThreadKey,
    db::{Row, Statement, sql},
    outcomes,
    tags::{self, Owner},
    threads::by_tenant,
};

#[derive(Clone, Debug, PartialEq)]
pub struct RunRecord {
    pub id: RunId,
    /// Its place in the order of admission.
    pub key: i64,
    pub thread: ThreadKey,
    pub thread_id: ThreadId,
    pub agent: Pinned,
    pub user: Option<UserId>,
    pub metadata: Metadata,
    pub spec: Arc<RunSpec>,
    pub progress: Progress,
    /// Its events follow this position. `None` until it is its thread's head.
    pub base: Option<Seq>,
    /// Workers that died under it since it last made progress.
    pub orphaned: i64,
    pub outcome: Option<Outcome>,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

/// The part of a run that tells a watcher whether it has missed something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub status: Status,
    /// Zero once the run has ended.
    pub epoch: Epoch,
    pub seq: Seq,
}

#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub with_deleted: bool,
    pub thread: Option<ThreadId>,
    pub agent: Option<AgentName>,
    pub parent: Option<RunId>,
    pub user: Option<UserId>,
    /// Any of these; any at all when empty.
    pub statuses: Vec<Status>,
    pub metadata: Metadata,
}

const SELECT: &str = "
    SELECT o.id, o.key, o.thread, o.thread_id, o.agent, o.agent_version, o.end_user, o.metadata, o.spec,
           coalesce(a.phase, o.status) AS status, a.epoch, coalesce(a.seq, o.seq) AS seq,
           coalesce(a.base, o.base) AS base, a.orphaned, o.outcome,
           (SELECT payload FROM log WHERE o.status = 'succeeded' AND thread = o.thread AND seq = o.seq) AS ending,
           o.created_at, coalesce(a.started_at, o.started_at) AS started_at, o.ended_at
    FROM runs o LEFT JOIN active_runs a ON a.id = o.id";

impl Store {
    pub async fn run(&self, tenant: &TenantId, id: RunId) -> Result<Option<RunRecord>, StoreError> {
        self.db
            .read_one(select(tenant, id).then(" AND o.deleted IS NULL"))
            .await?
            .as_ref()
            .map(read)
            .transpose()
    }

    /// Does nothing to one that has not ended.
    pub async fn delete_run(&self, tenant: &TenantId, id: RunId) -> Result<(), StoreError> {
        let delete =
            sql("UPDATE runs SET deleted = true WHERE id = $1 AND tenant = $2 AND status IS NOT NULL");
        let mut tx = self.db.begin().await?;
        tx.run(delete.bind(id).bind(tenant)).await?;
        tx.commit().await
    }

    /// Newest first.
    pub async fn list_runs(
        &self,
        tenant: &TenantId,
        filter: &RunFilter,
        page: Page<i64>,
    ) -> Result<Listed<RunRecord>, StoreError> {
        let on_thread = "AND o.thread = (SELECT key FROM threads WHERE tenant = $1 AND id = ?)";
        let statement = tags::filter(sql(SELECT).bind(tenant), tenant, Owner::Run, &filter.metadata)
            .then(by_tenant(
                filter.thread.is_none()
                    && filter.parent.is_none()
                    && filter.user.is_none()
                    && filter.metadata.is_empty(),
            ))
            .then(if filter.with_deleted { "" } else { " AND o.deleted IS NULL" })
            .with_some(on_thread, filter.thread.as_ref())
            .with_some("AND o.parent = ?", filter.parent)
            .with_some("AND o.agent = ?", filter.agent.as_ref())
            .with_some("AND o.end_user = ?", filter.user.as_ref())
            .with_some("AND o.key < ?", page.after);
        let statement =
            with_status(statement, &filter.statuses).with("ORDER BY o.key DESC LIMIT ?", page.size + 1);
        let weight = |row: &Row| {
            row.bytes("spec") + row.bytes("outcome") + row.bytes("ending") + row.bytes("metadata")
        };
        self.db.read_page(statement, page.size, weight).await?.try_map(read)
    }

    /// How many runs are queued: of one tenant, or in the whole cluster.
    pub async fn count_queued(&self, tenant: Option<&TenantId>) -> Result<i64, StoreError> {
        let count = "
            SELECT (SELECT count(*) FROM active_runs WHERE phase = 'ready' AND orphaned < 2)
                 + (SELECT count(*) FROM active_runs WHERE phase = 'behind')
                 + (SELECT count(*) FROM active_runs WHERE brake IS NOT NULL)
                 + (SELECT count(*) FROM active_runs WHERE phase = 'delayed') AS queued";
        self.db
            .read_one(tenant.map_or(sql(count), count_queued_of))
            .await?
            .map_or(Ok(0), |row| row.get("queued"))
    }

    /// Whether a tenant has so many queued runs, or more.
    pub async fn has_queued(&self, tenant: &TenantId, runs: i64) -> Result<bool, StoreError> {
        let last = "
            SELECT id FROM active_runs WHERE tenant = $1 AND phase IN ('ready', 'behind', 'delayed', 'paused') AND thread > 0
            LIMIT 1 OFFSET $2";
        Ok(self.db.read_one(sql(last).bind(tenant).bind(runs - 1)).await?.is_some())
    }

    /// Where those of `runs` stand that have not ended.
    pub async fn progress(&self, runs: Vec<RunId>) -> Result<Vec<(RunId, Progress)>, StoreError> {
        let select = sql("SELECT id, phase AS status, epoch, seq FROM active_runs WHERE id").then(
            if self.db.is_postgres() { " = ANY($1)" } else { " IN (SELECT unhex(value) FROM json_each($1))" },
        );
        let rows = self.db.read(select.bind(runs)).await?;
        rows.iter().map(|row| Ok((RunId(row.get("id")?), read_progress(row)?))).collect()
    }
}

pub(crate) fn select(tenant: &TenantId, id: RunId) -> Statement<'_> {
    sql(SELECT).bind(tenant).with("WHERE o.tenant = $1 AND o.id = ?", id)
}

pub(crate) fn count_queued_of(tenant: &TenantId) -> Statement<'_> {
    let count = "
        SELECT count(*) AS queued FROM active_runs
        WHERE tenant = $1 AND phase IN ('ready', 'behind', 'delayed', 'paused') AND thread > 0";
    sql(count).bind(tenant)
}

fn with_status<'a>(statement: Statement<'a>, statuses: &[Status]) -> Statement<'a> {
    let mut conditions =
        Status::ALL.iter().filter(|status| statuses.contains(status)).map(|status| match status {
            Status::Queued => "a.phase IN ('delayed', 'behind', 'ready', 'paused')",
            Status::Running => "a.phase = 'running'",
            Status::Waiting => "a.phase = 'waiting'",
            Status::Succeeded => "o.status = 'succeeded'",
            Status::Failed => "o.status = 'failed'",
            Status::Cancelled => "o.status = 'cancelled'",
            Status::TimedOut => "o.status = 'timed_out'",
        });
    let Some(first) = conditions.next() else { return statement };
    conditions
        .fold(statement.then(" AND (").then(first), |statement, next| statement.then(" OR ").then(next))
        .then(")")
}

fn read_progress(row: &Row) -> Result<Progress, StoreError> {
    let status = match row.get("status")? {
        "delayed" | "behind" | "ready" | "paused" => Some(Status::Queued),
        name => Status::named(name),
    };
    Ok(Progress {
        status: status.ok_or_else(|| StoreError::Damaged("a run has an unknown status".into()))?,
        epoch: Epoch(row.get::<Option<i64>>("epoch")?.unwrap_or(0)),
        seq: Seq(row.get("seq")?),
    })
}

pub(crate) fn read(row: &Row) -> Result<RunRecord, StoreError> {
    Ok(RunRecord {
        id: RunId(row.get("id")?),
        key: row.get("key")?,
        thread: ThreadKey(row.get("thread")?),
        thread_id: row.id("thread_id")?,
        agent: Pinned { name: row.id("agent")?, version: Version(row.get("agent_version")?) },
        user: row.optional_id("end_user")?,
        metadata: row.optional_payload("metadata")?.unwrap_or_default(),
        spec: row.payload("spec")?,
        progress: read_progress(row)?,
        base: row.get::<Option<_>>("base")?.map(Seq),
        orphaned: row.get::<Option<_>>("orphaned")?.unwrap_or(0),
        outcome: outcomes::read(row)?,
        created_at: Timestamp(row.get("created_at")?),
        started_at: row.get::<Option<_>>("started_at")?.map(Timestamp),
        ended_at: row.get::<Option<_>>("ended_at")?.map(Timestamp),
    })
}
