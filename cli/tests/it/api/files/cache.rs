//! Copies are a bounded cache, only changes travel, and what is ignored is rebuilt.

use std::fs;

use super::*;

with_both!(only_changes_are_stored_or_fetched, what_is_ignored_stays_out_and_is_rebuilt_after_a_move);

async fn only_changes_are_stored_or_fetched(provider: Provider) {
    let site = Site::start(provider).await;
    site.api.sh("t", "echo 1 > a; echo 2 > b; cp a twin; echo 3 > c").await;
    let (position, first) = (site.api.thread("t").await.position, site.objects());
    assert_eq!(first.len(), 3);

    // Any of these that was stored again would be back, and any that was fetched would be missed.
    let unchanged = Vec::from_iter(first.iter().filter(|object| fs::read(object).unwrap() != b"3\n"));
    unchanged.iter().for_each(|object| fs::remove_file(object).unwrap());
    site.api.sh("t", "touch a; chmod +x b; echo 4 > c; cp a third").await;
    site.api.sh("t", "chmod -x b").await;
    site.api.sh("other", "echo 1 > same").await;
    assert_eq!(site.objects().len(), 2);
    assert_eq!(site.api.ask(edit("t", position, &json!([bash("cat *")]).to_string())).await, "1\n2\n3\n1\n");

    site.api.call(fork("t", None, "fork")).await;
    assert_has(&site.api.sh("fork", "ls").await, "the object store has lost some of this thread's files");
}

async fn what_is_ignored_stays_out_and_is_rebuilt_after_a_move(provider: Provider) {
    let site = Site::start(provider).await;
    let setup = "mkdir -p node_modules; cat wanted >> node_modules/built";
    site.agent(
        json!({ "sandbox": { "preset": "workspace_write", "ignore": ["*.log", "!venv/"], "setup": setup } }),
    )
    .await;
    site.api.ask(call("t", json!([write("wanted", "left-pad\n")]))).await;
    site.api.sh("t", "mkdir -p venv a/__pycache__; touch a/__pycache__/x a/x.log /outputs/x.log").await;
    assert_eq!(
        site.api.paths("t").await,
        ["/outputs/x.log", "/workspace/a", "/workspace/venv", "/workspace/wanted"]
    );
    assert_eq!(site.api.sh("t", "cat node_modules/built; ls a").await, "left-pad\n__pycache__\nx.log\n");
    assert_eq!(
        site.api.tool("t", "grep", json!({ "pattern": "left" })).await,
        "/workspace/wanted:1:left-pad\n"
    );

    site.api.call(fork("t", None, "moved")).await;
    assert_eq!(site.api.sh("moved", "cat node_modules/built; ls a").await, "left-pad\n");
    assert_has(
        &site.api.sh("bare", "echo on").await,
        "[The set-up command failed with exit status 1: cat: wanted",
    );
}

#[tokio::test]
async fn copies_go_when_they_do_not_fit_when_they_are_old_and_when_their_process_ends() {
    let site = Site::configured(Provider::Local, "cache_size: 1MiB").await;
    for thread in ["1", "2", "3", "4"] {
        site.api
            .sh(thread, format!("echo {thread} > name; mkdir .cache; head -c 400000 /dev/urandom > .cache/x"))
            .await;
    }
    let names = async || {
        let mut names =
            Vec::from_iter(site.cached("name").iter().filter_map(|it| fs::read_to_string(it).ok()));
        names.sort();
        names
    };
    until(names, |names| *names == ["3\n", "4\n"]).await;
    assert_eq!(site.api.sh("1", "cat name").await, "1\n");

    let killed = site.node(longrun_testkit::node::Role::Serve);
    let successor = site.restart(&killed).await;
    Api::of(&successor).sh("2", "true").await;
    until(names, |names| *names == ["2\n"]).await;
    successor.terminate().await.unwrap();
    assert_eq!(fs::read_dir(site.folder("disk")).unwrap().count(), 0);

    let site = Site::configured(Provider::Local, "cache_ttl: 1s").await;
    site.api.sh("t", "touch name").await;
    until(async || site.cached("name"), Vec::is_empty).await;
}

#[tokio::test]
async fn stored_content_that_is_damaged_is_not_passed_off_as_the_file() {
    let site = Site::start(Provider::Local).await;
    site.api.sh("t", "echo right > a").await;
    fs::write(&site.objects()[0], "wrong\n").unwrap();
    site.api.call(fork("t", None, "fork")).await;
    assert_has(&site.api.sh("fork", "cat a").await, "the stored content of /workspace/a is damaged");
}
