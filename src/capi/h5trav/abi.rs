//! The object callback, whose signature differs between upstream's two ABIs.

use super::{info, table};
use crate::capi::boundary::run_or_return;
use crate::hdf5::sys::{H5O_info2_t, herr_t};
use crate::model::traverse::paths::ObjectPath;
use std::ffi::{c_char, c_int, c_void};
use std::ptr;

/// An object's token and the first path at which the traversal visited it.
#[cfg(abi_2)]
#[repr(C)]
pub struct trav_seen_t {
    pub token: crate::hdf5::sys::H5O_token_t,
    pub path: *mut c_char,
}

/// The callback for an object at `path`. `first_seen` is the path at which the object was first
/// visited, or NULL on the first visit. A negative return value stops the traversal. The pointer
/// arguments are valid only until the callback returns.
#[cfg(not(abi_2))]
pub type h5trav_obj_func_t = Option<
    unsafe extern "C" fn(
        path: *const c_char,
        oinfo: *const H5O_info2_t,
        first_seen: *const c_char,
        udata: *mut c_void,
    ) -> herr_t,
>;

/// The callback for an object at `path`. `seen` is non-NULL if the object was already visited or its
/// hard link count is above 1, but always NULL on the initial visit of the start object. A negative
/// return value stops the traversal. The pointer arguments are valid only until the callback returns.
#[cfg(abi_2)]
pub type h5trav_obj_func_t = Option<
    unsafe extern "C" fn(
        path: *const c_char,
        oinfo: *const H5O_info2_t,
        already_visited: bool,
        seen: *const trav_seen_t,
        udata: *mut c_void,
    ) -> herr_t,
>;

/// Calls `callback` with the arguments of the target ABI, and returns its result. Returns 0 if it is
/// null.
///
/// # Safety
/// `callback` must be null or safe to call with `udata`.
#[cfg_attr(not(abi_2), expect(unused_variables, reason = "only ABI 2 uses is_start"))]
pub unsafe fn call_object_callback(
    callback: h5trav_obj_func_t,
    path: ObjectPath,
    info: &H5O_info2_t,
    first_path: Option<ObjectPath>,
    is_start: bool,
    udata: *mut c_void,
) -> herr_t {
    let Some(callback) = callback else { return 0 };
    cfg_select! {
        abi_2 => {
            let seen = trav_seen_t { token: info.token, path: first_path.unwrap_or(path).as_ptr().cast_mut() };
            let should_pass_seen = first_path.is_some() || (info.rc > 1 && !is_start);
            let seen = if should_pass_seen { &raw const seen } else { ptr::null() };
            // SAFETY: `callback` accepts `udata`, and the other pointers are null or valid for the
            // duration of the call.
            unsafe { callback(path.as_ptr(), info, first_path.is_some(), seen, udata) }
        }
        _ => {
            // SAFETY: `callback` accepts `udata`, and the other pointers are null or valid for the
            // duration of the call.
            unsafe { callback(path.as_ptr(), info, first_path.map_or(ptr::null(), ObjectPath::as_ptr), udata) }
        }
    }
}

/// An object callback for `h5trav_visit` that appends `path` to the `trav_info_t` in `udata`. Returns 0
/// on success, or -1 on failure.
///
/// # Safety
/// Each pointer must be NULL or valid, and a non-NULL `udata` must point to a `trav_info_t`.
#[unsafe(no_mangle)]
#[cfg(not(abi_2))]
pub unsafe extern "C" fn trav_info_visit_obj(
    path: *const c_char,
    oinfo: *const H5O_info2_t,
    _first_seen: *const c_char,
    udata: *mut c_void,
) -> c_int {
    // SAFETY: `path` and `oinfo` are null or valid, and `udata` is null or points to a `trav_info_t`.
    run_or_return("trav_info_visit_obj", -1, |context| unsafe {
        info::visit_object(context, path, oinfo, udata)
    })
}

/// An object callback for `h5trav_visit` that appends `path` to the `trav_info_t` in `udata`. Returns 0
/// on success, or -1 on failure.
///
/// # Safety
/// Each pointer must be NULL or valid, and a non-NULL `udata` must point to a `trav_info_t`.
#[unsafe(no_mangle)]
#[cfg(abi_2)]
pub unsafe extern "C" fn trav_info_visit_obj(
    path: *const c_char,
    oinfo: *const H5O_info2_t,
    _already_visited: bool,
    _seen: *const trav_seen_t,
    udata: *mut c_void,
) -> c_int {
    // SAFETY: `path` and `oinfo` are null or valid, and `udata` is null or points to a `trav_info_t`.
    run_or_return("trav_info_visit_obj", -1, |context| unsafe {
        info::visit_object(context, path, oinfo, udata)
    })
}

/// An object callback for `h5trav_visit` that adds the object to the `trav_table_t` in `udata`. If
/// `first_seen` is non-NULL, adds `path` to the `links` of the existing element instead. Returns 0 on
/// success, or -1 on failure.
///
/// # Safety
/// Each pointer must be NULL or valid, and a non-NULL `udata` must point to a `trav_table_t`.
#[unsafe(no_mangle)]
#[cfg(not(abi_2))]
pub unsafe extern "C" fn trav_table_visit_obj(
    path: *const c_char,
    oinfo: *const H5O_info2_t,
    first_seen: *const c_char,
    udata: *mut c_void,
) -> c_int {
    // SAFETY: `path`, `oinfo` and `first_seen` are null or valid, and `udata` is null or points to a
    // `trav_table_t`.
    run_or_return("trav_table_visit_obj", -1, |context| unsafe {
        table::visit_object(context, path, oinfo, first_seen, udata)
    })
}

/// An object callback for `h5trav_visit` that adds the object to the `trav_table_t` in `udata`. If
/// `already_visited` is true, adds `path` to the `links` of the existing element instead. Returns 0 on
/// success, or -1 on failure.
///
/// # Safety
/// Each pointer must be NULL or valid, and a non-NULL `udata` must point to a `trav_table_t`.
#[unsafe(no_mangle)]
#[cfg(abi_2)]
pub unsafe extern "C" fn trav_table_visit_obj(
    path: *const c_char,
    oinfo: *const H5O_info2_t,
    already_visited: bool,
    seen: *const trav_seen_t,
    udata: *mut c_void,
) -> c_int {
    // SAFETY: `path`, `oinfo` and `seen` are null or valid, and `udata` is null or points to a
    // `trav_table_t`.
    run_or_return("trav_table_visit_obj", -1, |context| unsafe {
        let first_seen =
            if already_visited { crate::capi::memory::borrow_ref(seen)?.path } else { ptr::null_mut() };
        table::visit_object(context, path, oinfo, first_seen, udata)
    })
}
