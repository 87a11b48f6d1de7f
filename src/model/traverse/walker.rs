//! Depth-first traversal of groups, with an explicit stack.
//!
//! The walker records every visited object. Most objects have a single hard link, and use only a few bytes in
//! the visited set. The others are stored in the object table, with their first paths.

use super::links::{LinkStack, LinkStackMark};
use super::object_set::ObjectSet;
use super::objects::{ObjectId, ObjectIdentity, ObjectTable};
use super::paths::{ObjectPath, PathBuffer, PathBuilder};
use crate::model::{Error, Result, TryGrow};
use std::ffi::CStr;
use std::ops::Range;

/// The walker's interface to a file. Every name is a single path component, relative to an open group.
pub trait Graph {
    type Group;
    type Link;
    /// The information read from an object header.
    type Info: Copy + PartialEq;

    fn is_group(info: &Self::Info) -> bool;

    /// Appends the links of `group` to `links` in traversal order. Links read before an error are retained.
    fn list_links(&mut self, group: &mut Self::Group, links: &mut LinkStack<Self::Link>) -> Result<()>;

    /// Returns the target of a hard link without reading the object, or `None` for other link types.
    fn get_link_target(&self, group: &Self::Group, link: &Self::Link) -> Option<ObjectIdentity>;

    /// Reads the target of the first link in `pending`, the index range of the unvisited links of `group`.
    ///
    /// At a mount point, the returned identity differs from the result of `get_link_target`.
    /// `is_in_visited_set` means that the object was visited before, but its information was not stored.
    fn read_object_info(
        &mut self,
        group: &mut Self::Group,
        links: &LinkStack<Self::Link>,
        pending: Range<usize>,
        is_in_visited_set: bool,
    ) -> Result<(ObjectIdentity, Self::Info)>;

    /// Called after the visitor has read the target of a soft, external or user-defined link in the group.
    fn record_followed_link(&mut self, _: &Self::Group) {}

    /// Returns whether to store the object in the object table, because it is likely to be visited again.
    fn should_store_object(&self, identity: ObjectIdentity, info: &Self::Info) -> bool;

    /// Returns a group that is opened only if `read_object_info` needs it, or `None` if that is not supported.
    fn defer_group(&self, _parent: &Self::Group, _: ObjectIdentity) -> Option<Self::Group> {
        None
    }

    fn open_group(
        &mut self,
        parent: &mut Self::Group,
        name: &CStr,
        identity: ObjectIdentity,
    ) -> Result<Self::Group>;
}

/// Supplies objects that were read elsewhere, so that the [`Graph`] need not read them.
pub trait Prefetcher<G: Graph> {
    /// Called before the first visit of `object`.
    fn take_info(&mut self, object: ObjectIdentity) -> Result<Option<G::Info>>;

    /// If the links of the group from the last [`take_info`](Self::take_info) are known, appends them to `links`,
    /// and returns whether any is not a hard link.
    fn take_links(&mut self, links: &mut LinkStack<G::Link>) -> Result<Option<bool>>;

    /// Called after the graph has listed `group`, whose links are `range` of `links`.
    fn add_links(
        &mut self,
        group: ObjectIdentity,
        path: ObjectPath,
        links: &LinkStack<G::Link>,
        range: Range<usize>,
    ) -> Result<()>;
}

/// The location of a visited link: the open parent group, the link name and the full path.
pub struct Visit<'a, G: Graph> {
    pub group: &'a G::Group,
    pub name: &'a CStr,
    pub path: ObjectPath<'a>,
    pub is_start: bool,
    /// `None` for the start object.
    pub link: Option<&'a G::Link>,
}

impl<G: Graph> Copy for Visit<'_, G> {}

impl<G: Graph> Clone for Visit<'_, G> {
    fn clone(&self) -> Self {
        *self
    }
}

#[derive(Clone, Copy)]
pub struct VisitedObject<'a, I> {
    pub identity: ObjectIdentity,
    pub info: I,
    pub is_new: bool,
    /// The path of the first visit, if the object was visited before and is in the object table.
    pub first_path: Option<ObjectPath<'a>>,
}

/// Receives each link once. A recoverable error applies to that link only; any other error aborts the
/// traversal.
pub trait Visitor<G: Graph> {
    /// Called for each hard link.
    fn visit_object(&mut self, visit: Visit<G>, object: VisitedObject<G::Info>) -> Result<()>;

    /// Called for each soft, external or user-defined link.
    fn visit_link(&mut self, _: Visit<G>, _: &G::Link) -> Result<()> {
        Ok(())
    }

    /// Returns whether the visitor read the target of the link that it has just visited.
    fn has_followed_link(&self) -> bool {
        false
    }

