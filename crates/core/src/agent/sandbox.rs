//! The `sandbox` of an agent file.

use serde::{Deserialize, Serialize};

use super::{Approval, ToolEntry};
use crate::{
    invalid::Invalid,
    is_default, limits,
    shorthand::{Shorthand, with_shorthand},
};

const WRITING: [&str; 2] = ["write_file", "edit_file"];
const SHELL: &str = "bash";

/// A preset's name alone, or a map.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct Sandbox {
    /// Without one, the agent has only the tools that it lists.
    #[serde(skip_serializing_if = "is_default")]
    pub preset: Option<Preset>,
    /// One of the operator's.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Option<String>,
    /// Lines of a `.gitignore` for `/workspace`, after the usual ones.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore: Vec<String>,
    /// A command that rebuilds what is ignored.
    #[serde(skip_serializing_if = "is_default")]
    pub setup: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    #[serde(alias = "read-only")]
    ReadOnly,
    #[serde(alias = "workspace-write")]
    WorkspaceWrite,
    #[serde(alias = "ask-first")]
    AskFirst,
}

impl Sandbox {
    pub const DEFAULT_PROFILE: &str = "default";
    pub const TOOLS: [&str; 9] =
        [SHELL, "write_file", "edit_file", "read_file", "ls", "glob", "grep", "view_image", "present_files"];

    /// Whether an entry means one of [`Self::TOOLS`].
    pub fn provides(entry: &ToolEntry) -> bool {
        entry.client.is_none() && Self::TOOLS.contains(&entry.name.as_str())
    }

    pub fn profile(&self) -> &str {
        self.profile.as_deref().unwrap_or(Self::DEFAULT_PROFILE)
    }

    pub fn is_read_only(&self) -> bool {
        self.preset == Some(Preset::ReadOnly)
    }

    /// The listed tools under the preset's policy, and with `adds` also the rest of its tools.
    pub(super) fn equip(&self, listed: &[ToolEntry], adds: bool) -> Vec<ToolEntry> {
        let is_added = |name: &&str| {
            adds && self.preset.is_some()
                && !(self.is_read_only() && WRITING.contains(name))
                && listed.iter().all(|entry| entry.name != *name)
        };
        let added = Self::TOOLS
            .into_iter()
            .filter(is_added)
            .map(|name| ToolEntry { name: name.into(), ..<_>::default() });
        let mut tools: Vec<_> = listed.iter().cloned().chain(added).collect();
        for entry in tools.iter_mut().filter(|_| self.preset == Some(Preset::AskFirst)) {
            if Self::provides(entry) && (entry.name == SHELL || WRITING.contains(&entry.name.as_str())) {
                entry.approval.get_or_insert(Approval::Required);
            }
        }
        tools
    }

    pub(super) fn check(&self, listed: &[ToolEntry]) -> Result<(), Invalid> {
        limits::check_bytes("sandbox.setup", self.setup.len(), limits::COMMAND_BYTES)?;
        limits::check_bytes("sandbox.ignore", self.ignore.concat().len(), limits::IGNORE_BYTES)?;
        let mut rules = ignore::gitignore::GitignoreBuilder::new("/");
        for (index, line) in self.ignore.iter().enumerate() {
            let refuse =
                |error: ignore::Error| Invalid::new(format!("sandbox.ignore[{index}]"), error.to_string());
            rules.add_line(None, line).map_err(refuse)?;
        }
        let writer = listed.iter().position(|it| Self::provides(it) && WRITING.contains(&it.name.as_str()));
        match writer {
            _ if !self.is_read_only() => Ok(()),
            Some(index) => Err(Invalid::new(
                format!("tools[{index}]"),
                "writes, and the preset is read_only; remove one",
            )),
            None if self.setup.is_empty() => Ok(()),
            None => Err(Invalid::new("sandbox.setup", "could write nothing, as the preset is read_only")),
        }
    }
}

impl Shorthand for Sandbox {
    const EXPECTING: &str = "read_only, workspace_write, ask_first, or a map with `preset`";

    fn from_text<E: serde::de::Error>(text: &str) -> Result<Self, E> {
        let preset = Preset::deserialize(serde::de::value::StrDeserializer::new(text))?;
        Ok(Self { preset: Some(preset), ..Self::default() })
    }
}

with_shorthand!(Sandbox);
