//! The commands that stay: `serve`, `api`, `worker`, `scheduler` and `sandbox`. And `migrate`.

use std::{convert::Infallible, time::Duration};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::{debug, info};

use super::{DONE, Exit, Failure, Outcome, logging::LIFECYCLE, signals::Signals};
use crate::{Config, Longrun, node::SandboxNode};

const API_ADDRESS: &str = "127.0.0.1:7470";
const SANDBOX_ADDRESS: &str = "127.0.0.1:7471";
/// A job should end, where a role has nothing better to do than wait.
const MIGRATE_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    All,
    Api,
    Worker,
    Scheduler,
}

pub(super) async fn serve(role: Role, config: &Config) -> Outcome {
    raise_file_limit();
    let mut signals = Signals::install(Exit::Left)?;
    let node = tokio::select! {
        node = Longrun::builder().config(config.clone()).wait_for_database(Duration::MAX).open() => node?,
        _ = signals.first() => return DONE,
    };
    if let Err(failure) = start(role, config, &node).await {
        node.shutdown().await;
        return Err(failure);
    }
    let outcome = tokio::select! {
        never = announce(role, &node) => match never {},
        _ = signals.first() => DONE,
        () = node.broken() => Err(broken()),
    };
    info!(target: LIFECYCLE, "draining");
    node.shutdown().await;
    info!(target: LIFECYCLE, "stopped");
    outcome
}

pub(super) async fn sandbox(config: &Config) -> Outcome {
    raise_file_limit();
    let mut signals = Signals::install(Exit::Left)?;
    let node = SandboxNode::open(config, config.listen.as_deref().unwrap_or(SANDBOX_ADDRESS)).await?;
    info!(target: LIFECYCLE, "listening on {}", node.address);
    info!(target: LIFECYCLE, "ready");
    let outcome = tokio::select! {
        _ = signals.first() => DONE,
        () = node.broken() => Err(broken()),
    };
    info!(target: LIFECYCLE, "draining");
    node.shutdown().await;
    info!(target: LIFECYCLE, "stopped");
    outcome
}

fn broken() -> Failure {
    Failure::Refused("a role stopped by itself; see the log above".into())
}

/// Each model call in flight and each client holds a socket, and the usual soft limit is 1,024.
fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        debug!(%error, "the limit on open files stays as it is");
    }
}

async fn start(role: Role, config: &Config, node: &Longrun) -> Outcome<()> {
    let address = match (role, config.listen.as_deref()) {
        (Role::All | Role::Api, address) => Some(node.listen(address.unwrap_or(API_ADDRESS)).await?),
        (_, Some(address)) => Some(node.listen_for_probes(address).await?),
        (_, None) => None,
    };
    if let Some(address) = address {
        info!(target: LIFECYCLE, "listening on {address}");
    }
    match role {
        Role::All => node.start(),
        Role::Worker => node.start_worker(),
        Role::Scheduler => node.start_scheduler(),
        Role::Api => {}
    }
    Ok(())
}

/// Once a worker is said to be ready, `run --detach` must find one.
async fn announce(role: Role, node: &Longrun) -> Infallible {
    while matches!(role, Role::All | Role::Worker) && !node.has_worker().await {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    info!(target: LIFECYCLE, "ready");
    std::future::pending().await
}

pub(super) async fn migrate(config: &Config) -> Outcome {
    crate::node::open_store(config, MIGRATE_PATIENCE).await?.close().await;
    info!(target: LIFECYCLE, "the schema is up to date");
    DONE
}
