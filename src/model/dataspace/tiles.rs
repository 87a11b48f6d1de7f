//! The division of a dataset into tiles that fit in a buffer.
//!
//! A *tile* is a rectangular region of elements. A *slab* is a tile that is contiguous in row-major order.
//! Upstream uses slabs, which ignore chunk boundaries: 256×512×512 floats in chunks of 256×32×32 are read as
//! eight slabs of 32×512×512, each of which decodes every chunk. Tiles of 256×32×32 decode each chunk once.

/// Large enough that the overhead of a libhdf5 call is negligible, and small enough for the CPU cache.
pub const SMALL_TILE_BYTES: u64 = 256 * 1024;
/// libhdf5 allocates several kilobytes for each chunk in a selection.
const MAX_CHUNKS_PER_TILE: u64 = 256;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    pub start: Vec<u64>,
    pub shape: Vec<u64>,
}

/// Returns the product of the lengths in `shape`, saturating at `u64::MAX`.
pub fn count_elements(shape: &[u64]) -> u64 {
    shape.iter().fold(1, |product, &length| product.saturating_mul(length))
}

impl Tile {
    /// Returns the tile that covers an entire dataspace of `dims`.
    pub fn from_dims(dims: &[u64]) -> Self {
        Self { start: vec![0; dims.len()], shape: dims.to_vec() }
    }

    pub fn contains(&self, point: &[u64]) -> bool {
        (0..point.len())
            .all(|axis| (self.start[axis]..self.start[axis] + self.shape[axis]).contains(&point[axis]))
    }

    /// Returns the number of tiles that `split_into_tiles` yields for `tile_shape`.
    pub fn count_tiles(&self, tile_shape: &[u64]) -> u64 {
        self.shape
            .iter()
            .zip(tile_shape)
            .fold(1, |count, (length, &tile_length)| count.saturating_mul(length.div_ceil(tile_length)))
    }

    /// Iterates over the cells that this tile intersects, in a grid of `cell_shape` over a dataset of `dims`.
    pub fn iter_grid_cells(&self, dims: &[u64], cell_shape: &[u64]) -> impl Iterator<Item = Self> + use<> {
        self.align_to_grid(dims, cell_shape).split_into_tiles(cell_shape)
    }

    /// Returns this tile expanded to the cell boundaries of a grid of `cell_shape`, and clipped to `dims`.
    pub fn align_to_grid(&self, dims: &[u64], cell_shape: &[u64]) -> Self {
        let start: Vec<_> = self
            .start
            .iter()
            .zip(cell_shape)
            .map(|(coordinate, length)| coordinate - coordinate % length)
            .collect();
        let compute_end = |axis: usize| {
            (self.start[axis] + self.shape[axis]).next_multiple_of(cell_shape[axis]).min(dims[axis])
        };
        Self { shape: (0..dims.len()).map(|axis| compute_end(axis) - start[axis]).collect(), start }
    }

    /// Returns the smallest tile that contains both `self` and `other`.
    pub fn compute_bounding_box(&self, other: &Self) -> Self {
        let start = Vec::from_fn(self.start.len(), |axis| self.start[axis].min(other.start[axis]));
        let compute_end =
            |axis: usize| (self.start[axis] + self.shape[axis]).max(other.start[axis] + other.shape[axis]);
        Self { shape: Vec::from_fn(start.len(), |axis| compute_end(axis) - start[axis]), start }
    }

    /// Returns the intersection with `other`, which has no elements if the tiles are disjoint.
    pub fn intersect(&self, other: &Self) -> Self {
        let start: Vec<_> =
            self.start.iter().zip(&other.start).map(|(left, right)| *left.max(right)).collect();
        let compute_end =
            |axis: usize| (self.start[axis] + self.shape[axis]).min(other.start[axis] + other.shape[axis]);
        Self { shape: Vec::from_fn(start.len(), |axis| compute_end(axis).saturating_sub(start[axis])), start }
    }

    /// Splits this tile into tiles of at most `tile_shape`, in row-major order.
    pub fn split_into_tiles(&self, tile_shape: &[u64]) -> impl Iterator<Item = Self> + use<> {
        let bounds = self.clone();
        let tile_shape = tile_shape.to_vec();
        let mut cursor = (count_elements(&self.shape) > 0).then(|| self.start.clone());
        std::iter::from_fn(move || {
            let start = cursor.clone()?;
            let mut next_start = cursor.take()?;
            let count_remaining = |axis: usize| bounds.start[axis] + bounds.shape[axis] - start[axis];
            if let Some(axis) = (0..tile_shape.len()).rfind(|&axis| count_remaining(axis) > tile_shape[axis])
            {
                next_start[axis] += tile_shape[axis];
                next_start[axis + 1..].copy_from_slice(&bounds.start[axis + 1..]);
                cursor = Some(next_start);
            }
            let shape =
                (0..tile_shape.len()).map(|axis| count_remaining(axis).min(tile_shape[axis])).collect();
            Some(Self { start, shape })
        })
    }
}

