//! Buffers of values, and access to the sequences, strings and references inside them.

use super::memory_type::MemoryType;
use crate::hdf5::dataspace::Dataspace;
use crate::hdf5::object::location::Location;
use crate::hdf5::object::reference::{Reference, ReferenceReplacement};
use crate::hdf5::sys::{self, GLUE_DEFAULT, hid_t, hvl_t};
use crate::model::dataset::chunks::repeat_value;
use crate::model::datatype::descriptor::{TypeClass, TypeDescriptor, ValueSlice};
use crate::model::fallible::allocate_zeroed;
use crate::model::{OutOfMemory, Result, TryGrow};
use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::mem::{self, DropGuard};
use std::rc::Rc;
use std::{ptr, slice};

/// A buffer of values. On drop, it reclaims the memory that libhdf5 allocated for them.
pub struct ValueBuffer {
    memory_type: Rc<MemoryType>,
    bytes: Vec<u8>,
}

impl ValueBuffer {
    pub fn from_plain_bytes(memory_type: &Rc<MemoryType>, bytes: Vec<u8>) -> Self {
        assert!(memory_type.descriptor().is_plain());
        Self { memory_type: memory_type.clone(), bytes }
    }

    /// Calls `read` with the datatype identifier and a buffer for `count` values. The buffer is zeroed, which
    /// represents an empty string, an empty sequence or a null reference.
    pub(crate) fn read_with(
        memory_type: &Rc<MemoryType>,
        count: u64,
        read: impl FnOnce(hid_t, *mut c_void) -> Result<()>,
    ) -> Result<Self> {
        let size = count.saturating_mul(memory_type.descriptor().size() as u64);
        let mut bytes = allocate_zeroed::<u8>(size.try_into().map_err(OutOfMemory::from)?)?;
        // After a failure the buffer may hold file-format bytes instead of pointers, so it is not reclaimed.
        if count > 0 {
            read(memory_type.id(), bytes.as_mut_ptr().cast())?;
        }
        Ok(Self { memory_type: memory_type.clone(), bytes })
    }

    /// Returns a buffer with one value whose bytes are all zero.
    pub fn create_zero_value(memory_type: &Rc<MemoryType>) -> Result<Self> {
        Self::read_with(memory_type, 1, |_, _| Ok(()))
    }

    /// Returns `count` copies of `fill_value`, or of the all-zero value if that is `None`.
    pub fn repeat_fill_value(
        memory_type: &Rc<MemoryType>,
        fill_value: Option<&Self>,
        count: u64,
    ) -> Result<Self> {
        let Some(fill_value) = fill_value else { return Self::read_with(memory_type, count, |_, _| Ok(())) };
        if memory_type.descriptor().is_plain() {
            return Ok(Self::from_plain_bytes(
                memory_type,
                repeat_value(fill_value.as_plain_bytes(), count)?,
            ));
        }
        assert!(fill_value.memory_type == *memory_type && fill_value.len() == 1);
        Self::read_with(memory_type, count, |datatype, buffer| {
            let space = Dataspace::create_simple(&[count])?;
            // SAFETY: `fill_value` holds one value of `datatype`, and `buffer` is sized for `space`.
            unsafe { check!(H5Dfill(fill_value.as_ptr(), datatype, buffer, datatype, space.id())) }.map(drop)
        })
    }

    /// Exchanges `length` values from `index` on with those of `other` from `other_index` on. Each buffer then
    /// owns the memory of the values that it has received.
    pub fn swap_values(&mut self, index: usize, other: &mut Self, other_index: usize, length: usize) {
        assert!(Rc::ptr_eq(&self.memory_type, &other.memory_type));
        let size = self.descriptor().size();
        self.bytes[index * size..][..length * size]
            .swap_with_slice(&mut other.bytes[other_index * size..][..length * size]);
    }

    pub fn memory_type(&self) -> &Rc<MemoryType> {
        &self.memory_type
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.descriptor().size()
    }

    pub fn descriptor(&self) -> &TypeDescriptor {
        self.memory_type.descriptor()
    }

    pub(crate) fn datatype_id(&self) -> hid_t {
        self.memory_type.id()
    }

    pub(crate) fn as_ptr(&self) -> *const c_void {
        self.bytes.as_ptr().cast()
    }

