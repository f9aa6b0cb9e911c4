//! A failed attempt, and its one way to become a message that is safe to show.

use std::{error::Error, time::Duration};

use longrun_core::{checkup::Finding, limits};
use longrun_engine::model::{ModelError, ModelErrorKind};
use reqwest::header::HeaderValue;

const DETAIL_BYTES: usize = 600;
/// Shorter values are placeholders, and hiding them would garble ordinary words.
const SHORTEST_SECRET: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub kind: ModelErrorKind,
    pub is_rate_limit: bool,
    /// Continues "provider NAME ...".
    what: String,
    /// Words from outside, which may repeat a secret.
    detail: String,
    remedy: String,
}

impl Failure {
    pub fn new(kind: ModelErrorKind, what: impl Into<String>) -> Self {
        Self { kind, is_rate_limit: false, what: what.into(), detail: String::new(), remedy: String::new() }
    }

    pub fn transient(what: impl Into<String>) -> Self {
        Self::new(ModelErrorKind::Transient { retry_after: None }, what)
    }

    /// An error that came as an event of the stream.
    pub fn in_stream(event: &str) -> Self {
        super::classify::event(event)
    }

    pub fn unreadable(error: impl Error) -> Self {
        Self::transient("sent an event that cannot be read").detail(error.to_string())
    }

    pub fn too_large() -> Self {
        Self::new(
            ModelErrorKind::Rejected,
            format!("sent a reply of more than {} bytes", limits::MESSAGE_BYTES),
        )
        .remedy("set a lower max_tokens")
    }

    pub(super) fn stalled(waited: Duration) -> Self {
        Self::transient(format!("stalled for {}", humantime::format_duration(waited)))
            .remedy("if the model needs that long, raise the provider's idle_timeout")
    }

    pub(super) fn transport(what: impl Into<String>, error: reqwest::Error) -> Self {
        Self::transient(what).detail(longrun_core::root_cause(&error.without_url()).to_string())
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    pub(super) fn into_finding(mut self, secrets: &[HeaderValue]) -> Finding {
        let remedy = std::mem::take(&mut self.remedy);
        Finding::bad(self.into_error("", secrets).message.trim_start_matches("provider").trim_start(), remedy)
    }

    pub(super) fn into_error(self, provider: &str, secrets: &[HeaderValue]) -> ModelError {
        // Redact first: cutting could leave half a key that no longer matches.
        let mut detail = self.detail;
        for value in secrets {
            let value = String::from_utf8_lossy(value.as_bytes());
            let without_scheme = value.rsplit(' ').next().unwrap_or_default();
            for secret in
                [&*value, without_scheme].into_iter().filter(|secret| secret.len() >= SHORTEST_SECRET)
            {
                detail = detail.replace(secret, "[redacted]");
            }
        }
        let kept = &detail[..detail.floor_char_boundary(DETAIL_BYTES)];
        let words = kept.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let line = words.collect::<Vec<_>>().join(" ");
        let mut message = format!("provider {provider} {}", self.what);
        if !line.is_empty() {
            message.extend([
                ": ",
                line.trim_end_matches('.'),
                if kept.len() < detail.len() { "…" } else { "" },
            ]);
        }
        if !self.remedy.is_empty() {
            message.extend(["; ", &self.remedy]);
        }
        ModelError { kind: self.kind, message, is_rate_limit: self.is_rate_limit }
    }
}
