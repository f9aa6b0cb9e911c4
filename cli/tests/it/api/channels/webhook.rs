use longrun_testkit::receiver::{self, Receiver, SECRET};

use super::*;

fn signed(id: &str, age: i64, body: &Value) -> Signed {
    let (time, body) = (jiff::Timestamp::now().as_second() - age, body.to_string());
    let signature = format!("v1,b2xk {}", receiver::signature(SECRET, id, time, &body));
    let headers = vec![
        ("webhook-id", id.to_owned()),
        ("webhook-timestamp", time.to_string()),
        ("webhook-signature", signature),
    ];
    Signed { headers, body }
}

fn says(sender: &str, text: &str) -> Value {
    json!({ "type": "message", "conversation": "c", "sender": sender, "text": text })
}

#[tokio::test]
async fn a_bridge_talks_and_approves_with_signatures_both_ways() {
    let bridge = Receiver::willing().await;
    let channel = json!({
        "kind": "webhook",
        "agent": "a",
        "secret": SECRET,
        "url": bridge.url(),
        "allow": ["ann", "bob"],
        "approvers": ["ann", "cfo"],
    });
    let stage = Stage::configured(Shape::Serve, &json!({ "channels": { "sms": channel } }).to_string()).await;
    stage.agent(json!({ "tools": [{ "name": "bank.refund", "approval": "required" }] })).await;
    let send = async |id: &str, body: Value| post(&stage.api, "sms", signed(id, 0, &body)).await;

    let (status, started) = send("m1", says("ann", "a <b>")).await;
    assert_eq!((status, &started["status"]), (200, &json!("started")));
    assert_eq!(send("m1", says("ann", "a <b>")).await.1["status"], "repeat");
    let answer = bridge.post(0).await;
    let listed = stage.api.list(ListRunsRequest::default()).await;
    assert_eq!(listed[0].metadata["longrun.channel"], "sms");
    let expected =
        json!({ "type": "reply", "text": "re: a <b>", "conversation": "c", "run_id": started["run_id"] });
    assert!(answer.body == expected && answer.is_signed_by(SECRET), "{answer:?}");

    let hi = says("ann", "hi");
    let mut renamed = signed("m2", 0, &hi);
    renamed.headers[0].1 = "m3".into();
    for (bad, status) in [
        (renamed, 401),
        (signed("m2", 400, &hi), 401),
        (signed("m2", -400, &hi), 401),
        (signed("m2", 0, &answer.body), 400),
        (signed("m2", 0, &with(hi.clone(), "conversation", "")), 400),
        (signed("m2", 0, &says("eve", "hi")), 403),
        (signed("m2", 0, &says("bob", "it is Ann's")), 403),
    ] {
        assert_eq!(post(&stage.api, "sms", bad).await.0, status);
    }

    // A refusal has not used up the id.
    send("m2", says("ann", &json!([["bank__refund", { "order": 7 }]]).to_string())).await;
    let asked = bridge.post(1).await.body.clone();
    assert_eq!(
        json!([asked["type"], asked["kind"], asked["name"]]),
        json!(["request", "approval", "bank__refund"])
    );
    let approval = |sender: &str| json!({ "type": "approve", "sender": sender, "ticket": asked["ticket"] });
    assert_eq!(send("d1", approval("ann")).await.0, 403);
    assert_eq!(send("d2", approval("cfo")).await.1["status"], "approved");
    assert_eq!(send("d2", approval("cfo")).await.1["status"], "closed");
    assert_eq!(bridge.post(2).await.body["text"], "refunded 7");
    assert_eq!(runs(&stage.api).await.len(), 2);
}
