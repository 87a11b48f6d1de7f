//! Runs a program once, and measures its time and resource usage.

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};
use wait4::Wait4;

pub struct RunResult {
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
    /// The CPU time of the main thread, which calls libhdf5. Available only on Linux.
    pub calling_thread_seconds: Option<f64>,
    pub peak_bytes: u64,
    /// The bytes that `read` and related system calls returned, from the disk or from the page cache.
    /// Available only on Linux.
    pub read_bytes: Option<u64>,
    pub status: ExitStatus,
    /// The time in h5trav-rs, from the `H5TRAV_STATS` line. `Some` also proves that the library ran.
    pub library_seconds: Option<f64>,
    pub first_stderr_line: Option<String>,
}

/// Removes the file `path`, if it exists. Truncating a recently written file would make some file systems
/// flush it.
pub fn remove_file_if_exists(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Runs `command`, and returns `None` if it exceeds `timeout`. Its stdout goes to the file `stdout_path`,
/// because the reader of a pipe would compete with it for CPU time.
pub fn run_with_timeout(
    command: &mut Command,
    timeout: Duration,
    stdout_path: &Path,
) -> Result<Option<RunResult>> {
    let stderr_path = stdout_path.with_extension("err");
    remove_file_if_exists(stdout_path).and(remove_file_if_exists(&stderr_path))?;
    command.stdin(Stdio::null()).stdout(File::create(stdout_path)?).stderr(File::create(&stderr_path)?);
    let start_time = Instant::now();
    let child = command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let pid = Pid::from_child(&child);
    let (exit_sender, exit_receiver) = mpsc::channel::<()>();
    let watchdog = thread::spawn(move || {
        exit_receiver.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout)
            && kill_process(pid, Signal::KILL).is_ok()
    });
    // NOWAIT, because the counters in /proc exist only until the child is reaped.
    waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)?;
    let wall_seconds = start_time.elapsed().as_secs_f64();
    drop(exit_sender);
    let has_timed_out = watchdog.join().expect("the watchdog does not panic");
    let read_proc_file =
        |name| fs::read_to_string(format!("/proc/{}/{name}", child.id())).unwrap_or_default();
    let io_counters = read_proc_file("io");
    let main_thread_nanoseconds =
        read_proc_file("schedstat").split(' ').next().and_then(|field| field.parse::<f64>().ok());
    let usage = child.wait4()?;
    let mut result = RunResult {
        wall_seconds,
        cpu_seconds: (usage.rusage.utime + usage.rusage.stime).as_secs_f64(),
        calling_thread_seconds: main_thread_nanoseconds.map(|nanoseconds| nanoseconds / 1e9),
        peak_bytes: usage.rusage.maxrss,
        read_bytes: io_counters.lines().find_map(|line| line.strip_prefix("rchar: ")?.parse().ok()),
        status: usage.status,
        library_seconds: None,
        first_stderr_line: None,
    };
    for line in BufReader::new(File::open(&stderr_path)?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        match line.strip_suffix(" s in the library") {
            Some(prefix) => {
                result.library_seconds = prefix.rsplit(' ').next().and_then(|seconds| seconds.parse().ok())
            }
            None => _ = result.first_stderr_line.get_or_insert(line),
        }
    }
    Ok((!has_timed_out).then_some(result))
}
