//! The eviction policy for libhdf5's metadata cache.
//!
//! A cached object header uses about twenty times its nominal size in memory, and a traversal never needs it
//! again. The rest of the working set, however, depends on the tool's callbacks. The cache therefore keeps
//! its size and configuration, and between objects an *eviction pass* removes all but the most recently used
//! entries.
//!
//! Each object adds to a *load budget* slightly more than the bytes that reading it must load. If the cache
//! grows by more than the budget, an eviction pass may have removed entries that are still in use, so the
//! *retained size* of later passes increases by that growth. Otherwise it decreases by half of the unused
//! budget. For any file and any callbacks, eviction therefore makes libhdf5 read little more than the total
//! budget.
//!
//! For example, 64 headers of 300 bytes have a budget of 52 kB. If the cache grew by 19 kB, it is reduced to
//! 64 KiB. If it grew by 400 kB, because link names are in a heap of 380 kB, later passes retain 470 kB.
//!
//! The link names of a large group are known to be needed, so they are handled separately: see [`NameHeap`].

/// Enough for the groups on the current path, and for the metadata that the last few objects share.
const MIN_RETAINED_BYTES: usize = 64 * 1024;
const DEFAULT_CAPACITY: usize = 2 << 20;
const CHECK_INTERVAL_OBJECTS: usize = 64;
/// libhdf5 reads at least this much for any header, so a budget for one more such read at most doubles the
/// I/O.
const MIN_READ_BYTES: usize = 512;
/// The size to which libhdf5 quickly grows the cache during upstream's traversal when link names do not fit.
const MAX_CAPACITY_FOR_NAMES: usize = 8 << 20;
/// A load budget of this size also triggers a check, because a long link listing may yield few new objects.
const CHECK_INTERVAL_BYTES: usize = 512 * 1024;

/// The size of the heap that stores a group's link names, which lookups by name read.
#[derive(Clone, Copy, Default)]
pub struct NameHeap {
    /// A symbol table's local heap is a single cache entry. Eviction passes reserve space for it.
    pub local_heap_bytes: usize,
    /// The fractal heap of dense storage has many cache entries. All of them are in use at once only if name
    /// order differs from creation order.
    pub fractal_heap_bytes: usize,
}

/// The size of a group in dense storage. Its links are listed in hash order, which accesses the heap
/// randomly.
#[derive(Clone, Copy)]
pub struct GroupListingSize {
    pub link_count: usize,
    /// Each link uses its name length plus 11 bytes, or plus 19 if creation order is tracked.
    pub heap_bytes: usize,
}

impl GroupListingSize {
    /// Returns the size to which libhdf5 would grow its default cache, but only after reading gigabytes: it
    /// grows in steps of 4 MiB until the hit rate is 90%. Lookups by name need at least this size.
    ///
    /// Returns `None` if the default size is enough, or if the heap has more than 40 bytes per link (long
    /// names, or many deleted links). libhdf5 stores each heap block twice, so such a cache would use more
    /// memory than upstream does.
    pub fn compute_cache_size(self) -> Option<usize> {
        let required_bytes = self.heap_bytes / 10 * 9;
        (required_bytes > DEFAULT_CAPACITY && self.heap_bytes / 40 <= self.link_count)
            .then(|| required_bytes.next_multiple_of(4 << 20))
    }
}

/// The cache's current and maximum size in nominal bytes, as `H5Fget_mdc_size` reports them.
#[derive(Clone, Copy)]
pub struct CacheUsage {
    pub used_bytes: usize,
    pub capacity_bytes: usize,
}

/// The other user of the cache's entries, if any.
#[derive(Clone, Copy, PartialEq)]
pub enum CacheSharing {
    Exclusive,
    /// A caller, whose callbacks read additional, unknown metadata.
    Caller,
    /// A second pass follows. If the metadata fits in the cache, upstream's second pass does no I/O.
    SecondPass,
}

pub struct EvictionPolicy {
    sharing: CacheSharing,
    total_loaded_bytes: usize,
    /// The size that an eviction pass retains, excluding the local heap. If `None`, the first check sets it
    /// to retain the entries that were cached before the traversal.
    retained_bytes: Option<usize>,
    /// The cache size after the last check or eviction pass, or `usize::MAX` before the first check.
    last_used_bytes: usize,
    objects_since_check: usize,
    load_budget: usize,
    /// The number of times that the working set has reached half of the cache's capacity.
    backoff_count: u32,
    /// The size that the last eviction pass failed to evict, such as that of a cache image.
    unevictable_bytes: usize,
    name_heap: NameHeap,
}

impl EvictionPolicy {
    pub fn new(sharing: CacheSharing) -> Self {
        Self {
            sharing,
            total_loaded_bytes: 0,
            retained_bytes: (sharing != CacheSharing::Caller).then_some(MIN_RETAINED_BYTES),
            last_used_bytes: usize::MAX,
            objects_since_check: 0,
            load_budget: 0,
            backoff_count: 0,
            unevictable_bytes: 0,
            name_heap: NameHeap::default(),
        }
    }

