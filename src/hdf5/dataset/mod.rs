//! Datasets, and reading and writing their values through libhdf5.

pub mod chunks;
pub mod filter;
mod mappings;
pub mod reader;
mod sources;
pub mod storage;
pub mod stored_reader;

use super::dataspace::{Dataspace, Extent};
use super::datatype::Datatype;
use super::datatype::memory_type::MemoryType;
use super::datatype::values::ValueBuffer;
use super::error::{check_status, check_status_and_file_limit};
use super::object::location::{Handle, Location};
use super::sys::{self, GLUE_ALL, GLUE_DEFAULT, hid_t};
use crate::model::Result;
use crate::model::dataspace::selection::Selection;
use crate::model::dataspace::tiles::{Tile, count_elements};
use std::rc::Rc;
use storage::CreationProperties;

/// A borrowed dataset identifier with its dataspace.
#[derive(Clone)]
pub struct Dataset {
    location: Location,
    space: Rc<Dataspace>,
    extent: Extent,
}

impl Dataset {
    pub fn new(location: Location) -> Result<Self> {
        let mut space = None;
        // A virtual dataset's extent can depend on its sources.
        check_status_and_file_limit(|| {
            // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
            let id = unsafe { call!(H5Dget_space(location.id())) };
            space = (id >= 0).then(|| Dataspace::new(id));
            id
        })?;
        let space = space.expect("H5Dget_space succeeded");
        Ok(Self { location, extent: space.get_extent()?, space: Rc::new(space) })
    }

    pub fn location(&self) -> Location {
        self.location
    }

    pub fn get_datatype(&self) -> Result<Datatype> {
        Datatype::from_dataset(self.location)
    }

    pub fn extent(&self) -> &Extent {
        &self.extent
    }

    /// Returns the allocated size of `dataset` in bytes, which is 0 if it is virtual or was never written.
    /// For a chunked dataset, libhdf5 traverses the entire chunk index.
    pub fn get_storage_size(dataset: Location) -> Result<u64> {
        let mut size = 0;
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        check_status(|| unsafe {
            size = call!(H5Dget_storage_size(dataset.id()));
            // `H5Dget_storage_size` also returns 0 on failure, so check the error stack.
            if size == 0 { -call!(H5Eget_num(GLUE_DEFAULT)).abs() } else { 0 }
        })?;
        Ok(size)
    }

    /// True only if the values of `dataset` are allocated contiguously in its own file.
    /// This is faster than querying the creation properties.
    pub fn has_contiguous_data(dataset: Location) -> bool {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        let address = super::suppress_error_output(|| unsafe { call!(H5Dget_offset(dataset.id())) });
        // Other datasets have the address -1. For external storage, libhdf5 adds the user block size, a
        // power of two.
        address.wrapping_add(1).count_ones() > 1
    }

    pub fn get_creation_properties(&self) -> Result<CreationProperties> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        CreationProperties::new(Handle::new(unsafe { check!(H5Dget_create_plist(self.location.id())) }?))
    }

    /// Calls `transfer` with a memory dataspace and a file dataspace that select `region`.
    /// The memory dataspace describes a buffer that holds `tile`.
    pub(crate) fn transfer_selection(
        &self,
        selection: &Selection,
        [tile, region]: [&Tile; 2],
        transfer: impl FnOnce(hid_t, hid_t) -> Result<sys::herr_t>,
    ) -> Result<()> {
        assert!(tile.shape.len() == self.extent.dims().len() && region.intersect(tile) == *region);
        if tile == region && tile.shape == self.extent.dims() {
            // An explicit memory dataspace makes libhdf5 check the buffer size.
            return transfer(self.space.select_all()?, GLUE_ALL).map(drop);
        }
        self.space.select_hyperslabs(&selection.list_hyperslabs(region))?;
        // If the memory dataspace has the tile's shape, libhdf5 maps chunks by block instead of by element.
        let memory_space = Dataspace::create_simple(&tile.shape)?;
        if tile != region {
            memory_space.select_hyperslabs(&[Vec::from_fn(tile.shape.len(), |axis| {
                [region.start[axis] - tile.start[axis], 1, region.shape[axis], 1]
            })])?;
        }
        transfer(memory_space.id(), self.space.id()).map(drop)
    }

    /// Reads `tile` of `selection`. libhdf5 converts the values to `memory_type`.
    pub fn read(
        &self,
        memory_type: &Rc<MemoryType>,
        selection: &Selection,
        tile: &Tile,
    ) -> Result<ValueBuffer> {
        super::object::reference::check_references_readable(
            self.location,
            memory_type.descriptor(),
            self.extent.element_count(),
        )?;
        ValueBuffer::read_with(memory_type, count_elements(&tile.shape), |datatype, buffer| {
            // SAFETY: `buffer` is sized for `tile`, which is the extent of `memory_space`.
            self.transfer_selection(selection, [tile; 2], |memory_space, file_space| unsafe {
                self.read_into(datatype, memory_space, file_space, buffer)
            })
        })
    }

    /// # Safety
    /// `buffer` must be valid for writes of every element in the extent of `memory_space`, in `datatype`.
    pub(crate) unsafe fn read_into(
        &self,
        datatype: hid_t,
        memory_space: hid_t,
        file_space: hid_t,
        buffer: *mut std::ffi::c_void,
    ) -> Result<sys::herr_t> {
        // SAFETY: the caller guarantees that `buffer` is sized for `memory_space`.
        unsafe {
            check!(H5Dread(self.location.id(), datatype, memory_space, file_space, GLUE_DEFAULT, buffer))
        }
    }

    /// Writes `region`, which must lie within `tile`. `values` holds all of `tile`.
    pub fn write(&self, tile: &Tile, region: &Tile, values: &ValueBuffer) -> Result<()> {
        assert_eq!(values.len() as u64, count_elements(&tile.shape));
        // SAFETY: `values` holds all of `tile`, which is the extent of `memory_space`.
        self.transfer_selection(
            &Selection::from_dims(self.extent.dims()),
            [tile, region],
            |memory_space, file_space| unsafe {
                check!(H5Dwrite(
                    self.location.id(),
                    values.datatype_id(),
                    memory_space,
                    file_space,
                    GLUE_DEFAULT,
                    values.as_ptr()
                ))
            },
        )
    }
}
