//! A listing with one line for each link. Each object is opened once, by its token.

use super::detailed::DetailedListing;
use crate::hdf5::dataset::Dataset;
use crate::hdf5::object::header::ObjectHeader;
use crate::hdf5::object::location::Location;
use crate::hdf5::run_probe;
use crate::hdf5::sys::{self, H5L_info2_t};
use crate::host::terminal::print_parts;
use crate::model::Result;
use crate::model::ls::line::{LineSuffix, NameStyle, format_extent};
use crate::tools::traverse::parallel::ObjectTask;
use crate::tools::traverse::{Visit, VisitedObject};
use std::ffi::{CStr, c_uint};

/// The names of the values of `H5O_type_t`.
const TYPE_NAMES: [&str; 3] = ["Group", "Dataset", "Type"];

pub struct PlainListing<'a> {
    /// Prints the start object, symbolic links, and each object that cannot be read.
    fallback: DetailedListing<'a>,
    name_style: NameStyle,
    /// The `H5O_INFO_*` fields that upstream's callback needs.
    fields: c_uint,
}

/// Returns the text that follows the type of the object `header`, which is open at `location`.
fn describe_object(location: Location, header: ObjectHeader) -> Result<String> {
    if header.object_type != sys::H5O_TYPE_DATASET {
        return Ok(String::new());
    }
    let dataset = Dataset::new(location)?;
    let extent = dataset.extent();
    Ok(format_extent(extent.dims(), extent.max_dims(), extent.element_count() == 0))
}

impl<'a> PlainListing<'a> {
    pub fn new(fallback: DetailedListing<'a>, start: &CStr, fields: c_uint) -> Result<Self> {
        let name_style = NameStyle {
            file_name: (fallback.options.operands.len() > 1)
                .then(|| fallback.file.get_file_name())
                .transpose()?,
            start_length: start.to_bytes().trim_suffix(b"/").len(),
            shows_full_names: fallback.options.shows_full_names,
        };
        Ok(Self { fallback, name_style, fields })
    }

    fn format_line(
        &self,
        visit: Visit,
        object: VisitedObject,
        text: Option<String>,
    ) -> Result<Option<Vec<u8>>> {
        let Some(type_name) = TYPE_NAMES.get(object.info.object_type as usize).filter(|_| !visit.is_start)
        else {
            return Ok(None);
        };
        let format_line = |suffix| self.name_style.format_line(visit.path.as_bytes(), type_name, suffix);
        if let Some(first_path) = object.first_path {
            return Ok(format_line(LineSuffix::SameAs(first_path.as_bytes())));
        }
        let read_text =
            || describe_object(*visit.group.open_member(visit.name, object.identity)?, object.info);
        let text = text.map_or_else(|| run_probe(read_text), |text| Ok(Some(text)))?;
        Ok(text.as_deref().and_then(|text| format_line(LineSuffix::Text(text))))
    }
}

impl ObjectTask for PlainListing<'_> {
    type Output = String;

    const BATCH_LENGTH: usize = 256;
    const NEEDS_PATHS: bool = false;
    const NEEDS_FIRST_PATHS: bool = true;

    fn compute_output(&mut self, location: Location, _: &[u8], object: VisitedObject) -> Option<String> {
        describe_object(location, object.info).ok()
    }

    fn visit_object(
        &mut self,
        visit: Visit,
        mut object: VisitedObject,
        output: Option<String>,
    ) -> Result<()> {
        if let Some(line) = self.format_line(visit, object, output)? {
            print_parts(&[&line]);
            return Ok(());
        }
        object.info =
            ObjectHeader::new(&self.fallback.file.get_info_by_name(visit.path.to_c_str(), self.fields)?);
        self.fallback.visit_object(visit, object, None)
    }

    fn visit_link(&mut self, visit: Visit, link: &H5L_info2_t) -> Result<bool> {
        self.fallback.visit_link(visit, link)
    }
}
