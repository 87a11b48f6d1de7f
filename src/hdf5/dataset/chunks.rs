//! Direct access to a dataset's raw chunks and chunk index.

use super::Dataset;
use super::storage::CreationProperties;
use crate::hdf5::callback::IterationCallback;
use crate::hdf5::error::check_status;
use crate::hdf5::run_probe;
use crate::hdf5::sys::{self, GLUE_DEFAULT};
use crate::model::dataset::allocation::{ChunkSet, unswizzle_chunk_offset};
use crate::model::dataset::storage::Filter;
use crate::model::dataspace::tiles::Tile;
use crate::model::fallible::allocate_zeroed;
use crate::model::filter::codec::{StoredChunk, build_chunk_size_error};
use crate::model::filter::packing;
use crate::model::{Error, OutOfMemory, Result, TryGrow};
use std::ffi::{c_int, c_uint, c_void};
use std::fmt::Display;

fn create_corrupt_index_error(reason: impl Display) -> Error {
    Error::unreadable(format_args!("corrupt chunk index: {reason}"))
}

impl Dataset {
    /// Returns the stored size of the chunk at `start`. Fails if the chunk is not allocated.
    fn get_chunk_storage_size(&self, start: &[u64]) -> Result<usize> {
        assert_eq!(start.len(), self.extent().dims().len());
        let mut size = 0;
        // SAFETY: `start` has one coordinate per dimension, as asserted above, and `size` is valid for
        // writes.
        unsafe { check!(H5Dget_chunk_storage_size(self.location().id(), start.as_ptr(), &mut size)) }?;
        (size > 0)
            .ok_or_else(|| create_corrupt_index_error(format_args!("the chunk at {start:?} has size 0")))?;
        Ok(size.try_into().map_err(OutOfMemory::from)?)
    }

    /// Reads the allocated chunk at `start` without decoding it.
    pub fn read_chunk(&self, start: &[u64]) -> Result<StoredChunk> {
        let size = self.get_chunk_storage_size(start)?;
        let mut chunk = StoredChunk { filter_mask: 0, bytes: allocate_zeroed(size)? };
        let buffer = chunk.bytes.as_mut_ptr().cast();
        // SAFETY: `buffer` has the chunk's stored size, and the size query has checked the length of `start`.
        check_status(|| unsafe {
            sys::glue_read_chunk(self.location().id(), start.as_ptr(), &mut chunk.filter_mask, buffer, size)
        })?;
        Ok(chunk)
    }

    /// Fails if the chunk at `start` is allocated but cannot decode to `decoded_size` bytes through
    /// `filters`.
    pub(crate) fn validate_chunk(
        &self,
        start: &[u64],
        filters: &[Filter],
        decoded_size: usize,
    ) -> Result<()> {
        // A lookup failure is ignored here: if the chunk index is corrupt, the subsequent read fails.
        run_probe(|| self.get_chunk_storage_size(start))?
            .map_or(Ok(()), |_| packing::validate_chunk_size(filters, self.read_chunk(start)?, decoded_size))
    }

