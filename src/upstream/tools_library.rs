//! Safe access to the global variables and functions of upstream's tools library.

use crate::hdf5::sys;
use crate::hdf5::sys::imports::{Import, exit_for_missing_tools_library};
use crate::host::terminal;
use crate::model::{Error, Result};
use std::ffi::CStr;
use std::io::{self, Write};
use std::{ptr, slice};

/// Returns whether `--enable-error-stack` is in effect.
pub fn is_error_stack_enabled() -> bool {
    // SAFETY: the import is null or points to a global variable of the tools library.
    unsafe { sys::glue_tools.enable_error_stack.get().is_some_and(|level| *level > 0) }
}

/// Pushes `message` for `function` onto the tools' error stack, which `--enable-error-stack` prints.
pub fn push_error(function: &CStr, message: &CStr) {
    // SAFETY: the imports point to global variables of the tools library. Every string passed to `H5Epush2`
    // is a C string, and `format` consumes exactly `message`.
    unsafe {
        if !is_error_stack_enabled() {
            return;
        }
        let stack = *tools!(H5tools_ERR_STACK_g);
        let class = *tools!(H5tools_ERR_CLS_g);
        if stack < 0 || class < 0 {
            return eprintln!("{}", message.to_string_lossy());
        }
        let major = *tools!(H5E_tools_g);
        let minor = *tools!(H5E_tools_min_id_g);
        let file = c"h5trav-rs".as_ptr();
        let function = function.as_ptr();
        let format = c"%s".as_ptr();
        call!(H5Epush2(stack, file, function, 0, class, major, minor, format, message.as_ptr()));
    }
}

/// Sets the tool's exit status to failure, which takes effect even if the tool ignores a traversal's return
/// value.
pub fn set_failure_status() {
    // SAFETY: the table of upstream functions is immutable, and `h5tools_setstatus` takes no pointers.
    unsafe { (*sys::glue_replaced()).h5tools_setstatus.inspect(|set_status| set_status(libc::EXIT_FAILURE)) };
}

pub fn has_failed() -> bool {
    // SAFETY: `h5tools_getstatus` has no preconditions.
    unsafe { tools!(h5tools_getstatus)() != 0 }
}

pub fn clear_failure_status() {
    // SAFETY: `h5tools_setstatus` takes no pointers.
    unsafe { get_upstream_function(|functions| functions.h5tools_setstatus)(0) };
}

/// Runs `print`, and returns what it has written to the tool's output streams and to `stdout`.
pub fn capture_output<T>(print: impl FnOnce() -> T) -> Option<(T, Vec<u8>)> {
    let (mut buffer, mut length) = (ptr::null_mut(), 0);
    // SAFETY: the process has one thread. The stream variables are restored before the memory stream is closed,
    // after which `buffer` is a `malloc` allocation of `length` bytes.
    unsafe {
        let stream = ptr::NonNull::new(libc::open_memstream(&mut buffer, &mut length))?.as_ptr();
        let variables = [
            tools!(rawoutstream).cast(),
            tools!(rawdatastream).cast(),
            tools!(rawattrstream).cast(),
            &raw mut terminal::stdout,
        ];
        let saved_streams = variables.map(|variable| variable.replace(stream));
        let result = print();
        variables.into_iter().zip(saved_streams).for_each(|(variable, saved)| *variable = saved);
        let has_failed = (libc::ferror(stream) | libc::fclose(stream)) != 0 || buffer.is_null();
        let output = (!has_failed).then(|| slice::from_raw_parts(buffer.cast(), length).to_vec());
        libc::free(buffer.cast());
        output.map(|output| (result, output))
    }
}

/// Prints `message` on stderr as upstream's `error_msg` does for the tool `program_name`.
pub fn print_tool_error(program_name: &str, message: &[&[u8]]) {
    terminal::flush_stdout();
    _ = io::stderr().write_all(&[program_name.as_bytes(), b" error: ", &message.concat(), b"\n"].concat());
}

