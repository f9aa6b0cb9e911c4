//! The operations whose cost is watched.

use std::time::Duration;

use futures::future::join_all;
use longrun_core::{
    access::{Caller, Identity, Role},
    delivery::Receiver,
    files::Handle,
    id::{IdempotencyKey, RunId, Seq, ThreadId},
    limits::Metadata,
    prompt::Shared,
    request::RequestKind,
    run::{BusyPolicy, StopReason},
    schedule::Outcome,
    tenancy::Day,
    time::Timestamp,
};
use longrun_store::{
    Admission, Attempted, Charge, Claim, Claimed, Deleted, DeliveryFilter, DeliveryStatus, Due, Firing,
    Keeper, KeyRecord, NewThread, Page, PartRecorded, RunFilter, ScheduleFilter, Spent, Then, ThreadFilter,
    ThreadOrder, ThreadSearch, UsageQuery,
};
use serde_json::json;

use crate::{
    archives::archived,
    scheduling::*,
    support::*,
    usage::{CALL, everything},
};

/// Several writes together are another statement than a lone one, with a plan of its own.
pub async fn batch_tour(db: &Db, name: &str) {
    let admit = |n| {
        let name = format!("{name} batch {n}");
        let metadata = Metadata::from([("batch".to_owned(), name.clone())]);
        db.admit(Admission { metadata, ..keyed(&name, &name, "body") })
    };
    join_all((0..3).map(admit)).await;
    let mut runs = db.claim().await;
    assert_eq!(runs.len(), 3);
    for then in [Then::Continue, succeed()] {
        let land = |run: &mut Claimed| {
            let mut commit = commit(run, &["a"], then.clone());
            commit.charges = vec![Charge::new(run.tenant.clone(), None, run.agent.clone(), CALL.0, CALL.1)];
            run.seq = commit.last;
            async move { landed(db.commit(&commit).await) }
        };
        join_all(runs.iter_mut().map(land)).await;
    }
}

/// Every operation that is meant to cost the same in a database of any size.
pub async fn tour(db: &Db, name: &str) {
    let (store, tenant, thread) = (&db.store, &db.tenant, name.parse().unwrap());
    // What is polled for is planned before there is anything to find.
    store.mail(db.lease.id()).await.unwrap();
    store.held(db.lease.id()).await.unwrap();
    store.due_starts(10).await.unwrap();
    store.due_stops(Duration::ZERO, 10).await.unwrap();
    store.due_requests(10).await.unwrap();
    assert!(db.claim().await.is_empty());

    let metadata = Metadata::from([("tour".to_owned(), name.to_owned())]);
    let id = format!("{name} tagged").parse().unwrap();
    let tagged =
        NewThread { id, user: None, metadata: metadata.clone(), log: Vec::new(), ttl: None, source: None };
    store.create_thread(tenant, &tagged).await.unwrap();
    db.admit(Admission { metadata, user: Some("ada".parse().unwrap()), ..keyed(name, name, "body") }).await;
    db.try_admit(keyed(name, name, "body")).await;
    let mut run = db.claim_one().await;
    let later = db.admit(Admission { start_at: Some(Timestamp(1)), ..admission(name) }).await;
    store.start_delayed(later.id, later.thread).await.unwrap();
    db.land(&mut run, &["a"], Then::Continue).await;
    let request = db.ask(&mut run, RequestKind::Approval, None).await;
    store.requests_of(tenant, run.id).await.unwrap();
    store.list_requests(tenant, Some(run.id), first(10)).await.unwrap();
    let key = |purpose: &str| format!("{name} {purpose}").parse::<IdempotencyKey>().unwrap();
    let sender = run.user.as_ref().unwrap();
    store.send_once(tenant, run.id, &approval(request), &key("answer"), sender).await.unwrap().unwrap();
    store.send(tenant, run.id, &approval(request)).await.unwrap();
    assert!(!store.is_spent(tenant, &key("refusal")).await.unwrap());
    for expected in [Spent::Now, Spent::Before] {
        assert_eq!(store.spend(tenant, &key("refusal"), sender).await.unwrap(), expected);
    }
    store.progress(vec![run.id]).await.unwrap();
    store.release(run.id, run.epoch).await.unwrap();
    let mut run = db.claim_one().await;
    let last = db.admit(Admission { on_busy: BusyPolicy::Interrupt, ..admission(name) }).await;
    db.cancel(later.id).await;
    db.land(&mut run, &["b"], end(StopReason::Superseded, 2)).await;
    db.land(&mut db.claim_one().await, &["c"], succeed()).await;

    db.run(last.id).await;
    store.load(run.thread, db.thread(name).await.seq).await.unwrap();
    store.entries(run.thread, Seq(0), run.seq).await.unwrap();
    store.branch(run.thread).await.unwrap();
    let (user, metadata) = (run.user.clone(), db.run(run.id).await.metadata);
    for filter in [
        RunFilter::default(),
        RunFilter { thread: Some(name.parse().unwrap()), ..RunFilter::default() },
        RunFilter { user: user.clone(), ..RunFilter::default() },
        RunFilter { metadata: metadata.clone(), ..RunFilter::default() },
    ] {
        store.list_runs(tenant, &filter, first(10)).await.unwrap();
    }
    for filter in [
        ThreadFilter::default(),
        ThreadFilter { user, ..ThreadFilter::default() },
        ThreadFilter { metadata, ..ThreadFilter::default() },
    ] {
        store.list_threads(tenant, &filter, first(10)).await.unwrap();
        let search = ThreadSearch { user: filter.user, metadata: filter.metadata, ..ThreadSearch::default() };
        store.search_threads(tenant, &search, (ThreadOrder::Created, false), (0, 10)).await.unwrap();
    }
    store.delete_thread(tenant, &thread).await.unwrap();

    store.count_sequence(tenant, &run.agent.name, &[name.into()], true).await.unwrap();
    store.sequences(tenant, &run.agent.name).await.unwrap();
    family_tour(db, name).await;
    schedule_tour(db, name).await;
    delivery_tour(db, name).await;
    access_tour(db, name).await;
    retention_tour(db, name).await;
}

