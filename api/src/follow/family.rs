//! A run's stream with those of its children woven in, each between the events that open and close it.

use std::{collections::BTreeMap, future::poll_fn, task::Poll};

use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt, future::BoxFuture};
use longrun_control::ControlError;
use longrun_core::{
    id::{RunId, Seq, TenantId},
    log::Event,
    request::Request,
    watch::Cursor,
};
use longrun_proto::v1;
use longrun_store::RunRecord;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{
    Update, Updates,
    news::Feed,
    place::{Place, cursor, write_child},
    watch::Follower,
};
use crate::{Api, convert::write::number, error::OrStatus};

pub(crate) struct Watched {
    pub run: RunRecord,
    /// The position that the updates follow, if the cursor had one.
    pub after: Seq,
    pub updates: Updates,
}

struct Child {
    run: RunId,
    cursor: String,
    items: Updates,
    closing: CancellationToken,
}

struct Family {
    api: Api,
    tenant: TenantId,
    run: RunId,
    own: Cursor,
    children: BTreeMap<u32, Child>,
    /// Whether the run's own last item said that it waits.
    waits: bool,
    /// The request whose child spoke last, so that the others come first next time.
    turn: u32,
}

impl Api {
    pub(crate) async fn watch(&self, tenant: TenantId, id: RunId, cursor: &str) -> Result<Watched, Status> {
        let (place, feed) = (Place::of_cursor(id, cursor).or_status()?, Feed::open(self, id).await);
        let run = self.control.run(&tenant, id).await.or_status()?;
        place.check(&run)?;
        Ok(Watched { after: place.own.seq, updates: updates(feed, tenant, run.clone(), place), run })
    }

    /// The cursor of all that a run and its descendants have committed so far.
    pub(crate) async fn cursor_now(&self, tenant: &TenantId, id: RunId) -> Result<String, Status> {
        Ok(cursor(id, &self.place_now(tenant, id).await.or_status()?))
    }

    fn place_now<'a>(
        &'a self,
        tenant: &'a TenantId,
        id: RunId,
    ) -> BoxFuture<'a, Result<String, ControlError>> {
        Box::pin(async move {
            let seq = self.control.run(tenant, id).await?.progress.seq;
            let mut place = seq.to_string();
            for stored in self.control.store().requests_of(tenant, id).await? {
                if let Request { id: request, child: Some(child), .. } = stored.open.request
                    && request <= seq
                {
                    write_child(&mut place, number(request.0), child, &self.place_now(tenant, child).await?);
                }
            }
            Ok(place)
        })
    }
}

pub(super) fn updates(feed: Feed, tenant: TenantId, run: RunRecord, place: Place) -> Updates {
    let id = run.id;
    weave(feed, tenant, run, place, None).map_ok(move |(update, place)| (update, cursor(id, &place))).boxed()
}

/// Once `closing` is cancelled, it sends what is committed and ends.
fn weave(
    feed: Feed,
    tenant: TenantId,
    run: RunRecord,
    place: Place,
    closing: Option<CancellationToken>,
) -> Updates {
    let (api, own) = (feed.api.clone(), place.own.clone());
    let mut family = Family {
        api,
        tenant: tenant.clone(),
        run: run.id,
        own,
        children: BTreeMap::new(),
        waits: false,
        turn: 0,
    };
    place.children.into_iter().for_each(|(request, (run, cursor))| family.follow(request, run, cursor));
    let mut items = Box::pin(Follower::new(feed, tenant, run, place.own, closing).items());
    Box::pin(try_stream! {
        loop {
            let item = tokio::select! {
                biased;
                item = items.next() => Ok(item),
                (request, item) = family.next_of_children(), if !family.children.is_empty() => Err((request, item)),
            };
            let item = match item {
                Ok(item) => item.transpose()?,
                Err((request, item)) => {
                    let Some(update) = family.pass_on(request, item.transpose()?) else { continue };
                    let asks = update.asks();
                    yield (update, family.cursor());
                    if let Some(update) = Box::pin(family.tell_waiting(asks)).await? {
                        yield (update, family.cursor());
                    }
                    continue;
                }
            };
            for request in family.closed_by(item.as_ref().map(|(update, _)| update)) {
                while let Some(child) = family.children.get_mut(&request) {
                    child.closing.cancel();
                    let item = child.items.try_next().await?;
                    if let Some(update) = family.pass_on(request, item) {
                        yield (update, family.cursor());
                    }
                }
            }
            let Some((update, cursor)) = item else { break };
            family.take(&update, cursor);
            yield (update, family.cursor());
        }
    })
}

