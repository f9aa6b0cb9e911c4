//! `longrun chat`, on a real pseudo-terminal.

use std::{fs, os::unix::fs::PermissionsExt};

use longrun_testkit::model::{Gate, Reply};
use serde_json::json;

use super::{
    home::{BINARY, Home},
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
    let own = regex::Regex::new(r"\x1b\[(\d*[AGJK]|\?2004[hl])|[\r\n]").unwrap();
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

#[tokio::test]
async fn keys_and_commands_do_what_the_manual_says() {
    let (home, model) = parrot().await;
    let home = home.with("XDG_STATE_HOME", home.path().to_str().unwrap());
    let mut chat = chat(&home, &["a.yaml", "--thread", "t"]).await;
    say(&mut chat, "/help\r", "/later TEXT").await;
    say(&mut chat, "/deny\r", "Nothing is asked").await;
    say(&mut chat, "\x0c", "\x1b[H\x1b[2J").await;
    let lines = [
        ("one two three\x1b[1;5D\x1b[1;3D\x1bd\x1b[F \x19", "one  three two"),
        ("abc def\x1b[H\x1b[1;5C\x0b\x01\x19\x1b[C", "defabc"),
        ("junk\x03more junk\x15日本語\x7f", "日本"),
        ("ab\x1b\rcd\x1b[A!\x1b[B?", "ab!\ncd?"),
        ("draft\x1b[A\x1b[B", "draft"),
        ("\x1b[A\x15three\x12", "one  three two"),
        (" /new", "/new"),
    ];
    for (index, (keys, sent)) in lines.iter().cycle().take(11).enumerate() {
        say(&mut chat, &format!("{keys}\r"), &format!("[{} tokens", index + 1)).await;
        assert_eq!(model.request(index).await.last_user_text(), *sent);
    }
    chat.type_in("/quit\r").await;
    chat.end().await.exits(0);
    let history = home.path().join("longrun/history");
    assert_eq!(fs::metadata(&history).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!fs::read_to_string(history).unwrap().contains("/new"));

    let resumed = leave(self::chat(&home, &["a", "--thread", "t"]).await).await;
    assert_eq!(resumed.prints("For earlier messages").stdout.matches("re: ").count(), 10);
}

#[tokio::test]
async fn ctrl_z_gives_the_terminal_back_until_the_shell_continues_the_chat() {
    let (home, _model) = parrot().await;
    let relay = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let shell = r#"stty cols 80 rows 24; "$0" chat a.yaml; stty -a; read go; fg"#;
    let mut chat = Process::start(home.command("python3", &["-c", relay, "sh", "-mc", shell, BINARY]));
    chat.stdout.shows(MARK_PASTES).await;
    say(&mut chat, "kept\x1a", " icanon").await;
    say(&mut chat, "\r", &format!("\r\n{MARK_PASTES}")).await;
    say(&mut chat, "\r", "re: kept").await;
    leave(chat).await;
}

#[tokio::test]
async fn flags_hold_for_every_run_and_no_other_users_thread_is_continued() {
    let (home, model) = parrot().await;
    home.agent(
        "instructions: '{{ user }} of {{ context.shop }}'\noverridable: [seed]\n\
         tools: [{ name: echo, bind: { text: secrets.key } }]",
    );
    let home = home.with("KEY", "a long secret");
    let flags =
        r#"a.yaml --user ann --context {"shop":"north"} --set seed=7 --metadata k=v --secret key=KEY"#;
    let mut first = chat(&home, &flags.split(' ').collect::<Vec<_>>()).await;
    say(&mut first, "one\r", "[1 tokens").await;
    say(&mut first, "two\r", "[2 tokens").await;
    leave(first).await.prints("chat a.yaml --user ann --context … --set … --metadata … --secret … --thread");
    let second = model.request(1).await;
    assert_eq!((second.instructions(), &second.body["seed"]), ("ann of north", &json!(7)));
    home.run(&["runs", "get", &home.latest_run().await]).await.prints("k=v");

    on_terminal_of(100, 30, &home, &["chat", "a", "-c"])
        .end()
        .await
        .exits(2)
        .prints("no run without an end user");
    leave(chat(&home, &["a", "-c", "--user", "ann"]).await).await.prints("re: two");
}

/// It dies at each call that is new, which leaves the outcome unknown.
const DYING_SERVER: &str = r#"
import json, os, sys
for call in map(json.loads, sys.stdin):
    if call["method"] == "tools/call" and not os.path.exists(mark := "call{n}".format(**call["params"]["arguments"])):
        sys.exit(open(mark, "w").close())
    version = call.get("params", {}).get("protocolVersion")
    reply = {
        "initialize": {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": {"name": "bank", "version": "1"}}},
        "tools/call": {"result": {"content": [{"type": "text", "text": "paid again"}]}},
        "tools/list": {"result": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]}},
    }.get(call["method"], {"error": {"code": -32601, "message": "unknown"}})
    if "id" in call: print(json.dumps({"jsonrpc": "2.0", "id": call["id"], **reply}), flush=True)
"#;

