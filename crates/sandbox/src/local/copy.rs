//! One thread's files on this machine's disk, and what is known of them.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::{self, File, Metadata, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, PermissionsExt, lchown},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use longrun_core::{
    files::{FilePath, Item, ROOTS, SKILLS, WORKSPACE},
    invalid::quote,
    limits,
};
use longrun_engine::files::Amount;

use super::disk;
use crate::settings::Profile;

/// What programs rebuild. An agent's own patterns follow, and can take one back with `!`.
const IGNORED: [&str; 9] = [
    "node_modules/",
    ".venv/",
    "venv/",
    "__pycache__/",
    ".cache/",
    ".mypy_cache/",
    ".pytest_cache/",
    ".ruff_cache/",
    ".tox/",
];
/// As many as Linux follows.
const LINKS: usize = 40;
/// The coarsest clock of any file system.
const TICK: Duration = Duration::from_millis(2100);

pub(super) struct Copy {
    pub root: PathBuf,
    /// Who its files are given to, if that is not this process's user.
    owner: Option<u32>,
    ignore: Gitignore,
    /// That of `known`. `None` while the disk may differ from that, as after a call that was cut off.
    pub revision: Option<String>,
    pub known: BTreeMap<FilePath, Known>,
    pub is_set_up: bool,
    /// The topmost paths that are ignored, and their size when last measured.
    pub ignored: Vec<PathBuf>,
    pub ignored_bytes: u64,
}

pub(super) struct Known {
    pub item: Item,
    pub stamp: Stamp,
}

/// Changes whenever a file does: no program can set the time of its last change.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Stamp {
    changed: (i64, i64),
    inode: u64,
    size: u64,
}

impl Copy {
    pub fn create(root: PathBuf, owner: Option<u32>, patterns: &[String]) -> io::Result<Self> {
        let mut ignore = GitignoreBuilder::new(WORKSPACE);
        for line in IGNORED.into_iter().chain(patterns.iter().map(String::as_str)) {
            ignore.add_line(None, line).map_err(io::Error::other)?;
        }
        let (ignore, (known, ignored, ignored_bytes)) =
            (ignore.build().map_err(io::Error::other)?, <_>::default());
        let copy =
            Self { root, owner, ignore, revision: None, known, is_set_up: false, ignored, ignored_bytes };
        copy.lay_out().map(|()| copy)
    }

    /// Starts again from nothing.
    pub fn clear(&mut self) -> io::Result<()> {
        (self.revision, self.is_set_up) = (None, false);
        self.known.clear();
        self.ignored.clear();
        self.ignored_bytes = 0;
        disk::remove(&self.root).and_then(|()| self.lay_out())
    }

    fn lay_out(&self) -> io::Result<()> {
        self.make_folder(&self.root, 0o700)?;
        ROOTS
            .iter()
            .chain([&SKILLS])
            .try_for_each(|root| self.make_folder(&self.place(root), Item::FOLDER_MODE))
    }

    /// Where a path lies on the disk. It must have no link in it: see [`Self::resolve`].
    pub fn place(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    /// Follows links as a command would, and refuses a path that passes through anything but the thread's folders.
    pub fn resolve(&self, asked: &str) -> Result<String, String> {
        let refuse = |problem: &str| format!("{} {problem}.", quote(asked));
        if asked.len() > 4 * limits::PATH_BYTES {
            return Err(refuse("is too long"));
        }
        let mut path = if asked.starts_with('/') { String::new() } else { WORKSPACE.to_owned() };
        let (mut rest, mut links) = (VecDeque::from_iter(asked.split('/').map(str::to_owned)), 0);
        while let Some(part) = rest.pop_front() {
            let next = match part.as_str() {
                "" | "." => continue,
                ".." => {
                    path.truncate(path.rfind('/').unwrap_or(0));
                    continue;
                }
                name => format!("{path}/{name}"),
            };
            if path.is_empty() && next != SKILLS && !ROOTS.contains(&next.as_str()) {
                return Err(refuse("leads outside /workspace, /uploads, /outputs and /skills"));
            }
            match fs::read_link(self.place(&next)) {
                Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::NotFound) => {
                    path = next
                }
                Err(error) => return Err(refuse(&format!("cannot be reached: {}", error.kind()))),
                Ok(_) if links == LINKS => return Err(refuse("has too many links, or a loop of them")),
                Ok(target) => {
                    path.truncate(if target.is_absolute() { 0 } else { path.len() });
                    target.to_string_lossy().rsplit('/').for_each(|part| rest.push_front(part.to_owned()));
                    links += 1;
                }
            }
        }
        Ok(path)
    }

    /// As with git, what the thread has already is never ignored.
    pub fn ignores(&self, path: &str, is_folder: bool) -> bool {
        !self.known.contains_key(path)
            && path.strip_prefix(WORKSPACE).is_some_and(|rest| !rest.is_empty())
            && self.ignore.matched(path, is_folder).is_ignore()
    }

    pub fn make_folder(&self, place: &Path, mode: u32) -> io::Result<()> {
        fs::create_dir(place)?;
        self.give(place).and_then(|()| set_mode(place, mode))
    }

    /// The file is new, so no link leads anywhere else.
    pub fn make_file(&self, place: &Path, mode: u32, content: &mut impl io::Read) -> io::Result<Stamp> {
        let mut file = File::create_new(place)?;
        io::copy(content, &mut file)?;
        self.give(place)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.metadata().map(|metadata| Stamp::of(&metadata))
    }

    pub fn give(&self, place: &Path) -> io::Result<()> {
        self.owner.map_or(Ok(()), |owner| lchown(place, Some(owner), Some(owner)))
    }

    /// Waits for the file system's clock to move on, or a change made in the same tick would leave a stamp as it is.
    pub fn let_stamps_age(&self) -> io::Result<()> {
        let (newest, began) = (self.known.values().map(|known| known.stamp.changed).max(), Instant::now());
        while began.elapsed() < TICK {
            set_mode(&self.root, 0o700)?;
            if Some(Stamp::of(&fs::metadata(&self.root)?).changed) != newest {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// What it takes of the disk, as far as is known.
    pub fn space(&self) -> u64 {
        disk::space(self.known.values().map(|known| known.item.size())).saturating_add(self.ignored_bytes)
    }

    /// What a command may make it take. One that is over the limit may still shrink.
    pub fn room(&self, profile: &Profile) -> u64 {
        profile.disk.0.max(self.space())
    }

    pub fn amount(&self) -> Amount {
        Amount::of(
            self.known.iter().filter(|(path, _)| !path.is_in(SKILLS)).map(|(_, known)| known.item.size()),
        )
    }
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            inode: metadata.ino(),
            size: metadata.size(),
        }
    }
}

pub(super) fn set_mode(place: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(place, Permissions::from_mode(mode))
}
