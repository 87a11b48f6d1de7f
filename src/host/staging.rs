//! Stages an output in a temporary directory, and moves it to the output path only when it is complete.
//!
//! The temporary directory is created next to the output path, and the staged file has the output's file
//! name. This also works for virtual file drivers that derive several file names from one.

use super::{exit, signals, temporary};
use crate::model::text::Escaped;
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, io};

/// A file's device number and inode number.
pub type Inode = (u64, u64);

pub fn find_inode(path: &Path) -> Option<Inode> {
    fs::metadata(path).ok().map(|metadata| get_inode(&metadata))
}

pub fn get_inode(metadata: &Metadata) -> Inode {
    (metadata.dev(), metadata.ino())
}

/// Returns the `/dev/fd` path and the inode of each regular file that this process has open.
pub fn list_open_files() -> Vec<(PathBuf, Inode)> {
    let descriptor_paths = fs::read_dir("/dev/fd").into_iter().flatten().flatten().map(|entry| entry.path());
    descriptor_paths
        .filter_map(|path| {
            fs::metadata(&path).ok().filter(Metadata::is_file).map(|metadata| (path, get_inode(&metadata)))
        })
        .collect()
}

/// An output that is being written. Dropping it removes the temporary directory and any uncommitted files.
pub struct StagedOutput {
    temporary_directory: PathBuf,
    /// The output path as the user specified it.
    output_path: PathBuf,
    /// `output_path` after following symbolic links.
    resolved_path: PathBuf,
    /// The path of each staged file, and the locked existing file that it replaces, if any.
    staged_files: Vec<(PathBuf, Option<File>)>,
}

/// Opens and locks the file at `target_path`, which will be overwritten. Returns `None` if it does not exist.
///
/// Fails if the file is one of `input_inodes`. Like libhdf5, also fails if the file is read-only or locked
/// by another process.
fn lock_existing_file(target_path: &Path, input_inodes: &[Inode]) -> io::Result<Option<File>> {
    match fs::metadata(target_path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        metadata => (!input_inodes.contains(&get_inode(&metadata?)))
            .ok_or_else(|| io::Error::other("the output file is also an input file"))?,
    }
    let file = File::options().write(true).open(target_path)?;
    let is_locking_enabled =
        env::var_os("HDF5_USE_FILE_LOCKING").is_none_or(|value| value != "FALSE" && value != "0");
    if is_locking_enabled && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        return Err(io::Error::other("the output file is locked by another process"));
    }
    Ok(Some(file))
}

/// Preallocates disk space so that `file` can grow to `size` bytes, without changing its length or contents.
fn preallocate_space(file: &File, size: u64) -> io::Result<()> {
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, size.max(1)) {
        Err(rustix::io::Errno::NOTSUP | rustix::io::Errno::NOSYS) => Ok(()),
        result => Ok(result?),
    }
}

