//! The state that all steps of one comparison share.

use super::copy_changes::CopyChanges;
use super::report::{Outcome, Reporter};
use super::trees::FileTrees;
use crate::hdf5::datatype::memory_type::MemoryTypeCache;
use crate::hdf5::file::File;
use crate::hdf5::object::location::{IterationOrder, Location};
use crate::hdf5::traverse::graph::{HeaderDetail, ReadOptions};
use crate::model::datatype::descriptor::TypeDescriptor;
use crate::model::diff::findings::Verdict;
use crate::model::diff::options::DiffOptions;
use crate::model::diff::pairing::PairingRules;
use crate::model::diff::summary::DifferenceSummary;
use crate::model::diff::tolerance::Tolerance;
use crate::model::diff::tolerance_rules::ToleranceId;
use crate::model::traverse::eviction::CacheSharing;
use crate::model::traverse::objects::ObjectId;
use crate::model::{Error, Result, try_allocate};
use crate::tools::state::ThreadState;
use ahash::AHashMap;
use std::ffi::CStr;
use std::rc::Rc;

/// One object from each file.
pub type ObjectPair = [ObjectId; 2];

/// The two files and an object path in each, for error messages. Side 0 is the first file, side 1 the second.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub files: [Location; 2],
    pub paths: [&'a CStr; 2],
}

impl Sides<'_> {
    pub fn add_context(&self, side: usize, error: Error) -> Error {
        self.files[side].add_object_context("read", self.paths[side].to_bytes(), error)
    }

    /// Calls `read` for side 0 and then side 1. Adds the file name and the path of the failing side to an
    /// error.
    pub fn try_map_sides<T>(&self, mut read: impl FnMut(usize) -> Result<T>) -> Result<[T; 2]> {
        let mut read_side = |side| read(side).map_err(|error| self.add_context(side, error));
        Ok([read_side(0)?, read_side(1)?])
    }
}

/// The comparison state of a pair of objects, so that each pair is compared once even if many paths reach it.
#[derive(Clone, Copy, Default)]
pub struct PairState {
    /// The objects were compared as a row, including their attributes.
    pub is_compared: bool,
    /// The objects were compared as a row, possibly without their attributes.
    pub has_row: bool,
    /// The objects are equal, and `-v` prints no diagnostic for them.
    pub is_known_equal: bool,
    /// The values are equal and have no diagnostic, or their comparison is in progress.
    pub are_values_known_equal: bool,
    pub has_attributes: bool,
    pub is_excluded: bool,
    /// So far the objects were reached only through references.
    pub is_deferred: bool,
    /// The values were not compared immediately, because the reference chain exceeded the depth limit.
    pub exceeds_depth_limit: bool,
    /// Whether both objects have the same path. `None` until it is computed.
    pub has_same_path: Option<bool>,
    /// The tolerance for which the results hold.
    pub tolerance_id: ToleranceId,
}

/// The cached result for two datasets that have differences or diagnostics.
#[derive(Clone, Default)]
pub struct DatasetResult {
    pub difference_count: u64,
    pub is_mismatch: bool,
    /// Whether `-v` prints any output for individual elements.
    pub has_listing: bool,
    /// The number of bytes compared so far to list the differences.
    pub listed_bytes: u64,
    /// `None` once it is reported.
    pub verdict: Option<Verdict>,
}

impl DatasetResult {
    pub fn has_no_findings(&self) -> bool {
        self.difference_count == 0 && self.verdict.is_none()
    }
}

#[derive(Default)]
pub struct PairTable {
    states: AHashMap<ObjectPair, PairState>,
    pub dataset_results: AHashMap<ObjectPair, DatasetResult>,
}

impl PairTable {
    pub fn get_state(&self, pair: ObjectPair) -> PairState {
        self.states.get(&pair).copied().unwrap_or_default()
    }

    pub fn get_state_mut(&mut self, pair: ObjectPair) -> Result<&mut PairState> {
        try_allocate(|| self.states.try_reserve(1))?;
        Ok(self.states.entry(pair).or_default())
    }
}

pub struct DiffContext<'a> {
    pub state: &'a ThreadState,
    pub options: &'a DiffOptions,
    /// The tolerance for the objects that are being compared.
    pub tolerance: Rc<Tolerance>,
    /// The objects of the row that is being compared.
    pub row_pair: Option<ObjectPair>,
    pub trees: FileTrees,
    pub memory_types: MemoryTypeCache,
    pub pairs: PairTable,
    pub reporter: Reporter,
    /// Set while h5repack verifies a copy.
    pub copy_changes: Option<&'a CopyChanges>,
    /// Whether any values may have compared equal without being bitwise identical.
    pub is_inexact: bool,
}

