//! h5dump's tables of groups, datasets and committed datatypes.

use crate::hdf5::datatype::Datatype;
use crate::hdf5::object::location::Location;
use crate::hdf5::sys::{self, H5O_token_t};
use crate::hdf5::traverse::graph::{FileGraph, HeaderDetail};
use crate::model::traverse::paths::ObjectPath;
use crate::model::traverse::walker::{DamagedPart, Visitor};
use crate::model::{Error, OutOfMemory, Result};
use crate::tools::state::ThreadState;
use crate::tools::traverse::{Visit, VisitedObject, Walk, WalkResult, index};

/// One object table. C code takes ownership of it after it is filled.
pub trait DumpTable {
    /// Returns the index of the first row that has `token`.
    fn find_by_token(&self, token: H5O_token_t) -> Result<Option<usize>, OutOfMemory>;
    /// Appends a row. `is_named` is false for an anonymous committed datatype, whose `path` is that of a
    /// dataset that uses it.
    fn push(&mut self, token: H5O_token_t, path: &[u8], is_named: bool) -> Result<(), OutOfMemory>;
    /// Replaces the path of the row at `row_index`, and marks the row as named.
    fn set_path(&mut self, row_index: usize, path: &[u8]) -> Result<(), OutOfMemory>;
}

/// Fills the tables of groups, datasets and committed datatypes. Unreadable objects are reported and omitted.
pub fn fill_tables(
    state: &ThreadState,
    file: Location,
    [groups, datasets, datatypes]: [&mut dyn DumpTable; 3],
) -> Result<()> {
    let mut filler = TableFiller { groups, datasets, datatypes, has_unreadable_links: false };
    let mut walk_result = WalkResult::default();
    let walk = Walk::for_whole_file(file, state.process.iteration_order(), HeaderDetail::DatatypeSharing)
        .with_later_pass();
    match walk.run_with_result(state, &mut filler, &mut walk_result) {
        Ok(()) => index::store_type_index(state, file, walk_result),
        // Unreadable links are fatal: h5dump would iterate over that group again in sorted order, which can
        // crash libhdf5 1.14.
        Err(error) if error.kind().is_recoverable() && !filler.has_unreadable_links => Ok(()),
        result => result,
    }
}

struct TableFiller<'a> {
    groups: &'a mut dyn DumpTable,
    datasets: &'a mut dyn DumpTable,
    datatypes: &'a mut dyn DumpTable,
    has_unreadable_links: bool,
}

impl TableFiller<'_> {
    /// Adds the datatype of `dataset` to the table if it is committed. An anonymous committed datatype can be
    /// found only through a dataset that uses it.
    fn add_committed_datatype(&mut self, dataset: Visit) -> Result<()> {
        let datatype = Datatype::from_dataset(*dataset.group.location.open_object(dataset.name)?)?;
        if !datatype.is_committed()? {
            return Ok(());
        }
        let token = datatype.location().get_info(sys::H5O_INFO_BASIC)?.token;
        if self.datatypes.find_by_token(token)?.is_none() {
            self.datatypes.push(token, dataset.path.as_bytes(), false)?;
        }
        Ok(())
    }
}

impl Visitor<FileGraph> for TableFiller<'_> {
    fn handle_error(&mut self, _: ObjectPath, damaged_part: DamagedPart, error: Error) -> Error {
        self.has_unreadable_links |= damaged_part == DamagedPart::Links;
        error
    }

    fn visit_object(&mut self, visit: Visit, object: VisitedObject) -> Result<()> {
        let token = object.identity.token.into();
        let path = visit.path.as_bytes();
        match object.info.object_type {
            _ if !object.is_new => {}
            sys::H5O_TYPE_GROUP => self.groups.push(token, path, true)?,
            sys::H5O_TYPE_NAMED_DATATYPE => match self.datatypes.find_by_token(token)? {
                Some(row_index) => self.datatypes.set_path(row_index, path)?,
                None => self.datatypes.push(token, path, true)?,
            },
            sys::H5O_TYPE_DATASET => {
                self.datasets.push(token, path, true)?;
                if !object.info.has_own_datatype {
                    self.add_committed_datatype(visit)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
