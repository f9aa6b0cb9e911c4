use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use longrun_testkit::node::Role::Worker;

use super::*;

on_both!(other_calls_are_denied_for_the_rest_of_the_run_and_its_retries);

const DENIED: &str = "The call was denied by skills";

fn allowing(name: &str, tools: &str) -> ApplySkillsRequest {
    skill(name, &format!("description: Careful.\nallowed-tools: {tools}"), "Take care.")
}

fn denials(results: &[String]) -> Vec<bool> {
    results.iter().map(|result| result.contains(DENIED)).collect()
}

async fn other_calls_are_denied_for_the_rest_of_the_run_and_its_retries(shape: Shape) {
    let is_broken = Arc::new(AtomicBool::new(true));
    let seen = Arc::clone(&is_broken);
    let stage = Stage::scripted(shape, move |request| follow(request, seen.load(Ordering::SeqCst))).await;
    let api = &stage.api;
    api.call(allowing("careful", "echo AskUserQuestion mcp__bank__mirror calculate")).await;
    api.call(allowing("wide", "mcp__bank")).await;
    api.call(skill("free", "description: Restricts nothing.", "")).await;
    let tools = json!(["echo", "ask_user", "bank.*", { "name": "bank.mirror", "approval": "required" }]);
    stage.agent(json!({ "skills": ["*"], "tools": tools })).await;
    let (refund, echo) = (json!(["bank__refund", { "order": 1 }]), json!(["echo", { "text": "x" }]));

    // In the same reply, even before the load; and no other skill lifts it.
    let steps = json!([[refund, load("careful"), echo], [load("free"), load("wide")], [refund, echo]]);
    let results = api.take_steps(call("t", steps)).await;
    assert_eq!(denials(&results), [true, false, false, false, false, true, true], "{results:?}");
    assert_has(&results[0], "the skill `careful` allows only echo, AskUserQuestion");
    assert_eq!(denials(&api.take_steps(say("", format!("/careful {}", json!([[refund]])))).await), [true]);

    // It grants no tool and waives no approval.
    let calls = json!([["calculate", { "expression": "1" }], ["bank__mirror", { "text": "seen" }]]);
    let run = api.until_asking(call("", json!([[load("careful")], calls, [refund]]))).await;
    assert_eq!(run.requests[0].kind(), RequestKind::Approval);
    if shape == Shape::Cluster {
        stage.restart(&stage.node(Worker)).await;
    }
    api.call(approve(&run.requests[0])).await;
    let results = api.results(&run).await;
    assert_has(&results[1], "There is no tool");
    assert_eq!((&*results[2], results[3].contains(DENIED)), ("seen", true));

    let failed = api.run(call("", json!([[load("careful")], "bank__refund"]))).await;
    assert_eq!(failed.status(), RunStatus::Failed);
    is_broken.store(false, Ordering::SeqCst);
    api.call(allowing("careful", "mcp__bank__refund")).await;
    let retried = api.call(RetryRunRequest { run_id: failed.id, ..Default::default() }).await.run.unwrap();
    assert_eq!(denials(&api.results(&retried).await), [false, true]);
    assert!(stage.bank.calls().iter().all(|call| call.arguments.get("order").is_none()));

    assert_eq!(api.take_steps(call("t", json!([[refund, echo]]))).await, ["refunded 1", "x"]);
}

#[tokio::test]
async fn a_skill_that_a_stopped_run_asked_for_holds_for_its_retry_and_not_for_the_next_run() {
    let stalls = Arc::new(AtomicBool::new(false));
    let seen = Arc::clone(&stalls);
    let script = move |request: &model::Request| match seen.swap(false, Ordering::SeqCst) {
        true => Reply::says("so far").stall(),
        false => follow(request, false),
    };
    let stage = Stage::scripted(Shape::Serve, script).await;
    let (api, steps) = (&stage.api, json!([[["echo", { "text": "x" }]]]));
    api.call(allowing("careful", "Read")).await;
    stage.agent(json!({ "skills": ["careful"], "tools": ["echo"] })).await;
    let stopped = async |thread| {
        stalls.store(true, Ordering::SeqCst);
        let run = api.until_speaking(say(thread, format!("/careful {steps}"))).await;
        api.cancel(&run, false).await;
        api.wait(&run).await
    };

    stopped("t").await;
    let next = api.start(call("t", steps.clone())).await;
    assert_eq!(api.results(&next).await, ["x"]);
    let checkpoint = api.checkpoint("t", &next, CheckpointKind::BeforeReply).await;
    assert_eq!(api.take_steps(regenerate("t", checkpoint)).await, ["x"]);
    assert_eq!(stage.sent().last().unwrap().matches("Take care.").count(), 1);

    let run_id = stopped("again").await.id;
    let retried = api.call(RetryRunRequest { run_id, ..Default::default() }).await.run.unwrap();
    assert_eq!(denials(&api.results(&retried).await), [true]);
    let checkpoint = api.checkpoint("again", &retried, CheckpointKind::BeforeReply).await;
    assert_eq!(denials(&api.take_steps(regenerate("again", checkpoint)).await), [true]);
}

