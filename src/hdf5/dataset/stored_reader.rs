//! Reads the values that a dataset stores itself, one tile at a time.

use super::Dataset;
use super::storage::CreationProperties;
use crate::hdf5::datatype::memory_type::{MemoryType, MemoryTypeCache};
use crate::hdf5::datatype::values::ValueBuffer;
use crate::hdf5::object::header::has_filters_or_external_files;
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::suppress_error_output;
use crate::host::{inputs, settings};
use crate::model::dataset::allocation::Allocation;
use crate::model::dataset::chunks::ChunkCodec;
use crate::model::dataset::fetched::{FetchedTile, PartialChunkCache};
use crate::model::dataset::storage::{Filter, StorageLayout, StorageProperties};
use crate::model::dataspace::selection::Selection;
use crate::model::dataspace::tiles::{SMALL_TILE_BYTES, Tile, count_elements};
use crate::model::datatype::conversion::Conversion;
use crate::model::datatype::descriptor::TypeClass;
use crate::model::filter::codec::FilterPipeline;
use crate::model::{Error, Result, TryGrow};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

/// Without `H5TOOLS_BUFSIZE`, a source keeps at most this many bytes of chunks for the next tile.
const MAX_REUSED_CHUNK_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum ReadMode {
    /// The allocated regions of one selection are read.
    Allocated,
    /// All of one selection is read.
    Selection,
    /// Several selections are read, which may share chunks.
    Repeated,
    /// libhdf5 reads the values and converts them to the memory type.
    Libhdf5,
}

pub struct StoredReader {
    dataset: Dataset,
    mode: ReadMode,
    memory_type: Rc<MemoryType>,
    creation_properties: CreationProperties,
    pub(super) allocation: Allocation,
    /// Set if we decode the chunks instead of libhdf5.
    chunk_codec: Option<Arc<ChunkCodec>>,
    /// The value of an unallocated element. `None` means all zeros.
    fill_value: Option<ValueBuffer>,
    partial_chunks: RefCell<PartialChunkCache>,
    /// Reported in place of a read error. It is deferred because a chunk that skipped the filter is readable.
    missing_filter_error: Option<Error>,
    /// Set if each chunk must be validated before libhdf5 reads it.
    stored_element_size: Option<usize>,
    /// The stored datatype and its conversion to `memory_type`, if libhdf5 would convert it incorrectly.
    conversion: Option<(Rc<MemoryType>, Conversion)>,
}

/// Whether this libhdf5 version is known to detect a chunk that decodes to the wrong size.
fn libhdf5_validates_chunks() -> bool {
    crate::hdf5::get_library_version() >= Some([2, 2, 0])
}

/// Whether libhdf5 could read past the end of a truncated chunk.
fn needs_chunk_validation(storage_properties: &StorageProperties) -> bool {
    storage_properties.get_chunk_dims().is_some()
        && (!libhdf5_validates_chunks() || storage_properties.filters.iter().any(Filter::is_bit_packing))
}

impl Dataset {
    /// Reads all values of a small, allocated dataset that needs no chunk validation, which
    /// is faster than creating a [`DatasetReader`]. Returns `None` for other datasets, and on failure,
    /// which a reader then diagnoses.
    pub fn read_if_small(&self, memory_type: &Rc<MemoryType>) -> Option<ValueBuffer> {
        const MAX_BYTES: u64 = 16 << 10;
        let total_size = self.extent().element_count().saturating_mul(memory_type.descriptor().size() as u64);
        let dims = self.extent().dims();
        let read_all = || {
            if !Self::has_contiguous_data(self.location()) {
                // This excludes virtual datasets, whose storage size is 0.
                let stored_size = Self::get_storage_size(self.location()).ok().filter(|&size| size > 0)?;
                // Copying the creation properties takes as long as the read.
                if !libhdf5_validates_chunks() || has_filters_or_external_files(self.location()).ok()? {
                    let properties = self.get_creation_properties().ok()?;
                    // A resizable dataset can have chunks that are far larger than itself. We decode those faster.
                    let chunk_length = properties.storage.get_chunk_dims().map_or(0, count_elements);
                    (!needs_chunk_validation(&properties.storage)
                        && !properties.is_external().ok()?
                        && (properties.storage.filters.is_empty()
                            || chunk_length.max(stored_size) <= MAX_BYTES))
                        .then_some(())?;
                }
            }
            self.read(memory_type, &Selection::from_dims(dims), &Tile::from_dims(dims)).ok()
        };
        // Only a reader adapts the size of its reads to variable-length data.
        let may_exceed_limit =
            memory_type.descriptor().owns_memory() && settings::get_buffer_size().is_some();
        ((1..=MAX_BYTES).contains(&total_size) && !may_exceed_limit)
            .then(|| suppress_error_output(read_all))
            .flatten()
    }

