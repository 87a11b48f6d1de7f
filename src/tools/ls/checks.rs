//! Error checks for h5ls. Upstream's `main` prints the listing and ignores some failures, so these functions
//! repeat the affected calls to find the cause.

use crate::hdf5::file::File;
use crate::hdf5::object::location::{IterationOrder, Location};
use crate::hdf5::{run_probe, suppress_error_output, sys};
use crate::model::command_line::to_c_string;
use crate::model::ls::LsOptions;
use crate::model::{ErrorKind, Result};
use crate::tools::traverse::VisitedObject;
use crate::tools::traverse::links::SymbolicLink;
use crate::upstream::tools_library;
use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Whether upstream has printed an attribute of the current object.
static HAS_PRINTED_ATTRIBUTE: AtomicBool = AtomicBool::new(false);

pub fn reset_printed_attribute_flag() {
    HAS_PRINTED_ATTRIBUTE.store(false, Relaxed);
}

/// Called for each piece of `text` that upstream's code prints.
pub fn observe_text(text: &[u8]) {
    if text.starts_with(b"    Attribute: ") {
        HAS_PRINTED_ATTRIBUTE.store(true, Relaxed);
    }
}

fn check_attributes(group: Location, name: &CStr) -> Result<()> {
    suppress_error_output(|| group.for_each_attribute(Some(name), IterationOrder::NATIVE, |_, _| Ok(())))
}

/// Returns an error if `object` or its attributes are unreadable. Runs after h5ls's object callback, which
/// only prints `*ERROR*` if it cannot open the object.
pub fn check_object(options: &LsOptions, file: Location, path: &CStr, object: VisitedObject) -> Result<()> {
    // libhdf5 reads and sorts all attributes before upstream prints the first.
    let are_attributes_readable = HAS_PRINTED_ATTRIBUTE.load(Relaxed);
    if tools_library::has_libhdf5_errors() {
        suppress_error_output(|| file.open_object(path))?;
    }
    let has_attributes = object.info.to_object_info(object.identity).num_attrs > 0;
    if options.lists_attributes && object.first_path.is_none() && has_attributes && !are_attributes_readable {
        check_attributes(file, path)?;
    }
    Ok(())
}

/// Returns an error if the target of `link` exists but cannot be opened. Runs after h5ls's link callback,
/// which only prints `NOT FOUND`. `resource_error` is the resource exhaustion during that callback, if any.
pub fn check_link(link: &SymbolicLink, resource_error: Option<ErrorKind>) -> Result<()> {
    (resource_error != Some(ErrorKind::OutOfDescriptors)).ok_or(ErrorKind::OutOfDescriptors)?;
    link.check_target()
}

/// Checks the objects and links named on the command line, which h5ls prints without a traversal.
pub fn check_operands(options: &LsOptions) -> Result<()> {
    if !options.follows_links && !options.lists_attributes {
        return Ok(());
    }
    for operand in &options.operands {
        // As in h5ls, the file name is the longest prefix of the operand that can be opened.
        for prefix_length in (1..=operand.len())
            .rev()
            .filter(|&prefix_length| operand.get(prefix_length).is_none_or(|&byte| byte == b'/'))
        {
            if let Some(file) = run_probe(|| File::open(&to_c_string(&operand[..prefix_length])))? {
                check_operand(
                    options,
                    &file,
                    &to_c_string(if prefix_length < operand.len() {
                        &operand[prefix_length..]
                    } else {
                        b"/"
                    }),
                )?;
                break;
            }
        }
    }
    Ok(())
}

fn check_operand(options: &LsOptions, file: &File, path: &CStr) -> Result<()> {
    if options.follows_links
        && run_probe(|| file.get_link_info(path))?.is_some_and(|link| link.type_ != sys::H5L_TYPE_HARD)
    {
        file.open_if_exists(path)
            .map_err(|error| file.add_object_context("follow", path.to_bytes(), error))?;
    }
    // h5ls itself reports an object that it cannot find.
    if options.lists_attributes
        && let Some(info) = run_probe(|| file.get_info_by_name(path, sys::H5O_INFO_BASIC))?
        && (info.type_ != sys::H5O_TYPE_GROUP || options.shows_group_itself)
    {
        check_attributes(**file, path)
            .map_err(|error| file.add_object_context("read", path.to_bytes(), error))?;
    }
    Ok(())
}
