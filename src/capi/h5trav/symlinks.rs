//! The list of soft and external links that a tool has followed.

use crate::capi::array::{ArrayIndexes, CArray, IndexKind, RowKey};
use crate::capi::boundary::{ExportContext, ExportError, run_or_exit, run_or_return};
use crate::capi::memory::{
    ArrayFields, MallocString, NullPointer, borrow_c_str, borrow_mut, borrow_slice, free,
};
use crate::hdf5::object::location::Location;
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::sys::{self, H5L_type_t, herr_t};
use crate::model::traverse::followed_links::LinkText;
use crate::model::{OutOfMemory, Result};
use crate::tools::traverse::links::SymbolicLink;
use std::ffi::{CStr, c_char};
use std::ptr;

/// The value of a soft or external link that was followed. The strings are allocated with `malloc`.
#[repr(C)]
pub struct symlink_trav_path_t {
    pub r#type: H5L_type_t,
    /// The target file name of an external link. NULL for any other link.
    pub file: *mut c_char,
    /// The target path.
    pub path: *mut c_char,
}

/// The links that a caller has followed. The caller zero-initializes the struct, and frees `objs` and
/// the strings of its elements.
#[repr(C)]
pub struct symlink_trav_t {
    /// The number of elements allocated for `objs`.
    pub nalloc: usize,
    /// The number of elements in use.
    pub nused: usize,
    pub objs: *mut symlink_trav_path_t,
    /// Reserved for the caller.
    pub dangle_link: bool,
}

impl CArray for symlink_trav_t {
    type Row = symlink_trav_path_t;

    fn rows(&self) -> &[symlink_trav_path_t] {
        // SAFETY: `objs` is null or points to `nused` initialized rows.
        unsafe { borrow_slice(self.objs, self.nused) }
    }

    fn array_fields(&mut self) -> ArrayFields<'_, symlink_trav_path_t> {
        // SAFETY: `objs` is null or a `malloc` allocation for `nalloc` rows, of which `nused` are
        // initialized.
        unsafe { ArrayFields::new(&mut self.objs, &mut self.nused, &mut self.nalloc) }
    }

    fn get_key<'a>(
        &self,
        row: &'a symlink_trav_path_t,
        _: IndexKind,
        key_index: usize,
        _: Connector,
    ) -> Option<RowKey<'a>> {
        if key_index == 0 {
            // SAFETY: `file` and `path` are null or C strings that the row owns.
            unsafe { borrow_link_value(row.r#type, row.file, row.path) }.ok().map(RowKey::Link)
        } else {
            None
        }
    }

    unsafe fn free_row(row: &symlink_trav_path_t) {
        // SAFETY: the row owns `file` and `path`, which are null or come from `malloc`.
        unsafe {
            free(row.file);
            free(row.path);
        }
    }
}

/// # Safety
/// `path` must be null or a C string that outlives `'a`. For an external link, so must `file`.
unsafe fn borrow_link_value<'a>(
    link_type: H5L_type_t,
    file: *const c_char,
    path: *const c_char,
) -> Result<LinkText<'a>, NullPointer> {
    // SAFETY: each pointer that is read is null or a C string that outlives `'a`.
    unsafe {
        let file = if link_type == sys::H5L_TYPE_EXTERNAL { Some(borrow_c_str(file)?) } else { None };
        Ok((link_type, file, borrow_c_str(path)?))
    }
}

impl symlink_trav_t {
    pub const EMPTY: Self = Self { nalloc: 0, nused: 0, objs: ptr::null_mut(), dangle_link: false };

    fn contains_value<'a>(
        &'a self,
        indexes: &mut ArrayIndexes,
        link_value: LinkText<'a>,
    ) -> Result<bool, OutOfMemory> {
        self.query_index(indexes, IndexKind::Name, |index, rows| {
            index.contains(rows, &RowKey::Link(link_value))
        })
    }
}

