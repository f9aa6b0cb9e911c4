//! Reads skills in the Agent Skills format from a folder, a zip file or a list of files.
//!
//! Internal: this crate has no stable API.
//!
//! - A package holds only regular files, each once, at a path that stays in its folder.
//! - Reading a package's own files gives the same package, so a client may check before it sends.
//! - No size that the input declares is trusted: each read stops at the limit.
//!
//! The `field` of an error is the path of the file at fault, and empty if it is the whole input.

mod archive;
mod folder;
mod front_matter;
mod package;
mod paths;

use std::collections::HashMap;

use bytes::Bytes;
use longrun_core::{invalid::Invalid, limits, skill::Package};

use self::package::Packer;
pub use self::{archive::from_zip, folder::from_path};

pub struct File {
    pub path: String,
    pub is_executable: bool,
    pub content: Bytes,
}

/// The skills among some files, wherever in their tree they lie.
pub fn from_files(files: Vec<File>) -> Result<Vec<Package>, Invalid> {
    let mut found = Found::default();
    for (root, members) in paths::group(files.into_iter().map(|file| (file.path.clone(), file)))? {
        let mut packer = Packer::new(&root, "");
        for (path, file) in members {
            packer.add(File { path, ..file })?;
        }
        found.add(packer)?;
    }
    found.finish()
}

/// The skills of one input.
#[derive(Default)]
struct Found {
    packages: Vec<Package>,
    roots: HashMap<String, String>,
    bytes: usize,
}

impl Found {
    fn add(&mut self, packer: Packer) -> Result<(), Invalid> {
        let root = packer.root.clone();
        self.bytes += packer.bytes;
        if self.bytes > limits::SKILLS_BYTES || self.packages.len() >= limits::SKILLS {
            let (count, bytes) = (limits::SKILLS, limits::SKILLS_BYTES);
            return Err(whole(format!("holds over {count} skills or {bytes} bytes; apply them in parts")));
        }
        let package = packer.finish()?;
        let name = &package.skill.name;
        if let Some(other) = self.roots.insert(name.to_string(), root.clone()) {
            return Err(Invalid::new(root, format!("is the skill `{name}`, and so is {other}; keep one")));
        }
        self.packages.push(package);
        Ok(())
    }

    fn finish(self) -> Result<Vec<Package>, Invalid> {
        if self.packages.is_empty() {
            return Err(whole("holds no SKILL.md; a skill is a folder with that file in it"));
        }
        Ok(self.packages)
    }
}

fn whole(problem: impl Into<String>) -> Invalid {
    Invalid::new("", problem)
}

fn too_many_entries() -> Invalid {
    whole(format!("has more than {} entries; give only the skills' own folders", limits::SKILLS_ENTRIES))
}
