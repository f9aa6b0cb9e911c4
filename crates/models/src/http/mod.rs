//! A provider that is reached over HTTP, in either protocol.

mod classify;
mod endpoint;
mod failure;
mod headers;
mod stream;

use std::time::Duration;

use async_trait::async_trait;
use longrun_core::{checkup::Finding, invalid::Invalid, prompt::ModelRequest};
use longrun_engine::model::{Completion, Model, ModelError, ModelErrorKind, OnDelta};
use reqwest::{
    Response,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};
use serde_json::Value;
use tokio::time::timeout;

pub(crate) use self::failure::Failure;
use self::{endpoint::Endpoint, headers::Headers};
use crate::{
    Dialect, Kind, ProviderSettings, anthropic,
    draft::{Draft, Reader},
    openai,
};

/// Models that reason in private, and local ones reading a long prompt, are silent for minutes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const ERROR_BYTES: usize = 64 * 1024;
const LISTING_BYTES: usize = 4 * 1024 * 1024;
/// For a body that is sent whole, and that a call can do without.
const SHORT_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Remote {
    name: String,
    protocol: Protocol,
    endpoint: Endpoint,
    headers: Headers,
    idle_timeout: Duration,
}

enum Protocol {
    OpenAi(Dialect),
    Anthropic,
}

impl Remote {
    pub fn new(
        name: &str,
        settings: &ProviderSettings,
        env: &impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Invalid> {
        let endpoint = Endpoint::new(settings)?;
        let protocol = match settings.kind {
            Some(Kind::Anthropic) => Protocol::Anthropic,
            _ => Protocol::OpenAi(settings.dialect.unwrap_or_else(|| Dialect::of(&endpoint.completions))),
        };
        let idle_timeout = settings.idle_timeout.unwrap_or(IDLE_TIMEOUT);
        Ok(Self {
            name: name.to_owned(),
            protocol,
            endpoint,
            headers: Headers::new(settings, env)?,
            idle_timeout,
        })
    }

    /// Without a key, calls fail before anything is sent.
    pub fn needing_key(mut self) -> Self {
        self.headers.needs_key = true;
        self
    }

    pub fn is_local(&self) -> bool {
        self.endpoint.is_local()
    }

    pub fn body(&self, request: &ModelRequest) -> serde_json::Result<Vec<u8>> {
        match self.protocol {
            Protocol::OpenAi(dialect) => openai::body(&self.name, dialect, request),
            Protocol::Anthropic => anthropic::body(&self.name, request),
        }
    }

    pub async fn served_models(&self) -> Option<Vec<String>> {
        let request = self.endpoint.client().ok()?.get(self.endpoint.models.clone());
        let response = request.headers(self.headers.read().ok()?).send();
        let body = timeout(SHORT_WAIT, async { Some(read_start(response.await.ok()?, LISTING_BYTES).await) });
        let listing: Value = serde_json::from_slice(&body.await.ok()??).ok()?;
        Some(
            listing["data"]
                .as_array()?
                .iter()
                .filter_map(|model| Some(model["id"].as_str()?.to_owned()))
                .collect(),
        )
    }

    /// Asks for its list of models, which costs nothing.
    pub async fn examine(&self) -> Finding {
        let headers = match self.headers.read() {
            Ok(headers) => headers,
            Err(failure) => return failure.into_finding(&[]),
        };
        let (origin, secrets) = (self.endpoint.origin(), secrets(&headers));
        let asked = async {
            let sent = self.endpoint.client()?.get(self.endpoint.models.clone()).headers(headers).send();
            sent.await.map_err(|error| self.unreachable(error))
        };
        let response = match asked.await {
            Ok(response) if response.status().is_success() => return Finding::good(origin),
            Ok(response) => response,
            Err(failure) => return failure.into_finding(&secrets),
        };
        let status = response.status();
        let body = read_start(response, ERROR_BYTES).await;
        match classify::response(status, None, &String::from_utf8_lossy(&body)) {
            // A key may be allowed to call models and not to list them.
            _ if matches!(status.as_u16(), 403..=405) => Finding::doubtful(
                format!("{origin} answers {status} when asked for its models"),
                "if its runs fail, check its base URL and its key",
            ),
            failure if failure.kind == ModelErrorKind::Auth => {
                failure.remedy(self.headers.key_remedy()).into_finding(&secrets)
            }
            failure => failure.into_finding(&secrets),
        }
    }

    fn unreachable(&self, error: reqwest::Error) -> Failure {
        Failure::transport(format!("cannot be reached at {}", self.endpoint.origin()), error)
            .remedy("check its base URL, and that the server is running")
    }

    async fn attempt<R: Reader>(
        &self,
        request: &ModelRequest,
        headers: HeaderMap,
        on_delta: OnDelta<'_>,
    ) -> Result<Completion, Failure> {
        // Boxed, so that the request and its large future are freed while the reply streams.
        let response = Box::pin(self.send(request, headers)).await?;
        let (mut reader, mut draft) = (R::default(), Draft::new(on_delta));
        let read = stream::read(response, self.idle_timeout, &mut reader, &mut draft).await;
        // After a failure too, since what was said is charged for.
        draft.tell();
        read?;
        draft.complete(&self.name, reader.opaque(request.model.provider_model()))
    }

    async fn send(&self, request: &ModelRequest, headers: HeaderMap) -> Result<Response, Failure> {
        let body = self.body(request).map_err(|error| {
            Failure::new(ModelErrorKind::Rejected, "could not be sent this request").detail(error.to_string())
        })?;
        let sent = self
            .endpoint
            .client()?
            .post(self.endpoint.completions.clone())
            .headers(headers)
            .body(body)
            .send();
        let response = match timeout(self.idle_timeout, sent).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) if error.is_connect() => return Err(self.unreachable(error)),
            Ok(Err(error)) => {
                return Err(Failure::transport("broke the connection before it answered", error));
            }
            Err(_) => return Err(Failure::stalled(self.idle_timeout)),
        };
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let is_document =
            content_type.is_some_and(|kind| kind.starts_with("application/json") || kind.contains("html"));
        let status = response.status();
        if status.is_success() && !is_document {
            return Ok(response);
        }
        let retry_after = classify::retry_after(response.headers());
        let body = read_start(response, ERROR_BYTES).await;
        Err(classify::response(status, retry_after, &String::from_utf8_lossy(&body)))
    }
}

