//! A read-only FUSE file system that simulates network storage by adding latency to each read.
//!
//! The kernel drops a file's cached pages at each open, so every run starts with a cold page cache.

use anyhow::{Context, Result};
use fuser::{
    Errno, FileAttr, FileHandle, FileType, Generation, INodeNo, KernelConfig, LockOwner, OpenFlags,
    ReplyAttr, ReplyData, ReplyEntry, Request,
};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock};
use std::time::{Duration, UNIX_EPOCH};
use std::{io, thread};

const READ_LATENCY: Duration = Duration::from_millis(1);
const MAX_CONCURRENT_READS: u16 = 32;
const ATTRIBUTE_TTL: Duration = Duration::from_secs(3600);
/// The root is inode 1. The registered file with index n has the name "n" and the inode n + 2.
const FIRST_INODE: u64 = 2;

pub struct SlowStorage {
    _session: fuser::BackgroundSession,
    mount_point: PathBuf,
    file_system: DelayedFileSystem,
}

#[derive(Clone, Default)]
struct DelayedFileSystem(Arc<RwLock<Vec<PathBuf>>>);

impl SlowStorage {
    pub fn mount(mount_point: &Path) -> Result<Self> {
        fs::create_dir_all(mount_point)?;
        let file_system = DelayedFileSystem::default();
        let mut config = fuser::Config::default();
        config.mount_options.push(fuser::MountOption::RO);

        let session = fuser::spawn_mount(file_system.clone(), mount_point, &config)
            .with_context(|| format!("cannot mount a FUSE file system at {mount_point:?}"))?;
        Ok(Self { _session: session, mount_point: mount_point.to_owned(), file_system })
    }

    /// Registers the file `path`, and returns its path under the mount point.
    pub fn register_file(&self, path: &Path) -> PathBuf {
        let mut paths = self.file_system.0.write().expect("the lock is not poisoned");
        if !paths.iter().any(|registered| registered == path) {
            paths.push(path.to_owned());
        }
        self.mount_point.join(paths.iter().take_while(|&registered| registered != path).count().to_string())
    }
}

impl DelayedFileSystem {
    fn open_inode(&self, inode: INodeNo) -> io::Result<File> {
        let paths = self.0.read().expect("the lock is not poisoned");
        File::open(if inode == INodeNo::ROOT {
            Path::new("/")
        } else {
            paths.get((inode.0 - FIRST_INODE) as usize).ok_or(io::ErrorKind::NotFound)?
        })
    }

    fn get_attributes(&self, inode: INodeNo) -> io::Result<FileAttr> {
        let metadata = self.open_inode(inode)?.metadata()?;
        Ok(FileAttr {
            ino: inode,
            size: metadata.len(),
            blocks: metadata.blocks(),
            atime: UNIX_EPOCH,
            mtime: UNIX_EPOCH,
            ctime: UNIX_EPOCH,
            crtime: UNIX_EPOCH,
            kind: if metadata.is_dir() { FileType::Directory } else { FileType::RegularFile },
            perm: 0o555,
            nlink: 1,
            uid: metadata.uid(),
            gid: metadata.gid(),
            rdev: 0,
            blksize: 4096,
            flags: 0,
        })
    }
}

impl fuser::Filesystem for DelayedFileSystem {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        config
            .set_max_background(MAX_CONCURRENT_READS)
            .map(drop)
            .map_err(|_| io::ErrorKind::Unsupported.into())
    }

    fn lookup(&self, _: &Request, _: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let index = name.to_str().and_then(|name| name.parse::<u32>().ok());
        match index.and_then(|index| self.get_attributes(INodeNo(FIRST_INODE + u64::from(index))).ok()) {
            Some(attributes) => {
                reply.entry_with_ttls(&ATTRIBUTE_TTL, &Duration::ZERO, &attributes, Generation(0))
            }
            None => reply.error(Errno::ENOENT),
        }
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        match self.get_attributes(inode) {
            Ok(attributes) => reply.attr(&ATTRIBUTE_TTL, &attributes),
            Err(_) => reply.error(Errno::ENOENT),
        }
    }

    fn read(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let file = self.open_inode(inode);
        thread::spawn(move || {
            thread::sleep(READ_LATENCY);
            let mut buffer = vec![0; size as usize];
            match file.and_then(|file| file.read_at(&mut buffer, offset)) {
                Ok(length) => reply.data(&buffer[..length]),
                Err(_) => reply.error(Errno::EIO),
            }
        });
    }
}
