//! Object, region and attribute references.
//!
//! A *legacy* reference is an `hobj_ref_t` or an `hdset_reg_ref_t`. A *revised* reference is an `H5R_ref_t`.

use super::location::{Handle, Location};
use crate::hdf5::buffers::read_string;
use crate::hdf5::dataspace::Dataspace;
use crate::hdf5::error::open_if_header_exists;
use crate::hdf5::file::File;
use crate::hdf5::sys::{self, GLUE_DEFAULT, H5R_ref_t, H5R_type_t};
use crate::model::datatype::descriptor::{ReferenceKind, TypeClass, TypeDescriptor};
use crate::model::traverse::objects::Token;
use crate::model::{Error, Result};
use std::ffi::CString;
use std::marker::PhantomData;
use std::slice;

/// A reference borrowed from a value buffer.
pub struct Reference<'a> {
    kind: ReferenceKind,
    pointer: *mut u8,
    size: usize,
    _values: PhantomData<&'a mut [u8]>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReferenceTarget {
    Object,
    Region,
    Attribute,
}

/// The value that replaces a reference in a copy.
pub enum ReferenceReplacement {
    Unchanged,
    Null,
    /// A legacy object reference.
    Address(Token),
    /// A legacy region reference.
    Region([u8; 16]),
    Revised(OwnedReference),
}

/// A revised reference that is destroyed on drop.
pub struct OwnedReference(H5R_ref_t);

impl Drop for OwnedReference {
    fn drop(&mut self) {
        // SAFETY: libhdf5 created the reference, and this is its only owner.
        unsafe { call!(H5Rdestroy(&mut self.0)) };
    }
}

impl ReferenceReplacement {
    /// Returns the bytes to write over a reference of `kind`, or `None` to leave it unchanged.
    /// Panics if legacy bytes would replace a revised reference, whose pointers libhdf5 dereferences.
    pub(crate) fn get_replacement_bytes(&self, kind: ReferenceKind) -> Option<&[u8]> {
        assert!(kind != ReferenceKind::Revised || !matches!(self, Self::Address(_) | Self::Region(_)));
        match self {
            Self::Unchanged => None,
            Self::Null => Some(&[0; size_of::<H5R_ref_t>()]),
            Self::Address(bytes) | Self::Region(bytes) => Some(bytes),
            // SAFETY: every bit pattern is valid for the union's byte array.
            Self::Revised(reference) => Some(unsafe { &reference.0.u.__data }),
        }
    }
}

