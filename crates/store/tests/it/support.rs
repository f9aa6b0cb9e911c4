//! A store on either database, and short ways to bring a run to some state.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use longrun_core::{
    agent::Definition,
    fairness::Shares,
    id::{LetterNo, QueueName, RunId, Seq, TenantId, Version, WorkerId},
    inbox::Letter,
    log::{Entry, Event, Scope, Source},
    message::{Message, Usage},
    prompt::Digest,
    request::{Answer, OpenRequest, Request, RequestKind},
    run::{BusyPolicy, Concurrency, Input, Outcome, RunSpec, Spawn, Status, StopReason},
    tenancy::Tenants,
    time::Timestamp,
};
use longrun_store::{
    Admission, Admitted, Charge, Claim, Claimed, Commit, Delivery, DeliveryFilter, Idempotency, Landed,
    Lease, LeaseTerms, NewThread, Page, RunRecord, Store, StoreSettings, Then, ThreadRecord, Verdict,
};
pub use longrun_testkit::until;
use longrun_testkit::{proxy::Proxy, services::TestDatabase};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqliteConnection};
use tempfile::TempDir;

pub const HOUR: Duration = Duration::from_secs(3600);
static NO_BRAKES: longrun_core::brake::Brakes = longrun_core::brake::Brakes(Vec::new());
pub const LONG_LEASE: LeaseTerms =
    LeaseTerms { duration: HOUR, grace: HOUR, any_run: true, slots: 1, drained: false };

/// An empty database.
pub enum Place {
    Postgres(TestDatabase),
    Sqlite(TempDir),
}

impl Place {
    pub fn url(&self) -> String {
        match self {
            Self::Postgres(database) => database.url(),
            Self::Sqlite(folder) => format!("sqlite:{}", folder.path().join("longrun.db").display()),
        }
    }

    /// Another empty one of the same kind.
    pub async fn sibling(&self) -> Self {
        match self {
            Self::Postgres(_) => Self::Postgres(TestDatabase::create().await),
            Self::Sqlite(_) => Self::Sqlite(TempDir::new().unwrap()),
        }
    }
}

/// A store with the agent `helper` and one worker whose lease does not run out.
pub struct Db {
    pub store: Store,
    pub tenant: TenantId,
    pub lease: Lease,
    pub place: Place,
}

impl Db {
    pub async fn postgres() -> Self {
        Self::at(Place::Postgres(TestDatabase::create().await)).await
    }

    pub async fn sqlite() -> Self {
        Self::at(Place::Sqlite(TempDir::new().unwrap())).await
    }

    async fn at(place: Place) -> Self {
        let (store, tenant) = (connect(&place.url()).await, TenantId::default());
        store.apply_agent(&tenant, &definition("helper", "Help.")).await.unwrap();
        Self { lease: store.take_lease(LONG_LEASE, &<_>::default()).await.unwrap(), store, tenant, place }
    }

    /// The same database as another process has it.
    pub async fn node(&self) -> Store {
        connect(&self.place.url()).await
    }

    pub async fn node_behind_proxy(&self) -> (Proxy, Store) {
        let (proxy, url) = Proxy::for_url(&self.place.url()).await.unwrap();
        (proxy, connect(&url).await)
    }

    /// Runs SQL past the store.
    pub async fn sql(&self, script: &str) {
        let (url, script) = (self.place.url(), AssertSqlSafe(script));
        match self.place {
            Place::Postgres(_) => _ = self.raw().await.execute(script).await.unwrap(),
            Place::Sqlite(_) => {
                SqliteConnection::connect(&url).await.unwrap().execute(script).await.unwrap();
            }
        }
    }

    /// Reads one number past the store.
    pub async fn number(&self, query: &str) -> i64 {
        let (url, query) = (self.place.url(), AssertSqlSafe(query));
        match self.place {
            Place::Postgres(_) => sqlx::query_scalar(query).fetch_one(&mut self.raw().await).await.unwrap(),
            Place::Sqlite(_) => {
                let mut connection = SqliteConnection::connect(&url).await.unwrap();
                sqlx::query_scalar(query).fetch_one(&mut connection).await.unwrap()
            }
        }
    }

