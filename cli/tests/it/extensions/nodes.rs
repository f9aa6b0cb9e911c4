//! Nodes of the kind `extension`.

use longrun::v1::node_result::Outcome;
use tonic::Status;

use super::*;

/// A graph of the one node `n`, with these keys.
fn graph(node: &str) -> String {
    format!(
        "state: {{ got: replace, paid: sum }},
         graph: {{
           nodes: {{ n: {{ kind: extension, {node} }} }},
           edges: [{{ from: start, to: n }}, {{ from: n, to: end }}],
           output: state.got }}"
    )
}

#[tokio::test]
async fn a_node_is_shown_its_graph_and_writes_its_state() {
    let node = "use: x.refund, arguments: { text: input, sum: '1 + 2' }, output: got, timeout: 100s";
    let (cluster, puppet) = serve(usual(), &graph(node)).await;
    for (turn, paid) in [("first", Value::Null), ("second", json!(5))] {
        let (run, mut watch) = cluster.start(saying(turn)).await;
        let node = puppet.node().await;
        let asked = &node.request;
        assert_eq!((&*asked.name, &*asked.scope), ("refund", "n:1"));
        assert_eq!(asked.run.as_ref().unwrap().id, run.id);
        assert_eq!(parsed(&asked.arguments_json), json!({ "text": turn, "sum": 3 }));
        assert_eq!(parsed(&asked.state_json)["paid"], paid);
        assert_eq!(asked.messages.last().unwrap().text(), turn);
        assert!((70.0..100.01).contains(&node.seconds_left()));

        node.emit(custom("step", json!(turn)));
        let shown = watch.until(|screen| !customs(screen).is_empty()).await;
        assert_eq!(customs(shown), [json!(["step", turn])]);
        assert_eq!(shown.events.last().unwrap().scope, "n:1");
        node.finish(Outcome::ValueJson(r#"{"ok": true}"#.into()), r#"{"paid": 5}"#);
        assert_eq!(parsed(&watch.output().await), json!({ "ok": true }));
    }
    let state = state(&cluster).await;
    assert_eq!((&state["paid"], &state["got"]), (&json!(10), &json!({ "ok": true })));
    assert!(cluster.model.requests().is_empty());
}

#[tokio::test]
async fn a_string_stays_a_string_whatever_it_looks_like() {
    let (cluster, puppet) = serve(usual(), &graph("use: x.refund, output: got")).await;
    let mut watch = say(&cluster, "go").await;
    puppet.node().await.give(json!("17"));
    watch.output().await;
    assert_eq!(state(&cluster).await["got"], "17");
}

#[tokio::test]
async fn a_node_that_fails_fails_the_run_and_says_why() {
    let (cluster, puppet) = serve(usual(), &graph("use: x.lookup, output: got")).await;
    let answers = [
        (Outcome::Error("no such order".into()), "", "no such order"),
        (Outcome::ValueJson("{'python': True}".into()), "", "value_json: not JSON"),
        (Outcome::ValueJson("1".into()), r#"{"undeclared": 1}"#, "undeclared"),
    ];
    for (outcome, writes, told) in answers {
        let mut watch = say(&cluster, "go").await;
        puppet.node().await.finish(outcome, writes);
        assert_has(&failure(&mut watch, StopReason::NodeFailed).await, told);
    }
    let mut watch = say(&cluster, "go").await;
    puppet.node().await.fail(Status::internal("boom"));
    assert_has(&failure(&mut watch, StopReason::NodeFailed).await, "Internal: boom");
    assert!(puppet.is_idle());
}

#[tokio::test]
async fn a_graph_may_go_on_with_the_error() {
    let (cluster, puppet) =
        serve(usual(), &graph("use: x.refund, on_error: continue, writes: { got: error }")).await;
    let mut watch = say(&cluster, "go").await;
    puppet.node().await.finish(Outcome::Error("no such order".into()), "");
    assert_eq!(watch.output().await, "no such order");
}

#[tokio::test]
async fn after_a_crash_only_the_unfinished_node_runs_again_and_with_its_key() {
    let agent = "
        state: { left: replace, right: replace },
        graph: {
          nodes: {
            left: { kind: extension, use: x.lookup, output: left },
            right: { kind: extension, use: x.lookup, output: right } },
          edges: [{ from: start, to: [left, right] }, { from: [left, right], to: end }],
          output: 'state.left + state.right' }";
    let (cluster, puppet) = cluster(usual(), agent).await;
    let mut watch = say(&cluster, "go").await;
    let mut both = [puppet.node().await, puppet.node().await];
    both.sort_by_key(|node| node.request.scope.clone());
    let [left, right] = both;
    assert_ne!(left.request.call_key, right.request.call_key);
    left.give(json!("L"));
    watch.until(|screen| screen.count(|kind| matches!(kind, Kind::NodeFinished(_))) == 1).await;

    crash(&cluster).await;
    let again = puppet.node().await;
    assert_eq!(again.request, right.request);
    again.give(json!("R"));
    assert_eq!(watch.output().await, "LR");
    assert!(puppet.is_idle());
}

#[tokio::test]
async fn by_default_a_person_decides_whether_an_interrupted_node_runs_again() {
    let (cluster, puppet) = cluster(usual(), &graph("use: x.refund, output: got")).await;
    let mut watch = say(&cluster, "go").await;
    let first = puppet.node().await;
    crash(&cluster).await;
    let [request] = watch.requests().await.try_into().unwrap();
    assert_eq!((request.kind(), &*request.scope), (RequestKind::UnknownOutcome, "n:1"));
    assert!(puppet.is_idle());

    within(cluster.client().approve(&request)).await.unwrap();
    let second = puppet.node().await;
    assert_eq!(second.request.call_key, first.request.call_key);
    second.give(json!("refunded"));
    assert_eq!(watch.output().await, "refunded");
}

#[tokio::test]
async fn with_report_a_node_past_its_deadline_fails() {
    let (cluster, puppet) =
        serve(usual(), &graph("use: x.lookup, timeout: 2s, on_unknown_outcome: report")).await;
    let mut watch = say(&cluster, "go").await;
    puppet.node().await.cancelled().await;
    assert_has(&failure(&mut watch, StopReason::NodeFailed).await, UNKNOWN);
    assert!(puppet.is_idle());
}

#[tokio::test]
async fn a_tool_is_not_a_node() {
    let description = DescribeResponse { nodes: vec![callable("other")], ..usual() };
    let (cluster, _puppet) = serve(description, &graph("use: x.refund")).await;
    let detail = failure(&mut say(&cluster, "go").await, StopReason::Misconfigured).await;
    assert_has(&detail, "has no node `refund`; it has `other`");
}
