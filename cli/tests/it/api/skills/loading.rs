use super::*;

on_both!(
    a_skill_is_listed_and_then_loaded_by_the_model_or_the_user,
    a_run_keeps_the_versions_that_admitted_it
);

async fn a_skill_is_listed_and_then_loaded_by_the_model_or_the_user(shape: Shape) {
    let stage = following(shape).await;
    let (api, long) = (&stage.api, "Fill each field. ".repeat(200));
    let mut forms = skill("forms", "description: Fills {{ forms }}.", &long);
    forms.files.extend([file("notes/long.md", "é".repeat(20_000)), file("logo.png", *b"\x89PNG\0")]);
    api.call(forms).await;
    api.call(skill("unlisted", "description: Another agent's.", "Hidden.")).await;
    let plugins = json!({ "large_output": { "max_bytes": 1024 } });
    let plugins = if shape == Shape::Serve { plugins } else { json!({}) };
    stage.agent(json!({ "instructions": "Help.", "skills": ["forms"], "plugins": plugins })).await;

    let read =
        |file: &str, offset: u32| json!(["load_skill", { "name": "forms", "file": file, "offset": offset }]);
    let reads = [("./notes/long.md", 0), ("notes/long.md", 32768), ("logo.png", 0), ("../x", 0)];
    let steps = json!([[load("forms"), load("unlisted")], reads.map(|(file, offset)| read(file, offset))]);
    let results = api.take_steps(call("t", steps)).await;
    let first = stage.model.request(0).await;
    assert!(first.instructions().starts_with("Help.\n\n"));
    assert!(first.instructions().ends_with("\n- forms: Fills {{ forms }}."), "{}", first.instructions());
    assert!(!stage.sent()[0].contains("Fill each") && !stage.sent()[0].contains("Another agent"));
    assert_has(&results[0], long.trim_end());
    assert!(results[0].ends_with("logo.png, notes/long.md"), "it has no shell: {}", results[0]);
    assert_has(&results[1], "its arguments are invalid");
    assert_has(&results[2], "the next are at offset 32768");
    assert_eq!(results[2].matches('é').count() + results[3].chars().count(), 20_000);
    assert_has(&results[4], "is not text");
    assert_has(&results[5], "has no file");
    let loaded = json!([{ "name": "forms", "version": 1, "path": "/skills/forms", "description": "Fills {{ forms }}." }]);
    assert_eq!(api.values("t").await["skill_context"], loaded);

    for (text, loads) in
        [("/forms for Ann", 1), ("/Forms", 1), ("/formsx", 0), ("/unlisted", 0), ("see /forms", 0)]
    {
        api.ask(say("", text)).await;
        let request = stage.last_request();
        assert_eq!((request.user_texts()[0], request.user_texts().len()), (text, 1 + loads));
        assert_eq!(request.last_user_text().contains("Fill each"), loads == 1, "{text}");
    }

    // Steering loads one too, and only once however many steps follow.
    stage
        .agent(json!({ "skills": ["*"], "tools": ["ask_user", "echo", { "name": "bash", "client": {} }] }))
        .await;
    let run = api.until_asking(call("s", json!([[["ask_user", { "question": "?" }]]]))).await;
    api.call(steer(&run, &format!("/unlisted {}", json!([[["echo", { "text": "on" }]]])))).await;
    api.call(reply(&run.requests[0], "yes")).await;
    assert_eq!(api.results(&run).await, ["on"]);
    assert_eq!(stage.sent().last().unwrap().matches("Hidden.").count(), 1);
    assert_has(stage.last_request().last_user_text(), "Its folder is /skills/unlisted");
    assert_eq!(api.values("s").await["skill_context"][0]["name"], "unlisted");

    let graph = "
graph:
  nodes: { plain: { kind: model }, able: { kind: agent, skills: [forms] } }
  edges: [{ from: start, to: plain }, { from: plain, to: able }]";
    stage.yaml(graph).await;
    api.ask(say("", "/forms")).await;
    let [.., plain, able] = &stage.sent()[..] else { panic!() };
    assert!(!plain.contains("Fills") && able.contains("Fill each"), "{able}");
    stage.assert_rebuilt(0).await;
}

async fn a_run_keeps_the_versions_that_admitted_it(shape: Shape) {
    let stage = following(shape).await;
    let (api, version) = (&stage.api, |body: &str| skill("guide", "description: Guides.", body));
    stage.agent(json!({ "name": "b", "skills": ["guide"] })).await;
    stage.agent(json!({ "tools": ["ask_user"], "subagents": ["b"] })).await;
    assert_has(&api.invalid(say("", "hi"), "agent").await, "`b` has the skill `guide`, which is not applied");
    assert_has(
        &api.invalid(Stage::definition(json!({ "skills": ["a", "a@1"] })), "skills[1]").await,
        "twice",
    );
    api.call(version("First.")).await;

    let task = json!(["task", { "agent": "b", "prompt": json!([[load("guide")]]).to_string() }]);
    let run = api.until_asking(call("", json!([[["ask_user", { "question": "?" }]], [task]]))).await;
    stage.other.call(version("Second.")).await;
    assert_has(&api.take_steps(call("", json!([[task]]))).await[0], "Second.");
    api.create(Schedule { run: Some(call("", json!([[task]]))), ..schedule("s", every(HOUR), "") }).await;
    assert_has(&api.results(&api.run_of(&api.trigger("s").await).await).await[0], "Second.");

    stage.agent(json!({ "skills": ["*", "guide@1"] })).await;
    assert_has(&api.take_steps(call("", json!([[load("guide")]]))).await[0], "First.");
    let rival = api.with("longrun-tenant", "rival");
    rival.call(Stage::definition(json!({ "skills": ["*"] }))).await;
    rival.ask(say("", "/guide")).await;
    assert!(!stage.sent().last().unwrap().contains("skill"));

    api.call(DeleteSkillRequest { name: "guide".into() }).await;
    api.invalid(say("", "hi"), "agent").await;
    api.call(reply(&run.requests[0], "yes")).await;
    assert_has(&api.results(&run).await[1], "First.");
}
