//! Moving a thread from one Longrun to another.

use longrun_proto::v1::{
    ExportThreadRequest, ExportThreadResponse, ImportThreadRequest, ImportThreadResponse, Thread,
};
use tonic::Status;

use super::{Client, Outage};
use crate::{Error, Result};

const EXPORT: &str = "/longrun.v1.ThreadService/ExportThread";
const IMPORT: &str = "/longrun.v1.ThreadService/ImportThread";
const PIECE_BYTES: usize = 1 << 20;

impl Client {
    /// An archive of an idle thread, with its runs, its children's threads and their large outputs.
    pub async fn export_thread(&self, thread_id: &str) -> Result<Vec<u8>> {
        let mut outage = Outage::new(self);
        loop {
            match self.download(thread_id).await {
                Ok(archive) => return Ok(archive),
                Err(status) => outage.sit_out(status, true).await?,
            }
        }
    }

    /// Stores what [`Self::export_thread`] gave, here or elsewhere.
    pub async fn import_thread(&self, archive: &[u8]) -> Result<Thread> {
        let mut outage = Outage::new(self);
        loop {
            let pieces = archive.chunks(PIECE_BYTES).map(|piece| ImportThreadRequest { data: piece.into() });
            match self.transport.upload(IMPORT, futures::stream::iter(Vec::from_iter(pieces))).await {
                Ok(ImportThreadResponse { thread }) => return thread.ok_or_else(|| Error::missing("thread")),
                Err(status) => outage.sit_out(status, true).await?,
            }
        }
    }

    async fn download(&self, thread_id: &str) -> Result<Vec<u8>, Status> {
        let mut pieces =
            self.transport.stream(EXPORT, ExportThreadRequest { thread_id: thread_id.into() }).await?;
        let mut archive = Vec::new();
        while let Some(ExportThreadResponse { data }) = pieces.message().await? {
            archive.extend(data);
        }
        Ok(archive)
    }
}
