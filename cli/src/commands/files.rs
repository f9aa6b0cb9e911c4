//! `longrun files`, and the files of `longrun run`.

use std::{
    collections::HashSet,
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use clap::Subcommand;
use futures::{TryStreamExt, stream::BoxStream};
use longrun_core::{
    files::{Handle, OUTPUTS, ROOTS},
    invalid::quote,
};
use longrun_proto::v1::{CreateRunRequest, DownloadFileRequest, File, FileKind, ListFilesRequest, Run};
use uuid::Uuid;

use super::{
    DONE, Failure, Outcome, Session,
    output::{Output, note},
    values::Listing,
};
use crate::{Client, FileError, client::name_of};

/// What is worth showing in a terminal.
const SHOWN_BYTES: usize = 1 << 20;

type Pieces = BoxStream<'static, crate::Result<Vec<u8>>>;

#[derive(Subcommand)]
pub(super) enum Files {
    /// List files, folders and links
    List {
        /// The thread's id
        thread: String,
        /// Only what lies below this, such as /outputs
        folder: Option<String>,
        /// Only what the agent has presented
        #[arg(long)]
        artifacts: bool,
        /// As they were at this position of the log
        #[arg(long, value_name = "POSITION")]
        at: Option<u32>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Write a file to standard output, or save it
    Get {
        /// The thread's id
        thread: String,
        /// Such as /workspace/notes.md. One that is not absolute starts at /outputs
        path: String,
        /// Save it here, once it has come whole
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
        /// As it was at this position of the log
        #[arg(long, value_name = "POSITION")]
        at: Option<u32>,
    },
}

impl Files {
    pub async fn execute(self, session: &mut Session) -> Outcome {
        let (client, out) = (session.open().await?, session.out);
        match self {
            Self::List { thread: thread_id, folder, artifacts, at: position, listing } => {
                let (folder, page_size) = (folder.map(absolute).unwrap_or_default(), listing.page_size());
                let request =
                    ListFilesRequest { thread_id, folder, position, artifacts, page_size, ..<_>::default() };
                out.table(client.list(request), &listing, "files", ["PATH", "SIZE", "MODE", "NOTE"], row)
                    .await?;
            }
            Self::Get { thread: thread_id, path, output, at: position } => {
                let request =
                    DownloadFileRequest { thread_id, path: absolute(path), position, ..<_>::default() };
                match output.filter(|place| place != Path::new("-")) {
                    Some(place) => save(client.download_file(request), &place).await?,
                    None if out.terminal => show(client.download_file(request), out).await?,
                    None => copy(client.download_file(request), io::stdout()).await?,
                }
            }
        }
        DONE
    }
}

/// All that can be found wrong before anything is stored.
pub(super) fn check(paths: &[PathBuf]) -> Outcome<()> {
    let mut names = HashSet::new();
    for path in paths {
        let name = name_of(path)?;
        if !names.insert(name) {
            return Err(Failure::usage(format!("--file: two are named {}; rename one", quote(name))));
        }
    }
    Ok(())
}

pub(super) async fn attach(
    client: &Client,
    paths: &[PathBuf],
    request: &mut CreateRunRequest,
) -> Outcome<()> {
    if !paths.is_empty() && request.thread_id.is_empty() {
        // A repeat with the same key must be the same request.
        request.thread_id = match request.idempotency_key.as_str() {
            "" => Uuid::now_v7().to_string(),
            key => format!("{:.32}", Handle::of(format!("{} {key}", request.user).as_bytes())),
        };
    }
    for path in paths {
        request.files.push(client.upload_file(&request.thread_id, &request.user, path).await?);
    }
    Ok(())
}

pub(super) async fn note_artifacts(client: &Client, run: &Run) -> Outcome<()> {
    let request = ListFilesRequest { thread_id: run.thread_id.clone(), artifacts: true, ..<_>::default() };
    let presented = client.call(request).await?.files;
    for file in &presented {
        note(format!("Presented {} ({}).", quote(&file.path), ByteSize(file.size)));
    }
    if !presented.is_empty() {
        note(format!("Download with: longrun files get {} PATH --output FILE", run.thread_id));
    }
    Ok(())
}

fn absolute(path: String) -> String {
    let rooted = format!("/{}", path.trim_start_matches('/'));
    let has_root = ROOTS.iter().any(|root| Path::new(&rooted).starts_with(root));
    if has_root || path.starts_with('/') { rooted } else { format!("{OUTPUTS}/{path}") }
}

fn row(file: &File) -> [String; 4] {
    let (path, mode, none) = (file.path.clone(), format!("{:03o}", file.mode), String::new);
    match file.kind() {
        FileKind::Folder => [path, none(), mode, "folder".into()],
        FileKind::Link => [path, none(), none(), format!("link to {}", file.target)],
        _ => [
            path,
            ByteSize(file.size).to_string(),
            mode,
            if file.artifact { "presented".into() } else { none() },
        ],
    }
}

async fn copy(mut pieces: Pieces, mut sink: impl Write) -> Outcome<()> {
    while let Some(piece) = pieces.try_next().await? {
        sink.write_all(&piece)?;
    }
    Ok(sink.flush()?)
}

async fn show(mut pieces: Pieces, out: Output) -> Outcome<()> {
    let mut content = Vec::new();
    while let Some(piece) = pieces.try_next().await? {
        content.extend(piece);
        if content.len() > SHOWN_BYTES || content.contains(&0) {
            return Err(Failure::usage("this file is not for a terminal; save it with --output FILE"));
        }
    }
    out.document(&String::from_utf8_lossy(&content))
}

/// What is there stays, unless the download succeeds.
async fn save(pieces: Pieces, place: &Path) -> Outcome<()> {
    let unwritable = |error: io::Error| FileError::new(place, None, format!("cannot be written: {error}"));
    let present = place.metadata().ok();
    if present.as_ref().is_some_and(|it| !it.is_file()) {
        return copy(pieces, fs::File::create(place).map_err(unwritable)?).await;
    }
    let target = place.canonicalize().or_else(|_| std::path::absolute(place)).map_err(unwritable)?;
    let permissions = present.map_or(Permissions::from_mode(0o666), |it| it.permissions());
    let draft =
        tempfile::Builder::new().permissions(permissions).tempfile_in(target.parent().unwrap_or(&target));
    let mut draft = draft.map_err(unwritable)?;
    copy(pieces, &mut draft).await?;
    Ok(draft.persist(target).map(drop).map_err(|failed| unwritable(failed.error))?)
}
