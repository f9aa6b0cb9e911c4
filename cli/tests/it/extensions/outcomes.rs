//! A call has left, and no answer comes that can be trusted.

use axum::body::Body;
use tonic::Status;

use super::*;

#[tokio::test]
async fn a_call_keeps_its_key_when_its_worker_is_killed() {
    for (tool, policy) in [("lookup", ""), ("refund", "on_unknown_outcome: retry")] {
        let (cluster, puppet) = cluster(usual(), &format!("tools: [{{ name: x.{tool}, {policy} }}]")).await;
        let mut watch = say(&cluster, &format!("call x__{tool}")).await;
        let first = puppet.tool().await;
        crash(&cluster).await;
        first.cancelled().await;

        let second = puppet.tool().await;
        assert_eq!(second.request, first.request);
        second.say("done");
        assert_eq!(watch.output().await, "done");
        assert_eq!(cluster.model.requests().len(), 2);

        say(&cluster, &format!("call x__{tool}")).await;
        assert_ne!(puppet.tool().await.request.call_key, first.request.call_key);
    }
}

#[tokio::test]
async fn by_default_a_crash_makes_no_second_refund() {
    let (cluster, puppet) = cluster(usual(), "tools: [x.*]").await;
    let mut watch = say(&cluster, "call x__refund").await;
    let _in_flight = puppet.tool().await;
    crash(&cluster).await;
    assert_has(&watch.output().await, UNKNOWN);
    assert!(puppet.is_idle());
}

#[tokio::test]
async fn ask_leaves_the_repeat_to_a_person() {
    let (cluster, puppet) = serve(usual(), "tools: [{ name: x.lookup, on_unknown_outcome: ask }]").await;
    let mut watch = say(&cluster, "call x__lookup").await;
    let first = puppet.tool().await;
    puppet.proxy.cut();
    let [request] = watch.requests().await.try_into().unwrap();
    assert_eq!(request.kind(), RequestKind::UnknownOutcome);
    assert!(puppet.is_idle());

    within(cluster.client().approve(&request)).await.unwrap();
    let second = puppet.tool().await;
    assert_eq!(second.request.call_key, first.request.call_key);
    second.say("found");
    assert_eq!(watch.output().await, "found");
}

#[tokio::test]
async fn a_broken_connection_is_reported_unless_the_tool_is_idempotent() {
    let (cluster, puppet) = serve(usual(), "tools: [x.*]").await;
    let mut watch = say(&cluster, "call x__refund").await;
    let _in_flight = puppet.tool().await;
    puppet.proxy.cut();
    assert_has(&watch.output().await, &format!("{UNKNOWN}: extension `x` did not answer the call"));
    assert!(puppet.is_idle());

    let mut watch = say(&cluster, "call x__lookup").await;
    let first = puppet.tool().await;
    puppet.proxy.cut();
    let second = puppet.tool().await;
    assert_eq!(second.request, first.request);
    second.say("found");
    assert_eq!(watch.output().await, "found");
}

#[tokio::test]
async fn a_call_past_its_deadline_is_cancelled_and_unknown() {
    let (cluster, puppet) = serve(usual(), "tools: [{ name: x.refund, timeout: 2s }]").await;
    let mut watch = say(&cluster, "call x__refund").await;
    puppet.tool().await.cancelled().await;
    assert_has(&watch.output().await, &format!("{UNKNOWN}: no result came within 2s"));
}

#[tokio::test]
async fn a_status_that_a_proxy_might_give_is_unknown() {
    let (cluster, puppet) = serve(usual(), "tools: [x.*]").await;
    for status in [Status::unavailable("gone"), Status::cancelled("gone"), Status::deadline_exceeded("gone")]
    {
        let mut watch = say(&cluster, "call x__refund").await;
        puppet.tool().await.fail(status);
        assert_has(&watch.output().await, UNKNOWN);
    }
    assert!(puppet.is_idle());
}

#[tokio::test]
async fn garbage_is_named_and_harms_no_later_call() {
    let (cluster, puppet) = serve(usual(), "tools: [x.*]").await;
    let http = |status: u16, body: &'static [u8]| {
        http::Response::builder().status(status).body(Body::from(body)).unwrap()
    };
    let bad_details = http::Response::builder()
        .header("grpc-status", "13")
        .header("grpc-message", "oops")
        .header("grpc-status-details-bin", "not base64!");
    let answers = [
        (http(200, b"<html>hello</html>"), UNKNOWN, "is not gRPC"),
        (http(200, b""), UNKNOWN, "its answer was cut off"),
        (http(200, b"\0\0\0\0\x09half"), UNKNOWN, "its answer was cut off"),
        (http(200, b"\0\0\0\0\x02\xff\xff"), UNKNOWN, "its answer cannot be read"),
        (http(200, b"\0\xff\xff\xff\xff"), UNKNOWN, "the limit is"),
        (http(502, b"Bad Gateway"), UNKNOWN, "HTTP 502"),
        (http(404, b""), "The call was not made", "HTTP 404"),
        (bad_details.body(Body::empty()).unwrap(), "The call failed", "Internal: oops"),
    ];
    for (garbage, outcome, why) in answers {
        puppet.garble(garbage);
        let output = say(&cluster, "call x__refund").await.output().await;
        assert!(output.contains(outcome) && output.contains(why), "{why}: {output}");
    }
    let mut watch = say(&cluster, "call x__refund").await;
    puppet.tool().await.say("refunded");
    assert_eq!(watch.output().await, "refunded");
}
