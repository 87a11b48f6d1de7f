//! Tracks the pairs of groups whose members have been compared, or are being compared.

use crate::model::traverse::objects::ObjectId;
use crate::model::{OutOfMemory, TryInsert};
use ahash::{AHashMap, AHashSet};

/// What a comparison of two groups depends on, apart from the groups. It proves equality only under the same
/// conditions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Conditions {
    pub with_attributes: bool,
    /// Identifies the states of all path patterns at the groups' path.
    pub pattern_state: u32,
}

/// `(group, is_second_file, conditions)`.
type GroupKey = (ObjectId, bool, Conditions);

#[derive(Default)]
pub struct ComparedGroups {
    pairs: AHashSet<([ObjectId; 2], Conditions)>,
    /// A union-find forest. A group without an entry is the root of its equivalence class.
    parents: AHashMap<GroupKey, GroupKey>,
    pub has_inferred: bool,
}

impl ComparedGroups {
    pub fn contains(&self, pair: [ObjectId; 2], conditions: Conditions) -> bool {
        self.pairs.contains(&(pair, conditions))
    }

    /// Whether `pair` was compared or, if `uses_inference`, a chain of compared pairs connects its groups.
    pub fn is_covered(&mut self, pair: [ObjectId; 2], conditions: Conditions, uses_inference: bool) -> bool {
        if self.contains(pair, conditions) {
            return true;
        }
        let [first_root, second_root] = self.find_roots(pair, conditions);
        self.has_inferred |= uses_inference && first_root == second_root;
        uses_inference && first_root == second_root
    }

    pub fn insert(&mut self, pair: [ObjectId; 2], conditions: Conditions) -> Result<(), OutOfMemory> {
        self.pairs.try_add((pair, conditions))?;
        let [first_root, second_root] = self.find_roots(pair, conditions);
        if first_root != second_root {
            self.parents.try_add((first_root, second_root))?;
        }
        Ok(())
    }

    /// The union-find `find` operation, with path halving, for both groups of `pair`.
    fn find_roots(&mut self, pair: [ObjectId; 2], conditions: Conditions) -> [GroupKey; 2] {
        [(pair[0], false, conditions), (pair[1], true, conditions)].map(|mut node| {
            while let Some(&parent) = self.parents.get(&node) {
                let grandparent = self.parents.get(&parent).copied().unwrap_or(parent);
                self.parents.entry(node).and_modify(|parent| *parent = grandparent);
                node = grandparent;
            }
            node
        })
    }
}
