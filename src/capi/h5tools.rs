//! Replacements for the initialization, shutdown and text output functions of upstream's `h5tools.c`.

use super::boundary::run_or_exit;
use super::h5tools_str::{append_text, h5tools_str_t};
use super::memory::{borrow_mut, borrow_slice};
use crate::hdf5::object::location::Location;
use crate::hdf5::sys::{glue_string, hid_t, hsize_t};
use crate::tools::tool::Tool;
use crate::tools::{dump, ls};
use crate::upstream::file_access;
use crate::upstream::tools_library::{self, get_upstream_function};
use std::ffi::{CStr, c_char, c_uint, c_void};

/// Calls upstream's `h5tools_init`, and then installs this library's error handler.
#[unsafe(no_mangle)]
pub extern "C" fn h5tools_init() {
    run_or_exit("h5tools_init", |_| {
        // SAFETY: upstream's `h5tools_init` has no preconditions.
        unsafe { get_upstream_function(|functions| functions.h5tools_init)() };
        Ok(Tool::current().map_or(Ok(()), Tool::install_error_handler)?)
    })
}

/// Calls upstream's `h5tools_error_report`, which sets libhdf5's error handler for
/// `--enable-error-stack`. Then installs this library's handler, which chains to that one.
#[unsafe(no_mangle)]
pub extern "C" fn h5tools_error_report() {
    run_or_exit("h5tools_error_report", |_| {
        // SAFETY: upstream's `h5tools_error_report` has no preconditions.
        unsafe { get_upstream_function(|functions| functions.h5tools_error_report)() };
        Ok(Tool::current().map_or(Ok(()), Tool::install_error_handler)?)
    })
}

/// Calls upstream's `h5tools_close`. Exits instead of returning if the tool had a failure that
/// upstream's `main` would not reflect in the exit status.
#[unsafe(no_mangle)]
pub extern "C" fn h5tools_close() {
    run_or_exit("h5tools_close", |context| {
        Tool::current().inspect(|tool| tool.finish(&context.state));
        context.run_untimed(tools_library::close);
        Ok(())
    })
}

/// Opens a file with upstream's function, and prints the cause of a failure.
///
/// # Safety
/// The arguments must be valid for upstream's `h5tools_fopen`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5tools_fopen(
    name: *const c_char,
    flags: c_uint,
    access_properties: hid_t,
    uses_specific_driver: bool,
    driver_name: *mut c_char,
    driver_name_size: usize,
) -> hid_t {
    // SAFETY: the arguments are valid for upstream's function, so `name` is a C string.
    run_or_exit("h5tools_fopen", |context| unsafe {
        let open_upstream = get_upstream_function(|functions| functions.h5tools_fopen);
        let open = || {
            context.run_untimed(|| {
                open_upstream(
                    name,
                    flags,
                    access_properties,
                    uses_specific_driver,
                    driver_name,
                    driver_name_size,
                )
            })
        };
        Ok(match Tool::current() {
            Some(_) => file_access::open_and_explain_failure(
                CStr::from_ptr(name),
                flags,
                Location(access_properties),
                open,
            ),
            None => open(),
        })
    })
}

/// Prints `string` with upstream's function, after h5dump's or h5ls's own check of the text.
///
/// # Safety
/// The arguments must be valid for upstream's `h5tools_render_element`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5tools_render_element(
    stream: *mut c_void,
    format: *const c_void,
    dump_context: *mut c_void,
    string: *mut glue_string,
    column: *mut hsize_t,
    column_count: usize,
    index_in_hyperslab: hsize_t,
    element_index: hsize_t,
) -> bool {
    let render_upstream = run_or_exit("h5tools_render_element", |_| {
        // SAFETY: `string` is an `h5tools_str_t` that no other code is using, whose buffer has `len` bytes.
        let string = unsafe { borrow_mut(string.cast::<h5tools_str_t>()) }?;
        // SAFETY: as above.
        let text = unsafe { borrow_slice(string.s.cast(), string.len) };
        match Tool::current() {
            Some(Tool::Dump(options)) if let Some(replacement) = dump::check_rendered_text(options, text) => {
                string.len = 0;
                append_text(string, &replacement)?;
            }
            Some(Tool::Ls(_)) => ls::observe_text(text),
            _ => {}
        }
        Ok(get_upstream_function(|functions| functions.h5tools_render_element))
    });
    // SAFETY: the arguments are valid for upstream's function, and are forwarded unchanged.
    unsafe {
        render_upstream(
            stream.cast(),
            format,
            dump_context,
            string,
            column,
            column_count,
            index_in_hyperslab,
            element_index,
        )
    }
}
