//! What a conversation is told of a run.

use longrun_core::{
    id::RunId,
    request::{Request, RequestKind},
    run::{Outcome, Status},
};
use serde_json::Value;

use crate::Ticket;

#[derive(Debug)]
pub struct Outgoing<'a> {
    /// That of the message which started the run.
    pub address: &'a str,
    pub run: RunId,
    pub news: News<'a>,
}

/// Its texts may be a model's, and are not escaped.
#[derive(Debug)]
pub enum News<'a> {
    Reply(&'a str),
    /// The run ended without one. The cause is left out, as it may name the operator's servers.
    Failure(&'static str),
    Question {
        ticket: Ticket,
        text: String,
        options: Vec<String>,
    },
    /// Any other request.
    Decision {
        ticket: Ticket,
        request: &'a Request,
    },
}

impl<'a> News<'a> {
    pub fn of_ending(outcome: &'a Outcome) -> Self {
        match outcome.stop.reason.status() {
            Status::Succeeded => Self::Reply(&outcome.output),
            Status::Cancelled => Self::Failure("The agent was stopped before it could answer."),
            Status::TimedOut => Self::Failure("The agent ran out of time."),
            _ => Self::Failure("Something went wrong, and the agent could not answer."),
        }
    }

    pub fn of_request(root: RunId, asker: RunId, request: &'a Request) -> Self {
        let ticket = Ticket { root, asker, request: request.id };
        if request.kind != RequestKind::Question {
            return Self::Decision { ticket, request };
        }
        let asked: Value = serde_json::from_str(&request.arguments).unwrap_or_default();
        let options = asked["options"].as_array().into_iter().flatten().filter_map(Value::as_str);
        Self::Question {
            ticket,
            text: asked["question"].as_str().unwrap_or_default().to_owned(),
            options: options.map(str::to_owned).collect(),
        }
    }
}
