//! Counts and lists the differences of values that are in memory, element by element.

use super::context::DiffContext;
use crate::hdf5::datatype::values::BufferSlice;
use crate::hdf5::object::location::Location;
use crate::hdf5::object::reference::Reference;
use crate::hdf5::sys;
use crate::host::terminal;
use crate::model::Result;
use crate::model::dataspace::selection::Selection;
use crate::model::dataspace::tiles::Tile;
use crate::model::datatype::descriptor::{TypeClass, ValueSlice};
use crate::model::diff::listing::DifferenceListing;
use crate::model::diff::plan::ComparisonPlan;
use crate::model::diff::summary::DifferenceSummary;
use crate::model::diff::tolerance::Tolerance;
use crate::model::diff::values::{Difference, DifferenceSink};
use crate::model::fallible::get_or_try_init;
use crate::model::traverse::objects::FileNumber;
use std::cell::OnceCell;
use std::ffi::CStr;

/// The two datasets or attributes that values were read from.
pub struct Origin<'a> {
    pub containers: [Location; 2],
    /// The names that a listing prints.
    pub names: [&'a CStr; 2],
    /// The paths of the datasets, or of the attributes' parent objects.
    pub paths: [&'a CStr; 2],
    /// Whether the values were reached from an object's attributes, with no dataset in between.
    pub is_in_attribute: bool,
    /// Whether these are `REFERENCE_LIST` attributes of dimension scales.
    pub is_scale_list: bool,
    file_numbers: OnceCell<[FileNumber; 2]>,
}

impl<'a> Origin<'a> {
    pub fn new(containers: [Location; 2], names: [&'a CStr; 2], paths: [&'a CStr; 2]) -> Self {
        Self {
            containers,
            names,
            paths,
            is_in_attribute: false,
            is_scale_list: false,
            file_numbers: OnceCell::new(),
        }
    }

    pub fn get_file_numbers(&self) -> Result<[FileNumber; 2]> {
        let get_file_number =
            |side: usize| self.containers[side].get_info(sys::H5O_INFO_BASIC).map(|info| info.fileno);
        get_or_try_init(&self.file_numbers, || Ok([get_file_number(0)?, get_file_number(1)?])).copied()
    }
}

/// Compares the targets of references, which recursively compares datasets and attributes.
pub trait ReferenceComparer {
    /// Returns the number of differences, or `None` if the targets do not correspond, for example in kind.
    /// `is_nested` is true for references inside compound, array and variable-length datatypes.
    fn compare_references(
        &mut self,
        context: &mut DiffContext,
        references: &[Reference; 2],
        origin: &Origin,
        is_nested: bool,
    ) -> Result<Option<u64>>;
}

/// Lists the differences of two datasets or attributes, whose tiles it receives in row-major order.
pub struct DifferenceLister<'a> {
    origin: &'a Origin<'a>,
    plan: &'a ComparisonPlan,
    selection: &'a Selection,
    listing: DifferenceListing<'a>,
    /// Upstream reads a large dataset in slabs of this shape, and prints a heading for each.
    pub slab_shape: Option<Vec<u64>>,
    last_slab_index: Vec<u64>,
    /// Whether to stop at the `--count` limit. Otherwise the remaining elements are still compared, for the
    /// summary or for references.
    pub stops_at_count_limit: bool,
    /// The number of differences found until the `--count` limit was reached.
    pub difference_count: u64,
    /// Complete only if findings are reported, and `stops_at_count_limit` is false.
    pub summary: DifferenceSummary,
}

impl<'a> DifferenceLister<'a> {
    pub fn new(
        tolerance: &Tolerance,
        origin: &'a Origin,
        plan: &'a ComparisonPlan,
        dims: &'a [u64],
        selection: &'a Selection,
    ) -> Self {
        let names = origin.names.map(CStr::to_bytes);
        let is_relative = tolerance.is_relative();
        Self {
            origin,
            plan,
            selection,
            listing: DifferenceListing { text: Vec::new(), names, dims, is_relative, has_heading: false },
            slab_shape: None,
            last_slab_index: Vec::new(),
            stops_at_count_limit: false,
            difference_count: 0,
            summary: DifferenceSummary::default(),
        }
    }