    pub fn as_plain_bytes(&self) -> &[u8] {
        assert!(self.descriptor().is_plain());
        &self.bytes
    }

    /// A fast equality test for two buffers of the same datatype. A false result is inconclusive.
    pub fn is_known_equal(&self, other: &Self) -> bool {
        let iterate_strings = |values: &Self| {
            let slice = BufferSlice {
                descriptor: self.descriptor(),
                pointer: values.bytes.as_ptr().cast_mut(),
                count: values.len(),
                _values: PhantomData,
            };
            (0..slice.count).map(move |index| slice.get_value(index).get_string())
        };
        match (self.descriptor().class(), other.descriptor().class()) {
            (TypeClass::VariableString, TypeClass::VariableString) => {
                self.descriptor() == other.descriptor() && iterate_strings(self).eq(iterate_strings(other))
            }
            _ => self.descriptor().is_plain() && self.bytes == other.bytes,
        }
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        assert!(self.descriptor().is_plain());
        mem::take(&mut self.bytes)
    }

    pub fn as_slice(&mut self) -> BufferSlice<'_> {
        BufferSlice {
            count: self.len(),
            pointer: self.bytes.as_mut_ptr(),
            descriptor: self.memory_type.descriptor(),
            _values: PhantomData,
        }
    }

    /// Runs `operation` with each reference temporarily replaced by the result of `replace`.
    pub fn with_replaced_references(
        &mut self,
        mut replace: impl FnMut(&Reference) -> Result<ReferenceReplacement>,
        operation: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let mut new_references = Vec::new();
        // Only revised references own memory. `originals` drops first, so each is restored before its
        // replacement in `new_references` is destroyed.
        let mut originals = DropGuard::new(Vec::<(*mut u8, [u8; 64])>::new(), |originals| {
            // SAFETY: each `bytes` was read from its `pointer`, whose buffer is still allocated.
            originals
                .into_iter()
                .for_each(|(pointer, bytes)| unsafe { pointer.cast::<[u8; 64]>().write(bytes) });
        });
        self.as_slice().for_each_reference(&mut |value| {
            let reference = value.as_reference();
            let replacement = replace(&reference)?;
            let Some(bytes) = replacement.get_replacement_bytes(reference.kind()) else { return Ok(()) };
            // SAFETY: `value.pointer` is valid for the descriptor's size, which is at least 64 if it
            // owns memory.
            unsafe {
                if value.descriptor.owns_memory() {
                    originals.try_push((value.pointer, value.pointer.cast::<[u8; 64]>().read()))?;
                }
                ptr::copy_nonoverlapping(
                    bytes.as_ptr(),
                    value.pointer,
                    bytes.len().min(value.descriptor.size()),
                );
            }
            if let ReferenceReplacement::Revised(_) = replacement {
                new_references.try_push(replacement)?;
            }
            Ok(())
        })?;
        operation(self)
    }
}

impl Drop for ValueBuffer {
    fn drop(&mut self) {
        if self.descriptor().owns_memory()
            && !self.bytes.is_empty()
            && let Ok(space) = Dataspace::create_simple(&[self.len() as u64])
        {
            // SAFETY: libhdf5 allocated the contents of these values, and they are not used again.
            unsafe {
                call!(H5Treclaim(
                    self.datatype_id(),
                    space.id(),
                    GLUE_DEFAULT,
                    self.bytes.as_mut_ptr().cast()
                ))
            };
        }
    }
}

/// A view of `count` consecutive values at `pointer`, which libhdf5 has read.
#[derive(Clone, Copy)]
pub struct BufferSlice<'a> {
    descriptor: &'a TypeDescriptor,
    pointer: *mut u8,
    count: usize,
    _values: PhantomData<&'a mut [u8]>,
}

impl<'a> BufferSlice<'a> {
    pub(crate) fn as_ptr(self) -> *mut c_void {
        self.pointer.cast()
    }

