//! The messages sent before, kept in a file with one JSON string a line. A chat works without that file.

use std::{
    env,
    fs::{self, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use serde_json::Value;

const ENTRIES: usize = 1000;
const ENTRY_BYTES: usize = 16 * 1024;

pub struct History {
    file: Option<PathBuf>,
    entries: Vec<String>,
    /// The entry that is shown, and what had been typed before any was.
    browsing: Option<(usize, String)>,
}

impl History {
    pub fn load() -> Self {
        let folder = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let state = folder("XDG_STATE_HOME").or_else(|| Some(folder("HOME")?.join(".local/state")));
        let file = state.map(|state| state.join("longrun/history"));
        let bytes = file.as_ref().and_then(|file| fs::read(file).ok()).unwrap_or_default();
        let mut entries: Vec<String> =
            bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect();
        if let Some(file) = file.as_ref().filter(|_| entries.len() > 2 * ENTRIES) {
            entries.drain(..entries.len() - ENTRIES);
            let _ = fs::write(file, entries.iter().map(|entry| line(entry)).collect::<String>());
        }
        Self { file, entries, browsing: None }
    }

    /// As in a shell, what starts with a space is not kept.
    pub fn add(&mut self, entry: &str) {
        let is_repeat = self.entries.last().is_some_and(|last| last == entry);
        if is_repeat || entry.starts_with(' ') || entry.len() > ENTRY_BYTES {
            return;
        }
        self.entries.push(entry.to_owned());
        if let Some(file) = &self.file {
            let _ = append(file, entry);
        }
    }

    pub fn shows(&self, text: &str) -> bool {
        self.browsing.as_ref().and_then(|(at, _)| self.entries.get(*at)).is_some_and(|entry| entry == text)
    }

    pub fn rewind(&mut self) {
        self.browsing = None;
    }

    pub fn older(&mut self, typed: &str) -> Option<String> {
        self.back(typed, |_, _| true)
    }

    /// The next older entry that contains what was typed.
    pub fn search(&mut self, typed: &str) -> Option<String> {
        if !self.shows(typed) {
            self.rewind();
        }
        self.back(typed, |entry, wanted| entry.to_lowercase().contains(&wanted.to_lowercase()))
    }

    pub fn newer(&mut self) -> Option<String> {
        let (at, draft) = self.browsing.take()?;
        let Some(entry) = self.entries.get(at + 1) else { return Some(draft) };
        self.browsing = Some((at + 1, draft));
        Some(entry.clone())
    }

    fn back(&mut self, typed: &str, fits: fn(&str, &str) -> bool) -> Option<String> {
        let (from, draft) = self.browsing.clone().unwrap_or_else(|| (self.entries.len(), typed.to_owned()));
        let at = self.entries.get(..from)?.iter().rposition(|entry| fits(entry, &draft))?;
        self.browsing = Some((at, draft));
        self.entries.get(at).cloned()
    }
}

fn line(entry: &str) -> String {
    format!("{}\n", Value::from(entry))
}

/// In one write, so that several chats can share the file.
fn append(file: &Path, entry: &str) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    OpenOptions::new().append(true).create(true).mode(0o600).open(file)?.write_all(line(entry).as_bytes())
}
