//! Finds the file that an external link or a virtual dataset names, in the order in which libhdf5 searches.

use super::File;
use crate::hdf5::object::location::{Handle, Location};
use crate::hdf5::suppress_error_output;
use crate::host::inputs;
use crate::model::text::Escaped;
use crate::model::{Error, Result};
use std::cell::RefCell;
use std::ffi::{CString, OsStr};
use std::mem::DropGuard;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Splits `path` after its last slash.
fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1))
}

/// Returns the absolute directory of the file `name`, with a trailing slash.
fn get_origin(name: &[u8]) -> Vec<u8> {
    let path = env::current_dir().unwrap_or_default().join(as_path(name));
    split_path(path.as_os_str().as_bytes()).0.to_vec()
}

/// Returns the value of the environment variable `variable` as one prefix, with a leading `${ORIGIN}` replaced
/// by the directory of the file `referrer_name`.
pub(crate) fn read_prefix(variable: &str, referrer_name: &[u8]) -> PathBuf {
    let prefix = env::var_os(variable).unwrap_or_default().into_vec();
    let expanded =
        prefix.strip_prefix(b"${ORIGIN}").map(|suffix| [&get_origin(referrer_name), suffix].concat());
    as_path(&expanded.unwrap_or(prefix)).into()
}

thread_local! {
    /// The path that h5repack's output will have, and that file, which still has a temporary name.
    static STAGED_FILE: RefCell<Option<(PathBuf, Location)>> = const { RefCell::new(None) };
}

/// Returns `path` with a canonical directory. The file need not exist.
fn canonicalize_directory(path: &Path) -> Option<PathBuf> {
    Some(Path::new(".").join(path.parent()?).canonicalize().ok()?.join(path.file_name()?))
}

/// Runs `operation`, during which each search finds `file` at `path`.
pub fn with_file_at_path<T>(file: &File, path: &Path, operation: impl FnOnce() -> T) -> T {
    STAGED_FILE.set(canonicalize_directory(path).map(|path| (path, **file)));
    let _reset = DropGuard::new((), |()| STAGED_FILE.set(None));
    operation()
}

fn find_staged_file(path: &Path) -> Option<Location> {
    STAGED_FILE.with_borrow(|staged_file| {
        let (staged_path, file) = staged_file.as_ref()?;
        (staged_path.file_name() == path.file_name() && canonicalize_directory(path)? == *staged_path)
            .then_some(*file)
    })
}

#[derive(Clone, Copy)]
pub enum Referrer {
    ExternalLink,
    VirtualDataset,
}

/// The directories in which to search for the files that one file refers to.
pub struct SearchPath(Vec<PathBuf>);

impl SearchPath {
    pub fn new(referrer: Referrer, referrer_name: &[u8]) -> Self {
        let variable = match referrer {
            Referrer::ExternalLink => "HDF5_EXT_PREFIX",
            Referrer::VirtualDataset => "HDF5_VDS_PREFIX",
        };
        // The entries of the list are used literally. `${ORIGIN}` is expanded only in the value as a whole.
        let mut directories = Vec::from_iter(env::split_paths(&env::var_os(variable).unwrap_or_default()));
        if let Referrer::VirtualDataset = referrer {
            directories.push(read_prefix(variable, referrer_name));
        }
        directories.retain(|directory| !directory.is_empty());
        directories.extend([as_path(&get_origin(referrer_name)).into(), PathBuf::new()]);
        if as_path(referrer_name).is_symlink() {
            directories.extend(as_path(referrer_name).canonicalize().map(|target| target.with_file_name("")));
        }
        Self(directories)
    }

    /// Returns whether the file `name` is found whatever the working directory is.
    pub fn finds_from_any_directory(&self, name: &[u8]) -> bool {
        self.list_candidates(name)
            .any(|path| path.is_absolute() && (path.exists() || find_staged_file(&path).is_some()))
    }

    /// Returns the paths at which to search for the file `name`, in order.
    pub fn list_candidates(&self, name: &[u8]) -> impl Iterator<Item = PathBuf> {
        let absolute_path = name.starts_with(b"/").then(|| as_path(name).to_owned());
        let relative_name = if absolute_path.is_some() { split_path(name).1 } else { name };
        absolute_path
            .into_iter()
            .chain(self.0.iter().map(move |directory| directory.join(as_path(relative_name))))
    }
}

/// Opens the files that one file refers to, with that file's access properties.
pub struct FileOpener {
    search_path: SearchPath,
    access_properties: Handle,
}

impl FileOpener {
    /// `object` is any object in the referring file.
    pub fn new(referrer: Referrer, object: Location) -> Result<Self> {
        Ok(Self {
            search_path: SearchPath::new(referrer, &object.get_file_name()?),
            access_properties: File::from_object(object)?.get_access_properties()?,
        })
    }

    pub fn open_path(&self, path: &Path) -> Result<File> {
        if let Some(file) = find_staged_file(path) {
            return File::from_object(file);
        }
        let file_name = CString::new(path.as_os_str().as_bytes()).expect("a search path has no interior NUL");
        inputs::record_file(path);
        suppress_error_output(|| File::open_with_properties(&file_name, *self.access_properties)).map_err(
            |error| {
                let cause =
                    format_args!("failed to open \"{}\": {}", Escaped(file_name.to_bytes()), error.cause());
                if error.kind().is_recoverable() { Error::unreadable(cause) } else { error.clone() }
            },
        )
    }

    /// Opens the file `name`, and also returns the path at which it was found. Returns `None` if it exists at no
    /// path.
    ///
    /// libhdf5 continues the search after any failure to open a path, so an I/O error can make it use another
    /// file. Here only a path that is absent or forbidden is skipped.
    pub fn find_and_open(&self, name: &[u8]) -> Result<Option<(PathBuf, File)>> {
        let mut permission_error = None;
        for path in self.search_path.list_candidates(name) {
            let error = match self.open_path(&path) {
                Ok(file) => return Ok(Some((path, file))),
                Err(error) => error,
            };
            match fs::File::open(&path).err().and_then(|error| error.raw_os_error()) {
                Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP | libc::ENAMETOOLONG) => {}
                Some(libc::EACCES) => _ = permission_error.get_or_insert(error),
                _ => return Err(error),
            }
        }
        permission_error.map_or(Ok(None), Err)
    }
}
