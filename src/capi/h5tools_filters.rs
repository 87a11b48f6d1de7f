//! The replacement for upstream's check that a dataset's filters are available.

use super::boundary::run_or_exit;
use crate::hdf5::object::location::Location;
use crate::hdf5::sys::hid_t;
use crate::tools::dump;
use crate::upstream::tools_library::get_upstream_function;
use std::ffi::{c_char, c_int};

/// Registers the built-in filters that the dataset needs, and then calls upstream's `h5tools_canreadf`.
///
/// # Safety
/// `name` must be null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5tools_canreadf(name: *const c_char, creation_properties: hid_t) -> c_int {
    run_or_exit("h5tools_canreadf", |_| {
        dump::register_dataset_filters(Location(creation_properties));
        // SAFETY: `name` is null or a C string, which is all that upstream's function requires.
        Ok(unsafe {
            get_upstream_function(|functions| functions.h5tools_canreadf)(name, creation_properties)
        })
    })
}
