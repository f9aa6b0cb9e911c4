//! Posting a notice, signed by the scheme of Standard Webhooks.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, Mac};
use longrun_core::{hosts::HostRules, time::Timestamp};
use longrun_egress::{Egress, Unanswered};
use reqwest::{Response, StatusCode, header};
use sha2::Sha256;
use url::Url;

use super::notice::Notice;

/// A short answer is read to its end, so that its connection can be used again.
const ANSWER_BYTES: usize = 16 * 1024;

/// Why an attempt failed. The text is shown to users, so it has no URL and nothing of an answer's body.
pub(super) struct Setback {
    pub error: String,
    /// Whether trying again would be of no use.
    pub lasting: bool,
    pub retry_after: Duration,
}

pub(super) struct Key(Hmac<Sha256>);

pub(super) struct Poster(Egress);

impl Setback {
    pub fn lasting(error: impl Into<String>) -> Self {
        Self { lasting: true, ..error.into().into() }
    }
}

impl From<String> for Setback {
    fn from(error: String) -> Self {
        Self { error, lasting: false, retry_after: Duration::ZERO }
    }
}

impl From<Unanswered> for Setback {
    fn from(cause: Unanswered) -> Self {
        Self { lasting: matches!(cause, Unanswered::Barred), ..cause.to_string().into() }
    }
}

impl Key {
    /// Reads secrets that have spaces between.
    pub fn all(secrets: &str) -> Result<Vec<Self>, String> {
        let read = |secret: &str| {
            let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok()?;
            Hmac::new_from_slice(&key).ok().filter(|_| (24..=64).contains(&key.len())).map(Self)
        };
        let keys =
            secrets.split_whitespace().map(read).collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty());
        keys.ok_or_else(|| {
            "must be 24 to 64 bytes in base64; make one with `echo whsec_$(openssl rand -base64 32)`".into()
        })
    }

    fn sign(&self, Notice { id, body, .. }: &Notice, time: i64) -> String {
        let signature = self.0.clone().chain_update(format!("{id}.{time}.")).chain_update(body).finalize();
        format!("v1,{}", BASE64_STANDARD.encode(signature.into_bytes()))
    }
}

impl Poster {
    /// An address in a URL is not looked up, so `guard` must have checked the URL too.
    pub fn new(guard: Option<HostRules>, timeout: Duration) -> Self {
        Self(Egress::new(guard, timeout))
    }

    pub async fn post(&self, url: Url, keys: &[Key], notice: &Notice) -> Result<(), Setback> {
        let client = self.0.client_for(&url)?;
        let time = Timestamp::now().0 / 1000;
        let request = client
            .post(url)
            .header(header::CONTENT_TYPE, "application/json")
            .header("webhook-id", &notice.id)
            .header("webhook-timestamp", time)
            .header(
                "webhook-signature",
                keys.iter().map(|key| key.sign(notice, time)).collect::<Vec<_>>().join(" "),
            );
        let mut response =
            request.body(notice.body.clone()).send().await.map_err(|error| self.0.explain(&error))?;
        let (outcome, mut read) = (judge(&response), 0);
        while read < ANSWER_BYTES
            && let Ok(Ok(Some(chunk))) =
                tokio::time::timeout(Duration::from_millis(100), response.chunk()).await
        {
            read += chunk.len();
        }
        outcome
    }
}

fn judge(response: &Response) -> Result<(), Setback> {
    let status = response.status();
    let error = format!("it answered {}", status.as_u16());
    match status {
        _ if status.is_success() => Ok(()),
        _ if status.is_redirection() => Err(format!("{error}, and redirects are not followed").into()),
        StatusCode::GONE => Err(Setback::lasting(error)),
        _ => Err(Setback { retry_after: retry_after(response).unwrap_or_default(), ..error.into() }),
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(Timestamp(date.as_millisecond()).since(Timestamp::now()))
    })
}
