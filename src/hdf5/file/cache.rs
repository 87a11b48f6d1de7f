//! Applies the policy in [`crate::model::traverse::eviction`] to a file's metadata cache.

use super::File;
use crate::hdf5::object::location::Location;
use crate::hdf5::suppress_error_output;
use crate::hdf5::sys::{self, H5AC_cache_config_t};
use crate::model::Result;
use crate::model::traverse::eviction::{
    CacheSharing, CacheUsage, EvictionPolicy, GroupListingSize, NameHeap,
};
use std::sync::Mutex;

/// Prevents another thread from saving an eviction's temporary configuration as the caller's.
/// Use only `try_lock`, because blocking could deadlock.
static CONFIG_LOCK: Mutex<()> = Mutex::new(());

pub struct MetadataCache {
    policy: EvictionPolicy,
    /// Opened at the first adjustment. `Some(None)` means that the cache must not be changed.
    file: Option<Option<File>>,
    /// The name heap of the groups that are being traversed, if their members are looked up by name.
    pub name_heap: NameHeap,
}

impl MetadataCache {
    pub fn new(sharing: CacheSharing) -> Self {
        Self { policy: EvictionPolicy::new(sharing), file: None, name_heap: NameHeap::default() }
    }

    pub fn fits_default_cache(&self) -> bool {
        self.policy.fits_in_default_cache()
    }

    /// Stops all cache adjustments. Used in a second pass over a file that fits in the cache.
    pub fn disable_tuning(&mut self) {
        self.file = Some(None);
    }

    /// Accounts for `bytes` of metadata, other than object headers, that the traversal loads once.
    pub fn add_expected_bytes(&mut self, bytes: usize) {
        self.policy.add_load_budget(bytes);
    }

    /// Counts an object in the file of `location`. Periodically calls `get_header_size` and adjusts the
    /// cache.
    pub fn count_object(&mut self, location: Location, get_header_size: impl FnOnce() -> Result<usize>) {
        if self.policy.count_object() {
            let heap = self.name_heap;
            self.apply_adjustment(location, |policy, file| {
                evict_or_grow(policy, file, location, get_header_size().unwrap_or(0), heap)
            });
        }
    }

    /// Grows the cache, if necessary, while the links of a large `group` are being listed.
    pub fn reserve_for_listing(&mut self, group: Location, listing: GroupListingSize) {
        if let Some(size) = listing.compute_cache_size()
            && let Ok(_guard) = CONFIG_LOCK.try_lock()
        {
            self.apply_adjustment(group, |_, file| grow_cache(file, size));
        }
    }

    /// Runs `adjustment` on the file of `location`. A failure disables further adjustments.
    fn apply_adjustment(
        &mut self,
        location: Location,
        adjustment: impl FnOnce(&mut EvictionPolicy, &File) -> Result<()>,
    ) {
        if matches!(self.file, Some(None)) {
            return;
        }
        suppress_error_output(|| {
            // Under MPI, the cache must have the same size on every rank.
            let open_file = || File::from_object(location).ok().filter(|file| !file.uses_mpi());
            let Some(file) = self.file.get_or_insert_with(open_file) else { return };
            if adjustment(&mut self.policy, file).is_err() {
                self.file = Some(None);
            }
        });
    }
}

fn get_cache_config(file: &File) -> Result<H5AC_cache_config_t> {
    let version = sys::H5AC__CURR_CACHE_CONFIG_VERSION as _;
    let mut config = H5AC_cache_config_t { version, ..Default::default() };
    // SAFETY: `config` is valid for writes, and its `version` is set.
    unsafe { check!(H5Fget_mdc_config(file.id(), &mut config)) }?;
    Ok(H5AC_cache_config_t { set_initial_size: true, ..config })
}

fn set_cache_config(file: &File, mut config: H5AC_cache_config_t) -> Result<()> {
    // SAFETY: `config` is initialised and outlives the call.
    unsafe { check!(H5Fset_mdc_config(file.id(), &raw mut config)) }.map(drop)
}

/// Grows the cache to `size` bytes, but only if automatic growth is enabled, and at most to `max_size`.
fn grow_cache(file: &File, size: usize) -> Result<()> {
    let config = get_cache_config(file)?;
    let initial_size = size.min(config.max_size);
    if config.incr_mode == sys::H5C_incr__off || initial_size <= get_cache_usage(file)?.capacity_bytes {
        return Ok(());
    }
    set_cache_config(file, H5AC_cache_config_t { initial_size, ..config })
}

fn get_cache_usage(file: &File) -> Result<CacheUsage> {
    let mut capacity = 0;
    let mut min_clean_size = 0;
    let mut used = 0;
    let mut entry_count = 0;
    // SAFETY: all four output pointers refer to local integers.
    unsafe {
        check!(H5Fget_mdc_size(file.id(), &mut capacity, &mut min_clean_size, &mut used, &mut entry_count))
    }?;
    Ok(CacheUsage { used_bytes: used, capacity_bytes: capacity })
}

/// Reports the cache usage to `policy`, then evicts entries or grows the cache to the size that it returns.
fn evict_or_grow(
    policy: &mut EvictionPolicy,
    file: &File,
    location: Location,
    header_size: usize,
    name_heap: NameHeap,
) -> Result<()> {
    let mut hit_rate = 0.0;
    // SAFETY: the only pointer argument refers to the local `hit_rate`.
    unsafe {
        check!(H5Fget_mdc_hit_rate(file.id(), &mut hit_rate))?;
        if !policy.should_allow_growth(hit_rate) {
            check!(H5Freset_mdc_hit_rate_stats(file.id()))?;
        }
    }
    let usage = get_cache_usage(file)?;
    let Some(target_size) = policy
        .check_usage(usage, header_size, name_heap)
        .or(policy.compute_enlarged_capacity(usage.capacity_bytes))
    else {
        return Ok(());
    };
    let Ok(_guard) = CONFIG_LOCK.try_lock() else { return Ok(()) };
    if target_size > usage.capacity_bytes {
        return grow_cache(file, target_size);
    }
    let config = get_cache_config(file)?;
    set_cache_config(
        file,
        H5AC_cache_config_t {
            initial_size: target_size,
            min_size: target_size.min(config.min_size),
            ..config
        },
    )?;
    // libhdf5 evicts only at the next cache access, so force one before restoring `config`.
    let access_result = location.get_info(sys::H5O_INFO_BASIC);
    set_cache_config(file, config).and(access_result)?;
    policy.record_eviction(get_cache_usage(file)?.used_bytes);
    Ok(())
}
