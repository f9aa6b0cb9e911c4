use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use DeliveryStatus::{Delivered, Failed, Pending};
use longrun_testkit::node::Role;

use super::*;

on_both!(
    waiting_and_every_kind_of_ending_is_posted_and_signed,
    a_failed_post_is_repeated_under_its_id_then_listed_and_redelivered,
    a_dead_receiver_delays_no_other,
);

async fn waiting_and_every_kind_of_ending_is_posted_and_signed(shape: Shape) {
    let receiver = Receiver::willing().await;
    let stage = delivering(shape, json!({ "webhooks": { "ops": operators(&receiver) } })).await;
    let refund = call("t", json!([["bank__refund", { "order": 7 }]]));
    let run = stage
        .api
        .until_asking(CreateRunRequest { user: "ann".into(), metadata: labels(&[("k", "v")]), ..refund })
        .await;
    let waiting = receiver.post(0).await;
    let (data, asked) = (&waiting.body["data"], &run.requests[0]);
    assert_eq!(
        json!([
            waiting.body["type"],
            data["run_id"],
            data["thread_id"],
            data["user"],
            data["metadata"],
            data["request"]["id"],
            data["request"]["kind"]
        ]),
        json!(["run.waiting", run.id, "t", "ann", { "k": "v" }, asked.id, "approval"])
    );
    stage.api.call(approve(asked)).await;
    let ended = receiver.post(1).await;
    assert_eq!(
        json!([ended.body["type"], ended.body["data"]["output"]]),
        json!(["run.succeeded", "refunded 7"])
    );

    let held = stage.api.until_speaking(say("h", HOLD)).await;
    stage.api.cancel(&stage.api.start(say("h", "never begun")).await, false).await;
    assert_eq!(receiver.post(2).await.body["type"], "run.cancelled");
    stage.api.cancel(&held, true).await;
    assert_eq!(receiver.post(3).await.body["data"]["run_id"], held.id);
    stage.api.run(CreateRunRequest { timeout: seconds(1), ..say("", HOLD) }).await;
    assert_eq!(receiver.post(4).await.body["type"], "run.timed_out");
    stage.agent(json!({ "tools": ["bank.nothing"] })).await;
    stage.api.run(say("", "hi")).await;
    assert_has(receiver.post(5).await.body["data"]["stop_detail"].as_str().unwrap(), "nothing");

    let listed = deliveries(&stage.other, Delivered, 6).await;
    assert!(listed.iter().rev().map(|it| &*it.id).eq(receiver.posts().iter().map(|post| post.id())));
    assert!(receiver.posts().iter().all(|post| post.is_signed_by(SECRET)));
    assert_eq!(
        stage.api.list(ListDeliveriesRequest { run_id: run.id, ..Default::default() }).await,
        listed[4..]
    );
}

#[tokio::test]
async fn a_childs_request_is_posted_for_the_root_and_its_ending_is_not() {
    let receiver = Receiver::willing().await;
    let stage = delivering(Shape::Serve, json!({ "allow_hosts": ["127.0.0.1"] })).await;
    stage.agent(json!({ "name": "lead", "subagents": ["a"] })).await;
    let prompt = json!([["bank__refund", { "order": 7 }]]).to_string();
    let task = call("t", json!([["task", { "agent": "a", "prompt": prompt }]]));
    let run =
        stage.api.start(telling(receiver.url(), CreateRunRequest { agent: "lead".into(), ..task })).await;
    let data = receiver.post(0).await.body["data"].clone();
    let text = |key: &str| data["request"][key].as_str().unwrap().to_owned();
    assert!(data["run_id"] == run.id && text("run_id") != run.id, "{data}");
    assert_eq!(text("name"), "bank__refund");
    stage.api.call(approve(&Request { run_id: text("run_id"), id: text("id"), ..Default::default() })).await;
    assert_eq!(receiver.post(1).await.body["data"]["run_id"], run.id);
    assert_eq!(stage.api.list(ListDeliveriesRequest::default()).await.len(), 2);
}

