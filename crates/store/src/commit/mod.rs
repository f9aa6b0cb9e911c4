//! Commits: a run's next events and its next state, behind the fence of its epoch.

mod shortcut;

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use longrun_core::{
    files::Handle,
    id::{BrakeKey, Epoch, LetterNo, QueueName, RunId, Seq},
    log::{Entry, codec},
    request::OpenRequest,
    run::{Outcome, Spawn, Status},
    time::Timestamp,
};
use longrun_telemetry::metrics;

use crate::{
    Charge, Store, StoreError, ThreadKey,
    batch::Write,
    brakes,
    db::{Connection, Row, sql},
    extractions, family, log, objects, occurrences, outbox, outcomes, usage,
};

/// Sending the same commit again is safe: it lands at most once, and the verdict says if it has.
#[derive(Clone, Debug)]
pub struct Commit {
    id: i64,
    run: RunId,
    thread: ThreadKey,
    epoch: Epoch,
    /// Where the log must end before this commit.
    after: Seq,
    rewinds: bool,
    progress: bool,
    /// The outcome as stored, if it ends the run.
    outcome: Option<Bytes>,
    /// Where the log ends after it.
    pub last: Seq,
    /// Its entries as stored, if it has any.
    pub payload: Option<Bytes>,
    /// The letters that its entries came from.
    pub consumed: Vec<LetterNo>,
    /// The requests that its entries open.
    pub opened: Vec<OpenRequest>,
    /// The children that answer some of those.
    pub spawned: Vec<Spawn>,
    /// What the replies among its entries used.
    pub charges: Vec<Charge>,
    /// The objects that its entries refer to, which the thread holds loosely.
    pub objects: Vec<Handle>,
    pub then: Then,
    /// Only with [`Then::End`]: the run that is to update the memory from this one.
    pub extraction: Option<Box<Spawn>>,
    /// Only with [`Then::Release`]: the brake to park the run under.
    pub brake: Option<BrakeKey>,
}

