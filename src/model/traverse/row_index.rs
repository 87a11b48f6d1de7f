//! A hash index over an array that the C code owning it may append to, reorder, truncate or reset.
//!
//! The index stores row numbers, and reads each key from the live array. It handles unreported changes as
//! follows:
//!
//! - Reordering preserves the set of keys, so a miss is still correct, and a hit detects that its row moved.
//! - A removal is detected from the array's length.
//! - An appended row is found after the previous length. If it was then swapped with an earlier row, an
//!   already indexed row is found there instead, which triggers a rebuild.

use super::objects::widen_hash;
use crate::model::{OutOfMemory, try_allocate};
use ahash::RandomState;
use hashbrown::HashTable;
use std::hash::Hash;

/// Up to this row count, a linear search is faster than the index.
const MAX_LINEAR_SEARCH_ROWS: usize = 32;

pub trait Rows {
    type Key: Hash + Eq;
    fn len(&self) -> usize;
    /// Returns the key at the zero-based `key_index` in `row`, or `None` after the row's last key.
    fn get_key(&self, row: usize, key_index: usize) -> Option<Self::Key>;
}

fn enumerate_keys<R: Rows>(
    rows: &R,
    row: usize,
    first_key_index: usize,
) -> impl Iterator<Item = (usize, R::Key)> {
    (first_key_index..).map_while(move |key_index| Some((key_index, rows.get_key(row, key_index)?)))
}

/// Returns the first row before `end_row` that has `key`, by linear search.
fn scan_rows<R: Rows>(rows: &R, end_row: usize, key: &R::Key) -> Option<usize> {
    (0..end_row).find(|&row| enumerate_keys(rows, row, 0).any(|(_, other)| other == *key))
}

#[derive(Clone, Copy)]
struct IndexSlot {
    hash: u32,
    row: u32,
    key_index: u32,
}

#[derive(Default)]
pub struct RowIndex {
    slots: HashTable<IndexSlot>,
    /// The hashes of the keys that occur in several rows.
    duplicate_hashes: HashTable<u32>,
    hasher: RandomState,
    indexed_row_count: usize,
    /// The hash of the last indexed row's first key, to detect that the array was reset and refilled.
    last_row_hash: Option<u32>,
}

impl RowIndex {
    /// Returns whether any row has `key`.
    pub fn contains<R: Rows>(&mut self, rows: &R, key: &R::Key) -> Result<bool, OutOfMemory> {
        Ok(self.find_any_row(rows, key)?.is_some())
    }

    /// Returns the first row that has `key`.
    pub fn find_first_row<R: Rows>(&mut self, rows: &R, key: &R::Key) -> Result<Option<usize>, OutOfMemory> {
        let found_row = self.find_any_row(rows, key)?;
        let hash = self.hash_key(key);
        // Another row with this key may have been moved before `found_row`.
        let is_duplicate = self.duplicate_hashes.find(widen_hash(hash), |&other| other == hash).is_some();
        Ok(found_row.map(|row| if is_duplicate { scan_rows(rows, row, key).unwrap_or(row) } else { row }))
    }

    fn find_any_row<R: Rows>(&mut self, rows: &R, key: &R::Key) -> Result<Option<usize>, OutOfMemory> {
        if rows.len() <= MAX_LINEAR_SEARCH_ROWS {
            self.clear();
            return Ok(scan_rows(rows, rows.len(), key));
        }
        self.update_index(rows)?;
        let hash = self.hash_key(key);
        let mut is_stale = false;
        let found_slot = self.slots.find(widen_hash(hash), |slot| {
            slot.hash == hash && {
                let live_key = slot.read_key(rows);
                is_stale |= live_key.as_ref().is_none_or(|live| live != key && self.hash_key(live) != hash);
                live_key.as_ref() == Some(key)
            }
        });
        if is_stale {
            self.clear();
            return self.find_any_row(rows, key);
        }
        Ok(found_slot.map(|slot| slot.row as usize))
    }

    /// Records that the keys of `row` from `first_key_index` onward are new. If `first_key_index` is 0,
    /// `row` must be a newly appended last row.
    pub fn record_added_keys<R: Rows>(
        &mut self,
        rows: &R,
        row: usize,
        first_key_index: usize,
    ) -> Result<(), OutOfMemory> {
        let has_expected_length = self.indexed_row_count == rows.len() - usize::from(first_key_index == 0);
        if self.indexed_row_count == 0
            || !has_expected_length
            || self.last_row_hash != self.hash_last_row(rows)
        {
            self.clear();
            return Ok(());
        }
        self.insert_keys(rows, row..row + 1, first_key_index).map(drop)
    }

    fn clear(&mut self) {
        self.slots.clear();
        self.duplicate_hashes.clear();
        self.indexed_row_count = 0;
        self.last_row_hash = None;
    }

    /// Indexes the appended rows, or rebuilds the index if the indexed rows may have changed.
    fn update_index<R: Rows>(&mut self, rows: &R) -> Result<(), OutOfMemory> {
        if self.indexed_row_count > rows.len() || self.last_row_hash != self.hash_last_row(rows) {
            self.clear();
        }
        let old_count = self.indexed_row_count;
        if old_count < rows.len() && self.insert_keys(rows, old_count..rows.len(), 0)? && old_count > 0 {
            self.clear();
            self.insert_keys(rows, 0..rows.len(), 0)?;
        }
        Ok(())
    }

