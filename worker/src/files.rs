//! The engine's port to files, on the database and the object store.

use std::io;

use async_trait::async_trait;
use backon::Retryable;
use futures::{StreamExt, TryStreamExt};
use longrun_blobs::BlobError;
use longrun_control::{ControlError, Objects};
use longrun_core::files::{self, Changes, Handle, Manifest, Revision, Tree};
use longrun_engine::{
    files::{Content, FileError, FileStore, Recorded},
    tool::RunInfo,
};
use longrun_store::ThreadKey;
use tokio_util::io::StreamReader;

use crate::patiently;

pub struct StoredFiles(pub Objects);

#[async_trait]
impl FileStore for StoredFiles {
    async fn tree(&self, run: &RunInfo, manifest: &Manifest) -> Result<Tree, FileError> {
        outlast(|| self.0.tree(&run.tenant, manifest)).await
    }

    async fn hold(&self, run: &RunInfo, objects: &[Handle]) -> Result<Vec<Handle>, FileError> {
        let held = outlast(|| self.0.hold(&run.tenant, ThreadKey(run.thread_key), objects)).await?;
        Ok(held.iter().filter(|object| object.size.is_none()).filter_map(|it| it.hash.parse().ok()).collect())
    }

    async fn write(
        &self,
        run: &RunInfo,
        objects: &[(Handle, u64)],
        content: Content<'_>,
    ) -> Result<(), FileError> {
        let handles = Vec::from_iter(objects.iter().map(|(handle, _)| *handle));
        let mut places = outlast(|| self.0.locate(&run.tenant, &handles)).await?;
        places.iter_mut().zip(objects).for_each(|(place, (_, size))| place.size = Some(*size));
        self.0.write(&places, StreamReader::new(content)).await.map_err(explain)?;
        outlast(|| self.0.note_written(&places)).await
    }

    async fn read(&self, run: &RunInfo, objects: &[Handle]) -> Result<Content<'static>, FileError> {
        let places = outlast(|| self.0.locate(&run.tenant, objects)).await?;
        let pieces = self.0.read(places).map_err(explain)?;
        Ok(pieces.map_err(|error| io::Error::other(explain(error.into()))).boxed())
    }

    async fn record(
        &self,
        run: &RunInfo,
        from: &Manifest,
        changes: Changes,
        revision: Revision,
    ) -> Result<Recorded, FileError> {
        let (thread, mut objects) =
            ((&run.tenant, ThreadKey(run.thread_key)), files::handles(changes.values().flatten()));
        let to = outlast(|| self.0.advance(thread, from, changes.clone(), revision)).await?;
        objects.extend(to.base);
        Ok(Recorded { to, objects })
    }
}

async fn outlast<T, F: Future<Output = Result<T, ControlError>>>(
    call: impl FnMut() -> F,
) -> Result<T, FileError> {
    let is_outage = |error: &ControlError| matches!(error, ControlError::Store(error) if error.is_outage());
    call.retry(patiently()).when(is_outage).await.map_err(explain)
}

fn explain(error: ControlError) -> FileError {
    match error {
        // The cause names the operator's addresses, which the model has no business knowing.
        ControlError::Objects(BlobError::Failed(cause)) => {
            tracing::warn!(cause, "the object store failed");
            FileError::Unavailable
        }
        ControlError::Objects(BlobError::NotFound) => {
            FileError::Refused("the object store has lost some of this thread's files".into())
        }
        error => FileError::Refused(error.to_string()),
    }
}
