//! The type names that h5diff prints. They differ between releases, so they come from upstream's functions.

use crate::hdf5::datatype::Datatype;
use crate::hdf5::sys::H5T_class_t;
use std::ffi::{CStr, c_int};

/// Prints the name of a predefined integer or floating-point type, such as `H5T_STD_I32LE`, on stdout.
pub fn print_datatype_name(datatype: &Datatype) {
    // SAFETY: `print_type` takes only an identifier, which libhdf5 validates.
    unsafe { tools!(print_type)(datatype.id()) }
}

/// Returns the name of a datatype class, such as `H5T_INTEGER`.
pub fn get_class_name(class: H5T_class_t) -> &'static [u8] {
    // SAFETY: `get_class` returns a static C string for any argument.
    unsafe { CStr::from_ptr(tools!(get_class)(class)) }.to_bytes()
}

/// Returns the name of `object_type`, which is an `h5trav_type_t`.
pub fn get_object_type_name(object_type: c_int) -> &'static [u8] {
    // SAFETY: `get_type` returns a static C string for any argument.
    unsafe { CStr::from_ptr(tools!(get_type)(object_type)) }.to_bytes()
}
