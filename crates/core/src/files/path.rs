use std::{borrow::Borrow, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    invalid::{Invalid, quote},
    limits,
};

pub const WORKSPACE: &str = "/workspace";
pub const UPLOADS: &str = "/uploads";
pub const OUTPUTS: &str = "/outputs";
/// What a thread keeps. These are always there, and are no items themselves.
pub const ROOTS: [&str; 3] = [OUTPUTS, UPLOADS, WORKSPACE];
/// Only in a sandbox, which cannot change it.
pub const SKILLS: &str = "/skills";

/// An absolute path below one of the roots, with no `.`, `..` or empty part.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct FilePath(Arc<str>);

impl FilePath {
    /// Where an upload of this name goes. A name is never a path, and never changes how a terminal shows it.
    pub fn upload(name: &str) -> Result<Self, Invalid> {
        let is_odd = |c: char| {
            c.is_control() || matches!(c, '/' | '\\' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        };
        if name.contains(is_odd) || !is_part(name) {
            let problem = format!(
                "{} is not a file's name, which has 1 to {} bytes, and no slash or control character",
                quote(name),
                limits::FILE_NAME_BYTES
            );
            return Err(Invalid::new("name", problem));
        }
        Ok(Self(format!("{UPLOADS}/{name}").into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A root, or another path.
    pub fn parent(&self) -> &str {
        self.0.rsplit_once('/').unwrap_or_default().0
    }

    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').unwrap_or_default().1
    }

    pub fn is_in(&self, folder: &str) -> bool {
        self.0.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
    }

    /// Whether it lies directly in a root.
    pub fn is_topmost(&self) -> bool {
        self.parent().rfind('/') == Some(0)
    }
}

fn is_part(part: &str) -> bool {
    !matches!(part, "" | "." | "..") && part.len() <= limits::FILE_NAME_BYTES && !part.contains('\0')
}

impl FromStr for FilePath {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        limits::check_bytes("path", text.len(), limits::PATH_BYTES)?;
        let rest = ROOTS.iter().chain([&SKILLS]).find_map(|root| text.strip_prefix(root)?.strip_prefix('/'));
        let problem = match rest {
            Some(rest) if rest.split('/').all(is_part) => return Ok(Self(text.into())),
            Some(_) => "has a part that is empty, `.`, `..` or too long",
            None => "is not in /workspace, /uploads or /outputs",
        };
        Err(Invalid::new("path", format!("{} {problem}", quote(text))))
    }
}

impl TryFrom<String> for FilePath {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl Borrow<str> for FilePath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
