//! `longrun chat`, on a real pseudo-terminal.

use longrun_testkit::model::{Gate, Reply};
use serde_json::json;

use super::{
    home::Home,
    process::{Ended, Process},
    terminal::on_terminal_of,
};

/// The chat asks for this once keys reach it one by one.
const MARK_PASTES: &str = "\x1b[?2004h";

async fn chat(home: &Home, arguments: &[&str]) -> Process {
    let mut chat = on_terminal_of(100, 30, &home.with("NO_COLOR", "1"), &[&["chat"], arguments].concat());
    chat.stdout.shows(MARK_PASTES).await;
    chat
}

/// Types, and waits for what that brings.
async fn say(chat: &mut Process, keys: &str, shown: &str) {
    chat.type_in(keys).await;
    chat.stdout.shows(shown).await;
}

async fn leave(mut chat: Process) -> Ended {
    chat.type_in("\x04").await;
    chat.end().await.exits(0).prints("\x1b[?2004l")
}

/// Its replies end with a count of tokens, the number of the request, which shows that the run is over.
async fn parrot() -> (Home, longrun_testkit::model::ModelServer) {
    Home::with_model(|it| Reply::says("re: ").text(it.last_user_text()).usage(it.index as u64 + 1, 1)).await
}

#[tokio::test]
async fn lines_are_edited_and_recalled_and_a_thread_is_resumed() {
    let (home, model) = parrot().await;
    let home = home.with("HOME", home.path().to_str().unwrap());
    let mut first = chat(&home, &["a.yaml"]).await;
    say(&mut first, "wrld\x1b[D\x1b[D\x1b[Do\x01héllo \x05 junk\x17\x7f\r", "[1 tokens").await;
    say(&mut first, "\x1b[200~one\rtwo\x1b[201~\\\rthree\r", "[2 tokens").await;
    leave(first).await.prints("Resume with: longrun chat a.yaml --thread ");

    let mut second = chat(&home, &["a", "--continue"]).await;
    second.stdout.shows("> héllo world\r\nre: héllo world").await;
    say(&mut second, "\x1b[A\x1b[A!\r", "[3 tokens").await;
    say(&mut second, "/nwe\r", "There is no /nwe").await;
    say(&mut second, "/new\rTWO\x12\r", "[4 tokens").await;
    leave(second).await;
    assert_eq!(model.request(2).await.user_texts(), ["héllo world", "one\ntwo\nthree", "héllo world!"]);
    assert_eq!(model.request(3).await.user_texts(), ["one\ntwo\nthree"]);
}

#[tokio::test]
async fn a_run_on_a_server_streams_is_steered_and_outlives_the_chat() {
    let gate = Gate::new();
    let held = gate.clone();
    let (home, model) = Home::with_model(move |request| match request.index {
        0 => Reply::says("Earlier answer").usage(1, 1),
        1 => Reply::says("First half").gate(&held).text(", second half"),
        _ => Reply::says("Steered").usage(1, 1),
    })
    .await;
    let (_server, remote) = home.serve("serve").await;
    let mut first = chat(&remote, &["a.yaml", "--thread", "t"]).await;
    say(&mut first, "earlier\r", "[1 tokens").await;
    say(&mut first, "question\r", "First half").await;
    say(&mut first, "shorter\r", "↳ shorter").await;
    leave(first).await.prints("has not ended");

    let mut second = chat(&remote, &["a", "--thread", "t"]).await;
    second.stdout.shows("> question").await;
    gate.open();
    second.stdout.shows("tokens in").await;
    let shown =
        leave(second).await.prints("Earlier answer").prints(", second half").prints("> shorter").stdout;
    assert_eq!(shown.matches("> question").count(), 1, "{shown}");
    assert_eq!(model.request(2).await.last_user_text(), "shorter");
    assert_eq!(remote.run(&["runs", "list", "-q"]).await.line().lines().count(), 2);
}

