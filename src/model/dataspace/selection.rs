//! A regular hyperslab selection of a dataset, as specified by `--start`, `--stride`, `--count` and
//! `--block`.
//!
//! The selected elements form a dense array, the *selected array*. An *index* refers to that array, and a
//! *coordinate* to the dataset. With start 2, stride 5 and block 2, the indexes 0, 1, 2 and 3 map to the
//! coordinates 2, 3, 7 and 8. Tiles are regions of the selected array. An entire dataset is also a selection.

use super::tiles::Tile;
use crate::model::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Axis {
    start: u64,
    stride: u64,
    block: u64,
}

/// The start, stride, count and block of one axis, as passed to `H5Sselect_hyperslab`.
pub type Hyperslab = [u64; 4];

impl Axis {
    const ALL: Self = Self { start: 0, stride: u64::MAX, block: u64::MAX };

    #[inline]
    fn get_coordinate(&self, index: u64) -> u64 {
        if index < self.block {
            self.start.saturating_add(index)
        } else {
            self.start.saturating_add(
                (index / self.block).saturating_mul(self.stride).saturating_add(index % self.block),
            )
        }
    }

    /// Returns the number of selected coordinates that are less than `coordinate`.
    fn count_selected_before(&self, coordinate: u64) -> u64 {
        let distance = coordinate.saturating_sub(self.start);
        distance / self.stride * self.block + (distance % self.stride).min(self.block)
    }

    /// Returns up to three hyperslabs that select the indexes `start..end`: a leading partial block, the full
    /// blocks, and a trailing partial block.
    fn split_into_hyperslabs(&self, start: u64, end: u64) -> Vec<Hyperslab> {
        let aligned_start = start.next_multiple_of(self.block).min(end);
        let aligned_end = (end - end % self.block).max(aligned_start);
        let select_range =
            |from: u64, to: u64| (from < to).then(|| [self.get_coordinate(from), 1, to - from, 1]);
        let full_blocks = (aligned_start < aligned_end).then(|| {
            let block_count = (aligned_end - aligned_start) / self.block;
            [self.get_coordinate(aligned_start), self.stride, block_count, self.block]
        });
        [select_range(start, aligned_start), full_blocks, select_range(aligned_end, end)]
            .into_iter()
            .flatten()
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    axes: Vec<Axis>,
    dims: Vec<u64>,
}

/// Returns the Cartesian product of `lists`, in row-major order.
fn compute_cartesian_product<T: Clone>(lists: impl Iterator<Item = Vec<T>>) -> Vec<Vec<T>> {
    lists.fold(vec![Vec::new()], |prefixes, list| {
        let extend_prefix = |prefix: &Vec<T>| {
            Vec::from_iter(list.iter().map(|item| [&prefix[..], std::slice::from_ref(item)].concat()))
        };
        prefixes.iter().flat_map(extend_prefix).collect()
    })
}

fn build_rank_error(subset_rank: usize, dataset_rank: usize) -> Error {
    Error::unreadable(format_args!("subset rank {subset_rank} does not match dataset rank {dataset_rank}"))
}

impl Selection {
    /// Selects all elements of a dataset of `dims`.
    pub fn from_dims(dims: &[u64]) -> Self {
        Self { axes: vec![Axis::ALL; dims.len()], dims: dims.to_vec() }
    }

    /// Selects `hyperslabs`, one for each axis of `dims`. Fails if the ranks differ, the selection is out of
    /// bounds, or blocks overlap.
    pub fn new(dims: &[u64], hyperslabs: &[Hyperslab]) -> Result<Self> {
        if hyperslabs.len() != dims.len() {
            return Err(build_rank_error(hyperslabs.len(), dims.len()));
        }
        for (axis, &[start, stride, count, block]) in hyperslabs.iter().enumerate() {
            let end = u128::from(start)
                + u128::from(count.saturating_sub(1)) * u128::from(stride)
                + u128::from(block);
            if count > 0 && block > 0 && end > dims[axis].into() {
                return Err(Error::unreadable(format_args!(
                    "subset (start {start}, stride {stride}, count {count}, block {block}) exceeds size {} of \
                     dimension {axis}",
                    dims[axis]
                )));
            } else if count > 1 && stride < block {
                return Err(Error::unreadable(format_args!(
                    "subset blocks overlap in dimension {axis}: stride {stride} is less than block {block}"
                )));
            }
        }
        Ok(Self::from_hyperslabs(hyperslabs))
    }

    /// Selects `hyperslabs`, one for each axis, whose blocks must not overlap. An unlimited count or block gives
    /// the length `u64::MAX`.
    pub fn from_hyperslabs(hyperslabs: &[Hyperslab]) -> Self {
        let axes = hyperslabs.iter().map(|&[start, stride, count, block]| {
            let has_gaps = count > 1 && block > 0 && stride > block;
            let axis = if has_gaps { Axis { start, stride, block } } else { Axis { start, ..Axis::ALL } };
            (axis, count.saturating_mul(block))
        });
        let (axes, dims) = axes.unzip();
        Self { axes, dims }
    }

