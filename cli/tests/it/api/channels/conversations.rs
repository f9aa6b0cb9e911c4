use super::*;

#[tokio::test]
async fn a_conversation_is_a_thread_and_each_message_counts_once() {
    let slack = Slack::willing().await;
    let settings = json!({ "channels": { "chat": on(&slack, json!({})) } });
    let stage = Stage::configured(Shape::Serve, &settings.to_string()).await;
    let api = &stage.api;
    stage.agent(json!({ "tools": ["ask_user"] })).await;

    // A mention comes as two events, and Slack may send either again.
    let mention = message("C1", "1.1", ANN, "@bot is 1 < 2 & <!channel> **true**?");
    for event in [app_mention(mention.clone()), mention.clone(), mention] {
        tell(api, event).await;
    }
    let answer = slack.message("C1", 0).await;
    assert_eq!(answer.text(), "re: is 1 &lt; 2 &amp; &lt;!channel&gt; *true*?");
    assert_eq!(answer.arguments["thread_ts"], "1.1");
    assert_eq!(api.texts("chat:C1:1.1").await[0], "is 1 < 2 & <!channel> **true**?");

    let in_thread =
        |ts: &str, user: &str, text: &str| with(message("C1", ts, user, text), "thread_ts", "1.1");
    for ignored in [
        in_thread("1.2", BOT, "its own answer"),
        with(in_thread("1.3", ANN, "another app"), "bot_id", "B2"),
        with(in_thread("1.4", ANN, "an edit"), "subtype", "message_changed"),
        in_thread("1.5", "UEVE", "a stranger's remark"),
        message("C1", "1.6", ANN, "no mention"),
        with(message("C1", "1.7", ANN, "another thread"), "thread_ts", "1.6"),
        json!({ "type": "user_change", "user": { "id": ANN } }),
    ] {
        tell(api, ignored).await;
    }
    tell(api, in_thread("1.8", BOB, "me too")).await;
    assert_eq!(slack.message("C1", 1).await.text(), "re: me too");
    let all = runs(api).await;
    assert_eq!(Vec::from_iter(all.iter().map(|run| &*run.user)), ["chat:UBOB", "chat:UANN"]);
    assert_eq!(api.thread("chat:C1:1.1").await.user, "");

    // Only the asker's reply is the answer, and its copy is neither an answer nor a new message.
    let ask = json!([["ask_user", { "question": "Which?", "options": ["red", "blue"] }]]);
    tell(api, in_thread("2.1", ANN, &ask.to_string())).await;
    assert_has(&slack.message("C1", 2).await.text(), "Which?\n• red\n• blue");
    tell(api, in_thread("2.2", BOB, "red")).await;
    assert_has(&asides(&slack, "C1").concat(), "once its open request is settled");
    tell(api, in_thread("2.3", ANN, "blue")).await;
    assert_has(&slack.message("C1", 3).await.text(), "blue");
    assert_eq!(slack.message("C1", 4).await.text(), "re: red");
    tell(api, in_thread("2.3", ANN, "blue")).await;
    assert_eq!(runs(api).await.len(), 4);

    // A direct conversation is its sender's, and a message waits for the one before.
    tell(api, message("D1", "3.1", ANN, HOLD)).await;
    let next = message("D1", "3.2", ANN, "@bot next");
    tell(api, app_mention(next.clone())).await;
    tell(api, next).await;
    stage.speech.open();
    let (first, second) = (slack.message("D1", 0).await, slack.message("D1", 1).await);
    assert_eq!([first.text(), second.text()], ["so far, and the rest", "re: next"]);
    assert!([first, second].iter().all(|answer| answer.arguments.get("thread_ts").is_none()));
    assert_eq!(api.thread("chat:D1").await.user, "chat:UANN");

    stage.agent(json!({ "tools": ["bank.nothing"] })).await;
    tell(api, message("D1", "3.3", ANN, "fail")).await;
    let failure = slack.message("D1", 2).await.text();
    assert!(failure.contains(&runs(api).await[0].id) && !failure.contains("bank"), "{failure}");
    assert!(slack.calls().iter().all(|call| call.answer == slack::Answer::Ok), "{:?}", slack.calls());
}

