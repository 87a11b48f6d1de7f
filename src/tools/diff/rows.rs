//! The passes over both files: the path table of `-v`, the comparison of each row, and the comparison of
//! deferred objects.

use super::context::{DiffContext, PairState};
use super::datasets::ReachedBy;
use super::objects::{RowPair, compare_row};
use super::references::{ReferenceFollower, have_same_path};
use super::report::print_table_row;
use super::traversal::{RowVisitor, Traversal};
use super::trees::{LinkTarget, TargetHandle};
use crate::host::diagnostics::report_error;
use crate::host::terminal::print_parts;
use crate::model::diff::exclusions::Exclusions;
use crate::model::diff::pairing::{Pairing, PairingRules, Row, RowRole};
use crate::model::traverse::paths::ObjectPath;
use crate::model::{ErrorKind, Result, TryGrow};
use std::ffi::CStr;

struct TablePrinter;

impl RowVisitor for TablePrinter {
    const REPORTS_ERRORS: bool = false;

    fn visit_row(&mut self, _: &mut DiffContext, row: Row<LinkTarget>) -> Result<bool> {
        print_table_row(row.relative_path, row.targets.map(|target| target.is_some()));
        Ok(false)
    }
}

/// Prints the `-v` table that shows which files contain each path.
pub fn print_path_table(context: &mut DiffContext, start_paths: [&CStr; 2]) -> Result<()> {
    let heading = if start_paths == [c"/"; 2] { "file1     file2" } else { "group1   group2" };
    print_parts(&[format!("\n{heading}\n{:-<39}\n", "").as_bytes()]);
    let rules = context.get_pairing_rules(false, false);
    let result =
        Traversal { context, visitor: &mut TablePrinter }.visit_rows(rules, start_paths, RowRole::Listed);
    print_parts(&[b"\n"]);
    context.record_statistics();
    // The main comparison encounters any other error again, and reports it.
    result.err().filter(|error| error.kind() == ErrorKind::OutOfMemory).map_or(Ok(()), Err)
}

pub struct RowComparer<'a> {
    start_paths: [&'a CStr; 2],
    reference_follower: ReferenceFollower<'a>,
    pub first_differing_path: Option<Vec<u8>>,
}