fn secrets(headers: &HeaderMap) -> Vec<HeaderValue> {
    headers.values().filter(|value| value.is_sensitive()).cloned().collect()
}

/// As much of a body as fits the limit and comes promptly.
async fn read_start(mut response: Response, limit: usize) -> Vec<u8> {
    let mut body = Vec::new();
    let read = async {
        while body.len() < limit
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    let _ = timeout(SHORT_WAIT, read).await;
    body
}

#[async_trait]
impl Model for Remote {
    async fn complete(
        &self,
        request: &ModelRequest,
        on_delta: OnDelta<'_>,
    ) -> Result<Completion, ModelError> {
        let headers = self.headers.read().map_err(|failure| failure.into_error(&self.name, &[]))?;
        // Kept for redaction: a file may have rotated by the time the call fails.
        let secrets = secrets(&headers);
        let result = match self.protocol {
            Protocol::OpenAi(_) => self.attempt::<openai::Chunks>(request, headers, on_delta).await,
            Protocol::Anthropic => self.attempt::<anthropic::Events>(request, headers, on_delta).await,
        };
        result.map_err(|failure| match failure.kind {
            ModelErrorKind::Auth => {
                failure.remedy(self.headers.key_remedy()).into_error(&self.name, &secrets)
            }
            _ => failure.into_error(&self.name, &secrets),
        })
    }
}
