//! Distributes a comparison over worker processes: forked children, or the other MPI ranks of ph5diff.
//!
//! A worker receives a batch of object pairs and responds with which are equal. The parent collects all responses
//! and then runs the serial comparison, which skips the equal pairs. So a worker prints nothing, and neither the
//! output nor the exit status depends on the number of workers.

use super::attributes::compare_attribute_lists;
use super::context::{DiffContext, PairState};
use super::datasets::{ReachedBy, compare_datasets};
use super::listing::{Origin, ReferenceComparer};
use crate::hdf5::object::location::{Handle, Location};
use crate::hdf5::object::reference::Reference;
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::{run_probe, suppress_error_output, sys};
use crate::host::workers::{Dispatcher, JobResult, JobRunner, WorkerChannels};
use crate::model::diff::options::DiffOptions;
use crate::model::traverse::links::LinkStack;
use crate::model::traverse::objects::Token;
use crate::model::{ErrorKind, Result, TryGrow, TryInsert};
use crate::tools::traverse::index::find_token_path;
use ahash::AHashSet;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::ffi::CStr;
use std::mem;

const MAX_BATCH_LENGTH: usize = 256;
/// No worker is forked until this many pairs have been found.
const MIN_PAIR_COUNT_FOR_FORK: usize = 256;
/// Before the first fork, the parent skips larger datasets: they could start the thread pool, which prevents forking.
const MAX_BYTES_BEFORE_FORK: u64 = 16 << 10;
/// The parent compares a larger dataset faster, with threads.
const MAX_FORKED_WORKER_BYTES: u64 = 2 << 20;

/// One object token from each file named on the command line.
type TokenPair = [Token; 2];

/// A worker's result for a pair of groups or of equal datasets.
#[derive(Deserialize, Serialize)]
pub struct PairResult {
    object_type: sys::H5O_type_t,
    /// For groups, whether the attributes are equal.
    is_equal: bool,
    has_attributes: bool,
    is_inexact: bool,
    /// The targets of the hard links that have the same name in both groups.
    members: Vec<TokenPair>,
}

/// Fails for any reference: comparing the targets needs their paths, which only the parent knows.
struct RejectingReferenceComparer;

impl ReferenceComparer for RejectingReferenceComparer {
    fn compare_references(
        &mut self,
        _: &mut DiffContext,
        _: &[Reference; 2],
        _: &Origin,
        _: bool,
    ) -> Result<Option<u64>> {
        Err(ErrorKind::Aborted.into())
    }
}

/// Compares pairs without printing. A pair is declined if it differs, is unreadable, or needs the parent's state.
pub struct PairComparer<'a, 'c> {
    /// `None` if a file could not be opened.
    pub context: Option<&'a mut DiffContext<'c>>,
    pub max_dataset_bytes: u64,
}

impl JobRunner for PairComparer<'_, '_> {
    type Job = TokenPair;
    type Output = PairResult;

    fn run_job(&mut self, &tokens: &TokenPair, later_pairs: &[TokenPair]) -> Option<PairResult> {
        let context = self.context.as_deref_mut()?;
        let was_inexact = mem::take(&mut context.is_inexact);
        let compare =
            |context: &mut DiffContext| compare_pair(context, tokens, later_pairs, self.max_dataset_bytes);
        let (result, _) = suppress_error_output(|| context.compare_silently(compare));
        context.is_inexact = was_inexact;
        result.ok()?
    }
}

fn compare_pair(
    context: &mut DiffContext,
    tokens: TokenPair,
    later_pairs: &[TokenPair],
    max_bytes: u64,
) -> Result<Option<PairResult>> {
    let sides = context.get_sides([c""; 2]);
    let handles = sides.try_map_sides(|side| {
        let tree = &mut context.trees.sides[side];
        tree.graph.open_by_token(tree.file, tokens[side], later_pairs.iter().map(|pair| pair[side]))
    })?;
    let objects = handles.each_ref().map(|handle| **handle);
    let [object_type @ (sys::H5O_TYPE_GROUP | sys::H5O_TYPE_DATASET), second_type] =
        objects.map(Location::get_object_type)
    else {
        return Ok(None);
    };
    if object_type != second_type {
        return Ok(None);
    }
    let previous_diagnostic_count = context.reporter.diagnostic_count;
    let count_matched_patterns = |options: &DiffOptions| {
        options.exclusions.attribute_patterns.iter().filter(|pattern| pattern.has_matched()).count()
    };
    let previous_pattern_count = count_matched_patterns(context.options);
    let attributes = compare_attribute_lists(context, &mut RejectingReferenceComparer, objects, sides.paths);
    let is_group = object_type == sys::H5O_TYPE_GROUP;
    let reached_by = ReachedBy::Worker { max_bytes };
    let is_equal = matches!(attributes, Ok((0, _)))
        && (is_group
            || compare_datasets(context, &mut RejectingReferenceComparer, objects, sides.paths, reached_by, None)?
                .has_no_findings())
        // The parent must see a match of each pattern itself.
        && count_matched_patterns(context.options) == previous_pattern_count
        && context.reporter.diagnostic_count == previous_diagnostic_count;
    let members = if is_group { list_common_members(context, handles)? } else { Vec::new() };
    let has_attributes = matches!(attributes, Ok((_, true)));
    let result =
        PairResult { object_type, is_equal, has_attributes, is_inexact: context.is_inexact, members };
    Ok((is_equal || is_group).then_some(result))
}

