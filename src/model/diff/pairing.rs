//! Pairs the objects of two files by path, for h5diff.
//!
//! Both files are traversed together, depth first and in name order. Each visited path is a [`Row`].
//! A group's members are *listed*, one row each, wherever upstream lists them: at the group's first
//! path, and again below each followed link whose value was not followed before.
//!
//! At the group's other paths its members have no rows. That hides no difference if the same two groups
//! were compared before. Otherwise they are *searched*: compared without output, up to the first difference.
//!
//! ```text
//! file 1:  /x/v = 1   /y/v = 2   /z → /x
//! file 2:  /x/v = 1   /y/v = 2   /z → /y
//! ```
//!
//! `/x` and `/y` are listed. At `/z` both groups were already visited, but not as a pair, so they are
//! searched. The search finds the difference at `/z/v`.
//!
//! The number of pairs can reach the product of the files' group counts. But if a was compared with b, b
//! with c, and c with d, then a and d need no search (the Hopcroft-Karp test for equivalent automata).
//! With this *inference*, each search merges two equivalence classes, so the number of searches is linear.

mod compared;

use super::exclusions::Exclusions;
use super::pattern::GroupState;
use super::tolerance_rules::ToleranceRules;
use crate::model::traverse::followed_links::{FollowedLinks, LinkHash};
use crate::model::traverse::links::{LinkStack, LinkStackMark};
use crate::model::traverse::objects::ObjectId;
use crate::model::traverse::paths::{ObjectPath, PathBuffer};
use crate::model::{Result, TryGrow, TryInsert};
use ahash::{AHashMap, AHashSet};
use compared::{ComparedGroups, Conditions};
use std::cmp::Ordering;
use std::mem;
use std::ops::Range;

/// The properties of a path's target that pairing uses.
#[derive(Clone, Copy)]
pub struct TargetInfo {
    /// `None` for a dangling link, or a link that is not followed.
    pub object: Option<ObjectId>,
    pub is_group: bool,
    /// The hash of the link's value, if the path ends in a followed link.
    pub link_hash: Option<LinkHash>,
}

/// Reads the two files, as sides 0 and 1, and receives their rows.
pub trait FilePair {
    type Link;
    /// What a path resolves to: an object or a link.
    type Target;

    fn get_target_info(target: &Self::Target) -> TargetInfo;

    fn is_same_object(&self, targets: [&Self::Target; 2]) -> bool;

    /// Appends the links of `group` to `links`, in name order.
    fn list_links(
        &mut self,
        side: usize,
        group: &mut Self::Target,
        path: ObjectPath,
        links: &mut LinkStack<Self::Link>,
    ) -> Result<()>;

    /// Returns the target of the link at index `pending.start` in `links`, or `None` if it cannot be read.
    fn resolve_link(
        &mut self,
        side: usize,
        group: &mut Self::Target,
        path: ObjectPath,
        links: &LinkStack<Self::Link>,
        pending: Range<usize>,
    ) -> Result<Option<Self::Target>>;

    /// Returns whether `row` has a difference that no earlier row had.
    fn visit_row(&mut self, row: Row<Self::Target>) -> Result<bool>;

