//! The benchmarks at tiny sizes, against the real binary. They assert counts, never times.

use std::{fs, future::ready, net::TcpListener, path::Path};

use axum::{Router, routing::post};
use longrun_testkit::{
    model::{ModelServer, Reply},
    node::{Node, Role},
};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::{LOADTEST, loadtest, report};

async fn passes(arguments: &str) -> Value {
    let report = report(arguments, 0).await;
    assert_eq!(report["failed"], 0, "{report}");
    report
}

fn number(report: &Value, path: &str) -> f64 {
    report.pointer(path).and_then(Value::as_f64).unwrap_or_else(|| panic!("no number at {path} in {report}"))
}

fn assert_positive(report: &Value, paths: &[&str]) {
    for path in paths {
        assert!(number(report, path) > 0.0, "{path} in {report}");
    }
}

/// A cluster of the user's own, whose provider `theirs` is at `base_url`.
async fn own_cluster(folder: &Path, base_url: &str) -> Node {
    let config = folder.join("longrun.yaml");
    let providers = json!({"providers": {"theirs": {"kind": "openai", "base_url": base_url}}});
    fs::write(&config, providers.to_string()).unwrap();
    Node::launch(Path::new(LOADTEST).with_file_name("longrun"), Role::Serve, config).start().await.unwrap()
}

#[tokio::test]
async fn agent3_reports_its_figures_and_writes_its_plot_and_plans() {
    let folder = tempfile::tempdir().unwrap();
    let (svg, plans) = (folder.path().join("plot.svg"), folder.path().join("plans.txt"));
    let files = format!("--svg {} --explain {} --explain-percent 100", svg.display(), plans.display());
    let cluster = "--workers 2 --slots 3 --db-delay 2ms";
    let report =
        passes(&format!("agent3 --clients 4 --seconds 1 --warm-up 0 --interval 0.1 {cluster} {files}")).await;

    assert_eq!(report["model_calls_per_run"], 3.0);
    assert_eq!(report["cluster"]["workers"], 2);
    assert_eq!(report["cluster"]["settings"], json!({"worker": {"slots": 3}}));
    assert!(number(&report, "/cluster/db_round_trip_ms") >= 2.0);
    assert_positive(&report, &["/runs", "/runs_per_s", "/first_token_ms/p50", "/end_ms/p99"]);
    assert_positive(
        &report,
        &["/stored_per_run/wal_bytes", "/by_table/log/row_bytes", "/statements/0/calls"],
    );
    assert_positive(
        &report,
        &["/cpu_ms_per_run/machine", "/cpu_ms_per_run/worker", "/timeline/0/rss_mb/api"],
    );
    for role in ["api", "worker", "scheduler", "postgres", "redis", "loadtest"] {
        assert!(number(&report, &format!("/cpu_ms_per_run/{role}")) >= 0.0);
        assert_positive(&report, &[&format!("/rss_mb/{role}")]);
    }
    let (svg, plans) = (fs::read_to_string(svg).unwrap(), fs::read_to_string(plans).unwrap());
    assert!(svg.starts_with("<svg") && svg.contains("first token") && !svg.contains("NaN"), "{svg}");
    assert!(plans.contains("Insert on log") && plans.contains("actual time="), "{plans}");
}

#[tokio::test]
async fn a_run_makes_eight_write_transactions() {
    // With a heartbeat this slow there are no renewals to discount. Idle polls add a fraction.
    let lease = "--set worker.heartbeat=10m --set worker.lease=1h";
    let report =
        passes(&format!("agent3 --clients 1 --max-runs 50 --seconds 600 --warm-up 0.1 {lease}")).await;
    assert_eq!(report["runs"], 50);
    assert_eq!(report["stored_per_run"]["lease_renewals"], 0.0);
    assert!(
        (8.0..9.0).contains(&number(&report, "/stored_per_run/write_txns")),
        "{}",
        report["stored_per_run"]
    );
}

#[tokio::test]
async fn a_run_stores_at_most_2500_bytes_of_rows() {
    let report = passes("agent3 --clients 1 --max-runs 20 --seconds 600 --warm-up 0.1").await;
    assert!(
        (300.0..=2500.0).contains(&number(&report, "/stored_per_run/row_bytes")),
        "{}",
        report["by_table"]
    );
}

#[tokio::test]
async fn a_thread_of_300_turns_stores_under_a_megabyte() {
    let report = passes("long-thread --turns 300").await;
    assert_eq!(report["turns"], 300);
    assert_positive(&report, &["/last_turns_ms/4", "/stored/row_bytes", "/stored/disk_bytes"]);
    assert!(number(&report, "/stored/row_bytes") < 1e6, "{}", report["by_table"]);
}

