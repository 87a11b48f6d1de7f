//! Conversions from C pointers to safe types, and allocations that C callers can release with `free`.

use crate::model::OutOfMemory;
use std::ffi::{CStr, c_char};
use std::ptr::{self, NonNull};
use std::{mem, slice};

/// The error for a required pointer that is null.
pub struct NullPointer;

/// # Safety
/// `pointer` must be null or a C string that outlives `'a`.
pub unsafe fn borrow_c_str<'a>(pointer: *const c_char) -> Result<&'a CStr, NullPointer> {
    // SAFETY: a non-null `pointer` is a C string that outlives `'a`.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }).ok_or(NullPointer)
}

/// # Safety
/// `pointer` must be null or point to a `T` that is not modified during `'a`.
pub unsafe fn borrow_ref<'a, T>(pointer: *const T) -> Result<&'a T, NullPointer> {
    // SAFETY: a non-null `pointer` refers to a `T` that is not modified during `'a`.
    unsafe { pointer.as_ref() }.ok_or(NullPointer)
}

/// # Safety
/// `pointer` must be null or point to a `T` that no other code accesses during `'a`.
pub unsafe fn borrow_mut<'a, T>(pointer: *mut T) -> Result<&'a mut T, NullPointer> {
    // SAFETY: a non-null `pointer` refers to a `T` that no other code accesses during `'a`.
    unsafe { pointer.as_mut() }.ok_or(NullPointer)
}

/// Returns the `length` elements at `data`, or an empty slice if `data` is null.
///
/// # Safety
/// `data` must be null or point to `length` elements that are not modified during `'a`.
pub unsafe fn borrow_slice<'a, T>(data: *const T, length: usize) -> &'a [T] {
    // SAFETY: a non-null `data` points to `length` elements that are not modified during `'a`.
    if data.is_null() { &[] } else { unsafe { slice::from_raw_parts(data, length) } }
}

/// Calls C's `free`, which ignores a null pointer.
///
/// # Safety
/// `pointer` must be null or come from `malloc`, and must not be used afterwards.
pub unsafe fn free<T>(pointer: *mut T) {
    // SAFETY: `pointer` is null or comes from `malloc`, and is not used afterwards.
    unsafe { libc::free(pointer.cast()) }
}

/// Moves `value` into a new `malloc` allocation.
pub fn allocate<T>(value: T) -> Result<NonNull<T>, OutOfMemory> {
    // SAFETY: the allocation has the size of one `T`, and `malloc` aligns it for any C type.
    unsafe {
        let pointer = NonNull::new(libc::malloc(size_of::<T>()).cast::<T>()).ok_or(OutOfMemory)?;
        pointer.write(value);
        Ok(pointer)
    }
}

/// An owned C string from `malloc`. It is freed on drop, unless [`Self::into_raw`] transfers ownership.
pub struct MallocString(NonNull<c_char>);

impl MallocString {
    pub fn new(bytes: &[u8]) -> Result<Self, OutOfMemory> {
        // SAFETY: the new allocation is large enough for `bytes` and a NUL terminator.
        unsafe {
            let copy = NonNull::new(libc::malloc(bytes.len() + 1).cast::<c_char>()).ok_or(OutOfMemory)?;
            ptr::copy_nonoverlapping(bytes.as_ptr().cast(), copy.as_ptr(), bytes.len());
            copy.add(bytes.len()).write(0);
            Ok(Self(copy))
        }
    }

    pub fn into_raw(self) -> *mut c_char {
        mem::ManuallyDrop::new(self).0.as_ptr()
    }
}

impl Drop for MallocString {
    fn drop(&mut self) {
        // SAFETY: this value owns the string.
        unsafe { free(self.0.as_ptr()) }
    }
}

/// The pointer, length and capacity fields of a growable array in a C struct.
pub struct ArrayFields<'a, T> {
    data: &'a mut *mut T,
    length: &'a mut usize,
    capacity: &'a mut usize,
}

impl<'a, T> ArrayFields<'a, T> {
    /// # Safety
    /// `*data` must be null or a `malloc` allocation for `*capacity` elements, of which the first
    /// `*length` are initialized.
    pub unsafe fn new(data: &'a mut *mut T, length: &'a mut usize, capacity: &'a mut usize) -> Self {
        Self { data, length, capacity }
    }

    /// Appends an element. `create_element` is called only after the array has grown, so a failed
    /// allocation changes and leaks nothing.
    pub fn push(&mut self, create_element: impl FnOnce() -> T) -> Result<(), OutOfMemory> {
        if *self.length >= *self.capacity {
            let capacity = self.length.checked_mul(2).ok_or(OutOfMemory)?.max(1);
            let byte_count = capacity.checked_mul(size_of::<T>()).ok_or(OutOfMemory)?;
            // SAFETY: `*data` is null or comes from `malloc`. A failed `realloc` leaves it valid.
            let new_data = unsafe { libc::realloc(self.data.cast(), byte_count) };
            *self.data = NonNull::new(new_data).ok_or(OutOfMemory)?.as_ptr().cast();
            *self.capacity = capacity;
        }
        // SAFETY: `length` is less than `capacity`, so the write is inside the allocation.
        unsafe { self.data.add(*self.length).write(create_element()) };
        *self.length += 1;
        Ok(())
    }

    /// Resets the fields to an empty array, and returns the previous allocation.
    pub fn take_allocation(self) -> *mut T {
        *self.length = 0;
        *self.capacity = 0;
        mem::replace(self.data, ptr::null_mut())
    }

    pub fn into_slice(self) -> &'a mut [T] {
        if self.data.is_null() {
            return &mut [];
        }
        // SAFETY: the first `length` elements are initialized.
        unsafe { slice::from_raw_parts_mut(*self.data, *self.length) }
    }
}
