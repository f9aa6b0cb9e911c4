//! Claims runs, keeps their lease and drives the engine.
//!
//! Internal: this crate has no stable API.
//!
//! A worker keeps nothing that matters: kill it at any instant and its runs go on elsewhere from
//! their last commit. All its runs hang on one lease. When that is lost it drops them all, unwritten,
//! and starts again under a new one.
//!
//! A task is as large as its largest future, for all its life. So what is rare or large is awaited through `Box::pin`.

mod claimer;
mod extraction;
mod files;
mod follow_up;
mod held;
mod journal;
mod lease;
mod providers;
mod settings;
mod task;
mod tenure;
mod witness;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use longrun_bus::Limits;
use longrun_control::Control;
use longrun_core::{
    agent::Pinned,
    id::{TenantId, ThreadId, Version},
    prompt::Digest,
    skill::SkillPins,
};
use longrun_engine::{Program, catalog::Catalog};
use longrun_store::{Commit, Keeper, Lease, LeaseTerms, Store, StoreError, Verdict};
use quick_cache::sync::Cache;
use tokio_util::sync::CancellationToken;

use self::providers::Providers;
pub use self::{files::StoredFiles, follow_up::FollowUp, settings::WorkerSettings};

/// Where commits go. Tests stand between here and the store, to crash a worker at any of them.
#[async_trait]
pub trait Committer: Send + Sync {
    async fn commit(&self, commit: &Arc<Commit>) -> Result<Verdict, StoreError>;
}

#[async_trait]
impl Committer for Store {
    async fn commit(&self, commit: &Arc<Commit>) -> Result<Verdict, StoreError> {
        Store::commit(self, commit).await
    }
}

/// The versions of the agents that one refers to.
type Pins = BTreeMap<String, Version>;

pub struct Worker {
    control: Control,
    catalog: Arc<Catalog>,
    settings: WorkerSettings,
    providers: Providers,
    committer: Arc<dyn Committer>,
    only: Option<(TenantId, ThreadId)>,
    programs: Cache<(TenantId, Pinned, Pins, SkillPins), Arc<Program>>,
    /// Prompts that are known to be stored.
    kept: Cache<(TenantId, Digest, Keeper), ()>,
}

impl Worker {
    pub fn new(control: Control, catalog: Arc<Catalog>, settings: WorkerSettings) -> Self {
        let committer = Arc::new(control.store().clone());
        let providers =
            Providers { turnstile: control.bus().turnstile(settings.lease), limits: BTreeMap::new() };
        Self {
            control,
            catalog,
            settings,
            providers,
            committer,
            only: None,
            programs: Cache::new(1024),
            kept: Cache::new(4096),
        }
    }

    /// Claims nothing but the runs of one thread, and their children.
    #[must_use]
    pub fn only_thread(self, tenant: TenantId, thread: ThreadId) -> Self {
        Self { only: Some((tenant, thread)), ..self }
    }

    /// By provider. Every worker of a cluster must be given the same.
    #[must_use]
    pub fn limit_providers(mut self, limits: BTreeMap<String, Limits>) -> Self {
        self.providers.limits = limits;
        self
    }

    #[must_use]
    pub fn commit_through(self, committer: Arc<dyn Committer>) -> Self {
        Self { committer, ..self }
    }

    /// Works until `shutdown`, then hands its runs over. Dropping this future is a crash.
    pub async fn run(self, shutdown: CancellationToken) {
        let WorkerSettings { lease: duration, heartbeat, slots, .. } = self.settings;
        // Two missed renewals, and a little for the second to arrive.
        let grace = heartbeat * 2 + heartbeat / 5;
        let mut terms = LeaseTerms { duration, grace, any_run: self.only.is_none(), slots, drained: false };
        let worker = Arc::new(self);
        while let Some(Ok(lease)) = shutdown.run_until_cancelled(worker.take_lease(terms)).await {
            terms.drained = tenure::serve(&worker, lease, terms.drained, &shutdown).await.drain;
        }
    }

    async fn take_lease(&self, terms: LeaseTerms) -> Result<Lease, StoreError> {
        let attempt = || {
            let (store, queue) = (self.control.store().clone(), self.settings.queue.clone());
            async move { store.take_lease(terms, &queue).await }
        };
        attempt.retry(patiently()).notify(|error, _| tracing::warn!(%error, "cannot take a lease")).await
    }
}

/// Retries for as long as it takes: the caller is dropped when the lease is lost.
fn patiently() -> ExponentialBuilder {
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(20));
    backoff.with_max_delay(Duration::from_millis(500)).with_jitter().without_max_times()
}