/// What becomes of the run. `seen` is its inbox counter as the writer last read it.
#[derive(Clone, Debug, PartialEq)]
pub enum Then {
    Continue,
    /// Back to the queue, at no cost to the run.
    Release,
    Suspend {
        seen: LetterNo,
    },
    End {
        seen: LetterNo,
        outcome: Outcome,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Committed(Landed),
    /// A letter came that the writer has not seen. Nothing was written.
    InboxChanged,
    /// The run is no longer as the writer held it. Nothing was written.
    LeaseLost,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Landed {
    /// The run's inbox counter.
    pub inbox: LetterNo,
    /// By the database's clock.
    pub at: Timestamp,
    /// The queue on which a run became ready: this one, its child or parent, or the thread's next.
    pub ready: Option<QueueName>,
    /// The descendants that its end has told to stop.
    pub orphans: Vec<RunId>,
}

impl Store {
    pub async fn commit(&self, commit: &Arc<Commit>) -> Result<Verdict, StoreError> {
        let began = Instant::now();
        let verdict = self.commits.write(commit).await;
        metrics::committed(began.elapsed());
        verdict
    }
}

impl Commit {
    /// `entries` follow position `after` of the run's thread.
    pub fn new(
        run: RunId,
        thread: ThreadKey,
        epoch: Epoch,
        after: Seq,
        entries: &[Entry],
        then: Then,
    ) -> Self {
        Self {
            id: fastrand::i64(1..),
            run,
            thread,
            epoch,
            after,
            rewinds: log::rewinds(entries),
            progress: entries.iter().any(|entry| entry.event.is_progress()),
            outcome: match &then {
                Then::End { outcome, .. } => Some(outcomes::encode(outcome, entries)),
                _ => None,
            },
            last: after.plus(entries.len()),
            payload: (!entries.is_empty()).then(|| codec::encode_entries(entries)),
            consumed: Vec::new(),
            opened: Vec::new(),
            spawned: Vec::new(),
            charges: Vec::new(),
            objects: Vec::new(),
            then,
            extraction: None,
            brake: None,
        }
    }

    /// Whether it holds a result, which clears the run of the deaths of earlier workers.
    pub fn is_progress(&self) -> bool {
        self.progress
    }

    /// Refuses, or recognises a commit that landed before. `run` is its locked row.
    fn judge(&self, run: &Row) -> Result<Option<Verdict>, StoreError> {
        let (ours, inbox) = (Epoch(run.get("epoch")?) == self.epoch, LetterNo(run.get("inbox")?));
        // A writer that was taken over since must not act on its commit, although that landed.
        if run.get::<i64>("last_commit")? == self.id && (ours || self.then != Then::Continue) {
            let ready = self
                .makes_ready(run.get::<&str>("phase")? == "paused")
                .then(|| run.id("queue"))
                .transpose()?;
            return Ok(Some(Verdict::Committed(Landed {
                inbox,
                at: Timestamp(run.get("now")?),
                ready,
                orphans: Vec::new(),
            })));
        }
        if !ours || Seq(run.get("seq")?) != self.after {
            return Ok(Some(Verdict::LeaseLost));
        }
        let unread = matches!(self.then, Then::Suspend { seen } | Then::End { seen, .. } if seen != inbox);
        Ok(unread.then_some(Verdict::InboxChanged))
    }

    fn makes_ready(&self, is_parked: bool) -> bool {
        (self.then == Then::Release && !is_parked) || !self.spawned.is_empty()
    }

    async fn judge_ended(&self, tx: &mut Connection) -> Result<Verdict, StoreError> {
        let ended =
            sql("SELECT ended_at FROM runs WHERE id = $1 AND last_commit = $2").bind(self.run).bind(self.id);
        let Some(row) = tx.one(ended).await? else { return Ok(Verdict::LeaseLost) };
        Ok(Verdict::Committed(Landed {
            inbox: LetterNo(0),
            at: Timestamp(row.get("ended_at")?),
            ready: None,
            orphans: Vec::new(),
        }))
    }

    async fn go_on(&self, tx: &mut Connection, run: &Row) -> Result<(), StoreError> {
        for letter in &self.consumed {
            tx.run(sql("DELETE FROM inbox WHERE run = $1 AND no = $2").bind(self.run).bind(*letter)).await?;
        }
        for open in &self.opened {
            let insert = "
                INSERT INTO requests (run, id, deadline, unlisted, payload, tenant, root)
                SELECT r.id, $2, $3, $4, $5, r.tenant, a.root FROM runs r JOIN active_runs a ON a.id = r.id
                WHERE r.id = $1";
            let (request, payload) = (&open.request, codec::encode(open));
            let insert = sql(insert).bind(self.run).bind(request.id).bind(request.deadline);
            tx.run(insert.bind(!request.kind.takes_answer()).bind(&*payload)).await?;
            if let Some(receivers) =
                run.get::<Option<&str>>("receivers")?.filter(|_| request.kind.takes_answer())
            {
                let root = run.get::<Option<_>>("root")?.map_or(self.run, RunId);
                outbox::add(tx, root, receivers, Status::Waiting, Some((self.run, request))).await?;
            }
        }
        let advance = "UPDATE active_runs SET seq = $2, last_commit = $3, orphaned = CASE WHEN $4 THEN 0 ELSE orphaned END";
        let advance = sql(advance).then(match self.then {
            Then::Release => {
                ", phase = 'ready', ready_at = now_ms(), epoch = epoch + 1, worker = NULL WHERE id = $1"
            }
            Then::Suspend { .. } => ", phase = 'waiting', epoch = epoch + 1, worker = NULL WHERE id = $1",
            _ => " WHERE id = $1",
        });
        tx.run(advance.bind(self.run).bind(self.last).bind(self.id).bind(self.progress)).await
    }

    async fn end(
        &self,
        tx: &mut Connection,
        run: &Row,
        outcome: &Outcome,
    ) -> Result<Option<QueueName>, StoreError> {
        let finish = "
            UPDATE runs SET status = $2, outcome = $3, base = $4, seq = $5, last_commit = $6, started_at = $7, ended_at = $8
            WHERE id = $1";
        let base = run.get::<Option<i64>>("base")?;
        let finish = sql(finish)
            .bind(self.run)
            .bind(outcome.stop.reason.status().as_str())
            .bind(self.outcome.as_deref());
        let finish =
            finish.bind(base).bind(self.last).bind(self.id).bind(run.get::<Option<i64>>("started_at")?);
        tx.run(finish.bind(run.get::<i64>("now")?)).await?;
        tx.run(sql("DELETE FROM active_runs WHERE id = $1").bind(self.run)).await?;
        tx.run(sql("DELETE FROM inbox WHERE run = $1").bind(self.run)).await?;
        tx.run(sql("DELETE FROM requests WHERE run = $1").bind(self.run)).await?;
        let status = outcome.stop.reason.status();
        if let (Some(receivers), None) = (run.get("receivers")?, run.get::<Option<uuid::Uuid>>("root")?) {
            outbox::add(tx, self.run, receivers, status, None).await?;
        }
        if run.get("scheduled")? {
            occurrences::settle(tx, self.run, status).await?;
        }
        match run.get("phase")? {
            "delayed" => Ok(None),
            "behind" => {
                let leave = sql("UPDATE threads SET behind = behind - 1 WHERE key = $1");
                tx.run(leave.bind(self.thread)).await.map(|()| None)
            }
            _ => promote_next(tx, self.thread, self.last).await,
        }
    }
}

/// Gives a locked thread, whose log ends at `seq`, to the first run behind it, or leaves it idle.
pub(crate) async fn promote_next(
    tx: &mut Connection,
    thread: ThreadKey,
    seq: Seq,
) -> Result<Option<QueueName>, StoreError> {
    let promote = "
        UPDATE active_runs SET phase = 'ready', ready_at = now_ms(), base = $2, seq = $2
        WHERE id = (SELECT id FROM active_runs WHERE thread = $1 AND phase = 'behind' ORDER BY key LIMIT 1)
        RETURNING id, queue";
    let next = tx.one(sql(promote).bind(thread).bind(seq)).await?;
    let head = next.as_ref().map(|row| row.get("id").map(RunId)).transpose()?;
    let hand_over =
        "UPDATE threads SET head = $2, seq = $3, behind = behind - $4, updated_at = now_ms() WHERE key = $1";
    tx.run(sql(hand_over).bind(thread).bind(head).bind(seq).bind(i64::from(head.is_some()))).await?;
    next.map(|row| row.id("queue")).transpose()
}

impl Write for Commit {
    type Output = Verdict;

    fn bytes(&self) -> usize {
        self.payload.as_ref().map_or(0, Bytes::len)
    }

    fn note_sent(together: usize) {
        metrics::commits_sent(together);
    }

    fn is_common(&self) -> bool {
        let plain = self.payload.is_some()
            && !self.rewinds
            && self.consumed.is_empty()
            && self.opened.is_empty()
            && self.objects.is_empty();
        // A run that succeeds without ever getting a letter leaves no rows in the inbox or in requests.
        let leaves_nothing = |seen: &LetterNo, outcome: &Outcome| {
            seen.0 == 0 && outcome.stop.reason.status() == Status::Succeeded
        };
        match &self.then {
            Then::Continue => plain,
            Then::End { seen, outcome } => {
                plain && leaves_nothing(seen, outcome) && self.extraction.is_none()
            }
            Then::Release | Then::Suspend { .. } => false,
        }
    }

    async fn shortcut(
        connection: &mut Connection,
        writes: &[&Self],
    ) -> Result<Vec<Option<Verdict>>, StoreError> {
        shortcut::append_or_end(connection, writes).await
    }

    // Each lock is a statement of its own, so that the next one sees what the lock was waiting for.
    async fn apply(&self, tx: &mut Connection) -> Result<Verdict, StoreError> {
        let mut parent = None;
        if matches!(self.then, Then::End { .. }) {
            if tx.is_postgres() {
                tx.run(sql("SELECT key FROM threads WHERE key = $1 FOR UPDATE").bind(self.thread)).await?;
            }
            parent = family::lock_parent(tx, self.run).await?;
        }
        let lock = "
            SELECT epoch, seq, base, last_commit, inbox, phase, queue, started_at, request, root, scheduled,
                   receivers, now_ms() AS now
            FROM active_runs WHERE id = $1 FOR UPDATE";
        let Some(run) = tx.one(sql(lock).bind(self.run)).await? else { return self.judge_ended(tx).await };
        if let Some(verdict) = self.judge(&run)? {
            return Ok(verdict);
        }
        if let Some(payload) = &self.payload {
            log::insert(tx, self.thread, self.last, self.rewinds, payload).await?;
        }
        usage::charge(tx, &self.charges).await?;
        objects::make_firm(tx, self.thread, &self.objects).await?;
        // Also in an ending, which then stops them: every child that a log names is a run.
        for child in &self.spawned {
            family::admit(tx, self.run, child).await?;
        }
        let (mut ready, mut orphans) = (None, Vec::new());
        if let Then::End { outcome, .. } = &self.then {
            if let Some(parent) = parent {
                ready = family::report(tx, parent, Seq(run.get("request")?), outcome).await?;
            }
            // A run succeeds only once it has read the end of each child.
            if outcome.stop.reason.status() != Status::Succeeded {
                orphans = family::stop_descendants(tx, self.run).await?;
            }
            if let Some(extraction) = &self.extraction {
                ready = Some(extractions::admit(tx, self.run, extraction).await?);
            }
            ready = self.end(tx, &run, outcome).await?.or(ready);
        } else {
            self.go_on(tx, &run).await?;
            let is_parked = match self.brake {
                Some(brake) => brakes::park(tx, self.run, brake).await?,
                None => false,
            };
            ready = self.makes_ready(is_parked).then(|| run.id("queue")).transpose()?;
        }
        let (inbox, at) = (LetterNo(run.get("inbox")?), Timestamp(run.get("now")?));
        Ok(Verdict::Committed(Landed { inbox, at, ready, orphans }))
    }
}
