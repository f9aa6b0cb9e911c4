//! Writes this release's folder: `scripts/test -p longrun -- --ignored record_this_release`.

use std::{fs, path::Path};

use longrun::{AgentFile, Client};

use super::{
    RELEASES,
    node::{Database, Node},
    survey,
};
use crate::api::support::*;

const AGENTS: [&str; 5] = [
    "{ name: a, model: local/m, instructions: Be brief. }",
    "{ name: a, model: local/m, tools: [{ name: echo, approval: required }] }",
    "{ name: clerk, model: local/m, sandbox: workspace_write, skills: [invoices], subagents: [a] }",
    "{ name: payer, model: local/m, tools: [{ name: pay, on_unknown_outcome: retry, bind: { token: secrets.token } }] }",
    "
name: painter
model: local/m
state: { plan: replace, colour: replace }
graph:
  nodes:
    plan: { kind: model, input: '{{ input }}', output: plan }
    ask: { kind: human, question: 'Which colour?', output: colour }
  edges: [{ from: start, to: plan }, { from: plan, to: ask }, { from: ask, to: end }]
  output: state.plan + ', ' + state.colour
",
];

const SKILL: &str = "---\nname: invoices\ndescription: Checks an invoice.\n---\nAdd up its lines.\n";

pub fn first_run() -> CreateRunRequest {
    CreateRunRequest {
        agent: "a@1".into(),
        idempotency_key: "first".into(),
        user: "ann".into(),
        context: object(json!({ "plan": "gold" })),
        metadata: labels(&[("source", "web")]),
        ..say("finished", "Grüße 🌍")
    }
}

fn of(agent: &str, request: CreateRunRequest) -> CreateRunRequest {
    CreateRunRequest { agent: agent.into(), ..request }
}

async fn reach(client: &Client, status: RunStatus, request: CreateRunRequest) -> Run {
    let run = within(client.run(request).outcome()).await.unwrap();
    assert_eq!(run.status(), status, "{run:?}");
    run
}

#[tokio::test]
#[ignore = "it is run once for each release"]
async fn record_this_release() {
    let release = Path::new(RELEASES).join(env!("CARGO_PKG_VERSION"));
    fs::create_dir(&release).expect("what a release wrote is never written again");
    for database in [Database::Sqlite, Database::Postgres] {
        let (folder, mut node) = (release.join(database.name()), Node::empty(database, 2).await);
        fs::create_dir(&folder).unwrap();
        let key = define(&node.client).await;
        node.longrun.start();
        let first_run = finish_some(&node.client, &folder).await;
        let payment = leave_some_open(&mut node).await;
        node.save(&folder).await;
        node.longrun.shutdown().await;

        let restored = Node::restore(database, &folder).await;
        let content = survey::read_all(&restored.client).await;
        assert!(content.as_object().unwrap().values().all(|list| list[0] != Value::Null), "{content}");
        let given = json!({ "key": key, "first_run": first_run, "payment": payment });
        for (name, value) in [("content.json", content), ("given.json", given)] {
            fs::write(folder.join(name), format!("{value:#}\n")).unwrap();
        }
        restored.longrun.shutdown().await;
    }
}

/// Returns a key.
async fn define(client: &Client) -> String {
    let file =
        apply_skills_request::File { path: "SKILL.md".into(), content: SKILL.into(), executable: false };
    client.call(ApplySkillsRequest { files: vec![file], ..Default::default() }).await.unwrap();
    for agent in AGENTS {
        client.apply(&AgentFile::parse(agent).unwrap()).await.unwrap();
    }
    client.call(SetAgentLabelRequest { agent: "a@1".into(), label: "prod".into() }).await.unwrap();
    let daily = schedule("daily", cron("0 9 * * *", "Europe/Berlin"), "report");
    client.call(CreateScheduleRequest { schedule: Some(daily) }).await.unwrap();
    let (namespace, value) = (vec!["facts".into()], object(json!({ "text": "Ann likes green lamps" })));
    client
        .call(PutMemoryRequest { namespace, key: "taste".into(), value, ..Default::default() })
        .await
        .unwrap();
    let target = Some(PauseTarget { tool: "bank.refund".into(), ..Default::default() });
    client.call(PauseRunsRequest { target, reason: "the bank is closed".into() }).await.unwrap();
    let key = CreateKeyRequest { name: "ci".into(), role: AccessRole::Admin.into(), ..Default::default() };
    client.call(key).await.unwrap().secret
}

/// Returns the id of the first.
async fn finish_some(client: &Client, folder: &Path) -> String {
    let succeed = async |request| reach(client, RunStatus::Succeeded, request).await;
    let first = succeed(first_run()).await;
    succeed(say("edited", "a slip")).await;
    succeed(edit("edited", 0, "mended")).await;
    client.call(fork("edited", None, "forked")).await.unwrap();

    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("sales.csv"), "lamps,12\n").unwrap();
    let files = vec![client.upload_file("files", "", scratch.path().join("sales.csv")).await.unwrap()];
    let write = json!([["write_file", { "path": "/outputs/report.md", "content": "Twelve lamps.\n" }]]);
    succeed(CreateRunRequest { files, ..of("clerk", call("files", write)) }).await;

    let trigger = TriggerScheduleRequest { name: "daily".into(), overlap: 0 };
    client.wait_to_end(&client.call(trigger).await.unwrap().occurrence.unwrap().run_id).await.unwrap();

    succeed(say("exported", "keep this")).await;
    fs::write(folder.join("archive"), client.export_thread("exported").await.unwrap()).unwrap();
    client.call(DeleteThreadRequest { thread_id: "exported".into() }).await.unwrap();
    first.id
}

/// Returns the payment that is in flight. It holds the only slot, so what comes after it stays queued.
async fn leave_some_open(node: &mut Node) -> Value {
    let client = &node.client;
    let echo = |text: &str| json!([["echo", { "text": text }]]);
    let cancelled = reach(client, RunStatus::Waiting, call("cancelled", echo("never"))).await;
    client.cancel(&cancelled.id).await.unwrap();
    reach(client, RunStatus::Waiting, call("approval", echo("approved"))).await;
    let task = json!([["task", { "agent": "a", "prompt": echo("from the child").to_string() }]]);
    reach(client, RunStatus::Waiting, of("clerk", call("parent", task))).await;
    reach(client, RunStatus::Waiting, of("painter", say("graph", "paint it"))).await;

    let payments = of("payer", call("half-done", json!([["pay", { "order": 1 }], ["pay", { "order": 2 }]])));
    let secrets = labels(&[("token", "not a real secret")]);
    client.create_run(CreateRunRequest { secrets, ..payments }).await.unwrap();
    let state = GetThreadStateRequest { thread_id: "half-done".into(), position: None };
    let paid = within(node.payments.wait_for(|all| all.len() == 2)).await.unwrap().clone();
    until(async || client.call(state.clone()).await.unwrap().open_calls.len(), |open| *open == 1).await;
    client.create_run(say("half-done", "and then")).await.unwrap();
    client.create_run(say("queued", "my turn")).await.unwrap();
    paid.into_iter().find(|it| it["arguments"]["order"] == 2).unwrap()
}
