//! `glob` and `grep`. Both follow no link, and pass over `.git` and what is ignored unless they start inside it.

use std::{fs, path::Path};

use globset::{GlobBuilder, GlobMatcher};
use longrun_core::{invalid::quote, message::excerpt};
use regex::RegexBuilder;
use serde::Deserialize;
use walkdir::{DirEntry, WalkDir};

use super::{
    job::{Fault, Work},
    read::{Lines, TEXT_BYTES, shown, unreachable},
};
use crate::wire::Outcome;

const PATHS: usize = 500;
const MATCHES: usize = 200;
/// How much of a line is searched, and how much of it is shown.
const LINE_BYTES: usize = 1 << 20;
const LINE_CHARACTERS: usize = 300;
const PATTERN_BYTES: usize = 4096;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    pattern: String,
    path: String,
    glob: String,
    ignore_case: bool,
}

pub(super) fn glob(work: &Work<'_>) -> Result<Outcome, Fault> {
    let Arguments { pattern, path, .. } = work.arguments()?;
    let start = start(work, if pattern.starts_with('/') { "/" } else { &path })?;
    let (matcher, mut found) =
        (compile(pattern.trim_start_matches("./").trim_start_matches('/'))?, Vec::new());
    for (path, entry) in walk(work, &start) {
        work.check_time()?;
        if !entry.file_type().is_dir() && matcher.is_match(relative(&path, &start)) {
            found.push(shown(&path));
        }
        if found.len() > PATHS {
            break;
        }
    }
    Ok(list(found, PATHS, "No file matches."))
}

pub(super) fn grep(work: &Work<'_>) -> Result<Outcome, Fault> {
    let Arguments { pattern, path, glob, ignore_case } = work.arguments()?;
    let regex = RegexBuilder::new(bounded(&pattern)?).case_insensitive(ignore_case).build();
    let regex = regex.map_err(|error| format!("The pattern is invalid: {error}"))?;
    let only =
        (!glob.is_empty()).then(|| compile(&if glob.contains('/') { glob } else { format!("**/{glob}") }));
    let (only, start, mut found) = (only.transpose()?, start(work, &path)?, Vec::new());
    for (path, entry) in walk(work, &start).filter(|(_, entry)| entry.file_type().is_file()) {
        work.check_time()?;
        let is_wanted =
            path == start || only.as_ref().is_none_or(|only| only.is_match(relative(&path, &start)));
        let Some(Ok(Some(mut lines))) = is_wanted.then(|| Lines::open(entry.path())) else { continue };
        for number in 1_u64.. {
            let Some((line, _)) = lines.next(LINE_BYTES)? else { break };
            if let Some(first) = regex.find(&line) {
                let from = line.floor_char_boundary(first.start().saturating_sub(LINE_CHARACTERS / 2));
                let (lead, text) = (if from > 0 { "…" } else { "" }, excerpt(&line[from..], LINE_CHARACTERS));
                found.push(format!("{}:{number}:{lead}{text}", shown(&path)));
            }
            if found.len() > MATCHES {
                return Ok(list(found, MATCHES, ""));
            }
            work.check_time()?;
        }
    }
    Ok(list(found, MATCHES, "No line matches."))
}

fn start(work: &Work<'_>, asked: &str) -> Result<String, Fault> {
    let path = work.copy.resolve(asked)?;
    fs::symlink_metadata(work.copy.place(&path)).map(|_| path).map_err(|error| unreachable(asked, &error))
}

fn walk<'a>(work: &'a Work<'_>, start: &str) -> impl Iterator<Item = (String, DirEntry)> + use<'a> {
    let copy = &*work.copy;
    let path = move |entry: &DirEntry| {
        format!("/{}", entry.path().strip_prefix(&copy.root).unwrap_or(Path::new("")).display())
    };
    let is_inside_ignored = start.rfind('/') > Some(0) && !copy.known.contains_key(start);
    let is_searched = move |entry: &DirEntry| {
        entry.depth() == 0
            || (entry.file_name() != ".git"
                && (is_inside_ignored || !copy.ignores(&path(entry), entry.file_type().is_dir())))
    };
    let entries = WalkDir::new(copy.place(start)).follow_root_links(false).sort_by_file_name().into_iter();
    entries.filter_entry(is_searched).flatten().map(move |entry| (path(&entry), entry))
}

fn relative<'a>(path: &'a str, start: &str) -> &'a str {
    path.strip_prefix(start).unwrap_or(path).trim_start_matches('/')
}

fn compile(pattern: &str) -> Result<GlobMatcher, String> {
    // Braces nest in the regular expression that is made of them, which has a limit on depth.
    if pattern.matches('{').count() > 32 {
        return Err("The pattern has too many braces.".into());
    }
    let glob = GlobBuilder::new(bounded(pattern)?).literal_separator(true).build();
    glob.map(|glob| glob.compile_matcher())
        .map_err(|error| format!("{} is no pattern: {}.", quote(pattern), error.kind()))
}

fn bounded(pattern: &str) -> Result<&str, String> {
    if pattern.len() > PATTERN_BYTES {
        Err(format!("A pattern has at most {PATTERN_BYTES} bytes."))
    } else {
        Ok(pattern)
    }
}

fn list(lines: Vec<String>, most: usize, none: &str) -> Outcome {
    let mut text = String::new();
    for (index, line) in lines.iter().enumerate() {
        if index == most || text.len() + line.len() > TEXT_BYTES {
            return Outcome::text(text + "[There are more. Narrow the search.]");
        }
        text = text + line + "\n";
    }
    Outcome::text(if lines.is_empty() { format!("[{none}]") } else { text })
}
