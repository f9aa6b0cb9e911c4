use super::*;

on_both!(the_deep_profile_plans_goes_round_until_its_goal_is_met_and_names_the_thread);

fn is_judge(request: &Asked) -> bool {
    request.instructions().starts_with("Judge")
}

fn verdict(met: bool, reason: &str) -> Reply {
    Reply::says(json!({ "met": met, "reason": reason }).to_string())
}

fn todos(status: &str) -> Reply {
    Reply::calls("write_todos", json!({ "todos": [{ "content": "Add sources", "status": status }] }))
}

async fn the_deep_profile_plans_goes_round_until_its_goal_is_met_and_names_the_thread(shape: Shape) {
    let script = |request: &Asked| match (request.user_texts().len(), request.step()) {
        _ if is_judge(request) => verdict(request.last_user_text().ends_with("with sources"), "No sources."),
        _ if request.instructions().starts_with("Write a title") => Reply::says("\"A report\"\n"),
        (1, 0) => todos("pending"),
        (1, _) => Reply::says("a draft"),
        (2, 0) => todos("completed"),
        _ => Reply::says("a report with sources"),
    };
    let blobs = tempfile::tempdir().unwrap();
    let settings = format!("blob_url: 'file://{}'", blobs.path().display());
    let stage = Stage::planned(shape, Plan::new(script).settings(&settings)).await;
    stage.agent(json!({ "profile": "deep" })).await;
    let (run, mut watch) = (*stage).start(say("t", "Write a report")).await;
    assert_eq!(watch.output().await, "a report with sources");
    assert_eq!(watch.screen.text(), "a drafta report with sources");
    assert_eq!(stage.api.get(&run).await.stop_reason(), StopReason::Completed);
    assert_eq!(stage.model.requests()[0].tools(), ["write_todos", "read_output"]);
    let note = stage.model.requests()[3].last_user_text().to_owned();
    ["No sources.", "- [pending] Add sources"].iter().for_each(|part| assert_has(&note, part));

    let state = stage.api.values("t").await;
    assert_eq!((&state["title"], &state["todos"][0]["status"]), (&json!("A report"), &json!("completed")));
    assert_eq!((&state["goal"]["status"], &state["goal"]["round"]), (&json!("met"), &json!(2)));
    stage.api.ask(say("t", "Again")).await;
    assert_eq!(asides(&stage.api, "t").await, ["judge", "judge", "title", "judge"]);
    stage.assert_rebuilt(0).await;
}

#[tokio::test]
async fn the_task_loop_stops_on_rounds_time_tokens_or_no_progress() {
    let stage = Stage::scripted(Shape::Serve, |request| match request.user_texts()[..] {
        _ if is_judge(request) => verdict(false, "Not yet."),
        ["stuck", ..] => Reply::says("the same"),
        _ => Reply::says(format!("draft {}", request.user_texts().len())),
    })
    .await;
    let cases = [
        ("go", json!({ "max_rounds": 4 }), "`max_rounds` in round 4", "draft 4"),
        ("go", json!({ "max_total_tokens": 50 }), "`max_total_tokens` in round 2", "draft 2"),
        ("go", json!({ "max_time": "1ms" }), "`max_time` in round 1", "draft 1"),
        ("stuck", json!({}), "`max_stalled_rounds` in round 3", "the same"),
    ];
    for (text, settings, limit, output) in cases {
        stage.agent(json!({ "plugins": { "task_loop": settings } })).await;
        let run = stage.api.run(say("", text)).await;
        assert_eq!(
            (run.status(), run.stop_reason(), &*run.output),
            (RunStatus::Succeeded, StopReason::GoalUnmet, output)
        );
        assert_has(&run.stop_detail, limit);
        assert_eq!(stage.api.values(&run.thread_id).await["goal"]["status"], "unmet");
    }
}

#[tokio::test]
async fn the_goal_may_be_set_on_the_thread_and_a_judge_that_talks_nonsense_does_not_lose_the_answer() {
    let stage = Stage::scripted(Shape::Serve, |request| {
        Reply::says(if is_judge(request) { "Lovely!" } else { "done" })
    })
    .await;
    stage.agent(json!({ "plugins": { "task_loop": { "model": "claude/judge" } } })).await;
    stage.api.call(CreateThreadRequest { thread_id: "t".into(), ..Default::default() }).await;
    stage.api.call(update("t", json!({ "goal": "All tests pass" }))).await;
    let run = stage.api.run(say("t", "go")).await;
    assert_eq!((run.stop_reason(), &*run.output), (StopReason::GoalUnmet, "done"));
    assert_has(&run.stop_detail, "Lovely!");
    assert_eq!(stage.last_request().model(), "judge");
    assert_has(stage.last_request().last_user_text(), "The goal:\nAll tests pass");
}

#[tokio::test]
async fn each_plugin_of_a_profile_can_be_tuned_or_switched_off() {
    let stage = Stage::scripted(Shape::Serve, |request| match (request.user_texts().len(), request.step()) {
        (1, 0) => todos("pending"),
        (2, 0) => todos("cancelled"),
        _ => Reply::says("done"),
    })
    .await;
    let plugins = json!({ "task_loop": { "judge": false }, "title": false, "large_output": false });
    stage.agent(json!({ "profile": "deep", "plugins": plugins })).await;
    assert_eq!(stage.api.ask(say("t", "go")).await, "done");
    assert_eq!((stage.sent().len(), stage.last_request().tools()), (4, vec!["write_todos"]));
    assert_has(stage.last_request().last_user_text(), "Some todos are unfinished");

    let refused = Stage::definition(json!({ "plugins": { "compaction": { "threshold": 2 } } }));
    stage.api.invalid(refused, "plugins.compaction.threshold").await;
}

#[tokio::test]
async fn a_title_that_cannot_be_had_is_the_start_of_the_request() {
    let stage = Stage::scripted(Shape::Serve, |request| match request.instructions() {
        "" => Reply::says("done"),
        _ => Reply::error(500, "down"),
    })
    .await;
    stage.agent(json!({ "plugins": { "title": true } })).await;
    assert_eq!(stage.api.ask(say("t", "Refund order 7\nplease")).await, "done");
    assert_eq!(stage.api.values("t").await["title"], "Refund order 7");
}
