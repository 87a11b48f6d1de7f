//! Copies a dataset.

use super::attributes::{can_object_copy_include_attributes, copy_attributes, copy_attributes_and_comment};
use super::context::{CopyContext, DeferredWork, Transfer};
use super::read_back::verify_written_values;
use super::storage::{DatasetTemplate, ScratchFile};
use super::types::TypeChange;
use super::types::choose_types;
use super::values::copy_values;
use super::warnings::Warning;
use crate::hdf5::dataset::reader::DatasetReader;
use crate::hdf5::dataset::storage::CreationProperties;
use crate::hdf5::dataset::stored_reader::ReadMode;
use crate::hdf5::dataset::{Dataset, filter};
use crate::hdf5::datatype::Datatype;
use crate::hdf5::datatype::values::ValueBuffer;
use crate::hdf5::object::attribute::AttributeInfo;
use crate::hdf5::object::creation::LinkDestination;
use crate::hdf5::object::header::get_filtered_header_version;
use crate::hdf5::object::location::{Handle, Location};
use crate::hdf5::suppress_error_output;
use crate::host::inputs;
use crate::model::dataset::allocation::Allocation;
use crate::model::dataset::storage::{FIRST_UNRESERVED_ID, Filter, StorageLayout, StorageProperties};
use crate::model::datatype::descriptor::{ReferenceKind, TypeClass, TypeDescriptor};
use crate::model::fallible::get_or_try_init;
use crate::model::repack::requests::StorageRequest;
use crate::model::traverse::objects::ObjectId;
use crate::model::{Error, ErrorKind, Result, TryGrow};
use std::cell::OnceCell;

/// `H5Ocopy` reports no progress, so it is not used above this storage size while progress is displayed.
const MAX_OBJECT_COPY_BYTES: u64 = 256 << 20;

/// Whether `-v` logs a dataset of this datatype after the traversal, with a line for each reference.
pub(super) fn is_logged_after_traversal(descriptor: &TypeDescriptor) -> bool {
    matches!(descriptor.class(), TypeClass::Reference(ReferenceKind::Object | ReferenceKind::Region))
}

/// A newly created copy without values, and the part of the request that was applied to it.
struct CreatedDataset {
    copy: Handle,
    storage_properties: StorageProperties,
    applied_request: StorageRequest,
}

/// An input dataset whose extent and creation properties are loaded lazily, because the `H5Ocopy` fast path
/// needs neither.
struct SourceDataset {
    location: Location,
    dataset: OnceCell<Dataset>,
    creation_properties: OnceCell<CreationProperties>,
}

impl SourceDataset {
    fn get_dataset(&self) -> Result<&Dataset> {
        get_or_try_init(&self.dataset, || Dataset::new(self.location))
    }

    fn get_creation_properties(&self) -> Result<&CreationProperties> {
        get_or_try_init(&self.creation_properties, || self.get_dataset()?.get_creation_properties())
    }
}

pub fn copy_dataset(
    context: &mut CopyContext,
    id: ObjectId,
    location: Location,
    destination: LinkDestination,
) -> Result<()> {
    let source = SourceDataset { location, dataset: OnceCell::new(), creation_properties: OnceCell::new() };
    let types = choose_types(context, id, &Datatype::from_dataset(location)?)?;
    let attributes = location.list_attributes()?;
    check_output_is_not_data_file(context, &source, &types)?;
    let request = get_request(context, id, &source, types.output_type.descriptor())?;
    // `H5Ocopy` copies the object header messages and the raw data verbatim.
    let can_copy_verbatim = context.objects.has_portable_messages(id)
        && destination.name.is_some()
        && request.is_none()
        && types.input_type.descriptor().is_plain()
        && types.input_type == types.output_type
        && types.committed.is_none()
        && (context.objects.is_in_input(id) || !source.get_creation_properties()?.storage.is_virtual());
    if can_copy_verbatim && should_use_object_copy(context, &source)? && !has_unnamed_filter(&source)? {
        match copy_dataset_verbatim(context, id, location, destination, &attributes) {
            // libhdf5 checks each message against the high bound before it writes anything.
            Err(error)
                if error.kind().is_recoverable()
                    && !context.output.accepts_copied_messages
                    && !destination.name.map_or(Ok(true), |name| destination.group.has_link(name))? => {}
            result => return result,
        }
    }
    recreate_dataset(context, id, &source, destination, types, request, &attributes)
}

