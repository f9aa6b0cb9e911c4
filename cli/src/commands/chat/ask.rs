//! Puts a run's request to the person, and reads their answer.

use longrun_core::limits;
use longrun_proto::v1::{Part, Request, RequestKind, answer};
use serde_json::Value;

use super::{say, split};
use crate::commands::output::{DIM, YELLOW, clean, describe};

pub enum Reading {
    Answer(answer::Kind),
    /// This is to be put on the line.
    Edit(String),
    Unclear,
}

pub fn show(request: &Request) {
    let call = request.call.as_ref().map(describe::call).unwrap_or_default();
    let who = if request.scope.is_empty() { String::new() } else { format!("{} │ ", request.scope) };
    let what = match request.kind() {
        RequestKind::Approval => format!("Approve {call}?"),
        RequestKind::Pause => format!("Paused at {}. Go on?", call.trim_end_matches(" {}")),
        RequestKind::UnknownOutcome => format!("{call} may or may not have taken effect. Make it again?"),
        RequestKind::Question => arguments(request)["question"].as_str().map_or(call, String::from),
        _ => format!("What is the result of {call}?"),
    };
    say::lines(YELLOW, "? ", &(who + &what));
    for (option, number) in options(request).iter().zip(1..) {
        say::lines(YELLOW, &format!("  {number}. "), &clean::line(option));
    }
    if !request.reason.is_empty() {
        say::lines(DIM, "  ", &clean::line(&request.reason));
    }
    if request.expire_time.is_some() {
        say::lines(DIM, "  ", &format!("Open until {}.", describe::time(request.expire_time)));
    }
}

pub fn prompt(request: &Request) -> &'static str {
    if takes_text(request) { "answer> " } else { "y/n> " }
}

pub fn hint(request: &Request) -> &'static str {
    match request.kind() {
        RequestKind::Approval => "y approves · n [REASON] denies · e edits the arguments",
        RequestKind::Pause => "y goes on · n [REASON] fails the run",
        RequestKind::UnknownOutcome => "y makes it again · n does not · r TEXT gives the result it had",
        _ if options(request).is_empty() => "Type the answer · /deny [REASON] refuses",
        _ => "Type a number or your own answer · /deny [REASON] refuses",
    }
}

pub fn read(request: &Request, line: &str) -> Reading {
    let result = |text: &str| {
        answer::Kind::Result(answer::Result { content: vec![Part::text(text)], is_error: false })
    };
    if takes_text(request) {
        let (options, line) = (options(request), line.trim());
        // Among the options 10, 2 and 1, "1" is itself.
        let number = line.parse::<usize>().ok().filter(|_| options.iter().all(|option| option != line));
        let chosen = number.and_then(|number| options.get(number.checked_sub(1)?));
        return Reading::Answer(result(chosen.map_or(line, String::as_str)));
    }
    let (word, rest) = split(line);
    Reading::Answer(match (word.to_lowercase().trim_end_matches(','), rest, request.kind()) {
        ("y" | "yes", "", _) => answer::Kind::Approve(answer::Approve { arguments: None }),
        ("n" | "no", reason, _) => denial(reason),
        ("e" | "edit", "", RequestKind::Approval) => {
            return Reading::Edit(format!("e {}", clean::line(&arguments(request).to_string())));
        }
        ("e" | "edit", json, RequestKind::Approval) => {
            answer::Kind::Approve(answer::Approve { arguments: Some(json.into()) })
        }
        ("r", text, RequestKind::UnknownOutcome) if !text.is_empty() => result(text),
        _ => return Reading::Unclear,
    })
}

pub fn denial(reason: &str) -> answer::Kind {
    answer::Kind::Deny(answer::Deny { reason: reason.into() })
}

fn takes_text(request: &Request) -> bool {
    !matches!(request.kind(), RequestKind::Approval | RequestKind::Pause | RequestKind::UnknownOutcome)
}

fn arguments(request: &Request) -> Value {
    let parsed = request.call.as_ref().and_then(|call| limits::parse_exactly(&call.arguments).ok());
    parsed.unwrap_or_else(|| Value::Object(<_>::default()))
}

fn options(request: &Request) -> Vec<String> {
    if request.kind() != RequestKind::Question {
        return Vec::new();
    }
    serde_json::from_value(arguments(request)["options"].clone()).unwrap_or_default()
}
