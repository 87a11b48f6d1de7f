//! The traversals that do not fill a struct: `h5trav_visit`, which calls the caller's callbacks, and
//! `h5trav_print`.

use super::abi::{self, h5trav_obj_func_t};
use super::symlinks;
use crate::capi::boundary::{ExportContext, convert_traversal_result, run_or_exit, run_or_return};
use crate::capi::memory::borrow_c_str;
use crate::hdf5::object::location::{IterationOrder, Location};
use crate::hdf5::sys::{H5_index_t, H5_iter_order_t, H5L_info2_t, herr_t, hid_t};
use crate::hdf5::traverse::graph::HeaderDetail;
use crate::model::traverse::paths::ObjectPath;
use crate::model::{ErrorKind, Result};
use crate::tools::dump::contents;
use crate::tools::ls;
use crate::tools::tool::Tool;
use crate::tools::traverse::callbacks::{CallbackVisitor, Callbacks};
use crate::tools::traverse::links::SymbolicLink;
use crate::tools::traverse::{VisitedObject, Walk, index};
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::atomic::Ordering::Relaxed;

/// The callback for a soft, external or user-defined link at `path`. A negative return value stops the
/// traversal. The pointer arguments are valid only until the callback returns.
pub type h5trav_lnk_func_t = Option<
    unsafe extern "C" fn(path: *const c_char, linfo: *const H5L_info2_t, udata: *mut c_void) -> herr_t,
>;

/// Sets the index type and the iteration order of all later traversals in the process. The defaults are
/// `H5_INDEX_NAME` and `H5_ITER_INC`.
#[unsafe(no_mangle)]
pub extern "C" fn h5trav_set_index(index: H5_index_t, order: H5_iter_order_t) {
    run_or_exit("h5trav_set_index", |context| {
        context.state.process.set_iteration_order(IterationOrder { index_type: index, direction: order });
        Ok(())
    })
}

/// Visits the links of the group `grp_name` in `file_id`. If `recurse` is true, also visits those of
/// every group below it, depth first. If `visit_start` is true, first visits `grp_name` itself.
///
/// `visit_obj` is called for each hard link, and `visit_lnk` for every other link. Both receive
/// `udata`. Either callback may be NULL, and may start another traversal. `fields` selects the
/// `H5O_INFO_*` fields to retrieve for each object, and must include `H5O_INFO_BASIC`.
///
/// An unreadable object is reported on stderr, and the traversal continues. Returns 0 on success, or -1
/// if any object was unreadable or a callback failed.
///
/// # Safety
/// `grp_name` must be NULL or a NUL-terminated string, and both callbacks must accept `udata`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5trav_visit(
    file_id: hid_t,
    grp_name: *const c_char,
    visit_start: bool,
    recurse: bool,
    visit_obj: h5trav_obj_func_t,
    visit_lnk: h5trav_lnk_func_t,
    udata: *mut c_void,
    fields: c_uint,
) -> c_int {
    run_or_return("h5trav_visit", -1, |context| {
        let location = Location(file_id);
        // SAFETY: `grp_name` is null or a C string.
        let start = unsafe { borrow_c_str(grp_name) }?;
        let mut walk = Walk::for_whole_file(
            location,
            context.state.process.iteration_order(),
            HeaderDetail::Fields(fields),
        );
        walk.start = start;
        walk.read_options.recursive = recurse;
        if start == c"/" {
            walk.read_options.type_index = index::get_type_index(&context.state, location)?;
        }
        let _start_link = symlinks::resolve_start_link(context, location, start)?;
        let callbacks = CallerCallbacks { context, visit_start, visit_obj, visit_lnk, udata };
        let result = match Tool::current() {
            Some(Tool::Ls(options)) => ls::list_group(&context.state, options, walk, &callbacks),
            _ => walk.run(&context.state, &mut CallbackVisitor::new(&callbacks)),
        };
        convert_traversal_result(c"h5trav_visit", result)
    })
}

/// Makes `h5trav_print` also list attributes if `print_verbose` is greater than 0.
#[unsafe(no_mangle)]
pub extern "C" fn h5trav_set_verbose(print_verbose: c_int) {
    run_or_exit("h5trav_set_verbose", |context| {
        context.state.process.lists_attributes.store(print_verbose > 0, Relaxed);
        Ok(())
    })
}

/// Prints one line on `stdout` for each path of the file `fid`. Returns 0 on success, or -1 on failure.
#[unsafe(no_mangle)]
pub extern "C" fn h5trav_print(fid: hid_t) -> c_int {
    run_or_return("h5trav_print", -1, |context| {
        convert_traversal_result(c"h5trav_print", contents::print_contents(&context.state, Location(fid)))
    })
}

/// The callbacks of `h5trav_visit`. It is built only from that function's arguments, so both accept `udata`.
struct CallerCallbacks<'a> {
    context: &'a ExportContext,
    visit_start: bool,
    visit_obj: h5trav_obj_func_t,
    visit_lnk: h5trav_lnk_func_t,
    udata: *mut c_void,
}

impl Callbacks for CallerCallbacks<'_> {
    fn visits_start(&self) -> bool {
        self.visit_start
    }

    fn visit_object(&self, path: ObjectPath, object: VisitedObject, is_start: bool) -> Result<()> {
        let info = object.info.to_object_info(object.identity);
        // SAFETY: the caller of `h5trav_visit` guarantees that `visit_obj` accepts `udata`.
        let status = self.context.run_callback(|| unsafe {
            abi::call_object_callback(self.visit_obj, path, &info, object.first_path, is_start, self.udata)
        })?;
        // Upstream ignores the callback's return value for the start object.
        (status >= 0 || is_start).ok_or(ErrorKind::Aborted.into())
    }

    fn visit_link(&self, path: ObjectPath, link: &SymbolicLink) -> Result<()> {
        let Some(callback) = self.visit_lnk else { return Ok(()) };
        // SAFETY: `link` outlives the callback, and the caller of `h5trav_visit` guarantees that the
        // callback accepts `udata`.
        let status = self.context.run_callback(|| unsafe {
            self.context.current_link.set_during(std::ptr::from_ref(link).cast(), || {
                callback(path.as_ptr(), &link.info, self.udata)
            })
        })?;
        (status >= 0).ok_or(ErrorKind::Aborted.into())
    }
}
