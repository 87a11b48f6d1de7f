//! Limits the values that a worker process prints for one object, because it keeps its output in memory. The parent
//! prints a larger object, with threads.

use crate::host::processes;
use crate::model::{ErrorKind, Result};
use std::cell::Cell;

const MAX_BYTES_PER_OBJECT: u64 = 32 << 10;

thread_local! {
    static USED_BYTES: Cell<u64> = const { Cell::new(0) };
}

pub fn reset_budget() {
    USED_BYTES.set(0);
}

/// In a worker, adds the result of `count_bytes` to the object's total. Fails if that exceeds the limit.
pub fn reserve_bytes(count_bytes: impl FnOnce() -> u64) -> Result<()> {
    if processes::is_worker() {
        USED_BYTES.set(USED_BYTES.get().saturating_add(count_bytes()));
    }
    Ok((USED_BYTES.get() <= MAX_BYTES_PER_OBJECT).ok_or(ErrorKind::Aborted)?)
}
