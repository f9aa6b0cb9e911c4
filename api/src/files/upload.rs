//! Taking an upload, however it travels.

use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use longrun_control::{Conflict, ControlError, SpoolError};
use longrun_core::{
    access::Caller,
    files::{Attachment, FilePath},
    id::{ThreadId, UserId},
    invalid::Invalid,
};
use longrun_proto::v1;
use longrun_store::{NewThread, ThreadKey};
use tonic::{Request, Status};

use crate::{
    Api,
    convert::read,
    error::{OrStatus, out_of_space},
};

/// A sender that has fallen silent must not keep its part of the disk.
const SILENCE: Duration = Duration::from_secs(120);

impl Api {
    pub(super) async fn upload(
        &self,
        first: Request<v1::UploadFileRequest>,
        rest: impl Stream<Item = Result<Bytes, Status>> + Send + Unpin,
    ) -> Result<v1::UploadFileResponse, Status> {
        let (caller, first) = self.open_as(first).await?;
        let (id, path) = (first.thread_id.parse().or_status()?, FilePath::upload(&first.name).or_status()?);
        let user = read::optional(&first.user).or_status()?;
        self.objects.blobs().or_status()?;
        let refuse = |problem: String| Err(Invalid::new("size", problem)).or_status();
        let too_large =
            || refuse(format!("is over the limit of {} bytes, which is `api.max_upload`", self.max_upload));
        if first.size > Some(self.max_upload) {
            return too_large();
        }

        let watched = stream::unfold(rest, async |mut rest| {
            let silent = |_| Some(Err(Status::deadline_exceeded("the upload fell silent")));
            Some((tokio::time::timeout(SILENCE, rest.next()).await.unwrap_or_else(silent)?, rest))
        });
        let pieces = Box::pin(stream::iter([Ok(first.data.into())]).chain(watched));
        let upload = match self.spool.receive(pieces, self.max_upload).await {
            Ok(upload) => upload,
            Err(SpoolError::TooLarge(_)) => return too_large(),
            Err(SpoolError::Source(broken)) => return Err(broken),
            Err(error @ (SpoolError::Full | SpoolError::Disk(_))) => return Err(out_of_space(&error)),
        };
        if let Some(size) = first.size.filter(|size| *size != upload.size) {
            return refuse(format!("is {size} bytes, but {} came; send the file again", upload.size));
        }
        let file = Attachment { path, handle: upload.handle, size: upload.size };
        let thread = self.thread_for(&caller, id, user).await.or_status()?;
        self.objects.upload(&caller.tenant, thread, upload).await.or_status()?;
        Ok(v1::UploadFileResponse { file: Some(longrun_wire::file::attachment(&file)) })
    }

    /// By the rules of admission: it is created on first use, and an end user may use only their own.
    async fn thread_for(
        &self,
        caller: &Caller,
        id: ThreadId,
        user: Option<UserId>,
    ) -> Result<ThreadKey, ControlError> {
        let new = NewThread { id, user, metadata: <_>::default(), log: Vec::new(), ttl: None, source: None };
        let thread = match self.control.create_thread(&caller.tenant, &new).await {
            Err(ControlError::Conflict { kind: Conflict::ThreadExists, .. }) => {
                self.control.thread(&caller.tenant, &new.id).await?
            }
            created => created?,
        };
        let is_foreign = thread.user.is_some() && new.user.is_some() && thread.user != new.user;
        if is_foreign || !caller.sees(thread.user.as_ref()) {
            return Err(ControlError::other_user());
        }
        if let (None, Some(guest)) = (&thread.user, &new.user) {
            self.control.store().add_guest(thread.key, guest).await?;
        }
        Ok(thread.key)
    }
}
