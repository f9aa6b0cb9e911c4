//! A thread's files: their trees in the object store, and uploads.

use std::sync::Arc;

use longrun_blobs::BlobError;
use longrun_core::{
    files::{self, Changes, FilePath, Handle, Item, LOGGED_CHANGES, Manifest, Revision, Tree},
    id::{TenantId, ThreadId},
    invalid::{Invalid, quote},
    limits,
    log::codec,
    run::RunSpec,
};
use longrun_store::{StoreError, StoredObject, ThreadKey};
use quick_cache::{Weighter, sync::Cache};

use crate::{Control, ControlError, Objects, Spooled};

/// Items in all the trees that a process keeps decoded. The cache has a single shard, so the largest fits.
const CACHED_ITEMS: u64 = 2 * limits::FILES as u64;

#[derive(Clone)]
pub(crate) struct Trees(Arc<Cache<(TenantId, Handle), Arc<Tree>, ByItems>>);

#[derive(Clone)]
struct ByItems;

impl Trees {
    pub fn new() -> Self {
        Self(Arc::new(Cache::with_weighter(16, CACHED_ITEMS, ByItems)))
    }
}

impl<K> Weighter<K, Arc<Tree>> for ByItems {
    fn weight(&self, _: &K, tree: &Arc<Tree>) -> u64 {
        tree.len().max(LOGGED_CHANGES) as u64
    }
}

impl Objects {
    pub async fn tree(&self, tenant: &TenantId, manifest: &Manifest) -> Result<Tree, ControlError> {
        let mut tree = Arc::unwrap_or_clone(self.base(tenant, manifest).await?);
        files::apply(&mut tree, &manifest.changes);
        Ok(tree)
    }

    pub async fn item(
        &self,
        tenant: &TenantId,
        manifest: &Manifest,
        path: &FilePath,
    ) -> Result<Option<Item>, ControlError> {
        match manifest.changes.get(path) {
            Some(changed) => Ok(changed.clone()),
            None => Ok(self.base(tenant, manifest).await?.get(path).cloned()),
        }
    }

    /// What to log of some changes. If they are too many for that, it writes the whole tree.
    pub async fn advance(
        &self,
        (tenant, thread): (&TenantId, ThreadKey),
        from: &Manifest,
        mut changes: Changes,
        revision: Revision,
    ) -> Result<Manifest, ControlError> {
        if from.has_room_for(&changes) {
            return Ok(Manifest { revision, base: None, changes });
        }
        let mut tree = self.tree(tenant, from).await?;
        files::apply(&mut tree, &changes);
        if tree.len() > limits::FILES {
            let problem = format!("would be {}; the limit is {}", tree.len(), limits::FILES);
            return Err(Invalid::new("files", problem).into());
        }
        let encoded = codec::encode(&tree);
        let handle = Handle::of(&encoded);
        self.keep(tenant, thread, (handle, encoded.len() as u64), &*encoded).await?;
        self.trees.0.insert((tenant.clone(), handle), Arc::new(tree));
        if changes.len() > LOGGED_CHANGES / 2 {
            changes.clear();
        }
        Ok(Manifest { revision, base: Some(handle), changes })
    }

    /// Keeps an upload for a run to take.
    pub async fn upload(
        &self,
        tenant: &TenantId,
        thread: ThreadKey,
        upload: Spooled,
    ) -> Result<(), ControlError> {
        self.keep(tenant, thread, (upload.handle, upload.size), upload.file).await
    }

    async fn keep(
        &self,
        tenant: &TenantId,
        thread: ThreadKey,
        (handle, size): (Handle, u64),
        content: impl tokio::io::AsyncRead + Unpin + Send,
    ) -> Result<(), ControlError> {
        let held = self.hold(tenant, thread, &[handle]).await?.into_iter();
        let objects = Vec::from_iter(held.map(|object| StoredObject { size: Some(size), ..object }));
        self.write(&objects, content).await?;
        self.note_written(&objects).await
    }

    async fn base(&self, tenant: &TenantId, manifest: &Manifest) -> Result<Arc<Tree>, ControlError> {
        let Some(handle) = manifest.base else { return Ok(Arc::default()) };
        let load = async {
            let stored = self.store.object(tenant, &handle.to_string()).await?.ok_or(BlobError::NotFound)?;
            let encoded = self.get(stored).await?.ok_or(BlobError::NotFound)?;
            Ok(Arc::new(codec::decode(&encoded).map_err(StoreError::from)?))
        };
        self.trees.0.get_or_insert_async(&(tenant.clone(), handle), Box::pin(load)).await
    }
}

impl Control {
    /// Gives a run's uploads their sizes, and refuses any that its thread does not hold.
    pub(crate) async fn find_uploads(
        &self,
        tenant: &TenantId,
        thread: Option<&ThreadId>,
        spec: &RunSpec,
    ) -> Result<RunSpec, ControlError> {
        let thread =
            thread.ok_or_else(|| Invalid::new("files", "needs the thread_id that they were uploaded to"))?;
        let (thread, mut spec) = (self.store().thread(tenant, thread).await?, spec.clone());
        for (index, file) in spec.files.iter_mut().enumerate() {
            let size = match &thread {
                Some(thread) => self.store().renew_holding(thread.key, file.handle).await?,
                None => None,
            };
            file.size = size.ok_or_else(|| {
                let name = quote(file.path.name());
                let problem =
                    format!("{name} was not uploaded to this thread, or has expired; upload it again");
                Invalid::new(format!("files[{index}].handle"), problem)
            })?;
        }
        Ok(spec)
    }
}
