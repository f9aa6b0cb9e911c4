//! Items of memory, one by one. An item that has expired is gone for every reader, before it is deleted.

mod search;

use std::time::Duration;

use longrun_core::{
    id::{Epoch, RunId, UserId},
    limits,
    log::codec,
    memory::{Address, Changed, Content, Item, Namespace, Owner, words},
    prompt::Digest,
    time::{Timestamp, millis},
};

pub use self::search::{Found, MemorySearch, NamespaceFilter};
use crate::{
    Listed, Page, Store, StoreError,
    db::{Connection, Row, Statement, sql},
};

const SELECT: &str = "SELECT id, namespace, key, value, created_at, updated_at, expires_at FROM memories";
const LIVE: &str = " AND (expires_at IS NULL OR expires_at > now_ms())";

/// Stands before and after each label of a stored namespace. It sorts before all that a label may hold.
const SEPARATOR: char = '\u{1f}';

/// Words of an item beyond which it is ranked no lower for its length.
const BULK: usize = 200;

/// A call of a tool, by the worker that holds its run under this epoch.
#[derive(Clone, Copy, Debug)]
pub struct MemoryCall {
    pub run: RunId,
    pub epoch: Epoch,
    /// Of the call's key.
    pub digest: Digest,
}

impl Store {
    pub async fn memory(&self, owner: &Owner, address: &Address) -> Result<Option<Item>, StoreError> {
        let namespace = encode(&address.namespace);
        let select = at(sql(SELECT), owner, &namespace, &address.key).then(LIVE);
        self.db.read_one(select).await?.as_ref().map(read).transpose()
    }

    /// Those at and under a namespace, in the order of their addresses.
    pub async fn list_memories(
        &self,
        owner: &Owner,
        prefix: &Namespace,
        page: Page<Address>,
    ) -> Result<Listed<Item>, StoreError> {
        let (from, to) = range(prefix);
        let (after, key) =
            page.after.map_or((from.clone(), String::new()), |it| (encode(&it.namespace), it.key));
        let select = within(sql(SELECT), owner, &from, &to)
            .with("AND (namespace, key) > (?", &*after)
            .with(", ?)", &*key)
            .with("ORDER BY namespace, key LIMIT ?", page.size + 1);
        self.db.read_page(select, page.size, |row| row.bytes("value")).await?.try_map(read)
    }

    /// Returns the item, unless its end user has no room for another.
    pub async fn put_memory(
        &self,
        owner: &Owner,
        address: &Address,
        content: &Content,
    ) -> Result<Option<Item>, StoreError> {
        let terms = terms(owner, address, Some(content));
        let mut tx = self.db.begin().await?;
        match put(&mut tx, owner, address, content, &terms).await? {
            Some(item) => tx.commit().await.map(|()| Some(item)),
            None => tx.rollback().await.map(|()| None),
        }
    }

    pub async fn delete_memory(&self, owner: &Owner, address: &Address) -> Result<Changed, StoreError> {
        delete(&mut *self.db.writer().await?, owner, address).await
    }

    /// Puts an item for a run, or without content deletes it. A call takes effect once: a repeat gets the first one's
    /// answer, and so undoes nothing that others have done since.
    pub async fn change_memory(
        &self,
        call: MemoryCall,
        owner: &Owner,
        address: &Address,
        content: Option<&Content>,
    ) -> Result<Changed, StoreError> {
        let terms = terms(owner, address, content);
        let mut tx = self.db.begin().await?;
        // A takeover, an ending and so an erasure all wait for this lock, or have made it find nothing.
        let fence = sql("SELECT 1 FROM active_runs WHERE id = $1 AND epoch = $2 FOR UPDATE");
        if tx.one(fence.bind(call.run).bind(call.epoch)).await?.is_none() {
            return tx.rollback().await.map(|()| Changed::LeaseLost);
        }
        let earlier = sql("SELECT done FROM memory_calls WHERE digest = $1").bind(call.digest);
        if let Some(earlier) = tx.one(earlier).await? {
            let changed = if earlier.get("done")? { Changed::Done } else { Changed::Absent };
            return tx.rollback().await.map(|()| changed);
        }
        let changed = match content {
            None => delete(&mut tx, owner, address).await?,
            Some(content) => match put(&mut tx, owner, address, content, &terms).await? {
                Some(_) => Changed::Done,
                None => return tx.rollback().await.map(|()| Changed::Full),
            },
        };
        let record = sql("INSERT INTO memory_calls VALUES ($1, $2, now_ms(), $3)");
        tx.run(record.bind(call.digest).bind(call.run).bind(changed == Changed::Done)).await?;
        tx.commit().await.map(|()| changed)
    }

