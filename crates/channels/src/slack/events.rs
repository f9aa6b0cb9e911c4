//! Reads what Slack posts: events as JSON, and presses of buttons as JSON inside a form.
//!
//! A field's type differs from one kind of event to the next, so whatever lacks the expected shape is ignored.

use serde_json::{Value, json};

use super::{
    markup::unescape,
    messages::{APPROVE, DENY},
};
use crate::{Decision, Inbound, Message, Post, Rejection};

/// Slack's own users, whose messages may have no `bot_id`.
const SLACK_ITSELF: [&str; 2] = ["USLACK", "USLACKBOT"];

pub(super) fn read(body: &[u8]) -> Result<Post, Rejection> {
    let payload: Result<Value, _> = match url::form_urlencoded::parse(body).next() {
        Some((name, payload)) if name == "payload" => serde_json::from_str(&payload),
        _ => serde_json::from_slice(body),
    };
    let payload = payload.map_err(|error| Rejection::Malformed(error.to_string()))?;
    let post = match payload["type"].as_str() {
        Some("url_verification") => {
            Some(Post { content: Inbound::Other, origin: json!({ "challenge": payload["challenge"] }) })
        }
        Some("event_callback") => message(&payload),
        Some("block_actions") => press(&payload),
        _ => None,
    };
    Ok(post.unwrap_or(Post { content: Inbound::Other, origin: Value::Null }))
}

fn message(payload: &Value) -> Option<Post> {
    let event = &payload["event"];
    let (kind, sender) = (event["type"].as_str()?, event["user"].as_str()?);
    let (channel, ts) = (event["channel"].as_str()?, event["ts"].as_str()?);
    let mut installed = payload["authorizations"].as_array().into_iter().flatten();
    let bot = installed.find(|it| it["is_bot"] == true).and_then(|it| it["user_id"].as_str());
    // No bot is listened to, or two could answer each other for ever.
    let is_by_a_person = event["bot_id"].is_null() && bot != Some(sender) && !SLACK_ITSELF.contains(&sender);
    let is_new = event["edited"].is_null()
        && matches!(event["subtype"].as_str(), None | Some("thread_broadcast" | "file_share"));
    if !matches!(kind, "message" | "app_mention") || !is_by_a_person || !is_new {
        return None;
    }

    let (text, mention) = (event["text"].as_str().unwrap_or_default(), bot.map(|bot| format!("<@{bot}>")));
    // An `app_mention` has no `channel_type`, and must lead to the same thread as its `message`.
    let is_direct = event["channel_type"] == "im" || channel.starts_with('D');
    let thread = event["thread_ts"].as_str();
    let is_addressed = is_direct
        || kind == "app_mention"
        || mention.as_deref().is_some_and(|mention| text.contains(mention));
    if !is_addressed && thread.is_none() {
        return None;
    }
    let text = mention.map_or_else(|| text.to_owned(), |mention| text.replace(&mention, ""));
    let address = match thread {
        None if is_direct => channel.to_owned(),
        _ => format!("{channel}:{}", thread.unwrap_or(ts)),
    };
    let message = Message {
        // Not the event's id: a mention comes as two events.
        id: format!("{channel}:{ts}"),
        conversation: if is_direct { channel.to_owned() } else { address.clone() },
        is_shared: !is_direct,
        is_addressed,
        sender: sender.to_owned(),
        text: unescape(text.trim()),
        address,
    };
    let origin = json!({ "channel": channel, "user": sender, "thread_ts": thread });
    Some(Post { content: Inbound::Message(message), origin })
}

fn press(payload: &Value) -> Option<Post> {
    let (action, message, sender) =
        (&payload["actions"][0], &payload["message"], payload["user"]["id"].as_str()?);
    let approves = match action["action_id"].as_str()? {
        APPROVE => true,
        DENY => false,
        _ => return None,
    };
    let decision =
        Decision { sender: sender.to_owned(), ticket: action["value"].as_str()?.parse().ok()?, approves };
    let origin = json!({
        "channel": payload["channel"]["id"],
        "user": sender,
        "thread_ts": message["thread_ts"],
        "ts": message["ts"],
        "blocks": message["blocks"],
    });
    Some(Post { content: Inbound::Decision(decision), origin })
}
