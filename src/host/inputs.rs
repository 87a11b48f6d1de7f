//! Detects an input file that changes during a run. libhdf5 would not: it reads zeros past the end of a file.
#![forbid(unsafe_code)]

use super::staging::{Inode, get_inode, list_open_files};
use crate::model::text::Escaped;
use crate::model::{Error, Result};
use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;
use std::{fs, mem};

#[derive(Clone, Copy, PartialEq)]
struct FileState {
    inode: Inode,
    size: u64,
    modification_time: SystemTime,
}

/// The state of each input when it was first opened, and whether it had another state at a later opening.
fn lock_inputs() -> MutexGuard<'static, BTreeMap<PathBuf, (FileState, bool)>> {
    static INPUTS: Mutex<BTreeMap<PathBuf, (FileState, bool)>> = Mutex::new(BTreeMap::new());
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn read_state(path: &Path) -> Option<FileState> {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some(FileState {
        inode: get_inode(&metadata),
        size: metadata.len(),
        modification_time: metadata.modified().ok()?,
    })
}

/// Records the state of the file at `path`, which is about to be opened. Returns whether it is a regular file.
pub fn record_file(path: &Path) -> bool {
    let Some(state) = read_state(path) else { return false };
    let mut inputs = lock_inputs();
    let (first_state, has_changed) = inputs.entry(path.to_owned()).or_insert((state, false));
    *has_changed |= *first_state != state;
    true
}

/// Runs `open`, which opens the input `name`, and records its files. A driver may derive several from `name`.
pub fn record_opened_files<T>(name: &CStr, open: impl FnOnce() -> T) -> T {
    if record_file(Path::new(OsStr::from_bytes(name.to_bytes()))) {
        return open();
    }
    let previously_open_files = list_open_files();
    let result = open();
    for (descriptor_path, _) in
        list_open_files().into_iter().filter(|file| !previously_open_files.contains(file))
    {
        record_file(&fs::read_link(descriptor_path).unwrap_or_default());
    }
    result
}

/// Fails if a recorded file has changed, and forgets all files. An open file is not affected if it is renamed,
/// removed or replaced, so that alone is no change.
pub fn check_files_unchanged() -> Result<()> {
    for (path, (first_state, has_changed)) in mem::take(&mut *lock_inputs()) {
        let state = read_state(&path).filter(|state| state.inode == first_state.inode).unwrap_or(first_state);
        if has_changed || state != first_state {
            let change = if state.size < first_state.size { "truncated" } else { "modified" };
            return Err(Error::unreadable(format_args!("the file was {change} while it was being read"))
                .add_operation_context(format_args!("read \"{}\"", Escaped(path.as_os_str().as_bytes()))));
        }
    }
    Ok(())
}

pub fn sum_recorded_sizes() -> u64 {
    lock_inputs().values().map(|(state, _)| state.size).sum()
}

/// Returns whether any recorded file is one of `inodes`.
pub fn has_recorded_any(inodes: &[Inode]) -> bool {
    !inodes.is_empty() && lock_inputs().values().any(|(state, _)| inodes.contains(&state.inode))
}

/// Forgets all recorded files, and returns whether there were any.
pub(super) fn clear_recorded_files() -> bool {
    !mem::take(&mut *lock_inputs()).is_empty()
}
