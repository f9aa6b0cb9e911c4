//! Comparing trees, and taking a child's changes into its parent's.

use super::{Changes, FilePath, Item, Tree, below};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Merge {
    pub changes: Changes,
    /// The paths that both sides changed, each with where their file was put instead, if it could be.
    pub conflicts: Vec<(FilePath, Option<FilePath>)>,
}

/// What turns `from` into `to`.
pub fn difference(from: &Tree, to: &Tree) -> Changes {
    let removed = from.keys().filter(|path| !to.contains_key(*path)).map(|path| (path.clone(), None));
    let put = to.iter().filter(|(path, item)| from.get(*path) != Some(item));
    removed.chain(put.map(|(path, item)| (path.clone(), Some(item.clone())))).collect()
}

/// Gives `ours` what `theirs` has changed since `base`. Where both have, ours stands.
pub fn merge(base: &Tree, ours: &Tree, theirs: &Tree) -> Merge {
    let (mut merged, mut conflicts, changes) = (ours.clone(), Vec::new(), difference(base, theirs));
    // A folder is emptied before it goes, and made before it is filled.
    let removed = changes.iter().rev().filter(|(_, item)| item.is_none());
    for (path, item) in removed.chain(changes.iter().filter(|(_, item)| item.is_some())) {
        let present = merged.get(path);
        if present == item.as_ref() {
            continue;
        }
        let has_place = path.is_topmost() || merged.get(path.parent()).is_some_and(Item::is_folder);
        let strands =
            !item.as_ref().is_some_and(Item::is_folder) && below(&merged, path.as_str()).next().is_some();
        match item {
            _ if present != base.get(path) || strands || !has_place => {
                let aside = item.as_ref().filter(|_| has_place).and_then(|item| {
                    let aside: FilePath = format!("{path}.conflict-{:.8}", item.handle()?).parse().ok()?;
                    (merged.entry(aside.clone()).or_insert(item.clone()) == item).then_some(aside)
                });
                conflicts.push((path.clone(), aside));
            }
            Some(item) => drop(merged.insert(path.clone(), item.clone())),
            None => drop(merged.remove(path)),
        }
    }
    Merge { changes: difference(ours, &merged), conflicts }
}
