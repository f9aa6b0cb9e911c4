use longrun_testkit::model::Reply;

use super::home::Home;

#[tokio::test]
async fn a_pause_that_is_set_before_a_server_starts_holds_it() {
    let (home, model) = Home::with_parrot().await;
    home.run(&["pause", "--all-tenants", "--reason", "restored\x1b[2J"])
        .await
        .exits(0)
        .prints("Paused all tenants");
    let (_server, remote) = home.serve("serve").await;
    remote
        .run(&["pause", "--agent", "a"])
        .await
        .exits(0)
        .prints("the agent a of the tenant default")
        .says("no agent `a`");
    remote.run(&["pause", "--agent", "a", "--reason", "dear"]).await.exits(0);
    remote.run(&["pauses"]).await.prints("dear");
    remote.start(&["run", "a.yaml", "hi"]).stderr.shows("the cluster is paused").await;
    let run = remote.run(&["run", "a.yaml", "hi", "--detach"]).await.line();
    remote.run(&["runs", "get", &run]).await.prints("the cluster is paused: restored");
    assert!(!remote.run(&["pauses"]).await.prints("all tenants").prints("restored").stdout.contains('\x1b'));

    remote.run(&["resume", "--all-tenants"]).await.exits(0).says("Still paused: the agent a");
    remote.run(&["resume", "--tool", "echo"]).await.exits(0).says("no such pause");
    remote.run(&["resume", "--agent", ""]).await.exits(2);
    assert!(model.requests().is_empty());
    remote.run(&["resume", "--agent", "a"]).await.exits(0);
    assert_eq!(remote.run(&["runs", "wait", &run]).await.line(), "re: hi");
}

#[tokio::test]
async fn workers_are_listed_and_drained_by_id_or_by_host() {
    let (_server, remote) = Home::new().serve("serve").await;
    let listed = crate::cluster::until(
        async || remote.run(&["workers", "list", "--json"]).await,
        |it| it.stdout.contains("host"),
    );
    let worker = listed.await.json()["workers"][0].take();
    remote.run(&["workers", "list"]).await.prints("working");
    remote.run(&["workers", "drain", "elsewhere"]).await.exits(1).says("no live worker");
    remote.run(&["workers", "drain", worker["host"].as_str().unwrap()]).await.exits(0);
    remote.run(&["workers", "list"]).await.prints("drained");
    remote.run(&["workers", "drain", "--undo", worker["id"].as_str().unwrap()]).await.exits(0);
    crate::cluster::until(
        async || remote.run(&["workers", "list"]).await,
        |it| it.stdout.contains("working"),
    )
    .await;
}

#[tokio::test]
async fn runs_are_cancelled_and_retried_by_filter() {
    let (home, _model) = Home::with_model(|request| match request.index {
        0..3 => Reply::error(401, "no"),
        _ => Reply::says("re: ").text(request.last_user_text()),
    })
    .await;
    let mut failed = Vec::new();
    for thread in ["one", "two", "moved"] {
        home.run(&["run", "a.yaml", thread, "--thread", thread, "--user", thread]).await.exits(1);
        failed.push(home.latest_run().await);
    }
    home.run(&["run", "a.yaml", "on", "--thread", "moved"]).await.exits(0);
    let mut queued = Vec::new();
    for label in ["batch=1", "batch=1", "batch=2"] {
        queued.push(home.run(&["run", "a.yaml", "queued", "--detach", "--metadata", label]).await.line());
    }

    home.run(&["runs", "cancel"]).await.exits(2).says("--all");
    home.run(&["runs", "cancel", &queued[0], "--all"]).await.exits(2);
    home.run(&["runs", "cancel", "--agent", ""]).await.exits(2);
    assert_eq!(home.run(&["runs", "cancel", "--all", "--dry-run"]).await.exits(0).stdout.lines().count(), 3);
    home.run(&["runs", "cancel", "--metadata", "batch=1"]).await.exits(0);
    for (run, status) in queued.iter().zip(["cancelled", "cancelled", "queued"]) {
        assert_eq!(home.status_of(run).await, status);
    }

    home.run(&["runs", "retry", "--since", "2999-01-01T00:00:00Z"]).await.exits(0).says("No run matches");
    home.run(&["runs", "retry", "--stop-reason", "boredom"]).await.exits(2).says("no stop reason");
    assert_eq!(
        Vec::from_iter(home.run(&["runs", "retry", "--all", "--dry-run"]).await.stdout.lines()),
        failed
    );
    home.with("PIN", "open-sesame")
        .run(&["runs", "retry", "--all", "--secret", "pin=PIN"])
        .await
        .exits(2)
        .says("--user");
    let retry = ["runs", "retry", "--stop-reason", "model_auth", "--since", "1h"];
    let retried = home.run(&retry).await.exits(1).says(&format!("{} was not retried", failed[2])).stdout;
    assert_eq!(retried.lines().count(), 2);
    for (run, output) in retried.lines().zip(["re: one", "re: two"]) {
        assert_eq!(home.run(&["runs", "wait", run]).await.line(), output);
    }
    assert_eq!(home.run(&retry).await.stdout, retried);
}

#[tokio::test]
async fn a_run_that_does_not_move_says_why() {
    let (home, _model) = Home::with_model(|_| Reply::error(503, "overloaded")).await;
    let (_server, home) = home.serve("serve").await;
    let mut unserved = home.start(&["run", "a.yaml", "hi", "--queue", "gpu"]);
    let mut failing = home.start(&["run", "a.yaml", "hi"]);
    failing.stderr.shows("A model call failed").await;
    unserved.stderr.shows("no worker is on the queue `gpu`").await;
    let paused = home.run(&["run", "a.yaml", "hi", "--pause-before", "model"]).await;
    paused.exits(3).says("leave to go on (it asked to pause here, before model)");
    home.run(&["run", "a.yaml", "hi", "--thread", ""]).await.exits(2).says("--thread");
}
