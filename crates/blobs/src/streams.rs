//! Objects of any size, in constant memory.

use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use object_store::{GetOptions, GetRange, ObjectStoreExt, WriteMultipart};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{Address, BlobError, Blobs, Handle};

/// S3 takes at most 10,000 parts, and none but the last may be under 5 MiB.
const PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 2;

/// Aborts an upload that was not finished, or its parts would stay in the bucket.
struct Unfinished(Option<WriteMultipart>);

impl Blobs {
    /// Writes the next `size` bytes of `content`, unless they are not those that the address names.
    pub async fn put_from(
        &self,
        address: &Address,
        size: u64,
        content: &mut (impl AsyncRead + Unpin),
    ) -> Result<(), BlobError> {
        if size <= PART_BYTES {
            return self.put(address, Self::read_whole(address.handle, size, content).await?).await;
        }
        let (part_bytes, mut hasher) = (PART_BYTES.max(size.div_ceil(MOST_PARTS)), Sha256::new());
        let upload = self.open().await?.put_multipart(&self.path(address)).await?;
        let mut upload = Unfinished(Some(WriteMultipart::new_with_chunk_size(upload, part_bytes as usize)));
        let mut left = size;
        while let Some(parts) = upload.0.as_mut().filter(|_| left > 0) {
            parts.wait_for_capacity(PARTS_AT_ONCE).await?;
            let part = read_exactly(content, left.min(part_bytes)).await?;
            hasher.update(&part);
            left -= part.len() as u64;
            parts.put(part);
        }
        check(address.handle, hasher.into())?;
        if let Some(parts) = upload.0.take() {
            parts.finish().await?;
        }
        Ok(())
    }

    /// The next `size` bytes of `content`, unless they are not those that the handle names.
    pub async fn read_whole(
        handle: Handle,
        size: u64,
        content: &mut (impl AsyncRead + Unpin),
    ) -> Result<Bytes, BlobError> {
        let whole = read_exactly(content, size).await?;
        check(handle, Handle::of(&whole)).map(|()| whole)
    }

    /// All of an object, or a range within it.
    pub async fn stream(
        &self,
        address: &Address,
        range: Option<Range<u64>>,
    ) -> Result<BoxStream<'static, Result<Bytes, BlobError>>, BlobError> {
        // S3 refuses a range that is empty.
        if range.as_ref().is_some_and(Range::is_empty) {
            return Ok(futures::stream::empty().boxed());
        }
        let options = GetOptions { range: range.map(GetRange::Bounded), ..GetOptions::default() };
        Ok(self.open().await?.get_opts(&self.path(address), options).await?.into_stream().err_into().boxed())
    }
}

async fn read_exactly(content: &mut (impl AsyncRead + Unpin), size: u64) -> Result<Bytes, BlobError> {
    let mut bytes = vec![0; size as usize];
    let read = content.read_exact(&mut bytes).await;
    read.map(|_| bytes.into())
        .map_err(|error| BlobError::BadContent(format!("the content broke off: {error}")))
}

fn check(named: Handle, found: Handle) -> Result<(), BlobError> {
    match named == found {
        true => Ok(()),
        false => Err(BlobError::BadContent(format!("the content is not that of the handle {named}"))),
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let (Some(parts), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(parts.abort());
        }
    }
}
