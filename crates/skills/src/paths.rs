//! Paths as archivers write them, and which skill each belongs to.

use std::collections::{BTreeMap, BTreeSet};

use longrun_core::{
    invalid::{Invalid, quote},
    limits,
    skill::MAIN_FILE,
};

/// What systems and tools leave in a folder, and what holds its owner's secrets.
const CLUTTER: [&str; 13] = [
    "__MACOSX",
    ".DS_Store",
    "Icon\r",
    "Thumbs.db",
    "desktop.ini",
    ".git",
    ".hg",
    ".svn",
    "__pycache__",
    "node_modules",
    ".venv",
    "venv",
    ".env",
];
/// Those of the names `.env.*` that hold no secrets.
const SAMPLES: [&str; 3] = [".env.example", ".env.sample", ".env.template"];

pub fn is_clutter(name: &str) -> bool {
    let is_among = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(name));
    let is_env = name.get(..5).is_some_and(|start| start.eq_ignore_ascii_case(".env."));
    name.starts_with("._") || is_among(&CLUTTER) || (is_env && !is_among(&SAMPLES))
}

/// Whether it is clutter, or lies in some.
pub fn has_clutter(path: &str) -> bool {
    path.split(['/', '\\']).any(is_clutter)
}

pub fn is_main(name: &str) -> bool {
    name.eq_ignore_ascii_case(MAIN_FILE)
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}

/// A path's folder and its last part.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The folders that a path lies in, from the top, which is empty.
pub fn folders(path: &str) -> impl Iterator<Item = &str> {
    [""].into_iter().chain(path.match_indices('/').map(|(end, _)| &path[..end]))
}

pub fn is_absolute(path: &str) -> bool {
    matches!(path.as_bytes(), [b'/' | b'\\', ..] | [b'a'..=b'z' | b'A'..=b'Z', b':', b'/' | b'\\', ..])
}

/// With one `/` between its parts.
pub fn tidy(path: &str) -> Result<String, Invalid> {
    let refuse = |problem: &str| crate::whole(format!("has the path {}, which {problem}", quote(path)));
    if path.len() > limits::SKILL_PATH_BYTES {
        return Err(refuse(&format!("is over the limit of {} bytes", limits::SKILL_PATH_BYTES)));
    }
    let parts: Vec<_> = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    if is_absolute(path) || parts.contains(&"..") {
        return Err(refuse("leaves its folder"));
    }
    if parts.is_empty() || path.contains(char::is_control) || parts.iter().any(|part| part.len() > 255) {
        return Err(refuse("is not a file's name"));
    }
    Ok(parts.join("/"))
}

/// By the folder of each skill, its entries by their paths in it.
pub type Groups<T> = BTreeMap<String, BTreeMap<String, T>>;

/// A `SKILL.md` inside a skill is one of its files. What lies in no skill is left out.
pub fn group<T>(entries: impl Iterator<Item = (String, T)>) -> Result<Groups<T>, Invalid> {
    let mut all = BTreeMap::new();
    for (count, (path, entry)) in entries.filter(|(path, _)| !has_clutter(path)).enumerate() {
        if count >= limits::SKILLS_ENTRIES {
            return Err(crate::too_many_entries());
        }
        let path = tidy(&path)?;
        if all.insert(path.clone(), entry).is_some() {
            return Err(Invalid::new(path, "is there twice; keep one"));
        }
    }
    let mains = all.keys().map(|path| split(path)).filter(|(_, name)| is_main(name));
    let roots: BTreeSet<_> = mains.map(|(folder, _)| folder.to_owned()).collect();
    let mut groups = Groups::new();
    for (path, entry) in all {
        if let Some(root) = folders(&path).find(|folder| roots.contains(*folder)) {
            let within = path[root.len()..].trim_start_matches('/');
            groups.entry(root.to_owned()).or_default().insert(within.to_owned(), entry);
        }
    }
    Ok(groups)
}
