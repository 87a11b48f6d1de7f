//! Runs one traversal of an HDF5 file: opens the start object, runs the walker, and reports errors and
//! progress.

pub mod callbacks;
pub mod index;
pub mod links;
pub mod parallel;

use super::state::ThreadState;
use crate::hdf5::object::header::ObjectHeader;
use crate::hdf5::object::location::{IterationOrder, Location};
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::suppress_error_output;
use crate::hdf5::sys::H5L_info2_t;
use crate::hdf5::traverse::graph::{FileGraph, HeaderDetail, OpenGroup, ReadOptions};
use crate::model::traverse::eviction::CacheSharing;
use crate::model::traverse::index::ObjectTypeIndex;
use crate::model::traverse::objects::{FileNumber, ObjectTable};
use crate::model::traverse::paths::{ObjectPath, PathBuilder};
use crate::model::traverse::walker::{
    self, DamagedPart, Graph, Prefetcher, Visitor, WalkStart, Walker, recover_from_error,
};
use crate::model::{Error, ErrorKind, Result};
use crate::upstream::tools_library;
use std::ffi::CStr;

pub type Visit<'a> = walker::Visit<'a, FileGraph>;
pub type VisitedObject<'a> = walker::VisitedObject<'a, ObjectHeader>;

/// The parameters of a traversal.
#[derive(Clone)]
pub struct Walk<'a> {
    pub location: Location,
    /// The path of the start object, relative to `location`.
    pub start: &'a CStr,
    pub read_options: ReadOptions,
    /// Whether an unreadable object sets the tool's failure status, and is reported on stderr and on the
    /// tools' error stack.
    pub reports_failure: bool,
}

/// The data that a traversal collects.
#[derive(Default)]
pub struct WalkResult {
    /// The number of the file in which the traversal started.
    pub start_file_number: FileNumber,
    pub objects: ObjectTable<ObjectHeader>,
    pub type_index: ObjectTypeIndex,
}

impl Walk<'_> {
    pub fn for_whole_file(location: Location, order: IterationOrder, detail: HeaderDetail) -> Self {
        Self { location, start: c"/", read_options: ReadOptions::new(order, detail), reports_failure: true }
    }

    /// Configures metadata cache eviction for a traversal after which upstream's code reads the file again.
    pub fn with_later_pass(mut self) -> Self {
        self.read_options.cache_sharing = CacheSharing::SecondPass;
        self
    }

    /// Runs the traversal. Returns [`ErrorKind::Unreadable`] only after every readable object has been
    /// visited.
    pub fn run(&self, state: &ThreadState, visitor: &mut dyn Visitor<FileGraph>) -> Result<()> {
        self.run_with_result(state, visitor, &mut WalkResult::default())
    }

    /// Runs the traversal, and stores the collected data in `walk_result`.
    pub fn run_with_result(
        &self,
        state: &ThreadState,
        visitor: &mut dyn Visitor<FileGraph>,
        walk_result: &mut WalkResult,
    ) -> Result<()> {
        let _progress = state.start_task();
        let mut reporter = ReportingVisitor {
            state,
            walk: self,
            visitor,
            link_count: 0,
            object_count: 0,
            has_failed: false,
            first_paths: None,
        };
        let result = reporter.run_walk(walk_result);
        // Set the status after the traversal, because h5format_convert's callback resets it.
        if reporter.has_failed && self.reports_failure {
            tools_library::set_failure_status();
        }
        let stats = &state.process.stats;
        stats.walk_count.add(1);
        stats.link_count.add(reporter.link_count);
        stats.object_count.add(reporter.object_count);
        result
    }

    /// Runs the traversal without reporting errors, and records the first path of every object.
    pub fn collect_first_paths(
        &self,
        state: &ThreadState,
        visitor: &mut dyn Visitor<FileGraph>,
    ) -> Result<WalkResult> {
        let read_options = ReadOptions {
            header_detail: HeaderDetail::ObjectType,
            cache_sharing: CacheSharing::Exclusive,
            records_all_paths: true,
            ..self.read_options.clone()
        };
        let walk = Self { read_options, reports_failure: false, ..*self };
        let mut walk_result = WalkResult::default();
        match suppress_error_output(|| walk.run_with_result(state, visitor, &mut walk_result)) {
            Err(error) if !error.kind().is_recoverable() => Err(error),
            _ => Ok(walk_result),
        }
    }

    /// Pushes `message` onto the tools' error stack as upstream does, and returns `error`.
    fn push_tools_error(&self, message: &CStr, error: Error) -> Error {
        if self.reports_failure {
            tools_library::push_error(c"traverse", message);
        }
        error
    }
}

struct NullVisitor;

impl Visitor<FileGraph> for NullVisitor {
    fn visit_object(&mut self, _: Visit, _: VisitedObject) -> Result<()> {
        Ok(())
    }
}

/// Forwards each visit to `visitor`, counts links and objects, and reports errors and progress.
struct ReportingVisitor<'a> {
    state: &'a ThreadState,
    walk: &'a Walk<'a>,
    visitor: &'a mut dyn Visitor<FileGraph>,
    link_count: u64,
    object_count: u64,
    has_failed: bool,
    /// The first path of every object, from a second traversal. It is built only if a first path was not
    /// stored, which happens when an object's header has an incorrect link count of 1.
    first_paths: Option<(ObjectTable<ObjectHeader>, PathBuilder)>,
}

