//! The one connection that carries all of a process's subscriptions.

use std::{collections::HashSet, sync::Arc};

use bytes::Bytes;
use futures::StreamExt;
use longrun_core::id::RunId;
use redis::aio::{PubSubSink, PubSubStream};
use tokio::time::sleep;

use super::{endpoint::Endpoint, let_others_join};
use crate::{
    link::{Failure, Link, PROBE_EVERY, REPLY_WITHIN, Session, within},
    subscription::Hub,
};

pub(super) struct Reader {
    pub endpoint: Arc<Endpoint>,
    pub hub: Arc<Hub>,
}

impl Session for Reader {
    async fn run(&mut self, link: &mut Link) -> Result<(), Failure> {
        let (sink, messages) = self.endpoint.connect_pubsub().await?.split();
        self.hub.connected();
        link.up();
        tokio::select! {
            () = self.deliver(messages) => Err(Failure::Closed),
            failed = self.follow_subscribers(sink) => failed,
            () = link.stop.cancelled() => Ok(()),
        }
    }

    fn lost(&mut self) {
        self.hub.disconnected();
    }
}

impl Reader {
    /// Never waits for a subscriber: the client library queues without limit behind this loop.
    async fn deliver(&self, mut messages: PubSubStream) {
        while let Some(message) = messages.next().await {
            if let Some(run) = self.endpoint.run_of(message.get_channel_name()) {
                self.hub.deliver(run, &Bytes::copy_from_slice(message.get_payload_bytes()));
            }
        }
    }

    /// One change is in flight at a time, so a confirmation is never about a channel already left.
    async fn follow_subscribers(&self, mut joining: PubSubSink) -> Result<(), Failure> {
        let mut leaving = joining.clone();
        let mut subscribed = HashSet::new();
        loop {
            let (wanted, unwanted) = self.hub.take_changes();
            let join = self.channels(&wanted, |run| subscribed.insert(run));
            let leave = self.channels(&unwanted, |run| subscribed.remove(&run));
            // Without arguments, UNSUBSCRIBE would leave every channel.
            let change = futures::future::try_join(
                async { if join.is_empty() { Ok(()) } else { joining.subscribe(&join).await } },
                async { if leave.is_empty() { Ok(()) } else { leaving.unsubscribe(&leave).await } },
            );
            within(REPLY_WITHIN, change).await?;
            self.hub.confirm(&wanted);
            tokio::select! {
                biased;
                () = self.hub.joined.notified() => {}
                () = sleep(PROBE_EVERY) => within(REPLY_WITHIN, joining.ping::<()>()).await?,
            }
            let_others_join(wanted.len()).await;
        }
    }

    fn channels(&self, runs: &[RunId], mut changes: impl FnMut(RunId) -> bool) -> Vec<String> {
        runs.iter().filter(|run| changes(**run)).map(|run| self.endpoint.run_key(*run)).collect()
    }
}
