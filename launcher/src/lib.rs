//! Code shared by the launcher and the A/B runner.
#![forbid(unsafe_code)]

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use std::fs::File;
use std::os::fd::IntoRawFd;
use std::path::{Path, PathBuf};
use std::{io, process};

/// Above the file descriptors that shell scripts use in redirections.
const MIN_DESCRIPTOR: i32 = 50;

/// Returns a path to `library` that is valid as an entry of `LD_PRELOAD`.
///
/// The dynamic linker splits that variable at spaces and colons, expands `$`, and has no quoting. If the
/// path contains one of those characters, this opens the file and returns the descriptor's path under
/// `/proc/<pid>/fd`, which is valid even in a child process that does not inherit the descriptor.
pub fn get_preload_path(library: &Path) -> io::Result<PathBuf> {
    let path = library.canonicalize()?;
    if !path.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Ok(path);
    }
    let descriptor = fcntl_dupfd_cloexec(File::open(path)?, MIN_DESCRIPTOR)?;
    fcntl_setfd(&descriptor, FdFlags::empty())?;
    Ok(format!("/proc/{}/fd/{}", process::id(), descriptor.into_raw_fd()).into())
}