#[tokio::test]
async fn calls_are_edited_denied_and_approved_and_questions_answered() {
    let (home, model) = Home::with_model(|request| match request.step() {
        step @ 0..3 => Reply::calls("echo", json!({ "text": format!("call {step}") })),
        3 => Reply::calls("ask_user", json!({ "question": "Which?", "options": ["red", "blue"] })),
        _ => Reply::says("All done"),
    })
    .await;
    home.agent("tools: [{ name: echo, approval: required }, ask_user]");
    let mut chat = chat(&home, &["a.yaml"]).await;
    say(&mut chat, "go\r", r#"? Approve echo {"text":"call 0"}?"#).await;
    say(&mut chat, "yes but\r", "That is no answer").await;
    say(&mut chat, "e\r\x1b[D\x1b[D edited\r", r#"? Approve echo {"text":"call 1"}?"#).await;
    say(&mut chat, "n too loud\r", r#"? Approve echo {"text":"call 2"}?"#).await;
    say(&mut chat, "y\r", "2. blue").await;
    say(&mut chat, "2\r", "All done").await;
    leave(chat).await;
    let request = model.request(4).await;
    let results = request.results();
    for (result, expected) in results.iter().zip(["call 0 edited", "too loud", "call 2", "blue"]) {
        assert!(results.len() == 4 && result.contains(expected), "{results:?}");
    }
}

#[tokio::test]
async fn a_message_that_is_being_typed_is_not_taken_for_an_answer() {
    let gate = Gate::new();
    let held = gate.clone();
    let (home, _model) =
        Home::with_model(move |_| Reply::says("Well").gate(&held).call("echo", json!({ "text": "x" }))).await;
    home.agent("tools: [{ name: echo, approval: required }]");
    let mut chat = chat(&home, &["a.yaml"]).await;
    say(&mut chat, "go\r", "Well").await;
    say(&mut chat, "yes", "> yes").await;
    gate.open();
    chat.stdout.shows("a request waits").await;
    say(&mut chat, "\r", "? Approve echo").await;
    leave(chat).await;
    assert_eq!(home.status_of(&home.latest_run().await).await, "waiting");
}

#[tokio::test]
async fn ctrl_c_cancels_the_run_and_the_chat_goes_on() {
    let (home, _model) = Home::with_model(|request| match request.index {
        0 => Reply::says("so far").stall(),
        _ => Reply::says("afresh").usage(1, 1),
    })
    .await;
    let mut chat = chat(&home, &["a.yaml", "--thread", "t"]).await;
    say(&mut chat, "hi\r", "so far").await;
    say(&mut chat, "\x03", "[cancelled").await;
    say(&mut chat, "again\r", "tokens in").await;
    leave(chat).await;
    home.run(&["threads", "messages", "t"]).await.prints("assistant (partial): so far").prints("afresh");
}

#[tokio::test]
async fn no_control_sequence_reaches_the_terminal_live_or_from_history() {
    const WILD: &str = "a\x1b]0;title\x07\u{9b}2J\x1b[31m\x08\x7fz";
    let (home, _model) = Home::with_model(|request| match request.step() {
        0 => Reply::new().reasoning(WILD).call("echo", json!({ "text": WILD })),
        1 => Reply::calls("ask_user", json!({ "question": WILD, "options": [WILD, "last"] })),
        _ => Reply::says(WILD).usage(1, 1),
    })
    .await;
    home.agent("tools: [{ name: echo, approval: required }, ask_user]");
    let mut live = chat(&home, &["a.yaml", "--thread", "t"]).await;
    say(&mut live, &format!("\x1b[200~{WILD}\x1b[201~\r"), "? Approve").await;
    say(&mut live, "e\r", "y/n> e {").await;
    say(&mut live, "\r", "2. last").await;
    say(&mut live, "1\r", "tokens in").await;
    let own = regex::Regex::new(r"\x1b\[(\d*[AGJ]|\?2004[hl])|[\r\n]").unwrap();
    for ended in [leave(live).await, leave(chat(&home, &["a", "--thread", "t"]).await).await] {
        let shown = ended.prints(r"a\u001b]0;title").stdout;
        assert!(!own.replace_all(&shown, "").contains(char::is_control), "{shown:?}");
    }
}

#[tokio::test]
async fn a_chat_that_cannot_work_says_so_at_once() {
    let home = Home::new();
    home.run(&["chat", "a"]).await.exits(2).says("needs a terminal");
    on_terminal_of(100, 30, &home, &["chat", "nobody"]).end().await.exits(1).prints("nobody");
}
