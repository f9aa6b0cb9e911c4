//! Gives the plugin `skills` the files that the database holds.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use longrun_core::prompt::Digest;
use longrun_engine::{
    plugin::{Failure, Plugin},
    tool::RunInfo,
};
use longrun_harness::{SkillFiles, Skills};
use longrun_store::{Store, StoreError};

pub(super) fn plugin(store: &Store) -> Arc<dyn Plugin> {
    Arc::new(Skills(Arc::new(Stored(store.clone()))))
}

struct Stored(Store);

#[async_trait]
impl SkillFiles for Stored {
    /// Sits out an outage of the database for two minutes, as the run can commit nothing meanwhile.
    async fn read(&self, run: &RunInfo, digests: &[Digest]) -> Result<Vec<Vec<u8>>, Failure> {
        let backoff = ExponentialBuilder::new().with_max_delay(Duration::from_secs(2)).with_max_times(60);
        let read = || self.0.skill_files(&run.tenant, digests);
        Ok(read.retry(backoff).when(StoreError::is_outage).await?)
    }
}
