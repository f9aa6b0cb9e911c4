//! A thread's files. The log says which there are, and the object store has their content.

mod handle;
mod merge;
mod path;

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::{
    handle::Handle,
    merge::{Merge, difference, merge},
    path::{FilePath, OUTPUTS, ROOTS, SKILLS, UPLOADS, WORKSPACE},
};
use crate::{invalid::Invalid, is_default, limits};

/// Changes that a [`Manifest`] keeps in the log. With more, the whole tree goes to the object store.
pub const LOGGED_CHANGES: usize = 256;

/// What lies at a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    File { handle: Handle, size: u64, mode: u32 },
    Link { target: Arc<str> },
    Folder { mode: u32 },
}

/// A folder sorts before all that it holds.
pub type Tree = BTreeMap<FilePath, Item>;

/// `None` removes a path. Removing a folder lists all that it held.
pub type Changes = BTreeMap<FilePath, Option<Item>>;

/// Names one state of a thread's files. It is chosen before that state exists, so a sandbox can tell later
/// whether what it made was committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision(pub Uuid);

/// The files at one position of a log: a tree in the object store, and the few changes since.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub revision: Revision,
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: Option<Handle>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Changes,
}

/// The event. With a `base`, the changes before it are in that, and its own are listed only if they are few.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FilesChanged {
    pub cause: Cause,
    #[serde(flatten)]
    pub to: Manifest,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// By its id. Its result is in the same commit.
    Call(String),
    Upload,
    /// A child begins with its parent's files.
    Parent,
}

/// An upload that a run puts in `/uploads` as it starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub path: FilePath,
    pub handle: Handle,
    pub size: u64,
}

/// What a child made of the files that it was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HandBack {
    pub given: Arc<Manifest>,
    pub left: Arc<Manifest>,
}

impl Item {
    pub const FILE_MODE: u32 = 0o644;
    pub const FOLDER_MODE: u32 = 0o755;

    pub fn handle(&self) -> Option<Handle> {
        match self {
            Self::File { handle, .. } => Some(*handle),
            Self::Link { .. } | Self::Folder { .. } => None,
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::File { size, .. } => *size,
            Self::Link { .. } | Self::Folder { .. } => 0,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }
}

impl Revision {
    pub fn generate() -> Self {
        Self(Uuid::now_v7())
    }
}

impl Manifest {
    pub fn apply(&mut self, FilesChanged { to, .. }: &FilesChanged) {
        if to.base.is_some() {
            return self.clone_from(to);
        }
        self.revision = to.revision;
        self.changes.extend(to.changes.clone());
        if self.base.is_none() {
            self.changes.retain(|_, item| item.is_some());
        }
    }

    /// Whether these changes can be logged as they are.
    pub fn has_room_for(&self, changes: &Changes) -> bool {
        let new = changes.keys().filter(|path| !self.changes.contains_key(*path));
        self.changes.len() + new.count() <= LOGGED_CHANGES
    }
}

impl Attachment {
    pub fn item(&self) -> Item {
        Item::File { handle: self.handle, size: self.size, mode: Item::FILE_MODE }
    }

    pub(crate) fn check_all(all: &[Self]) -> Result<(), Invalid> {
        if all.len() > limits::ATTACHMENTS {
            return Err(Invalid::new("files", format!("has more than {}", limits::ATTACHMENTS)));
        }
        match all.iter().enumerate().find(|(index, file)| all[..*index].iter().any(|it| it.path == file.path))
        {
            Some((index, file)) => Err(Invalid::new(
                format!("files[{index}].name"),
                format!("{} is there twice; rename one", crate::invalid::quote(file.path.name())),
            )),
            None => Ok(()),
        }
    }
}

pub fn apply(tree: &mut Tree, changes: &Changes) {
    for (path, item) in changes {
        match item {
            Some(item) => tree.insert(path.clone(), item.clone()),
            None => tree.remove(path),
        };
    }
}

/// The content that some items need, each once.
pub fn handles<'a>(items: impl IntoIterator<Item = &'a Item>) -> Vec<Handle> {
    let mut handles: Vec<_> = items.into_iter().filter_map(Item::handle).collect();
    handles.sort_unstable();
    handles.dedup();
    handles
}

/// All that a folder holds, however deep.
pub fn below<'a, T>(
    tree: &'a BTreeMap<FilePath, T>,
    folder: &str,
) -> impl DoubleEndedIterator<Item = (&'a FilePath, &'a T)> + use<'a, T> {
    use std::ops::Bound::Excluded;
    // `0` is the character after `/`.
    tree.range::<str, _>((Excluded(format!("{folder}/").as_str()), Excluded(format!("{folder}0").as_str())))
}
