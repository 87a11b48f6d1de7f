//! h5repack's output file, and the format version of each object in it.

use crate::hdf5::datatype::memory_type::MemoryType;
use crate::hdf5::file::File;
use crate::hdf5::file::access::{self, LIBVER_V18};
use crate::hdf5::file::cache::MetadataCache;
use crate::hdf5::object::attribute::{Attribute, AttributeInfo};
use crate::hdf5::object::creation::CopyOptions;
use crate::hdf5::object::header::has_attributes_in_header;
use crate::hdf5::object::location::{Handle, Location};
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::sys;
use crate::host::staging::Inode;
use crate::model::Result;
use crate::model::traverse::eviction::CacheSharing;

/// Whether the `attributes` of `object` need dense storage, because they are too large or too many for the
/// earliest format, which stores each as an object header message.
pub fn needs_dense_storage(object: Location, attributes: &[AttributeInfo]) -> Result<bool> {
    /// A header message is smaller than 64 KiB. The margin allows for a dataspace of rank 32.
    const MAX_COMPACT_ATTRIBUTE_BYTES: u64 = (64 << 10) - 640;
    /// libhdf5 searches the object header linearly for each new attribute.
    const MAX_COMPACT_ATTRIBUTE_COUNT: usize = 4096;
    // Conversion to a native datatype or to larger addresses at most quadruples the size.
    let may_be_large = |info: &AttributeInfo| info.stored_bytes >= MAX_COMPACT_ATTRIBUTE_BYTES / 8;
    if attributes.is_empty() || (has_attributes_in_header(object)? && !attributes.iter().any(may_be_large)) {
        return Ok(false);
    }
    for AttributeInfo { name, .. } in attributes {
        let get_max_size = || {
            let attribute = Attribute::open(object, name)?.into_sized()?;
            Ok(MemoryType::from_datatype(attribute.get_datatype()?.location())?
                .estimate_max_stored_bytes(attribute.extent().element_count())
                + name.count_bytes() as u64)
        };
        if attributes.len() > MAX_COMPACT_ATTRIBUTE_COUNT
            || get_max_size()
                .map_err(|error: crate::model::Error| error.add_attribute_context(name.to_bytes()))?
                > MAX_COMPACT_ATTRIBUTE_BYTES
        {
            return Ok(true);
        }
    }
    Ok(false)
}

pub struct Output<'a> {
    file: &'a File,
    /// The root group. It is opened by token, so that libhdf5 tracks no paths for the objects created in it.
    pub root: Handle,
    /// The lowest and the highest format version.
    pub format_bounds: [i32; 2],
    /// Whether both the input and the output use the native VOL connector.
    pub is_native: bool,
    /// Whether object header messages from another file can be copied to the output verbatim.
    pub accepts_copied_messages: bool,
    /// The existing files that the output will replace.
    pub replaced_files: Vec<Inode>,
    pub copy_without_attributes: CopyOptions,
    pub cache: MetadataCache,
}

impl<'a> Output<'a> {
    pub fn new(
        file: &'a File,
        input: &File,
        format_bounds: [i32; 2],
        replaced_files: Vec<Inode>,
    ) -> Result<Self> {
        let is_native = [input, file].map(|file| Connector::from_location(**file)) == [Connector::Native; 2];
        // A copied message keeps its version, which could violate any other format bounds.
        let accepts_any_version =
            format_bounds[0] <= LIBVER_V18 && format_bounds[1] == access::get_default_format_bounds()?[1];
        if is_native {
            file.set_format_bounds(format_bounds)?;
        }
        Ok(Self {
            file,
            root: file.open_by_token(file.get_info(sys::H5O_INFO_BASIC)?.token.__data)?,
            format_bounds,
            is_native,
            accepts_copied_messages: is_native && accepts_any_version && file.has_portable_messages()?,
            replaced_files,
            copy_without_attributes: CopyOptions::without_attributes()?,
            cache: MetadataCache::new(CacheSharing::Exclusive),
        })
    }

    /// Calls `create`, temporarily raising the low format bound if the `attributes` of `original` need dense
    /// storage.
    pub fn create_with_attribute_capacity<T>(
        &self,
        original: Location,
        attributes: &[AttributeInfo],
        create: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.format_bounds[0] >= LIBVER_V18
            || !self.is_native
            || !needs_dense_storage(original, attributes)?
        {
            return create();
        }
        self.file.set_format_bounds([LIBVER_V18, self.format_bounds[1]])?;
        let result = create();
        self.file.set_format_bounds(self.format_bounds).and(result)
    }
}
