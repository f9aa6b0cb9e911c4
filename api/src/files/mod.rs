//! `FileService`, and the same over plain HTTP.

#[cfg(feature = "server")]
pub(crate) mod http;
mod upload;

use std::{
    collections::HashSet,
    fmt,
    ops::{Bound, Range},
    str::FromStr,
};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use longrun_control::{ControlError, Pieces, Resource};
use longrun_core::{
    files::{FilePath, Handle, Item, ROOTS},
    id::{Seq, TenantId},
    invalid::{Invalid, quote},
    log::Fold,
};
use longrun_proto::v1::{self, file_service_server::FileService};
use longrun_wire::file;
use tonic::{Request, Response, Status, Streaming};

use crate::{
    Api,
    convert::{read, write},
    error::{OrStatus, draining, status},
    paging::{Filler, List},
};

const FILES: List = List::new("files");
/// Well under the 4 MiB that gRPC clients accept by default.
const PIECE_BYTES: usize = 1 << 20;

/// A regular file, as it was at one position.
struct Found {
    file: v1::File,
    handle: Handle,
    position: Seq,
}

/// The last path of a page, and the position that all pages are from.
struct Place(Seq, String);

impl Api {
    async fn fold_at(&self, tenant: &TenantId, thread: &str, at: Option<Seq>) -> Result<Fold, ControlError> {
        let thread = self.control.thread(tenant, &thread.parse()?).await?;
        if at > Some(thread.seq) {
            return Err(Invalid::new("position", format!("lies beyond the log's end, {}", thread.seq)).into());
        }
        Ok(self.control.store().load(thread.key, at.unwrap_or(thread.seq)).await?.fold)
    }

    async fn list(
        &self,
        tenant: &TenantId,
        request: v1::ListFilesRequest,
    ) -> Result<v1::ListFilesResponse, ControlError> {
        let list = FILES.of(&request.thread_id);
        let page = list.page::<Place>(request.page_size, &request.page_token)?;
        let folder = request.folder.trim_end_matches('/');
        if !folder.is_empty() && !ROOTS.contains(&folder) {
            folder.parse::<FilePath>().map_err(|invalid| invalid.at("folder"))?;
        }
        let at = page.after.as_ref().map(|place| place.0).or(request.position.map(read::position));
        let fold = self.fold_at(tenant, &request.thread_id, at).await?;
        let (tree, artifacts) = (self.objects.tree(tenant, &fold.files).await?, artifacts(&fold));
        let after = page.after.as_ref().map_or(Bound::Unbounded, |place| Bound::Excluded(place.1.as_str()));
        let rest = tree.range::<str, _>((after, Bound::Unbounded)).filter(|(path, _)| path.is_in(folder));
        let mut filler = Filler::new(page.size);
        filler.fill(
            rest.filter(|(path, _)| !request.artifacts || artifacts.contains(path.as_str()))
                .map(|(path, item)| describe(path, item, &artifacts)),
        );
        Ok(v1::ListFilesResponse {
            next_page_token: list.next_token(&filler.listed, |last| Place(fold.seq, last.path.clone())),
            files: filler.listed.items,
            position: write::number(fold.seq.0),
        })
    }

    async fn find(
        &self,
        tenant: &TenantId,
        request: &v1::DownloadFileRequest,
    ) -> Result<Found, ControlError> {
        let path: FilePath = request.path.parse()?;
        let fold = self.fold_at(tenant, &request.thread_id, request.position.map(read::position)).await?;
        let item = self.objects.item(tenant, &fold.files, &path).await?;
        let problem = match item.ok_or_else(|| ControlError::not_found(Resource::File, &path))? {
            item @ Item::File { handle, .. } => {
                return Ok(Found {
                    file: describe(&path, &item, &artifacts(&fold)),
                    handle,
                    position: fold.seq,
                });
            }
            Item::Link { target } => format!("is a link to {}; ask for that", quote(&target)),
            Item::Folder { .. } => "is a folder; list it".to_owned(),
        };
        Err(Invalid::new("path", problem).into())
    }

    async fn content(&self, tenant: &TenantId, found: &Found, range: Range<u64>) -> Result<Pieces, Status> {
        self.objects.read_range(tenant, found.handle, range).await.or_status()
    }
}

fn artifacts(fold: &Fold) -> HashSet<&str> {
    let presented = fold.root.state.get("artifacts").and_then(|paths| paths.as_array());
    presented.into_iter().flatten().filter_map(|path| path.as_str()).collect()
}

fn describe(path: &FilePath, item: &Item, artifacts: &HashSet<&str>) -> v1::File {
    v1::File { artifact: artifacts.contains(path.as_str()), ..file::file(path, item) }
}

#[tonic::async_trait]
impl FileService for Api {
    type DownloadFileStream = BoxStream<'static, Result<v1::DownloadFileResponse, Status>>;

    async fn upload_file(
        &self,
        request: Request<Streaming<v1::UploadFileRequest>>,
    ) -> Result<Response<v1::UploadFileResponse>, Status> {
        let (metadata, extensions, mut rest) = request.into_parts();
        let first = rest.message().await?.unwrap_or_default();
        let (first, rest) =
            (Request::from_parts(metadata, extensions, first), rest.map_ok(|it| it.data.into()));
        self.upload(first, rest).await.map(Response::new)
    }

    async fn list_files(
        &self,
        request: Request<v1::ListFilesRequest>,
    ) -> Result<Response<v1::ListFilesResponse>, Status> {
        let (tenant, request) = self.open(request).await?;
        self.list(&tenant, request).await.or_status().map(Response::new)
    }

    async fn download_file(
        &self,
        request: Request<v1::DownloadFileRequest>,
    ) -> Result<Response<Self::DownloadFileStream>, Status> {
        let (tenant, request) = self.open(request).await?;
        let found = self.find(&tenant, &request).await.or_status()?;
        let (size, start) = (found.file.size, request.offset);
        if start > size {
            return Err(Invalid::new("offset", format!("lies beyond the file's end, {size}"))).or_status();
        }
        let end = request.length.map_or(size, |length| size.min(start.saturating_add(length)));
        let (mut pieces, node) = (self.content(&tenant, &found, start..end).await?, self.draining.clone());
        let position = write::number(found.position.0);
        let first = v1::DownloadFileResponse { file: Some(found.file), position, data: Vec::new() };
        let rest = async_stream::try_stream! {
            while let Some(piece) = node.run_until_cancelled(pieces.next()).await.ok_or_else(draining)? {
                let piece = piece.map_err(|error| status(error.into()))?;
                for data in piece.chunks(PIECE_BYTES) {
                    yield v1::DownloadFileResponse { data: data.into(), ..<_>::default() };
                }
            }
        };
        Ok(Response::new(stream::iter([Ok(first)]).chain(rest).boxed()))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.0, self.1)
    }
}

impl FromStr for Place {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (position, path) = text.split_once(':').ok_or(())?;
        Ok(Self(read::position(position.parse().map_err(drop)?), path.to_owned()))
    }
}
