//! A database with a scheduler and an agent, and workers to start and kill.

use std::{any::Any, sync::Arc, time::Duration};

use longrun_bus::Bus;
use longrun_control::{Control, ControlSettings, NewRun};
use longrun_core::{
    delivery::{Audience, Receiver},
    id::{RunId, TenantId, ThreadId},
    log::Entry,
    message::Message,
    run::{BusyPolicy, Input, Outcome, RunSpec},
};
use longrun_engine::catalog::Catalog;
use longrun_scheduler::{Scheduler, SchedulerSettings};
use longrun_store::{Store, StoreSettings};
use longrun_testkit::services::TestDatabase;
pub use longrun_testkit::until;
use longrun_worker::{Worker, WorkerSettings};
use serde_json::json;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// A scheduler on Postgres first watches for one lease. After that it sees a death in two heartbeats.
fn settings() -> WorkerSettings {
    WorkerSettings {
        slots: 16,
        lease: Duration::from_secs(5),
        heartbeat: Duration::from_millis(100),
        grace: Duration::from_secs(60),
        ..WorkerSettings::default()
    }
}

/// Dropping it is a crash.
pub type Process = AbortOnDropHandle<()>;

pub struct Cluster {
    pub control: Control,
    pub url: String,
    pub scheduler: Process,
    _database: Box<dyn Any + Send + Sync>,
}

impl Cluster {
    pub async fn postgres() -> Self {
        let database = TestDatabase::create().await;
        Self::start(database.url(), Box::new(database)).await
    }

    pub async fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::start(format!("sqlite:{}", folder.path().join("longrun.db").display()), Box::new(folder)).await
    }

    async fn start(url: String, _database: Box<dyn Any + Send + Sync>) -> Self {
        let control = connect(&url).await;
        let agent = json!({
            "name": "teller",
            "model": "scripted/model",
            "instructions": "Serve {{ context.shop }}.",
            "max_steps": 8,
            "tools": ["look", "charge", { "name": "refund", "approval": "required" }],
        });
        control.store().apply_agent(&tenant(), &serde_json::from_value(agent).unwrap()).await.unwrap();
        let scheduler = Scheduler::new(control.clone(), SchedulerSettings::default());
        let scheduler = AbortOnDropHandle::new(tokio::spawn(scheduler.run(CancellationToken::new())));
        Self { control, url, scheduler, _database }
    }

    pub fn worker(&self, catalog: Catalog) -> Worker {
        worker(&self.control, catalog)
    }

    pub fn worker_with_slots(&self, catalog: Catalog, slots: usize) -> Worker {
        Worker::new(self.control.clone(), Arc::new(catalog), WorkerSettings { slots, ..settings() })
    }

    pub async fn admit(&self, thread: &ThreadId, input: Vec<Message>) -> RunId {
        self.admit_to("teller", thread, input).await
    }

    pub async fn admit_to(&self, agent: &str, thread: &ThreadId, input: Vec<Message>) -> RunId {
        let mut spec = RunSpec::new(Input::Messages(input.into_iter().map(Arc::new).collect()));
        spec.context.insert("shop".into(), "the corner shop".into());
        let new = NewRun {
            trace: None,
            confined: false,
            secrets: <_>::default(),
            id: RunId::generate(),
            agent: agent.parse().unwrap(),
            thread: Some(thread.clone()),
            user: None,
            metadata: [].into(),
            spec: Arc::new(spec),
            idempotency_key: None,
            on_busy: BusyPolicy::Enqueue,
            start_at: None,
        };
        self.control.admit(&tenant(), new).await.unwrap().id
    }

    pub async fn outcome(&self, run: RunId) -> Outcome {
        until("the run ends", async || self.control.run(&tenant(), run).await.unwrap().outcome).await
    }

    pub async fn log(&self, thread: &ThreadId) -> Vec<Entry> {
        self.control.whole_log(&self.control.thread(&tenant(), thread).await.unwrap()).await.unwrap()
    }
}

pub fn tenant() -> TenantId {
    TenantId::default()
}

/// Nothing here delivers to them, so their rows stay in the outbox.
pub fn receivers() -> Vec<Receiver> {
    vec![Receiver::Exchange, Receiver::Webhook("ops".into())]
}

pub async fn connect(url: &str) -> Control {
    let store = Store::connect(url, &StoreSettings::default()).await.unwrap();
    let audience = Audience { standing: receivers(), ..Audience::default() };
    Control::new(store, Bus::in_process(), ControlSettings { audience, ..ControlSettings::default() })
}

pub fn worker(control: &Control, catalog: Catalog) -> Worker {
    Worker::new(control.clone(), Arc::new(catalog), settings())
}

pub fn spawn(worker: Worker) -> Process {
    AbortOnDropHandle::new(tokio::spawn(worker.run(CancellationToken::new())))
}
