//! Worker processes that are forked from this one, and so share its open files. libhdf5 has one global lock,
//! so only processes can run it on several cores.

use super::workers::{ParentChannel, Response, WorkerChannels};
use super::{inputs, read_ahead, staging, terminal, threads};
use crate::model::fallible::allocate_zeroed;
use crate::model::{Error, Result};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::OFlags;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{Pid, Signal, WaitOptions};
use std::fs::{self, File};
use std::io::{self, PipeReader, Read, Seek, SeekFrom, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{mem, ptr};

static IS_WORKER: AtomicBool = AtomicBool::new(false);
/// The workers of all pools. A traversal can start inside another's callback.
static WORKER_COUNT: AtomicUsize = AtomicUsize::new(0);

pub fn is_worker() -> bool {
    IS_WORKER.load(Relaxed)
}

/// An integer in memory that a process shares with the children that it forks later.
struct SharedCounter(*mut AtomicUsize);

impl SharedCounter {
    fn new() -> io::Result<Self> {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no existing mapping is replaced.
        let page = unsafe {
            rustix::mm::mmap_anonymous(
                ptr::null_mut(),
                size_of::<AtomicUsize>(),
                protection,
                MapFlags::SHARED,
            )
        }?;
        Ok(Self(page.cast()))
    }

    fn get(&self) -> &AtomicUsize {
        // SAFETY: the page is aligned, zero-initialized, and mapped until `self` is dropped.
        unsafe { &*self.0 }
    }
}

impl Drop for SharedCounter {
    fn drop(&mut self) {
        // SAFETY: `self` owns the mapping, and no reference to it outlives `self`.
        _ = unsafe { rustix::mm::munmap(self.0.cast(), size_of::<AtomicUsize>()) };
    }
}

fn write_message(mut socket: &UnixStream, message: &[u8]) -> io::Result<()> {
    socket.write_all(&[&message.len().to_ne_bytes(), message].concat())
}

/// Returns `None` if the other process has closed the socket.
fn read_message(mut socket: &UnixStream) -> Result<Option<Vec<u8>>> {
    let mut length = [0; size_of::<usize>()];
    if socket.read_exact(&mut length).is_err() {
        return Ok(None);
    }
    let mut message = allocate_zeroed(usize::from_ne_bytes(length))?;
    Ok(socket.read_exact(&mut message).is_ok().then_some(message))
}

struct WorkerEnd<'a> {
    socket: UnixStream,
    job_index: &'a SharedCounter,
    /// Receives what the worker writes to its standard output and standard error.
    captured_output: PipeReader,
}

impl<'a> WorkerEnd<'a> {
    /// Detaches a child that was just forked from the state that it must not share with `parent_id`.
    fn new(parent_id: Pid, socket: UnixStream, job_index: &'a SharedCounter) -> io::Result<Self> {
        IS_WORKER.store(true, Relaxed);
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        (rustix::process::getppid() == Some(parent_id)).ok_or(io::ErrorKind::BrokenPipe)?;
        let (captured_output, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&captured_output, true)?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        rustix::stdio::dup2_stdout(&writer)?;
        rustix::stdio::dup2_stderr(&writer)?;
        reopen_input_files()?;
        inputs::clear_recorded_files();
        threads::disable_thread_pool();
        Ok(Self { socket, job_index, captured_output })
    }
}

/// Gives this process its own offset in each file that is open for reading. A libhdf5 that is built without
/// `pread` would otherwise read at an offset that another process has set.
fn reopen_input_files() -> io::Result<()> {
    for (path, _) in staging::list_open_files() {
        let Some(descriptor) = path.file_name().and_then(|name| name.to_str()?.parse().ok()) else {
            continue;
        };
        // SAFETY: the descriptor is open, and `ManuallyDrop` leaves it to its owner.
        let mut original = ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(descriptor) });
        if rustix::fs::fcntl_getfl(&*original)? & OFlags::ACCMODE == OFlags::RDONLY {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::Start(rustix::fs::tell(&*original)?))?;
            rustix::io::dup2(file, &mut original)?;
        }
    }
    Ok(())
}

impl ParentChannel for WorkerEnd<'_> {
    fn receive_request(&mut self) -> Result<Option<Vec<u8>>> {
        read_message(&self.socket)
    }

    fn send_response(&mut self, response: &[u8]) -> Result<()> {
        Ok(write_message(&self.socket, response)?)
    }

    fn set_job_index(&mut self, job_index: usize) {
        self.job_index.get().store(job_index, Relaxed);
    }

    /// Only the parent may print, and it must itself open each input that it watches for changes.
    fn take_side_effects(&mut self) -> bool {
        let mut output = Vec::new();
        // The read ends with `WouldBlock`.
        _ = self.captured_output.read_to_end(&mut output);
        inputs::clear_recorded_files() || !output.is_empty()
    }
}

