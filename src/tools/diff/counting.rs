//! Counts the differences of two datasets without listing them, for h5diff and for h5repack's read-back.
//!
//! Each chunk is decoded once. Where neither dataset has allocated storage, the fill values are compared once.

use crate::hdf5::datatype::values::ValueBuffer;
use crate::model::dataset::allocation::{find_first_uncovered_point, list_covering_tiles};
use crate::model::dataspace::selection::Selection;
use crate::model::dataspace::tiles::{Tile, count_elements};
use crate::model::datatype::descriptor::{PlainSlice, ValueSlice};
use crate::model::diff::plan::ComparisonPlan;
use crate::model::diff::summary::DifferenceSummary;
use crate::model::diff::tolerance::Tolerance;
use crate::model::{Result, TryGrow};
use crate::tools::pipeline::{Pipeline, TileBuffers, Tiles};
use std::sync::Arc;

/// How much detail to compute.
#[derive(Clone, Copy, PartialEq)]
pub enum CountMode {
    /// Stop reading at the first difference.
    FirstDifference,
    /// Read everything, but count a tile's differences only until they reach this limit.
    UpTo(u64),
    TotalWithSummary,
}

/// The result of counting. References are treated as equal.
#[derive(Default)]
pub struct Differences {
    pub count: u64,
    pub summary: DifferenceSummary,
    /// Whether any compared values may not be bitwise identical.
    pub is_inexact: bool,
    /// The tiles that contain all differences. `None` means the whole selection.
    pub tiles: Option<Vec<Tile>>,
}

impl Differences {
    fn merge_tile_result(&mut self, tile: Tile, other: Self) -> Result<()> {
        self.count = self.count.saturating_add(other.count);
        self.summary.merge_summary(other.summary);
        self.is_inexact |= other.is_inexact;
        if let (Some(tiles), 1..) = (&mut self.tiles, other.count) {
            tiles.try_push(tile)?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct DifferenceCounter<'a> {
    pub plan: &'a ComparisonPlan,
    pub tolerance: &'a Tolerance,
    pub mode: CountMode,
}

impl DifferenceCounter<'_> {
    /// Compares the values of `tile`. `count` returns the number of differences, if no summary is needed.
    fn compare_tile<'v>(
        self,
        slices: [impl ValueSlice<'v>; 2],
        selection: &Selection,
        tile: &Tile,
        count: impl FnOnce() -> Result<u64>,
    ) -> Result<Differences> {
        let get_position = |index| selection.get_element_coordinates(tile, index as u64);
        let (count, summary) = match self.mode {
            CountMode::TotalWithSummary => {
                self.plan.summarize_differences(slices, self.tolerance, &get_position)?
            }
            _ => (count()?, DifferenceSummary::default()),
        };
        Ok(Differences { count, summary, is_inexact: true, tiles: None })
    }

    fn count_buffer_differences(
        self,
        mut values: [ValueBuffer; 2],
        selection: &Selection,
        tile: &Tile,
    ) -> Result<Differences> {
        let slices = values.each_mut().map(ValueBuffer::as_slice);
        self.compare_tile(slices, selection, tile, || {
            self.plan.compare_values(slices, self.tolerance, &mut ())
        })
    }

    /// Compares the fill values, for the elements outside `allocated_tiles`.
    fn count_unallocated_differences(
        self,
        pipeline: &Pipeline<2>,
        tile_shape: &[u64],
        allocated_tiles: &[Tile],
    ) -> Result<Differences> {
        let dims = pipeline.dims();
        let Some(start) = find_first_uncovered_point(dims, tile_shape, allocated_tiles) else {
            return Ok(Differences::default());
        };
        let allocated_count = allocated_tiles.iter().map(|tile| count_elements(&tile.shape)).sum();
        let element_count = count_elements(dims).saturating_sub(allocated_count).max(1);
        let fill_values = pipeline.read_each_source(|source| source.reader.get_fill_value())?;
        let first_element = Tile { start, shape: vec![1; dims.len()] };
        let mut differences =
            self.count_buffer_differences(fill_values, &pipeline.sources[0].selection, &first_element)?;
        differences.summary.repeat_element(element_count);
        differences.count = differences.count.saturating_mul(element_count);
        Ok(differences)
    }

    pub fn count_differences(self, pipeline: &Pipeline<2>) -> Result<Differences> {
        let dims = pipeline.dims();
        if pipeline.sources[0].reader.dataset().extent().element_count() == 0 || count_elements(dims) == 0 {
            return Ok(Differences::default());
        }
        let tile_shape = pipeline.choose_tile_shape(None);
        let allocated_tiles =
            pipeline.list_allocated_regions().map(|regions| list_covering_tiles(dims, &tile_shape, regions));
        let mut total = match &allocated_tiles {
            Some(tiles) => self.count_unallocated_differences(pipeline, &tile_shape, tiles)?,
            None => Differences::default(),
        };
        total.tiles = (total.count == 0).then(Vec::new);
        let mut accumulate = |tile, differences| {
            total
                .merge_tile_result(tile, differences)
                .map(|()| total.count == 0 || self.mode != CountMode::FirstDifference)
        };

        let tiles = Tiles::new(dims, &tile_shape, allocated_tiles);
        let selection = &pipeline.sources[0].selection;
        if !pipeline.is_pointer_free() {
            pipeline.read_tiles(tiles, |tile, values| {
                accumulate(tile.clone(), self.count_buffer_differences(values, selection, tile)?)
            })?;
            return Ok(total);
        }
        let descriptors = pipeline.sources.each_ref().map(|source| source.reader.memory_type().descriptor());
        let count_tile_differences = |tile, [first, second]: TileBuffers<2>, _| {
            if self.plan.has_same_plain_type() && (Arc::ptr_eq(&first, &second) || first == second) {
                return Ok((tile, Differences::default()));
            }
            let slices = [PlainSlice(descriptors[0], &first), PlainSlice(descriptors[1], &second)];
            let limit = if let CountMode::UpTo(limit) = self.mode { limit } else { 1 };
            let count = || Ok(self.plan.count_differences(slices, self.tolerance, limit));
            let differences = self.compare_tile(slices, selection, &tile, count)?;
            Ok((tile, differences))
        };
        // A bytewise comparison is faster than sending the buffers to another thread.
        let is_cpu_bound = !self.plan.has_same_plain_type() || !self.tolerance.is_transitive();
        pipeline.transform_tiles(tiles, is_cpu_bound, count_tile_differences, |(tile, differences)| {
            accumulate(tile, differences)
        })?;
        Ok(total)
    }
}
