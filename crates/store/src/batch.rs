//! Lets writes that are ready together share a statement, or on SQLite a transaction.
//!
//! Nothing waits for a timer: a batch is whatever arrived while the one before was in flight, or in its [`TURNS`].

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, mpsc, oneshot},
    task::yield_now,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    StoreError,
    db::{Connection, Db},
};

const MAX_ITEMS: usize = 256;
const MAX_BYTES: usize = 4 << 20;
const MAX_WAITING: usize = 16_384;

/// On Postgres a second batch leaves when the first has taken this long, as it may be waiting for a lock.
/// Sooner, it would only make batches smaller, and each has a fixed cost of several rows.
const SLOW: Duration = Duration::from_millis(20);
const POSTGRES_LANES: usize = 2;

/// Under load a batch first gives the tasks that are ready to run this many turns to join it. Otherwise it would
/// often leave with the one write that woke it.
const TURNS: usize = 2;

/// A write that can go alone or with others.
pub(crate) trait Write: Send + Sync + Sized + 'static {
    type Output: Send;

    fn bytes(&self) -> usize;

    /// The whole operation, inside a transaction. A refusal changes nothing.
    fn apply(&self, tx: &mut Connection) -> impl Future<Output = Result<Self::Output, StoreError>> + Send;

    /// For metrics.
    fn note_sent(_together: usize) {}

    /// Whether [`Self::shortcut`] could take it.
    fn is_common(&self) -> bool;

    /// One Postgres statement for many. `None` means that nothing was done for that one.
    fn shortcut(
        connection: &mut Connection,
        writes: &[&Self],
    ) -> impl Future<Output = Result<Vec<Option<Self::Output>>, StoreError>> + Send;
}

type Waiting<W> = (Arc<W>, oneshot::Sender<Option<<W as Write>::Output>>);

pub(crate) struct Batcher<W: Write> {
    db: Arc<Db>,
    queue: mpsc::Sender<Waiting<W>>,
    /// Counts each write in flight, so that closing waits for it.
    tasks: TaskTracker,
}

impl<W: Write> Clone for Batcher<W> {
    fn clone(&self) -> Self {
        Self { db: Arc::clone(&self.db), queue: self.queue.clone(), tasks: self.tasks.clone() }
    }
}

impl<W: Write> Batcher<W> {
    pub fn start(db: &Arc<Db>, tasks: &TaskTracker, closing: &CancellationToken) -> Self {
        let (queue, waiting) = mpsc::channel(MAX_WAITING);
        let waiting = Arc::new(Mutex::new(waiting));
        for _ in 0..if db.is_postgres() { POSTGRES_LANES } else { 1 } {
            tasks.spawn(lane(Arc::clone(db), Arc::clone(&waiting), closing.clone()));
        }
        Self { db: Arc::clone(db), queue, tasks: tasks.clone() }
    }

    pub async fn write(&self, write: &Arc<W>) -> Result<W::Output, StoreError> {
        let _in_flight = self.tasks.token();
        if self.tasks.is_closed() {
            return Err(StoreError::Closed);
        }
        if write.is_common() || !self.db.is_postgres() {
            let (reply, replied) = oneshot::channel();
            self.queue.try_send((Arc::clone(write), reply)).map_err(|error| match error {
                mpsc::error::TrySendError::Full(_) => StoreError::Overloaded,
                mpsc::error::TrySendError::Closed(_) => StoreError::Closed,
            })?;
            if let Ok(Some(output)) = replied.await {
                return Ok(output);
            }
        }
        // A batch that failed is split: each write finds out by itself whether it landed.
        W::note_sent(1);
        Box::pin(async {
            let mut tx = self.db.begin().await?;
            let output = write.apply(&mut tx).await?;
            tx.commit().await?;
            Ok(output)
        })
        .await
    }
}

async fn lane<W: Write>(
    db: Arc<Db>,
    waiting: Arc<Mutex<mpsc::Receiver<Waiting<W>>>>,
    closing: CancellationToken,
) {
    let mut is_busy = false;
    loop {
        let mut turn = waiting.lock().await;
        let Some(batch) = next_batch(&mut turn, &closing, is_busy).await else { return };
        is_busy = batch.len() > 1;
        let mut sending = pin!(send(&db, batch));
        if tokio::time::timeout(SLOW, &mut sending).await.is_err() {
            drop(turn);
            sending.await;
        }
    }
}

async fn next_batch<W: Write>(
    waiting: &mut mpsc::Receiver<Waiting<W>>,
    closing: &CancellationToken,
    is_busy: bool,
) -> Option<Vec<Waiting<W>>> {
    let first = match closing.run_until_cancelled(waiting.recv()).await {
        Some(first) => first?,
        None => {
            waiting.close();
            waiting.recv().await?
        }
    };
    for _ in 0..if is_busy { TURNS } else { 0 } {
        let before = waiting.len();
        yield_now().await;
        if waiting.len() == before {
            break;
        }
    }
    let (mut bytes, mut batch) = (first.0.bytes(), vec![first]);
    while batch.len() < MAX_ITEMS
        && bytes < MAX_BYTES
        && let Ok(next) = waiting.try_recv()
    {
        bytes += next.0.bytes();
        batch.push(next);
    }
    Some(batch)
}

async fn send<W: Write>(db: &Db, mut batch: Vec<Waiting<W>>) {
    // A caller that gave up has not been told that its write was accepted.
    batch.retain(|(_, reply)| !reply.is_closed());
    let writes: Vec<&W> = batch.iter().map(|(write, _)| &**write).collect();
    W::note_sent(writes.len());
    let outputs = async {
        if db.is_postgres() {
            return W::shortcut(&mut *db.writer().await?, &writes).await;
        }
        let mut tx = db.begin().await?;
        let mut outputs = Vec::with_capacity(writes.len());
        for write in &writes {
            outputs.push(Some(write.apply(&mut tx).await?));
        }
        tx.commit().await.map(|()| outputs)
    };
    match outputs.await {
        Ok(outputs) => {
            batch.into_iter().zip(outputs).for_each(|((_, reply), output)| drop(reply.send(output)))
        }
        Err(error) if error.is_transient() => tracing::debug!(%error, "a batch failed and is split"),
        Err(error) => tracing::warn!(%error, "a batch failed and is split"),
    }
}

/// One field of every write, to bind as an array.
pub(crate) fn column<'a, W, T>(writes: &[&'a W], field: impl Fn(&'a W) -> T) -> Vec<T> {
    writes.iter().map(|write| field(write)).collect()
}
