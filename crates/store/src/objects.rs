//! What is in the object store, and which threads hold it.
//!
//! An object is held before it is written or reused. A thread's files are at first held *loosely*: the commit that
//! refers to them makes that firm, and what no commit has referred to is let go once its thread has no run.

use std::time::Duration;

use longrun_core::{
    files::Handle,
    id::{TenantId, ThreadId, UserId},
    time::millis,
};
use uuid::Uuid;

use crate::{
    Store, StoreError, ThreadKey,
    db::{Argument, Connection, Row, sql},
    holdings, removal,
};

/// Objects in one transaction, so that no other write waits long.
const BATCH: usize = 500;

/// Where some content lies in the object store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredObject {
    pub tenant: TenantId,
    pub hash: String,
    pub generation: Uuid,
    /// Set once it has been written.
    pub size: Option<u64>,
}

impl Store {
    /// Holds one for as long as the thread lasts. Returns `None` if the thread is gone.
    pub async fn hold_object(
        &self,
        tenant: &TenantId,
        thread: &ThreadId,
        hash: &str,
    ) -> Result<Option<StoredObject>, StoreError> {
        let Some(thread) = self.thread(tenant, thread).await? else { return Ok(None) };
        let mut tx = self.db.begin().await?;
        let held = hold(&mut tx, tenant, thread.key, vec![hash], Grip::Firm).await?;
        tx.commit().await.map(|()| held.and_then(|mut held| held.pop()))
    }

    /// Returns `None` if the thread is gone.
    pub async fn hold_loosely(
        &self,
        tenant: &TenantId,
        thread: ThreadKey,
        handles: &[Handle],
    ) -> Result<Option<Vec<StoredObject>>, StoreError> {
        let mut all = Vec::new();
        for hashes in hashes(handles).chunks(BATCH) {
            let mut tx = self.db.begin().await?;
            let held = hold(&mut tx, tenant, thread, texts(hashes), Grip::Loose).await?;
            tx.commit().await?;
            let Some(held) = held else { return Ok(None) };
            all.extend(held);
        }
        Ok(Some(all))
    }

    /// Starts the time of a loose holding anew. Returns the object's size, if the thread holds it and it is written.
    pub async fn renew_holding(&self, thread: ThreadKey, handle: Handle) -> Result<Option<u64>, StoreError> {
        let renew = "
            UPDATE holdings SET loose = CASE WHEN loose IS NOT NULL THEN now_ms() END
            WHERE thread = $1 AND kind = 'object' AND item = $2 RETURNING tenant";
        let hash = handle.to_string();
        let Some(held) = self.db.writer().await?.one(sql(renew).bind(thread).bind(&*hash)).await? else {
            return Ok(None);
        };
        Ok(self.object(&held.id("tenant")?, &hash).await?.and_then(|object| object.size))
    }

    /// Call this once they are written, each with its size. Returns those that have become garbage meanwhile.
    pub async fn note_written(&self, objects: &[StoredObject]) -> Result<Vec<StoredObject>, StoreError> {
        let note = "
            UPDATE objects SET size = i.size FROM {rows}
            WHERE objects.generation = i.id AND NOT garbage RETURNING generation";
        let mut lost = Vec::new();
        for objects in objects.chunks(BATCH) {
            let ids = Vec::from_iter(objects.iter().map(|object| object.generation));
            let sizes =
                Vec::from_iter(objects.iter().map(|it| it.size.and_then(|size| i64::try_from(size).ok())));
            let mut tx = self.db.begin().await?;
            let noted = tx.over(sql(note), &[("id", ids.into()), ("size", sizes.into())]).await?;
            tx.commit().await?;
            let noted = noted.iter().map(|row| row.get("generation")).collect::<Result<Vec<Uuid>, _>>()?;
            lost.extend(objects.iter().filter(|object| !noted.contains(&object.generation)).cloned());
        }
        Ok(lost)
    }

    pub async fn object(&self, tenant: &TenantId, hash: &str) -> Result<Option<StoredObject>, StoreError> {
        let select = "SELECT tenant, hash, generation, size FROM objects WHERE tenant = $1 AND hash = $2 AND NOT garbage";
        self.db.read_one(sql(select).bind(tenant).bind(hash)).await?.as_ref().map(read).transpose()
    }

