use std::collections::HashMap;

use longrun_core::{
    id::{LetterNo, RunId},
    time::Timestamp,
};

use super::{Commit, Landed, Verdict};
use crate::{
    StoreError,
    batch::column,
    db::{Connection, sql},
    usage,
};

/// The fence is the update or delete of the run's row, which judges its newest version, and every
/// other write derives from what that returns.
const APPEND: &str = ",
    appended AS (
        UPDATE active_runs a
        SET seq = i.last, last_commit = i.commit_id, orphaned = CASE WHEN i.progress = 1 THEN 0 ELSE a.orphaned END
        FROM input i WHERE i.outcome IS NULL AND a.id = i.id AND a.epoch = i.epoch AND a.seq = i.after
        RETURNING a.id, a.thread, a.seq, a.inbox, i.payload";

/// For the same reason an ending compares counters, on the run for its inbox and on the thread for runs behind it,
/// and never looks for those rows.
///
/// A thread that someone else has locked is skipped, so one frozen process holds up no batch.
const END: &str = "
    ), ending AS MATERIALIZED (
        SELECT i.* FROM input i JOIN threads t ON t.key = i.thread
        WHERE i.outcome IS NOT NULL AND t.behind = 0 FOR NO KEY UPDATE OF t SKIP LOCKED
    ), ended AS (
        DELETE FROM active_runs a
        USING ending i WHERE a.id = i.id AND a.epoch = i.epoch AND a.seq = i.after AND a.inbox = 0 AND a.parent IS NULL
        RETURNING a.id, a.thread, a.base, a.started_at, a.scheduled, a.receivers,
                  i.last, i.commit_id, i.payload, i.outcome
    ), finished AS (
        UPDATE runs r
        SET status = 'succeeded', outcome = e.outcome, base = e.base, seq = e.last, last_commit = e.commit_id,
            started_at = e.started_at, ended_at = now_ms()
        FROM ended e WHERE r.id = e.id
        RETURNING r.id, r.tenant, r.thread, e.scheduled, e.receivers
    ), told AS (
        INSERT INTO outbox (run, thread, tenant, receiver, event, created_at, next_at)
        SELECT id, thread, tenant, unnest(string_to_array(receivers, ' ')), 'succeeded', now_ms(), now_ms()
        FROM finished WHERE receivers IS NOT NULL
    ), settled AS (
        UPDATE occurrences o SET outcome = 'succeeded', ended_at = now_ms()
        FROM finished f WHERE f.scheduled AND o.run = f.id AND o.ended_at IS NULL
    ), freed AS (
        UPDATE threads t SET head = NULL, seq = e.last, updated_at = now_ms() FROM ended e WHERE t.key = e.thread";

const NO_END: &str = "
    ), ended AS NOT MATERIALIZED (SELECT * FROM input WHERE false";

const CHARGE: &str = ",
    charged AS (
        INSERT INTO charges (day, tenant, end_user, agent, version, model, calls, input, output, cache_read, cache_write, cost)
        SELECT now_ms() / 86400000, tenant, end_user, agent, version, model,";

const ONE_CHARGE: &str = " 1, input, output, cache_read, cache_write, cost
        FROM charge WHERE id = ANY (ARRAY(SELECT id FROM appended UNION ALL SELECT id FROM ended))";

const SUM_OF_CHARGES: &str =
    " count(*), sum(input), sum(output), sum(cache_read), sum(cache_write), sum(cost)
        FROM charge WHERE id = ANY (ARRAY(SELECT id FROM appended UNION ALL SELECT id FROM ended))
        GROUP BY tenant, end_user, agent, version, model";

const LOG: &str = "
    ), logged AS (
        INSERT INTO log (thread, seq, payload)
        SELECT thread, seq, payload FROM appended UNION ALL SELECT thread, last, payload FROM ended
    )
    SELECT id, inbox, now_ms() AS now FROM appended UNION ALL SELECT id, 0, now_ms() FROM ended";

/// Applies the commits that only append, or that end a run with nothing waiting on it or behind it.
pub(super) async fn append_or_end(
    connection: &mut Connection,
    commits: &[&Commit],
) -> Result<Vec<Option<Verdict>>, StoreError> {
    // Rows are locked in the order of their ids, and each is changed at most once.
    let mut batch = commits.to_vec();
    batch.sort_by_key(|commit| commit.run);
    batch.dedup_by_key(|commit| commit.run);
    let input = sql("WITH input").table([
        ("id", column(&batch, |commit| commit.run).into()),
        ("thread", column(&batch, |commit| commit.thread).into()),
        ("epoch", column(&batch, |commit| commit.epoch).into()),
        ("after", column(&batch, |commit| commit.after).into()),
        ("last", column(&batch, |commit| commit.last).into()),
        ("commit_id", column(&batch, |commit| commit.id).into()),
        ("progress", column(&batch, |commit| i64::from(commit.progress)).into()),
        ("payload", column(&batch, |commit| commit.payload.as_deref()).into()),
        ("outcome", column(&batch, |commit| commit.outcome.as_deref()).into()),
    ]);
    // Postgres locks and sets up every part of a statement, even one that gets no rows.
    let mut statement = input.then(APPEND).then(if batch.iter().any(|commit| commit.outcome.is_some()) {
        END
    } else {
        NO_END
    });
    let charges = batch.iter().flat_map(|commit| commit.charges.iter().map(|charge| (commit.run, charge)));
    let (charged, charges): (Vec<_>, Vec<_>) = charges.unzip();
    if !charges.is_empty() {
        statement = statement
            .then("), charge")
            .table([("id", charged.into())].into_iter().chain(usage::columns(&charges)))
            .then(CHARGE)
            .then(if charges.len() == 1 { ONE_CHARGE } else { SUM_OF_CHARGES });
    }
    let mut landed = HashMap::new();
    for row in connection.all(statement.then(LOG)).await? {
        let (inbox, at) = (LetterNo(row.get("inbox")?), Timestamp(row.get("now")?));
        landed.insert(RunId(row.get("id")?), Landed { inbox, at, ready: None, orphans: Vec::new() });
    }
    // The sort is stable, so of two commits for one run the first is the one that was sent.
    Ok(commits.iter().map(|commit| landed.remove(&commit.run).map(Verdict::Committed)).collect())
}
