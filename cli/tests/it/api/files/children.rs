//! Subagents and their parent's files.

use super::*;

fn task(command: &str) -> Value {
    json!(["task", { "agent": "b", "prompt": json!([bash(command)]).to_string() }])
}

async fn family(share_files: bool) -> Site {
    let site = Site::configured(Provider::Local, "profiles: { default: { max_bytes: 1KiB } }").await;
    site.agent(json!({ "name": "b", "sandbox": "workspace_write", "max_steps": 2 })).await;
    let plugins = json!({ "subagents": { "share_files": share_files } });
    site.agent(json!({ "sandbox": "workspace_write", "subagents": ["b"], "plugins": plugins })).await;
    site.api.sh("t", "echo given > both; echo old > old").await;
    site
}

#[tokio::test]
async fn children_begin_with_their_parents_files_and_hand_back_what_they_change() {
    let site = family(true).await;
    let calls = json!([
        write("fresh", "same step\n"),
        task("cat fresh > /outputs/one; echo one > both; rm old"),
        task("cat old > /outputs/two; echo two > both"),
        bash("cat /outputs/one /outputs/two; cat both* | sort; ls old"),
    ]);
    let said = site.api.ask(call("t", calls)).await;
    assert_has(&said, "same step\nold\none\ntwo\nls: cannot access 'old'");
    assert_has(&said, "/workspace/old (removed)");
    assert_has(
        &said,
        "[Not taken, because they have changed here too: /workspace/both (its version is /workspace/both.conflict-",
    );

    // What was handed back is the parent's own.
    let threads = site.api.list(ListThreadsRequest { with_children: true, ..Default::default() }).await;
    for child in threads.into_iter().filter(|thread| thread.id != "t") {
        site.api.call(DeleteThreadRequest { thread_id: child.id }).await;
    }
    site.api.sh("marker", "echo collected > a").await;
    let count = site.objects().len();
    site.api.call(DeleteThreadRequest { thread_id: "marker".into() }).await;
    until(async || site.objects().len(), |left| *left < count).await;
    site.api.call(fork("t", None, "fork")).await;
    assert_eq!(site.api.sh("fork", "cat both* | sort").await, "one\ntwo\n");
}

#[tokio::test]
async fn a_child_that_fails_hands_back_nothing() {
    let site = family(true).await;
    site.agent(json!({ "name": "b", "sandbox": "workspace_write", "max_steps": 1 })).await;
    let before = site.api.list(files_of("t")).await;
    assert_has(&site.api.ask(call("t", json!([task("rm old")]))).await, "Error");
    assert_eq!(site.api.list(files_of("t")).await, before);
}

#[tokio::test]
async fn files_are_not_taken_past_a_quota_or_by_a_read_only_parent() {
    let site = family(true).await;
    let calls = json!([task("head -c 600 /dev/zero > one"), task("head -c 600 /dev/zero > two")]);
    let said = site.api.ask(call("t", calls)).await;
    assert_has(
        &said,
        "files were not taken: the thread's files would take 1.2 KiB, and its quota is 1.0 KiB",
    );
    assert_has(site.sent().last().unwrap(), "present them yourself");
    let before = site.api.list(files_of("t")).await;
    assert_eq!(before.len(), 3);

    let plugins = json!({ "subagents": { "share_files": true } });
    site.agent(json!({ "sandbox": "read_only", "subagents": ["b"], "plugins": plugins })).await;
    let said = site.api.ask(call("t", json!([task("cat old; rm old")]))).await;
    assert!(
        said.starts_with("old\n") && said.contains("not taken: this agent's files are read-only"),
        "{said}"
    );
    assert_eq!(site.api.list(files_of("t")).await, before);
}

#[tokio::test]
async fn by_default_a_child_has_files_of_its_own() {
    let site = family(false).await;
    assert_eq!(site.api.ask(call("t", json!([task("touch mine; ls")]))).await, "mine\n");
    assert_eq!(site.api.paths("t").await, ["/workspace/both", "/workspace/old"]);
}
