//! Carries one try of one call.

use std::{
    error::Error as _,
    fmt,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use futures::{FutureExt, Stream};
use http::uri::PathAndQuery;
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::{
    Code, Request, Response, Status, Streaming,
    body::Body,
    client::Grpc,
    metadata::{Ascii, MetadataMap, MetadataValue},
    transport::{ClientTlsConfig, Endpoint},
};
use tonic_prost::ProstCodec;
use tower::{ServiceExt, util::BoxCloneSyncService};
use url::Url;

use super::Rpc;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A frozen node keeps its socket open. It is given up after one quiet period and one unanswered ping.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(5);

type Service = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

pub(super) struct Transport {
    /// For messages.
    pub name: String,
    /// Cancelled once the server in this process is gone for good.
    pub closed: CancellationToken,
    service: Service,
    headers: MetadataMap,
    reached: AtomicBool,
}

impl Transport {
    pub fn socket(server: &str, token: Option<&str>, tls: ClientTlsConfig) -> Result<Self> {
        let name = origin(server).ok_or_else(|| {
            Error::Usage("the server's address must be http://HOST:PORT or https://HOST[:PORT]".into())
        })?;
        let unusable = |error| Error::Usage(format!("cannot use {name}: {}", root_cause(&error)));
        let mut endpoint = Endpoint::from_shared(name.clone())
            .map_err(unusable)?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(KEEP_ALIVE);
        if name.starts_with("https:") {
            crate::install_crypto();
            let tls = tls.with_native_roots().timeout(CONNECT_TIMEOUT);
            endpoint = endpoint.tls_config(tls).map_err(unusable)?;
        }
        let mut headers = MetadataMap::new();
        if let Some(token) = token {
            headers.insert("authorization", bearer(token)?);
        }
        Ok(Self {
            service: Service::new(endpoint.connect_lazy().map_err(|error| Status::from_error(error.into()))),
            headers,
            reached: false.into(),
            closed: CancellationToken::new(),
            name,
        })
    }

    pub fn in_process(router: axum::Router, closed: CancellationToken) -> Self {
        let service = tower::service_fn(move |request: http::Request<Body>| {
            router.clone().oneshot(request).map(|Ok(response)| Ok(response.map(Body::new)))
        });
        let name = "the database".into();
        Self {
            name,
            closed,
            service: Service::new(service),
            headers: MetadataMap::new(),
            reached: true.into(),
        }
    }

    /// It shares the connection.
    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let encoded = percent_encoding::utf8_percent_encode(value, percent_encoding::NON_ALPHANUMERIC);
        self.with_plain_header(name, &encoded.to_string())
    }

    pub fn with_plain_header(&self, name: &'static str, value: &str) -> Self {
        let mut headers = self.headers.clone();
        // The server refuses an empty one, or ignores it.
        headers.insert(name, value.parse().unwrap_or(MetadataValue::from_static("")));
        let (name, closed, service) = (self.name.clone(), self.closed.clone(), self.service.clone());
        Self { name, closed, service, headers, reached: self.was_reached().into() }
    }

    pub fn was_reached(&self) -> bool {
        self.reached.load(Ordering::Relaxed)
    }

    pub async fn unary<R: Rpc>(&self, message: R) -> Result<R::Response, Status> {
        let path = PathAndQuery::from_static(R::PATH);
        self.note(self.ready().await?.unary(self.request(message), path, ProstCodec::default()).await)
    }

    pub async fn stream<Q, A>(&self, path: &'static str, message: Q) -> Result<Streaming<A>, Status>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        let (path, request) = (PathAndQuery::from_static(path), self.request(message));
        self.note(self.ready().await?.server_streaming(request, path, ProstCodec::default()).await)
    }

    pub async fn upload<Q, A>(
        &self,
        path: &'static str,
        messages: impl Stream<Item = Q> + Send + 'static,
    ) -> Result<A, Status>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        let (path, request) = (PathAndQuery::from_static(path), self.request(messages));
        self.note(self.ready().await?.client_streaming(request, path, ProstCodec::default()).await)
    }

    async fn ready(&self) -> Result<Grpc<Service>, Status> {
        if self.closed.is_cancelled() {
            return Err(Status::unavailable("shut down"));
        }
        let mut grpc = Grpc::new(self.service.clone()).max_decoding_message_size(usize::MAX);
        grpc.ready().await?;
        Ok(grpc)
    }

    fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.headers.clone(), <_>::default(), message)
    }

    fn note<T>(&self, outcome: Result<Response<T>, Status>) -> Result<T, Status> {
        // A status has a source only when the connection, and not the server, produced it.
        if outcome
            .as_ref()
            .err()
            .is_none_or(|status| status.source().is_none() && status.code() != Code::Unknown)
        {
            self.reached.store(true, Ordering::Relaxed);
        }
        outcome.map(Response::into_inner)
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// `HOST:PORT` alone is taken as plain HTTP, as `LONGRUN_LISTEN` is written.
pub(crate) fn origin(server: &str) -> Option<String> {
    let scheme = if server.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{}", server.trim())).ok()?;
    let bare = url.path() == "/" && url.query().is_none() && url.username().is_empty();
    (bare && matches!(url.scheme(), "http" | "https")).then(|| url.origin().ascii_serialization())
}

fn bearer(token: &str) -> Result<MetadataValue<Ascii>> {
    let mut value = MetadataValue::try_from(format!("Bearer {}", token.trim()))
        .map_err(|_| Error::Usage("the token has a character that a header cannot carry".into()))?;
    value.set_sensitive(true);
    Ok(value)
}

/// The outer errors of a connection say no more than "transport error".
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let root = longrun_core::root_cause(error);
    root.downcast_ref::<Status>().map_or_else(|| root.to_string(), |status| status.message().to_owned())
}
