//! Runs the suites in `tests/clients`, which drive a cluster with the real SDKs and a real browser.
//!
//! A suite gets `LONGRUN_URL`, an admin's `LONGRUN_KEY`, and the URL of the [`Stagehand`] as `STAGEHAND`.
//! `LONGRUN_TEST_CLIENT_ARGUMENTS` goes to its runner, to choose some of its tests.

use std::{path::Path, time::Duration};

use tokio::process::Command;

use super::stagehand::Stagehand;

pub async fn passes(folder: &str, program: &str, options: &[&str], tests: &str) {
    let stagehand = Stagehand::start().await;
    let chosen = std::env::var("LONGRUN_TEST_CLIENT_ARGUMENTS").unwrap_or_default();
    let mut suite = Command::new(program);
    suite.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients").join(folder));
    suite.args(options).args(chosen.split_whitespace()).arg(tests).envs(stagehand.variables());
    let output = tokio::time::timeout(Duration::from_secs(600), suite.kill_on_drop(true).output()).await;
    let output = output.unwrap().unwrap_or_else(|error| panic!("{program}: {error}; use scripts/test"));
    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "the suite failed");
}

#[tokio::test]
async fn the_python_sdk_works() {
    let venv = std::env::var("LONGRUN_TEST_CLIENTS_VENV").expect("scripts/test installs the SDK");
    passes("python", &format!("{venv}/bin/python"), &["-B", "-m", "pytest", "-q", "-pno:cacheprovider"], ".")
        .await;
}

/// One file at a time, since some kill the worker.
pub const NODE: [&str; 3] = ["--test", "--test-concurrency=1", "--test-reporter=spec"];

#[tokio::test]
async fn the_javascript_sdk_works() {
    passes("js", "node", &NODE, "sdk.test.js").await;
}

#[tokio::test]
async fn the_hooks_work_in_a_browser() {
    passes("js", "node", &NODE, "browser.test.js").await;
}
