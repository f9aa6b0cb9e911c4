//! Empties the outbox. Each receiver has its own few attempts in flight, so one that is dead delays no other.

mod chat;
mod courier;
mod notice;
mod settings;

use std::{collections::HashMap, sync::Arc};

use longrun_channels::ChannelSettings;
use longrun_control::Control;
use longrun_core::delivery::Receiver;
use longrun_store::StoreError;
use tokio::{
    sync::Mutex,
    task::{Id, JoinSet},
    time::Instant,
};

use self::courier::Courier;
pub use self::settings::DeliverySettings;
use crate::{Pass, TICK, repeat};

const PER_RECEIVER: usize = 16;
/// Half of these go only to receivers that have none in flight.
const IN_FLIGHT: usize = 512;

struct Dispatcher {
    courier: Arc<Courier>,
    /// Each says whether it delivered.
    attempts: JoinSet<bool>,
    receivers: HashMap<Id, Receiver>,
}

pub(crate) async fn dispatch(control: &Control, settings: &DeliverySettings, channels: &ChannelSettings) {
    let courier = Arc::new(Courier::new(control.clone(), settings.clone(), channels));
    let dispatcher = Mutex::new(Dispatcher { courier, attempts: JoinSet::new(), receivers: HashMap::new() });
    repeat("deliveries", TICK, || async { dispatcher.lock().await.pass().await }).await;
}

impl Dispatcher {
    /// Looks at every receiver, and for one tick keeps those going that take what they are sent.
    async fn pass(&mut self) -> Result<Pass, StoreError> {
        let (until, mut backlog) = (Instant::now() + TICK, Vec::new());
        while let Some(done) = self.attempts.try_join_next_with_id() {
            self.receivers.remove(&done.map_or_else(|error| error.id(), |(id, _)| id));
        }
        let mut due = self.courier.control.store().due_receivers().await?;
        fastrand::shuffle(&mut due);
        for receiver in due {
            if self.fill(&receiver).await? == Pass::MoreDue {
                backlog.push(receiver);
            }
        }
        if backlog.is_empty() {
            return Ok(Pass::Done);
        }
        while let Ok(Some(done)) = tokio::time::timeout_at(until, self.attempts.join_next_with_id()).await {
            let (id, delivered) = done.unwrap_or_else(|error| (error.id(), false));
            if let Some(receiver) = self.receivers.remove(&id)
                && delivered
                && backlog.contains(&receiver)
                && self.in_flight(&receiver) <= PER_RECEIVER / 2
                && self.fill(&receiver).await? == Pass::Done
            {
                backlog.retain(|other| *other != receiver);
            }
            if Instant::now() >= until {
                break;
            }
        }
        // Or one that fails at once would be tried without a pause.
        tokio::time::sleep_until(until).await;
        Ok(Pass::MoreDue)
    }

    /// Starts as many attempts as a receiver has room for.
    async fn fill(&mut self, receiver: &Receiver) -> Result<Pass, StoreError> {
        let (own, all) = (self.in_flight(receiver), self.receivers.len());
        let room = (PER_RECEIVER - own).min((IN_FLIGHT / 2).saturating_sub(all));
        let room = room.max(usize::from(own == 0 && all < IN_FLIGHT));
        if room == 0 {
            return Ok(Pass::MoreDue);
        }
        let claimed =
            self.courier.control.store().claim_deliveries(receiver, room, self.courier.lease()).await?;
        let pass = if claimed.len() == room { Pass::MoreDue } else { Pass::Done };
        for delivery in claimed {
            let courier = Arc::clone(&self.courier);
            let attempt = self.attempts.spawn(async move { courier.attempt(delivery).await });
            self.receivers.insert(attempt.id(), receiver.clone());
        }
        Ok(pass)
    }

    fn in_flight(&self, receiver: &Receiver) -> usize {
        self.receivers.values().filter(|other| *other == receiver).count()
    }
}
