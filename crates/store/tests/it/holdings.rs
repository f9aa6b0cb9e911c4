//! A prompt or an object stays for exactly as long as some thread holds it.

use std::time::Duration;

use longrun_core::{files::Handle, prompt::Shared};
use longrun_store::{Deleted, Keeper, NewThread, StoredObject, Then, ThreadKey, ThreadRecord};

use crate::{interleave::ALL_THREADS, support::*};

on_both!(
    what_threads_share_goes_with_the_last_of_them,
    an_agents_own_prompt_outlives_every_thread,
    content_that_comes_back_is_not_taken_for_its_garbage,
    a_thread_that_is_gone_holds_nothing,
    what_no_commit_refers_to_is_let_go_once_its_thread_has_no_run,
);

const ALL_PROMPTS: &str = "SELECT 1 FROM prompts FOR UPDATE";
const ALL_OBJECTS: &str = "SELECT 1 FROM objects FOR UPDATE";

fn prompt() -> Shared {
    Shared::new("private")
}

async fn hold_prompt(db: &Db, thread: &ThreadRecord) {
    db.store.put_prompt(&db.tenant, &prompt(), Keeper::Thread(thread.key)).await.unwrap();
}

async fn hold_object(db: &Db, thread: &ThreadRecord) -> Option<StoredObject> {
    db.store.hold_object(&db.tenant, &thread.id, "hash").await.unwrap()
}

async fn holder(db: &Db, id: &str) -> ThreadRecord {
    let thread = db.idle_thread(id).await;
    hold_prompt(db, &thread).await;
    hold_object(db, &thread).await.unwrap();
    thread
}

async fn fork(db: &Db, source: &ThreadRecord) -> Option<ThreadRecord> {
    let new = NewThread { source: Some(source.key), ..new_thread(&format!("fork of {}", source.id)) };
    db.store.create_thread(&db.tenant, &new).await.unwrap()
}

async fn delete(db: &Db, thread: &ThreadRecord) {
    assert_eq!(db.store.delete_thread(&db.tenant, &thread.id).await.unwrap(), Deleted::Done);
}

/// Whether the prompt and the object are there.
async fn kept(db: &Db) -> [bool; 2] {
    let object = db.store.object(&db.tenant, "hash").await.unwrap();
    [db.store.prompt(&db.tenant, prompt().digest).await.is_ok(), object.is_some()]
}

async fn what_threads_share_goes_with_the_last_of_them(db: &Db) {
    let (a, b) = (holder(db, "a").await, holder(db, "b").await);
    let (fork, objects) = (fork(db, &a).await.unwrap(), db.store.objects_of(b.key).await.unwrap());
    delete(db, &a).await;
    delete(db, &b).await;
    assert_eq!((kept(db).await, db.store.garbage(9).await.unwrap()), ([true; 2], vec![]));
    assert_eq!(db.store.objects_of(fork.key).await.unwrap(), objects);
    delete(db, &fork).await;
    assert_eq!((kept(db).await, db.store.garbage(9).await.unwrap()), ([false; 2], objects));
}

async fn an_agents_own_prompt_outlives_every_thread(db: &Db) {
    let before = holder(db, "before").await;
    db.store.put_prompt(&db.tenant, &prompt(), Keeper::Tenant).await.unwrap();
    delete(db, &before).await;
    delete(db, &holder(db, "after").await).await;
    assert_eq!(kept(db).await, [true, false]);
}

async fn content_that_comes_back_is_not_taken_for_its_garbage(db: &Db) {
    delete(db, &holder(db, "a").await).await;
    let anew = hold_object(db, &db.idle_thread("b").await).await.unwrap();
    let [garbage] = db.store.garbage(9).await.unwrap().try_into().unwrap();
    assert_ne!(garbage.generation, anew.generation);
    for object in [&garbage, &anew] {
        db.store.forget_garbage(object).await.unwrap();
    }
    assert_eq!(db.store.object(&db.tenant, "hash").await.unwrap(), Some(anew));
    assert_eq!(db.store.garbage(9).await.unwrap(), []);
}

async fn a_thread_that_is_gone_holds_nothing(db: &Db) {
    let gone = db.idle_thread("t").await;
    delete(db, &gone).await;
    hold_prompt(db, &gone).await;
    assert_eq!((hold_object(db, &gone).await, fork(db, &gone).await), (None, None));
    assert_eq!(db.counts(["prompts", "objects", "holdings", "threads"]).await, [0; 4]);
}

async fn hold_loosely(db: &Db, thread: ThreadKey, content: &str) -> StoredObject {
    db.store
        .hold_loosely(&db.tenant, thread, &[Handle::of(content.as_bytes())])
        .await
        .unwrap()
        .unwrap()
        .remove(0)
}

async fn expire(db: &Db) {
    db.store.expire_loose_holdings(Duration::from_secs(60)).await.unwrap();
}

const AGE: &str = "UPDATE holdings SET loose = 0 WHERE loose IS NOT NULL";

