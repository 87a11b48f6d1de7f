//! `trav_info_t`: every path of a file, in traversal order.

use super::symlinks::symlink_trav_t;
use crate::capi::array::{ArrayIndexRegistry, CArray, IndexKind, RowKey};
use crate::capi::boundary::{
    ExportContext, ExportError, convert_traversal_result, run_or_exit, run_or_return,
};
use crate::capi::memory::{
    ArrayFields, MallocString, allocate, borrow_c_str, borrow_mut, borrow_ref, borrow_slice, free,
};
use crate::hdf5::object::location::Location;
use crate::hdf5::object::tokens::{Connector, UNDEFINED_TOKEN};
use crate::hdf5::sys::{self, H5L_info2_t, H5O_info2_t, H5O_token_t, hid_t};
use crate::hdf5::traverse::graph::{FileGraph, HeaderDetail};
use crate::model::traverse::objects::ObjectIdentity;
use crate::model::traverse::walker::Visitor;
use crate::model::{OutOfMemory, Result};
use crate::tools::traverse::links::get_link_trav_type;
use crate::tools::traverse::{Visit, VisitedObject, Walk};
use std::ffi::{c_char, c_int, c_ulong, c_void};
use std::ptr;

/// An integer in Rust, because callers store any `H5O_type_t` value in it. The header declares the C
/// enum.
pub type h5trav_type_t = c_int;

/// One path of a file. For a soft, external or user-defined link, `obj_token` is `H5O_TOKEN_UNDEF` and
/// `fileno` is 0.
#[repr(C)]
pub struct trav_path_t {
    pub path: *mut c_char,
    pub r#type: h5trav_type_t,
    pub obj_token: H5O_token_t,
    pub fileno: c_ulong,
}

/// A list of paths. An object with several hard links has one element for each path.
#[repr(C)]
pub struct trav_info_t {
    /// The number of elements allocated for `paths`.
    pub nalloc: usize,
    /// The number of elements in use.
    pub nused: usize,
    /// The `filename` pointer that was passed to `trav_info_init`. The string is not copied.
    pub fname: *const c_char,
    pub fid: hid_t,
    pub paths: *mut trav_path_t,
    pub symlink_visited: symlink_trav_t,
    /// Reserved for the caller. Initially NULL.
    pub opts: *mut c_void,
}

/// Returns a lookup key for `path`: the whole path for an even `key_index`, and the path without its
/// first byte (the leading slash) for an odd one.
///
/// # Safety
/// `path` must be null or a C string that outlives `'a`.
pub unsafe fn get_path_key<'a>(path: *const c_char, key_index: usize) -> Option<RowKey<'a>> {
    // SAFETY: `path` is null or a C string that outlives `'a`.
    let path = unsafe { borrow_c_str(path) }.ok()?.to_bytes();
    Some(RowKey::Path(path.get(key_index % 2..).unwrap_or(path)))
}

impl CArray for trav_info_t {
    type Row = trav_path_t;

    fn rows(&self) -> &[trav_path_t] {
        // SAFETY: `paths` is null or points to `nused` initialized rows.
        unsafe { borrow_slice(self.paths, self.nused) }
    }

    fn array_fields(&mut self) -> ArrayFields<'_, trav_path_t> {
        // SAFETY: `paths` is null or a `malloc` allocation for `nalloc` rows, of which `nused` are
        // initialized.
        unsafe { ArrayFields::new(&mut self.paths, &mut self.nused, &mut self.nalloc) }
    }

    fn get_key<'a>(
        &self,
        row: &'a trav_path_t,
        _: IndexKind,
        key_index: usize,
        _: Connector,
    ) -> Option<RowKey<'a>> {
        // SAFETY: a row's path is a C string that the list owns.
        if key_index < 2 { unsafe { get_path_key(row.path, key_index) } } else { None }
    }

    unsafe fn free_row(row: &trav_path_t) {
        // SAFETY: the row owns `path`, which comes from `malloc`.
        unsafe { free(row.path) }
    }
}

