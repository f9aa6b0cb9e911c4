//! A run's pen, which all its scopes share: events are staged into the fold, then committed together.

use std::{collections::HashSet, future::pending, mem, sync::Arc};

use futures::future::BoxFuture;
use longrun_core::{
    files::{Cause, FilesChanged, Manifest},
    id::{LetterNo, Seq},
    inbox::{Inbox, Letter},
    log::{self, Entry, Event, Fold, Scope},
    message::Message,
    request::OpenRequest,
    run::{Spawn, Stop},
    time::Timestamp,
};
use parking_lot::Mutex;
use tokio::{sync::OwnedMutexGuard, time::Instant};

use crate::{
    catalog::Observer,
    files::Recorded,
    journal::{Draft, Halt, Journal, Next, Receipt},
    tool::RunInfo,
};

/// A commit that has left. Whoever next wants to write sees it through, so any wait may be dropped.
type Flight = Option<BoxFuture<'static, (Draft, Result<Receipt, Halt>)>>;

pub(crate) struct Writer<'a> {
    pub journal: Arc<dyn Journal>,
    run: Arc<RunInfo>,
    observers: &'a [Arc<Observer>],
    deadline: Option<Instant>,
    desk: Arc<Mutex<Desk>>,
    files: Arc<tokio::sync::Mutex<()>>,
    flight: tokio::sync::Mutex<Flight>,
    /// Held while the inbox is read, so that scopes who hear of a letter together read it once.
    reading: tokio::sync::Mutex<()>,
}

/// While this is held, no other call of the run has the thread's files.
pub(crate) type FileTurn = OwnedMutexGuard<()>;

struct Desk {
    /// Includes what is staged.
    fold: Arc<Fold>,
    draft: Draft,
    committed: Seq,
    /// Leaves out the letters in `consumed`, whose commit a read may have raced with.
    inbox: Inbox,
    consumed: HashSet<LetterNo>,
    halt: Option<Halt>,
}

impl<'a> Writer<'a> {
    pub fn new(
        journal: Arc<dyn Journal>,
        run: Arc<RunInfo>,
        observers: &'a [Arc<Observer>],
        fold: Fold,
        deadline: Option<Instant>,
    ) -> Self {
        let desk = Desk {
            draft: Draft { after: fold.seq, ..Draft::default() },
            committed: fold.seq,
            fold: Arc::new(fold),
            inbox: Inbox::default(),
            consumed: HashSet::new(),
            halt: None,
        };
        Self {
            journal,
            run,
            observers,
            deadline,
            desk: Arc::new(Mutex::new(desk)),
            files: <_>::default(),
            flight: <_>::default(),
            reading: <_>::default(),
        }
    }

    /// The fold as it is now. Staging while this is held copies the fold.
    pub fn fold(&self) -> Arc<Fold> {
        Arc::clone(&self.desk.lock().fold)
    }

    pub fn committed(&self) -> Seq {
        self.desk.lock().committed
    }

    /// `look` must not use this writer.
    pub fn inbox<T>(&self, look: impl FnOnce(&Inbox) -> T) -> T {
        look(&self.desk.lock().inbox)
    }

    pub fn seen(&self) -> LetterNo {
        self.inbox(|inbox| inbox.seen)
    }

    /// The scopes that wait on a request whose answer has been read.
    pub fn answered_scopes(&self) -> Vec<Scope> {
        let Desk { fold, inbox, .. } = &*self.desk.lock();
        let answers = inbox.letters.iter().filter_map(|(_, letter)| match letter {
            Letter::Answer { request, .. } => Some(*request),
            _ => None,
        });
        let answers: HashSet<Seq> = answers.collect();
        let strands = fold.strands().take_while(|_| !answers.is_empty());
        let answered = strands.filter(|(_, strand)| strand.open_requests().any(|id| answers.contains(&id)));
        answered.map(|(scope, _)| scope.clone()).collect()
    }

    pub fn stage(&self, scope: &Scope, event: Event) {
        let desk = &mut *self.desk.lock();
        let entry = Entry { seq: desk.fold.seq.plus(1), at: Timestamp::now(), scope: scope.clone(), event };
        Arc::make_mut(&mut desk.fold).apply(&entry);
        desk.draft.entries.push(entry);
    }