impl ReportingVisitor<'_> {
    fn run_walk(&mut self, walk_result: &mut WalkResult) -> Result<()> {
        let walk @ &Walk { location, start, ref read_options, .. } = self.walk;
        let convert_start_error = |error: Error| {
            let error = if error.kind().is_recoverable() {
                Error::new(ErrorKind::InvalidArgument, error.cause())
            } else {
                error
            };
            walk.push_tools_error(c"H5Oget_info_by_name failed", error)
        };
        let mut info = location
            .get_info_by_name(start, read_options.header_detail.info_fields())
            .map_err(convert_start_error)?;
        let handle = FileGraph::is_group(&ObjectHeader::new(&info)).then(|| location.open_object(start));
        if let Some(Ok(handle)) = &handle {
            // If `start` crosses an external link, opening it has reopened the target file under a new
            // number.
            info = handle.get_info(read_options.header_detail.info_fields()).map_err(convert_start_error)?;
        }
        let connector = Connector::from_location(location);
        let identity = connector.get_identity(location, &info);
        let info = ObjectHeader::new(&info);
        let path = start.into();
        let visit = Visit {
            group: &OpenGroup::from_borrowed(location, connector, identity.file_number),
            name: start,
            path,
            is_start: true,
            link: None,
        };
        let visit_result =
            self.visit_object(visit, VisitedObject { identity, info, is_new: true, first_path: None });
        recover_from_error(visit_result, path, DamagedPart::Object, self)?;

        let result = match handle {
            None => Ok(()),
            Some(_) if !self.visitor.should_enter_group() => Ok(()),
            Some(Err(error)) => recover_from_error(Err(error), path, DamagedPart::Links, self),
            Some(Ok(handle)) => {
                let mut graph = FileGraph::new(*handle, identity.file_number, read_options.clone());
                let mut walker = Walker::default();
                let start = WalkStart {
                    name: start,
                    group: OpenGroup::new(handle, connector, identity.file_number),
                    identity,
                    info,
                };
                let result = walker.run(&mut graph, start, read_options.recursive, self);
                self.state.process.stats.read_ahead_count.add(graph.is_read_ahead_active().into());
                graph.type_index.fits_in_cache = graph.cache.fits_default_cache();
                *walk_result = WalkResult {
                    start_file_number: identity.file_number,
                    objects: walker.into_objects(),
                    type_index: graph.type_index,
                };
                result
            }
        };
        let message =
            if read_options.recursive { c"H5Lvisit_by_name failed" } else { c"H5Literate_by_name failed" };
        result
            .and(if self.has_failed { Err(ErrorKind::Unreadable.into()) } else { Ok(()) })
            .map_err(|error| walk.push_tools_error(message, error))
    }

    fn record_visit(&mut self, visit: Visit, is_new_object: bool) {
        self.link_count += u64::from(!visit.is_start);
        self.object_count += u64::from(is_new_object);
        self.state.update_progress(visit.path.as_bytes(), is_new_object.into(), None);
    }
}

impl Visitor<FileGraph> for ReportingVisitor<'_> {
    fn visit_object(&mut self, visit: Visit, object: VisitedObject) -> Result<()> {
        let mut first_path = object.first_path;
        if !object.is_new && object.first_path.is_none() && self.visitor.needs_first_paths() {
            let (objects, path_builder) = match &mut self.first_paths {
                Some(paths) => paths,
                empty => empty.insert((
                    self.walk.collect_first_paths(self.state, &mut NullVisitor)?.objects,
                    PathBuilder::default(),
                )),
            };
            // Use the current path if a callback has deleted the first link.
            first_path = Some(
                objects
                    .find(object.identity)
                    .map_or(Ok(visit.path), |id| path_builder.build_path(objects, id))?,
            );
        }
        let visit_result = self.visitor.visit_object(visit, VisitedObject { first_path, ..object });
        self.record_visit(visit, object.is_new);
        visit_result
    }

    fn visit_link(&mut self, visit: Visit, link: &H5L_info2_t) -> Result<()> {
        let visit_result = self.visitor.visit_link(visit, link);
        self.record_visit(visit, false);
        visit_result
    }

    fn handle_error(&mut self, path: ObjectPath, damaged_part: DamagedPart, error: Error) -> Error {
        self.has_failed = true;
        let error = self.walk.location.add_object_context(
            "read",
            path.as_bytes(),
            self.visitor.handle_error(path, damaged_part, error),
        );
        if self.walk.reports_failure {
            self.state.report_traversal_error(&error);
        }
        error
    }

    fn has_followed_link(&self) -> bool {
        self.visitor.has_followed_link()
    }

    fn should_continue_after_error(&self) -> bool {
        self.visitor.should_continue_after_error()
    }

    fn should_enter_group(&self) -> bool {
        self.visitor.should_enter_group()
    }

    fn get_prefetcher(&mut self) -> Option<&mut dyn Prefetcher<FileGraph>> {
        self.visitor.get_prefetcher()
    }

    fn leave_group(&mut self) -> Result<()> {
        self.visitor.leave_group()
    }
}

/// Returns the number of rows that `h5trav_gettable` produces: one for each object, and one for each soft,
/// external or user-defined link.
pub fn count_rows(state: &ThreadState, file: Location) -> Result<u64> {
    struct RowCounter(u64);
    impl Visitor<FileGraph> for RowCounter {
        fn visit_object(&mut self, _: Visit, object: VisitedObject) -> Result<()> {
            self.0 += u64::from(object.is_new);
            Ok(())
        }

        fn visit_link(&mut self, _: Visit, _: &crate::hdf5::sys::H5L_info2_t) -> Result<()> {
            self.0 += 1;
            Ok(())
        }
    }
    let mut counter = RowCounter(0);
    Walk::for_whole_file(file, IterationOrder::NATIVE, HeaderDetail::ObjectType)
        .with_later_pass()
        .run(state, &mut counter)
        .map(|()| counter.0)
}
