//! Converts libhdf5's failures into errors that preserve the cause.

use super::{get_library_version, sys};
use crate::host::diagnostics::print_diagnostic;
use crate::host::limits;
use crate::model::text::Escaped;
use crate::model::{Error, ErrorKind, Result};
use std::cell::Cell;
use std::ffi::{CStr, c_uint, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// A write that runs out of space corrupts libhdf5's cache, so later failures have misleading messages.
static HAS_RUN_OUT_OF_SPACE: AtomicBool = AtomicBool::new(false);

/// Returns the innermost entry of libhdf5's error stack. The next libhdf5 call would clear the stack.
#[cold]
pub(crate) fn read_error_stack() -> Error {
    unsafe extern "C" fn copy_first_entry(
        _: c_uint,
        entry: *const sys::H5E_error2_t,
        error: *mut c_void,
    ) -> sys::herr_t {
        // SAFETY: `entry` is valid, its `desc` is null or NUL-terminated, and `error` points to an `Error`.
        unsafe {
            if !(*entry).desc.is_null() {
                let is_write_error =
                    ((*entry).maj_num, (*entry).min_num) == (*import!(H5E_IO_g), *import!(H5E_WRITEERROR_g));
                let kind = if is_write_error { ErrorKind::WriteFailed } else { ErrorKind::Unreadable };
                *error.cast() = Error::new(kind, Escaped(CStr::from_ptr((*entry).desc).to_bytes()));
            }
        }
        1
    }
    let mut error = Error::from(ErrorKind::Unreadable);
    // SAFETY: `copy_first_entry` expects a pointer to an `Error`, and `error` outlives the call.
    unsafe {
        call!(H5Ewalk2(
            sys::GLUE_DEFAULT,
            sys::H5E_WALK_UPWARD,
            Some(copy_first_entry),
            (&raw mut error).cast()
        ))
    };
    print_format_version_hint(error.cause());
    error
}

/// Prints a hint, once, if `cause` rejects one of the two header messages that have a new version in
/// HDF5 2.0.
fn print_format_version_hint(cause: &str) {
    static HINT: Once = Once::new();
    if let Some("datatype message" | "layout message") = cause.strip_prefix("bad version number for ")
        && let Some([1, minor, patch]) = get_library_version()
    {
        HINT.call_once(|| {
            print_diagnostic(format_args!(
                "the libhdf5 version is 1.{minor}.{patch}, but a file needs 2.0 or later, or is corrupt. \
                 `make install-tools` installs tools built on HDF5 2."
            ))
        });
    }
}

/// Runs the libhdf5 `call`, and converts a negative status into an error.
pub(crate) fn check_status<T: PartialOrd + Default>(call: impl FnOnce() -> T) -> Result<T> {
    match limits::capture_resource_error(call) {
        (status, _) if status >= T::default() => Ok(status),
        (_, Some(exhaustion_kind)) => {
            HAS_RUN_OUT_OF_SPACE.fetch_or(exhaustion_kind == ErrorKind::OutOfSpace, Relaxed);
            Err(exhaustion_kind.into())
        }
        (_, None) if HAS_RUN_OUT_OF_SPACE.load(Relaxed) => Err(ErrorKind::OutOfSpace.into()),
        (_, None) => Err(read_error_stack()),
    }
}

/// Like [`check_status`], but also fails if `call` succeeds after running out of file descriptors.
/// When libhdf5 computes a virtual dataset's extent, it treats a source that it cannot open as missing.
pub(crate) fn check_status_and_file_limit<T: PartialOrd + Default>(call: impl FnOnce() -> T) -> Result<T> {
    match limits::capture_resource_error(|| check_status(call)) {
        (_, Some(ErrorKind::OutOfDescriptors)) => Err(ErrorKind::OutOfDescriptors.into()),
        (result, _) => result,
    }
}

/// Runs `operation` with libhdf5's automatic printing of the error stack disabled.
pub fn suppress_error_output<T>(operation: impl FnOnce() -> T) -> T {
    unsafe extern "C" fn trampoline(body: *mut c_void) {
        // SAFETY: `body` points to the closure below, which outlives the call.
        unsafe { (*body.cast::<&mut dyn FnMut()>())() }
    }
    thread_local! {
        static IS_SUPPRESSED: Cell<bool> = const { Cell::new(false) };
    }
    if IS_SUPPRESSED.replace(true) {
        return operation();
    }
    let mut operation = Some(operation);
    let mut result = None;
    let mut body: &mut dyn FnMut() =
        &mut || result = operation.take().map(|operation| panic::catch_unwind(AssertUnwindSafe(operation)));
    // SAFETY: `trampoline` expects a pointer to `body`. `import!` exits unless the glue's symbols are linked.
    unsafe {
        let _ = (import!(H5Eauto_is_v2), import!(H5Eget_auto2), import!(H5Eset_auto2));
        sys::glue_quietly(Some(trampoline), (&raw mut body).cast());
    }
    IS_SUPPRESSED.set(false);
    result.expect("glue_quietly calls its callback").unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// Runs `operation` without error output. Returns `None` for any failure except resource exhaustion.
pub fn run_probe<T>(operation: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    match suppress_error_output(operation) {
        Err(error) if error.kind().is_resource_exhaustion() => Err(error),
        result => Ok(result.ok()),
    }
}

/// Runs `open`, which opens an object by address. Returns `None` if no object header starts at the address,
/// as after a deletion. An I/O error or a wrong header checksum is still an error.
pub(crate) fn open_if_header_exists<T>(open: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    // libhdf5 uses the same error codes for these cases as for a corrupt live object, so only the innermost
    // message distinguishes them. tests/tools/test_libhdf5_messages.py checks each message in every version.
    const NO_HEADER_MESSAGES: [&str; 7] = [
        "bad object header version",
        "addr overflow",
        "address of object past end of allocation",
        "len not positive after adjustment for EOA",
        "actual len exceeds EOA",
        "incorrect cache entry type",
        "Undefined reference pointer",
    ];
    match suppress_error_output(open) {
        Err(error)
            if error.kind().is_recoverable()
                && NO_HEADER_MESSAGES.iter().any(|message| error.cause().contains(message)) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}
