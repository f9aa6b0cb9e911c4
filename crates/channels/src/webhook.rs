//! Any service, through a bridge of the operator's: JSON both ways, signed by the scheme of Standard Webhooks.

use std::time::Duration;

use async_trait::async_trait;
use http::{HeaderMap, StatusCode};
use longrun_core::{checkup::Finding, invalid::Invalid};
use longrun_egress::webhook::{Key, Poster, Setback, read_url};
use longrun_secrets::Source;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::{
    Decision, Inbound, Message, News, Outgoing, Post, Receipt, Refusal, Rejection, Service,
    inbound::{fresh_time, signed_header},
};

/// With the channel's name, each still fits an id.
const NAME_BYTES: usize = 128;

pub(crate) struct Webhook {
    secret: Source,
    url: Source,
    poster: Poster,
}

/// One secret signs both ways, so no `type` here is one that is sent.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
enum Body {
    Message {
        conversation: String,
        sender: String,
        text: String,
        #[serde(default)]
        shared: bool,
    },
    Approve {
        sender: String,
        ticket: String,
    },
    Deny {
        sender: String,
        ticket: String,
    },
}

impl Webhook {
    pub fn new(secret: Source, url: Source, timeout: Duration) -> Self {
        Self { secret, url, poster: Poster::new(None, timeout) }
    }

    fn keys(&self) -> Result<Vec<Key>, String> {
        let secret = self.secret.read().map_err(|error| error.to_string())?;
        Key::all(&secret).map_err(|problem| format!("its `secret` {problem}"))
    }

    fn target(&self) -> Result<(Url, Vec<Key>), String> {
        let url = self.url.read().map_err(|error| error.to_string())?;
        Ok((read_url(&url).map_err(|problem| format!("its `url` {problem}"))?, self.keys()?))
    }
}

#[async_trait]
impl Service for Webhook {
    fn read(&self, headers: &HeaderMap, body: &[u8]) -> Result<Post, Rejection> {
        let (id, time) = (signed_header(headers, "webhook-id")?, fresh_time(headers, "webhook-timestamp")?);
        let signatures = signed_header(headers, "webhook-signature")?;
        if !self
            .keys()
            .map_err(Rejection::NoSecret)?
            .iter()
            .any(|key| key.has_signed(id, time, body, signatures))
        {
            return Err(Rejection::Unsigned);
        }
        let body = serde_json::from_slice(body).map_err(|error| Rejection::Malformed(error.to_string()))?;
        let content = content(id, body).map_err(|invalid| Rejection::Malformed(invalid.to_string()))?;
        Ok(Post { content, origin: Value::Null })
    }

    fn shows_refusals(&self) -> bool {
        false
    }

    async fn acknowledge(&self, _: &Value, receipt: &Receipt) -> (StatusCode, Value) {
        let (status, run) = match receipt {
            Receipt::Ignored => ("ignored", None),
            Receipt::Repeat => ("repeat", None),
            Receipt::Started(run) => ("started", Some(run)),
            Receipt::Held(run) => ("held", Some(run)),
            Receipt::Answered(run) => ("answered", Some(run)),
            Receipt::Approved => ("approved", None),
            Receipt::Denied => ("denied", None),
            Receipt::Closed => ("closed", None),
            Receipt::Refused(refusal) => {
                return (status_of(refusal), json!({ "status": "refused", "message": refusal.to_string() }));
            }
        };
        (StatusCode::OK, json!({ "status": status, "run_id": run }))
    }

    fn write(&self, Outgoing { address, run, news }: &Outgoing<'_>) -> Vec<Value> {
        let mut body = match news {
            News::Reply(text) => json!({ "type": "reply", "text": text }),
            News::Failure(text) => json!({ "type": "failure", "text": text }),
            News::Question { ticket, text, options } => {
                json!({ "type": "question", "text": text, "options": options, "ticket": ticket.to_string() })
            }
            News::Decision { ticket, request } => json!({
                "type": "request",
                "kind": request.kind,
                "name": request.tool,
                "arguments": request.arguments,
                "reason": request.reason,
                "ticket": ticket.to_string(),
            }),
        };
        body["conversation"] = json!(address);
        body["run_id"] = json!(run);
        vec![body]
    }

    async fn send(&self, id: &str, part: &Value) -> Result<(), Setback> {
        // The cause may name the operator's files, and so is not for those who list deliveries.
        let (url, keys) = self.target().map_err(|why| {
            tracing::warn!(why, "the url or the secret of a channel cannot be used");
            "its url or its secret cannot be used; the scheduler's log says why".to_owned()
        })?;
        self.poster.post(url, &keys, id, &part.to_string()).await
    }

    async fn examine(&self) -> Finding {
        match self.target() {
            Ok(_) => Finding::good("its secret and its url are well formed"),
            Err(why) => Finding::bad(why, "check the channel's `secret` and `url`"),
        }
    }
}

fn content(id: &str, body: Body) -> Result<Inbound, Invalid> {
    let decision = |sender: String, ticket: String, approves: bool| -> Result<Inbound, Invalid> {
        Ok(Inbound::Decision(Decision { sender: name("sender", sender)?, ticket: ticket.parse()?, approves }))
    };
    match body {
        Body::Approve { sender, ticket } => decision(sender, ticket, true),
        Body::Deny { sender, ticket } => decision(sender, ticket, false),
        Body::Message { conversation, sender, text, shared } => Ok(Inbound::Message(Message {
            id: name("webhook-id", id.to_owned())?,
            address: conversation.clone(),
            conversation: name("conversation", conversation)?,
            is_shared: shared,
            is_addressed: true,
            sender: name("sender", sender)?,
            text,
        })),
    }
}

fn name(field: &str, text: String) -> Result<String, Invalid> {
    match (1..=NAME_BYTES).contains(&text.len()) && !text.chars().any(char::is_control) {
        true => Ok(text),
        false => {
            Err(Invalid::new(field, format!("must be 1 to {NAME_BYTES} bytes, without control characters")))
        }
    }
}

fn status_of(refusal: &Refusal) -> StatusCode {
    match refusal {
        Refusal::Stranger | Refusal::NotApprover | Refusal::OthersConversation => StatusCode::FORBIDDEN,
        Refusal::NoText | Refusal::Unfit(_) => StatusCode::BAD_REQUEST,
        Refusal::Busy | Refusal::BudgetSpent => StatusCode::TOO_MANY_REQUESTS,
        Refusal::Misconfigured => StatusCode::SERVICE_UNAVAILABLE,
    }
}
