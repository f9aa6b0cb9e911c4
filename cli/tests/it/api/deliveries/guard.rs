//! Every URL here leads to a server of the test's own, on loopback.

use longrun_testkit::node::Role;

use super::*;

fn by_name(receiver: &Receiver) -> String {
    format!("http://localhost:{}/", receiver.address().port())
}

#[tokio::test]
async fn a_url_whose_host_is_not_allowed_is_refused_with_the_run() {
    let (receiver, stage) = (Receiver::willing().await, delivering(Shape::Serve, json!({})).await);
    assert_has(&stage.api.invalid(telling(receiver.url(), say("t", "hi")), "webhook").await, "allow_hosts");

    let (port, stage) =
        (receiver.address().port(), delivering(Shape::Serve, json!({ "allow_hosts": ["*"] })).await);
    for (url, cause) in [
        (receiver.url(), "not public"),
        (format!("http://0x7f.1:{port}/"), "not public"),
        (format!("http://[::ffff:127.0.0.1]:{port}/"), "not public"),
        (format!("http://user:word@localhost:{port}/"), "password"),
        (format!("ftp://localhost:{port}/"), "https://"),
    ] {
        assert_has(&stage.api.invalid(telling(url, say("t", "hi")), "webhook").await, cause);
    }
    assert_eq!(stage.api.list(ListRunsRequest::default()).await, []);
}

#[tokio::test]
async fn an_allowed_name_is_dialled_only_at_an_allowed_address() {
    let receiver = Receiver::willing().await;
    let stage = delivering(Shape::Serve, json!({ "allow_hosts": ["localhost"] })).await;
    stage.api.ask(telling(by_name(&receiver), say("", "hi"))).await;
    assert_has(&deliveries(&stage.api, DeliveryStatus::Failed, 1).await[0].error, "no public address");
    assert_eq!(receiver.posts().len(), 0);

    let stage =
        delivering(Shape::Serve, json!({ "allow_hosts": ["localhost"], "allow_networks": ["127.0.0.0/8"] }))
            .await;
    stage.api.ask(telling(by_name(&receiver), say("", "hi"))).await;
    receiver.post(0).await;
}

#[tokio::test]
async fn neither_a_redirect_nor_a_proxy_leads_a_post_elsewhere() {
    let elsewhere = Receiver::willing().await;
    let location = elsewhere.url();
    let receiver = Receiver::start(move |_, _| Answers::WithHeader(307, "location", location.clone())).await;
    let stage = delivering(Shape::Cluster, json!({ "allow_hosts": ["127.0.0.1"], "retry_delays": [] })).await;
    stage.node(Role::Scheduler).kill().await;
    stage
        .adopt(stage.launch(Role::Scheduler).env("http_proxy", format!("http://{}", elsewhere.address())))
        .await;
    stage.api.ask(telling(receiver.url(), say("", "hi"))).await;
    assert_has(
        &deliveries(&stage.api, DeliveryStatus::Failed, 1).await[0].error,
        "redirects are not followed",
    );
    assert_eq!((receiver.posts().len(), elsewhere.posts().len()), (1, 0));
}
