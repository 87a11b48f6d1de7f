//! A libhdf5 error handler that reports the failures that upstream's tools ignore: reading strings for XML
//! output, reading the data of region references, and opening objects and attributes in h5ls.

use super::tools_library;
use crate::hdf5::error::read_error_stack;
use crate::hdf5::sys;
use crate::host::diagnostics::report_error;
use crate::model::Result;
use std::cell::Cell;
use std::ffi::{CStr, c_uint, c_void};
use std::mem::DropGuard;
use std::ptr;

thread_local! {
    /// The tool's own handler, which prints libhdf5's error stack, and its client data.
    static PREVIOUS_HANDLER: Cell<(sys::H5E_auto2_t, *mut c_void)> = const { Cell::new((None, ptr::null_mut())) };
    /// Whether failed metadata queries are also reported, as they are for h5ls.
    static CHECKS_METADATA: Cell<bool> = const { Cell::new(false) };
    static IS_PAUSED: Cell<bool> = const { Cell::new(false) };
}

/// An `H5Ewalk2` callback that copies the function name of the first entry to `function_name`, and stops.
unsafe extern "C" fn copy_function_name(
    _: c_uint,
    entry: *const sys::H5E_error2_t,
    function_name: *mut c_void,
) -> sys::herr_t {
    // SAFETY: `entry` is valid, its `func_name` is null or a C string, and `function_name` points to a
    // `Vec<u8>`.
    unsafe {
        if let Some(name) = (*entry).func_name.as_ref() {
            *function_name.cast::<Vec<u8>>() = CStr::from_ptr(name).to_bytes().to_vec();
        }
    }
    1
}

unsafe extern "C" fn handle_error(stack: sys::hid_t, _: *mut c_void) -> sys::herr_t {
    let mut function_name = Vec::<u8>::new();
    // SAFETY: the client data points to the `Vec<u8>` that `copy_function_name` expects.
    unsafe {
        call!(H5Ewalk2(
            stack,
            sys::H5E_WALK_DOWNWARD,
            Some(copy_function_name),
            (&raw mut function_name).cast()
        ))
    };
    // Reading the error stack also prints a hint if the file format needs a newer HDF5.
    let error = read_error_stack();
    let report_failure = |operation| {
        report_error(&error.add_operation_context(operation));
        tools_library::set_failure_status();
    };
    match (&function_name[..], CHECKS_METADATA.get()) {
        _ if IS_PAUSED.get() => {}
        (b"H5Dread" | b"H5Aread", _) => report_failure("read values"),
        (b"H5Aopen", true) => report_failure("read attributes"),
        ([b'H', b'5', b'D', ..], true) | (b"H5Dget_storage_size" | b"H5Dget_space", _) => {
            report_failure("read dataset metadata")
        }
        // h5ls prints *ERROR*, and the traversal reports the cause.
        (b"H5Oopen", true) => tools_library::set_failure_status(),
        _ => {}
    }
    let (previous_handler, client_data) = PREVIOUS_HANDLER.get();
    // SAFETY: the handler receives the error stack and its own client data, as it would from libhdf5.
    previous_handler.map_or(0, |previous_handler| unsafe { previous_handler(stack, client_data) })
}

/// Installs the handler for the calling thread. Each later failed read is reported and sets the tool's
/// failure status. If `checks_metadata`, so does each failed metadata query.
pub fn install_error_handler(checks_metadata: bool) -> Result<()> {
    CHECKS_METADATA.set(checks_metadata);
    let mut previous_handler = (None, ptr::null_mut());
    // SAFETY: both output pointers are valid for writes. This library is never unloaded, so `handle_error`
    // stays callable.
    unsafe {
        check!(H5Eget_auto2(sys::GLUE_DEFAULT, &mut previous_handler.0, &mut previous_handler.1))?;
        if previous_handler
            .0
            .is_none_or(|handler| !ptr::fn_addr_eq(handler, handle_error as unsafe extern "C" fn(_, _) -> _))
        {
            PREVIOUS_HANDLER.set(previous_handler);
        }
        check!(H5Eset_auto2(sys::GLUE_DEFAULT, Some(handle_error), ptr::null_mut())).map(drop)
    }
}

/// Prints a hint if the last libhdf5 call failed because the file format needs a newer HDF5.
pub fn print_format_hint() {
    read_error_stack();
}

/// Runs `operation`, which reports its own errors, with the handler's reporting paused.
pub fn with_reporting_paused<T>(operation: impl FnOnce() -> T) -> T {
    let _resume = DropGuard::new(IS_PAUSED.replace(true), |was_paused| IS_PAUSED.set(was_paused));
    operation()
}
