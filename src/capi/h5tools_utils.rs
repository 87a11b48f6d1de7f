//! h5dump's object tables, and the `H5TOOLS_BUFSIZE` setting.

use super::array::{ArrayIndexRegistry, CArray, IndexKind, RowKey};
use super::boundary::{ExportContext, ExportError, convert_traversal_result, run_or_exit, run_or_return};
use super::memory::{ArrayFields, MallocString, allocate, borrow_mut, borrow_ref, borrow_slice, free};
use crate::hdf5::object::location::Location;
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::sys::{H5O_token_t, herr_t, hid_t};
use crate::host::settings;
use crate::model::{OutOfMemory, Result};
use crate::tools::dump;
use crate::tools::dump::tables::{self, DumpTable};
use crate::tools::tool::Tool;
use crate::upstream::tools_library;
use std::ffi::{c_char, c_int};
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

/// An object and the first path at which the traversal visited it.
#[repr(C)]
pub struct obj_t {
    pub obj_token: H5O_token_t,
    /// The object's path. For an anonymous committed datatype, the path of the first dataset that uses
    /// it.
    pub objname: *mut c_char,
    /// Reserved for the caller. Initially false.
    pub displayed: bool,
    /// False for an anonymous committed datatype, and otherwise true.
    pub recorded: bool,
}

/// A table of the groups, the datasets or the committed datatypes of a file.
#[repr(C)]
pub struct table_t {
    pub fid: hid_t,
    /// The number of elements allocated for `objs`.
    pub size: usize,
    /// The number of elements in use.
    pub nobjs: usize,
    pub objs: *mut obj_t,
}

/// A file identifier and the three tables that `init_objs` creates for it.
#[repr(C)]
pub struct find_objs_t {
    pub fid: hid_t,
    pub group_table: *mut table_t,
    pub type_table: *mut table_t,
    pub dset_table: *mut table_t,
}

impl CArray for table_t {
    type Row = obj_t;

    fn rows(&self) -> &[obj_t] {
        // SAFETY: `objs` is null or points to `nobjs` initialized rows.
        unsafe { borrow_slice(self.objs, self.nobjs) }
    }

    fn array_fields(&mut self) -> ArrayFields<'_, obj_t> {
        // SAFETY: `objs` is null or a `malloc` allocation for `size` rows, of which `nobjs` are
        // initialized.
        unsafe { ArrayFields::new(&mut self.objs, &mut self.nobjs, &mut self.size) }
    }

    fn get_key<'a>(
        &self,
        row: &'a obj_t,
        _: IndexKind,
        key_index: usize,
        connector: Connector,
    ) -> Option<RowKey<'a>> {
        (key_index == 0)
            .then(|| RowKey::Token(connector.canonicalize_token(Location(self.fid), row.obj_token)))
    }

    unsafe fn free_row(row: &obj_t) {
        // SAFETY: the row owns `objname`, which comes from `malloc`.
        unsafe { free(row.objname) }
    }

    fn get_connector(&self) -> Connector {
        Connector::from_location(Location(self.fid))
    }
}

impl table_t {
    fn find_token(
        &self,
        registry: &ArrayIndexRegistry,
        token: H5O_token_t,
    ) -> Result<Option<usize>, OutOfMemory> {
        self.find_row(registry, IndexKind::Token, |connector| {
            RowKey::Token(connector.canonicalize_token(Location(self.fid), token))
        })
    }
}

/// An owned `table_t`. It is freed on drop, unless [`Self::into_raw`] transfers ownership.
struct OwnedTable<'a> {
    table: NonNull<table_t>,
    registry: &'a ArrayIndexRegistry,
}

impl<'a> OwnedTable<'a> {
    fn new(fid: hid_t, registry: &'a ArrayIndexRegistry) -> Result<Self, OutOfMemory> {
        let table = allocate(table_t { fid, size: 0, nobjs: 0, objs: ptr::null_mut() })?;
        registry.remove_indexes(table.addr().get());
        Ok(Self { table, registry })
    }

    fn table_mut(&mut self) -> &mut table_t {
        // SAFETY: this value owns the table.
        unsafe { self.table.as_mut() }
    }

    fn into_raw(self) -> *mut table_t {
        ManuallyDrop::new(self).table.as_ptr()
    }
}

impl Drop for OwnedTable<'_> {
    fn drop(&mut self) {
        let registry = self.registry;
        self.table_mut().clear(registry);
        // SAFETY: this value owns the table, and no reference to it is left.
        unsafe { free(self.table.as_ptr()) }
    }
}