    /// Whether rows must be visited even if their objects were compared before.
    fn needs_repeated_rows(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowRole {
    Listed,
    /// A link in a listed group that upstream omits, because it has followed a link with the same value.
    RepeatedLink,
    Searched,
}

/// One path, and its target in each file.
pub struct Row<'a, T> {
    pub targets: [Option<&'a mut T>; 2],
    pub paths: [ObjectPath<'a>; 2],
    /// The path relative to the start object.
    pub relative_path: &'a [u8],
    pub role: RowRole,
    pub with_attributes: bool,
}

#[derive(Clone, Copy)]
pub struct PairingRules<'a> {
    pub exclusions: &'a Exclusions,
    pub tolerances: &'a ToleranceRules,
    pub follows_links: bool,
    /// Whether new pairs of groups whose members are not listed are searched.
    pub searches_unlisted_groups: bool,
    /// Inference is sound only if equality is transitive, which it is not with a tolerance.
    pub uses_inference: bool,
}

/// The iteration state of one group of an open pair.
struct GroupCursor<T> {
    group: T,
    /// Each followed link starts a new scope, in which groups are listed again.
    scope: u32,
    /// The indexes of the unvisited links in the link stack.
    pending: Range<usize>,
    link_stack_mark: LinkStackMark,
}

struct PairFrame<T> {
    cursors: [Option<GroupCursor<T>>; 2],
    path_lengths: [usize; 2],
    with_attributes: bool,
    is_search: bool,
    /// The link indexes of the subgroups. A search defers them, to find the shallowest difference first.
    deferred_links: Vec<[usize; 2]>,
}

struct SideState<L> {
    links: LinkStack<L>,
    path: PathBuffer,
    /// The offset in `path` at which a row's relative path begins.
    relative_path_offset: usize,
    followed_links: FollowedLinks<ObjectId>,
    /// `(scope, group)` for each group whose members were listed.
    listed_groups: AHashSet<(u32, ObjectId)>,
    /// The number of times that each group occurs on the current path.
    open_counts: AHashMap<ObjectId, usize>,
}

impl<L> Default for SideState<L> {
    fn default() -> Self {
        Self {
            links: LinkStack::default(),
            path: PathBuffer::default(),
            relative_path_offset: 0,
            followed_links: FollowedLinks::default(),
            listed_groups: AHashSet::new(),
            open_counts: AHashMap::new(),
        }
    }
}

/// How a traversal of only one file would handle a link.
#[derive(Clone, Copy, Default)]
struct LinkDecision {
    is_omitted: bool,
    lists_members: bool,
    scope: u32,
}

impl<L> SideState<L> {
    /// Marks a link and its target as visited in `scope`, and returns how to handle the link.
    fn record_link(&mut self, info: TargetInfo, mut scope: u32) -> Result<LinkDecision> {
        let Some(object) = info.object else { return Ok(LinkDecision::default()) };
        if let Some(link_hash) = info.link_hash {
            if !self.followed_links.insert(link_hash, object)? {
                return Ok(LinkDecision { is_omitted: true, lists_members: false, scope });
            }
            scope = self.followed_links.len() as u32;
        }
        Ok(LinkDecision {
            is_omitted: false,
            lists_members: info.is_group && self.listed_groups.try_add((scope, object))?,
            scope,
        })
    }
}

pub struct Pairing<'a, F: FilePair> {
    rules: PairingRules<'a>,
    sides: [SideState<F::Link>; 2],
    stack: Vec<PairFrame<F::Target>>,
    compared_groups: ComparedGroups,
    pattern_state_ids: AHashMap<Vec<GroupState>, u32>,
}

/// A resolved path that has not been visited yet.
struct PendingRow<T> {
    targets: [Option<T>; 2],
    path_lengths: [usize; 2],
}

fn zip_options<T>([first, second]: [Option<T>; 2]) -> Option<[T; 2]> {
    Some([first?, second?])
}

/// Returns `None` unless both `targets` are groups.
fn get_group_ids<F: FilePair>(targets: &[Option<F::Target>; 2]) -> Option<[ObjectId; 2]> {
    zip_options(
        targets
            .each_ref()
            .map(|target| target.as_ref().map(F::get_target_info).filter(|info| info.is_group)?.object),
    )
}

impl<'a, F: FilePair> Pairing<'a, F> {
    pub fn new(rules: PairingRules<'a>) -> Self {
        Self {
            rules,
            sides: Default::default(),
            stack: Vec::new(),
            compared_groups: ComparedGroups::default(),
            pattern_state_ids: AHashMap::new(),
        }
    }

    /// Whether inference has skipped any search.
    pub fn has_inferred(&self) -> bool {
        self.compared_groups.has_inferred
    }

