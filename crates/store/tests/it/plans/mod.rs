//! Statements are planned once, perhaps on empty tables, and must not read more as the tables grow.

mod tours;

use longrun_core::request::RequestKind;
use longrun_store::{Store, StoreSettings};

use self::tours::{batch_tour, claim_tour, tour};
use crate::support::*;

/// Rows of each kind that belong to others. A statement that walks through one kind reads this many.
const OTHERS: i64 = 3000;

const CROWD: &str = "
    CREATE TEMPORARY TABLE crowd AS
    SELECT n + 1000 AS key, md5(n::text)::uuid AS id, (ARRAY['delayed', 'behind', 'ready', 'running', 'waiting'])[n % 5 + 1] AS phase
    FROM generate_series(1, 15000) AS n;
    INSERT INTO threads (key, tenant, id, end_user, head, created_at, updated_at, check_at) OVERRIDING SYSTEM VALUE
    SELECT key, 'default', id::text, 'other', id, 9e15, 0, 9e15 FROM crowd;
    INSERT INTO runs (id, key, thread, tenant, thread_id, end_user, agent, agent_version, spec, created_at, parent) OVERRIDING SYSTEM VALUE
    SELECT id, key, key, 'default', id::text, 'other', 'helper', 1, (SELECT spec FROM runs LIMIT 1), 0, id FROM crowd;
    INSERT INTO active_runs (id, key, thread, phase, queue, start_at, stop_at, worker, parent, root, tenant, agent)
    SELECT id, key, key, phase, 'elsewhere', 9e15, 9e15, CASE phase WHEN 'running' THEN id END, id, id, 'other', 'helper' FROM crowd;
    INSERT INTO log SELECT key, 1, true, '' FROM crowd;
    INSERT INTO snapshots SELECT key, 1, '' FROM crowd;
    INSERT INTO tags SELECT id, key, key FROM crowd;
    INSERT INTO idempotency_keys SELECT 'default', id::text, id, id, 9e15, 'other' FROM crowd;
    INSERT INTO inbox SELECT id, 1, id, '' FROM crowd;
    INSERT INTO sequences SELECT 'default', id::text, id, 1, 0, 0, '' FROM crowd;
    INSERT INTO schedules (key, anchor, next_due, fire_at, created_at, updated_at, creator, paused, parallel, tenant, name,
                           thread_id, end_user, definition) OVERRIDING SYSTEM VALUE
    SELECT key, 0, 9e15, 9e15, 0, 0, id, false, false, 'default', id::text, id::text, 'other', '' FROM crowd;
    INSERT INTO occurrences (schedule, due, manual, ended_at, run, tenant, outcome)
    SELECT key, 0, 0, CASE WHEN key % 4 > 1 THEN 9e15 END, id, 'default',
           (ARRAY['pending', 'started', 'succeeded', 'skipped'])[key % 4 + 1] FROM crowd;
    INSERT INTO outbox (key, thread, created_at, next_at, ended_at, run, tenant, receiver, event, status) OVERRIDING SYSTEM VALUE
    SELECT key, key, 0, CASE key % 3 WHEN 0 THEN 0 END, CASE WHEN key % 3 > 0 THEN 9e15 END, id,
           CASE key % 3 WHEN 2 THEN 'other' ELSE 'default' END, 'webhook:dead', 'failed',
           (ARRAY['pending', 'delivered', 'failed'])[key % 3 + 1] FROM crowd;
    INSERT INTO prompts SELECT 'default', id, false, '' FROM crowd;
    INSERT INTO objects SELECT id, 1, false, 'default', id::text FROM crowd;
    INSERT INTO holdings SELECT key, 'default', (ARRAY['prompt', 'object', 'guest'])[key % 3 + 1], id::text,
           CASE key % 6 WHEN 1 THEN 9e15 END FROM crowd;
    INSERT INTO api_keys SELECT id::text, uuid_send(id), 'default', '', 'runner', id::text, 0 FROM crowd;
    INSERT INTO audit (created_at, tenant, actor, end_user, action, target, detail)
    SELECT 9e15, 'default', '', 'other', '', uuid_send(id), '' FROM crowd;
    INSERT INTO rates SELECT id::text, 0 FROM crowd;
    INSERT INTO usage SELECT 1, 1, 1, 0, 0, 0, 'default', key % 100, id::text, 'helper', 1, '' FROM crowd;
    INSERT INTO spending SELECT CASE key % 2 WHEN 0 THEN 'default' ELSE id::text END, -key, 1, 1 FROM crowd;
    INSERT INTO signing_secrets SELECT id::text, '', NULL, 0 FROM crowd;
    INSERT INTO requests (run, id, deadline, unlisted, tenant, root, payload)
    SELECT id, 1, 9e15, false, 'default', id, (SELECT payload FROM requests LIMIT 1) FROM crowd";

