//! An archive is taken in whole or not at all.

use std::sync::Arc;

use longrun_core::{
    agent::Pinned,
    archive,
    id::{RunId, Seq, Version},
    prompt::Shared,
    run::{Lineage, Outcome, RunSpec, Status, StopReason},
    time::Timestamp,
};
use longrun_store::{Deleted, Imported, RunFilter};

use crate::support::*;

on_both!(an_imported_family_is_like_any_other, an_import_that_clashes_leaves_nothing);

/// A thread with one run, a prompt and an object.
pub fn archived(id: &str, run: RunId, parent: Option<RunId>) -> (archive::Thread, Vec<String>) {
    let lineage = parent.map(|parent| Lineage { parent, depth: 1, max_depth: 3, budget: Default::default() });
    let run = archive::Run {
        id: run,
        agent: Pinned { name: "unknown-here".parse().unwrap(), version: Version(7) },
        user: None,
        metadata: [("from".into(), id.into())].into(),
        spec: Arc::new(RunSpec { lineage, ..(*spec("hello")).clone() }),
        base: Some(Seq(0)),
        seq: Seq(2),
        outcome: Outcome {
            files: None,
            stop: StopReason::Completed.into(),
            output: "bye".into(),
            usage: Default::default(),
            steps: 1,
        },
        created_at: Timestamp(1),
        started_at: Some(Timestamp(2)),
        ended_at: Some(Timestamp(3)),
    };
    let thread = archive::Thread {
        id: id.parse().unwrap(),
        user: None,
        guests: vec!["ada".parse().unwrap()],
        metadata: [].into(),
        ttl: Some(HOUR),
        created_at: Timestamp(1),
        log: entries(Seq(0), &["a", "b"]),
        runs: vec![run],
        prompts: vec!["Help.".into()],
        objects: Vec::new(),
    };
    (thread, vec!["hash".into()])
}

async fn an_imported_family_is_like_any_other(db: &Db) {
    let (store, tenant, root, child) = (&db.store, &db.tenant, RunId::generate(), RunId::generate());
    let family = vec![archived("t", root, None), archived("child", child, Some(root))];
    assert_eq!(store.import(tenant, family).await.unwrap(), Imported::Done);

    let (thread, run) = (db.thread("t").await, db.run(root).await);
    assert_eq!(
        (thread.created_at, thread.ttl, db.log("t").await),
        (Timestamp(1), Some(HOUR), entries(Seq(0), &["a", "b"]))
    );
    assert_eq!(
        (run.progress.status, &*run.outcome.unwrap().output, run.ended_at),
        (Status::Succeeded, "bye", Some(Timestamp(3)))
    );
    let tagged = RunFilter { metadata: run.metadata, ..RunFilter::default() };
    assert_eq!(store.list_runs(tenant, &tagged, first(9)).await.unwrap().items.len(), 1);
    assert_eq!(store.child_threads(thread.key).await.unwrap(), [db.thread("child").await.id]);
    assert_eq!(store.guests_of(thread.key).await.unwrap(), ["ada".parse().unwrap()]);
    assert_eq!(store.prompt(tenant, Shared::new("Help.").digest).await.unwrap(), "Help.");
    assert_eq!(store.objects_of(thread.key).await.unwrap().len(), 1);
    assert_eq!(store.expire_threads().await.unwrap(), 0, "its time to live starts anew");

    let mut next = db.running("t").await;
    assert_eq!(next.base, Seq(2));
    db.land(&mut next, &["c"], succeed()).await;
    assert_eq!(store.delete_thread(tenant, &thread.id).await.unwrap(), Deleted::Done);
    assert_eq!(db.counts(["threads", "runs", "prompts", "holdings"]).await, [0; 4]);
}

async fn an_import_that_clashes_leaves_nothing(db: &Db) {
    let (taken, root) = (db.admit(admission("taken")).await, RunId::generate());
    for (child, refusal) in [
        (archived("taken", RunId::generate(), Some(root)), Imported::ThreadExists(taken.thread_id.clone())),
        (archived("child", taken.id, Some(root)), Imported::RunExists(taken.id)),
    ] {
        assert_eq!(
            db.store.import(&db.tenant, vec![archived("t", root, None), child]).await.unwrap(),
            refusal
        );
        assert_eq!(db.counts(["threads", "runs"]).await, [1; 2]);
        assert_eq!(db.counts(["log", "tags", "prompts", "objects", "holdings"]).await, [0; 5]);
    }
}