    /// Has the time to live of these items count from now.
    pub async fn refresh_memories(&self, owner: &Owner, items: &mut [Item]) -> Result<(), StoreError> {
        for item in items.iter_mut().filter(|item| item.expires_at.is_some()) {
            let (namespace, update) =
                (encode(&item.address.namespace), sql("UPDATE memories SET expires_at = now_ms() + ttl"));
            let update = at(update, owner, &namespace, &item.address.key).then(LIVE);
            if let Some(row) = self.db.writer().await?.one(update.then(" RETURNING expires_at")).await? {
                item.expires_at = row.time("expires_at")?;
            }
        }
        Ok(())
    }

    /// Deletes all of an owner's, and returns how many.
    pub async fn erase_memories(&self, owner: &Owner) -> Result<usize, StoreError> {
        let delete = "
            DELETE FROM memories WHERE tenant = $1 AND end_user = $2 AND (namespace, key) IN (
                SELECT namespace, key FROM memories WHERE tenant = $1 AND end_user = $2 LIMIT 100
            ) RETURNING 1";
        let mut erased = 0;
        loop {
            match self.db.writer().await?.all(sql(delete).bind(&owner.tenant).bind(user(owner))).await?.len()
            {
                0 => return Ok(erased),
                more => erased += more,
            }
        }
    }

    /// Deletes some items that have expired, and records of calls that can no longer be repeated. Returns how many.
    pub async fn expire_memories(&self) -> Result<usize, StoreError> {
        // It asks again of the row itself, which may have been put anew meanwhile.
        let delete = "DELETE FROM memories WHERE expires_at + 0 <= now_ms() AND id IN (";
        let expired =
            "SELECT id FROM memories WHERE expires_at <= now_ms() - $1 ORDER BY expires_at LIMIT $2 / 10 + 1";
        let spent = "
            SELECT digest FROM memory_calls c
            WHERE created_at <= now_ms() - $1 AND NOT EXISTS (SELECT 1 FROM active_runs a WHERE a.id = c.run)
            ORDER BY created_at LIMIT $2";
        let calls =
            self.trim("DELETE FROM memory_calls WHERE digest IN (", spent, Duration::ZERO, None).await?;
        Ok(calls + self.trim(delete, expired, Duration::ZERO, None).await?)
    }
}

