//! Queries on object headers.

use super::location::Location;
use crate::hdf5::sys::{self, H5O_info2_t};
use crate::model::Result;
use crate::model::traverse::eviction::{GroupListingSize, NameHeap};
use crate::model::traverse::objects::{ObjectIdentity, Token};
use serde::{Deserialize, Serialize};
use std::ffi::{CStr, c_uint};

// Bits of a header's message masks: 1 << (message type in the file format specification).
const DATASPACE_MESSAGE: u64 = 1 << 0x01;
const LINK_INFO_MESSAGE: u64 = 1 << 0x02;
const DATATYPE_MESSAGE: u64 = 1 << 0x03;
const EXTERNAL_FILES_MESSAGE: u64 = 1 << 0x07;
pub(crate) const FILTER_PIPELINE_MESSAGE: u64 = 1 << 0x0b;
const ATTRIBUTE_MESSAGE: u64 = 1 << 0x0c;
const SYMBOL_TABLE_MESSAGE: u64 = 1 << 0x11;

/// The size of a small group's B-tree, local heap and symbol table node.
pub const SMALL_SYMBOL_TABLE_BYTES: u64 = 1024;

/// `H5O_info2_t` without the file number and token, so that objects with equal headers can share one copy.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
pub struct ObjectHeader {
    pub object_type: sys::H5O_type_t,
    /// True only for a dataset that is known not to use a committed datatype.
    pub has_own_datatype: bool,
    pub link_count: c_uint,
    times: [sys::time_t; 4],
    attribute_count: sys::hsize_t,
}

impl ObjectHeader {
    pub fn new(info: &H5O_info2_t) -> Self {
        let times = [info.atime, info.mtime, info.ctime, info.btime];
        Self {
            object_type: info.type_,
            link_count: info.rc,
            has_own_datatype: false,
            times,
            attribute_count: info.num_attrs,
        }
    }

    pub fn from_object_type(kind: sys::H5O_type_t) -> Self {
        Self { object_type: kind, ..Self::default() }
    }

    pub fn to_object_info(self, identity: ObjectIdentity) -> H5O_info2_t {
        let [atime, mtime, ctime, btime] = self.times;
        let fileno = identity.file_number;
        let token = identity.token.into();
        let type_ = self.object_type;
        let rc = self.link_count;
        let num_attrs = self.attribute_count;
        H5O_info2_t { fileno, token, type_, rc, atime, mtime, ctime, btime, num_attrs }
    }

    /// Derives the header of the member `name` of `group` from its masks of present and shared messages.
    /// Returns `None` if the member is not a dataset.
    pub(crate) fn read_dataset_by_name(group: Location, name: &CStr) -> Result<Option<Self>> {
        const DATASET_MESSAGES: u64 = DATATYPE_MESSAGE | DATASPACE_MESSAGE;
        let messages = group.get_native_info_by_name(name, sys::H5O_NATIVE_INFO_HDR)?.hdr.mesg;
        let has_own_datatype = messages.shared & DATATYPE_MESSAGE == 0;
        let is_dataset = messages.present & (DATASET_MESSAGES | LINK_INFO_MESSAGE | SYMBOL_TABLE_MESSAGE)
            == DATASET_MESSAGES;
        Ok(is_dataset.then_some(Self { has_own_datatype, ..Self::from_object_type(sys::H5O_TYPE_DATASET) }))
    }

    /// Returns the header of the dataset at `token` without a name lookup, because a native token of up to
    /// 8 bytes is a valid object reference. Returns `None` for other objects, but also if the stored
    /// link count is 0, so the caller must then fall back to a lookup by name.
    pub(crate) fn read_dataset_by_address(location: Location, token: Token) -> Option<Self> {
        let mut object_type = sys::H5O_TYPE_UNKNOWN;
        // SAFETY: `token` is large enough for one address, and `object_type` is valid for writes.
        unsafe {
            call!(H5Rget_obj_type2(location.id(), sys::H5R_OBJECT1, token.as_ptr().cast(), &mut object_type))
        };
        (object_type == sys::H5O_TYPE_DATASET).then(|| Self::from_object_type(object_type))
    }
}

