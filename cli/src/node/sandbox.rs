//! A node of a sandbox pool. Unlike every other role it opens no database, bus, object store or provider.

use std::{net::SocketAddr, time::Duration};

use longrun_sandbox::Server;
use tokio_util::sync::CancellationToken;

use super::{
    Stage,
    listen::{bind, tls},
};
use crate::{Config, Error, Result};

pub(crate) struct SandboxNode {
    pub address: SocketAddr,
    server: Server,
    grace: Duration,
    draining: CancellationToken,
    serving: Stage,
}

impl SandboxNode {
    /// Refuses unless a command can be confined under each profile.
    pub async fn open(config: &Config, address: &str) -> Result<Self> {
        crate::install_crypto();
        let (draining, serving, tls) = (CancellationToken::new(), Stage::default(), tls(config)?);
        let server =
            Server::new(&config.sandbox, draining.clone()).map_err(|invalid| config.blame(invalid))?;
        let (listener, address) = bind(address).await?;
        if let Err(why) = server.check().await {
            server.close().await;
            return Err(Error::Usage(why));
        }
        let (router, stop) =
            (server.router().merge(longrun_api::probes(None, draining.clone())), serving.stop.clone());
        serving.tasks.spawn(async move {
            let _alive = stop.clone().drop_guard();
            if let Err(error) = longrun_api::serve(listener, router, tls, stop).await {
                tracing::error!("cannot serve: {error}");
            }
        });
        Ok(Self { address, server, grace: config.worker.grace, draining, serving })
    }

    /// Waits until it has stopped without being told to.
    pub async fn broken(&self) {
        self.serving.stop.cancelled().await;
    }

    /// Takes no more calls, and waits for those under way for at most `worker.grace`.
    pub async fn shutdown(self) {
        self.draining.cancel();
        drop(tokio::time::timeout(self.grace, self.server.idle()).await);
        self.serving.join().await;
        self.server.close().await;
    }
}
