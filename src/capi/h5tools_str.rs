//! Formats the quoted name that h5dump and h5ls print for a reference.

use super::boundary::{ExportError, run_or_exit};
use super::memory::{ArrayFields, borrow_mut};
use crate::hdf5::object::location::Location;
use crate::hdf5::object::reference::Reference;
use crate::hdf5::run_probe;
use crate::hdf5::sys::{self, H5R_ref_t, H5R_type_t, hid_t};
use crate::model::Result;
use crate::model::datatype::descriptor::ReferenceKind;
use crate::model::fallible::try_concat;
use crate::tools::traverse::index::find_object_path;
use std::ffi::{c_char, c_void};
use std::ptr;

/// A growable string of the tools library. Zero-initialize it before the first use.
#[repr(C)]
pub struct h5tools_str_t {
    /// The NUL-terminated text, allocated with `malloc`.
    pub s: *mut c_char,
    /// The length of `s`, excluding the terminator.
    pub len: usize,
    /// The allocated size of `s` in bytes.
    pub nalloc: usize,
}

/// Upstream truncates the name of an old-style reference to this many bytes.
const MAX_OLD_REFERENCE_NAME_LENGTH: usize = 1023;

/// Replaces a name that libhdf5 cannot retrieve with an empty string, as upstream does. Resource
/// exhaustion is still an error.
fn get_name_or_empty(name: Result<Vec<u8>>) -> Result<Vec<u8>, ExportError> {
    name.or_else(
        |error| if error.kind().is_resource_exhaustion() { Err(error.into()) } else { Ok(Vec::new()) },
    )
}

fn append_quoted(string: &mut h5tools_str_t, parts: &[&[u8]]) -> Result<(), ExportError> {
    append_text(string, &try_concat(&[b" \"", &try_concat(parts)?, b"\""])?)
}

pub(super) fn append_text(string: &mut h5tools_str_t, text: &[u8]) -> Result<(), ExportError> {
    if string.s.is_null() || string.nalloc == 0 {
        *string = h5tools_str_t { s: ptr::null_mut(), len: 0, nalloc: 0 };
    }
    // Do not call upstream's string functions: the linker omits the tools library from a program that
    // calls only our exports.
    // SAFETY: `s` is null or a `malloc` allocation of `nalloc` bytes, of which the first `len` are
    // initialized.
    let mut bytes = unsafe { ArrayFields::new(&mut string.s, &mut string.len, &mut string.nalloc) };
    text.iter().chain(&[0]).try_for_each(|&byte| bytes.push(|| byte as c_char))?;
    // `len` excludes the terminator.
    string.len -= 1;
    Ok(())
}

/// Appends the quoted target of the reference `vp` to `str`: ` "<file><object>"`, or `
/// "<file><object>/<attribute>"` for an attribute reference. Exits the process on failure.
///
/// # Safety
/// `str` must be NULL or a valid string, and `vp` must be NULL or a valid reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5tools_str_sprint_reference(str: *mut h5tools_str_t, vp: *mut H5R_ref_t) {
    run_or_exit("h5tools_str_sprint_reference", |context| {
        // SAFETY: `str` is null or a valid `h5tools_str_t`, and `vp` is null or a valid `H5R_ref_t`.
        let (string, reference) = unsafe {
            let pointer = (&raw mut *borrow_mut(vp)?).cast();
            (borrow_mut(str)?, Reference::new(ReferenceKind::Revised, pointer, size_of::<H5R_ref_t>()))
        };
        // An `H5R_ref_t` identifies its own file, so it needs no location.
        let file_name = get_name_or_empty(reference.get_file_name())?;
        let no_location = Location(-1);
        let indexed_path =
            run_probe(|| find_object_path(&context.state, *reference.open(no_location)?))?.flatten();
        let object_name =
            indexed_path.map_or_else(|| get_name_or_empty(reference.get_object_name(no_location)), Ok)?;
        let attribute_name = get_name_or_empty(reference.get_attribute_name())?;
        append_quoted(
            string,
            &[&file_name, &object_name, if attribute_name.is_empty() { b"" } else { b"/" }, &attribute_name],
        )
    })
}

/// Appends ` "<object>"` to `str`, with the path of the object that `vp` refers to in the file of
/// `container`. `ref_type` is `H5R_OBJECT` or `H5R_DATASET_REGION`. Exits the process on failure.
///
/// # Safety
/// `str` must be NULL or a valid string, and `vp` must be NULL or point to a reference of type
/// `ref_type`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5tools_str_sprint_old_reference(
    str: *mut h5tools_str_t,
    container: hid_t,
    ref_type: H5R_type_t,
    vp: *mut c_void,
) {
    run_or_exit("h5tools_str_sprint_old_reference", |context| {
        // SAFETY: `str` is null or a valid `h5tools_str_t`.
        let string = unsafe { borrow_mut(str) }?;
        let (kind, size) = match ref_type {
            sys::H5R_OBJECT1 if !vp.is_null() => (ReferenceKind::Object, size_of::<sys::haddr_t>()),
            sys::H5R_DATASET_REGION1 if !vp.is_null() => {
                (ReferenceKind::Region, size_of::<sys::haddr_t>() + 4)
            }
            _ => return append_quoted(string, &[]),
        };
        // SAFETY: `vp` is non-null and points to a reference of type `ref_type`, which has `size`
        // bytes.
        let reference = unsafe { Reference::new(kind, vp.cast(), size) };
        let name = get_name_or_empty(reference.open(Location(container)).and_then(|object| {
            find_object_path(&context.state, *object)?.map_or_else(|| reference.get_object_name(*object), Ok)
        }))?;
        append_quoted(string, &[&name[..name.len().min(MAX_OLD_REFERENCE_NAME_LENGTH)]])
    })
}