    /// Returns the first value as a reference. Panics if the slice is empty or has another type class.
    pub fn as_reference(self) -> Reference<'a> {
        let (TypeClass::Reference(kind), 1..) = (self.descriptor.class(), self.count) else {
            panic!("expected a non-empty slice of references")
        };
        // SAFETY: `pointer` points to a reference of this kind, which is valid for `'a`.
        unsafe { Reference::new(*kind, self.pointer, self.descriptor.size()) }
    }

    pub fn for_each_reference(self, visit: &mut impl FnMut(Self) -> Result<()>) -> Result<()> {
        if !self.descriptor.has_references() {
            return Ok(());
        }
        (0..self.count).map(|index| self.get_value(index)).try_for_each(|value| {
            match self.descriptor.class() {
                TypeClass::Compound(members) => {
                    (0..members.len()).try_for_each(|index| value.get_member(index).for_each_reference(visit))
                }
                TypeClass::Reference(_) => visit(value),
                _ => value.get_elements().for_each_reference(visit),
            }
        })
    }
}

impl<'a> ValueSlice<'a> for BufferSlice<'a> {
    fn descriptor(self) -> &'a TypeDescriptor {
        self.descriptor
    }

    fn len(self) -> usize {
        self.count
    }

    fn bytes(self) -> &'a [u8] {
        assert!(self.descriptor.is_plain());
        if self.count == 0 {
            return &[];
        }
        // SAFETY: `pointer` is valid for `count` values, and values without pointers are not modified
        // during `'a`.
        unsafe { slice::from_raw_parts(self.pointer, self.count * self.descriptor.size()) }
    }

    fn get_value(self, index: usize) -> Self {
        assert!(index < self.count);
        Self { pointer: self.pointer.wrapping_add(index * self.descriptor.size()), count: 1, ..self }
    }

    fn get_member(self, index: usize) -> Self {
        let (TypeClass::Compound(members), 1..) = (self.descriptor.class(), self.count) else {
            panic!("expected a non-empty slice of compound values")
        };
        Self {
            descriptor: &members[index].descriptor,
            pointer: self.pointer.wrapping_add(members[index].offset),
            count: 1,
            ..self
        }
    }

    fn get_elements(self) -> Self {
        match (self.descriptor.class(), self.count) {
            (TypeClass::Array(element_descriptor, _), 1..) => Self {
                descriptor: element_descriptor,
                count: self.descriptor.size() / element_descriptor.size(),
                ..self
            },
            (TypeClass::Sequence(element_descriptor), 1..) => {
                // SAFETY: `pointer` points to an `hvl_t`, which may be unaligned.
                let hvl_t { len, p } = unsafe { self.pointer.cast::<hvl_t>().read_unaligned() };
                Self {
                    descriptor: element_descriptor,
                    pointer: p.cast(),
                    count: if p.is_null() { 0 } else { len },
                    ..self
                }
            }
            _ => panic!("expected a non-empty slice of arrays or sequences"),
        }
    }

    fn get_string(self) -> &'a [u8] {
        assert!(*self.descriptor.class() == TypeClass::VariableString && self.count > 0);
        // SAFETY: `pointer` points to a string pointer, which is null or NUL-terminated.
        unsafe {
            let text = self.pointer.cast::<*const c_char>().read_unaligned();
            if text.is_null() { &[] } else { CStr::from_ptr(text).to_bytes() }
        }
    }
}

/// Returns the bytes of `value` and whether it is a string. Returns `None` unless `value` is a non-null
/// string, or a 1-byte integer and `include_byte_integers` is true.
///
/// # Safety
/// `value` must point to one value of `datatype` in memory form, which is valid for `'a`.
pub unsafe fn get_character_bytes<'a>(
    datatype: Location,
    value: *const c_void,
    include_byte_integers: bool,
) -> Result<Option<(&'a [u8], bool)>> {
    let id = datatype.id();
    // SAFETY: `value` points to one value of `datatype`, and the libhdf5 calls take no pointers.
    unsafe {
        let bytes = || slice::from_raw_parts(value.cast::<u8>(), call!(H5Tget_size(id)));
        Ok(match check!(H5Tget_class(id))? {
            sys::H5T_INTEGER if include_byte_integers && bytes().len() == 1 => Some((bytes(), false)),
            sys::H5T_STRING if check!(H5Tis_variable_str(id))? > 0 => value
                .cast::<*const c_char>()
                .read_unaligned()
                .as_ref()
                .map(|text| (CStr::from_ptr(text).to_bytes(), true)),
            sys::H5T_STRING if check!(H5Tget_strpad(id))? == sys::H5T_STR_NULLTERM => {
                bytes().split(|&byte| byte == 0).next().map(|text| (text, true))
            }
            sys::H5T_STRING => Some((bytes(), true)),
            _ => None,
        })
    }
}
