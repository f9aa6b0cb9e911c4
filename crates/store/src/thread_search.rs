//! Threads by offset, in any order. Unlike a list, a search may read all the threads that its user and metadata select.

use longrun_core::{
    agent::VARIANT,
    id::{TenantId, UserId},
    limits::Metadata,
};

use crate::{
    Store, StoreError, ThreadRecord,
    db::{Statement, sql},
    tags::{self, Owner},
    threads::{self, by_tenant},
};

#[derive(Clone, Debug, Default)]
pub struct ThreadSearch {
    pub user: Option<UserId>,
    pub metadata: Metadata,
    /// Entries of metadata whose value names an agent or a variant. A thread that it has run on need not have them.
    pub agents: Metadata,
    pub ids: Option<Vec<String>>,
    pub phase: Option<ThreadPhase>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadPhase {
    Idle,
    /// Idle, since its last run failed or timed out.
    Failed,
    Busy,
    /// Its run waits for a person or a client.
    Asking,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadOrder {
    Created,
    Updated,
    Id,
    Phase,
}

const PHASE: &str = "
    CASE WHEN o.head IS NULL THEN
        CASE WHEN (SELECT status FROM runs WHERE thread = o.key AND deleted IS NULL ORDER BY key DESC LIMIT 1)
                  IN ('failed', 'timed_out') THEN 'failed' ELSE 'idle' END
    WHEN a.phase = 'waiting' AND (
        EXISTS (SELECT 1 FROM requests WHERE run = o.head AND NOT unlisted)
        OR EXISTS (SELECT 1 FROM requests WHERE root = o.head AND NOT unlisted)
    ) THEN 'waiting' ELSE 'busy' END";

impl Store {
    pub async fn search_threads(
        &self,
        tenant: &TenantId,
        search: &ThreadSearch,
        (order, ascending): (ThreadOrder, bool),
        (offset, limit): (usize, usize),
    ) -> Result<Vec<ThreadRecord>, StoreError> {
        let direction = if ascending { " ASC" } else { " DESC" };
        let select = search.filter(threads::SELECT, tenant, self.db.is_postgres()).then(" ORDER BY ");
        let select = match order {
            ThreadOrder::Created => select,
            ThreadOrder::Updated => select.then("o.updated_at").then(direction).then(", "),
            ThreadOrder::Id => select.then("o.id").then(direction).then(", "),
            ThreadOrder::Phase => select.then(PHASE).then(direction).then(", "),
        };
        let select = select.then("o.key").then(direction).with("LIMIT ?", limit).with("OFFSET ?", offset);
        self.db.read(select).await?.iter().map(threads::read).collect()
    }

    pub async fn count_threads(&self, tenant: &TenantId, search: &ThreadSearch) -> Result<i64, StoreError> {
        let count = "SELECT count(*) AS threads FROM threads o LEFT JOIN active_runs a ON a.id = o.head";
        self.db
            .read(search.filter(count, tenant, self.db.is_postgres()))
            .await?
            .iter()
            .map(|row| row.get::<i64>("threads"))
            .sum()
    }
}

impl ThreadSearch {
    fn filter<'a>(&'a self, select: &'static str, tenant: &'a TenantId, is_postgres: bool) -> Statement<'a> {
        let among =
            if is_postgres { "AND o.id = ANY(?)" } else { "AND o.id IN (SELECT value FROM json_each(?))" };
        let mut statement = tags::filter(sql(select).bind(tenant), tenant, Owner::Thread, &self.metadata)
            .then(by_tenant(self.user.is_none() && self.metadata.is_empty() && self.ids.is_none()))
            .then(" AND NOT o.is_child")
            .with_some(among, self.ids.as_ref().map(|ids| Vec::from_iter(ids.iter().map(String::as_str))))
            .with_some("AND o.end_user = ?", self.user.as_ref());
        for (key, agent) in &self.agents {
            let tag = |owner, key: &str| tags::of(tenant, owner, &[(key.into(), agent.clone())].into()).pop();
            statement = statement
                .with("AND (EXISTS (SELECT 1 FROM runs WHERE thread = o.key AND agent = ?)", agent.as_str())
                .with_some(
                    "OR EXISTS (SELECT 1 FROM tags WHERE thread = o.key AND tag = ?)",
                    tag(Owner::Thread, key),
                )
                .with_some(
                    "OR EXISTS (SELECT 1 FROM tags WHERE thread = o.key AND tag = ?)",
                    tag(Owner::Run, VARIANT),
                )
                .then(")");
        }
        let Some(phase) = self.phase else { return statement };
        statement.then(" AND ").then(PHASE).then(match phase {
            ThreadPhase::Idle => " = 'idle'",
            ThreadPhase::Failed => " = 'failed'",
            ThreadPhase::Busy => " = 'busy'",
            ThreadPhase::Asking => " = 'waiting'",
        })
    }
}
