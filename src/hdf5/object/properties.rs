//! Creation property lists for the objects that h5repack creates.
//!
//! A property list from the input can point into that file's shared message heap, and its filter parameters
//! describe the input's chunks. So each list is built from scratch.

use super::location::{Handle, Location};
use crate::hdf5::dataset::storage::CreationProperties;
use crate::hdf5::datatype::values::ValueBuffer;
use crate::hdf5::sys::{self, GLUE_DEFAULT, H5T_cset_t, hid_t};
use crate::model::Result;
use crate::model::dataset::storage::{Filter, StorageLayout, StorageProperties};
use crate::model::fallible::allocate_zeroed;
use std::ffi::{c_int, c_uint};
use std::ptr;

#[derive(Clone, Copy)]
pub enum PropertyListClass {
    Attribute,
    Dataset,
    Datatype,
    File,
    FileAccess,
    Group,
    Link,
    ObjectCopy,
}

impl PropertyListClass {
    pub fn create_property_list(self) -> Result<Handle> {
        // SAFETY: libhdf5 is initialised, so its class identifier variables are set.
        let id = unsafe {
            check!(H5Pcreate(match self {
                Self::Attribute => *import!(H5P_CLS_ATTRIBUTE_CREATE_ID_g),
                Self::Dataset => *import!(H5P_CLS_DATASET_CREATE_ID_g),
                Self::Datatype => *import!(H5P_CLS_DATATYPE_CREATE_ID_g),
                Self::File => *import!(H5P_CLS_FILE_CREATE_ID_g),
                Self::FileAccess => *import!(H5P_CLS_FILE_ACCESS_ID_g),
                Self::Group => *import!(H5P_CLS_GROUP_CREATE_ID_g),
                Self::Link => *import!(H5P_CLS_LINK_CREATE_ID_g),
                Self::ObjectCopy => *import!(H5P_CLS_OBJECT_COPY_ID_g),
            }))
        };
        id.map(Handle::new)
    }

    /// Creates a property list for a link or an attribute whose name has `encoding`.
    /// Returns `None` if the default list suffices.
    pub(crate) fn create_with_encoding(self, encoding: H5T_cset_t) -> Result<Option<Handle>> {
        if encoding == sys::H5T_CSET_ASCII {
            return Ok(None);
        }
        let list = self.create_property_list()?;
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        unsafe { check!(H5Pset_char_encoding(list.id(), encoding)) }?;
        Ok(Some(list))
    }
}

pub(crate) fn get_id_or_default(list: &Option<Handle>) -> hid_t {
    list.as_ref().map_or(GLUE_DEFAULT, |list| list.id())
}

/// Whether an object tracks and indexes the creation order of its links and attributes, and tracks times.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct TrackingProperties {
    pub link_order_flags: c_uint,
    pub attribute_order_flags: c_uint,
    /// If the source has no timestamps, neither does the copy, so that the output is reproducible.
    has_no_times: bool,
}

fn has_times(object: Location) -> Result<bool> {
    object.get_info(sys::H5O_INFO_TIME).map(|info| info.ctime != 0 || info.mtime != 0)
}

impl TrackingProperties {
    pub fn from_object(object: Location) -> Result<Self> {
        let id = object.id();
        let mut tracking = Self { has_no_times: !has_times(object)?, ..Self::default() };
        // SAFETY: the output pointers refer to integer fields of `tracking`.
        unsafe {
            let list = Handle::new(match object.get_object_type() {
                sys::H5O_TYPE_GROUP => check!(H5Gget_create_plist(id)),
                sys::H5O_TYPE_DATASET => check!(H5Dget_create_plist(id)),
                _ => check!(H5Tget_create_plist(id)),
            }?);
            check!(H5Pget_attr_creation_order(list.id(), &mut tracking.attribute_order_flags))?;
            if object.get_object_type() == sys::H5O_TYPE_GROUP {
                check!(H5Pget_link_creation_order(list.id(), &mut tracking.link_order_flags))?;
            }
        }
        Ok(tracking)
    }

    pub fn apply_to(self, list: Location) -> Result<()> {
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        unsafe {
            check!(H5Pset_attr_creation_order(list.id(), self.attribute_order_flags))?;
            check!(H5Pset_obj_track_times(list.id(), !self.has_no_times))?;
            if self.link_order_flags != 0 {
                check!(H5Pset_link_creation_order(list.id(), self.link_order_flags))?;
            }
        }
        Ok(())
    }
}

fn encode_property_list(list: Location) -> Result<Vec<u8>> {
    let mut size = 0;
    // SAFETY: the first call only sets `size`, and the second gets a buffer of that size.
    unsafe {
        check!(H5Pencode2(list.id(), ptr::null_mut(), &mut size, GLUE_DEFAULT))?;
        let mut bytes = allocate_zeroed::<u8>(size)?;
        check!(H5Pencode2(list.id(), bytes.as_mut_ptr().cast(), &mut size, GLUE_DEFAULT))?;
        Ok(bytes)
    }
}

