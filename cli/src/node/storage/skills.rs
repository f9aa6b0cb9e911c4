//! Gives the plugin `skills` the files that the database holds.

use std::sync::Arc;

use async_trait::async_trait;
use backon::Retryable;
use longrun_core::prompt::Digest;
use longrun_engine::{
    plugin::{Failure, Plugin},
    tool::RunInfo,
};
use longrun_harness::{SkillFiles, Skills};
use longrun_store::{Store, StoreError};

use super::patiently;

pub(crate) fn plugin(store: &Store) -> Arc<dyn Plugin> {
    Arc::new(Skills(Arc::new(Stored(store.clone()))))
}

struct Stored(Store);

#[async_trait]
impl SkillFiles for Stored {
    async fn read(&self, run: &RunInfo, digests: &[Digest]) -> Result<Vec<Vec<u8>>, Failure> {
        let read = || self.0.skill_files(&run.tenant, digests);
        Ok(read.retry(patiently()).when(StoreError::is_outage).await?)
    }
}
