//! Makes one skill of its files, the same whichever system they came from.

use std::{collections::BTreeMap, io::Read};

use bytes::Bytes;
use longrun_core::{
    invalid::Invalid,
    limits,
    prompt::Digest,
    skill::{MAIN_FILE, Package, Skill, SkillFile},
    text,
};

use crate::{File, front_matter, paths};

pub struct Packer {
    /// Its folder in the input.
    pub root: String,
    pub bytes: usize,
    /// For a skill whose front matter has none.
    name: String,
    files: BTreeMap<String, (bool, Bytes)>,
}

impl Packer {
    /// `input` is what the whole input is called, which stands for the folder at its top.
    pub fn new(root: &str, input: &str) -> Self {
        let name = if root.is_empty() { input } else { paths::split(root).1 };
        Self { root: root.to_owned(), bytes: 0, name: name.to_owned(), files: BTreeMap::new() }
    }

    pub fn blame(&self, path: &str, problem: impl Into<String>) -> Invalid {
        Invalid::new(paths::join(&self.root, path), problem)
    }

    /// Adds a file, of which it reads no more than the skill has room for.
    pub fn read(&mut self, path: &str, is_executable: bool, source: impl Read) -> Result<(), Invalid> {
        let (mut content, room) = (Vec::new(), limits::SKILL_BYTES.saturating_sub(self.bytes));
        let read = source.take(room as u64 + 1).read_to_end(&mut content);
        read.map_err(|error| self.blame(path, format!("cannot be read: {error}")))?;
        self.add(File { path: path.to_owned(), is_executable, content: content.into() })
    }

    pub fn add(&mut self, File { path, is_executable, content }: File) -> Result<(), Invalid> {
        self.bytes += content.len();
        if self.bytes > limits::SKILL_BYTES {
            let problem = format!("takes the skill over its limit of {} bytes", limits::SKILL_BYTES);
            return Err(self.blame(&path, problem));
        }
        if self.files.len() >= limits::SKILL_FILES {
            let problem = format!("takes the skill over its limit of {} files", limits::SKILL_FILES);
            return Err(self.blame(&path, problem));
        }
        let tidied = if paths::is_main(&path) { MAIN_FILE.to_owned() } else { paths::tidy(&path)? };
        let file = script(&path, &content).map_or((is_executable, content), |script| (true, script));
        match self.files.insert(tidied, file) {
            Some(_) => Err(self.blame(&path, "is there twice; keep one")),
            None => Ok(()),
        }
    }

    pub fn finish(mut self) -> Result<Package, Invalid> {
        let is_file = |folder: &&str| self.files.contains_key(*folder);
        if let Some(both) = self.files.keys().find_map(|path| paths::folders(path).find(is_file)) {
            return Err(self.blame(both, "is both a file and a folder; keep one"));
        }
        let (_, main) = self.files.remove(MAIN_FILE).unwrap_or_default();
        let refuse = |problem| self.blame(MAIN_FILE, problem);
        let text = text::decode(&main)
            .map_err(|line| refuse(format!("line {line} is not UTF-8 or UTF-16 text; save it as UTF-8")))?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        limits::check_bytes("", text.len(), limits::SKILL_TEXT_BYTES)
            .map_err(|large| refuse(format!("{}; move details to other files", large.problem)))?;
        let skill = front_matter::read(&text, &self.name).map_err(refuse)?;
        self.files.insert(MAIN_FILE.into(), (false, text.into()));

        let describe = |(path, (is_executable, content)): (String, (bool, Bytes))| {
            (SkillFile { path, digest: Digest::of(&content), size: content.len(), is_executable }, content)
        };
        let (files, contents) = self.files.into_iter().map(describe).unzip();
        Ok(Package { skill: Skill { files, ..skill }, contents })
    }
}

/// A script as a shell can start it. Windows keeps no executable bit, and its line ends break `#!`.
fn script(path: &str, content: &Bytes) -> Option<Bytes> {
    let text = str::from_utf8(content).ok()?.trim_start_matches('\u{feff}');
    if !text.starts_with("#!") && !path.ends_with(".sh") {
        return None;
    }
    let is_from_windows = text.split('\n').next()?.ends_with('\r');
    Some(if is_from_windows { text.replace("\r\n", "\n") } else { text.to_owned() }.into())
}
