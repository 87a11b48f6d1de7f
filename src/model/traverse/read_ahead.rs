//! The read-ahead policy: how slow storage is detected, and which pages are prefetched.

use crate::model::blocks::BlockSet;
use std::ops::Range;
use std::time::Duration;

/// The maximum number of a group's links whose targets are prefetched ahead of the traversal.
pub const WINDOW_LINK_COUNT: usize = 256;
pub const PAGE_BYTES: u64 = 4096;
/// A group's header is followed by its B-tree and heap, and often by its first member with its chunk index.
const PREFETCH_BYTES_PER_HEADER: u64 = 4096;
const MAX_READ_BYTES: u64 = 64 * 1024;
const MAX_TRACKED_RANGES: usize = 1 << 14;

/// Samples the time for which reads block, to distinguish slow storage from a file in the page cache.
#[derive(Default)]
pub struct Stopwatch {
    read_count: u32,
    slow_score: u32,
}

impl Stopwatch {
    const SLOW_READ_THRESHOLD: Duration = Duration::from_micros(25);
    /// A slow read adds this to `slow_score` and a fast read subtracts 1, so an occasional preemption does
    /// not enable read-ahead.
    const SLOW_READ_WEIGHT: u32 = 32;

    /// Returns whether the next read is sampled. The first 31 reads, the reads after a slow read,
    /// and every 13th read are sampled.
    pub fn should_sample(&mut self) -> bool {
        self.read_count = self.read_count.wrapping_add(1);
        self.read_count < 32 || self.slow_score > 0 || self.read_count.is_multiple_of(13)
    }

    /// Records the `latency` of a read, and returns whether the storage is now classified as slow.
    pub fn record_latency(&mut self, latency: Duration) -> bool {
        self.slow_score = if latency > Self::SLOW_READ_THRESHOLD {
            self.slow_score + Self::SLOW_READ_WEIGHT
        } else {
            self.slow_score.saturating_sub(1)
        };
        self.slow_score > 3 * Self::SLOW_READ_WEIGHT
    }
}

/// Returns the byte ranges that cover the object headers at `offsets`, in the order of `offsets`. Skips the
/// ranges that are in `fetched`, and adds the others to it.
pub fn plan_reads(fetched: &mut BlockSet, offsets: impl Iterator<Item = u64>) -> Vec<Range<u64>> {
    if fetched.count_blocks() > MAX_TRACKED_RANGES {
        *fetched = BlockSet::default();
    }
    let mut reads: Vec<Range<u64>> = Vec::new();
    // An address from a corrupt file can have any value.
    for offset in offsets.filter(|&offset| offset < i64::MAX as u64) {
        let pages = offset / PAGE_BYTES * PAGE_BYTES
            ..(offset + PREFETCH_BYTES_PER_HEADER).next_multiple_of(PAGE_BYTES);
        for gap in fetched.list_gaps(&pages) {
            fetched.insert(gap.start, gap.end - gap.start).expect("a gap overlaps no tracked range");
            match reads.last_mut() {
                Some(last) if last.end == gap.start && gap.end - last.start <= MAX_READ_BYTES => {
                    last.end = gap.end
                }
                _ => reads.push(gap),
            }
        }
    }
    reads
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merges_adjacent_reads_and_skips_fetched_ranges() {
        let mut fetched = BlockSet::default();
        let reads = plan_reads(&mut fetched, [0, 400, 4000, 1 << 20, u64::MAX].into_iter());
        assert_eq!(reads, [0..8192, 1 << 20..(1 << 20) + 4096]);
        assert_eq!(
            plan_reads(&mut fetched, [200, 8000, 1 << 30].into_iter()),
            [8192..12288, 1 << 30..(1 << 30) + 4096]
        );
        let contiguous_reads = plan_reads(&mut BlockSet::default(), (0..32).map(|page| page * PAGE_BYTES));
        assert_eq!(contiguous_reads, [0..MAX_READ_BYTES, MAX_READ_BYTES..2 * MAX_READ_BYTES]);
    }

    #[test]
    fn detects_slow_storage_but_ignores_rare_slow_reads() {
        let is_classified_slow = |slow_read_interval: u32| {
            let mut stopwatch = Stopwatch::default();
            (0..10_000).any(|index| {
                stopwatch.record_latency(Duration::from_micros(if index % slow_read_interval == 0 {
                    1000
                } else {
                    2
                }))
            })
        };
        assert!(is_classified_slow(1) && is_classified_slow(14));
        assert!(!is_classified_slow(100));
    }
}
