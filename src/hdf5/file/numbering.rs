//! Assigns each file one canonical number, although libhdf5 assigns a new number each time it opens the file.

use super::access::FileAccessProperties;
use super::{File, get_file_key};
use crate::hdf5::object::location::{Handle, Location};
use crate::hdf5::{run_probe, sys};
use crate::model::traverse::files::FileRegistry;
use crate::model::traverse::objects::{FileNumber, ObjectIdentity};
use crate::model::{Result, TryInsert};
use ahash::AHashMap;
use std::ffi::CString;

#[derive(Default)]
pub struct FileNumbers {
    registry: FileRegistry,
    /// The names by which the files can be reopened.
    file_names: AHashMap<FileNumber, CString>,
    /// The file from the tool's command line, which stays open.
    root_file: Option<(Location, FileNumber)>,
}

impl FileNumbers {
    /// `current_number` is libhdf5's file number for `root_file`.
    pub fn with_root_file(root_file: Location, current_number: FileNumber) -> Result<Self> {
        let mut numbers = Self { root_file: Some((root_file, current_number)), ..Self::default() };
        numbers.register_file(root_file, current_number)?;
        Ok(numbers)
    }

    pub fn is_registered(&self, current_number: FileNumber) -> bool {
        self.registry.get_canonical_number(current_number).is_some()
    }

    pub fn is_root_file(&self, file_number: FileNumber) -> bool {
        self.root_file.is_some_and(|(_, root_number)| root_number == file_number)
    }

    /// Returns the canonical number of the file that contains `object`. `current_number` is libhdf5's number.
    pub fn register_file(&mut self, object: Location, current_number: FileNumber) -> Result<FileNumber> {
        if let Some(file_number) = self.registry.get_canonical_number(current_number) {
            return Ok(file_number);
        }
        let file_number = self.registry.register_file(current_number, get_file_key(object)?)?;
        if file_number == current_number
            && let Some(name) = run_probe(|| object.get_file_name())?
        {
            self.file_names.try_add((
                file_number,
                CString::new(name).expect("a string from libhdf5 has no interior NUL"),
            ))?;
        }
        Ok(file_number)
    }

    /// Returns `identity` with the canonical file number, which does not change when the file is reopened.
    pub fn get_canonical_identity(&self, identity: ObjectIdentity) -> ObjectIdentity {
        self.registry.canonicalize_identity(identity)
    }

    /// Opens the object with the canonical `identity`.
    pub fn open_object(&self, identity: ObjectIdentity) -> Result<Handle> {
        match self.root_file {
            Some((root_file, file_number)) if file_number == identity.file_number => {
                root_file.open_by_token(identity.token)
            }
            _ => File::open(self.file_names.get(&identity.file_number).map_or(c"", CString::as_c_str))?
                .open_by_token(identity.token),
        }
    }
}

/// Detects that libhdf5 has tried to open a file, by the gap between the numbers of two in-memory files.
#[derive(Default)]
pub struct OpenFileDetector {
    last_number: Option<FileNumber>,
    /// The gap if nothing is opened in between.
    min_gap: Option<FileNumber>,
}

impl OpenFileDetector {
    /// Returns whether a file may have been opened since the last call.
    pub fn has_opened_files(&mut self) -> bool {
        let get_next_number = || {
            let file = FileAccessProperties::with_core_driver()
                .ok()?
                .create_file(c"/dev/null/counter", None)
                .ok()?;
            Some(file.get_info(sys::H5O_INFO_BASIC).ok()?.fileno)
        };
        let mut measure_gap = || {
            let number = get_next_number()?;
            self.last_number.replace(number).map(|last_number| number - last_number)
        };
        let gap = measure_gap();
        self.min_gap = self.min_gap.or_else(measure_gap);
        gap.is_none() || gap != self.min_gap
    }
}
