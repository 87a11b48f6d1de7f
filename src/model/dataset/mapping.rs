//! The mappings of a virtual dataset: their validation, and the source elements that a tile needs.
//!
//! A mapping pairs the element with ordinal `n` of its virtual selection with the element with ordinal `n` of
//! its source selection. The two selections may have different shapes and ranks.

use crate::model::dataspace::overlap::Overlap;
use crate::model::dataspace::segments::{Segment, number_segments, split_into_segments};
use crate::model::dataspace::selection::{Hyperslab, Selection};
use crate::model::dataspace::tiles::{Tile, count_elements};
use crate::model::text::Escaped;
use crate::model::{Error, Result};

/// `H5S_UNLIMITED`
const UNLIMITED: u64 = u64::MAX;

/// A selection as the mapping stores it, without the extent that it applies to.
#[derive(Clone, Debug, PartialEq)]
pub enum StoredSelection {
    All,
    /// One hyperslab for each axis. On one axis, the count or the block may be unlimited.
    Regular(Vec<Hyperslab>),
    Blocks(Vec<Tile>),
}

impl StoredSelection {
    pub fn find_unlimited_axis(&self) -> Option<usize> {
        let Self::Regular(hyperslabs) = self else { return None };
        hyperslabs.iter().position(|hyperslab| hyperslab[2..].contains(&UNLIMITED))
    }

    /// Returns block `index` of a selection with an unlimited count. A `%b` mapping has a source for each.
    pub fn get_unlimited_block(&self, index: u64) -> Self {
        let mut block = self.clone();
        if let (Some(axis), Self::Regular(hyperslabs)) = (self.find_unlimited_axis(), &mut block) {
            let [start, stride, _, length] = hyperslabs[axis];
            hyperslabs[axis] = [start.saturating_add(index.saturating_mul(stride)), 1, 1, length];
        }
        block
    }

    /// Returns the segments, which may exceed `dims`. Fails if the selection has another rank than `dims`.
    pub fn to_segments(&self, dims: &[u64]) -> Result<Vec<Segment>> {
        let segments = match self {
            Self::All => number_segments([Selection::from_dims(dims)]),
            Self::Regular(hyperslabs) => number_segments([Selection::from_hyperslabs(hyperslabs)]),
            Self::Blocks(blocks) => split_into_segments(blocks)?,
        };
        match segments.iter().map(|segment| segment.selection.dims().len()).find(|&rank| rank != dims.len()) {
            Some(rank) => Err(Error::unreadable(format_args!(
                "the mapping has rank {rank}, but the dataset has dimensions {dims:?}"
            ))),
            None => Ok(segments),
        }
    }

    /// Returns the segments of this source selection, in a source of `dims`, for `virtual_segments`.
    ///
    /// Fails if the selection exceeds `dims`, except on `growing_axis`. There it is clipped, and the virtual
    /// elements that follow have no source yet.
    pub fn to_source_segments(
        &self,
        dims: &[u64],
        virtual_segments: &[Segment],
        growing_axis: Option<usize>,
    ) -> Result<Vec<Segment>> {
        let mut segments = self.to_segments(dims)?;
        let [source_count, virtual_count] =
            [&segments, virtual_segments].map(|segments| segments.last().map_or(0, Segment::get_end_ordinal));
        if source_count != virtual_count && self.find_unlimited_axis().is_none() {
            // A selection of all elements follows a source that was resized along its first axis.
            let has_whole_rows =
                virtual_count.is_multiple_of(count_elements(dims.get(1..).unwrap_or_default()));
            let is_resized = *self == Self::All && !dims.is_empty() && has_whole_rows;
            if !is_resized || (source_count < virtual_count && growing_axis.is_none()) {
                let mapped_dims = match virtual_segments {
                    [segment] => format!(" (dimensions {:?})", segment.selection.dims()),
                    _ => String::new(),
                };
                return Err(Error::unreadable(format_args!(
                    "the mapping has {virtual_count} elements{mapped_dims}, but selects {source_count} in the \
                     dataset, which has dimensions {dims:?}"
                )));
            }
        }
        let is_single_segment = segments.len() == 1;
        for Segment { selection, .. } in &mut segments {
            if let Some(axis) = growing_axis.filter(|&axis| is_single_segment && axis < dims.len()) {
                selection.truncate_axis(axis, selection.count_selected_before(axis, dims[axis]));
            }
            if (0..dims.len())
                .any(|axis| selection.count_selected_before(axis, dims[axis]) < selection.dims()[axis])
            {
                let Tile { start, shape } = selection.compute_bounds();
                let required_dims = Vec::from_fn(dims.len(), |axis| start[axis].saturating_add(shape[axis]));
                return Err(Error::unreadable(format_args!(
                    "the mapping needs dimensions {required_dims:?}, but the dataset has dimensions {dims:?}"
                )));
            }
        }
        Ok(segments)
    }
}

