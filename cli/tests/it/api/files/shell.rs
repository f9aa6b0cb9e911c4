//! `bash`: its output, its deadline, and what it leaves.

use super::{site::processes_with, *};
use crate::extensions::puppet::Puppet;

with_both!(
    output_is_streamed_and_bounded,
    a_command_that_is_stopped_leaves_no_process_and_no_file,
    quotas_are_explained_and_undo_the_whole_call,
);

/// Starts processes that leave the command's group and session. Returns that, and an argument that only they have.
fn sleepers() -> (String, String) {
    let time = format!("600.{}", uuid::Uuid::now_v7().as_u128() % 1_000_000_000);
    (format!("(setsid sleep {time} &); nohup sleep {time} > /dev/null 2>&1 &"), time)
}

async fn output_is_streamed_and_bounded(provider: Provider) {
    let site = Site::start(provider).await;
    let run = site
        .api
        .until_printing("t", format!("{}; echo oops >&2; echo 1 > a; exit 3", site.hold()), "holding")
        .await;
    site.release();
    assert_has(&site.api.output(&run).await, "holding\noops\n[It ended with exit status 3.]");
    // A command that fails has still finished.
    assert_eq!(site.api.paths("t").await, ["/workspace/a"]);

    let flood = site.api.sh("t", "echo first; yes | head -c 50000000; printf 'last \\377'").await;
    assert!(
        flood.len() < 40_000 && flood.starts_with("first\n") && flood.ends_with("last \u{fffd}"),
        "{flood:.99}"
    );
    assert_has(&flood, "of 50000012 bytes left out");
    assert_eq!(site.api.sh("t", "cat").await, "[No output.]");
    assert_has(&site.api.sh("t", "#".repeat(200_000)).await, "put a longer script in a file");
}

async fn a_command_that_is_stopped_leaves_no_process_and_no_file(provider: Provider) {
    let (site, (start, mark)) = (Site::start(provider).await, sleepers());
    site.api.sh("t", format!("echo old > a; {start}")).await;
    assert_eq!(processes_with(&mark), 0);

    let spoil = format!("echo new > a; mkdir -p b node_modules; {start} {}", site.hold());
    let late = site.api.tool("t", "bash", json!({ "command": spoil, "timeout": 1 })).await;
    assert_has(
        &late,
        "The command was stopped, having used up its time of 1s. None of its changes to files was kept.",
    );
    assert_eq!(processes_with(&mark), 0);
    assert_eq!(site.api.sh("t", "cat a; ls").await, "old\na\n");

    let run = site.api.until_printing("t", &spoil, "holding").await;
    until(async || processes_with(&mark), |count| *count == 2).await;
    site.api.cancel(&run, false).await;
    assert_eq!(site.api.wait(&run).await.status(), RunStatus::Cancelled);
    until(async || processes_with(&mark), |count| *count == 0).await;
    assert_eq!(site.api.sh("t", "cat a; ls").await, "old\na\n");

    site.api.until_printing("t", &spoil, "holding").await;
    until(async || processes_with(&mark), |count| *count == 2).await;
    match &site.pool {
        Some(pool) => pool.kill().await,
        None => site.node(longrun_testkit::node::Role::Worker).kill().await,
    }
    until(async || processes_with(&mark), |count| *count == 0).await;
}

async fn quotas_are_explained_and_undo_the_whole_call(provider: Provider) {
    let site =
        Site::configured(provider, "profiles: { default: { max_bytes: 1KiB, max_files: 5, disk: 2MiB } }")
            .await;
    site.api.sh("t", "echo kept > a").await;
    assert_has(
        &site.api.sh("t", "rm a; touch 1 2 3 4 5 6").await,
        "more than its quota of 5 files and folders",
    );
    assert_has(
        &site.api.sh("t", "head -c 2048 /dev/zero > b").await,
        "would take 2.0 KiB, and its quota is 1.0 KiB",
    );
    assert_has(
        &site.api.ask(call("t", json!([write("b", &"x".repeat(1024))]))).await,
        "its quota is 1.0 KiB",
    );
    assert_has(&site.api.ask(call("t", json!([write("1/2/3/4/5", "")]))).await, "its quota of 5 files");
    let fill = format!(
        "mkdir .cache; for n in 1 2 3; do head -c 1000000 /dev/urandom > .cache/$n; done; {}",
        site.hold()
    );
    assert_has(&site.api.sh("t", fill).await, "having used up its 2.0 MiB of disk");
    let hidden = "mkdir -m 300 .cache; for n in 1 2 3; do head -c 1000000 /dev/urandom > .cache/$n; done";
    assert_has(&site.api.sh("t", hidden).await, "used up its 2.0 MiB of disk");
    assert_eq!(site.api.sh("t", "ls -A; cat a; touch 1 2 3 4").await, "a\nkept\n");
    assert_eq!((site.api.paths("t").await.len(), site.objects().len()), (5, 2));

    // A locked folder is opened up to be measured.
    site.api.sh("t", "mkdir -m 300 .cache").await;
    assert_eq!(site.api.sh("t", "stat -c %a .cache").await, "700\n");
}

