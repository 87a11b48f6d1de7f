//! The signal mask of a thread.

use std::{mem, ptr};

/// Runs `operation` with all signals blocked on the calling thread. Threads that it spawns inherit that mask,
/// so signals are delivered only to the host program's own threads.
pub(super) fn with_signals_blocked<T>(operation: impl FnOnce() -> T) -> T {
    // SAFETY: a zeroed `sigset_t` is valid, and every non-null pointer refers to one of the two local sets.
    unsafe {
        let [mut all_signals, mut previous_mask] = mem::zeroed::<[libc::sigset_t; 2]>();
        libc::sigfillset(&mut all_signals);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all_signals, &mut previous_mask);
        let result = operation();
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous_mask, ptr::null_mut());
        result
    }
}
