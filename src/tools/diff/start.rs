//! Opens h5diff's two files, and checks the objects at which the comparison starts.

use super::objects::report_dangling_link;
use super::report::Reporter;
use crate::hdf5::file::File;
use crate::hdf5::run_probe;
use crate::hdf5::sys::{self, H5O_info2_t};
use crate::host::diagnostics::record_error;
use crate::model::diff::command_line::DiffArguments;
use crate::model::diff::findings::{Reason, Verdict};
use crate::model::text::Escaped;
use crate::model::{Error, Result};
use crate::upstream::{file_access, tools_library};
use std::ffi::{CStr, CString};

pub fn open_file(arguments: &DiffArguments, side: usize) -> Result<File> {
    let access = &arguments.files[side];
    let access_properties =
        file_access::create_access_properties(access, |option| format!("--{option}-{}", side + 1))?;
    arguments.page_buffer_size.map_or(Ok(()), |size| access_properties.set_page_buffer_size(size))?;
    let result = file_access::open_file(&access.name, access, &access_properties);
    result.map_err(|error| {
        error.add_operation_context(format_args!("open \"{}\"", Escaped(access.name.to_bytes())))
    })
}

/// Opens both files. On failure, prints upstream's "unable to open file" line; the caller reports the cause.
pub fn open_files(arguments: &DiffArguments, reporter: &Reporter) -> Result<[File; 2]> {
    let open_side = |side| {
        open_file(arguments, side).inspect_err(|_| {
            reporter.print_unless_json(&[
                b"h5diff: <",
                arguments.files[side].name.to_bytes(),
                b">: unable to open file\n",
            ]);
        })
    };
    Ok([open_side(0)?, open_side(1)?])
}

/// Decides for each object operand with brackets whether it is a name or has a subset.
pub fn resolve_operands(arguments: &mut DiffArguments, files: &[File; 2]) -> Result<()> {
    arguments.prefer_literal_names(|side, path| Ok(inspect_start_path(&files[side], path, false)?.is_some()))
}

/// The link and the object at a start path.
struct StartObject {
    is_hard_link: bool,
    /// `None` for a dangling link, and for an unreadable target of a link that is not followed.
    target: Option<H5O_info2_t>,
}

/// Returns `None` if `file` has no link at `path`.
fn inspect_start_path(file: &File, path: &CStr, follows_links: bool) -> Result<Option<StartObject>> {
    let link_type = if path == c"/" {
        Some(sys::H5L_TYPE_HARD)
    } else {
        run_probe(|| file.get_link_info(path))?.map(|link| link.type_)
    };
    let add_context = |error| file.add_object_context("read", path.to_bytes(), error);
    // The link is absent, unless a group on the way is unreadable.
    let Some(link_type) = link_type else {
        return file.open_if_exists(path).map(|_| None).map_err(add_context);
    };
    let is_hard_link = link_type == sys::H5L_TYPE_HARD;
    let target = run_probe(|| file.get_info_by_name(path, sys::H5O_INFO_BASIC))?;
    if target.is_none() && (is_hard_link || follows_links) {
        // Returns the read error, unless the link is dangling.
        file.open_if_exists(path).map_err(add_context)?;
    }
    Ok(Some(StartObject { is_hard_link, target }))
}

pub enum StartKind {
    /// No traversal is needed: the reporter already holds the final outcome.
    Finished,
    Groups,
    Other,
}

pub fn check_start_objects(
    arguments: &DiffArguments,
    files: &[File; 2],
    reporter: &mut Reporter,
) -> Result<StartKind> {
    let DiffArguments { start_paths, options, .. } = arguments;
    let mut start_objects = Vec::new();
    for (side, path) in start_paths.iter().enumerate() {
        let print_failure =
            |_: &Error| reporter.print_unless_json(&[b"Error: Could not get file contents\n"]);
        let Some(start_object) =
            inspect_start_path(&files[side], path, options.follows_links).inspect_err(print_failure)?
        else {
            let file_name = arguments.files[side].name.to_bytes();
            reporter.print_unless_json(&[
                b"Object <",
                path.to_bytes(),
                b"> could not be found in <",
                file_name,
                b">\n",
            ]);
            record_error(format_args!(
                "\"{}\" does not exist in \"{}\"",
                Escaped(path.to_bytes()),
                Escaped(file_name)
            ));
            tools_library::push_error(c"h5diff", c"Error: Object could not be found");
            reporter.outcome.has_failed = true;
            return Ok(StartKind::Finished);
        };
        start_objects.push(start_object);
    }

    let is_dangling = |side: usize| options.follows_links && start_objects[side].target.is_none();
    for side in (0..2).filter(|&side| is_dangling(side)) {
        report_dangling_link(reporter, options.rejects_dangling_links, side, &start_paths[side]);
        if options.rejects_dangling_links {
            reporter.reject_dangling_link(start_paths[side].to_bytes());
            return Ok(StartKind::Finished);
        } else if !is_dangling(1 - side) {
            reporter.print_unless_json(&[b"1 differences found\n"]);
            reporter.report_finding(
                start_paths.each_ref().map(CString::as_c_str),
                None,
                Verdict::Mismatch(Reason::Link),
            );
            reporter.add_differences(1);
            return Ok(StartKind::Finished);
        }
    }

    let [first, second] =
        [0, 1].map(|side| start_objects[side].target.map(|info| (info.fileno, info.token.__data)));
    if first.is_some() && first == second && !options.verbosity.lists_values() && !options.has_subsets() {
        // Both paths resolve to the same object.
        return Ok(StartKind::Finished);
    }
    let is_group = |start_object: &StartObject| {
        (start_object.is_hard_link || options.follows_links)
            && start_object.target.is_some_and(|info| info.type_ == sys::H5O_TYPE_GROUP)
    };
    Ok(if start_objects.iter().all(is_group) { StartKind::Groups } else { StartKind::Other })
}