    /// Returns the regions that have allocated storage. A non-empty virtual dataset counts as fully
    /// allocated.
    pub fn get_allocation(&self, creation_properties: &CreationProperties) -> Result<Allocation> {
        let is_native = Connector::from_location(self.location()) == Connector::Native;
        Ok(match &creation_properties.storage.layout {
            _ if self.extent().element_count() == 0 => Allocation::NONE,
            StorageLayout::Chunked(chunk_dims) if is_native => Allocation::from_chunks(
                self.list_allocated_chunks(chunk_dims, !creation_properties.storage.filters.is_empty())?,
            ),
            StorageLayout::Contiguous
                if is_native
                    && !creation_properties.is_external()?
                    && Self::get_storage_size(self.location())? == 0 =>
            {
                Allocation::NONE
            }
            _ => Allocation::All,
        })
    }

    /// Returns a codec for the dataset's chunks, or `None` if libhdf5 must encode and decode them.
    pub fn create_chunk_codec(
        &self,
        creation_properties: &CreationProperties,
        memory_type: &Rc<MemoryType>,
    ) -> Result<Option<ChunkCodec>> {
        let storage_properties = &creation_properties.storage;
        let supports_raw_chunks = memory_type.descriptor().is_plain()
            && Connector::from_location(self.location()) == Connector::Native;
        // Unfiltered chunks are left to libhdf5, unless a large datatype makes each libhdf5 call slow.
        let has_large_elements = storage_properties.filters.is_empty()
            && memory_type.descriptor().compute_min_transfer_bytes() > SMALL_TILE_BYTES;
        let pipeline =
            storage_properties.build_pipeline().or(has_large_elements.then_some(FilterPipeline(Vec::new())));
        let (Some(chunk_dims), Some(pipeline), true) =
            (storage_properties.get_chunk_dims(), pipeline, supports_raw_chunks)
        else {
            return Ok(None);
        };
        let fill_value = creation_properties
            .get_effective_fill_value(memory_type)?
            .map_or_else(|| vec![0; memory_type.descriptor().size()], ValueBuffer::into_bytes);
        let dims = self.extent().dims().to_vec();
        Ok(Some(ChunkCodec {
            dims,
            chunk_dims: chunk_dims.to_vec(),
            pipeline,
            filters_partial_chunks: storage_properties.filters_partial_chunks,
            fill_value,
        }))
    }
}

impl StoredReader {
    pub(super) fn new(
        dataset: Dataset,
        creation_properties: CreationProperties,
        memory_type: Rc<MemoryType>,
        mode: ReadMode,
    ) -> Result<Self> {
        if creation_properties.is_external()? {
            for path in creation_properties.list_external_file_paths(&dataset.location().get_file_name()?)? {
                inputs::record_file(&path);
            }
        }
        let storage = &creation_properties.storage;
        let (mut allocation, mut chunk_codec, mut fill_value) = (Allocation::All, None, None);
        if mode != ReadMode::Libhdf5 {
            allocation = dataset.get_allocation(&creation_properties)?;
            chunk_codec = dataset.create_chunk_codec(&creation_properties, &memory_type)?.map(Arc::new);
        } else if needs_chunk_validation(storage) && storage.filters.is_empty() {
            // The stored sizes of unfiltered chunks can be validated only by listing all chunks.
            dataset.get_allocation(&creation_properties)?;
        }
        if allocation != Allocation::All || storage.is_virtual() {
            fill_value = creation_properties.get_effective_fill_value(&memory_type)?;
        }
        let needs_libhdf5 = chunk_codec.is_none() && allocation != Allocation::NONE;
        let reader = Self {
            dataset,
            mode,
            memory_type,
            creation_properties,
            allocation,
            chunk_codec,
            fill_value,
            partial_chunks: RefCell::default(),
            missing_filter_error: None,
            stored_element_size: None,
            conversion: None,
        };
        if needs_libhdf5 { reader.prepare_libhdf5_reads() } else { Ok(reader) }
    }

