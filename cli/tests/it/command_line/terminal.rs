//! The display, on a real pseudo-terminal.

use longrun_testkit::model::{Gate, Reply};
use serde_json::json;

use super::{
    home::{BINARY, Home},
    process::Process,
};

fn on_terminal(home: &Home, arguments: &[&str]) -> Process {
    on_terminal_of(20, 10, home, arguments)
}

/// What the process is given on its input is typed into the terminal.
pub fn on_terminal_of(columns: u16, rows: u16, home: &Home, arguments: &[&str]) -> Process {
    let resize = format!("stty cols {columns} rows {rows}; exec \"$0\" \"$@\"");
    let relay = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let sized = ["-c", relay, "sh", "-c", &resize, BINARY];
    Process::start(home.command("python3", &[&sized, arguments].concat()))
}

#[tokio::test]
async fn tokens_reasoning_and_calls_are_shown_as_they_come() {
    let gate = Gate::new();
    let held = gate.clone();
    let (home, _model) = Home::with_model(move |request| match request.step() {
        0 => Reply::new().reasoning("Pondering").call("echo", json!({"text": "ping"})),
        _ => Reply::says("First half").gate(&held).text(", second half"),
    })
    .await;
    let mut terminal = on_terminal(&home, &["run", "a.yaml", "hi"]);
    terminal.stdout.shows("First half").await;
    gate.open();
    let shown = terminal.end().await.exits(0).prints("\x1b[2mPondering").prints(r#"→ echo {"text":"ping"}"#);
    let shown = shown.prints("← echo: ping").stdout;
    assert!(
        shown.ends_with("\r\nFirst half, second half\r\n") && shown.matches("First").count() == 1,
        "{shown:?}"
    );
}

#[tokio::test]
async fn a_retracted_reply_is_erased_or_else_marked() {
    for (length, expected) in [(45, "\r\x1b[2A\x1b[J[retracted an"), (400, "\r\n[retracted: disregard")] {
        let gate = Gate::new();
        let held = gate.clone();
        let (home, _model) = Home::with_model(move |request| match request.index {
            0 => Reply::says("x".repeat(length - 1) + "!").gate(&held).cut(),
            _ => Reply::says("second try"),
        })
        .await;
        let mut terminal = on_terminal(&home.with("NO_COLOR", "1"), &["run", "a.yaml", "hi"]);
        terminal.stdout.shows("x!").await;
        gate.open();
        terminal.end().await.exits(0).prints(&format!("x!{expected}")).prints("second try");
    }
}

#[tokio::test]
async fn no_control_sequence_of_a_model_tool_or_user_reaches_the_terminal() {
    const WILD: &str = "a\x1b]0;title\x07\u{9b}2J\x08\x7fz";
    let (home, _model) = Home::with_model(|request| match (request.last_user_text(), request.step()) {
        ("fail", _) => Reply::error(400, WILD),
        (_, 0) => Reply::new().reasoning(WILD).call("echo", json!({"text": WILD})),
        _ => Reply::says(WILD),
    })
    .await;
    let home = home.with("NO_COLOR", "1");
    let check = async |arguments: &[&str]| {
        let shown = on_terminal(&home, arguments).end().await.prints("title").stdout;
        assert!(!shown.contains(|c: char| c.is_control() && !"\r\n".contains(c)), "{arguments:?}: {shown:?}");
    };
    check(&["run", "a.yaml", WILD, "--thread", "t"]).await;
    let run = home.latest_run().await;
    for command in ["get", "wait", "watch"] {
        check(&["runs", command, &run]).await;
        check(&["runs", command, &run, "--json"]).await;
    }
    for command in ["messages", "log", "state", "export"] {
        check(&["threads", command, "t"]).await;
    }
    check(&["threads", "request", "t", "2"]).await;
    check(&["run", "a", "fail"]).await;
}

#[tokio::test]
async fn a_typed_ctrl_c_cancels_and_keeps_the_text_so_far() {
    let (home, _model) = Home::with_model(|_| Reply::says("so far").stall()).await;
    let mut terminal = on_terminal(&home, &["run", "a.yaml", "hi", "--thread", "t"]);
    terminal.stdout.shows("so far").await;
    terminal.type_in("\x03").await;
    terminal.end().await.exits(4).prints("cancelled");
    home.run(&["threads", "messages", "t"]).await.prints("assistant (partial): so far");
}
