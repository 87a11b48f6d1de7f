//! The source datasets of a virtual dataset: finds and opens them, and validates each mapping against them.
//!
//! libhdf5 returns fill values if it cannot open a source for any reason, and reads out of bounds if a mapping
//! exceeds its source. So it never reads a virtual dataset for us: values come from the handles opened here.

use super::Dataset;
use super::storage::CreationProperties;
use crate::hdf5::file::File;
use crate::hdf5::file::search::{FileOpener, Referrer};
use crate::hdf5::object::location::Handle;
use crate::hdf5::sys;
use crate::host::limits;
use crate::model::command_line::to_c_string;
use crate::model::dataset::mapping::{
    RegionIndex, SourceRead, StoredMapping, StoredSelection, plan_source_reads, transfer_axes,
};
use crate::model::dataspace::overlap::Overlap;
use crate::model::dataspace::segments::Segment;
use crate::model::dataspace::selection::Selection;
use crate::model::dataspace::tiles::Tile;
use crate::model::text::Escaped;
use crate::model::{Error, Result, TryGrow};
use ahash::AHashMap;
use std::cell::Cell;
use std::collections::VecDeque;
use std::path::PathBuf;

/// Virtual datasets that are nested this deeply are treated as a cycle.
const MAX_NESTING_DEPTH: usize = 32;

enum SourceState {
    Unresolved,
    Missing,
    /// `file_path` is `None` for the virtual dataset's own file.
    Found {
        file_path: Option<PathBuf>,
        dims: Vec<u64>,
    },
}

struct Source<R> {
    /// The file name and the dataset path.
    names: [Vec<u8>; 2],
    state: SourceState,
    open_reader: Option<Box<OpenSource<R>>>,
}

thread_local! {
    /// The number of open sources of all virtual datasets, including nested ones.
    static OPEN_SOURCE_COUNT: Cell<usize> = const { Cell::new(0) };
}

/// The reader borrows the handle's identifier, so it is dropped first.
struct OpenSource<R>(R, Handle);

impl<R> Drop for OpenSource<R> {
    fn drop(&mut self) {
        OPEN_SOURCE_COUNT.set(OPEN_SOURCE_COUNT.get() - 1);
    }
}

impl<R> Source<R> {
    fn describe(&self) -> String {
        format!("virtual dataset source \"{}\" in \"{}\"", Escaped(&self.names[1]), Escaped(&self.names[0]))
    }
}

/// A mapping with one source. A `%b` mapping becomes one of these for each block.
struct Mapping {
    source_index: usize,
    virtual_segments: Vec<Segment>,
    source_selection: StoredSelection,
    /// The axis on which the source may still be shorter than the selection.
    growing_axis: Option<usize>,
    /// Set when the selection has been validated against the source.
    source_segments: Option<Vec<Segment>>,
}

/// Creates the reader of a source dataset at a nesting depth.
pub type CreateReader<R> = Box<dyn Fn(Dataset, usize) -> Result<R>>;

/// Each source is opened on first use, with a reader of type `R`. Only the most recent ones stay open.
pub struct VirtualSources<R> {
    dataset: Dataset,
    access_properties: Handle,
    file_opener: FileOpener,
    create_reader: CreateReader<R>,
    depth: usize,
    sources: Vec<Source<R>>,
    source_indexes: AHashMap<[Vec<u8>; 2], usize>,
    open_source_indexes: VecDeque<usize>,
    mappings: Vec<Mapping>,
    /// The mapping index and the segment index of each region of `region_index`.
    segment_indexes: Vec<(usize, usize)>,
    region_index: RegionIndex,
}