    /// Keeps at most the first `length` indexes of `axis`.
    pub fn truncate_axis(&mut self, axis: usize, length: u64) {
        self.dims[axis] = self.dims[axis].min(length);
    }

    /// Returns the number of selected coordinates on `axis` that are less than `coordinate`.
    pub fn count_selected_before(&self, axis: usize, coordinate: u64) -> u64 {
        self.axes[axis].count_selected_before(coordinate).min(self.dims[axis])
    }

    /// Returns the number of indexes on `axis`, from `index` on, that have consecutive coordinates.
    pub fn count_consecutive(&self, axis: usize, index: u64) -> u64 {
        let block = self.axes[axis].block;
        (block - index % block).min(self.dims[axis] - index)
    }

    /// Returns the smallest region of the dataset that contains `tile`.
    pub fn compute_tile_bounds(&self, tile: &Tile) -> Tile {
        let bounds = self.axes.iter().enumerate().map(|(axis, axis_selection)| {
            let start = axis_selection.get_coordinate(tile.start[axis]);
            let get_end = |last| axis_selection.get_coordinate(tile.start[axis] + last).saturating_add(1);
            (start, tile.shape[axis].checked_sub(1).map_or(start, get_end) - start)
        });
        let (start, shape) = bounds.unzip();
        Tile { start, shape }
    }

    /// Returns the smallest region of the dataset that contains the selection.
    pub fn compute_bounds(&self) -> Tile {
        self.compute_tile_bounds(&Tile::from_dims(&self.dims))
    }

    /// Returns the dimensions of the selected array.
    pub fn dims(&self) -> &[u64] {
        &self.dims
    }

    /// Returns the dataset coordinate of `index` on `axis`.
    #[inline]
    pub fn get_coordinate(&self, axis: usize, index: u64) -> u64 {
        self.axes[axis].get_coordinate(index)
    }

    /// Returns the dataset coordinates of the element at the row-major `linear_index` in `tile`.
    pub fn get_element_coordinates(&self, tile: &Tile, mut linear_index: u64) -> Vec<u64> {
        let mut coordinates = tile.start.clone();
        for axis in (0..coordinates.len()).rev() {
            coordinates[axis] =
                self.get_coordinate(axis, coordinates[axis] + linear_index % tile.shape[axis]);
            linear_index /= tile.shape[axis];
        }
        coordinates
    }

    /// Returns the tile of the selected array whose elements are in `region`, given in dataset coordinates.
    pub fn project_region(&self, region: &Tile) -> Tile {
        let to_index = |axis, coordinate| self.count_selected_before(axis, coordinate);
        let start = Vec::from_fn(self.dims.len(), |axis| to_index(axis, region.start[axis]));
        let shape = Vec::from_fn(start.len(), |axis| {
            to_index(axis, region.start[axis].saturating_add(region.shape[axis])) - start[axis]
        });
        Tile { start, shape }
    }

    /// Returns the approximate number of indexes that a chunk of `chunk_dims` spans on each axis.
    pub fn estimate_chunk_span(&self, chunk_dims: &[u64]) -> Vec<u64> {
        let estimate_span =
            |(axis, &length): (&Axis, _)| Axis { start: 0, ..*axis }.count_selected_before(length).max(1);
        self.axes.iter().zip(chunk_dims).map(estimate_span).collect()
    }

    /// Returns hyperslabs of the dataset whose union is `tile`.
    pub fn list_hyperslabs(&self, tile: &Tile) -> Vec<Vec<Hyperslab>> {
        compute_cartesian_product(self.axes.iter().enumerate().map(|(axis, axis_selection)| {
            axis_selection.split_into_hyperslabs(tile.start[axis], tile.start[axis] + tile.shape[axis])
        }))
    }

    /// Returns the offsets, in dataset coordinates, of the chunks that contain any element of `tile`.
    pub fn list_chunk_offsets(&self, tile: &Tile, chunk_dims: &[u64]) -> Vec<Vec<u64>> {
        compute_cartesian_product(self.axes.iter().enumerate().map(|(axis, axis_selection)| {
            let chunk_length = chunk_dims[axis];
            let find_chunk_offset = |index| {
                (index < tile.start[axis] + tile.shape[axis])
                    .then(|| axis_selection.get_coordinate(index) / chunk_length * chunk_length)
            };
            std::iter::successors(find_chunk_offset(tile.start[axis]), |offset| {
                find_chunk_offset(axis_selection.count_selected_before(offset.saturating_add(chunk_length)))
            })
            .collect()
        }))
    }

