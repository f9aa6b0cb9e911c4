//! The one client, over a socket or in-process.

mod archives;
mod files;
mod outage;
mod rpc;
mod runs;
mod skills;
mod transport;
mod updates;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_stream::try_stream;
use futures::stream::BoxStream;
use longrun_api::{TENANT_HEADER, USER_HEADER};
use longrun_proto::v1::{Agent, ApplyAgentRequest};
use tokio_util::sync::CancellationToken;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

pub(crate) use self::{files::name_of, transport::origin};
use self::{outage::Outage, transport::Transport};
pub use self::{
    rpc::{Paged, Rpc},
    updates::Updates,
};

use crate::{AgentFile, Config, Error, FileError, Result, SkillFolder};

/// A client of the `longrun.v1` API. Clones share one connection.
///
/// Streams, waits and every call that is safe to repeat ride out a restart of the server. A server
/// that has never answered is reported at once.
#[derive(Clone, Debug)]
pub struct Client {
    transport: Arc<Transport>,
    patience: Duration,
}

impl Client {
    /// A client of the API at `http://HOST:PORT` or `https://HOST`, which connects on first use.
    /// The token is sent as a bearer token. Call this inside a Tokio runtime.
    pub fn connect(server: &str, token: Option<&str>) -> Result<Self> {
        Transport::socket(server, token, ClientTlsConfig::new()).map(Self::new)
    }

    /// The same by the settings `server`, `token`, `tenant`, `as_user`, `ca_file` and the client's certificate.
    pub fn from_config(config: &Config) -> Result<Self> {
        let read = |path: &PathBuf| {
            std::fs::read(path)
                .map_err(|error| FileError::new(path, None, format!("cannot be read: {error}")))
        };
        let mut tls = ClientTlsConfig::new();
        if let Some(file) = &config.ca_file {
            tls = tls.ca_certificate(Certificate::from_pem(read(file)?));
        }
        if let (Some(cert), Some(key)) = (&config.client_cert_file, &config.client_key_file) {
            tls = tls.identity(Identity::from_pem(read(cert)?, read(key)?));
        }
        let transport =
            Transport::socket(config.server.as_deref().unwrap_or_default(), config.token.as_deref(), tls)?;
        Ok(Self::new(transport).speaking_as(config))
    }

    /// A client whose calls concern this tenant. Only an operator may choose another than its own.
    #[must_use]
    pub fn for_tenant(&self, tenant: &str) -> Self {
        Self { transport: Arc::new(self.transport.with_header(TENANT_HEADER, tenant)), ..*self }
    }

    /// A client that acts for an end user, and so sees only their threads.
    #[must_use]
    pub fn for_user(&self, user: &str) -> Self {
        Self { transport: Arc::new(self.transport.with_header(USER_HEADER, user)), ..*self }
    }

    /// A client whose runs join this trace. The two are the W3C headers, and the second may be empty.
    #[must_use]
    pub fn in_trace(&self, traceparent: &str, tracestate: &str) -> Self {
        let transport = self.transport.with_plain_header("traceparent", traceparent);
        Self { transport: Arc::new(transport.with_plain_header("tracestate", tracestate)), ..*self }
    }

    pub(crate) fn speaking_as(self, config: &Config) -> Self {
        let client = config.tenant.iter().fold(self, |client, tenant| client.for_tenant(tenant));
        config.as_user.iter().fold(client, |client, user| client.for_user(user))
    }

    pub(crate) fn in_process(router: axum::Router, closed: CancellationToken) -> Self {
        Self::new(Transport::in_process(router, closed))
    }

    fn new(transport: Transport) -> Self {
        Self { transport: Arc::new(transport), patience: Duration::from_secs(600) }
    }

    /// How long one outage may last before a call fails with [`Error::Outage`]: ten minutes at first.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Makes any unary call of the API, which the type of the request names.
    ///
    /// ```no_run
    /// # async fn show(client: longrun::Client) -> longrun::Result<()> {
    /// let request = longrun::v1::GetThreadRequest { thread_id: "support-17".into(), ..Default::default() };
    /// let thread = client.call(request).await?.thread;
    /// # Ok(()) }
    /// ```
    pub async fn call<R: Rpc>(&self, mut request: R) -> Result<R::Response> {
        let repeatable = request.make_repeatable();
        let mut outage = Outage::new(self);
        loop {
            match self.transport.unary(request.clone()).await {
                Ok(response) => return Ok(response),
                Err(status) => outage.sit_out(status, repeatable).await?,
            }
        }
    }

    /// Every item of a list, page after page, fetched as the stream is read.
    pub fn list<R: Paged>(&self, mut request: R) -> BoxStream<'static, Result<R::Item>> {
        let client = self.clone();
        Box::pin(try_stream! {
            loop {
                let page = client.call(request.clone()).await?;
                let (items, more) = request.turn(page);
                for item in items {
                    yield item;
                }
                if !more {
                    break;
                }
            }
        })
    }

    /// Stores an agent, and returns its latest version. An unchanged agent gets no new one.
    pub async fn apply(&self, agent: &AgentFile) -> Result<Agent> {
        let applied = self.call(ApplyAgentRequest { definition_json: agent.json().to_owned() }).await?;
        applied.agent.ok_or_else(|| Error::missing("agent"))
    }

    /// Applies an agent file, and the [files beside it](AgentFile::read_with_references) that it refers to,
    /// with their [skills](SkillFolder::read_beside).
    pub async fn apply_file(&self, path: impl AsRef<Path>) -> Result<Agent> {
        let mut applied = None;
        let files = AgentFile::read_with_references(path)?;
        for skill in SkillFolder::read_beside(&files)? {
            self.apply_skill(&skill).await?;
        }
        for file in files {
            applied = Some(self.apply(&file).await?);
        }
        applied.ok_or_else(|| Error::missing("agent"))
    }
}
