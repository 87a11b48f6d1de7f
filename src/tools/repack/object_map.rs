//! Maps the input objects visited so far to their copies.

use crate::hdf5::file::File;
use crate::hdf5::file::numbering::FileNumbers;
use crate::hdf5::object::location::{Handle, Location};
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::sys::{self, H5O_type_t};
use crate::model::traverse::objects::{FileNumber, ObjectId, ObjectIdentity, ObjectTable, Token};
use crate::model::traverse::paths::PathBuilder;
use crate::model::{ErrorKind, Result, TryGrow, TryInsert};
use ahash::AHashMap;
use std::ffi::CStr;

/// The placeholder in paths for an object that has no link.
pub const ANONYMOUS_NAME: &CStr = c"(anonymous object)";

/// Each link that `--merge` follows starts a scope, in which objects are copied again.
pub type Scope = usize;
/// The scope of the objects that are reachable from the input's root group through hard links.
pub const MAIN_SCOPE: Scope = 0;
/// The shared scope of objects in other files that are reachable only through references.
pub const REFERENCED_SCOPE: Scope = 1;

/// A file that is read, in one scope.
struct SourceFile {
    scope: Scope,
    file: FileNumber,
    /// Whether the file's object header messages are valid in the output without conversion.
    has_portable_messages: bool,
}

pub struct ObjectMap {
    connector: Connector,
    /// The `file` field of each key is an index into `source_files`, not a file number.
    objects: ObjectTable<H5O_type_t>,
    path_builder: PathBuilder,
    file_numbers: FileNumbers,
    source_files: Vec<SourceFile>,
    source_indexes: AHashMap<(Scope, FileNumber), FileNumber>,
    /// The scope of the objects that are being copied.
    pub scope: Scope,
    /// The first copy of each object that `--merge` has copied.
    merged_objects: AHashMap<ObjectIdentity, ObjectId>,
    /// The token of each copy. A dataset that `H5Ocopy` copied is added only when its token is needed.
    copy_tokens: AHashMap<ObjectId, Token>,
    /// Committed datatypes that were used before the traversal found a link to them, each with the path of
    /// that link once it is found.
    pub forward_used_datatypes: AHashMap<ObjectId, Option<Vec<u8>>>,
}