/// Estimates the bytes that the open `object` occupies in the metadata cache.
/// Its B-trees and attribute heap are counted only if `include_indexes` is true.
pub fn estimate_metadata_size(object: Location, include_indexes: bool) -> Result<usize> {
    let fields = sys::H5O_NATIVE_INFO_HDR | if include_indexes { sys::H5O_NATIVE_INFO_META_SIZE } else { 0 };
    let sys::H5O_native_info_t { hdr, meta_size: indexes } = object.get_native_info(fields)?;
    let symbol_table_size =
        if hdr.mesg.present & SYMBOL_TABLE_MESSAGE == 0 { 0 } else { SMALL_SYMBOL_TABLE_BYTES };
    let sizes = [
        hdr.space.total,
        symbol_table_size,
        indexes.obj.index_size,
        indexes.attr.index_size,
        indexes.attr.heap_size,
    ];
    // This object is a sample for many others, so each size is capped to limit the effect of an outlier.
    Ok(sizes.map(|size| size.min(8192)).iter().sum::<u64>() as usize)
}

/// Returns the size of the storage for the link names of `group`. libhdf5 reads the group's entire index.
pub fn get_name_heap(group: Location) -> Result<NameHeap> {
    let info = group.get_native_info(sys::H5O_NATIVE_INFO_HDR | sys::H5O_NATIVE_INFO_META_SIZE)?;
    let [heap_size, index_size] =
        [info.meta_size.obj.heap_size, info.meta_size.obj.index_size].map(|size| size as usize);
    let is_dense = info.hdr.mesg.present & SYMBOL_TABLE_MESSAGE == 0;
    Ok(if is_dense {
        NameHeap { local_heap_bytes: 0, fractal_heap_bytes: heap_size + index_size }
    } else {
        NameHeap { local_heap_bytes: heap_size, fractal_heap_bytes: 0 }
    })
}

/// Returns the link count and heap size of `group`, or `None` for a symbol table, where libhdf5 would read
/// every link to count them.
pub fn get_dense_listing_size(group: Location) -> Result<Option<GroupListingSize>> {
    if group.get_native_info(sys::H5O_NATIVE_INFO_HDR)?.hdr.mesg.present & SYMBOL_TABLE_MESSAGE != 0 {
        return Ok(None);
    }
    let heap_size = group.get_native_info(sys::H5O_NATIVE_INFO_META_SIZE)?.meta_size.obj.heap_size as usize;
    Ok(Some(GroupListingSize { link_count: count_links(group)? as usize, heap_bytes: heap_size }))
}

pub(crate) fn count_links(group: Location) -> Result<u64> {
    let mut info = sys::H5G_info_t::default();
    // SAFETY: `info` is valid for writes.
    unsafe { check!(H5Gget_info(group.0, &mut info)) }?;
    Ok(info.nlinks)
}

/// Whether `object` has attribute messages in its header. False if its attributes are in dense storage.
pub fn has_attributes_in_header(object: Location) -> Result<bool> {
    Ok(object.get_native_info(sys::H5O_NATIVE_INFO_HDR)?.hdr.mesg.present & ATTRIBUTE_MESSAGE != 0)
}

pub(crate) fn has_filters_or_external_files(dataset: Location) -> Result<bool> {
    Ok(dataset.get_native_info(sys::H5O_NATIVE_INFO_HDR)?.hdr.mesg.present
        & (FILTER_PIPELINE_MESSAGE | EXTERNAL_FILES_MESSAGE)
        != 0)
}

/// Returns the object header version of `dataset`, or `None` if it has no filter pipeline.
pub fn get_filtered_header_version(dataset: Location) -> Result<Option<c_uint>> {
    let header = dataset.get_native_info(sys::H5O_NATIVE_INFO_HDR)?.hdr;
    Ok((header.mesg.present & FILTER_PIPELINE_MESSAGE != 0).then_some(header.version))
}
