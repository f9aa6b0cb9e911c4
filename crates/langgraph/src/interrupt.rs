//! A run's open requests as interrupts, and the value that resumes them as answers.

use longrun_core::{
    breakpoints::TOOLS,
    id::RunId,
    invalid::{Invalid, quote},
    message::Part,
    prompt::Digest,
    request::{Answer, Request, RequestKind},
};
use longrun_store::StoredRequest;
use serde_json::{Value, json};

use crate::{message, stream::node_of};

const RESUME: &str = "command.resume";

/// All the approvals of one step, or any other request.
pub struct Interrupt {
    pub id: String,
    run: RunId,
    first: Request,
    requests: Vec<StoredRequest>,
}

pub type Answered<'a> = (&'a StoredRequest, Answer);

impl Interrupt {
    pub fn all(open: Vec<StoredRequest>) -> Vec<Self> {
        let mut all = Vec::<Self>::new();
        for stored in open.into_iter().filter(|stored| stored.open.request.kind.takes_answer()) {
            let (run, request) = (stored.run, &stored.open.request);
            let is_sibling =
                |it: &&mut Self| (it.run, &it.first.scope) == (run, &request.scope) && is_review(&it.first);
            match all.iter_mut().find(is_sibling).filter(|_| is_review(request)) {
                Some(interrupt) => interrupt.requests.push(stored),
                None => {
                    let id = Digest::of(format!("{run} {}", request.id).as_bytes()).0.simple().to_string();
                    all.push(Self { id, run, first: request.clone(), requests: vec![stored] });
                }
            }
        }
        all
    }

    /// A breakpoint stops a run with no interrupt to show.
    pub fn is_shown(&self) -> bool {
        !self.first.is_breakpoint()
    }

    pub fn list(all: &[Self]) -> Value {
        all.iter().filter(|it| it.is_shown()).map(Self::to_json).collect()
    }

    pub fn to_json(&self) -> Value {
        json!({ "id": self.id, "value": self.value() })
    }

    pub(crate) fn node(&self) -> &str {
        node_of(&self.first.scope).unwrap_or(TOOLS)
    }

    pub(crate) fn value(&self) -> Value {
        let arguments =
            |request: &Request| message::arguments(&request.arguments).unwrap_or_else(|| json!({}));
        let requests = self.requests.iter().map(|stored| &stored.open.request);
        match self.first.kind {
            RequestKind::Question => arguments(&self.first),
            RequestKind::ClientTool => {
                let call = json!({ "id": self.first.call_id, "name": self.first.tool, "args": arguments(&self.first) });
                json!({ "type": "tool", "tool_call": call })
            }
            _ => {
                let action = |it: &Request| json!({ "name": it.tool, "args": arguments(it), "description": description(it) });
                let review =
                    |it: &Request| json!({ "action_name": it.tool, "allowed_decisions": decisions(it.kind) });
                json!({
                    "action_requests": Vec::from_iter(requests.clone().map(action)),
                    "review_configs": Vec::from_iter(requests.map(review)),
                })
            }
        }
    }

    fn answers(&self, value: &Value) -> Result<Vec<Answered<'_>>, String> {
        let answers = match self.first.kind {
            _ if !self.is_shown() => vec![Answer::Approve { arguments: None }],
            RequestKind::Question => vec![result(value, false)],
            RequestKind::ClientTool => {
                let value = value.get(&self.first.call_id).unwrap_or(value);
                match value
                    .as_object()
                    .filter(|fields| fields.len() == 1)
                    .and_then(|fields| fields.get("error"))
                {
                    Some(error) => vec![result(error, true)],
                    None => vec![result(value, false)],
                }
            }
            _ => {
                let given = value["decisions"].as_array().filter(|all| all.len() == self.requests.len());
                let count = || {
                    format!(
                        "needs `decisions`, a list of {}: one for each action, in order",
                        self.requests.len()
                    )
                };
                let decide = |(stored, it): (&StoredRequest, _)| decision(&stored.open.request, it);
                self.requests.iter().zip(given.ok_or_else(count)?).map(decide).collect::<Result<_, _>>()?
            }
        };
        Ok(self.requests.iter().zip(answers).collect())
    }
}