impl CreationProperties {
    /// Returns a property list with this virtual dataset's mappings. Encoding and decoding the list removes
    /// its dependencies on the file.
    fn copy_virtual_mappings(&self) -> Result<Handle> {
        // SAFETY: a null fill value is allowed, and `H5Pdecode` gets a complete encoded list.
        unsafe {
            let copy = Handle::new(check!(H5Pcopy(self.property_list.id()))?);
            // A fill value would be encoded with its raw pointers, so it is unset here. The caller sets
            // it again.
            if self.get_fill_value_status()? == sys::H5D_FILL_VALUE_USER_DEFINED {
                check!(H5Pset_fill_value(copy.id(), GLUE_DEFAULT, ptr::null()))?;
            }
            let encoded = encode_property_list(*copy)?;
            check!(H5Pdecode(encoded.as_ptr().cast())).map(Handle::new)
        }
    }

    /// Whether the file stores the name of `filter`. `H5Pget_filter2` does not show this, because it returns
    /// the registered name if none is stored. An encoded list has a byte 1 and a prefix of each stored name.
    pub fn has_stored_filter_name(&self, filter: &Filter) -> Result<bool> {
        const ENCODED_NAME_LENGTH: usize = 12;
        let marker = [&[1], &filter.name[..filter.name.len().min(ENCODED_NAME_LENGTH)]].concat();
        let encoded = encode_property_list(*self.property_list)?;
        Ok(!filter.name.is_empty() && encoded.windows(marker.len()).any(|window| window == marker))
    }

    /// Builds the dataset creation property list for a copy of `source`, with `storage_properties` and with
    /// `fill_value` in that buffer's datatype. If `can_apply_filters` is false, libhdf5 must not write
    /// any chunk itself, so the allocation time is not copied.
    pub fn rebuild_property_list(
        &self,
        source: Location,
        storage_properties: &StorageProperties,
        fill_value: Option<&ValueBuffer>,
        can_apply_filters: bool,
    ) -> Result<Handle> {
        let list = if storage_properties.is_virtual() {
            self.copy_virtual_mappings()
        } else {
            PropertyListClass::Dataset.create_property_list()
        }?;
        let [source_id, copy_id] = [self.property_list.id(), list.id()];
        let allocation_time = self
            .get_nondefault_allocation_time()?
            .filter(|_| can_apply_filters && storage_properties.layout != StorageLayout::Compact);
        let [mut order_flags, mut max_compact, mut min_dense] = [0; 3];
        let tracks_times = has_times(source)?;
        // SAFETY: the output pointers refer to local variables, each array is passed with its length, and
        // `fill_value` holds one value of its datatype.
        unsafe {
            match &storage_properties.layout {
                StorageLayout::Compact => _ = check!(H5Pset_layout(copy_id, sys::H5D_COMPACT))?,
                StorageLayout::Chunked(chunk_dims) => {
                    _ = check!(H5Pset_chunk(copy_id, chunk_dims.len() as c_int, chunk_dims.as_ptr()))?
                }
                StorageLayout::Contiguous | StorageLayout::Virtual => {}
            }
            if !storage_properties.filters_partial_chunks {
                check!(H5Pset_chunk_opts(copy_id, sys::H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS))?;
            }
            for filter in &storage_properties.filters {
                let flags = if filter.is_optional { sys::H5Z_FLAG_OPTIONAL } else { sys::H5Z_FLAG_MANDATORY };
                check!(H5Pset_filter(
                    copy_id,
                    filter.id,
                    flags,
                    filter.parameters.len(),
                    filter.parameters.as_ptr()
                ))?;
            }
            if let Some(fill_value) = fill_value {
                assert_eq!(fill_value.len(), 1);
                check!(H5Pset_fill_value(copy_id, fill_value.datatype_id(), fill_value.as_ptr()))?;
            } else if self.get_fill_value_status()? == sys::H5D_FILL_VALUE_UNDEFINED {
                check!(H5Pset_fill_value(copy_id, GLUE_DEFAULT, ptr::null()))?;
            }
            let fill_time = self.get_fill_time()?;
            check!(H5Pset_fill_time(copy_id, fill_time))?;
            if let Some(allocation_time) = allocation_time {
                check!(H5Pset_alloc_time(copy_id, allocation_time))?;
            }
            check!(H5Pget_attr_creation_order(source_id, &mut order_flags))?;
            check!(H5Pset_attr_creation_order(copy_id, order_flags))?;
            check!(H5Pget_attr_phase_change(source_id, &mut max_compact, &mut min_dense))?;
            check!(H5Pset_attr_phase_change(copy_id, max_compact, min_dense))?;

            check!(H5Pset_obj_track_times(copy_id, tracks_times))?;
        }
        Ok(list)
    }
}
