//! `trav_table_t`: one row for each object of a file, with its additional paths (aliases).

use super::info::{get_path_key, h5trav_type_t};
use crate::capi::array::{ArrayIndexRegistry, CArray, IndexKind, RowKey};
use crate::capi::boundary::{
    ExportContext, ExportError, convert_traversal_result, run_or_exit, run_or_return,
};
use crate::capi::memory::{
    ArrayFields, MallocString, allocate, borrow_c_str, borrow_mut, borrow_ref, borrow_slice, free,
};
use crate::hdf5::object::location::Location;
use crate::hdf5::object::tokens::{Connector, UNDEFINED_TOKEN};
use crate::hdf5::sys::{H5L_info2_t, H5O_info2_t, H5O_token_t, hid_t};
use crate::hdf5::traverse::graph::{FileGraph, HeaderDetail};
use crate::model::traverse::objects::{FileNumber, Token};
use crate::model::traverse::paths::ObjectPath;
use crate::model::traverse::walker::Visitor;
use crate::model::{ErrorKind, OutOfMemory, Result};
use crate::tools::traverse::links::SOFT_LINK;
use crate::tools::traverse::{Visit, VisitedObject, Walk};
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;

/// An additional path of an object that has several hard links.
#[repr(C)]
pub struct trav_link_t {
    pub new_name: *mut c_char,
}

/// An object, or a soft, external or user-defined link. For a link, `type` is `H5TRAV_TYPE_LINK` and
/// `obj_token` is `H5O_TOKEN_UNDEF`.
#[repr(C)]
pub struct trav_obj_t {
    pub obj_token: H5O_token_t,
    /// Used by h5diff: whether this path exists in the first file and in the second file.
    pub flags: [c_uint; 2],
    /// Used by h5diff: whether the two paths resolve to the same object.
    pub is_same_trgobj: bool,
    /// The first path at which the traversal visited the object.
    pub name: *mut c_char,
    pub r#type: h5trav_type_t,
    /// The object's additional paths.
    pub links: *mut trav_link_t,
    /// The number of elements allocated for `links`.
    pub sizelinks: usize,
    /// The number of elements of `links` in use.
    pub nlinks: usize,
}

/// A table with one element for each object, and one for each soft, external or user-defined link.
#[cfg(not(abi_2))]
#[repr(C)]
pub struct trav_table_t {
    pub fid: hid_t,
    /// The number of elements allocated for `objs`.
    pub size: usize,
    /// The number of elements in use.
    pub nobjs: usize,
    pub objs: *mut trav_obj_t,
}

/// A table with one element for each object, and one for each soft, external or user-defined link.
#[cfg(abi_2)]
#[repr(C)]
pub struct trav_table_t {
    pub fid: hid_t,
    /// The number of significant bytes in an object token.
    pub obj_token_size: usize,
    /// The number of elements allocated for `objs`.
    pub size: usize,
    /// The number of elements in use.
    pub nobjs: usize,
    pub objs: *mut trav_obj_t,
    /// Always NULL.
    pub priv_data: *mut c_void,
}

fn create_empty_table(file: Location) -> trav_table_t {
    trav_table_t {
        fid: file.id(),
        #[cfg(abi_2)]
        obj_token_size: get_token_size(file),
        size: 0,
        nobjs: 0,
        objs: ptr::null_mut(),
        #[cfg(abi_2)]
        priv_data: ptr::null_mut(),
    }
}

#[cfg(abi_2)]
fn get_token_size(file: Location) -> usize {
    use crate::hdf5;
    let is_native =
        hdf5::get_library_version().is_some() && Connector::from_location(file) == Connector::Native;
    let address_size = is_native
        .then(|| {
            hdf5::file::File::from_object(file)?.get_address_and_length_sizes().map(|[address, _]| address)
        })
        .and_then(Result::ok);
    address_size.unwrap_or(size_of::<H5O_token_t>())
}