    /// Those of them that there are, in any order.
    pub async fn objects(
        &self,
        tenant: &TenantId,
        handles: &[Handle],
    ) -> Result<Vec<StoredObject>, StoreError> {
        let select = "
            SELECT o.tenant, o.hash, o.generation, o.size
            FROM {rows} JOIN objects o ON o.tenant = $1 AND o.hash = i.hash AND NOT o.garbage";
        let mut found = Vec::new();
        for hashes in hashes(handles).chunks(BATCH) {
            found.extend(
                self.db.read_over(sql(select).bind(tenant), &[("hash", texts(hashes).into())]).await?,
            );
        }
        found.iter().map(read).collect()
    }

    /// Whether one of an end user's threads holds an object.
    pub async fn user_holds(&self, tenant: &TenantId, user: &UserId, hash: &str) -> Result<bool, StoreError> {
        let select = "
            SELECT t.key FROM holdings h JOIN threads t ON t.key = h.thread
            WHERE h.tenant = $1 AND h.kind = 'object' AND h.item = $3 AND t.end_user = $2 LIMIT 1";
        Ok(self.db.read_one(sql(select).bind(tenant).bind(user).bind(hash)).await?.is_some())
    }

    pub async fn thread_holds(&self, thread: ThreadKey, hash: &str) -> Result<bool, StoreError> {
        let select = "SELECT thread FROM holdings WHERE thread = $1 AND kind = 'object' AND item = $2";
        Ok(self.db.read_one(sql(select).bind(thread).bind(hash)).await?.is_some())
    }

    /// Those that it holds firmly.
    pub async fn objects_of(&self, thread: ThreadKey) -> Result<Vec<StoredObject>, StoreError> {
        let select = "
            SELECT o.tenant, o.hash, o.generation, o.size FROM holdings h
            JOIN objects o ON o.tenant = h.tenant AND o.hash = h.item AND NOT o.garbage
            WHERE h.thread = $1 AND h.kind = 'object' AND h.loose IS NULL ORDER BY h.item";
        self.db.read(sql(select).bind(thread)).await?.iter().map(read).collect()
    }

    /// Lets go of some objects that have been held loosely for `age`, and returns how many it looked at.
    pub async fn expire_loose_holdings(&self, age: Duration) -> Result<usize, StoreError> {
        let due = "SELECT thread, item FROM holdings WHERE loose < now_ms() - $1 ORDER BY loose LIMIT $2";
        let due = self.db.read(sql(due).bind(millis(age)).bind(BATCH)).await?;
        if due.is_empty() {
            return Ok(0);
        }
        let threads = due.iter().map(|row| row.get("thread")).collect::<Result<Vec<i64>, _>>()?;
        let items = due.iter().map(|row| row.get("item")).collect::<Result<Vec<&str>, _>>()?;
        let rows = [("key", threads.into()), ("item", items.into())];
        // A run that has not ended may yet commit them. The lock keeps one from being admitted meanwhile.
        let postpone = "
            UPDATE holdings SET loose = now_ms() FROM {rows}
            WHERE thread = i.key AND kind = 'object' AND holdings.item = i.item AND loose IS NOT NULL
              AND EXISTS (SELECT 1 FROM runs r WHERE r.thread = i.key AND r.status IS NULL)";
        let release = "
            DELETE FROM holdings WHERE (thread, kind, item) IN (SELECT key, 'object', item FROM {rows})
              AND loose < now_ms() - $1
            RETURNING tenant, kind, item";
        let mut tx = self.db.begin().await?;
        tx.over(sql(removal::LOCK_THREADS), &rows).await?;
        tx.over(sql(postpone), &rows).await?;
        let released = tx.over(sql(release).bind(millis(age)), &rows).await?;
        discard(&mut tx, &released).await?;
        tx.commit().await.map(|()| due.len())
    }

    /// Objects that no thread holds, or ever will again.
    pub async fn garbage(&self, limit: usize) -> Result<Vec<StoredObject>, StoreError> {
        let select =
            "SELECT tenant, hash, generation, size FROM objects WHERE garbage ORDER BY generation LIMIT $1";
        self.db.read(sql(select).bind(limit)).await?.iter().map(read).collect()
    }