/// All are checked before any is given, since they are given one by one. Without a value, only breakpoints are passed.
/// `is_known` tells the keys that name something which may no longer be open.
pub fn resume<'a>(
    open: &'a [Interrupt],
    value: Option<&Value>,
    is_known: impl Fn(&str) -> bool,
) -> Result<Vec<Answered<'a>>, Invalid> {
    let refuse = |problem: String| Invalid::new(RESUME, problem);
    let (shown, breakpoints): (Vec<_>, Vec<_>) = open.iter().partition(|it| it.is_shown());
    let mut given = Vec::from_iter(breakpoints.into_iter().map(|it| (it, &Value::Null)));
    let named = |key: &str| {
        shown
            .iter()
            .find(|it| it.id == key || (it.first.kind == RequestKind::ClientTool && it.first.call_id == key))
    };
    let is_id = |key: &String| {
        named(key).is_some()
            || is_known(key)
            || (key.len() == 32 && key.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    match (value, &shown[..]) {
        (Some(Value::Object(by_id)), _) if !by_id.is_empty() && by_id.keys().all(is_id) => {
            for (id, value) in by_id {
                let gone =
                    || refuse(format!("{} is no open interrupt; it may have been answered", quote(id)));
                given.push((*named(id).ok_or_else(gone)?, value));
            }
        }
        (None, _) => {}
        (Some(_), []) => {
            return Err(refuse(
                "answers nothing at a breakpoint; go on with no input, or cancel the run".into(),
            ));
        }
        (Some(value), [only]) => given.push((*only, value)),
        (Some(_), several) => {
            return Err(refuse(format!("must be a map by id, as {} interrupts are open", several.len())));
        }
    }
    let answers =
        given.into_iter().map(|(interrupt, value)| interrupt.answers(value)).collect::<Result<Vec<_>, _>>();
    let answers = Vec::from_iter(answers.map_err(refuse)?.into_iter().flatten());
    answers
        .iter()
        .try_for_each(|(stored, answer)| stored.open.check(answer))
        .map_err(|it| refuse(it.to_string()))?;
    Ok(answers)
}

fn is_review(request: &Request) -> bool {
    request.kind.needs_approver() && !request.is_breakpoint()
}

fn decisions(kind: RequestKind) -> &'static [&'static str] {
    match kind {
        RequestKind::Approval => &["approve", "edit", "reject"],
        RequestKind::UnknownOutcome => &["approve", "reject", "respond"],
        _ => &["approve", "reject"],
    }
}

fn description(request: &Request) -> String {
    match request.kind {
        RequestKind::UnknownOutcome => {
            format!("The call of {} may have taken effect. Make it again?", request.tool)
        }
        RequestKind::Pause => format!("{} waits for approval: {}", request.tool, request.reason),
        _ => format!("The call of {} needs approval. {}", request.tool, request.reason).trim_end().to_owned(),
    }
}

fn decision(request: &Request, decision: &Value) -> Result<Answer, String> {
    let allowed = decisions(request.kind);
    match decision["type"].as_str().filter(|kind| allowed.contains(kind)) {
        Some("approve") => Ok(Answer::Approve { arguments: None }),
        Some("reject") => {
            Ok(Answer::Deny { reason: decision["message"].as_str().unwrap_or_default().into() })
        }
        Some("respond") => Ok(result(&decision["message"], false)),
        Some(_) => match decision.get("edited_action").or(decision.get("editedAction")) {
            Some(edited) if edited["name"].as_str().is_none_or(|name| name == request.tool) => {
                Ok(Answer::Approve { arguments: Some(edited["args"].to_string()) })
            }
            _ => Err(format!(
                "an edit needs an `edited_action`, which keeps the name {}",
                quote(&request.tool)
            )),
        },
        None => Err(format!(
            "the `type` of the decision on {} must be one of {}",
            quote(&request.tool),
            allowed.join(", ")
        )),
    }
}

fn result(value: &Value, is_error: bool) -> Answer {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Answer::Result { content: vec![Part::Text(text)], is_error }
}
