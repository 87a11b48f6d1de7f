//! The regions of a dataset that have allocated storage. All other elements read as the fill value.

use crate::model::dataspace::tiles::{Tile, count_elements};
use crate::model::{Error, Result, TryGrow};
use std::collections::BTreeMap;

/// A subset of a dataset's chunks, stored as linear indexes in row-major order.
///
/// A chunk's *offset* is the dataset coordinates of its first element.
#[derive(Clone, Debug, PartialEq)]
pub struct ChunkSet {
    dims: Vec<u64>,
    chunk_dims: Vec<u64>,
    linear_indexes: Vec<u64>,
}

impl ChunkSet {
    /// Creates an empty set. Fails if the ranks differ, a chunk dimension is 0, or the chunk count overflows.
    pub fn new(dims: &[u64], chunk_dims: &[u64]) -> Result<Self> {
        if chunk_dims.len() != dims.len()
            || chunk_dims.contains(&0)
            || Tile::from_dims(dims).count_tiles(chunk_dims) == u64::MAX
        {
            return Err(Error::unreadable(format_args!(
                "chunk dimensions {chunk_dims:?} are invalid for dimensions {dims:?}"
            )));
        }
        Ok(Self { dims: dims.to_vec(), chunk_dims: chunk_dims.to_vec(), linear_indexes: Vec::new() })
    }

    /// Creates the set of the chunks that intersect any of `regions`.
    pub fn from_regions(
        dims: &[u64],
        chunk_dims: &[u64],
        regions: impl Iterator<Item = Tile>,
    ) -> Result<Self> {
        let mut chunks = Self::new(dims, chunk_dims)?;
        // Many regions can intersect the same chunks: for example, a thousand frames each intersect every
        // chunk of a dataset that is chunked as time series. Large aligned regions are therefore
        // deduplicated.
        let mut large_regions = ahash::AHashSet::new();
        for aligned in regions.map(|region| region.align_to_grid(dims, chunk_dims)) {
            if aligned.count_tiles(chunk_dims) < 4 || large_regions.insert(aligned.clone()) {
                aligned
                    .split_into_tiles(chunk_dims)
                    .try_for_each(|chunk| chunks.add_chunk(&chunk.start).map(drop))?;
            }
        }
        chunks.sort_and_dedup();
        Ok(chunks)
    }

    /// Returns `None` if `offset` is outside the extent.
    fn compute_linear_index(&self, offset: &[u64]) -> Option<u64> {
        (0..self.dims.len()).try_fold(0, |index, axis| {
            let chunk_count = self.dims[axis].div_ceil(self.chunk_dims[axis]);
            (offset[axis] < self.dims[axis])
                .then(|| index * chunk_count + offset[axis] / self.chunk_dims[axis])
        })
    }

    /// Adds the chunk at `offset`. Returns false for a chunk outside the extent, which is never read.
    /// Call `sort_and_dedup` before querying the set.
    pub fn add_chunk(&mut self, offset: &[u64]) -> Result<bool> {
        let Some(index) = self.compute_linear_index(offset) else { return Ok(false) };
        self.linear_indexes.try_push(index)?;
        Ok(true)
    }

    pub fn sort_and_dedup(&mut self) {
        self.linear_indexes.sort_unstable();
        self.linear_indexes.dedup();
    }

    pub fn len(&self) -> usize {
        self.linear_indexes.len()
    }

    pub fn contains(&self, offset: &[u64]) -> bool {
        self.compute_linear_index(offset)
            .is_some_and(|index| self.linear_indexes.binary_search(&index).is_ok())
    }

    /// Iterates over the region of each chunk, clipped to the extent.
    pub fn iter(&self) -> impl Iterator<Item = Tile> {
        self.linear_indexes.iter().map(|&index| {
            let mut quotient = index;
            let mut chunk = Tile::from_dims(&self.chunk_dims);
            for axis in (0..self.dims.len()).rev() {
                let chunk_count = self.dims[axis].div_ceil(self.chunk_dims[axis]);
                chunk.start[axis] = quotient % chunk_count * self.chunk_dims[axis];
                chunk.shape[axis] = self.chunk_dims[axis].min(self.dims[axis] - chunk.start[axis]);
                quotient /= chunk_count;
            }
            chunk
        })
    }
}

/// Returns the actual offset of a chunk for which libhdf5 reported `reported_offset` without undoing the
/// swizzling of the chunk index.
///
/// The index moves `unlimited_axis` to the front. The chunk coordinate reported for that axis is therefore a
/// mixed-radix number, whose least significant digits are the coordinates of the preceding axes.
pub fn unswizzle_chunk_offset(
    reported_offset: &[u64],
    chunk_dims: &[u64],
    max_dims: &[u64],
    unlimited_axis: usize,
) -> Vec<u64> {
    let mut offset = reported_offset.to_vec();
    let mut index = reported_offset[unlimited_axis] / chunk_dims[unlimited_axis];
    for axis in (0..unlimited_axis).rev() {
        let chunk_count = max_dims[axis].div_ceil(chunk_dims[axis]).max(1);
        offset[axis] = index % chunk_count * chunk_dims[axis];
        index /= chunk_count;
    }
    offset[unlimited_axis] = index * chunk_dims[unlimited_axis];
    offset
}