impl<R> VirtualSources<R> {
    /// `depth` is the number of virtual datasets through which `dataset` was reached.
    pub fn new(
        dataset: &Dataset,
        creation_properties: &CreationProperties,
        depth: usize,
        create_reader: CreateReader<R>,
    ) -> Result<Self> {
        (depth < MAX_NESTING_DEPTH).ok_or_else(|| {
            Error::unreadable(format_args!(
                "virtual dataset sources are nested deeper than {MAX_NESTING_DEPTH} levels (a cycle?)"
            ))
        })?;
        let mut sources = Self {
            // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
            access_properties: Handle::new(unsafe { check!(H5Dget_access_plist(dataset.location().id())) }?),
            file_opener: FileOpener::new(Referrer::VirtualDataset, dataset.location())?,
            dataset: dataset.clone(),
            create_reader,
            depth,
            sources: Vec::new(),
            source_indexes: AHashMap::new(),
            open_source_indexes: VecDeque::new(),
            mappings: Vec::new(),
            segment_indexes: Vec::new(),
            region_index: RegionIndex::default(),
        };
        let stored_mappings = creation_properties.list_virtual_mappings()?;
        for stored in &stored_mappings {
            stored.validate_selections()?;
            match [&stored.virtual_selection, &stored.source_selection]
                .map(StoredSelection::find_unlimited_axis)
            {
                [None, _] => sources.add_mapping(stored, 0, &stored.virtual_selection, None)?,
                [Some(axis), None] => {
                    sources.add_pattern_mappings(stored, axis, stored_mappings.len() == 1)?
                }
                [Some(axis), Some(source_axis)] => {
                    sources.add_unlimited_mapping(stored, axis, source_axis)?
                }
            }
        }
        let mut regions = Vec::new();
        for (mapping_index, mapping) in sources.mappings.iter().enumerate() {
            for (segment_index, segment) in mapping.virtual_segments.iter().enumerate() {
                sources.segment_indexes.try_push((mapping_index, segment_index))?;
                regions.try_push(segment.selection.compute_bounds())?;
            }
        }
        sources.region_index = RegionIndex::new(&regions);
        Ok(sources)
    }

    /// Returns whether the extent ends at the first missing source (h5dump's `--vds-view-first-missing`), and
    /// the number of missing sources that a `%b` mapping skips (`--vds-gap-size`).
    fn get_view(&self) -> Result<(bool, u64)> {
        let (mut view, mut gap) = (sys::H5D_VDS_LAST_AVAILABLE, 0);
        // SAFETY: the output pointers refer to local integers.
        unsafe {
            check!(H5Pget_virtual_view(self.access_properties.id(), &mut view))?;
            check!(H5Pget_virtual_printf_gap(self.access_properties.id(), &mut gap))?;
        }
        Ok((view == sys::H5D_VDS_FIRST_MISSING, gap))
    }

    fn add_source(&mut self, names: [Vec<u8>; 2]) -> usize {
        *self.source_indexes.entry(names).or_insert_with_key(|names| {
            self.sources.push(Source {
                names: names.clone(),
                state: SourceState::Unresolved,
                open_reader: None,
            });
            self.sources.len() - 1
        })
    }

    fn add_mapping(
        &mut self,
        stored: &StoredMapping,
        block_index: u64,
        virtual_selection: &StoredSelection,
        growing_axis: Option<usize>,
    ) -> Result<()> {
        let mapping = Mapping {
            source_index: self.add_source(stored.expand_names(block_index)),
            virtual_segments: virtual_selection.to_segments(self.dataset.extent().dims())?,
            source_selection: stored.source_selection.clone(),
            growing_axis,
            source_segments: None,
        };
        Ok(self.mappings.try_push(mapping)?)
    }

    /// libhdf5 computes the extent by opening the sources itself. If that failed, the extent is too small.
    fn create_extent_error(&self, source_index: usize) -> Error {
        Error::unreadable(format_args!(
            "{} extends beyond the dimensions {:?}; it has changed, or libhdf5 failed to open it",
            self.sources[source_index].describe(),
            self.dataset.extent().dims()
        ))
    }

