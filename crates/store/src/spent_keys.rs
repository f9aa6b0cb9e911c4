//! Idempotency keys that are spent on something other than a new run, so that no admission can use them.

use longrun_core::id::{IdempotencyKey, RunId, TenantId, UserId};
use uuid::Uuid;

use crate::{
    Idempotency, Store, StoreError,
    db::{Connection, sql},
};

const INSERT: &str = "
    INSERT INTO idempotency_keys (tenant, key, fingerprint, run, created_at, end_user)
    VALUES ($1, $2, $3, $4, now_ms(), $5) ON CONFLICT DO NOTHING RETURNING run";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spent {
    Now,
    Before,
}

impl Store {
    /// By an admission, or otherwise.
    pub async fn is_spent(&self, tenant: &TenantId, key: &IdempotencyKey) -> Result<bool, StoreError> {
        let select = sql("SELECT run FROM idempotency_keys WHERE tenant = $1 AND key = $2");
        Ok(self.db.read_one(select.bind(tenant).bind(key)).await?.is_some())
    }

    /// Spends a key on a request that a run go on. [`Self::repeat`] then finds that run.
    pub async fn spend_on(
        &self,
        tenant: &TenantId,
        Idempotency { key, fingerprint }: &Idempotency,
        user: Option<&UserId>,
        run: RunId,
    ) -> Result<Spent, StoreError> {
        let insert = sql(INSERT).bind(tenant).bind(key).bind(fingerprint.0).bind(run).bind(user);
        Ok(if self.db.writer().await?.one(insert).await?.is_some() { Spent::Now } else { Spent::Before })
    }

    /// Spends a key on nothing.
    pub async fn spend(
        &self,
        tenant: &TenantId,
        key: &IdempotencyKey,
        user: &UserId,
    ) -> Result<Spent, StoreError> {
        let mut tx = self.db.begin().await?;
        let spent = spend(&mut tx, tenant, key, user, RunId(Uuid::nil())).await?;
        tx.commit().await.map(|()| spent)
    }
}

/// A racing insert is waited for. The fingerprint is that of no request.
pub(crate) async fn spend(
    tx: &mut Connection,
    tenant: &TenantId,
    key: &IdempotencyKey,
    user: &UserId,
    run: RunId,
) -> Result<Spent, StoreError> {
    let insert = sql(INSERT).bind(tenant).bind(key).bind(Uuid::nil()).bind(run).bind(user);
    Ok(if tx.one(insert).await?.is_some() { Spent::Now } else { Spent::Before })
}
