//! Chooses the storage layout and the filter pipeline of a dataset's copy, and creates the copy.

use crate::hdf5::dataset::Dataset;
use crate::hdf5::dataset::storage::CreationProperties;
use crate::hdf5::datatype::Datatype;
use crate::hdf5::datatype::memory_type::MemoryType;
use crate::hdf5::datatype::values::ValueBuffer;
use crate::hdf5::file::File;
use crate::hdf5::file::access::FileAccessProperties;
use crate::hdf5::object::creation::LinkDestination;
use crate::hdf5::object::location::{Handle, Location};
use crate::hdf5::{suppress_error_output, sys};
use crate::host::settings;
use crate::model::dataset::storage::{Filter, StorageLayout, StorageProperties, validate_pipeline};
use crate::model::dataspace::tiles::{SMALL_TILE_BYTES, choose_slab_shape};
use crate::model::fallible::get_or_try_init;
use crate::model::repack::requests::{DatasetShape, StorageRequest};
use crate::model::{Error, Result};
use std::cell::OnceCell;

/// A reader decodes whole chunks, so a larger one slows down the reading of a single frame or row.
const DEFAULT_CHUNK_BYTES: u64 = 1 << 20;

/// An in-memory file for trials, which is created on first use.
pub struct ScratchFile {
    format_bounds: [i32; 2],
    file: OnceCell<File>,
}

impl ScratchFile {
    pub fn new(format_bounds: [i32; 2]) -> Self {
        Self { format_bounds, file: OnceCell::new() }
    }

    fn get_root(&self) -> Result<Location> {
        let create_file = || {
            let access_properties = FileAccessProperties::with_core_driver()?;
            access_properties.set_options(&Default::default(), self.format_bounds)?;
            access_properties.create_file(c"/dev/null/scratch", None)
        };
        get_or_try_init(&self.file, create_file).map(|file| **file)
    }
}

/// An input dataset from which a new dataset is created.
pub struct DatasetTemplate<'a> {
    dataset: &'a Dataset,
    creation_properties: &'a CreationProperties,
    shape: DatasetShape<'a>,
    /// The storage properties of the copy if no request applies.
    pub default_storage: StorageProperties,
}

impl<'a> DatasetTemplate<'a> {
    /// `memory_type` is the datatype of the copy. A virtual dataset's source paths are relative to its own
    /// file, so it remains virtual only if `is_in_input` is true. External storage is never preserved.
    pub fn new(
        dataset: &'a Dataset,
        creation_properties: &'a CreationProperties,
        memory_type: &'a MemoryType,
        is_in_input: bool,
    ) -> Result<Self> {
        let extent = dataset.extent();
        let shape = DatasetShape {
            dims: extent.dims(),
            descriptor: memory_type.descriptor(),
            max_chunk_bytes: settings::get_buffer_size().unwrap_or(DEFAULT_CHUNK_BYTES),
        };
        let input_storage = &creation_properties.storage;
        let default_storage =
            match creation_properties.is_external()? || (input_storage.is_virtual() && !is_in_input) {
                true if extent.is_extendible() => StorageProperties::from_layout(StorageLayout::Chunked(
                    choose_slab_shape(shape.dims, SMALL_TILE_BYTES / shape.descriptor.size() as u64),
                )),
                true => StorageProperties::from_layout(StorageLayout::Contiguous),
                false => StorageProperties {
                    filters: input_storage.filters.iter().map(Filter::strip_local_parameters).collect(),
                    ..input_storage.clone()
                },
            };
        Ok(Self { dataset, creation_properties, shape, default_storage })
    }

    pub fn choose_storage_properties(&self, request: &StorageRequest) -> Result<StorageProperties> {
        let element_size = self.shape.descriptor.size();
        let mut storage = request
            .compute_storage_properties(&self.default_storage, self.shape)
            .map_err(Error::unreadable)?;
        storage.set_local_parameters(self.shape.descriptor);
        // The input's own filters are invalid only if they must encode new chunks.
        if request.adds_filters()
            || request.layout.as_ref().is_some_and(|layout| *layout != self.default_storage.layout)
        {
            validate_pipeline(&storage.filters, Some(element_size)).map_err(Error::unreadable)?;
        }
        Ok(storage)
    }

    /// Removes the optional plugin filters that cannot apply to the copy, and returns the reason for the first.
    ///
    /// libhdf5 would keep such a filter in the pipeline, and run it without the parameters that it needs. It fails
    /// only for a mandatory filter, so each is tried as one in `scratch_file`.
    pub fn remove_inapplicable_filters(
        &self,
        scratch_file: &ScratchFile,
        datatype: &Datatype,
        storage: &mut StorageProperties,
    ) -> Result<Option<Error>> {
        let mut first_error = None;
        for filter in
            storage.filters.clone().into_iter().filter(|filter| filter.is_optional && filter.is_plugin())
        {
            let filters = vec![Filter { is_optional: false, ..filter.clone() }];
            match self.try_creation(scratch_file, datatype, &StorageProperties { filters, ..storage.clone() })
            {
                Err(error) if error.kind().is_recoverable() => {
                    let cause =
                        format!("filter {} cannot apply to the dataset: {}", filter.id, error.cause());
                    first_error.get_or_insert(Error::unreadable(cause));
                    storage.filters.retain(|other| *other != filter);
                }
                result => result?,
            }
        }
        storage.filters_partial_chunks |= storage.filters.is_empty();
        Ok(first_error)
    }

    /// Fails if libhdf5 refuses to create the copy with `storage`.
    pub fn try_creation(
        &self,
        scratch_file: &ScratchFile,
        datatype: &Datatype,
        storage: &StorageProperties,
    ) -> Result<()> {
        let destination =
            LinkDestination { group: scratch_file.get_root()?, name: None, encoding: sys::H5T_CSET_ASCII };
        suppress_error_output(|| self.create_dataset(destination, datatype, storage, None, false)).map(drop)
    }

    /// Creates the copy at `destination`, without values. `fill_value` has the datatype of the copy. If
    /// `can_filter` is false, libhdf5 must not write any chunk itself.
    pub fn create_dataset(
        &self,
        destination: LinkDestination,
        datatype: &Datatype,
        storage_properties: &StorageProperties,
        fill_value: Option<&ValueBuffer>,
        can_filter: bool,
    ) -> Result<Handle> {
        let can_grow = storage_properties.get_chunk_dims().is_some() || storage_properties.is_virtual();
        let extent = self.dataset.extent().clone().normalize_unlimited_dims(self.dataset.location())?;
        let properties = self.creation_properties.rebuild_property_list(
            self.dataset.location(),
            storage_properties,
            fill_value,
            can_filter,
        )?;
        destination.create_dataset(
            datatype,
            &if can_grow { extent } else { extent.into_fixed_size() },
            *properties,
        )
    }
}
