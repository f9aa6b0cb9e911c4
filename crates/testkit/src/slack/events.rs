//! What Slack posts to an app.

use std::time::SystemTime;

use hmac::{Hmac, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use super::{BOT, Call, SIGNING_SECRET, strict};

#[derive(Clone, Debug)]
pub struct Signed {
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

/// Signs a body as if that was so many seconds ago.
pub fn sign(secret: &str, age: u64, body: String) -> Signed {
    let time = SystemTime::UNIX_EPOCH.elapsed().expect("a clock").as_secs() - age;
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("any length");
    let signature = hex::encode(mac.chain_update(format!("v0:{time}:{body}")).finalize().into_bytes());
    let kind = if body.starts_with('{') { "application/json" } else { "application/x-www-form-urlencoded" };
    let headers = vec![
        ("content-type", kind.to_owned()),
        ("x-slack-request-timestamp", time.to_string()),
        ("x-slack-signature", format!("v0={signature}")),
    ];
    Signed { headers, body }
}

/// An event in its envelope, under an id of its own.
pub fn event(event: Value) -> Signed {
    let envelope = json!({
        "type": "event_callback",
        "team_id": "T1",
        "api_app_id": "A1",
        "event_id": format!("Ev{}", fastrand::u64(..)),
        "authorizations": [{ "team_id": "T1", "user_id": BOT, "is_bot": true }],
        "event": event,
    });
    sign(SIGNING_SECRET, 0, envelope.to_string())
}

/// Someone presses a button of one of the app's messages.
pub fn press(message: &Call, label: &str, user: &str) -> Signed {
    let button = strict::buttons(&message.arguments).find(|button| button["text"]["text"] == label);
    let button = button.unwrap_or_else(|| panic!("there is no button {label} in {message:?}"));
    let mut shown = message.arguments.clone();
    shown["ts"] = json!(message.ts);
    let payload = json!({
        "type": "block_actions",
        "team": { "id": "T1" },
        "user": { "id": user, "team_id": "T1" },
        "channel": { "id": message.arguments["channel"] },
        "container": { "type": "message", "message_ts": message.ts },
        "message": shown,
        "actions": [button],
    });
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", &payload.to_string())
        .finish();
    sign(SIGNING_SECRET, 0, form)
}
