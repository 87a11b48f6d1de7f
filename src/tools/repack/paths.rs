//! Converts file names to paths, and adds them to error messages.

use crate::model::Error;
use crate::model::text::Escaped;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub fn to_path(file_name: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(file_name.to_bytes()))
}

/// Returns a function that adds `operation` and `file_name` to an error.
pub fn add_file_context<'a, E: Into<Error>>(
    operation: &'a str,
    file_name: &'a CStr,
) -> impl Fn(E) -> Error + 'a {
    move |error| {
        error.into().add_operation_context(format_args!("{operation} \"{}\"", Escaped(file_name.to_bytes())))
    }
}

pub fn to_name(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).expect("a path has no NUL")
}