/// Flushes the tool's output streams and `stdout`. Fails if this or any earlier write to them failed.
pub fn flush_output() -> Result<()> {
    // SAFETY: each stream variable of the tools library is null or an open stream.
    unsafe {
        let tool_streams =
            [*tools!(rawoutstream), *tools!(rawdatastream), *tools!(rawattrstream)].map(<*mut _>::cast);
        for stream in
            tool_streams.into_iter().chain([terminal::get_c_stdout()]).filter(|stream| !stream.is_null())
        {
            (libc::fflush(stream) == 0).ok_or_else(|| Error::from_write_error(io::Error::last_os_error()))?;
            (libc::ferror(stream) == 0)
                .ok_or_else(|| Error::new(crate::model::ErrorKind::WriteFailed, "an earlier write failed"))?;
        }
    }
    Ok(())
}

/// Returns whether libhdf5's error stack has entries, which means that the last libhdf5 call failed.
pub fn has_libhdf5_errors() -> bool {
    // SAFETY: `H5Eget_num` takes no pointers.
    unsafe { call!(H5Eget_num(sys::GLUE_DEFAULT)) > 0 }
}

/// Sets the size of the hyperslab buffer. Does nothing in a process without the tools library.
pub fn set_buffer_size(bytes: u64) {
    // SAFETY: the imports point to global variables of the tools library.
    unsafe {
        if let Some(size) = sys::glue_tools.H5TOOLS_BUFSIZE.get() {
            *size = bytes;
            // A dataset that fits the buffer is read in a single call.
            *tools!(H5TOOLS_MALLOCSIZE) = bytes.max(*tools!(H5TOOLS_MALLOCSIZE));
        }
    }
}

/// Returns the size of upstream's hyperslab buffer, and the size below which upstream reads a dataset in a
/// single call, both in bytes.
pub fn get_buffer_sizes() -> (u64, u64) {
    // SAFETY: the imports point to global variables of the tools library.
    unsafe { (*tools!(H5TOOLS_BUFSIZE), *tools!(H5TOOLS_MALLOCSIZE)) }
}

/// Prints upstream's warning for the dataset `name` if a filter in `creation_properties` is unavailable.
pub fn warn_if_filter_unavailable(
    name: &CStr,
    creation_properties: &crate::hdf5::dataset::storage::CreationProperties,
) {
    // SAFETY: `name` is a C string.
    unsafe {
        get_upstream_function(|functions| functions.h5tools_canreadf)(
            name.as_ptr(),
            creation_properties.property_list.id(),
        )
    };
}

/// Makes upstream's command-line parser start at the argument at `first_index`.
pub fn set_first_argument(first_index: usize) {
    // SAFETY: the import points to a global variable of libhdf5.
    unsafe { *import!(H5_optind) = first_index as _ };
}

/// Applies `level`, the value of `--enable-error-stack`.
pub fn set_error_stack_level(level: i32) {
    // SAFETY: the import points to a global variable of the tools library, and `h5tools_error_report` has no
    // preconditions.
    unsafe {
        *tools!(enable_error_stack) = level;
        get_upstream_function(|functions| functions.h5tools_error_report)();
    }
}

/// Calls upstream's `h5tools_init`, which sets up the streams and disables libhdf5's error printing.
pub fn initialize() {
    // SAFETY: the import points to a global variable of the tools library, and `h5tools_init` has no
    // preconditions.
    unsafe {
        // A second call would overwrite the saved libhdf5 error handler, which `--enable-error-stack`
        // restores.
        if (*tools!(rawoutstream)).is_null() {
            get_upstream_function(|functions| functions.h5tools_init)();
        }
    }
}

/// Calls upstream's `h5tools_close`, which prints the error stacks if they are enabled, and closes libhdf5.
pub fn close() {
    // SAFETY: `h5tools_close` has no preconditions.
    unsafe { get_upstream_function(|functions| functions.h5tools_close)() }
}

/// Returns whether upstream's private structs in this process match our declarations. In the shim build, the
/// C compiler has verified that.
pub fn is_known_release() -> bool {
    cfg!(shim) || crate::hdf5::get_library_version().is_some_and(super::releases::is_known)
}

/// Returns upstream's definition of a function that this library replaces. `select` picks it from the table.
/// Exits if the process has no tools library.
pub fn get_upstream_function<F>(select: impl FnOnce(&sys::glue_replaced) -> Option<F>) -> F {
    // SAFETY: `glue_replaced` returns a static table that is not modified afterwards.
    select(unsafe { &*sys::glue_replaced() }).unwrap_or_else(|| exit_for_missing_tools_library())
}