impl<'a> DiffContext<'a> {
    /// `header_detail` selects how much of each object header is read, and `cache_sharing` the eviction
    /// policy of the metadata caches.
    pub fn new(
        state: &'a ThreadState,
        options: &'a DiffOptions,
        files: [Location; 2],
        header_detail: HeaderDetail,
        cache_sharing: CacheSharing,
    ) -> Result<Self> {
        files
            .into_iter()
            .try_for_each(|file| File::from_object(file).map(|file| file.disable_threads_under_mpi()))?;
        let read_options =
            ReadOptions { cache_sharing, ..ReadOptions::new(IterationOrder::BY_NAME, header_detail) };
        Ok(Self {
            state,
            options,
            tolerance: options.tolerances.select_tolerance(b"/").1,
            row_pair: None,
            trees: FileTrees::new(files, read_options, options.follows_links)?,
            memory_types: MemoryTypeCache::default(),
            pairs: PairTable::default(),
            reporter: Reporter::new(options.verbosity),
            copy_changes: None,
            is_inexact: false,
        })
    }

    /// Returns the rules for traversing the files with the options of the command line.
    pub fn get_pairing_rules(
        &self,
        searches_unlisted_groups: bool,
        uses_inference: bool,
    ) -> PairingRules<'a> {
        let DiffOptions { exclusions, tolerances, follows_links, .. } = self.options;
        PairingRules {
            exclusions,
            tolerances,
            follows_links: *follows_links,
            searches_unlisted_groups,
            uses_inference,
        }
    }

    /// Selects the tolerance for the objects `pair` at `path`. Discards their results for another tolerance.
    pub fn select_tolerance(&mut self, pair: ObjectPair, path: &[u8]) -> Result<()> {
        if !self.options.tolerances.depends_on_path() {
            return Ok(());
        }
        let (tolerance_id, tolerance) = self.options.tolerances.select_tolerance(path);
        self.tolerance = tolerance;
        let state = self.pairs.get_state_mut(pair)?;
        if state.tolerance_id != tolerance_id {
            *state = PairState {
                is_compared: false,
                is_known_equal: false,
                are_values_known_equal: false,
                tolerance_id,
                ..*state
            };
            self.pairs.dataset_results.remove(&pair);
        }
        Ok(())
    }

    /// Returns the finding for values that were compared, unless there is nothing to report.
    pub fn build_verdict(&self, summary: DifferenceSummary, total_count: u64) -> Option<Verdict> {
        let has_margin = self.options.verbosity.prints_json && summary.maxima[0].is_some();
        (summary.element_count > 0 || has_margin)
            .then(|| Verdict::Compared { summary: summary.into(), total_count })
    }

    pub fn get_sides<'p>(&self, paths: [&'p CStr; 2]) -> Sides<'p> {
        Sides { files: self.trees.sides.each_ref().map(|tree| tree.file), paths }
    }

    /// Runs `compare` without printing. Returns its result and its outcome, which is not added to the
    /// reporter's.
    pub fn compare_silently<T>(&mut self, compare: impl FnOnce(&mut Self) -> T) -> (T, Outcome) {
        let saved_state = self.reporter.enter_silent_mode();
        let result = compare(self);
        (result, self.reporter.exit_silent_mode(saved_state))
    }

    /// Reports an error that affects only the objects at `paths`, marks the run as failed, and returns 0
    /// differences. Any other error is propagated.
    pub fn recover_from_error(&mut self, paths: [&CStr; 2], difference_count: Result<u64>) -> Result<u64> {
        difference_count.or_else(|error| {
            let error = self.trees.sides[0].file.add_object_context("compare", paths[0].to_bytes(), error);
            self.reporter.report_error(paths[0], error).map(|()| 0)
        })
    }

    /// Adds `element_count` global heap objects to the expected load of the metadata caches, if `descriptor`
    /// has variable-length data: global heaps are read through the metadata cache.
    pub fn account_for_heap_reads(&mut self, descriptor: &TypeDescriptor, element_count: u64) {
        const HEAP_OBJECT_SIZE: u64 = 48;
        if descriptor.owns_memory() {
            for tree in &mut self.trees.sides {
                tree.graph.cache.add_expected_bytes(element_count.saturating_mul(HEAP_OBJECT_SIZE) as usize);
            }
        }
    }

    pub fn record_statistics(&self) {
        let stats = &self.state.process.stats;
        stats.walk_count.add(2);
        stats.object_count.add(self.trees.object_count);
        stats
            .read_ahead_count
            .add(self.trees.sides.iter().filter(|tree| tree.graph.is_read_ahead_active()).count() as u64);
    }
}
