//! Events, turns at providers, and wake-ups where there is no RabbitMQ, on Redis 6.2 or later.
//!
//! | Name | Kind | Holds |
//! |---|---|---|
//! | `NAMESPACE:run:RUN` | stream | the run's latest published frames, for those who join late |
//! | `NAMESPACE:run:RUN` | channel | those and its broadcast frames, live |
//! | `NAMESPACE:wake:QUEUE` | list | wake-ups that no worker has taken |
//! | `NAMESPACE:turns:permits:PROVIDER` | hash | for each process, its permits, their expiry and its oldest wait |
//! | `NAMESPACE:turns:meters:PROVIDER` | hash | how much of a minute's requests and tokens is used |
//! | `NAMESPACE:turns:pauses` | sorted set | the models that asked for a pause, by its end |
//! | `NAMESPACE:turns:pauses` | channel | news of pauses, and of room for one process's calls |
//! | `NAMESPACE:turns:waits:PROCESS` | hash | the runs that wait there, and for what |
//! | `NAMESPACE:turns:waits` | set | the names of those hashes |
//!
//! A process has one connection for commands, one for all its subscriptions, one for turns, and one per listener.

mod endpoint;
mod outbox;
mod reader;
mod turns;
mod wakes;
mod writer;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use longrun_core::id::{QueueName, RunId};

pub(crate) use self::turns::Counters;
use self::{
    endpoint::Endpoint,
    reader::Reader,
    wakes::Popper,
    writer::{Commands, Status, Writer},
};
use crate::{
    BusError, BusSettings, Listener, Subscription,
    checkup::Trial,
    link::{REPLY_WITHIN, Service, Tasks, within},
    listener::Door,
    subscription::{Feed, Hub},
    turns::{Turnstile, Wait},
};

const READ_WITHIN: Duration = Duration::from_millis(500);

pub(crate) struct Redis {
    endpoint: Arc<Endpoint>,
    service: Arc<Service>,
    commands: OnceLock<Arc<Commands>>,
    hub: OnceLock<Arc<Hub>>,
}

impl Redis {
    pub fn new(url: &str, ca: Option<&str>, settings: &BusSettings, tasks: &Tasks) -> Result<Self, BusError> {
        let endpoint = Arc::new(Endpoint::new(url, ca, settings).map_err(BusError::RedisUrl)?);
        let service = Service::new("Redis", endpoint.address(), tasks);
        Ok(Self { endpoint, service, commands: OnceLock::new(), hub: OnceLock::new() })
    }

    pub fn is_up(&self) -> bool {
        let writes = matches!(*self.commands().status.borrow(), Status::Up(_));
        writes && self.hub.get().is_none_or(|hub| !hub.is_away())
    }

    pub fn announce(&self, queue: &QueueName) {
        self.commands().announcements.add(queue);
    }

    pub fn listen(&self, queue: &QueueName) -> Listener {
        let door = Arc::new(Door::default());
        let popper = Popper { endpoint: self.endpoint.clone(), queue: queue.clone(), door: door.clone() };
        Listener::remote(door, self.service.keep(popper).drop_guard())
    }

    pub fn publish(&self, run: RunId, frame: Bytes) {
        self.commands().outbox.add(run, frame, true);
    }

    pub fn broadcast(&self, run: RunId, frame: Bytes) {
        self.commands().outbox.add(run, frame, false);
    }

    pub fn retire(&self, run: RunId) {
        self.commands().outbox.retire(run);
    }

    pub async fn subscribe(&self, run: RunId) -> Subscription {
        let hub = self.hub.get_or_init(|| {
            let hub = Hub::new(Feed::Remote);
            self.service.keep(Reader { endpoint: self.endpoint.clone(), hub: hub.clone() });
            hub
        });
        hub.subscribe(run).await
    }

    pub async fn recent(&self, run: RunId) -> Vec<Bytes> {
        type Entry = ((), ((), Vec<u8>));
        let read = async {
            let mut connection = self.commands().connection().await?;
            let mut range = redis::cmd("XRANGE");
            range.arg(self.endpoint.run_key(run)).arg("-").arg("+");
            range.query_async::<Vec<Entry>>(&mut connection).await.ok()
        };
        // Boxed, or every watcher's task would be as large as this for all its life.
        let entries = tokio::time::timeout(READ_WITHIN, Box::pin(read)).await.ok().flatten();
        entries.into_iter().flatten().map(|(_id, (_field, message))| message.into()).collect()
    }

    pub fn counters(&self, turnstile: Turnstile, lease: Duration) -> Counters {
        Counters::new(&self.endpoint, &self.service, turnstile, lease)
    }

    pub async fn provider_wait(&self, run: RunId) -> Option<Wait> {
        let read = async {
            let mut connection = self.commands().connection().await?;
            turns::find_wait(&self.endpoint, run).query_async::<Option<String>>(&mut connection).await.ok()?
        };
        turns::read_wait(&tokio::time::timeout(READ_WITHIN, Box::pin(read)).await.ok()??)
    }

    fn commands(&self) -> &Commands {
        self.commands.get_or_init(|| {
            let commands = Arc::new(Commands::default());
            self.service.keep(Writer::new(self.endpoint.clone(), commands.clone()));
            commands
        })
    }
}

/// Writes to a stream, publishes and runs a script, as a worker does, under the key of no run.
pub(crate) async fn try_out(
    url: &str,
    ca: Option<&str>,
    settings: &BusSettings,
) -> Result<(String, Trial), BusError> {
    let endpoint = Endpoint::new(url, ca, settings).map_err(BusError::RedisUrl)?;
    let (key, mut work) = (endpoint.run_key(RunId::generate()), ::redis::pipe());
    work.cmd("XADD").arg(&key).arg(&["*", "m", ""]).cmd("DEL").arg(&key).cmd("PUBLISH").arg(&key).arg("");
    work.cmd("EVAL").arg("return 1").arg(1).arg(&key);
    let trial = match endpoint.connect().await {
        Ok((mut connection, _)) => within(REPLY_WITHIN, work.exec_async(&mut connection))
            .await
            .map_or_else(Trial::Refused, |()| Trial::Passed),
        Err(failure) => Trial::NotConnected(failure),
    };
    Ok((endpoint.address(), trial))
}

/// Under load, which the last batch shows, gives the tasks that are ready to run two turns to add to the next.
async fn let_others_join(last_batch: usize) {
    if last_batch > 1 {
        tokio::task::yield_now().await;
        tokio::task::yield_now().await;
    }
}
