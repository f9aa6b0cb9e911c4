//! The sandbox in this process. Each call has a thread of its own, on which all is done without `async`.

mod cache;
mod capture;
mod copy;
mod disk;
mod jail;
mod job;
mod line;
mod picture;
mod read;
mod restore;
mod scan;
mod search;
mod shell;
mod write;

use std::{
    collections::HashMap,
    io,
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;

pub(crate) use self::shell::COMMAND_SECONDS;
use self::{cache::Cache, jail::Jail, line::Line};
use crate::{BACKLOG, Sandbox, SandboxSettings, Session, Unopened, wire::Job};

/// For calls that were dropped to stop their processes.
const CLOSE_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Local(Arc<Shared>);

struct Shared {
    settings: Arc<SandboxSettings>,
    places: Arc<Semaphore>,
    cache: OnceLock<Arc<Cache>>,
    /// By profile: those that a command has been seen to run in.
    jails: Mutex<HashMap<String, Arc<Jail>>>,
}

impl Local {
    pub fn new(settings: Arc<SandboxSettings>) -> Self {
        let places = Arc::new(Semaphore::new(settings.max_calls as usize));
        Self(Arc::new(Shared { settings, places, cache: OnceLock::new(), jails: Mutex::default() }))
    }

    pub async fn check_profiles(&self) -> Result<(), String> {
        let shared = Arc::clone(&self.0);
        let check = move || {
            let prepare =
                |name| shared.prepare(name).map(drop).map_err(|why| format!("the profile `{name}`: {why}"));
            shared.settings.profile_names().try_for_each(prepare)
        };
        tokio::task::spawn_blocking(check).await.map_err(|error| error.to_string())?
    }

    pub async fn idle(&self) {
        drop(self.0.places.acquire_many(self.0.settings.max_calls).await);
    }

    /// Deletes the cache.
    pub async fn close(&self) {
        let Some(cache) = self.0.cache.get().cloned() else { return };
        if tokio::time::timeout(CLOSE_WITHIN, self.idle()).await.is_ok() {
            self.0.places.close();
            drop(tokio::task::spawn_blocking(move || cache.delete()).await);
        }
    }
}

impl Shared {
    /// Says why the profile's boundary cannot be had, if it cannot.
    fn prepare(&self, profile: &str) -> Result<(Arc<Cache>, Arc<Jail>), String> {
        let mut jails = self.jails.lock();
        let cache = match self.cache.get() {
            Some(cache) => Arc::clone(cache),
            None => {
                let unusable = |error: io::Error| format!("`sandbox.cache_dir` cannot be used: {error}");
                let cache = Cache::open(&self.settings).map_err(unusable)?;
                Arc::clone(self.cache.get_or_init(|| cache))
            }
        };
        if let Some(jail) = jails.get(profile) {
            return Ok((cache, Arc::clone(jail)));
        }
        let jail = Arc::new(Jail::prove(&self.settings, self.settings.profile(profile)?, &cache)?);
        jails.insert(profile.to_owned(), Arc::clone(&jail));
        Ok((cache, jail))
    }
}

#[async_trait]
impl Sandbox for Local {
    async fn open(&self, job: Job) -> Result<Session, Unopened> {
        let place = Arc::clone(&self.0.places).acquire_owned().await;
        let place = place.map_err(|_| Unopened::Refused("the sandbox was shut down".into()))?;
        let ((orders, ordered), (reported, reports)) = (mpsc::channel(BACKLOG), mpsc::channel(BACKLOG));
        let (shared, span) = (Arc::clone(&self.0), tracing::Span::current());
        // Not one of the runtime's pool, which a few long commands could use up.
        let started = std::thread::Builder::new().name("sandbox".into()).spawn(move || {
            span.in_scope(|| job::perform(&shared, &job, Line::new(ordered, reported)));
            drop(place);
        });
        started.map_err(|error| Unopened::Away(format!("no thread can be started: {error}")))?;
        Ok(Session { orders, reports: ReceiverStream::new(reports).map(Ok).boxed() })
    }
}
