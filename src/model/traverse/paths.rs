//! Full paths, built from link names only when a callback needs one.

use super::links::get_c_str_at;
use super::objects::{ObjectId, ObjectTable};
use crate::model::{OutOfMemory, TryGrow};
use std::ffi::{CStr, c_char};

/// A NUL-terminated path. Constructing a `CStr` would scan it for every link, which is quadratic in depth.
#[derive(Clone, Copy)]
pub struct ObjectPath<'a>(&'a [u8]);

impl<'a> ObjectPath<'a> {
    pub fn as_bytes(self) -> &'a [u8] {
        &self.0[..self.0.len() - 1]
    }

    pub fn to_c_str(self) -> &'a CStr {
        get_c_str_at(self.0, 0)
    }

    pub fn as_ptr(self) -> *const c_char {
        self.0.as_ptr().cast()
    }
}

impl<'a> From<&'a CStr> for ObjectPath<'a> {
    fn from(text: &'a CStr) -> Self {
        Self(text.to_bytes_with_nul())
    }
}

/// A path buffer that supports appending and truncation.
#[derive(Default)]
pub struct PathBuffer(Vec<u8>);

impl PathBuffer {
    /// Resets the buffer for a traversal that starts at `name`, and returns the new length. Only an absolute
    /// `name` becomes a prefix of the members' paths.
    pub fn set_start_path(&mut self, name: &CStr) -> Result<usize, OutOfMemory> {
        self.append_component(0, if name.to_bytes().starts_with(b"/") { name } else { c"" })
    }

    /// Truncates the path to `parent_length` bytes, appends the component `name`, and returns the new length.
    pub fn append_component(&mut self, parent_length: usize, name: &CStr) -> Result<usize, OutOfMemory> {
        self.0.truncate(parent_length);
        if self.0.last().is_some_and(|&last| last != b'/') {
            self.0.try_push(b'/')?;
        }
        self.0.try_extend(name.to_bytes_with_nul())?;
        Ok(self.0.len() - 1)
    }

    /// Replaces the contents with `path`, absolute or relative, and returns the new length.
    pub fn set_path(&mut self, path: &[u8]) -> Result<usize, OutOfMemory> {
        self.0.clear();
        self.0.try_extend(path)?;
        self.0.try_push(0)?;
        Ok(path.len())
    }

    pub fn get_prefix(&self, length: usize) -> &[u8] {
        &self.0[..length]
    }

    /// Truncates the path to `length` bytes and returns it.
    pub fn truncate_path(&mut self, length: usize) -> ObjectPath<'_> {
        self.0.truncate(length + 1);
        self.0[length] = 0;
        ObjectPath(&self.0)
    }
}

/// Builds objects' first paths from an [`ObjectTable`]. It caches the previous path, and rebuilds only the
/// components that differ.
#[derive(Default)]
pub struct PathBuilder {
    path: PathBuffer,
    /// The objects on `path`, each with the length of its own path.
    components: Vec<(ObjectId, usize)>,
    /// Scratch space for the components to append, deepest first.
    missing_ids: Vec<ObjectId>,
}

impl PathBuilder {
    /// Returns the first path of the object `id`.
    pub fn build_path<'a, I>(
        &'a mut self,
        objects: &'a ObjectTable<I>,
        id: ObjectId,
    ) -> Result<ObjectPath<'a>, OutOfMemory> {
        if id == 0 {
            return Ok(objects.get_name(0).into());
        }
        if self.components.is_empty() {
            let length = self.path.set_start_path(objects.get_name(0))?;
            self.components.try_push((0, length))?;
        }
        // A parent's ID is less than its child's, so stepping up from the larger ID finds the common
        // ancestor.
        self.missing_ids.clear();
        let mut ancestor_id = id;
        let mut length = loop {
            let (cached_id, length) = self.components[self.components.len() - 1];
            if cached_id == ancestor_id {
                break length;
            } else if cached_id > ancestor_id {
                self.components.pop();
            } else {
                self.missing_ids.try_push(ancestor_id)?;
                ancestor_id = objects.get_parent(ancestor_id);
            }
        };
        for &component_id in self.missing_ids.iter().rev() {
            length = self.path.append_component(length, objects.get_name(component_id))?;
            self.components.try_push((component_id, length))?;
        }
        Ok(self.path.truncate_path(length))
    }
}