    /// Adds a mapping whose selections both grow with the source.
    fn add_unlimited_mapping(
        &mut self,
        stored: &StoredMapping,
        axis: usize,
        source_axis: usize,
    ) -> Result<()> {
        self.add_mapping(stored, 0, &stored.virtual_selection, Some(source_axis))?;
        let mapping_index = self.mappings.len() - 1;
        self.resolve_mapping(mapping_index)?;
        let (ends_at_first_missing, _) = self.get_view()?;
        let Mapping { source_index, virtual_segments, source_segments, .. } =
            &mut self.mappings[mapping_index];
        let (source_index, selection) = (*source_index, &mut virtual_segments[0].selection);
        let length = selection.count_selected_before(axis, self.dataset.extent().dims()[axis]);
        let source_length =
            source_segments.as_ref().map_or(0, |segments| segments[0].selection.dims()[source_axis]);
        selection.truncate_axis(axis, length.min(source_length));
        source_segments
            .iter_mut()
            .for_each(|segments| segments[0].selection.truncate_axis(source_axis, length));
        (source_length <= length || ends_at_first_missing || self.is_source_virtual(source_index)?)
            .ok_or_else(|| self.create_extent_error(source_index))
    }

    /// libhdf5 does not update the extent of a source that is itself virtual, so that source can be longer.
    fn is_source_virtual(&self, source_index: usize) -> Result<bool> {
        let Some(OpenSource(_, handle)) = self.sources[source_index].open_reader.as_deref() else {
            return Ok(false);
        };
        Ok(Dataset::new(**handle)?.get_creation_properties()?.storage.is_virtual())
    }

    /// Adds a mapping for each block of a `%b` mapping, up to the first gap in its sources.
    /// `determines_extent` means that there is no other mapping, so that the extent shows where the gap is.
    fn add_pattern_mappings(
        &mut self,
        stored: &StoredMapping,
        axis: usize,
        determines_extent: bool,
    ) -> Result<()> {
        let (ends_at_first_missing, max_gap) = self.get_view()?;
        let dims = self.dataset.extent().dims().to_vec();
        let mut gap = 0;
        for block_index in 0.. {
            let block = stored.virtual_selection.get_unlimited_block(block_index);
            let is_inside =
                block.to_segments(&dims)?[0].selection.count_selected_before(axis, dims[axis]) > 0;
            if !is_inside && ends_at_first_missing {
                break;
            }
            let source_index = self.add_source(stored.expand_names(block_index));
            if (is_inside && determines_extent) || self.resolve_source(source_index)?.is_some() {
                is_inside.ok_or_else(|| self.create_extent_error(source_index))?;
                self.add_mapping(stored, block_index, &block, Some(0))?;
                gap = 0;
                continue;
            }
            // A pattern normally ends at a missing source, unless it has none at all.
            if block_index == 0 {
                self.add_mapping(stored, 0, &block, Some(0))?;
            }
            gap += 1;
            if gap > max_gap {
                break;
            }
        }
        Ok(())
    }

    fn add_source_context(&self, source_index: usize, error: Error) -> Error {
        // The innermost message of a cycle would otherwise get a prefix from each level.
        if self.depth > 0 || !error.kind().is_recoverable() {
            return error;
        }
        Error::new(error.kind(), format_args!("{}: {}", self.sources[source_index].describe(), error.cause()))
    }

