//! Tiles as they were read from the file, and their decoding, which can run on any thread.

use super::chunks::{ChunkCodec, ParallelMap, repeat_value};
use super::mapping::Scatter;
use crate::model::Result;
use crate::model::dataspace::selection::Selection;
use crate::model::dataspace::tiles::{Tile, count_elements};
use crate::model::filter::codec::StoredChunk;
use ahash::AHashMap;
use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// A stored chunk. Several tiles can share it, and then the first of them decodes it.
#[derive(Debug)]
pub struct FetchedChunk {
    offset: Vec<u64>,
    stored: StoredChunk,
    decoded: OnceLock<Result<Vec<u8>>>,
}

impl FetchedChunk {
    pub fn new(offset: Vec<u64>, stored: StoredChunk) -> Arc<Self> {
        Arc::new(Self { offset, stored, decoded: OnceLock::new() })
    }

    /// Calls `consume` with the chunk's offset and its decoded values.
    fn decode<T>(
        self: Arc<Self>,
        codec: &ChunkCodec,
        consume: impl FnOnce(&[u64], Cow<[u8]>) -> T,
    ) -> Result<T> {
        match Arc::try_unwrap(self) {
            Ok(Self { offset, stored, decoded }) => {
                let values = decoded.into_inner().unwrap_or_else(|| codec.decode_chunk(&offset, stored))?;
                Ok(consume(&offset, values.into()))
            }
            Err(shared) => {
                let values =
                    shared.decoded.get_or_init(|| codec.decode_chunk(&shared.offset, shared.stored.clone()));
                Ok(consume(&shared.offset, values.as_deref().map_err(Clone::clone)?.into()))
            }
        }
    }
}

/// The chunks that earlier tiles have used only in part.
#[derive(Default)]
pub struct PartialChunkCache {
    /// Each chunk, by its offset, and the number of its elements that are still to be used.
    chunks: AHashMap<Vec<u64>, (Arc<FetchedChunk>, u64)>,
    insertion_order: VecDeque<Vec<u64>>,
    /// The number of chunks that are kept even if they exceed [`Self::MAX_BYTES`].
    pub min_chunk_count: usize,
}

impl PartialChunkCache {
    /// The size of libhdf5's chunk cache. One chunk is kept even if it is larger.
    const MAX_BYTES: usize = 8 << 20;

    /// Returns the chunk at `offset`, of which the caller uses `used_count` of `total_count` elements. Calls
    /// `read` unless the chunk is cached.
    pub fn get_or_read(
        &mut self,
        codec: &ChunkCodec,
        offset: Vec<u64>,
        [used_count, total_count]: [u64; 2],
        read: impl FnOnce(&[u64]) -> Result<StoredChunk>,
    ) -> Result<Arc<FetchedChunk>> {
        if let Some((chunk, unused_count)) = self.chunks.get_mut(&offset) {
            let chunk = chunk.clone();
            *unused_count = unused_count.saturating_sub(used_count);
            if *unused_count == 0 {
                self.chunks.remove(&offset);
            }
            return Ok(chunk);
        } else if used_count >= total_count {
            return read(&offset).map(|stored| FetchedChunk::new(offset, stored));
        }
        let max_chunk_count =
            (Self::MAX_BYTES / (codec.compute_chunk_bytes() + 256)).max(self.min_chunk_count).max(1);
        while self.insertion_order.len() >= max_chunk_count {
            self.insertion_order.pop_front().and_then(|oldest| self.chunks.remove(&oldest));
        }
        let chunk = FetchedChunk::new(offset.clone(), read(&offset)?);
        self.insertion_order.push_back(offset.clone());
        self.chunks.insert(offset, (chunk.clone(), total_count - used_count));
        Ok(chunk)
    }
}

/// The part of a virtual dataset's tile that comes from one read of a source.
#[derive(Debug)]
pub struct FetchedPiece {
    pub selection: Selection,
    pub tile: Tile,
    pub fetched: FetchedTile,
    pub scatter: Scatter,
}

#[derive(Debug)]
pub enum FetchedTile {
    Values(Vec<u8>),
    Chunks {
        codec: Arc<ChunkCodec>,
        /// The allocated chunks that the tile intersects. Other elements have the fill value.
        chunks: Vec<Arc<FetchedChunk>>,
        is_fully_allocated: bool,
    },
    /// A tile of a virtual dataset. A later piece overwrites an earlier one.
    Pieces {
        fill_value: Vec<u8>,
        pieces: Vec<FetchedPiece>,
    },
}

/// Returns a function that copies a run of elements from `source` to `target`.
fn create_run_copier(
    source: &[u8],
    target: &mut [u8],
    element_size: usize,
) -> impl FnMut(usize, usize, usize) {
    move |source_index, target_index, length| {
        target[target_index * element_size..][..length * element_size]
            .copy_from_slice(&source[source_index * element_size..][..length * element_size])
    }
}

