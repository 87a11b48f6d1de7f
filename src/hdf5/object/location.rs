//! Owned and borrowed identifiers, and queries on objects and links.

use crate::hdf5::buffers::read_string;
use crate::hdf5::callback::IterationCallback;
use crate::hdf5::suppress_error_output;
use crate::hdf5::sys::{self, GLUE_DEFAULT, H5_index_t, H5_iter_order_t, H5L_info2_t, H5O_info2_t, hid_t};
use crate::model::fallible::allocate_zeroed;
use crate::model::traverse::objects::Token;
use crate::model::{Error, Result};
use std::ffi::{CStr, c_char, c_uint, c_void};
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static HAS_FAILED_TO_CLOSE: AtomicBool = AtomicBool::new(false);

/// A borrowed identifier. libhdf5 validates identifiers, so a stale one causes only an error.
#[derive(Clone, Copy)]
pub struct Location(pub hid_t);

/// An owned identifier, which is closed on drop.
pub struct Handle(Location);

impl Handle {
    pub(crate) fn new(id: hid_t) -> Self {
        Self(Location(id))
    }

    /// Increments the reference count of `location`, and owns the new reference.
    pub(crate) fn from_borrowed(location: Location) -> Result<Self> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        unsafe { check!(H5Iinc_ref(location.id())) }.map(|_| Self(location))
    }

    /// Whether any close has failed. libhdf5 has then freed an object but kept its identifier, and
    /// crashes when it closes the file.
    pub fn has_any_close_failed() -> bool {
        HAS_FAILED_TO_CLOSE.load(Relaxed)
    }

    /// Closes the object and reports a failure. Closing flushes cached data, so it can fail.
    pub fn close(self) -> Result<()> {
        // SAFETY: the handle owns one reference, and `ManuallyDrop` prevents a second release.
        let result = unsafe { check!(H5Oclose(std::mem::ManuallyDrop::new(self).id())) };
        result.map(drop).inspect_err(|_| HAS_FAILED_TO_CLOSE.store(true, Relaxed))
    }
}

impl Deref for Handle {
    type Target = Location;
    fn deref(&self) -> &Location {
        &self.0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: this handle owns one reference.
        if unsafe { check!(H5Idec_ref(self.id())) }.is_err() {
            HAS_FAILED_TO_CLOSE.store(true, Relaxed);
        }
    }
}

/// The index type and direction for iterating over links and attributes.
#[derive(Clone, Copy)]
pub struct IterationOrder {
    pub index_type: H5_index_t,
    pub direction: H5_iter_order_t,
}

impl IterationOrder {
    pub const BY_NAME: Self = Self { index_type: sys::H5_INDEX_NAME, direction: sys::H5_ITER_INC };
    /// The storage order of the name index, which needs no sorting.
    pub const NATIVE: Self = Self { index_type: sys::H5_INDEX_NAME, direction: sys::H5_ITER_NATIVE };
}

impl Location {
    pub fn id(self) -> hid_t {
        self.0
    }

    pub fn get_info(self, fields: c_uint) -> Result<H5O_info2_t> {
        let mut info = H5O_info2_t::default();
        // SAFETY: `info` is valid for writes.
        unsafe { check!(H5Oget_info3(self.0, &mut info, fields)) }?;
        Ok(info)
    }

    pub fn get_info_by_name(self, name: &CStr, fields: c_uint) -> Result<H5O_info2_t> {
        let mut info = H5O_info2_t::default();
        // SAFETY: `name` is NUL-terminated, and `info` is valid for writes.
        unsafe { check!(H5Oget_info_by_name3(self.0, name.as_ptr(), &mut info, fields, GLUE_DEFAULT)) }?;
        Ok(info)
    }

    pub(crate) fn get_native_info(self, fields: c_uint) -> Result<sys::H5O_native_info_t> {
        let mut info = sys::H5O_native_info_t::default();
        // SAFETY: `info` is valid for writes.
        unsafe { check!(H5Oget_native_info(self.0, &mut info, fields)) }?;
        Ok(info)
    }

