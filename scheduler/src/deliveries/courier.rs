//! One attempt at one delivery, and what follows from it.

use std::time::Duration;

use longrun_bus::{Exchange, Publication};
use longrun_channels::{ChannelSettings, Channels};
use longrun_control::Control;
use longrun_core::{delivery::Receiver, hosts::HostRules, id::Seq, time::Timestamp};
use longrun_egress::webhook::{Key, Poster, Setback, read_url};
use longrun_langgraph::View;
use longrun_store::{Attempted, Delivery, RunRecord, StoreError};

use super::{
    chat,
    notice::Notice,
    settings::{DeliverySettings, Webhook},
};

/// For the database's part in an attempt.
const LEASE_MARGIN: Duration = Duration::from_secs(5);
/// The broker is the operator's own, so it is never given up, and tried again this often.
const EXCHANGE_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Courier {
    pub control: Control,
    settings: DeliverySettings,
    hosts: HostRules,
    exchange: Option<Exchange>,
    /// For the operator's URLs, and for users'.
    trusting: Poster,
    guarded: Poster,
    channels: Channels,
}

impl Courier {
    pub fn new(control: Control, settings: DeliverySettings, channels: &ChannelSettings) -> Self {
        // Rules that cannot be read allow nothing.
        let hosts = settings.hosts().unwrap_or_default();
        Self {
            exchange: settings.exchange.as_ref().and_then(|name| control.bus().exchange(name)),
            trusting: Poster::new(None, settings.timeout),
            guarded: Poster::new(Some(hosts.clone()), settings.timeout),
            channels: channels.open(settings.timeout).unwrap_or_default(),
            control,
            settings,
            hosts,
        }
    }

    pub fn lease(&self) -> Duration {
        self.settings.timeout + LEASE_MARGIN
    }

    /// Says whether it was delivered. An attempt that cannot be recorded is made again after its lease.
    pub async fn attempt(&self, delivery: Delivery) -> bool {
        let attempted = match self.send(&delivery).await {
            Ok(Ok(())) => Attempted::Delivered,
            Ok(Err(setback)) => self.after(&delivery, setback),
            Err(error) if error.is_outage() => return false,
            Err(error) => self.after(&delivery, error.to_string().into()),
        };
        if let Attempted::GivenUp { error } = &attempted {
            tracing::warn!(delivery = %delivery.id, receiver = %delivery.receiver, error, "a delivery has failed");
        }
        let recorded = self.control.store().record_attempt(&delivery, &attempted).await;
        recorded.is_ok() && attempted == Attempted::Delivered
    }

    async fn send(&self, delivery: &Delivery) -> Result<Result<(), Setback>, StoreError> {
        let Some(run) = self.control.store().run(&delivery.tenant, delivery.id.run).await? else {
            return Ok(Err(Setback::lasting("its run was deleted")));
        };
        let mut notice = Notice::new(delivery, &run);
        Ok(match &delivery.receiver {
            Receiver::Exchange => self.publish(delivery, &run, &notice).await,
            Receiver::Webhook(name) => self.tell_operator(name, &notice).await,
            Receiver::Channel(name) => match self.channels.get(name) {
                Some(channel) => {
                    chat::tell(self.control.store(), channel, delivery, &run, self.lease()).await?
                }
                None => Err(format!("this scheduler has no `channels.{name}`").into()),
            },
            Receiver::Origin(_) => {
                if run.metadata.contains_key(longrun_langgraph::run::WEBHOOK) {
                    notice.body = self.for_langgraph(delivery, &run).await?;
                }
                let secrets = self.control.signing_secret(&delivery.tenant).await?;
                let previous = secrets.previous.map(|(secret, _)| secret).unwrap_or_default();
                self.tell_user(&run, &format!("{} {previous}", secrets.secret), &notice).await
            }
        })
    }

    async fn for_langgraph(&self, delivery: &Delivery, run: &RunRecord) -> Result<String, StoreError> {
        let own_request = delivery.request.as_ref().filter(|(asker, _)| *asker == run.id);
        let at = own_request.map_or(run.progress.seq, |(_, request)| request.id);
        let view = View::of(&self.control.store().entries(run.thread, Seq(0), at).await?);
        Ok(longrun_langgraph::run::webhook(run, delivery.event, &view).to_string())
    }

    async fn publish(&self, delivery: &Delivery, run: &RunRecord, notice: &Notice) -> Result<(), Setback> {
        let exchange =
            self.exchange.as_ref().ok_or("this scheduler has no `deliveries.exchange`".to_owned())?;
        let routing_key = &format!("{}.{}.{}", delivery.tenant, run.agent.name, notice.kind);
        let message =
            Publication { id: &notice.id, kind: &notice.kind, routing_key, body: notice.body.as_bytes() };
        Ok(exchange.publish(message, self.settings.timeout).await?)
    }

    async fn tell_operator(&self, name: &str, notice: &Notice) -> Result<(), Setback> {
        let unknown = || format!("this scheduler has no `deliveries.webhooks.{name}`");
        let Webhook { url, secret } = self.settings.webhooks.get(name).ok_or_else(unknown)?;
        let url = url.read().map_err(|error| error.to_string()).and_then(|url| read_url(&url));
        let keys = secret.read().map_err(|error| error.to_string()).and_then(|secret| Key::all(&secret));
        // The cause may name the operator's files, and so is not for those who list deliveries.
        let (url, keys) = url.and_then(|url| Ok((url, keys?))).map_err(|why| {
            tracing::warn!(webhook = name, why, "the url or the secret of a webhook cannot be used");
            "its url or its secret cannot be used; the scheduler's log says why".to_owned()
        })?;
        self.trusting.post(url, &keys, &notice.id, &notice.body).await
    }

    /// The rules are those of now, not of when the run was admitted.
    async fn tell_user(&self, run: &RunRecord, secrets: &str, notice: &Notice) -> Result<(), Setback> {
        let url =
            self.hosts.check(run.spec.webhook.as_deref().unwrap_or_default()).map_err(Setback::lasting)?;
        self.guarded.post(url, &Key::all(secrets)?, &notice.id, &notice.body).await
    }

    fn after(&self, delivery: &Delivery, setback: Setback) -> Attempted {
        let Setback { error, lasting, retry_after, is_wait } = setback;
        if is_wait
            && Timestamp::now().since(delivery.created_at) + retry_after.min(LONGEST_RETRY_AFTER)
                < LONGEST_RETRY_AFTER
        {
            return Attempted::PutOff { after: retry_after.mul_f64(1.0 + fastrand::f64() / 5.0), error };
        }
        let pause = match delivery.receiver {
            Receiver::Exchange if self.exchange.is_some() => Some(EXCHANGE_PAUSE),
            _ => self.settings.pause(delivery.attempts),
        };
        let Some(pause) = pause.filter(|_| !lasting) else { return Attempted::GivenUp { error } };
        let pause = pause.max(retry_after.min(LONGEST_RETRY_AFTER));
        Attempted::Again { after: pause.mul_f64(1.0 + fastrand::f64() / 5.0), error }
    }
}
