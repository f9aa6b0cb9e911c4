//! What holds for a stream in either protocol.

use std::time::Duration;

use longrun_core::{
    frame::Channel::{Reasoning, Text},
    limits,
    message::{Finish, Message, Usage},
};
use longrun_engine::model::ModelErrorKind::Rejected;
use longrun_testkit::model::{self as script, Gate, Reply};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn text_reasoning_calls_and_usage_arrive_unchanged() {
    let text = "nul \0, \"quotes\", \r\n\ndata: [DONE]\n\n, 雪 🦀 \u{2028}";
    for kind in KINDS {
        let reply = Reply::new().reasoning("Let me ").reasoning("think.").words(text).usage(120, 30);
        let reply = reply.call_exactly("a", "echo", r#"{"text": "雪"}"#).call_exactly("b", "echo", "");
        let completion = Rig::new(kind, reply).await.ask().await.unwrap();
        assert_eq!(completion.message.text, text);
        assert_eq!(completion.message.reasoning, "Let me think.");
        assert_eq!(
            completion.message.calls,
            [call("a", "echo", r#"{"text": "雪"}"#), call("b", "echo", "{}")]
        );
        assert_eq!(completion.usage, Usage { input: 120, output: 30, ..Usage::default() });
        assert_eq!(completion.finish, Finish::Stop);
    }
}

#[tokio::test]
async fn a_reply_says_when_it_was_cut_short_or_refused() {
    for kind in KINDS {
        for (sent, read) in
            [(script::Finish::Length, Finish::Length), (script::Finish::Refusal, Finish::Refusal)]
        {
            assert_eq!(
                Rig::new(kind, Reply::says("so").finish(sent)).await.ask().await.unwrap().finish,
                read
            );
        }
    }
}

#[tokio::test]
async fn deltas_come_before_the_end_and_dropping_the_call_hangs_up() {
    for kind in KINDS {
        let gate = Gate::new();
        let rig = Rig::new(kind, Reply::says("early").gate(&gate).text("late")).await;
        let (_, model) = rig.providers.resolve("p/m").unwrap();
        let (sender, mut deltas) = tokio::sync::mpsc::channel(1);
        let mut on_delta = |_, text: &str| sender.try_send(text.to_owned()).unwrap();
        let request = request([Message::user("hi")]);
        tokio::select! {
            result = model.complete(&request, &mut on_delta) => panic!("passed the gate: {result:?}"),
            delta = deltas.recv() => assert_eq!(delta.unwrap(), "early"),
        }
        gate.hung_up().await;
    }
}

#[tokio::test]
async fn deltas_that_arrive_together_are_one_for_each_turn_of_a_channel_even_before_a_failure() {
    let said = [
        ("reasoning", "Let "),
        ("reasoning", "me."),
        ("content", "So"),
        ("content", " 雪"),
        ("reasoning", "No"),
    ];
    let events =
        said.map(|(field, text)| format!("data: {}\n\n", json!({"choices": [{"delta": {field: text}}]})));
    let rig = Rig::new("openai", Reply::new().raw(events.concat() + "data: {oops\n\n")).await;
    let (_, model) = rig.providers.resolve("p/m").unwrap();
    let mut deltas = Vec::new();
    let mut on_delta = |channel, text: &str| deltas.push((channel, text.to_owned()));
    assert_fails(
        model.complete(&request([Message::user("hi")]), &mut on_delta).await,
        TRANSIENT,
        "cannot be read",
    );
    assert_eq!(deltas, [(Reasoning, "Let me.".into()), (Text, "So 雪".into()), (Reasoning, "No".into())]);
}

#[tokio::test]
async fn a_stream_that_is_cut_off_is_never_an_answer() {
    for kind in KINDS {
        for (reply, words) in [
            (Reply::new().cut(), "broke the connection"),
            (Reply::says("half").cut(), "broke the connection"),
            (Reply::calls("echo", json!({})).cut(), "broke the connection"),
            (Reply::says("half").raw("data: {\"cho"), "before the reply was finished"),
            (Reply::says("half").raw("data: [DONE]\n\n"), "before the reply was finished"),
            (Reply::new().raw(""), "before the reply was finished"),
            (Reply::says("a").raw("data: {oops\n\n").text("b"), "cannot be read"),
            (Reply::says("a").raw(&b"data: \xff\n\n"[..]).text("b"), "cannot be read"),
        ] {
            assert_fails(Rig::new(kind, reply).await.ask().await, TRANSIENT, words);
        }
    }
}

#[tokio::test]
async fn a_silent_stream_fails_and_keep_alives_only_put_that_off() {
    let pings =
        (0..10_000).fold(Reply::says("a"), |reply, _| reply.raw(": wait\n\nevent: ping\ndata: {}\n\n"));
    for kind in KINDS {
        for reply in
            [Reply::new().stall(), Reply::says("a").stall(), pings.clone().paced(Duration::from_millis(5))]
        {
            let rig = Rig::with(json!({"kind": kind, "idle_timeout": "100ms"}), [reply]).await;
            assert_fails(rig.ask().await, TRANSIENT, "stalled for");
        }
    }
}

#[tokio::test]
async fn a_slow_but_steady_stream_is_left_alone() {
    // Keep-alives for longer than the timeout, and then words for longer than keep-alives are allowed.
    let waiting = (0..12).fold(Reply::new(), |reply, _| reply.raw(": keep-alive\n\n"));
    let reply = waiting.words(&"word ".repeat(35)).paced(Duration::from_millis(100));
    let rig = Rig::with(json!({"kind": "openai", "idle_timeout": "1s"}), [reply]).await;
    assert_eq!(rig.ask().await.unwrap().message.text, "word ".repeat(35));
}

#[tokio::test]
async fn a_reply_past_the_limit_fails_without_waiting_for_its_end() {
    let mebibyte = "x".repeat(1 << 20);
    let words = (0..=limits::MESSAGE_BYTES >> 20).fold(Reply::new(), |reply, _| reply.text(&mebibyte));
    let line = (0..40).fold(Reply::new().raw("data: "), |reply, _| reply.raw(mebibyte.clone()));
    let calls = (0..=limits::CALLS_PER_STEP).fold(Reply::new(), |reply, _| reply.call("echo", json!({})));
    for kind in KINDS {
        for (reply, words) in
            [(&words, "16777216 bytes"), (&line, "16777216 bytes"), (&calls, "512 tool calls")]
        {
            assert_fails(Rig::new(kind, reply.clone().stall()).await.ask().await, Rejected, words);
        }
    }
}

#[tokio::test]
async fn calls_share_a_connection() {
    for kind in KINDS {
        let rig = Rig::new(kind, Reply::says("hello")).await;
        for _ in 0..10 {
            rig.ask().await.unwrap();
        }
        // The pool may open a spare while the last connection is still on its way back.
        let peers: std::collections::HashSet<_> =
            rig.server.requests().iter().map(|request| request.peer).collect();
        assert!(peers.len() <= 3, "{peers:?}");
    }
}

#[tokio::test]
async fn a_body_left_open_after_the_last_event_does_not_hold_the_answer() {
    let last = json!({"choices": [{"delta": {"content": "hi"}, "finish_reason": "stop"}]});
    let rig = Rig::new("openai", Reply::new().event(last).raw("data: [DONE]\n\n").stall()).await;
    assert_eq!(rig.ask().await.unwrap().message.text, "hi");
}
