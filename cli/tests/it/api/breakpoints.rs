//! What one run asks for: pauses around nodes, fewer steps, and writes to the state.

use longrun_testkit::node::Role;

use super::support::*;

on_both!(an_agent_pauses_before_its_tools, a_graph_pauses_between_nodes, input_brings_ids_and_writes);

const TELLER: &str = "tools: [bank.refund]";
const TWO_STEPS: &str = "
state: { trail: append }
graph:
  nodes:
    one: { kind: tool, tool: echo, arguments: { text: \"'one'\" }, output: trail }
    two: { kind: tool, tool: echo, arguments: { text: \"'two'\" }, output: trail }
  edges: [{ from: start, to: one }, { from: one, to: two }]
";

fn refund(thread: &str) -> CreateRunRequest {
    call(thread, json!([["bank__refund", { "order": 17 }]]))
}

fn before(node: &str, request: CreateRunRequest) -> CreateRunRequest {
    CreateRunRequest { pause_before: vec![node.into()], ..request }
}

async fn an_agent_pauses_before_its_tools(shape: Shape) {
    let stage = Stage::start(shape).await;
    stage.yaml(TELLER).await;
    assert_has(&stage.api.invalid(before("tool", refund("t")), "pause_before").await, "model, tools");

    let run = stage.api.until_asking(before("tools", refund("t"))).await;
    let pause = stage.api.requests(&run, 1).await.remove(0);
    assert_eq!((pause.kind(), stage.bank.calls().len()), (RequestKind::Pause, 0));
    stage.api.call(approve(&pause)).await;
    assert_eq!(stage.api.output(&run).await, "refunded 17");

    let denied = stage.api.until_asking(before("tools", refund("t"))).await;
    stage.api.call(deny(&stage.api.requests(&denied, 1).await[0], "no")).await;
    assert_eq!(stage.api.wait(&denied).await.status(), RunStatus::Failed);
    assert_eq!(stage.api.ask(refund("t")).await, "refunded 17");
    assert_eq!(stage.bank.calls().len(), 2);
    stage.assert_rebuilt(0).await;

    stage.api.stops(CreateRunRequest { step_limit: Some(1), ..refund("u") }, StopReason::StepLimit).await;
}

async fn a_graph_pauses_between_nodes(shape: Shape) {
    let stage = Stage::start(shape).await;
    stage.yaml(TWO_STEPS).await;
    let run =
        stage.api.until_asking(CreateRunRequest { pause_after: vec!["*".into()], ..say("t", "go") }).await;
    assert_eq!(stage.api.values("t").await, json!({ "trail": ["one"] }));
    stage.api.call(approve(&stage.api.requests(&run, 1).await[0])).await;
    stage.api.output(&run).await;
    assert_eq!(stage.api.values("t").await, json!({ "trail": ["one", "two"] }));
}

async fn input_brings_ids_and_writes(shape: Shape) {
    let stage = Stage::start(shape).await;
    stage.yaml("state: { notes: append }").await;
    let messages = input::Messages { messages: vec![Message::user("hi")], ids: vec!["mine".into()] };
    let input = Some(Input { kind: Some(input::Kind::Messages(messages)) });
    stage.api.ask(CreateRunRequest { input, writes: object(json!({ "notes": [1] })), ..say("t", "") }).await;
    stage.api.ask(CreateRunRequest { writes: object(json!({ "notes": [2] })), ..say("t", "more") }).await;
    let writes = object(json!({ "notes": [3] }));
    stage.api.call(UpdateThreadStateRequest { thread_id: "t".into(), writes, ..Default::default() }).await;
    assert_eq!(stage.api.values("t").await, json!({ "notes": [1, 2, 3] }));
    let listed = stage.api.list(ListMessagesRequest { thread_id: "t".into(), ..Default::default() }).await;
    assert_eq!(listed[0].id, "mine");
}

#[tokio::test]
async fn a_pause_that_was_passed_is_not_met_again_after_a_crash() {
    let stage = Stage::configured(Shape::Cluster, "worker: { lease: 2s, heartbeat: 200ms }").await;
    stage.yaml("state: { notes: append }").await;
    let request = CreateRunRequest { writes: object(json!({ "notes": [1] })), ..say("t", HOLD) };
    let run = stage.api.until_asking(before("model", request)).await;
    stage.api.call(approve(&stage.api.requests(&run, 1).await[0])).await;
    stage.speech.reached().await;
    stage.node(Role::Worker).kill().await;
    stage.speech.open();
    stage.add(Role::Worker).await;
    assert_eq!(stage.api.output(&run).await, "so far, and the rest");
    assert_eq!(stage.api.values("t").await, json!({ "notes": [1] }));
}