impl ObjectMap {
    pub fn new(input: Location) -> Result<Self> {
        Ok(Self {
            connector: Connector::from_location(input),
            objects: ObjectTable::default(),
            path_builder: PathBuilder::default(),
            file_numbers: FileNumbers::with_root_file(input, input.get_info(sys::H5O_INFO_BASIC)?.fileno)?,
            source_files: Vec::new(),
            source_indexes: AHashMap::new(),
            scope: MAIN_SCOPE,
            merged_objects: AHashMap::new(),
            copy_tokens: AHashMap::new(),
            forward_used_datatypes: AHashMap::new(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Returns the key of `object` in the current scope. `file_location` is any open object in the same file.
    pub fn get_key(&mut self, file_location: Location, object: ObjectIdentity) -> Result<ObjectIdentity> {
        let (scope, file) = (self.scope, self.file_numbers.register_file(file_location, object.file_number)?);
        if let Some(&index) = self.source_indexes.get(&(scope, file)) {
            return Ok(ObjectIdentity { file_number: index, ..object });
        }
        let index = self.source_files.len() as FileNumber;
        let has_portable_messages = self.connector == Connector::Native
            && File::from_object(file_location)?.has_portable_messages()?;
        self.source_files.try_push(SourceFile { scope, file, has_portable_messages })?;
        self.source_indexes.try_add(((scope, file), index))?;
        Ok(ObjectIdentity { file_number: index, ..object })
    }

    pub fn get_open_object_key(&mut self, object: Location) -> Result<ObjectIdentity> {
        self.get_key(object, self.connector.get_identity(object, &object.get_info(sys::H5O_INFO_BASIC)?))
    }

    pub fn find(&self, key: ObjectIdentity) -> Option<ObjectId> {
        self.objects.find(key)
    }

    pub fn insert(
        &mut self,
        key: ObjectIdentity,
        object_type: H5O_type_t,
        parent: ObjectId,
        name: &CStr,
    ) -> Result<ObjectId> {
        let id = self.objects.insert(key, object_type, parent, name)?;
        if self.scope != MAIN_SCOPE && !self.merged_objects.contains_key(&self.get_identity(id)) {
            self.merged_objects.try_add((self.get_identity(id), id))?;
        }
        Ok(id)
    }

    fn get_source_file(&self, id: ObjectId) -> &SourceFile {
        &self.source_files[self.objects.get(id).0.file_number as usize]
    }

    /// Returns the identity of the object `id` in its own file, independent of its scope.
    pub fn get_identity(&self, id: ObjectId) -> ObjectIdentity {
        ObjectIdentity { file_number: self.get_source_file(id).file, ..self.objects.get(id).0 }
    }

    pub fn get_scope(&self, id: ObjectId) -> Scope {
        self.get_source_file(id).scope
    }

    pub fn has_portable_messages(&self, id: ObjectId) -> bool {
        self.get_source_file(id).has_portable_messages
    }

    /// Whether the object `id` is in the input file, and not in a merged file.
    pub fn is_in_input(&self, id: ObjectId) -> bool {
        self.file_numbers.is_root_file(self.get_source_file(id).file)
    }

    /// Whether the object `key` is in the same file and scope as the object `id`.
    pub fn is_in_same_source_file(&self, id: ObjectId, key: ObjectIdentity) -> bool {
        self.objects.get(id).0.file_number == key.file_number
    }

    /// Returns the object that has `token` in the file of `referrer`, if it has a copy that a reference may
    /// point to.
    pub fn find_referenced_object(&self, referrer: ObjectId, token: Token) -> Option<ObjectId> {
        let SourceFile { scope, file, .. } = *self.get_source_file(referrer);
        let find_in_scope = |scope| {
            self.find(ObjectIdentity { file_number: *self.source_indexes.get(&(scope, file))?, token })
        };
        find_in_scope(scope)
            .or_else(|| find_in_scope(MAIN_SCOPE))
            .or_else(|| self.merged_objects.get(&ObjectIdentity { file_number: file, token }).copied())
    }

    /// Returns the parent group and the link name through which the object `id` was first visited.
    pub fn get_first_link(&self, id: ObjectId) -> (ObjectId, &CStr) {
        (self.objects.get_parent(id), self.objects.get_name(id))
    }

    pub fn get_path(&mut self, id: ObjectId) -> Result<Vec<u8>> {
        let link_path = self.forward_used_datatypes.get(&id).cloned().flatten();
        link_path.map_or_else(|| Ok(self.path_builder.build_path(&self.objects, id)?.as_bytes().to_vec()), Ok)
    }

    pub fn open_original(&self, id: ObjectId) -> Result<Handle> {
        self.file_numbers.open_object(self.get_identity(id))
    }

    pub fn record_copy(&mut self, id: ObjectId, copy: Location) -> Result<()> {
        self.copy_tokens.try_add((id, copy.get_info(sys::H5O_INFO_BASIC)?.token.__data))?;
        Ok(())
    }

    pub fn get_recorded_token(&self, id: ObjectId) -> Option<Token> {
        self.copy_tokens.get(&id).copied()
    }

    /// Looks up the token of the copy of the object `id`, which was not recorded, and records it.
    pub fn look_up_copy_token(&mut self, id: ObjectId, output_root: Location) -> Result<Token> {
        let (parent, name) = self.get_first_link(id);
        let link = output_root.open_by_token(self.copy_tokens[&parent])?.get_link_info(name)?;
        let token = link.hard_link_token().ok_or(ErrorKind::Unreadable)?.__data;
        self.copy_tokens.try_add((id, token))?;
        Ok(token)
    }
}