    /// Returns whether libhdf5 may grow the cache at `hit_rate`.
    ///
    /// libhdf5's threshold is 0.9. This one is lower, because upstream's repeated lookups raise the hit rate
    /// without saving a read, and a new header is always a miss.
    pub fn should_allow_growth(&self, hit_rate: f64) -> bool {
        self.sharing == CacheSharing::Caller && hit_rate < 0.7
    }

    /// Returns a cache size above `capacity` if the first of two passes is thrashing. That pass has no
    /// callbacks, so only link names can be the cause.
    pub fn compute_enlarged_capacity(&self, capacity: usize) -> Option<usize> {
        // libhdf5 stores each heap block twice, so caching all blocks would use more memory than upstream
        // does.
        let new_capacity = (self.name_heap.fractal_heap_bytes / 3 * 2).min(MAX_CAPACITY_FOR_NAMES);
        (self.sharing == CacheSharing::SecondPass && self.backoff_count > 0 && new_capacity > capacity)
            .then_some(new_capacity)
    }

    /// Returns whether all metadata loaded so far would fit in a cache of the default size.
    pub fn fits_in_default_cache(&self) -> bool {
        self.total_loaded_bytes < DEFAULT_CAPACITY
    }

    /// Adds `bytes` to the load budget, for metadata that the caller is known to load once.
    pub fn add_load_budget(&mut self, bytes: usize) {
        self.load_budget = self.load_budget.saturating_add(bytes);
    }

    /// Counts an object, and returns whether a call to `check_usage` is due.
    pub fn count_object(&mut self) -> bool {
        self.objects_since_check += 1;
        self.objects_since_check >= CHECK_INTERVAL_OBJECTS || self.load_budget >= CHECK_INTERVAL_BYTES
    }

    /// Updates the retained size from `usage`, and returns the target cache size if an eviction pass is
    /// needed. `header_bytes` is the metadata size of a recently visited object.
    pub fn check_usage(
        &mut self,
        usage: CacheUsage,
        header_bytes: usize,
        name_heap: NameHeap,
    ) -> Option<usize> {
        self.add_load_budget(
            self.objects_since_check.saturating_mul(header_bytes.saturating_add(MIN_READ_BYTES)),
        );
        let growth = usage.used_bytes.saturating_sub(self.last_used_bytes);
        let budget = self.load_budget;
        self.total_loaded_bytes += if self.last_used_bytes == usize::MAX { usage.used_bytes } else { growth };
        let growth =
            growth.saturating_sub(name_heap.local_heap_bytes.saturating_sub(self.name_heap.local_heap_bytes));
        self.last_used_bytes = usage.used_bytes;
        self.objects_since_check = 0;
        self.load_budget = 0;
        self.name_heap = name_heap;
        let [used, capacity] = [usage.used_bytes, usage.capacity_bytes]
            .map(|bytes| bytes.saturating_sub(name_heap.local_heap_bytes));
        let old_retained = self.retained_bytes.unwrap_or(used.saturating_sub(budget / 2));
        let mut retained = match growth.checked_sub(budget) {
            Some(_) => old_retained + growth,
            None => old_retained.saturating_sub((budget - growth) / 2).max(MIN_RETAINED_BYTES),
        };
        // A full cache does not grow on a miss, so its misses cannot be measured, and each eviction pass
        // resets the statistics that libhdf5 uses to grow the cache. Eviction therefore backs off
        // exponentially.
        if old_retained < capacity / 2 && retained >= capacity / 2 {
            self.backoff_count = (self.backoff_count + 1).min(6);
            retained = capacity.saturating_mul(1 << self.backoff_count);
        }
        if self.sharing == CacheSharing::SecondPass && self.fits_in_default_cache() {
            // Cache hits in the second pass compensate for the entries that the first pass has read twice.
            retained = retained.max(self.total_loaded_bytes / 4);
        }
        self.retained_bytes = Some(retained);
        (retained < capacity / 2 && used > retained + retained / 8 && used > 2 * self.unevictable_bytes)
            .then_some(retained + name_heap.local_heap_bytes)
    }