impl trav_obj_t {
    fn aliases(&self) -> &[trav_link_t] {
        // SAFETY: `links` is null or points to `nlinks` initialized elements.
        unsafe { borrow_slice(self.links, self.nlinks) }
    }
}

impl CArray for trav_table_t {
    type Row = trav_obj_t;

    fn rows(&self) -> &[trav_obj_t] {
        // SAFETY: `objs` is null or points to `nobjs` initialized rows.
        unsafe { borrow_slice(self.objs, self.nobjs) }
    }

    fn array_fields(&mut self) -> ArrayFields<'_, trav_obj_t> {
        // SAFETY: `objs` is null or a `malloc` allocation for `size` rows, of which `nobjs` are
        // initialized.
        unsafe { ArrayFields::new(&mut self.objs, &mut self.nobjs, &mut self.size) }
    }

    /// For [`IndexKind::Name`], a row has two keys for `name`, followed by two for each alias.
    fn get_key<'a>(
        &self,
        row: &'a trav_obj_t,
        index_kind: IndexKind,
        key_index: usize,
        _: Connector,
    ) -> Option<RowKey<'a>> {
        if index_kind == IndexKind::Token {
            return (key_index == 0).then_some(RowKey::Token(row.obj_token.__data));
        }
        // SAFETY: a row's names are C strings that the table owns.
        unsafe {
            get_path_key(
                if key_index < 2 { row.name } else { row.aliases().get(key_index / 2 - 1)?.new_name },
                key_index,
            )
        }
    }

    unsafe fn free_row(row: &trav_obj_t) {
        // SAFETY: the row owns `name`, `links` and each alias, which are null or come from `malloc`.
        unsafe {
            row.aliases().iter().for_each(|alias| free(alias.new_name));
            free(row.links);
            free(row.name);
        }
    }
}

/// The `obj_token`, `flags` and `is_same_trgobj` fields of a new row.
type RowDetails = (H5O_token_t, [c_uint; 2], bool);

impl trav_table_t {
    fn add_row(
        &mut self,
        registry: &ArrayIndexRegistry,
        path: &[u8],
        object_type: h5trav_type_t,
        details: RowDetails,
    ) -> Result<(), OutOfMemory> {
        let name = MallocString::new(path)?;
        let (obj_token, flags, is_same_trgobj) = details;
        self.push_row(registry, || trav_obj_t {
            obj_token,
            flags,
            is_same_trgobj,
            name: name.into_raw(),
            r#type: object_type,
            links: ptr::null_mut(),
            sizelinks: 0,
            nlinks: 0,
        })
    }

    fn add_link(&mut self, registry: &ArrayIndexRegistry, path: &[u8]) -> Result<(), OutOfMemory> {
        self.add_row(registry, path, SOFT_LINK, (UNDEFINED_TOKEN, [0; 2], false))
    }

    fn add_object(
        &mut self,
        registry: &ArrayIndexRegistry,
        path: &[u8],
        object_type: h5trav_type_t,
        token: Token,
    ) -> Result<()> {
        Ok(self.add_row(registry, path, object_type, (token.into(), [0; 2], false))?)
    }

    /// Adds `path` as an alias to the row of the object that has `token` and was first visited at
    /// `first_path`.
    fn add_alias(
        &mut self,
        registry: &ArrayIndexRegistry,
        path: &[u8],
        token: Token,
        first_path: Option<ObjectPath>,
    ) -> Result<()> {
        let get_name_key =
            |row_index: usize| self.get_key(&self.rows()[row_index], IndexKind::Name, 0, Connector::Native);
        let mut row_index = self.find_row(registry, IndexKind::Token, |_| RowKey::Token(token))?;
        // Rows store no file number, and objects in different mounted files can have equal tokens, so
        // `first_path` takes precedence.
        if let Some(first_path) = first_path.map(ObjectPath::as_bytes)
            && row_index.and_then(get_name_key) != Some(RowKey::Path(first_path))
        {
            row_index = self.find_row(registry, IndexKind::Name, |_| RowKey::Path(first_path))?.or(row_index);
        }
        let row_index = row_index.ok_or(ErrorKind::InvalidArgument)?;
        if get_name_key(row_index) == Some(RowKey::Path(path)) {
            return Ok(());
        }
        let name = MallocString::new(path)?;
        let row = &mut self.array_fields().into_slice()[row_index];
        // SAFETY: `links` is null or a `malloc` allocation for `sizelinks` elements, of which `nlinks`
        // are initialized.
        unsafe { ArrayFields::new(&mut row.links, &mut row.nlinks, &mut row.sizelinks) }
            .push(|| trav_link_t { new_name: name.into_raw() })?;
        let first_key_index = 2 * row.nlinks;
        Ok(self.index_new_keys(registry, &[IndexKind::Name], row_index, first_key_index)?)
    }
}

