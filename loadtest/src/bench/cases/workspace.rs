//! One file is changed in a large workspace. Each run is a graph of one tool node, so no model takes part.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::value_parser;
use longrun_proto::{
    json::to_value,
    v1::{self, input, run_update::Kind},
};
use longrun_testkit::{
    node::{Node, Role},
    services::Minio,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::Instant;

use crate::bench::{
    client::{Client, new_id, refusal, within},
    model::Script,
    options::{Common, Private},
    report::{join, progress, round},
    rig::Rig,
};

const PATIENCE: Duration = Duration::from_secs(600);
/// A hundred files of 2 KiB to a folder, no two alike.
const FILL: &str = r#"for ((n = 0; n < files; n++)); do
    ((n % 100)) || mkdir $((n / 100)); printf "%2047s\n" "$thread $n" > $((n / 100))/$n.txt
done; echo 0 > count"#;

#[derive(clap::Args)]
pub struct Options {
    /// Files in the workspace.
    #[arg(long, default_value_t = 10_000, value_name = "N", value_parser = value_parser!(u32).range(1..=49_000))]
    files: u32,
    /// Edits by each tool.
    #[arg(long, default_value_t = 100, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
    edits: u32,
    /// Make the calls in a `longrun sandbox`.
    #[arg(long, conflicts_with = "server")]
    remote: bool,
    /// Keep the files in a MinIO, in place of a folder.
    #[arg(long, conflicts_with = "server")]
    minio: bool,
}

pub async fn run(options: Options, mut common: Common) -> anyhow::Result<Value> {
    let folder = TempDir::new()?;
    let minio = if options.minio { Some(Minio::start().await?) } else { None };
    match &minio {
        Some(minio) => {
            common.private.prefer("blob_url", format!("s3://{}", Minio::BUCKET));
            common.private.variables.extend(minio.variables().map(|(name, value)| (name.to_owned(), value)));
        }
        None => common.private.prefer("blob_url", format!("file://{}", folder.path().display())),
    }
    let _pool = if options.remote { Some(start_pool(&mut common.private, &folder).await?) } else { None };
    let rig = Rig::start(common, Script::default()).await?;
    let (client, thread) = (&rig.client, new_id());
    for (tool, names) in
        [("echo", &["text"][..]), ("bash", &["command"]), ("edit_file", &["path", "old_text", "new_text"])]
    {
        let arguments = Value::from_iter(names.iter().map(|name| (*name, format!("input.{name}"))));
        let node = json!({ "kind": "tool", "tool": tool, "arguments": arguments, "output": "said" });
        let graph = json!({ "nodes": { "call": node }, "edges": [{ "from": "start", "to": "call" }], "output": "state.said" });
        let model = format!("{}/mock", rig.provider);
        client
            .define(json!({ "name": tool, "model": model, "state": { "said": "replace" }, "graph": graph }))
            .await?;
    }

    let fill = format!("files={} thread={thread}\n{FILL}", options.files);
    let (fill_ms, _) = call(client, &thread, "bash", json!({ "command": fill })).await?;
    let mut times = [const { Vec::new() }; 3];
    for edit in progress("edits", options.edits.into()).wrap_iter(0..options.edits) {
        // Content that the object store has never had.
        let [was, next, last] = [0, 1, 2].map(|step| (2 * edit + step).to_string());
        let calls = [
            ("echo", json!({ "text": was })),
            ("edit_file", json!({ "path": "count", "old_text": was, "new_text": next })),
            ("bash", json!({ "command": format!("echo {last} > count") })),
        ];
        for (times, (tool, arguments)) in times.iter_mut().zip(calls) {
            times.push(call(client, &thread, tool, arguments).await?.0);
        }
    }

    // A fork has no copy anywhere, as after a move to another worker.
    let fork = v1::ForkThreadRequest { thread_id: thread, checkpoint: None, new_thread_id: new_id() };
    client.threads().fork_thread(fork.clone()).await.map_err(refusal)?;
    let count = json!({ "command": "echo $(find . -name '*.txt' | wc -l) $(cat count)" });
    let (restore_ms, found) = call(client, &fork.new_thread_id, "bash", count).await?;
    ensure!(
        found.contains(&format!("{} {}", options.files, 2 * options.edits)),
        "a fork has other files: {found}"
    );

    times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
    let [bare, edit_file, bash] =
        times.map(|times| [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]));
    let added = |times: [f64; 3]| {
        Value::from_iter(["p50", "p99", "max"].into_iter().zip(times.map(|it| round(it - bare[0]))))
    };
    let figures = json!({
        "files": options.files,
        "failed": 0,
        "bare_run_ms": round(bare[0]),
        "added_ms": { "edit_file": added(edit_file), "bash": added(bash) },
        "fill_ms": round(fill_ms),
        "restore_ms": round(restore_ms),
    });
    Ok(join([figures, rig.report().await?]))
}

async fn start_pool(cluster: &mut Private, folder: &TempDir) -> anyhow::Result<Node> {
    let (config, token) = (folder.path().join("longrun.yaml"), new_id());
    std::fs::write(&config, "{}")?;
    let launch = Node::launch(crate::binary::find(cluster.longrun.clone())?, Role::Sandbox, config);
    let pool = launch.env("LONGRUN_SANDBOX_TOKEN", &token).start().await?;
    cluster.prefer("sandbox.url", format!("http://{}", pool.address()));
    cluster.variables.push(("LONGRUN_SANDBOX_TOKEN".into(), token));
    Ok(pool)
}

/// Runs the agent that is named after a tool. Returns the milliseconds until its client saw the end, and its output.
async fn call(client: &Client, thread: &str, tool: &str, arguments: Value) -> anyhow::Result<(f64, String)> {
    let input = Some(v1::Input { kind: Some(input::Kind::Json(to_value(&arguments)?)) });
    let run =
        Some(v1::CreateRunRequest { agent: tool.into(), thread_id: thread.into(), input, ..<_>::default() });
    let (request, began) = (v1::CreateAndWatchRunRequest { run, ..<_>::default() }, Instant::now());
    within(PATIENCE, async {
        let mut updates = client.runs().create_and_watch_run(request).await.map_err(refusal)?.into_inner();
        loop {
            let update = updates
                .message()
                .await
                .map_err(refusal)?
                .context("the stream closed before the run ended")?;
            match update.update.and_then(|update| update.kind) {
                Some(Kind::Ended(run)) if run.status() == v1::RunStatus::Succeeded => {
                    return Ok((began.elapsed().as_secs_f64() * 1000.0, run.output));
                }
                Some(Kind::Ended(run)) => bail!("{tool}: {}", run.stop_detail),
                _ => {}
            }
        }
    })
    .await
}
