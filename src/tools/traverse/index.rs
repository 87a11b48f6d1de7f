//! Builds and queries the cached [`Hdf5FileIndex`] of each file.
//!
//! libhdf5 names a referenced object by the first link to it in the native order of the name index, and
//! traverses the file for each lookup. A single traversal in that order finds the paths of all objects.

use super::{NullVisitor, Visit, VisitedObject, Walk, WalkResult};
use crate::hdf5::file::{File, FileStamp, get_file_key};
use crate::hdf5::object::header::ObjectHeader;
use crate::hdf5::object::location::{IterationOrder, Location};
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::traverse::graph::{FileGraph, HeaderDetail};
use crate::hdf5::{run_probe, sys};
use crate::model::traverse::index::{self, ObjectTypeIndex, PathIndex};
use crate::model::traverse::objects::{FileNumber, ObjectIdentity, Token};
use crate::model::traverse::walker::Visitor;
use crate::model::{ErrorKind, Result};
use crate::tools::state::ThreadState;
use std::ffi::CString;
use std::sync::Arc;

type Hdf5FileIndex = index::FileIndex<ObjectHeader, FileStamp>;

/// Returns the index of the file that contains `object`. Creates it if `file_number` is not cached.
fn get_file_index(state: &ThreadState, object: Location, file_number: FileNumber) -> Result<Hdf5FileIndex> {
    if let Some(index) = state.process.with_index_cache(|cache| cache.indexes.get(file_number))? {
        return Ok(index);
    }
    let file = File::from_object(object)?;
    let file_key = get_file_key(object)?;
    let is_usable = file.is_read_only();
    let stamp = file.get_stamp();
    // The target file of external references is reopened for each batch of them, so reuse its earlier paths.
    state.process.with_index_cache(|cache| {
        let path_index = file_key
            .as_ref()
            .zip(stamp)
            .and_then(|(file_key, stamp)| cache.indexes.find_reusable_path_index(file_key, &stamp));
        let index = Hdf5FileIndex { file_number, stamp, type_index: None, path_index, is_usable };
        Ok(cache.indexes.insert(file_key, index.clone()).map(|()| index)?)
    })?
}

fn store_file_index(state: &ThreadState, object: Location, index: Hdf5FileIndex) -> Result<()> {
    let file_key = get_file_key(object)?;
    Ok(state.process.with_index_cache(|cache| cache.indexes.insert(file_key, index))??)
}

/// Caches the object type index in `walk_result`, which must come from an error-free traversal of the whole
/// file.
pub fn store_type_index(state: &ThreadState, file: Location, walk_result: WalkResult) -> Result<()> {
    // If `file` is mounted, the root group belongs to another file.
    let root = file.open_object(c"/")?;
    let index = get_file_index(state, *root, walk_result.start_file_number)?;
    store_file_index(
        state,
        *root,
        Hdf5FileIndex { type_index: index.is_usable.then(|| Arc::new(walk_result.type_index)), ..index },
    )
}

/// Returns the cached object type index of `file`, if any.
pub fn get_type_index(state: &ThreadState, file: Location) -> Result<Option<Arc<ObjectTypeIndex>>> {
    let Some(root) = run_probe(|| file.get_info_by_name(c"/", sys::H5O_INFO_BASIC))? else { return Ok(None) };
    state.process.with_index_cache(|cache| cache.indexes.get(root.fileno)?.type_index)
}

/// Returns the path of `object`, which is empty if no link refers to it. Returns `None` if the file cannot be
/// indexed, in which case the caller must query libhdf5.
pub fn find_object_path(state: &ThreadState, object: Location) -> Result<Option<Vec<u8>>> {
    let info = object.get_info(sys::H5O_INFO_BASIC)?;
    let index = get_file_index(state, object, info.fileno)?;
    let connector = Connector::from_location(object);
    let identity = connector.get_identity(object, &info);
    if !index.is_usable {
        return Ok(None);
    }
    if let Some(path_index) = &index.path_index {
        let path = path_index.find_path(identity.token)?.unwrap_or_default();
        if path_index.file_number == identity.file_number
            || is_path_current(&path, object, connector, identity)?
        {
            return Ok(Some(path));
        }
    }
    let mut walk = Walk::for_whole_file(object, IterationOrder::NATIVE, HeaderDetail::ObjectType);
    walk.read_options.type_index = index.type_index.clone();
    let path_index = match walk.collect_first_paths(state, &mut MountDetector(identity.file_number)) {
        Ok(walk_result) => Some(Arc::new(PathIndex::new(identity.file_number, walk_result.objects))),
        Err(error) if !error.kind().is_resource_exhaustion() => None,
        Err(error) => return Err(error),
    };
    store_file_index(
        state,
        object,
        Hdf5FileIndex { path_index: path_index.clone(), is_usable: path_index.is_some(), ..index },
    )?;
    match path_index {
        Some(path_index) => Ok(Some(path_index.find_path(identity.token)?.unwrap_or_default())),
        None => Ok(None),
    }
}

/// Returns the first path of the object at `token` in `file`, without opening the object.
pub fn find_token_path(state: &ThreadState, file: Location, token: Token) -> Result<Vec<u8>> {
    let walk = Walk::for_whole_file(file, IterationOrder::BY_NAME, HeaderDetail::ObjectType);
    let WalkResult { start_file_number, objects, .. } = walk.collect_first_paths(state, &mut NullVisitor)?;
    Ok(PathIndex::new(start_file_number, objects).find_path(token)?.unwrap_or_default())
}

/// Returns the path of the object `identity`, in the file of `container`, if [`find_object_path`] has indexed that file.
/// This is faster than opening the object.
pub fn find_indexed_path(
    state: &ThreadState,
    container: Location,
    identity: ObjectIdentity,
) -> Result<Option<Vec<u8>>> {
    let index = get_file_index(state, container, identity.file_number)?;
    let path_index = index.path_index.filter(|path_index| path_index.file_number == identity.file_number);
    path_index.map_or(Ok(None), |path_index| Ok(path_index.find_path(identity.token)?))
}

/// Returns whether `path` resolves to `identity`. A path cached before the file was reopened needs this
/// check, because a file can change without a change to its stamp.
fn is_path_current(
    path: &[u8],
    object: Location,
    connector: Connector,
    identity: ObjectIdentity,
) -> Result<bool> {
    let Ok(path) = CString::new(path) else { return Ok(false) };
    let target_info = run_probe(|| object.get_info_by_name(&path, sys::H5O_INFO_BASIC))?;
    Ok(target_info.is_some_and(|info| connector.get_identity(object, &info) == identity))
}

/// Stops the traversal at a mount point, because the paths in a mount hierarchy change with each mount.
struct MountDetector(FileNumber);

impl Visitor<FileGraph> for MountDetector {
    fn visit_object(&mut self, _: Visit, object: VisitedObject) -> Result<()> {
        if object.identity.file_number == self.0 { Ok(()) } else { Err(ErrorKind::Aborted.into()) }
    }
}
