//! Adapts closures to the callbacks of libhdf5's iteration functions.

use super::sys;
use crate::model::Result;
use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};

/// Wraps a closure as a libhdf5 iteration callback. An error or a panic in the closure stops the iteration.
pub(super) struct IterationCallback<F> {
    closure: F,
    result: std::thread::Result<Result<()>>,
}

impl<F> IterationCallback<F> {
    /// Calls `start_iteration` with the `op_data` pointer for libhdf5, and propagates an error or a panic
    /// of `closure`.
    pub(super) fn iterate(
        closure: F,
        start_iteration: impl FnOnce(*mut c_void) -> Result<sys::herr_t>,
    ) -> Result<()> {
        let mut callback = Self { closure, result: Ok(Ok(())) };
        let status = start_iteration((&raw mut callback).cast());
        callback.result.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        status.map(drop)
    }

    /// Passes the closure to `invoke`, stores the result, and returns the callback's status for libhdf5.
    ///
    /// # Safety
    /// `data` must be the `op_data` pointer of a running [`iterate`](Self::iterate) with the same `F`.
    pub(super) unsafe fn invoke_closure(
        data: *mut c_void,
        invoke: impl FnOnce(&mut F) -> Result<()>,
    ) -> sys::herr_t {
        // SAFETY: `data` points to a live `Self`, which `iterate` does not access during the iteration.
        let callback = unsafe { &mut *data.cast::<Self>() };
        callback.result = panic::catch_unwind(AssertUnwindSafe(|| invoke(&mut callback.closure)));
        // A positive status stops the iteration without pushing an error on libhdf5's stack.
        if matches!(callback.result, Ok(Ok(()))) { 0 } else { 1 }
    }
}
