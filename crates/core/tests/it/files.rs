//! Trees of files: their differences, and the merge of a child's changes.

use longrun_core::files::{FilePath, Handle, Item, Tree, apply, difference, merge};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::generate::seeded;

/// Over so few names that any two have much in common. `a.b` sorts between `a` and what that holds.
fn trees() -> impl Strategy<Value = Tree> {
    let item = prop_oneof![
        3 => Just(Item::Folder { mode: 0o755 }),
        2 => (0..3_u8).prop_map(|byte| Item::File { handle: Handle::of(&[byte]), size: 1, mode: 0o644 }),
        1 => Just(Item::Link { target: "a".into() }),
    ];
    vec((vec(select(&["a", "a.b", "c"]), 1..4), item), 0..24).prop_map(|items| {
        let mut tree = Tree::new();
        for (names, item) in items {
            let path: FilePath = format!("/workspace/{}", names.join("/")).parse().unwrap();
            if has_place(&tree, &path) {
                tree.entry(path).or_insert(item);
            }
        }
        tree
    })
}

fn has_place(tree: &Tree, path: &FilePath) -> bool {
    path.is_topmost() || tree.get(path.parent()).is_some_and(Item::is_folder)
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_parent_that_changed_nothing_gets_exactly_the_childs_files(base in trees(), theirs in trees()) {
        let (merged, mut ours) = (merge(&base, &base, &theirs), base.clone());
        prop_assert_eq!((&merged.conflicts, &merged.changes), (&vec![], &difference(&base, &theirs)));
        apply(&mut ours, &merged.changes);
        prop_assert_eq!(ours, theirs);
    }

    #[test]
    fn a_merge_is_a_tree_that_keeps_our_changes_and_takes_or_names_each_of_theirs(
        base in trees(), ours in trees(), theirs in trees(),
    ) {
        let (merged, mut tree) = (merge(&base, &ours, &theirs), ours.clone());
        apply(&mut tree, &merged.changes);
        prop_assert!(tree.keys().all(|path| has_place(&tree, path)));
        for (path, item) in difference(&base, &ours) {
            prop_assert_eq!(tree.get(&path), item.as_ref());
        }
        for (path, item) in difference(&base, &theirs) {
            match merged.conflicts.iter().find(|(conflict, _)| *conflict == path) {
                Some((_, aside)) => prop_assert!(aside.iter().all(|aside| tree.get(aside) == item.as_ref())),
                None => prop_assert_eq!(tree.get(&path), item.as_ref()),
            }
        }
    }
}