pub fn create_rank_error([file_name, path]: &[Vec<u8>; 2]) -> Error {
    Error::unreadable(format_args!(
        "virtual dataset source \"{}\" in \"{}\": the dataset does not have the rank of the mapping",
        Escaped(path),
        Escaped(file_name)
    ))
}

/// One mapping, as the file stores it.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredMapping {
    /// The source's file name and dataset path.
    pub source_names: [Vec<u8>; 2],
    pub virtual_selection: StoredSelection,
    pub source_selection: StoredSelection,
}

impl StoredMapping {
    /// Fails if the selections of an unlimited mapping do not correspond. When libhdf5 computes the extent, it gives
    /// the source selection the rank of the source, so this detects a source of the wrong rank.
    pub fn validate_selections(&self) -> Result<()> {
        let count_per_index = |selection: &StoredSelection| {
            let (StoredSelection::Regular(hyperslabs), Some(axis)) =
                (selection, selection.find_unlimited_axis())
            else {
                return None;
            };
            let other_axes = hyperslabs.iter().enumerate().filter(|&(index, _)| index != axis);
            Some(other_axes.fold(1u64, |total, (_, [.., count, block])| {
                total.saturating_mul(count.saturating_mul(*block))
            }))
        };
        let is_valid = match [&self.virtual_selection, &self.source_selection].map(count_per_index) {
            [Some(_), None] => self.expand_names(0) != self.expand_names(1),
            [virtual_count, source_count] => virtual_count == source_count,
        };
        is_valid.ok_or_else(|| create_rank_error(&self.source_names))
    }

    /// Returns the source names with each `%b` replaced by `block_index`, and each `%%` by `%`.
    pub fn expand_names(&self, block_index: u64) -> [Vec<u8>; 2] {
        self.source_names.each_ref().map(|name| {
            let mut bytes = name.iter().copied();
            let mut expanded = Vec::new();
            while let Some(byte) = bytes.next() {
                if byte == b'%' && bytes.next() == Some(b'b') {
                    expanded.extend(block_index.to_string().bytes());
                } else {
                    expanded.push(byte);
                }
            }
            expanded
        })
    }
}

/// Where the elements of a source tile go in a tile of the virtual dataset.
#[derive(Clone, Debug, PartialEq)]
pub enum Scatter {
    /// The source tile corresponds to the bounds of the overlap.
    Overlap(Overlap),
    /// The index in the source tile, the index in the virtual tile, and the length of each run.
    Runs(Vec<[u64; 3]>),
}

impl Scatter {
    /// Calls `callback(index_in_source_tile, index_in_tile, length)` for each run. All three count elements.
    pub fn for_each_run(&self, mut callback: impl FnMut(usize, usize, usize)) {
        let mut visit_run = |source_index: u64, index: u64, length: u64| {
            callback(source_index as usize, index as usize, length as usize)
        };
        match self {
            Self::Overlap(overlap) => overlap.for_each_run(&overlap.compute_bounds(), visit_run),
            Self::Runs(runs) => {
                runs.iter().for_each(|&[source_index, index, length]| visit_run(source_index, index, length))
            }
        }
    }
}

/// One read from a source dataset.
pub struct SourceRead<'a> {
    pub selection: &'a Selection,
    pub tile: Tile,
    pub scatter: Scatter,
}

/// Moves `values`, one for each axis of `from_dims`, to the corresponding axes of `to_dims`. Axes of length 1
/// get `default`. Returns `None` unless the two shapes are equal apart from such axes.
pub fn transfer_axes(values: &[u64], from_dims: &[u64], to_dims: &[u64], default: u64) -> Option<Vec<u64>> {
    let mut from_axes = (0..from_dims.len()).filter(|&axis| from_dims[axis] != 1);
    let transferred = to_dims.iter().map(|&length| match length {
        1 => Some(default),
        _ => from_axes.next().filter(|&axis| from_dims[axis] == length).map(|axis| values[axis]),
    });
    transferred.collect::<Option<_>>().filter(|_| from_axes.next().is_none())
}

/// Returns the smallest tile of an array of `dims` that contains the linear indexes `first..=last` in one
/// contiguous range, and the linear index of the tile's first element.
fn find_enclosing_slab(dims: &[u64], first: u64, last: u64) -> (Tile, u64) {
    let mut slab = Tile::from_dims(dims);
    let mut slab_index = 0;
    for axis in 0..dims.len() {
        let stride = count_elements(&dims[axis + 1..]);
        let [start, end] = [first, last].map(|index| (index - slab_index) / stride);
        (slab.start[axis], slab.shape[axis]) = (start, end - start + 1);
        slab_index += start * stride;
        if start != end {
            break;
        }
    }
    (slab, slab_index)
}

