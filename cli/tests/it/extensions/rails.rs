//! What a rail is shown, and what its decisions do.

use longrun::v1::{
    MountPoint::*,
    decide_request::{Subject, call::Stage},
    decision::Kind::*,
};
use tonic::Status;

use super::*;

const GUARDED: &str = "tools: [x.*], rails: [x.guard]";

async fn guarded_at(points: &[MountPoint]) -> (Cluster, Puppet) {
    serve(DescribeResponse { rails: vec![mounted("guard", points)], ..usual() }, GUARDED).await
}

fn rewriting(kind: rewrite::Kind) -> decision::Kind {
    Rewrite(longrun::v1::Rewrite { kind: Some(kind) })
}

/// Lets the run go on from the next moment, which must be at this point.
async fn pass(puppet: &Puppet, point: MountPoint) -> Option<Subject> {
    let moment = puppet.rail().await;
    assert_eq!(moment.request.point(), point);
    let subject = moment.request.subject.clone();
    moment.decide([]);
    subject
}

#[tokio::test]
async fn each_point_of_a_step_shows_its_subject() {
    let all: Vec<_> = (1..).map_while(|number| MountPoint::try_from(number).ok()).collect();
    let (cluster, puppet) = guarded_at(&all).await;
    let mut watch = say(&cluster, "call x__refund").await;
    assert_eq!(pass(&puppet, BeforeInvoke).await, None);
    let Some(Subject::Message(message)) = pass(&puppet, UserMessage).await else { panic!() };
    assert_eq!(message.text(), "call x__refund");
    let Some(Subject::ModelRequest(request)) = pass(&puppet, BeforeModelCall).await else { panic!() };
    assert_eq!(request.model, "model/scripted");
    assert_eq!(request.tools, ["x__refund", "x__lookup"]);
    let Some(Subject::Reply(reply)) = pass(&puppet, AfterModelCall).await else { panic!() };

    let Some(Subject::Call(call)) = pass(&puppet, BeforeToolCall).await else { panic!() };
    assert_eq!((&*call.tool, call.asked.as_ref()), ("x.refund", reply.tool_calls.first()));
    assert_eq!(call.stage, Some(Stage::ArgumentsJson(r#"{"order":7}"#.into())));
    puppet.tool().await.say("refunded");
    let Some(Subject::Call(call)) = pass(&puppet, AfterToolCall).await else { panic!() };
    assert!(matches!(call.stage, Some(Stage::Result(result)) if result.text() == "refunded"));

    for point in [AfterIteration, BeforeModelCall, AfterModelCall, AfterIteration] {
        pass(&puppet, point).await;
    }
    let Some(Subject::Stop(stop)) = pass(&puppet, AfterInvoke).await else { panic!() };
    assert_eq!(stop.reason(), StopReason::Completed);
    assert_eq!(watch.output().await, "refunded");
    assert!(puppet.is_idle());
}

#[tokio::test]
async fn a_note_at_any_point_leaves_a_history_that_a_strict_provider_takes() {
    let points = [BeforeInvoke, UserMessage, AfterModelCall, BeforeToolCall, AfterToolCall, AfterInvoke];
    let puppet = Puppet::start(DescribeResponse { rails: vec![mounted("guard", &points)], ..usual() }).await;
    let script = |request: &Request| match request.index {
        0 => Reply::calls("x__refund", json!({})),
        _ => Reply::says("done"),
    };
    let plan = Plan::new(script).settings(&format!("extensions: {{ x: {{ url: '{}' }} }}", puppet.url()));
    let cluster = with_agent(plan.embedded(), GUARDED).await;
    let mut watch = say(&cluster, "hello").await;
    let note = async |point: MountPoint| {
        let moment = puppet.rail().await;
        assert_eq!(moment.request.point(), point);
        moment.decide([Note(point.as_str_name().into())]);
    };
    for point in [BeforeInvoke, UserMessage, AfterModelCall, BeforeToolCall] {
        note(point).await;
    }
    puppet.tool().await.say("refunded");
    note(AfterToolCall).await;
    pass(&puppet, AfterModelCall).await;
    note(AfterInvoke).await;
    assert_eq!(watch.output().await, "done");

    let mut watch = say(&cluster, "again").await;
    for point in [BeforeInvoke, UserMessage, AfterModelCall, AfterInvoke] {
        pass(&puppet, point).await;
    }
    assert_eq!(watch.output().await, "done");
    let read = cluster.model.requests().pop().unwrap().body["messages"].to_string();
    points.iter().for_each(|point| assert_has(&read, point.as_str_name()));
}

#[tokio::test]
async fn rails_decide_by_priority_and_get_only_what_they_read() {
    let first = RailDeclaration { priority: 5, ..mounted("first", &[BeforeToolCall]) };
    let last =
        RailDeclaration { reads_history: true, reads_state: true, ..mounted("last", &[BeforeToolCall]) };
    let description = DescribeResponse { rails: vec![last, first], ..usual() };
    let (cluster, puppet) = serve(description, "tools: [x.*], rails: [x.*], state: { seen: sum }").await;
    let (run, mut watch) = cluster.start(saying("call x__refund")).await;

    let moment = puppet.rail().await;
    let asked = &moment.request;
    assert_eq!((&*asked.name, asked.history.len(), &*asked.state_json), ("first", 0, ""));
    assert_eq!(asked.run.as_ref().unwrap().id, run.id);
    assert!((5.0..10.01).contains(&moment.seconds_left()));
    moment.decide([
        rewriting(rewrite::Kind::ArgumentsJson(r#"{"order": 8}"#.into())),
        WritesJson(r#"{"seen": 1}"#.into()),
        Emit(custom("changed", json!(8))),
    ]);

    let moment = puppet.rail().await;
    let asked = &moment.request;
    assert_eq!((&*asked.name, &*asked.history[0].text()), ("last", "call x__refund"));
    assert_eq!(parsed(&asked.state_json)["seen"], 1);
    let Some(Subject::Call(call)) = &asked.subject else { panic!() };
    assert_eq!(call.stage, Some(Stage::ArgumentsJson(r#"{"order":8}"#.into())));
    moment.decide([]);

    let call = puppet.tool().await;
    assert_eq!(parsed(&call.request.arguments_json), json!({ "order": 8 }));
    call.say("refunded");
    assert_eq!(watch.output().await, "refunded");
    assert_eq!(customs(&watch.screen), [json!(["changed", 8])]);
}

#[tokio::test]
async fn a_rail_skips_denies_or_suspends_a_call() {
    let (cluster, puppet) = serve(usual(), GUARDED).await;
    let denied = "Error: The call was denied by x.guard: too much";
    for (decision, result) in [(Skip("cached".into()), "cached"), (Deny("too much".into()), denied)] {
        let mut watch = say(&cluster, "call x__refund").await;
        puppet.rail().await.decide([decision]);
        assert_eq!(watch.output().await, result);
    }

    let mut watch = say(&cluster, "call x__refund").await;
    puppet.rail().await.decide([Suspend("it is large".into())]);
    let [request] = watch.requests().await.try_into().unwrap();
    assert_eq!((request.kind(), &*request.reason), (RequestKind::Approval, "it is large"));
    assert!(puppet.is_idle());
    within(cluster.client().approve(&request)).await.unwrap();
    puppet.rail().await.decide([Suspend("it is large".into())]);
    puppet.tool().await.say("refunded");
    assert_eq!(watch.output().await, "refunded");
}

#[tokio::test]
async fn a_rail_repeats_a_call_with_its_key_and_rewrites_its_result() {
    let (cluster, puppet) = guarded_at(&[ToolError, AfterToolCall]).await;
    let mut watch = say(&cluster, "call x__refund").await;
    let first = puppet.tool().await;
    let key = first.request.call_key.clone();
    first.fail(Status::unavailable("gone"));
    let moment = puppet.rail().await;
    let Some(Subject::Call(call)) = &moment.request.subject else { panic!() };
    assert!(matches!(&call.stage, Some(Stage::Error(error)) if error.unknown_outcome), "{call:?}");
    moment.decide([Retry(decision::Retry {})]);

    let second = puppet.tool().await;
    assert_eq!(second.request.call_key, key);
    second.say("card 4242");
    let parts = vec![Part::text("card ****")];
    puppet.rail().await.decide([rewriting(rewrite::Kind::Content(rewrite::Content { parts }))]);
    assert_eq!(watch.output().await, "card ****");
}

#[tokio::test]
async fn a_rail_changes_the_request_finishes_or_stops() {
    let (cluster, puppet) = guarded_at(&[BeforeModelCall]).await;
    let mut watch = say(&cluster, "hello").await;
    puppet.rail().await.decide([
        rewriting(rewrite::Kind::Model("claude/other".into())),
        rewriting(rewrite::Kind::Instructions("Be brief.".into())),
        rewriting(rewrite::Kind::Tools(rewrite::Tools { names: vec!["x__lookup".into()] })),
        Note("It is Sunday.".into()),
    ]);
    watch.output().await;
    let sent = cluster.model.requests().remove(0);
    assert_eq!((sent.model(), sent.instructions(), sent.tools()), ("other", "Be brief.", vec!["x__lookup"]));
    assert_has(&sent.body["messages"].to_string(), "It is Sunday.");

    let mut watch = say(&cluster, "hello").await;
    puppet.rail().await.decide([Finish("We are closed.".into())]);
    assert_eq!(watch.output().await, "We are closed.");

    let mut watch = say(&cluster, "hello").await;
    let stop = longrun::v1::Stop { reason: StopReason::Budget.into(), detail: "Top up.".into() };
    puppet.rail().await.decide([Stop(stop)]);
    assert_eq!(failure(&mut watch, StopReason::Budget).await, "Top up.");
    assert_eq!(cluster.model.requests().len(), 1);
}

#[tokio::test]
async fn a_rail_rewrites_what_is_said_and_shortens_the_history() {
    let (cluster, puppet) = guarded_at(&[UserMessage, BeforeModelCall, AfterModelCall]).await;
    let mut watch = say(&cluster, "card 4242").await;
    puppet.rail().await.decide([rewriting(rewrite::Kind::Text("card ****".into()))]);
    pass(&puppet, BeforeModelCall).await;
    puppet.rail().await.decide([rewriting(rewrite::Kind::Text("Noted.".into()))]);
    assert_eq!(watch.output().await, "Noted.");
    assert_eq!(cluster.model.requests()[0].user_texts(), ["card ****"]);

    let mut watch = say(&cluster, "thanks").await;
    pass(&puppet, UserMessage).await;
    let history = rewrite::History { replaced: 2, summary: "A card was named.".into() };
    puppet.rail().await.decide([rewriting(rewrite::Kind::History(history))]);
    pass(&puppet, AfterModelCall).await;
    watch.output().await;
    assert_eq!(cluster.model.requests()[1].user_texts(), ["A card was named.", "thanks"]);
}

#[tokio::test]
async fn what_a_rail_remembers_outlives_its_worker() {
    let rails = vec![mounted("guard", &[BeforeInvoke, AfterToolCall])];
    let (cluster, puppet) = cluster(DescribeResponse { rails, ..usual() }, GUARDED).await;
    let mut watch = say(&cluster, "call x__lookup").await;
    let moment = puppet.rail().await;
    assert_eq!(moment.request.remembered_json, "null");
    moment.decide([RememberJson(r#"{"strikes": 1}"#.into())]);

    let _in_flight = puppet.tool().await;
    crash(&cluster).await;
    puppet.tool().await.say("found");
    let moment = puppet.rail().await;
    assert_eq!(parsed(&moment.request.remembered_json), json!({ "strikes": 1 }));
    moment.decide([]);
    assert_eq!(watch.output().await, "found");
}

#[tokio::test]
async fn a_rail_that_fails_denies_the_call() {
    let (cluster, puppet) = serve(usual(), GUARDED).await;
    let denied = async |mut watch: Watch, why: &str| {
        let output = watch.output().await;
        assert!(output.contains("denied, because x.guard failed") && output.contains(why), "{why}: {output}");
        assert!(puppet.is_idle());
    };
    let watch = say(&cluster, "call x__refund").await;
    puppet.rail().await.fail(Status::unknown("KeyError"));
    denied(watch, "Unknown: KeyError").await;

    let claims_success = longrun::v1::Stop { reason: StopReason::Completed.into(), detail: String::new() };
    let nonsense = [
        (None, "decisions[0].kind: is unset"),
        (Some(WritesJson("{".into())), "decisions[0].writes_json: not JSON"),
        (Some(Stop(claims_success)), "a rail cannot give STOP_REASON_COMPLETED"),
        (Some(Finish("done".into())), "does not take this decision"),
        (Some(rewriting(rewrite::Kind::Instructions("x".into()))), "no such thing to rewrite"),
    ];
    for (kind, why) in nonsense {
        let watch = say(&cluster, "call x__refund").await;
        puppet.rail().await.send(DecideResponse { decisions: vec![Decision { kind }] });
        denied(watch, why).await;
    }

    // An empty answer would let the call through, and no answer must not pass for one.
    puppet.garble(http::Response::builder().header("grpc-status", "0").body(().into()).unwrap());
    denied(say(&cluster, "call x__refund").await, "not exactly one message").await;
}

#[tokio::test]
async fn a_rail_that_is_late_or_down_fails_the_run_before_the_model_is_asked() {
    let rails = vec![mounted("guard", &[BeforeModelCall])];
    let puppet = Puppet::start(DescribeResponse { rails, ..usual() }).await;
    let plan = plan(&puppet, "rail_timeout: 2s, connect_timeout: 2s").embedded();
    let cluster = with_agent(plan, GUARDED).await;
    let mut watch = say(&cluster, "hello").await;
    puppet.rail().await.cancelled().await;
    assert_has(&failure(&mut watch, StopReason::Denied).await, "x.guard failed: no answer came within 2s");

    puppet.go_down().await;
    let detail = failure(&mut say(&cluster, "hello").await, StopReason::Denied).await;
    assert_has(&detail, &format!("x.guard failed: {}/ was not reached within 2s", puppet.url()));
    assert!(cluster.model.requests().is_empty());
}

#[tokio::test]
async fn a_rail_is_asked_once_more_after_a_broken_connection() {
    let (cluster, puppet) = serve(usual(), GUARDED).await;
    let mut watch = say(&cluster, "call x__refund").await;
    let first = puppet.rail().await;
    puppet.proxy.cut();
    let second = puppet.rail().await;
    assert_eq!(second.request, first.request);
    second.decide([Skip("cached".into())]);
    assert_eq!(watch.output().await, "cached");

    let mut watch = say(&cluster, "call x__refund").await;
    for _ in 0..2 {
        let moment = puppet.rail().await;
        puppet.proxy.cut();
        moment.cancelled().await;
    }
    assert_has(&watch.output().await, "denied, because x.guard failed");
    assert!(puppet.is_idle());
}

#[tokio::test]
async fn a_graphs_rails_guard_its_nodes() {
    let agent = "rails: [x.guard], graph: {
        nodes: { n: { kind: extension, use: x.refund } },
        edges: [{ from: start, to: n }, { from: n, to: end }] }";
    let (cluster, puppet) = serve(usual(), agent).await;
    let mut watch = say(&cluster, "go").await;
    let moment = puppet.rail().await;
    assert_eq!(moment.request.scope, "n:1");
    moment.decide([Deny("not today".into())]);
    assert_has(&failure(&mut watch, StopReason::NodeFailed).await, "denied by x.guard: not today");
    assert!(puppet.is_idle());
}

#[tokio::test]
async fn an_agent_does_not_run_without_a_rail_that_it_names() {
    let (cluster, _puppet) = serve(usual(), "rails: [x.gaurd]").await;
    let detail = failure(&mut say(&cluster, "hello").await, StopReason::Misconfigured).await;
    assert_has(&detail, "there is no rail `x.gaurd`; `x` has `x.guard`");
    assert!(cluster.model.requests().is_empty());
}
