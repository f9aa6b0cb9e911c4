//! Skills in a zip file. Nothing is written to a disk, and only what belongs to a skill is inflated.

use std::{
    collections::BTreeMap,
    io::{Cursor, Read},
};

use longrun_core::{invalid::Invalid, limits, skill::Package};
use zip::{CompressionMethod, ZipArchive, result::ZipError};

use crate::{Found, package::Packer, paths, whole};

/// Links that lead to links.
const HOPS: usize = 8;

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;
type Members = BTreeMap<String, Entry>;

#[derive(Clone, Copy)]
struct Entry {
    index: usize,
    is_link: bool,
    is_executable: bool,
}

/// `file_name` names a skill at its top that does not name itself.
pub fn from_zip(bytes: &[u8], file_name: &str) -> Result<Vec<Package>, Invalid> {
    let unreadable = |error: ZipError| whole(format!("is not a zip file that can be read ({error})"));
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(unreadable)?;
    if archive.has_duplicate_names() {
        return Err(whole("has a path twice; make the zip file anew"));
    }
    let (mut entries, mut count) = (Vec::new(), 0);
    // Clutter is not counted. It is bounded by the size of the input, which lists each entry.
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(unreadable)?;
        // Most archivers write UTF-8, and not all of them say so.
        let path = match str::from_utf8(entry.name_raw()) {
            Ok(path) => path.to_owned(),
            Err(_) => entry.name().map_err(unreadable)?.into_owned(),
        };
        if entry.encrypted() {
            return Err(whole("is protected by a password; make it without one"));
        }
        if paths::has_clutter(&path) {
            continue;
        }
        count += 1;
        if count > limits::SKILLS_ENTRIES {
            return Err(crate::too_many_entries());
        }
        if !path.ends_with(['/', '\\']) && !entry.is_dir() {
            let is_executable = entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0);
            entries.push((path, Entry { index, is_link: entry.is_symlink(), is_executable }));
        }
    }
    let (mut found, name) = (Found::default(), file_name.rsplit_once('.').map_or(file_name, |it| it.0));
    for (root, members) in paths::group(entries.into_iter())? {
        let mut packer = Packer::new(&root, name);
        for path in members.keys() {
            let sources = sources(&mut archive, &members, path).map_err(|why| packer.blame(path, why))?;
            for (path, entry) in sources {
                let file = open(&mut archive, &entry).map_err(|why| packer.blame(&path, why))?;
                packer.read(&path, entry.is_executable, file)?;
            }
        }
        found.add(packer)?;
    }
    found.finish()
}

/// The files that a member stands for, each with the path that it gets: itself, or what its link leads to.
fn sources(archive: &mut Archive<'_>, members: &Members, path: &str) -> Result<Vec<(String, Entry)>, String> {
    let mut at = path.to_owned();
    for _ in 0..=HOPS {
        match members.get(&at) {
            Some(entry) if entry.is_link => at = target(archive, &at, entry)?,
            Some(entry) => return Ok(vec![(path.to_owned(), *entry)]),
            None if paths::folders(path).any(|folder| folder == at) => break,
            None => {
                let start = format!("{at}/");
                let below = members.range(start.clone()..).map_while(|(inner, entry)| {
                    Some((paths::join(path, inner.strip_prefix(&start)?), *entry))
                });
                return match below.collect::<Vec<_>>() {
                    below if below.is_empty() => Err("is a link to nothing; remove it".into()),
                    below if below.iter().any(|(_, entry)| entry.is_link) => {
                        Err("is a link to a folder with links; put a copy in its place".into())
                    }
                    below => Ok(below),
                };
            }
        }
    }
    Err("is a link that leads in a circle; remove it".into())
}

fn target(archive: &mut Archive<'_>, link: &str, entry: &Entry) -> Result<String, String> {
    const LEAVES: &str = "is a link that leaves the skill's folder; put a copy in its place";
    let mut written = String::new();
    let file = open(archive, entry)?;
    let read = file.take(limits::SKILL_PATH_BYTES as u64).read_to_string(&mut written);
    read.map_err(|error| format!("cannot be read: {error}"))?;
    if paths::is_absolute(&written) {
        return Err(LEAVES.into());
    }
    let mut parts = Vec::new();
    for part in paths::split(link).0.split('/').chain(written.split(['/', '\\'])) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop().ok_or(LEAVES)?),
            part => parts.push(part),
        }
    }
    Ok(parts.join("/"))
}

fn open<'a, 'z>(archive: &'a mut Archive<'z>, entry: &Entry) -> Result<impl Read + use<'a, 'z>, String> {
    let file = archive.by_index(entry.index).map_err(|error| format!("cannot be read: {error}"))?;
    match file.compression() {
        CompressionMethod::Stored | CompressionMethod::Deflated => Ok(file),
        _ => Err("is compressed by a method that is not supported; zip it again with deflate".into()),
    }
}
