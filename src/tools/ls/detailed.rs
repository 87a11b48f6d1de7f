//! A listing that upstream's callbacks print. A worker runs the callback, and returns its output.

use super::checks::{check_link, check_object, reset_printed_attribute_flag};
use crate::hdf5::file::numbering::OpenFileDetector;
use crate::hdf5::object::location::Location;
use crate::hdf5::sys::H5L_info2_t;
use crate::host::limits;
use crate::host::terminal::print_parts;
use crate::model::Result;
use crate::model::command_line::to_c_string;
use crate::model::ls::LsOptions;
use crate::tools::dump::worker_budget;
use crate::tools::traverse::callbacks::Callbacks;
use crate::tools::traverse::links::SymbolicLink;
use crate::tools::traverse::parallel::ObjectTask;
use crate::tools::traverse::{Visit, VisitedObject};
use crate::upstream::tools_library;
use std::ffi::CStr;

pub struct DetailedListing<'a> {
    pub options: &'a LsOptions,
    pub file: Location,
    callbacks: &'a dyn Callbacks,
    open_file_detector: OpenFileDetector,
}

impl<'a> DetailedListing<'a> {
    pub fn new(options: &'a LsOptions, file: Location, callbacks: &'a dyn Callbacks) -> Self {
        Self { options, file, callbacks, open_file_detector: OpenFileDetector::default() }
    }

    fn print_object(&self, path: &CStr, object: VisitedObject, is_start: bool) -> Result<()> {
        reset_printed_attribute_flag();
        self.callbacks.visit_object(path.into(), object, is_start)?;
        check_object(self.options, self.file, path, object)
    }
}

impl ObjectTask for DetailedListing<'_> {
    type Output = Vec<u8>;

    const BATCH_LENGTH: usize = 64;
    const NEEDS_PATHS: bool = true;
    const NEEDS_FIRST_PATHS: bool = true;

    fn compute_output(&mut self, _: Location, path: &[u8], object: VisitedObject) -> Option<Vec<u8>> {
        tools_library::clear_failure_status();
        worker_budget::reset_budget();
        let (result, output) =
            tools_library::capture_output(|| self.print_object(&to_c_string(path), object, false))?;
        (result.is_ok() && !tools_library::has_failed()).then_some(output)
    }

    fn count_output_bytes(output: &Vec<u8>) -> usize {
        output.len()
    }

    /// h5ls prints file numbers, which depend on how many files the process has opened.
    fn take_side_effects(&mut self) -> bool {
        self.open_file_detector.has_opened_files()
    }

    fn visit_object(&mut self, visit: Visit, object: VisitedObject, output: Option<Vec<u8>>) -> Result<()> {
        match output {
            Some(text) => print_parts(&[&text]),
            None if visit.is_start && !self.callbacks.visits_start() => {}
            None => self.print_object(visit.path.to_c_str(), object, visit.is_start)?,
        }
        Ok(())
    }

    fn visit_link(&mut self, visit: Visit, info: &H5L_info2_t) -> Result<bool> {
        let link = SymbolicLink::new(visit.group.location, visit.group.connector, visit.name, *info);
        let (result, resource_error) =
            limits::capture_resource_error(|| self.callbacks.visit_link(visit.path, &link));
        result.and_then(|()| check_link(&link, resource_error)).map(|()| link.is_followed.get())
    }
}
