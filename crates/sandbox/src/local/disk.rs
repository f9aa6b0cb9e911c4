//! Deleting and measuring what a command has left, however deep or locked that is.

use std::{
    fs::{self, Metadata},
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use longrun_core::files::ROOTS;
use uuid::Uuid;
use walkdir::WalkDir;

use super::{copy::set_mode, scan::OPEN_FOLDER};

/// The least that a name costs.
const ENTRY_BYTES: u64 = 4096;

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
        *total += taken(&metadata);
        Some(*total)
    })
}

/// The space taken below some places, counted until it is over `most`. A locked folder is opened up, which is safe
/// only while no command could put a link in its place.
pub(super) fn measure_at_rest(mut unread: Vec<PathBuf>, most: u64) -> io::Result<u64> {
    let mut total = 0;
    while let Some(place) = unread.pop().filter(|_| total <= most) {
        let metadata = fs::symlink_metadata(&place)?;
        total += taken(&metadata);
        if !metadata.is_dir() {
            continue;
        }
        if metadata.mode() & OPEN_FOLDER != OPEN_FOLDER {
            set_mode(&place, metadata.mode() & 0o777 | OPEN_FOLDER)?;
        }
        for entry in fs::read_dir(&place)? {
            let entry = entry?;
            match entry.file_type()?.is_dir() {
                true => unread.push(entry.path()),
                false => total += taken(&entry.metadata()?),
            }
        }
    }
    Ok(total)
}

/// What a copy takes that holds items of these sizes, with its root, `/skills` and the thread's folders.
pub(super) fn space(sizes: impl Iterator<Item = u64>) -> u64 {
    let blocks = sizes.map(|size| size.div_ceil(ENTRY_BYTES).max(1));
    blocks.fold(2 + ROOTS.len() as u64, u64::saturating_add).saturating_mul(ENTRY_BYTES)
}

fn taken(metadata: &Metadata) -> u64 {
    (metadata.blocks() * 512).max(ENTRY_BYTES)
}
