//! The outbox: what the outside is still to be told, and how telling it went.

use std::time::Duration;

use longrun_core::{
    delivery::{DeliveryId, Receiver},
    id::{RunId, TenantId},
    log::codec,
    request::Request,
    run::Status,
    time::{Timestamp, millis},
};

use crate::{
    Listed, Page, Store, StoreError,
    db::{Connection, Row, sql},
    threads::by_tenant,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    pub id: DeliveryId,
    pub tenant: TenantId,
    pub receiver: Receiver,
    /// The status of the run that it tells of.
    pub event: Status,
    /// For `waiting`, who asks what: the run itself, or a descendant. Lists leave it out.
    pub request: Option<(RunId, Request)>,
    pub status: DeliveryStatus,
    pub attempts: i64,
    /// Those already sent, if it goes as several messages.
    pub parts: usize,
    /// Of the latest attempt that failed.
    pub error: String,
    pub created_at: Timestamp,
    pub next_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeliveryStatus {
    Pending,
    Delivered,
    Failed,
}

#[derive(Clone, Debug, Default)]
pub struct DeliveryFilter {
    pub run: Option<RunId>,
    pub status: Option<DeliveryStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attempted {
    Delivered,
    Again {
        after: Duration,
        error: String,
    },
    /// Like `Again`, but the attempt does not count.
    PutOff {
        after: Duration,
        error: String,
    },
    GivenUp {
        error: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartRecorded {
    GoOn,
    /// A later attempt has begun, or the delivery is gone.
    Overtaken,
}

const COLUMNS: &str =
    "key, run, tenant, receiver, event, status, attempts, parts, error, created_at, next_at, ended_at";
const AGAIN: &str =
    "UPDATE outbox SET status = 'pending', attempts = 0, next_at = now_ms(), ended_at = NULL WHERE ";

impl Store {
    /// The receivers that have something due. It hops from one to the next, so one's backlog costs the others nothing.
    pub async fn due_receivers(&self) -> Result<Vec<Receiver>, StoreError> {
        let select = "
            WITH RECURSIVE r (receiver) AS (
                SELECT min(receiver) FROM outbox WHERE next_at IS NOT NULL
                UNION ALL
                SELECT (SELECT min(receiver) FROM outbox WHERE next_at IS NOT NULL AND receiver > r.receiver)
                FROM r WHERE r.receiver IS NOT NULL
            )
            SELECT receiver FROM r
            WHERE (SELECT min(next_at) FROM outbox WHERE receiver = r.receiver AND next_at IS NOT NULL) <= now_ms()";
        self.db
            .read(sql(select))
            .await?
            .iter()
            .map(|row| row.get::<&str>("receiver").map(Receiver::from))
            .collect()
    }

    /// Takes deliveries for an attempt each. One that is not recorded within `lease` comes due again.
    pub async fn claim_deliveries(
        &self,
        receiver: &Receiver,
        limit: usize,
        lease: Duration,
    ) -> Result<Vec<Delivery>, StoreError> {
        let claim = "
            WITH due AS MATERIALIZED (
                SELECT key FROM outbox WHERE receiver = $1 AND next_at <= now_ms()
                ORDER BY next_at LIMIT $2 FOR UPDATE SKIP LOCKED
            )
            UPDATE outbox SET attempts = attempts + 1, next_at = now_ms() + $3 WHERE key IN (SELECT key FROM due)
            RETURNING request, ";
        let receiver = receiver.to_string();
        let claim = sql(claim).then(COLUMNS).bind(&*receiver).bind(limit).bind(millis(lease));
        let rows = self.db.writer().await?.all(claim).await?;
        // A request that cannot be read must not hold up those claimed with it. Its run still says that it waits.
        rows.iter()
            .map(|row| Ok(Delivery { request: row.optional_payload("request").ok().flatten(), ..read(row)? }))
            .collect()
    }

    /// A success counts whenever it comes, and a failure only if no later attempt has begun.
    pub async fn record_attempt(&self, delivery: &Delivery, attempted: &Attempted) -> Result<(), StoreError> {
        let latest = " WHERE key = $1 AND attempts = $2 AND status = 'pending'";
        let failure = |set| sql(set).then(latest).bind(delivery.id.key).bind(delivery.attempts);
        let record = match attempted {
            Attempted::Delivered => sql(
                "UPDATE outbox SET status = 'delivered', parts = 0, next_at = NULL, ended_at = now_ms() WHERE key = $1",
            )
            .bind(delivery.id.key),
            Attempted::Again { after, error } => {
                failure("UPDATE outbox SET error = $3, next_at = now_ms() + $4")
                    .bind(error.as_bytes())
                    .bind(millis(*after))
            }
            Attempted::PutOff { after, error } => {
                failure("UPDATE outbox SET error = $3, next_at = now_ms() + $4, attempts = attempts - 1")
                    .bind(error.as_bytes())
                    .bind(millis(*after))
            }
            Attempted::GivenUp { error } => failure(
                "UPDATE outbox SET error = $3, status = 'failed', next_at = NULL, ended_at = now_ms()",
            )
            .bind(error.as_bytes()),
        };
        self.db.writer().await?.run(record).await
    }

    /// Notes how many parts have been sent, and renews the attempt's lease for the next.
    pub async fn record_parts(
        &self,
        delivery: &Delivery,
        parts: usize,
        lease: Duration,
    ) -> Result<PartRecorded, StoreError> {
        let record = "
            UPDATE outbox SET parts = $3, next_at = now_ms() + $4
            WHERE key = $1 AND attempts = $2 AND status = 'pending' RETURNING key";
        let record =
            sql(record).bind(delivery.id.key).bind(delivery.attempts).bind(parts).bind(millis(lease));
        let rows = self.db.writer().await?.all(record).await?;
        Ok(if rows.is_empty() { PartRecorded::Overtaken } else { PartRecorded::GoOn })
    }

    /// Whether it is younger than `patience`, and an earlier one of its thread is pending for the same receiver.
    pub async fn is_behind_another(
        &self,
        delivery: &Delivery,
        patience: Duration,
    ) -> Result<bool, StoreError> {
        let select = "
            SELECT e.key FROM outbox d JOIN outbox e ON e.thread = d.thread AND e.key < d.key
            WHERE d.key = $1 AND d.created_at > now_ms() - $2 AND e.receiver = d.receiver AND e.status = 'pending'
            LIMIT 1";
        Ok(self.db.read_one(sql(select).bind(delivery.id.key).bind(millis(patience))).await?.is_some())
    }

    /// Newest first.
    pub async fn list_deliveries(
        &self,
        tenant: &TenantId,
        filter: &DeliveryFilter,
        page: Page<i64>,
    ) -> Result<Listed<Delivery>, StoreError> {
        let select = sql("SELECT ").then(COLUMNS).then(" FROM outbox o WHERE tenant = $1").bind(tenant);
        let select = select
            .then(by_tenant(filter.run.is_none() && filter.status != Some(DeliveryStatus::Failed)))
            .with_some("AND thread = (SELECT thread FROM runs WHERE id = ?)", filter.run)
            .with_some("AND run = ?", filter.run)
            .then(match filter.status {
                None => "",
                Some(DeliveryStatus::Pending) => " AND status = 'pending'",
                Some(DeliveryStatus::Delivered) => " AND status = 'delivered'",
                Some(DeliveryStatus::Failed) => " AND status = 'failed'",
            })
            .with_some("AND key < ?", page.after)
            .with("ORDER BY key DESC LIMIT ?", page.size + 1);
        self.db.read_page(select, page.size, |row| row.bytes("error")).await?.try_map(read)
    }

    /// Makes a delivery due now, with all its attempts before it. Says whether there is such a one.
    pub async fn redeliver(&self, tenant: &TenantId, id: DeliveryId) -> Result<bool, StoreError> {
        let again = sql(AGAIN).then("key = $1 AND run = $2 AND tenant = $3 RETURNING key");
        let mut tx = self.db.begin().await?;
        let found = tx.one(again.bind(id.key).bind(id.run).bind(tenant)).await?.is_some();
        tx.commit().await.map(|()| found)
    }

    /// The same for all that have failed. Returns how many.
    pub async fn redeliver_failed(&self, tenant: &TenantId) -> Result<usize, StoreError> {
        let some = "
            key IN (SELECT key FROM outbox WHERE tenant = $1 AND status = 'failed' AND key > $2 ORDER BY key LIMIT 1000)
            RETURNING key";
        let (mut after, mut count) = (0, 0);
        loop {
            let mut tx = self.db.begin().await?;
            let rows = tx.all(sql(AGAIN).then(some).bind(tenant).bind(after)).await?;
            tx.commit().await?;
            let Some(last) = rows.iter().filter_map(|row| row.get::<i64>("key").ok()).max() else {
                return Ok(count);
            };
            (after, count) = (last, count + rows.len());
        }
    }
}

/// Writes one event of a run for each of its `receivers`.
pub(crate) async fn add(
    tx: &mut Connection,
    run: RunId,
    receivers: &str,
    event: Status,
    request: Option<(RunId, &Request)>,
) -> Result<(), StoreError> {
    let insert = "
        INSERT INTO outbox (run, thread, tenant, receiver, event, request, created_at, next_at)
        SELECT r.id, r.thread, r.tenant, i.receiver, $2, $3, now_ms(), now_ms() FROM runs r, {rows} WHERE r.id = $1";
    let request = request.as_ref().map(codec::encode);
    let insert = sql(insert).bind(run).bind(event.as_str()).bind(request.as_deref());
    tx.over(insert, &[("receiver", Vec::from_iter(receivers.split(' ')).into())]).await.map(drop)
}

fn read(row: &Row) -> Result<Delivery, StoreError> {
    Ok(Delivery {
        id: DeliveryId { run: RunId(row.get("run")?), key: row.get("key")? },
        tenant: row.id("tenant")?,
        receiver: row.get::<&str>("receiver")?.into(),
        event: Status::named(row.get("event")?)
            .ok_or_else(|| StoreError::Damaged("a delivery has an unknown event".into()))?,
        request: None,
        status: match row.get("status")? {
            "delivered" => DeliveryStatus::Delivered,
            "failed" => DeliveryStatus::Failed,
            _ => DeliveryStatus::Pending,
        },
        attempts: row.get("attempts")?,
        parts: row.get::<i64>("parts")?.try_into().unwrap_or_default(),
        error: row.text("error")?,
        created_at: Timestamp(row.get("created_at")?),
        next_at: row.time("next_at")?,
        ended_at: row.time("ended_at")?,
    })
}
