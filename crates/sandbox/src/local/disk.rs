//! Deleting and measuring what a command has left, however deep or locked that is.

use std::{
    fs,
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::Path,
};

use uuid::Uuid;
use walkdir::WalkDir;

use super::copy::set_mode;

/// What a name costs besides its blocks.
pub(super) const ENTRY_BYTES: u64 = 4096;

/// Follows no link. Folders are moved up before they are emptied, so neither paths nor the stack grow with depth.
pub(super) fn remove(place: &Path) -> io::Result<()> {
    match fs::symlink_metadata(place) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Ok(metadata) if !metadata.is_dir() => return fs::remove_file(place),
        found => found.and_then(|_| set_mode(place, 0o700))?,
    }
    let mut folders = vec![place.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)?.collect::<io::Result<Vec<_>>>()? {
            if !entry.file_type()?.is_dir() {
                fs::remove_file(entry.path())?;
                continue;
            }
            let moved = place.join(Uuid::now_v7().simple().to_string());
            set_mode(&entry.path(), 0o700)?;
            fs::rename(entry.path(), &moved)?;
            folders.push(moved);
        }
        if folder != place {
            fs::remove_dir(folder)?;
        }
    }
    fs::remove_dir(place)
}

/// The running total of the space taken below a place. What vanishes meanwhile, or cannot be read, is left out.
pub(super) fn measure(place: &Path) -> impl Iterator<Item = u64> {
    let entries = WalkDir::new(place).follow_root_links(false).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).scan(0, |total, metadata| {
        *total += (metadata.blocks() * 512).max(ENTRY_BYTES);
        Some(*total)
    })
}
