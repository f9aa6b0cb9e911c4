//! Workers and sandboxes die or stall in the middle of a command.

use std::fs;

use longrun_testkit::{model, node::Role, proxy::Proxy, services::Minio};

use super::{
    history::{BUILD, SHOW},
    *,
};

with_both!(
    the_example_analyst_is_killed_in_its_script_and_another_worker_delivers_the_report,
    a_stale_worker_changes_nothing,
);

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/analysis");
const SHORT_LEASE: &str = "worker: { lease: 3s, heartbeat: 200ms }";

fn example(name: &str) -> String {
    fs::read_to_string(format!("{EXAMPLE}/{name}")).unwrap()
}

/// The example's recorded replies. Its command also counts its tries, and then does what the user's text says.
fn analyst(request: &model::Request) -> Reply {
    let recording: Value = serde_json::from_str(&example("analyst.recording.json")).unwrap();
    let Some(rest) = request.user_texts().into_iter().find_map(|text| text.strip_prefix("Then: ")) else {
        return obey(request);
    };
    let replies =
        request.body["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "assistant").count();
    let reply = &recording["messages"][replies + 1]["assistant"];
    let calls = reply["calls"].as_array().into_iter().flatten();
    calls.fold(Reply::says(reply["text"].as_str().unwrap_or_default()), |reply, call| {
        let mut arguments: Value = serde_json::from_str(call["arguments"].as_str().unwrap()).unwrap();
        if let Some(command) = arguments["command"].as_str() {
            arguments["command"] = format!("{command}; echo try >> tries; {rest}").into();
        }
        reply.call(call["name"].as_str().unwrap(), arguments)
    })
}

async fn the_example_analyst_is_killed_in_its_script_and_another_worker_delivers_the_report(
    provider: Provider,
) {
    let minio = Minio::start().await.unwrap();
    let bucket = [("LONGRUN_BLOB_URL", format!("s3://{}", Minio::BUCKET))];
    let plan = Plan::new(analyst).settings(SHORT_LEASE).variables(minio.variables()).variables(bucket);
    let mut site = Site::planned(provider, Shape::Cluster, "{}", plan).await;
    site.apply(&example("analyst.yaml")).await;
    let files = vec![site.api.upload("t", "sales.csv", example("sales.csv")).await];
    let request = CreateRunRequest { agent: "analyst".into(), ..say("t", format!("Then: {}", site.hold())) };
    let run = site.api.start(with_files(files, request)).await;
    site.api.until_printed(&run, "holding").await;

    // The script has written its report, and its command has not ended.
    assert_eq!(site.cached("report.md").len(), 1);
    assert_eq!(site.api.paths("t").await, ["/uploads/sales.csv", "/workspace/analyse.py"]);
    let first = site.node(Role::Worker);
    site.add_worker().await;
    first.kill().await;
    if provider == Provider::Remote {
        site.replace_pool().await;
    }
    fs::remove_dir_all(site.folder("disk")).unwrap();
    site.release();

    assert_has(&site.api.output(&run).await, "/outputs/report.md");
    let presented = site.other.list(ListFilesRequest { artifacts: true, ..files_of("t") }).await;
    assert_eq!(Vec::from_iter(presented.iter().map(|file| &file.path)), ["/outputs/report.md"]);
    let report = site.other.text("t", "/outputs/report.md").await;
    assert!(report.contains("| North | 5,580.00 |") && example("README.md").contains(&report), "{report}");
    assert_eq!(site.other.text("t", "/workspace/tries").await, "try\n");
    assert_eq!((site.model.requests().len(), site.objects().len()), (5, 0));
    site.assert_rebuilt(0).await;
}

async fn a_stale_worker_changes_nothing(provider: Provider) {
    let site = Site::planned(provider, Shape::Cluster, "{}", Plan::new(obey).settings(SHORT_LEASE)).await;
    site.api.sh("t", BUILD).await;
    let built = site.api.sh("t", SHOW).await;
    let mark = format!("mark=$(mktemp -p /outputs); echo $mark | tee $mark; {}", site.hold());
    let (run, stale) = (site.api.until_printing("t", mark, "holding").await, site.node(Role::Worker));
    stale.freeze();
    site.release();
    let heir = site.add_worker().await;
    let mark = site.api.output(&run).await.lines().next().unwrap().to_owned();
    let (events, files) = (site.api.events("t").await, site.api.list(files_of("t")).await);
    assert_eq!(
        site.api.list(ListFilesRequest { folder: "/outputs".into(), ..files_of("t") }).await[..],
        files[..1]
    );
    assert_eq!(files[0].path, mark);

    stale.thaw();
    heir.terminate().await.unwrap();
    // It takes the thread's next run, on a copy that its own command has changed.
    assert_eq!(site.api.sh("t", format!("rm {mark}; {SHOW}")).await, built);
    let after = site.api.events("t").await;
    assert!(after.starts_with(&events) && kinds(&after[events.len()..])[0] == "runStarted");
    assert_eq!(kinds(&after).iter().filter(|kind| *kind == "filesChanged").count(), 3);
}

#[tokio::test]
async fn a_sandbox_that_dies_costs_a_sealed_command_a_retry_and_leaves_one_with_a_network_unknown() {
    let mut site = Site::start(Provider::Remote).await;
    site.api.sh("t", "echo 0 > tries").await;
    let run =
        site.api.until_printing("t", format!("echo 1 >> tries; {}; cat tries", site.hold()), "holding").await;
    site.replace_pool().await;
    site.release();
    assert_eq!(site.api.output(&run).await, "holding\n0\n1\n");

    let mut site = Site::configured(Provider::Remote, "profiles: { default: { network: true } }").await;
    let run = site.api.until_printing("t", format!("touch a; {}", site.hold()), "holding").await;
    site.replace_pool().await;
    assert_has(&site.api.output(&run).await, "The outcome of this call is unknown");
    assert_eq!(site.api.sh("t", "ls").await, "[No output.]");
}

#[tokio::test]
async fn a_pool_that_is_rolled_finishes_its_commands() {
    let site = Site::configured(Provider::Remote, "profiles: { default: { network: true } }").await;
    let (run, pool) = (
        site.api.until_printing("t", format!("{}; touch a", site.hold()), "holding").await,
        site.pool.as_ref().unwrap(),
    );
    pool.begin_draining();
    let ready = format!("http://{}/readyz", pool.address());
    until(async || transfer::http().get(&ready).send().await.unwrap().status(), |status| *status == 503)
        .await;
    let next = site.api.start(call("next", json!([bash("echo waited")]))).await;
    site.release();
    assert_eq!((site.api.output(&run).await, site.api.paths("t").await.len()), ("holding\n".into(), 1));
    assert!(pool.exited().await.unwrap().success());
    let _successor = pool.relaunch().start().await.unwrap();
    assert_eq!(site.api.output(&next).await, "waited\n");
}

#[tokio::test]
async fn a_command_that_ends_while_the_database_is_away_is_committed_afterwards_and_not_repeated() {
    let site = Site::planned(
        Provider::Local,
        Shape::Cluster,
        "profiles: { default: { network: true } }",
        Plan::new(obey),
    )
    .await;
    let (database, url) = Proxy::for_url(&site.database_url).await.unwrap();
    site.node(Role::Worker).terminate().await.unwrap();
    site.adopt(site.launch(Role::Worker).env("LONGRUN_DATABASE_URL", url)).await;
    let run = site.api.until_printing("t", format!("{}; echo once >> ended", site.hold()), "holding").await;
    database.refuse();
    site.release();
    until(async || site.cached("ended").len(), |count| *count == 1).await;
    database.accept();
    assert_eq!(site.api.output(&run).await, "holding\n");
    assert_eq!(site.api.text("t", "/workspace/ended").await, "once\n");
}
