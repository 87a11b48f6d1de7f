//! Per-file object indexes, which cache the results of traversing a read-only file.

use super::files::{FileKey, FileRegistry};
use super::object_set::ObjectSet;
use super::objects::{FileNumber, ObjectIdentity, ObjectTable, Token};
use super::paths::PathBuilder;
use crate::model::{OutOfMemory, TryInsert, fallible};
use ahash::AHashMap;
use std::sync::{Arc, Mutex, PoisonError};

/// There is no notification when a file is closed. Above this size, all indexes but the newest are dropped.
const MAX_TOTAL_BYTES: usize = 64 << 20;

/// The objects that are not datasets, and the objects that have several hard links.
#[derive(Default)]
pub struct ObjectTypeIndex {
    pub non_datasets: ObjectSet,
    pub multiply_linked: ObjectSet,
    /// Whether the metadata that the traversal loaded fits in a metadata cache of the default size.
    pub fits_in_cache: bool,
}

impl ObjectTypeIndex {
    /// The result is valid only if the traversal that built this index visited `object`.
    pub fn is_dataset(&self, object: ObjectIdentity) -> bool {
        !self.non_datasets.contains(object)
    }
}

/// Each object's first path.
pub struct PathIndex<I> {
    /// The number that the file had when the paths were read.
    pub file_number: FileNumber,
    objects: ObjectTable<I>,
    path_builder: Mutex<PathBuilder>,
}

impl<I: Copy + PartialEq> PathIndex<I> {
    pub fn new(file_number: FileNumber, objects: ObjectTable<I>) -> Self {
        Self { file_number, objects, path_builder: Mutex::default() }
    }

    /// Returns the first path of the object with `token`, or `None` if the traversal did not visit it.
    pub fn find_path(&self, token: Token) -> Result<Option<Vec<u8>>, OutOfMemory> {
        let Some(id) = self.objects.find(ObjectIdentity { file_number: self.file_number, token }) else {
            return Ok(None);
        };
        let mut path_builder = self.path_builder.lock().unwrap_or_else(PoisonError::into_inner);
        fallible::try_concat(&[path_builder.build_path(&self.objects, id)?.as_bytes()]).map(Some)
    }
}

/// The indexes of one file, each built by the first traversal that needs it.
///
/// `I` is the information stored for each object. `S` is a stamp that identifies the file's state on disk.
#[derive(Clone)]
pub struct FileIndex<I, S> {
    /// The file number with which the index was last used. The type index is valid only for this number.
    pub file_number: FileNumber,
    pub stamp: Option<S>,
    pub type_index: Option<Arc<ObjectTypeIndex>>,
    pub path_index: Option<Arc<PathIndex<I>>>,
    /// False if the file may be modified, or if other files are mounted in it.
    pub is_usable: bool,
}

impl<I, S> FileIndex<I, S> {
    fn estimate_memory_bytes(&self) -> usize {
        let type_index_bytes = self.type_index.as_ref().map_or(0, |index| {
            index.non_datasets.estimate_memory_bytes() + index.multiply_linked.estimate_memory_bytes()
        });
        let path_index_bytes =
            self.path_index.as_ref().map_or(0, |index| index.objects.estimate_memory_bytes());
        2 * size_of::<Self>() + type_index_bytes + path_index_bytes
    }
}

/// A size-limited cache with one index for each file.
pub struct FileIndexes<I, S> {
    files: FileRegistry,
    by_file: AHashMap<FileNumber, FileIndex<I, S>>,
    total_bytes: usize,
}

impl<I, S> Default for FileIndexes<I, S> {
    fn default() -> Self {
        Self { files: FileRegistry::default(), by_file: AHashMap::new(), total_bytes: 0 }
    }
}

impl<I: Clone, S: Clone + PartialEq> FileIndexes<I, S> {
    /// Returns the file's index if it was last used with `file_number`.
    pub fn get(&self, file_number: FileNumber) -> Option<FileIndex<I, S>> {
        let index = self.by_file.get(&self.files.get_canonical_number(file_number)?);
        index.filter(|index| index.file_number == file_number).cloned()
    }

    /// Returns the path index from an earlier open of the file `key`, if that index has the same `stamp`.
    pub fn find_reusable_path_index(&self, key: &FileKey, stamp: &S) -> Option<Arc<PathIndex<I>>> {
        let index = self.by_file.get(&self.files.find_number_by_key(key)?)?;
        index.path_index.clone().filter(|_| index.stamp.as_ref() == Some(stamp))
    }

    /// Stores `index`, replacing any previous index of the same file.
    pub fn insert(&mut self, key: Option<FileKey>, index: FileIndex<I, S>) -> Result<(), OutOfMemory> {
        let previous_number = key
            .as_ref()
            .and_then(|key| self.files.find_number_by_key(key))
            .or(self.files.get_canonical_number(index.file_number));
        let previous_index = previous_number.and_then(|number| self.by_file.remove(&number));
        self.total_bytes -= previous_index.map_or(0, |index| index.estimate_memory_bytes());
        let index_bytes = index.estimate_memory_bytes();
        if self.total_bytes + self.files.estimate_memory_bytes() + index_bytes > MAX_TOTAL_BYTES {
            *self = Self::default();
        }
        let canonical_number = self.files.register_file(index.file_number, key)?;
        self.by_file.try_add((canonical_number, index))?;
        self.total_bytes += index_bytes;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ffi::CString;

    fn create_key(number: u64) -> FileKey {
        FileKey { directory_id: None, name: number.to_le_bytes().to_vec() }
    }

    /// Creates an index with one object, whose name has `name_length` bytes.
    fn create_index(file_number: FileNumber, name_length: usize) -> FileIndex<(), u8> {
        let mut objects = ObjectTable::default();
        let name = CString::new(vec![b'n'; name_length]).unwrap();
        objects.insert(ObjectIdentity { file_number, token: [0; 16] }, (), 0, &name).unwrap();
        let path_index = Some(Arc::new(PathIndex::new(file_number, objects)));
        FileIndex { file_number, stamp: Some(7), type_index: None, path_index, is_usable: true }
    }

    #[test]
    fn reopened_file_has_one_index() {
        let mut indexes = FileIndexes::default();
        indexes.insert(Some(create_key(1)), create_index(1, 5)).unwrap();
        assert!(indexes.find_reusable_path_index(&create_key(1), &7).is_some());
        assert!(indexes.find_reusable_path_index(&create_key(1), &8).is_none());
        indexes.insert(Some(create_key(1)), create_index(2, 5)).unwrap();
        assert!(indexes.get(1).is_none() && indexes.get(2).is_some() && indexes.by_file.len() == 1);
    }

    #[test]
    fn memory_is_bounded_and_newest_index_is_retained() {
        let mut indexes = FileIndexes::default();
        for number in 0..12 {
            indexes.insert(Some(create_key(number)), create_index(number, MAX_TOTAL_BYTES / 5)).unwrap();
            assert!(indexes.total_bytes <= MAX_TOTAL_BYTES && indexes.get(number).is_some());
        }
        assert!(indexes.get(0).is_none() && indexes.get(10).is_some());
    }
}
