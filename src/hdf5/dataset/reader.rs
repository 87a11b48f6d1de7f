//! Reads a dataset's values one tile at a time. A virtual dataset's tile is assembled from its sources.

use super::Dataset;
use super::sources::VirtualSources;
use super::storage::CreationProperties;
use super::stored_reader::{ReadMode, StoredReader};
use crate::hdf5::datatype::memory_type::{MemoryType, MemoryTypeCache};
use crate::hdf5::datatype::values::ValueBuffer;
use crate::hdf5::sys;
use crate::host::threads::Threads;
use crate::model::dataset::allocation::Allocation;
use crate::model::dataset::fetched::{FetchedPiece, FetchedTile};
use crate::model::dataset::mapping::{Scatter, SourceRead};
use crate::model::dataspace::selection::Selection;
use crate::model::dataspace::tiles::{SMALL_TILE_BYTES, Tile, count_elements};
use crate::model::datatype::descriptor::{ReferenceKind, TypeClass};
use crate::model::traverse::objects::{FileNumber, Token};
use crate::model::{Error, Result};
use std::cell::RefCell;
use std::ffi::OsString;
use std::ops::Deref;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::rc::Rc;

/// With this many bytes for each source, opening all sources first costs little. It shows which regions have
/// only fill values.
const MIN_BYTES_PER_RESOLVED_SOURCE: u64 = 4 << 20;

pub struct DatasetReader {
    stored: StoredReader,
    sources: Option<RefCell<VirtualSources<Self>>>,
    /// For a virtual dataset, the shape that a chunk of a source has in it.
    virtual_chunk_dims: Option<Vec<u64>>,
    /// A message that names a missing source of a nested virtual dataset.
    nested_missing_source: RefCell<Option<String>>,
}

impl Deref for DatasetReader {
    type Target = StoredReader;
    fn deref(&self) -> &StoredReader {
        &self.stored
    }
}

/// A direct or indirect source of a virtual dataset.
pub enum ValueSource {
    /// The index of a source that does not exist.
    Missing(usize),
    /// A dataset in the virtual dataset's own file.
    OwnFile,
    /// The file and the token of a dataset, or an external storage file without a token.
    OtherFile(PathBuf, Option<Token>),
}

impl DatasetReader {
    /// If `memory_type` has no pointers or references, it must be the dataset's stored datatype, unless `mode`
    /// is [`ReadMode::Libhdf5`].
    pub fn new(
        dataset: &Dataset,
        creation_properties: CreationProperties,
        memory_type: Rc<MemoryType>,
        mode: ReadMode,
    ) -> Result<Self> {
        let mut reader = Self::with_depth(dataset, creation_properties, memory_type, mode, 0)?;
        let Some(source_count) =
            reader.sources.as_ref().map(|sources| sources.borrow().source_count() as u64)
        else {
            return Ok(reader);
        };
        let total_bytes = dataset.extent().element_count().saturating_mul(reader.get_element_size() as u64);
        if mode == ReadMode::Allocated && total_bytes / source_count.max(1) >= MIN_BYTES_PER_RESOLVED_SOURCE {
            let regions = reader.check_sources()?;
            if reader.describe_missing_source().is_some() {
                reader.stored.allocation = Allocation::Regions(regions);
            }
        }
        Ok(reader)
    }

    fn with_depth(
        dataset: &Dataset,
        creation_properties: CreationProperties,
        memory_type: Rc<MemoryType>,
        mode: ReadMode,
        depth: usize,
    ) -> Result<Self> {
        let (mut sources, mut virtual_chunk_dims) = (None, None);
        if creation_properties.storage.is_virtual() {
            // As in libhdf5, a source's values are converted directly to the memory type.
            let memory_type = memory_type.clone();
            let create_reader = move |source: Dataset, depth| {
                let stored_type = MemoryTypeCache::get_from_thread_cache(source.get_datatype()?.location())?;
                let is_stored_type = stored_type.descriptor() == memory_type.descriptor();
                let mode = if is_stored_type { ReadMode::Repeated } else { ReadMode::Libhdf5 };
                Self::with_depth(&source, source.get_creation_properties()?, memory_type.clone(), mode, depth)
            };
            let sources = sources.insert(VirtualSources::new(
                dataset,
                &creation_properties,
                depth,
                Box::new(create_reader),
            )?);
            let extent = Tile::from_dims(dataset.extent().dims());
            virtual_chunk_dims =
                sources.find_chunk_dims(&extent, |source| source.get_chunk_dims().map(<[_]>::to_vec))?;
        }
        Ok(Self {
            stored: StoredReader::new(dataset.clone(), creation_properties, memory_type, mode)?,
            sources: sources.map(RefCell::new),
            virtual_chunk_dims,
            nested_missing_source: RefCell::default(),
        })
    }

    fn get_element_size(&self) -> usize {
        self.memory_type().descriptor().size()
    }

    /// Returns the shape of the regions that are decoded as a unit, if there are any.
    pub fn get_chunk_dims(&self) -> Option<&[u64]> {
        self.virtual_chunk_dims.as_deref().or(self.creation_properties().storage.get_chunk_dims())
    }

    /// Whether [`fetch_tile`](Self::fetch_tile) may return raw chunks that still need decoding.
    pub fn has_chunks_to_decode(&self) -> bool {
        self.stored.has_chunk_codec() || self.sources.is_some()
    }

    fn record_nested_missing_source(&self, source: &Self) {
        let mut message = self.nested_missing_source.borrow_mut();
        *message = message.take().or_else(|| source.describe_missing_source());
    }