/// Fails if the output would overwrite a file that is needed to read `source`: an external storage file, or a
/// virtual source at any depth.
fn check_output_is_not_data_file(
    context: &CopyContext,
    source: &SourceDataset,
    types: &TypeChange,
) -> Result<()> {
    if context.output.replaced_files.is_empty() || Dataset::has_contiguous_data(source.location) {
        return Ok(());
    }
    // The reader records each file before it opens it. Opening the output fails, because it is locked.
    let open_files = || {
        let creation_properties = source.get_creation_properties()?;
        if !creation_properties.storage.is_virtual() && !creation_properties.is_external()? {
            return Ok(Vec::new());
        }
        let dataset = source.get_dataset()?;
        DatasetReader::new(
            dataset,
            dataset.get_creation_properties()?,
            types.input_type.clone(),
            ReadMode::Selection,
        )?
        .list_value_sources()
    };
    let result = suppress_error_output(open_files);
    if inputs::has_recorded_any(&context.output.replaced_files) {
        return Err(Error::unreadable("the output would overwrite a file that stores the dataset's values"));
    }
    result.map(drop).map_err(|error| {
        let cause = error.cause();
        Error::new(error.kind(), format_args!("the existing output may be a source of the dataset; remove it or choose another name: {cause}"))
    })
}

fn get_request(
    context: &CopyContext,
    id: ObjectId,
    source: &SourceDataset,
    descriptor: &TypeDescriptor,
) -> Result<Option<StorageRequest>> {
    let named_request = context.named_requests.get(&context.objects.get_identity(id));
    let request = named_request.unwrap_or(&context.options.requests.global);
    if request.is_empty() {
        return Ok(None);
    }
    let extent = source.get_dataset()?.extent();
    let is_small = extent.element_count().saturating_mul(descriptor.size() as u64)
        < context.options.min_dataset_bytes
        && request.layout != Some(StorageLayout::Compact);
    // As in upstream, a global request skips reference datasets, and does not change datasets of rank 0.
    let is_skipped = named_request.is_none() && matches!(descriptor.class(), TypeClass::Reference(_));
    let request = if named_request.is_none() && extent.dims().is_empty() {
        &StorageRequest::default()
    } else {
        request
    };
    Ok((!is_small && !is_skipped).then(|| request.clone()))
}

fn should_use_object_copy(context: &CopyContext, source: &SourceDataset) -> Result<bool> {
    // No API call can recreate the exact stored parameters of a plugin filter. Preserving them takes priority
    // over the format bounds.
    Ok((context.output.accepts_copied_messages && !needs_progress_updates(context, source)?)
        || source.get_creation_properties()?.storage.filters.iter().any(Filter::is_plugin))
}

