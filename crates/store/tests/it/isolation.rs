//! Tenants stay apart, and text stays text.

use longrun_core::{
    delivery::Receiver,
    id::{RunId, Seq, TenantId},
    prompt::Shared,
    request::RequestKind,
    run::StopReason,
    schedule::Outcome,
};
use longrun_store::{
    Admission, Attempted, Deleted, DeliveryFilter, DeliveryStatus, Erasure, Imported, Keeper, RunFilter,
    ScheduleFilter, Sent, Then, ThreadFilter,
};

use crate::{archives::archived, scheduling::*, support::*};

on_both!(
    a_tenant_neither_sees_nor_touches_what_is_anothers,
    schedules_deliveries_and_secrets_are_their_tenants_alone,
    what_one_tenant_deletes_leaves_anothers_of_the_same_name,
    an_import_attaches_nothing_to_another_tenants_run,
    two_tenants_may_use_the_same_names,
    any_text_comes_back_unchanged,
);

async fn a_tenant_neither_sees_nor_touches_what_is_anothers(db: &Db) {
    let (store, other) = (&db.store, &"other".parse::<TenantId>().unwrap());
    let (agent, label, prompt) = ("helper".parse().unwrap(), "prod".parse().unwrap(), Shared::new("private"));
    let asked = Admission { metadata: [("k".into(), "v".into())].into(), ..keyed("t", "key", "body") };
    db.admit(asked.clone()).await;
    let mut run = db.claim_one().await;
    let request = db.ask(&mut run, RequestKind::Approval, None).await;
    store.set_label(&db.tenant, &agent, &label).await.unwrap();
    store.put_prompt(&db.tenant, &prompt, Keeper::Tenant).await.unwrap();

    assert_eq!(store.agent(other, &agent).await.unwrap(), None);
    assert_eq!(store.set_label(other, &agent, &label).await.unwrap(), None);
    assert_eq!(store.delete_label(other, &agent.name, &label).await.unwrap(), None);
    assert_eq!(store.delete_agent(other, &agent.name).await.unwrap(), 0);
    assert_eq!(store.list_agents(other, first(9)).await.unwrap().items, []);
    assert_eq!(store.list_agent_versions(other, &agent.name, first(9)).await.unwrap().items, []);
    assert!(store.definition(other, &run.agent).await.is_err());
    assert!(store.prompt(other, prompt.digest).await.is_err());

    assert_eq!(store.thread(other, &run.thread_id).await.unwrap(), None);
    assert_eq!(store.delete_thread(other, &run.thread_id).await.unwrap(), Deleted::NotFound);
    assert_eq!(store.list_threads(other, &ThreadFilter::default(), first(9)).await.unwrap().items, []);
    assert_eq!(store.run(other, run.id).await.unwrap(), None);
    for filter in [RunFilter::default(), RunFilter { metadata: asked.metadata, ..RunFilter::default() }] {
        assert_eq!(store.list_runs(other, &filter, first(9)).await.unwrap().items, []);
    }
    assert_eq!(store.repeat(other, &asked.idempotency.unwrap()).await.unwrap(), None);
    assert_eq!(store.requests_of(other, run.id).await.unwrap(), []);
    assert_eq!(store.list_requests(other, Some(run.id), first(9)).await.unwrap().items, []);
    assert_eq!(store.send(other, run.id, &approval(request)).await.unwrap(), Sent::NotActive);

    assert_eq!(store.agent(&db.tenant, &agent).await.unwrap().unwrap().labels, [label]);
    assert_eq!(store.requests_of(&db.tenant, run.id).await.unwrap().len(), 1);
}

