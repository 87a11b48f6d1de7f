//! The callbacks that a caller of `h5trav_visit` passes.

use super::links::SymbolicLink;
use super::{Visit, VisitedObject};
use crate::hdf5::sys::H5L_info2_t;
use crate::hdf5::traverse::graph::FileGraph;
use crate::model::Result;
use crate::model::traverse::paths::ObjectPath;
use crate::model::traverse::walker::Visitor;

pub trait Callbacks {
    /// Whether the start object is visited.
    fn visits_start(&self) -> bool;

    fn visit_object(&self, path: ObjectPath, object: VisitedObject, is_start: bool) -> Result<()>;

    fn visit_link(&self, path: ObjectPath, link: &SymbolicLink) -> Result<()>;
}

/// Calls the callbacks for each link as the traversal reaches it.
pub struct CallbackVisitor<'a> {
    callbacks: &'a dyn Callbacks,
    has_followed_link: bool,
}

impl<'a> CallbackVisitor<'a> {
    pub fn new(callbacks: &'a dyn Callbacks) -> Self {
        Self { callbacks, has_followed_link: false }
    }
}

impl Visitor<FileGraph> for CallbackVisitor<'_> {
    fn visit_object(&mut self, visit: Visit, object: VisitedObject) -> Result<()> {
        if visit.is_start && !self.callbacks.visits_start() {
            return Ok(());
        }
        self.callbacks.visit_object(visit.path, object, visit.is_start)
    }

    fn visit_link(&mut self, visit: Visit, info: &H5L_info2_t) -> Result<()> {
        let link = SymbolicLink::new(visit.group.location, visit.group.connector, visit.name, *info);
        let result = self.callbacks.visit_link(visit.path, &link);
        self.has_followed_link = link.is_followed.get();
        result
    }

    fn has_followed_link(&self) -> bool {
        self.has_followed_link
    }

    fn needs_first_paths(&self) -> bool {
        true
    }
}