    pub(crate) fn get_native_info_by_name(
        self,
        name: &CStr,
        fields: c_uint,
    ) -> Result<sys::H5O_native_info_t> {
        let mut info = sys::H5O_native_info_t::default();
        // SAFETY: `name` is NUL-terminated, and `info` is valid for writes.
        unsafe {
            check!(H5Oget_native_info_by_name(self.0, name.as_ptr(), &mut info, fields, GLUE_DEFAULT))
        }?;
        Ok(info)
    }

    pub fn open_object(self, name: &CStr) -> Result<Handle> {
        // SAFETY: the only pointer argument is a live NUL-terminated string.
        unsafe { check!(H5Oopen(self.0, name.as_ptr(), GLUE_DEFAULT)) }.map(Handle::new)
    }

    pub fn open_by_token(self, token: Token) -> Result<Handle> {
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        unsafe { check!(H5Oopen_by_token(self.0, token.into())) }.map(Handle::new)
    }

    /// Returns a path of this object. libhdf5 may traverse the file to find one.
    pub fn get_path(self) -> Result<Vec<u8>> {
        // SAFETY: `buffer` is valid for writes of `size` bytes.
        read_string(|buffer, size| unsafe { check!(H5Iget_name(self.0, buffer, size)) })
    }

    /// Returns the name by which this object's file was opened.
    pub fn get_file_name(self) -> Result<Vec<u8>> {
        // SAFETY: `buffer` is valid for writes of `size` bytes.
        read_string(|buffer, size| unsafe { check!(H5Fget_name(self.0, buffer, size)) })
    }

    /// Adds `action`, `path` and this object's file name to `error`, unless it already has a context.
    pub fn add_object_context(self, action: &str, path: &[u8], error: Error) -> Error {
        if !error.operation().is_empty() {
            return error;
        }
        error.add_object_context(
            action,
            path,
            &suppress_error_output(|| self.get_file_name()).unwrap_or_default(),
        )
    }

    pub(crate) fn for_each_link<F>(self, order: IterationOrder, visit: F) -> Result<()>
    where
        F: FnMut(&CStr, &H5L_info2_t) -> Result<()>,
    {
        unsafe extern "C" fn trampoline<F: FnMut(&CStr, &H5L_info2_t) -> Result<()>>(
            _: hid_t,
            name: *const c_char,
            link: *const H5L_info2_t,
            callback: *mut c_void,
        ) -> sys::herr_t {
            // SAFETY: `name` is NUL-terminated, `link` is valid, and `callback` is the `data` passed below.
            unsafe {
                IterationCallback::<F>::invoke_closure(callback, |visit| visit(CStr::from_ptr(name), &*link))
            }
        }
        // SAFETY: `data` points to the `IterationCallback` that `trampoline` expects.
        IterationCallback::iterate(visit, |data| unsafe {
            check!(H5Literate2(
                self.0,
                order.index_type,
                order.direction,
                ptr::null_mut(),
                Some(trampoline::<F>),
                data
            ))
        })
    }

    /// Calls `visit` for each attribute of the member `member_name`, or of this object if that is `None`.
    pub fn for_each_attribute<F>(
        self,
        member_name: Option<&CStr>,
        order: IterationOrder,
        visit: F,
    ) -> Result<()>
    where
        F: FnMut(&CStr, &sys::H5A_info_t) -> Result<()>,
    {
        unsafe extern "C" fn trampoline<F: FnMut(&CStr, &sys::H5A_info_t) -> Result<()>>(
            _: hid_t,
            name: *const c_char,
            info: *const sys::H5A_info_t,
            callback: *mut c_void,
        ) -> sys::herr_t {
            // SAFETY: `name` is NUL-terminated, `info` is valid, and `callback` is the `data` passed below.
            unsafe {
                IterationCallback::<F>::invoke_closure(callback, |visit| visit(CStr::from_ptr(name), &*info))
            }
        }
        let start_index = ptr::null_mut();
        let IterationOrder { index_type: index, direction } = order;
        let trampoline = Some(trampoline::<F> as _);
        // SAFETY: `data` points to the `IterationCallback` that `trampoline` expects.
        IterationCallback::iterate(visit, |data| unsafe {
            match member_name {
                Some(name) => check!(H5Aiterate_by_name(
                    self.0,
                    name.as_ptr(),
                    index,
                    direction,
                    start_index,
                    trampoline,
                    data,
                    GLUE_DEFAULT
                )),
                None => check!(H5Aiterate2(self.0, index, direction, start_index, trampoline, data)),
            }
        })
    }