async fn access_tour(db: &Db, name: &str) {
    let (store, tenant, ada) = (&db.store, &db.tenant, Some("ada".parse().unwrap()));
    let key = KeyRecord {
        id: name.into(),
        tenant: tenant.clone(),
        name: name.into(),
        role: Role::Runner,
        user: ada.clone(),
        created_at: Timestamp(0),
        expires_at: None,
        revoked_at: None,
    };
    store.has_keys().await.unwrap();
    store.create_key(&key, name.as_bytes()).await.unwrap();
    store.key_by_hash(name.as_bytes()).await.unwrap().unwrap();
    store.key(tenant, name).await.unwrap().unwrap();
    store.list_keys(Some(tenant), first(10)).await.unwrap();
    store.revoke_key(tenant, name).await.unwrap();

    let caller =
        Caller { identity: Identity::Local, tenant: tenant.clone(), role: Role::Runner, user: ada.clone() };
    let entry = store.record_intent(&caller, "CancelRun", name, "").await.unwrap();
    store.record_outcome(entry, "OK", ["", ""]).await.unwrap();
    for target in [None, Some(name)] {
        store.list_audit(tenant, target, first(10)).await.unwrap();
    }
    store.expire_audit(HOUR).await.unwrap();

    store.draw(tenant, 1, 1000).await.unwrap();
    db.admit(Admission { user: ada, secrets: Some(vec![1]), max_queued: Some(9), ..admission(name) }).await;
    let mut run = db.claim_one().await;
    store.secrets(tenant, run.id).await.unwrap().unwrap();
    store.replace_secrets(tenant, run.id, None).await.unwrap();
    store.list_requests_of_user(tenant, run.user.as_ref().unwrap(), first(10)).await.unwrap();
    for then in [Then::Continue, end(StopReason::StepLimit, 0)] {
        let mut commit = charging(&run, &[CALL], then);
        commit.objects = vec![Handle([0; 32])];
        landed(db.commit(&commit).await);
        run.seq = commit.last;
        store.spent(tenant, Day(0)).await.unwrap();
        store.total_charges().await.unwrap();
    }
    store
        .usage(&UsageQuery { tenant: Some(tenant.clone()), first: Day(100), ..everything() }, first(10))
        .await
        .unwrap();
    assert_eq!(store.delete_thread(tenant, &run.thread_id).await.unwrap(), Deleted::Done);
}