    pub fn stage_files(&self, scope: &Scope, cause: Cause, Recorded { to, objects }: Recorded) {
        self.stage(scope, Event::FilesChanged(Arc::new(FilesChanged { cause, to })));
        self.desk.lock().draft.objects.extend(objects);
    }

    /// Waits for the files, and gives them as the call before has left them.
    pub fn file_turn(&self) -> BoxFuture<'static, (FileTurn, Arc<Manifest>)> {
        let (desk, files) = (Arc::clone(&self.desk), Arc::clone(&self.files));
        Box::pin(async move {
            let turn = files.lock_owned().await;
            (turn, Arc::clone(&desk.lock().fold.files))
        })
    }

    /// Counts toward the tenant's usage with the next commit.
    pub fn charge(&self, model: String, usage: longrun_core::message::Usage) {
        self.desk.lock().draft.charges.push((model, usage));
    }

    /// `child` is the run that will answer it, which the same commit admits.
    pub fn stage_request(&self, open: OpenRequest, child: Option<Spawn>) {
        self.stage(&open.request.scope, Event::RequestOpened(open.request.clone()));
        let draft = &mut self.desk.lock().draft;
        draft.opened.push(open);
        draft.spawned.extend(child);
    }

    /// Continues the thread from an earlier position. Nothing may be staged yet. Returns the messages that
    /// came from outside since, if the position is within the last run.
    pub async fn stage_rewind(&self, to: Seq) -> Result<Vec<Event>, Halt> {
        let seq = self.committed();
        let whole = self.journal.entries(Seq(0), seq).await?;
        let (earlier, later) = whole.split_at(whole.partition_point(|entry| entry.seq <= to));
        self.desk.lock().fold = Arc::new(Fold { seq, ..Fold::of(earlier) });
        log::rewind(to, later).into_iter().for_each(|event| self.stage(&Scope::ROOT, event));
        Ok(log::told(later))
    }

    /// Takes a letter out of the inbox with the next commit, unless another scope has.
    pub fn consume(&self, letter: LetterNo) -> bool {
        let desk = &mut *self.desk.lock();
        let is_first = desk.consumed.insert(letter);
        desk.inbox.letters.retain(|(no, _)| *no != letter);
        desk.draft.consumed.extend(is_first.then_some(letter));
        is_first
    }

    /// Changes the message of a letter, until the inbox is next read.
    pub fn reword(&self, letter: LetterNo, new: Arc<Message>) {
        if let Some((_, Letter::Message { message, .. })) =
            self.desk.lock().inbox.letters.iter_mut().find(|(no, _)| *no == letter)
        {
            *message = new;
        }
    }

    /// Returns once all that was staged before the call is committed.
    pub async fn commit(&self) -> Result<(), Halt> {
        let mut flight = self.flight.lock().await;
        self.land(&mut flight).await?;
        let draft = {
            let desk = &mut *self.desk.lock();
            if desk.draft.entries.is_empty() {
                return Ok(());
            }
            mem::replace(&mut desk.draft, Draft { after: desk.fold.seq, ..Draft::default() })
        };
        let journal = Arc::clone(&self.journal);
        *flight = Some(Box::pin(async move {
            let receipt = journal.commit(&draft, Next::Continue).await;
            (draft, receipt)
        }));
        self.land(&mut flight).await
    }

    async fn land(&self, flight: &mut Flight) -> Result<(), Halt> {
        if let Some(commit) = flight {
            let (draft, receipt) = commit.await;
            *flight = None;
            match receipt {
                Ok(_) => self.landed(&draft),
                Err(halt) => self.desk.lock().halt = Some(halt),
            }
        }
        self.desk.lock().halt.clone().map_or(Ok(()), Err)
    }

    fn landed(&self, draft: &Draft) {
        self.desk.lock().committed = draft.after.plus(draft.entries.len());
        self.observers.iter().for_each(|observer| observer(&self.run, &draft.entries));
    }

    /// Commits if a result is staged, which must not be left to wait behind anything slow.
    pub async fn commit_results(&self) -> Result<(), Halt> {
        let has_result = self.desk.lock().draft.entries.iter().any(|entry| entry.event.is_progress());
        if has_result { self.commit().await } else { Ok(()) }
    }

    pub async fn hand_over(&self) -> Result<Receipt, Halt> {
        self.leave(Vec::new(), Next::HandOver).await
    }

    pub async fn suspend(&self) -> Result<Receipt, Halt> {
        let seq = self.fold().seq.plus(1);
        let last = Entry { seq, at: Timestamp::now(), scope: Scope::ROOT, event: Event::RunSuspended };
        self.leave(vec![last], Next::Suspend { seen: self.seen() }).await
    }

    /// `base` is the thread's position before the run.
    pub async fn end(&self, base: Seq, stop: Stop) -> Result<Receipt, Halt> {
        let mut own = Vec::new();
        if stop.rollback {
            self.land(&mut *self.flight.lock().await).await?;
            own = self.journal.entries(base, self.committed()).await?;
            own.extend_from_slice(&self.desk.lock().draft.entries);
        }
        let fold = self.fold();
        let ending = self.inbox(|inbox| log::end(self.run.id, &fold, inbox, stop, &own, Timestamp::now()));
        drop(fold);
        self.leave(ending.entries, Next::End { seen: self.seen(), outcome: ending.outcome }).await
    }

    /// No other scope is at work. The last entries are kept out of the fold, because the commit may be refused.
    async fn leave(&self, last: Vec<Entry>, next: Next) -> Result<Receipt, Halt> {
        self.land(&mut *self.flight.lock().await).await?;
        let mut draft = mem::take(&mut self.desk.lock().draft);
        let staged = draft.entries.len();
        draft.entries.extend(last);
        let receipt = self.journal.commit(&draft, next).await?;
        if receipt == Receipt::Committed {
            self.landed(&draft);
        } else {
            draft.entries.truncate(staged);
            self.desk.lock().draft = draft;
            self.read_inbox().await?;
        }
        Ok(receipt)
    }

    /// Reads the inbox if the worker has heard of a new letter.
    pub async fn check_mail(&self) -> Result<(), Halt> {
        if self.has_mail() {
            let _reading = self.reading.lock().await;
            if self.has_mail() {
                self.read_inbox().await?;
            }
        }
        Ok(())
    }

    pub fn has_mail(&self) -> bool {
        self.journal.latest_letter() > self.seen()
    }

    async fn read_inbox(&self) -> Result<(), Halt> {
        let mut inbox = self.journal.inbox().await?;
        let desk = &mut *self.desk.lock();
        inbox.letters.retain(|(no, _)| !desk.consumed.contains(no));
        desk.inbox = inbox;
        Ok(())
    }

    /// Why the run must stop now, if it must.
    pub fn stop(&self) -> Option<Stop> {
        let overdue = || self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        self.inbox(|inbox| inbox.stop().cloned()).or_else(|| overdue().then(Stop::deadline))
    }

    /// Returns when letters after `seen` have been read. Cancel-safe.
    pub async fn mail(&self, seen: LetterNo) -> Result<(), Halt> {
        // A refused commit reads letters that the worker has not heard of.
        if self.seen() == seen {
            self.journal.mail(seen).await;
        }
        self.check_mail().await
    }

    /// The same, or when the deadline passes.
    pub async fn news(&self, seen: LetterNo) -> Result<(), Halt> {
        let overdue = async {
            match self.deadline {
                Some(deadline) => tokio::time::sleep_until(deadline).await,
                None => pending().await,
            }
        };
        tokio::select! {
            read = self.mail(seen) => read,
            () = overdue => Ok(()),
        }
    }

    /// Does `work`, unless the run must stop first.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<Result<T, Stop>, Halt> {
        let stopped = async {
            loop {
                match self.stop() {
                    Some(stop) => return Ok(Err(stop)),
                    None => self.news(self.seen()).await?,
                }
            }
        };
        tokio::select! {
            biased;
            stop = stopped => stop,
            done = work => Ok(Ok(done)),
        }
    }
}