struct Worker {
    /// `None` once the process is reaped.
    id: Option<Pid>,
    socket: UnixStream,
    job_index: SharedCounter,
    is_busy: bool,
}

impl Worker {
    /// Returns `None` if the child cannot be forked or prepared.
    fn fork(serve: &mut dyn FnMut(&mut dyn ParentChannel) -> Result<()>) -> Option<Self> {
        let (socket, worker_socket) = UnixStream::pair().ok()?;
        let job_index = SharedCounter::new().ok()?;
        let parent_id = rustix::process::getpid();
        terminal::erase_progress_line();
        terminal::flush_stdout();
        read_ahead::stop_threads();
        (fs::read_dir("/proc/self/task").ok()?.count() == 1).then_some(())?;
        // SAFETY: the process has one thread, so the child inherits no lock that another thread holds.
        let id = unsafe { libc::fork() };
        if id == 0 {
            let run_worker = || {
                let mut channel = WorkerEnd::new(parent_id, worker_socket, &job_index)?;
                channel.send_response(&[]).and_then(|()| serve(&mut channel))
            };
            let is_success = matches!(panic::catch_unwind(AssertUnwindSafe(run_worker)), Ok(Ok(())));
            // SAFETY: `_exit` has no preconditions. It skips the parent's destructors and `atexit` handlers.
            unsafe { libc::_exit((!is_success).into()) }
        }
        drop(worker_socket);
        let id = Some(Pid::from_raw(id.max(0))?);
        WORKER_COUNT.fetch_add(1, Relaxed);
        let worker = Self { id, socket, job_index, is_busy: false };
        // The first message says that the worker is ready.
        read_message(&worker.socket).ok()?.map(|_| worker)
    }

    /// Ends the process, and returns its status unless `SIGCHLD` is ignored.
    fn terminate(&mut self) -> Option<ExitStatus> {
        let id = self.id.take()?;
        _ = rustix::process::kill_process(id, Signal::KILL);
        let result = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(id), WaitOptions::empty()));
        result.ok()?.map(|(_, status)| ExitStatus::from_raw(status.as_raw()))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.terminate();
        WORKER_COUNT.fetch_sub(1, Relaxed);
    }
}

/// Forks workers on demand. Dropping it ends them.
pub struct ProcessPool {
    workers: Vec<Worker>,
    is_full: bool,
}

impl ProcessPool {
    /// `can_fork` is false if the open files are not safe to use in a child.
    pub fn new(can_fork: bool) -> Self {
        Self {
            workers: Vec::new(),
            is_full: !can_fork || is_worker() || threads::get_max_worker_count() <= 1,
        }
    }

    pub fn can_grow(&self) -> bool {
        !self.is_full
    }
}

impl WorkerChannels for ProcessPool {
    fn add_worker(&mut self, serve: &mut dyn FnMut(&mut dyn ParentChannel) -> Result<()>) -> Option<usize> {
        if mem::replace(&mut self.is_full, true)
            || WORKER_COUNT.load(Relaxed) >= threads::get_max_worker_count()
        {
            return None;
        }
        self.workers.push(Worker::fork(serve)?);
        self.is_full = false;
        Some(self.workers.len() - 1)
    }

    fn send_request(&mut self, worker_index: usize, request: &[u8]) -> Result<()> {
        let worker = &mut self.workers[worker_index];
        worker.is_busy = true;
        worker.job_index.get().store(0, Relaxed);
        if write_message(&worker.socket, request).is_err() {
            // `receive_response` then finds the socket closed, and reports the termination.
            worker.socket.shutdown(std::net::Shutdown::Both)?;
        }
        Ok(())
    }

    fn receive_response(&mut self) -> Result<(usize, Response)> {
        let busy_workers = || self.workers.iter().enumerate().filter(|(_, worker)| worker.is_busy);
        let mut sockets =
            Vec::from_iter(busy_workers().map(|(_, worker)| PollFd::new(&worker.socket, PollFlags::IN)));
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut sockets, None))
            .map_err(|error| Error::from(io::Error::from(error)))?;
        let ((worker_index, _), _) = busy_workers()
            .zip(sockets)
            .find(|(_, socket)| !socket.revents().is_empty())
            .expect("a socket is ready");
        let worker = &mut self.workers[worker_index];
        worker.is_busy = false;
        let response = read_message(&worker.socket)?.map_or_else(
            || {
                let status = worker.terminate().map_or_default(|status| format!(" with {status}"));
                let cause = format!("a worker process has terminated{status}");
                Response::Terminated { job_index: worker.job_index.get().load(Relaxed), cause }
            },
            Response::Complete,
        );
        Ok((worker_index, response))
    }
}
