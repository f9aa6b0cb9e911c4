//! The object store: a folder, or a bucket on S3.
//!
//! Internal: this crate has no stable API.
//!
//! - An object's path has its tenant and the hash of its content. So writing one twice is harmless, and a
//!   worker that lost its lease can change nothing that a log refers to.
//! - The database knows which objects there are, and gives each the generation that ends its path.
//! - A put returns once the object is durable.

mod streams;

use std::{ops::Range, path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
pub use longrun_core::files::Handle;
use longrun_core::{
    checkup::Finding,
    id::{RunId, TenantId},
};
use object_store::{
    ObjectStore, ObjectStoreExt, RetryConfig, aws::AmazonS3Builder, local::LocalFileSystem, path::Path,
};
use tokio::sync::OnceCell;
use url::Url;

/// The library's own retries go on for three minutes, with a run waiting.
const RETRY_FOR: Duration = Duration::from_secs(20);

/// Where an object lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub tenant: TenantId,
    pub handle: Handle,
    pub generation: String,
}

#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    #[error("nothing is stored under this handle")]
    NotFound,
    #[error("the object store failed: {0}")]
    Failed(String),
    /// The fault lies with what was to be written.
    #[error("{0}")]
    BadContent(String),
}

/// Part of an object that is text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    pub text: String,
    /// Where `text` lies. Both ends are between characters.
    pub range: Range<u64>,
    pub size: u64,
}

/// Opened on first use, so a process that stores nothing creates no folder and needs no credentials.
pub struct Blobs {
    place: Place,
    store: OnceCell<Arc<dyn ObjectStore>>,
}

enum Place {
    Folder(PathBuf),
    Bucket { name: String, prefix: Path },
}

impl Blobs {
    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self { place: Place::Folder(path.into()), store: OnceCell::new() }
    }

    /// `file:///PATH` or `s3://BUCKET[/PREFIX]`. S3 takes its endpoint and credentials from `AWS_*`.
    pub fn from_url(url: &str) -> Result<Self, String> {
        let malformed = || "is malformed; write file:///ABSOLUTE/PATH or s3://BUCKET[/PREFIX]".to_owned();
        let url = Url::parse(url).map_err(|_| malformed())?;
        match (url.scheme(), url.host_str()) {
            ("file", _) => url.to_file_path().map(Self::folder).map_err(|()| malformed()),
            ("s3", Some(name)) => {
                let prefix = Path::from_url_path(url.path()).map_err(|_| malformed())?;
                Ok(Self { place: Place::Bucket { name: name.to_owned(), prefix }, store: OnceCell::new() })
            }
            _ => Err(malformed()),
        }
    }

    pub async fn put(&self, address: &Address, content: Bytes) -> Result<(), BlobError> {
        self.open().await?.put(&self.path(address), content.into()).await?;
        Ok(())
    }

    pub async fn get(&self, address: &Address) -> Result<Bytes, BlobError> {
        Ok(self.open().await?.get(&self.path(address)).await?.bytes().await?)
    }

    /// One that is not there counts as deleted.
    pub async fn delete(&self, address: &Address) -> Result<(), BlobError> {
        match self.open().await?.delete(&self.path(address)).await.map_err(BlobError::from) {
            Err(BlobError::NotFound) => Ok(()),
            deleted => deleted,
        }
    }

    /// Up to `bytes` of an object from `offset` on, and at least one character unless that is its end.
    pub async fn read_text(&self, address: &Address, offset: u64, bytes: u64) -> Result<Page, BlobError> {
        let (store, path) = (self.open().await?, self.path(address));
        let size = store.head(&path).await?.size;
        let (start, end) = (offset.min(size), offset.saturating_add(bytes.max(8)).min(size));
        // S3 refuses a range that is empty.
        let read = if start < end { store.get_range(&path, start..end).await? } else { Bytes::new() };
        let cut_in = read.iter().take_while(|byte| **byte & 0xc0 == 0x80).count();
        let text = read[cut_in..].utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let start = start + cut_in as u64;
        Ok(Page { range: start..start + text.len() as u64, text: text.to_owned(), size })
    }

    /// Writes, reads and deletes one small object.
    pub async fn examine(&self) -> Finding {
        let (place, remedy) = match &self.place {
            Place::Folder(path) => (path.display().to_string(), "let this user write there"),
            Place::Bucket { name, .. } => (
                format!("the bucket {name}"),
                "check that it exists, and AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT",
            ),
        };
        let (content, generation) = (Bytes::from_static(b"longrun doctor"), RunId::generate().to_string());
        let address = Address { tenant: TenantId::default(), handle: Handle::of(&content), generation };
        let trial = async {
            self.put(&address, content).await?;
            let read = self.get(&address).await;
            self.delete(&address).await.and(read)
        };
        trial.await.map_or_else(|error| Finding::bad(error, remedy).at(&place), |_| Finding::good(&place))
    }

    fn path(&self, Address { tenant, handle, generation }: &Address) -> Path {
        let hash = handle.to_string();
        let prefix = match &self.place {
            Place::Folder(_) => None,
            Place::Bucket { prefix, .. } => Some(prefix),
        };
        // The first two digits keep any one folder small.
        let name = format!("{hash}.{generation}");
        let parts = [tenant.as_str(), &hash[..2], &name].map(Into::into);
        prefix.into_iter().flat_map(Path::parts).chain(parts).collect()
    }

    async fn open(&self) -> Result<&Arc<dyn ObjectStore>, BlobError> {
        let open = async || -> Result<Arc<dyn ObjectStore>, BlobError> {
            Ok(match &self.place {
                Place::Folder(path) => {
                    let created = tokio::fs::create_dir_all(path).await;
                    created.map_err(|error| {
                        BlobError::Failed(format!("cannot create {}: {error}", path.display()))
                    })?;
                    Arc::new(LocalFileSystem::new_with_prefix(path)?.with_fsync(true)) as Arc<dyn ObjectStore>
                }
                Place::Bucket { name, .. } => {
                    let retry = RetryConfig { retry_timeout: RETRY_FOR, ..RetryConfig::default() };
                    Arc::new(AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry).build()?)
                }
            })
        };
        self.store.get_or_try_init(open).await
    }
}

impl From<object_store::Error> for BlobError {
    fn from(error: object_store::Error) -> Self {
        match error {
            object_store::Error::NotFound { ref source, .. }
                if !source.to_string().contains("NoSuchBucket") =>
            {
                Self::NotFound
            }
            error => Self::Failed(error.to_string()),
        }
    }
}
