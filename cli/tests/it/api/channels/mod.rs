mod approvals;
mod conversations;
mod posting;
mod webhook;

use longrun_testkit::slack::{self, BOT, Signed, Slack};

use super::support::*;

const ANN: &str = "UANN";
const BOB: &str = "UBOB";

/// A channel on this Slack, for the agent `a`.
fn on(slack: &Slack, more: Value) -> Value {
    let mut channel = json!({
        "kind": "slack",
        "agent": "a",
        "secret": slack::SIGNING_SECRET,
        "token": slack::TOKEN,
        "base_url": slack.base_url(),
        "allow": [ANN, BOB],
    });
    channel.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    channel
}

/// The event for a message. The ids of direct conversations start with `D`.
fn message(channel: &str, ts: &str, user: &str, text: &str) -> Value {
    let kind = if channel.starts_with('D') { "im" } else { "channel" };
    let text = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace("@bot", &format!("<@{BOT}>"));
    json!({ "type": "message", "channel": channel, "channel_type": kind, "ts": ts, "user": user, "text": text })
}

/// The second event for a message that mentions the app.
fn app_mention(mut message: Value) -> Value {
    message.as_object_mut().unwrap().remove("channel_type");
    with(message, "type", "app_mention")
}

fn with(mut event: Value, key: &str, value: &str) -> Value {
    event[key] = json!(value);
    event
}

async fn post(api: &Api, channel: &str, Signed { headers, body }: Signed) -> (u16, Value) {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = http.post(format!("{}/v1/channels/{channel}", api.url)).body(body);
    let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    let response = within(request.send()).await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

/// To the channel `chat`, which must take it.
async fn send(api: &Api, signed: Signed) {
    assert_eq!(post(api, "chat", signed).await, (200, json!({})));
}

async fn tell(api: &Api, event: Value) {
    send(api, slack::event(event)).await;
}

/// Newest first.
async fn runs(api: &Api) -> Vec<Run> {
    api.list(ListRunsRequest::default()).await
}

/// What only one person in a conversation was shown.
fn asides(slack: &Slack, channel: &str) -> Vec<String> {
    slack.taken("chat.postEphemeral", channel).iter().map(slack::Call::text).collect()
}
