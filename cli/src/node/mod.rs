//! The one place where the roles are put together: for servers, the terminal and embedding alike.

mod builder;
mod check;
mod database;
mod doctor;
#[cfg(feature = "server")]
mod listen;
mod parts;
mod plugins;
#[cfg(feature = "cli")]
mod sandbox;
mod storage;

use std::{
    fmt,
    sync::{Arc, Once},
};

use longrun_api::Api;
use longrun_bus::Bus;
use longrun_control::Control;
use longrun_core::id::{TenantId, ThreadId};
use longrun_scheduler::{Caretaker, Scheduler};
use longrun_store::Store;
use longrun_worker::Worker;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::builder::Builder;
use self::parts::Parts;
#[cfg(feature = "cli")]
pub(crate) use self::sandbox::SandboxNode;
pub(crate) use self::{database::open_store, doctor::examine, parts::configured_providers};
use crate::{AgentFile, Client, Config, Error, FileError, Result};

/// Longrun inside this process: a database, a [`Client`] that needs no socket, and the roles that
/// are started.
///
/// End it with [`shutdown`](Self::shutdown). Dropping it stops the roles without waiting for them.
/// No run is lost either way, nor if the process is killed.
pub struct Longrun {
    config: Config,
    store: Store,
    bus: Bus,
    control: Control,
    api: Api,
    client: Client,
    parts: Arc<Parts>,
    scheduler: Once,
    caretaker: Once,
    /// Workers and the scheduler.
    working: Stage,
    /// Listeners stop after them, so that probes are answered during the drain.
    serving: Stage,
    broken: CancellationToken,
}

/// Tasks that are told to stop together, and joined.
#[derive(Default)]
struct Stage {
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Longrun {
    /// Starts with the defaults: SQLite in `./.longrun`, and the built-in providers and tools.
    pub fn builder() -> Builder {
        Builder::default()
    }

    fn assemble(config: Config, control: Control, parts: Parts) -> Self {
        let (parts, working, serving) = (Arc::new(parts), Stage::default(), Stage::default());
        let (store, bus) = (control.store().clone(), control.bus().clone());
        let bodies = parts.clone();
        let api = Api::new(
            control.clone(),
            parts.objects.clone(),
            config.api.clone(),
            config.oidc.clone(),
            move |request| bodies.body(request),
        );
        let client = Client::in_process(api.in_process(), working.stop.clone()).speaking_as(&config);
        let (scheduler, caretaker, broken) = (Once::new(), Once::new(), CancellationToken::new());
        Self {
            config,
            store,
            bus,
            control,
            api,
            client,
            parts,
            scheduler,
            caretaker,
            working,
            serving,
            broken,
        }
    }

    /// A client of this process's API. It needs no key, and may do all that an operator may.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Executes every run in the database, those that an earlier process left included, and has a scheduler.
    pub fn start(&self) {
        self.start_worker();
        self.start_scheduler();
    }

    /// Executes the runs of one thread with their children, and leaves all others alone. It fires no schedule.
    pub fn work_on(&self, thread_id: &str) -> Result<()> {
        let thread = thread_id.parse::<ThreadId>().map_err(|invalid| Error::Usage(invalid.to_string()))?;
        self.spawn_worker(Some(thread));
        self.start_recovery();
        Ok(())
    }

    /// Starts a worker alone. Some process must run a scheduler.
    pub fn start_worker(&self) {
        self.spawn_worker(None);
    }

    /// Starts the scheduler alone, which executes nothing. It recovers orphaned runs, fires timers and schedules,
    /// sends deliveries, and deletes what has expired.
    pub fn start_scheduler(&self) {
        self.start_recovery();
        self.caretaker.call_once(|| {
            let caretaker = Caretaker {
                control: self.control.clone(),
                objects: self.parts.objects.clone(),
                deliveries: self.config.deliveries.clone(),
                channels: self.config.channels.clone(),
                retention: self.config.retention,
            };
            self.spawn(&self.working, caretaker.run(self.working.stop.clone()));
        });
    }

    /// Starts only those of a scheduler's duties without which a run could get stuck.
    pub(crate) fn start_recovery(&self) {
        self.scheduler.call_once(|| {
            let scheduler = Scheduler::new(self.control.clone(), self.config.scheduler.clone());
            self.spawn(&self.working, scheduler.run(self.working.stop.clone()));
        });
    }

    /// Refuses an agent that names a provider, MCP server or tool that this process does not have.
    pub fn check(&self, agent: &AgentFile) -> Result<(), FileError> {
        check::check(&agent.agent, &self.parts.kernel.catalog, &self.config.sandbox)
            .map_err(|invalid| agent.blame(invalid))
    }

    /// Takes no more work, hands runs over at their next commit, and closes everything. It waits for
    /// calls in flight for at most `worker.grace`. Clients from [`Self::client`] then fail.
    pub async fn shutdown(self) {
        self.working.stop.cancel();
        self.api.drain();
        self.working.join().await;
        self.serving.join().await;
        self.api.close().await;
        tokio::join!(self.bus.close(), self.parts.kernel.dispose());
        self.store.close().await;
    }

    /// Whether some process would take any run. Doubt counts as no.
    pub(crate) async fn has_worker(&self) -> bool {
        self.store.has_worker().await.unwrap_or(false)
    }

    /// Waits until a role has stopped without being told to.
    pub(crate) async fn broken(&self) {
        self.broken.cancelled().await;
    }

    fn spawn_worker(&self, thread: Option<ThreadId>) {
        let (control, settings) = (self.control.clone(), self.config.worker.clone());
        let (parts, stop) = (self.parts.clone(), self.working.stop.clone());
        let tenant: TenantId =
            self.config.tenant.as_deref().and_then(|name| name.parse().ok()).unwrap_or_default();
        let limits = parts::provider_limits(&self.config);
        self.spawn(&self.working, async move {
            let Some(catalog) = stop.run_until_cancelled(parts.catalog()).await else { return };
            let worker = Worker::new(control, catalog, settings).limit_providers(limits);
            match thread {
                Some(thread) => worker.only_thread(tenant, thread).run(stop).await,
                None => worker.run(stop).await,
            }
        });
    }

    fn spawn(&self, stage: &Stage, task: impl Future<Output = ()> + Send + 'static) {
        // A guard, so that a panic counts too.
        let alive = self.broken.clone().drop_guard();
        stage.tasks.spawn(async move {
            task.await;
            drop(alive);
        });
    }
}

impl Stage {
    async fn join(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Drop for Longrun {
    fn drop(&mut self) {
        self.working.stop.cancel();
        self.api.drain();
        self.serving.stop.cancel();
    }
}

impl fmt::Debug for Longrun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Longrun").field("config", &self.config).finish_non_exhaustive()
    }
}