impl trav_info_t {
    pub fn add_path(
        &mut self,
        registry: &ArrayIndexRegistry,
        path: &[u8],
        object_type: h5trav_type_t,
        object: Option<ObjectIdentity>,
    ) -> Result<(), OutOfMemory> {
        let path = MallocString::new(path)?;
        let (obj_token, fileno) =
            object.map_or((UNDEFINED_TOKEN, 0), |object| (object.token.into(), object.file_number));
        self.push_row(registry, || trav_path_t {
            path: path.into_raw(),
            r#type: object_type,
            obj_token,
            fileno,
        })
    }
}

struct InfoListBuilder<'a> {
    list: &'a mut trav_info_t,
    registry: &'a ArrayIndexRegistry,
}

impl Visitor<FileGraph> for InfoListBuilder<'_> {
    fn visit_object(&mut self, visit: Visit, object: VisitedObject) -> Result<()> {
        Ok(self.list.add_path(
            self.registry,
            visit.path.as_bytes(),
            object.info.object_type,
            Some(object.identity),
        )?)
    }

    fn visit_link(&mut self, visit: Visit, link: &H5L_info2_t) -> Result<()> {
        Ok(self.list.add_path(self.registry, visit.path.as_bytes(), get_link_trav_type(link), None)?)
    }
}

/// Implements `trav_info_visit_obj` for both ABIs.
///
/// # Safety
/// `path` and `oinfo` must be null or valid, and `udata` must be null or point to a `trav_info_t`.
pub unsafe fn visit_object(
    context: &ExportContext,
    path: *const c_char,
    oinfo: *const H5O_info2_t,
    udata: *mut c_void,
) -> Result<c_int, ExportError> {
    // SAFETY: `path` and `oinfo` are null or valid, and `udata` is null or a `trav_info_t` that no
    // other code is using.
    let (path, object, info) =
        unsafe { (borrow_c_str(path)?, borrow_ref(oinfo)?, borrow_mut(udata.cast::<trav_info_t>())?) };
    info.add_path(
        context.index_registry,
        path.to_bytes(),
        object.type_,
        Some(ObjectIdentity { file_number: object.fileno, token: object.token.__data }),
    )?;
    Ok(0)
}

/// Creates an empty list and stores it in `*info`. Free it with `trav_info_free`. Exits the process on
/// failure.
///
/// # Safety
/// `info` must be NULL or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trav_info_init(filename: *const c_char, fileid: hid_t, info: *mut *mut trav_info_t) {
    run_or_exit("trav_info_init", |context| {
        // SAFETY: `info` is null or valid for writes.
        let info = unsafe { borrow_mut(info) }?;
        let paths = ptr::null_mut();
        let symlink_visited = symlink_trav_t::EMPTY;
        let opts = ptr::null_mut();
        *info = allocate(trav_info_t {
            nalloc: 0,
            nused: 0,
            fname: filename,
            fid: fileid,
            paths,
            symlink_visited,
            opts,
        })?
        .as_ptr();
        context.index_registry.remove_indexes(info.addr());
        Ok(())
    })
}

/// Frees `info`, its paths, and the links in its `symlink_visited`. Does nothing if `info` is NULL.
///
/// # Safety
/// `info` must be NULL or a valid list, and must not be used afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trav_info_free(info: *mut trav_info_t) {
    run_or_exit("trav_info_free", |context| {
        // SAFETY: `info` is null or a valid list from `malloc` that is not used afterwards.
        unsafe {
            if let Some(list) = info.as_mut() {
                list.symlink_visited.clear(context.index_registry);
                list.clear(context.index_registry);
            }
            free(info);
        }
        Ok(())
    })
}

