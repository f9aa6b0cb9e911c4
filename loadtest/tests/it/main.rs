//! The `loadtest` binary against the `longrun` binary beside it, which `cargo test --workspace` builds.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

// Tests start in the order of their names. The round of chaos lasts as long as its faults, so the rest run beside it.
mod chaos;
mod measures;

use serde_json::Value;
use tokio::process::Command;

const LOADTEST: &str = env!("CARGO_BIN_EXE_loadtest");

/// Returns the exit status, standard output and standard error.
async fn loadtest(arguments: &str) -> (i32, String, String) {
    let output = Command::new(LOADTEST).args(arguments.split(' ')).kill_on_drop(true).output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

async fn report(arguments: &str, expected_status: i32) -> Value {
    let (status, out, errors) = loadtest(&format!("{arguments} --json")).await;
    assert_eq!(status, expected_status, "{out}{errors}");
    serde_json::from_str(&out).unwrap_or_else(|_| panic!("not one JSON object: {out}{errors}"))
}
