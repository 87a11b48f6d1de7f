//! Prints this library's own diagnostics on stderr.
#![forbid(unsafe_code)]

use super::terminal;
use crate::model::Error;
use std::fmt::Arguments;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Prints `message` as one line with the prefix `h5trav-rs: `. Does not allocate, because it also reports
/// allocation failures.
pub fn print_diagnostic(message: Arguments) {
    terminal::erase_progress_line();
    // Flush stdout so that the tool's earlier output precedes the diagnostic.
    terminal::flush_stdout();
    // A line that fits the buffer takes a single write, so it does not interleave with other processes'
    // output.
    let mut buffer = io::Cursor::new([0; 1024]);
    let write_line = |writer: &mut dyn Write| writeln!(writer, "h5trav-rs: {message}");
    // A failed write to stderr cannot be reported.
    let _ = match write_line(&mut buffer) {
        Ok(()) => io::stderr().write_all(&buffer.get_ref()[..buffer.position() as usize]),
        Err(_) => write_line(&mut io::stderr()),
    };
}

/// Prints `error` as a diagnostic. All errors are printed through this function.
pub fn report_error(error: &Error) {
    print_diagnostic(format_args!("{error}"));
    record_error(format_args!("{error}"));
}

/// The errors for a JSON report. `None` if there is no such report.
fn lock_recorded_errors() -> MutexGuard<'static, Option<Vec<String>>> {
    static ERRORS: Mutex<Option<Vec<String>>> = Mutex::new(None);
    ERRORS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start_recording_errors() {
    *lock_recorded_errors() = Some(Vec::new());
}

pub fn record_error(message: Arguments) {
    lock_recorded_errors().iter_mut().for_each(|errors| errors.push(message.to_string()));
}

pub fn take_recorded_errors() -> Vec<String> {
    lock_recorded_errors().take().unwrap_or_default()
}
