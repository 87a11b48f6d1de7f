//! The parts of h5dump that this library replaces, which upstream's `main` calls. h5ls also prints values
//! through this module.

pub mod contents;
pub mod tables;
mod values;
pub mod worker_budget;

use super::state::ThreadState;
use super::tool::Tool;
use crate::hdf5::dataset::storage::CreationProperties;
use crate::hdf5::dataset::{Dataset, filter};
use crate::hdf5::datatype::Datatype;
use crate::hdf5::datatype::memory_type::MemoryTypeCache;
use crate::hdf5::get_library_version;
use crate::hdf5::object::attribute::Attribute;
use crate::hdf5::object::location::Location;
use crate::host::diagnostics::{print_diagnostic, report_error};
use crate::host::{limits, processes};
use crate::model::format::options::DumpOptions;
use crate::model::format::strings::escape_invalid_xml_bytes;
use crate::model::{Error, ErrorKind, Result};
use crate::upstream::printer::Printer;
use crate::upstream::{error_handler, tools_library};
use std::io;

/// Registers the built-in filters if upstream's code may read values. Runs after h5dump has opened a file.
pub fn prepare_filters(options: &DumpOptions) -> Result<()> {
    // Checking whether a filter is available searches the plugin path, which takes longer than a small dump.
    if options.reads_values_upstream { filter::ensure_builtin_filters_available() } else { Ok(()) }
}

/// Registers the built-in filters that the filter pipeline in `creation_properties` needs.
pub fn register_dataset_filters(creation_properties: Location) {
    // The calling upstream code reports any filter that is still unavailable.
    let _ = CreationProperties::from_borrowed(creation_properties)
        .and_then(|properties| properties.ensure_filters_available());
}

/// Sets the failure status if `text` is a placeholder that h5dump prints for an unsupported datatype class, or a
/// dataspace that may be wrong. Returns the text to print instead, if `text` would make XML output malformed.
pub fn check_rendered_text(options: &DumpOptions, text: &[u8]) -> Option<Vec<u8>> {
    // A string value starts with a quotation mark, so it cannot match a marker.
    const UNSUPPORTED_TYPE_MARKERS: [&[u8]; 3] =
        [b"DATA{ not yet", b"<!-- Time data not", b"<!-- Unknown datatype"];
    if UNSUPPORTED_TYPE_MARKERS.iter().any(|marker| text.starts_with(marker)) {
        print_diagnostic(format_args!(
            "cannot print the values of a dataset or an attribute: h5dump does not support the datatype class"
        ));
        tools_library::set_failure_status();
    }
    // libhdf5 leaves a source out of a virtual dataset's extent if it has no file descriptor to open it.
    if (text.starts_with(b"DATASPACE")
        || text.starts_with(b"<hdf5:Dataspace")
        || text.starts_with(b"<Dataspace"))
        && ErrorKind::from_io_error(&io::Error::last_os_error()) == Some(ErrorKind::OutOfDescriptors)
    {
        report_error(&Error::from(ErrorKind::OutOfDescriptors).add_operation_context("read a dataspace"));
        tools_library::set_failure_status();
    }
    options.is_xml.then(|| escape_invalid_xml_bytes(text)).flatten()
}

/// Prints the values of the dataset or attribute `object`, and returns whether that succeeded. Falls back to
/// `print_upstream` if `printer` is `None` or its format is unsupported.
pub fn print_values(
    state: &ThreadState,
    printer: Option<Printer>,
    object: Location,
    is_attribute: bool,
    print_upstream: impl FnOnce() -> bool,
) -> bool {
    let try_print = || -> Result<bool> {
        let attribute = is_attribute.then(|| Attribute::from_borrowed(object)).transpose()?;
        let datatype =
            attribute.as_ref().map_or_else(|| Datatype::from_dataset(object), Attribute::get_datatype)?;
        let stored_type = MemoryTypeCache::get_from_thread_cache(datatype.location())?;
        // In binary output, upstream writes the data that a reference selects, so references are left to it.
        let printer = printer
            .filter(|_| Printer::get_binary_form().is_none() || !stored_type.descriptor().has_references());
        let Some((style, mut printer)) =
            printer.and_then(|printer| Some((printer.get_line_style()?, printer)))
        else {
            worker_budget::reserve_bytes(|| u64::MAX)?;
            filter::ensure_builtin_filters_available()?;
            if !is_attribute {
                values::check_virtual_sources(&Dataset::new(object)?, &stored_type)?;
            }
            // libhdf5 silently returns fill values for a virtual dataset's source if no file descriptor is
            // available to open it.
            return match limits::capture_resource_error(print_upstream) {
                (_, Some(ErrorKind::OutOfDescriptors)) => Err(ErrorKind::OutOfDescriptors.into()),
                (has_succeeded, _) => Ok(has_succeeded),
            };
        };
        match attribute {
            Some(attribute) => values::print_attribute(&mut printer, &style, attribute, &stored_type),
            None => values::print_dataset(state, &mut printer, &style, object, &stored_type),
        }?;
        // From HDF5 2.3 on, h5ls itself closes the quotation of `--string`.
        if matches!(Tool::current(), Some(Tool::Ls(_)))
            && printer.prints_ascii_characters()
            && printer.cursor().values_in_line > 0
            && get_library_version() < Some([2, 3, 0])
        {
            printer.write_bytes(&style.line_delimiters[0])?;
        }
        Ok(true)
    };
    let has_succeeded = error_handler::with_reporting_paused(try_print).unwrap_or_else(|error| {
        let operation = if is_attribute { "print an attribute of" } else { "print" };
        if !processes::is_worker() {
            report_error(&object.add_object_context(
                operation,
                &object.get_path().unwrap_or_default(),
                error,
            ));
        }
        false
    });
    if !has_succeeded {
        tools_library::set_failure_status();
    }
    has_succeeded
}
