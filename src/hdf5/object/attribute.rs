//! Attributes.

use super::location::{Handle, IterationOrder, Location};
use super::reference::Reference;
use crate::hdf5::dataspace::{Dataspace, Extent};
use crate::hdf5::datatype::Datatype;
use crate::hdf5::datatype::memory_type::MemoryType;
use crate::hdf5::datatype::values::ValueBuffer;
use crate::hdf5::sys::{self, GLUE_DEFAULT};
use crate::model::{Result, TryGrow};
use std::ffi::{CStr, CString};
use std::ops::Deref;
use std::rc::Rc;

/// Whether `name` is the attribute that lists the datasets attached to a dimension scale. Deleting a dataset
/// leaves its entry in the list and its header readable. The list does not own the datasets, so one that has
/// no path is treated as deleted.
pub fn is_dimension_scale_reference_list(name: &CStr) -> bool {
    name == c"REFERENCE_LIST"
}

/// An attribute's name and the metadata that attribute iteration reports.
pub struct AttributeInfo {
    pub name: CString,
    pub encoding: sys::H5T_cset_t,
    pub stored_bytes: u64,
}

impl Location {
    /// Returns the attributes in creation order if it is tracked, and otherwise in native order.
    pub fn list_attributes(self) -> Result<Vec<AttributeInfo>> {
        let mut attributes = Vec::new();
        self.for_each_attribute(None, IterationOrder::NATIVE, |name, info| {
            Ok(attributes.try_push((
                info.corder_valid.then_some(info.corder),
                AttributeInfo { name: name.to_owned(), encoding: info.cset, stored_bytes: info.data_size },
            ))?)
        })?;
        attributes.sort_by_key(|&(creation_order, _)| creation_order);
        Ok(attributes.into_iter().map(|(_, info)| info).collect())
    }
}

pub struct Attribute(pub(crate) Handle);

impl Attribute {
    pub fn open(object: Location, name: &CStr) -> Result<Self> {
        // SAFETY: the only pointer argument is a live NUL-terminated string.
        unsafe { check!(H5Aopen(object.id(), name.as_ptr(), GLUE_DEFAULT)) }.map(|id| Self(Handle::new(id)))
    }

    /// Opens the target of an attribute reference. Returns `None` if the object has no attribute of
    /// that name.
    pub fn open_referenced(reference: &Reference, container: Location) -> Result<Option<SizedAttribute>> {
        let object = reference.open(container)?;
        let name =
            CString::new(reference.get_attribute_name()?).expect("a string from libhdf5 has no interior NUL");
        // SAFETY: the only pointer argument is a live NUL-terminated string.
        if unsafe { check!(H5Aexists(object.id(), name.as_ptr())) }? == 0 {
            return Ok(None);
        }
        Self::open(*object, &name)?.into_sized().map(Some)
    }

    /// Wraps an identifier that the caller owns, and increments its reference count.
    pub fn from_borrowed(attribute: Location) -> Result<Self> {
        Handle::from_borrowed(attribute).map(Self)
    }

    pub fn location(&self) -> Location {
        *self.0
    }

    pub fn get_datatype(&self) -> Result<Datatype> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        unsafe { check!(H5Aget_type(self.0.id())) }.map(Datatype::new)
    }

    /// Queries the extent and stores it with the attribute, for sizing buffers.
    pub fn into_sized(self) -> Result<SizedAttribute> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        let extent = Dataspace::new(unsafe { check!(H5Aget_space(self.0.id())) }?).get_extent()?;
        Ok(SizedAttribute { attribute: self, extent })
    }
}

/// An attribute whose extent is known.
pub struct SizedAttribute {
    pub(crate) attribute: Attribute,
    pub(crate) extent: Extent,
}

impl Deref for SizedAttribute {
    type Target = Attribute;
    fn deref(&self) -> &Attribute {
        &self.attribute
    }
}

impl SizedAttribute {
    pub fn extent(&self) -> &Extent {
        &self.extent
    }

    pub fn read(&self, memory_type: &Rc<MemoryType>) -> Result<ValueBuffer> {
        super::reference::check_references_readable(
            self.location(),
            memory_type.descriptor(),
            self.extent.element_count(),
        )?;
        // SAFETY: `buffer` is sized for every element of the attribute in `datatype`.
        ValueBuffer::read_with(memory_type, self.extent.element_count(), |datatype, buffer| unsafe {
            check!(H5Aread(self.0.id(), datatype, buffer)).map(drop)
        })
    }

    pub fn write(&self, values: &ValueBuffer) -> Result<()> {
        assert_eq!(values.len() as u64, self.extent.element_count());
        // SAFETY: `values` has one value per element, as asserted above.
        unsafe { check!(H5Awrite(self.0.id(), values.datatype_id(), values.as_ptr())) }.map(drop)
    }
}
