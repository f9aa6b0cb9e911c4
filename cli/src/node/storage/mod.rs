//! What plugins need of the store and the object store, whose types they do not know.

pub(super) mod memory;
pub(super) mod skills;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use backon::ExponentialBuilder;
use longrun_blobs::{BlobError, Handle, Page};
use longrun_control::{Control, ControlError, Objects};
use longrun_engine::{
    plugin::{Failure, Host, Plugin},
    tool::RunInfo,
};
use longrun_harness::{BLOBS, Outputs, SEQUENCES, Sequence, Sequences};
use longrun_store::{Store, StoreError, ThreadKey};
use longrun_worker::{FollowUp, StoredFiles};

pub(super) struct Storage {
    pub control: Control,
    pub objects: Objects,
}

#[async_trait]
impl Plugin for Storage {
    fn name(&self) -> &str {
        "storage"
    }

    fn provides(&self) -> &[&str] {
        &[BLOBS, SEQUENCES]
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        let outputs = StoredOutputs(self.objects.clone(), self.control.store().clone());
        let outputs = self.objects.blobs().ok().map(|_| Arc::new(outputs) as _);
        host.provide::<Option<Arc<dyn Outputs>>>(BLOBS, Arc::new(outputs));
        host.catalog.files =
            self.objects.blobs().ok().map(|_| Arc::new(StoredFiles(self.objects.clone())) as _);
        host.tool(FollowUp::new(self.control.clone()));
        host.provide::<Box<dyn Sequences>>(
            SEQUENCES,
            Arc::new(Box::new(StoredSequences(self.control.store().clone()))),
        );
        Ok(())
    }
}

struct StoredOutputs(Objects, Store);

impl StoredOutputs {
    /// An end user's run reaches what their threads hold. Its own thread or an ancestor's may be a shared one.
    async fn reaches(&self, run: &RunInfo, hash: &str) -> Result<bool, StoreError> {
        let (Some(user), store) = (&run.user, &self.1) else { return Ok(true) };
        let (mut thread, mut parent) = (ThreadKey(run.thread_key), run.parent);
        while !store.thread_holds(thread, hash).await? {
            let above = match parent {
                Some(parent) => store.run(&run.tenant, parent).await?,
                None => None,
            };
            let Some(above) = above else { return store.user_holds(&run.tenant, user, hash).await };
            (thread, parent) = (above.thread, above.spec.lineage.map(|lineage| lineage.parent));
        }
        Ok(true)
    }
}

#[async_trait]
impl Outputs for StoredOutputs {
    async fn put(&self, run: &RunInfo, text: String) -> Result<Handle, BlobError> {
        self.0
            .put(&run.tenant, &run.thread, text.into())
            .await
            .map_err(|error| BlobError::Failed(error.to_string()))
    }

    async fn read(&self, run: &RunInfo, handle: &Handle, offset: u64, bytes: u64) -> Result<Page, BlobError> {
        if !self
            .reaches(run, &handle.to_string())
            .await
            .map_err(|error| BlobError::Failed(error.to_string()))?
        {
            return Err(BlobError::NotFound);
        }
        self.0.read_text(&run.tenant, handle, offset, bytes).await.map_err(|error| match error {
            ControlError::NotFound { .. } => BlobError::NotFound,
            error => BlobError::Failed(error.to_string()),
        })
    }
}

struct StoredSequences(Store);

#[async_trait]
impl Sequences for StoredSequences {
    async fn count(&self, run: &RunInfo, steps: &[String], succeeded: bool) -> Result<(), Failure> {
        Ok(self.0.count_sequence(&run.tenant, &run.agent.name, steps, succeeded).await?)
    }

    async fn list(&self, run: &RunInfo) -> Result<Vec<Sequence>, Failure> {
        let stored = self.0.sequences(&run.tenant, &run.agent.name).await?.into_iter();
        Ok(stored
            .map(|it| Sequence { steps: it.steps, succeeded: it.succeeded, failed: it.failed })
            .collect())
    }
}

/// Sits out an outage of the database for about two minutes. The run could commit nothing meanwhile.
fn patiently() -> ExponentialBuilder {
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_jitter();
    backoff.with_max_delay(Duration::from_secs(2)).with_max_times(60)
}
