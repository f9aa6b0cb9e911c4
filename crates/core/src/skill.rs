//! Skills: one as it is stored, and how an agent names those that it has.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    str::FromStr,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    id::{SkillName, Version},
    invalid::{Invalid, quote},
    is_default, limits,
    prompt::Digest,
};

/// The file that makes a folder a skill.
pub const MAIN_FILE: &str = "SKILL.md";
/// In an agent's `skills`, every skill of its tenant.
pub const ALL: &str = "*";

/// For a run, the version that each [`SkillRef`] selected at its admission.
pub type SkillPins = BTreeMap<String, Version>;

/// All of a skill but the content of its files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skill {
    pub name: SkillName,
    pub description: String,
    /// Each is `Tool` or `Tool(pattern)`. `None` restricts nothing, and an empty list allows nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowed_tools: Option<Vec<String>>,
    /// What follows the front matter.
    pub body: String,
    /// By path, with [`MAIN_FILE`].
    pub files: Vec<SkillFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkillFile {
    pub path: String,
    pub digest: Digest,
    pub size: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_executable: bool,
}

/// A skill that is ready to be stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    pub skill: Skill,
    /// Of each of its files, in their order.
    pub contents: Vec<Bytes>,
}

/// `name` for the latest version, or `name@3`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SkillRef {
    pub name: SkillName,
    pub version: Option<Version>,
}

impl Skill {
    pub fn file(&self, path: &str) -> Option<&SkillFile> {
        self.files.iter().find(|file| file.path == path)
    }
}

impl Package {
    pub fn files(&self) -> impl Iterator<Item = (&SkillFile, &Bytes)> {
        self.skill.files.iter().zip(&self.contents)
    }
}

impl FromStr for SkillRef {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (name, version) = text.split_once('@').unwrap_or((text, "latest"));
        let version = match version.parse() {
            Ok(version) => Some(Version(version)),
            Err(_) if version == "latest" => None,
            Err(_) => {
                let problem = format!("{} is not a version; write `name` or `name@3`", quote(version));
                return Err(Invalid::new("skill", problem));
            }
        };
        Ok(Self { name: name.parse().map_err(|invalid: Invalid| invalid.at("skill"))?, version })
    }
}

impl fmt::Display for SkillRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)?;
        self.version.map_or(Ok(()), |version| write!(f, "@{version}"))
    }
}

/// Checks the `skills` of an agent file.
pub(crate) fn check_listed(entries: &[String]) -> Result<(), Invalid> {
    if entries.len() > limits::SKILLS {
        return Err(Invalid::new("skills", format!("lists more than {} skills", limits::SKILLS)));
    }
    let mut names = HashSet::new();
    for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| *entry != ALL) {
        let field = format!("skills[{index}]");
        if !names.insert(entry.parse::<SkillRef>().map_err(|invalid| invalid.at(&field))?.name) {
            return Err(Invalid::new(field, format!("{} is listed twice; keep one entry", quote(entry))));
        }
    }
    Ok(())
}

pub(crate) fn check_name(text: &str) -> Result<(), String> {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() && c.to_lowercase().eq([c]))
    };
    if text.chars().count() <= limits::NAME_BYTES && text.split('-').all(is_word) {
        return Ok(());
    }
    Err(format!(
        "{} is not a skill's name; use 1 to {} lower-case letters and digits, with `-` between words",
        quote(text),
        limits::NAME_BYTES
    ))
}
