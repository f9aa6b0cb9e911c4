//! `read_file`, `view_image` and `ls`.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, ErrorKind, Read},
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytesBuilder;
use longrun_core::invalid::quote;
use serde::Deserialize;

use super::{
    job::{Fault, Work},
    picture,
};
use crate::wire::{Outcome, outcome};

/// Of one answer.
pub(super) const TEXT_BYTES: usize = 48 << 10;
const LINES: f64 = 2000.0;
/// As for git, a file is text unless it has a NUL this early.
const SNIFFED_BYTES: u64 = 8000;
const LISTED: usize = 500;
/// In base64 this is the 5 MB that Anthropic takes.
const IMAGE_BYTES: u64 = 3_750_000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    path: String,
    offset: Option<f64>,
    limit: Option<f64>,
}

/// The lines of a text file, however it was saved, each cut to a length.
pub(super) struct Lines(Box<dyn BufRead>);

impl Work<'_> {
    /// The path and the place of a regular file. Opening any other kind could block.
    pub fn regular_file(&self, asked: &str) -> Result<(String, PathBuf, u64), Fault> {
        let path = self.copy.resolve(asked)?;
        let place = self.copy.place(&path);
        let problem = match fs::symlink_metadata(&place) {
            Ok(metadata) if metadata.is_file() => return Ok((path, place, metadata.len())),
            Ok(metadata) if metadata.is_dir() => "is a folder".to_owned(),
            Ok(_) => "is no regular file".to_owned(),
            Err(error) => return Err(unreachable(asked, &error)),
        };
        Err(format!("{} {problem}.", quote(asked)).into())
    }
}

impl Lines {
    /// `None` if it is not text.
    pub fn open(place: &Path) -> io::Result<Option<Self>> {
        let (mut rest, mut start) =
            (DecodeReaderBytesBuilder::new().strip_bom(true).build(File::open(place)?), Vec::new());
        rest.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start)?;
        Ok((!start.contains(&0)).then(|| Self(Box::new(BufReader::new(io::Cursor::new(start).chain(rest))))))
    }

    /// The next without its end, and whether it was longer than `most`.
    pub fn next(&mut self, most: usize) -> io::Result<Option<(String, bool)>> {
        let mut line = Vec::new();
        if self.0.by_ref().take(most as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        let is_cut = line.pop_if(|last| *last == b'\n').is_none() && self.0.skip_until(b'\n')? > 1;
        line.pop_if(|last| *last == b'\r');
        Ok(Some((String::from_utf8_lossy(&line).into_owned(), is_cut)))
    }
}

pub(super) fn read_file(work: &Work<'_>) -> Result<Outcome, Fault> {
    let Arguments { path, offset, limit } = work.arguments()?;
    let (_, place, size) = work.regular_file(&path)?;
    let binary =
        || format!("{} is not text; it has {}. For an image, use view_image.", quote(&path), ByteSize(size));
    let mut lines = Lines::open(&place)?.ok_or_else(binary)?;
    let (first, most) = (offset.unwrap_or(1.0) as usize, limit.unwrap_or(LINES) as usize);
    let (mut text, mut number) = (String::new(), 0);
    while let Some((line, is_cut)) = lines.next(TEXT_BYTES)? {
        number += 1;
        if number < first {
            work.check_time()?;
        } else if number - first >= most || (!text.is_empty() && text.len() + line.len() > TEXT_BYTES) {
            return Ok(Outcome::text(format!("{text}[More follows, from `offset` {number}.]")));
        } else {
            text += &line;
            text += if is_cut { "[… the rest of this line is left out]\n" } else { "\n" };
        }
    }
    Ok(Outcome::text(match number {
        0 => "[The file is empty.]".to_owned(),
        _ if text.is_empty() => format!("[The file has only {number} lines.]"),
        _ => text,
    }))
}

pub(super) fn view_image(work: &Work<'_>) -> Result<Outcome, Fault> {
    let Arguments { path: asked, .. } = work.arguments()?;
    let (path, place, size) = work.regular_file(&asked)?;
    let refuse = |problem: String| Err(format!("{} {problem}.", quote(&asked)).into());
    if size > IMAGE_BYTES {
        return refuse(format!("has {size} bytes, and the limit is {IMAGE_BYTES}; make a smaller copy"));
    }
    let content = fs::read(place)?;
    let (media_type, width, height) = match picture::check(&content) {
        Ok(found) => found,
        Err(problem) => return refuse(problem),
    };
    let text = format!("{path}, {width} by {height} pixels:");
    let (width, height, media_type) = (width.into(), height.into(), media_type.into());
    Ok(Outcome {
        image: Some(outcome::Image { path, media_type, content: content.into(), width, height }),
        ..Outcome::text(text)
    })
}

pub(super) fn ls(work: &Work<'_>) -> Result<Outcome, Fault> {
    let Arguments { path: asked, .. } = work.arguments()?;
    let entries = fs::read_dir(work.copy.place(&work.copy.resolve(&asked)?))
        .map_err(|error| unreachable(&asked, &error))?;
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    let mut text = String::new();
    for entry in entries.iter().take(LISTED) {
        let (name, metadata) = (shown(&entry.file_name().to_string_lossy()), entry.metadata()?);
        text += &match fs::read_link(entry.path()) {
            Ok(target) => format!("{name} -> {}\n", shown(&target.to_string_lossy())),
            Err(_) if metadata.is_dir() => format!("{name}/\n"),
            Err(_) => format!("{name} ({})\n", ByteSize(metadata.len())),
        };
    }
    Ok(Outcome::text(match entries.len() {
        0 => "[The folder is empty.]".to_owned(),
        1..=LISTED => text,
        count => format!("{text}[And {} more. Use glob to find some.]", count - LISTED),
    }))
}

/// A name that cannot pass for two lines of a list.
pub(super) fn shown(name: &str) -> String {
    if name.contains(char::is_control) { format!("{name:?}") } else { name.to_owned() }
}

pub(super) fn unreachable(asked: &str, error: &io::Error) -> Fault {
    match error.kind() {
        ErrorKind::NotFound => format!("{} does not exist.", quote(asked)).into(),
        kind => format!("{} cannot be read: {kind}.", quote(asked)).into(),
    }
}
