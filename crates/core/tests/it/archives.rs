//! An archive comes from outside, and is taken only if it is a thread at rest.

use std::sync::Arc;

use longrun_core::{
    agent::Pinned,
    archive::{Archive, Object, Run, Thread},
    id::{RunId, Seq, Version},
    log::{Entry, Event, Fold, Scope, Source},
    message::{Assistant, Message, ToolCall, check_pairing},
    prompt::{Digest, ModelChoice, Prompt},
    run::{Input, Lineage, Outcome, RunSpec, StopReason},
    time::Timestamp,
};
use proptest::{prelude::*, sample::Index};
use serde_json::{Value, json};

use crate::generate::{seeded, threads};

fn id(number: u128) -> RunId {
    RunId(uuid::Uuid::from_u128(number))
}

fn agent() -> Pinned {
    Pinned { name: "helper".parse().unwrap(), version: Version(1) }
}

fn said(message: Message) -> Event {
    Event::MessageAdded { source: Source::Input, message: Arc::new(message), id: None }
}

fn thread(number: u128, parent: Option<RunId>) -> Thread {
    let prompt =
        Prompt { model: ModelChoice::default(), instructions: Some(Digest::of(b"Help.")), tools: None };
    let events = [
        Event::RunStarted { run: id(number), agent: agent() },
        said(Message::user("hello")),
        Event::PromptSet(prompt),
        Event::RunEnded { run: id(number), stop: StopReason::Cancelled.into() },
    ];
    let entry = |(seq, event)| Entry { seq: Seq(seq), at: Timestamp(seq), scope: Scope::ROOT, event };
    let lineage = parent.map(|parent| Lineage { parent, depth: 1, max_depth: 3, budget: Default::default() });
    let run = Run {
        id: id(number),
        agent: agent(),
        user: None,
        metadata: [].into(),
        spec: Arc::new(RunSpec {
            lineage,
            ..RunSpec::new(Input::Messages(vec![Message::user("hello").into()]))
        }),
        base: Some(Seq(0)),
        seq: Seq(4),
        outcome: Outcome {
            files: None,
            stop: StopReason::Cancelled.into(),
            output: String::new(),
            usage: Default::default(),
            steps: 0,
        },
        created_at: Timestamp(1),
        started_at: Some(Timestamp(2)),
        ended_at: Some(Timestamp(3)),
    };
    Thread {
        id: format!("t{number}").parse().unwrap(),
        user: Some("ada".parse().unwrap()),
        guests: Vec::new(),
        metadata: [("k".into(), "v".into())].into(),
        ttl: None,
        created_at: Timestamp(1),
        log: (1..).zip(events).map(entry).collect(),
        runs: vec![run],
        prompts: vec!["Help.".into()],
        objects: vec![Object(vec![0, 255, 7].into())],
    }
}

/// A thread, and that of its run's child.
fn family() -> Archive {
    Archive::new(vec![thread(1, None), thread(2, Some(id(1)))])
}

fn read(archive: &impl serde::Serialize) -> Result<Archive, String> {
    Archive::from_json(&serde_json::to_vec(archive).unwrap()).map_err(|refusal| refusal.to_string())
}

fn with_log(log: &[Entry]) -> Archive {
    Archive::new(vec![Thread { log: log.to_vec(), runs: Vec::new(), ..thread(1, None) }])
}

fn at_rest(thread: &crate::generate::Thread) -> &[Entry] {
    &thread.log[..thread.live.iter().rposition(|fold| fold.run.is_none()).unwrap()]
}

fn pointers(value: &Value, here: String, all: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(n, it)| pointers(it, format!("{here}/{n}"), all))
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(key, it)| pointers(it, format!("{here}/{key}"), all))
        }
        _ => {}
    }
    all.push(here);
}

#[test]
fn an_archive_is_read_back_whole_and_refused_wherever_it_is_cut() {
    assert_eq!(format!("{:?}", read(&family()).unwrap()), format!("{:?}", family()));
    let json = serde_json::to_vec(&family()).unwrap();
    for end in 0..json.len() {
        assert!(Archive::from_json(&json[..end]).unwrap_err().problem.contains("cut off"));
    }
}