    /// Opens every source of a virtual dataset, recursively, and fails if one exists but is unreadable. Returns
    /// regions that contain all elements that have a source.
    pub fn check_sources(&self) -> Result<Vec<Tile>> {
        let Some(sources) = &self.sources else { return Ok(Vec::new()) };
        sources.borrow_mut().resolve_all(|source| {
            source.creation_properties().ensure_filters_available()?;
            source.check_sources().map(|_| self.record_nested_missing_source(source))
        })
    }

    /// Opens every source of a virtual dataset, recursively, and lists them.
    pub fn list_value_sources(&self) -> Result<Vec<ValueSource>> {
        let mut list = Vec::new();
        self.append_value_sources(self.get_file_number()?, &mut list).map(|()| list)
    }

    fn append_value_sources(&self, file_number: FileNumber, list: &mut Vec<ValueSource>) -> Result<()> {
        let Some(sources) = &self.sources else { return Ok(()) };
        sources.borrow_mut().resolve_all(|source| {
            let location = source.dataset().location();
            let (info, file_name) = (location.get_info(sys::H5O_INFO_BASIC)?, location.get_file_name()?);
            if info.fileno == file_number {
                list.push(ValueSource::OwnFile);
            } else {
                let external_paths = source.creation_properties().list_external_file_paths(&file_name)?;
                list.push(ValueSource::OtherFile(
                    OsString::from_vec(file_name).into(),
                    Some(info.token.__data),
                ));
                list.extend(external_paths.into_iter().map(|path| ValueSource::OtherFile(path, None)));
            }
            source.append_value_sources(file_number, list).map(|()| self.record_nested_missing_source(source))
        })?;
        list.extend(sources.borrow().list_missing_indexes().map(ValueSource::Missing));
        Ok(())
    }

    fn get_file_number(&self) -> Result<FileNumber> {
        self.dataset().location().get_info(sys::H5O_INFO_BASIC).map(|info| info.fileno)
    }

    /// An old-style reference is an address, which the caller would look up in the virtual dataset's file.
    fn check_references(&self, source: &Self) -> Result<()> {
        let has_addresses = self.memory_type().descriptor().contains_class(|class| {
            matches!(class, TypeClass::Reference(ReferenceKind::Object | ReferenceKind::Region))
        });
        (!has_addresses || source.get_file_number()? == self.get_file_number()?).ok_or_else(|| {
            Error::unreadable(
                "the values are references into the source's own file; run the tool on that file",
            )
        })
    }

    /// Returns a message that names a missing source, among those that were needed so far.
    pub fn describe_missing_source(&self) -> Option<String> {
        self.sources
            .as_ref()?
            .borrow()
            .describe_missing_source()
            .or(self.nested_missing_source.borrow().clone())
    }

    fn for_each_source_read(
        &self,
        sources: &RefCell<VirtualSources<Self>>,
        selection: &Selection,
        tile: &Tile,
        groups_by_source: bool,
        mut read: impl FnMut(&Self, SourceRead, usize) -> Result<()>,
    ) -> Result<()> {
        let max_read_length =
            count_elements(&tile.shape).max(SMALL_TILE_BYTES / self.get_element_size() as u64);
        sources.borrow_mut().for_each_read(
            selection,
            tile,
            max_read_length,
            groups_by_source,
            |source, source_read, precedence| {
                read(source, source_read, precedence).map(|()| self.record_nested_missing_source(source))
            },
        )
    }

    /// Reads the file data for `tile`, whose values must have no pointers or references.
    /// The result can be decoded on any thread.
    pub fn fetch_tile(&self, selection: &Selection, tile: &Tile) -> Result<FetchedTile> {
        let Some(sources) = &self.sources else { return self.stored.fetch_stored_tile(selection, tile) };
        let mut pieces = Vec::new();
        self.for_each_source_read(
            sources,
            selection,
            tile,
            true,
            |source, SourceRead { selection, tile, scatter }, precedence| {
                let fetched = source.fetch_tile(selection, &tile)?;
                let piece = match scatter {
                    Scatter::Overlap(_) => {
                        FetchedPiece { selection: selection.clone(), tile, fetched, scatter }
                    }
                    // Such a read can have mostly unneeded elements, which must not accumulate.
                    Scatter::Runs(_) => {
                        let values = fetched.into_values(selection, &tile, &Threads::NONE)?;
                        FetchedPiece::from_sparse_values(&values, self.get_element_size(), &scatter)
                    }
                };
                pieces.push((precedence, piece));
                Ok(())
            },
        )?;
        pieces.sort_by_key(|&(precedence, _)| precedence);
        let pieces = Vec::from_iter(pieces.into_iter().map(|(_, piece)| piece));
        let fill_value =
            self.fill_value().map_or(vec![0; self.get_element_size()], |fill| fill.as_plain_bytes().to_vec());
        Ok(FetchedTile::Pieces { fill_value, pieces })
    }

    pub fn read_tile(&self, selection: &Selection, tile: &Tile, threads: Threads) -> Result<ValueBuffer> {
        if self.memory_type().descriptor().is_plain() {
            let bytes = self.fetch_tile(selection, tile)?.into_values(selection, tile, &threads)?;
            return Ok(ValueBuffer::from_plain_bytes(self.memory_type(), bytes));
        }
        let Some(sources) = &self.sources else { return self.stored.read_with_libhdf5(selection, tile) };
        let mut values = ValueBuffer::repeat_fill_value(
            self.memory_type(),
            self.fill_value(),
            count_elements(&tile.shape),
        )?;
        self.for_each_source_read(
            sources,
            selection,
            tile,
            false,
            |source, SourceRead { selection, tile, scatter }, _| {
                self.check_references(source)?;
                let mut source_values = source.read_tile(selection, &tile, threads)?;
                scatter.for_each_run(|source_index, index, length| {
                    values.swap_values(index, &mut source_values, source_index, length)
                });
                Ok(())
            },
        )?;
        Ok(values)
    }
}
