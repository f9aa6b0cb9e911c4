//! The files that a run starts with: its parent's, or uploads.

use std::sync::Arc;

use bytesize::ByteSize;
use longrun_core::{
    JsonObject,
    files::{self, Cause, Changes, Manifest, Revision},
    run::{Stop, StopReason},
};
use serde_json::json;

use super::{FileError, FileStore, NO_STORE, Recorded, hold_written, quota};
use crate::{Execution, Exit, run::misconfigured};

impl Execution<'_> {
    /// Does all that may wait, so that the result can be staged together with the input.
    pub(crate) async fn receive_files(&self) -> Result<Option<Recorded>, Exit> {
        let spec = &self.run.spec;
        if spec.files.is_empty() && spec.given.is_none() {
            return Ok(None);
        }
        let store = self.run.catalog.files.as_deref().ok_or_else(|| misconfigured(NO_STORE))?;
        let receive = || async {
            let received = match &spec.given {
                Some(given) => self.inherit(store, given).await,
                None => self.attach(store).await,
            };
            received.map_err(|error| match error {
                FileError::Unavailable => Stop::new(StopReason::ToolUnavailable, error.to_string()),
                FileError::Refused(why) => misconfigured(format!("its files cannot be taken: {why}")),
            })
        };
        Box::pin(self.patiently(receive)).await.map(Some)
    }

    pub(crate) fn stage_received(&self, received: Recorded) -> Result<(), Stop> {
        let uploads = &self.run.spec.files;
        if uploads.is_empty() {
            self.run.writer.stage_files(&self.scope, Cause::Parent, received);
            return Ok(());
        }
        self.run.writer.stage_files(&self.scope, Cause::Upload, received);
        let paths = Vec::from_iter(uploads.iter().map(|file| &file.path));
        self.write(JsonObject::from_iter([("uploaded_files".to_owned(), json!(paths))]))
            .map_err(misconfigured)?;
        let lines = uploads.iter().map(|file| format!("\n- {} ({})", json!(file.path), ByteSize(file.size)));
        self.note(format!("[Longrun] The user has uploaded:{}", lines.collect::<String>()));
        Ok(())
    }

    async fn inherit(&self, store: &dyn FileStore, given: &Manifest) -> Result<Recorded, FileError> {
        let mut objects = files::handles(store.tree(&self.run.info, given).await?.values());
        objects.extend(given.base);
        hold_written(store, &self.run.info, &objects).await?;
        Ok(Recorded { to: given.clone(), objects })
    }

    async fn attach(&self, store: &dyn FileStore) -> Result<Recorded, FileError> {
        let (run, present) = (&self.run.info, Arc::clone(&self.fold().files));
        let (tree, mut changes) = (store.tree(run, &present).await?, Changes::new());
        for file in &self.run.spec.files {
            changes.extend(files::below(&tree, file.path.as_str()).map(|(path, _)| (path.clone(), None)));
            changes.insert(file.path.clone(), Some(file.item()));
        }
        quota::check(self.kit.quota, &tree, &changes)?;
        hold_written(store, run, &files::handles(changes.values().flatten())).await?;
        store.record(run, &present, changes, Revision::generate()).await
    }
}