impl Family {
    fn cursor(&self) -> String {
        let mut cursor = self.own.to_string();
        for (request, child) in &self.children {
            write_child(&mut cursor, *request, child.run, &child.cursor);
        }
        cursor
    }

    fn follow(&mut self, request: u32, run: RunId, cursor: String) {
        let (api, tenant, parent, closing) =
            (self.api.clone(), self.tenant.clone(), self.run, CancellationToken::new());
        let (place, closed) = (Place::parse(&cursor), closing.clone());
        let items = try_stream! {
            let (place, feed) = (place.or_status()?, Feed::open(&api, run).await);
            let child = match api.control.run(&tenant, run).await {
                // Its thread has been deleted.
                Err(ControlError::NotFound { .. }) => return,
                child => child.or_status()?,
            };
            // A fork's log names children of the original, and a cursor may name anything.
            if child.spec.lineage.is_some_and(|lineage| lineage.parent == parent) {
                place.check(&child)?;
                for await item in weave(feed, tenant, child, place, Some(closed)) {
                    yield item?;
                }
            }
        };
        self.children.insert(request, Child { run, cursor, items: Box::pin(items), closing });
    }

    async fn next_of_children(&mut self) -> (u32, Option<Result<(Update, String), Status>>) {
        poll_fn(|context| {
            let mut poll = |(request, child): (&u32, &mut Child)| match child.items.poll_next_unpin(context) {
                Poll::Ready(item) => Some((*request, item)),
                Poll::Pending => None,
            };
            let later = self.children.range_mut(self.turn.saturating_add(1)..).find_map(&mut poll);
            later
                .or_else(|| self.children.range_mut(..=self.turn).find_map(poll))
                .map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Wraps a child's item. A child that has no more is forgotten.
    fn pass_on(&mut self, request: u32, item: Option<(Update, String)>) -> Option<Update> {
        self.turn = request;
        let mut child = self.children.remove(&request)?;
        let (run, (update, cursor)) = (child.run, item?);
        if !matches!(update, Update::Ended(_)) {
            child.cursor = cursor;
            self.children.insert(request, child);
        }
        Some(Update::Child { run, request: Seq(request.into()), update: Box::new(update) })
    }

    /// Says again that the run waits, now that a descendant has a request for a person.
    async fn tell_waiting(&mut self, asks: bool) -> Result<Option<Update>, Status> {
        if !asks || !self.waits {
            return Ok(None);
        }
        let run = self.api.control.run(&self.tenant, self.run).await.or_status()?;
        Ok(Some(self.api.describe(&self.tenant, &run).await?)
            .filter(v1::Run::needs_answer)
            .map(|run| Update::Waiting(Box::new(run))))
    }

    /// The children whose streams must be sent out before this item of the run's own, or its last.
    fn closed_by(&self, update: Option<&Update>) -> Vec<u32> {
        match (update, update.and_then(Update::event)) {
            (_, Some(Event::RequestAnswered { request, .. })) => vec![number(request.0)],
            (None | Some(Update::Ended(_)), _) | (_, Some(Event::RunEnded { .. })) => {
                self.children.keys().copied().collect()
            }
            _ => Vec::new(),
        }
    }

    fn take(&mut self, update: &Update, cursor: Cursor) {
        (self.own, self.waits) = (cursor, matches!(update, Update::Waiting(_)));
        if let Some(Event::RequestOpened(Request { id, child: Some(child), .. })) = update.event() {
            self.follow(number(id.0), *child, Cursor::default().to_string());
        }
    }
}
