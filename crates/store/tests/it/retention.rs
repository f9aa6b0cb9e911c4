//! Nothing is deleted unless asked, and then all of it and nothing that is in use.

use std::{sync::Arc, time::Duration};

use longrun_core::{
    delivery::Receiver,
    id::{Seq, UserId},
    memory::{Address, Content, Namespace, Owner},
    prompt::{Digest, Shared},
    run::{RunSpec, Status},
    schedule::Outcome,
};
use longrun_store::{Admission, Admitted, Attempted, Erasure, Firing, Keeper, MemoryCall, NewThread};

use crate::{scheduling::*, support::*};

on_both!(
    a_thread_expires_by_its_own_time_to_live_or_else_its_tenants,
    a_run_gives_a_thread_its_whole_time_again,
    a_thread_that_is_in_use_does_not_expire,
    an_expired_thread_takes_all_that_belongs_to_it,
    many_threads_expire_in_small_batches,
    an_idempotency_key_expires_only_after_its_run,
    a_schedules_old_history_expires_but_for_its_last_success,
    expired_memories_go_and_so_do_the_records_of_an_ended_runs_calls,
    erasing_takes_a_users_threads_those_they_ran_on_and_forks_of_those,
    erasing_names_the_runs_that_are_in_its_way,
);

fn short_lived(thread: &str) -> Admission {
    let spec = Arc::new(RunSpec { thread_ttl: Some(HOUR), ..(*spec("hello")).clone() });
    Admission { spec, ..admission(thread) }
}

async fn finish(db: &Db, admission: Admission) {
    db.admit(admission).await;
    db.land(&mut db.claim_one().await, &["done"], succeed()).await;
}

async fn let_minutes_pass(db: &Db, minutes: i64) {
    let by = minutes * 60_000;
    db.sql(&format!(
        "UPDATE threads SET created_at = created_at - {by}, updated_at = updated_at - {by}, check_at = check_at - {by};
         UPDATE occurrences SET ended_at = ended_at - {by}"
    ))
    .await;
}

/// The threads that are left once all that can expire has, without children's.
async fn left_after(db: &Db, minutes: i64) -> Vec<String> {
    let_minutes_pass(db, minutes).await;
    until("nothing is left to check", async || {
        (db.store.sweep_tenants().await.unwrap() + db.store.expire_threads().await.unwrap() == 0)
            .then_some(())
    })
    .await;
    let listed = db.store.list_threads(&db.tenant, &Default::default(), first(99)).await.unwrap();
    listed.items.iter().rev().map(|thread| thread.id.to_string()).collect()
}

async fn a_thread_expires_by_its_own_time_to_live_or_else_its_tenants(db: &Db) {
    let set =
        async |id: &str, ttl| db.store.set_thread_ttl(&db.tenant, &id.parse().unwrap(), ttl).await.unwrap();
    finish(db, admission("plain")).await;
    for thread in ["short", "long", "cleared"] {
        finish(db, short_lived(thread)).await;
    }
    set("long", Some(100 * HOUR)).await;
    set("cleared", None).await;
    assert_eq!(left_after(db, 59).await, ["plain", "short", "long", "cleared"]);
    assert_eq!(left_after(db, 600).await, ["plain", "long", "cleared"]);

    db.store.set_tenant_ttl(&db.tenant, Some(HOUR)).await.unwrap();
    db.store.set_tenant_ttl(&db.tenant, None).await.unwrap();
    assert_eq!(left_after(db, 1).await.len(), 3);
    db.store.set_tenant_ttl(&db.tenant, Some(50 * HOUR)).await.unwrap();
    assert_eq!(left_after(db, 1).await.len(), 3);
    db.store.set_tenant_ttl(&db.tenant, Some(HOUR)).await.unwrap();
    finish(db, admission("new")).await;
    assert_eq!(left_after(db, 1).await, ["long", "new"]);
    assert_eq!(left_after(db, 60).await, ["long"]);
}

async fn a_run_gives_a_thread_its_whole_time_again(db: &Db) {
    db.store.set_tenant_ttl(&db.tenant, Some(HOUR)).await.unwrap();
    finish(db, short_lived("own")).await;
    for _ in 0..3 {
        finish(db, admission("own")).await;
        finish(db, admission("tenants")).await;
        assert_eq!(left_after(db, 40).await, ["own", "tenants"]);
    }
    assert!(left_after(db, 21).await.is_empty());
    assert_eq!(db.counts(["runs"]).await, [0]);
}

