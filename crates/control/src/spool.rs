//! Uploads wait on a node's disk, since an object cannot be written before its hash is known.

use std::{io, sync::Arc};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use longrun_core::files::Handle;
use sha2::{Digest, Sha256};
use tokio::{
    fs::File,
    io::{AsyncSeekExt, AsyncWriteExt, BufWriter},
    sync::{OwnedSemaphorePermit, Semaphore},
};

/// The room for them, with a permit for each byte.
#[derive(Clone)]
pub struct Spool(Arc<Semaphore>);

/// Content that has arrived whole.
pub struct Spooled {
    pub handle: Handle,
    pub size: u64,
    pub(crate) file: File,
    _room: OwnedSemaphorePermit,
}

#[derive(Debug, thiserror::Error)]
pub enum SpoolError<E> {
    #[error("is over the limit of {0} bytes")]
    TooLarge(u64),
    #[error("the sender broke off")]
    Source(E),
    #[error("other uploads take up `api.upload_space`")]
    Full,
    #[error("this node cannot write to its temporary folder: {0}")]
    Disk(#[from] io::Error),
}

impl Spool {
    pub fn new(bytes: u64) -> Self {
        Self(Arc::new(Semaphore::new(bytes.min(Semaphore::MAX_PERMITS as u64) as usize)))
    }

    pub async fn receive<E>(
        &self,
        mut pieces: impl Stream<Item = Result<Bytes, E>> + Unpin,
        limit: u64,
    ) -> Result<Spooled, SpoolError<E>> {
        let (mut room, file) = (self.take(0)?, File::from_std(tempfile::tempfile()?));
        let (mut file, mut hasher, mut size) = (BufWriter::with_capacity(256 << 10, file), Sha256::new(), 0);
        while let Some(piece) = pieces.next().await.transpose().map_err(SpoolError::Source)? {
            size += piece.len() as u64;
            if size > limit {
                return Err(SpoolError::TooLarge(limit));
            }
            room.merge(self.take(piece.len())?);
            hasher.update(&piece);
            file.write_all(&piece).await?;
        }
        file.flush().await?;
        file.rewind().await?;
        Ok(Spooled { handle: hasher.into(), size, file: file.into_inner(), _room: room })
    }

    /// Never waits: uploads that each hold a part of the room would wait for each other.
    fn take<E>(&self, bytes: usize) -> Result<OwnedSemaphorePermit, SpoolError<E>> {
        let taken = u32::try_from(bytes)
            .ok()
            .and_then(|bytes| Arc::clone(&self.0).try_acquire_many_owned(bytes).ok());
        taken.ok_or(SpoolError::Full)
    }
}
