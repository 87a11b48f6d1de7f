//! Copies strings out of libhdf5.

use super::error::check_status;
use crate::model::fallible::{allocate_zeroed, try_concat};
use crate::model::{Result, TryGrow};
use std::ffi::{CStr, c_char};

/// Copies and frees the string that `allocate` gets from libhdf5. A null pointer is an error.
///
/// # Safety
/// `allocate` must return null, or a NUL-terminated string that the caller frees with `H5free_memory`.
pub(super) unsafe fn take_allocated_string(allocate: impl FnOnce() -> *mut c_char) -> Result<Vec<u8>> {
    let mut string = std::ptr::null_mut();
    check_status(|| {
        string = allocate();
        -i32::from(string.is_null())
    })?;
    // SAFETY: `string` is not null, so it is NUL-terminated and we own it. It is not used after the free.
    unsafe {
        let copy = try_concat(&[CStr::from_ptr(string).to_bytes()]);
        call!(H5free_memory(string.cast()));
        Ok(copy?)
    }
}

/// Returns a string from `read(buffer, size)`, which fills `buffer` and returns the untruncated length.
pub(super) fn read_string(mut read: impl FnMut(*mut c_char, usize) -> Result<isize>) -> Result<Vec<u8>> {
    let mut stack_buffer = [0; 256];
    let length = read(stack_buffer.as_mut_ptr().cast(), stack_buffer.len())? as usize;
    let mut string = Vec::new();
    if length < stack_buffer.len() {
        string.try_extend(&stack_buffer[..length])?;
    } else {
        string = allocate_zeroed(length + 1)?;
        read(string.as_mut_ptr().cast(), string.len())?;
    }
    // Some libhdf5 versions include the NUL terminator in `length`.
    string.truncate(string.iter().position(|&byte| byte == 0).unwrap_or(length));
    Ok(string)
}
