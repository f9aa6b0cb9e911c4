use longrun_testkit::slack::press;

use super::*;

const CFO: &str = "UCFO";

#[tokio::test]
async fn a_button_obeys_approvers_is_audited_and_acts_once() {
    let slack = Slack::willing().await;
    let people = json!({ "allow": ["*"], "approvers": [ANN, BOB, CFO], "groups": { "finance": [ANN, CFO] } });
    let channels = json!({ "chat": on(&slack, people.clone()), "other": on(&slack, people) });
    let stage = Stage::configured(Shape::Serve, &json!({ "channels": channels }).to_string()).await;
    let api = &stage.api;
    let tools = json!([
        { "name": "bank.refund", "approval": "required", "approvers": ["group:finance"] },
        { "name": "bank.mirror", "approval": "required", "approvers": ["user"] },
    ]);
    stage.agent(json!({ "tools": tools })).await;
    let ask = async |channel: &str, calls: Value| {
        tell(api, message(channel, "1.1", ANN, &format!("@bot {calls}"))).await;
        slack.message(channel, 0).await
    };

    let asked = ask("C1", json!([["bank__refund", { "order": 7, "customer": "``` <!here>" }]])).await;
    assert_eq!(asked.buttons(), ["Approve", "Deny"]);
    assert_has(&asked.text(), r"\u0060\u0060\u0060 &lt;!here&gt;");
    let run = runs(api).await.remove(0);
    // The run's end user, though in the group; an approver outside it; and someone who may only talk.
    for (label, user) in [("Approve", ANN), ("Approve", BOB), ("Approve", "UEVE"), ("Deny", "UEVE")] {
        send(api, press(&asked, label, user)).await;
    }
    assert_eq!(asides(&slack, "C1"), ["You may not decide this request."; 4]);
    assert_eq!(post(api, "other", press(&asked, "Approve", CFO)).await.0, 200);
    api.requests(&run, 1).await;

    for label in ["Approve", "Approve", "Deny"] {
        send(api, press(&asked, label, CFO)).await;
    }
    assert_eq!(slack.message("C1", 1).await.text(), "refunded 7");
    let updates = slack.taken("chat.update", "C1");
    assert!(updates.len() == 1 && updates[0].buttons().is_empty() && updates[0].arguments["ts"] == asked.ts);
    assert_has(&updates[0].text(), "Approved by <@UCFO>");
    let audit = api.list(ListAuditEntriesRequest { target: run.id, ..Default::default() }).await;
    assert_eq!(
        Vec::from_iter(audit.iter().map(|entry| (&*entry.actor, &*entry.outcome))),
        [
            ("subject:chat:UCFO", "OK"),
            ("subject:chat:UBOB", "PERMISSION_DENIED"),
            ("subject:chat:UANN", "PERMISSION_DENIED"),
        ]
    );

    let own = ask("C2", json!([["bank__mirror", { "text": "mine" }]])).await;
    send(api, press(&own, "Approve", ANN)).await;
    assert_eq!(slack.message("C2", 1).await.text(), "mine");

    let unreadable = ask("C3", json!([["bank__mirror", { "text": "x".repeat(10_000) }]])).await;
    assert_eq!(unreadable.buttons(), ["Deny"]);
    send(api, press(&unreadable, "Deny", ANN)).await;
    assert_has(&slack.message("C3", 1).await.text(), "denied");
}

#[tokio::test]
async fn a_subagent_asks_in_its_parents_conversation_and_says_nothing_else_there() {
    let slack = Slack::willing().await;
    let channels = json!({ "chat": on(&slack, json!({ "approvers": [ANN, CFO] })) });
    let stage = Stage::configured(Shape::Serve, &json!({ "channels": channels }).to_string()).await;
    let api = &stage.api;
    stage.agent(json!({ "name": "b", "tools": [{ "name": "bank.refund", "approval": "required" }] })).await;
    stage.agent(json!({ "subagents": ["b"] })).await;
    let prompt = json!([["bank__refund", { "order": 7 }]]).to_string();
    let task = json!([["task", { "agent": "b", "prompt": prompt }]]);
    tell(api, message("C1", "1.1", ANN, &format!("@bot {task}"))).await;

    let asked = slack.message("C1", 0).await;
    assert_eq!(asked.arguments["thread_ts"], "1.1");
    // Ann is an approver, but the child's end user too.
    for user in [ANN, BOB, CFO] {
        send(api, press(&asked, "Approve", user)).await;
    }
    assert_eq!(asides(&slack, "C1"), ["You may not decide this request."; 2]);
    assert_eq!(slack.message("C1", 1).await.text(), "refunded 7");
    assert_eq!(api.list(ListDeliveriesRequest::default()).await.len(), 2);
}
