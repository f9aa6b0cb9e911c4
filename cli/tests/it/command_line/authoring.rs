//! `init`, `agents check`, `agents test` and `completions`.

use std::fs;

use longrun_testkit::model::Reply;
use serde_json::json;

use super::{home::Home, process::Process};

const TELLER: &str = "
name: teller
model: default
sandbox: read_only
rails: [policy.*]
tools:
  - ask_user
  - web_fetch
  - bank.*
  - { name: bank.refund, approval: required, bind: { customer: context.customer } }
";

fn with_cases(cases: &str) -> Home {
    let home = Home::new();
    home.write("agents/teller.yaml", TELLER);
    home.write("agents/t.yaml", format!("agent: teller.yaml\n{cases}"));
    home
}

#[tokio::test]
async fn what_init_writes_checks_passes_and_runs_and_it_overwrites_nothing() {
    let (home, _model) = Home::with_parrot().await;
    home.run(&["init"]).await.exits(0).prints("created assistant.yaml");
    assert_eq!(home.run(&["agents", "check", "assistant.yaml"]).await.line(), "assistant.yaml ok");
    home.run(&["agents", "test", "assistant.test.yaml"]).await.exits(0).prints("1 passed, 0 failed");
    let all = ["agents", "check", "assistant.test.yaml", "assistant.yaml", "longrun.yaml"];
    home.run(&all).await.exits(0).prints("assistant.test.yaml ok").prints("longrun.yaml ok");
    assert!(!home.path().join(".longrun").exists());
    assert_eq!(
        home.run(&["run", "assistant.yaml", "hi", "--default-model", "openai/m"]).await.line(),
        "re: hi"
    );

    home.write("longrun.yaml", "not: valid");
    home.write(".gitignore", "target\n");
    let again = home.run(&["init", "--name", "b"]).await.exits(0).says("Add .longrun/ to .gitignore");
    again.prints("kept    longrun.yaml").prints("created b.yaml");
    assert_eq!(fs::read_to_string(home.path().join("longrun.yaml")).unwrap(), "not: valid");
    home.run(&["init", "--name", "../b"]).await.exits(2).says("--name");
}

#[tokio::test]
async fn check_reports_every_file_and_opens_no_configured_store() {
    let home = Home::new().with("LONGRUN_DATABASE_URL", "sqlite:real.db");
    home.agent("");
    home.write("b.yaml", "name: b\nmodel: default\ntools: [bank.*]\n");
    home.write("c.yaml", "name: c\nmodle: default\n");
    let checked = home.run(&["agents", "check", "b.yaml", "c.yaml", "a.yaml"]).await.exits(2);
    checked.says("b.yaml:3: tools[0]").says("c.yaml:2: modle").prints("a.yaml ok");
    home.with("LONGRUN_SERVER", "http://127.0.0.1:1").run(&["agents", "check", "b.yaml"]).await.exits(0);
    home.write("longrun.yaml", "mcp: { bank: { command: [touch, started] } }");
    let checked = home.run(&["agents", "check", "b.yaml", "--json"]).await.exits(0);
    assert_eq!(checked.json(), json!({ "file": "b.yaml", "error": null }));
    assert!(!home.path().join("real.db").exists() && !home.path().join("started").exists());
}

#[tokio::test]
async fn cases_see_approvals_and_bindings_and_reach_no_real_tool() {
    let home = with_cases(
        "
tools:
  bank.refund: { result: { paid: true } }
cases:
  - name: pays
    input: Refund 17
    context: { customer: 42 }
    tools: { read_file: { result: policy } }
    replies:
      - calls: [{ tool: read_file, arguments: { path: /policy } }]
      - calls: [{ tool: ask_user, arguments: { question: 'Sure?' } }]
      - calls: [{ tool: bank.refund, arguments: { order: 17, customer: 1 } }]
      - text: '{\"paid\": 1, \"more\": 2}'
    answers: [{ answer: Yes }, approve]
    expect:
      calls: [{ tool: read_file }, { tool: ask_user }, { tool: bank.refund, arguments: { customer: 42.0 } }]
      output: { json: { paid: 1 }, matches: 'more.: \\d', lacks: [sorry] }
  - name: is denied
    input: Refund 17
    context: { customer: 42 }
    tools: { web_fetch: { error: offline } }
    replies: [{ calls: [{ tool: web_fetch, arguments: { url: nowhere } }] }, { when: offline, calls: [{ tool: bank.refund }] }, { text: Sorry }]
    answers: [{ deny: No }]
    expect: { not_called: [bank.refund], output: { equals: Sorry } }
",
    );
    home.write("longrun.yaml", "mcp: { bank: { command: [touch, started] } }");
    home.run(&["agents", "test", "agents/t.yaml"]).await.exits(0).prints("2 passed, 0 failed");
    assert!(!home.path().join("started").exists());
    let one =
        home.run(&["agents", "test", "agents/t.yaml", "--case", "denied", "--json"]).await.exits(0).json();
    assert_eq!((&one["case"], &one["passed"]), (&json!("is denied"), &json!(true)));
}

