use longrun::{Longrun, v1::CreateThreadRequest};
use longrun_testkit::model::Reply;
use serde_json::json;

use super::home::Home;

#[tokio::test]
async fn a_thread_is_created_found_and_deleted() {
    let home = Home::new();
    let id = "support/Ünï 17";
    assert_eq!(home.run(&["threads", "create", id, "--user", "ann", "--metadata", "k=v"]).await.line(), id);
    home.run(&["threads", "create", id]).await.exits(1);
    let other = home.run(&["threads", "create"]).await.line();
    home.run(&["threads", "get", id]).await.prints("idle").prints("ann").prints("k=v");
    assert_eq!(home.run(&["threads", "list", "-q"]).await.line(), format!("{other}\n{id}"));
    for (flag, value, listed) in [("--user", "ann", id), ("--metadata", "k=v", id), ("--status", "busy", "")]
    {
        assert_eq!(home.run(&["threads", "list", "-q", flag, value]).await.line(), listed);
    }
    home.run(&["threads", "update", id, "more=yes"]).await.exits(0);
    home.run(&["threads", "get", id]).await.prints("k=v").prints("more=yes");
    home.run(&["threads", "delete", id]).await.exits(0);
    home.run(&["threads", "get", id]).await.exits(1);
}

#[tokio::test]
async fn a_list_goes_through_every_page() {
    let home = Home::new();
    let longrun = Longrun::builder().data_dir(home.path().join(".longrun")).open().await.unwrap();
    for _ in 0..520 {
        longrun.client().call(CreateThreadRequest::default()).await.unwrap();
    }
    longrun.shutdown().await;
    let ids = home.run(&["threads", "list", "-q"]).await.line();
    assert_eq!(ids.lines().collect::<std::collections::HashSet<_>>().len(), 520);
    let limited = home.run(&["threads", "list", "--json", "-n", "510"]).await.json();
    assert_eq!(limited["threads"].as_array().unwrap().len(), 510);
}

#[tokio::test]
async fn history_can_be_read_changed_and_forked() {
    let (home, model) = Home::with_parrot().await;
    home.run(&["run", "a.yaml", "one", "--thread", "t"]).await.exits(0);
    home.run(&["run", "a", "two", "--thread", "t"]).await.exits(0);
    let messages = home.run(&["threads", "messages", "t"]).await.line();
    assert_eq!(messages, "user: one\nassistant: re: one\nuser: two\nassistant: re: two");
    assert_eq!(
        home.run(&["threads", "messages", "t", "--newest-first", "-n", "1"]).await.line(),
        "assistant: re: two"
    );
    home.run(&["threads", "log", "t"]).await.prints("run_started").prints("assistant: re: two");
    assert_eq!(
        home.run(&["threads", "log", "t", "--after", "2", "--json"]).await.json()["events"][0]["position"],
        3
    );

    let second = home.latest_run().await;
    let checkpoints = home.run(&["threads", "checkpoints", "t"]).await.line();
    let before = checkpoints.lines().find(|row| row.contains("before_run") && row.contains(&second)).unwrap();
    let before = before.split(' ').next().unwrap();
    home.run(&["threads", "update-state", "t", r#"{"mood": "good"}"#]).await.exits(0);
    home.run(&["threads", "state", "t"]).await.prints(r#"{"mood":"good"}"#).prints("user: two");
    let earlier = home.run(&["threads", "state", "t", "--at", before, "--json"]).await.json();
    assert_eq!((earlier["messages"].as_array().unwrap().len(), earlier["values"].get("mood")), (2, None));

    assert_eq!(home.run(&["threads", "fork", "t", "copy", "--at", before]).await.line(), "copy");
    home.run(&["threads", "inject", "copy", "a fact"]).await.exits(0);
    assert_eq!(model.requests().len(), 2);
    home.run(&["run", "a", "three", "--thread", "copy"]).await.exits(0);
    let heard = model.request(2).await.user_texts().join(" ");
    assert_eq!(heard.split_whitespace().collect::<Vec<_>>(), ["one", "a", "fact", "three"]);
}

#[tokio::test]
async fn a_request_is_printed_byte_for_byte_and_an_export_replays() {
    let (home, model) = Home::with_model(|request| match request.step() {
        0 => Reply::new().reasoning("hm").call("echo", json!({"text": "é\u{9b}"})).usage(7, 3),
        _ => Reply::says("done").usage(11, 2),
    })
    .await;
    let original = home.run(&["run", "a.yaml", "hi", "--thread", "t", "--json"]).await.exits(0).json();
    for (step, sent) in ["1", "2"].into_iter().zip(model.requests()) {
        assert_eq!(home.run(&["threads", "request", "t", step]).await.exits(0).stdout.as_bytes(), sent.raw);
    }
    home.run(&["threads", "request", "t", "3"]).await.exits(1);

    home.write("tape.json", home.run(&["threads", "export", "t"]).await.exits(0).stdout);
    home.write("longrun.yaml", "providers:\n  tape: { kind: replay, recording: tape.json }\n");
    home.write("b.yaml", "name: b\nmodel: tape/any\ntools: [echo]\n");
    let replayed = home.run(&["run", "b.yaml", "hi", "--thread", "again", "--json"]).await.exits(0).json();
    assert_eq!((&replayed["usage"], model.requests().len()), (&original["usage"], 2));
    let messages = async |thread| home.run(&["threads", "messages", thread]).await.line();
    assert_eq!(messages("again").await, messages("t").await);
}

#[tokio::test]
async fn a_run_writes_state_pauses_and_is_deleted() {
    let (home, _model) = Home::with_parrot().await;
    home.agent("state: { notes: append }");
    let write = r#"{"notes": ["one"]}"#;
    home.run(&["run", "a.yaml", "hi", "--thread", "t", "--write", write, "--pause-before", "model"])
        .await
        .exits(3);
    let run = home.latest_run().await;
    home.run(&["runs", "approve", &run]).await.exits(0);
    assert_eq!(home.run(&["runs", "wait", &run]).await.line(), "re: hi");
    home.run(&["threads", "update-state", "t", r#"{"notes": ["two"]}"#, "--reduce"]).await.exits(0);
    home.run(&["threads", "state", "t"]).await.prints(r#"{"notes":["one","two"]}"#);
    home.run(&["runs", "delete", &run]).await.exits(0);
    home.run(&["runs", "get", &run]).await.exits(1);
}
