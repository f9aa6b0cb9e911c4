//! Files go back and fork with the log.

use super::*;

with_both!(rollback_editing_and_forking_restore_files, a_tree_too_large_for_the_log_behaves_the_same);

/// Kinds, modes, targets and content.
pub const SHOW: &str = "find /workspace /outputs /uploads -mindepth 1 -printf '%p %y %m %l\\n' | sort; \
    find /workspace /outputs /uploads -type f | sort | xargs -r sha1sum";

pub const BUILD: &str = "mkdir -p src/deep empty; echo one > src/a; cp src/a src/deep/twin; echo 'echo hi' > run; \
    chmod 751 run; ln -s src/a link; echo ro > src/deep/ro; chmod 444 src/deep/ro; chmod 555 src/deep";

/// Every path changes its kind, mode or content.
const UPEND: &str = "chmod -R u+w .; rm -r src link; echo flat > src; mkdir link; touch link/in; rmdir empty; \
    ln -s /outputs empty; chmod 600 run; echo new > /outputs/report";

async fn rollback_editing_and_forking_restore_files(provider: Provider) {
    let site = Site::start(provider).await;
    let api = &site.api;
    api.sh("t", BUILD).await;
    let (built, listed) = (api.sh("t", SHOW).await, api.list(files_of("t")).await);
    assert_has(&built, "/workspace/link l 777 src/a\n/workspace/run f 751 \n");

    let upload = vec![api.upload("t", "data.csv", "1,2").await];
    let run =
        api.start(with_files(upload, say("t", json!([bash(UPEND), bash(site.hold())]).to_string()))).await;
    api.until_printed(&run, "holding").await;
    assert_eq!(api.text("t", "/workspace/src").await, "flat\n");
    api.cancel(&run, true).await;
    api.wait(&run).await;
    assert_eq!((api.list(files_of("t")).await, api.sh("t", SHOW).await), (listed.clone(), built.clone()));

    let position = api.thread("t").await.position;
    api.sh("t", UPEND).await;
    let upended = api.sh("t", SHOW).await;
    assert_eq!(api.list(ListFilesRequest { position: Some(position), ..files_of("t") }).await, listed);
    let old = DownloadFileRequest { position: Some(position), ..file_of("t", "/workspace/src/a") };
    assert_eq!(api.download(old).await.unwrap(), b"one\n");

    api.call(fork("t", Some(position), "early")).await;
    api.call(fork("t", None, "late")).await;
    assert_eq!(api.ask(edit("t", position, &json!([bash(SHOW)]).to_string())).await, built);
    api.sh("t", "echo two > src/a").await;
    api.call(DeleteThreadRequest { thread_id: "t".into() }).await;
    assert_eq!([api.sh("early", SHOW).await, api.sh("late", SHOW).await], [built, upended]);
    assert_eq!(api.sh("t", SHOW).await, "[No output.]");
}

async fn a_tree_too_large_for_the_log_behaves_the_same(provider: Provider) {
    let site = Site::start(provider).await;
    let (api, sum) = (&site.api, format!("({SHOW}) | sha1sum"));
    api.sh("t", "for n in $(seq 300); do echo $((n % 7)) > $n; done").await;
    let (before, position) = (api.sh("t", &sum).await, api.thread("t").await.position);
    api.sh("t", "rm 1??; echo changed > 7").await;
    let after = api.sh("t", &sum).await;
    let pages = api.pages(ListFilesRequest { page_size: 150, ..files_of("t") }).await;
    assert_eq!(Vec::from_iter(pages.iter().map(Vec::len)), [150, 50]);
    let changes = api.events("t").await.into_iter().filter_map(|event| match event.kind {
        Some(event::Kind::FilesChanged(it)) => Some((it.incomplete, it.written.len(), it.removed.len())),
        _ => None,
    });
    assert_eq!(Vec::from_iter(changes), [(true, 0, 0), (false, 1, 100)]);

    api.call(fork("t", Some(position), "early")).await;
    api.call(fork("t", None, "late")).await;
    assert_eq!([api.sh("early", &sum).await, api.sh("late", &sum).await], [before, after]);
}

#[tokio::test]
async fn a_retry_or_a_regeneration_has_its_runs_uploads_once() {
    let site = Site::start(Provider::Local).await;
    let (api, mut stopped) = (&site.api, Vec::new());
    for (thread, rollback) in [("kept", false), ("undone", true)] {
        let files = vec![api.upload(thread, "a", "given\n").await];
        let calls = json!([bash("echo added >> /uploads/a"), bash(site.hold())]);
        let run = api.start(with_files(files, call(thread, calls))).await;
        api.until_printed(&run, "holding").await;
        api.cancel(&run, rollback).await;
        stopped.push(api.wait(&run).await);
        assert_eq!(api.paths(thread).await.is_empty(), rollback);
    }
    site.release();
    for run in stopped {
        let thread = &run.thread_id;
        let retried =
            api.call(RetryRunRequest { run_id: run.id.clone(), ..Default::default() }).await.run.unwrap();
        api.output(&retried).await;
        assert_eq!(api.text(thread, "/uploads/a").await, "given\nadded\n");

        api.sh(thread, "rm /uploads/a").await;
        let began = if thread == "kept" { &run } else { &retried };
        api.ask(regenerate(thread, api.checkpoint(thread, began, CheckpointKind::BeforeReply).await)).await;
        assert_eq!(api.text(thread, "/uploads/a").await, "given\nadded\n");
    }
}

#[tokio::test]
async fn an_exported_thread_brings_its_files_to_another_cluster() {
    let (here, there) = tokio::join!(Site::start(Provider::Local), Site::start(Provider::Local));
    here.api.sh("t", format!("{BUILD}; touch $(seq 300)")).await;
    here.api.sh("t", "echo last > 1").await;
    there.client().import_thread(&here.client().export_thread("t").await.unwrap()).await.unwrap();
    assert_eq!(there.api.sh("t", SHOW).await, here.api.sh("t", SHOW).await);
}
