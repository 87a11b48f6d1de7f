//! The version and state of the libhdf5 in this process.

use super::sys;
use crate::model::Result;
use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Returns libhdf5's `[major, minor, patch]` version, or `None` if the process has no libhdf5.
/// The result is cached, because `H5get_libversion` clears the error stack.
pub fn get_library_version() -> Option<[u32; 3]> {
    static VERSION: OnceLock<[u32; 3]> = OnceLock::new();
    let query_version = || {
        let [mut major, mut minor, mut patch] = [0; 3];
        // SAFETY: the import table is constant, and the output pointers refer to local integers.
        let status = unsafe { sys::glue_libhdf5.H5get_libversion?(&mut major, &mut minor, &mut patch) };
        (status >= 0).then_some([major, minor, patch])
    };
    // The query runs outside `get_or_init`, because it may block on libhdf5's global lock.
    VERSION.get().copied().or_else(|| query_version().map(|version| *VERSION.get_or_init(|| version)))
}

/// Returns a counter that changes at each `H5close`, after which libhdf5 reuses its file numbers.
pub fn get_library_generation() -> Result<u64> {
    /// Odd while `handle_close` is registered. `H5close` unregisters it.
    static GENERATION: AtomicU64 = AtomicU64::new(0);
    extern "C" fn handle_close(_: *mut c_void) {
        GENERATION.store((GENERATION.load(Relaxed) + 1) & !1, Relaxed);
    }
    if GENERATION.load(Relaxed) & 1 == 0 {
        // SAFETY: `handle_close` ignores its argument, and this library is never unloaded.
        unsafe { check!(H5atclose(Some(handle_close), std::ptr::null_mut())) }?;
    }
    Ok(GENERATION.fetch_or(1, Relaxed) | 1)
}