/// Calls `operation` with the link whose callback is running on this thread, if its value is
/// `link_value`, and otherwise with `None`.
fn with_current_link<T>(
    context: &ExportContext,
    link_value: LinkText,
    operation: impl FnOnce(Option<&SymbolicLink>) -> Result<T, ExportError>,
) -> Result<T, ExportError> {
    context.current_link.with(|link| match link {
        Some(link) if link.get_value()? == Some(link_value) => operation(Some(link)),
        _ => operation(None),
    })
}

/// Records the target of the link at `start`, if that link was just added to a list outside a
/// traversal. The returned link keeps the target file open.
pub fn resolve_start_link<'a>(
    context: &ExportContext,
    location: Location,
    start: &'a CStr,
) -> Result<Option<SymbolicLink<'a>>, ExportError> {
    let Some(list_address) = context.unresolved_list_address.take() else { return Ok(None) };
    let Some(link) = SymbolicLink::from_path(location, start)? else { return Ok(None) };
    context
        .index_registry
        .with_existing_indexes(list_address, |indexes| {
            indexes.followed_links.get_or_insert_default().resolve_unknown_target(&link)
        })
        .transpose()?;
    Ok(Some(link))
}

/// Appends a link with the target `path` to `visited`. `file` is read only if `type` is
/// `H5L_TYPE_EXTERNAL`. Returns 0 on success, or -1 on failure.
///
/// # Safety
/// `visited` must be NULL or a valid list. `file` and `path` must be NULL or NUL-terminated strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symlink_visit_add(
    visited: *mut symlink_trav_t,
    r#type: H5L_type_t,
    file: *const c_char,
    path: *const c_char,
) -> herr_t {
    run_or_return("symlink_visit_add", -1, |context| {
        // SAFETY: `visited` is null or a valid list that no other code is using. `file` and `path` are
        // null or C strings.
        let (list, link_value) = unsafe { (borrow_mut(visited)?, borrow_link_value(r#type, file, path)?) };
        let file = link_value.1.map(|file| MallocString::new(file.to_bytes())).transpose()?;
        let path = MallocString::new(link_value.2.to_bytes())?;
        with_current_link(context, link_value, |link| {
            context.unresolved_list_address.set(link.is_none().then_some(list.address()));
            context.index_registry.with_indexes(list.address(), |indexes| {
                let is_value_new = !list.contains_value(indexes, link_value)?;
                Ok(indexes.followed_links.get_or_insert_default().add_link(
                    list.nused,
                    link_value,
                    is_value_new,
                    link,
                )?)
            })
        })?;
        list.push_row(context.index_registry, || symlink_trav_path_t {
            r#type,
            file: file.map_or(ptr::null_mut(), MallocString::into_raw),
            path: path.into_raw(),
        })?;
        Ok(0)
    })
}

/// Returns whether `visited` contains a link with this `type`, `file` and `path`. When a link callback
/// asks about its own link, the result is true only if the earlier link also resolved to the same
/// object. Returns false if a required argument is NULL.
///
/// # Safety
/// `visited` must be NULL or a valid list. `file` and `path` must be NULL or NUL-terminated strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symlink_is_visited(
    visited: *mut symlink_trav_t,
    r#type: H5L_type_t,
    file: *const c_char,
    path: *const c_char,
) -> bool {
    run_or_exit("symlink_is_visited", |context| {
        // SAFETY: `visited` is null or a valid list that no other code is using. `file` and `path` are
        // null or C strings.
        let (Ok(list), Ok(link_value)) =
            (unsafe { (borrow_mut(visited), borrow_link_value(r#type, file, path)) })
        else {
            return Ok(false);
        };
        context.index_registry.with_indexes(list.address(), |indexes| {
            // The link is resolved in the file only if its value is already in the list.
            Ok(list.contains_value(indexes, link_value)?
                && with_current_link(context, link_value, |link| {
                    match link.zip(indexes.followed_links.as_mut()) {
                        Some((link, followed)) => Ok(followed.contains(link_value, link)?),
                        None => Ok(true),
                    }
                })?)
        })
    })
}
