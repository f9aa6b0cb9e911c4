//! Skills on a disk.

use std::{
    ffi::OsStr,
    fs,
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use longrun_core::{
    invalid::Invalid,
    limits,
    skill::{MAIN_FILE, Package},
};

use crate::{Found, from_zip, package::Packer, paths, whole};

/// Reads a skill's folder, a folder with skills anywhere in it, a zip file, or a skill that is one Markdown file.
pub fn from_path(path: &Path) -> Result<Vec<Package>, Invalid> {
    let real = path.canonicalize().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => whole("there is no such file or folder; check the path"),
        _ => unreadable("", &error),
    })?;
    let name = real.file_name().map(OsStr::to_string_lossy).unwrap_or_default();
    let mut walk = Walk::default();
    if real.is_dir() {
        walk.search(&real, "", &name)?;
        return walk.found.finish();
    }
    let mut bytes = Vec::new();
    fs::File::open(&real)
        .and_then(|file| file.take(limits::SKILLS_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable("", &error))?;
    if bytes.len() > limits::SKILLS_BYTES {
        return Err(whole(format!("is over the limit of {} bytes", limits::SKILLS_BYTES)));
    }
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    if !["md", "markdown"].contains(&&*extension.to_lowercase()) {
        return from_zip(&bytes, &name);
    }
    let mut packer = Packer::new("", stem);
    let added = packer.read(MAIN_FILE, false, &*bytes).and_then(|()| walk.found.add(packer));
    added.map_err(|invalid| invalid.at(""))?;
    walk.found.finish()
}

#[derive(Default)]
struct Walk {
    found: Found,
    entries: usize,
}

impl Walk {
    /// Looks for skills in `folder`, which is at `at` in the input.
    fn search(&mut self, folder: &Path, at: &str, input: &str) -> Result<(), Invalid> {
        let names = self.list(folder, at)?;
        if names.iter().any(|name| paths::is_main(name)) {
            let mut packer = Packer::new(at, input);
            let top = folder.canonicalize().map_err(|error| unreadable(at, &error))?;
            self.gather(&mut packer, &mut vec![top], "", names)?;
            return self.found.add(packer);
        }
        for name in names {
            let (inner, at) = (folder.join(&name), paths::join(at, &name));
            // Installers link a skill's folder in. No other link is searched, so that none leads in a circle.
            if inner.is_dir() && (!inner.is_symlink() || inner.join(MAIN_FILE).exists()) {
                self.search(&inner, &at, input)?;
            }
        }
        Ok(())
    }

    /// Adds these entries of the last of `open`: the real paths of the folders being read, the skill's own first.
    fn gather(
        &mut self,
        packer: &mut Packer,
        open: &mut Vec<PathBuf>,
        within: &str,
        names: Vec<String>,
    ) -> Result<(), Invalid> {
        let (Some(top), Some(folder)) = (open.first().cloned(), open.last().cloned()) else { return Ok(()) };
        for name in names {
            let (path, entry) = (paths::join(within, &name), folder.join(&name));
            let at = paths::join(&packer.root, &path);
            let refuse = |problem: &str| Err(Invalid::new(&at, problem));
            let real = match entry.canonicalize() {
                Ok(real) => real,
                Err(_) if entry.is_symlink() => return refuse("is a link to nothing; remove it"),
                Err(error) => return Err(unreadable(&at, &error)),
            };
            let metadata = real.metadata().map_err(|error| unreadable(&at, &error))?;
            if !real.starts_with(&top) {
                return refuse("is a link that leaves the skill's folder; put a copy in its place");
            } else if open.contains(&real) {
                return refuse("is a link that leads in a circle; remove it");
            } else if metadata.is_dir() {
                let names = self.list(&real, &at)?;
                open.push(real);
                self.gather(packer, open, &path, names)?;
                open.pop();
            } else if metadata.is_file() {
                let file = fs::File::open(&real).map_err(|error| unreadable(&at, &error))?;
                packer.read(&path, metadata.permissions().mode() & 0o100 != 0, file)?;
            } else {
                return refuse("is neither a file nor a folder; remove it");
            }
        }
        Ok(())
    }

    /// In order, and without clutter.
    fn list(&mut self, folder: &Path, at: &str) -> Result<Vec<String>, Invalid> {
        if at.len() > limits::SKILL_PATH_BYTES {
            return Err(Invalid::new(at, format!("is a path of over {} bytes", limits::SKILL_PATH_BYTES)));
        }
        let mut names = Vec::new();
        for entry in fs::read_dir(folder).map_err(|error| unreadable(at, &error))? {
            self.entries += 1;
            if self.entries > limits::SKILLS_ENTRIES {
                return Err(crate::too_many_entries());
            }
            let name = entry.map_err(|error| unreadable(at, &error))?.file_name().into_string();
            let name = name.map_err(|name| {
                Invalid::new(
                    paths::join(at, &name.to_string_lossy()),
                    "has a name that is not UTF-8; rename it",
                )
            })?;
            names.extend((!paths::is_clutter(&name)).then_some(name));
        }
        names.sort();
        Ok(names)
    }
}

fn unreadable(at: &str, error: &io::Error) -> Invalid {
    Invalid::new(at, format!("cannot be read: {error}"))
}