async fn schedules_deliveries_and_secrets_are_their_tenants_alone(db: &Db) {
    let (store, other) = (&db.store, &"other".parse::<TenantId>().unwrap());
    let run = Admission { receivers: vec![Receiver::Exchange], ..admission("t") };
    let run = db.admit(Admission { user: Some("ada".parse().unwrap()), ..run }).await;
    let (schedule, ada) = (db.follow_up("s", "t").await, run.user.clone().unwrap());
    landed(db.cancel(run.id).await);
    let delivery = store.claim_deliveries(&Receiver::Exchange, 1, HOUR).await.unwrap().remove(0);
    store.record_attempt(&delivery, &Attempted::GivenUp { error: String::new() }).await.unwrap();
    store.hold_object(&db.tenant, &run.thread_id, "hash").await.unwrap();
    store.put_signing_secret(&db.tenant, "ours", false).await.unwrap();
    store.set_tenant_ttl(&db.tenant, Some(HOUR)).await.unwrap();

    assert_eq!(store.schedule(other, &schedule.name).await.unwrap(), None);
    for thread in [None, Some(run.thread_id.clone())] {
        let filter = ScheduleFilter { thread, user: None };
        assert_eq!(store.list_schedules(other, &filter, first(9)).await.unwrap().items, []);
    }
    assert!(store.schedules_on_threads_of(other, &ada).await.unwrap().is_empty());
    assert!(!store.delete_schedule(other, &schedule.name).await.unwrap());
    for (run, status) in [(None, None), (Some(run.id), None), (None, Some(DeliveryStatus::Failed))] {
        let filter = DeliveryFilter { run, status };
        assert_eq!(store.list_deliveries(other, &filter, first(9)).await.unwrap().items, []);
    }
    assert!(!store.redeliver(other, delivery.id).await.unwrap());
    assert_eq!(store.redeliver_failed(other).await.unwrap(), 0);
    assert_eq!(store.object(other, "hash").await.unwrap(), None);
    assert_eq!(store.hold_object(other, &run.thread_id, "hash").await.unwrap(), None);
    assert!(store.signing_secret(other).await.unwrap().is_none());
    assert!(store.put_signing_secret(other, "theirs", true).await.unwrap().previous.is_none());
    assert_eq!(store.tenant_ttl(other).await.unwrap(), None);
    store.set_tenant_ttl(other, None).await.unwrap();
    store.set_thread_ttl(other, &run.thread_id, Some(HOUR)).await.unwrap();

    assert_eq!(store.schedules_on_threads_of(&db.tenant, &ada).await.unwrap().len(), 1);
    assert_eq!(db.deliveries(run.id).await[0].status, DeliveryStatus::Failed);
    assert_eq!(store.signing_secret(&db.tenant).await.unwrap().unwrap().secret, "ours");
    assert_eq!((store.tenant_ttl(&db.tenant).await.unwrap(), db.thread("t").await.ttl), (Some(HOUR), None));
}

async fn what_one_tenant_deletes_leaves_anothers_of_the_same_name(db: &Db) {
    let (store, other, ada) = (&db.store, &"other".parse::<TenantId>().unwrap(), "ada".parse().unwrap());
    let import =
        async |tenant| store.import(tenant, vec![archived("t", RunId::generate(), None)]).await.unwrap();
    import(&db.tenant).await;
    db.commit_firing(firing(&db.follow_up("s", "t").await, [without_run(1, Outcome::Skipped)])).await;
    let hers =
        db.admit(Admission { user: Some("ada".parse().unwrap()), ..keyed("hers", "key", "body") }).await;
    landed(db.cancel(hers.id).await);
    let tables = ["threads", "runs", "prompts", "holdings", "schedules", "occurrences", "idempotency_keys"];
    let ours = db.counts(tables).await;

    import(other).await;
    assert_eq!(store.erase_threads(other, &ada).await.unwrap(), Erasure { threads: 1, in_the_way: vec![] });
    store.erase_traces(other, &ada).await.unwrap();
    assert_eq!(db.counts(tables).await, ours);

    // Our schedule for a thread of that name does not keep theirs.
    import(other).await;
    store.set_thread_ttl(&db.tenant, &"t".parse().unwrap(), None).await.unwrap();
    store.set_tenant_ttl(other, Some(HOUR)).await.unwrap();
    db.sql("UPDATE threads SET created_at = 0, updated_at = 0, check_at = 0; UPDATE occurrences SET ended_at = 0").await;
    assert_eq!(store.sweep_tenants().await.unwrap(), 1);
    store.expire_threads().await.unwrap();
    store.expire_occurrences().await.unwrap();
    assert_eq!(db.counts(tables).await, ours);
    assert!(store.garbage(9).await.unwrap().iter().map(|object| &object.tenant).eq([other; 2]));
}

