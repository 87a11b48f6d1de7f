//! Creates objects and links in a file.

use super::attribute::{Attribute, AttributeInfo, SizedAttribute};
use super::location::{Handle, Location};
use super::properties::{PropertyListClass, TrackingProperties, get_id_or_default};
use crate::hdf5::buffers::read_string;
use crate::hdf5::dataspace::Extent;
use crate::hdf5::datatype::Datatype;
use crate::hdf5::sys::{self, GLUE_DEFAULT, H5T_cset_t, hid_t};
use crate::model::{Result, TryGrow};
use std::ffi::{CStr, c_char, c_uint};
use std::ptr;

/// The parent group and link name of a new object.
#[derive(Clone, Copy)]
pub struct LinkDestination<'a> {
    pub group: Location,
    /// `None` for an anonymous object.
    pub name: Option<&'a CStr>,
    pub encoding: H5T_cset_t,
}

impl LinkDestination<'_> {
    /// Passes `call` the group identifier, the link name (null if anonymous) and the link creation
    /// property list.
    fn with_link_arguments<T>(
        self,
        call: impl FnOnce(hid_t, *const c_char, hid_t) -> Result<T>,
    ) -> Result<T> {
        let properties = PropertyListClass::Link.create_with_encoding(self.encoding)?;
        call(self.group.id(), self.name.map_or(ptr::null(), CStr::as_ptr), get_id_or_default(&properties))
    }

    /// Creates a hard link to `object`. If there is no name, increments its reference count to keep it
    /// in the file.
    pub fn link_or_retain(self, object: Location) -> Result<()> {
        match self.name {
            Some(_) => self.create_hard_link(object, c"."),
            // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
            None => unsafe { check!(H5Oincr_refcount(object.id())) }.map(drop),
        }
    }

    /// Creates a hard link to the member `name` of `group`.
    pub fn create_hard_link(self, group: Location, name: &CStr) -> Result<()> {
        // SAFETY: both names are live NUL-terminated strings.
        self.with_link_arguments(|destination_id, link_name, link_properties| unsafe {
            check!(H5Lcreate_hard(
                group.id(),
                name.as_ptr(),
                destination_id,
                link_name,
                link_properties,
                GLUE_DEFAULT
            ))
        })
        .map(drop)
    }

    /// Copies the link `name` of `group`, which must not be a hard link.
    pub fn copy_link(self, group: Location, name: &CStr) -> Result<()> {
        // SAFETY: both names are live NUL-terminated strings.
        self.with_link_arguments(|destination_id, link_name, link_properties| unsafe {
            check!(H5Lcopy(
                group.id(),
                name.as_ptr(),
                destination_id,
                link_name,
                link_properties,
                GLUE_DEFAULT
            ))
        })
        .map(drop)
    }

    /// Copies the dataset `object` with `H5Ocopy`, which preserves its storage. `options` can exclude
    /// attributes.
    pub fn copy_object(self, object: Location, options: Option<&CopyOptions>) -> Result<()> {
        let options = options.map_or(GLUE_DEFAULT, |options| options.0.id());
        // SAFETY: both names are live NUL-terminated strings.
        self.with_link_arguments(|destination_id, link_name, link_properties| unsafe {
            check!(H5Ocopy(object.id(), c".".as_ptr(), destination_id, link_name, options, link_properties))
        })
        .map(drop)
    }

    fn wrap_created_object(self, id: Result<hid_t>) -> Result<Handle> {
        let object = Handle::new(id?);
        if self.name.is_none() {
            self.link_or_retain(*object)?;
        }
        Ok(object)
    }

    /// `phase_change` is `(max_compact, min_dense)`, as for `H5Pset_link_phase_change`.
    pub fn create_group(
        self,
        tracking: TrackingProperties,
        phase_change: Option<(c_uint, c_uint)>,
    ) -> Result<Handle> {
        let mut properties = None;
        if tracking != TrackingProperties::default() || phase_change.is_some() {
            tracking.apply_to(**properties.insert(PropertyListClass::Group.create_property_list()?))?;
        }
        let creation_id = get_id_or_default(&properties);
        // SAFETY: `name` is the only pointer, and is passed only if it is not null. It is NUL-terminated.
        self.wrap_created_object(self.with_link_arguments(|group, name, link_properties| unsafe {
            if let Some((max_compact, min_dense)) = phase_change {
                check!(H5Pset_link_phase_change(creation_id, max_compact, min_dense))?;
            }
            if name.is_null() {
                check!(H5Gcreate_anon(group, creation_id, GLUE_DEFAULT))
            } else {
                check!(H5Gcreate2(group, name, link_properties, creation_id, GLUE_DEFAULT))
            }
        }))
    }

    pub fn create_dataset(
        self,
        datatype: &Datatype,
        extent: &Extent,
        properties: Location,
    ) -> Result<Handle> {
        let datatype = datatype.id();
        let dataspace = extent.create_dataspace()?;
        let space_id = dataspace.id();
        let creation_id = properties.id();
        // SAFETY: `name` is the only pointer, and is passed only if it is not null. It is NUL-terminated.
        self.wrap_created_object(self.with_link_arguments(|group, name, link_properties| unsafe {
            if name.is_null() {
                check!(H5Dcreate_anon(group, datatype, space_id, creation_id, GLUE_DEFAULT))
            } else {
                check!(H5Dcreate2(
                    group,
                    name,
                    datatype,
                    space_id,
                    link_properties,
                    creation_id,
                    GLUE_DEFAULT
                ))
            }
        }))
    }
}