fn list_common_members(context: &mut DiffContext, groups: [Handle; 2]) -> Result<Vec<TokenPair>> {
    let mut links = [LinkStack::default(), LinkStack::default()];
    for (side, group) in groups.into_iter().enumerate() {
        context.trees.list_main_file_links(side, group, &mut links[side])?;
    }
    let (mut indexes, mut members) = ([0; 2], Vec::new());
    while indexes[0] < links[0].len() && indexes[1] < links[1].len() {
        let order = links[0].get_name(indexes[0]).cmp(links[1].get_name(indexes[1]));
        if let (Ordering::Equal, [Some(first), Some(second)]) =
            (order, [0, 1].map(|side| links[side].get_link(indexes[side]).hard_link_token()))
        {
            members.try_push([first.__data, second.__data])?;
        }
        indexes[0] += usize::from(order.is_le());
        indexes[1] += usize::from(order.is_ge());
    }
    Ok(members)
}

#[derive(Default)]
struct PairQueue {
    pending: Vec<TokenPair>,
    /// Each object of the first file is queued at most once, so the work is linear for any link graph.
    queued: AHashSet<Token>,
}

impl PairQueue {
    /// Marks the pair `tokens` if it is equal, and queues its members.
    fn record_result(
        &mut self,
        context: &mut DiffContext,
        tokens: TokenPair,
        result: PairResult,
    ) -> Result<()> {
        let PairResult { object_type, is_equal, has_attributes, is_inexact, members } = result;
        for member in members.into_iter().rev() {
            if self.queued.try_add(member[0])? {
                self.pending.try_push(member)?;
            }
        }
        if is_equal {
            let pair = context.trees.register_pair(tokens, object_type)?;
            *context.pairs.get_state_mut(pair)? = PairState {
                is_known_equal: true,
                are_values_known_equal: true,
                has_attributes,
                ..PairState::default()
            };
            context.is_inexact |= is_inexact;
        }
        Ok(())
    }
}

/// Uses `workers` to mark the equal pairs among those that hard links reach from `start_paths`. `are_forked` is
/// false for MPI ranks, which already run.
pub fn mark_equal_pairs(
    context: &mut DiffContext,
    start_paths: [&CStr; 2],
    workers: &mut dyn WorkerChannels,
    are_forked: bool,
) -> Result<()> {
    let files = context.get_sides(start_paths).files;
    // Only tokens of the native VOL connector are valid in another process.
    let get_start_token = |side: usize| context.trees.find_main_file_token(side, start_paths[side]);
    let (Some([Some(first), Some(second)]), [Connector::Native, Connector::Native]) =
        (run_probe(|| Ok([get_start_token(0)?, get_start_token(1)?]))?, files.map(Connector::from_location))
    else {
        return Ok(());
    };
    let mut queue = PairQueue { pending: vec![[first, second]], queued: [first].into() };
    while are_forked && queue.queued.len() < MIN_PAIR_COUNT_FOR_FORK {
        let Some(tokens) = queue.pending.pop() else { return Ok(()) };
        let result = PairComparer { context: Some(context), max_dataset_bytes: MAX_BYTES_BEFORE_FORK }
            .run_job(&tokens, &queue.pending);
        result.map_or(Ok(()), |result| queue.record_result(context, tokens, result))?;
        context.state.update_progress(start_paths[0].to_bytes(), 2, None);
    }
    let mut dispatcher = Dispatcher::new(workers);
    loop {
        while !queue.pending.is_empty()
            && dispatcher.is_within_decline_limit(queue.queued.len())
            && dispatcher.ensure_idle_worker(&mut PairComparer {
                context: Some(context),
                max_dataset_bytes: MAX_FORKED_WORKER_BYTES,
            })
        {
            // Smaller batches at the start and the end balance the load, whatever the dataset sizes.
            let max_length = (queue.queued.len() - queue.pending.len()).min(MAX_BATCH_LENGTH);
            let length = (queue.pending.len() / (2 * dispatcher.busy_count() + 2)).min(max_length).max(1);
            let batch = Vec::from_iter(queue.pending.drain(queue.pending.len() - length..).rev());
            dispatcher.send_batch(batch, |tokens| tokens)?;
        }
        if dispatcher.busy_count() == 0 {
            return Ok(());
        }
        let previous_object_count = context.trees.object_count;
        for (tokens, result) in dispatcher.receive_batch()? {
            match result {
                JobResult::Completed(result) => queue.record_result(context, tokens, result)?,
                JobResult::Declined => {}
                JobResult::Failed(error) => {
                    let path = find_token_path(context.state, files[0], tokens[0])?;
                    return Err(files[0].add_object_context("compare", &path, error));
                }
            }
        }
        let new_object_count = context.trees.object_count - previous_object_count;
        context.state.update_progress(start_paths[0].to_bytes(), new_object_count, None);
    }
}