/// Returns the shape of the largest slab of `dims` that has at most `max_elements` elements.
pub fn choose_slab_shape(dims: &[u64], max_elements: u64) -> Vec<u64> {
    let mut shape = vec![1; dims.len()];
    grow_shape(&mut shape, dims, max_elements);
    shape
}

/// Multiplies the element count of `shape` by at most `max_factor`, starting with the last axis.
fn grow_shape(shape: &mut [u64], dims: &[u64], mut max_factor: u64) {
    for (length, &dim) in shape.iter_mut().zip(dims).rev() {
        let factor = dim.div_ceil(*length).min(max_factor).max(1);
        *length = length.saturating_mul(factor).min(dim).max(1);
        max_factor /= factor;
    }
}

/// Returns a tile shape that is aligned to the `chunk_dims` of both datasets. `None` represents an unchunked
/// dataset, for which long contiguous runs are best.
///
/// `get_buffer_limit` receives the preferred tile size and returns the allowed size, both in bytes. Chunks
/// are split only to satisfy that limit.
pub fn choose_tile_shape(
    dims: &[u64],
    chunk_dims: [Option<&[u64]>; 2],
    element_size: u64,
    get_buffer_limit: impl FnOnce(u64) -> u64,
) -> Vec<u64> {
    let slab_shape = choose_slab_shape(dims, SMALL_TILE_BYTES / element_size.max(1));
    let [first_shape, second_shape] = chunk_dims.map(|chunk| chunk.unwrap_or(&slab_shape));
    let choose_common_length = |axis: usize| {
        let shorter = first_shape[axis].min(second_shape[axis]).max(1);
        let longer = first_shape[axis].max(second_shape[axis]);
        let multiples = (1..=4).map(|factor| longer.saturating_mul(factor));
        match chunk_dims {
            // If there is no small common multiple, use a large length, which splits few chunks.
            [Some(_), Some(_)] => {
                multiples.into_iter().find(|length| length % shorter == 0).unwrap_or(longer.saturating_mul(4))
            }
            [Some(chunk), None] | [None, Some(chunk)] => longer.next_multiple_of(chunk[axis].max(1)),
            [None, None] => longer,
        }
    };
    let mut shape: Vec<u64> =
        (0..dims.len()).map(|axis| choose_common_length(axis).min(dims[axis]).max(1)).collect();
    let element_count = count_elements(&shape);
    let min_chunk_elements = count_elements(first_shape).min(count_elements(second_shape)).max(1);
    let max_factor = (count_elements(&slab_shape) / element_count)
        .min(MAX_CHUNKS_PER_TILE.saturating_mul(min_chunk_elements) / element_count);
    grow_shape(&mut shape, dims, max_factor);
    let max_elements =
        (get_buffer_limit(element_count.saturating_mul(element_size)) / element_size.max(1)).max(1);
    // Shrink to the limit: first stay aligned to the chunks of one dataset, and then drop alignment entirely.
    for alignment in [first_shape, second_shape, &vec![1; dims.len()]] {
        for axis in 0..dims.len() {
            let step = alignment[axis].clamp(1, shape[axis]);
            let cross_section = count_elements(&shape) / shape[axis];
            if count_elements(&shape) > max_elements {
                shape[axis] = (max_elements / cross_section / step).max(1) * step;
            }
        }
    }
    shape
}

