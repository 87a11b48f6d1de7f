//! Compares the two objects or links of one row.

use super::attributes::compare_attribute_lists;
use super::context::{DiffContext, ObjectPair, PairState};
use super::datasets::{ReachedBy, compare_datasets_once};
use super::references::ReferenceFollower;
use super::report::{Reporter, print_count};
use super::trees::{LinkTarget, TargetHandle};
use crate::hdf5::sys;
use crate::model::diff::findings::{Reason, Verdict};
use crate::model::diff::plan::ComparisonPlan;
use crate::model::{Error, Result};
use crate::tools::traverse::links::SOFT_LINK;
use crate::upstream::diff::get_object_type_name;
use std::ffi::CStr;

/// A row whose path exists in both files.
pub struct RowPair<'a> {
    pub targets: [&'a mut LinkTarget; 2],
    pub paths: [&'a CStr; 2],
    pub with_attributes: bool,
    pub reached_by: ReachedBy,
}

/// Compares the two targets of `row`, and returns the number of differences.
pub fn compare_row(
    context: &mut DiffContext,
    reference_follower: &mut ReferenceFollower,
    row: &mut RowPair,
) -> Result<u64> {
    let RowPair { ref targets, paths, .. } = *row;
    let is_dangling = targets
        .each_ref()
        .map(|target| matches!(target.handle, TargetHandle::Link { is_dangling: true, .. }));
    if is_dangling != [false; 2] {
        return Ok(compare_dangling_links(context, is_dangling, paths));
    }
    if targets[0].target_type != targets[1].target_type {
        let [first, second] = [0, 1].map(|side| {
            [b"<", paths[side].to_bytes(), b"> is of type ", get_object_type_name(targets[side].target_type)]
                .concat()
        });
        context.reporter.report_incomparable_pair(&[&first, b" and ", &second]);
        context.reporter.report_finding(paths, None, Verdict::Mismatch(Reason::Type));
        return Ok(0);
    }
    let Some(pair) = targets[0].info.object.zip(targets[1].info.object) else {
        return Ok(compare_links(&mut context.reporter, [targets[0], targets[1]], paths));
    };
    let difference_count = compare_objects(context, reference_follower, row, pair.into());
    context.recover_from_error(paths, difference_count)
}

/// Prints upstream's `-v` line for the dangling link at `path` in the file `side`.
pub fn report_dangling_link(reporter: &Reporter, is_error: bool, side: usize, path: &CStr) {
    let label: &[u8] = if is_error { b"Warning:" } else { [b"obj1", b"obj2"][side] };
    reporter.print_if_verbose(&[label, b" <", path.to_bytes(), b"> is a dangling link.\n"]);
}

fn compare_dangling_links(context: &mut DiffContext, is_dangling: [bool; 2], paths: [&CStr; 2]) -> u64 {
    let (reporter, is_error) = (&mut context.reporter, context.options.rejects_dangling_links);
    if is_dangling == [true; 2] && !is_error {
        reporter.print_result("dangling link", paths, 0);
        return 0;
    }
    let side = usize::from(!is_dangling[0]);
    report_dangling_link(reporter, is_error, side, paths[side]);
    reporter.outcome.has_failed |= is_error;
    if !is_error {
        reporter.report_finding(paths, None, Verdict::Mismatch(Reason::Link));
    }
    if !is_error && !reporter.verbosity.is_quiet {
        print_count(1);
    }
    (!is_error).into()
}

fn compare_links(reporter: &mut Reporter, targets: [&LinkTarget; 2], paths: [&CStr; 2]) -> u64 {
    let [first, second] = targets.map(|target| match &target.handle {
        TargetHandle::Link { info, value, .. } => (info.type_, value.as_bytes()),
        _ => unreachable!("both targets are links"),
    });
    let label = match [first.0, second.0] {
        _ if targets[0].target_type == SOFT_LINK => "link",
        [sys::H5L_TYPE_EXTERNAL, sys::H5L_TYPE_EXTERNAL] => "external link",
        _ => "user defined link",
    };
    let difference_count = u64::from(first != second);
    reporter.print_result(label, paths, difference_count);
    if first != second {
        reporter.report_finding(paths, None, Verdict::Mismatch(Reason::Link));
    }
    difference_count
}

fn are_committed_datatypes_different(context: &DiffContext, row: &mut RowPair) -> Result<bool> {
    let sides = context.get_sides(row.paths);
    let datatypes = sides.try_map_sides(|side| row.targets[side].open_object())?;
    let mut is_equal = datatypes[0].is_type_equal_to(datatypes[1])?;
    if context.copy_changes.is_some() {
        // h5repack's `-n` may have converted the datatype. The datasets and attributes that use it are still
        // compared.
        let memory_types = sides.try_map_sides(|side| context.memory_types.get_or_insert(datatypes[side]))?;
        is_equal |= ComparisonPlan::new(memory_types.each_ref().map(|memory_type| memory_type.descriptor()))
            .is_some();
    }
    Ok(!is_equal)
}

fn compare_objects(
    context: &mut DiffContext,
    reference_follower: &mut ReferenceFollower,
    row: &mut RowPair,
    pair: ObjectPair,
) -> Result<u64> {
    let (paths, object_type) = (row.paths, row.targets[0].target_type);
    let label = match object_type {
        sys::H5O_TYPE_GROUP => "group",
        sys::H5O_TYPE_DATASET => "dataset",
        sys::H5O_TYPE_NAMED_DATATYPE => "datatype",
        _ => return Err(Error::unreadable(format_args!("unknown object type {object_type}"))),
    };
    let pair_state = context.pairs.get_state_mut(pair)?;
    let previous_state = *pair_state;
    pair_state.is_compared |= row.with_attributes;
    pair_state.has_row |= !reference_follower.is_comparing_deferred;
    let Reporter { verbosity, diagnostic_count: previous_diagnostic_count, .. } = context.reporter;
    if context.trees.is_same_object(pair) && !context.options.has_subsets() {
        context.reporter.print_values_header(label, paths);
        context.reporter.print_values_footer(label, paths, 0);
        return Ok(0);
    }

    if !previous_state.is_compared {
        context.state.start_phase_object(|| row.targets[0].open_object());
    }
    let mut difference_count = 0;
    if object_type == sys::H5O_TYPE_DATASET {
        context.reporter.print_values_header(label, paths);
        // As in upstream, the attributes are compared even if the values cannot be.
        let targets = row.targets.each_mut().map(|target| &mut **target);
        let result = compare_datasets_once(context, reference_follower, targets, pair, paths, row.reached_by);
        difference_count = context.recover_from_error(paths, result)?;
        context.reporter.print_values_footer(label, paths, difference_count);
    } else {
        if object_type == sys::H5O_TYPE_NAMED_DATATYPE && !previous_state.is_known_equal {
            difference_count = are_committed_datatypes_different(context, row)?.into();
        }
        context.reporter.print_result(label, paths, difference_count);
        if difference_count > 0 {
            context.reporter.report_finding(paths, None, Verdict::Mismatch(Reason::Type));
        }
    }

    let prints_equal_attributes =
        verbosity.lists_values() && (previous_state.has_attributes || verbosity.level > 0);
    if row.with_attributes && (!previous_state.is_known_equal || prints_equal_attributes) {
        let objects = context.get_sides(paths).try_map_sides(|side| row.targets[side].open_object())?;
        let (attribute_difference_count, has_attributes) =
            compare_attribute_lists(context, reference_follower, objects, paths)?;
        difference_count = difference_count.saturating_add(attribute_difference_count);
        let is_equal =
            difference_count == 0 && context.reporter.diagnostic_count == previous_diagnostic_count;
        let pair_state = context.pairs.get_state_mut(pair)?;
        *pair_state = PairState { is_known_equal: is_equal, has_attributes, ..*pair_state };
    }
    Ok(difference_count)
}