impl StagedOutput {
    /// Creates the temporary directory. Returns `None` if `output_path` is a special file such as `/dev/null`.
    pub fn new(output_path: &Path) -> io::Result<Option<Self>> {
        let existing_metadata = fs::metadata(output_path).ok();
        let has_directory_syntax = output_path
            .as_os_str()
            .as_bytes()
            .rsplit(|&byte| byte == b'/')
            .next()
            .is_some_and(|name| matches!(name, b"" | b"." | b".."));
        if has_directory_syntax || existing_metadata.as_ref().is_some_and(Metadata::is_dir) {
            return Err(io::Error::other("the output path names a directory"));
        } else if existing_metadata.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return Ok(None);
        }
        // The output is the target of a symbolic link, even if that target does not exist yet.
        let symlink_chain = std::iter::successors(Some(output_path.to_owned()), |link| {
            Some(link.with_file_name("").join(fs::read_link(link).ok()?))
        });
        let resolved_path = symlink_chain.take(41).last().expect("the chain starts with output_path");
        exit::install_signal_handlers();
        let create_in = |parent: &Path| temporary::create_directory(parent, ".h5repack-unfinished-");
        let temporary_directory = create_in(&resolved_path.with_file_name(""))
            // An existing file can be writable although its directory is not.
            .or_else(
                |error| if existing_metadata.is_some() { create_in(&env::temp_dir()) } else { Err(error) },
            )?;
        Ok(Some(Self {
            temporary_directory,
            output_path: output_path.to_owned(),
            resolved_path,
            staged_files: Vec::new(),
        }))
    }

    /// Returns the path in the temporary directory at which the caller creates the output.
    pub fn get_temporary_path(&self) -> PathBuf {
        self.temporary_directory.join(self.output_path.file_name().unwrap_or_default())
    }

    /// Calls `open` with a path of the staged file in the directory of the output, so that libhdf5 finds linked files
    /// as it will for the output.
    pub fn open_beside_output<T>(&self, open: impl FnOnce(&Path) -> T) -> io::Result<T> {
        let (staged_path, sibling_path) =
            (self.get_temporary_path(), self.temporary_directory.with_added_extension("h5"));
        if !matches!(&self.staged_files[..], [(path, _)] if *path == staged_path) {
            return Ok(open(&staged_path));
        }
        signals::with_signals_blocked(|| {
            fs::rename(&staged_path, &sibling_path)?;
            let result = open(&sibling_path);
            fs::rename(&sibling_path, &staged_path).map(|()| result)
        })
    }

    fn get_target_path(&self, staged_path: &Path) -> PathBuf {
        if staged_path == self.get_temporary_path() {
            self.resolved_path.clone()
        } else {
            self.output_path.with_file_name(staged_path.file_name().unwrap_or_default())
        }
    }

    /// Opens and locks the existing target of each file staged so far. Fails if a target cannot be overwritten
    /// or is one of `input_inodes`.
    pub fn lock_targets(&mut self, input_inodes: &[Inode]) -> io::Result<()> {
        for entry in fs::read_dir(&self.temporary_directory)? {
            let staged_path = entry?.path();
            if !self.staged_files.iter().any(|(path, _)| *path == staged_path) {
                // Use the unresolved path: a link such as /dev/fd/3 may resolve to a deleted file's name.
                let existing_file = lock_existing_file(
                    &if staged_path == self.get_temporary_path() {
                        self.output_path.clone()
                    } else {
                        self.get_target_path(&staged_path)
                    },
                    input_inodes,
                )?;
                self.staged_files.push((staged_path, existing_file));
            }
        }
        Ok(())
    }

    /// Returns the inodes of the existing files that [`Self::lock_targets`] has opened.
    pub fn list_replaced_inodes(&self) -> Vec<Inode> {
        self.staged_files
            .iter()
            .filter_map(|(_, existing_file)| existing_file.as_ref()?.metadata().ok())
            .map(|metadata| get_inode(&metadata))
            .collect()
    }

    /// Renames each staged file to its target path. An existing target is overwritten in place instead, so
    /// that it keeps its inode. If `should_sync`, the files and their directory entries are synced to disk.
    ///
    /// After a failure to overwrite, the staged files remain, and the error names them.
    pub fn commit(
        mut self,
        input_inodes: &[Inode],
        user_block_size: u64,
        should_sync: bool,
    ) -> io::Result<()> {
        self.lock_targets(input_inodes)?;
        // With a multi-file driver, libhdf5 cannot detect an incomplete file from its length. So each superblock signature
        // is written last.
        let head_size = if self.staged_files.len() > 1 { user_block_size + 8 } else { 0 };
        let mut overwrites = Vec::new();
        for (staged_path, existing_file) in &self.staged_files {
            match existing_file {
                Some(existing_file) => overwrites.push((File::open(staged_path)?, existing_file)),
                None if should_sync => File::open(staged_path)?.sync_all()?,
                None => {}
            }
        }
        let new_paths = self.staged_files.iter().filter(|(_, existing_file)| existing_file.is_none());
        let move_new_files = || {
            new_paths
                .clone()
                .try_for_each(|(staged_path, _)| fs::rename(staged_path, self.get_target_path(staged_path)))
        };
        signals::with_signals_blocked(|| {
            overwrite_files(&overwrites, head_size, should_sync, move_new_files).map_err(|error| {
                if overwrites.is_empty() {
                    return error;
                }
                temporary::keep_directory();
                let path = self.get_temporary_path();
                io::Error::other(format!(
                    "{error}; the complete copy is \"{}\"",
                    Escaped(path.as_os_str().as_bytes())
                ))
            })
        })?;
        if should_sync && overwrites.len() < self.staged_files.len() {
            File::open(self.resolved_path.with_file_name("").join("."))?.sync_all()?;
        }
        Ok(())
    }
}

/// Copies each staged file of `overwrites` into its existing file, and calls `move_new_files`. The first
/// `head_size` bytes of each file are written last.
///
/// An existing file is truncated first. If the process is killed, the file is then shorter than its superblock
/// says, and libhdf5 refuses to open it.
fn overwrite_files(
    overwrites: &[(File, &File)],
    head_size: u64,
    should_sync: bool,
    move_new_files: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    overwrites
        .iter()
        .try_for_each(|(staged, existing)| preallocate_space(existing, staged.metadata()?.len()))?;
    // After a truncation to 0 bytes, ext4 would write the file to disk when it is closed.
    overwrites.iter().try_for_each(|(_, existing)| existing.set_len(1))?;
    let copy_range = |start, length| {
        overwrites.iter().try_for_each(|&(ref staged, mut existing)| {
            [staged, existing]
                .into_iter()
                .try_for_each(|mut file| file.seek(SeekFrom::Start(start)).map(drop))?;
            io::copy(&mut staged.take(length), &mut existing).map(drop)
        })
    };
    copy_range(head_size, u64::MAX)?;
    move_new_files()?;
    copy_range(0, head_size)?;
    overwrites.iter().try_for_each(|(staged, existing)| {
        existing.set_len(staged.metadata()?.len())?;
        if should_sync { existing.sync_all() } else { Ok(()) }
    })
}

impl Drop for StagedOutput {
    fn drop(&mut self) {
        signals::with_signals_blocked(temporary::remove_directory);
    }
}
