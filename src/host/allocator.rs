//! The global allocator: the system allocator, except that a failed allocation prints a diagnostic and exits
//! with the tool's failure status instead of aborting.
//!
//! Allocations whose size depends on the input file use the helpers in `model::fallible` and return an error.
//! This module handles the remaining small allocations, which cannot report a failure.

use super::diagnostics;
use crate::model::fallible::is_allocation_fallible;
use std::alloc::{GlobalAlloc, Layout, System};

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn exit_if_null(pointer: *mut u8) -> *mut u8 {
    if pointer.is_null() && !is_allocation_fallible() {
        diagnostics::print_diagnostic(format_args!("out of memory"));
        super::exit::exit_immediately();
    }
    pointer
}

// SAFETY: every method forwards its arguments to `System` and returns its result unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc::alloc` requires `layout` to have a nonzero size.
        exit_if_null(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc::alloc_zeroed` requires `layout` to have a nonzero size.
        exit_if_null(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: `System` allocated `pointer` with `layout`, and `GlobalAlloc::realloc` requires a valid
        // `new_size`.
        exit_if_null(unsafe { System.realloc(pointer, layout, new_size) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `System` allocated `pointer` with `layout`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Raises glibc's mmap and trim thresholds so that freed tile buffers are reused. If they were returned to
/// the kernel, each page would have to be mapped again.
pub fn retain_freed_memory() {
    // SAFETY: `mallopt` takes no pointers.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 16 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
    }
}