#[tokio::test]
async fn a_worker_that_is_killed_in_a_call_leaves_the_restriction_in_force() {
    let plan =
        Plan::new(|request| follow(request, false)).settings("worker: { lease: 3s, heartbeat: 200ms }");
    let stage = Stage::planned(Shape::Cluster, plan).await;
    stage.api.call(allowing("careful", "bank.audit")).await;
    stage.agent(json!({ "skills": ["careful"], "tools": ["bank.*"] })).await;
    let steps = json!([[load("careful"), ["bank__audit", {}]], [["bank__refund", { "order": 1 }]]]);
    let run = stage.api.start(call("", steps)).await;
    stage.bank.call(1).await;
    let worker = stage.node(Worker);
    worker.kill().await;
    stage.teller.open();
    stage.restart(&worker).await;
    let results = stage.api.results(&run).await;
    assert_eq!((&*results[1], denials(&results)), ("audited", vec![false, false, true]));
    stage.assert_rebuilt(0).await;
}

/// Client tools stand in for the real ones: a call that is let through becomes a request, and runs nowhere.
#[tokio::test]
async fn a_pattern_covers_only_what_it_names() {
    let stage = following(Shape::Serve).await;
    let rules = "Bash(git:*), Bash(python scripts/*) Bash(jq *) Bash(make*) Bash(npm ci && npm test) \
        Read(docs/**) Write(*.md) Edit WebFetch(domain:example.com) Glob(src)";
    stage.api.call(allowing("narrow", rules)).await;
    let commands = [
        ("git", true),
        ("git  status\t-s", true),
        ("git log 2>&1 | jq '.a | .b > $x' && git diff;\ngit show", true),
        ("git commit -m \"a; b (c) # \\\" d\" \\\n --amend", true),
        ("python scripts/fill.py a\\;b", true),
        ("npm ci && npm test", true),
        ("makefile", true),
        ("", false),
        ("gitk", false),
        ("npm ci", false),
        ("git status; touch x", false),
        ("git status && touch x", false),
        ("git status || touch x", false),
        ("git status | tee x", false),
        ("git status & touch x", false),
        ("git status\ntouch x", false),
        ("git $(touch x)", false),
        ("git \"$(touch x)\"", false),
        ("git `touch x`", false),
        ("git <(touch x)", false),
        ("git log > x", false),
        ("git log &> x", false),
        ("git log 2>&1x", false),
        ("git apply < x", false),
        ("git log #'\ntouch x\n#'", false),
        ("git $'\\'' ; touch x ; #'", false),
        ("git \\\\; touch x", false),
        ("git 'a\\'; touch x; git '", false),
        ("git \\\" ; touch x ; git \\\"", false),
        ("PAGER=touch git log", false),
        ("make=1 touch x", false),
        ("python scripts/.''./x.py", false),
        ("python scripts/{..,}/x.py", false),
        ("python scripts/.?/x.py", false),
        ("python scripts/.*/x.py", false),
        ("python scripts/.[.]/x.py", false),
        ("python scripts/a.py '{1}' ./*.csv .hidden", true),
    ];
    let others = [
        ("read_file", "path", "docs/a/b.md", true),
        ("read_file", "path", "/workspace/docs/b.md", true),
        ("read_file", "path", "docs/../key", false),
        ("read_file", "path", "/uploads/docs/b.md", false),
        ("write_file", "path", "a/b.md", true),
        ("write_file", "path", "a.md/b.sh", false),
        ("edit_file", "path", "any", true),
        ("glob", "path", "src", false),
        ("grep", "path", "docs/a", false),
        ("web_fetch", "url", "https://EXAMPLE.com/a", true),
        ("web_fetch", "url", "https://example.com@other.example/", false),
        ("web_fetch", "url", "https://example.com.other.example/", false),
    ];
    let cases = commands.map(|(command, is_allowed)| ("bash", "command", command, is_allowed));
    let cases: Vec<_> = cases.into_iter().chain(others).collect();
    let names = ["bash", "read_file", "write_file", "edit_file", "glob", "grep", "web_fetch"];
    let tools = names.map(|name| json!({ "name": name, "client": { "parameters": { "type": "object" } } }));
    stage.agent(json!({ "skills": ["narrow"], "tools": tools })).await;

    let calls: Vec<_> = cases.iter().map(|(tool, key, value, _)| json!([tool, { *key: value }])).collect();
    let run = stage.api.until_asking(call("", json!([[load("narrow")], calls]))).await;
    for request in &run.requests {
        stage.api.call(reply(request, "made")).await;
    }
    let results = stage.api.results(&run).await;
    assert_eq!(results.len(), cases.len() + 1);
    for ((_, _, value, is_allowed), result) in cases.iter().zip(&results[1..]) {
        assert!(if *is_allowed { result == "made" } else { result.contains(DENIED) }, "{value:?}: {result}");
    }
}
