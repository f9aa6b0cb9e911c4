//! Erasing an end user: their schedules, then their threads and memories, then what those leave behind.

use std::time::Duration;

use longrun_core::{
    id::{TenantId, UserId},
    memory::Owner,
    run::{Stop, StopReason},
};
use longrun_store::{Erasure, Page, ScheduleFilter};
use tokio::time::Instant;

use crate::{Control, ControlError, Objects};

/// How long runs that were told to stop may take about it.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Erased {
    pub threads: usize,
    pub schedules: usize,
    pub memories: usize,
}

impl Control {
    /// Each step is durable, so after a failure a repeat goes on where this stopped.
    pub async fn erase_user(
        &self,
        tenant: &TenantId,
        user: &UserId,
        objects: &Objects,
    ) -> Result<Erased, ControlError> {
        let (mut erased, mut last_progress) = (Erased::default(), Instant::now());
        // These would bring their threads back.
        for name in self.store().schedules_on_threads_of(tenant, user).await? {
            erased.schedules += usize::from(self.store().delete_schedule(tenant, &name).await?);
        }
        loop {
            // Each time round, since a run that is still going may add a follow-up.
            erased.schedules += self.erase_schedules(tenant, user).await?;
            let Erasure { threads, in_the_way } = self.store().erase_threads(tenant, user).await?;
            erased.threads += threads;
            match in_the_way.first() {
                _ if threads > 0 => last_progress = Instant::now(),
                None => break,
                Some(run) if last_progress.elapsed() > PATIENCE => {
                    return Err(ControlError::thread_busy(run));
                }
                Some(_) => tokio::time::sleep(PAUSE).await,
            }
            for run in in_the_way {
                match self
                    .stop(tenant, run, Stop::new(StopReason::Cancelled, "its end user is being erased"))
                    .await
                {
                    Ok(()) | Err(ControlError::NotFound { .. }) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        // Only now, when no run of theirs can add one.
        erased.memories =
            self.store().erase_memories(&Owner { tenant: tenant.clone(), user: Some(user.clone()) }).await?;
        self.store().erase_traces(tenant, user).await?;
        while objects.collect().await? > 0 {}
        Ok(erased)
    }

    async fn erase_schedules(&self, tenant: &TenantId, user: &UserId) -> Result<usize, ControlError> {
        let (filter, mut erased) = (ScheduleFilter { user: Some(user.clone()), thread: None }, 0);
        loop {
            let listed =
                self.store().list_schedules(tenant, &filter, Page { after: None, size: 100 }).await?;
            for schedule in &listed.items {
                erased += usize::from(self.store().delete_schedule(tenant, &schedule.name).await?);
            }
            if !listed.more {
                return Ok(erased);
            }
        }
    }
}
