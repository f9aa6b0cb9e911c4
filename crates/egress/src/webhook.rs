//! Posting and checking webhooks, signed by the scheme of Standard Webhooks.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, Mac};
use longrun_core::{hosts::HostRules, time::Timestamp};
use reqwest::{Response, StatusCode, header};
use sha2::Sha256;
use url::Url;

use crate::{Egress, Unanswered};

/// A short answer is read to its end, so that its connection can be used again.
const ANSWER_BYTES: usize = 16 * 1024;

/// Why an attempt failed. The text is shown to users, so it has no URL and nothing of an answer's body.
#[derive(Debug)]
pub struct Setback {
    pub error: String,
    /// Whether trying again would be of no use.
    pub lasting: bool,
    pub retry_after: Duration,
    /// Whether it only has to wait its turn, which uses up no attempt.
    pub is_wait: bool,
}

pub struct Key(Hmac<Sha256>);

pub struct Poster(Egress);

impl Setback {
    pub fn lasting(error: impl Into<String>) -> Self {
        Self { lasting: true, ..error.into().into() }
    }

    pub fn wait(why: impl Into<String>, retry_after: Duration) -> Self {
        Self { is_wait: true, retry_after, ..why.into().into() }
    }
}

impl From<String> for Setback {
    fn from(error: String) -> Self {
        Self { error, lasting: false, retry_after: Duration::ZERO, is_wait: false }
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

    /// Whether one of the signatures in a `webhook-signature` header is this key's. Each is compared in constant time.
    pub fn has_signed(&self, id: &str, time: i64, body: &[u8], signatures: &str) -> bool {
        let mac = self.mac(id, time, body);
        let decode = |signature: &str| BASE64_STANDARD.decode(signature.strip_prefix("v1,")?).ok();
        signatures.split(' ').filter_map(decode).any(|signature| mac.clone().verify_slice(&signature).is_ok())
    }

    fn sign(&self, id: &str, time: i64, body: &str) -> String {
        format!("v1,{}", BASE64_STANDARD.encode(self.mac(id, time, body.as_bytes()).finalize().into_bytes()))
    }

    fn mac(&self, id: &str, time: i64, body: &[u8]) -> Hmac<Sha256> {
        self.0.clone().chain_update(format!("{id}.{time}.")).chain_update(body)
    }
}

impl Poster {
    /// An address in a URL is not looked up, so `guard` must have checked the URL too.
    pub fn new(guard: Option<HostRules>, timeout: Duration) -> Self {
        Self(Egress::new(guard, timeout))
    }

    pub async fn post(&self, url: Url, keys: &[Key], id: &str, body: &str) -> Result<(), Setback> {
        let client = self.0.client_for(&url)?;
        let time = Timestamp::now().0 / 1000;
        let request = client
            .post(url)
            .header(header::CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", time)
            .header(
                "webhook-signature",
                keys.iter().map(|key| key.sign(id, time, body)).collect::<Vec<_>>().join(" "),
            );
        let mut response =
            request.body(body.to_owned()).send().await.map_err(|error| self.0.explain(&error))?;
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

pub fn read_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "is not a URL; start it with https:// or http://".into())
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

pub fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(Timestamp(date.as_millisecond()).since(Timestamp::now()))
    })
}
