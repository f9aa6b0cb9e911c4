//! All that Longrun must not lose, on Postgres or SQLite.
//!
//! Internal: this crate has no stable API.
//!
//! Each concern is a module, and each operation is written once, as a transaction in SQL that both
//! databases speak. On Postgres, three statements short-cut the common admission, claim and commit
//! for many runs at once; whatever they do not take falls back to the transaction.
//!
//! Invariants:
//! - A thread has at most one `head`, and only the head writes to its log.
//! - Every write for a run follows a lock on its row in `active_runs` and a check of its epoch.
//! - Locks are taken in one order: a schedule, a tenant, a thread, then its runs by id; a parent before its children.
//! - Any error may hide a success. Admissions and commits carry ids, so they can be sent again.

mod admission;
mod agents;
mod archives;
mod audit;
mod batch;
mod brakes;
mod census;
mod checkup;
mod claims;
mod commit;
mod db;
mod error;
mod extractions;
mod family;
mod holdings;
mod holdups;
mod inbox;
mod keys;
mod leases;
mod log;
mod memories;
mod migrate;
mod objects;
mod occurrences;
mod outbox;
mod outcomes;
mod prompts;
mod rates;
mod recovery;
mod removal;
mod retention;
mod runs;
mod schedules;
mod secrets;
mod sequences;
mod signing;
mod skills;
mod spent_keys;
mod tags;
mod thread_search;
mod threads;
mod timers;
mod usage;
mod workers;

use std::{path::Path, sync::Arc};

use longrun_core::time::Timestamp;
use serde::Deserialize;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{
    admission::{Admission, Admitted, Idempotency},
    agents::AgentVersion,
    archives::Imported,
    audit::AuditEntry,
    brakes::Lifted,
    census::{Census, Tally},
    checkup::examine,
    claims::{Blocker, Claim, Claimed, Claims, SUSPECT_AFTER},
    commit::{Commit, Landed, Then, Verdict},
    error::StoreError,
    holdings::Keeper,
    holdups::Holdup,
    inbox::{Sent, StoredRequest},
    keys::KeyRecord,
    leases::{Lease, LeaseTerms, Orders, Renewal},
    log::Loaded,
    memories::{Found, MemoryCall, MemorySearch, NamespaceFilter},
    objects::StoredObject,
    occurrences::{Fired, Firing, Occurrence, Occurring},
    outbox::{Attempted, Delivery, DeliveryFilter, DeliveryStatus, PartRecorded},
    recovery::{CRASH_LOOP_AFTER, Reaper, Requeued},
    removal::{Deleted, Erasure},
    runs::{Progress, RunFilter, RunRecord},
    schedules::{Due, ScheduleChange, ScheduleFilter, ScheduleRecord},
    sequences::Sequence,
    signing::SigningSecret,
    skills::SkillVersion,
    spent_keys::Spent,
    thread_search::{ThreadOrder, ThreadPhase, ThreadSearch},
    threads::{Appended, NewThread, ThreadFilter, ThreadKey, ThreadRecord},
    usage::{Charge, UsageQuery, UsageRow},
    workers::WorkerRecord,
};
use self::{batch::Batcher, db::Db};

/// In a data directory.
pub const SQLITE_FILE: &str = "longrun.db";

/// The `database` section of the configuration.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreSettings {
    /// Pooled connections to Postgres. A worker or scheduler holds one more of its own.
    pub max_connections: usize,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self { max_connections: 10 }
    }
}

/// Which rows of a list to return.
#[derive(Clone, Copy, Debug)]
pub struct Page<K> {
    /// The key of the last row of the page before.
    pub after: Option<K>,
    pub size: usize,
}

impl<K> Page<K> {
    pub fn map<L>(self, key: impl FnOnce(K) -> L) -> Page<L> {
        Page { after: self.after.map(key), size: self.size }
    }
}

/// Some rows of a list. A page of large rows is cut short.
#[derive(Clone, Debug)]
pub struct Listed<T> {
    pub items: Vec<T>,
    pub more: bool,
}

/// A handle to the database. Clones share its connections.
#[derive(Clone)]
pub struct Store {
    db: Arc<Db>,
    admissions: Batcher<Admission>,
    commits: Batcher<Commit>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Store {
    /// Connects to `postgres://…` or `sqlite:PATH` and brings the schema up to date.
    pub async fn connect(url: &str, settings: &StoreSettings) -> Result<Self, StoreError> {
        Self::start(Db::from_url(url, settings.max_connections)?).await
    }

    /// Opens the SQLite database of a data directory, creating both if need be.
    pub async fn open(data_dir: &Path) -> Result<Self, StoreError> {
        Self::start(Db::sqlite(&data_dir.join(SQLITE_FILE))?).await
    }

    async fn start(db: Db) -> Result<Self, StoreError> {
        migrate::apply(&db).await?;
        let (db, tasks, closing) = (Arc::new(db), TaskTracker::new(), CancellationToken::new());
        let admissions = Batcher::start(&db, &tasks, &closing);
        let commits = Batcher::start(&db, &tasks, &closing);
        Ok(Self { db, admissions, commits, tasks, closing })
    }

    pub async fn ping(&self) -> Result<(), StoreError> {
        self.db.read(db::sql("SELECT 1")).await.map(drop)
    }

    /// The clock by which things come due.
    pub async fn now(&self) -> Result<Timestamp, StoreError> {
        let row = self.db.read_one(db::sql("SELECT now_ms() AS now")).await?;
        row.map_or(Ok(0), |row| row.get("now")).map(Timestamp)
    }

    /// Finishes the admissions and commits that were handed in, then closes the connections.
    pub async fn close(&self) {
        self.tasks.close();
        self.closing.cancel();
        self.tasks.wait().await;
        self.db.close().await;
    }
}
