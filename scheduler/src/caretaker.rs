//! The duties that concern the whole database and no one run: schedules, deliveries, retention and gauges.

use std::time::Duration;

use longrun_channels::ChannelSettings;
use longrun_control::{Control, ControlError, Objects};
use longrun_core::{invalid::Invalid, limits};
use longrun_store::Due;
use serde::Deserialize;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{DeliverySettings, Pass, TICK, deliveries, repeat, survey};

const RETENTION_TICK: Duration = Duration::from_secs(1);
const BRAKE_POLL: Duration = Duration::from_millis(500);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// The `retention` section of the configuration: what expires without being asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionSettings {
    #[serde(with = "humantime_serde")]
    pub idempotency_keys: Duration,
    /// Those that were delivered.
    #[serde(with = "humantime_serde")]
    pub deliveries: Duration,
    /// Uploads that no run has taken, and what a call stored without finishing.
    #[serde(with = "humantime_serde")]
    pub unused_files: Duration,
    /// By default entries are kept for ever.
    #[serde(with = "humantime_serde")]
    pub audit: Option<Duration>,
}

impl Default for RetentionSettings {
    fn default() -> Self {
        Self { idempotency_keys: 7 * DAY, deliveries: 3 * DAY, unused_files: DAY, audit: None }
    }
}

impl RetentionSettings {
    pub fn check(&self) -> Result<(), Invalid> {
        limits::check_period("retention.idempotency_keys", self.idempotency_keys)?;
        limits::check_period("retention.unused_files", self.unused_files)?;
        self.audit.map_or(Ok(()), |age| limits::check_period("retention.audit", age))?;
        limits::check_period("retention.deliveries", self.deliveries)
    }
}

pub struct Caretaker {
    pub control: Control,
    pub objects: Objects,
    pub deliveries: DeliverySettings,
    pub channels: ChannelSettings,
    pub retention: RetentionSettings,
}

impl Caretaker {
    pub async fn run(self, shutdown: CancellationToken) {
        let (control, store, keep) = (&self.control, self.control.store(), self.retention);
        let fire = |due| async move {
            control.fire_due(due).await.map(|any| if any { Pass::MoreDue } else { Pass::Done })
        };
        let duties = || async {
            tokio::join!(
                repeat("schedules", TICK, || fire(Due::ByTheClock)),
                repeat("pending occurrences", TICK, || fire(Due::ItsTurn)),
                deliveries::dispatch(control, &self.deliveries, &self.channels),
                repeat("expiry of threads", RETENTION_TICK, || {
                    gently(async { Ok(store.sweep_tenants().await? + store.expire_threads().await?) })
                }),
                repeat("expiry of bookkeeping", RETENTION_TICK, || {
                    gently(async {
                        let keys = store.expire_idempotency_keys(keep.idempotency_keys).await?;
                        let audit = match keep.audit {
                            Some(age) => store.expire_audit(age).await?,
                            None => 0,
                        };
                        Ok(keys
                            + audit
                            + store.expire_loose_holdings(keep.unused_files).await?
                            + store.expire_deliveries(keep.deliveries).await?
                            + store.expire_occurrences().await?)
                    })
                }),
                repeat("expiry of memories", RETENTION_TICK, || gently(async {
                    Ok(store.expire_memories().await?)
                })),
                repeat("collection of objects", RETENTION_TICK, || gently(self.objects.collect())),
            )
        };
        // A restored cluster that starts paused must not send or delete anything first.
        let unless_paused = async {
            loop {
                until_paused(control, false).await;
                tokio::select! {
                    _ = duties() => {}
                    () = until_paused(control, true) => {}
                }
            }
        };
        // Stopping in the middle of a pass is as safe as crashing there.
        shutdown
            .run_until_cancelled(futures::future::join(unless_paused, survey::keep_surveying(control)))
            .await;
    }
}

async fn until_paused(control: &Control, paused: bool) {
    loop {
        match control.store().brakes().await {
            Ok(brakes) if brakes.on_cluster() == paused => return,
            _ => tokio::time::sleep(BRAKE_POLL).await,
        }
    }
}

/// After a batch that found work it rests for as long as that took, so that runs have the database too.
async fn gently(batch: impl Future<Output = Result<usize, ControlError>>) -> Result<Pass, ControlError> {
    let began = Instant::now();
    if batch.await? == 0 {
        return Ok(Pass::Done);
    }
    tokio::time::sleep(began.elapsed()).await;
    Ok(Pass::MoreDue)
}