    /// Call this once the object is deleted.
    pub async fn forget_garbage(&self, object: &StoredObject) -> Result<(), StoreError> {
        let delete = sql("DELETE FROM objects WHERE generation = $1 AND garbage").bind(object.generation);
        self.db.writer().await?.run(delete).await
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grip {
    Firm,
    Loose,
}

/// `hashes` are in order, and each is there once.
pub(crate) async fn hold(
    tx: &mut Connection,
    tenant: &TenantId,
    thread: ThreadKey,
    hashes: Vec<&str>,
    grip: Grip,
) -> Result<Option<Vec<StoredObject>>, StoreError> {
    if tx.one(sql("SELECT key FROM threads WHERE key = $1 FOR KEY SHARE").bind(thread)).await?.is_none() {
        return Ok(None);
    }
    // SQLite needs a WHERE to tell this ON from a join's.
    let add = "
        INSERT INTO holdings (thread, tenant, kind, item, loose)
        SELECT $1, $2, 'object', hash, CASE WHEN $3 THEN now_ms() END FROM {rows} WHERE true
        ON CONFLICT (thread, kind, item) DO UPDATE
        SET loose = CASE WHEN holdings.loose IS NOT NULL THEN excluded.loose END";
    let register = "
        INSERT INTO objects (generation, tenant, hash) SELECT id, $1, hash FROM {rows} WHERE true
        ON CONFLICT (tenant, hash) WHERE NOT garbage DO UPDATE SET garbage = false
        RETURNING tenant, hash, generation, size";
    let ids = Vec::from_iter(hashes.iter().map(|_| Uuid::now_v7()));
    let rows = [("hash", hashes.into()), ("id", ids.into())];
    tx.over(sql(add).bind(thread).bind(tenant).bind(grip == Grip::Loose), &rows).await?;
    tx.over(sql(register).bind(tenant), &rows).await?.iter().map(read).collect::<Result<_, _>>().map(Some)
}

/// Part of the commit that refers to them.
pub(crate) async fn make_firm(
    tx: &mut Connection,
    thread: ThreadKey,
    handles: &[Handle],
) -> Result<(), StoreError> {
    let firm = "
        UPDATE holdings SET loose = NULL FROM {rows}
        WHERE thread = $1 AND kind = 'object' AND holdings.item = i.item AND loose IS NOT NULL";
    let hashes = hashes(handles);
    tx.over(sql(firm).bind(thread), &[("item", texts(&hashes).into())]).await.map(drop)
}

/// Makes garbage of those objects among some released holdings that no thread holds any more.
pub(crate) async fn discard(tx: &mut Connection, released: &[Row]) -> Result<(), StoreError> {
    let (tenants, hashes) = holdings::of_kind(released, holdings::OBJECT)?;
    let objects: [(_, Argument<'_>); 2] = [("tenant", tenants.into()), ("hash", hashes.into())];
    let lock = "
        SELECT hash FROM objects WHERE NOT garbage AND (tenant, hash) IN (SELECT tenant, hash FROM {rows})
        ORDER BY tenant, hash FOR UPDATE";
    let discard = "
        UPDATE objects SET garbage = true WHERE NOT garbage AND (tenant, hash) IN (
            SELECT tenant, hash FROM {rows}
            WHERE NOT EXISTS (SELECT 1 FROM holdings h WHERE h.tenant = i.tenant AND h.kind = 'object' AND h.item = i.hash)
        )";
    tx.over(sql(lock), &objects).await?;
    tx.over(sql(discard), &objects).await.map(drop)
}

/// In the order in which their rows are locked.
fn hashes(handles: &[Handle]) -> Vec<String> {
    std::collections::BTreeSet::from_iter(handles).into_iter().map(Handle::to_string).collect()
}

fn texts(hashes: &[String]) -> Vec<&str> {
    hashes.iter().map(String::as_str).collect()
}

fn read(row: &Row) -> Result<StoredObject, StoreError> {
    Ok(StoredObject {
        tenant: row.id("tenant")?,
        hash: row.get("hash")?,
        generation: row.get("generation")?,
        size: row.get::<Option<i64>>("size")?.map(i64::unsigned_abs),
    })
}
