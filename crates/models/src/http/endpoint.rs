//! Where a provider is, and the pool of connections to it.

use std::{sync::OnceLock, time::Duration};

use longrun_core::invalid::Invalid;
use longrun_engine::model::ModelErrorKind;
use reqwest::{Client, redirect, retry};
use url::Url;

use super::Failure;
use crate::{Kind, ProviderSettings};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Endpoint {
    pub completions: Url,
    pub models: Url,
    client: OnceLock<Result<Client, Failure>>,
}

impl Endpoint {
    /// No error quotes the URL, which may hold a password or a key.
    pub fn new(settings: &ProviderSettings) -> Result<Self, Invalid> {
        let refuse =
            |problem| Invalid::new("base_url", format!("{problem}; write it like http://127.0.0.1:8080/v1"));
        let base = Url::parse(settings.base_url.as_ref().ok_or_else(|| refuse("is missing"))?)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| refuse("is not an http or https URL"))?;
        let path = base.path().trim_end_matches('/');
        let (root, call) = if settings.kind == Some(Kind::Anthropic) {
            (format!("{}/v1", path.trim_end_matches("/messages").trim_end_matches("/v1")), "messages")
        } else {
            (path.trim_end_matches("/chat/completions").to_owned(), "chat/completions")
        };
        let at = |name| {
            let mut url = base.clone();
            url.set_path(&format!("{root}/{name}"));
            url
        };
        Ok(Self { completions: at(call), models: at("models"), client: OnceLock::new() })
    }

    pub fn origin(&self) -> String {
        self.completions.origin().ascii_serialization()
    }

    pub fn is_local(&self) -> bool {
        longrun_core::hosts::is_loopback(&self.completions)
    }

    pub fn client(&self) -> Result<&Client, Failure> {
        self.client.get_or_init(|| self.build_client()).as_ref().map_err(Failure::clone)
    }

    fn build_client(&self) -> Result<Client, Failure> {
        let mut builder = Client::builder()
            .user_agent(concat!("longrun/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect would carry the key's header to another host.
            .redirect(redirect::Policy::none())
            // It retries only over HTTP/2, but would copy every request in case.
            .retry(retry::never().max_retries_per_request(0))
            // Over HTTP/2 the pool holds one connection, and calls past the server's cap on streams would queue.
            .http1_only();
        if self.completions.scheme() == "http" {
            // Spares reading the system's certificates, which a small container lacks.
            builder = builder.tls_certs_only([]);
        }
        if self.is_local() {
            builder = builder.no_proxy();
        }
        builder.build().map_err(|error| {
            let mut failure = Failure::transport("cannot be reached over TLS", error);
            failure.kind = ModelErrorKind::Rejected;
            failure.remedy("install the system's CA certificates or set SSL_CERT_FILE, and restart")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_may_be_written_in_any_of_the_usual_ways() {
        for (kind, base, expected) in [
            (Kind::OpenAi, "http://h/v1", "http://h/v1/chat/completions"),
            (Kind::OpenAi, " http://h/v1/\n", "http://h/v1/chat/completions"),
            (Kind::OpenAi, "https://h", "https://h/chat/completions"),
            (Kind::OpenAi, "https://h/v1beta/openai/", "https://h/v1beta/openai/chat/completions"),
            (
                Kind::OpenAi,
                "https://h/a/chat/completions?api-version=1",
                "https://h/a/chat/completions?api-version=1",
            ),
            (Kind::Anthropic, "https://h", "https://h/v1/messages"),
            (Kind::Anthropic, "https://h/v1/", "https://h/v1/messages"),
            (Kind::Anthropic, "https://h/v1/messages", "https://h/v1/messages"),
            (Kind::Anthropic, "https://h/anthropic/", "https://h/anthropic/v1/messages"),
        ] {
            let settings = ProviderSettings { base_url: Some(base.into()), ..ProviderSettings::new(kind) };
            assert_eq!(Endpoint::new(&settings).unwrap().completions.as_str(), expected);
        }
    }
}
