//! Terminates the process after a fatal error or a signal, first removing the progress line and the temporary
//! directory.

use super::{diagnostics, temporary, terminal};
use std::ffi::c_int;
use std::fmt::Arguments;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::{mem, process, ptr};

/// The exit status after a fatal error. It is a static because the allocator needs it.
static FATAL_STATUS: AtomicI32 = AtomicI32::new(1);

pub fn set_fatal_status(status: i32) {
    FATAL_STATUS.store(status, Relaxed);
}

static FATAL_ERROR_HOOK: OnceLock<fn()> = OnceLock::new();

/// Makes [`exit_with_message`] call `hook` before it exits.
pub fn set_fatal_error_hook(hook: fn()) {
    FATAL_ERROR_HOOK.get_or_init(|| hook);
}

fn clean_up() {
    terminal::erase_progress_line();
    temporary::remove_directory();
}

pub fn exit_with_message(message: Arguments) -> ! {
    diagnostics::print_diagnostic(message);
    diagnostics::record_error(message);
    FATAL_ERROR_HOOK.get().inspect(|hook| hook());
    clean_up();
    process::exit(FATAL_STATUS.load(Relaxed))
}

/// Exits with the fatal status without running the `atexit` handlers, which could crash in libhdf5 or
/// deadlock on a lock that this thread holds.
pub fn exit_immediately() -> ! {
    terminal::flush_stdout();
    clean_up();
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(FATAL_STATUS.load(Relaxed)) }
}

/// Installs a cleanup handler for each signal whose default action terminates the process. Signals that the
/// program already handles or ignores are left unchanged.
pub fn install_signal_handlers() {
    use libc::{SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
    const NON_TERMINATING_SIGNALS: [c_int; 7] =
        [SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH];
    // The calls below fail harmlessly for an invalid signal number or a signal that cannot be caught.
    for signal in (1..=libc::SIGRTMAX()).filter(|signal| !NON_TERMINATING_SIGNALS.contains(signal)) {
        // SAFETY: a zeroed `sigaction` is valid, and the first call overwrites it. `handle_signal` has the
        // signature of a signal handler.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            if libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL
            {
                libc::signal(signal, handle_signal as *const () as usize);
            }
        }
    }
}

extern "C" fn handle_signal(signal: c_int) {
    clean_up();
    // SAFETY: all four functions are async-signal-safe.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        // The kernel does not apply a signal's default action to PID 1 of a container.
        if libc::getpid() == 1 {
            libc::_exit(128 + signal);
        }
    }
}
