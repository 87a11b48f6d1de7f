//! The elements that a tile of one selection shares with another selection of the same dataset.

use super::selection::Selection;
use super::tiles::{Tile, count_elements};

/// Consecutive shared indexes on one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
struct AxisRun {
    index_in_tile: u64,
    index_in_other: u64,
    length: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Overlap {
    tile_shape: Vec<u64>,
    runs_by_axis: Vec<Vec<AxisRun>>,
}

fn list_axis_runs(selection: &Selection, tile: &Tile, other: &Selection, axis: usize) -> Vec<AxisRun> {
    let mut runs = Vec::new();
    let (mut index, end) = (tile.start[axis], tile.start[axis] + tile.shape[axis]);
    while index < end {
        let coordinate = selection.get_coordinate(axis, index);
        let index_in_other = other.count_selected_before(axis, coordinate);
        if index_in_other == other.dims()[axis] {
            break;
        }
        let other_coordinate = other.get_coordinate(axis, index_in_other);
        if other_coordinate > coordinate {
            index = selection.count_selected_before(axis, other_coordinate);
            continue;
        }
        let length = (end - index)
            .min(selection.count_consecutive(axis, index))
            .min(other.count_consecutive(axis, index_in_other));
        runs.push(AxisRun { index_in_tile: index - tile.start[axis], index_in_other, length });
        index += length;
    }
    runs
}

impl Overlap {
    /// Returns `None` if `tile` of `selection` has no element of `other`.
    pub fn new(selection: &Selection, tile: &Tile, other: &Selection) -> Option<Self> {
        let runs_by_axis = (0..tile.shape.len())
            .map(|axis| Some(list_axis_runs(selection, tile, other, axis)).filter(|runs| !runs.is_empty()))
            .collect::<Option<_>>()?;
        Some(Self { tile_shape: tile.shape.clone(), runs_by_axis })
    }

    pub fn count_elements(&self) -> u64 {
        self.runs_by_axis.iter().map(|runs| runs.iter().map(|run| run.length).sum::<u64>()).product()
    }

    /// Returns the smallest tile of the other selection that contains the shared elements.
    pub fn compute_bounds(&self) -> Tile {
        let bounds = self.runs_by_axis.iter().map(|runs| {
            let (first, last) = (runs[0], runs[runs.len() - 1]);
            (first.index_in_other, last.index_in_other + last.length - first.index_in_other)
        });
        let (start, shape) = bounds.unzip();
        Tile { start, shape }
    }

    /// Calls `callback(index_in_other_tile, index_in_tile, length)` in row-major order, for each run of shared
    /// elements that is contiguous in both tiles. `other_tile` must contain [`Self::compute_bounds`].
    pub fn for_each_run(&self, other_tile: &Tile, mut callback: impl FnMut(u64, u64, u64)) {
        // Trailing axes that the overlap spans fully in both tiles are merged into one run.
        let is_full = |axis: usize| {
            let length = self.runs_by_axis[axis][0].length;
            length == self.tile_shape[axis] && length == other_tile.shape[axis]
        };
        let Some(run_axis) = (0..self.tile_shape.len()).rfind(|&axis| !is_full(axis)) else {
            return callback(0, 0, count_elements(&self.tile_shape));
        };
        let inner_count = count_elements(&self.tile_shape[run_axis + 1..]);
        self.visit_axis(other_tile, 0, run_axis, [0, 0], &mut |index_in_other, index_in_tile, length| {
            callback(index_in_other * inner_count, index_in_tile * inner_count, length * inner_count)
        });
    }

    /// `outer_indexes` are the linear indexes over the preceding axes, in the other tile and in the tile.
    fn visit_axis(
        &self,
        other_tile: &Tile,
        axis: usize,
        run_axis: usize,
        outer_indexes: [u64; 2],
        callback: &mut impl FnMut(u64, u64, u64),
    ) {
        for run in &self.runs_by_axis[axis] {
            let index_in_other =
                outer_indexes[0] * other_tile.shape[axis] + (run.index_in_other - other_tile.start[axis]);
            let index_in_tile = outer_indexes[1] * self.tile_shape[axis] + run.index_in_tile;
            if axis == run_axis {
                callback(index_in_other, index_in_tile, run.length);
                continue;
            }
            for step in 0..run.length {
                let indexes = [index_in_other + step, index_in_tile + step];
                self.visit_axis(other_tile, axis + 1, run_axis, indexes, callback);
            }
        }
    }
}

impl Selection {
    /// Calls `callback(index_in_chunk, index_in_tile, length)` for each run of elements that is contiguous in
    /// both `chunk` and `tile`. The indexes are row-major, and all three arguments count elements.
    pub fn for_each_run(&self, tile: &Tile, chunk: &Tile, mut callback: impl FnMut(usize, usize, usize)) {
        let hyperslabs = Vec::from_fn(chunk.start.len(), |axis| [chunk.start[axis], 1, chunk.shape[axis], 1]);
        if let Some(overlap) = Overlap::new(self, tile, &Self::from_hyperslabs(&hyperslabs)) {
            overlap.for_each_run(&Tile::from_dims(&chunk.shape), |index_in_chunk, index_in_tile, length| {
                callback(index_in_chunk as usize, index_in_tile as usize, length as usize)
            });
        }
    }
}
