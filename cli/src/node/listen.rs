//! A node's sockets.

use std::net::SocketAddr;

use longrun_api::{Door, Tls};
use tokio::net::TcpListener;

use super::{Longrun, database};
use crate::{Config, Error, Result};

impl Longrun {
    /// Serves gRPC, gRPC-Web and the probes on `HOST:PORT`. Returns the address, as port 0 takes any.
    ///
    /// Beyond loopback it refuses, unless a key exists, `oidc` is set, or [`Config::allow_anonymous`] is.
    pub async fn listen(&self, address: &str) -> Result<SocketAddr> {
        let tls = tls(&self.config)?;
        let (listener, bound) = bind(address).await?;
        let is_loopback = bound.ip().to_canonical().is_loopback();
        if !is_loopback
            && !self.api.asks_for_login().await.map_err(|error| database::failure(&self.config, &error))?
        {
            if !self.config.allow_anonymous {
                return Err(Error::Usage(format!(
                    "whoever can reach {bound} could run agents and read threads; first make a key with \
                     `longrun keys create --tenant NAME`, or set `oidc`, or pass --allow-anonymous"
                )));
            }
            tracing::warn!(
                "the API has no authentication: whoever can reach {bound} can run agents and read threads"
            );
        }
        longrun_telemetry::metrics::serving_api();
        let channels = longrun_api::channel_routes(self.control.clone(), &self.config.channels)
            .map_err(|invalid| self.config.blame(invalid))?;
        let is_mutual = self.config.tls.as_ref().is_some_and(|tls| tls.client_ca_file.is_some());
        let router = self.api.router(Door::Socket { is_loopback, is_mutual }).await;
        self.serve(listener, router.merge(channels).merge(self.probes()), tls);
        Ok(bound)
    }

    /// Serves only `/healthz`, `/readyz` and `/metrics`, and without TLS.
    pub async fn listen_for_probes(&self, address: &str) -> Result<SocketAddr> {
        let (listener, bound) = bind(address).await?;
        self.serve(listener, self.probes(), None);
        Ok(bound)
    }

    fn probes(&self) -> axum::Router {
        longrun_api::probes(Some(self.store.clone()), self.working.stop.clone())
    }

    fn serve(&self, listener: TcpListener, router: axum::Router, tls: Option<Tls>) {
        let stop = self.serving.stop.clone();
        self.spawn(&self.serving, async move {
            if let Err(error) = longrun_api::serve(listener, router, tls, stop).await {
                tracing::error!("cannot serve: {error}");
            }
        });
    }
}

pub(super) fn tls(config: &Config) -> Result<Option<Tls>> {
    config.tls.clone().map(Tls::new).transpose().map_err(|invalid| config.blame(invalid))
}

pub(super) async fn bind(address: &str) -> Result<(TcpListener, SocketAddr)> {
    let unusable = |cause| Error::Listen { address: address.to_owned(), cause };
    let listener = TcpListener::bind(address).await.map_err(unusable)?;
    listener.local_addr().map(|bound| (listener, bound)).map_err(unusable)
}
