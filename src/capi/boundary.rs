//! The wrapper around every export: it provides the thread's state, checks the ABI, and catches panics.

use super::array::ArrayIndexRegistry;
use super::memory::NullPointer;
use crate::hdf5;
use crate::hdf5::sys::{H5_VERS_MAJOR, H5_VERS_MINOR};
use crate::host::diagnostics::print_diagnostic;
use crate::host::exit::exit_with_message;
use crate::model::{Error, ErrorKind, Result};
use crate::tools::state::{ProcessState, ThreadState};
use crate::tools::traverse::links::SymbolicLink;
use crate::upstream::releases::{self, ABIS};
use crate::upstream::tools_library;
use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::mem::DropGuard;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, ptr};

/// The reason that an export failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExportError {
    Error(Error),
    NullArgument,
    Panic,
}

impl<E: Into<Error>> From<E> for ExportError {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl From<NullPointer> for ExportError {
    fn from(_: NullPointer) -> Self {
        Self::NullArgument
    }
}

impl fmt::Display for ExportError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Error(error) => formatter.write_str(error.cause()),
            Self::NullArgument => formatter.write_str("a required pointer argument is null"),
            Self::Panic => formatter.write_str("internal error"),
        }
    }
}

/// A pointer to a value in an outer stack frame of this thread, for exports that a C callback calls.
pub struct ScopedPointer<T>(Cell<*const T>);

impl<T> ScopedPointer<T> {
    /// Sets the pointer to `value` while `operation` runs, and then restores the previous pointer.
    ///
    /// # Safety
    /// `value` must be null or remain valid until `operation` returns.
    pub unsafe fn set_during<R>(&self, value: *const T, operation: impl FnOnce() -> R) -> R {
        let _restore = DropGuard::new(self.0.replace(value), |previous| self.0.set(previous));
        operation()
    }

    /// Calls `operation` with the current value, or with `None` if the pointer is null.
    pub fn with<R>(&self, operation: impl FnOnce(Option<&T>) -> R) -> R {
        // SAFETY: the pointer is non-null only while `set_during` is running in an outer frame of this
        // thread, whose caller keeps the value valid.
        operation(unsafe { self.0.get().as_ref() })
    }
}

/// The state that is available to an export.
pub struct ExportContext {
    pub state: ThreadState,
    pub index_registry: &'static ArrayIndexRegistry,
    /// The link whose callback is running. `symlink_is_visited` receives only the link's value as
    /// arguments.
    pub current_link: ScopedPointer<SymbolicLink<'static>>,
    /// The address of the `symlink_trav_t` whose last link was added outside a traversal, so that its
    /// target is not resolved yet. h5ls does this for a link on its command line.
    pub unresolved_list_address: Cell<Option<usize>>,
    /// Set when an export failed to store data. The callback that called it may ignore the failure.
    has_lost_data: Cell<bool>,
}

static PROCESS_STATE: ProcessState = ProcessState::new();
static INDEX_REGISTRY: ArrayIndexRegistry = ArrayIndexRegistry::new();

thread_local! {
    static CONTEXT: ExportContext = const {
        ExportContext {
            state: ThreadState::new(&PROCESS_STATE),
            index_registry: &INDEX_REGISTRY,
            current_link: ScopedPointer(Cell::new(ptr::null())),
            unresolved_list_address: Cell::new(None),
            has_lost_data: Cell::new(false),
        }
    };
}

const _: () = assert!(
    !std::mem::needs_drop::<ExportContext>(),
    "exports must remain usable after thread-locals are dropped"
);

/// Runs `body`, and converts a panic to [`ExportError::Panic`].
pub fn catch_panic<T>(body: impl FnOnce() -> T) -> Result<T, ExportError> {
    panic::catch_unwind(AssertUnwindSafe(body)).map_err(|_| ExportError::Panic)
}

