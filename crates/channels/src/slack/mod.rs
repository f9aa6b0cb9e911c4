//! Slack: the Events API and buttons in, the Web API out.

mod client;
mod events;
mod markup;
mod messages;
mod split;

use std::time::Duration;

use async_trait::async_trait;
use hmac::{Hmac, Mac};
use http::{HeaderMap, StatusCode};
use longrun_core::checkup::Finding;
use longrun_egress::webhook::Setback;
use longrun_secrets::Source;
use serde_json::{Value, json};
use sha2::Sha256;
use url::Url;

use self::client::Client;
use crate::{
    Outgoing, Post, Receipt, Rejection, Service,
    inbound::{fresh_time, signed_header},
};

pub(crate) struct Slack {
    /// Several, with spaces between, are all taken.
    secret: Source,
    client: Client,
}

impl Slack {
    pub fn new(secret: Source, token: Source, base: Url, timeout: Duration) -> Self {
        Self { secret, client: Client::new(token, base, timeout) }
    }

    fn verify(&self, headers: &HeaderMap, body: &[u8]) -> Result<(), Rejection> {
        let time = fresh_time(headers, "x-slack-request-timestamp")?;
        let signature = signed_header(headers, "x-slack-signature")?.strip_prefix("v0=");
        let signature = signature.and_then(|digits| hex::decode(digits).ok()).ok_or(Rejection::Unsigned)?;
        let secrets = self.secret.read().map_err(|error| Rejection::NoSecret(error.to_string()))?;
        let has_signed = |secret: &str| {
            Hmac::<Sha256>::new_from_slice(secret.as_bytes()).is_ok_and(|mac| {
                mac.chain_update(format!("v0:{time}:")).chain_update(body).verify_slice(&signature).is_ok()
            })
        };
        if secrets.split_whitespace().any(has_signed) { Ok(()) } else { Err(Rejection::Unsigned) }
    }
}

#[async_trait]
impl Service for Slack {
    fn read(&self, headers: &HeaderMap, body: &[u8]) -> Result<Post, Rejection> {
        self.verify(headers, body)?;
        events::read(body)
    }

    fn shows_refusals(&self) -> bool {
        true
    }

    /// Always 200, since Slack sends anything else again, and stops calling an app that often fails.
    async fn acknowledge(&self, origin: &Value, receipt: &Receipt) -> (StatusCode, Value) {
        if let Some((method, arguments)) = messages::acknowledgement(origin, receipt)
            && let Err(Setback { error, .. }) = self.client.call(method, &arguments).await
        {
            tracing::warn!(method, error, "someone in Slack was not told what became of their message");
        }
        let challenge = origin.get("challenge");
        (StatusCode::OK, challenge.map_or_else(|| json!({}), |challenge| json!({ "challenge": challenge })))
    }

    fn write(&self, outgoing: &Outgoing<'_>) -> Vec<Value> {
        messages::write(outgoing)
    }

    async fn send(&self, _: &str, part: &Value) -> Result<(), Setback> {
        self.client.call("chat.postMessage", part).await.map(drop)
    }

    async fn examine(&self) -> Finding {
        if let Err(error) = self.secret.read().and_then(|_| self.client.token.read()) {
            return Finding::bad(error, "check the channel's `secret` and `token`");
        }
        match self.client.call("auth.test", &json!({})).await {
            Ok(who) => Finding::good(format!("the bot {} of the workspace {}", who["user"], who["team"])),
            Err(Setback { error, .. }) => Finding::bad(error, "check the channel's `token` and `base_url`"),
        }
    }
}
