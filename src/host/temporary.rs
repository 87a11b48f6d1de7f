//! The single temporary directory of the process, stored so that a signal handler can remove it.

use super::signals;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RawDir, open, unlinkat};
use std::ffi::{CStr, CString, c_char};
use std::fs::Permissions;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::Relaxed};
use std::{io, ptr};

static DIRECTORY_PATH: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());
/// The directory is opened at creation, because no file descriptor may be available when it is removed.
static DIRECTORY_DESCRIPTOR: AtomicI32 = AtomicI32::new(-1);

/// Creates a directory in `parent` whose name starts with `prefix`, and returns its path.
pub fn create_directory(parent: &Path, prefix: &str) -> io::Result<PathBuf> {
    signals::with_signals_blocked(|| {
        // Restrict access to the owner: the file being replaced may have stricter permissions than the
        // default.
        let owner_only = Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new().prefix(prefix).permissions(owner_only).tempdir_in(parent)?;
        let path = CString::new(directory.path().as_os_str().as_bytes())?;
        DIRECTORY_DESCRIPTOR
            .store(open(&path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?.into_raw_fd(), Relaxed);
        DIRECTORY_PATH.store(path.into_raw(), Relaxed);
        Ok(directory.keep())
    })
}

/// Makes [`remove_directory`] do nothing.
pub fn keep_directory() {
    DIRECTORY_PATH.store(ptr::null_mut(), Relaxed);
}

/// Removes the directory and its files. Uses only system calls, so it is async-signal-safe.
pub fn remove_directory() {
    let Some(path) = ptr::NonNull::new(DIRECTORY_PATH.swap(ptr::null_mut(), Relaxed)) else { return };
    // SAFETY: the swap returns the non-null path to exactly one caller, which then owns the descriptor. The
    // path is a C string that is never freed.
    let (directory, path) =
        unsafe { (OwnedFd::from_raw_fd(DIRECTORY_DESCRIPTOR.load(Relaxed)), CStr::from_ptr(path.as_ptr())) };
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut entries = RawDir::new(&directory, &mut buffer);
    // Errors are ignored: "." and ".." cannot be unlinked, and the process is about to exit.
    while let Some(Ok(entry)) = entries.next() {
        let _ = unlinkat(&directory, entry.file_name(), AtFlags::empty());
    }
    let _ = unlinkat(CWD, path, AtFlags::REMOVEDIR);
}
