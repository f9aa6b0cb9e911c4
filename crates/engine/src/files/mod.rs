//! The port to a thread's files, and the changes to them that no tool makes.

mod arrival;
mod hand_back;
mod quota;

use std::io;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use longrun_core::files::{Changes, Handle, Manifest, Revision, Tree};

pub(crate) use self::hand_back::take_back;
pub use self::quota::Amount;
use crate::tool::RunInfo;

pub const NO_STORE: &str = "files need an object store; set `blob_url` in longrun.yaml";

/// The content of several objects, one after the other.
pub type Content<'a> = BoxStream<'a, io::Result<Bytes>>;

/// Nothing here changes a thread's files: only the commit of a [`Recorded`] does. Calls outlast an outage of the database.
#[async_trait]
pub trait FileStore: Send + Sync {
    async fn tree(&self, run: &RunInfo, manifest: &Manifest) -> Result<Tree, FileError>;

    /// Keeps objects from being collected while the run lasts, and returns those that are yet to be written.
    async fn hold(&self, run: &RunInfo, objects: &[Handle]) -> Result<Vec<Handle>, FileError>;

    /// Writes objects that are held, each with its size. Content that does not match its handle is refused.
    async fn write(
        &self,
        run: &RunInfo,
        objects: &[(Handle, u64)],
        content: Content<'_>,
    ) -> Result<(), FileError>;

    async fn read(&self, run: &RunInfo, objects: &[Handle]) -> Result<Content<'static>, FileError>;

    /// Prepares the event for changes whose content is held and written.
    async fn record(
        &self,
        run: &RunInfo,
        from: &Manifest,
        changes: Changes,
        revision: Revision,
    ) -> Result<Recorded, FileError>;
}

/// A change that is ready to be committed.
#[derive(Clone, Debug, PartialEq)]
pub struct Recorded {
    pub to: Manifest,
    /// The objects that the thread must keep from that commit on.
    pub objects: Vec<Handle>,
}

/// Its text is fit for a model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    #[error("the object store does not answer")]
    Unavailable,
    /// Trying again will not mend it.
    #[error("{0}")]
    Refused(String),
}

/// Holds objects that must be there already.
async fn hold_written(store: &dyn FileStore, run: &RunInfo, objects: &[Handle]) -> Result<(), FileError> {
    match store.hold(run, objects).await?.first() {
        Some(lost) => Err(FileError::Refused(format!("the content {lost} is no longer stored"))),
        None => Ok(()),
    }
}