impl FetchedPiece {
    /// Creates a piece that holds only the `values` that `scatter` uses.
    pub fn from_sparse_values(values: &[u8], element_size: usize, scatter: &Scatter) -> Self {
        let (mut used_values, mut runs) = (Vec::new(), Vec::new());
        scatter.for_each_run(|source_index, index, length| {
            runs.push([used_values.len() / element_size, index, length].map(|count| count as u64));
            used_values.extend_from_slice(&values[source_index * element_size..][..length * element_size]);
        });
        let dims = [(used_values.len() / element_size) as u64];
        Self {
            selection: Selection::from_dims(&dims),
            tile: Tile::from_dims(&dims),
            fetched: FetchedTile::Values(used_values),
            scatter: Scatter::Runs(runs),
        }
    }

    fn is_entire_tile(&self, element_count: u64) -> bool {
        matches!(&self.scatter, Scatter::Overlap(overlap) if overlap.count_elements() == element_count)
            && count_elements(&self.tile.shape) == element_count
    }
}

impl FetchedTile {
    pub fn into_values(
        self,
        selection: &Selection,
        tile: &Tile,
        executor: &impl ParallelMap,
    ) -> Result<Vec<u8>> {
        let element_count = count_elements(&tile.shape);
        match self {
            Self::Values(values) => Ok(values),
            Self::Chunks { codec, mut chunks, is_fully_allocated } => {
                if is_fully_allocated && chunks.len() == 1 && tile.shape == codec.chunk_dims {
                    return chunks.remove(0).decode(&codec, |_, values| values.into_owned());
                }
                let element_size = codec.fill_value.len();
                let initial_value =
                    if is_fully_allocated { &vec![0; element_size] } else { &codec.fill_value };
                let values = Mutex::new(repeat_value(initial_value, element_count)?);
                executor.map(chunks, |chunk| {
                    chunk.decode(&codec, |offset, bytes| {
                        let region = Tile { start: offset.to_vec(), shape: codec.chunk_dims.clone() };
                        let mut values = values.lock().unwrap_or_else(PoisonError::into_inner);
                        selection.for_each_run(
                            tile,
                            &region,
                            create_run_copier(&bytes, &mut values, element_size),
                        );
                    })
                })?;
                Ok(values.into_inner().unwrap_or_else(PoisonError::into_inner))
            }
            Self::Pieces { fill_value, mut pieces } => {
                if pieces.len() == 1 && pieces[0].is_entire_tile(element_count) {
                    let FetchedPiece { selection, tile, fetched, .. } = pieces.remove(0);
                    return fetched.into_values(&selection, &tile, executor);
                }
                let decoded_pieces = executor.map(pieces, |piece| {
                    Ok((piece.fetched.into_values(&piece.selection, &piece.tile, executor)?, piece.scatter))
                })?;
                let mut values = repeat_value(&fill_value, element_count)?;
                for (bytes, scatter) in decoded_pieces {
                    scatter.for_each_run(create_run_copier(&bytes, &mut values, fill_value.len()));
                }
                Ok(values)
            }
        }
    }

    /// Returns whether both tiles consist of identical stored chunks. Given the same datatype and selection,
    /// they then decode to the same values. A false result is inconclusive.
    pub fn has_same_stored_chunks(&self, other: &Self) -> bool {
        // Many tiles would compare the same large chunk again.
        let is_same_chunk = |(chunk, other): (&Arc<FetchedChunk>, &Arc<FetchedChunk>)| {
            (Arc::strong_count(chunk) == 1 || chunk.stored.bytes.len() <= 1 << 20)
                && (&chunk.offset, &chunk.stored) == (&other.offset, &other.stored)
        };
        let is_same_piece = |(piece, other): (&FetchedPiece, &FetchedPiece)| {
            (&piece.selection, &piece.tile, &piece.scatter) == (&other.selection, &other.tile, &other.scatter)
                && piece.fetched.has_same_stored_chunks(&other.fetched)
        };
        match (self, other) {
            (
                Self::Chunks { codec, chunks, .. },
                Self::Chunks { codec: other_codec, chunks: other_chunks, .. },
            ) => {
                (codec, chunks.len()) == (other_codec, other_chunks.len())
                    && chunks.iter().zip(other_chunks).all(is_same_chunk)
            }
            (
                Self::Pieces { fill_value, pieces },
                Self::Pieces { fill_value: other_fill, pieces: other_pieces },
            ) => {
                (fill_value, pieces.len()) == (other_fill, other_pieces.len())
                    && pieces.iter().zip(other_pieces).all(is_same_piece)
            }
            _ => false,
        }
    }
}
