//! Threads: creating and finding them, and writing to one that no run holds.

use std::time::Duration;

use longrun_core::{
    id::{RunId, Seq, TenantId, ThreadId, UserId},
    invalid::Invalid,
    limits::{self, Metadata},
    log::Entry,
    time::{Timestamp, millis},
};

use crate::{
    Listed, Page, Store, StoreError,
    db::{Connection, Row, sql},
    holdings, log,
    tags::{self, Owner},
};

/// A thread's number in the store. It is found through its tenant, and never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadKey(pub i64);

#[derive(Clone, Debug, PartialEq)]
pub struct ThreadRecord {
    pub key: ThreadKey,
    pub id: ThreadId,
    pub user: Option<UserId>,
    pub metadata: Metadata,
    /// The run that holds it.
    pub head: Option<RunId>,
    /// The end of its log.
    pub seq: Seq,
    pub ttl: Option<Duration>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug)]
pub struct NewThread {
    pub id: ThreadId,
    pub user: Option<UserId>,
    pub metadata: Metadata,
    /// What it starts with, numbered from 1.
    pub log: Vec<Entry>,
    pub ttl: Option<Duration>,
    /// The thread that its log was copied from.
    pub source: Option<ThreadKey>,
}

#[derive(Clone, Debug, Default)]
pub struct ThreadFilter {
    pub busy: Option<bool>,
    pub with_children: bool,
    pub user: Option<UserId>,
    pub metadata: Metadata,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Appended {
    Done,
    /// The thread was taken, extended or deleted since it was read.
    Changed,
}

pub(crate) const SELECT: &str = "
    SELECT o.key, o.id, o.end_user, o.metadata, o.head, coalesce(a.seq, o.seq) AS seq, o.ttl, o.created_at,
           o.updated_at
    FROM threads o LEFT JOIN active_runs a ON a.id = o.head";

impl Store {
    /// Returns `None` if the id is taken, or the source is gone.
    pub async fn create_thread(
        &self,
        tenant: &TenantId,
        new: &NewThread,
    ) -> Result<Option<ThreadRecord>, StoreError> {
        let mut tx = self.db.begin().await?;
        // While the source cannot be deleted, neither can what it holds.
        let keep = |source| sql("SELECT key FROM threads WHERE key = $1 FOR KEY SHARE").bind(source);
        if let Some(source) = new.source
            && tx.one(keep(source)).await?.is_none()
        {
            return tx.rollback().await.map(|()| None);
        }
        let created = insert(&mut tx, tenant, new).await?;
        if let (Some(source), Some(copy)) = (new.source, &created) {
            holdings::inherit(&mut tx, source, copy.key).await?;
        }
        tx.commit().await.map(|()| created)
    }

    pub async fn thread(&self, tenant: &TenantId, id: &ThreadId) -> Result<Option<ThreadRecord>, StoreError> {
        self.db
            .read_one(sql(SELECT).bind(tenant).with("WHERE o.tenant = $1 AND o.id = ?", id))
            .await?
            .as_ref()
            .map(read)
            .transpose()
    }

    /// Newest first.
    pub async fn list_threads(
        &self,
        tenant: &TenantId,
        filter: &ThreadFilter,
        page: Page<ThreadKey>,
    ) -> Result<Listed<ThreadRecord>, StoreError> {
        let statement = tags::filter(sql(SELECT).bind(tenant), tenant, Owner::Thread, &filter.metadata)
            .then(by_tenant(filter.user.is_none() && filter.metadata.is_empty()))
            .then(if filter.with_children { "" } else { " AND NOT o.is_child" })
            .with_some("AND o.end_user = ?", filter.user.as_ref())
            .with_some("AND (o.head IS NOT NULL) = ?", filter.busy)
            .with_some("AND o.key < ?", page.after)
            .with("ORDER BY o.key DESC LIMIT ?", page.size + 1);
        self.db.read_page(statement, page.size, |row| row.bytes("metadata")).await?.try_map(read)
    }

