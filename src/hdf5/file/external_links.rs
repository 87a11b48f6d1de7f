//! Replaces libhdf5's traversal of external links, for all code in a tool's process.
//!
//! To upstream's tools, a target that fails to open is the same as one that does not exist. Our traversal
//! records the failure, and gives libhdf5 the handle that it has checked.

use super::resolve::{self, TraversalFailure};
use super::search::{FileOpener, Referrer};
use crate::hdf5::object::location::{Handle, Location};
use crate::hdf5::sys::{self, hid_t};
use crate::hdf5::{run_probe, suppress_error_output};
use crate::model::text::Escaped;
use crate::model::{Error, Result};
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::{DropGuard, ManuallyDrop};
use std::{panic, ptr};

/// `H5L_NUM_LINKS`: libhdf5's limit on the length of a chain of links.
const MAX_CHAIN_LENGTH: u32 = 16;

thread_local! {
    static CHAIN_LENGTH: Cell<u32> = const { Cell::new(0) };
    static IS_CHAIN_TOO_LONG: Cell<bool> = const { Cell::new(false) };
}

fn open_target(group: Location, file_name: &CStr, path: &CStr) -> Result<Option<Handle>> {
    let file = FileOpener::new(Referrer::ExternalLink, group)?.find_and_open(file_name.to_bytes())?;
    file.map_or(Ok(None), |(_, file)| file.open_if_exists(path))
}

/// Returns the target of the link `link_name` in `group`, or the message for libhdf5's error stack.
fn traverse_link(group: Location, link_name: &CStr, file_name: &CStr, path: &CStr) -> Result<Handle, String> {
    let chain_length = DropGuard::new(CHAIN_LENGTH.get(), |length| CHAIN_LENGTH.set(length));
    IS_CHAIN_TOO_LONG.set(*chain_length == MAX_CHAIN_LENGTH);
    if IS_CHAIN_TOO_LONG.get() {
        return Err("too many links".into());
    }
    CHAIN_LENGTH.set(*chain_length + 1);
    match suppress_error_output(|| open_target(group, file_name, path)) {
        Ok(Some(target)) => Ok(target),
        Ok(None) => {
            resolve::record_traversal_failure(TraversalFailure::Dangling);
            (!IS_CHAIN_TOO_LONG.get()).ok_or("too many links")?;
            Err(format!(
                "unable to open external file, external link file name = '{}'",
                Escaped(file_name.to_bytes())
            ))
        }
        Err(error) => {
            let group_path = run_probe(|| group.get_path()).ok().flatten().unwrap_or_default();
            let link_path =
                [group_path.strip_suffix(b"/").unwrap_or(&group_path), link_name.to_bytes()].join(&b'/');
            let cause = error.cause().to_owned();
            let error = group.add_object_context("follow", &link_path, Error::new(error.kind(), &cause));
            resolve::record_traversal_failure(TraversalFailure::Unreadable(error));
            Err(cause)
        }
    }
}

/// The `H5L_traverse_func_t` of external links.
unsafe extern "C" fn handle_traversal(
    link_name: *const c_char,
    group: hid_t,
    value: *const c_void,
    value_size: usize,
    _: hid_t,
    _: hid_t,
) -> hid_t {
    // SAFETY: `link_name` is a C string, and `value` has `value_size` bytes. `H5Lunpack_elink_val` checks that
    // they hold two C strings. The format of `H5Epush2` consumes exactly `message`.
    let traverse = || unsafe {
        let [mut file_name, mut path] = [ptr::null(); 2];
        check!(H5Lunpack_elink_val(value, value_size, ptr::null_mut(), &mut file_name, &mut path)).ok()?;
        let [link_name, file_name, path] = [link_name, file_name, path].map(|text| CStr::from_ptr(text));
        let message = match traverse_link(Location(group), link_name, file_name, path) {
            Ok(target) => return Some(ManuallyDrop::new(target).id()),
            Err(message) => CString::new(message).ok()?,
        };
        let minor =
            if IS_CHAIN_TOO_LONG.get() { *import!(H5E_NLINKS_g) } else { *import!(H5E_CANTOPENFILE_g) };
        let [class, major] = [*import!(H5E_ERR_CLS_g), *import!(H5E_LINK_g)];
        let [file, function, format] = [c"h5trav-rs", c"traverse_link", c"%s"].map(CStr::as_ptr);
        call!(H5Epush2(sys::GLUE_DEFAULT, file, function, 0, class, major, minor, format, message.as_ptr()));
        None
    };
    panic::catch_unwind(traverse).ok().flatten().unwrap_or(-1)
}

/// The `H5L_query_func_t` of external links, which copies the link's value.
unsafe extern "C" fn handle_query(
    _: *const c_char,
    value: *const c_void,
    value_size: usize,
    buffer: *mut c_void,
    buffer_size: usize,
) -> isize {
    if !buffer.is_null() {
        // SAFETY: `value` has `value_size` bytes, and `buffer` has `buffer_size` bytes.
        unsafe { ptr::copy_nonoverlapping(value.cast::<u8>(), buffer.cast(), value_size.min(buffer_size)) };
    }
    value_size as isize
}

/// Installs the traversal. It opens every target file read-only.
pub fn register_link_class() -> Result<()> {
    let class = sys::H5L_class_t {
        version: sys::H5L_LINK_CLASS_T_VERS as _,
        id: sys::H5L_TYPE_EXTERNAL,
        comment: c"external".as_ptr(),
        trav_func: Some(handle_traversal),
        query_func: Some(handle_query),
        ..Default::default()
    };
    // SAFETY: libhdf5 copies `class`, whose pointers are static. This library is never unloaded.
    unsafe { check!(H5Lregister(&class)) }.map(drop)
}
