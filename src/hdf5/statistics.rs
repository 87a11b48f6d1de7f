//! The queries behind h5stat's report.

use super::dataset::Dataset;
use super::file::File;
use super::object::header::{FILTER_PIPELINE_MESSAGE, count_links};
use super::object::location::Location;
use super::sys;
use crate::model::Result;
use crate::model::dataset::storage::{StorageLayout, StorageProperties};
use crate::model::fallible::allocate_zeroed;
use crate::model::stat::objects::{DatasetMetadata, FileMetadata, IndexSize, ObjectKind, ObjectMetadata};

/// The names of the values of `H5F_fspace_strategy_t`.
const STRATEGY_NAMES: [&str; 4] = [
    "H5F_FSPACE_STRATEGY_FSM_AGGR",
    "H5F_FSPACE_STRATEGY_PAGE",
    "H5F_FSPACE_STRATEGY_AGGR",
    "H5F_FSPACE_STRATEGY_NONE",
];

fn convert_index_size(size: sys::H5_ih_info_t) -> IndexSize {
    IndexSize { index_bytes: size.index_size, heap_bytes: size.heap_size }
}

pub fn read_file_metadata(file: &File) -> Result<FileMetadata> {
    let (id, mut info) = (file.id(), sys::H5F_info2_t::default());
    // SAFETY: `info` is valid for writes. `sections` is passed with its length, and has the
    // layout of `H5F_sect_info_t`: an address and a size.
    let sections = unsafe {
        check!(H5Fget_info2(id, &mut info))?;
        let count =
            check!(H5Fget_free_sections(id, sys::H5FD_MEM_DEFAULT, 0, std::ptr::null_mut()))? as usize;
        let mut sections = allocate_zeroed::<[u64; 2]>(count)?;
        if count > 0 {
            check!(H5Fget_free_sections(id, sys::H5FD_MEM_DEFAULT, count, sections.as_mut_ptr().cast()))?;
        }
        sections
    };
    let settings = file.get_file_space_settings()?;
    Ok(FileMetadata {
        file_bytes: file.get_size()?,
        user_block_bytes: file.get_user_block_size()?,
        superblock_bytes: info.super_.super_size,
        superblock_extension_bytes: info.super_.super_ext_size,
        shared_message_header_bytes: info.sohm.hdr_size,
        shared_messages: convert_index_size(info.sohm.msgs_info),
        free_space_manager_bytes: info.free.meta_size,
        free_bytes: info.free.tot_space,
        free_space_strategy: STRATEGY_NAMES.get(settings.strategy as usize).unwrap_or(&"unknown"),
        free_section_sizes: Vec::from_iter(sections.into_iter().map(|[_, size]| size)),
        is_free_space_persistent: settings.is_persistent,
        free_section_threshold: settings.threshold,
        page_bytes: settings.page_size,
    })
}

/// `inspect_datatype` returns the element size of a dataset, and whether its datatype is committed.
pub fn read_object_metadata(
    object: Location,
    inspect_datatype: impl FnOnce(&Dataset) -> Result<(usize, bool)>,
) -> Result<ObjectMetadata> {
    let info = object.get_info(sys::H5O_INFO_BASIC | sys::H5O_INFO_TIME | sys::H5O_INFO_NUM_ATTRS)?;
    let sys::H5O_native_info_t { hdr: header, meta_size: indexes } =
        object.get_native_info(sys::H5O_NATIVE_INFO_HDR | sys::H5O_NATIVE_INFO_META_SIZE)?;
    let mut header_bytes = header.space.total;
    let kind = match info.type_ {
        sys::H5O_TYPE_GROUP => ObjectKind::Group { member_count: count_links(object)? },
        sys::H5O_TYPE_NAMED_DATATYPE => ObjectKind::Datatype,
        sys::H5O_TYPE_DATASET => {
            let dataset = Dataset::new(object)?;
            let may_have_properties = header.mesg.present & FILTER_PIPELINE_MESSAGE != 0
                || indexes.obj.index_size > 0
                || !Dataset::has_contiguous_data(object);
            let metadata = read_dataset_metadata(&dataset, may_have_properties, inspect_datatype(&dataset)?)?;
            if metadata.layout_index == sys::H5D_COMPACT as usize {
                header_bytes = header_bytes.wrapping_sub(metadata.storage_bytes);
            }
            ObjectKind::Dataset(metadata)
        }
        _ => ObjectKind::Other,
    };
    Ok(ObjectMetadata {
        link_count: info.rc.into(),
        attribute_count: info.num_attrs,
        header_bytes,
        unused_header_bytes: header.space.free,
        own_index: convert_index_size(indexes.obj),
        attribute_index: convert_index_size(indexes.attr),
        kind,
    })
}

/// If `may_have_properties` is false, `dataset` is contiguous and in its own file. That saves the slow copy of its
/// creation properties.
fn read_dataset_metadata(
    dataset: &Dataset,
    may_have_properties: bool,
    (element_size, has_committed_datatype): (usize, bool),
) -> Result<DatasetMetadata> {
    let (external_file_count, storage) = if may_have_properties {
        let properties = dataset.get_creation_properties()?;
        (properties.count_external_files()?, properties.storage)
    } else {
        (0, StorageProperties::from_layout(StorageLayout::Contiguous))
    };
    let layout = match storage.layout {
        StorageLayout::Compact => sys::H5D_COMPACT,
        StorageLayout::Contiguous => sys::H5D_CONTIGUOUS,
        StorageLayout::Chunked(_) => sys::H5D_CHUNKED,
        StorageLayout::Virtual => sys::H5D_VIRTUAL,
    };
    Ok(DatasetMetadata {
        storage_bytes: Dataset::get_storage_size(dataset.location())?,
        logical_bytes: dataset.extent().element_count().saturating_mul(element_size as u64),
        external_file_count: external_file_count.into(),
        dims: dataset.extent().dims().to_vec(),
        layout_index: layout as usize,
        chunk_dims: storage.get_chunk_dims().map(<[_]>::to_vec),
        filters: Vec::from_iter(storage.filters.into_iter().map(|filter| (filter.id, filter.name))),
        has_committed_datatype,
    })
}

/// Returns the space that `object` takes in its file, without variable-length data.
pub fn measure_stored_bytes(object: Location) -> Result<u64> {
    let metadata = read_object_metadata(object, |_| Ok((0, false)))?;
    let data_bytes =
        if let ObjectKind::Dataset(dataset) = &metadata.kind { dataset.get_stored_bytes() } else { 0 };
    Ok(metadata.count_metadata_bytes().saturating_add(data_bytes))
}
