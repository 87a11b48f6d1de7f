//! Replacements for the program name and exit status functions of upstream's `h5tools_utils.c`. They
//! are not declared in `include/`.

use super::boundary::{catch_panic, run_or_exit};
use super::memory::borrow_c_str;
use crate::tools::tool::Tool;
use crate::upstream::error_handler;
use crate::upstream::tools_library::get_upstream_function;
use std::ffi::{c_char, c_int};

/// Sets the program name. Each tool's `main` calls this first. For h5diff, h5repack and h5stat, it runs the
/// whole tool and exits.
///
/// # Safety
/// `name` must be a C string that remains valid until the process exits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5tools_setprogname(name: *const c_char) {
    // Select the tool first, because a failed ABI check exits with that tool's failure status.
    // SAFETY: `name` is a C string.
    let select_result =
        catch_panic(|| unsafe { borrow_c_str(name) }.map_or((), |name| Tool::select(name.to_bytes())));
    run_or_exit("h5tools_setprogname", |context| {
        select_result?;
        // SAFETY: upstream stores `name`, which remains valid until the process exits.
        unsafe { get_upstream_function(|functions| functions.h5tools_setprogname)(name) };
        Tool::current().inspect(|tool| tool.start(&context.state));
        Ok(())
    })
}

/// Sets the exit status. h5dump calls this directly after a failed attribute iteration, for which
/// libhdf5 calls no error handler, so the error stack is examined here.
#[unsafe(no_mangle)]
pub extern "C" fn h5tools_setstatus(status: c_int) {
    run_or_exit("h5tools_setstatus", |_| {
        if status != 0 && matches!(Tool::current(), Some(Tool::Dump(_))) {
            error_handler::print_format_hint();
        }
        // SAFETY: upstream's `h5tools_setstatus` takes no pointers.
        unsafe { get_upstream_function(|functions| functions.h5tools_setstatus)(status) };
        Ok(())
    })
}