#[tokio::test]
async fn uploads_are_held_to_the_quotas_and_a_copy_over_its_disk_may_shrink() {
    let site =
        Site::configured(Provider::Local, "profiles: { default: { max_bytes: 1KiB, disk: 32KiB } }").await;
    let api = &site.api;
    let node = json!({ "kind": "tool", "tool": "ls" });
    let graph = json!({ "nodes": { "x": node }, "edges": [{ "from": "start", "to": "x" }] });
    for agent in [json!({ "graph": graph }), json!({ "sandbox": "workspace_write" })] {
        site.agent(agent).await;
        let large = with_files(vec![api.upload("t", "large", [0; 40 << 10]).await], say("t", "Here."));
        assert_has(&api.stops(large, StopReason::Misconfigured).await, "its quota is 1.0 KiB");
    }
    assert_eq!(api.sh("t", "ls /uploads").await, "[No output.]");

    // Each takes a block.
    let mut small = Vec::new();
    for name in 1..=8 {
        small.push(api.upload("t", &name.to_string(), "x").await);
    }
    api.ask(with_files(small, say("t", "Here."))).await;
    assert_has(&api.sh("t", "touch more").await, "used up its 32.0 KiB of disk");
    assert_eq!(api.sh("t", "rm /uploads/1").await, "[No output.]");
    assert_eq!(api.paths("t").await.len(), 7);
}

#[tokio::test]
async fn output_is_not_streamed_past_a_rail_that_may_change_the_result() {
    let points = vec![MountPoint::AfterToolCall.into()];
    let rails = vec![RailDeclaration { name: "r".into(), points, ..Default::default() }];
    let puppet = Puppet::start(DescribeResponse { rails, ..Default::default() }).await;
    let plan = Plan::new(obey).settings(&format!("extensions: {{ x: {{ url: '{}' }} }}", puppet.url()));
    let site = Site::planned(Provider::Local, Shape::Serve, "{}", plan).await;
    site.yaml("sandbox: workspace_write\nplugins: { large_output: true }").await;
    let streamed = site.api.until_printing("open", site.hold(), "holding").await;
    site.api.cancel(&streamed, false).await;

    site.yaml("sandbox: workspace_write\nrails: [x.r]").await;
    // It lasts until its time is up, long after a piece was due.
    let run = site.api.start(call("t", json!([["bash", { "command": site.hold(), "timeout": 1 }]]))).await;
    puppet.rail().await.decide([]);
    assert_has(&site.api.output(&run).await, "holding");
    assert!(!kinds(&site.api.events("t").await).contains(&"custom".into()));
}

#[tokio::test]
async fn what_cannot_be_kept_is_named_and_the_rest_is_kept() {
    let site = Site::start(Provider::Local).await;
    let odd = r#"mkfifo pipe; touch $'\377' $'two\nlines' -- -rf; mkdir shut; touch shut/in; chmod 0 shut; echo 1 > s; chmod 4755 s"#;
    assert_has(&site.api.sh("t", odd).await, "(2 in all): only files, folders and links are kept");
    let files = site.api.list(files_of("t")).await;
    let kept = Vec::from_iter(files.iter().map(|it| (it.path.trim_start_matches("/workspace/"), it.mode)));
    assert_eq!(
        kept,
        [("-rf", 0o644), ("s", 0o755), ("shut", 0o500), ("shut/in", 0o644), ("two\nlines", 0o644)]
    );
    assert_has(&site.api.tool("t", "ls", json!({})).await, r#""two\nlines" (0 B)"#);
}

#[tokio::test]
async fn a_change_that_hides_from_sizes_and_times_is_found() {
    let site = Site::start(Provider::Local).await;
    let hide = |text: &str| bash(format!("echo {text} > a; touch -d 2020-01-01 a"));
    site.api.ask(call("t", json!([hide("1"), hide("2"), hide("3")]))).await;
    assert_eq!(site.api.text("t", "/workspace/a").await, "3\n");
}