    fn prepare_libhdf5_reads(mut self) -> Result<Self> {
        self.missing_filter_error = self.creation_properties.ensure_filters_available().err();
        if self.mode == ReadMode::Libhdf5 && self.memory_type.descriptor().is_plain() {
            self.conversion = self.plan_small_float_conversion()?;
        }
        // Variable-length values and references have different sizes in memory and in the file.
        if needs_chunk_validation(&self.creation_properties.storage)
            && !self.creation_properties.storage.filters.is_empty()
            && self.memory_type.descriptor().is_plain()
            && Connector::from_location(self.dataset.location()) == Connector::Native
        {
            self.stored_element_size = Some(self.dataset.get_datatype()?.get_size()?);
        }
        Ok(self)
    }

    /// libhdf5 converts the largest values of a float without infinity, such as FP8 E4M3, to infinity or NaN.
    fn plan_small_float_conversion(&self) -> Result<Option<(Rc<MemoryType>, Conversion)>> {
        let stored_type = MemoryTypeCache::get_from_thread_cache(self.dataset.get_datatype()?.location())?;
        let descriptors = [&stored_type, &self.memory_type].map(|memory_type| memory_type.descriptor());
        let has_small_float = descriptors[0].contains_class(|class| {
            matches!(class, TypeClass::Number(format) if format.is_float() && format.size() == 1 && !format.has_infinity())
        });
        if !has_small_float || descriptors[0] == descriptors[1] {
            return Ok(None);
        }
        let conversion = Conversion::new(descriptors[0], descriptors[1]).ok_or_else(|| {
            Error::unreadable(
                "the FP4, FP6 or FP8 values cannot be converted exactly to the datatype that is read",
            )
        })?;
        Ok(Some((stored_type, conversion)))
    }

    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    pub fn memory_type(&self) -> &Rc<MemoryType> {
        &self.memory_type
    }

    pub fn creation_properties(&self) -> &CreationProperties {
        &self.creation_properties
    }

    pub fn allocation(&self) -> &Allocation {
        &self.allocation
    }

    pub(super) fn has_chunk_codec(&self) -> bool {
        self.chunk_codec.is_some()
    }

    pub(super) fn fill_value(&self) -> Option<&ValueBuffer> {
        self.fill_value.as_ref()
    }

    pub(super) fn fetch_stored_tile(&self, selection: &Selection, tile: &Tile) -> Result<FetchedTile> {
        let Some(codec) = self.chunk_codec.clone() else {
            return Ok(FetchedTile::Values(self.read_with_libhdf5(selection, tile)?.into_bytes()));
        };
        let offsets = selection.list_chunk_offsets(tile, &codec.chunk_dims);
        let chunk_count = offsets.len();
        let (mut chunks, mut partial_chunks) = (Vec::new(), self.partial_chunks.borrow_mut());
        if self.mode == ReadMode::Repeated {
            // The next tile of a reshaped source needs the same chunks.
            let max_bytes = settings::get_buffer_size().unwrap_or(MAX_REUSED_CHUNK_BYTES);
            partial_chunks.min_chunk_count =
                chunk_count.min(max_bytes as usize / codec.compute_chunk_bytes());
        }
        for offset in offsets.into_iter().filter(|offset| self.allocation.has_chunk(offset)) {
            let region = Tile { start: offset, shape: codec.chunk_dims.clone() };
            let selected = selection.project_region(&region);
            let used_count = count_elements(&selected.intersect(tile).shape);
            let total = if self.mode == ReadMode::Repeated {
                region.intersect(&Tile::from_dims(&codec.dims))
            } else {
                selected
            };
            let counts = [used_count, count_elements(&total.shape)];
            chunks.try_push(
                partial_chunks
                    .get_or_read(&codec, region.start, counts, |offset| self.dataset.read_chunk(offset))?,
            )?;
        }
        Ok(FetchedTile::Chunks { is_fully_allocated: chunks.len() == chunk_count, codec, chunks })
    }