/// Every way of claiming, with runs of its own to take whether or not there is a backlog.
pub async fn claim_tour(db: &Db) {
    let (store, worker) = (&db.store, db.lease.id());
    let urgent = |key| admission_with(|spec| (spec.priority, spec.concurrency) = (1, concurrency(key, 1)));
    let (plain, small) = (db.new_tenant("plain").await, db.new_tenant("small").await);
    for tenants in &[tenants(json!({})), tenants(json!({"*": {"max_running": 1000}}))] {
        store.claim(&Claim { tenants, ..claim(worker, 1) }).await.unwrap();
        db.admit(urgent("hot")).await;
        let held = db.admit(urgent("hot")).await;
        db.admit(Admission { tenant: plain.clone(), ..admission_with(|_| ()) }).await;
        let late = db
            .admit(Admission { tenant: small.clone(), max_queued: Some(9), ..admission_with(|_| ()) })
            .await;
        for suspect in [false, true] {
            let claimed = store.claim(&Claim { tenants, suspect, ..claim(worker, 8) }).await.unwrap();
            assert!(claimed.blocked && (suspect || ids(&claimed.runs).contains(&late.id)));
        }
        let only = (db.tenant.clone(), held.thread_id);
        assert_eq!(
            ids(&store.claim(&Claim { tenants, only: Some(&only), ..claim(worker, 8) }).await.unwrap().runs),
            []
        );
        store.holdup(&db.tenant, held.id, tenants.of(&db.tenant)).await.unwrap().unwrap();
    }
}

async fn schedule_tour(db: &Db, name: &str) {
    let (store, tenant, thread) = (&db.store, &db.tenant, name.parse::<ThreadId>().unwrap());
    let schedule = db.follow_up(name, name).await;
    db.due(Due::ByTheClock).await;
    db.fire(name, [starting(1, admission(name)), without_run(2, Outcome::Pending)]).await;
    db.land(&mut db.claim_one().await, &["a"], succeed()).await;
    db.due(Due::ItsTurn).await;
    store.pending_occurrences(&schedule, 1).await.unwrap();
    db.fire(name, [starting(2, admission(name))]).await;
    let refused = Admission { agent: "gone".parse().unwrap(), ..admission(name) };
    let replacing = Firing { replace: true, ..firing(&db.schedule(name).await, [starting(3, refused)]) };
    let other = db.new_schedule("other").await;
    let fired = store.fire(&[replacing, firing(&other, [])]).await.unwrap();
    landed(db.cancel(fired.replaced[0].1).await);

    store.list_occurrences(&schedule, Page { after: Some(5), size: 10 }).await.unwrap();
    store.schedules_on_threads_of(tenant, &"ann".parse().unwrap()).await.unwrap();
    for filter in [
        ScheduleFilter::default(),
        ScheduleFilter { thread: Some(thread.clone()), user: None },
        ScheduleFilter { thread: None, user: Some("ada".parse().unwrap()) },
    ] {
        for after in [None, Some(&"0".parse().unwrap())] {
            store.list_schedules(tenant, &filter, Page { after, size: 10 }).await.unwrap();
        }
    }
    store.set_aside(&other, "broken", HOUR).await.unwrap();
    store.change_schedule(&other, &paused()).await.unwrap();
    store.delete_schedule(tenant, &other.name).await.unwrap();
    assert_eq!(store.delete_thread(tenant, &thread).await.unwrap(), Deleted::Done);
}

async fn delivery_tour(db: &Db, name: &str) {
    let (store, tenant) = (&db.store, &db.tenant);
    let heard = || Admission { receivers: vec![Receiver::Exchange], ..admission(name) };
    db.admit(heard()).await;
    db.land(&mut db.claim_one().await, &["a"], succeed()).await;
    db.admit(heard()).await;
    let mut run = db.claim_one().await;
    db.ask(&mut run, RequestKind::Approval, None).await;
    landed(db.cancel(run.id).await);

    store.due_receivers().await.unwrap();
    store.signing_secret(tenant).await.unwrap();
    store.claim_deliveries(&Receiver::Webhook("dead".into()), 10, HOUR).await.unwrap();
    let claimed = store.claim_deliveries(&Receiver::Exchange, 10, HOUR).await.unwrap();
    let mut behind = 0;
    for delivery in &claimed {
        behind += usize::from(store.is_behind_another(delivery, HOUR).await.unwrap());
        assert_eq!(store.record_parts(delivery, 1, HOUR).await.unwrap(), PartRecorded::GoOn);
    }
    assert_eq!(behind, 2);
    store.record_attempt(&claimed[2], &Attempted::PutOff { after: HOUR, error: name.into() }).await.unwrap();
    let (again, given_up) =
        (Attempted::Again { after: HOUR, error: name.into() }, Attempted::GivenUp { error: name.into() });
    for (delivery, attempted) in claimed.iter().zip([again, given_up, Attempted::Delivered]) {
        store.record_attempt(delivery, &attempted).await.unwrap();
    }
    let failed = Some(DeliveryStatus::Failed);
    for (run, status) in [(None, None), (Some(run.id), None), (None, failed), (Some(run.id), failed)] {
        store.list_deliveries(tenant, &DeliveryFilter { run, status }, first(10)).await.unwrap();
    }
    store.redeliver(tenant, claimed[0].id).await.unwrap();
    assert_eq!(store.redeliver_failed(tenant).await.unwrap(), 1);
    assert_eq!(store.expire_deliveries(Duration::ZERO).await.unwrap(), 1);
    assert_eq!(store.delete_thread(tenant, &run.thread_id).await.unwrap(), Deleted::Done);
}