/// Returns the shape of a *window*: a slab that consists of whole slabs of `slab_shape`, and spans the
/// `chunk_dims` of both datasets as far as the buffer limit allows.
///
/// `get_buffer_limit` receives the preferred window size and returns the allowed size, both in bytes.
pub fn choose_window_shape(
    dims: &[u64],
    slab_shape: &[u64],
    chunk_dims: [Option<&[u64]>; 2],
    element_size: u64,
    get_buffer_limit: impl FnOnce(u64) -> u64,
) -> Vec<u64> {
    let get_chunk_length =
        |axis: usize| chunk_dims.iter().flatten().map(|chunk| chunk[axis].min(dims[axis])).max().unwrap_or(1);
    let first_split_axis = (0..dims.len()).find(|&axis| get_chunk_length(axis) > slab_shape[axis]);
    let Some(axis) = first_split_axis else { return slab_shape.to_vec() };
    let preferred_elements = get_chunk_length(axis)
        .next_multiple_of(slab_shape[axis])
        .min(dims[axis])
        .saturating_mul(count_elements(&dims[axis + 1..]));
    let max_elements =
        get_buffer_limit(preferred_elements.saturating_mul(element_size)) / element_size.max(1);
    let mut window_shape =
        choose_slab_shape(dims, preferred_elements.min(max_elements).max(count_elements(slab_shape)));
    for ((length, &step), &dim) in window_shape.iter_mut().zip(slab_shape).zip(dims) {
        *length = if *length == dim { dim } else { (*length / step).max(1) * step };
    }
    window_shape
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;

    const DIMS: [u64; 3] = [256, 512, 512];

    fn list_linear_indexes(tile: &Tile, dims: &[u64]) -> Vec<u64> {
        let to_linear_index = |element: Tile| {
            element.start.iter().zip(dims).fold(0, |index, (coordinate, dim)| index * dim + coordinate)
        };
        tile.split_into_tiles(&vec![1; dims.len()]).map(to_linear_index).collect()
    }

    fn generate_shapes() -> impl Strategy<Value = [Vec<u64>; 3]> {
        (0..4usize).prop_flat_map(|rank| [(); 3].map(|()| prop::collection::vec(1..9u64, rank)))
    }

    proptest! {
        #![proptest_config(create_seeded_config(512))]
        #[test]
        fn tiles_cover_each_element_once_within_buffer_limit(
            [dims, first_chunk_dims, second_chunk_dims] in generate_shapes(),
            element_size in 1..100_000u64,
            max_elements in 1..400u64,
            is_chunked: bool,
        ) {
            let chunk_dims = [Some(&first_chunk_dims[..]), is_chunked.then_some(&second_chunk_dims[..])];
            let shape = choose_tile_shape(&dims, chunk_dims, element_size, |_| max_elements * element_size);
            let mut indexes: Vec<_> =
                Tile::from_dims(&dims).split_into_tiles(&shape).flat_map(|tile| list_linear_indexes(&tile, &dims)).collect();
            indexes.sort();
            prop_assert!(indexes.into_iter().eq(0..count_elements(&dims)) && count_elements(&shape) <= max_elements);
        }

        #[test]
        fn windows_split_into_the_same_slabs(
            [dims, chunk_dims, _] in generate_shapes(), max_slab_elements in 1..40u64, buffer_limit in 1..400u64,
        ) {
            let slab_shape = choose_slab_shape(&dims, max_slab_elements);
            let extent = Tile::from_dims(&dims);
            let window_shape = choose_window_shape(&dims, &slab_shape, [Some(&chunk_dims), None], 1, |_| buffer_limit);
            let slabs = extent.split_into_tiles(&window_shape).flat_map(|tile| tile.split_into_tiles(&slab_shape));
            prop_assert!(slabs.eq(extent.split_into_tiles(&slab_shape)));
            let indexes = extent.split_into_tiles(&window_shape).flat_map(|tile| list_linear_indexes(&tile, &dims));
            prop_assert!(indexes.eq(0..count_elements(&dims)));
            prop_assert!(count_elements(&window_shape) <= buffer_limit.max(max_slab_elements));
        }
    }

    #[test]
    fn tiles_are_aligned_to_chunks() {
        let column_chunks = Some(&[256, 32, 32][..]);
        let plane_chunks = Some(&[1, 512, 512][..]);
        assert_eq!(choose_tile_shape(&DIMS, [column_chunks, column_chunks], 4, |bytes| bytes), [256, 32, 32]);
        assert_eq!(choose_tile_shape(&DIMS, [column_chunks, None], 4, |bytes| bytes), [256, 128, 512]);
        assert_eq!(choose_tile_shape(&DIMS, [column_chunks, plane_chunks], 4, |bytes| bytes), DIMS);
        assert_eq!(choose_tile_shape(&DIMS, [column_chunks, plane_chunks], 4, |_| 64 << 20), [256, 128, 512]);
        assert_eq!(
            choose_window_shape(
                &DIMS,
                &choose_slab_shape(&DIMS, 8 << 20),
                [column_chunks, None],
                4,
                |bytes| bytes
            ),
            DIMS
        );
    }
}
