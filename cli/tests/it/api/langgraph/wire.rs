//! What the SDKs rely on and do not show.

use longrun_testkit::node::Role;

use super::*;

on_both!(a_stream_resumes_after_any_event, bad_bodies_are_refused_with_their_cause);

/// The name, data and id of each.
fn events(stream: &str) -> Vec<[String; 3]> {
    let field =
        |event: &str, name| event.lines().find_map(|line| line.strip_prefix(name)).unwrap().to_owned();
    let events = stream.split_terminator("\n\n").filter(|event| !event.starts_with(':'));
    events.map(|event| ["event: ", "data: ", "id: "].map(|name| field(event, name))).collect()
}

async fn a_stream_resumes_after_any_event(shape: Shape) {
    let stage = Stage::start(shape).await;
    stage.yaml("tools: [bank.refund]").await;
    let mut body = saying(r#"[["bank__refund", {"order": 1}], ["bank__refund", {"order": 2}]]"#);
    body["stream_mode"] = json!(["values", "updates", "tasks", "checkpoints"]);
    let response = send(stage.api.post("/threads/t/runs/stream", &body)).await;
    let location = response.headers()["location"].to_str().unwrap().to_owned();
    let whole = events(&within(response.text()).await.unwrap());
    assert!(whole.len() > 15, "{whole:#?}");
    let shown = |events: &[[String; 3]]| {
        Vec::from_iter(events.iter().map(|[name, data, _]| format!("{name} {data}")))
    };
    for (had, [.., id]) in whole.iter().enumerate() {
        let (_, rest) =
            outcome(stage.other.request_to(Method::GET, &location).header("last-event-id", id)).await;
        assert_eq!(shown(&events(&rest)), shown(&whole[had + 1..]), "after {id}");
    }
}

async fn bad_bodies_are_refused_with_their_cause(shape: Shape) {
    let stage = Stage::start(shape).await;
    stage.yaml("").await;
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    for (body, cause) in [
        ("{", "JSON"),
        (&deep, "JSON"),
        ("[]", "body"),
        ("{}", "assistant_id"),
        (r#"{"assistant_id": "a", "input": {"messages": [7]}}"#, "messages"),
        (r#"{"assistant_id": "a", "input": {"messages": "hi"}, "after_seconds": -1}"#, "after_seconds"),
        (r#"{"assistant_id": "a", "input": {"messages": "hi"}, "after_seconds": 1e300}"#, "after_seconds"),
        (r#"{"assistant_id": "a", "input": {"messages": "hi"}, "colour": "red"}"#, "colour"),
    ] {
        let (status, said) = outcome(stage.api.post("/runs/wait", &Value::Null).body(body.to_owned())).await;
        assert_eq!(status, 422, "{body:.80}: {said}");
        assert_has(&said, cause);
    }
    assert_eq!(stage.api.list(ListThreadsRequest::default()).await, []);
}

#[tokio::test]
async fn a_quiet_stream_beats_and_a_draining_node_breaks_it() {
    let stage = Stage::start(Shape::Cluster).await;
    stage.yaml("").await;
    let mut body = saying(HOLD);
    body["on_disconnect"] = "cancel".into();
    let mut response = send(stage.api.post("/threads/t/runs/stream", &body)).await;
    let run = response.headers()["content-location"].to_str().unwrap().to_owned();
    while !within(response.chunk()).await.unwrap().unwrap().starts_with(b": heartbeat") {}

    stage.node(Role::Api).terminate().await.unwrap();
    within(response.text()).await.expect_err("a clean end reads as success");
    stage.speech.open();
    assert_has(
        &outcome(stage.other.request_to(Method::GET, &format!("{run}/join"))).await.1,
        "so far, and the rest",
    );
}