struct TableBuilder<'a> {
    table: &'a mut trav_table_t,
    registry: &'a ArrayIndexRegistry,
    /// The number of the only file visited so far, or `None` once the traversal has crossed a mount
    /// point.
    file_number: Option<FileNumber>,
}

impl Visitor<FileGraph> for TableBuilder<'_> {
    fn visit_object(
        &mut self,
        visit: Visit,
        VisitedObject { identity, info, is_new, first_path }: VisitedObject,
    ) -> Result<()> {
        self.file_number =
            Some(identity.file_number).filter(|&file| visit.is_start || self.file_number == Some(file));
        if is_new {
            self.table.add_object(self.registry, visit.path.as_bytes(), info.object_type, identity.token)
        } else {
            self.table.add_alias(self.registry, visit.path.as_bytes(), identity.token, first_path)
        }
    }

    fn visit_link(&mut self, visit: Visit, _: &H5L_info2_t) -> Result<()> {
        Ok(self.table.add_link(self.registry, visit.path.as_bytes())?)
    }

    fn needs_first_paths(&self) -> bool {
        self.file_number.is_none()
    }
}

/// Implements `trav_table_visit_obj` for both ABIs.
///
/// # Safety
/// `path`, `oinfo` and `first_seen` must be null or valid, and `udata` must be null or point to a
/// `trav_table_t`.
pub unsafe fn visit_object(
    context: &ExportContext,
    path: *const c_char,
    oinfo: *const H5O_info2_t,
    first_seen: *const c_char,
    udata: *mut c_void,
) -> Result<c_int, ExportError> {
    // SAFETY: `path`, `oinfo` and `first_seen` are null or valid, and `udata` is null or a
    // `trav_table_t` that no other code is using.
    let (path, object, first_path, table) = unsafe {
        (
            borrow_c_str(path)?,
            borrow_ref(oinfo)?,
            borrow_c_str(first_seen).ok(),
            borrow_mut(udata.cast::<trav_table_t>())?,
        )
    };
    let registry = context.index_registry;
    let path = path.to_bytes();
    let token = object.token.__data;
    match first_path {
        None => table.add_object(registry, path, object.type_, token)?,
        Some(first_path) => table.add_alias(registry, path, token, Some(first_path.into()))?,
    }
    Ok(0)
}

/// Creates an empty table for the file `fid` and stores it in `*table`. Free it with `trav_table_free`.
/// Exits the process on failure.
///
/// # Safety
/// `table` must be NULL or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trav_table_init(fid: hid_t, table: *mut *mut trav_table_t) {
    // Exit if the allocation fails. Upstream stores null instead, and h5repack then writes an empty
    // file.
    run_or_exit("trav_table_init", |context| {
        // SAFETY: `table` is null or valid for writes.
        let table = unsafe { borrow_mut(table) }?;
        let new_table = allocate(create_empty_table(Location(fid)))?;
        *table = new_table.as_ptr();
        context.index_registry.remove_indexes(new_table.addr().get());
        Ok(())
    })
}

