//! Open HDF5 files: their properties, their driver and their identity on disk.

pub mod access;
pub mod cache;
pub mod external_links;
pub mod numbering;
pub mod resolve;
pub mod search;

use super::object::location::{Handle, Location};
use super::object::tokens::Connector;
use super::sys::{self, GLUE_DEFAULT};
use super::{run_probe, suppress_error_output};
use crate::host::threads;
use crate::model::Result;
use crate::model::traverse::files::FileKey;
use std::ffi::{CStr, OsStr, c_int, c_ulong};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, ptr};

pub struct File(pub(crate) Handle);

impl Deref for File {
    type Target = Location;
    fn deref(&self) -> &Location {
        &self.0
    }
}

/// A file's device, inode, size and ctime (seconds, nanoseconds). Two changes in quick succession can
/// produce the same stamp.
pub type FileStamp = (u64, u64, u64, i64, i64);

impl File {
    pub fn from_object(location: Location) -> Result<Self> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        unsafe { check!(H5Iget_file_id(location.id())) }.map(|id| Self(Handle::new(id)))
    }

    pub fn open(name: &CStr) -> Result<Self> {
        Self::open_with_properties(name, Location(GLUE_DEFAULT))
    }

    pub(crate) fn open_with_properties(name: &CStr, access_properties: Location) -> Result<Self> {
        // SAFETY: the only pointer argument is a live NUL-terminated string.
        unsafe { check!(H5Fopen(name.as_ptr(), sys::GLUE_READ_ONLY, access_properties.id())) }
            .map(|id| Self(Handle::new(id)))
    }

    pub(crate) fn get_access_properties(&self) -> Result<Handle> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        unsafe { check!(H5Fget_access_plist(self.id())) }.map(Handle::new)
    }

    /// Whether the file's intent is exactly `H5F_ACC_RDONLY`, so that its links cannot change.
    pub fn is_read_only(&self) -> bool {
        let mut intent = 0;
        // SAFETY: the output pointer refers to a local integer.
        unsafe { call!(H5Fget_intent(self.id(), &mut intent)) >= 0 && intent == sys::GLUE_READ_ONLY }
    }

    pub(crate) fn get_creation_properties(&self) -> Result<Handle> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        unsafe { check!(H5Fget_create_plist(self.id())) }.map(Handle::new)
    }

    /// Returns the width in bytes of the file's addresses and of its lengths.
    pub fn get_address_and_length_sizes(&self) -> Result<[usize; 2]> {
        let properties = self.get_creation_properties()?;
        let [mut address_size, mut length_size] = [0; 2];
        // SAFETY: both output pointers refer to local integers.
        unsafe { check!(H5Pget_sizes(properties.id(), &mut address_size, &mut length_size)) }?;
        Ok([address_size, length_size])
    }

    pub fn get_user_block_size(&self) -> Result<u64> {
        let properties = self.get_creation_properties()?;
        let mut size = 0;
        // SAFETY: the output pointer refers to a local integer.
        unsafe { check!(H5Pget_userblock(properties.id(), &mut size)) }?;
        Ok(size)
    }

    fn has_driver_features(&self, required_features: u32) -> bool {
        let mut features = 0;
        // SAFETY: the only pointer argument refers to the local `features`.
        let query_result = suppress_error_output(|| unsafe {
            let access_properties = self.get_access_properties()?;
            check!(H5FDdriver_query(call!(H5Pget_driver(access_properties.id())), &mut features))
        });
        query_result.is_ok()
            && features & c_ulong::from(required_features) == c_ulong::from(required_features)
    }

    /// Disables worker threads if the file uses MPI, because the cores are already divided among the ranks.
    pub fn disable_threads_under_mpi(&self) {
        if self.uses_mpi() {
            threads::disable_thread_pool();
        }
    }

    pub(crate) fn uses_mpi(&self) -> bool {
        self.has_driver_features(sys::H5FD_FEAT_HAS_MPI)
    }

    /// Returns libhdf5's file descriptor, if addresses are offsets into a single POSIX file.
    /// The descriptor is valid for the lifetime of `self`.
    pub(crate) fn get_file_descriptor(&self) -> Option<c_int> {
        const SINGLE_FILE_FEATURES: u32 =
            sys::H5FD_FEAT_POSIX_COMPAT_HANDLE | sys::H5FD_FEAT_DEFAULT_VFD_COMPATIBLE;
        if Connector::from_location(**self) != Connector::Native
            || !self.has_driver_features(SINGLE_FILE_FEATURES)
        {
            return None;
        }
        let mut handle = ptr::null_mut();
        // SAFETY: `handle` is valid for writes. A POSIX-compatible driver's handle points to a descriptor.
        suppress_error_output(|| unsafe {
            check!(H5Fget_vfd_handle(self.id(), GLUE_DEFAULT, &mut handle)).ok()?;
            handle.cast::<c_int>().as_ref().copied()
        })
    }

    pub fn get_stamp(&self) -> Option<FileStamp> {
        // SAFETY: the descriptor is open while `self` lives, and is not closed here.
        let metadata = ManuallyDrop::new(unsafe { fs::File::from_raw_fd(self.get_file_descriptor()?) })
            .metadata()
            .ok()?;
        Some((metadata.dev(), metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
    }
}

/// Returns the key of the file that contains `object`, or `None` if the file has no name.
pub fn get_file_key(object: Location) -> Result<Option<FileKey>> {
    let Some(mut name) = run_probe(|| object.get_file_name())? else { return Ok(None) };
    let directory_length = name.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    let directory = fs::metadata(Path::new(OsStr::from_bytes(&name[..directory_length])).join("."));
    let directory = directory.ok().map(|metadata| (metadata.dev(), metadata.ino()));
    if directory.is_some() {
        name.drain(..directory_length);
    }
    Ok(Some(FileKey { directory_id: directory, name }))
}
