//! The exports of the block tracker. They do not use libhdf5.

use super::boundary::catch_panic;
use super::memory::{allocate, free};
use crate::model::blocks::{BlockError, BlockSet};
use h5trav_blocks_status_t::*;
use std::ops::Range;
use std::ptr::{self, NonNull};

/// An in-memory set of byte ranges of a file. Adjacent ranges are merged into one block. A set must not
/// be used by several threads at the same time.
pub struct h5trav_blocks_t(BlockSet);

/// The result of a call. Any result other than `H5TRAV_BLOCKS_OK` leaves the set unchanged.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum h5trav_blocks_status_t {
    H5TRAV_BLOCKS_OK = 0,
    /// A pointer argument is NULL.
    H5TRAV_BLOCKS_NULL = -1,
    /// `length` is 0.
    H5TRAV_BLOCKS_ZERO_LENGTH = -2,
    /// `offset + length` exceeds `UINT64_MAX`.
    H5TRAV_BLOCKS_OVERFLOW = -3,
    /// Every byte of the range to insert is already tracked.
    H5TRAV_BLOCKS_DUPLICATE = -4,
    /// Some bytes of the range to insert are already tracked.
    H5TRAV_BLOCKS_OVERLAP = -5,
    /// Some bytes of the range to remove are not tracked, or a search found no block.
    H5TRAV_BLOCKS_NOT_TRACKED = -6,
    /// An internal error in the library. Free the set.
    H5TRAV_BLOCKS_INTERNAL = -7,
}

/// A contiguous range of tracked bytes.
#[repr(C)]
pub struct h5trav_block_t {
    pub offset: u64,
    pub length: u64,
}

/// Exact statistics of a set. Sizes are in bytes. All fields are 0 for an empty set.
#[repr(C)]
pub struct h5trav_blocks_stats_t {
    pub total_bytes: u64,
    pub block_count: u64,
    pub smallest_size: u64,
    /// The number of blocks of `smallest_size` bytes.
    pub smallest_count: u64,
    pub largest_size: u64,
    /// The number of blocks of `largest_size` bytes.
    pub largest_count: u64,
}

/// Runs `operation` and converts its result to a status code. `operation` returns `None` for a null
/// pointer.
fn run_with_status(operation: impl FnOnce() -> Option<Result<(), BlockError>>) -> h5trav_blocks_status_t {
    match catch_panic(operation) {
        Ok(Some(Ok(()))) => H5TRAV_BLOCKS_OK,
        Ok(Some(Err(BlockError::ZeroLength))) => H5TRAV_BLOCKS_ZERO_LENGTH,
        Ok(Some(Err(BlockError::Overflow))) => H5TRAV_BLOCKS_OVERFLOW,
        Ok(Some(Err(BlockError::Duplicate))) => H5TRAV_BLOCKS_DUPLICATE,
        Ok(Some(Err(BlockError::Overlap))) => H5TRAV_BLOCKS_OVERLAP,
        Ok(Some(Err(BlockError::NotTracked))) => H5TRAV_BLOCKS_NOT_TRACKED,
        Ok(None) => H5TRAV_BLOCKS_NULL,
        Err(_) => H5TRAV_BLOCKS_INTERNAL,
    }
}

fn store_block(range: Option<Range<u64>>, block: &mut h5trav_block_t) -> Result<(), BlockError> {
    let range = range.ok_or(BlockError::NotTracked)?;
    *block = h5trav_block_t { offset: range.start, length: range.end - range.start };
    Ok(())
}

/// Creates an empty set. Returns NULL if memory allocation fails. Free the set with
/// `h5trav_blocks_free`.
#[unsafe(no_mangle)]
pub extern "C" fn h5trav_blocks_create() -> *mut h5trav_blocks_t {
    allocate(h5trav_blocks_t(BlockSet::default())).map_or(ptr::null_mut(), NonNull::as_ptr)
}

/// Frees `blocks`. Does nothing if it is NULL.
///
/// # Safety
/// `blocks` must be NULL or a set from `h5trav_blocks_create`, and must not be used afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5trav_blocks_free(blocks: *mut h5trav_blocks_t) {
    if !blocks.is_null() {
        // SAFETY: `blocks` is an initialized set from `malloc` that is not used afterwards.
        unsafe {
            blocks.drop_in_place();
            free(blocks);
        }
    }
}

/// Inserts the range of `length` bytes at `offset`, and merges it with any adjacent blocks.
///
/// # Safety
/// `blocks` must be NULL or a valid set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5trav_blocks_insert(
    blocks: *mut h5trav_blocks_t,
    offset: u64,
    length: u64,
) -> h5trav_blocks_status_t {
    // SAFETY: `blocks` is null or a valid set that no other thread is using.
    run_with_status(|| Some(unsafe { blocks.as_mut() }?.0.insert(offset, length)))
}

/// Removes the range of `length` bytes at `offset`, which must lie within one block. Removing the
/// middle of a block splits it in two.
///
/// # Safety
/// `blocks` must be NULL or a valid set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5trav_blocks_remove(
    blocks: *mut h5trav_blocks_t,
    offset: u64,
    length: u64,
) -> h5trav_blocks_status_t {
    // SAFETY: `blocks` is null or a valid set that no other thread is using.
    run_with_status(|| Some(unsafe { blocks.as_mut() }?.0.remove(offset, length)))
}

/// Stores in `*block` the block that contains the byte at `offset`. Returns `H5TRAV_BLOCKS_NOT_TRACKED`
/// if there is none.
///
/// # Safety
/// `blocks` must be NULL or a valid set, and `block` must be NULL or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5trav_blocks_find(
    blocks: *const h5trav_blocks_t,
    offset: u64,
    block: *mut h5trav_block_t,
) -> h5trav_blocks_status_t {
    // SAFETY: `blocks` is null or a valid set, and `block` is null or valid for writes.
    run_with_status(|| unsafe { Some(store_block(blocks.as_ref()?.0.find_block(offset), block.as_mut()?)) })
}

/// Stores in `*block` the block that contains the byte at `offset`, or else the first block after
/// `offset`. Returns `H5TRAV_BLOCKS_NOT_TRACKED` if there is none.
///
/// To iterate in order, start at offset 0 and continue at `block->offset + block->length`.
///
/// # Safety
/// `blocks` must be NULL or a valid set, and `block` must be NULL or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5trav_blocks_next(
    blocks: *const h5trav_blocks_t,
    offset: u64,
    block: *mut h5trav_block_t,
) -> h5trav_blocks_status_t {
    // SAFETY: `blocks` is null or a valid set, and `block` is null or valid for writes.
    run_with_status(|| unsafe {
        Some(store_block(blocks.as_ref()?.0.find_next_block(offset), block.as_mut()?))
    })
}

/// Stores the statistics of `blocks` in `*stats`.
///
/// # Safety
/// `blocks` must be NULL or a valid set, and `stats` must be NULL or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5trav_blocks_stats(
    blocks: *const h5trav_blocks_t,
    stats: *mut h5trav_blocks_stats_t,
) -> h5trav_blocks_status_t {
    run_with_status(|| {
        // SAFETY: `blocks` is null or a valid set, and `stats` is null or valid for writes.
        let (blocks, stats) = unsafe { (&blocks.as_ref()?.0, stats.as_mut()?) };
        stats.total_bytes = blocks.total_bytes();
        stats.block_count = blocks.count_blocks() as u64;
        (stats.smallest_size, stats.smallest_count) = blocks.get_smallest_size().unwrap_or_default();
        (stats.largest_size, stats.largest_count) = blocks.get_largest_size().unwrap_or_default();
        Some(Ok(()))
    })
}
