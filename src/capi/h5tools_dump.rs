//! Replacements for the functions with which h5dump and h5ls print values.

use super::boundary::{ExportContext, run_or_exit};
use super::h5tools_str::{append_text, h5tools_str_t};
use super::memory::borrow_mut;
use crate::hdf5::datatype::values;
use crate::hdf5::object::location::Location;
use crate::hdf5::sys::{glue_string, hid_t};
use crate::tools::dump;
use crate::upstream::printer::{Printer, ToolFormat};
use crate::upstream::tools_library::{get_upstream_function, is_known_release};
use std::ffi::{c_char, c_int, c_void};

/// Prints the values of a dataset or an attribute. Returns 0 on success, or -1 on failure.
///
/// # Safety
/// `format` and `dump_context` must point to upstream's `h5tool_format_t` and `h5tools_context_t`.
unsafe fn print_object_values(
    context: &ExportContext,
    format: *const c_void,
    dump_context: *mut c_void,
    object: Location,
    is_attribute: bool,
    print_upstream: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: in a known release, both structs have the layouts that `Printer` expects.
    let printer = unsafe {
        let format = ToolFormat::new(format).filter(|_| is_known_release());
        format.map(|format| Printer::new(format, dump_context, is_attribute, h5tools_str_sprint))
    };
    let print_upstream = || context.run_untimed(print_upstream) >= 0;
    if dump::print_values(&context.state, printer, object, is_attribute, print_upstream) { 0 } else { -1 }
}

/// Prints the values of `dataset`. Returns 0 on success, or -1 on failure.
///
/// # Safety
/// The arguments must be valid for upstream's `h5tools_dump_dset`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5tools_dump_dset(
    stream: *mut c_void,
    format: *const c_void,
    dump_context: *mut c_void,
    dataset: hid_t,
) -> c_int {
    // SAFETY: the arguments are valid for upstream's function, so `format` and `dump_context` point to
    // its structs.
    run_or_exit("h5tools_dump_dset", |context| unsafe {
        Ok(print_object_values(context, format, dump_context, Location(dataset), false, || {
            get_upstream_function(|functions| functions.h5tools_dump_dset)(
                stream.cast(),
                format,
                dump_context,
                dataset,
            )
        }))
    })
}

/// Prints the values of `attribute`. Returns 0 on success, or -1 on failure.
///
/// # Safety
/// The arguments must be valid for upstream's `h5tools_dump_mem`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5tools_dump_mem(
    stream: *mut c_void,
    format: *const c_void,
    dump_context: *mut c_void,
    attribute: hid_t,
) -> c_int {
    // SAFETY: the arguments are valid for upstream's function, so `format` and `dump_context` point to
    // its structs.
    run_or_exit("h5tools_dump_mem", |context| unsafe {
        Ok(print_object_values(context, format, dump_context, Location(attribute), true, || {
            get_upstream_function(|functions| functions.h5tools_dump_mem)(
                stream.cast(),
                format,
                dump_context,
                attribute,
            )
        }))
    })
}

/// Formats `value` and appends it to `string`. This library formats strings and characters itself,
/// because upstream's function prints a byte above 127 with eleven octal digits.
///
/// # Safety
/// The arguments must be valid for upstream's `h5tools_str_sprint`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5tools_str_sprint(
    string: *mut glue_string,
    format: *const c_void,
    container: hid_t,
    datatype: hid_t,
    value: *mut c_void,
    dump_context: *mut c_void,
) -> *mut c_char {
    // SAFETY: the arguments are valid for upstream's function: `string` is an `h5tools_str_t`, `format`
    // is an `h5tool_format_t`, and `value` points to one element of `datatype`.
    run_or_exit("h5tools_str_sprint", |_| unsafe {
        if let Some(format) = ToolFormat::new(format)
            && let Some((characters, is_string)) =
                values::get_character_bytes(Location(datatype), value, format.prints_ascii_characters())?
            && let Some(quoting) = format.get_quoting().filter(|_| is_known_release())
        {
            let mut text = Vec::new();
            if is_string {
                quoting.write_string(&mut text, characters)
            } else {
                quoting.write_character(&mut text, characters[0])
            }
            let string = borrow_mut(string.cast::<h5tools_str_t>())?;
            append_text(string, &text)?;
            return Ok(string.s);
        }
        Ok(get_upstream_function(|functions| functions.h5tools_str_sprint)(
            string,
            format,
            container,
            datatype,
            value,
            dump_context,
        ))
    })
}