    /// Indexes the keys of the rows in `row_range`, from `first_key_index` onward. Returns whether any of
    /// these rows may have been indexed before: its first key was in the index, or it has no keys.
    fn insert_keys<R: Rows>(
        &mut self,
        rows: &R,
        row_range: std::ops::Range<usize>,
        first_key_index: usize,
    ) -> Result<bool, OutOfMemory> {
        let mut was_indexed = false;
        for row in row_range {
            was_indexed |= rows.get_key(row, 0).is_none();
            for (key_index, key) in enumerate_keys(rows, row, first_key_index) {
                let hash = self.hash_key(&key);
                let slot = IndexSlot { hash, row: row.try_into()?, key_index: key_index.try_into()? };
                was_indexed |=
                    self.insert_slot(rows, slot, &key).inspect_err(|_| self.clear())? && key_index == 0;
            }
        }
        self.indexed_row_count = rows.len();
        self.last_row_hash = self.hash_last_row(rows);
        Ok(was_indexed)
    }

    /// Returns whether the index already had the hash of `key`, possibly for a row that has since moved.
    fn insert_slot<R: Rows>(
        &mut self,
        rows: &R,
        new_slot: IndexSlot,
        key: &R::Key,
    ) -> Result<bool, OutOfMemory> {
        let hash = new_slot.hash;
        let wide_hash = widen_hash(hash);
        let was_indexed = self.slots.find(wide_hash, |slot| slot.hash == hash).is_some();
        if was_indexed {
            try_allocate(|| self.duplicate_hashes.try_reserve(1, |&hash| widen_hash(hash)))?;
            self.duplicate_hashes
                .entry(wide_hash, |&other| other == hash, |&hash| widen_hash(hash))
                .or_insert(hash);
        }
        let is_match = |slot: &IndexSlot| slot.hash == hash && slot.read_key(rows).as_ref() == Some(key);
        try_allocate(|| self.slots.try_reserve(1, |slot| widen_hash(slot.hash)))?;
        self.slots.entry(wide_hash, is_match, |slot| widen_hash(slot.hash)).or_insert(new_slot);
        Ok(was_indexed)
    }

    /// Returns the current hash of the first key of the last indexed row.
    fn hash_last_row<R: Rows>(&self, rows: &R) -> Option<u32> {
        rows.get_key(self.indexed_row_count.checked_sub(1)?, 0).map(|key| self.hash_key(&key))
    }

    fn hash_key(&self, key: &impl Hash) -> u32 {
        self.hasher.hash_one(key) as u32
    }
}

impl IndexSlot {
    fn read_key<R: Rows>(&self, rows: &R) -> Option<R::Key> {
        let row = self.row as usize;
        if row < rows.len() { rows.get_key(row, self.key_index as usize) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;

    impl Rows for Vec<Vec<u8>> {
        type Key = u8;
        fn len(&self) -> usize {
            self.len()
        }
        fn get_key(&self, row: usize, key_index: usize) -> Option<u8> {
            self[row].get(key_index).copied()
        }
    }

    fn create_rows(row_count: u8) -> Vec<Vec<u8>> {
        (0..row_count).map(|key| vec![key]).collect()
    }

    proptest! {
        #![proptest_config(create_seeded_config(512))]
        #[test]
        fn matches_linear_search_after_mutations(
            batches in prop::collection::vec(prop::collection::vec((0..7, 0u8..120, any::<[usize; 2]>()), 0..6), 0..12),
        ) {
            let mut rows = create_rows(MAX_LINEAR_SEARCH_ROWS as u8 + 4);
            let mut index = RowIndex::default();
            for mutations in batches {
                // An unreported removal plus an unreported append is equivalent to overwriting a row's
                // key, which the index does not support.
                let mut has_removed = false;
                let mut has_appended = false;
                for (operation, key, random_rows) in mutations {
                    let [row, other_row] = random_rows.map(|row| row % rows.len());
                    match operation {
                        0 if !has_removed => {
                            rows.push(vec![key]);
                            has_appended = true;
                        }
                        1 => {
                            rows.push(vec![key]);
                            index.record_added_keys(&rows, rows.len() - 1, 0).unwrap();
                        }
                        2 => {
                            rows[row].push(key);
                            index.record_added_keys(&rows, row, rows[row].len() - 1).unwrap();
                        }
                        3 if !has_appended => {
                            rows.truncate((rows.len() - 1).max(1));
                            has_removed = true;
                        }
                        4 => {
                            let last_row = rows.len() - 1;
                            rows.swap(row, last_row);
                        }
                        _ => rows.swap(row, other_row),
                    }
                }
                // A hit on a moved row rebuilds the index, so the newest keys are looked up first.
                for key in (0..120).rev() {
                    prop_assert_eq!(index.find_first_row(&rows, &key), Ok(rows.iter().position(|row| row.contains(&key))));
                }
            }
        }
    }

    #[test]
    fn detects_refilled_array() {
        let mut index = RowIndex::default();
        assert_eq!(index.find_first_row(&create_rows(50), &1), Ok(Some(1)));
        assert_eq!(index.find_first_row(&create_rows(100)[50..].to_vec(), &58), Ok(Some(8)));
    }
}
