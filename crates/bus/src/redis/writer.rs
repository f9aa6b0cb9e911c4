//! Sends all that waits as one pipeline.
//!
//! One pipeline is in flight at a time and the next gathers meanwhile, so batches grow with load
//! and nothing waits for a timer.

use std::{collections::HashSet, sync::Arc};

use longrun_core::id::RunId;
use redis::{Cmd, Pipeline, Value, aio::MultiplexedConnection};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    endpoint::Endpoint,
    let_others_join,
    outbox::{Batch, Outbox, Waiting},
    wakes,
};
use crate::{
    STREAM_MESSAGES,
    announcements::Announcements,
    link::{Failure, Link, PROBE_EVERY, REPLY_WITHIN, Session, within},
};

/// What callers share with the writer.
#[derive(Default)]
pub(super) struct Commands {
    pub outbox: Outbox,
    pub announcements: Announcements,
    pub status: watch::Sender<Status>,
}

#[derive(Default)]
pub(super) enum Status {
    #[default]
    FirstAttempt,
    Up(MultiplexedConnection),
    Away,
}

impl Commands {
    pub async fn connection(&self) -> Option<MultiplexedConnection> {
        Status::connection(&mut self.status.subscribe()).await
    }
}

impl Status {
    /// Waits for the first attempt to connect, and for no later one.
    pub async fn connection(status: &mut watch::Receiver<Self>) -> Option<MultiplexedConnection> {
        match &*status.wait_for(|status| !matches!(status, Status::FirstAttempt)).await.ok()? {
            Status::Up(connection) => Some(connection.clone()),
            Status::FirstAttempt | Status::Away => None,
        }
    }
}

pub(super) struct Writer {
    endpoint: Arc<Endpoint>,
    commands: Arc<Commands>,
    batch: Batch,
    /// Streams whose TTL was set since `fresh_since`. Forgetting them all every half TTL renews
    /// each on its next write, and bounds the set.
    fresh: HashSet<RunId>,
    fresh_since: Instant,
}

impl Session for Writer {
    async fn run(&mut self, link: &mut Link) -> Result<(), Failure> {
        let (mut connection, closed) = self.endpoint.connect().await?;
        self.commands.outbox.open();
        self.commands.status.send_replace(Status::Up(connection.clone()));
        link.up();
        while !link.stop.is_cancelled() {
            let runs = self.flush(&mut connection).await?;
            tokio::select! {
                biased;
                () = self.commands.outbox.filled.notified() => {}
                () = self.commands.announcements.added.notified() => {}
                () = link.stop.cancelled() => {}
                () = closed.cancelled() => return Err(Failure::Closed),
                () = sleep(PROBE_EVERY) => {
                    within(REPLY_WITHIN, redis::cmd("PING").exec_async(&mut connection)).await?;
                }
            }
            let_others_join(runs).await;
        }
        self.flush(&mut connection).await.map(drop)
    }

    fn lost(&mut self) {
        self.commands.outbox.shut();
        self.commands.status.send_replace(Status::Away);
        self.fresh.clear();
    }
}

impl Writer {
    pub fn new(endpoint: Arc<Endpoint>, commands: Arc<Commands>) -> Self {
        Self { endpoint, commands, batch: Batch::new(), fresh: HashSet::new(), fresh_since: Instant::now() }
    }

    /// Says how many runs had something to send.
    async fn flush(&mut self, connection: &mut MultiplexedConnection) -> Result<usize, Failure> {
        self.commands.outbox.swap(&mut self.batch);
        let (runs, queues) = (self.batch.len(), self.commands.announcements.take());
        if runs == 0 && queues.is_empty() {
            return Ok(0);
        }
        let mut pipeline = Pipeline::with_capacity(2 * runs + 8);
        let appends = self.add_messages(&mut pipeline);
        queues.iter().for_each(|queue| wakes::push(&mut pipeline, &self.endpoint.wake_key(queue)));
        let replies: Vec<Value> = within(REPLY_WITHIN, pipeline.query_async(connection))
            .await
            .inspect_err(|_| self.commands.announcements.put_back(&queues))?;
        for (index, run) in appends {
            // The stream was wiped, or retired by another process. The next write makes it anew.
            if replies.get(index) == Some(&Value::Nil) {
                self.fresh.remove(&run);
            }
        }
        Ok(runs)
    }

    /// Empties the batch. Returns where in the pipeline a stream is expected to exist.
    fn add_messages(&mut self, pipeline: &mut Pipeline) -> Vec<(usize, RunId)> {
        if self.fresh_since.elapsed() >= self.endpoint.stream_ttl / 2 {
            (self.fresh, self.fresh_since) = (HashSet::new(), Instant::now());
        }
        let ttl_ms = u32::try_from(self.endpoint.stream_ttl.as_millis()).unwrap_or(u32::MAX);
        let mut appends = Vec::with_capacity(self.batch.len());
        for (run, Waiting { message, retired, kept_from }) in self.batch.drain() {
            let key = self.endpoint.run_key(run);
            if retired {
                self.fresh.remove(&run);
                pipeline.add_command(command("UNLINK", &key, 0));
            }
            // A stream must never exist without a TTL: only a transaction that sets one may make it.
            if let Some(kept) = kept_from.and_then(|start| message.get(start..)) {
                if self.fresh.insert(run) {
                    pipeline.cmd("MULTI").add_command(append(&key, None, kept));
                    pipeline.add_command(command("PEXPIRE", &key, 0)).arg(ttl_ms).cmd("EXEC");
                } else {
                    appends.push((pipeline.len(), run));
                    pipeline.add_command(append(&key, Some("NOMKSTREAM"), kept));
                }
            }
            // After the append, so that whoever subscribes and then reads the stream misses nothing.
            if !message.is_empty() {
                pipeline.add_command(command("PUBLISH", &key, message.len())).arg(&message);
            }
        }
        appends
    }
}

fn append(key: &str, option: Option<&str>, message: &[u8]) -> Cmd {
    let mut append = command("XADD", key, message.len());
    append.arg(option).arg("MAXLEN").arg("~").arg(STREAM_MESSAGES).arg("*").arg("m").arg(message);
    append
}

/// Sized so that adding the other arguments allocates nothing.
fn command(name: &str, key: &str, payload: usize) -> Cmd {
    let mut command = Cmd::with_capacity(9, 32 + key.len() + payload);
    command.arg(name).arg(key);
    command
}