    /// The rows of each table.
    pub async fn counts<const N: usize>(&self, tables: [&str; N]) -> [i64; N] {
        let mut counts = [0; N];
        for (count, table) in counts.iter_mut().zip(tables) {
            *count = self.number(&format!("SELECT count(*) FROM {table}")).await;
        }
        counts
    }

    /// Does `work` while every such write to a table fails.
    pub async fn failing<T>(&self, write: &str, table: &str, work: impl Future<Output = T>) -> T {
        let trigger = format!("CREATE TRIGGER fail BEFORE {write} ON {table} FOR EACH ROW");
        let (create, drop) = match self.place {
            Place::Postgres(_) => (
                format!(
                    "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''failed''; END';
                     {trigger} EXECUTE FUNCTION fail()"
                ),
                "DROP FUNCTION fail CASCADE",
            ),
            Place::Sqlite(_) => {
                (format!("{trigger} BEGIN SELECT RAISE(ABORT, 'failed'); END"), "DROP TRIGGER fail")
            }
        };
        self.sql(&create).await;
        let result = work.await;
        self.sql(drop).await;
        result
    }

    pub async fn raw(&self) -> PgConnection {
        PgConnection::connect(&self.place.url()).await.unwrap()
    }

    pub async fn try_admit(&self, admission: Admission) -> Admitted {
        self.store.admit(&Arc::new(admission)).await.unwrap()
    }

    pub async fn admit(&self, admission: Admission) -> RunRecord {
        new_run(self.try_admit(admission).await)
    }

    pub async fn claim(&self) -> Vec<Claimed> {
        self.claim_as(self.lease.id(), 1000, true).await
    }

    /// In the order of admission.
    pub async fn claim_as(&self, worker: WorkerId, slots: usize, suspect: bool) -> Vec<Claimed> {
        let claim = Claim { suspect, ..claim(worker, slots) };
        let mut claimed = self.store.claim(&claim).await.unwrap().runs;
        claimed.sort_by_key(|run| run.id);
        claimed
    }

    /// Another tenant that has the agent `helper`.
    pub async fn new_tenant(&self, name: &str) -> TenantId {
        let tenant = name.parse().unwrap();
        self.store.apply_agent(&tenant, &definition("helper", "Help.")).await.unwrap();
        tenant
    }

    /// Claims the one run that is ready.
    pub async fn claim_one(&self) -> Claimed {
        let [run] = self.claim().await.try_into().expect("exactly one run is ready");
        run
    }

    pub async fn running(&self, thread: &str) -> Claimed {
        self.admit(admission(thread)).await;
        self.claim_one().await
    }

    pub async fn idle_thread(&self, id: &str) -> ThreadRecord {
        self.store.create_thread(&self.tenant, &new_thread(id)).await.unwrap().unwrap()
    }

    /// Runs that are each alone on a thread.
    pub async fn many_running(&self, count: usize) -> Vec<Claimed> {
        futures::future::join_all((0..count).map(|n| self.admit(admission(&format!("t{n}"))))).await;
        self.claim().await
    }

    pub async fn commit(&self, commit: &Commit) -> Verdict {
        self.store.commit(&Arc::new(commit.clone())).await.unwrap()
    }

    /// Commits, and moves `run` to its new position.
    pub async fn land(&self, run: &mut Claimed, texts: &[&str], then: Then) -> Landed {
        let commit = commit(run, texts, then);
        run.seq = commit.last;
        landed(self.commit(&commit).await)
    }

    /// Ends a run as someone who does not own it would.
    pub async fn cancel(&self, id: RunId) -> Verdict {
        self.commit(&self.cancellation(id).await).await
    }

    pub async fn cancellation(&self, id: RunId) -> Commit {
        let (run, seen) = (self.run(id).await, self.store.inbox(id).await.unwrap().seen);
        let then = end(StopReason::Cancelled, seen.0);
        Commit::new(id, run.thread, run.progress.epoch, run.progress.seq, &[], then)
    }

    /// Opens a request, whose id is the run's new position.
    pub async fn ask(&self, run: &mut Claimed, kind: RequestKind, deadline: Option<Timestamp>) -> Seq {
        let mut commit = commit(run, &["asking"], Then::Continue);
        commit.opened.push(request(commit.last, kind, deadline));
        landed(self.commit(&commit).await);
        run.seq = commit.last;
        run.seq
    }

