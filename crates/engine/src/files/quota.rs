//! How much a thread may keep.

use bytesize::ByteSize;
use longrun_core::files::{Changes, Item, Tree};

use super::FileError;

/// What counts toward the quotas, or the quotas themselves. Folders and links count as files.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    pub files: usize,
    pub bytes: u64,
}

impl Amount {
    pub fn of(sizes: impl Iterator<Item = u64>) -> Self {
        sizes.fold(Self::default(), |sum, size| Self {
            files: sum.files + 1,
            bytes: sum.bytes.saturating_add(size),
        })
    }

    /// A thread that is over a quota may still shrink.
    pub fn check(self, before: Self, quota: Self) -> Result<(), String> {
        if self.files > quota.files.max(before.files) {
            return Err(format!(
                "the thread would have more than its quota of {} files and folders",
                quota.files
            ));
        }
        if self.bytes > quota.bytes.max(before.bytes) {
            let (bytes, quota) = (ByteSize(self.bytes), ByteSize(quota.bytes));
            return Err(format!("the thread's files would take {bytes}, and its quota is {quota}"));
        }
        Ok(())
    }
}

/// Files that a sandbox has no room for would disable all its tools, even those that could delete them.
pub(super) fn check(quota: Option<Amount>, tree: &Tree, changes: &Changes) -> Result<(), FileError> {
    let Some(quota) = quota else { return Ok(()) };
    let others = tree.iter().filter(|(path, _)| !changes.contains_key(*path)).map(|(_, item)| item);
    let after = Amount::of(others.chain(changes.values().flatten()).map(Item::size));
    after.check(Amount::of(tree.values().map(Item::size)), quota).map_err(FileError::Refused)
}