async fn a_failed_post_is_repeated_under_its_id_then_listed_and_redelivered(shape: Shape) {
    let mended = Arc::new(AtomicBool::new(false));
    let is_mended = Arc::clone(&mended);
    let receiver = Receiver::start(move |_, index| match index {
        _ if is_mended.load(Ordering::SeqCst) => Answers::Status(200),
        0 => Answers::WithHeader(429, "retry-after", "1".into()),
        1 => Answers::Never,
        _ => Answers::Status(500),
    })
    .await;
    let settings = json!({ "webhooks": { "ops": operators(&receiver) }, "retry_delays": ["10ms", "10ms", "500ms"], "timeout": "2s" });
    let stage = delivering(shape, settings).await;
    stage.api.ask(say("", "hi")).await;
    let failed = deliveries(&stage.api, Failed, 1).await.remove(0);
    assert_eq!((failed.attempts, &*failed.error, &*failed.receiver), (4, "it answered 500", "webhook:ops"));
    let posts = receiver.posts();
    assert!(
        posts[1].at - posts[0].at >= Duration::from_secs(1)
            && posts[3].at - posts[2].at >= Duration::from_millis(500)
    );

    mended.store(true, Ordering::SeqCst);
    let again = |which| RedeliverRequest { which: Some(which) };
    assert_eq!(stage.other.call(again(redeliver_request::Which::AllFailed(true))).await.count, 1);
    deliveries(&stage.api, Delivered, 1).await;
    stage.api.call(again(redeliver_request::Which::DeliveryId(failed.id.clone()))).await;
    receiver.post(5).await;
    assert!(
        receiver
            .posts()
            .iter()
            .all(|post| post.id() == failed.id && post.raw == posts[0].raw && post.is_signed_by(SECRET))
    );
    stage.api.lacks(again(redeliver_request::Which::DeliveryId(format!("{}0", failed.id))), "delivery").await;
    stage.api.invalid(again(redeliver_request::Which::DeliveryId("x".into())), "delivery_id").await;
}

async fn a_dead_receiver_delays_no_other(shape: Shape) {
    let (dead, alive) = (Receiver::start(|_, _| Answers::Never).await, Receiver::willing().await);
    let webhooks = json!({ "dead": operators(&dead), "live": operators(&alive) });
    let stage = delivering(shape, json!({ "webhooks": webhooks, "timeout": "1h" })).await;
    futures::future::join_all((0..40).map(|_| stage.api.ask(say("", "hi")))).await;
    assert!(deliveries(&stage.api, Delivered, 40).await.iter().all(|it| it.receiver == "webhook:live"));
    deliveries(&stage.api, Pending, 40).await;
    dead.post(15).await;
    assert_eq!((dead.posts().len(), alive.posts().len()), (16, 40));
}

#[tokio::test]
async fn a_post_whose_scheduler_dies_is_made_again_by_another() {
    let receiver =
        Receiver::start(|_, index| if index == 0 { Answers::Never } else { Answers::Status(204) }).await;
    let stage = delivering(
        Shape::Cluster,
        json!({ "webhooks": { "ops": operators(&receiver) }, "timeout": "2s", "retry_delays": ["5s"] }),
    )
    .await;
    stage.api.ask(say("", "hi")).await;
    let first = receiver.post(0).await;
    stage.node(Role::Scheduler).kill().await;
    stage.add(Role::Scheduler).await;
    assert_eq!(deliveries(&stage.api, Delivered, 1).await[0].attempts, 2);
    assert_eq!(receiver.post(1).await.id(), first.id());
}

#[tokio::test]
async fn a_runs_own_webhook_is_signed_by_the_tenants_secret_and_after_a_rotation_by_both() {
    let receiver =
        Receiver::start(|post, _| Answers::Status(if post.path == "/gone" { 410 } else { 204 })).await;
    let stage = delivering(Shape::Cluster, json!({ "allow_hosts": ["127.0.0.1"] })).await;
    let old = stage.api.call(GetSigningSecretRequest {}).await.secret;
    stage.api.ask(telling(format!("{}?token=1", receiver.url()), say("", "hi"))).await;
    let before = receiver.post(0).await;
    let new = stage.other.call(RotateSigningSecretRequest {}).await.secret;
    assert!(before.path == "/hook?token=1" && before.is_signed_by(&old) && !before.is_signed_by(&new));
    assert_eq!(stage.api.call(GetSigningSecretRequest {}).await.secret, new);

    stage.api.ask(telling(format!("http://{}/gone", receiver.address()), say("", "x".repeat(70_000)))).await;
    let after = receiver.post(1).await;
    assert!(after.is_signed_by(&old) && after.is_signed_by(&new) && after.body["data"]["output"].is_null());
    assert_eq!(deliveries(&stage.api, Failed, 1).await[0].attempts, 1);
}
