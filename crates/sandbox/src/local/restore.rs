//! Bringing a copy to the revision that the log names, by changing only what differs.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::symlink,
};

use bytesize::ByteSize;
use longrun_core::files::{self, Changes, FilePath, Handle, Item, SKILLS, Tree, WORKSPACE};
use longrun_engine::files::Amount;

use super::{
    copy::{Copy, Known, Stamp, set_mode},
    disk,
    job::{Fault, Work},
    line::{Line, malformed},
    scan::{self, Survey},
};
use crate::wire::{self, Need, order, report};

impl Work<'_> {
    pub fn restore(&mut self) -> Result<(), Fault> {
        if self.copy.revision.as_ref() == Some(&self.job.revision) {
            return Ok(());
        }
        self.line.send(report::Kind::NeedTree(report::NeedTree {}))?;
        let order::Kind::Tree(sent) = self.line.receive()? else { return Err(malformed().into()) };
        let sent = wire::Item::read_all(sent.items).ok_or_else(malformed)?;
        let wanted: Tree = sent.into_iter().filter_map(|(path, item)| Some((path, item?))).collect();
        // Or a file would be written through a link.
        let is_stray =
            |path: &&FilePath| !path.is_topmost() && !wanted.get(path.parent()).is_some_and(Item::is_folder);
        if let Some(stray) = wanted.keys().find(is_stray) {
            return Err(format!("The thread's files are damaged: {stray} lies in no folder.").into());
        }
        let (bytes, room) =
            (ByteSize(Amount::of(wanted.values().map(Item::size)).bytes), self.jail.profile.disk);
        if bytes > room {
            return Err(
                format!("The thread's files take {bytes}, and this sandbox has room for {room}.").into()
            );
        }

        let was_cut_off = self.copy.revision.take().is_none();
        if was_cut_off && forget_changes(self.copy).is_err() {
            self.copy.clear()?;
        }
        let present: Tree =
            self.copy.known.iter().map(|(path, known)| (path.clone(), known.item.clone())).collect();
        let changes = files::difference(&present, &wanted);
        // What is ignored was built from other files, or by a command that is to leave no trace.
        let is_stale = was_cut_off || changes.keys().any(|path| path.is_in(WORKSPACE));
        if let Err(error) = apply(self.copy, self.line, &changes, is_stale) {
            self.copy.clear()?;
            return Err(error.into());
        }
        self.copy.revision = Some(self.job.revision.clone());
        Ok(())
    }
}

/// Leaves only what is as it was known.
fn forget_changes(copy: &mut Copy) -> io::Result<()> {
    let Survey { seen, .. } = scan::survey(copy, 2 * copy.known.len() + 1000)?;
    let mut before = std::mem::take(&mut copy.known);
    copy.known.extend(before.extract_if(.., |path, _| path.is_in(SKILLS)));
    let mut changed = Vec::new();
    for (path, seen) in seen.ok_or_else(|| io::Error::other("starting again costs less"))? {
        match (before.remove(&path), seen.item) {
            (_, Some(item)) => drop(copy.known.insert(path, Known { item, stamp: Stamp::default() })),
            (Some(known), None) if known.stamp == seen.stamp => drop(copy.known.insert(path, known)),
            (_, None) => changed.push(path),
        }
    }
    // What a file held is not worth hashing. This stands for content that no tree has.
    let unknown =
        || Known { item: Item::File { handle: Handle([0; 32]), size: 0, mode: 0 }, stamp: Stamp::default() };
    copy.known.extend(changed.into_iter().map(|path| (path, unknown())));
    Ok(())
}

fn apply(copy: &mut Copy, line: &mut Line, changes: &Changes, is_stale: bool) -> io::Result<()> {
    let ignored = if is_stale { std::mem::take(&mut copy.ignored) } else { Vec::new() };
    if is_stale {
        (copy.is_set_up, copy.ignored_bytes) = (false, 0);
    }
    // Folders may be read-only. Each that is changed in is opened up, and gets its mode back at the end.
    let above_ignored =
        ignored.iter().filter_map(|place| place.parent()?.strip_prefix(&copy.root).ok()?.to_str());
    let opened =
        changes.keys().map(|path| path.parent().to_owned()).chain(above_ignored.map(|it| format!("/{it}")));
    let opened = BTreeSet::from_iter(opened);
    let is_folder =
        |copy: &Copy, path: &str| copy.known.get(path).is_some_and(|known| known.item.is_folder());
    opened
        .iter()
        .filter(|path| is_folder(copy, path))
        .try_for_each(|path| set_mode(&copy.place(path), 0o700))?;
    ignored.iter().try_for_each(|place| disk::remove(place))?;

    for (path, item) in changes.iter().rev() {
        let stays = item.as_ref().is_some_and(Item::is_folder) && is_folder(copy, path.as_str());
        if !stays && copy.known.remove(path).is_some() {
            disk::remove(&copy.place(path.as_str()))?;
        }
    }
    let mut files = BTreeMap::<(Handle, u64), Vec<(&FilePath, u32)>>::new();
    for (path, item) in changes.iter().filter_map(|(path, item)| Some((path, item.as_ref()?))) {
        let place = copy.place(path.as_str());
        match item {
            Item::File { handle, size, mode } => {
                files.entry((*handle, *size)).or_default().push((path, *mode));
                continue;
            }
            Item::Link { target } => symlink(&**target, &place).and_then(|()| copy.give(&place))?,
            Item::Folder { .. } if is_folder(copy, path.as_str()) => {}
            Item::Folder { .. } => copy.make_folder(&place, 0o700)?,
        }
        copy.known.insert(path.clone(), Known { item: item.clone(), stamp: Stamp::default() });
    }
    fetch(copy, line, files)?;
    for path in opened.iter().map(String::as_str).chain(changes.keys().map(FilePath::as_str)) {
        if let Some(Known { item: Item::Folder { mode }, .. }) = copy.known.get(path) {
            set_mode(&copy.place(path), mode | scan::OPEN_FOLDER)?;
        }
    }
    Ok(())
}

/// Asks for each content once, however many paths have it.
fn fetch(
    copy: &mut Copy,
    line: &mut Line,
    files: BTreeMap<(Handle, u64), Vec<(&FilePath, u32)>>,
) -> io::Result<()> {
    if !files.is_empty() {
        line.send(report::Kind::Need(Need::of(files.keys().map(|(handle, _)| handle))))?;
    }
    for ((handle, size), paths) in files {
        let mut first = None;
        for (path, mode) in paths {
            let (place, readable) = (copy.place(path.as_str()), mode | scan::OPEN_FILE);
            let stamp = match &first {
                Some(first) => copy.make_file(&place, readable, &mut File::open(first)?)?,
                None => {
                    let stamp = copy.make_file(&place, readable, &mut line.by_ref().take(size))?;
                    if scan::hash(&place)? != handle {
                        fs::remove_file(place)?;
                        return Err(io::Error::other(format!("the stored content of {path} is damaged")));
                    }
                    stamp
                }
            };
            first.get_or_insert(place);
            copy.known.insert(path.clone(), Known { item: Item::File { handle, size, mode }, stamp });
        }
    }
    Ok(())
}