    /// Compares `slices`, the values of `tile` in each file. Returns whether to continue with the next tile.
    pub fn compare_tile(
        &mut self,
        context: &mut DiffContext,
        reference_comparer: &mut dyn ReferenceComparer,
        tile: &Tile,
        slices: [BufferSlice; 2],
    ) -> Result<bool> {
        let (tolerance, plan) = (context.tolerance.clone(), self.plan);
        if context.options.verbosity.reports_findings() && !self.stops_at_count_limit {
            let get_position = |index| self.selection.get_element_coordinates(tile, index as u64);
            let (_, summary) = plan.summarize_differences(slices, &tolerance, &get_position)?;
            // The sink counts the elements, because it also compares references.
            self.summary.merge_summary(DifferenceSummary { element_count: 0, ..summary });
        }
        let is_nested = !matches!(slices[0].descriptor().class(), TypeClass::Reference(_));
        context.account_for_heap_reads(slices[0].descriptor(), slices[0].len() as u64);
        let mut sink = TileSink { lister: self, context, reference_comparer, tile, is_nested };
        let result = plan.compare_values(slices, &tolerance, &mut sink);
        sink.flush_listing();
        result.map(|_| sink.should_keep_comparing())
    }
}

struct TileSink<'t, 'a, 'c> {
    lister: &'t mut DifferenceLister<'a>,
    context: &'t mut DiffContext<'c>,
    reference_comparer: &'t mut dyn ReferenceComparer,
    tile: &'t Tile,
    is_nested: bool,
}

impl TileSink<'_, '_, '_> {
    fn is_below_count_limit(&self) -> bool {
        self.context.options.max_difference_count.is_none_or(|limit| self.lister.difference_count < limit)
    }

    fn should_keep_comparing(&self) -> bool {
        !self.lister.stops_at_count_limit || self.is_below_count_limit()
    }

    /// Returns the coordinates of the element at `index` in the tile, or `None` if differences are not being
    /// listed.
    fn get_listed_position(&self, index: usize) -> Option<Vec<u64>> {
        (self.context.reporter.verbosity.lists_values() && self.is_below_count_limit())
            .then(|| self.lister.selection.get_element_coordinates(self.tile, index as u64))
    }

    fn flush_listing(&mut self) {
        if !self.lister.listing.text.is_empty() {
            terminal::print_parts(&[&self.lister.listing.text]);
            self.lister.listing.text.clear();
        }
    }
}

impl<'v> DifferenceSink<BufferSlice<'v>> for TileSink<'_, '_, '_> {
    fn record_difference(&mut self, index: usize, difference: Difference) {
        let Some(position) = self.get_listed_position(index) else { return };
        let DifferenceLister { slab_shape, last_slab_index, listing, .. } = self.lister;
        if let Some(slab_shape) = slab_shape {
            let slab_index =
                position.iter().zip(&*slab_shape).map(|(coordinate, length)| coordinate / length);
            if !slab_index.clone().eq(last_slab_index.iter().copied()) {
                *last_slab_index = slab_index.collect();
                listing.has_heading = false;
            }
        }
        listing.write_difference(&position, difference);
    }

    fn compare_references(&mut self, index: usize, pair: [BufferSlice<'v>; 2]) -> Result<u64> {
        self.flush_listing();
        let is_printed = self.is_below_count_limit();
        let pair = pair.map(BufferSlice::as_reference);
        let mut compare = |context: &mut DiffContext| {
            self.reference_comparer.compare_references(context, &pair, self.lister.origin, self.is_nested)
        };
        let count =
            if is_printed { compare(self.context) } else { self.context.compare_silently(compare).0 }?;
        if count.is_none()
            && let Some(position) = self.get_listed_position(index)
        {
            self.lister.listing.write_message(&position, "references to different targets");
        }
        Ok(count.unwrap_or(1))
    }

    fn finish_value(&mut self, _: usize, count: u64) -> bool {
        if self.is_below_count_limit() {
            self.lister.difference_count = self.lister.difference_count.saturating_add(count);
        }
        self.lister.summary.element_count += 1;
        if self.lister.listing.text.len() >= 1 << 16 {
            self.flush_listing();
        }
        self.should_keep_comparing()
    }
}