#[tokio::test]
async fn every_unmet_expectation_is_reported_and_fails_the_command() {
    let home = with_cases(
        "
cases:
  - name: wrong
    input: hi
    context: { customer: 1 }
    replies: [{ calls: [{ tool: ls }] }, { text: Hello }, { text: More }]
    answers: [approve]
    expect:
      status: failed
      stop_reason: denied
      calls: []
      called: [{ tool: ls, arguments: { path: /x } }]
      not_called: [ls]
      output: { equals: a, contains: [b], lacks: [Hell], matches: ^c, json: 1 }
  - { name: waits, input: hi, context: { customer: 1 }, replies: [{ calls: [{ tool: bank.refund }] }] }
  - { name: lacks its context, input: hi, replies: [] }
",
    );
    let mut ended =
        home.run(&["agents", "test", "agents/t.yaml"]).await.exits(1).prints("0 passed, 3 failed");
    for problem in [
        "status: expected failed, got succeeded",
        "stop_reason: expected denied, got completed",
        "calls: expected []",
        "called: expected [ls {\"path\":\"/x\"}] among [ls {}]",
        "not_called: got [ls {}]",
        "output: expected \"a\", got \"Hello\"",
        "to contain \"b\"",
        "to lack \"Hell\"",
        "to match /^c/",
        "JSON with 1",
        "tools: ls was called, and has no result",
        "replies: 1 not used",
        "answers: 1 not used",
        "got waiting on bank__refund",
        "refused: ",
    ] {
        ended = ended.prints(problem);
    }
    home.run(&["agents", "test", "agents/t.yaml", "--case", "none"]).await.exits(2);
    home.write("typo.yaml", "agent: a.yaml\ncases:\n  - name: n\n    input: hi\n    expects: {}\n");
    home.run(&["agents", "test", "typo.yaml"])
        .await
        .exits(2)
        .says("typo.yaml:5")
        .says("did you mean `expect`");
}

#[tokio::test]
async fn a_case_that_could_not_fail_is_refused() {
    for (written, problem) in [
        ("expect: { not_called: [bank.refnd] }", "did you mean `bank.refund`"),
        ("expect: { not_called: [bank__refund] }", "not_called[0]: `bank__refund` is neither"),
        ("expect: { not_called: [task, refund] }", "not_called[1]: `refund` is neither"),
        ("expect: { not_called: [ask_usr] }", "did you mean `ask_user`"),
        ("expect: { calls: ~ }", "t.yaml:2: cases[0].expect.calls: has no value"),
        ("expect: { output: { equals: ~ } }", "expect.output.equals: has no value"),
        ("replies: ~", "replies: has no value"),
        ("answers: [yes]", "must be `approve`, `deny`"),
    ] {
        let home = with_cases(&format!("cases: [{{ name: n, input: hi, {written} }}]"));
        home.run(&["agents", "test", "agents/t.yaml"]).await.exits(2).says(problem);
    }
}