    /// Called for a recoverable error or resource exhaustion. Returns `error`, optionally with added context.
    fn handle_error(&mut self, _: ObjectPath, _: DamagedPart, error: Error) -> Error {
        error
    }

    /// Returns whether the traversal continues after a recoverable error.
    fn should_continue_after_error(&self) -> bool {
        true
    }

    /// Returns whether to descend into the new group that has just been visited.
    fn should_enter_group(&self) -> bool {
        true
    }

    /// Called after all members of the innermost group have been visited.
    fn leave_group(&mut self) -> Result<()> {
        Ok(())
    }

    /// Returns whether `first_path` is required for every object that was visited before.
    fn needs_first_paths(&self) -> bool {
        false
    }

    fn get_prefetcher(&mut self) -> Option<&mut dyn Prefetcher<G>> {
        None
    }
}

/// The part of an object that could not be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DamagedPart {
    Object,
    /// Some or all of a group's links.
    Links,
}

/// The start group of a traversal. The walker does not pass it to the visitor.
pub struct WalkStart<'a, G: Graph> {
    pub name: &'a CStr,
    pub group: G::Group,
    pub identity: ObjectIdentity,
    pub info: G::Info,
}

struct WalkFrame<G: Graph> {
    group: G::Group,
    id: ObjectId,
    /// False if the group is in the object table only as a component of its members' paths.
    is_stored: bool,
    path_length: usize,
    /// The indexes of the group's unvisited links.
    pending: Range<usize>,
    link_stack_mark: LinkStackMark,
}

pub struct Walker<G: Graph> {
    stack: Vec<WalkFrame<G>>,
    links: LinkStack<G::Link>,
    objects: ObjectTable<G::Info>,
    visited_set: ObjectSet,
    path: PathBuffer,
    path_builder: PathBuilder,
}

impl<G: Graph> Default for Walker<G> {
    fn default() -> Self {
        Self {
            stack: Vec::new(),
            links: LinkStack::default(),
            objects: ObjectTable::default(),
            visited_set: ObjectSet::default(),
            path: PathBuffer::default(),
            path_builder: PathBuilder::default(),
        }
    }
}

impl<G: Graph> Walker<G> {
    /// Visits each link of `start` once and, if `is_recursive`, each link of every descendant group.
    pub fn run(
        &mut self,
        graph: &mut G,
        start: WalkStart<G>,
        is_recursive: bool,
        visitor: &mut impl Visitor<G>,
    ) -> Result<()> {
        let id = self.objects.insert(start.identity, start.info, 0, start.name)?;
        let path_length = self.path.set_start_path(start.name)?;
        self.enter_group(graph, start.group, (id, true), path_length, visitor)?;
        while let Some(frame) = self.stack.last() {
            if !frame.pending.is_empty() {
                self.visit_next_link(graph, is_recursive, visitor)?;
                continue;
            }
            self.links.truncate(frame.link_stack_mark);
            if !frame.is_stored {
                self.objects.pop_parent(frame.id);
            }
            self.stack.pop();
            visitor.leave_group()?;
        }
        Ok(())
    }

    pub fn into_objects(self) -> ObjectTable<G::Info> {
        self.objects
    }

    /// Visits the next link of the innermost group.
    fn visit_next_link(
        &mut self,
        graph: &mut G,
        is_recursive: bool,
        visitor: &mut impl Visitor<G>,
    ) -> Result<()> {
        let frame = self.stack.last_mut().expect("the group stack is not empty");
        let pending = frame.pending.clone();
        frame.pending.start += 1;
        let name = self.links.get_name(pending.start);
        let link = self.links.get_link(pending.start);
        let path_length = self.path.append_component(frame.path_length, name)?;
        let path = self.path.truncate_path(path_length);

        let Some(target) = graph.get_link_target(&frame.group, link) else {
            let result = visitor.visit_link(
                Visit { group: &frame.group, name, path, is_start: false, link: Some(link) },
                link,
            );
            if visitor.has_followed_link() {
                graph.record_followed_link(&frame.group);
            }
            return recover_from_error(result, path, DamagedPart::Object, visitor);
        };
        let mut existing_id = self.objects.find(target);
        let mut is_in_visited_set = existing_id.is_none() && self.visited_set.contains(target);
        let mut read_object = || {
            let prefetcher = visitor.get_prefetcher().filter(|_| !is_in_visited_set);
            match prefetcher.map_or(Ok(None), |prefetcher| prefetcher.take_info(target))? {
                Some(info) => Ok((target, info)),
                None => {
                    graph.read_object_info(&mut frame.group, &self.links, pending.clone(), is_in_visited_set)
                }
            }
        };
        let (identity, info) = match existing_id.map_or_else(&mut read_object, |id| Ok(self.objects.get(id)))
        {
            Ok(object) => object,
            Err(error) => return recover_from_error(Err(error), path, DamagedPart::Object, visitor),
        };
        if identity != target {
            existing_id = self.objects.find(identity);
            is_in_visited_set = self.visited_set.contains(identity);
        }
        let is_new = existing_id.is_none() && !is_in_visited_set;
        let mut stored_id = None;
        if is_new && (graph.should_store_object(identity, &info) || !self.visited_set.insert(identity)?) {
            stored_id = Some(self.objects.insert(identity, info, frame.id, name)?);
        }
        let first_path = existing_id.map(|id| self.path_builder.build_path(&self.objects, id)).transpose()?;
        let visit = Visit { group: &frame.group, name, path, is_start: false, link: Some(link) };
        let result = visitor.visit_object(visit, VisitedObject { identity, info, is_new, first_path });
        recover_from_error(result, path, DamagedPart::Object, visitor)?;
        if !(is_new && is_recursive && G::is_group(&info) && visitor.should_enter_group()) {
            return Ok(());
        }
        let id = stored_id.map_or_else(|| self.objects.push_parent(identity, info, frame.id, name), Ok)?;
        self.enter_member_group(graph, pending.start, (id, stored_id.is_some()), path_length, visitor)
    }

