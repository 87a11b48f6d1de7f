//! A dataset's creation properties.

use super::filter;
use crate::hdf5::datatype::memory_type::MemoryType;
use crate::hdf5::datatype::values::ValueBuffer;
use crate::hdf5::object::location::{Handle, Location};
use crate::hdf5::sys;
use crate::model::dataset::storage::{StorageLayout, StorageProperties};
use crate::model::{Error, Result};
use std::ptr;
use std::rc::Rc;

pub struct CreationProperties {
    pub(crate) property_list: Handle,
    pub storage: StorageProperties,
}

impl CreationProperties {
    pub(crate) fn new(properties: Handle) -> Result<Self> {
        let id = properties.id();
        let mut chunk_options = 0;
        // SAFETY: `chunk_dims` is passed with its length, and `chunk_options` is valid for writes.
        let layout = unsafe {
            match check!(H5Pget_layout(id))? {
                sys::H5D_COMPACT => StorageLayout::Compact,
                sys::H5D_CONTIGUOUS => StorageLayout::Contiguous,
                sys::H5D_VIRTUAL => StorageLayout::Virtual,
                sys::H5D_CHUNKED => {
                    let mut chunk_dims = [0; sys::H5S_MAX_RANK as usize];
                    let rank = check!(H5Pget_chunk(id, chunk_dims.len() as _, chunk_dims.as_mut_ptr()))?;
                    check!(H5Pget_chunk_opts(id, &mut chunk_options))?;
                    StorageLayout::Chunked(chunk_dims[..chunk_dims.len().min(rank as usize)].to_vec())
                }
                layout => return Err(Error::unreadable(format_args!("unknown storage layout {layout}"))),
            }
        };
        let filters_edges = chunk_options & sys::H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS == 0;
        Ok(Self {
            storage: StorageProperties {
                layout,
                filters: filter::get_filter_pipeline(*properties)?,
                filters_partial_chunks: filters_edges,
            },
            property_list: properties,
        })
    }

    /// Wraps a property list that the caller owns, and increments its reference count.
    pub fn from_borrowed(properties: Location) -> Result<Self> {
        Self::new(Handle::from_borrowed(properties)?)
    }

    /// Ensures that libhdf5 can apply every filter in the pipeline. The error names an unavailable filter.
    pub fn ensure_filters_available(&self) -> Result<()> {
        self.storage.filters.iter().try_for_each(filter::ensure_available)
    }

    pub(crate) fn count_external_files(&self) -> Result<u32> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        Ok(unsafe { check!(H5Pget_external_count(self.property_list.id())) }? as u32)
    }

    /// Whether the dataset uses external storage.
    pub fn is_external(&self) -> Result<bool> {
        Ok(self.count_external_files()? > 0)
    }

    pub(crate) fn list_external_file_names(&self) -> Result<Vec<Vec<u8>>> {
        let id = self.property_list.id();
        let get_name = |index| {
            let mut name = vec![0u8; libc::PATH_MAX as usize];
            // SAFETY: `name` is larger than the size passed, and the other output pointers may be null.
            unsafe {
                check!(H5Pget_external(
                    id,
                    index,
                    name.len() - 1,
                    name.as_mut_ptr().cast(),
                    ptr::null_mut(),
                    ptr::null_mut()
                ))
            }?;
            Ok(name.split(|&byte| byte == 0).next().unwrap_or_default().to_vec())
        };
        (0..self.count_external_files()?).map(get_name).collect()
    }

    pub(crate) fn get_fill_value_status(&self) -> Result<sys::H5D_fill_value_t> {
        let mut status = sys::H5D_FILL_VALUE_ERROR;
        // SAFETY: the output pointer refers to a local integer.
        unsafe { check!(H5Pfill_value_defined(self.property_list.id(), &mut status)) }?;
        Ok(status)
    }

    /// Returns the space allocation time, or `None` if it is the default for the storage layout.
    pub(crate) fn get_nondefault_allocation_time(&self) -> Result<Option<sys::H5D_alloc_time_t>> {
        let mut allocation_time = sys::H5D_ALLOC_TIME_ERROR;
        // SAFETY: the output pointer refers to a local integer.
        unsafe { check!(H5Pget_alloc_time(self.property_list.id(), &mut allocation_time)) }?;
        let default_time = match self.storage.layout {
            StorageLayout::Compact => sys::H5D_ALLOC_TIME_EARLY,
            StorageLayout::Contiguous => sys::H5D_ALLOC_TIME_LATE,
            StorageLayout::Chunked(_) | StorageLayout::Virtual => sys::H5D_ALLOC_TIME_INCR,
        };
        Ok((allocation_time != default_time).then_some(allocation_time))
    }

    pub(crate) fn get_fill_time(&self) -> Result<sys::H5D_fill_time_t> {
        let mut time = sys::H5D_FILL_TIME_ERROR;
        // SAFETY: the output pointer refers to a local integer.
        unsafe { check!(H5Pget_fill_time(self.property_list.id(), &mut time)) }?;
        Ok(time)
    }

    /// Returns the user-defined fill value, if there is one.
    pub fn get_user_fill_value(&self, memory_type: &Rc<MemoryType>) -> Result<Option<ValueBuffer>> {
        if self.get_fill_value_status()? != sys::H5D_FILL_VALUE_USER_DEFINED {
            return Ok(None);
        }
        // SAFETY: `buffer` is sized for one value of `datatype`.
        let read = |datatype, buffer| unsafe {
            check!(H5Pget_fill_value(self.property_list.id(), datatype, buffer)).map(drop)
        };
        ValueBuffer::read_with(memory_type, 1, read).map(Some)
    }

    /// Returns the value that a read of an unallocated element produces. `None` means all zeros.
    pub fn get_effective_fill_value(&self, memory_type: &Rc<MemoryType>) -> Result<Option<ValueBuffer>> {
        let is_used = self.storage.is_virtual() || self.get_fill_time()? != sys::H5D_FILL_TIME_NEVER;
        if is_used { self.get_user_fill_value(memory_type) } else { Ok(None) }
    }
}
