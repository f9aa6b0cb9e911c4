//! What threads share: prompts and objects, each kept for as long as some thread holds it.
//!
//! A holder and a remover meet at the row of the thing itself. The holder locks it until its holding is committed;
//! the remover locks it, and only in its next statement looks for holdings.

use longrun_core::id::UserId;
use uuid::Uuid;

use crate::{
    Store, StoreError, ThreadKey,
    db::{Argument, Connection, Row, sql},
    objects,
};

pub(crate) const PROMPT: &str = "prompt";
pub(crate) const OBJECT: &str = "object";
pub(crate) const GUEST: &str = "guest";

/// For how long a prompt is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Keeper {
    Tenant,
    /// It may hold an end user's content, and so goes with the last such thread.
    Thread(ThreadKey),
}

impl Store {
    /// Notes that a thread without an end user has content of this one, and so goes when they are erased.
    pub async fn add_guest(&self, thread: ThreadKey, user: &UserId) -> Result<(), StoreError> {
        let mut tx = self.db.begin().await?;
        add(&mut tx, thread, GUEST, user.as_str()).await?;
        tx.commit().await
    }

    pub async fn guests_of(&self, thread: ThreadKey) -> Result<Vec<UserId>, StoreError> {
        let select = "SELECT item FROM holdings WHERE thread = $1 AND kind = 'guest' ORDER BY item";
        self.db.read(sql(select).bind(thread)).await?.iter().map(|row| row.id("item")).collect()
    }
}

/// Says whether the thread is still there.
pub(crate) async fn add(
    tx: &mut Connection,
    thread: ThreadKey,
    kind: &str,
    item: &str,
) -> Result<bool, StoreError> {
    let add = "
        INSERT INTO holdings (thread, tenant, kind, item) SELECT key, tenant, $2, $3 FROM threads WHERE key = $1 FOR KEY SHARE
        ON CONFLICT (thread, kind, item) DO UPDATE SET tenant = excluded.tenant RETURNING thread";
    Ok(tx.one(sql(add).bind(thread).bind(kind).bind(item)).await?.is_some())
}

/// Gives a fork all that its source holds firmly. It has none of the source's runs, and so must remember whose they were.
pub(crate) async fn inherit(
    tx: &mut Connection,
    source: ThreadKey,
    fork: ThreadKey,
) -> Result<(), StoreError> {
    let copy = "
        INSERT INTO holdings (thread, tenant, kind, item)
        SELECT $2, tenant, kind, item FROM holdings WHERE thread = $1 AND loose IS NULL
        UNION
        SELECT $2, r.tenant, 'guest', r.end_user FROM threads t JOIN runs r ON r.thread = t.key
        WHERE t.key = $1 AND t.end_user IS NULL AND r.end_user IS NOT NULL";
    tx.run(sql(copy).bind(source).bind(fork)).await
}

/// Lets go of all that these threads hold. A prompt that no other holds is deleted, and an object becomes garbage.
pub(crate) async fn release(
    tx: &mut Connection,
    threads: &[(&'static str, Argument<'_>)],
) -> Result<(), StoreError> {
    let release =
        "DELETE FROM holdings WHERE thread IN (SELECT key FROM {rows}) RETURNING tenant, kind, item";
    let released = tx.over(sql(release), threads).await?;
    let (tenants, items) = of_kind(&released, PROMPT)?;
    let digests: Vec<Option<Uuid>> = items.iter().map(|item| item.parse().ok()).collect();
    let prompts = [("tenant", tenants.into()), ("item", items.into()), ("digest", digests.into())];
    let lock = "
        SELECT digest FROM prompts WHERE (tenant, digest) IN (SELECT tenant, digest FROM {rows})
        ORDER BY tenant, digest FOR UPDATE";
    let delete = "
        DELETE FROM prompts WHERE NOT lasting AND (tenant, digest) IN (
            SELECT tenant, digest FROM {rows}
            WHERE NOT EXISTS (SELECT 1 FROM holdings h WHERE h.tenant = i.tenant AND h.kind = 'prompt' AND h.item = i.item)
        )";
    tx.over(sql(lock), &prompts).await?;
    tx.over(sql(delete), &prompts).await?;
    objects::discard(tx, &released).await
}

/// The tenants and items of some released holdings, in order and each once.
pub(crate) fn of_kind<'a>(
    released: &'a [Row],
    kind: &str,
) -> Result<(Vec<&'a str>, Vec<&'a str>), StoreError> {
    let rows = released.iter().filter(|row| row.get::<&str>("kind").is_ok_and(|it| it == kind));
    let mut items = rows
        .map(|row| Ok((row.get("tenant")?, row.get("item")?)))
        .collect::<Result<Vec<(&str, &str)>, StoreError>>()?;
    items.sort_unstable();
    items.dedup();
    Ok(items.into_iter().unzip())
}
