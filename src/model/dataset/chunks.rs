//! Conversion between a tile's values and stored chunks. It does no file I/O, so it can run on any thread.

use crate::model::dataspace::selection::Selection;
use crate::model::dataspace::tiles::{Tile, count_elements};
use crate::model::fallible::allocate_zeroed;
use crate::model::filter::codec::{FilterPipeline, StoredChunk};
use crate::model::{OutOfMemory, Result};

pub trait ParallelMap: Sync {
    /// Applies `function` to each of `items`, possibly on several threads, and returns the results in order.
    fn map<T: Send, U: Send>(
        &self,
        items: Vec<T>,
        function: impl Fn(T) -> Result<U> + Sync + Send,
    ) -> Result<Vec<U>>;
}

/// Encodes and decodes the chunks of a dataset whose datatype contains no variable-length data or references.
#[derive(Clone, Debug, PartialEq)]
pub struct ChunkCodec {
    pub dims: Vec<u64>,
    pub chunk_dims: Vec<u64>,
    pub pipeline: FilterPipeline,
    /// Whether filters are also applied to partial edge chunks.
    pub filters_partial_chunks: bool,
    /// The bytes of one element, so its length is the element size.
    pub fill_value: Vec<u8>,
}

/// A chunk's offset (the dataset coordinates of its first element) and its stored data.
pub type PositionedChunk = (Vec<u64>, StoredChunk);

/// Returns a buffer with `count` copies of `value`.
pub fn repeat_value(value: &[u8], count: u64) -> Result<Vec<u8>, OutOfMemory> {
    let mut bytes = allocate_zeroed(usize::try_from(count.saturating_mul(value.len() as u64))?)?;
    if value.iter().any(|&byte| byte != 0) {
        let pattern = value.repeat((4096 / value.len()).max(1));
        bytes.chunks_mut(pattern.len()).for_each(|part| part.copy_from_slice(&pattern[..part.len()]));
    }
    Ok(bytes)
}

impl ChunkCodec {
    fn is_chunk_filtered(&self, offset: &[u64]) -> bool {
        self.filters_partial_chunks
            || (0..offset.len()).all(|axis| self.dims[axis] - offset[axis] >= self.chunk_dims[axis])
    }

    /// Returns the size of a decoded chunk.
    pub fn compute_chunk_bytes(&self) -> usize {
        count_elements(&self.chunk_dims).saturating_mul(self.fill_value.len() as u64) as usize
    }

    pub fn decode_chunk(&self, offset: &[u64], mut chunk: StoredChunk) -> Result<Vec<u8>> {
        if !self.is_chunk_filtered(offset) {
            chunk.filter_mask = u32::MAX;
        }
        self.pipeline.decode(chunk, self.compute_chunk_bytes())
    }

    /// Encodes the chunks at `offsets` from the `values` of `tile`, which must contain all of these chunks.
    pub fn encode_tile(
        &self,
        tile: &Tile,
        values: Vec<u8>,
        mut offsets: Vec<Vec<u64>>,
        executor: &impl ParallelMap,
    ) -> Result<Vec<PositionedChunk>> {
        let element_size = self.fill_value.len();
        let zeros = vec![0; element_size];
        let encode_chunk = |offset: Vec<u64>, bytes| {
            let chunk = if self.is_chunk_filtered(&offset) {
                self.pipeline.encode(bytes)?
            } else {
                StoredChunk { filter_mask: 0, bytes }
            };
            Ok((offset, chunk))
        };
        if offsets.len() == 1 && tile.shape == self.chunk_dims {
            return Ok(vec![encode_chunk(offsets.remove(0), values)?]);
        }
        let full_selection = Selection::from_dims(&self.dims);
        executor.map(offsets, |offset| {
            let chunk_region = Tile { start: offset, shape: self.chunk_dims.clone() };
            // Elements outside the extent need the fill value: they become visible if the dataset is
            // extended.
            let is_inside_tile = chunk_region.intersect(tile) == chunk_region;
            let mut bytes = repeat_value(
                if is_inside_tile { &zeros } else { &self.fill_value },
                count_elements(&self.chunk_dims),
            )?;
            full_selection.for_each_run(tile, &chunk_region, |index_in_chunk, index_in_tile, length| {
                bytes[index_in_chunk * element_size..][..length * element_size]
                    .copy_from_slice(&values[index_in_tile * element_size..][..length * element_size]);
            });
            encode_chunk(chunk_region.start, bytes)
        })
    }
}