impl DumpTable for OwnedTable<'_> {
    fn find_by_token(&self, token: H5O_token_t) -> Result<Option<usize>, OutOfMemory> {
        // SAFETY: this value owns the table.
        unsafe { self.table.as_ref() }.find_token(self.registry, token)
    }

    fn push(&mut self, obj_token: H5O_token_t, path: &[u8], recorded: bool) -> Result<(), OutOfMemory> {
        let name = MallocString::new(path)?;
        let registry = self.registry;
        self.table_mut().push_row(registry, || obj_t {
            obj_token,
            objname: name.into_raw(),
            displayed: false,
            recorded,
        })
    }

    fn set_path(&mut self, row_index: usize, path: &[u8]) -> Result<(), OutOfMemory> {
        let name = MallocString::new(path)?;
        let row = &mut self.table_mut().array_fields().into_slice()[row_index];
        // SAFETY: the row owns the old `objname`, which is overwritten on the next line.
        unsafe { free(row.objname) };
        row.objname = name.into_raw();
        row.recorded = true;
        Ok(())
    }
}

/// Traverses the file `fid`, and creates tables of its groups, datasets and committed datatypes. Stores
/// them in `*group_table`, `*dset_table` and `*type_table`, and also in `*info`. Free each table with
/// `free_table`.
///
/// Returns 0 on success, or -1 on failure, in which case no tables are created. An unreadable object is
/// reported on stderr and omitted. The return value is then still 0, so that h5dump prints the other
/// objects, but the tool's exit status is set to failure. If the links of a group are unreadable, the
/// return value is -1.
///
/// # Safety
/// Each pointer must be NULL or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn init_objs(
    fid: hid_t,
    info: *mut find_objs_t,
    group_table: *mut *mut table_t,
    dset_table: *mut *mut table_t,
    type_table: *mut *mut table_t,
) -> herr_t {
    run_or_return("init_objs", -1, |context| {
        if let Some(Tool::Dump(options)) = Tool::current() {
            dump::prepare_filters(options)?;
        }
        if info.is_null() || [group_table, dset_table, type_table].contains(&ptr::null_mut()) {
            return Err(ExportError::NullArgument);
        }
        let tables = read_tables(context, fid)
            .inspect_err(|_| tools_library::push_error(c"init_objs", c"finding shared objects failed"));
        let result = tables.as_ref().map(|_| 0).map_err(ExportError::clone);
        let [groups, datasets, datatypes] =
            tables.map_or([ptr::null_mut(); 3], |tables| tables.map(OwnedTable::into_raw));
        // SAFETY: all four pointers are non-null and valid for writes. They are not converted to
        // references, because the three table pointers may point to fields of `*info`.
        unsafe {
            info.write(find_objs_t { fid, group_table: groups, type_table: datatypes, dset_table: datasets });
            *group_table = groups;
            *dset_table = datasets;
            *type_table = datatypes;
        }
        result
    })
}

fn read_tables(context: &ExportContext, fid: hid_t) -> Result<[OwnedTable<'_>; 3], ExportError> {
    let create_table = || OwnedTable::new(fid, context.index_registry);
    let mut tables = [create_table()?, create_table()?, create_table()?];
    let fill_result = tables::fill_tables(
        &context.state,
        Location(fid),
        tables.each_mut().map(|table| table as &mut dyn DumpTable),
    );
    convert_traversal_result(c"h5trav_visit", fill_result).map(|_| tables)
}

/// Returns the first element of `table` whose token equals `*obj_token`. Returns NULL if there is none,
/// or if an argument is NULL.
///
/// # Safety
/// `table` must be NULL or a valid table, and `obj_token` must be NULL or point to a token.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn search_obj(table: *mut table_t, obj_token: *const H5O_token_t) -> *mut obj_t {
    run_or_exit("search_obj", |context| {
        // SAFETY: `table` is null or a valid table that no other code is using, and `obj_token` is null
        // or readable.
        let (Ok(table), Ok(token)) = (unsafe { (borrow_mut(table), borrow_ref(obj_token)) }) else {
            return Ok(ptr::null_mut());
        };
        Ok(table
            .find_token(context.index_registry, *token)?
            .map_or(ptr::null_mut(), |row_index| table.objs.wrapping_add(row_index)))
    })
}

/// Frees `table` and its paths. Does nothing if it is NULL.
///
/// # Safety
/// `table` must be NULL or a valid table, and must not be used afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn free_table(table: *mut table_t) {
    run_or_exit("free_table", |context| {
        drop(NonNull::new(table).map(|table| OwnedTable { table, registry: context.index_registry }));
        Ok(())
    })
}

/// Sets the tools' hyperslab buffer size from the environment variable `H5TOOLS_BUFSIZE`, and returns
/// 1. If the value is invalid, prints a message and exits the process with status 1.
#[unsafe(no_mangle)]
pub extern "C" fn h5tools_getenv_update_hyperslab_bufsize() -> c_int {
    run_or_exit("h5tools_getenv_update_hyperslab_bufsize", |_| {
        settings::read_buffer_size().inspect(|&bytes| tools_library::set_buffer_size(bytes));
        Ok(1)
    })
}