    /// Records that the cache has `used_bytes` after an eviction pass.
    pub fn record_eviction(&mut self, used_bytes: usize) {
        self.last_used_bytes = used_bytes;
        let remaining = used_bytes.saturating_sub(self.name_heap.local_heap_bytes);
        self.unevictable_bytes =
            if self.retained_bytes.is_some_and(|retained| remaining > retained) { remaining } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;
    use std::collections::{BTreeMap, HashMap};

    const CAPACITY: usize = DEFAULT_CAPACITY;
    const HEADER_BYTES: usize = 300;

    #[derive(Default)]
    struct LruCache {
        /// The key and the size of each entry, by access time.
        entries: BTreeMap<usize, (usize, usize)>,
        access_times: HashMap<usize, usize>,
        clock: usize,
        current_bytes: usize,
        read_bytes: usize,
        peak_bytes: usize,
    }

    impl LruCache {
        fn access_entry(&mut self, key: usize, size: usize) {
            self.clock += 1;
            if self.access_times.insert(key, self.clock).and_then(|time| self.entries.remove(&time)).is_none()
            {
                self.current_bytes += size;
                self.read_bytes += size.max(MIN_READ_BYTES);
            }
            self.entries.insert(self.clock, (key, size));
            self.evict_entries(CAPACITY);
            self.peak_bytes = self.peak_bytes.max(self.current_bytes);
        }

        fn evict_entries(&mut self, target_bytes: usize) {
            while self.current_bytes > target_bytes {
                self.current_bytes -= self.entries.pop_first().unwrap().1.1;
            }
        }
    }

    /// Each object accesses its own header and one of `block_count` shared blocks.
    fn simulate_traversal(
        object_count: usize,
        (block_count, block_size, stride): (usize, usize, usize),
        is_eviction_enabled: bool,
    ) -> LruCache {
        let mut cache = LruCache::default();
        let mut policy = EvictionPolicy::new(CacheSharing::Caller);
        for object in 0..object_count {
            cache.access_entry(block_count + object, HEADER_BYTES);
            cache.access_entry(object * stride % block_count, block_size);
            if is_eviction_enabled
                && policy.count_object()
                && let Some(target_bytes) = policy.check_usage(
                    CacheUsage { used_bytes: cache.current_bytes, capacity_bytes: CAPACITY },
                    HEADER_BYTES,
                    NameHeap::default(),
                )
            {
                cache.evict_entries(target_bytes);
                policy.record_eviction(cache.current_bytes);
            }
        }
        cache
    }

    proptest! {
        #![proptest_config(create_seeded_config(40))]
        #[test]
        fn eviction_at_most_doubles_bytes_read(
            block_size_log2 in 9..20u32, shared_bytes in 1..3_000_000usize, stride in 1..99usize,
        ) {
            let shared_blocks = ((shared_bytes >> block_size_log2) + 1, 1 << block_size_log2, stride);
            let with_eviction = simulate_traversal(8000, shared_blocks, true).read_bytes;
            let baseline = simulate_traversal(8000, shared_blocks, false).read_bytes;
            prop_assert!(with_eviction <= 2 * baseline, "read {with_eviction} bytes, baseline is {baseline}");
        }
    }

    #[test]
    fn unused_headers_do_not_accumulate() {
        assert!(simulate_traversal(20_000, (4, 4096, 1), true).peak_bytes < 2 * MIN_RETAINED_BYTES);
    }

    #[test]
    fn local_heap_of_any_size_is_retained() {
        let mut policy = EvictionPolicy::new(CacheSharing::SecondPass);
        let heap = NameHeap { local_heap_bytes: 4 * CAPACITY, fractal_heap_bytes: 0 };
        let usage = CacheUsage { used_bytes: heap.local_heap_bytes + 900_000, capacity_bytes: 5 * CAPACITY };
        assert_eq!(
            policy.check_usage(usage, HEADER_BYTES, heap),
            Some(heap.local_heap_bytes + MIN_RETAINED_BYTES)
        );
    }

    #[test]
    fn cache_grows_for_names_only_if_first_pass_thrashes() {
        let compute_new_capacity = |sharing, final_bytes| {
            let mut policy = EvictionPolicy::new(sharing);
            let heap = NameHeap { local_heap_bytes: 0, fractal_heap_bytes: 3 * CAPACITY };
            for bytes in [MIN_RETAINED_BYTES, final_bytes] {
                policy.check_usage(
                    CacheUsage { used_bytes: bytes, capacity_bytes: CAPACITY },
                    HEADER_BYTES,
                    heap,
                );
            }
            policy.compute_enlarged_capacity(CAPACITY)
        };
        assert_eq!(compute_new_capacity(CacheSharing::SecondPass, CAPACITY), Some(2 * CAPACITY));
        assert_eq!(compute_new_capacity(CacheSharing::SecondPass, MIN_RETAINED_BYTES), None);
        assert_eq!(compute_new_capacity(CacheSharing::Caller, CAPACITY), None);
    }

    #[test]
    fn cache_grows_for_listing_only_with_large_heap_of_short_names() {
        let compute_size =
            |count, bytes| GroupListingSize { link_count: count, heap_bytes: bytes }.compute_cache_size();
        assert_eq!(compute_size(1_000_000, 20_000_000), Some(20 << 20));
        assert_eq!([compute_size(200_000, 20_000_000), compute_size(100_000, 2_200_000)], [None; 2]);
    }

    #[test]
    fn long_listing_triggers_usage_check() {
        let mut policy = EvictionPolicy::new(CacheSharing::Exclusive);
        assert!(!policy.count_object());
        policy.add_load_budget(CHECK_INTERVAL_BYTES);
        assert!(policy.count_object());
    }

    #[test]
    fn ineffective_eviction_is_not_repeated() {
        let mut policy = EvictionPolicy::new(CacheSharing::Exclusive);
        let usage = CacheUsage { used_bytes: 900_000, capacity_bytes: CAPACITY };
        assert_eq!(policy.check_usage(usage, HEADER_BYTES, NameHeap::default()), Some(MIN_RETAINED_BYTES));
        policy.record_eviction(usage.used_bytes);
        assert_eq!(policy.check_usage(usage, HEADER_BYTES, NameHeap::default()), None);
    }
}
