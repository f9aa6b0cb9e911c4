//! Pausing and resuming, and draining workers. Workers hear of each with their next renewal.

use std::time::Duration;

use longrun_core::{
    access::{Caller, Role},
    agent::{AgentRef, Selector},
    brake::{Brake, Part, Target},
    id::WorkerId,
    invalid::Invalid,
    limits,
};
use longrun_store::{Lifted, StoreError, WorkerRecord};
use tokio::time::{Instant, sleep};

use crate::{Conflict, Control, ControlError, Resource};

const POLL: Duration = Duration::from_millis(50);
/// A worker that is silent for this long has a longer lease than anyone would wait out.
const CONFIRM_WITHIN: Duration = Duration::from_secs(30);

impl Control {
    /// Returns once every live worker obeys the brake, or else with how many have not said so.
    pub async fn pause(
        &self,
        caller: &Caller,
        target: &Target,
        reason: &str,
    ) -> Result<(Brake, usize), ControlError> {
        limits::check_bytes("reason", reason.len(), limits::PAUSE_REASON_BYTES)?;
        self.refuse_variant(target).await?;
        let brakes = self.store().brakes().await?.0;
        let others = brakes.iter().filter(|it| it.target.tenant == target.tenant && it.target != *target);
        // A tenant's own cannot use up what its operators need.
        if others.filter(|it| it.by_operator == (caller.role == Role::Operator)).count() >= limits::PAUSES {
            let message = format!("{} pauses are in force, which is the limit; resume some", limits::PAUSES);
            return Err(ControlError::conflict(Conflict::TooManyPauses, message));
        }
        let brake = self.store().set_brake(caller, target, reason).await?;
        let (set_by, until) = (self.store().now().await?, Instant::now() + CONFIRM_WITHIN);
        loop {
            let unaware =
                self.store().workers().await?.iter().filter(|worker| worker.informed_at <= set_by).count();
            if unaware == 0 || Instant::now() >= until {
                return Ok((brake, unaware));
            }
            sleep(POLL).await;
        }
    }

    /// A variant's runs are those of its agent, so a brake on its own name would hold nothing.
    async fn refuse_variant(&self, target: &Target) -> Result<(), ControlError> {
        let (Some(tenant), Part::Agent(name)) = (&target.tenant, &target.part) else { return Ok(()) };
        let latest = AgentRef { name: name.clone(), selector: Selector::Latest };
        let Some(pinned) = self.store().resolve_agent(tenant, &latest).await? else { return Ok(()) };
        let Some(base) = self.agent(tenant, &pinned).await?.definition.variant_of.clone() else {
            return Ok(());
        };
        Err(Invalid::new(
            "target.agent",
            format!("`{name}` is a variant, and runs as `{base}`; pause that agent"),
        )
        .into())
    }

    /// Says whether there was such a brake.
    pub async fn resume(&self, caller: &Caller, target: &Target) -> Result<bool, ControlError> {
        let lifted = self.store().lift_brake(caller, target).await?;
        if lifted == Lifted::Forbidden {
            return Err(ControlError::forbidden(format!(
                "an operator paused {target}, and only one may resume it"
            )));
        }
        while self.unpark().await? {}
        Ok(lifted == Lifted::Done)
    }

    /// Lets go of some runs whose brake has been lifted, and says whether there were any.
    pub async fn unpark(&self) -> Result<bool, StoreError> {
        let queues = self.store().unpark().await?;
        queues.iter().for_each(|queue| self.bus().announce(queue));
        Ok(!queues.is_empty())
    }

    /// Returns once the worker has heard and holds no run, or with `None` if it has gone meanwhile.
    pub async fn drain_worker(&self, id: WorkerId, undo: bool) -> Result<Option<WorkerRecord>, ControlError> {
        let find =
            async || Ok::<_, StoreError>(self.store().workers().await?.into_iter().find(|it| it.id == id));
        find().await?.ok_or_else(|| ControlError::not_found(Resource::Worker, id))?;
        self.store().set_drained(id, !undo).await?;
        let told_by = self.store().now().await?;
        loop {
            match find().await? {
                Some(worker) if worker.drained && (worker.runs > 0 || worker.informed_at <= told_by) => {
                    sleep(POLL).await
                }
                found => return Ok(found),
            }
        }
    }
}