async fn what_no_commit_refers_to_is_let_go_once_its_thread_has_no_run(db: &Db) {
    let run = db.running("t").await;
    let (used, unused) =
        (hold_loosely(db, run.thread, "used").await, hold_loosely(db, run.thread, "unused").await);
    db.sql(AGE).await;
    expire(db).await;
    assert_eq!(db.store.garbage(9).await.unwrap(), []);

    let refer = |content: &str, then| {
        let mut commit = commit(&run, &["x"], then);
        commit.objects = vec![Handle::of(content.as_bytes())];
        commit
    };
    landed(db.commit(&refer("used", succeed())).await);
    // As a stale worker would.
    db.commit(&refer("unused", Then::Continue)).await;
    hold_loosely(db, run.thread, "used").await;
    db.sql(AGE).await;
    expire(db).await;
    assert_eq!(
        (db.store.objects_of(run.thread).await.unwrap(), db.store.garbage(9).await.unwrap()),
        (vec![used], vec![unused])
    );
}

#[tokio::test]
async fn a_worker_that_is_about_to_reuse_an_object_and_its_expiry_in_either_order_never_meet() {
    let db = &Db::postgres().await;
    let (idle, run) = (db.idle_thread("idle").await, db.running("t").await);
    let old = hold_loosely(db, idle.key, "one").await;
    db.sql(AGE).await;
    let (reused, ()) = db.in_order(ALL_OBJECTS, hold_loosely(db, run.thread, "one"), expire(db)).await;
    assert_eq!((reused, db.store.garbage(9).await.unwrap()), (old, vec![]));

    let old = hold_loosely(db, idle.key, "two").await;
    db.sql(AGE).await;
    let ((), anew) = db.in_order(ALL_OBJECTS, expire(db), hold_loosely(db, run.thread, "two")).await;
    assert_ne!(anew.generation, old.generation);
    assert_eq!(db.store.garbage(9).await.unwrap(), [old]);
}

#[tokio::test]
async fn a_new_holder_and_the_last_ones_deletion_in_either_order_keep_a_prompt() {
    let db = &Db::postgres().await;
    let (a, b, c) = (holder(db, "a").await, db.idle_thread("b").await, db.idle_thread("c").await);
    db.in_order(ALL_PROMPTS, hold_prompt(db, &b), delete(db, &a)).await;
    assert!(kept(db).await[0]);
    db.in_order(ALL_PROMPTS, delete(db, &b), hold_prompt(db, &c)).await;
    assert!(kept(db).await[0]);
}

#[tokio::test]
async fn a_new_holder_and_the_last_ones_deletion_in_either_order_never_hand_out_garbage() {
    let db = &Db::postgres().await;
    let (a, b, c) = (holder(db, "a").await, db.idle_thread("b").await, db.idle_thread("c").await);
    let (held, ()) = db.in_order(ALL_OBJECTS, hold_object(db, &b), delete(db, &a)).await;
    assert_eq!(db.store.objects_of(b.key).await.unwrap(), [held.clone().unwrap()]);
    let ((), anew) = db.in_order(ALL_OBJECTS, delete(db, &b), hold_object(db, &c)).await;
    assert_eq!(db.store.objects_of(c.key).await.unwrap(), [anew.unwrap()]);
    assert_eq!(db.store.garbage(9).await.unwrap(), [held.unwrap()]);
}

#[tokio::test]
async fn the_last_two_holders_that_go_at_once_leave_nothing() {
    let db = &Db::postgres().await;
    for lock in [ALL_PROMPTS, ALL_OBJECTS] {
        let (a, b) = (holder(db, "a").await, holder(db, "b").await);
        db.in_order(lock, delete(db, &a), delete(db, &b)).await;
        assert_eq!(kept(db).await, [false; 2]);
    }
}

#[tokio::test]
async fn a_fork_that_races_its_sources_deletion_has_all_or_is_not_made() {
    let db = &Db::postgres().await;
    let source = holder(db, "t").await;
    let (made, ()) = db.in_order(ALL_THREADS, fork(db, &source), delete(db, &source)).await;
    assert_eq!(kept(db).await, [true; 2]);
    let source = made.unwrap();
    assert_eq!(db.in_order(ALL_THREADS, delete(db, &source), fork(db, &source)).await, ((), None));
    assert_eq!((kept(db).await, db.counts(["threads", "holdings"]).await), ([false; 2], [0; 2]));
}

#[tokio::test]
async fn a_holding_that_races_its_own_threads_deletion_is_not_left_behind() {
    let db = &Db::postgres().await;
    let thread = db.idle_thread("t").await;
    db.in_order(ALL_THREADS, hold_prompt(db, &thread), delete(db, &thread)).await;
    let thread = db.idle_thread("t").await;
    assert_eq!(db.in_order(ALL_THREADS, delete(db, &thread), hold_object(db, &thread)).await, ((), None));
    assert_eq!(db.counts(["prompts", "objects", "holdings"]).await, [0; 3]);
}