    /// Opens and lists the group `id`, which is the target of the link at `link_index`.
    fn enter_member_group(
        &mut self,
        graph: &mut G,
        link_index: usize,
        (id, is_stored): (ObjectId, bool),
        path_length: usize,
        visitor: &mut impl Visitor<G>,
    ) -> Result<()> {
        let parent = &mut self.stack.last_mut().expect("the group stack is not empty").group;
        let (identity, link_stack_mark, first_index) =
            (self.objects.get(id).0, self.links.get_mark(), self.links.len());
        let has_symbolic_links =
            visitor.get_prefetcher().map_or(Ok(None), |prefetcher| prefetcher.take_links(&mut self.links))?;
        // The visitor reads a symbolic link through its open group.
        let deferred_group =
            (has_symbolic_links == Some(false)).then(|| graph.defer_group(parent, identity)).flatten();
        let group = match deferred_group
            .map_or_else(|| graph.open_group(parent, self.links.get_name(link_index), identity), Ok)
        {
            Ok(group) => group,
            Err(error) => {
                self.links.truncate(link_stack_mark);
                if !is_stored {
                    self.objects.pop_parent(id);
                }
                return recover_from_error(
                    Err(error),
                    self.path.truncate_path(path_length),
                    DamagedPart::Links,
                    visitor,
                );
            }
        };
        if has_symbolic_links.is_none() {
            return self.enter_group(graph, group, (id, is_stored), path_length, visitor);
        }
        let pending = first_index..self.links.len();
        Ok(self.stack.try_push(WalkFrame { group, id, is_stored, path_length, pending, link_stack_mark })?)
    }

    fn enter_group(
        &mut self,
        graph: &mut G,
        mut group: G::Group,
        (id, is_stored): (ObjectId, bool),
        path_length: usize,
        visitor: &mut impl Visitor<G>,
    ) -> Result<()> {
        let link_stack_mark = self.links.get_mark();
        let first_index = self.links.len();
        let result = graph.list_links(&mut group, &mut self.links);
        // The path buffer is empty for a start group with a relative name.
        let path = if path_length == 0 {
            self.objects.get_name(0).into()
        } else {
            self.path.truncate_path(path_length)
        };
        recover_from_error(result, path, DamagedPart::Links, visitor)?;
        let pending = first_index..self.links.len();
        if let Some(prefetcher) = visitor.get_prefetcher() {
            prefetcher.add_links(self.objects.get(id).0, path, &self.links, pending.clone())?;
        }
        Ok(self.stack.try_push(WalkFrame { group, id, is_stored, path_length, pending, link_stack_mark })?)
    }
}

/// Reports an error in `result` at `path` to `visitor`. Returns `Ok` if there is no error, or if the error is
/// recoverable and `visitor` chooses to continue.
pub fn recover_from_error<G: Graph>(
    result: Result<()>,
    path: ObjectPath,
    damaged_part: DamagedPart,
    visitor: &mut impl Visitor<G>,
) -> Result<()> {
    let Err(mut error) = result else { return Ok(()) };
    let kind = error.kind();
    if kind.is_recoverable() || kind.is_resource_exhaustion() {
        error = visitor.handle_error(path, damaged_part, error);
    }
    if kind.is_recoverable() && visitor.should_continue_after_error() { Ok(()) } else { Err(error) }
}

#[cfg(test)]
mod tests;
