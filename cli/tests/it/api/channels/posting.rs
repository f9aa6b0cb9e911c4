use std::time::Duration;

use DeliveryStatus::{Delivered, Failed};
use longrun_testkit::{node::Role, slack::Answer as Answers};

use super::*;

/// Enough code for three messages, once it is escaped.
fn listing() -> String {
    let lines: String = (0..400).map(|line| format!("{line:03} <é> & 🦀\n")).collect();
    format!("Here:\n```\n{lines}```")
}

#[track_caller]
fn assert_listing(parts: &[slack::Call]) {
    let texts = Vec::from_iter(parts.iter().map(slack::Call::text));
    assert!(texts.len() == 3 && texts.iter().all(|text| text.matches("```").count() == 2), "{texts:?}");
    let code = texts.iter().flat_map(|text| text.lines()).filter(|line| line.ends_with('🦀'));
    assert!(
        code.map(str::to_owned).eq((0..400).map(|line| format!("{line:03} &lt;é&gt; &amp; 🦀"))),
        "{texts:?}"
    );
}

async fn deliveries(api: &Api, status: DeliveryStatus, count: usize) -> Vec<Delivery> {
    let request = ListDeliveriesRequest { status: status.into(), ..Default::default() };
    until(async || api.list(request.clone()).await, |found| found.len() == count).await
}

#[tokio::test]
async fn a_long_answer_goes_on_where_it_was_refused_and_the_next_waits_for_it() {
    let slack = Slack::start(|arguments, before| match (arguments["channel"].as_str(), before) {
        (Some("D1"), 1) => Answers::RateLimited(1),
        (Some("D1"), 3) => Answers::Error("internal_error"),
        (Some("D2"), _) => Answers::Error("is_archived"),
        _ => Answers::Ok,
    })
    .await;
    // One retry is enough, as a 429 uses up none.
    let settings =
        json!({ "channels": { "chat": on(&slack, json!({})) }, "deliveries": { "retry_delays": ["10ms"] } });
    let stage = Stage::configured(Shape::Serve, &settings.to_string()).await;
    stage.agent(json!({})).await;
    tell(&stage.api, message("D1", "1.1", ANN, &listing())).await;
    tell(&stage.api, message("D1", "1.2", ANN, "short")).await;
    tell(&stage.api, message("D2", "1.3", BOB, "hi")).await;

    assert_eq!(slack.message("D1", 3).await.text(), "re: short");
    assert_listing(&slack.taken("chat.postMessage", "D1")[..3]);
    let calls = Vec::from_iter(slack.calls().into_iter().filter(|call| call.arguments["channel"] == "D1"));
    assert!(calls[2].at - calls[1].at >= Duration::from_secs(1));
    let failed = deliveries(&stage.api, Failed, 1).await.remove(0);
    assert_eq!(
        (failed.attempts, &*failed.receiver, &*failed.error),
        (1, "channel:chat", "Slack answered `is_archived`")
    );
}

#[tokio::test]
async fn copies_at_two_nodes_count_once_and_a_dead_schedulers_answer_is_finished_by_another() {
    let slack = Slack::start(|arguments, before| match arguments["channel"] == "D1" && before == 1 {
        true => Answers::Never,
        false => Answers::Ok,
    })
    .await;
    let settings =
        json!({ "channels": { "chat": on(&slack, json!({})) }, "deliveries": { "timeout": "2s" } });
    let stage = Stage::configured(Shape::Cluster, &settings.to_string()).await;
    stage.agent(json!({ "tools": ["ask_user"] })).await;
    let everywhere = async |event: Value| {
        let nodes = [&stage.api, &stage.other, &stage.api, &stage.other];
        futures::future::join_all(nodes.map(|api| tell(api, event.clone()))).await;
    };

    everywhere(message("D1", "1.1", ANN, &listing())).await;
    slack.called(2).await;
    stage.node(Role::Scheduler).kill().await;
    stage.add(Role::Scheduler).await;

    // While that lease runs out: copies of one reply answer one of two questions.
    let two = json!([["ask_user", { "question": "One?" }], ["ask_user", { "question": "Two?" }]]);
    everywhere(message("D2", "2.1", BOB, &two.to_string())).await;
    slack.message("D2", 1).await;
    everywhere(message("D2", "2.2", BOB, "left")).await;
    everywhere(message("D2", "2.3", BOB, "right")).await;
    let answer = slack.message("D2", 2).await.text();
    assert!(answer.contains("left") && answer.contains("right"), "{answer}");

    deliveries(&stage.api, Delivered, 4).await;
    assert_listing(&slack.taken("chat.postMessage", "D1"));
    assert_eq!(runs(&stage.api).await.len(), 2);
}