    /// Visits the row of `start_targets` and, if both are groups, the rows of their descendants.
    pub fn traverse_files(
        &mut self,
        files: &mut F,
        start_targets: [F::Target; 2],
        paths: [&[u8]; 2],
        role: RowRole,
    ) -> Result<()> {
        let mut row = PendingRow { targets: start_targets.map(Some), path_lengths: [0; 2] };
        for (side, (state, path)) in self.sides.iter_mut().zip(paths).enumerate() {
            row.path_lengths[side] = state.path.set_path(path)?;
            state.relative_path_offset = if path == b"/" { 0 } else { path.len() };
        }
        let with_attributes = !self.rules.exclusions.excludes_attributes(paths[0]);
        let group_ids = get_group_ids::<F>(&row.targets);
        if role == RowRole::Listed && (paths[0] == b"/") != (paths[1] == b"/") {
            // Upstream names the root group "/" and any other start object "", so it never pairs the two.
            let root_side = usize::from(paths[1] == b"/");
            for side in [1 - root_side, root_side] {
                let other_target = row.targets[1 - side].take();
                self.emit_row(files, &mut row, role, with_attributes)?;
                row.targets[1 - side] = other_target;
            }
        } else if self.emit_row(files, &mut row, role, with_attributes)? && role == RowRole::Searched {
            return Ok(());
        }
        let Some(group_ids) = group_ids else { return Ok(()) };
        // Members do not inherit an attribute exclusion from the root group.
        let with_attributes = with_attributes || paths[0] == b"/";
        if role == RowRole::Searched {
            self.start_search(files, row, group_ids, with_attributes)?;
        } else {
            for (state, group_id) in self.sides.iter_mut().zip(group_ids) {
                state.listed_groups.try_add((0, group_id))?;
            }
            self.mark_compared(&row, group_ids, with_attributes)?;
            self.push_frame(files, row, [0; 2], with_attributes, false)?;
        }
        while !self.stack.is_empty() {
            self.visit_next_link(files)?;
        }
        Ok(())
    }

    /// Visits the next link name of the innermost pair of groups, or pops their frame if there is none.
    fn visit_next_link(&mut self, files: &mut F) -> Result<()> {
        let frame = self.stack.last_mut().expect("the stack is not empty");
        let mut link_indexes = frame.cursors.each_ref().map(|cursor| cursor.as_ref()?.pending.clone().next());
        if let Some([first, second]) = zip_options(link_indexes) {
            match self.sides[0].links.get_name(first).cmp(self.sides[1].links.get_name(second)) {
                Ordering::Less => link_indexes[1] = None,
                Ordering::Equal => {}
                Ordering::Greater => link_indexes[0] = None,
            }
        }
        let is_deferred = link_indexes == [None; 2];
        if is_deferred {
            let Some(deferred_indexes) = frame.deferred_links.pop() else {
                self.pop_frame();
                return Ok(());
            };
            link_indexes = deferred_indexes.map(Some);
        }

        let mut row = PendingRow { targets: [None, None], path_lengths: frame.path_lengths };
        let present_side = usize::from(link_indexes[0].is_none());
        for side in 0..2 {
            let mut path = mem::take(&mut self.sides[side].path);
            let link_index = link_indexes[present_side].expect("at least one side has the link");
            let name = self.sides[present_side].links.get_name(link_index);
            row.path_lengths[side] = path.append_component(frame.path_lengths[side], name)?;
            self.sides[side].path = path;
        }
        let SideState { path, relative_path_offset, .. } = &mut self.sides[0];
        let path = path.truncate_path(row.path_lengths[0]).as_bytes();
        let mut is_skipped = self.rules.exclusions.excludes_object(path, &path[*relative_path_offset..]);
        let with_attributes = frame.with_attributes && !self.rules.exclusions.excludes_attributes(path);
        for (side, (state, cursor)) in self.sides.iter_mut().zip(&mut frame.cursors).enumerate() {
            let (Some(cursor), Some(link_index)) = (cursor, link_indexes[side]) else { continue };
            cursor.pending.start += usize::from(!is_deferred);
            if !is_skipped {
                let path = state.path.truncate_path(row.path_lengths[side]);
                let pending = link_index..cursor.pending.end;
                row.targets[side] =
                    files.resolve_link(side, &mut cursor.group, path, &state.links, pending)?;
                is_skipped = row.targets[side].is_none();
            }
        }
        match (get_group_ids::<F>(&row.targets), frame.is_search) {
            _ if is_skipped => Ok(()),
            (_, false) => self.list_row(files, row, with_attributes),
            (Some(group_ids), true) if is_deferred => {
                self.start_search(files, row, group_ids, with_attributes)
            }
            (group_ids, true) => {
                if let (Some(_), Some(indexes)) = (group_ids, zip_options(link_indexes)) {
                    frame.deferred_links.try_push(indexes)?;
                }
                if self.emit_row(files, &mut row, RowRole::Searched, with_attributes)? {
                    while self.stack.last().is_some_and(|frame| frame.is_search) {
                        self.pop_frame();
                    }
                }
                Ok(())
            }
        }
    }