/// On the default queue, `plain` has runs with no limit. The default tenant has some with room under theirs, some that
/// are held, suspects, and some that are not ready.
const BACKLOG: &str = "
    CREATE TEMPORARY TABLE crowd AS
    SELECT n + 1000 AS key, md5(n::text)::uuid AS id, n % 6 AS kind, CASE n % 6 WHEN 0 THEN 'plain' ELSE 'default' END AS tenant
    FROM generate_series(1, 24000) AS n;
    INSERT INTO runs (id, key, thread, tenant, thread_id, agent, agent_version, spec, created_at) OVERRIDING SYSTEM VALUE
    SELECT id, key, key, tenant, id::text, 'helper', 1, '', 0 FROM crowd;
    INSERT INTO active_runs (id, key, thread, base, queue, tenant, agent, phase, orphaned, agent_limit, limit_key, key_limit, held)
    SELECT id, key, key, 0, 'default', tenant, 'helper',
           CASE kind WHEN 4 THEN 'waiting' WHEN 5 THEN 'behind' ELSE 'ready' END, CASE kind WHEN 3 THEN 2 ELSE 0 END,
           CASE kind WHEN 1 THEN 1000 END, CASE kind WHEN 2 THEN 'hot' END, CASE kind WHEN 2 THEN 1 END,
           CASE kind WHEN 2 THEN 'key:hot' ELSE '' END
    FROM crowd";

const ROWS_READ: &str = "
    SELECT relname::text, seq_tup_read FROM pg_stat_user_tables WHERE schemaname = 'public'
    UNION ALL SELECT indexrelname::text, idx_tup_read FROM pg_stat_user_indexes";

#[tokio::test]
async fn no_statement_reads_the_rows_of_other_runs() {
    assert_reads_little(async |db| {
        tour(db, "before").await;
        let mut model = db.running("model").await;
        db.ask(&mut model, RequestKind::Approval, None).await;
        db.sql(CROWD).await;
        tour(db, "after").await;
    })
    .await;
}

#[tokio::test]
async fn no_batch_reads_the_rows_of_other_runs() {
    assert_reads_little(async |db| {
        batch_tour(db, "before").await;
        let mut model = db.running("model").await;
        db.ask(&mut model, RequestKind::Approval, None).await;
        db.sql(CROWD).await;
        batch_tour(db, "after").await;
    })
    .await;
}

#[tokio::test]
async fn no_claim_reads_the_backlog_of_its_own_tenant_and_queue() {
    assert_reads_little(async |db| {
        claim_tour(db).await;
        db.sql(BACKLOG).await;
        claim_tour(db).await;
        // Statements are planned again once there are statistics.
        db.sql("ANALYZE").await;
        claim_tour(db).await;
    })
    .await;
}

async fn assert_reads_little(work: impl AsyncFn(&Db)) {
    // With statistics that say nothing, and with ones that say the tables are empty.
    for prepare in ["SELECT 1", "VACUUM ANALYZE"] {
        let mut db = Db::postgres().await;
        db.store.close().await;
        db.store = Store::connect(&db.place.url(), &StoreSettings { max_connections: 1 }).await.unwrap();
        db.sql(prepare).await;
        work(&db).await;

        // A session reports what it has read when it ends.
        db.store.close().await;
        let sessions = "
            SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'longrun'";
        until("only the lease is connected", async || (db.number(sessions).await == 1).then_some(())).await;
        let mut read: Vec<(String, i64)> =
            sqlx::query_as(ROWS_READ).fetch_all(&mut db.raw().await).await.unwrap();
        read.retain(|(_, rows)| *rows >= OTHERS);
        assert_eq!(read, [], "after {prepare}");
    }
}
