//! The object table: visited objects, each with the first path at which it was visited.

use super::links::get_c_str_at;
use crate::model::{OutOfMemory, TryGrow, try_allocate};
use ahash::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use std::ffi::CStr;

pub type Token = [u8; 16];
/// libhdf5's number for an open file. Reopening a file assigns a new number.
pub type FileNumber = std::ffi::c_ulong;

/// Identifies an object uniquely. A token is not sufficient, because mounted files can have equal tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct ObjectIdentity {
    pub file_number: FileNumber,
    pub token: Token,
}

/// An object's index in the table. The start group of the traversal has index 0.
pub type ObjectId = u32;

/// A path is stored as a link name and a parent ID, so memory use is linear in depth.
struct ObjectRecord {
    token: Token,
    name_offset: usize,
    parent: ObjectId,
    info_index: u32,
}

pub struct ObjectTable<I> {
    records: Vec<ObjectRecord>,
    /// File numbers and object information. Consecutive records usually have equal values, and share an
    /// entry.
    infos: Vec<(FileNumber, I)>,
    names: Vec<u8>,
    /// Storing the hash lets the table be resized without a CPU cache miss for each record.
    index: HashTable<(u32, ObjectId)>,
    hasher: RandomState,
}

impl<I> Default for ObjectTable<I> {
    fn default() -> Self {
        Self {
            records: Vec::new(),
            infos: Vec::new(),
            names: Vec::new(),
            index: HashTable::new(),
            hasher: RandomState::new(),
        }
    }
}

/// Copies `hash` into both halves of a 64-bit hash, because hashbrown uses the high and the low bits.
pub fn widen_hash(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<I: Copy + PartialEq> ObjectTable<I> {
    pub fn find(&self, identity: ObjectIdentity) -> Option<ObjectId> {
        let hash = self.hasher.hash_one(identity) as u32;
        let is_match =
            |&(stored_hash, id): &(u32, ObjectId)| stored_hash == hash && self.get(id).0 == identity;
        self.index.find(widen_hash(hash), is_match).map(|&(_, id)| id)
    }

    pub fn get(&self, id: ObjectId) -> (ObjectIdentity, I) {
        let record = &self.records[id as usize];
        let (file, info) = self.infos[record.info_index as usize];
        (ObjectIdentity { file_number: file, token: record.token }, info)
    }

    /// Adds an object that is not in the table yet, as the link `name` in the group `parent`.
    pub fn insert(
        &mut self,
        identity: ObjectIdentity,
        info: I,
        parent: ObjectId,
        name: &CStr,
    ) -> Result<ObjectId, OutOfMemory> {
        try_allocate(|| self.index.try_reserve(1, |&(hash, _)| widen_hash(hash)))?;
        let id = self.push_parent(identity, info, parent, name)?;
        let hash = self.hasher.hash_one(identity) as u32;
        self.index.insert_unique(widen_hash(hash), (hash, id), |&(hash, _)| widen_hash(hash));
        Ok(id)
    }

    /// Adds a group only as a component of its members' paths. `find` does not return it.
    pub fn push_parent(
        &mut self,
        identity: ObjectIdentity,
        info: I,
        parent: ObjectId,
        name: &CStr,
    ) -> Result<ObjectId, OutOfMemory> {
        let id = ObjectId::try_from(self.records.len())?;
        if self.infos.last() != Some(&(identity.file_number, info)) {
            self.infos.try_push((identity.file_number, info))?;
        }
        let info_index = u32::try_from(self.infos.len() - 1)?;
        let name_offset = self.names.len();
        self.names.try_extend(name.to_bytes_with_nul())?;
        self.records.try_push(ObjectRecord { token: identity.token, name_offset, parent, info_index })?;
        Ok(id)
    }

    /// Removes the group `id` that `push_parent` added, unless one of its members is still in the table.
    pub fn pop_parent(&mut self, id: ObjectId) {
        if self.records.len() == id as usize + 1 {
            self.names.truncate(self.records[id as usize].name_offset);
            self.records.pop();
            self.infos.truncate(self.records.last().map_or(0, |last| last.info_index as usize + 1));
        }
    }
}

impl<I> ObjectTable<I> {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn estimate_memory_bytes(&self) -> usize {
        size_of_val(&self.records[..])
            + size_of_val(&self.infos[..])
            + self.names.len()
            + self.index.allocation_size()
    }

    /// Returns the group in which the object `id` was first visited.
    pub fn get_parent(&self, id: ObjectId) -> ObjectId {
        self.records[id as usize].parent
    }

    /// Returns the link name of the object `id` in its parent group.
    pub fn get_name(&self, id: ObjectId) -> &CStr {
        get_c_str_at(&self.names, self.records[id as usize].name_offset)
    }
}
