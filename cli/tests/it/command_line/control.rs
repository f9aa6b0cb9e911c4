use longrun_testkit::model::{Gate, ModelServer, Reply};
use serde_json::json;

use super::home::Home;

/// The model makes these calls, and then answers with their results.
async fn calling(tools: &str, calls: Reply) -> (Home, ModelServer) {
    let (home, model) = Home::with_model(move |request| match request.step() {
        0 => calls.clone(),
        _ => Reply::says(request.results().join("|")),
    })
    .await;
    home.agent(&format!("tools: [{tools}]"));
    (home, model)
}

/// The model stops at the gate when asked `hold`, and otherwise answers with all that it was asked.
async fn holding() -> (Home, ModelServer, Gate) {
    let gate = Gate::new();
    let held = gate.clone();
    let (home, model) = Home::with_model(move |request| match request.last_user_text() {
        "hold" => Reply::says("held").gate(&held),
        _ => Reply::says(request.user_texts().join("|")),
    })
    .await;
    (home, model, gate)
}

#[tokio::test]
async fn a_run_that_needs_approval_exits_with_3_and_says_what_to_type() {
    let (home, model) =
        calling("{ name: echo, approval: required }", Reply::calls("echo", json!({"text": "a"}))).await;
    let waiting = home.run(&["run", "a.yaml", "hi"]).await.exits(3).says(r#"approval of: echo {"text":"a"}"#);
    let run = home.latest_run().await;
    assert_eq!(waiting.says(&format!("longrun runs approve {run} [")).stdout, "");
    home.run(&["runs", "wait", &run]).await.exits(3);
    home.run(&["runs", "watch", &run]).await.exits(3);
    home.run(&["runs", "get", &run]).await.exits(0).prints("longrun runs deny");

    home.run(&["runs", "approve", &run]).await.exits(0).says("longrun runs wait");
    assert_eq!(model.requests().len(), 1, "approving executes nothing");
    home.run(&["runs", "approve", &run]).await.exits(1);
    assert_eq!(home.run(&["runs", "wait", &run]).await.line(), "a");
}

#[tokio::test]
async fn each_of_several_requests_gets_its_own_answer() {
    let calls = Reply::calls("echo", json!({"text": "a"}))
        .call("echo", json!({"text": "b"}))
        .call("ask_user", json!({"question": "Which?"}))
        .call("locate", json!({}));
    let (home, _model) =
        calling("{ name: echo, approval: required }, ask_user, { name: locate, client: {} }", calls).await;
    let mut creator = home.start(&["run", "a.yaml", "hi", "--stay"]);
    creator.stderr.shows("Which?").await;
    let run = home.latest_run().await;
    home.run(&["runs", "requests"]).await.prints("question").prints("client_tool").prints(&run);
    let open = home.run(&["runs", "requests", &run, "--json"]).await.json();
    let id = |index: usize| open["requests"][index]["id"].as_str().unwrap();
    creator.stderr.shows(&format!("longrun runs answer {run} --request {} TEXT", id(2))).await;

    home.run(&["runs", "approve", &run]).await.exits(1);
    home.run(&["runs", "answer", &run, "-r", id(3), "no signal", "--error"]).await.exits(0);
    home.run(&["runs", "deny", &run, "-r", id(1), "--reason", "too dear"]).await.exits(0);
    home.run(&["runs", "answer", &run, "-r", id(2), "the red"]).await.exits(0);
    home.run(&["runs", "approve", &run, "-r", id(0), "--arguments", r#"{"text": 1}"#]).await.exits(1);
    home.run(&["runs", "approve", &run, "-r", id(0), "--arguments", r#"{"text": "edited"}"#]).await.exits(0);

    let answer = creator.end().await.line();
    let results: Vec<_> = answer.split('|').collect();
    for (result, expected) in results.iter().zip(["edited", "too dear", "the red", "no signal"]) {
        assert!(results.len() == 4 && result.contains(expected), "{answer}");
    }
}

#[tokio::test]
async fn an_embedded_run_sleeps_and_wakes_by_itself() {
    let (home, model) = calling("sleep", Reply::calls("sleep", json!({"seconds": 1}))).await;
    home.run(&["run", "a.yaml", "hi", "--thread", "t"]).await.exits(0);
    home.run(&["threads", "log", "t"]).await.prints("run_suspended");
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn cancel_keeps_the_work_or_rolls_it_back() {
    let (home, _model, gate) = holding().await;
    for (round, (flags, remembered)) in
        [(&[][..], "hold|next"), (&["--rollback"], "next")].into_iter().enumerate()
    {
        let thread = round.to_string();
        let creator = home.start(&["run", "a.yaml", "hold", "--thread", &thread]);
        gate.reached_by(round + 1).await;
        let run = home.latest_run().await;
        home.run(&[&["runs", "cancel", &run], flags].concat()).await.exits(0).prints("cancelled");
        creator.end().await.exits(4);
        home.run(&["runs", "wait", &run]).await.exits(4);
        let next = home.run(&["run", "a", "next", "--thread", &thread]).await.line();
        assert_eq!(next.replace("\n\n", "|"), remembered);
    }
    home.run(&["runs", "cancel", &home.latest_run().await]).await.exits(0).says("ended before");
}

#[tokio::test]
async fn each_busy_policy_does_what_it_says() {
    let (home, _model, gate) = holding().await;
    let (_server, home) = home.serve("serve").await;
    let hold = async |thread: &str, nth| {
        let run = home.run(&["run", "a.yaml", "hold", "--thread", thread, "--detach"]).await.line();
        gate.reached_by(nth).await;
        run
    };
    let next = |thread: &str, policy: &str| {
        home.start(&["run", "a", "next", "--thread", thread, "--on-busy", policy])
    };

    let first = hold("interrupted", 1).await;
    next("interrupted", "reject").end().await.exits(1);
    next("interrupted", "interrupt").end().await.exits(0).prints("hold");
    home.run(&["runs", "wait", &first]).await.exits(4).says("superseded");

    hold("rolled", 2).await;
    assert_eq!(next("rolled", "rollback").end().await.line(), "next");

    let first = hold("queued", 3).await;
    let mut second = next("queued", "enqueue");
    second.stderr.shows(&format!("Queued behind run {first}")).await;
    gate.open();
    assert_eq!(second.end().await.line(), "hold|next");
}

#[tokio::test]
async fn steering_is_read_before_a_follow_up() {
    let gate = Gate::new();
    let held = gate.clone();
    let (home, _model) = Home::with_model(move |request| match request.index {
        0 => Reply::calls("echo", json!({"text": "x"})).gate(&held),
        _ => Reply::says(request.user_texts().join("|")),
    })
    .await;
    let creator = home.start(&["run", "a.yaml", "hold"]);
    gate.reached().await;
    let run = home.latest_run().await;
    home.run(&["runs", "steer", &run, "afterwards", "--follow-up"]).await.exits(0);
    assert_eq!(home.run(&["runs", "steer", &run, "now", "--json"]).await.line(), "{}");
    gate.open();
    assert_eq!(creator.end().await.line(), "hold|now|afterwards");
    home.run(&["runs", "steer", &run, "too late"]).await.exits(1);
}

#[tokio::test]
async fn a_client_that_dies_cancels_its_run_only_if_it_asked_to() {
    let (home, _model, gate) = holding().await;
    let (_server, home) = home.serve("serve").await;
    let mut runs = Vec::new();
    for flag in ["--stay", "--cancel-on-disconnect"] {
        let creator = home.start(&["run", "a.yaml", "hold", flag]);
        gate.reached_by(runs.len() + 1).await;
        runs.push(home.latest_run().await);
        creator.kill().await;
    }
    home.run(&["runs", "wait", &runs[1]]).await.exits(4).says("disconnected");
    gate.open();
    assert_eq!(home.run(&["runs", "wait", &runs[0]]).await.line(), "held");
}

#[tokio::test]
async fn regenerate_and_edit_go_back_to_the_run_that_they_name() {
    let (home, _model) = Home::with_model(|request| match request.index {
        4 => Reply::error(400, "no"),
        index => {
            Reply::says(format!("{} {} #{index}", request.instructions(), request.user_texts().join("|")))
        }
    })
    .await;
    home.agent("instructions: '{{ context.k }}'");
    let ask =
        async |text| home.run(&["run", "a.yaml", text, "--thread", "t", "--context", r#"{"k": "v"}"#]).await;
    ask("one").await.exits(0);
    ask("two").await.exits(0);
    let second = home.latest_run().await;
    assert_eq!(home.run(&["runs", "regenerate", &second]).await.line(), "v one|two #2");
    home.run(&["runs", "edit", &home.latest_run().await, "x"]).await.exits(1).says("no input of its own");
    assert_eq!(home.run(&["runs", "edit", &second, "deux"]).await.line(), "v one|deux #3");
    ask("three").await.exits(1);
    assert_eq!(
        home.run(&["runs", "regenerate", &home.latest_run().await]).await.line(),
        "v one|deux|three #5"
    );
}

#[tokio::test]
async fn a_regenerated_run_keeps_its_queue_and_priority() {
    let (home, _model) = Home::with_parrot().await;
    home.words("run a.yaml hi --queue gpu --priority 7").await.exits(0);
    let again = home.run(&["runs", "regenerate", &home.latest_run().await, "--json"]).await.exits(0).json();
    assert!(again["queue"] == "gpu" && again["priority"] == 7, "{again}");
}