    /// Sets entries of its metadata. Returns all of them, or `None` if the thread is gone.
    pub async fn label_thread(
        &self,
        tenant: &TenantId,
        thread: ThreadKey,
        entries: Metadata,
    ) -> Result<Option<Result<Metadata, Invalid>>, StoreError> {
        let mut tx = self.db.begin().await?;
        let Some(row) =
            tx.one(sql("SELECT metadata FROM threads WHERE key = $1 FOR UPDATE").bind(thread)).await?
        else {
            return tx.rollback().await.map(|()| None);
        };
        let mut metadata: Metadata = row.optional_payload("metadata")?.unwrap_or_default();
        let replaced = metadata.iter().filter(|(key, _)| entries.contains_key(*key));
        let replaced = Metadata::from_iter(replaced.map(|(key, value)| (key.clone(), value.clone())));
        metadata.extend(entries.clone());
        if let Err(too_much) = limits::check_metadata(&metadata) {
            return tx.rollback().await.map(|()| Some(Err(too_much)));
        }
        for tag in tags::of(tenant, Owner::Thread, &replaced) {
            tx.run(sql("DELETE FROM tags WHERE tag = $1 AND owner = $2").bind(tag).bind(thread)).await?;
        }
        tags::insert(&mut tx, tags::of(tenant, Owner::Thread, &entries), thread.0, thread).await?;
        let encoded = tags::encode(&metadata);
        let update = sql("UPDATE threads SET metadata = $2, updated_at = now_ms() WHERE key = $1");
        tx.run(update.bind(thread).bind(encoded.as_deref())).await?;
        tx.commit().await.map(|()| Some(Ok(metadata)))
    }

    /// Appends entries to a thread that is idle and whose log ends just before them.
    pub async fn append_idle(&self, thread: ThreadKey, entries: &[Entry]) -> Result<Appended, StoreError> {
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return Ok(Appended::Done) };
        let advance = "
            UPDATE threads SET seq = $3, updated_at = now_ms() WHERE key = $1 AND seq = $2 - 1 AND head IS NULL
            RETURNING key";
        let mut tx = self.db.begin().await?;
        if tx.one(sql(advance).bind(thread).bind(first.seq).bind(last.seq)).await?.is_none() {
            return tx.rollback().await.map(|()| Appended::Changed);
        }
        log::insert_entries(&mut tx, thread, entries).await?;
        tx.commit().await.map(|()| Appended::Done)
    }
}

/// Returns `None` if the id is taken.
pub(crate) async fn insert(
    tx: &mut Connection,
    tenant: &TenantId,
    new: &NewThread,
) -> Result<Option<ThreadRecord>, StoreError> {
    let insert = "
        INSERT INTO threads (tenant, id, end_user, metadata, seq, created_at, updated_at, ttl, check_at)
        VALUES ($1, $2, $3, $4, $5, now_ms(), now_ms(), $6, now_ms() + $6) ON CONFLICT DO NOTHING
        RETURNING key, id, end_user, metadata, head, seq, ttl, created_at, updated_at";
    let metadata = tags::encode(&new.metadata);
    let insert = sql(insert).bind(tenant).bind(&new.id).bind(new.user.as_ref()).bind(metadata.as_deref());
    let created =
        tx.one(insert.bind(new.log.len()).bind(new.ttl.map(millis))).await?.as_ref().map(read).transpose()?;
    if let Some(ThreadRecord { key, .. }) = created {
        tags::insert(tx, tags::of(tenant, Owner::Thread, &new.metadata), key.0, key).await?;
        log::insert_entries(tx, key, &new.log).await?;
    }
    Ok(created)
}

/// Lets a list that has no narrower index use the one on all of a tenant's rows.
pub(crate) fn by_tenant(needed: bool) -> &'static str {
    if needed { " AND o.key > 0" } else { "" }
}

pub(crate) fn read(row: &Row) -> Result<ThreadRecord, StoreError> {
    Ok(ThreadRecord {
        key: ThreadKey(row.get("key")?),
        id: row.id("id")?,
        user: row.optional_id("end_user")?,
        metadata: row.optional_payload("metadata")?.unwrap_or_default(),
        head: row.get::<Option<_>>("head")?.map(RunId),
        seq: Seq(row.get("seq")?),
        ttl: row.duration("ttl")?,
        created_at: Timestamp(row.get("created_at")?),
        updated_at: Timestamp(row.get("updated_at")?),
    })
}
