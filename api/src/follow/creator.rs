//! Admitting a run and watching it in one call.

use longrun_control::NewRun;
use longrun_core::{
    id::{RunId, TenantId},
    run::StopReason,
};
use longrun_store::RunRecord;
use tonic::Status;

use super::{Updates, family, news::Feed, place::Place};
use crate::{Api, error::OrStatus};

pub(crate) struct Admitted {
    pub run: RunRecord,
    pub tether: Tether,
    pub updates: Updates,
}

/// Cancels a run when dropped, which is how a server learns that a client has left.
#[derive(Default)]
pub(crate) struct Tether(Option<(Api, TenantId, RunId)>);

impl Api {
    pub(crate) async fn admit_and_watch(
        &self,
        tenant: TenantId,
        new: NewRun,
        cancel_on_disconnect: bool,
    ) -> Result<Admitted, Status> {
        let id = new.id;
        // Should a worker outrun the subscription, the frames that it misses are made up for like any lost ones.
        let (mut feed, admitted) =
            tokio::join!(Feed::open(self, id), self.admit(&tenant, new, cancel_on_disconnect));
        let (mut run, tether) = admitted?;
        if run.id != id {
            feed = Feed::open(self, run.id).await;
            run = self.control.run(&tenant, run.id).await.or_status()?;
        }
        Ok(Admitted { updates: family::updates(feed, tenant, run.clone(), Place::default()), run, tether })
    }

    pub(crate) async fn admit(
        &self,
        tenant: &TenantId,
        new: NewRun,
        cancel_on_disconnect: bool,
    ) -> Result<(RunRecord, Tether), Status> {
        if !cancel_on_disconnect {
            return Ok((self.control.admit(tenant, new).await.or_status()?, Tether::default()));
        }
        // In a task of its own, so that a client who leaves during admission still cancels.
        let (api, tenant) = (self.clone(), tenant.clone());
        let admission = self.tasks.spawn(async move {
            let run = api.control.admit(&tenant, new).await.or_status()?;
            let tether = Tether::new(api, tenant, run.id);
            Ok((run, tether))
        });
        admission.await.map_err(|error| Status::internal(error.to_string()))?
    }
}

impl Tether {
    pub fn new(api: Api, tenant: TenantId, run: RunId) -> Self {
        Self(Some((api, tenant, run)))
    }

    pub fn release(&mut self) {
        self.0 = None;
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        let Some((api, tenant, run)) = self.0.take().filter(|(api, ..)| !api.draining.is_cancelled()) else {
            return;
        };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let control = api.control.clone();
        let cancel = async move {
            if let Err(error) = control.stop(&tenant, run, StopReason::Disconnected.into()).await {
                tracing::warn!(run_id = %run, %error, "cannot cancel a run whose creator left");
            }
        };
        api.tasks.spawn_on(cancel, &runtime);
    }
}