    /// Emits a row of a listed group. If its targets are groups, starts to list or search their members.
    fn list_row(
        &mut self,
        files: &mut F,
        mut row: PendingRow<F::Target>,
        with_attributes: bool,
    ) -> Result<()> {
        let frame = self.stack.last().expect("the parent group is on the stack");
        let is_parent_in_both_files = frame.cursors.iter().all(Option::is_some);
        let mut decisions = [LinkDecision::default(); 2];
        for (side, decision) in decisions.iter_mut().enumerate() {
            if let (Some(target), Some(cursor)) = (&row.targets[side], &frame.cursors[side]) {
                *decision = self.sides[side].record_link(F::get_target_info(target), cursor.scope)?;
            }
        }
        let group_ids = get_group_ids::<F>(&row.targets);
        let was_compared = group_ids.is_some_and(|ids| {
            let conditions = self.get_conditions(&row, with_attributes);
            self.compared_groups.contains(ids, conditions)
        });
        let is_open = [0, 1]
            .map(|side| group_ids.is_some_and(|ids| self.sides[side].open_counts.contains_key(&ids[side])));
        // Upstream's tests expect three kinds of repeated link to be omitted. None of them can hide a difference.
        let role = match decisions.map(|decision| decision.is_omitted) {
            [false, false] => Some(RowRole::Listed),
            [true, true] => {
                let targets = zip_options(row.targets.each_ref().map(Option::as_ref));
                let closes_cycle = was_compared && is_open == [true; 2];
                (!closes_cycle && !targets.is_some_and(|targets| files.is_same_object(targets)))
                    .then_some(RowRole::RepeatedLink)
            }
            _ => is_parent_in_both_files.then_some(RowRole::RepeatedLink),
        };
        if let Some(role) = role {
            self.emit_row(files, &mut row, role, with_attributes)?;
        }

        let lists_members = decisions.map(|decision| decision.lists_members);
        let scopes = decisions.map(|decision| decision.scope);
        let Some(group_ids) = group_ids else {
            for (target, lists_members) in row.targets.iter_mut().zip(lists_members) {
                target.take_if(|_| !lists_members);
            }
            return self.push_frame(files, row, scopes, with_attributes, false);
        };
        if lists_members == [false; 2] {
            return self.start_search(files, row, group_ids, with_attributes);
        }
        if was_compared && is_open == [false; 2] && self.rules.follows_links && !files.needs_repeated_rows() {
            return Ok(());
        }
        let distinguishes_copy_from_link = lists_members[0] != lists_members[1]
            && !self.rules.follows_links
            && !self.has_excluded_descendant(&row);
        if !distinguishes_copy_from_link {
            self.mark_compared(&row, group_ids, with_attributes)?;
        }
        self.push_frame(files, row, scopes, with_attributes, false)?;
        // As in upstream, a copy of a group differs from a second hard link to it: only the copy has members.
        let frame = self.stack.last_mut().expect("a frame was just pushed");
        let copy_side = usize::from(lists_members[1]);
        if distinguishes_copy_from_link
            && frame.cursors[copy_side].as_ref().is_some_and(|cursor| !cursor.pending.is_empty())
            && let Some(link_cursor) = &mut frame.cursors[1 - copy_side]
        {
            link_cursor.pending = 0..0;
        }
        Ok(())
    }

    fn start_search(
        &mut self,
        files: &mut F,
        row: PendingRow<F::Target>,
        group_ids: [ObjectId; 2],
        with_attributes: bool,
    ) -> Result<()> {
        let conditions = self.get_conditions(&row, with_attributes);
        if !self.rules.searches_unlisted_groups
            || self.compared_groups.is_covered(group_ids, conditions, self.rules.uses_inference)
        {
            return Ok(());
        }
        self.mark_compared(&row, group_ids, with_attributes)?;
        self.push_frame(files, row, [0; 2], with_attributes, true)
    }