    fn open_source(&mut self, source_index: usize) -> Result<()> {
        // Each virtual dataset can keep two sources open. All of them share the budget for the rest.
        if self.open_source_indexes.len() >= 2
            && OPEN_SOURCE_COUNT.get() >= limits::get_max_open_source_count()
            && let Some(oldest_index) = self.open_source_indexes.pop_front()
        {
            self.sources[oldest_index].open_reader = None;
        }
        let Source { names: [file_name, path], state, open_reader } = &mut self.sources[source_index];
        let file = match state {
            _ if file_name == b"." => Some((None, File::from_object(self.dataset.location())?)),
            SourceState::Found { file_path: Some(file_path), .. } => {
                Some((Some(file_path.clone()), self.file_opener.open_path(file_path)?))
            }
            _ => self.file_opener.find_and_open(file_name)?.map(|(file_path, file)| (Some(file_path), file)),
        };
        let open_dataset =
            |file: &File| file.open_with_access_if_exists(&to_c_string(&path[..]), *self.access_properties);
        let handle = file.as_ref().map_or(Ok(None), |(_, file)| open_dataset(file))?;
        let create_change_error = || Error::unreadable("the source has changed since it was first opened");
        let Some(((file_path, _), handle)) = file.zip(handle) else {
            matches!(state, SourceState::Unresolved).ok_or_else(create_change_error)?;
            *state = SourceState::Missing;
            return Ok(());
        };
        (handle.get_object_type() == sys::H5O_TYPE_DATASET)
            .ok_or_else(|| Error::unreadable("the object is not a dataset"))?;
        let dataset = Dataset::new(*handle)?;
        let extent = dataset.extent();
        let dims = if extent.dims().is_empty() && extent.element_count() == 0 {
            vec![0]
        } else {
            extent.dims().to_vec()
        };
        if matches!(state, SourceState::Found { dims: first_dims, .. } if *first_dims != dims) {
            return Err(create_change_error());
        }
        *open_reader = Some(Box::new(OpenSource((self.create_reader)(dataset, self.depth + 1)?, handle)));
        OPEN_SOURCE_COUNT.set(OPEN_SOURCE_COUNT.get() + 1);
        *state = SourceState::Found { file_path, dims };
        self.open_source_indexes.push_back(source_index);
        Ok(())
    }

    /// Returns the dimensions of a source, or `None` if it does not exist.
    fn resolve_source(&mut self, source_index: usize) -> Result<Option<Vec<u64>>> {
        if let SourceState::Unresolved = self.sources[source_index].state {
            self.open_source(source_index).map_err(|error| self.add_source_context(source_index, error))?;
        }
        Ok(match &self.sources[source_index].state {
            SourceState::Found { dims, .. } => Some(dims.clone()),
            _ => None,
        })
    }

    /// Validates a mapping against its source, and returns whether the source exists.
    fn resolve_mapping(&mut self, mapping_index: usize) -> Result<bool> {
        let Mapping { source_index, ref source_segments, .. } = self.mappings[mapping_index];
        if source_segments.is_none() {
            let Some(dims) = self.resolve_source(source_index)? else { return Ok(false) };
            let Mapping { source_selection, virtual_segments, growing_axis, .. } =
                &self.mappings[mapping_index];
            let segments = source_selection.to_source_segments(&dims, virtual_segments, *growing_axis);
            let segments = segments.map_err(|error| self.add_source_context(source_index, error))?;
            self.mappings[mapping_index].source_segments = Some(segments);
        }
        Ok(true)
    }

    /// Calls `use_reader` with a mapping and the reader of its source. Returns `None` if the source is missing.
    fn with_reader<T>(
        &mut self,
        mapping_index: usize,
        use_reader: impl FnOnce(&R, &[Segment], &[Segment]) -> Result<T>,
    ) -> Result<Option<T>> {
        if !self.resolve_mapping(mapping_index)? {
            return Ok(None);
        }
        let source_index = self.mappings[mapping_index].source_index;
        let open_result = if self.sources[source_index].open_reader.is_none() {
            self.open_source(source_index)
        } else {
            Ok(())
        };
        let result = open_result.and_then(|()| {
            let Mapping { virtual_segments, source_segments, .. } = &self.mappings[mapping_index];
            let OpenSource(reader, _) =
                self.sources[source_index].open_reader.as_deref().expect("the source is open");
            use_reader(reader, virtual_segments, source_segments.as_deref().expect("the mapping is resolved"))
        });
        result.map(Some).map_err(|error| self.add_source_context(source_index, error))
    }

    pub fn source_count(&self) -> usize {
        self.sources.len()
    }