async fn an_import_attaches_nothing_to_another_tenants_run(db: &Db) {
    let (ours, other) = (db.admit(admission("t")).await, "other".parse().unwrap());
    let family = vec![
        archived("t", RunId::generate(), Some(ours.id)),
        archived("child", RunId::generate(), Some(ours.id)),
    ];
    assert_eq!(db.store.import(&other, family).await.unwrap(), Imported::Done);
    assert_eq!(db.store.child_threads(ours.thread).await.unwrap(), []);
}

async fn two_tenants_may_use_the_same_names(db: &Db) {
    let other: TenantId = "other".parse().unwrap();
    db.store.apply_agent(&other, &definition("helper", "Theirs.")).await.unwrap();
    let theirs = Admission { tenant: other.clone(), ..keyed("t", "key", "body") };
    let (ours, theirs) = tokio::join!(db.admit(keyed("t", "key", "body")), db.admit(theirs));
    assert_ne!(ours.thread, theirs.thread);
    assert_eq!(db.claim().await.len(), 2);
    assert_eq!(db.store.definition(&other, &theirs.agent).await.unwrap().instructions, "Theirs.");
}

async fn any_text_comes_back_unchanged(db: &Db) {
    let id = "'); DROP TABLE runs; -- $1 ? %_ {\"NULL\",\\} now_ms() FOR UPDATE é🦀\u{202e}";
    let text = &format!("{id}\0\\u0000\r\n\u{feff}\u{ffff}\u{10ffff}");
    let (agent, _) = db.store.apply_agent(&db.tenant, &definition("odd", text)).await.unwrap();
    assert_eq!(&agent.definition.instructions, text);
    let prompt = Shared::new(text.as_str());
    for _twice in 0..2 {
        db.store.put_prompt(&db.tenant, &prompt, Keeper::Tenant).await.unwrap();
    }
    assert_eq!(&db.store.prompt(&db.tenant, prompt.digest).await.unwrap(), text);

    let (user, metadata) = (Some(id.parse().unwrap()), [(text.clone(), text.clone())].into());
    let asked = Admission { user, metadata, spec: spec(text), ..keyed(id, id, "body") };
    db.admit(asked.clone()).await;
    let mut run = db.claim_one().await;
    assert_eq!((&run.thread_id, &run.user), (&asked.thread, &asked.user));
    assert_eq!(db.store.spec(&run).await.unwrap(), *asked.spec);
    db.store.send(&db.tenant, run.id, &steering(text)).await.unwrap();
    assert_eq!(db.store.inbox(run.id).await.unwrap().letters[0].1, steering(text));
    db.land(&mut run, &[text], Then::Continue).await;
    db.land(&mut run, &[text], end(StopReason::Completed, 1)).await;
    assert_eq!(db.log(id).await, entries(Seq(0), &[text, text]));

    let filter = RunFilter {
        with_deleted: false,
        thread: Some(asked.thread),
        user: asked.user,
        metadata: asked.metadata,
        ..RunFilter::default()
    };
    let found = db.store.list_runs(&db.tenant, &filter, first(9)).await.unwrap().items;
    assert_eq!(found.iter().map(|run| &run.metadata).collect::<Vec<_>>(), [&filter.metadata]);
}
