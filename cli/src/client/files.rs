//! Uploads and downloads, in constant memory.

use std::{io, path::Path, sync::Arc};

use async_stream::{stream, try_stream};
use futures::stream::BoxStream;
use longrun_core::files::{FilePath, Handle};
use longrun_proto::v1::{
    Attachment, DownloadFileRequest, DownloadFileResponse, UploadFileRequest, UploadFileResponse,
};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::{fs::File, io::AsyncReadExt};
use tonic::Status;

use super::{Client, Outage};
use crate::{Error, FileError, Result};

const UPLOAD: &str = "/longrun.v1.FileService/UploadFile";
const DOWNLOAD: &str = "/longrun.v1.FileService/DownloadFile";
const PIECE_BYTES: u64 = 256 << 10;

impl Client {
    /// Uploads a file under its own name, for [`files`](crate::v1::CreateRunRequest::files) of a run on this thread.
    /// A thread that is not there is created for `user`, which may be empty.
    pub async fn upload_file(
        &self,
        thread_id: &str,
        user: &str,
        path: impl AsRef<Path>,
    ) -> Result<Attachment> {
        let path = path.as_ref();
        let unreadable = |error: io::Error| FileError::new(path, None, format!("cannot be read: {error}"));
        let (name, mut outage) = (name_of(path)?, Outage::new(self));
        loop {
            let mut file = File::open(path).await.map_err(unreadable)?;
            // A pipe has no size, and cannot be read again.
            let size =
                Some(file.metadata().await.map_err(unreadable)?).filter(|it| it.is_file()).map(|it| it.len());
            let (thread_id, name, user) = (thread_id.into(), name.into(), user.into());
            let (first, failure) = (
                UploadFileRequest { thread_id, name, user, size, data: Vec::new() },
                Arc::new(Mutex::new(None)),
            );
            let noted = Arc::clone(&failure);
            let pieces = stream! {
                yield first;
                loop {
                    let mut data = Vec::with_capacity(PIECE_BYTES as usize);
                    match (&mut file).take(PIECE_BYTES).read_to_end(&mut data).await {
                        Ok(0) => break,
                        Ok(_) => yield UploadFileRequest { data, ..<_>::default() },
                        Err(error) => break *noted.lock() = Some(error),
                    }
                }
            };
            let answer = self.transport.upload(UPLOAD, pieces).await;
            failure.lock().take().map_or(Ok(()), |error| Err(unreadable(error)))?;
            match answer {
                Ok(UploadFileResponse { file }) => return file.ok_or_else(|| Error::missing("file")),
                Err(status) => outage.sit_out(status, size.is_some()).await?,
            }
        }
    }

    /// A file's content, piece by piece. It goes on where it was after an outage, with the same version of the file.
    /// The whole of a file is checked against its hash.
    pub fn download_file(&self, mut request: DownloadFileRequest) -> BoxStream<'static, Result<Vec<u8>>> {
        let client = self.clone();
        Box::pin(try_stream! {
            let is_whole = request.offset == 0 && request.length.is_none();
            let (mut outage, mut hasher, mut handle) = (Outage::new(&client), Sha256::new(), String::new());
            'tries: loop {
                let status = match client.transport.stream(DOWNLOAD, request.clone()).await {
                    Err(status) => status,
                    Ok(mut pieces) => loop {
                        match pieces.message().await {
                            Ok(Some(DownloadFileResponse { file: Some(file), position, .. })) => {
                                (handle, request.position) = (file.handle, Some(position));
                            }
                            Ok(Some(DownloadFileResponse { data, .. })) => {
                                outage.end();
                                request.offset += data.len() as u64;
                                request.length = request.length.map(|rest| rest.saturating_sub(data.len() as u64));
                                hasher.update(&data);
                                yield data;
                            }
                            Ok(None) => break 'tries,
                            Err(status) => break status,
                        }
                    },
                };
                outage.sit_out(status, true).await?;
            }
            if is_whole && Handle::from(hasher).to_string() != handle {
                Err(Status::data_loss(format!("{} came damaged: its hash is not the one in the log", request.path)))?;
            }
        })
    }
}

/// Refuses what no upload can be, without reading it.
pub(crate) fn name_of(path: &Path) -> Result<&str, FileError> {
    let refuse = |problem: String| FileError::new(path, None, problem);
    if path.metadata().map_err(|error| refuse(format!("cannot be read: {error}")))?.is_dir() {
        return Err(refuse("is a folder; upload its files, or an archive of it".into()));
    }
    let name = path.file_name().and_then(|name| name.to_str());
    let name = name.ok_or_else(|| refuse("has a name that is not UTF-8; rename it".into()))?;
    FilePath::upload(name).map(|_| name).map_err(|invalid| refuse(invalid.problem))
}