#[test]
fn an_archive_that_contradicts_itself_is_refused_with_the_cause() {
    type Spoil = fn(&mut Vec<Thread>);
    let cases: [(Spoil, &str); 15] = [
        (Vec::clear, "no thread"),
        (|all| all.reverse(), "no earlier run"),
        (|all| all[0].runs.clear(), "no earlier run"),
        (|all| all[1] = thread(2, Some(id(2))), "no earlier run"),
        (|all| all[1].id = all[0].id.clone(), "twice"),
        (|all| all[1].runs[0].id = id(1), "twice"),
        (|all| all[0].runs[0].seq = Seq(5), "outside the log"),
        (|all| all[0].runs[0].base = Some(Seq(5)), "outside the log"),
        (|all| all[0].runs[0].base = Some(Seq(-1)), "outside the log"),
        (|all| all[1].prompts[0].push('!'), "is missing"),
        (|all| all[0].log[1].event = Event::Rewound { to: Seq(2) }, "not before it"),
        (|all| all[0].log[1].event = Event::Rewound { to: Seq(-1) }, "not before it"),
        (|all| all[0].ttl = Some(std::time::Duration::ZERO), "ttl"),
        (|all| all[0].metadata.extend((0..200).map(|n| (n.to_string(), String::new()))), "metadata"),
        (
            |all| {
                let call = ToolCall { id: "call".into(), name: "look".into(), arguments: "{}".into() };
                all[0].log[1].event =
                    said(Message::Assistant(Assistant { calls: vec![call], ..Assistant::default() }));
            },
            "the history",
        ),
    ];
    for (number, (spoil, cause)) in cases.into_iter().enumerate() {
        let mut archive = family();
        spoil(&mut archive.threads);
        let refusal = read(&archive).err().unwrap_or_default();
        assert!(refusal.contains(cause), "case {number}: {refusal}");
    }
}

#[test]
fn a_value_of_the_wrong_shape_is_refused() {
    for (pointer, value, cause) in [
        ("/format", json!(200), "upgrade"),
        ("/format", json!("1"), "damaged"),
        ("/threads/0/id", json!(""), "damaged"),
        ("/threads/0/user", json!("a\0"), "damaged"),
        ("/threads/0/objects/0", json!("not base64"), "damaged"),
        ("/threads/0/log/0/event", json!({ "unheard_of": {} }), "damaged"),
        ("/threads/0/runs/0/outcome", json!(null), "damaged"),
    ] {
        let mut archive = json!(family());
        *archive.pointer_mut(pointer).unwrap() = value;
        assert!(read(&archive).expect_err(pointer).contains(cause), "{pointer}");
    }
    let deep = format!(r#"{{"format":1,"threads":{}"#, "[".repeat(100_000));
    assert!(Archive::from_json(deep.as_bytes()).is_err());
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_log_at_rest_is_read_back(thread in threads()) {
        let log = at_rest(&thread);
        prop_assert_eq!(&read(&with_log(log)).unwrap().threads[0].log, log);
    }

    #[test]
    fn a_damaged_log_is_refused_or_still_has_a_valid_history(thread in threads(), places: [(Index, Index); 8]) {
        let odd = [json!(null), json!(-1), json!(i64::MAX), json!(u32::MAX), json!(""), json!("/"), json!([]), json!({})];
        let (log, mut all) = (at_rest(&thread), Vec::new());
        let whole = json!(with_log(log));
        pointers(&whole, String::new(), &mut all);
        for (here, there) in places.into_iter().filter(|_| !log.is_empty()) {
            let (mut overwritten, mut moved, mut short) = (whole.clone(), log.to_vec(), log.to_vec());
            if let Some(value) = overwritten.pointer_mut(here.get::<String>(&all)) {
                *value = there.get(&odd).clone();
            }
            moved.swap(here.index(log.len()), there.index(log.len()));
            short.remove(here.index(log.len()));
            for archive in [read(&overwritten), read(&with_log(&moved)), read(&with_log(&short))].into_iter().flatten() {
                let history = Fold::of(&archive.threads[0].log).root.messages;
                prop_assert_eq!(check_pairing(history.iter().map(AsRef::as_ref)), Ok(()));
            }
        }
    }
}
