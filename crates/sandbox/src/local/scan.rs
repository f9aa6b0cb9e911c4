//! Finding what a command has changed. Only a file whose stamp differs is read.

use std::{
    fs::{self, DirEntry, File},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
};

use longrun_core::{
    files::{self, Changes, FilePath, Handle, Item, ROOTS, SKILLS},
    limits,
};
use longrun_engine::files::Amount;
use sha2::{Digest, Sha256};

use super::{
    copy::{Copy, Known, Stamp, set_mode},
    disk,
    job::Fault,
};
use crate::settings::Profile;

/// What their owner may always do, or they could not be stored.
pub(super) const OPEN_FILE: u32 = 0o400;
pub(super) const OPEN_FOLDER: u32 = 0o500;

pub(super) struct Survey {
    /// `None` if there are too many.
    pub seen: Option<Vec<(FilePath, Seen)>>,
    /// What a thread cannot keep, and was deleted.
    pub dropped: Vec<String>,
}

pub(super) struct Seen {
    /// `None` for a regular file.
    pub item: Option<Item>,
    pub stamp: Stamp,
    size: u64,
    mode: u32,
}

/// Brings what is known of a copy up to date, unless that breaks a limit. Returns the changes, and what was dropped.
pub(super) fn take_stock(copy: &mut Copy, profile: &Profile) -> Result<(Changes, Vec<String>), Fault> {
    let before = copy.amount();
    let Survey { seen, dropped } = survey(copy, profile.max_files.max(before.files))?;
    let too_many = Amount { files: usize::MAX, bytes: 0 };
    let amount = seen.as_ref().map_or(too_many, |seen| Amount::of(seen.iter().map(|(_, seen)| seen.size)));
    profile.check_quota(before, amount)?;
    let seen = seen.unwrap_or_default();
    check_disk(copy, &seen, profile)?;

    let (mut changes, mut found_again) = (Changes::new(), 0);
    for (path, Seen { item, stamp, size, mode }) in &seen {
        let known = copy.known.get(path);
        found_again += usize::from(known.is_some());
        let item = match item {
            None if known.is_some_and(|known| known.stamp == *stamp) => continue,
            None => Item::File { handle: hash(&copy.place(path.as_str()))?, size: *size, mode: *mode },
            Some(item) => item.clone(),
        };
        if known.is_none_or(|known| known.item != item) {
            changes.insert(path.clone(), Some(item.clone()));
        }
        copy.known.insert(path.clone(), Known { item, stamp: *stamp });
    }
    if found_again < before.files {
        let present = std::collections::HashSet::<&FilePath>::from_iter(seen.iter().map(|(path, _)| path));
        let gone = copy.known.extract_if(.., |path, _| !present.contains(path) && !path.is_in(SKILLS));
        changes.extend(gone.map(|(path, _)| (path, None)));
    }
    Ok((changes, dropped))
}

/// A command may end before it is first measured. Only what is ignored is walked, as the rest has just been seen.
fn check_disk(copy: &mut Copy, seen: &[(FilePath, Seen)], profile: &Profile) -> Result<(), Fault> {
    let mounted = files::below(&copy.known, SKILLS).map(|(_, known)| known.item.size());
    let kept = disk::space(seen.iter().map(|(_, seen)| seen.size).chain(mounted));
    let room = copy.room(profile);
    let ignored = disk::measure_at_rest(copy.ignored.clone(), room.saturating_sub(kept))?;
    if kept.saturating_add(ignored) > room {
        return Err(
            format!("it has used up its {} of disk, which counts ignored files too.", profile.disk).into()
        );
    }
    copy.ignored_bytes = ignored;
    Ok(())
}

/// Lists all that is not ignored, and notes what is.
pub(super) fn survey(copy: &mut Copy, most: usize) -> io::Result<Survey> {
    let (mut seen, mut dropped, mut folders) = (Vec::new(), Vec::new(), Vec::from(ROOTS.map(str::to_owned)));
    ROOTS.iter().try_for_each(|root| set_mode(&copy.place(root), Item::FOLDER_MODE))?;
    copy.ignored.clear();
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(copy.place(&folder))? {
            let entry = entry?;
            let name = entry.file_name();
            let text = format!("{folder}/{}", name.to_string_lossy());
            if copy.ignores(&text, entry.file_type()?.is_dir()) {
                copy.ignored.push(entry.path());
                continue;
            }
            let path = name.to_str().and_then(|_| text.parse::<FilePath>().ok());
            let Some((path, it)) = path.zip(look_at(&entry)?) else {
                drop_from(&copy.place(&folder), &entry.path())?;
                dropped.push(text);
                continue;
            };
            if seen.len() == most {
                return Ok(Survey { seen: None, dropped });
            }
            folders.extend(it.item.as_ref().is_some_and(Item::is_folder).then_some(text));
            seen.push((path, it));
        }
    }
    Ok(Survey { seen: Some(seen), dropped })
}

/// `None` for what cannot be kept, such as a socket.
fn look_at(entry: &DirEntry) -> io::Result<Option<Seen>> {
    let mut metadata = entry.metadata()?;
    if metadata.is_symlink() {
        let target = fs::read_link(entry.path())?;
        let target = target.to_str().filter(|target| target.len() <= limits::PATH_BYTES);
        let link = |target: &str| Seen {
            item: Some(Item::Link { target: target.into() }),
            stamp: Stamp::default(),
            size: 0,
            mode: 0,
        };
        return Ok(target.map(link));
    }
    if !metadata.is_dir() && !metadata.is_file() {
        return Ok(None);
    }
    let mode = metadata.mode() & 0o777 | if metadata.is_dir() { OPEN_FOLDER } else { OPEN_FILE };
    if mode != metadata.mode() & 0o7777 {
        set_mode(&entry.path(), mode)?;
        metadata = entry.metadata()?;
    }
    Ok(Some(match metadata.is_dir() {
        true => Seen { item: Some(Item::Folder { mode }), stamp: Stamp::default(), size: 0, mode },
        false => Seen { item: None, stamp: Stamp::of(&metadata), size: metadata.size(), mode },
    }))
}

/// The folder may be read-only.
fn drop_from(folder: &Path, place: &Path) -> io::Result<()> {
    let permissions = fs::metadata(folder)?.permissions();
    set_mode(folder, 0o700)?;
    disk::remove(place).and(fs::set_permissions(folder, permissions))
}

pub(super) fn hash(place: &Path) -> io::Result<Handle> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(place)?, &mut hasher).map(|_| hasher.into())
}