/// Returns the reads that supply the elements of `virtual_segment` in `overlap`. No read has more elements than
/// `max_read_length` or twice the overlap.
pub fn plan_source_reads<'a>(
    overlap: Overlap,
    virtual_segment: &Segment,
    source_segments: &'a [Segment],
    max_read_length: u64,
) -> Vec<SourceRead<'a>> {
    let (bounds, virtual_dims) = (overlap.compute_bounds(), virtual_segment.selection.dims());
    if let [Segment { selection, .. }] = source_segments
        && virtual_segment.first_ordinal == 0
        && count_elements(&bounds.shape) <= 2 * overlap.count_elements()
        && let Some(start) = transfer_axes(&bounds.start, virtual_dims, selection.dims(), 0)
        && let Some(shape) = transfer_axes(&bounds.shape, virtual_dims, selection.dims(), 1)
    {
        return vec![SourceRead {
            selection,
            tile: Tile { start, shape },
            scatter: Scatter::Overlap(overlap),
        }];
    }

    // The source is divided into windows: contiguous ranges of whole rows, or of a part of one row. The runs
    // in a window become one read.
    let mut windows: Vec<(&Segment, u64, Vec<[u64; 3]>)> = Vec::new();
    overlap.for_each_run(
        &Tile::from_dims(virtual_dims),
        |index_in_segment, mut index_in_tile, mut length| {
            let mut ordinal = virtual_segment.first_ordinal + index_in_segment;
            while length > 0 {
                if windows.last().is_none_or(|&(_, window_end, _)| ordinal >= window_end) {
                    let segment_index =
                        source_segments.partition_point(|segment| segment.get_end_ordinal() <= ordinal);
                    let Some(segment) = source_segments.get(segment_index) else { return };
                    let index = ordinal - segment.first_ordinal;
                    let window_end = find_window_end(segment.selection.dims(), index, max_read_length);
                    windows.push((segment, segment.first_ordinal + window_end, Vec::new()));
                }
                let (segment, window_end, runs) = windows.last_mut().expect("a window contains the ordinal");
                let run_length = length.min(*window_end - ordinal);
                runs.push([ordinal - segment.first_ordinal, index_in_tile, run_length]);
                (ordinal, index_in_tile, length) =
                    (ordinal + run_length, index_in_tile + run_length, length - run_length);
            }
        },
    );
    let reads = windows.into_iter().map(|(Segment { selection, .. }, _, mut runs)| {
        let [last_start, _, last_length] = runs[runs.len() - 1];
        let (tile, first_index) =
            find_enclosing_slab(selection.dims(), runs[0][0], last_start + last_length - 1);
        runs.iter_mut().for_each(|run| run[0] -= first_index);
        SourceRead { selection, tile, scatter: Scatter::Runs(runs) }
    });
    reads.collect()
}

/// Returns the linear index that ends the window around `index`, in an array of `dims`.
fn find_window_end(dims: &[u64], index: u64, max_length: u64) -> u64 {
    let get_stride = |axis: usize| count_elements(&dims[axis + 1..]);
    let Some(axis) = (0..dims.len()).find(|&axis| get_stride(axis) <= max_length.max(1)) else { return 1 };
    let (stride, parent_length) = (get_stride(axis), count_elements(&dims[axis..]));
    let parent_end = index - index % parent_length + parent_length;
    parent_end.min(index - index % stride + (max_length / stride).max(1) * stride)
}

/// Finds the regions that may intersect a tile, without testing each of them.
#[derive(Default)]
pub struct RegionIndex {
    /// The axis on which the regions have the most distinct starts.
    axis: usize,
    /// In the order of their start: each region's index, start and end, and the largest end so far.
    entries: Vec<(usize, [u64; 3])>,
}

impl RegionIndex {
    pub fn new(regions: &[Tile]) -> Self {
        let rank = regions.first().map_or(0, |region| region.start.len());
        let count_starts = |axis: &usize| {
            regions.iter().map(|region| region.start[*axis]).collect::<ahash::AHashSet<_>>().len()
        };
        let axis = (0..rank).max_by_key(count_starts).unwrap_or(0);
        let mut entries = Vec::from_iter(regions.iter().enumerate().map(|(index, region)| {
            let [start, end] = get_range(region, axis);
            (index, [start, end, end])
        }));
        entries.sort_unstable_by_key(|(_, [start, ..])| *start);
        for position in 1..entries.len() {
            entries[position].1[2] = entries[position].1[2].max(entries[position - 1].1[2]);
        }
        Self { axis, entries }
    }