    /// Validates every mapping, and calls `check_reader` for each source that exists. Returns regions that
    /// contain all elements with such a source.
    pub fn resolve_all(&mut self, mut check_reader: impl FnMut(&R) -> Result<()>) -> Result<Vec<Tile>> {
        let mut order = Vec::from_iter(0..self.mappings.len());
        order.sort_by_key(|&mapping_index| self.mappings[mapping_index].source_index);
        let (mut regions, mut checked_index) = (Vec::new(), None);
        let extent = Tile::from_dims(self.dataset.extent().dims());
        for mapping_index in order {
            let source_index = Some(self.mappings[mapping_index].source_index);
            self.with_reader(mapping_index, |reader, virtual_segments, _| {
                let bounds = virtual_segments.iter().map(|segment| segment.selection.compute_bounds());
                regions.extend(bounds.map(|bounds| extent.intersect(&bounds)));
                if std::mem::replace(&mut checked_index, source_index) == source_index {
                    Ok(())
                } else {
                    check_reader(reader)
                }
            })?;
        }
        Ok(regions)
    }

    /// Returns the index of each source that was looked for and does not exist.
    pub fn list_missing_indexes(&self) -> impl Iterator<Item = usize> {
        (0..self.sources.len()).filter(|&index| matches!(self.sources[index].state, SourceState::Missing))
    }

    /// Returns a message that names the first source that was needed and does not exist.
    pub fn describe_missing_source(&self) -> Option<String> {
        let mut sources = self.mappings.iter().map(|mapping| &self.sources[mapping.source_index]);
        let source = sources.find(|source| matches!(source.state, SourceState::Missing))?;
        Some(format!("{} is missing", source.describe()))
    }

    /// Returns the shape, in the virtual dataset, of a chunk of the first source that has elements of `tile`.
    /// `get_chunk_dims` returns the chunk dimensions of a source.
    pub fn find_chunk_dims(
        &mut self,
        tile: &Tile,
        get_chunk_dims: impl Fn(&R) -> Option<Vec<u64>>,
    ) -> Result<Option<Vec<u64>>> {
        let Some(&region_index) = self.region_index.list_candidates(tile).first() else { return Ok(None) };
        let chunk_dims = self.with_reader(
            self.segment_indexes[region_index].0,
            |reader, virtual_segments, source_segments| {
                let ([virtual_segment], [source_segment], Some(chunk_dims)) =
                    (virtual_segments, source_segments, get_chunk_dims(reader))
                else {
                    return Ok(None);
                };
                let [virtual_selection, source_selection] =
                    [&virtual_segment.selection, &source_segment.selection];
                let span = source_selection.estimate_chunk_span(&chunk_dims);
                let shape =
                    transfer_axes(&span, source_selection.dims(), virtual_selection.dims(), 1).map(|span| {
                        let shape = span
                            .iter()
                            .zip(virtual_selection.dims())
                            .map(|(length, dim)| *length.min(dim).max(&1));
                        virtual_selection.compute_tile_bounds(&Tile::from_dims(&Vec::from_iter(shape))).shape
                    });
                Ok(shape)
            },
        );
        Ok(chunk_dims?.flatten())
    }

    /// Calls `read` for each read of a source that `tile` of `selection` needs, with the read's precedence where
    /// mappings overlap. The reads are in that order, unless `groups_by_source`, which opens each source once.
    /// `max_read_length` limits a read that has unneeded elements.
    pub fn for_each_read(
        &mut self,
        selection: &Selection,
        tile: &Tile,
        max_read_length: u64,
        groups_by_source: bool,
        mut read: impl FnMut(&R, SourceRead, usize) -> Result<()>,
    ) -> Result<()> {
        let mut region_indexes = self.region_index.list_candidates(&selection.compute_tile_bounds(tile));
        if groups_by_source {
            region_indexes.sort_by_key(|&index| self.mappings[self.segment_indexes[index].0].source_index);
        }
        for region_index in region_indexes {
            let (mapping_index, segment_index) = self.segment_indexes[region_index];
            let virtual_selection = &self.mappings[mapping_index].virtual_segments[segment_index].selection;
            let Some(overlap) = Overlap::new(selection, tile, virtual_selection) else { continue };
            self.with_reader(mapping_index, |reader, virtual_segments, source_segments| {
                plan_source_reads(overlap, &virtual_segments[segment_index], source_segments, max_read_length)
                    .into_iter()
                    .try_for_each(|source_read| read(reader, source_read, region_index))
            })?;
        }
        Ok(())
    }
}