#[tokio::test]
async fn a_fixed_rate_starts_every_run_that_is_due() {
    let report = passes("agent3 --embedded --rate 10 --seconds 1 --warm-up 0").await;
    assert_eq!(report["runs"], 10);
    assert_positive(&report, &["/rss_mb/serve", "/stored_per_run/row_bytes"]);
}

#[tokio::test]
async fn the_realistic_profile_stores_large_results() {
    let report =
        passes("agent3 --profile realistic --rabbitmq --clients 1 --max-runs 2 --seconds 600 --warm-up 0")
            .await;
    assert_eq!(report["runs"], 2);
    assert!(number(&report, "/stored_per_run/row_bytes") > 10_000.0, "{report}");
    assert_positive(&report, &["/rss_mb/rabbitmq"]);
}

#[tokio::test]
async fn seeding_makes_exactly_the_runs_that_were_asked_for() {
    let report = passes("agent3 --finished 70 --waiting 30 --max-runs 5 --seconds 600 --warm-up 0").await;
    assert_eq!(report["seeded"], json!({"queued": 0, "waiting": 30, "finished": 70}));
    assert_eq!(report["runs"], 5);
}

#[tokio::test]
async fn a_seeded_backlog_is_worked_off_and_refilled() {
    let report = passes("agent3 --backlog 500 --slots 4 --seconds 4 --warm-up 0").await;
    assert_eq!(report["seeded"]["queued"], 500);
    assert!(number(&report, "/runs") > 1.0, "no copy finished: {report}");
    assert!((480.0..=500.0).contains(&number(&report, "/at_end/queued")), "{report}");
}

#[tokio::test]
async fn guarded_runs_pass_under_a_key_and_every_limit() {
    let report = passes("agent3 --guarded --max-runs 20 --seconds 600 --warm-up 0 --statements").await;
    assert_eq!(report["runs"], 20);
    let statements = report["statements"].to_string();
    for guard in ["pg_advisory_xact_lock", "INTO rates", "FROM spending"] {
        assert!(statements.contains(guard), "no {guard} in {statements}");
    }
}

#[tokio::test]
async fn a_guarded_backlog_is_worked_off() {
    let report = passes("agent3 --guarded --backlog 500 --slots 4 --seconds 2 --warm-up 0").await;
    assert!(number(&report, "/runs") > 1.0, "no copy finished: {report}");
}

#[tokio::test]
async fn a_second_tenant_does_not_wait_out_the_backlog_of_the_first() {
    let report = passes("fairness --backlog 2000 --runs 8 --call-ms 50 --slots 2").await;
    assert_eq!((&report["runs"], &report["seeded"]["queued"]), (&json!(8), &json!(2000)));
    // A claim that is in flight at an admission cannot know of it, and may fill both slots.
    assert!(number(&report, "/started_ahead/mean") <= 2.0, "{report}");
    assert_positive(&report, &["/runs_by_started_ahead/0", "/wait_ms/max"]);
}

#[tokio::test]
async fn runs_in_flight_are_all_held_at_once_and_all_finish() {
    let report = passes("in-flight --runs 40").await;
    assert_eq!((&report["in_flight"], &report["runs"]), (&json!(40), &json!(40)));
    assert_positive(&report, &["/idle_rss_mb/worker", "/rss_mb_in_flight/worker", "/peak_rss_mb/api"]);
}

#[tokio::test]
async fn every_watcher_gets_the_exact_answer() {
    let report = passes("watchers --watchers 30 --pace 2").await;
    assert_eq!(report["correct"], 30);
    assert_positive(&report, &["/token_lag_ms/max"]);
}

#[tokio::test]
async fn overload_is_refused_with_a_retry_hint() {
    let report = passes("overload --max-queued 40 --excess 25 --clients 1").await;
    assert_eq!((&report["admitted"], &report["refused"]), (&json!(40), &json!(25)));
    assert_positive(&report, &["/retry_hint_ms", "/rss_mb_at_first_refusal/api"]);
}

#[tokio::test]
async fn every_due_time_of_every_schedule_gets_one_run() {
    let report = passes("schedules --schedules 300 --steady 5 --seconds 3").await;
    assert_eq!((&report["burst"]["runs"], &report["steady"]["runs"]), (&json!(300), &json!(15)));
    assert_positive(&report, &["/burst/due_to_admission_ms/max", "/steady/due_to_start_ms/max"]);
}

