use longrun_testkit::{
    model::{Gate, Request},
    node::Role,
    proxy::Proxy,
};

use super::*;

on_both!(a_success_is_followed_by_one_extraction_which_outlives_its_worker);

const LEASE: &str = "worker: { lease: 3s, heartbeat: 200ms }";
const AGENT: &str =
    "instructions: Be brief.\ntools: [echo]\nplugins: { memory: { extract: true, recall: 0 } }";

fn is_extraction(request: &Request) -> bool {
    request.instructions().contains("long-term memory")
}

/// As an extractor, it keeps the user's last words in the place of any item that it is shown, and then waits at the gate.
fn script(gate: &Gate) -> impl Fn(&Request) -> Reply + use<> {
    let gate = gate.clone();
    move |request| match (is_extraction(request), request.last_user_text()) {
        (false, "fail") => Reply::error(400, "no"),
        (false, "stall") => Reply::says("so far").stall(),
        (false, _) => obey(request),
        (true, _) if request.step() > 0 => Reply::new().gate(&gate).text("Updated."),
        (true, conversation) => {
            let said: Vec<Value> = serde_json::from_str(conversation).unwrap();
            let text = said.iter().rev().find_map(|line| line["user"].as_str()).unwrap();
            let shown =
                request.user_texts()[0].lines().nth(1).map(|it| serde_json::from_str::<Value>(it).unwrap());
            match (text, shown.map_or(json!(""), |item| item["key"].clone())) {
                ("Forget that", key) => Reply::calls("forget", json!({ "key": key })),
                (_, key) => Reply::calls("remember", json!({ "text": text, "key": key })),
            }
        }
    }
}

async fn extractions(api: &Api) -> Vec<Run> {
    api.list(ListRunsRequest::default()).await.into_iter().filter(|run| run.extraction).collect()
}

/// The only one of a run that has ended.
async fn extraction_of(api: &Api, run: &Run) -> Run {
    let children = api.list(ListRunsRequest { parent_run_id: run.id.clone(), ..Default::default() }).await;
    let [only] = children.try_into().unwrap();
    assert!(only.extraction);
    only
}

