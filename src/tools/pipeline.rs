//! The pipeline through which h5diff, h5repack, h5dump and h5ls read the values of datasets.
//!
//! ```text
//! choose a tile shape → fetch stored chunks → decode → transform → consume
//!     calling thread      calling thread      thread pool ·········  calling thread, in order
//! ```
//!
//! Only the calling thread uses libhdf5. h5diff has two sources, which are read in lockstep, one tile at a
//! time.

use super::state::ThreadState;
use crate::hdf5::dataset::reader::DatasetReader;
use crate::hdf5::datatype::values::ValueBuffer;
use crate::host::threads::Threads;
use crate::host::{allocator, limits, settings};
use crate::model::dataset::chunks::ParallelMap;
use crate::model::dataset::fetched::FetchedTile;
use crate::model::dataspace::pieces::PieceCursor;
use crate::model::dataspace::selection::Selection;
use crate::model::dataspace::tiles::{self, SMALL_TILE_BYTES, Tile, count_elements};
use crate::model::datatype::descriptor::ValueSlice;
use crate::model::{Error, Result};
use crate::upstream::tools_library;
use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Without `H5TOOLS_BUFSIZE`, threads use at most this much for each source, unless a single tile needs more.
const MAX_BYTES_IN_PROGRESS: u64 = 256 << 20;
/// The intended size of the variable-length data in a buffer.
const HEAP_BYTES_PER_READ: u64 = 4 << 20;

/// The selected elements of one dataset.
pub struct Source<'a> {
    pub reader: &'a DatasetReader,
    pub selection: Selection,
}

impl<'a> Source<'a> {
    pub fn select_all(reader: &'a DatasetReader) -> Self {
        Self { reader, selection: Selection::from_dims(reader.dataset().extent().dims()) }
    }

    /// Returns the shape that a tile should be a multiple of, in the coordinates of the selection.
    fn get_preferred_tile_shape(&self) -> Option<Vec<u64>> {
        if let Some(chunk_dims) = self.reader.get_chunk_dims() {
            return Some(self.selection.estimate_chunk_span(chunk_dims));
        }
        let descriptor = self.reader.memory_type().descriptor();
        let min_bytes = descriptor.compute_min_transfer_bytes().min(tools_library::get_buffer_sizes().0);
        (min_bytes > SMALL_TILE_BYTES)
            .then(|| tiles::choose_slab_shape(self.selection.dims(), min_bytes / descriptor.size() as u64))
    }
}

/// The tiles to read. No tile is larger than `shape`.
pub struct Tiles<'a> {
    shape: Vec<u64>,
    element_count: u64,
    iterator: Box<dyn Iterator<Item = Tile> + 'a>,
    /// A tile of variable-length data is split only into multiples of this shape.
    pub min_shape: Option<Vec<u64>>,
}

impl<'a> Tiles<'a> {
    /// Wraps `iterator`, whose tiles must cover all elements of `dims`.
    pub fn from_covering_tiles(
        dims: &[u64],
        shape: &[u64],
        iterator: impl Iterator<Item = Tile> + 'a,
    ) -> Self {
        Self {
            shape: shape.to_vec(),
            element_count: count_elements(dims),
            iterator: Box::new(iterator),
            min_shape: None,
        }
    }

    /// Uses `tile_list` if it is given, and otherwise partitions `dims` into tiles of `shape`.
    pub fn new(dims: &[u64], shape: &[u64], tile_list: Option<Vec<Tile>>) -> Self {
        let Some(tile_list) = tile_list else {
            return Self::from_covering_tiles(dims, shape, Tile::from_dims(dims).split_into_tiles(shape));
        };
        let element_count =
            tile_list.iter().map(|tile| count_elements(&tile.shape)).fold(0, u64::saturating_add);
        Self {
            shape: shape.to_vec(),
            element_count,
            iterator: Box::new(tile_list.into_iter()),
            min_shape: None,
        }
    }
}

/// The decoded values of one tile of each source. Sources with the same stored bytes share one buffer.
pub type TileBuffers<const N: usize> = [Arc<Vec<u8>>; N];