#[tokio::test]
async fn every_kind_of_request_is_asked_and_again_in_a_resumed_chat() {
    let (home, model) = Home::with_model(|request| match request.step() {
        step @ 0..2 => Reply::calls("locate", json!({ "n": step })),
        step @ 2..5 => Reply::calls("bank__pay", json!({ "n": step })),
        _ => Reply::says("All done"),
    })
    .await;
    home.write("bank.py", DYING_SERVER);
    home.write("longrun.yaml", "mcp: { bank: { command: [python3, bank.py] } }");
    home.agent(
        "graph:\n  edges: [{ from: start, to: work }]\n  nodes:\n    work:\n      kind: agent\n      \
         pause_before: true\n      pause_after: true\n      \
         tools: [{ name: locate, client: {} }, { name: bank.pay, on_unknown_outcome: ask }]",
    );
    let home = home.with("HOME", home.path().to_str().unwrap());
    let mut first = chat(&home, &["a.yaml"]).await;
    say(&mut first, "go\r", "Paused at work. Go on?").await;
    say(&mut first, "y\r", r#"What is the result of locate {"n":0}?"#).await;
    leave(first).await.prints("has not ended");

    let mut second = chat(&home, &["a", "-c"]).await;
    second.stdout.shows(r#"What is the result of locate {"n":0}?"#).await;
    say(&mut second, "Paris\r", r#"locate {"n":1}?"#).await;
    say(&mut second, "/deny private\r", r#"{"n":2} may or may not"#).await;
    say(&mut second, "r paid twice\r", r#"{"n":3} may or may not"#).await;
    say(&mut second, "n\r", r#"{"n":4} may or may not"#).await;
    say(&mut second, "y\r", "after this node").await;
    say(&mut second, "n enough\r", "going on: enough]").await;
    leave(second).await;
    let request = model.request(5).await;
    let results = request.results();
    for (result, expected) in results.iter().zip(["Paris", "private", "paid twice", "unknown", "paid again"])
    {
        assert!(results.len() == 5 && result.contains(expected), "{results:?}");
    }
    assert_eq!(fs::read_to_string(home.path().join(".local/state/longrun/history")).unwrap(), "\"go\"\n");
}

#[tokio::test]
async fn later_waits_for_the_end_and_a_second_ctrl_c_leaves_a_dead_server() {
    let gate = Gate::new();
    let held = gate.clone();
    let (home, model) = Home::with_model(move |request| match request.index {
        0 => Reply::says("Looking").gate(&held).call("echo", json!({ "text": "x" })),
        1 => Reply::says("Found"),
        _ => Reply::says("Stuck").stall(),
    })
    .await;
    let (server, remote) = home.serve("serve").await;
    let mut chat = chat(&remote, &["a.yaml"]).await;
    say(&mut chat, "go\r", "Looking").await;
    say(&mut chat, "/later and then\r/new\r", "A run is going").await;
    chat.stdout.shows("↳ and then").await;
    gate.open();
    chat.stdout.shows("Stuck").await;
    assert_eq!(model.request(1).await.user_texts(), ["go"]);
    assert_eq!(model.request(2).await.user_texts(), ["go", "and then"]);

    server.kill().await;
    say(&mut chat, "\x03", "Ctrl-C again leaves").await;
    chat.type_in("too late\r\x03").await;
    chat.end().await.exits(4).prints("has not ended").prints("Not sent: too late");
}

#[tokio::test]
async fn what_is_typed_while_the_server_is_away_is_sent_when_it_is_back() {
    let (home, _model) = Home::with_model(|request| match request.index {
        0 => Reply::calls("ask_user", json!({ "question": "Which?" })),
        _ => Reply::says("Noted: ").text(request.last_result()),
    })
    .await;
    home.agent("tools: [ask_user]");
    let (mut server, remote) = home.serve("serve").await;
    let address = server.address().await;
    let mut chat = chat(&remote, &["a.yaml"]).await;
    say(&mut chat, "go\r", "? Which?").await;
    server.kill().await;
    chat.stdout.shows("WARN").await;
    say(&mut chat, "blue\r", "answer> blue").await;
    let _server = home.start(&["serve", "--listen", &address]);
    chat.stdout.shows("Noted: blue").await;
    leave(chat).await;
}

#[tokio::test]
async fn a_reply_breaks_at_words_and_is_erased_whole_when_it_is_retracted() {
    let gate = Gate::new();
    let held = gate.clone();
    let [x, y, z] = ["x", "y", "z"].map(|letter| letter.repeat(60));
    let text = format!("{x} {y} {z}");
    let (home, _model) = Home::with_model(move |request| match request.index {
        0 => Reply::says(&text).gate(&held).cut(),
        _ => Reply::says("second try").usage(1, 1),
    })
    .await;
    let mut chat = chat(&home, &["a.yaml"]).await;
    say(&mut chat, "go\r", &format!("{x} \x1b[K\r\n{y} \x1b[K\r\n{z}")).await;
    say(&mut chat, "/deny\r", "Nothing is asked").await;
    gate.open();
    chat.stdout.shows("tokens in").await;
    leave(chat).await.prints("\x1b[4A\x1b[J[retracted an unfinished reply]").prints("second try");
}