    /// Starts a child and claims it. Its request is the parent's new position.
    pub async fn child_of(&self, parent: &mut Claimed) -> Claimed {
        let commit = spawning(parent, 1, Then::Continue);
        landed(self.commit(&commit).await);
        parent.seq = commit.last;
        self.claim_one().await
    }

    pub async fn letters(&self, run: RunId) -> Vec<Letter> {
        self.store.inbox(run).await.unwrap().letters.into_iter().map(|(_, letter)| letter).collect()
    }

    /// The oldest first.
    pub async fn deliveries(&self, run: RunId) -> Vec<Delivery> {
        let filter = DeliveryFilter { run: Some(run), status: None };
        let listed = self.store.list_deliveries(&self.tenant, &filter, first(100)).await.unwrap();
        listed.items.into_iter().rev().collect()
    }

    pub async fn run(&self, id: RunId) -> RunRecord {
        self.store.run(&self.tenant, id).await.unwrap().unwrap()
    }

    pub async fn status(&self, id: RunId) -> Status {
        self.run(id).await.progress.status
    }

    pub async fn thread(&self, id: &str) -> ThreadRecord {
        self.store.thread(&self.tenant, &id.parse().unwrap()).await.unwrap().unwrap()
    }

    /// Everything stored for a thread, whatever its row says of where the log ends.
    pub async fn log(&self, thread: &str) -> Vec<Entry> {
        self.store.entries(self.thread(thread).await.key, Seq(0), Seq(i64::MAX)).await.unwrap()
    }

    /// Each thread's counter and head agree with its runs.
    pub async fn assert_threads_add_up(&self) {
        let wrong = "
            SELECT count(*) FROM threads t
            WHERE behind <> (SELECT count(*) FROM active_runs WHERE thread = t.key AND phase = 'behind')
               OR (behind > 0 AND head IS NULL)
               OR head IS DISTINCT FROM
                  (SELECT id FROM active_runs WHERE thread = t.key AND phase NOT IN ('behind', 'delayed'))";
        assert_eq!(self.number(wrong).await, 0);
    }
}

pub async fn connect(url: &str) -> Store {
    Store::connect(url, &StoreSettings::default()).await.unwrap()
}

pub fn definition(name: &str, instructions: &str) -> Definition {
    serde_json::from_value(json!({ "name": name, "model": "p/m", "instructions": instructions })).unwrap()
}

pub fn spec(text: &str) -> Arc<RunSpec> {
    Arc::new(RunSpec::new(Input::Messages(vec![Arc::new(Message::user(text))])))
}

pub fn admission(thread: &str) -> Admission {
    Admission {
        tenant: TenantId::default(),
        id: RunId::generate(),
        thread: thread.parse().unwrap(),
        agent: "helper".parse().unwrap(),
        version: Version(1),
        queue: QueueName::default(),
        user: None,
        metadata: [].into(),
        spec: spec("hello"),
        idempotency: None,
        on_busy: BusyPolicy::Enqueue,
        start_at: None,
        timeout: None,
        receivers: Vec::new(),
        scheduled: false,
        confined: false,
        max_queued: None,
        secrets: None,
    }
}

/// On a new thread, with a changed spec.
pub fn admission_with(change: impl FnOnce(&mut RunSpec)) -> Admission {
    let mut admission = admission(&RunId::generate().to_string());
    change(Arc::make_mut(&mut admission.spec));
    admission
}

pub fn concurrency(key: &str, limit: u32) -> Option<Concurrency> {
    Some(Concurrency { key: key.parse().unwrap(), limit })
}

/// On the default queue, by a worker that holds nothing, where no tenant has a limit.
pub fn claim(worker: WorkerId, slots: usize) -> Claim<'static> {
    static USUAL: LazyLock<(QueueName, Tenants, Shares)> = LazyLock::new(Default::default);
    let (queue, tenants, shares) = &*USUAL;
    Claim { worker, queue, slots, suspect: true, only: None, tenants, shares, brakes: &NO_BRAKES }
}

pub fn tenants(written: Value) -> Tenants {
    Tenants::new(&serde_json::from_value(written).unwrap()).unwrap()
}

/// A commit that holds one reply for each of `calls`.
pub fn charging(run: &Claimed, calls: &[(&str, Usage)], then: Then) -> Commit {
    let mut commit = commit(run, &["reply"], then);
    let charge =
        |&(model, usage)| Charge::new(run.tenant.clone(), run.user.clone(), run.agent.clone(), model, usage);
    commit.charges = calls.iter().map(charge).collect();
    commit
}

