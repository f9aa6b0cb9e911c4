//! `run --file`, `longrun files`, and `longrun sandbox`.

use std::fs;

use longrun_testkit::model::{ModelServer, Reply};
use serde_json::json;

use super::home::Home;

const TOKEN: &str = "a-token-that-only-tests-use";

/// Its agent runs the user's text as a command, and presents `/outputs/out`.
async fn shell() -> (Home, ModelServer) {
    let (home, model) = Home::with_model(|request| match request.step() {
        0 => {
            let command = request.user_texts().into_iter().rfind(|text| !text.starts_with("[Longrun]"));
            Reply::calls("bash", json!({ "command": command }))
                .call("present_files", json!({ "paths": ["/outputs/out"] }))
        }
        _ => Reply::says(request.results()[0]),
    })
    .await;
    home.agent("sandbox: workspace-write");
    (home, model)
}

#[tokio::test]
async fn files_go_up_with_a_run_and_come_down_unchanged_embedded_and_through_a_server() {
    let (home, _model) = shell().await;
    let bytes = Vec::from_iter((0..=255).cycle().take(3_000_000));
    home.write("data/ä b.bin", &bytes);
    home.write("empty", "");
    let (_server, remote) = home.with("LONGRUN_DATA_DIR", "served").serve("serve").await;
    for home in [home, remote] {
        let command = r"cat /uploads/* > /outputs/out; echo text > $'\e[31m.txt'; ln -s /outputs link";
        let run = ["run", "a.yaml", command, "--thread", "t", "--file", "data/ä b.bin", "--file", "empty"];
        home.run(&run).await.exits(0);
        let listed =
            home.run(&["files", "list", "t"]).await.prints("/uploads/ä b.bin").prints("link to /outputs");
        assert!(!listed.stdout.contains('\x1b'), "{listed:?}");
        let artifacts = home.run(&["files", "list", "t", "--artifacts", "--json"]).await.json();
        assert_eq!(artifacts["files"].as_array().unwrap().len(), 1);

        home.run(&["files", "get", "t", "out", "--output", "saved"]).await.exits(0);
        home.run(&["files", "get", "t", "missing", "--output", "saved"])
            .await
            .exits(1)
            .says("/outputs/missing");
        assert!(fs::read(home.path().join("saved")).unwrap() == bytes);
        assert_eq!(home.run(&["files", "get", "t", "/workspace/\x1b[31m.txt"]).await.stdout, "text\n");
        home.run(&["files", "get", "t", "out", "--at", "1"]).await.exits(1);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_uploaded_starts_nothing_and_a_repeat_starts_nothing_more() {
    let (home, model) = shell().await;
    home.write("one/a", "1");
    home.write("two/a", "2");
    for (files, why) in [
        (["one/a", "none"], "cannot be read"),
        (["one/a", "two"], "is a folder"),
        (["one/a", "two/a"], "rename one"),
    ] {
        home.run(&["run", "a.yaml", "true", "--file", files[0], "--file", files[1]]).await.exits(2).says(why);
    }
    assert!(model.requests().is_empty());
    for _ in 0..2 {
        home.run(&["run", "a.yaml", "cat /uploads/a", "--file", "two/a", "--idempotency-key", "k"])
            .await
            .exits(0)
            .prints("2");
    }
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn a_pool_starts_only_with_a_token_and_a_boundary_and_the_doctor_tries_it() {
    let home = Home::new();
    home.run(&["sandbox"]).await.exits(2).says("LONGRUN_SANDBOX_TOKEN");
    home.with("LONGRUN_SANDBOX_TOKEN", "short").run(&["sandbox"]).await.exits(2).says("at least 16");
    let home = home.with("LONGRUN_SANDBOX_TOKEN", TOKEN);
    let bare = home.with("PATH", "/nowhere");
    bare.run(&["sandbox", "--listen", "127.0.0.1:0"]).await.exits(2).says("bubblewrap is not installed");
    bare.run(&["doctor"])
        .await
        .exits(0)
        .prints("warn  sandbox default")
        .prints("bubblewrap is not installed");

    let mut pool = home.start(&["sandbox", "--listen", "127.0.0.1:0"]);
    let worker = bare.with("LONGRUN_SANDBOX_URL", &format!("http://{}", pool.address().await));
    worker.run(&["doctor"]).await.exits(0).prints("confined, with no network");
    let stranger = worker.with("LONGRUN_SANDBOX_TOKEN", "some-other-token-as-long");
    stranger.run(&["doctor"]).await.exits(1).prints("the token is not this sandbox's");
    assert!(!home.path().join(".longrun").exists());
    pool.kill().await;
    worker.run(&["doctor"]).await.exits(1).prints("that `longrun sandbox` runs there");
}