    /// Returns a function that stores a raw chunk. `creation_properties` must be those of this dataset.
    pub fn create_chunk_writer(
        &self,
        creation_properties: &CreationProperties,
    ) -> Result<impl Fn(&[u64], &StoredChunk) -> Result<()> + use<'_>> {
        let may_exist = creation_properties.get_nondefault_allocation_time()?.is_some()
            && !creation_properties.storage.filters.is_empty();
        Ok(move |start: &[u64], chunk: &StoredChunk| {
            // libhdf5 keeps the filter mask of an allocated chunk, unless the chunk's size changes.
            if may_exist {
                self.write_chunk(
                    start,
                    &StoredChunk { filter_mask: 0, bytes: vec![0; 1 + usize::from(chunk.bytes.len() == 1)] },
                )?;
            }
            self.write_chunk(start, chunk)
        })
    }

    fn write_chunk(
        &self,
        start: &[u64],
        StoredChunk { filter_mask: mask, bytes }: &StoredChunk,
    ) -> Result<()> {
        assert_eq!(start.len(), self.extent().dims().len());
        let id = self.location().id();
        // SAFETY: `start` has one coordinate per dimension, and `bytes` is passed with its length.
        unsafe {
            check!(H5Dwrite_chunk(
                id,
                GLUE_DEFAULT,
                *mask,
                start.as_ptr(),
                bytes.len(),
                bytes.as_ptr().cast()
            ))
        }
        .map(drop)
    }

    /// Calls `visit` with the start coordinates and the stored size of each allocated chunk.
    fn for_each_chunk<F: FnMut(&[u64], u64) -> Result<()>>(&self, visit: F) -> Result<()> {
        unsafe extern "C" fn trampoline<F: FnMut(&[u64], u64) -> Result<()>>(
            start: *const u64,
            _: c_uint,
            _: sys::haddr_t,
            size: u64,
            data: *mut c_void,
        ) -> c_int {
            // SAFETY: `start` has `rank` coordinates, and `data` is the pointer passed below.
            unsafe {
                IterationCallback::<(F, usize)>::invoke_closure(data, |(visit, rank)| {
                    visit(std::slice::from_raw_parts(start, *rank), size)
                })
            }
        }
        // SAFETY: `data` points to the `IterationCallback` that `trampoline` expects.
        IterationCallback::iterate((visit, self.extent().dims().len()), |data| unsafe {
            check!(H5Dchunk_iter(self.location().id(), GLUE_DEFAULT, Some(trampoline::<F>), data))
        })
    }

    /// Returns the set of allocated chunks. `chunk_dims` must be the dataset's chunk dimensions.
    pub(crate) fn list_allocated_chunks(&self, chunk_dims: &[u64], has_filters: bool) -> Result<ChunkSet> {
        let [mut min_size, mut max_size] = [u64::MAX, 0];
        let chunks = self.list_chunks(chunk_dims, |size| {
            [min_size, max_size] = [min_size.min(size), max_size.max(size)]
        })?;
        // For an unfiltered chunk, libhdf5's size query returns the nominal size, but a read uses the
        // stored size.
        if let Some(first_chunk) = chunks.iter().next().filter(|_| !has_filters) {
            let size = self.get_chunk_storage_size(&first_chunk.start)?;
            if let Some(unexpected_size) =
                [min_size, max_size].into_iter().find(|&stored_size| stored_size != size as u64)
            {
                return Err(build_chunk_size_error(unexpected_size as usize, size));
            }
        }
        Ok(chunks)
    }

    fn list_chunks(&self, chunk_dims: &[u64], mut record_size: impl FnMut(u64)) -> Result<ChunkSet> {
        let extent = self.extent();
        let empty_set = ChunkSet::new(extent.dims(), chunk_dims)?;
        let mut unlimited_axes = (0..chunk_dims.len()).filter(|&axis| extent.max_dims()[axis] == u64::MAX);
        let (Some(axis @ 1..), None) = (unlimited_axes.next(), unlimited_axes.next()) else {
            let mut chunks = empty_set;
            let mut in_bounds_count = 0;
            self.for_each_chunk(|start, size| {
                record_size(size);
                chunks.add_chunk(start).map(|is_in_bounds| in_bounds_count += usize::from(is_in_bounds))
            })?;
            chunks.sort_and_dedup();
            return (chunks.len() == in_bounds_count)
                .then_some(chunks)
                .ok_or_else(|| create_corrupt_index_error("a chunk is listed more than once"));
        };
        // Some libhdf5 versions report permuted coordinates if the only unlimited dimension is not the first.
        let mut listed_coordinates = Vec::new();
        self.for_each_chunk(|start, size| {
            record_size(size);
            Ok(listed_coordinates.try_extend(start)?)
        })?;
        let mut chunks = empty_set;
        let mut is_consistent = false;
        for are_axes_permuted in [false, true] {
            // Each chunk is verified by a lookup, so even the wrong interpretation adds only allocated
            // chunks.
            let mut are_all_found = true;
            for start in listed_coordinates.chunks(chunk_dims.len()) {
                let start = if are_axes_permuted {
                    unswizzle_chunk_offset(start, chunk_dims, extent.max_dims(), axis)
                } else {
                    start.to_vec()
                };
                if Tile::from_dims(extent.dims()).contains(&start) {
                    are_all_found = run_probe(|| self.get_chunk_storage_size(&start))?.is_some()
                        && chunks.add_chunk(&start)?;
                }
                if !are_all_found {
                    break;
                }
            }
            chunks.sort_and_dedup();
            is_consistent |= are_all_found;
            if chunks.len() == listed_coordinates.len() / chunk_dims.len() {
                return Ok(chunks);
            }
        }
        is_consistent
            .then_some(chunks)
            .ok_or_else(|| create_corrupt_index_error("the lookup of a listed chunk failed"))
    }
}