pub fn new_thread(id: &str) -> NewThread {
    NewThread {
        id: id.parse().unwrap(),
        user: None,
        metadata: [].into(),
        log: Vec::new(),
        ttl: None,
        source: None,
    }
}

pub fn keyed(thread: &str, key: &str, body: &str) -> Admission {
    let idempotency = Idempotency { key: key.parse().unwrap(), fingerprint: Digest::of(body.as_bytes()) };
    Admission { idempotency: Some(idempotency), ..admission(thread) }
}

pub fn new_run(admitted: Admitted) -> RunRecord {
    match admitted {
        Admitted::New { run, .. } => *run,
        other => panic!("not admitted: {other:?}"),
    }
}

pub fn entry(seq: Seq, event: Event) -> Entry {
    Entry { seq, at: Timestamp(1), scope: Scope::ROOT, event }
}

/// One message for each text, following position `after`.
pub fn entries(after: Seq, texts: &[&str]) -> Vec<Entry> {
    let said = |text| Event::MessageAdded {
        source: Source::Input,
        message: Arc::new(Message::user(text)),
        id: None,
    };
    (1..).zip(texts).map(|(n, text)| entry(after.plus(n), said(*text))).collect()
}

pub fn commit(run: &Claimed, texts: &[&str], then: Then) -> Commit {
    Commit::new(run.id, run.thread, run.epoch, run.seq, &entries(run.seq, texts), then)
}

pub fn request(id: Seq, kind: RequestKind, deadline: Option<Timestamp>) -> OpenRequest {
    let request = Request {
        id,
        kind,
        call_id: "call".into(),
        tool: "refund".into(),
        arguments: "{}".into(),
        deadline,
        scope: Scope::ROOT,
        child: None,
        reason: String::new(),
        approvers: Vec::new(),
    };
    OpenRequest { request, schema: None }
}

/// A commit that starts so many children, each with an entry and a request.
pub fn spawning(parent: &Claimed, children: usize, then: Then) -> Commit {
    let mut commit = commit(parent, &vec!["delegating"; children], then);
    for place in (1..=children).map(|n| parent.seq.plus(n)) {
        let (id, mut open) = (RunId::generate(), request(place, RequestKind::Child, None));
        open.request.child = Some(id);
        commit.opened.push(open);
        commit.spawned.push(Spawn {
            id,
            request: place,
            agent: parent.agent.clone(),
            spec: (*spec("help")).clone(),
        });
    }
    commit
}

/// What a parent is sent when the child of this request ends so.
pub fn returned(request: Seq, reason: StopReason) -> Letter {
    Letter::Answer { request, answer: Answer::Returned(outcome(reason).into()) }
}

fn outcome(reason: StopReason) -> Outcome {
    Outcome { stop: reason.into(), output: "bye".into(), usage: Default::default(), steps: 1, files: None }
}

pub fn end(reason: StopReason, seen: i64) -> Then {
    Then::End { seen: LetterNo(seen), outcome: outcome(reason) }
}

pub fn succeed() -> Then {
    end(StopReason::Completed, 0)
}

pub fn suspend(seen: i64) -> Then {
    Then::Suspend { seen: LetterNo(seen) }
}

/// On Postgres the first two go by the shortcut, and the rest by a transaction.
pub fn every_kind_of_commit() -> [Then; 5] {
    [Then::Continue, succeed(), Then::Release, suspend(0), end(StopReason::StepLimit, 0)]
}

pub fn landed(verdict: Verdict) -> Landed {
    match verdict {
        Verdict::Committed(landed) => landed,
        other => panic!("not committed: {other:?}"),
    }
}

pub fn steering(text: &str) -> Letter {
    Letter::Message { source: Source::Steering, message: Arc::new(Message::user(text)) }
}

pub fn approval(request: Seq) -> Letter {
    Letter::Answer { request, answer: Answer::Approve { arguments: None } }
}

pub fn first<K>(size: usize) -> Page<K> {
    Page { after: None, size }
}

pub fn ids(runs: &[Claimed]) -> Vec<RunId> {
    runs.iter().map(|run| run.id).collect()
}