    pub(crate) fn has_link(self, name: &CStr) -> Result<bool> {
        // SAFETY: the only pointer argument is a live NUL-terminated string.
        Ok(unsafe { check!(H5Lexists(self.0, name.as_ptr(), GLUE_DEFAULT)) }? > 0)
    }

    /// Returns the object type of this identifier. A file counts as a group.
    pub fn get_object_type(self) -> sys::H5O_type_t {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        match unsafe { call!(H5Iget_type(self.0)) } {
            sys::H5I_GROUP | sys::H5I_FILE => sys::H5O_TYPE_GROUP,
            sys::H5I_DATASET => sys::H5O_TYPE_DATASET,
            sys::H5I_DATATYPE => sys::H5O_TYPE_NAMED_DATATYPE,
            _ => sys::H5O_TYPE_UNKNOWN,
        }
    }

    pub fn get_link_info(self, name: &CStr) -> Result<H5L_info2_t> {
        let mut link = H5L_info2_t::default();
        // SAFETY: `name` is NUL-terminated, and `link` is valid for writes.
        unsafe { check!(H5Lget_info2(self.0, name.as_ptr(), &mut link, GLUE_DEFAULT)) }?;
        Ok(link)
    }

    /// Reads the value of the soft or external link `name`, whose link info is `link`.
    pub fn get_link_value(self, name: &CStr, link: &H5L_info2_t) -> Result<LinkValue> {
        let size = link.value_size();
        let mut encoded = allocate_zeroed::<u8>(size + 1)?;
        // SAFETY: `name` is NUL-terminated, and `encoded` is valid for writes of `size` bytes.
        unsafe {
            check!(H5Lget_val(self.0, name.as_ptr(), encoded.as_mut_ptr().cast(), size, GLUE_DEFAULT))
        }?;
        if link.type_ != sys::H5L_TYPE_EXTERNAL {
            return Ok(LinkValue { encoded, file_name_offset: None, path_offset: 0 });
        }
        let value = encoded.as_ptr();
        let mut file_name = ptr::null();
        let mut path = ptr::null();
        // SAFETY: `value` is valid for `size` bytes. Both output pointers are set to addresses within them.
        unsafe {
            check!(H5Lunpack_elink_val(value.cast(), size, ptr::null_mut(), &mut file_name, &mut path))
        }?;
        Ok(LinkValue {
            file_name_offset: Some(file_name.addr() - value.addr()),
            path_offset: path.addr() - value.addr(),
            encoded,
        })
    }
}

pub struct LinkValue {
    encoded: Vec<u8>,
    file_name_offset: Option<usize>,
    path_offset: usize,
}

impl LinkValue {
    /// Returns the value as it is encoded in the file.
    pub fn as_bytes(&self) -> &[u8] {
        &self.encoded
    }

    /// The target file of an external link, or `None` for a soft link.
    pub fn file_name(&self) -> Option<&CStr> {
        self.file_name_offset.map(|offset| crate::model::traverse::links::get_c_str_at(&self.encoded, offset))
    }

    pub fn path(&self) -> &CStr {
        crate::model::traverse::links::get_c_str_at(&self.encoded, self.path_offset)
    }
}

impl H5L_info2_t {
    pub fn value_size(&self) -> usize {
        // SAFETY: every bit pattern is valid for the union, and all links except hard links set `val_size`.
        if self.type_ == sys::H5L_TYPE_HARD { 0 } else { unsafe { self.u.val_size } }
    }

    /// Returns the target's token, or `None` if this is not a hard link.
    pub fn hard_link_token(&self) -> Option<sys::H5O_token_t> {
        // SAFETY: `token` is the active union member for a hard link.
        if self.type_ == sys::H5L_TYPE_HARD { Some(unsafe { self.u.token }) } else { None }
    }
}
