//! Output through C's `stdout`, which keeps it in order with the tool's output, and terminal control for the
//! progress line.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Erases from the cursor to the end of the line. The cursor is kept in column 0, so this clears the whole
/// line.
const ERASE_TO_LINE_END: &str = "\x1b[K";

/// Whether the progress line is on the terminal. A signal handler reads this.
static IS_PROGRESS_VISIBLE: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    pub static mut stdout: *mut libc::FILE;
}

pub fn get_c_stdout() -> *mut libc::FILE {
    // SAFETY: the C library initializes `stdout` before any code of this library runs.
    unsafe { stdout }
}

/// Writes `bytes` to C's `stdout`. As with `printf`, a failed write only sets the stream's error indicator.
pub fn print_bytes(bytes: &[u8]) {
    // SAFETY: `fwrite` reads `bytes.len()` bytes from the slice, and `stdout` is a valid stream.
    unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), get_c_stdout()) };
}

/// Erases the progress line, and prints the concatenation of `parts`.
pub fn print_parts(parts: &[&[u8]]) {
    erase_progress_line();
    parts.iter().for_each(|part| print_bytes(part));
}

pub fn print_json(document: &impl serde::Serialize) {
    struct Stdout;
    impl Write for Stdout {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            print_parts(&[bytes]);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    serde_json::to_writer_pretty(io::BufWriter::new(Stdout), document).expect("a report is valid JSON");
    print_bytes(b"\n");
}

pub fn flush_stdout() {
    // SAFETY: `stdout` is a valid stream.
    unsafe { libc::fflush(get_c_stdout()) };
}

/// Returns the number of unflushed bytes in the buffer of C's `stdout`.
pub fn get_buffered_byte_count() -> usize {
    unsafe extern "C" {
        fn __fpending(stream: *mut libc::FILE) -> usize;
    }
    // SAFETY: `stdout` is a valid stream.
    unsafe { __fpending(get_c_stdout()) }
}

/// Returns the width in columns of the terminal on stderr, or `None` if this process is a background job.
pub fn get_foreground_width() -> Option<usize> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: `size` is valid for writes, and is unchanged if `TIOCGWINSZ` fails. The other calls take no
    // pointers.
    let (foreground_group, process_group) = unsafe {
        libc::ioctl(libc::STDERR_FILENO, libc::TIOCGWINSZ, &mut size);
        (libc::tcgetpgrp(libc::STDERR_FILENO), libc::getpgrp())
    };
    (foreground_group <= 0 || foreground_group == process_group).then_some(if size.ws_col == 0 {
        80
    } else {
        size.ws_col.into()
    })
}

/// Replaces the progress line on stderr with `line`, which must fit the terminal width.
pub fn show_progress_line(line: &str) {
    let _ = io::stderr().write_all(format!("\r{line}{ERASE_TO_LINE_END}\r").as_bytes());
    if IS_PROGRESS_VISIBLE.swap(true, Relaxed) {
        return;
    }
    if io::stdout().is_terminal() {
        // The escape sequence stays in stdout's line buffer, and is flushed just before the tool's next
        // output.
        print_bytes(ERASE_TO_LINE_END.as_bytes());
    }
}

/// Erases the progress line if it is visible. Async-signal-safe.
pub fn erase_progress_line() {
    if IS_PROGRESS_VISIBLE.load(Relaxed) && IS_PROGRESS_VISIBLE.swap(false, Relaxed) {
        // SAFETY: the pointer and the length describe a static string.
        unsafe {
            libc::write(libc::STDERR_FILENO, ERASE_TO_LINE_END.as_ptr().cast(), ERASE_TO_LINE_END.len())
        };
    }
}

/// Returns whether stdout's output can appear on a terminal. True for a pipe, because `| less` and `| grep`
/// write to the same terminal.
pub fn may_stdout_reach_terminal() -> bool {
    let stream = io::stdout();
    let metadata =
        stream.as_fd().try_clone_to_owned().and_then(|descriptor| File::from(descriptor).metadata());
    stream.is_terminal()
        || !metadata.is_ok_and(|metadata| metadata.is_file() || metadata.file_type().is_char_device())
}