impl Reference<'_> {
    /// # Safety
    /// `pointer` must point to the `size` bytes of a reference of `kind` that libhdf5 created or read.
    /// The reference must not be destroyed while the result is alive.
    pub unsafe fn new(kind: ReferenceKind, pointer: *mut u8, size: usize) -> Self {
        Self { kind, pointer, size, _values: PhantomData }
    }

    pub fn kind(&self) -> ReferenceKind {
        self.kind
    }

    fn as_bytes(&self) -> &[u8] {
        // SAFETY: `new` requires `pointer` to be valid for `size` bytes.
        unsafe { slice::from_raw_parts(self.pointer, self.size) }
    }

    pub fn is_null(&self) -> bool {
        self.as_bytes().iter().all(|&byte| byte == 0)
    }

    /// Calls `on_legacy` or `on_revised`. A reference in a packed compound is unaligned, so `on_revised` gets
    /// an aligned copy. The copy is written back, because libhdf5 caches the opened file in it.
    fn dispatch_by_kind<T>(
        &self,
        on_legacy: impl FnOnce(H5R_type_t) -> T,
        on_revised: impl FnOnce(*mut H5R_ref_t) -> T,
    ) -> T {
        match self.kind {
            ReferenceKind::Object => on_legacy(sys::H5R_OBJECT1),
            ReferenceKind::Region => on_legacy(sys::H5R_DATASET_REGION1),
            // SAFETY: `pointer` points to an `H5R_ref_t`, which is accessed without assuming alignment.
            ReferenceKind::Revised => unsafe {
                let mut aligned = self.pointer.cast::<H5R_ref_t>().read_unaligned();
                let result = on_revised(&mut aligned);
                self.pointer.cast::<H5R_ref_t>().write_unaligned(aligned);
                result
            },
        }
    }

    fn get_reference_type(&self) -> H5R_type_t {
        // SAFETY: the reference has not been destroyed.
        self.dispatch_by_kind(|kind| kind, |reference| unsafe { call!(H5Rget_type(reference)) })
    }

    pub fn get_target_kind(&self) -> ReferenceTarget {
        match self.get_reference_type() {
            sys::H5R_DATASET_REGION1 | sys::H5R_DATASET_REGION2 => ReferenceTarget::Region,
            sys::H5R_ATTR => ReferenceTarget::Attribute,
            _ => ReferenceTarget::Object,
        }
    }

    /// Returns the target's token for a legacy object reference, whose bytes are a prefix of that token.
    pub fn to_token(&self) -> Option<Token> {
        let mut token = Token::default();
        (self.kind == ReferenceKind::Object).then(|| token[..self.size].copy_from_slice(self.as_bytes()))?;
        Some(token)
    }

    /// Opens the referenced object. `container` is any object in the file from which the reference was read.
    pub fn open(&self, container: Location) -> Result<Handle> {
        // SAFETY: the reference has not been destroyed, and each call matches its kind.
        let result = unsafe {
            self.dispatch_by_kind(
                |kind| check!(H5Rdereference2(container.id(), GLUE_DEFAULT, kind, self.pointer.cast())),
                |reference| check!(H5Ropen_object(reference, GLUE_DEFAULT, GLUE_DEFAULT)),
            )
        };
        result.map(Handle::new)
    }

    /// Opens the referenced object. Returns `None` if the reference is dangling or the object was deleted.
    pub fn open_if_valid(&self, container: Location) -> Result<Option<Handle>> {
        let Some(target) = open_if_header_exists(|| self.open(container))? else { return Ok(None) };
        Ok((target.get_info(sys::H5O_INFO_BASIC)?.rc > 0).then_some(target))
    }

    pub fn get_region(&self, container: Location) -> Result<Dataspace> {
        // SAFETY: the reference has not been destroyed, and each call matches its kind.
        let result = unsafe {
            self.dispatch_by_kind(
                |kind| check!(H5Rget_region(container.id(), kind, self.pointer.cast())),
                |reference| check!(H5Ropen_region(reference, GLUE_DEFAULT, GLUE_DEFAULT)),
            )
        };
        result.map(Dataspace::new)
    }

    /// Creates a reference to `object` with the same region or attribute name as this one.
    /// Must not be called for a legacy object reference.
    pub fn create_retargeted(&self, container: Location, object: Location) -> Result<ReferenceReplacement> {
        let region = match self.get_target_kind() {
            ReferenceTarget::Region => Some(self.get_region(container)?),
            _ => None,
        };
        let attribute_name = CString::new(self.get_attribute_name()?).unwrap_or_default();
        let id = object.id();
        let name = c".".as_ptr();
        let mut legacy_bytes = [0; 16];
        let mut revised = H5R_ref_t::default();
        // SAFETY: the names are NUL-terminated, and each output buffer fits the kind of reference created.
        unsafe {
            match region.as_ref().map(Dataspace::id) {
                Some(region) if self.kind == ReferenceKind::Region => {
                    check!(H5Rcreate(
                        legacy_bytes.as_mut_ptr().cast(),
                        id,
                        name,
                        sys::H5R_DATASET_REGION1,
                        region
                    ))?;
                    return Ok(ReferenceReplacement::Region(legacy_bytes));
                }
                Some(region) => check!(H5Rcreate_region(id, name, region, GLUE_DEFAULT, &mut revised)),
                None if attribute_name.is_empty() => {
                    check!(H5Rcreate_object(id, name, GLUE_DEFAULT, &mut revised))
                }
                None => check!(H5Rcreate_attr(id, name, attribute_name.as_ptr(), GLUE_DEFAULT, &mut revised)),
            }?;
        }
        Ok(ReferenceReplacement::Revised(OwnedReference(revised)))
    }

    /// Returns an empty name unless this is an attribute reference.
    pub fn get_attribute_name(&self) -> Result<Vec<u8>> {
        if self.get_target_kind() != ReferenceTarget::Attribute {
            return Ok(Vec::new());
        }
        // SAFETY: the reference has not been destroyed, and `buffer` is valid for writes of `size` bytes.
        read_string(|buffer, size| unsafe {
            self.dispatch_by_kind(|_| Ok(0), |reference| check!(H5Rget_attr_name(reference, buffer, size)))
        })
    }

    /// Returns an empty name for a legacy reference.
    pub fn get_file_name(&self) -> Result<Vec<u8>> {
        // SAFETY: the reference has not been destroyed, and `buffer` is valid for writes of `size` bytes.
        read_string(|buffer, size| unsafe {
            self.dispatch_by_kind(|_| Ok(0), |reference| check!(H5Rget_file_name(reference, buffer, size)))
        })
    }

    /// Returns a path of the referenced object. libhdf5 traverses the file to find it.
    pub fn get_object_name(&self, container: Location) -> Result<Vec<u8>> {
        // SAFETY: the reference has not been destroyed, and `buffer` is valid for writes of `size` bytes.
        read_string(|buffer, size| unsafe {
            self.dispatch_by_kind(
                |kind| check!(H5Rget_name(container.id(), kind, self.pointer.cast(), buffer, size)),
                |reference| check!(H5Rget_obj_name(reference, GLUE_DEFAULT, buffer, size)),
            )
        })
    }
}

/// Fails if the values contain consecutive legacy references and the file's addresses are not 8 bytes wide.
/// libhdf5 reads such references to the wrong buffer offsets.
pub(crate) fn check_references_readable(
    container: Location,
    descriptor: &TypeDescriptor,
    element_count: u64,
) -> Result<()> {
    fn is_legacy_reference(class: &TypeClass) -> bool {
        matches!(class, TypeClass::Reference(ReferenceKind::Object | ReferenceKind::Region))
    }
    let has_consecutive_references = || {
        (element_count > 1 && is_legacy_reference(descriptor.class()))
            || descriptor.contains_class(
                |class| matches!(class, TypeClass::Array(element, _) if is_legacy_reference(element.class())),
            )
    };
    if !descriptor.is_plain()
        && has_consecutive_references()
        && let address_size = File::from_object(container)?.get_address_and_length_sizes()?[0]
        && address_size != 8
    {
        return Err(Error::unreadable(format_args!(
            "libhdf5 cannot read consecutive legacy references in a file with {address_size}-byte addresses"
        )));
    }
    Ok(())
}
