//! What the API, the worker and the scheduler all ask of a run: admission, stopping, answers, history,
//! schedules and erasure.
//!
//! Internal: this crate has no stable API.
//!
//! Each operation decides with `core`, commits through the store, and only then tells the bus. No
//! operation depends on the bus, or on which node it is called.

mod admission;
mod agents;
mod announce;
mod archives;
mod backlog;
mod brakes;
mod erasure;
mod error;
mod files;
mod firing;
mod history;
mod keys;
mod letters;
mod objects;
mod quotas;
mod retry;
mod schedules;
mod signing;
mod skills;
mod spool;
mod stopping;
mod vault;

use std::sync::Arc;

use longrun_bus::Bus;
use longrun_core::{
    delivery::Audience,
    id::{RunId, TenantId, ThreadId},
    tenancy::Tenants,
};
use longrun_store::{RunRecord, Store, StoreError, ThreadRecord};
use serde::Deserialize;

pub use self::{
    admission::NewRun,
    erasure::Erased,
    error::{Conflict, ControlError, Resource},
    keys::{NewKey, hash_of_key},
    objects::{Objects, Pieces},
    retry::RetryOptions,
    schedules::Put,
    spool::{Spool, SpoolError, Spooled},
    stopping::Seize,
    vault::Vault,
};
use self::{agents::Agents, backlog::Backlog, quotas::Quotas};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ControlSettings {
    /// Queued runs in the cluster beyond which admission is refused.
    pub max_queued: u32,
    /// These are not keys of this section: they come from `deliveries`, `tenants` and `secret_key`.
    #[serde(skip)]
    pub audience: Audience,
    #[serde(skip)]
    pub tenants: Tenants,
    #[serde(skip)]
    pub vault: Vault,
}

impl Default for ControlSettings {
    fn default() -> Self {
        Self {
            max_queued: 100_000,
            audience: Audience::default(),
            tenants: Tenants::default(),
            vault: Vault::default(),
        }
    }
}

/// Clones share their caches.
#[derive(Clone)]
pub struct Control {
    inner: Arc<Inner>,
}

struct Inner {
    store: Store,
    bus: Bus,
    agents: Agents,
    skills: skills::Skills,
    backlog: Backlog,
    audience: Audience,
    tenants: Tenants,
    quotas: Quotas,
    vault: Vault,
}

impl Control {
    pub fn new(store: Store, bus: Bus, settings: ControlSettings) -> Self {
        Self {
            inner: Arc::new(Inner {
                store,
                bus,
                agents: Agents::new(),
                skills: skills::Skills::new(),
                backlog: Backlog::new(None, settings.max_queued),
                tenants: settings.tenants,
                quotas: Quotas::new(),
                vault: settings.vault,
                audience: settings.audience,
            }),
        }
    }

    pub fn store(&self) -> &Store {
        &self.inner.store
    }

    pub fn bus(&self) -> &Bus {
        &self.inner.bus
    }

    pub fn tenants(&self) -> &Tenants {
        &self.inner.tenants
    }

    pub async fn run(&self, tenant: &TenantId, id: RunId) -> Result<RunRecord, ControlError> {
        self.store().run(tenant, id).await?.ok_or_else(|| ControlError::not_found(Resource::Run, id))
    }

    pub async fn thread(&self, tenant: &TenantId, id: &ThreadId) -> Result<ThreadRecord, ControlError> {
        self.store().thread(tenant, id).await?.ok_or_else(|| ControlError::not_found(Resource::Thread, id))
    }
}

fn random<const N: usize>() -> Result<[u8; N], StoreError> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes)
        .map_err(|_| StoreError::Damaged("the system gives no random bytes".into()))?;
    Ok(bytes)
}
