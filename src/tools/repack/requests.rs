//! Finds the datasets that `-f` and `-l` name, and validates each request before the copy starts.

use super::log::VerboseLog;
use super::storage::{DatasetTemplate, ScratchFile};
use crate::hdf5::dataset::{Dataset, filter};
use crate::hdf5::datatype::memory_type::MemoryTypeCache;
use crate::hdf5::file::File;
use crate::hdf5::object::location::Handle;
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::sys;
use crate::model::repack::filter_syntax::FILTER_NONE;
use crate::model::repack::listing;
use crate::model::repack::options::RepackOptions;
use crate::model::repack::requests::StorageRequest;
use crate::model::text::Escaped;
use crate::model::traverse::objects::ObjectIdentity;
use crate::model::{Error, Result};
use crate::tools::state::ThreadState;
use crate::tools::traverse::count_rows;
use ahash::AHashMap;
use std::ffi::CString;

/// The storage request of each dataset that `-f` or `-l` names.
pub type NamedRequests = AHashMap<ObjectIdentity, StorageRequest>;

fn find_object(input: &File, name: &[u8]) -> Result<Option<Handle>> {
    if name.is_empty() {
        Ok(None)
    } else {
        input.open_if_exists(&CString::new(name).expect("an argument contains no NUL"))
    }
}

fn add_request_context(name: &[u8]) -> impl Fn(Error) -> Error {
    move |error| error.add_operation_context(format_args!("apply -f or -l to \"{}\"", Escaped(name)))
}

/// Returns one merged request for each object name, in command-line order.
fn group_requests_by_name(input: &File, options: &RepackOptions) -> Result<Vec<(Vec<u8>, StorageRequest)>> {
    let mut index_by_name = AHashMap::new();
    let mut named_requests = Vec::new();
    for (name_list, request) in &options.requests.per_object {
        // An object name can itself contain a comma.
        let is_single_name = find_object(input, name_list).map_err(add_request_context(name_list))?.is_some();
        for name in name_list.split(|&byte| byte == b',' && !is_single_name) {
            let index = *index_by_name.entry(name).or_insert_with(|| {
                named_requests.push((name.to_vec(), StorageRequest::default()));
                named_requests.len() - 1
            });
            named_requests[index]
                .1
                .merge_request(request)
                .map_err(Error::unreadable)
                .map_err(add_request_context(name))?;
        }
    }
    Ok(named_requests)
}

/// Returns the request of each named dataset. Each is validated by creating the dataset in an in-memory file.
pub fn resolve_named_requests(
    state: &ThreadState,
    input: &File,
    options: &RepackOptions,
    scratch_file: &ScratchFile,
    memory_types: &MemoryTypeCache,
    log: &VerboseLog,
) -> Result<NamedRequests> {
    let requests = &options.requests;
    let mut named_requests = NamedRequests::new();
    if requests.is_empty() {
        return Ok(named_requests);
    }
    requests
        .iter()
        .flat_map(|request| &request.filters)
        .filter(|filter| filter.id != FILTER_NONE)
        .try_for_each(filter::ensure_available)
        .map_err(|error| error.add_operation_context("use -f"))?;
    let requests_by_name = group_requests_by_name(input, options)?;
    log.print_text(&listing::format_requests(&requests.global, &requests_by_name));
    if requests_by_name.is_empty() {
        return Ok(named_requests);
    } else if log.is_enabled() {
        log.print_line(&[format!(
            "Opening file. Searching {} objects to modify ...",
            count_rows(state, **input)?
        )
        .as_bytes()]);
    }
    let input_file_number = input.get_info(sys::H5O_INFO_BASIC)?.fileno;
    for (name, request) in &requests_by_name {
        let mut validate_request = || {
            let object = find_object(input, name)?
                .ok_or_else(|| Error::unreadable("the object does not exist in the input file"))?;
            let identity = Connector::from_location(*object)
                .get_identity(*object, &object.get_info(sys::H5O_INFO_BASIC)?);
            (object.get_object_type() == sys::H5O_TYPE_DATASET)
                .ok_or_else(|| Error::unreadable("the object is not a dataset"))?;
            (identity.file_number == input_file_number)
                .ok_or_else(|| Error::unreadable("the dataset is in an external file"))?;
            let dataset = Dataset::new(*object)?;
            let creation_properties = dataset.get_creation_properties()?;
            let merged_request =
                named_requests.entry(identity).or_insert_with(|| match request.removes_filters() {
                    true if creation_properties.storage.is_virtual() => StorageRequest::default(),
                    true => StorageRequest { filters: Vec::new(), ..requests.global.clone() },
                    false => requests.global.clone(),
                });
            merged_request.merge_request(request).map_err(Error::unreadable)?;
            let memory_type = memory_types.get_or_insert(dataset.get_datatype()?.location())?;
            creation_properties.ensure_filters_available()?;
            let template = DatasetTemplate::new(&dataset, &creation_properties, &memory_type, true)?;
            let datatype = memory_type.get_creation_datatype()?;
            let mut storage = template.choose_storage_properties(merged_request)?;
            template.remove_inapplicable_filters(scratch_file, datatype, &mut storage)?;
            template.try_creation(scratch_file, datatype, &storage)
        };
        validate_request().map_err(add_request_context(name))?;
        log.print_line(&[b" <", name, b">...Found"]);
    }
    Ok(named_requests)
}
