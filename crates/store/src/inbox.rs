//! Letters to runs, and the open requests that some of them answer.

use longrun_core::{
    id::{IdempotencyKey, LetterNo, QueueName, RunId, Seq, TenantId, UserId, WorkerId},
    inbox::{Inbox, Letter},
    limits,
    log::codec,
    request::{Answer, OpenRequest},
};

use crate::{
    Listed, Page, Spent, Store, StoreError,
    db::{Connection, Row, sql},
    spent_keys,
    threads::by_tenant,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sent {
    /// `woken` is the queue on which the run became ready, if it did.
    Delivered {
        woken: Option<QueueName>,
    },
    /// The run has ended, or does not exist.
    NotActive,
    /// The request that it answers was answered before, has expired, or never was.
    NotOpen,
    InboxFull,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredRequest {
    /// Its place in the order of opening.
    pub key: i64,
    pub run: RunId,
    pub open: OpenRequest,
}

impl Store {
    pub async fn send(&self, tenant: &TenantId, run: RunId, letter: &Letter) -> Result<Sent, StoreError> {
        // Before the transaction, which may not idle for as long as a large letter can take.
        let encoded = codec::encode(letter);
        let mut tx = self.db.begin().await?;
        let sent = send(&mut tx, tenant, run, letter, &encoded).await?;
        tx.commit().await.map(|()| sent)
    }

    /// Sends a letter of an end user's and spends a key, or does neither. `None` if the key was spent before.
    pub async fn send_once(
        &self,
        tenant: &TenantId,
        run: RunId,
        letter: &Letter,
        key: &IdempotencyKey,
        user: &UserId,
    ) -> Result<Option<Sent>, StoreError> {
        let encoded = codec::encode(letter);
        let mut tx = self.db.begin().await?;
        let sent = send(&mut tx, tenant, run, letter, &encoded).await?;
        match (spent_keys::spend(&mut tx, tenant, key, user, run).await?, sent) {
            (Spent::Before, _) => tx.rollback().await.map(|()| None),
            (Spent::Now, sent @ Sent::Delivered { .. }) => tx.commit().await.map(|()| Some(sent)),
            (Spent::Now, refusal) => tx.rollback().await.map(|()| Some(refusal)),
        }
    }

    /// The letters that wait for a run, with its counter from the same instant.
    pub async fn inbox(&self, run: RunId) -> Result<Inbox, StoreError> {
        let select = "
            SELECT a.inbox AS seen, i.no, i.letter FROM active_runs a LEFT JOIN inbox i ON i.run = a.id
            WHERE a.id = $1 ORDER BY i.no";
        let mut inbox = Inbox::default();
        for row in self.db.read(sql(select).bind(run)).await? {
            inbox.seen = LetterNo(row.get("seen")?);
            if let Some(letter) = row.optional_payload("letter")? {
                inbox.letters.push((LetterNo(row.get("no")?), letter));
            }
        }
        Ok(inbox)
    }

    /// The latest letter of each run that got one while this worker held it.
    pub async fn mail(&self, worker: WorkerId) -> Result<Vec<(RunId, LetterNo)>, StoreError> {
        // In two steps, or the planner may read every inbox to have the rows in order.
        let select = "
            WITH mine AS MATERIALIZED (SELECT run, no FROM inbox WHERE worker = $1)
            SELECT run, max(no) AS no FROM mine GROUP BY run";
        self.db
            .read(sql(select).bind(worker))
            .await?
            .iter()
            .map(|row| Ok((RunId(row.get("run")?), LetterNo(row.get("no")?))))
            .collect()
    }

    /// All the open requests of one run, and of its descendants those that take an answer, if it is their root.
    pub async fn requests_of(&self, tenant: &TenantId, run: RunId) -> Result<Vec<StoredRequest>, StoreError> {
        let select = sql("
            SELECT key, run, payload FROM requests WHERE run = $1 AND tenant = $2
            UNION ALL
            SELECT key, run, payload FROM requests WHERE root = $1 AND NOT unlisted AND tenant = $2
            ORDER BY key");
        self.db.read(select.bind(run).bind(tenant)).await?.iter().map(read).collect()
    }

    /// The open requests that take an answer, of all the runs of one end user.
    pub async fn list_requests_of_user(
        &self,
        tenant: &TenantId,
        user: &UserId,
        page: Page<i64>,
    ) -> Result<Listed<StoredRequest>, StoreError> {
        let select = "
            SELECT q.key, q.run, q.payload FROM runs r JOIN requests q ON q.run = r.id
            WHERE r.tenant = $1 AND r.end_user = $2 AND r.status IS NULL AND NOT q.unlisted";
        let select = sql(select).bind(tenant).bind(user).with_some("AND q.key > ?", page.after);
        let select = select.with("ORDER BY q.key LIMIT ?", page.size + 1);
        self.db.read_page(select, page.size, |row| row.bytes("payload")).await?.try_map(read)
    }

    /// The open requests that take an answer, oldest first.
    pub async fn list_requests(
        &self,
        tenant: &TenantId,
        run: Option<RunId>,
        page: Page<i64>,
    ) -> Result<Listed<StoredRequest>, StoreError> {
        let select = match run {
            None => sql("SELECT key, run, payload FROM requests o WHERE tenant = $1 AND NOT unlisted")
                .then(by_tenant(true))
                .bind(tenant),
            Some(run) => sql("
                SELECT key, run, payload FROM (
                    SELECT key, run, payload, tenant FROM requests WHERE run = $2 AND NOT unlisted
                    UNION ALL
                    SELECT key, run, payload, tenant FROM requests WHERE root = $2 AND NOT unlisted
                ) AS family WHERE tenant = $1")
            .bind(tenant)
            .bind(run),
        };
        let select = select.with_some("AND key > ?", page.after);
        let select = select.with("ORDER BY key LIMIT ?", page.size + 1);
        self.db.read_page(select, page.size, |row| row.bytes("payload")).await?.try_map(read)
    }
}

async fn send(
    tx: &mut Connection,
    tenant: &TenantId,
    run: RunId,
    letter: &Letter,
    encoded: &[u8],
) -> Result<Sent, StoreError> {
    let lock = "
        SELECT id FROM active_runs WHERE id = $1 AND EXISTS (SELECT 1 FROM runs WHERE id = $1 AND tenant = $2)
        FOR UPDATE";
    if tx.one(sql(lock).bind(run).bind(tenant)).await?.is_none() {
        return Ok(Sent::NotActive);
    }
    Ok(match refuse(tx, run, letter).await? {
        Some(refusal) => refusal,
        None => Sent::Delivered { woken: deliver(tx, run, letter, encoded).await? },
    })
}

/// Says why a locked run does not take a letter. An answer that it does take closes its request.
async fn refuse(tx: &mut Connection, run: RunId, letter: &Letter) -> Result<Option<Sent>, StoreError> {
    let (most_letters, most_bytes) = match letter {
        Letter::Stop(_) => return Ok(None),
        Letter::Message { .. } => (limits::INBOX_LETTERS, limits::INBOX_BYTES),
        Letter::Answer { answer: Answer::Expired, .. } => (usize::MAX, usize::MAX),
        Letter::Answer { .. } => (usize::MAX, limits::INBOX_BYTES_FOR_ANSWERS),
    };
    let full = "
        SELECT count(*) >= $2 OR coalesce(sum(octet_length(letter)), 0) >= $3 AS is_full
        FROM inbox WHERE run = $1";
    if tx.the(sql(full).bind(run).bind(most_letters).bind(most_bytes)).await?.get("is_full")? {
        return Ok(Some(Sent::InboxFull));
    }
    let Letter::Answer { request, answer } = letter else { return Ok(None) };
    Ok(close_request(tx, run, *request, answer).await?.is_none().then_some(Sent::NotOpen))
}

/// The database's clock alone decides whether an answer or the expiry came first.
async fn close_request(
    tx: &mut Connection,
    run: RunId,
    id: Seq,
    answer: &Answer,
) -> Result<Option<Row>, StoreError> {
    let close = "
        DELETE FROM requests WHERE run = $1 AND id = $2 AND coalesce(deadline <= now_ms(), false) = $3 RETURNING id";
    tx.one(sql(close).bind(run).bind(id).bind(*answer == Answer::Expired)).await
}

/// Raises the run's counter, which keeps its owner from waiting or ending without reading the letter.
pub(crate) async fn deliver(
    tx: &mut Connection,
    run: RunId,
    letter: &Letter,
    encoded: &[u8],
) -> Result<Option<QueueName>, StoreError> {
    let raise = "
        UPDATE active_runs
        SET inbox = inbox + 1, stop_at = CASE WHEN $2 AND coalesce(stop_at > now_ms(), true) THEN now_ms() ELSE stop_at END
        WHERE id = $1 RETURNING inbox, worker, phase, queue";
    let row = tx.the(sql(raise).bind(run).bind(matches!(letter, Letter::Stop(_)))).await?;
    let (no, owner) = (row.get::<i64>("inbox")?, row.get::<Option<_>>("worker")?.map(WorkerId));
    tx.run(sql("INSERT INTO inbox VALUES ($1, $2, $3, $4)").bind(run).bind(no).bind(owner).bind(encoded))
        .await?;
    if row.get::<&str>("phase")? != "waiting" || !matches!(letter, Letter::Answer { .. }) {
        return Ok(None);
    }
    tx.run(sql("UPDATE active_runs SET phase = 'ready', ready_at = now_ms() WHERE id = $1").bind(run))
        .await?;
    row.id("queue").map(Some)
}

fn read(row: &Row) -> Result<StoredRequest, StoreError> {
    Ok(StoredRequest { key: row.get("key")?, run: RunId(row.get("run")?), open: row.payload("payload")? })
}
