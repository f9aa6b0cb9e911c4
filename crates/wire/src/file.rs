//! Files and uploads, as clients see them.

use longrun_core::{
    files::{Attachment, Cause, FilePath, FilesChanged, Item},
    invalid::Invalid,
};
use longrun_proto::v1::{self, FileKind, event};

pub fn file(path: &FilePath, item: &Item) -> v1::File {
    let (kind, file) = match item {
        Item::File { handle, size, mode } => {
            let media_type = mime_guess::from_path(path.name()).first_or_octet_stream().to_string();
            let file = v1::File {
                handle: handle.to_string(),
                size: *size,
                mode: *mode,
                media_type,
                ..<_>::default()
            };
            (FileKind::File, file)
        }
        Item::Link { target } => (FileKind::Link, v1::File { target: target.to_string(), ..<_>::default() }),
        Item::Folder { mode } => (FileKind::Folder, v1::File { mode: *mode, ..<_>::default() }),
    };
    v1::File { path: path.to_string(), kind: kind.into(), ..file }
}

pub fn attachment(Attachment { path, handle, size }: &Attachment) -> v1::Attachment {
    v1::Attachment { name: path.name().to_owned(), handle: handle.to_string(), size: *size }
}

/// Admission finds their sizes.
pub fn read_attachments(files: &[v1::Attachment]) -> Result<Vec<Attachment>, Invalid> {
    let read = |file: &v1::Attachment| {
        Ok::<_, Invalid>(Attachment {
            path: FilePath::upload(&file.name)?,
            handle: file.handle.parse()?,
            size: 0,
        })
    };
    let located = |(index, file)| read(file).map_err(|invalid| invalid.within(&format!("files[{index}]")));
    files.iter().enumerate().map(located).collect()
}

pub(crate) fn changed(FilesChanged { cause, to }: &FilesChanged) -> event::FilesChanged {
    event::FilesChanged {
        tool_call_id: if let Cause::Call(id) = cause { id.clone() } else { String::new() },
        written: to.changes.iter().filter_map(|(path, item)| Some(file(path, item.as_ref()?))).collect(),
        removed: to
            .changes
            .iter()
            .filter(|(_, item)| item.is_none())
            .map(|(path, _)| path.to_string())
            .collect(),
        incomplete: to.base.is_some() && (to.changes.is_empty() || *cause == Cause::Parent),
    }
}
