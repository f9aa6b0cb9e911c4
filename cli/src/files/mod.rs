//! Reads the files that people write, as YAML or JSON, and points at what is wrong in them.

mod agent;
mod explain;
mod locate;
mod schedule;
mod skill;
mod text;
mod tidy;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use longrun_core::{invalid::Invalid, limits};
use serde::de::DeserializeOwned;

pub use self::{agent::AgentFile, skill::SkillFolder};
pub(crate) use self::{explain::choose_from, schedule::ScheduleFile, text::decode};

/// A mistake in a file: where it is, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct FileError {
    /// The file, as it was named.
    pub path: PathBuf,
    /// Counted from 1.
    pub line: Option<usize>,
    /// A path such as `tools[2].bind.customer`. Empty when no one key is at fault.
    pub key: String,
    /// What is wrong, and the remedy.
    pub problem: String,
}

impl FileError {
    pub(crate) fn new(path: &Path, line: Option<usize>, problem: impl Into<String>) -> Self {
        Self { path: path.to_owned(), line, key: String::new(), problem: problem.into() }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if !self.key.is_empty() {
            write!(f, ": {}", self.key)?;
        }
        write!(f, ": {}", self.problem)
    }
}

/// A file's text, kept so that a later check can name a line. No error quotes it: it may hold secrets.
#[derive(Clone)]
pub(crate) struct Document {
    path: PathBuf,
    text: String,
}

impl Document {
    pub fn new(path: impl Into<PathBuf>, text: &str) -> Self {
        Self { path: path.into(), text: tidy::tidy(text.trim_start_matches('\u{feff}')) }
    }

    pub fn read(path: &Path) -> Result<Self, FileError> {
        Ok(Self::new(path, &text::read(path)?))
    }

    /// `None` when the file holds nothing but comments.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<Option<T>, FileError> {
        let options = serde_saphyr::options! {
            strict_booleans: true,
            null_as_string: true,
            leading_zero_numbers_as_strings: true,
            with_snippet: false,
            emit_comments: false,
            budget: serde_saphyr::budget! { max_depth: limits::DOCUMENT_DEPTH },
        };
        if self.text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#')) {
            return Ok(None);
        }
        let mut track = serde_path_to_error::Track::new();
        let parsed = serde_saphyr::with_deserializer_from_str_with_options(&self.text, options, |yaml| {
            serde::Deserialize::deserialize(serde_path_to_error::Deserializer::new(yaml, &mut track))
        });
        parsed.map_err(|error| {
            let key = track.path().to_string();
            explain::explain(self, key.trim_end_matches('?').trim_matches('.'), &error)
        })
    }

    /// How much of a key's path is written here.
    pub fn holds(&self, key: &str) -> usize {
        locate::line_of(&self.text, key).1
    }

    /// Points at the key that a check refused.
    pub fn blame(&self, Invalid { field, problem }: Invalid) -> FileError {
        let (line, _) = locate::line_of(&self.text, &field);
        FileError { path: self.path.clone(), line: Some(line), key: field, problem }
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

/// A time as people write it, in a file or a flag.
pub(crate) fn time(text: &str) -> Result<jiff::Timestamp, String> {
    text.trim().parse().map_err(|_| "write a time with its offset, such as 2030-01-31T09:00:00+01:00".into())
}

pub(crate) fn timestamp(time: jiff::Timestamp) -> longrun_proto::well_known::Timestamp {
    longrun_proto::well_known::Timestamp { seconds: time.as_second(), nanos: time.subsec_nanosecond().max(0) }
}
