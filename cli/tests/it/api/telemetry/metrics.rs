use std::collections::BTreeSet;

use longrun_testkit::receiver::{Answer as Answers, Receiver, SECRET};

use super::*;

on_both!(gauges_tell_runs_that_lack_a_worker_from_those_that_wait_for_something_else);

/// The sum over all nodes of the series that have this name and these labels, if there are any.
async fn sum(stage: &Stage, name: &str, labels: &[&str]) -> Option<f64> {
    let mut nodes = [Role::Api, Role::Worker, Role::Scheduler].map(|role| stage.nodes(role)).concat();
    nodes.dedup_by_key(|node| node.pid());
    let mut values = Vec::new();
    for node in nodes {
        for (series, value) in scrape(&node).await.lines().filter_map(|line| line.rsplit_once(' ')) {
            if series.split('{').next() == Some(&format!("longrun_{name}"))
                && labels.iter().all(|it| series.contains(it))
            {
                values.push(value.parse::<f64>().unwrap());
            }
        }
    }
    values.into_iter().reduce(|sum, value| sum + value)
}

async fn reaches(stage: &Stage, name: &str, labels: &[&str], wanted: f64) {
    until(async || (name, sum(stage, name, labels).await), |(_, found)| *found == Some(wanted)).await;
}

#[tokio::test]
async fn counters_count_what_happened_and_the_docs_list_every_metric() {
    let receiver = Receiver::start(|_, _| Answers::Never).await;
    let speech = longrun_testkit::model::Gate::new();
    let held = speech.clone();
    let plan = Plan::new(move |request| match request.last_user_text() {
        "refused" => Reply::error(400, "no"),
        HOLD => Reply::says("so far").gate(&held),
        _ => obey(request),
    });
    let settings = json!({
        "models": { "model/m": { "price": { "input": 50_000, "output": 100_000 } } },
        "deliveries": { "webhooks": { "ops": { "url": receiver.url(), "secret": SECRET } } },
        "worker": { "slots": 7 },
    });
    let stage = Stage::planned(Shape::Cluster, plan.settings(&settings.to_string())).await;
    stage.agent(json!({ "tools": ["bank.*"] })).await;
    stage.api.ask(call("", json!([["bank__fail", {}], ["bank__refund", { "order": 7 }]]))).await;
    stage.api.run(say("", "refused")).await;
    let run = stage.api.start(say("", HOLD)).await;
    let mut watch = stage.other.watch(&run, "").await;
    watch.until(|kind| matches!(kind, run_update::Kind::Delta(_))).await;

    for (name, labels, wanted) in [
        ("runs_ended_total", &[r#"status="succeeded""#, r#"tenant="default""#][..], 1.0),
        ("runs_ended_total", &[r#"status="failed""#, r#"stop_reason="model_rejected""#], 1.0),
        ("run_duration_seconds_count", &[], 2.0),
        ("queue_wait_seconds_count", &[r#"queue="default""#], 3.0),
        ("worker_slots", &[], 7.0),
        ("worker_slots_used", &[], 1.0),
        ("watchers", &[], 1.0),
        ("model_call_time_to_first_token_seconds_count", &[r#"provider="model""#, r#"model="m""#], 2.0),
        ("model_call_duration_seconds_count", &[], 3.0),
        ("tokens_total", &[r#"type="input""#], 20.0),
        ("tokens_total", &[r#"type="output""#], 10.0),
        ("cost_total", &[], 2.0),
        ("model_call_errors_total", &[r#"error_type="rejected""#], 1.0),
        ("tool_call_duration_seconds_count", &[], 2.0),
        ("tool_call_errors_total", &[r#"tool="bank.fail""#], 1.0),
        ("deliveries_backlog", &[r#"status="pending""#], 2.0),
        ("takeovers_total", &[], 0.0),
    ] {
        reaches(&stage, name, labels, wanted).await;
    }
    let commits = sum(&stage, "commit_duration_seconds_count", &[]).await.unwrap();
    assert!(commits >= 6.0 && sum(&stage, "commit_batch_size_sum", &[]).await.unwrap() >= commits);
    speech.open();
    watch.read_out().await;
    reaches(&stage, "worker_slots_used", &[], 0.0).await;
    reaches(&stage, "watchers", &[], 0.0).await;

    stage.api.create(schedule("s", every(1), "tick")).await;
    until(async || sum(&stage, "schedule_lateness_seconds_count", &[]).await, Option::is_some).await;
    let mut served = BTreeSet::new();
    for role in [Role::Api, Role::Worker, Role::Scheduler] {
        let text = scrape(&stage.node(role)).await;
        served.extend(
            text.lines()
                .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
                .map(str::to_owned),
        );
    }
    let docs = include_str!("../../../../../docs/telemetry.md").lines();
    let listed = docs
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next())
        .filter(|it| it.starts_with("longrun_"));
    assert_eq!(served, listed.map(str::to_owned).collect());
}

#[tokio::test]
async fn a_takeover_and_the_call_that_it_cut_off_are_counted() {
    let stage = Stage::start(Shape::Cluster).await;
    stage.agent(json!({ "tools": ["bank.transfer"] })).await;
    let run = stage.api.start(call("t", json!([["bank__transfer", {}]]))).await;
    stage.bank.call(1).await;
    stage.restart(&stage.node(Role::Worker)).await;
    assert_has(&stage.api.output(&run).await, "unknown");
    assert!(!scrape(&stage.node(Role::Worker)).await.contains("longrun_watchers"));
    reaches(&stage, "watchers", &[], 0.0).await;
    reaches(&stage, "takeovers_total", &[], 1.0).await;
    reaches(&stage, "tool_call_unknown_outcomes_total", &[], 1.0).await;
}

#[tokio::test]
async fn a_fenced_write_is_counted() {
    use sqlx::{Connection, Executor};

    let stage = Stage::start(Shape::Cluster).await;
    stage.agent(json!({})).await;
    let run = stage.api.until_speaking(say("t", HOLD)).await;
    // As a takeover would, of which the worker has not heard yet.
    let mut database = sqlx::PgConnection::connect(&stage.database_url).await.unwrap();
    database
        .execute("UPDATE active_runs SET phase = 'ready', worker = NULL, epoch = epoch + 1")
        .await
        .unwrap();
    stage.speech.open();
    stage.api.output(&run).await;
    reaches(&stage, "fenced_writes_total", &[], 1.0).await;
}

async fn gauges_tell_runs_that_lack_a_worker_from_those_that_wait_for_something_else(shape: Shape) {
    let stage = Stage::start(shape).await;
    stage.agent(json!({ "tools": [{ "name": "bank.refund", "approval": "required" }] })).await;
    stage.agent(json!({ "name": "b" })).await;
    for _ in 0..2 {
        stage.api.start(CreateRunRequest { queue: "gpu".into(), ..say("", "hello") }).await;
    }
    stage.api.until_speaking(say("t", HOLD)).await;
    stage.api.start(say("t", "behind")).await;
    stage.api.start(CreateRunRequest { start_time: in_seconds(HOUR), ..say("", "delayed") }).await;
    stage.api.until_asking(call("", json!([["bank__refund", { "order": 7 }]]))).await;
    let target = Some(PauseTarget { agent: "b".into(), ..Default::default() });
    stage.api.call(PauseRunsRequest { target, reason: String::new() }).await;
    stage.api.start(CreateRunRequest::new("b", "paused")).await;

    for state in ["paused", "running", "waiting", "behind", "delayed"] {
        reaches(&stage, "active_runs", &[&format!("state=\"{state}\"")], 1.0).await;
    }
    for (queue, depth, workers) in [(r#"queue="gpu""#, 2.0, 0.0), (r#"queue="default""#, 0.0, 1.0)] {
        reaches(&stage, "queue_depth", &[queue], depth).await;
        reaches(&stage, "workers", &[queue], workers).await;
        assert_eq!(sum(&stage, "queue_oldest_age_seconds", &[queue]).await.unwrap() > 0.0, depth > 0.0);
    }
    reaches(&stage, "pauses", &[], 1.0).await;
}

#[tokio::test]
async fn names_that_users_choose_make_only_so_many_series() {
    let stage = Stage::start(Shape::Serve).await;
    let runs = (0..110).map(async |number| {
        let api = stage.api.with("longrun-tenant", &format!("t{number}"));
        api.call(Stage::definition(json!({ "model": format!("model/m\"{number}") }))).await;
        api.ask(say("", "hello")).await;
    });
    futures::future::join_all(runs).await;
    reaches(&stage, "runs_ended_total", &[], 110.0).await;
    reaches(&stage, "runs_ended_total", &[r#"tenant="_other""#], 10.0).await;
    reaches(&stage, "model_call_duration_seconds_count", &[r#"model="_other""#], 110.0 - 64.0).await;
}
