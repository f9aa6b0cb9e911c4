//! The web console, as the binary serves it to a real browser.

use std::time::Duration;

use tokio::process::Command;

use super::{
    langgraph::clients::{NODE, passes},
    support::{Plan, Reply, Shape, Stage, obey},
};

#[tokio::test]
async fn the_console_works_in_a_browser() {
    passes("js", "node", &NODE, "console.test.js").await;
}

#[tokio::test]
async fn the_consoles_pages_show_a_cluster() {
    passes("js", "node", &NODE, "console-pages.test.js").await;
}

/// `longrun serve` has what the stagehand's cluster lacks: files, and no login, which makes the browser an operator.
#[tokio::test]
async fn the_console_works_without_a_login() {
    let plan = Plan::new(|request| match request.last_user_text() {
        "think" => {
            let text = format!("I am **{}**.\n\n```python\nreturn 1\n```", request.model());
            Reply::new().reasoning("Let me see.").text(text).usage(1000, 500)
        }
        _ => obey(request),
    });
    let prices = "models: { model/dear: { price: { input: 1000, output: 3000 } } }";
    let stage = Stage::planned(Shape::Serve, plan.settings(prices)).await;
    let keys = "overridable: [model]\ntools: [ask_user]\nsandbox: workspace_write\nplugins: { todos: true }";
    stage.yaml(keys).await;
    stage.apply("{ name: b, model: model/m, instructions: 'Serve {{ context.plan }}.' }").await;

    let chosen = std::env::var("LONGRUN_TEST_CLIENT_ARGUMENTS").unwrap_or_default();
    let mut suite = Command::new("node");
    suite.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/js"));
    suite.args(NODE).args(chosen.split_whitespace()).arg("console-serve.test.js");
    let output = suite.env("LONGRUN_URL", &stage.api.url).kill_on_drop(true).output();
    let output = tokio::time::timeout(Duration::from_secs(600), output).await.unwrap().unwrap();
    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "the suite failed");
}