async fn put(
    tx: &mut Connection,
    owner: &Owner,
    address: &Address,
    content: &Content,
    terms: &[String],
) -> Result<Option<Item>, StoreError> {
    let insert = "
        INSERT INTO memories (tenant, end_user, namespace, key, value, ttl, expires_at, created_at, updated_at, bulk, words)
        VALUES ($1, $2, $3, $4, $5, $6, now_ms() + $6, now_ms(), now_ms(), $7, $8";
    let or_update = ")
        ON CONFLICT (tenant, end_user, namespace, key) DO UPDATE
        SET value = excluded.value, ttl = excluded.ttl, expires_at = excluded.expires_at, bulk = excluded.bulk,
            words = excluded.words, updated_at = excluded.updated_at,
            created_at = CASE WHEN memories.expires_at <= now_ms() THEN excluded.created_at ELSE memories.created_at END
        RETURNING namespace, key, value, created_at, updated_at, expires_at";
    let (namespace, value, words) =
        (encode(&address.namespace), codec::encode(&content.value), terms.join(" "));
    let upsert = sql(insert).then(if tx.is_postgres() { "::tsvector" } else { "" }).then(or_update);
    let upsert = upsert.bind(&owner.tenant).bind(user(owner)).bind(&*namespace).bind(&*address.key);
    let upsert = upsert.bind(&*value).bind(content.ttl.map(millis)).bind(terms.len().min(BULK)).bind(&*words);
    let item = read(&tx.the(upsert).await?)?;
    if owner.user.is_none() || item.created_at != item.updated_at {
        return Ok(Some(item));
    }
    let excess = of(sql("SELECT 1 FROM memories"), owner).then(LIVE);
    Ok(tx.one(excess.with("LIMIT 1 OFFSET ?", limits::MEMORIES_PER_USER)).await?.is_none().then_some(item))
}

async fn delete(
    connection: &mut Connection,
    owner: &Owner,
    address: &Address,
) -> Result<Changed, StoreError> {
    let namespace = encode(&address.namespace);
    let delete =
        at(sql("DELETE FROM memories"), owner, &namespace, &address.key).then(LIVE).then(" RETURNING 1");
    Ok(connection.one(delete).await?.map_or(Changed::Absent, |_| Changed::Done))
}

fn terms(owner: &Owner, address: &Address, content: Option<&Content>) -> Vec<String> {
    let indexed = content.filter(|content| content.indexed);
    tagged(owner, indexed.map(|content| words::of_item(&address.key, &content.value)).unwrap_or_default())
}

/// Each owner has terms of their own in the index, so that a search costs the same however much others have stored.
fn tagged(owner: &Owner, terms: Vec<String>) -> Vec<String> {
    let tag = owner.digest().0.simple().to_string();
    terms.into_iter().map(|term| format!("{tag:.12}{term}")).collect()
}

fn user(owner: &Owner) -> &str {
    owner.user.as_ref().map_or("", UserId::as_str)
}

fn of<'a>(statement: Statement<'a>, owner: &'a Owner) -> Statement<'a> {
    statement.with("WHERE tenant = ?", &owner.tenant).with("AND end_user = ?", user(owner))
}

fn at<'a>(statement: Statement<'a>, owner: &'a Owner, namespace: &'a str, key: &'a str) -> Statement<'a> {
    of(statement, owner).with("AND namespace = ?", namespace).with("AND key = ?", key)
}

fn within<'a>(statement: Statement<'a>, owner: &'a Owner, from: &'a str, to: &'a str) -> Statement<'a> {
    of(statement, owner).with("AND namespace >= ?", from).with("AND namespace < ?", to).then(LIVE)
}

fn encode(namespace: &Namespace) -> String {
    namespace.labels().iter().fold(SEPARATOR.to_string(), |path, label| format!("{path}{label}{SEPARATOR}"))
}

fn decode(path: &str) -> Result<Namespace, StoreError> {
    Ok(Vec::from_iter(path.split_terminator(SEPARATOR).skip(1).map(String::from)).try_into()?)
}

/// Between which the stored namespaces lie that start so. A space is the character after the separator.
fn range(prefix: &Namespace) -> (String, String) {
    let from = encode(prefix);
    let to = format!("{} ", from.trim_end_matches(SEPARATOR));
    (from, to)
}

fn read(row: &Row) -> Result<Item, StoreError> {
    Ok(Item {
        address: Address { namespace: decode(row.get("namespace")?)?, key: row.get("key")? },
        value: row.payload("value")?,
        created_at: Timestamp(row.get("created_at")?),
        updated_at: Timestamp(row.get("updated_at")?),
        expires_at: row.time("expires_at")?,
        score: None,
    })
}