/// Appends an element with a copy of `path`, the type `obj_type` and the token `H5O_TOKEN_UNDEF`. Does
/// nothing if `info` is NULL. Exits the process on failure.
///
/// # Safety
/// `info` must be NULL or a valid list, and `path` must be NULL or a NUL-terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trav_info_add(info: *mut trav_info_t, path: *const c_char, obj_type: h5trav_type_t) {
    // SAFETY: `info` is null or a valid list that no other code is using, and `path` is null or a C
    // string.
    run_or_exit("trav_info_add", |context| unsafe {
        info.as_mut().map_or(Ok(()), |info| {
            Ok(info.add_path(context.index_registry, borrow_c_str(path)?.to_bytes(), obj_type, None)?)
        })
    })
}

/// Resolves the path of the last element of `info` relative to `loc_id`, and sets that element's
/// `obj_token` and `fileno`. Leaves them unchanged if the path cannot be resolved. Exits the process if
/// `info` is NULL.
///
/// # Safety
/// `info` must be NULL or a valid list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trav_fileinfo_add(info: *mut trav_info_t, loc_id: hid_t) {
    run_or_exit("trav_fileinfo_add", |_| {
        // SAFETY: `info` is null or a valid list that no other code is using.
        let Some(row) = unsafe { borrow_mut(info) }?.array_fields().into_slice().last_mut() else {
            return Ok(());
        };
        // SAFETY: a row's path is null or a C string.
        let path = unsafe { borrow_c_str(row.path) }.unwrap_or(c".");
        if let Ok(object) = Location(loc_id).get_info_by_name(path, sys::H5O_INFO_BASIC) {
            row.obj_token = object.token;
            row.fileno = object.fileno;
        }
        Ok(())
    })
}

/// A link callback for `h5trav_visit` that appends `path` to the `trav_info_t` in `udata`. Returns 0 on
/// success, or -1 on failure.
///
/// # Safety
/// Each pointer must be NULL or valid, and a non-NULL `udata` must point to a `trav_info_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trav_info_visit_lnk(
    path: *const c_char,
    linfo: *const H5L_info2_t,
    udata: *mut c_void,
) -> c_int {
    run_or_return("trav_info_visit_lnk", -1, |context| {
        // SAFETY: `path` and `linfo` are null or valid, and `udata` is null or a `trav_info_t` that no
        // other code is using.
        unsafe {
            borrow_mut(udata.cast::<trav_info_t>())?.add_path(
                context.index_registry,
                borrow_c_str(path)?.to_bytes(),
                get_link_trav_type(borrow_ref(linfo)?),
                None,
            )
        }?;
        Ok(0)
    })
}

/// Traverses the file `file_id`, and appends every path to `info`. Returns 0 on success, or -1 on
/// failure.
///
/// # Safety
/// `info` must be NULL or a valid list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5trav_getinfo(file_id: hid_t, info: *mut trav_info_t) -> c_int {
    run_or_return("h5trav_getinfo", -1, |context| {
        // SAFETY: `info` is null or a valid list that no other code is using.
        let list = unsafe { borrow_mut(info) }?;
        let mut builder = InfoListBuilder { list, registry: context.index_registry };
        let walk = Walk::for_whole_file(
            Location(file_id),
            context.state.process.iteration_order(),
            HeaderDetail::ObjectType,
        );
        convert_traversal_result(c"h5trav_getinfo", walk.run(&context.state, &mut builder))
    })
}

/// Returns the index of the first element of `info` whose path is `obj`. The leading slash of `obj` is
/// optional. Returns -1 if there is no such element, or if an argument is NULL.
///
/// # Safety
/// `info` must be NULL or a valid list, and `obj` must be NULL or a NUL-terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5trav_getindex(info: *const trav_info_t, obj: *const c_char) -> libc::ssize_t {
    run_or_exit("h5trav_getindex", |context| {
        // SAFETY: `info` is null or a valid list, and `obj` is null or a C string.
        let (Ok(info), Ok(path)) = (unsafe { (borrow_ref(info), borrow_c_str(obj)) }) else { return Ok(-1) };
        Ok(info
            .find_row(context.index_registry, IndexKind::Name, |_| RowKey::Path(path.to_bytes()))?
            .map_or(-1, |row_index| row_index as isize))
    })
}
