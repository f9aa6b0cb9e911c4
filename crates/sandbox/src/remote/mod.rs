//! A sandbox in another process: a pool of `longrun sandbox`, as a worker reaches it.

mod server;

use std::{error::Error, net::SocketAddr, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use longrun_core::{invalid::Invalid, prompt::Digest};
use quick_cache::sync::Cache;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{
    Code, Request, Status,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};
use url::Url;

pub use self::server::Server;
use crate::{
    BACKLOG, Sandbox, SandboxSettings, Session, Unopened,
    wire::{Job, MESSAGE_BYTES, order, sandbox_service_client::SandboxServiceClient},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A frozen node is given up after one quiet period and one unanswered ping.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub(crate) struct Remote {
    url: Url,
    settings: Arc<SandboxSettings>,
    channels: Cache<SocketAddr, Channel>,
}

impl Remote {
    pub fn new(url: &str, settings: Arc<SandboxSettings>) -> Result<Self, Invalid> {
        let url = Url::parse(url).map_err(|_| Invalid::new("sandbox.url", "is malformed"))?;
        Ok(Self { url, settings, channels: Cache::new(1024) })
    }

    /// All that the pool's name stands for. Every worker ranks them alike, so a thread finds its cached copy.
    async fn nodes(&self, copy: &str) -> Result<Vec<SocketAddr>, Unopened> {
        let found =
            tokio::net::lookup_host((self.host(), self.url.port_or_known_default().unwrap_or_default()))
                .await;
        let mut nodes =
            Vec::from_iter(found.map_err(|error| Unopened::Away(format!("{}: {error}", self.host())))?);
        nodes.sort_by_cached_key(|node| Digest::of(format!("{copy} {node}").as_bytes()).0);
        Ok(nodes)
    }

    fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    fn channel(&self, node: SocketAddr) -> Result<Channel, Box<dyn Error>> {
        let mut endpoint = Endpoint::from_shared(format!("{}://{node}", self.url.scheme()))?
            .origin(self.url.as_str().parse()?)
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(KEEP_ALIVE);
        if self.url.scheme() == "https" {
            let tls = ClientTlsConfig::new().domain_name(self.host()).timeout(CONNECT_TIMEOUT);
            endpoint = endpoint.tls_config(match &self.settings.ca_file {
                Some(file) => {
                    let pem = std::fs::read(file).map_err(|error| format!("{}: {error}", file.display()))?;
                    tls.ca_certificate(Certificate::from_pem(pem))
                }
                None => tls.with_native_roots(),
            })?;
        }
        Ok(endpoint.connect_lazy())
    }

    async fn open_at(&self, node: SocketAddr, job: Job) -> Result<Session, Unopened> {
        let refused = |error: &dyn Error| Unopened::Refused(error.to_string());
        let channel = self
            .channels
            .get_or_insert_with(&node, || self.channel(node))
            .map_err(|error| refused(&*error))?;
        let token = self.settings.read_token().map_err(|invalid| refused(&invalid))?;
        let (orders, rest) = mpsc::channel(BACKLOG);
        let mut request = Request::new(ReceiverStream::new(rest));
        request
            .metadata_mut()
            .insert("authorization", format!("Bearer {token}").parse().map_err(|error| refused(&error))?);
        let mut client = SandboxServiceClient::new(channel).max_decoding_message_size(MESSAGE_BYTES);
        // The job follows the server's headers, so a call that fails before them has certainly not begun.
        match client.perform(request).await {
            Ok(reports) => {
                let sent = orders.send(order::Kind::Job(job).into()).await;
                sent.map_err(|_| Unopened::Away("it left before the call".into()))?;
                Ok(Session { orders, reports: reports.into_inner().map_err(|it| explain(&it)).boxed() })
            }
            Err(status) if matches!(status.code(), Code::Unauthenticated | Code::Unimplemented) => {
                Err(Unopened::Refused(explain(&status)))
            }
            Err(status) => Err(Unopened::Away(explain(&status))),
        }
    }
}

#[async_trait]
impl Sandbox for Remote {
    async fn open(&self, job: Job) -> Result<Session, Unopened> {
        let mut opened = Err(Unopened::Away(format!("{} has no address", self.host())));
        for node in self.nodes(&job.copy).await? {
            opened = self.open_at(node, job.clone()).await;
            if !matches!(opened, Err(Unopened::Away(_))) {
                break;
            }
        }
        opened
    }
}

/// The outer errors of a connection say no more than "transport error".
fn explain(status: &Status) -> String {
    let causes = std::iter::successors(status.source(), |cause| (*cause).source());
    causes
        .last()
        .map_or_else(|| format!("{}: {}", status.code().description(), status.message()), ToString::to_string)
}