async fn a_thread_that_is_in_use_does_not_expire(db: &Db) {
    finish(db, short_lived("scheduled")).await;
    let follow_up = db.follow_up("later", "scheduled").await;
    finish(db, Admission { receivers: vec![Receiver::Exchange], ..short_lived("untold") }).await;
    db.admit(short_lived("parent")).await;
    let mut parent = db.claim_one().await;
    let child = db.child_of(&mut parent).await;
    landed(db.cancel(parent.id).await);
    let running = db.admit(short_lived("running")).await;
    let delayed = db.admit(Admission { start_at: Some(NEVER), ..short_lived("delayed") }).await;
    assert_eq!(left_after(db, 600).await, ["scheduled", "untold", "parent", "running", "delayed"]);

    db.commit_firing(Firing { next: None, fire_at: None, ..firing(&follow_up, []) }).await;
    let delivery = db.store.claim_deliveries(&Receiver::Exchange, 1, HOUR).await.unwrap().remove(0);
    db.store.record_attempt(&delivery, &Attempted::Delivered).await.unwrap();
    for run in [child.id, running.id, delayed.id] {
        landed(db.cancel(run).await);
    }
    assert_eq!(left_after(db, 61).await, [""; 0]);
}

async fn an_expired_thread_takes_all_that_belongs_to_it(db: &Db) {
    let (store, tenant) = (&db.store, &db.tenant);
    let metadata = [("k".into(), "v".into())].into();
    db.admit(Admission { metadata, receivers: vec![Receiver::Exchange], ..short_lived("t") }).await;
    let mut parent = db.claim_one().await;
    let mut child = db.child_of(&mut parent).await;
    store.put_prompt(tenant, &Shared::new("private"), Keeper::Thread(child.thread)).await.unwrap();
    let object = store.hold_object(tenant, &child.thread_id, "hash").await.unwrap().unwrap();
    db.land(&mut child, &["done"], succeed()).await;
    landed(db.cancel(parent.id).await);
    let follow_up = db.follow_up("done", "t").await;
    db.commit_firing(Firing {
        next: None,
        fire_at: None,
        ..firing(&follow_up, [without_run(1, Outcome::Missed)])
    })
    .await;
    let delivery = store.claim_deliveries(&Receiver::Exchange, 1, HOUR).await.unwrap().remove(0);
    store.record_attempt(&delivery, &Attempted::GivenUp { error: String::new() }).await.unwrap();
    db.sql("INSERT INTO snapshots SELECT thread, seq, payload FROM log WHERE seq = 1").await;

    let tables = [
        "threads",
        "runs",
        "log",
        "snapshots",
        "tags",
        "outbox",
        "prompts",
        "holdings",
        "schedules",
        "occurrences",
    ];
    assert!(!db.counts(tables).await.contains(&0));
    left_after(db, 61).await;
    assert_eq!((db.counts(tables).await, store.garbage(9).await.unwrap()), ([0; 10], vec![object]));
}

async fn many_threads_expire_in_small_batches(db: &Db) {
    db.sql(
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300)
         INSERT INTO threads (tenant, id, created_at, updated_at) SELECT 'default', 't' || i, 0, 0 FROM n",
    )
    .await;
    db.store.set_tenant_ttl(&db.tenant, Some(HOUR)).await.unwrap();
    assert!((1..300).contains(&db.store.sweep_tenants().await.unwrap()));
    assert!((1..100).contains(&db.store.expire_threads().await.unwrap()));
    assert_eq!(left_after(db, 0).await, [""; 0]);
}

async fn an_idempotency_key_expires_only_after_its_run(db: &Db) {
    finish(db, keyed("a", "ended", "body")).await;
    let active = db.admit(keyed("b", "active", "body")).await;
    assert_eq!(db.store.expire_idempotency_keys(HOUR).await.unwrap(), 0);
    assert_eq!(db.store.expire_idempotency_keys(Duration::ZERO).await.unwrap(), 1);
    assert_eq!(db.try_admit(keyed("b", "active", "body")).await, Admitted::Repeat(active.id));
    db.admit(keyed("a", "ended", "another body")).await;
}

async fn a_schedules_old_history_expires_but_for_its_last_success(db: &Db) {
    db.new_schedule("s").await;
    for due in [1, 2] {
        db.fire("s", [starting(due, admission("t"))]).await;
        db.land(&mut db.claim_one().await, &["done"], succeed()).await;
    }
    db.fire(
        "s",
        [without_run(3, Outcome::Skipped), starting(4, admission("t")), without_run(5, Outcome::Pending)],
    )
    .await;
    let_minutes_pass(db, 61).await;
    db.fire("s", [without_run(6, Outcome::Skipped)]).await;
    assert_eq!(db.store.expire_occurrences().await.unwrap(), 0);
    db.store.set_tenant_ttl(&db.tenant, Some(HOUR)).await.unwrap();
    assert_eq!(db.store.expire_occurrences().await.unwrap(), 2);
    let kept = [
        (2, Outcome::Ended(Status::Succeeded)),
        (4, Outcome::Started),
        (5, Outcome::Pending),
        (6, Outcome::Skipped),
    ];
    assert_eq!(db.history("s").await, kept);
}

fn user(name: &str) -> UserId {
    name.parse().unwrap()
}

