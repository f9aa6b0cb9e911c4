//! What each release stored still opens, reads whole, and runs to its end.
//!
//! `tests/releases/VERSION` has a folder for each database. It is written once, by [`record`], and never changed.

mod node;
mod record;
mod survey;

use std::{fs, path::Path};

use longrun::Client;

use self::node::{Database, Node};
use crate::api::support::*;

const RELEASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases");

#[tokio::test]
async fn what_each_release_stored_in_sqlite_is_read_and_finished() {
    open_each(Database::Sqlite).await;
}

#[tokio::test]
async fn what_each_release_stored_in_postgres_is_read_and_finished() {
    open_each(Database::Postgres).await;
}

async fn open_each(database: Database) {
    let releases = Vec::from_iter(fs::read_dir(RELEASES).unwrap().map(|it| it.unwrap().path()));
    assert!(!releases.is_empty());
    for release in releases {
        let folder = release.join(database.name());
        let node = Node::restore(database, &folder).await;
        let [content, given] = ["content.json", "given.json"]
            .map(|name| serde_json::from_slice::<Value>(&fs::read(folder.join(name)).unwrap()).unwrap());
        survey::assert_kept(&content, &survey::read_all(&node.client).await, &folder.display().to_string());
        honours_what_it_gave_out(&node, &given, &folder).await;
        within(finishes(&node, &given)).await;
        node.longrun.shutdown().await;
    }
}

async fn honours_what_it_gave_out(node: &Node, given: &Value, folder: &Path) {
    let address = node.longrun.listen("127.0.0.1:0").await.unwrap();
    let client = Client::connect(&format!("http://{address}"), given["key"].as_str()).unwrap();
    assert_eq!(client.call(GetCallerRequest::default()).await.unwrap().role(), AccessRole::Admin);
    let repeated = client.create_run(record::first_run()).await.unwrap();
    assert_eq!(repeated.id, given["first_run"]);
    let imported = client.import_thread(&fs::read(folder.join("archive")).unwrap()).await.unwrap();
    let messages = ListMessagesRequest { thread_id: imported.id, ..Default::default() };
    let last = client.call(messages).await.unwrap().messages.pop().unwrap();
    assert_eq!(last.message.unwrap().text(), "re: keep this");
}

async fn finishes(node: &Node, given: &Value) {
    let client = &node.client;
    let runs = async |thread: &str| {
        let request = ListRunsRequest { thread_id: thread.into(), ..Default::default() };
        client.call(request).await.unwrap().runs
    };
    let latest = async |thread: &str| client.get_run(&runs(thread).await[0].id).await.unwrap();
    let output = async |run: &str| {
        let run = client.wait_to_end(run).await.unwrap();
        assert_eq!(run.status(), RunStatus::Succeeded, "{run:?}");
        run.output
    };
    let [behind, half_done] = runs("half-done").await.try_into().unwrap();
    let queued = latest("queued").await;
    let statuses = [&half_done, &behind, &queued].map(Run::status);
    assert_eq!(statuses, [RunStatus::Running, RunStatus::Queued, RunStatus::Queued]);

    node.longrun.start();
    assert_eq!(output(&half_done.id).await, "paid 1\npaid 2");
    assert_eq!(output(&behind.id).await, "re: and then");
    assert_eq!(output(&queued.id).await, "re: my turn");
    // Only the call that was in flight, under its old key and with the run's secret.
    assert_eq!(json!(*node.payments.borrow()), json!([given["payment"]]));

    for (thread, expected) in [("approval", "approved"), ("parent", "from the child")] {
        let run = latest(thread).await;
        client.approve(run.requests.iter().find(|it| it.takes_answer()).unwrap()).await.unwrap();
        assert_has(&output(&run.id).await, expected);
    }
    let graph = latest("graph").await;
    client.answer(&graph.requests[0], "blue").await.unwrap();
    assert_eq!(output(&graph.id).await, "re: paint it, blue");

    let read = |path: &str| json!(["read_file", { "path": path }]);
    let calls = json!([read("/uploads/sales.csv"), read("/outputs/report.md")]);
    let run = client.create_run(CreateRunRequest { agent: "clerk".into(), ..call("files", calls) });
    let files = output(&run.await.unwrap().id).await;
    assert_has(&files, "lamps,12");
    assert_has(&files, "Twelve lamps");

    let trigger = TriggerScheduleRequest { name: "daily".into(), overlap: OverlapPolicy::Allow.into() };
    assert_eq!(output(&client.call(trigger).await.unwrap().occurrence.unwrap().run_id).await, "re: report");
}