    /// Splits the selected array into slabs of at most `slab_shape`, in row-major order. A slab is shortened
    /// to end at a chunk boundary where possible.
    pub fn split_into_slabs(
        &self,
        slab_shape: &[u64],
        chunk_dims: Option<&[u64]>,
    ) -> impl Iterator<Item = Tile> {
        let rank = self.dims.len();
        let split_axis = (0..rank).rfind(|&axis| slab_shape[axis] < self.dims[axis]);
        let row_shape = Vec::from_fn(rank, |axis| {
            if split_axis.is_some_and(|split_axis| axis < split_axis) { 1 } else { self.dims[axis].max(1) }
        });
        Tile::from_dims(&self.dims).split_into_tiles(&row_shape).flat_map(move |row| {
            let mut remaining = Some(row);
            std::iter::from_fn(move || {
                let mut slab = remaining.take()?;
                if let Some(axis) = split_axis.filter(|&axis| slab.shape[axis] > slab_shape[axis]) {
                    let end = slab.start[axis] + slab_shape[axis];
                    let aligned_end = chunk_dims.map_or(end, |chunk_dims| {
                        let chunk_offset =
                            self.get_coordinate(axis, end) / chunk_dims[axis] * chunk_dims[axis];
                        self.axes[axis].count_selected_before(chunk_offset)
                    });
                    let length = if aligned_end > slab.start[axis] {
                        aligned_end - slab.start[axis]
                    } else {
                        slab_shape[axis]
                    };
                    let remainder = remaining.insert(slab.clone());
                    remainder.start[axis] += length;
                    remainder.shape[axis] -= length;
                    slab.shape[axis] = length;
                }
                Some(slab)
            })
        })
    }
}

/// The start, stride, count and block lists, each with one value per axis. An empty list selects the default:
/// 0 for the start, and 1 for the others.
#[derive(Clone, Default)]
pub struct Subset(pub [Vec<u64>; 4]);

impl Subset {
    /// Returns the selection that this subset specifies in a dataset of `dims`.
    pub fn to_selection(&self, dims: &[u64]) -> Result<Selection> {
        if let Some(list) = self.0.iter().find(|list| !list.is_empty() && list.len() != dims.len()) {
            return Err(build_rank_error(list.len(), dims.len()));
        }
        let build_hyperslab = |axis| -> Hyperslab {
            std::array::from_fn(|field| self.0[field].get(axis).copied().unwrap_or(u64::from(field > 0)))
        };
        Selection::new(dims, &Vec::from_fn(dims.len(), build_hyperslab))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::dataspace::tiles::choose_slab_shape;
    use crate::model::dataspace::tiles::count_elements;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;

    fn list_points(hyperslabs: &[Hyperslab]) -> Vec<Vec<u64>> {
        let list_coordinates = |&[start, stride, count, block]: &Hyperslab| {
            (0..count * block).map(|index| start + index / block * stride + index % block).collect()
        };
        compute_cartesian_product(hyperslabs.iter().map(list_coordinates))
    }

    proptest! {
        #![proptest_config(create_seeded_config(512))]
        #[test]
        fn chunks_and_hyperslabs_yield_selected_elements_in_order(
            axes in prop::collection::vec((0..4u64, 0..3u64, 1..4u64, 1..4u64, 1..7u64), 0..4),
            max_elements in 1..60u64,
        ) {
            let hyperslabs =
                Vec::from_iter(axes.iter().map(|&(start, gap, count, block, _)| [start, block + gap, count, block]));
            let chunk_dims = Vec::from_iter(axes.iter().map(|axis| axis.4));
            let selection = Selection::new(&vec![20; axes.len()], &hyperslabs).unwrap();
            let mut all_points = Vec::new();
            for tile in selection.split_into_slabs(&choose_slab_shape(selection.dims(), max_elements), Some(&chunk_dims)) {
                let mut points = vec![None; count_elements(&tile.shape) as usize];
                for start in selection.list_chunk_offsets(&tile, &chunk_dims) {
                    let chunk = Tile { start, shape: chunk_dims.clone() };
                    let chunk_elements = Vec::from_iter(chunk.split_into_tiles(&vec![1; axes.len()]));
                    selection.for_each_run(&tile, &chunk, |index_in_chunk, index_in_tile, length| {
                        for offset in 0..length {
                            points[index_in_tile + offset] = Some(chunk_elements[index_in_chunk + offset].start.clone());
                        }
                    });
                }
                let points = Vec::from_iter(points.into_iter().map(Option::unwrap));
                let mut hyperslab_points =
                    Vec::from_iter(selection.list_hyperslabs(&tile).iter().flat_map(|hyperslab| list_points(hyperslab)));
                hyperslab_points.sort();
                prop_assert_eq!(&hyperslab_points, &points);
                prop_assert_eq!(&Vec::from_fn(points.len(), |index| selection.get_element_coordinates(&tile, index as u64)), &points);
                all_points.extend(points);
            }
            prop_assert_eq!(all_points, list_points(&hyperslabs));
        }
    }

    #[test]
    fn rejects_out_of_bounds_or_overlapping_subset() {
        for hyperslab in [[8, 1, 3, 1], [0, 1, 2, 2], [1, u64::MAX, u64::MAX, 1]] {
            assert!(Selection::new(&[10], &[hyperslab]).is_err());
        }
    }
}