    fn get_conditions(&mut self, row: &PendingRow<F::Target>, with_attributes: bool) -> Conditions {
        let path = self.sides[0].path.get_prefix(row.path_lengths[0]);
        let patterns =
            self.rules.exclusions.path_patterns.iter().chain(self.rules.tolerances.iter_patterns());
        let states = patterns.map(|pattern| pattern.get_group_state(path)).collect();
        let next_id = self.pattern_state_ids.len() as u32;
        Conditions {
            with_attributes,
            pattern_state: *self.pattern_state_ids.entry(states).or_insert(next_id),
        }
    }

    /// If true, the comparison at `row` is incomplete, and does not cover the other paths to the same groups.
    fn has_excluded_descendant(&self, row: &PendingRow<F::Target>) -> bool {
        let path = self.sides[0].path.get_prefix(row.path_lengths[0]);
        self.rules.exclusions.excludes_descendant(path, &path[self.sides[0].relative_path_offset..])
    }

    fn mark_compared(
        &mut self,
        row: &PendingRow<F::Target>,
        group_ids: [ObjectId; 2],
        with_attributes: bool,
    ) -> Result<()> {
        if self.has_excluded_descendant(row) {
            Ok(())
        } else {
            let conditions = self.get_conditions(row, with_attributes);
            Ok(self.compared_groups.insert(group_ids, conditions)?)
        }
    }

    /// Passes `row` to `files`, and returns whether it has a new difference.
    fn emit_row(
        &mut self,
        files: &mut F,
        row: &mut PendingRow<F::Target>,
        role: RowRole,
        with_attributes: bool,
    ) -> Result<bool> {
        let present_side = usize::from(row.targets[0].is_none());
        let relative_path_offset = self.sides[present_side].relative_path_offset;
        let [first, second] = &mut self.sides;
        let paths =
            [first.path.truncate_path(row.path_lengths[0]), second.path.truncate_path(row.path_lengths[1])];
        let relative_path = &paths[present_side].as_bytes()[relative_path_offset..];
        if self.stack.is_empty() && self.rules.exclusions.excludes_object(paths[0].as_bytes(), relative_path)
        {
            return Ok(false);
        }
        files.visit_row(Row {
            targets: row.targets.each_mut().map(Option::as_mut),
            paths,
            relative_path,
            role,
            with_attributes,
        })
    }

    /// Reads the links of the groups in `targets`, and pushes a frame to iterate over them.
    fn push_frame(
        &mut self,
        files: &mut F,
        PendingRow { targets, path_lengths }: PendingRow<F::Target>,
        scopes: [u32; 2],
        with_attributes: bool,
        is_search: bool,
    ) -> Result<()> {
        let mut cursors = [None, None];
        for (side, (state, group)) in self.sides.iter_mut().zip(targets).enumerate() {
            let Some(mut group) = group else { continue };
            let link_stack_mark = state.links.get_mark();
            let first_index = state.links.len();
            files.list_links(
                side,
                &mut group,
                state.path.truncate_path(path_lengths[side]),
                &mut state.links,
            )?;
            let group_id = F::get_target_info(&group).object.expect("a group has an object ID");
            state
                .open_counts
                .try_add((group_id, state.open_counts.get(&group_id).map_or(1, |count| count + 1)))?;
            cursors[side] = Some(GroupCursor {
                group,
                scope: scopes[side],
                pending: first_index..state.links.len(),
                link_stack_mark,
            });
        }
        if cursors.iter().any(Option::is_some) {
            self.stack.try_push(PairFrame {
                cursors,
                path_lengths,
                with_attributes,
                is_search,
                deferred_links: Vec::new(),
            })?;
        }
        Ok(())
    }

    fn pop_frame(&mut self) {
        let frame = self.stack.pop().expect("the stack is not empty");
        for (state, cursor) in self.sides.iter_mut().zip(frame.cursors) {
            let Some(cursor) = cursor else { continue };
            state.links.truncate(cursor.link_stack_mark);
            let group_id = F::get_target_info(&cursor.group).object.expect("a group has an object ID");
            match state.open_counts.get_mut(&group_id) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(state.open_counts.remove(&group_id)),
            }
        }
    }
}

#[cfg(test)]
mod tests;
