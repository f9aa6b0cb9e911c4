//! What comes from a service, and what becomes of it.

use std::{fmt, str::FromStr};

use http::HeaderMap;
use longrun_core::{
    id::{RunId, Seq},
    invalid::Invalid,
    time::Timestamp,
};
use serde_json::Value;

/// How far the time in a signature may be from this machine's.
const WINDOW_SECONDS: u64 = 300;

#[derive(Debug)]
pub struct Post {
    pub content: Inbound,
    /// Whatever the service needs to acknowledge it.
    pub origin: Value,
}

#[derive(Debug)]
pub enum Inbound {
    Message(Message),
    Decision(Decision),
    /// A handshake, an echo, an edit, or anything else that asks nothing of an agent.
    Other,
}

#[derive(Debug)]
pub struct Message {
    /// The same in every copy of it.
    pub id: String,
    pub conversation: String,
    /// Whether others than the sender may write in the conversation.
    pub is_shared: bool,
    /// If not, it counts only in a conversation that the agent is in already.
    pub is_addressed: bool,
    pub sender: String,
    pub text: String,
    /// Where its answer goes.
    pub address: String,
}

#[derive(Debug)]
pub struct Decision {
    pub sender: String,
    pub ticket: Ticket,
    pub approves: bool,
}

/// Names a request to the outside. It is no secret, and grants nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// The run that the channel started, and the one that asks: itself or a descendant.
    pub root: RunId,
    pub asker: RunId,
    pub request: Seq,
}

/// Why a post is not read.
#[derive(Debug)]
pub enum Rejection {
    /// Its signature is missing, wrong or old.
    Unsigned,
    Malformed(String),
    /// The channel's secret cannot be used. The text is for the operator.
    NoSecret(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Receipt {
    Ignored,
    /// A copy of it came before.
    Repeat,
    Started(RunId),
    /// Its run is behind one that waits for a person.
    Held(RunId),
    /// It was the answer to this run's question.
    Answered(RunId),
    Approved,
    Denied,
    /// The request that it decides is no longer open.
    Closed,
    Refused(Refusal),
}

/// Its text is shown to the sender, and so says nothing of the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Stranger,
    NotApprover,
    OthersConversation,
    NoText,
    /// It is not an answer that the request takes.
    Unfit(String),
    Busy,
    BudgetSpent,
    Misconfigured,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stranger => "You are not among those who may talk to this agent.",
            Self::NotApprover => "You may not decide this request.",
            Self::OthersConversation => "This conversation is someone else's.",
            Self::NoText => "The agent reads only text, and this message has none.",
            Self::Unfit(problem) => return write!(f, "That answer does not fit: {problem}"),
            Self::Busy => "The agent has too much to do. Send your message again in a while.",
            Self::BudgetSpent => "The agent has used up its budget.",
            Self::Misconfigured => "The agent cannot take messages. Its operator's log says why.",
        })
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.root, self.asker, self.request)
    }
}

impl FromStr for Ticket {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let read = || {
            let (root, rest) = text.split_once(':')?;
            let (asker, request) = rest.split_once(':')?;
            Some(Self {
                root: root.parse().ok()?,
                asker: asker.parse().ok()?,
                request: Seq(request.parse().ok()?),
            })
        };
        read().ok_or_else(|| Invalid::new("ticket", "is not one that Longrun gave out"))
    }
}

pub(crate) fn signed_header<'a>(headers: &'a HeaderMap, name: &str) -> Result<&'a str, Rejection> {
    headers.get(name).and_then(|value| value.to_str().ok()).ok_or(Rejection::Unsigned)
}

/// The seconds since 1970 in a header, if they are near enough to now.
pub(crate) fn fresh_time(headers: &HeaderMap, name: &str) -> Result<i64, Rejection> {
    let time = signed_header(headers, name)?.parse::<i64>().ok();
    time.filter(|time| time.abs_diff(Timestamp::now().0 / 1000) <= WINDOW_SECONDS).ok_or(Rejection::Unsigned)
}
