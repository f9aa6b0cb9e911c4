use std::collections::{HashMap, HashSet};

use longrun_core::{
    agent::Selector,
    id::{RunId, Seq},
    log::codec,
    time::Timestamp,
};

use super::{Admission, Admitted};
use crate::{
    StoreError, ThreadKey,
    batch::column,
    db::{Connection, sql},
    tags::{self, Owner},
};

/// `ON CONFLICT` judges the thread's newest row and not this statement's snapshot, so a run that took
/// the thread meanwhile is seen. A key that is taken meanwhile fails the statement, and so splits it.
const ADMIT: &str = ",
    input AS (
        SELECT * FROM asked i
        WHERE (i.key IS NULL OR NOT EXISTS (SELECT FROM idempotency_keys k WHERE (k.tenant, k.key) = (i.tenant, i.key)))
          AND (SELECT NOT deleted FROM agent_versions v WHERE (v.tenant, v.name, v.version) = (i.tenant, i.agent, i.version))
          AND i.version = CASE
              WHEN i.label IS NULL THEN i.version
              WHEN i.label = 'latest' THEN (SELECT latest FROM agents a WHERE (a.tenant, a.name) = (i.tenant, i.agent))
              ELSE (SELECT version FROM agent_labels l WHERE (l.tenant, l.name, l.label) = (i.tenant, i.agent, i.label))
          END
    ), thread AS (
        INSERT INTO threads AS t (tenant, id, end_user, head, created_at, updated_at, ttl, check_at)
        SELECT tenant, thread_id, end_user, id, now_ms(), now_ms(), ttl, now_ms() + ttl FROM input
        ORDER BY tenant, thread_id
        ON CONFLICT (tenant, id) DO UPDATE
        SET head = excluded.head, updated_at = excluded.updated_at, ttl = coalesce(excluded.ttl, t.ttl),
            check_at = coalesce(excluded.check_at, t.check_at)
        WHERE t.head IS NULL
          AND coalesce(t.end_user = excluded.end_user, $19[array_position($1, excluded.head)] = 0)
        RETURNING key, seq, end_user, array_position($1, head) AS n
    ), run AS (
        INSERT INTO runs (id, tenant, thread, thread_id, agent, agent_version, end_user, metadata, spec, created_at)
        SELECT $1[n], $2[n], key, $3[n], $4[n], $5[n], coalesce($7[n], end_user), $11[n], $12[n], now_ms() FROM thread
        RETURNING id, key, thread, end_user, created_at, array_position($1, id) AS n";

const KEEP_KEYS: &str = "
    ), keyed AS (
        INSERT INTO idempotency_keys SELECT $2[n], $8[n], $13[n], id, created_at, end_user FROM run
        WHERE $8[n] IS NOT NULL";

const TAG: &str = "
    ), tagged AS (
        INSERT INTO tags SELECT t.tag, run.key, run.thread FROM unnest($15, $16) AS t (run, tag)
        JOIN run ON run.id = t.run";

const ENQUEUE: &str = "
    ), active AS (
        INSERT INTO active_runs (id, key, thread, phase, queue, base, seq, stop_at, scheduled, receivers,
                                 tenant, agent, priority, agent_limit, limit_key, key_limit, secrets)
        SELECT id, run.key, thread, 'ready', $10[n], seq, seq, created_at + $14[n],
               $17[n] = 1, $18[n], $2[n], $4[n], $20[n], $21[n], $22[n], $23[n], $24[n]
        FROM run JOIN thread USING (n)
    )
    SELECT id, run.key, thread, run.end_user, seq, created_at FROM run JOIN thread USING (n)";

/// Admits those runs whose thread is new or idle, whose key is unused and whose agent is unchanged.
pub(super) async fn admit_to_idle_threads(
    connection: &mut Connection,
    admissions: &[&Admission],
) -> Result<Vec<Option<Admitted>>, StoreError> {
    // A statement may change a row once, so only the first use of each thread and key is in it.
    let (mut threads, mut keys) = (HashSet::new(), HashSet::new());
    let mut batch = admissions.to_vec();
    batch.retain(|a| {
        threads.insert((&a.tenant, &a.thread))
            && a.idempotency.as_ref().is_none_or(|i| keys.insert((&a.tenant, &i.key)))
    });
    let metadata: Vec<_> = batch.iter().map(|a| tags::encode(&a.metadata)).collect();
    let specs: Vec<_> = batch.iter().map(|a| codec::encode(&a.spec)).collect();
    let receivers = column(&batch, Admission::receivers);
    let tags_of = |a: &&Admission| {
        tags::of(&a.tenant, Owner::Run, &a.metadata).into_iter().zip(std::iter::repeat(a.id))
    };
    let (tags, tagged): (Vec<_>, Vec<_>) = batch.iter().flat_map(tags_of).unzip();
    let labels = column(&batch, |a| match &a.agent.selector {
        Selector::Version(_) => None,
        Selector::Latest => Some("latest"),
        Selector::Label(label) => Some(label.as_str()),
    });
    // These are $1 to $9.
    let asked = sql("WITH asked").table([
        ("id", column(&batch, |a| a.id).into()),
        ("tenant", column(&batch, |a| &a.tenant).into()),
        ("thread_id", column(&batch, |a| &a.thread).into()),
        ("agent", column(&batch, |a| &a.agent.name).into()),
        ("version", column(&batch, |a| a.version).into()),
        ("label", labels.into()),
        ("end_user", column(&batch, |a| a.user.as_ref()).into()),
        ("key", column(&batch, |a| a.idempotency.as_ref().map(|i| &i.key)).into()),
        ("ttl", column(&batch, Admission::ttl_ms).into()),
    ]);
    // Postgres locks and sets up every part of a statement, even one that gets no rows.
    let statement = asked
        .then(ADMIT)
        .then(if keys.is_empty() { "" } else { KEEP_KEYS })
        .then(if tags.is_empty() { "" } else { TAG })
        .then(ENQUEUE)
        .bind(column(&batch, |a| &a.queue))
        .bind(metadata.iter().map(Option::as_deref).collect::<Vec<_>>())
        .bind(specs.iter().map(|spec| &**spec).collect::<Vec<_>>())
        .bind(column(&batch, |a| a.idempotency.as_ref().map(|i| i.fingerprint)))
        .bind(column(&batch, Admission::timeout_ms))
        .bind(tagged)
        .bind(tags)
        .bind(column(&batch, |a| i64::from(a.scheduled)))
        .bind(receivers.iter().map(Option::as_deref).collect::<Vec<_>>())
        .bind(column(&batch, |a| i64::from(a.confined)))
        .bind(column(&batch, Admission::priority))
        .bind(column(&batch, Admission::agent_limit))
        .bind(column(&batch, Admission::limit_key))
        .bind(column(&batch, Admission::key_limit))
        .bind(column(&batch, |a| a.secrets.as_deref()));
    let rows = connection.all(statement).await?;
    let rows = rows
        .iter()
        .map(|row| Ok((RunId(row.get("id")?), row)))
        .collect::<Result<HashMap<_, _>, StoreError>>()?;
    let admitted = |admission: &&Admission| {
        let Some(row) = rows.get(&admission.id) else { return Ok(None) };
        let (thread, base) = (ThreadKey(row.get("thread")?), Some(Seq(row.get("seq")?)));
        let at = Timestamp(row.get("created_at")?);
        let run = admission.record(row.get("key")?, thread, row.optional_id("end_user")?, base, at);
        Ok(Some(Admitted::New { run: Box::new(run), superseded: Vec::new() }))
    };
    admissions.iter().map(admitted).collect()
}