async fn expired_memories_go_and_so_do_the_records_of_an_ended_runs_calls(db: &Db) {
    let (mut run, owner) = (db.running("t").await, Owner { tenant: db.tenant.clone(), user: None });
    let address = |key: &str| Address { namespace: Namespace::usual(), key: key.into() };
    for (key, ttl) in [("lasting", None), ("young", Some(HOUR)), ("old", Some(HOUR))] {
        let call = MemoryCall { run: run.id, epoch: run.epoch, digest: Digest::of(key.as_bytes()) };
        let content = Content { value: Default::default(), ttl, indexed: true };
        db.store.change_memory(call, &owner, &address(key), Some(&content)).await.unwrap();
    }
    db.sql("UPDATE memories SET expires_at = 1 WHERE key = 'old'").await;
    let expire =
        async || (db.store.expire_memories().await.unwrap(), db.counts(["memories", "memory_calls"]).await);
    assert_eq!(expire().await, (1, [2, 3]));
    db.land(&mut run, &[], succeed()).await;
    assert_eq!(expire().await, (3, [2, 0]));
    assert!(db.store.memory(&owner, &address("young")).await.unwrap().is_some());
}

async fn erasing_takes_a_users_threads_those_they_ran_on_and_forks_of_those(db: &Db) {
    let (store, tenant) = (&db.store, &db.tenant);
    let by = |name, thread| Admission { user: Some(user(name)), ..keyed(thread, thread, "body") };
    for admission in [by("ada", "own"), by("bob", "bobs"), admission("shared")] {
        finish(db, admission).await;
    }
    // It has its user from its thread.
    finish(db, keyed("own", "second", "body")).await;
    let fork = async |source, id| {
        let new = NewThread { source: Some(db.thread(source).await.key), ..new_thread(id) };
        store.create_thread(tenant, &new).await.unwrap().unwrap();
    };
    fork("shared", "forked before").await;
    finish(db, by("ada", "shared")).await;
    fork("shared", "fork").await;
    fork("fork", "fork of fork").await;

    assert_eq!(
        store.erase_threads(tenant, &user("ada")).await.unwrap(),
        Erasure { threads: 4, in_the_way: vec![] }
    );
    assert_eq!(store.erase_threads(tenant, &user("ada")).await.unwrap(), Erasure::default());
    store.erase_traces(tenant, &user("ada")).await.unwrap();
    assert_eq!(left_after(db, 0).await, ["bobs", "forked before"]);
    assert_eq!(db.counts(["idempotency_keys", "runs", "holdings"]).await, [1, 1, 0]);
}

async fn erasing_names_the_runs_that_are_in_its_way(db: &Db) {
    let hers = || Admission { user: Some(user("ada")), ..admission("t") };
    let (head, behind) = (db.admit(hers()).await.id, db.admit(hers()).await.id);
    let erasure = db.store.erase_threads(&db.tenant, &user("ada")).await.unwrap();
    assert_eq!((erasure.threads, &erasure.in_the_way[..2]), (0, &[behind, head][..]));
    for run in [behind, head] {
        landed(db.cancel(run).await);
    }
    assert_eq!(db.store.erase_threads(&db.tenant, &user("ada")).await.unwrap().threads, 1);
}

#[tokio::test]
async fn an_admission_that_waited_for_an_expiry_starts_a_new_thread() {
    let db = Db::postgres().await;
    finish(&db, short_lived("t")).await;
    let_minutes_pass(&db, 61).await;
    let old = db.thread("t").await;
    let (checked, run) = db
        .in_order("SELECT 1 FROM log FOR UPDATE", db.store.expire_threads(), db.admit(admission("t")))
        .await;
    assert_eq!((checked.unwrap(), run.base, db.thread("t").await.ttl), (1, Some(Seq(0)), None));
    assert_ne!(run.thread, old.key);
    assert_eq!(db.claim_one().await.id, run.id);
}

#[tokio::test]
async fn an_expiry_passes_over_a_thread_that_a_run_is_being_admitted_to() {
    let db = Db::postgres().await;
    finish(&db, short_lived("t")).await;
    let_minutes_pass(&db, 61).await;
    let holder = db.pause("INSERT", "active_runs").await;
    let expire = async {
        db.until_blocked(1).await;
        assert_eq!(db.store.expire_threads().await.unwrap(), 0);
        holder.release().await;
    };
    assert_eq!(tokio::join!(db.admit(admission("t")), expire).0.base, Some(Seq(1)));
    assert_eq!(left_after(&db, 0).await, ["t"]);
    assert_eq!(db.log("t").await.len(), 1);
}

#[tokio::test]
async fn a_sweep_comes_back_for_a_thread_that_was_locked() {
    let db = Db::postgres().await;
    for thread in ["a", "locked", "b"] {
        db.idle_thread(thread).await;
    }
    db.store.set_tenant_ttl(&db.tenant, Some(HOUR)).await.unwrap();
    let_minutes_pass(&db, 61).await;
    let holder = db.hold("SELECT 1 FROM threads WHERE id = 'locked' FOR UPDATE").await;
    assert_eq!(db.store.sweep_tenants().await.unwrap(), 1);
    holder.release().await;
    assert_eq!(left_after(&db, 0).await, [""; 0]);
}
