//! `write_file` and `edit_file`. They know what they change, so nothing is scanned.

use std::{fs, os::unix::fs::MetadataExt};

use longrun_core::{
    files::{Changes, FilePath, Handle, Item, SKILLS},
    invalid::quote,
    limits,
};
use longrun_engine::files::Amount;
use serde::Deserialize;

use super::{
    copy::{Known, Stamp},
    job::{Fault, Work},
    scan::OPEN_FILE,
};
use crate::wire::Outcome;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    path: String,
    content: String,
    old_text: String,
    new_text: String,
    replace_all: bool,
}

pub(super) fn write_file(work: &mut Work<'_>) -> Result<Outcome, Fault> {
    let Arguments { path, content, .. } = work.arguments()?;
    let path = work.copy.resolve(&path)?;
    let note = put(work, &path, content.as_bytes())?;
    Ok(Outcome::text(format!("Wrote {} bytes to {path}.{note}", content.len())))
}

pub(super) fn edit_file(work: &mut Work<'_>) -> Result<Outcome, Fault> {
    let Arguments { path: asked, mut old_text, mut new_text, replace_all, .. } = work.arguments()?;
    let (path, place, size) = work.regular_file(&asked)?;
    let refuse = |problem: &str| Fault::Refused(format!("{} was not changed: {problem}.", quote(&asked)));
    let too_large = || refuse(&format!("only files of up to {} bytes can be edited", limits::MESSAGE_BYTES));
    if size > limits::MESSAGE_BYTES as u64 {
        return Err(too_large());
    }
    let text = String::from_utf8(fs::read(place)?).map_err(|_| refuse("it is not text in UTF-8"))?;
    // The model reads lines without their carriage returns.
    let crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    if text.contains("\r\n") && text.contains(&crlf(&old_text)) {
        (old_text, new_text) = (crlf(&old_text), crlf(&new_text));
    }
    let count = match text.matches(&old_text).count() {
        0 => return Err(refuse("`old_text` is not in it; read the file, and copy the text exactly")),
        count @ 2.. if !replace_all => {
            return Err(refuse(&format!(
                "`old_text` is in it {count} times; give more of it, or set `replace_all`"
            )));
        }
        count if count.saturating_mul(new_text.len()) > limits::MESSAGE_BYTES => return Err(too_large()),
        count => count,
    };
    let note = put(work, &path, text.replace(&old_text, &new_text).as_bytes())?;
    Ok(Outcome::text(format!("Made {count} change{} in {path}.{note}", if count == 1 { "" } else { "s" })))
}

/// `path` is resolved. Returns what the model should know besides.
fn put(work: &mut Work<'_>, path: &str, content: &[u8]) -> Result<&'static str, Fault> {
    let refuse = |problem: &str| Fault::Refused(format!("Nothing was written: {problem}"));
    let path = path.parse::<FilePath>().map_err(|invalid| refuse(&format!("{}.", invalid.problem)))?;
    if work.job.read_only || path.is_in(SKILLS) {
        return Err(refuse(&format!("{} is read-only.", quote(path.as_str()))));
    }
    let (place, copy) = (work.copy.place(path.as_str()), &mut *work.copy);
    let mode = match fs::symlink_metadata(&place) {
        Ok(metadata) if !metadata.is_file() => {
            return Err(refuse(&format!("{} is no regular file.", quote(path.as_str()))));
        }
        Ok(metadata) => Some(metadata.mode() & 0o777 | OPEN_FILE),
        Err(_) => None,
    };
    let mut folders = Vec::from_iter(std::iter::successors(path.parent().parse::<FilePath>().ok(), |it| {
        it.parent().parse().ok()
    }));
    folders.reverse();
    let steps = folders.iter().map(|folder| (folder, true)).chain([(&path, false)]);
    let ignored =
        steps.clone().find(|(step, is_folder)| copy.ignores(step.as_str(), *is_folder)).map(|(step, _)| step);

    let file = Item::File {
        handle: Handle::of(content),
        size: content.len() as u64,
        mode: mode.unwrap_or(Item::FILE_MODE),
    };
    let kept =
        steps.take_while(|(step, _)| Some(*step) != ignored).filter_map(|(step, is_folder)| {
            match copy.known.get(step) {
                None if is_folder => Some((step.clone(), Some(Item::Folder { mode: Item::FOLDER_MODE }))),
                known if !is_folder && known.is_none_or(|known| known.item != file) => {
                    Some((step.clone(), Some(file.clone())))
                }
                _ => None,
            }
        });
    let (changes, before): (Changes, _) = (kept.collect(), copy.amount());
    let others = copy.known.iter().filter(|(path, _)| !path.is_in(SKILLS) && !changes.contains_key(*path));
    let after =
        Amount::of(others.map(|(_, known)| &known.item).chain(changes.values().flatten()).map(Item::size));
    work.jail.profile.check_quota(before, after).map_err(|why| refuse(&why))?;

    copy.revision = None;
    for folder in folders.iter().map(|folder| copy.place(folder.as_str())).filter(|place| !place.exists()) {
        copy.make_folder(&folder, Item::FOLDER_MODE)?;
    }
    // Never in place: another name may be a hard link to it.
    mode.map_or(Ok(()), |_| fs::remove_file(&place))?;
    let stamp = copy.make_file(&place, mode.unwrap_or(Item::FILE_MODE), &mut &*content)?;
    let made = changes.iter().filter_map(|(path, item)| Some((path.clone(), item.clone()?)));
    copy.known.extend(made.map(|(path, item)| (path, Known { item, stamp: Stamp::default() })));
    let note = match ignored.map(|step| copy.place(step.as_str())) {
        Some(top) => {
            copy.ignored.extend((!copy.ignored.contains(&top)).then_some(top));
            " That path is ignored, so the file may not last."
        }
        None => {
            copy.known.insert(path, Known { item: file, stamp });
            ""
        }
    };
    work.finish(changes);
    Ok(note)
}
