//! Traverses both files in lockstep, and passes each path to a [`RowVisitor`].

use super::context::DiffContext;
use super::trees::{LinkTarget, TargetHandle};
use crate::hdf5::sys::{H5L_TYPE_HARD, H5L_info2_t};
use crate::model::Result;
use crate::model::diff::pairing::{FilePair, Pairing, PairingRules, Row, RowRole, TargetInfo};
use crate::model::traverse::links::LinkStack;
use crate::model::traverse::paths::ObjectPath;
use std::ffi::CStr;
use std::ops::Range;

pub trait RowVisitor {
    /// False for an auxiliary pass: the main comparison encounters the same errors and reports them.
    const REPORTS_ERRORS: bool;

    /// Returns whether the row has a difference that no earlier row had.
    fn visit_row(&mut self, context: &mut DiffContext, row: Row<LinkTarget>) -> Result<bool>;

    /// Called for each dangling link, even one that exists in only one file.
    fn visit_dangling_link(&mut self, _: &mut DiffContext, _path: &[u8]) {}
}

pub struct Traversal<'t, 'a, V> {
    pub context: &'t mut DiffContext<'a>,
    pub visitor: &'t mut V,
}

impl<V: RowVisitor> Traversal<'_, '_, V> {
    /// Visits the rows at and below `start_paths`. Returns whether any objects were inferred to be equal by
    /// transitivity.
    pub fn visit_rows(
        &mut self,
        rules: PairingRules,
        start_paths: [&CStr; 2],
        role: RowRole,
    ) -> Result<bool> {
        let mut targets = [None, None];
        for (side, path) in start_paths.into_iter().enumerate() {
            let target = self.context.trees.resolve_start_path(side, path);
            targets[side] = self.recover_from_error(side, "read", path.into(), target)?;
        }
        let (mut pairing, [Some(first), Some(second)]) = (Pairing::new(rules), targets) else {
            return Ok(false);
        };
        pairing.traverse_files(self, [first, second], start_paths.map(CStr::to_bytes), role)?;
        Ok(pairing.has_inferred())
    }

    /// Returns `None` after an error that affects only the object at `path`, so that the traversal continues.
    /// `operation` is the verb for the error message.
    fn recover_from_error<T>(
        &mut self,
        side: usize,
        operation: &str,
        path: ObjectPath,
        result: Result<T>,
    ) -> Result<Option<T>> {
        let Err(error) = result else { return Ok(result.ok()) };
        let error = self.context.trees.sides[side].file.add_object_context(operation, path.as_bytes(), error);
        if !error.kind().is_recoverable() {
            return Err(error);
        }
        if V::REPORTS_ERRORS {
            self.context.reporter.has_traversal_failed = true;
            self.context.reporter.outcome.has_failed = true;
            self.context.state.report_traversal_error(&error);
        }
        Ok(None)
    }
}

impl<V: RowVisitor> FilePair for Traversal<'_, '_, V> {
    type Link = H5L_info2_t;
    type Target = LinkTarget;

    fn get_target_info(target: &LinkTarget) -> TargetInfo {
        target.info
    }

    fn is_same_object(&self, [first, second]: [&LinkTarget; 2]) -> bool {
        first
            .info
            .object
            .zip(second.info.object)
            .is_some_and(|pair| self.context.trees.is_same_object(pair.into()))
    }

    fn list_links(
        &mut self,
        side: usize,
        group: &mut LinkTarget,
        path: ObjectPath,
        links: &mut LinkStack<H5L_info2_t>,
    ) -> Result<()> {
        let result = self.context.trees.list_links(side, group, links);
        self.recover_from_error(side, "read", path, result).map(drop)
    }

    fn resolve_link(
        &mut self,
        side: usize,
        group: &mut LinkTarget,
        path: ObjectPath,
        links: &LinkStack<H5L_info2_t>,
        pending: Range<usize>,
    ) -> Result<Option<LinkTarget>> {
        let operation = if links.get_link(pending.start).type_ == H5L_TYPE_HARD { "read" } else { "follow" };
        let DiffContext { trees, state, .. } = self.context;
        let previous_object_count = trees.object_count;
        let target = trees.resolve_link(side, group, links, pending);
        state.process.stats.link_count.add(1);
        state.update_progress(path.as_bytes(), trees.object_count - previous_object_count, None);
        if matches!(target, Ok(LinkTarget { handle: TargetHandle::Link { is_dangling: true, .. }, .. })) {
            self.visitor.visit_dangling_link(self.context, path.as_bytes());
        }
        self.recover_from_error(side, operation, path, target)
    }

    fn visit_row(&mut self, row: Row<LinkTarget>) -> Result<bool> {
        self.visitor.visit_row(self.context, row)
    }

    fn needs_repeated_rows(&self) -> bool {
        let reporter = &self.context.reporter;
        reporter.verbosity.lists_values()
            || reporter.outcome.is_incomparable
            || reporter.outcome.difference_count > 0
    }
}
