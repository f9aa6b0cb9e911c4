use longrun_testkit::model::{Gate, Reply};
use serde_json::json;

use super::{home::Home, process::Signal};

#[tokio::test]
async fn memory_is_kept_searched_and_extracted_with_no_server() {
    let (home, model) =
        Home::with_model(|request| match (request.instructions().is_empty(), request.step()) {
            (false, 0) => Reply::calls("remember", json!({ "text": "Keeps bees" })),
            _ => Reply::says("Noted."),
        })
        .await;
    home.run(&["memory", "put", "notes/home", "pet", "Has a \u{1b}[2J cat", "--user", "ann"]).await.exits(0);
    home.words(r#"memory put ["a/b"] film --value {"stars":4} --ttl 1h --user ann"#).await.exits(0);
    assert_eq!(home.words("memory get notes/home pet --user ann --json").await.json()["user"], "ann");
    assert_eq!(home.words(r#"memory get ["a/b"] film --user ann"#).await.json(), json!({ "stars": 4 }));
    home.words("memory get notes/home pet").await.exits(1).says("there is no memory");
    home.words("memory search cats --user ann").await.prints("notes/home").prints(r"Has a \u001b[2J cat");
    assert_eq!(
        home.words(r#"memory search --filter {"stars":{"$gt":3}} -q --user ann"#).await.line(),
        "film"
    );
    assert_eq!(home.words("--as-user ann memory list notes -q").await.line(), "pet");
    assert_eq!(home.words("memory namespaces --max-depth 1 --user ann").await.stdout, "[\"a/b\"]\nnotes\n");
    home.words("memory delete notes/home pet --user ann").await.exits(0);
    home.words("memory delete notes/home pet --user ann").await.exits(0).says("no such item");

    home.agent("plugins: { memory: { extract: true } }");
    assert_eq!(home.words("run a.yaml hello --user ann --thread t").await.line(), "Noted.");
    home.words("memory list memories --user ann").await.prints("Keeps bees");
    home.words(&format!("runs get {}", home.latest_run().await)).await.prints("extracts").prints("succeeded");
    home.words("run a.yaml bees --user ann").await.exits(0);
    assert!(model.request(3).await.user_texts()[0].contains("Keeps bees"));

    let away = Home::new();
    away.write("t.json", home.words("threads export t").await.line());
    away.words("threads import t.json").await.exits(0);
    away.words(&format!("runs get {}", away.latest_run().await)).await.prints("extracts");
    assert_eq!(
        home.words("users erase ann").await.line(),
        "Erased 4 threads, 0 schedules and 2 items of memory."
    );
}

#[tokio::test]
async fn ctrl_c_in_an_extraction_says_how_to_finish_it() {
    let gate = Gate::new();
    let held = gate.clone();
    let (home, _model) =
        Home::with_model(move |request| match (request.instructions().is_empty(), request.step()) {
            (false, 0) => Reply::new().gate(&held).call("remember", json!({ "text": "Keeps bees" })),
            _ => Reply::says("Noted."),
        })
        .await;
    home.agent("plugins: { memory: { extract: true } }");
    let mut run = home.start(&["run", "a.yaml", "hello"]);
    gate.reached().await;
    let finish = format!("runs wait {}", home.latest_run().await);
    run.signal(Signal::INT);
    run.stderr.shows(&format!("longrun {finish}")).await;
    gate.open();
    run.end().await.exits(0);
    home.words(&finish).await.exits(0);
    home.words("memory list memories").await.prints("Keeps bees");
}