impl<'a> RowComparer<'a> {
    pub fn new(start_paths: [&'a CStr; 2], exclusions: &'a Exclusions) -> Self {
        let reference_follower = ReferenceFollower::new(start_paths, exclusions);
        Self { start_paths, reference_follower, first_differing_path: None }
    }

    /// Compares all objects. Stores the outcome, including failures, in `context.reporter`.
    pub fn compare_all_objects(&mut self, context: &mut DiffContext) {
        let result = self.compare_paths(context);
        context.record_statistics();
        if let Err(error) = result.and_then(|()| self.compare_deferred_pairs(context)) {
            report_error(&error.add_operation_context("compare the files"));
            context.reporter.outcome.has_failed = true;
        }
    }

    fn compare_paths(&mut self, context: &mut DiffContext) -> Result<()> {
        let (start_paths, rules) = (self.start_paths, context.get_pairing_rules(true, true));
        let has_inferred =
            Traversal { context, visitor: self }.visit_rows(rules, start_paths, RowRole::Listed)?;
        let outcome = context.reporter.outcome;
        // Pairing infers equality by transitivity, which holds only for exact comparisons. Repeat without
        // inference.
        if has_inferred && context.is_inexact && !outcome.has_differences() && !outcome.has_failed {
            Traversal { context, visitor: self }.visit_rows(
                PairingRules { uses_inference: false, ..rules },
                start_paths,
                RowRole::Searched,
            )?;
        }
        Ok(())
    }

    /// Compares the pairs of objects that were reached only through references.
    fn compare_deferred_pairs(&mut self, context: &mut DiffContext) -> Result<()> {
        let exclusions = &Exclusions::default();
        let mut pairing =
            Pairing::new(PairingRules { exclusions, ..context.get_pairing_rules(true, !context.is_inexact) });
        self.reference_follower.is_comparing_deferred = true;
        let mut traversal = Traversal { context, visitor: self };
        for index in 0.. {
            let Traversal { context, visitor: Self { reference_follower, .. } } = &mut traversal;
            let Some((pair, paths)) = reference_follower.get_deferred_pair(index) else { break };
            let pair_state = context.pairs.get_state(pair);
            if pair_state.is_compared || pair_state.has_row {
                continue;
            }
            reference_follower.mark_excluded_objects(context)?;
            let mut targets =
                [context.trees.reopen_object(0, pair[0])?, context.trees.reopen_object(1, pair[1])?];
            if !context.pairs.get_state(pair).is_excluded
                && (pair_state.exceeds_depth_limit || !have_same_path(context, &mut targets, pair)?)
            {
                pairing.traverse_files(&mut traversal, targets, [&paths[0], &paths[1]], RowRole::Searched)?;
            }
        }
        Ok(())
    }

    /// Compares a row with the role `Searched`, and returns whether it differs. Such a row is not in the `-v`
    /// table, so it is printed only if it differs.
    fn compare_searched_row(
        &mut self,
        context: &mut DiffContext,
        row: &mut RowPair,
        pair_state: PairState,
    ) -> Result<bool> {
        if pair_state.is_compared
            || ((pair_state.is_excluded || pair_state.has_row)
                && self.reference_follower.is_comparing_deferred)
        {
            return Ok(false);
        }
        let (difference_count, outcome) =
            context.compare_silently(|context| compare_row(context, &mut self.reference_follower, row));
        let differs = difference_count? > 0 || outcome.has_differences();
        if differs {
            let difference_count = compare_row(context, &mut self.reference_follower, row)?;
            context.reporter.add_differences(difference_count);
        }
        Ok(differs)
    }

    fn compare_paired_row(
        &mut self,
        context: &mut DiffContext,
        mut row: RowPair,
        role: RowRole,
    ) -> Result<bool> {
        let pair = row.targets[0].info.object.zip(row.targets[1].info.object).map(<[_; 2]>::from);
        context.row_pair = pair;
        if let Some(pair) = pair {
            context.select_tolerance(pair, row.paths[0].to_bytes())?;
        }
        if role == RowRole::Searched {
            let pair_state = pair.map_or_default(|pair| context.pairs.get_state(pair));
            return self.compare_searched_row(context, &mut row, pair_state);
        }
        let previous_mismatch_count = context.reporter.mismatch_count;
        let difference_count = compare_row(context, &mut self.reference_follower, &mut row)?;
        context.reporter.add_differences(difference_count);
        Ok(difference_count > 0 || context.reporter.mismatch_count > previous_mismatch_count)
    }
}

impl RowVisitor for RowComparer<'_> {
    const REPORTS_ERRORS: bool = true;

    fn visit_row(&mut self, context: &mut DiffContext, row: Row<LinkTarget>) -> Result<bool> {
        for (buffer, path) in self.reference_follower.row_paths.iter_mut().zip(row.paths) {
            buffer.clear();
            buffer.try_extend(path.as_bytes())?;
        }
        let paths = row.paths.map(ObjectPath::to_c_str);
        let differs = match row.targets {
            [Some(LinkTarget { handle: TargetHandle::Link { .. }, .. }), None]
                if context.copy_changes.is_some_and(|changes| changes.prunes_links) =>
            {
                return Ok(false);
            }
            [Some(first), Some(second)] => {
                let reached_by =
                    if row.role == RowRole::RepeatedLink { ReachedBy::RepeatedLink } else { ReachedBy::Path };
                let row_pair = RowPair {
                    targets: [first, second],
                    paths,
                    with_attributes: row.with_attributes,
                    reached_by,
                };
                self.compare_paired_row(context, row_pair, row.role)?
            }
            [first, _] => {
                let side = usize::from(first.is_none());
                if row.role == RowRole::Searched {
                    let columns = [b"    x           ", b"           x    "][side];
                    context.reporter.print_if_verbose(&[columns, paths[side].to_bytes(), b"\n"]);
                }
                context.reporter.report_unpaired_name(side, paths[side], None);
                // Marks the tolerance patterns that match this path, so that they are not reported as unmatched.
                context.options.tolerances.select_tolerance(paths[0].to_bytes());
                true
            }
        };
        if self.first_differing_path.is_none() && context.reporter.outcome.has_differences() {
            self.first_differing_path = Some(paths[0].to_bytes().to_vec());
        }
        Ok(differs)
    }

    fn visit_dangling_link(&mut self, context: &mut DiffContext, path: &[u8]) {
        if context.options.rejects_dangling_links && !self.reference_follower.is_comparing_deferred {
            context.reporter.reject_dangling_link(path);
        }
    }
}
