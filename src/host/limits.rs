//! The resource limits of the process, and detection of resource exhaustion.

use crate::model::ErrorKind;
use std::ffi::c_int;
use std::path::Path;
use std::sync::LazyLock;
use std::{fs, io};

/// Clears `errno` and runs `operation`, which calls C code. Returns its result, and the kind of resource
/// exhaustion that `errno` then indicates, if any.
pub fn capture_resource_error<T>(operation: impl FnOnce() -> T) -> (T, Option<ErrorKind>) {
    errno::set_errno(errno::Errno(0));
    let result = operation();
    (result, ErrorKind::from_io_error(&io::Error::last_os_error()))
}

/// The size of upstream's default buffer, which is allowed without checking any limit.
const DEFAULT_BUFFER_BYTES: u64 = 32 << 20;

/// Returns the maximum size in bytes of each of `buffer_count` buffers that need `requested_bytes` each.
///
/// Together the buffers use at most a quarter of the memory available to the process, but the result is never
/// below [`DEFAULT_BUFFER_BYTES`].
pub fn compute_buffer_limit(buffer_count: u64, requested_bytes: u64) -> u64 {
    if requested_bytes <= DEFAULT_BUFFER_BYTES {
        return DEFAULT_BUFFER_BYTES;
    }
    // SAFETY: `sysconf` takes no pointers.
    let physical_bytes =
        (unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) } as u64).saturating_mul(get_page_size());
    let available_bytes =
        read_cgroup_limits().into_iter().fold(get_address_space_limit().min(physical_bytes), u64::min);
    ((available_bytes / 4).min(get_free_address_space() / 2) / buffer_count).max(DEFAULT_BUFFER_BYTES)
}

fn get_page_size() -> u64 {
    // SAFETY: `sysconf` takes no pointers.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

fn get_address_space_limit() -> u64 {
    get_resource_limit(libc::RLIMIT_AS as _).rlim_cur.min(get_resource_limit(libc::RLIMIT_DATA as _).rlim_cur)
}

/// Returns the number of additional bytes that the process can map under `ulimit -v` and `ulimit -d`.
pub fn get_free_address_space() -> u64 {
    let statm = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let mapped_pages = statm.split(' ').next().and_then(|field| field.parse::<u64>().ok()).unwrap_or(0);
    get_address_space_limit().saturating_sub(mapped_pages * get_page_size())
}

/// Raises the soft limit on open file descriptors to the hard limit.
pub fn raise_open_file_limit() {
    let hard_limit = get_resource_limit(libc::RLIMIT_NOFILE as _).rlim_max;
    // SAFETY: `setrlimit` only reads the struct. If it fails, the previous limit stays in effect.
    unsafe {
        libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: hard_limit, rlim_max: hard_limit })
    };
}

/// Returns the number of sources that one virtual dataset may keep open.
pub fn get_max_open_source_count() -> usize {
    static COUNT: LazyLock<usize> =
        LazyLock::new(|| (get_resource_limit(libc::RLIMIT_NOFILE as _).rlim_cur / 16).clamp(1, 128) as usize);
    *COUNT
}

fn get_resource_limit(resource: c_int) -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is valid for writes. If the call fails, `limit` keeps its initial value.
    unsafe { libc::getrlimit(resource as _, &mut limit) };
    limit
}

/// Returns the memory limits in bytes of this process's cgroup and its ancestors, for cgroup v1 and v2.
fn read_cgroup_limits() -> Vec<u64> {
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let hierarchies =
        memberships.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
            ("", cgroup) => Some(("", cgroup, &["memory.max", "memory.high"][..])),
            ("memory", cgroup) => Some(("memory", cgroup, &["memory.limit_in_bytes"])),
            _ => None,
        });
    let limit_paths = hierarchies.flat_map(|(controller, cgroup, file_names)| {
        let directories = Path::new(cgroup)
            .ancestors()
            .map(move |cgroup| Path::new("/sys/fs/cgroup").join(controller).join(cgroup));
        directories.flat_map(|directory| file_names.iter().map(move |file_name| directory.join(file_name)))
    });
    limit_paths.filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok()).collect()
}
