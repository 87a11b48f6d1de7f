//! File identity that survives reopening. libhdf5 assigns a new file number each time a file is opened.

use super::objects::{FileNumber, ObjectIdentity};
use crate::model::{OutOfMemory, TryInsert};
use ahash::AHashMap;

/// Identifies a file independently of the path used to open it.
///
/// The key is the directory and the file name, not the file's inode: with the family and split drivers no
/// file has that name, and a file linked into two directories resolves relative external links differently
/// in each.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FileKey {
    /// The directory's device and inode numbers. If `None`, `name` is the full path.
    pub directory_id: Option<(u64, u64)>,
    pub name: Vec<u8>,
}

/// Maps each file to a canonical file number: the first number registered for that file.
#[derive(Default)]
pub struct FileRegistry {
    by_key: AHashMap<FileKey, FileNumber>,
    by_number: AHashMap<FileNumber, FileNumber>,
}

impl FileRegistry {
    pub fn get_canonical_number(&self, file_number: FileNumber) -> Option<FileNumber> {
        self.by_number.get(&file_number).copied()
    }

    pub fn find_number_by_key(&self, key: &FileKey) -> Option<FileNumber> {
        self.by_key.get(key).copied()
    }

    /// Registers `file_number` and returns the canonical number. If `key` is `None`, the file is identified
    /// by `file_number` only.
    pub fn register_file(
        &mut self,
        file_number: FileNumber,
        key: Option<FileKey>,
    ) -> Result<FileNumber, OutOfMemory> {
        let existing_number = key.as_ref().and_then(|key| self.find_number_by_key(key));
        if let (None, Some(key)) = (existing_number, key) {
            self.by_key.try_add((key, file_number))?;
        }
        let canonical_number = existing_number.unwrap_or(file_number);
        self.by_number.try_add((file_number, canonical_number))?;
        Ok(canonical_number)
    }

    /// Returns `object` with the canonical file number, which does not change when the file is reopened.
    pub fn canonicalize_identity(&self, object: ObjectIdentity) -> ObjectIdentity {
        ObjectIdentity {
            file_number: self.get_canonical_number(object.file_number).unwrap_or(object.file_number),
            ..object
        }
    }

    pub fn estimate_memory_bytes(&self) -> usize {
        const ESTIMATED_NAME_BYTES: usize = 64;
        self.by_key.len() * (2 * size_of::<FileKey>() + ESTIMATED_NAME_BYTES)
            + self.by_number.len() * 4 * size_of::<FileNumber>()
    }
}