    /// Returns, in ascending order, the indexes of the regions that may intersect `tile`.
    pub fn list_candidates(&self, tile: &Tile) -> Vec<usize> {
        let [tile_start, tile_end] = get_range(tile, self.axis);
        let entries = &self.entries[..self.entries.partition_point(|(_, [start, ..])| *start < tile_end)];
        let entries = &entries[entries.partition_point(|(_, [.., max_end])| *max_end <= tile_start)..];
        let mut indexes = Vec::from_iter(
            entries.iter().filter(|(_, [_, end, _])| *end > tile_start).map(|(index, _)| *index),
        );
        indexes.sort_unstable();
        indexes
    }
}

/// Returns the start and the end of `tile` on `axis`. A scalar has the range `0..1`.
fn get_range(tile: &Tile, axis: usize) -> [u64; 2] {
    tile.start.get(axis).map_or([0, 1], |&start| [start, start.saturating_add(tile.shape[axis])])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;

    fn list_coordinates(selection: &Selection, tile: &Tile) -> Vec<Vec<u64>> {
        (0..count_elements(&tile.shape)).map(|index| selection.get_element_coordinates(tile, index)).collect()
    }

    fn list_all_coordinates(segments: &[Segment]) -> Vec<Vec<u64>> {
        let selections = segments.iter().map(|segment| &segment.selection);
        selections
            .flat_map(|selection| list_coordinates(selection, &Tile::from_dims(selection.dims())))
            .collect()
    }

    fn generate_hyperslabs(rank: usize) -> impl Strategy<Value = Vec<Hyperslab>> {
        let hyperslab = (0..3u64, 0..3u64, 1..4u64, 1..4u64);
        prop::collection::vec(
            hyperslab.prop_map(|(start, gap, count, block)| [start, block + gap, count, block]),
            rank,
        )
    }

    /// Generates a regular selection, or a union of cells of a grid.
    fn generate_segments(rank: usize) -> impl Strategy<Value = Vec<Segment>> {
        let cells =
            prop::collection::btree_set(prop::collection::vec(0..3u64, rank), 1..5).prop_map(move |cells| {
                let to_block = |cell: Vec<u64>| Tile {
                    start: cell.iter().map(|n| 2 * n).collect(),
                    shape: vec![2; rank],
                };
                StoredSelection::Blocks(cells.into_iter().map(to_block).collect())
            });
        prop_oneof![generate_hyperslabs(rank).prop_map(StoredSelection::Regular), cells]
            .prop_map(move |selection| selection.to_segments(&vec![99; rank]).unwrap())
    }

    proptest! {
        #![proptest_config(create_seeded_config(512))]

        #[test]
        fn reads_supply_each_element_from_the_source_element_with_its_ordinal(
            (virtual_segments, subset) in (1..4usize).prop_flat_map(|rank| (generate_segments(rank), generate_hyperslabs(rank))),
            other_segments in (1..4usize).prop_flat_map(generate_segments),
            has_same_shape: bool,
            max_read_length in 1..40u64,
        ) {
            let source_segments = if has_same_shape { virtual_segments.clone() } else { other_segments };
            let [virtual_coordinates, source_coordinates] =
                [&virtual_segments, &source_segments].map(|segments| list_all_coordinates(segments));
            prop_assert!(virtual_coordinates.is_sorted() && source_coordinates.is_sorted());
            let subset = Selection::from_hyperslabs(&subset);
            let index = RegionIndex::new(&Vec::from_iter(virtual_segments.iter().map(|segment| segment.selection.compute_bounds())));
            for tile in Tile::from_dims(subset.dims()).split_into_tiles(&vec![4; subset.dims().len()]) {
                let expected = Vec::from_iter(list_coordinates(&subset, &tile).iter().map(|coordinates| {
                    source_coordinates.get(virtual_coordinates.binary_search(coordinates).ok()?).cloned()
                }));
                let mut actual = vec![None; expected.len()];
                for segment_index in index.list_candidates(&subset.compute_tile_bounds(&tile)) {
                    let segment = &virtual_segments[segment_index];
                    let Some(overlap) = Overlap::new(&subset, &tile, &segment.selection) else { continue };
                    let max_length = max_read_length.max(2 * overlap.count_elements());
                    for read in plan_source_reads(overlap, segment, &source_segments, max_read_length) {
                        let values = list_coordinates(read.selection, &read.tile);
                        prop_assert!(values.len() as u64 <= max_length);
                        read.scatter.for_each_run(|from, to, length| {
                            (0..length).for_each(|step| actual[to + step] = Some(values[from + step].clone()))
                        });
                    }
                }
                prop_assert_eq!(actual, expected);
            }
        }
    }
}