/// Frees `table` and all its paths. Does nothing if it is NULL.
///
/// # Safety
/// `table` must be NULL or a valid table, and must not be used afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trav_table_free(table: *mut trav_table_t) {
    run_or_exit("trav_table_free", |context| {
        // SAFETY: `table` is null or a valid table from `malloc` that is not used afterwards.
        unsafe {
            table.as_mut().into_iter().for_each(|table| table.clear(context.index_registry));
            free(table);
        }
        Ok(())
    })
}

/// Appends an element with `flags[0]` and `flags[1]`, a copy of `objname`, the given `type` and the
/// token `H5O_TOKEN_UNDEF`. Does nothing if `table` is NULL. Exits the process on failure.
///
/// # Safety
/// `flags` must be NULL or point to two elements, `objname` must be NULL or a NUL-terminated string,
/// and `table` must be NULL or a valid table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trav_table_addflags(
    flags: *const c_uint,
    objname: *mut c_char,
    r#type: h5trav_type_t,
    table: *mut trav_table_t,
) {
    // SAFETY: each pointer is null or valid: `flags` has two elements, `objname` is a C string, and no
    // other code is using `table`.
    run_or_exit("trav_table_addflags", |context| unsafe {
        let Some(table) = table.as_mut() else { return Ok(()) };
        Ok(table.add_row(
            context.index_registry,
            borrow_c_str(objname)?.to_bytes(),
            r#type,
            (UNDEFINED_TOKEN, *borrow_ref(flags.cast())?, false),
        )?)
    })
}

/// A link callback for `h5trav_visit` that appends `path` to the `trav_table_t` in `udata`. Returns 0
/// on success, or -1 on failure.
///
/// # Safety
/// Each pointer must be NULL or valid, and a non-NULL `udata` must point to a `trav_table_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trav_table_visit_lnk(
    path: *const c_char,
    _linfo: *const H5L_info2_t,
    udata: *mut c_void,
) -> c_int {
    run_or_return("trav_table_visit_lnk", -1, |context| {
        // SAFETY: `path` is null or a C string, and `udata` is null or a `trav_table_t` that no other
        // code is using.
        unsafe {
            borrow_mut(udata.cast::<trav_table_t>())?
                .add_link(context.index_registry, borrow_c_str(path)?.to_bytes())
        }?;
        Ok(0)
    })
}

/// Traverses the file `fid`, and adds every object and link to `travt`. Returns 0 on success, or -1 on
/// failure.
///
/// # Safety
/// `travt` must be NULL or a valid table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5trav_gettable(fid: hid_t, travt: *mut trav_table_t) -> c_int {
    run_or_return("h5trav_gettable", -1, |context| {
        // SAFETY: `travt` is null or a valid table that no other code is using.
        let table = unsafe { borrow_mut(travt) }?;
        let mut builder = TableBuilder { table, registry: context.index_registry, file_number: None };
        let result = Walk::for_whole_file(
            Location(fid),
            context.state.process.iteration_order(),
            HeaderDetail::ObjectType,
        )
        .run(&context.state, &mut builder);
        // Free the index: h5repack keeps the table for its whole run, and does not need the index.
        context.index_registry.remove_indexes(travt.addr());
        convert_traversal_result(c"h5trav_gettable", result)
    })
}

/// Returns the index of the first element of `travt` that has the path `obj`, in `name` or in `links`.
/// The leading slash of `obj` is optional. Returns -1 if there is no such element, or if an argument is
/// NULL.
///
/// # Safety
/// `obj` must be NULL or a NUL-terminated string, and `travt` must be NULL or a valid table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5trav_getindext(obj: *const c_char, travt: *const trav_table_t) -> c_int {
    run_or_exit("h5trav_getindext", |context| {
        // SAFETY: `obj` is null or a C string, and `travt` is null or a valid table.
        let (Ok(name), Ok(table)) = (unsafe { (borrow_c_str(obj), borrow_ref(travt)) }) else {
            return Ok(-1);
        };
        let row_index =
            table.find_row(context.index_registry, IndexKind::Name, |_| RowKey::Path(name.to_bytes()))?;
        Ok(row_index.map_or(Ok(-1), c_int::try_from).map_err(OutOfMemory::from)?)
    })
}
