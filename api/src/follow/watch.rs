//! One client's stream of one run. It is pulled, so a client that stops reading costs a small buffer.

use futures::{Stream, stream};
use longrun_core::{
    frame::Frame,
    id::{Seq, TenantId},
    log::codec,
    run::{self, Ended},
    watch::{Cursor, Gap, Watcher},
};
use longrun_proto::v1;
use longrun_store::{RunRecord, StoreError};
use longrun_telemetry::metrics::{self, Counted};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{
    Update,
    news::{Feed, News},
};
use crate::error::OrStatus;

/// Messages from the bus that are merged before anything is sent.
const MERGED_MESSAGES: usize = 64;

pub(super) struct Follower {
    feed: Feed,
    tenant: TenantId,
    /// As last read. The watcher is brought up to its position before anything else is heeded.
    run: RunRecord,
    watcher: Watcher,
    /// Whether deltas from before now may be waiting in the run's stream.
    missed_deltas: bool,
    /// The position at which the client was last told that the run waits.
    told_waiting: Option<Seq>,
    /// For a child: cancelled when its parent has gone on, so that what is committed by then is the rest.
    closing: Option<CancellationToken>,
    closed: bool,
    _counted: Counted,
}

impl Follower {
    pub fn new(
        feed: Feed,
        tenant: TenantId,
        run: RunRecord,
        cursor: Cursor,
        closing: Option<CancellationToken>,
    ) -> Self {
        let watcher = Watcher::new(cursor);
        let mut follower = Self {
            feed,
            tenant,
            run,
            watcher,
            missed_deltas: false,
            told_waiting: None,
            closing,
            closed: false,
            _counted: metrics::watcher(),
        };
        follower.align();
        follower
    }

    /// Ends after the run's end, after an error, or once it is closed.
    pub fn items(self) -> impl Stream<Item = Result<(Update, Cursor), Status>> {
        stream::unfold(Some(Box::new(self)), |follower| async {
            let mut follower = follower?;
            let item = follower.next().await.transpose()?;
            let is_last = matches!(item, Err(_) | Ok((Update::Ended(_), _)));
            Some((item, (!is_last).then_some(follower)))
        })
    }

    async fn next(&mut self) -> Result<Option<(Update, Cursor)>, Status> {
        loop {
            if let Some((item, cursor)) = self.watcher.pop() {
                return Ok(Some((Update::Own(item), cursor)));
            }
            let (Cursor { seq, open }, progress) = (self.watcher.cursor(), self.run.progress);
            let (seq, is_over) = (*seq, progress.status.is_terminal() || self.closed);
            if seq < progress.seq {
                Box::pin(self.read_log()).await.or_status()?;
            } else if is_over && !open.is_empty() {
                self.watcher.retract();
            } else if progress.status.is_terminal() {
                return self.tell(Update::Ended).await;
            } else if self.closed {
                return Ok(None);
            } else if progress.status == run::Status::Waiting
                && progress.seq == seq
                && self.told_waiting != Some(seq)
            {
                self.told_waiting = Some(seq);
                return self.tell(Update::Waiting).await;
            } else if std::mem::take(&mut self.missed_deltas) {
                Box::pin(self.read_recent()).await;
            } else if self.listen().await?.is_err() {
                self.run =
                    Box::pin(self.feed.api.control.run(&self.tenant, self.run.id)).await.or_status()?;
                self.align();
            }
        }
    }

    async fn tell(&mut self, kind: fn(Box<v1::Run>) -> Update) -> Result<Option<(Update, Cursor)>, Status> {
        let run = Box::pin(self.feed.api.describe(&self.tenant, &self.run)).await?;
        Ok(Some((kind(Box::new(run)), self.watcher.cursor().clone())))
    }

    /// Takes in what a fresh read of the run says.
    fn align(&mut self) {
        self.watcher.skip_to(self.run.base.unwrap_or_default());
        self.watcher.fence(self.run.progress.epoch);
        self.missed_deltas = self.run.progress.status == run::Status::Running;
    }

    async fn read_log(&mut self) -> Result<(), StoreError> {
        let (after, upto) = (self.watcher.cursor().seq, self.run.progress.seq);
        let entries = self.feed.api.control.store().entries_after(self.run.thread, after, upto).await?;
        if entries.is_empty()
            || entries.into_iter().try_for_each(|entry| self.watcher.offer_entry(entry)).is_err()
        {
            return Err(StoreError::Damaged(format!(
                "the log has a gap after {after}; its thread may have been deleted"
            )));
        }
        Ok(())
    }

    /// Catches up on the answer that is being written.
    async fn read_recent(&mut self) {
        for message in self.feed.api.control.bus().recent(self.run.id).await {
            // Whatever is newer than the last read of the run also comes through the subscription.
            for frame in Frame::decode_all(message).filter(|frame| matches!(frame, Frame::Delta(_))) {
                let _ = self.take(frame);
            }
        }
    }

    /// Waits for news and takes in all that has come. A gap means that the run must be read again.
    async fn listen(&mut self) -> Result<Result<(), Gap>, Status> {
        let first = match &self.closing {
            Some(closing) => Box::pin(closing.run_until_cancelled(self.feed.next())).await,
            None => Some(self.feed.next().await),
        };
        let Some(first) = first.transpose()? else {
            self.closed = true;
            return Ok(Err(Gap));
        };
        let mut outcome = self.hear(first);
        for _ in 1..MERGED_MESSAGES {
            let Some(more) = self.feed.ready() else { break };
            outcome = outcome.and(self.hear(more));
        }
        Ok(outcome)
    }

    fn hear(&mut self, news: News) -> Result<(), Gap> {
        match news {
            News::Frames(frames) => Frame::decode_all(frames).try_for_each(|frame| self.take(frame)),
            News::Unsure => Err(Gap),
            News::Stands(now) => {
                self.watcher.fence(now.epoch);
                let untold = now.status == run::Status::Waiting && self.told_waiting != Some(now.seq);
                if untold || now.seq > self.watcher.cursor().seq { Err(Gap) } else { Ok(()) }
            }
        }
    }

    fn take(&mut self, frame: Frame) -> Result<(), Gap> {
        match frame {
            Frame::Delta(delta) => self.watcher.offer_delta(&delta),
            Frame::Committed { last, payload } => {
                let entries = codec::decode_entries(last, &payload).map_err(|_| Gap)?;
                entries.into_iter().try_for_each(|entry| self.watcher.offer_entry(entry))
            }
            Frame::Ended(ended) if ended.seq == self.watcher.cursor().seq => {
                let Ended { outcome, seq, started_at, ended_at } = *ended;
                (self.run.progress.status, self.run.progress.seq) = (outcome.stop.reason.status(), seq);
                (self.run.outcome, self.run.started_at, self.run.ended_at) =
                    (Some(outcome), started_at, Some(ended_at));
                Ok(())
            }
            Frame::Ended(_) | Frame::Changed => Err(Gap),
        }
    }
}
