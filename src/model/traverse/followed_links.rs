//! The soft and external links that a tool has followed.
//!
//! A link counts as followed if an earlier link had the same value and the same target. There are finitely
//! many such pairs, so every cycle terminates, and a target that several paths reach is visited once for each
//! link.

use crate::model::{OutOfMemory, TryInsert};
use ahash::{AHashSet, RandomState};
use std::ffi::{CStr, c_int};
use std::hash::Hash;
use std::sync::LazyLock;

/// A link's `H5L_type_t`, its file name if it is external, and its object path.
pub type LinkText<'a> = (c_int, Option<&'a CStr>, &'a CStr);

/// The hash of a [`LinkText`], which is stored instead of the strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkHash(pub u64);

impl From<LinkText<'_>> for LinkHash {
    fn from(value: LinkText) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(value))
    }
}

pub struct FollowedLinks<Target>(AHashSet<(LinkHash, Target)>);

impl<Target> Default for FollowedLinks<Target> {
    fn default() -> Self {
        Self(AHashSet::new())
    }
}

impl<Target: Eq + Hash> FollowedLinks<Target> {
    /// Returns whether the pair of `link` and `target` is new.
    pub fn insert(&mut self, link: LinkHash, target: Target) -> Result<bool, OutOfMemory> {
        self.0.try_add((link, target))
    }

    pub fn remove(&mut self, link: LinkHash, target: Target) -> bool {
        self.0.remove(&(link, target))
    }

    pub fn contains(&self, link: LinkHash, target: Target) -> bool {
        self.0.contains(&(link, target))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