/// Reads `N` sources whose selections have the same dimensions.
pub struct Pipeline<'a, const N: usize> {
    state: &'a ThreadState,
    pub sources: [Source<'a>; N],
    /// The largest in-memory element size among the sources, in bytes.
    pub element_size: u64,
    /// The object path that the progress line shows.
    path: &'a [u8],
    /// Adds context to an error, given the index of the source that failed.
    pub add_context: &'a dyn Fn(usize, Error) -> Error,
    /// The cumulative time spent reading through libhdf5.
    pub read_time: Cell<Duration>,
}

impl<'a, const N: usize> Pipeline<'a, N> {
    pub fn new(state: &'a ThreadState, sources: [Source<'a>; N], path: &'a [u8]) -> Self {
        let element_sizes =
            sources.iter().map(|source| source.reader.memory_type().descriptor().size() as u64);
        let element_size = element_sizes.max().expect("a pipeline has at least one source");
        Self {
            state,
            sources,
            element_size,
            path,
            add_context: &|_, error| error,
            read_time: Cell::default(),
        }
    }

    pub fn dims(&self) -> &[u64] {
        self.sources[0].selection.dims()
    }

    /// Returns whether the values contain no pointers, which [`transform_tiles`](Self::transform_tiles)
    /// requires.
    pub fn is_pointer_free(&self) -> bool {
        self.sources[0].reader.memory_type().descriptor().is_plain()
    }

    fn has_chunks_to_decode(&self) -> bool {
        self.sources.iter().any(|source| source.reader.has_chunks_to_decode())
    }

    /// Returns the decoded size of each source's chunks, or 0 if they need no decoding.
    fn list_chunk_sizes(&self) -> [u64; N] {
        self.sources.each_ref().map(|Source { reader, .. }| {
            let is_filtered =
                reader.has_chunks_to_decode() || !reader.creation_properties().storage.filters.is_empty();
            reader
                .get_chunk_dims()
                .filter(|_| is_filtered)
                .map_or(0, count_elements)
                .saturating_mul(self.element_size)
        })
    }

    /// Returns the number of bytes that are fetched for each selected element. For a sparse selection, that is
    /// more than the element size.
    fn compute_fetched_element_size(&self) -> u64 {
        let sizes = self.sources.iter().zip(self.list_chunk_sizes()).filter_map(|(source, chunk_bytes)| {
            let span = source.selection.estimate_chunk_span(source.reader.get_chunk_dims()?);
            let selected_shape = Tile::from_dims(&span).intersect(&Tile::from_dims(self.dims())).shape;
            Some(chunk_bytes / count_elements(&selected_shape).max(1))
        });
        sizes.fold(self.element_size, u64::max)
    }

    /// A whole chunk is in memory while it is decoded, so a smaller tile would only decode it more often.
    fn compute_tile_limit(&self, requested_bytes: u64) -> u64 {
        self.list_chunk_sizes()
            .into_iter()
            .fold(self.state.compute_buffer_limit(N as u64, requested_bytes), u64::max)
    }

    /// Returns the number of tiles of `shape` that can be in progress at once, and the threads that decode the chunks
    /// of one tile.
    fn budget_memory(&self, shape: &[u64], threads: Threads) -> (u64, Threads) {
        let (tile_bytes, thread_count) =
            (count_elements(shape).saturating_mul(self.element_size), threads.count() as u64);
        let max_chunk_bytes = self.list_chunk_sizes().into_iter().max().unwrap_or(0);
        // A tile that is one chunk is that chunk's buffer.
        let decoding_bytes = if max_chunk_bytes == tile_bytes { 0 } else { max_chunk_bytes };
        let job_bytes = tile_bytes.saturating_add(decoding_bytes).max(1);
        let limit = settings::get_buffer_size().unwrap_or_else(|| {
            limits::compute_buffer_limit(N as u64, job_bytes.saturating_mul(2 * thread_count))
                .min(MAX_BYTES_IN_PROGRESS)
        });
        let can_decode_in_parallel = decoding_bytes.saturating_mul(thread_count) <= limit.max(tile_bytes);
        (limit / job_bytes, if can_decode_in_parallel { threads } else { Threads::NONE })
    }

    /// Returns a tile shape that is aligned to the chunks of each source and, for a single source, to
    /// `output_chunk_dims`.
    pub fn choose_tile_shape(&self, output_chunk_dims: Option<&[u64]>) -> Vec<u64> {
        let preferred_shapes = self.sources.each_ref().map(Source::get_preferred_tile_shape);
        let first_shape = if N == 1 { output_chunk_dims } else { preferred_shapes[0].as_deref() };
        tiles::choose_tile_shape(
            self.dims(),
            [first_shape, preferred_shapes[N - 1].as_deref()],
            self.element_size,
            |requested_bytes| self.compute_tile_limit(requested_bytes),
        )
    }

    /// Returns a tile shape of at least `min_bytes` whose tiles yield the elements in row-major order.
    pub fn choose_row_major_shape(&self, min_bytes: u64) -> Vec<u64> {
        let preferred_shapes = self.sources.each_ref().map(Source::get_preferred_tile_shape);
        let preferred_shapes = [&preferred_shapes[0], &preferred_shapes[N - 1]].map(Option::as_deref);
        let min_shape =
            tiles::choose_slab_shape(self.dims(), min_bytes / self.compute_fetched_element_size());
        tiles::choose_window_shape(
            self.dims(),
            &min_shape,
            preferred_shapes,
            self.element_size,
            |requested_bytes| self.compute_tile_limit(requested_bytes),
        )
    }

    /// Returns regions that cover every element that has allocated storage in any source. `None` means that
    /// the whole selection must be read.
    pub fn list_allocated_regions(&self) -> Option<impl Iterator<Item = Tile>> {
        let regions = self.sources.iter().map(|source| {
            Some(
                source
                    .reader
                    .allocation()
                    .iter_regions()?
                    .map(|region| source.selection.project_region(&region)),
            )
        });
        Some(regions.collect::<Option<Vec<_>>>()?.into_iter().flatten())
    }

    /// Calls `read` for each source and adds the elapsed time to `read_time`. An error gets the context of
    /// its source.
    pub fn read_each_source<T>(&self, mut read: impl FnMut(&Source) -> Result<T>) -> Result<[T; N]> {
        let start_time = Instant::now();
        let results = self
            .sources
            .iter()
            .enumerate()
            .map(|(index, source)| read(source).map_err(|error| (self.add_context)(index, error)));
        let results = results.collect::<Result<Vec<_>>>()?;
        self.read_time.update(|time| time + start_time.elapsed());
        Ok(results.try_into().ok().expect("each source has a result"))
    }

    /// Returns a function that advances the progress line by one tile.
    fn track_progress(&self, tiles: &Tiles) -> impl FnMut() + use<'a, N> {
        let (state, path) = (self.state, self.path);
        let tile_count = tiles.element_count.div_ceil(count_elements(&tiles.shape));
        if self.sources[0].reader.creation_properties().storage.is_virtual() {
            state.update_phase(|phase| {
                phase.add_external_bytes(tiles.element_count.saturating_mul(self.element_size))
            });
        }
        let mut completed_count = 0;
        move || {
            completed_count = tile_count.min(completed_count + 1);
            state.update_object_progress(path, completed_count, tile_count);
        }
    }

    fn select_threads(&self, tiles: &Tiles, is_cpu_bound: bool) -> Threads {
        let total_bytes = tiles.element_count.saturating_mul(self.element_size * N as u64);
        if total_bytes > SMALL_TILE_BYTES {
            allocator::retain_freed_memory();
        }
        if is_cpu_bound { Threads::select_for_byte_count(total_bytes) } else { Threads::NONE }
    }

    /// Passes the values of each tile to `consume` on the calling thread, until `consume` returns false.
    /// Supports every datatype.
    pub fn read_tiles(
        &self,
        tiles: Tiles,
        mut consume: impl FnMut(&Tile, [ValueBuffer; N]) -> Result<bool>,
    ) -> Result<()> {
        let (_, threads) =
            self.budget_memory(&tiles.shape, self.select_threads(&tiles, self.has_chunks_to_decode()));
        let mut advance_progress = self.track_progress(&tiles);
        // The size of variable-length data is known only after a read, so the reads start small and then adapt.
        let has_heap_data = self.sources[0].reader.memory_type().descriptor().owns_memory();
        let (mut max_length, min_shape) = match tiles.min_shape {
            _ if !has_heap_data => (u64::MAX, tiles.shape.clone()),
            min_shape => (16, min_shape.unwrap_or_else(|| vec![1; tiles.shape.len()])),
        };
        for tile in tiles.iterator {
            let mut cursor = PieceCursor::new(&tile, &min_shape);
            while let Some(piece) = cursor.take_piece(max_length) {
                let mut values = self
                    .read_each_source(|source| source.reader.read_tile(&source.selection, &piece, threads))?;
                if has_heap_data {
                    let heap_bytes =
                        values.each_mut().map(|values| values.as_slice().count_heap_bytes() as u64);
                    let bytes_per_element = heap_bytes.iter().sum::<u64>() / count_elements(&piece.shape) + 1;
                    max_length = (HEAP_BYTES_PER_READ / bytes_per_element).clamp(1, 16 * max_length);
                    self.state.update_phase(|phase| phase.add_completed_bytes(heap_bytes[0]));
                }
                if !consume(&piece, values)? {
                    return Ok(());
                }
            }
            advance_progress();
        }
        Ok(())
    }

    /// Decodes each tile and calls `transform` on the thread pool. The values must contain no pointers.
    ///
    /// `consume` receives the results in order, until it returns false. If `is_transform_expensive` is false,
    /// the pool is used only when there are chunks to decode.
    pub fn transform_tiles<R: Send>(
        &self,
        tiles: Tiles,
        is_transform_expensive: bool,
        transform: impl Fn(Tile, TileBuffers<N>, Threads) -> Result<R> + Sync,
        mut consume: impl FnMut(R) -> Result<bool>,
    ) -> Result<()> {
        let threads = self.select_threads(&tiles, is_transform_expensive || self.has_chunks_to_decode());
        let (max_job_count, chunk_threads) = self.budget_memory(&tiles.shape, threads);
        let source_threads = if self.has_chunks_to_decode() { threads } else { Threads::NONE };
        let selections = self.sources.each_ref().map(|source| &source.selection);
        let [first, last] = [&self.sources[0], &self.sources[N - 1]];
        let may_share_buffer = first.selection == last.selection
            && first.reader.memory_type().descriptor() == last.reader.memory_type().descriptor();

        // `add_context` must run on the calling thread, so a decoding error is returned with its source
        // index.
        let decode_and_transform = |(tile, fetched): (Tile, [FetchedTile; N])| {
            // Identical stored chunks are still decoded once, to detect corruption.
            let is_buffer_shared = may_share_buffer
                && fetched[1..].iter().all(|other| other.has_same_stored_chunks(&fetched[0]));
            let distinct_tiles =
                fetched.into_iter().take(if is_buffer_shared { 1 } else { N }).enumerate().collect();
            let decoded = source_threads.map(distinct_tiles, |(index, fetched): (usize, FetchedTile)| {
                Ok(fetched
                    .into_values(selections[index], &tile, &chunk_threads)
                    .map(Arc::new)
                    .map_err(|error| (index, error)))
            })?;
            match decoded.into_iter().collect::<Result<Vec<_>, _>>() {
                Ok(decoded) => {
                    let buffers = std::array::from_fn(|index| decoded[index % decoded.len()].clone());
                    drop(decoded);
                    transform(tile, buffers, threads).map(Ok)
                }
                Err(indexed_error) => Ok(Err(indexed_error)),
            }
        };
        let mut advance_progress = self.track_progress(&tiles);
        let fetched_tiles = tiles.iterator.map(|tile| {
            self.read_each_source(|source| source.reader.fetch_tile(&source.selection, &tile))
                .map(|fetched| (tile, fetched))
        });
        threads.map_in_order(max_job_count, fetched_tiles, decode_and_transform, |result| {
            advance_progress();
            consume(result.map_err(|(index, error)| (self.add_context)(index, error))?)
        })
    }
}
