//! The state that all steps of one copy share.

use super::log::VerboseLog;
use super::object_map::{MAIN_SCOPE, ObjectMap};
use super::output::Output;
use super::requests::NamedRequests;
use super::storage::ScratchFile;
use super::warnings::{Warning, Warnings};
use crate::hdf5::datatype::memory_type::MemoryTypeCache;
use crate::hdf5::object::header::SMALL_SYMBOL_TABLE_BYTES;
use crate::hdf5::object::location::{Handle, Location};
use crate::model::Result;
use crate::model::repack::options::RepackOptions;
use crate::model::traverse::objects::{ObjectId, ObjectIdentity, Token};
use crate::tools::state::ThreadState;
use ahash::AHashSet;
use std::ffi::CString;

/// How the values of a dataset are transferred to its copy.
#[derive(Clone, Copy, Default)]
pub struct Transfer {
    /// Whether a `-f` or `-l` request applies, for which upstream would decode every chunk.
    pub has_request: bool,
    /// Whether the user requested a lossy filter.
    pub is_lossy: bool,
    /// Whether the copy lacks the original fill value, so that unallocated regions must be written too.
    pub writes_unallocated: bool,
    /// Whether a filter is unavailable, so that only raw chunks can be copied.
    pub has_missing_filter: bool,
}

/// Work that is deferred until after the traversal, when every object with a path has been copied.
pub enum DeferredWork {
    /// The values of a dataset that contain references.
    Dataset(Transfer),
    Attribute(CString),
    /// The attributes of a committed datatype, unless the traversal has since found a link to it.
    Datatype,
}

pub struct CopyContext<'a> {
    pub state: &'a ThreadState,
    pub options: &'a RepackOptions,
    pub named_requests: NamedRequests,
    pub scratch_file: &'a ScratchFile,
    pub input: Location,
    pub output: Output<'a>,
    pub objects: ObjectMap,
    pub memory_types: MemoryTypeCache,
    pub log: &'a VerboseLog,
    pub warnings: Warnings,
    pub deferred_work: Vec<(ObjectId, DeferredWork)>,
    /// The input datasets whose values a lossy filter has changed.
    pub lossy_datasets: AHashSet<ObjectIdentity>,
}

impl CopyContext<'_> {
    pub fn add_warning(&mut self, warning: Warning, id: ObjectId, cause: &str) -> Result<()> {
        self.objects.get_path(id).map(|path| self.warnings.record_warning(warning, path, cause))
    }

    /// Whether `-v` logs the current object. Objects that `--merge` copies are not logged.
    pub fn is_logging(&self) -> bool {
        self.log.is_enabled() && self.objects.scope == MAIN_SCOPE
    }

    /// With `-v`, calls `print` with the path of the object `id`.
    pub fn log_object(&mut self, id: ObjectId, print: impl FnOnce(&VerboseLog, &[u8])) -> Result<()> {
        if self.is_logging() {
            print(self.log, &self.objects.get_path(id)?);
        }
        Ok(())
    }

    /// Returns the path of the object `id`, or an empty path if progress is not displayed.
    pub fn get_progress_path(&mut self, id: ObjectId) -> Result<Vec<u8>> {
        if self.state.is_progress_active() { self.objects.get_path(id) } else { Ok(Vec::new()) }
    }

    pub fn add_object_context<T>(&mut self, id: ObjectId, result: Result<T>) -> Result<T> {
        result.or_else(|error| Err(self.input.add_object_context("copy", &self.objects.get_path(id)?, error)))
    }

    pub fn get_copy_token(&mut self, id: ObjectId) -> Result<Token> {
        self.objects.get_recorded_token(id).map(Ok).unwrap_or_else(|| {
            self.output.cache.add_expected_bytes(SMALL_SYMBOL_TABLE_BYTES as usize);
            self.objects.look_up_copy_token(id, *self.output.root)
        })
    }

    pub fn open_copy(&mut self, id: ObjectId) -> Result<Handle> {
        let token = self.get_copy_token(id)?;
        self.output.root.open_by_token(token)
    }
}