fn run_export<T>(body: impl FnOnce(&ExportContext) -> Result<T, ExportError>) -> Result<T, ExportError> {
    catch_panic(|| {
        initialize_once();
        CONTEXT.with(|context| {
            context.state.start_timer();
            let result = body(context);
            context.state.stop_timer();
            result
        })
    })?
}

/// Runs the body of an export, and returns `error_value` if it fails. A panic or resource exhaustion is
/// also reported on stderr, and sets the tool's failure status.
pub fn run_or_return<T>(
    export_name: &str,
    error_value: T,
    body: impl FnOnce(&ExportContext) -> Result<T, ExportError>,
) -> T {
    run_export(body).unwrap_or_else(|error| {
        if error == ExportError::Panic
            || matches!(&error, ExportError::Error(error) if error.kind().is_resource_exhaustion())
        {
            print_diagnostic(format_args!("{export_name}: {error}"));
            CONTEXT.with(|context| context.has_lost_data.set(true));
            tools_library::set_failure_status();
        }
        error_value
    })
}

/// Runs the body of an export that has no error value. Prints a diagnostic and exits if it fails.
pub fn run_or_exit<T>(export_name: &str, body: impl FnOnce(&ExportContext) -> Result<T, ExportError>) -> T {
    run_export(body).unwrap_or_else(|error| exit_with_message(format_args!("{export_name}: {error}")))
}

/// Converts a traversal's `result` to the return value of `export_name`. On failure, pushes upstream's
/// message onto the tools' error stack.
pub fn convert_traversal_result(export_name: &CStr, result: Result<()>) -> Result<c_int, ExportError> {
    Ok(result.map(|()| 0).inspect_err(|_| tools_library::push_error(export_name, c"traverse failed"))?)
}

impl ExportContext {
    /// Runs `c_code`, and excludes its run time from the `H5TRAV_STATS` timer.
    pub fn run_untimed<T>(&self, c_code: impl FnOnce() -> T) -> T {
        self.state.stop_timer();
        let result = c_code();
        self.state.start_timer();
        result
    }

    /// Runs a caller's callback. Fails if an export that the callback called failed to store data, so
    /// that a table is never silently incomplete.
    pub fn run_callback<T>(&self, callback: impl FnOnce() -> T) -> Result<T> {
        let had_lost_data = self.has_lost_data.take();
        let result = self.run_untimed(callback);
        if self.has_lost_data.get() {
            return Err(ErrorKind::CallbackIgnoredError.into());
        }
        self.has_lost_data.set(had_lost_data);
        Ok(result)
    }
}

extern "C" fn handle_exit() {
    // A panic is ignored, because the process is exiting.
    let _ = catch_panic(|| {
        PROCESS_STATE.shut_down();
        // Callers free some arrays themselves, which leaves their indexes in the registry.
        INDEX_REGISTRY.clear();
    });
}

/// Checks the ABI and registers the exit handler. This is not a library constructor, because a child
/// process that inherits the library but never calls it must be unaffected.
fn initialize_once() {
    static IS_INITIALIZED: AtomicBool = AtomicBool::new(false);
    if IS_INITIALIZED.load(Relaxed) {
        return;
    }
    let library_abi = &ABIS[usize::from(cfg!(abi_2))];
    if let Some([major, minor, patch]) = hdf5::get_library_version()
        && releases::find_abi([major, minor, patch]).is_none_or(|abi| abi.number != library_abi.number)
    {
        exit_with_message(format_args!(
            "this process has HDF5 {major}.{minor}.{patch}, but the library was built for the ABI of HDF5 {} \
             (against {H5_VERS_MAJOR}.{H5_VERS_MINOR}). Build it with HDF5_DIR set to this HDF5 (1.14 or later).",
            library_abi.releases
        ));
    }
    if !IS_INITIALIZED.swap(true, Relaxed) {
        // SAFETY: this library is never unloaded, so `handle_exit` stays mapped until the process
        // exits.
        unsafe { libc::atexit(handle_exit) };
    }
}