    /// Returns a buffer with the value of one unallocated element.
    pub fn get_fill_value(&self) -> Result<ValueBuffer> {
        self.creation_properties
            .get_effective_fill_value(&self.memory_type)?
            .map_or_else(|| ValueBuffer::create_zero_value(&self.memory_type), Ok)
    }

    fn validate_chunks(&self, selection: &Selection, tile: &Tile) -> Result<()> {
        let storage_properties = &self.creation_properties.storage;
        let (Some(element_size), Some(chunk_dims)) =
            (self.stored_element_size, storage_properties.get_chunk_dims())
        else {
            return Ok(());
        };
        let dataset_bounds = Tile::from_dims(self.dataset.extent().dims());
        for start in selection
            .list_chunk_offsets(tile, chunk_dims)
            .into_iter()
            .filter(|start| self.allocation.has_chunk(start))
        {
            let chunk = Tile { start, shape: chunk_dims.to_vec() };
            let is_filtered =
                storage_properties.filters_partial_chunks || chunk.intersect(&dataset_bounds) == chunk;
            let filters = if is_filtered { &storage_properties.filters[..] } else { &[] };
            self.dataset.validate_chunk(
                &chunk.start,
                filters,
                (count_elements(chunk_dims) as usize).saturating_mul(element_size),
            )?;
        }
        Ok(())
    }

    pub(super) fn read_with_libhdf5(&self, selection: &Selection, tile: &Tile) -> Result<ValueBuffer> {
        self.validate_chunks(selection, tile)?;
        self.read_or_fill(selection, tile).map_err(|error| {
            self.missing_filter_error.clone().filter(|_| error.kind().is_recoverable()).unwrap_or(error)
        })
    }

    fn read_or_fill(&self, selection: &Selection, tile: &Tile) -> Result<ValueBuffer> {
        let element_count = count_elements(&tile.shape);
        let descriptor = self.memory_type.descriptor();
        if self.allocation == Allocation::NONE {
            return ValueBuffer::repeat_fill_value(&self.memory_type, self.fill_value(), element_count);
        }
        if let Some((stored_type, conversion)) = &self.conversion {
            let values = conversion
                .convert_values(self.dataset.read(stored_type, selection, tile)?.as_plain_bytes())?;
            return Ok(ValueBuffer::from_plain_bytes(&self.memory_type, values));
        }
        let regions: Vec<_> = match (&self.fill_value, self.creation_properties.storage.get_chunk_dims()) {
            // In a read-only file, libhdf5 cannot fill an unallocated chunk with a variable-length fill
            // value.
            (Some(_), Some(chunk_dims)) if descriptor.owns_memory() => {
                let get_chunk_region = |start: Vec<u64>| {
                    let is_allocated = self.allocation.has_chunk(&start);
                    (
                        selection.project_region(&Tile { start, shape: chunk_dims.to_vec() }).intersect(tile),
                        is_allocated,
                    )
                };
                selection.list_chunk_offsets(tile, chunk_dims).into_iter().map(get_chunk_region).collect()
            }
            _ => return self.dataset.read(&self.memory_type, selection, tile),
        };
        ValueBuffer::read_with(&self.memory_type, element_count, |datatype, buffer| {
            regions.iter().try_for_each(|(region, is_allocated)| {
                // SAFETY: `buffer` is sized for `tile`, the extent of `memory_space`. `fill_value`
                // holds one value.
                self.dataset.transfer_selection(
                    selection,
                    [tile, region],
                    |memory_space, file_space| unsafe {
                        match &self.fill_value {
                            Some(fill_value) if !is_allocated => {
                                check!(H5Dfill(fill_value.as_ptr(), datatype, buffer, datatype, memory_space))
                            }
                            _ => self.dataset.read_into(datatype, memory_space, file_space, buffer),
                        }
                    },
                )
            })
        })
    }
}