async fn a_success_is_followed_by_one_extraction_which_outlives_its_worker(shape: Shape) {
    let gate = Gate::new();
    let stage = Stage::planned(shape, Plan::new(script(&gate)).settings(LEASE)).await;
    let api = &stage.api;
    stage.yaml(AGENT).await;
    let first = api.run(by("ann", say("t", "I live in Oslo"))).await;
    assert_eq!(first.output, "re: I live in Oslo");
    gate.reached().await;
    // The thread goes on while its extraction is held, and the next extraction waits its turn.
    let second = api.run(by("ann", say("t", "Now in Bergen"))).await;
    let (one, two) = (extraction_of(api, &first).await, extraction_of(api, &second).await);
    assert_eq!((one.status(), two.status(), &*one.user), (RunStatus::Running, RunStatus::Queued, "ann"));
    assert_eq!(facts(api, "ann").await, ["I live in Oslo"]);

    stage.restart(&stage.node(Role::Worker)).await;
    gate.open();
    let api = &Api::of(&stage.node(Role::Api));
    assert_eq!([api.output(&one).await, api.output(&two).await], ["Updated."; 2]);
    assert_eq!(facts(api, "ann").await, ["Now in Bergen"]);
    assert_eq!(
        api.texts("t").await,
        ["I live in Oslo", "re: I live in Oslo", "Now in Bergen", "re: Now in Bergen"]
    );
    let read =
        r#"[{"assistant":"re: I live in Oslo"},{"user":"Now in Bergen"},{"assistant":"re: Now in Bergen"}]"#;
    assert_eq!(stage.last_request().last_user_text(), read);
    assert_eq!(stage.last_request().tools(), ["remember", "search_memory", "forget"]);
    let usage = api.list(ListUsageRequest { user: "ann".into(), ..Default::default() }).await;
    assert_eq!(usage[0].calls, 2 + 2 * 2);
    assert_eq!(api.bodies(&two.thread_id).await, stage.sent()[stage.sent().len() - 2..]);

    api.stops(by("ann", say("", "fail")), StopReason::ModelRejected).await;
    for rollback in [false, true] {
        let run = api.until_speaking(by("ann", say("", "stall"))).await;
        api.cancel(&run, rollback).await;
        assert_eq!(api.wait(&run).await.status(), RunStatus::Cancelled);
    }
    assert_eq!(extractions(api).await.len(), 2);

    // A regeneration has no input of its own.
    let checkpoint = api.checkpoint("t", &first, CheckpointKind::BeforeReply).await;
    let again = api.run(by("ann", regenerate("t", checkpoint))).await;
    api.output(&extraction_of(api, &again).await).await;
    assert_eq!(facts(api, "ann").await, ["I live in Oslo"]);

    // What was read of a thread goes with it. What was remembered stays.
    let threads =
        async || api.list(ListThreadsRequest { with_children: true, ..Default::default() }).await.len();
    let before = threads().await;
    api.call(DeleteThreadRequest { thread_id: "t".into() }).await;
    assert_eq!((before - threads().await, facts(api, "ann").await.len()), (4, 1));
    let last = api.run(by("ann", say("", "Forget that"))).await;
    api.output(&extraction_of(api, &last).await).await;
    assert_eq!(facts(api, "ann").await, [""; 0]);

    // An erasure meets one that is under way, or has just ended.
    api.ask(by("ann", say("", "I play the oboe"))).await;
    api.call(EraseUserRequest { user: "ann".into() }).await;
    assert_eq!((threads().await, facts(api, "ann").await.len()), (0, 0));
}

#[tokio::test]
async fn an_extraction_is_shown_what_matches_the_users_words_however_long_the_reply_before() {
    let gate = Gate::new();
    gate.open();
    let stage = Stage::scripted(Shape::Serve, script(&gate)).await;
    let api = &stage.api;
    api.call(fact("ann", "hobby", "Keeps bees")).await;
    for number in 0..20 {
        api.call(fact("ann", &format!("a{number}"), "Is newer")).await;
    }
    stage.agent(json!({})).await;
    api.ask(by("ann", say("t", String::from_iter((0..300).map(|n| format!("w{n} ")))))).await;
    stage.yaml(AGENT).await;
    let run = api.run(by("ann", say("t", "My bees are gone"))).await;
    api.output(&extraction_of(api, &run).await).await;
    assert_has(stage.last_request().user_texts()[0], "Keeps bees");
}

#[tokio::test]
async fn a_worker_that_dies_around_the_end_of_a_run_neither_loses_nor_doubles_its_extraction() {
    let gate = Gate::new();
    gate.open();
    let stage = Stage::planned(Shape::Cluster, Plan::new(script(&gate)).settings(LEASE)).await;
    let api = &stage.api;
    stage.yaml(AGENT).await;
    stage.node(Role::Worker).terminate().await.unwrap();
    let (proxy, url) = Proxy::for_url(&stage.database_url).await.unwrap();
    let worker = stage.adopt(stage.launch(Role::Worker).env("LONGRUN_DATABASE_URL", url)).await;

    // Only the ending that admits an extraction sends these words. It is cut off there, and its worker killed.
    let cut = proxy.drop_reply_to("Update the memory from run");
    let run = api.start(by("ann", say("t", "I keep bees"))).await;
    assert!(within(cut.happened()).await);
    worker.kill().await;
    stage.add(Role::Worker).await;
    assert_eq!(api.output(&run).await, "re: I keep bees");
    api.output(&extraction_of(api, &run).await).await;
    assert_eq!((extractions(api).await.len(), facts(api, "ann").await), (1, vec!["I keep bees".to_owned()]));
}