#[tokio::test]
async fn a_cluster_that_the_user_names_is_measured() {
    // Holding the port on one loopback address keeps it free for the mock on another.
    let reserved = TcpListener::bind("127.0.0.1:0").unwrap();
    let model = format!("127.0.0.2:{}", reserved.local_addr().unwrap().port());
    let folder = tempfile::tempdir().unwrap();
    let node = own_cluster(folder.path(), &format!("http://{model}/v1")).await;
    let target = format!("--server http://{} --model-listen {model} --provider theirs", node.address());

    let (status, out, errors) =
        loadtest(&format!("agent3 {target} --max-runs 3 --seconds 600 --warm-up 0")).await;
    assert_eq!(status, 0, "{out}{errors}");
    let lines: Vec<Vec<_>> = out.lines().map(|line| line.split_whitespace().collect()).collect();
    assert!(lines.contains(&vec!["runs", "3"]) && lines.contains(&vec!["failed", "0"]), "{out}");
}

#[tokio::test]
async fn a_wrong_answer_is_counted_as_failed() {
    let all_but_the_last_token: String = (0..49).map(|index| format!("tok{index:02} ")).collect();
    let model = ModelServer::start(move |_| Reply::says(&all_but_the_last_token)).await;
    let folder = tempfile::tempdir().unwrap();
    let node = own_cluster(folder.path(), &model.base_url()).await;
    let target = format!("--server http://{} --model-listen 127.0.0.1:0 --provider theirs", node.address());

    let report = report(&format!("agent3 {target} --max-runs 3 --seconds 600 --warm-up 0"), 1).await;
    assert_eq!(
        (&report["failed"], &report["runs"], &report["runs_per_s"]),
        (&json!(3), &json!(0), &json!(0.0))
    );
    assert_eq!(report["failures"], json!({"wrong answer": 3}));
}

#[tokio::test]
async fn agent3_runs_over_the_langgraph_protocol() {
    let report = passes("agent3 --langgraph --clients 2 --max-runs 6 --seconds 600 --warm-up 0").await;
    assert_eq!((&report["protocol"], &report["runs"]), (&json!("langgraph"), &json!(6)));
    assert_eq!(report["model_calls_per_run"], 3.0);
    assert_positive(&report, &["/first_token_ms/p50", "/stored_per_run/row_bytes"]);
}

/// A LangGraph server that is not Longrun. It streams a tool's result, `tokens` of the answer, and then `ending`.
async fn langgraph_server(tokens: usize, ending: &str) -> (String, AbortOnDropHandle<()>) {
    let event = |kind: &str, content: &str| {
        format!("event: messages\ndata: {}\n\n", json!([{"type": kind, "content": content}, {}]))
    };
    let answer: String =
        (0..tokens).map(|index| event("AIMessageChunk", &format!("tok{index:02} "))).collect();
    let stream = format!(": heartbeat\n\n{}{answer}{ending}", event("tool", "ping"));
    let routes = Router::new()
        .route("/threads", post(|_: String| ready("{}")))
        .route("/threads/{thread}/runs/stream", post(move |_: String| ready(stream.clone())));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (url, AbortOnDropHandle::new(tokio::spawn(async move { axum::serve(listener, routes).await.unwrap() })))
}

#[tokio::test]
async fn langgraph_servers_take_turns_and_only_whole_answers_count() {
    let whole = langgraph_server(50, "").await;
    let short = langgraph_server(49, "").await;
    let failing = langgraph_server(50, "event: error\ndata: {}\n\n").await;
    let urls = [&whole.0, &short.0, &failing.0].map(|url| format!("--langgraph-url {url}")).join(" ");

    let report =
        report(&format!("agent3 {urls} --assistant theirs --max-runs 6 --seconds 600 --warm-up 0"), 1).await;
    assert_eq!(report["runs"], 2);
    assert_eq!(report["failures"], json!({"wrong answer": 2, "the run failed: {}": 2}));
}

#[tokio::test]
async fn mistakes_are_refused_with_their_cause() {
    for (arguments, cause) in [
        ("agent3 --embedded --set worker.slotz=4", "slotz"),
        ("agent3 --embedded --env LONGRUN_LISTEN=nowhere", "LONGRUN_LISTEN"),
        ("agent3 --embedded --backlog 10", "cannot be used with"),
        ("agent3 --seconds 0", "--seconds must be more than 0"),
        ("agent3 --langgraph-url nowhere", "a loopback address"),
        ("overload --embedded", "no worker"),
        ("fairness --embedded", "private Postgres"),
    ] {
        let (status, out, errors) = loadtest(arguments).await;
        assert!(status != 0 && out.is_empty() && errors.contains(cause), "{arguments}: {out}{errors}");
    }
}

#[tokio::test]
async fn workspace_edits_one_file_among_many_and_finds_them_all_in_a_fork() {
    let report = passes("workspace --files 300 --edits 3 --remote --embedded").await;
    assert_eq!(report["files"], 300);
    assert_positive(&report, &["/bare_run_ms", "/fill_ms", "/restore_ms", "/added_ms/bash/max"]);
}