/// Whether `source` has a filter that is stored without a name. `H5Ocopy` adds the registered name but keeps
/// the old message size, which corrupts the copy. The 1.8 format stores no names for reserved filter IDs.
fn has_unnamed_filter(source: &SourceDataset) -> Result<bool> {
    let Some(header_version) = get_filtered_header_version(source.location)? else { return Ok(false) };
    let creation_properties = source.get_creation_properties()?;
    for filter in &creation_properties.storage.filters {
        if (header_version == 1 || filter.id >= FIRST_UNRESERVED_ID)
            && !creation_properties.has_stored_filter_name(filter)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether `source` is too large to copy without progress updates. `H5Ocopy` does not copy external storage,
/// so that size is ignored.
fn needs_progress_updates(context: &CopyContext, source: &SourceDataset) -> Result<bool> {
    Ok(context.state.is_progress_active()
        && Dataset::get_storage_size(source.location)? > MAX_OBJECT_COPY_BYTES
        && !source.get_creation_properties()?.is_external()?)
}

fn copy_dataset_verbatim(
    context: &mut CopyContext,
    id: ObjectId,
    original: Location,
    destination: LinkDestination,
    attributes: &[AttributeInfo],
) -> Result<()> {
    let mut times = context.log.create_io_times();
    let copy_has_attributes = context.output.accepts_copied_messages
        && can_object_copy_include_attributes(context, original, attributes)?;
    times.measure_write(|| {
        destination
            .copy_object(original, (!copy_has_attributes).then_some(&context.output.copy_without_attributes))
    })?;
    // Upstream logs a dataset after its attributes only if there are no requests.
    let logs_dataset_first = !context.options.requests.is_empty();
    if logs_dataset_first {
        context.log_object(id, |log, path| log.print_dataset(path, None, &times))?;
    }
    if !copy_has_attributes {
        let copy = destination.group.open_object(destination.name.expect("H5Ocopy requires a link name"))?;
        copy_attributes(context, id, [original, *copy], attributes, true)?;
        copy.close()?;
    } else if context.is_logging() {
        attributes.iter().for_each(|info| {
            context.log.print_attribute(info.name.to_bytes(), &context.log.create_io_times())
        });
    }
    if logs_dataset_first {
        Ok(())
    } else {
        context.log_object(id, |log, path| log.print_dataset(path, None, &times))
    }
}

/// Creates the copy with as much of `request` as libhdf5 accepts. Also returns the first error if part of
/// `request` was rejected.
fn create_copy(
    template: &DatasetTemplate,
    scratch_file: &ScratchFile,
    destination: LinkDestination,
    types: &TypeChange,
    fill_value: Option<&ValueBuffer>,
    request: Option<&StorageRequest>,
) -> Result<(CreatedDataset, Option<Error>)> {
    let (datatype, mut request_error) = (types.get_output_datatype()?, None);
    for applied_request in request
        .map_or_default(StorageRequest::list_with_fallbacks)
        .into_iter()
        .chain([StorageRequest::default()])
    {
        let result =
            template.choose_storage_properties(&applied_request).and_then(|mut storage_properties| {
                if applied_request.adds_filters() {
                    let transient_type = types.output_type.get_creation_datatype()?;
                    let error = template.remove_inapplicable_filters(
                        scratch_file,
                        transient_type,
                        &mut storage_properties,
                    )?;
                    request_error = request_error.take().or(error);
                }
                let copy = suppress_error_output(|| {
                    template.create_dataset(destination, datatype, &storage_properties, fill_value, true)
                })?;
                Ok(CreatedDataset { copy, storage_properties, applied_request: applied_request.clone() })
            });
        match result {
            Err(error) if error.kind().is_recoverable() && !applied_request.is_empty() => {
                _ = request_error.get_or_insert(error)
            }
            result => return result.map(|result| (result, request_error)),
        }
    }
    unreachable!("the last attempt has an empty request")
}

/// Returns false, and records a warning, if the copy of the virtual dataset must remain virtual: a source or its
/// filter is missing. Fails if a source is unreadable.
fn check_virtual_sources(
    context: &mut CopyContext,
    id: ObjectId,
    dataset: &Dataset,
    types: &TypeChange,
) -> Result<bool> {
    let find_missing_source = || {
        let creation_properties = dataset.get_creation_properties()?;
        let reader =
            DatasetReader::new(dataset, creation_properties, types.input_type.clone(), ReadMode::Selection)?;
        reader.check_sources().map(|_| reader.describe_missing_source())
    };
    let cause = match find_missing_source() {
        Ok(None) => return Ok(true),
        Ok(Some(message)) => Error::unreadable(message),
        Err(error) if error.kind() == ErrorKind::MissingFilter => error,
        Err(error) => return Err(error),
    };
    if !context.objects.is_in_input(id) {
        return Err(cause);
    }
    context.add_warning(Warning::RemainsVirtual, id, cause.cause()).map(|()| false)
}

fn recreate_dataset(
    context: &mut CopyContext,
    id: ObjectId,
    source: &SourceDataset,
    destination: LinkDestination,
    mut types: TypeChange,
    mut request: Option<StorageRequest>,
    attributes: &[AttributeInfo],
) -> Result<()> {
    let location = source.location;
    let dataset = source.get_dataset()?;
    let creation_properties = source.get_creation_properties()?;
    let filter_error = creation_properties.ensure_filters_available().err();
    if let Some(filter_error) = &filter_error {
        let has_values = dataset.get_allocation(creation_properties)? != Allocation::NONE;
        if filter_error.kind() != ErrorKind::MissingFilter
            || (has_values && !(context.output.is_native && types.input_type.descriptor().is_plain()))
        {
            return Err(filter_error.clone());
        } else if request.take().is_some() || types.output_type != types.input_type {
            context.add_warning(Warning::CopiedAsRawChunks, id, filter_error.cause())?;
        }
        if types.output_type != types.input_type {
            types = TypeChange { output_type: types.input_type.clone(), committed: None, ..types };
        }
        creation_properties
            .storage
            .filters
            .iter()
            .filter(|filter| filter.id >= FIRST_UNRESERVED_ID && filter::ensure_available(filter).is_err())
            .try_for_each(filter::register_placeholder)?;
    }
    let template = DatasetTemplate::new(
        dataset,
        creation_properties,
        &types.output_type,
        context.objects.is_in_input(id),
    )?;
    let requires_stored_values =
        |request: &StorageRequest| request.layout.is_some() || request.adds_filters();
    if creation_properties.storage.is_virtual()
        && (!template.default_storage.is_virtual() || request.as_ref().is_some_and(requires_stored_values))
        && !check_virtual_sources(context, id, dataset, &types)?
    {
        request = None;
    }
    let descriptor = types.input_type.descriptor();
    let mut fill_value = creation_properties
        .get_user_fill_value(&types.input_type)?
        .map(|fill_value| types.convert_values(fill_value))
        .transpose()?;
    // A reference in a fill value would keep its input address. Written as element values, it is remapped
    // like any other reference.
    let writes_unallocated = fill_value.is_some() && descriptor.has_references();
    if writes_unallocated {
        fill_value = Some(ValueBuffer::create_zero_value(&types.input_type)?);
    }

    let (CreatedDataset { copy, storage_properties, applied_request }, request_error) =
        context.output.create_with_attribute_capacity(location, attributes, || {
            if filter_error.is_none() {
                return create_copy(
                    &template,
                    context.scratch_file,
                    destination,
                    &types,
                    fill_value.as_ref(),
                    request.as_ref(),
                );
            }
            let mut storage_properties = creation_properties.storage.clone();
            // A reserved ID can have no placeholder, and libhdf5 accepts an unregistered filter only as optional.
            for filter in
                storage_properties.filters.iter_mut().filter(|filter| filter.id < FIRST_UNRESERVED_ID)
            {
                filter.is_optional |= filter::ensure_available(filter).is_err();
            }
            let copy = template.create_dataset(
                destination,
                types.get_output_datatype()?,
                &storage_properties,
                fill_value.as_ref(),
                false,
            )?;
            Ok((
                CreatedDataset { copy, storage_properties, applied_request: StorageRequest::default() },
                None,
            ))
        })?;
    if let Some(request_error) = request_error {
        let prefix = b" warning: could not create dataset <";
        context
            .log_object(id, |log, path| log.print_line(&[prefix, path, b">. Applying original settings"]))?;
        context.add_warning(Warning::RequestNotApplied, id, request_error.cause())?;
    }
    if template.default_storage.is_virtual() && !storage_properties.is_virtual() {
        context.add_warning(Warning::StoresVirtualValues, id, "-f <path>:NONE keeps it virtual")?;
    }
    context.objects.record_copy(id, *copy)?;
    let transfer = Transfer {
        has_request: !applied_request.is_empty(),
        is_lossy: applied_request.adds_filters() && storage_properties.filters.iter().any(Filter::is_lossy),
        writes_unallocated,
        has_missing_filter: filter_error.is_some(),
    };
    let mut times = context.log.create_io_times();
    let mut needs_read_back = false;
    if storage_properties.is_virtual() {
        // The values are stored in the source datasets, which must not be modified.
    } else if descriptor.has_references() {
        context.deferred_work.try_push((id, DeferredWork::Dataset(transfer)))?;
    } else {
        needs_read_back = copy_values(context, id, (dataset, *copy), &types, transfer, &mut times, None)?;
    }

    let is_logged = !is_logged_after_traversal(descriptor);
    let logs_dataset_first =
        !context.options.requests.is_empty() || !descriptor.is_plain() || types.committed.is_some();
    if !logs_dataset_first {
        copy_attributes_and_comment(context, id, [location, *copy], attributes, is_logged)?;
    }
    if is_logged && context.log.is_enabled() {
        let [input_bytes, output_bytes] =
            [Dataset::get_storage_size(location)?, Dataset::get_storage_size(*copy)?].map(|size| size as f64);
        let is_fully_applied = request.as_ref() == Some(&applied_request);
        let is_filtered = applied_request.adds_filters()
            || (is_fully_applied && !context.options.requests.global.filters.is_empty());
        let filter_summary = is_filtered.then_some((
            &storage_properties.filters[..],
            if output_bytes > 0.0 { input_bytes / output_bytes } else { 0.0 },
        ));
        context.log_object(id, |log, path| {
            log.print_dataset(path, filter_summary, &times);
            if !creation_properties.storage.filters.is_empty()
                && request.is_some()
                && !is_fully_applied
                && applied_request.is_empty()
            {
                log.print_line(&[b" <warning: could not apply the filter to ", path, b">"]);
            }
        })?;
    }
    if logs_dataset_first {
        copy_attributes_and_comment(context, id, [location, *copy], attributes, is_logged)?;
    }
    copy.close()?;
    if needs_read_back { verify_written_values(context, id, dataset, transfer) } else { Ok(()) }
}
