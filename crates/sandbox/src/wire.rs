//! The messages of `sandbox.proto`, and items in their form.

use bytes::Bytes;
use longrun_core::{
    files::{self, Changes, FilePath, Handle},
    limits,
};

pub use self::generated::*;

#[allow(clippy::all, reason = "generated")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/longrun.sandbox.v1.rs"));
}

/// Of one `data`.
pub const PIECE_BYTES: usize = 256 << 10;
/// The largest tree, of the longest paths and links.
pub const MESSAGE_BYTES: usize = limits::FILES * (2 * limits::PATH_BYTES + 64);

impl From<order::Kind> for Order {
    fn from(kind: order::Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl From<report::Kind> for Report {
    fn from(kind: report::Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl Item {
    pub fn of(path: &FilePath, item: Option<&files::Item>) -> Self {
        let kind = item.map(|item| match item {
            files::Item::File { handle, size, mode } => {
                item::Kind::File(item::File { handle: bytes_of(handle), size: *size, mode: *mode })
            }
            files::Item::Link { target } => item::Kind::LinkTarget(target.to_string()),
            files::Item::Folder { mode } => item::Kind::FolderMode(*mode),
        });
        Self { path: path.to_string(), kind }
    }

    /// `None` if any is malformed.
    pub fn read_all(items: Vec<Self>) -> Option<Changes> {
        items.into_iter().map(Self::read).collect()
    }

    fn read(self) -> Option<(FilePath, Option<files::Item>)> {
        let item = match self.kind {
            None => None,
            Some(item::Kind::File(item::File { handle, size, mode })) => {
                Some(files::Item::File { handle: handle_of(&handle)?, size, mode: mode & 0o777 })
            }
            Some(item::Kind::LinkTarget(target)) if target.len() > limits::PATH_BYTES => return None,
            Some(item::Kind::LinkTarget(target)) => Some(files::Item::Link { target: target.into() }),
            Some(item::Kind::FolderMode(mode)) => Some(files::Item::Folder { mode: mode & 0o777 }),
        };
        Some((self.path.parse().ok()?, item))
    }
}

impl Need {
    pub fn of<'a>(handles: impl IntoIterator<Item = &'a Handle>) -> Self {
        Self { handles: handles.into_iter().map(bytes_of).collect() }
    }

    pub fn read(&self) -> Option<Vec<Handle>> {
        self.handles.iter().map(handle_of).collect()
    }
}

impl Outcome {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }
}

fn bytes_of(handle: &Handle) -> Bytes {
    Bytes::copy_from_slice(&handle.0)
}

fn handle_of(bytes: &Bytes) -> Option<Handle> {
    bytes[..].try_into().ok().map(Handle)
}