#[derive(Clone, Debug, PartialEq)]
pub enum Allocation {
    All,
    Chunks(ChunkSet),
    /// The regions may overlap.
    Regions(Vec<Tile>),
}

impl Allocation {
    pub const NONE: Self = Self::Regions(Vec::new());

    pub fn from_chunks(chunks: ChunkSet) -> Self {
        match chunks.len() as u64 {
            0 => Self::NONE,
            count if count == Tile::from_dims(&chunks.dims).count_tiles(&chunks.chunk_dims) => Self::All,
            _ => Self::Chunks(chunks),
        }
    }

    /// Returns whether the chunk at `offset` is allocated. The dataset must be chunked.
    pub fn has_chunk(&self, offset: &[u64]) -> bool {
        match self {
            Self::All => true,
            Self::Chunks(chunks) => chunks.contains(offset),
            Self::Regions(_) => false,
        }
    }

    /// Iterates over the allocated regions. Returns `None` if the entire dataset is allocated.
    pub fn iter_regions(&self) -> Option<Box<dyn Iterator<Item = Tile> + '_>> {
        match self {
            Self::All => None,
            Self::Chunks(chunks) => Some(Box::new(chunks.iter())),
            Self::Regions(regions) => Some(Box::new(regions.iter().cloned())),
        }
    }
}

/// Divides `dims` into a grid of `tile_shape`, and returns the cells that intersect any of `regions`. Each
/// cell is reduced to the bounding box of its intersections.
pub fn list_covering_tiles(
    dims: &[u64],
    tile_shape: &[u64],
    regions: impl Iterator<Item = Tile>,
) -> Vec<Tile> {
    let mut tiles = BTreeMap::<Vec<u64>, Tile>::new();
    for region in regions.filter(|region| count_elements(&region.shape) > 0) {
        for cell in region.iter_grid_cells(dims, tile_shape) {
            let intersection = region.intersect(&cell);
            tiles
                .entry(cell.start)
                .and_modify(|tile| *tile = tile.compute_bounding_box(&intersection))
                .or_insert(intersection);
        }
    }
    tiles.into_values().collect()
}

/// Returns the first coordinates, in row-major order, that none of `tiles` contains. `tiles` must be the
/// result of `list_covering_tiles` for the same `dims` and `tile_shape`.
pub fn find_first_uncovered_point(dims: &[u64], tile_shape: &[u64], tiles: &[Tile]) -> Option<Vec<u64>> {
    let mut remaining_tiles = tiles.iter().peekable();
    let mut first_uncovered: Option<Vec<u64>> = None;
    for cell in Tile::from_dims(dims).split_into_tiles(tile_shape) {
        if first_uncovered.as_ref().is_some_and(|position| *position < cell.start) {
            break;
        }
        let uncovered = match remaining_tiles.next_if(|tile| cell.contains(&tile.start)) {
            Some(tile) if tile.start == cell.start => {
                (0..dims.len()).rfind(|&axis| tile.shape[axis] < cell.shape[axis]).map(|axis| {
                    let mut position = cell.start.clone();
                    position[axis] += tile.shape[axis];
                    position
                })
            }
            _ => Some(cell.start),
        };
        first_uncovered = first_uncovered.into_iter().chain(uncovered).min();
    }
    first_uncovered
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    fn list_points(tiles: impl Iterator<Item = Tile>) -> Vec<Vec<u64>> {
        tiles
            .flat_map(|tile| tile.split_into_tiles(&vec![1; tile.shape.len()]))
            .map(|element| element.start)
            .collect()
    }

    proptest! {
        #![proptest_config(create_seeded_config(512))]
        #[test]
        fn finds_exactly_the_chunks_and_tiles_with_written_elements(
            [dims, source_chunk_dims, target_chunk_dims] in
                (1..4usize).prop_flat_map(|rank| [(); 3].map(|()| prop::collection::vec(1..9u64, rank))),
            random_bits: u64,
        ) {
            let extent = Tile::from_dims(&dims);
            let source_chunks = extent.split_into_tiles(&source_chunk_dims).enumerate();
            let written_chunks = Vec::from_iter(
                source_chunks.filter(|(index, _)| random_bits >> (index % 64) & 3 == 0).map(|(_, chunk)| chunk),
            );
            let written_points = BTreeSet::from_iter(list_points(written_chunks.iter().cloned()));
            let expected_chunks =
                extent.split_into_tiles(&target_chunk_dims).filter(|chunk| written_points.iter().any(|point| chunk.contains(point)));
            let chunks = ChunkSet::from_regions(&dims, &target_chunk_dims, written_chunks.iter().cloned()).unwrap();
            prop_assert!(chunks.iter().eq(expected_chunks));

            let tiles = list_covering_tiles(&dims, &target_chunk_dims, written_chunks.into_iter());
            let covered = BTreeSet::from_iter(list_points(tiles.iter().cloned()));
            prop_assert!(covered.is_superset(&written_points));
            prop_assert_eq!(covered.len(), list_points(tiles.iter().cloned()).len());
            let expected_point = list_points([extent].into_iter()).into_iter().find(|point| !covered.contains(point));
            prop_assert_eq!(find_first_uncovered_point(&dims, &target_chunk_dims, &tiles), expected_point);
        }
    }
}
