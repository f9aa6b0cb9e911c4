//! Objects that threads hold: the database says which there are, and the object store has their content.

use std::{collections::HashMap, ops::Range, sync::Arc};

use bytes::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use longrun_blobs::{Address, BlobError, Blobs, Handle, Page};
use longrun_core::id::{TenantId, ThreadId};
use longrun_store::{Store, StoreError, StoredObject, ThreadKey};
use tokio::io::AsyncRead;

use crate::{Conflict, ControlError, Resource, files::Trees};

const GARBAGE_AT_ONCE: usize = 64;
const SMALL_BYTES: u64 = 256 << 10;
const AT_ONCE: usize = 16;

pub type Pieces = BoxStream<'static, Result<Bytes, BlobError>>;

#[derive(Clone)]
pub struct Objects {
    pub(crate) store: Store,
    blobs: Option<Arc<Blobs>>,
    pub(crate) trees: Trees,
}

impl Objects {
    pub fn new(store: Store, blobs: Option<Arc<Blobs>>) -> Self {
        Self { store, blobs, trees: Trees::new() }
    }

    /// Refuses if this node has no object store.
    pub fn blobs(&self) -> Result<&Arc<Blobs>, ControlError> {
        let none = || {
            ControlError::conflict(Conflict::NoObjectStore, "this node has no object store; set `blob_url`")
        };
        self.blobs.as_ref().ok_or_else(none)
    }

    /// It is held before it is written, so a crash between leaves nothing that nobody knows of.
    pub async fn put(
        &self,
        tenant: &TenantId,
        thread: &ThreadId,
        content: Bytes,
    ) -> Result<Handle, ControlError> {
        let (blobs, handle) = (self.blobs()?, Handle::of(&content));
        let held = self.store.hold_object(tenant, thread, &handle.to_string()).await?;
        let held = held.ok_or_else(|| ControlError::not_found(Resource::Thread, thread))?;
        let size = Some(content.len() as u64);
        blobs.put(&address(held.clone())?, content).await?;
        self.note_written(&[StoredObject { size, ..held }]).await.map(|()| handle)
    }

    /// Keeps objects for a thread until its runs have ended, or for good once a commit refers to them.
    pub async fn hold(
        &self,
        tenant: &TenantId,
        thread: ThreadKey,
        handles: &[Handle],
    ) -> Result<Vec<StoredObject>, ControlError> {
        self.blobs()?;
        self.store.hold_loosely(tenant, thread, handles).await?.ok_or_else(deleted)
    }

    /// The places of objects that some thread holds, in the order given.
    pub async fn locate(
        &self,
        tenant: &TenantId,
        handles: &[Handle],
    ) -> Result<Vec<StoredObject>, ControlError> {
        let found = self.store.objects(tenant, handles).await?;
        let found: HashMap<_, _> = found.iter().map(|object| (object.hash.as_str(), object)).collect();
        let place = |handle: &Handle| found.get(&*handle.to_string()).copied().cloned();
        Ok(handles.iter().map(place).collect::<Option<_>>().ok_or(BlobError::NotFound)?)
    }

    /// Writes objects, each with its size, from their content in a row. [`Self::note_written`] must follow.
    pub async fn write(
        &self,
        objects: &[StoredObject],
        content: impl AsyncRead + Unpin + Send,
    ) -> Result<(), ControlError> {
        let blobs = self.blobs()?;
        // A large one is written as it is read. Small ones are read ahead, and written side by side.
        let read = stream::try_unfold((objects.iter(), content), move |(mut rest, mut content)| async move {
            let Some(object) = rest.next() else { return Ok::<_, ControlError>(None) };
            let (address, size) = (address(object.clone())?, object.size.unwrap_or_default());
            let small = match size <= SMALL_BYTES {
                true => Some(Blobs::read_whole(address.handle, size, &mut content).await?),
                false => blobs.put_from(&address, size, &mut content).await.map(|()| None)?,
            };
            Ok(Some(((address, small), (rest, content))))
        });
        let put = |(address, small): (Address, Option<Bytes>)| async move {
            let Some(content) = small else { return Ok(()) };
            Ok(blobs.put(&address, content).await?)
        };
        read.boxed().try_for_each_concurrent(AT_ONCE, put).await
    }

    pub async fn note_written(&self, objects: &[StoredObject]) -> Result<(), ControlError> {
        // Their thread may have been erased, and they collected, before the writes landed.
        let lost = self.store.note_written(objects).await?;
        for object in &lost {
            self.blobs()?.delete(&address(object.clone())?).await?;
        }
        if lost.is_empty() { Ok(()) } else { Err(deleted()) }
    }

    /// The content of objects in a row. Small ones are fetched ahead.
    pub fn read(&self, objects: Vec<StoredObject>) -> Result<Pieces, ControlError> {
        let blobs = Arc::clone(self.blobs()?);
        let fetch = move |object: StoredObject| {
            let blobs = Arc::clone(&blobs);
            async move {
                let is_small = object.size.is_some_and(|size| size <= SMALL_BYTES);
                let address = address(object).map_err(|_| BlobError::NotFound)?;
                Ok::<_, BlobError>(match is_small {
                    true => stream::iter([blobs.get(&address).await]).boxed(),
                    false => {
                        stream::once(async move { blobs.stream(&address, None).await }).try_flatten().boxed()
                    }
                })
            }
        };
        Ok(stream::iter(objects).map(fetch).buffered(AT_ONCE).try_flatten().boxed())
    }

    pub async fn read_range(
        &self,
        tenant: &TenantId,
        handle: Handle,
        range: Range<u64>,
    ) -> Result<Pieces, ControlError> {
        let stored = self.store.object(tenant, &handle.to_string()).await?.ok_or(BlobError::NotFound)?;
        Ok(self.blobs()?.stream(&address(stored)?, Some(range)).await?)
    }

    pub async fn read_text(
        &self,
        tenant: &TenantId,
        handle: &Handle,
        offset: u64,
        bytes: u64,
    ) -> Result<Page, ControlError> {
        let (blobs, missing) = (self.blobs()?, || ControlError::not_found(Resource::Output, handle));
        let stored = self.store.object(tenant, &handle.to_string()).await?.ok_or_else(missing)?;
        match blobs.read_text(&address(stored)?, offset, bytes).await {
            Err(BlobError::NotFound) => Err(missing()),
            page => Ok(page?),
        }
    }

    /// `None` for one that was held and then could not be written.
    pub(crate) async fn get(&self, stored: StoredObject) -> Result<Option<Bytes>, ControlError> {
        match self.blobs()?.get(&address(stored)?).await {
            Err(BlobError::NotFound) => Ok(None),
            content => Ok(Some(content?)),
        }
    }

    /// Deletes some objects that no thread holds, and returns how many.
    pub async fn collect(&self) -> Result<usize, ControlError> {
        let garbage = self.store.garbage(GARBAGE_AT_ONCE).await?;
        let deletions = garbage.iter().map(async |object| {
            self.blobs()?.delete(&address(object.clone())?).await?;
            Ok::<_, ControlError>(object)
        });
        for object in futures::future::try_join_all(Vec::from_iter(deletions)).await? {
            self.store.forget_garbage(object).await?;
        }
        Ok(garbage.len())
    }
}

fn deleted() -> ControlError {
    ControlError::conflict(Conflict::Contended, "the thread was deleted meanwhile")
}

fn address(StoredObject { tenant, hash, generation, .. }: StoredObject) -> Result<Address, StoreError> {
    Ok(Address { tenant, handle: hash.parse()?, generation: generation.simple().to_string() })
}