#[tokio::test]
async fn a_follow_up_and_a_retry_are_answered_where_the_message_was() {
    let slack = Slack::willing().await;
    let settings = json!({ "channels": { "chat": on(&slack, json!({ "allow": ["*"] })) } });
    let stage = Stage::configured(Shape::Serve, &settings.to_string()).await;
    let api = &stage.api;
    stage.agent(json!({ "tools": ["schedule_follow_up"] })).await;
    let later = json!([["schedule_follow_up", { "prompt": "look again", "after": "1s" }]]);
    tell(api, message("C1", "1.1", ANN, &format!("@bot {later}"))).await;
    tell(api, with(message("C1", "1.2", "USLACKBOT", "a reminder"), "thread_ts", "1.1")).await;

    tell(api, message("D1", "2.1", BOB, HOLD)).await;
    let held = runs(api).await.into_iter().find(|run| run.thread_id == "chat:D1").unwrap();
    api.call(CancelRunRequest { run_id: held.id.clone(), rollback: false }).await;
    assert_has(&slack.message("D1", 0).await.text(), "was stopped");
    stage.speech.open();
    api.call(RetryRunRequest { run_id: held.id, ..Default::default() }).await;
    assert_has(&slack.message("D1", 1).await.text(), "and the rest");

    assert_has(&slack.message("C1", 0).await.text(), "is scheduled");
    let again = slack.message("C1", 1).await;
    assert_eq!((&*again.text(), &again.arguments["thread_ts"]), ("re: look again", &json!("1.1")));
}

#[tokio::test]
async fn only_a_fresh_signature_gets_in_and_a_refusal_is_told_once() {
    let slack = Slack::willing().await;
    let channels = json!({ "chat": on(&slack, json!({ "tenant": "tight" })) });
    let settings = json!({ "channels": channels, "tenants": { "tight": { "runs_per_minute": 1 } } });
    let stage = Stage::configured(Shape::Serve, &settings.to_string()).await;
    let api = &stage.api.with("longrun-tenant", "tight");

    let handshake = json!({ "type": "url_verification", "challenge": "abc" }).to_string();
    let signed = |body: &str| slack::sign(slack::SIGNING_SECRET, 0, body.to_owned());
    assert_eq!(post(api, "chat", signed(&handshake)).await, (200, json!({ "challenge": "abc" })));
    let good = slack::event(message("D1", "1.1", ANN, "hi"));
    for (bad, status) in [
        (slack::sign("another secret", 0, good.body.clone()), 401),
        (slack::sign(slack::SIGNING_SECRET, 400, good.body.clone()), 401),
        (Signed { body: good.body.replace(ANN, BOB), ..good.clone() }, 401),
        (Signed { headers: Vec::new(), ..good.clone() }, 401),
        (signed("{"), 400),
        (signed(&" ".repeat(1024 * 1024 + 1)), 413),
    ] {
        assert_eq!(post(api, "chat", bad).await.0, status);
    }
    assert_eq!(post(api, "other", good).await.0, 404);
    assert!(slack.calls().is_empty());

    let twice = async |ts: &str, user: &str, text: &str| {
        tell(api, message("D1", ts, user, text)).await;
        tell(api, message("D1", ts, user, text)).await;
    };
    twice("2.1", "UEVE", "hi").await;
    twice("2.2", ANN, "").await;
    twice("2.3", ANN, "there is no agent yet").await;
    api.call(Stage::definition(json!({}))).await;
    twice("2.4", ANN, "taken").await;
    twice("2.5", ANN, "over the rate").await;
    let told = asides(&slack, "D1");
    assert_eq!(told.len(), 4, "{told:?}");
    for (text, part) in told.iter().zip(["not among those", "only text", "operator's log", "too much to do"])
    {
        assert_has(text, part);
    }
    assert_eq!(slack.message("D1", 0).await.text(), "re: taken");
    assert_eq!((runs(api).await.len(), runs(&stage.api).await.len()), (1, 0));

    // A service needs no key where everyone else does.
    stage.api.call(CreateKeyRequest { name: "first".into(), ..Default::default() }).await;
    assert_eq!(post(api, "chat", signed(&handshake)).await.0, 200);
}