async fn retention_tour(db: &Db, name: &str) {
    let (store, tenant, ada) = (&db.store, &db.tenant, "ada".parse().unwrap());
    store.import(tenant, vec![archived(name, RunId::generate(), None)]).await.unwrap();
    let thread = db.thread(name).await;
    store.put_prompt(tenant, &Shared::new(name), Keeper::Thread(thread.key)).await.unwrap();
    store.hold_object(tenant, &thread.id, name).await.unwrap();
    store.object(tenant, name).await.unwrap();
    let handle = Handle::of(name.as_bytes());
    let held = store.hold_loosely(tenant, thread.key, &[handle]).await.unwrap().unwrap();
    store.note_written(&held).await.unwrap();
    store.objects(tenant, &[handle]).await.unwrap();
    store.renew_holding(thread.key, handle).await.unwrap();
    let expired = async || (store.expire_loose_holdings(Duration::ZERO).await.unwrap() == 1).then_some(());
    until("a loose holding expires", expired).await;
    store.objects_of(thread.key).await.unwrap();
    store.guests_of(thread.key).await.unwrap();
    store.thread_holds(thread.key, "hash").await.unwrap();
    store.child_threads(thread.key).await.unwrap();
    store.create_thread(tenant, &NewThread { source: Some(thread.key), ..new_thread("fork") }).await.unwrap();

    db.commit_firing(firing(&db.new_schedule(name).await, [without_run(1, Outcome::Skipped)])).await;
    store.set_thread_ttl(tenant, &thread.id, Some(Duration::ZERO)).await.unwrap();
    store.set_tenant_ttl(tenant, Some(Duration::ZERO)).await.unwrap();
    assert_ne!(store.sweep_tenants().await.unwrap(), 0);
    assert_eq!(store.expire_occurrences().await.unwrap(), 1);
    store.set_tenant_ttl(tenant, None).await.unwrap();
    store.expire_threads().await.unwrap();
    assert_eq!(store.expire_idempotency_keys(Duration::ZERO).await.unwrap(), 3);

    let run = db.admit(Admission { user: Some("ada".parse().unwrap()), ..keyed(name, name, "body") }).await;
    assert_eq!(store.erase_threads(tenant, &ada).await.unwrap().threads, 1);
    landed(db.cancel(run.id).await);
    store.erase_threads(tenant, &ada).await.unwrap();
    store.erase_traces(tenant, &ada).await.unwrap();
    for object in store.garbage(10).await.unwrap() {
        store.forget_garbage(&object).await.unwrap();
    }
}

async fn family_tour(db: &Db, name: &str) {
    let (store, tenant, thread) = (&db.store, &db.tenant, name.parse().unwrap());
    let mut parent = db.running(name).await;
    let (child, mut sibling) = (db.child_of(&mut parent).await, db.child_of(&mut parent).await);
    landed(db.commit(&spawning(&child, 1, suspend(0))).await);
    let only = (tenant.clone(), thread);
    let claim = Claim { only: Some(&only), ..claim(db.lease.id(), 9) };
    let [mut grandchild] = store.claim(&claim).await.unwrap().runs.try_into().unwrap();
    db.ask(&mut grandchild, RequestKind::Approval, None).await;
    store.requests_of(tenant, parent.id).await.unwrap();
    store.list_requests(tenant, Some(parent.id), first(10)).await.unwrap();
    store
        .list_runs(tenant, &RunFilter { parent: Some(parent.id), ..RunFilter::default() }, first(10))
        .await
        .unwrap();
    db.land(&mut sibling, &["done"], succeed()).await;
    for orphan in landed(db.cancel(parent.id).await).orphans {
        landed(db.cancel(orphan).await);
    }
    assert_eq!(store.delete_thread(tenant, &only.1).await.unwrap(), Deleted::Done);
}