#[tokio::test]
async fn graphs_subagents_guardrails_and_secrets_work_in_cases() {
    let home = Home::new();
    home.write(
        "flow.yaml",
        "
name: flow
model: default
input_schema: { type: object, required: [pages] }
state: { read: append, found: replace }
graph:
  nodes:
    read: { kind: map, over: input.pages, each: { kind: model, input: 'Read {{ item }}' }, output: read }
    find: { kind: extension, use: crm.find, arguments: { id: 3 }, output: found, pause_before: true }
    ask: { kind: human, question: 'Fine?' }
  edges: [{ from: start, to: read }, { from: read, to: find }, { from: find, to: ask }]
  output: \"{'read': state.read, 'found': state.found, 'said': messages[size(messages) - 1].content}\"",
    );
    home.write(
        "flow.test.yaml",
        "
agent: flow.yaml
tools: { crm.find: { result: { name: Ann } } }
cases:
  - name: runs through
    input: { pages: [one, two] }
    replies: [{ when: Read two, text: B }, { when: Read one, text: A }]
    answers: [approve, { answer: 1.10 }]
    expect:
      calls: [{ tool: crm.find, arguments: { id: 3 } }, { tool: ask_user }]
      output: { json: { read: [A, B], found: { name: Ann }, said: '1.10' } }
  - { name: pauses, input: { pages: [] }, replies: [], expect: { status: waiting } }
  - { name: stops, input: { pages: [] }, replies: [], answers: [deny], expect: { status: failed, stop_reason: denied } }",
    );
    home.write(
        "helper.yaml",
        "{ name: helper, model: default, tools: [{ name: crm.find, approval: required }] }",
    );
    home.write(
        "boss.yaml",
        "
name: boss
model: default
subagents: [helper]
plugins: { guardrails: { rules: [{ when: \"tool == 'bank.pay' && arguments.sum > 9\", action: deny }] } }
tools: [sleep, { name: bank.pay, bind: { key: secrets.key, who: user } }]",
    );
    home.write(
        "boss.test.yaml",
        "
agent: boss.yaml
tools: { bank.pay: { result: paid }, crm.find: { result: Ann } }
cases:
  - name: delegates and pays little
    input: hi
    user: ann
    secrets: { key: a long secret }
    replies:
      - calls: [{ tool: task, arguments: { agent: helper, prompt: Find } }]
      - calls: [{ tool: crm.find }]
      - { when: Ann, text: Found }
      - calls: [{ tool: bank.pay, arguments: { sum: 10 } }, { tool: bank.pay, arguments: { sum: 9 } }]
      - text: Done
    answers: [approve]
    expect:
      calls: [{ tool: task }, { tool: crm.find }, { tool: bank.pay, arguments: { sum: 9, who: ann, key: null } }]
  - name: sleeps too long
    input: hi
    user: ann
    secrets: { key: a long secret }
    timeout: 1s
    replies: [{ calls: [{ tool: sleep, arguments: { seconds: 600 } }] }]
    expect: { status: timed_out }
  - name: pays after all
    input: hi
    user: ann
    secrets: { key: a long secret }
    tools: { bank.pay: { error: closed } }
    replies: [{ calls: [{ tool: bank.pay, arguments: { sum: 1 } }] }, { when: closed, text: Sorry }]
    expect: { not_called: [crm.*, bank.*] }",
    );
    let ended = home.run(&["agents", "test", "flow.test.yaml", "boss.test.yaml"]).await;
    let ended = ended.prints("ok     boss.test.yaml: delegates").prints("not_called: got [bank.pay");
    // On a slow machine the deadline may come before the reply is used, so only statuses count in that case.
    assert!(
        ended.stdout.matches("ok     flow").count() == 3 && !ended.stdout.contains("status:"),
        "{ended:#?}"
    );
}

#[tokio::test]
async fn without_replies_a_case_calls_the_model_or_plays_a_recording() {
    let (home, model) = Home::with_model(|request| match request.step() {
        0..3 => Reply::calls("bank__balance", json!({})),
        3 => Reply::calls("bank__close", json!({})),
        _ => Reply::says(request.results().join(" ")),
    })
    .await;
    home.agent("tools: [bank.*]");
    home.write(
        "t.yaml",
        "agent: a.yaml\n\
         tools: { bank.balance: { description: Counts., parameters: { type: object, title: P }, results: [1, 2] }, bank.close: { error: locked } }\n\
         cases: [{ name: n, input: hi, expect: { output: { matches: '^1 2 2 .*locked' } } }]",
    );
    home.run(&["agents", "test", "t.yaml"]).await.exits(0);
    assert_eq!(model.request(0).await.body["tools"][0]["function"]["description"], "Counts.");
    assert_eq!(model.request(0).await.body["tools"][0]["function"]["parameters"]["title"], "P");
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/calculator.test.yaml");
    Home::new().run(&["agents", "test", example]).await.exits(0);
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let home = Home::new().with("LONGRUN_CONFIG", "missing.yaml");
    home.write("completions", home.run(&["completions", "bash"]).await.exits(0).stdout);
    let script = "source ./completions
        try() { COMP_WORDS=(longrun $@); COMP_CWORD=$#; _longrun longrun $2 $1; echo $COMPREPLY; }
        try agents che; try chat --thr";
    assert_eq!(Process::start(home.command("bash", &["-c", script])).end().await.line(), "check\n--thread");
    for shell in ["zsh", "fish"] {
        home.run(&["completions", shell]).await.exits(0).prints("chat");
    }
}
