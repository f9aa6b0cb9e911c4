//! What a case expects of its run, and the ways in which a run falls short.

use std::collections::BTreeSet;

use longrun_core::{agent::Sandbox, invalid::Invalid, limits};
use longrun_proto::v1::{Run, RunStatus};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::script::Call;
use crate::{commands::output::describe, files::choose_from};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    status: Status,
    stop_reason: Option<String>,
    /// All of them, in order.
    calls: Option<Vec<Call>>,
    /// Among any others, in any order.
    called: Vec<Call>,
    not_called: Vec<String>,
    output: Text,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    #[default]
    Succeeded,
    Failed,
    TimedOut,
    Waiting,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Text {
    equals: Option<String>,
    contains: Vec<String>,
    lacks: Vec<String>,
    matches: Option<String>,
    json: Option<Value>,
}

impl Expect {
    /// `tools` are those that an agent or a stub names.
    pub fn check(&self, tools: &BTreeSet<&str>) -> Result<(), Invalid> {
        if let Some((index, name)) =
            self.not_called.iter().enumerate().find(|(_, name)| is_amiss(name, tools))
        {
            let choice = choose_from(name, tools.iter().copied());
            let problem =
                format!("`{name}` is neither listed by the agent nor stubbed, so this cannot fail; {choice}");
            return Err(Invalid::new(format!("not_called[{index}]"), problem));
        }
        match self.output.matches.as_deref().map(Regex::new) {
            Some(Err(error)) => Err(Invalid::new("output.matches", error.to_string())),
            _ => Ok(()),
        }
    }

    pub fn problems(&self, run: &Run, made: &[Call]) -> Vec<String> {
        let mut problems = Vec::new();
        let (status, wanted) = match self.status {
            Status::Succeeded => (RunStatus::Succeeded, "succeeded"),
            Status::Failed => (RunStatus::Failed, "failed"),
            Status::TimedOut => (RunStatus::TimedOut, "timed_out"),
            Status::Waiting => (RunStatus::Waiting, "waiting"),
        };
        if run.status() != status {
            let asked = run.requests.iter().filter_map(|request| request.call.as_ref());
            let asked: String = asked.map(|call| format!(" on {}", describe::call(call))).collect();
            problems.push(format!("status: expected {wanted}, got {}{asked}", describe::standing(run)));
        }
        let reason = describe::word(run.stop_reason().as_str_name(), "STOP_REASON_");
        if let Some(wanted) = self.stop_reason.as_ref().filter(|wanted| **wanted != reason) {
            problems.push(format!("stop_reason: expected {wanted}, got {reason}"));
        }
        if let Some(wanted) = &self.calls
            && (wanted.len() != made.len()
                || wanted.iter().zip(made).any(|(wanted, made)| !fits(wanted, made)))
        {
            problems.push(format!("calls: expected {}\n       got      {}", list(wanted), list(made)));
        }
        for wanted in self.called.iter().filter(|wanted| !made.iter().any(|made| fits(wanted, made))) {
            problems.push(format!("called: expected {} among {}", list([wanted]), list(made)));
        }
        for call in made.iter().filter(|call| self.not_called.iter().any(|name| selects(name, &call.tool))) {
            problems.push(format!("not_called: got {}", list([call])));
        }
        let got = Value::from(run.output.as_str());
        problems.extend(self.output.unmet(&run.output).map(|it| format!("output: expected {it}, got {got}")));
        problems
    }
}

impl Text {
    fn unmet(&self, output: &str) -> impl Iterator<Item = String> {
        let equals = self.equals.iter().filter(|text| text.trim() != output.trim());
        let contains = self.contains.iter().filter(|text| !output.contains(*text));
        let lacks = self.lacks.iter().filter(|text| output.contains(*text));
        let matches =
            self.matches.iter().filter(|it| !Regex::new(it).is_ok_and(|regex| regex.is_match(output)));
        let json =
            self.json.iter().filter(|it| !limits::parse_exactly(output).is_ok_and(|got| holds(&got, it)));
        (equals.map(|text| format!("{text:?}")))
            .chain(contains.map(|text| format!("to contain {text:?}")))
            .chain(lacks.map(|text| format!("to lack {text:?}")))
            .chain(matches.map(|pattern| format!("to match /{pattern}/")))
            .chain(json.map(|json| format!("JSON with {json}")))
    }
}

fn selects(name: &str, tool: &str) -> bool {
    name == tool
        || name.strip_suffix('*').is_some_and(|server| server.ends_with('.') && tool.starts_with(server))
}

/// Plugins bring tools that no file names, so a name without a server is doubted only if it is nearly another.
fn is_amiss(name: &str, tools: &BTreeSet<&str>) -> bool {
    let is_near = |tool: &&str| {
        tool.split_once('.').is_some_and(|(_, bare)| bare == name)
            || strsim::damerau_levenshtein(tool, name) == 1
    };
    let is_known = Sandbox::TOOLS.contains(&name) || tools.iter().any(|tool| selects(name, tool));
    !is_known && (name.contains(['.', '*']) || name.contains("__") || tools.iter().any(is_near))
}

fn fits(wanted: &Call, made: &Call) -> bool {
    wanted.tool == made.tool && holds(&made.arguments.clone().into(), &wanted.arguments.clone().into())
}

/// Equality, except that a map may have more keys, and that 1 is 1.0.
fn holds(got: &Value, wanted: &Value) -> bool {
    match (got, wanted) {
        (Value::Object(got), Value::Object(wanted)) => {
            wanted.iter().all(|(key, wanted)| holds(got.get(key).unwrap_or(&Value::Null), wanted))
        }
        (Value::Array(got), Value::Array(wanted)) => {
            got.len() == wanted.len() && got.iter().zip(wanted).all(|(got, wanted)| holds(got, wanted))
        }
        (Value::Number(got), Value::Number(wanted)) if got.is_f64() || wanted.is_f64() => {
            got.as_f64() == wanted.as_f64()
        }
        _ => got == wanted,
    }
}

fn list<'a>(calls: impl IntoIterator<Item = &'a Call>) -> String {
    let calls =
        calls.into_iter().map(|call| format!("{} {}", call.tool, Value::from(call.arguments.clone())));
    format!("[{}]", calls.collect::<Vec<_>>().join(", "))
}
