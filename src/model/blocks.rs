//! The block tracker: a set of byte ranges of a file, with exact statistics.

use rangemap::RangeSet;
use std::collections::BTreeMap;
use std::ops::Range;

/// The reason why an insertion or a removal failed. The set is unchanged after an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockError {
    ZeroLength,
    Overflow,
    /// Every byte is tracked already.
    Duplicate,
    /// Some bytes are tracked already.
    Overlap,
    /// Some bytes are not tracked.
    NotTracked,
}

/// Adjacent blocks are merged. Insertion and removal take logarithmic time.
#[derive(Default)]
pub struct BlockSet {
    ranges: RangeSet<u64>,
    /// The block count for each size, which keeps the minimum and the maximum exact after a removal.
    size_counts: BTreeMap<u64, u64>,
    total_bytes: u64,
}

fn to_byte_range(offset: u64, length: u64) -> Result<Range<u64>, BlockError> {
    if length == 0 {
        return Err(BlockError::ZeroLength);
    }
    Ok(offset..offset.checked_add(length).ok_or(BlockError::Overflow)?)
}

impl BlockSet {
    pub fn insert(&mut self, offset: u64, length: u64) -> Result<(), BlockError> {
        let range = to_byte_range(offset, length)?;
        if let Some(existing) = self.ranges.overlapping(&range).next() {
            let is_contained = existing.start <= range.start && range.end <= existing.end;
            return Err(if is_contained { BlockError::Duplicate } else { BlockError::Overlap });
        }
        let bytes_before = offset
            .checked_sub(1)
            .and_then(|byte| self.find_block(byte))
            .map_or(0, |block| offset - block.start);
        let bytes_after = self.find_block(range.end).map_or(0, |block| block.end - range.end);
        self.update_size_counts(&[bytes_before, bytes_after], &[bytes_before + length + bytes_after]);
        self.ranges.insert(range);
        self.total_bytes += length;
        Ok(())
    }

    pub fn remove(&mut self, offset: u64, length: u64) -> Result<(), BlockError> {
        let range = to_byte_range(offset, length)?;
        let block =
            self.find_block(offset).filter(|block| range.end <= block.end).ok_or(BlockError::NotTracked)?;
        self.update_size_counts(&[block.end - block.start], &[offset - block.start, block.end - range.end]);
        self.ranges.remove(range);
        self.total_bytes -= length;
        Ok(())
    }

    /// Sizes of 0 are ignored.
    fn update_size_counts(&mut self, removed_sizes: &[u64], added_sizes: &[u64]) {
        for size in removed_sizes.iter().filter(|&&size| size > 0) {
            let count =
                self.size_counts.get_mut(size).expect("size_counts has an entry for every block size");
            *count -= 1;
            if *count == 0 {
                self.size_counts.remove(size);
            }
        }
        for &size in added_sizes.iter().filter(|&&size| size > 0) {
            *self.size_counts.entry(size).or_default() += 1;
        }
    }

    /// Returns the block that contains the byte at `offset`.
    pub fn find_block(&self, offset: u64) -> Option<Range<u64>> {
        self.ranges.get(&offset).cloned()
    }

    /// Returns the block that contains the byte at `offset`, or else the first block after it.
    pub fn find_next_block(&self, offset: u64) -> Option<Range<u64>> {
        self.ranges.overlapping(offset..u64::MAX).next().cloned()
    }

    /// Returns the untracked parts of `range`, in ascending order.
    pub fn list_gaps(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        self.ranges.gaps(range).collect()
    }

    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    pub fn count_blocks(&self) -> usize {
        self.ranges.len()
    }

    /// Returns the smallest block size and the number of blocks of that size.
    pub fn get_smallest_size(&self) -> Option<(u64, u64)> {
        self.size_counts.first_key_value().map(|(&size, &count)| (size, count))
    }

    /// Returns the largest block size and the number of blocks of that size.
    pub fn get_largest_size(&self) -> Option<(u64, u64)> {
        self.size_counts.last_key_value().map(|(&size, &count)| (size, count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;

    const BITMAP_LENGTH: usize = 80;

    fn update_bitmap(bits: &mut [bool], is_insertion: bool) -> Result<(), BlockError> {
        match (is_insertion, bits.iter().filter(|&&bit| bit).count()) {
            _ if bits.is_empty() => return Err(BlockError::ZeroLength),
            (true, set_count) if set_count == bits.len() => return Err(BlockError::Duplicate),
            (true, 1..) => return Err(BlockError::Overlap),
            (false, set_count) if set_count < bits.len() => return Err(BlockError::NotTracked),
            _ => bits.fill(is_insertion),
        }
        Ok(())
    }

    fn list_set_ranges(bitmap: &[bool], base: u64) -> Vec<Range<u64>> {
        let mut end = base;
        let runs = bitmap.chunk_by(|a, b| a == b).map(|run| {
            end += run.len() as u64;
            (run[0], end - run.len() as u64..end)
        });
        runs.filter_map(|(is_set, run)| is_set.then_some(run)).collect()
    }

    proptest! {
        #![proptest_config(create_seeded_config(512))]
        #[test]
        fn matches_reference_bitmap(
            base in prop::sample::select(vec![0, u64::MAX - BITMAP_LENGTH as u64]),
            operations in prop::collection::vec((any::<bool>(), 0..BITMAP_LENGTH - 7, 0..9usize), 0..80),
        ) {
            let mut blocks = BlockSet::default();
            let mut bitmap = [false; BITMAP_LENGTH];
            for (is_insertion, index, length) in operations {
                let offset = base + index as u64;
                let apply_operation = if is_insertion { BlockSet::insert } else { BlockSet::remove };
                let expected = update_bitmap(&mut bitmap[index..index + length], is_insertion);
                prop_assert_eq!(apply_operation(&mut blocks, offset, length as u64), expected);

                let expected_blocks = list_set_ranges(&bitmap, base);
                let sizes: Vec<u64> = expected_blocks.iter().map(|block| block.end - block.start).collect();
                let pair_with_count = |&size: &u64| (size, sizes.iter().filter(|&&other| other == size).count() as u64);
                let actual_blocks: Vec<_> = std::iter::successors(blocks.find_next_block(0), |block| blocks.find_next_block(block.end)).collect();
                prop_assert_eq!(&actual_blocks, &expected_blocks);
                prop_assert_eq!(blocks.find_block(offset), expected_blocks.iter().find(|block| block.contains(&offset)).cloned());
                prop_assert_eq!((blocks.count_blocks(), blocks.total_bytes()), (expected_blocks.len(), sizes.iter().sum()));
                prop_assert_eq!(blocks.get_smallest_size(), sizes.iter().min().map(pair_with_count));
                prop_assert_eq!(blocks.get_largest_size(), sizes.iter().max().map(pair_with_count));
            }
        }
    }
}