pub struct CopyOptions(Handle);

impl CopyOptions {
    pub fn without_attributes() -> Result<Self> {
        let properties = PropertyListClass::ObjectCopy.create_property_list()?;
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        unsafe { check!(H5Pset_copy_object(properties.id(), sys::H5O_COPY_WITHOUT_ATTR_FLAG)) }?;
        Ok(Self(properties))
    }
}

impl Datatype {
    /// Commits this datatype to `file` anonymously. It persists only if an object uses it or a link names it.
    /// Committing changes the size of a variable-length type, so no buffer may depend on this datatype.
    pub fn commit(&mut self, file: Location, tracking: TrackingProperties) -> Result<()> {
        let properties = PropertyListClass::Datatype.create_property_list()?;
        tracking.apply_to(*properties)?;
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        unsafe { check!(H5Tcommit_anon(file.id(), self.id(), properties.id(), GLUE_DEFAULT)) }.map(drop)
    }
}

impl Location {
    pub fn copy_comment_from(self, source: Location) -> Result<()> {
        // SAFETY: `buffer` is valid for writes of `size` bytes.
        let mut comment =
            read_string(|buffer, size| unsafe { check!(H5Oget_comment(source.id(), buffer, size)) })?;
        if !comment.is_empty() {
            comment.try_push(0)?;
            // SAFETY: the only pointer argument is a live NUL-terminated string.
            unsafe { check!(H5Oset_comment(self.id(), comment.as_ptr().cast())) }?;
        }
        Ok(())
    }
}

impl SizedAttribute {
    pub fn create(
        object: Location,
        info: &AttributeInfo,
        datatype: &Datatype,
        extent: &Extent,
    ) -> Result<Self> {
        let properties = PropertyListClass::Attribute.create_with_encoding(info.encoding)?;
        let space = extent.create_dataspace()?;
        // SAFETY: the only pointer argument is a live NUL-terminated string.
        let id = unsafe {
            check!(H5Acreate2(
                object.id(),
                info.name.as_ptr(),
                datatype.id(),
                space.id(),
                get_id_or_default(&properties),
                GLUE_DEFAULT
            ))
        }?;
        Ok(Self { attribute: Attribute(Handle::new(id)), extent: extent.clone() })
    }
}
