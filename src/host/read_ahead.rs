//! Read-ahead threads, which load byte ranges of a file into the page cache. They do not affect results.
//!
//! They are raw pthreads and never allocate, because the first `malloc` on a thread reserves 64 MiB of
//! address space for an arena.

use crate::model::traverse::read_ahead::WINDOW_LINK_COUNT;
use rustix::time::ClockId;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{process, ptr};

const THREAD_COUNT: usize = 16;
const STACK_BYTES: usize = 128 * 1024;
const MAX_QUEUED_RANGES: usize = 4 * WINDOW_LINK_COUNT;

/// Runs `read`, and returns for how long the thread was not running. That excludes libhdf5's own work.
pub fn measure_blocked_time<T>(read: impl FnOnce() -> T) -> (T, Duration) {
    let get_cpu_time =
        || Duration::try_from(rustix::time::clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let (start_cpu_time, start_time) = (get_cpu_time(), Instant::now());
    let result = read();
    (result, start_time.elapsed().saturating_sub(get_cpu_time() - start_cpu_time))
}

#[derive(Default)]
struct ReadQueue {
    ranges: VecDeque<Range<u64>>,
    is_closed: bool,
}

struct SharedState {
    descriptor: c_int,
    queue: Mutex<ReadQueue>,
    queue_changed: Condvar,
}

impl SharedState {
    fn lock_queue(&self) -> MutexGuard<'_, ReadQueue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Blocks until a range is queued and returns it. Returns `None` once the queue is closed.
    fn wait_for_range(&self) -> Option<Range<u64>> {
        let wait_result = self
            .queue_changed
            .wait_while(self.lock_queue(), |queue| queue.ranges.is_empty() && !queue.is_closed);
        let mut queue = wait_result.unwrap_or_else(PoisonError::into_inner);
        if queue.is_closed { None } else { queue.ranges.pop_front() }
    }
}

extern "C" fn run_worker(shared: *mut c_void) -> *mut c_void {
    // SAFETY: `shared` points to the `SharedState` that `ReadAheadPool` keeps alive until it joins this
    // thread.
    let shared = unsafe { &*shared.cast::<SharedState>() };
    while let Some(Range { start, end }) = shared.wait_for_range() {
        let start = start as libc::off_t;
        let end = end as libc::off_t;
        let mut byte = 0u8;
        // SAFETY: each `pread` writes one byte to `byte`, and does not change the descriptor's file offset.
        unsafe {
            // `posix_fadvise` requests the whole range at once. Some file systems ignore it, so each page is
            // also read.
            libc::posix_fadvise(shared.descriptor, start, end - start, libc::POSIX_FADV_WILLNEED);
            for page_offset in (start..end).step_by(crate::model::traverse::read_ahead::PAGE_BYTES as usize) {
                libc::pread(shared.descriptor, (&raw mut byte).cast(), 1, page_offset);
            }
        }
    }
    ptr::null_mut()
}

thread_local! {
    /// The pools of this thread's traversals. It has no destructor, so it remains usable in `atexit` handlers.
    static POOLS: RefCell<ManuallyDrop<Vec<Weak<ReadAheadPool>>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// Joins the read-ahead threads of this thread's traversals. Each pool starts them again when it has work.
pub(super) fn stop_threads() {
    POOLS.with_borrow(|pools| pools.iter().filter_map(Weak::upgrade).for_each(|pool| pool.join_threads()));
}

/// A pool of read-ahead threads for one file. Dropping it joins the threads.
pub struct ReadAheadPool {
    shared: Arc<SharedState>,
    /// `None` while the threads are stopped.
    threads: RefCell<Option<Vec<libc::pthread_t>>>,
    process_id: u32,
}

impl ReadAheadPool {
    /// `descriptor` must stay open until the pool is dropped.
    pub fn new(descriptor: c_int) -> Rc<Self> {
        let shared =
            Arc::new(SharedState { descriptor, queue: Mutex::default(), queue_changed: Condvar::new() });
        let pool = Rc::new(Self { shared, threads: RefCell::default(), process_id: process::id() });
        POOLS.with_borrow_mut(|pools| pools.push(Rc::downgrade(&pool)));
        pool
    }

    fn spawn_threads(&self) -> Vec<libc::pthread_t> {
        self.shared.lock_queue().is_closed = false;
        let argument = Arc::as_ptr(&self.shared).cast_mut().cast();
        let mut attributes = MaybeUninit::uninit();
        let mut thread = MaybeUninit::uninit();
        // SAFETY: `attributes` and `thread` are initialized before they are read, and `argument` points to
        // the `SharedState` that `run_worker` expects.
        super::signals::with_signals_blocked(|| unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), STACK_BYTES);
            let spawn_thread = |_| {
                (libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), run_worker, argument) == 0)
                    .then(|| thread.assume_init())
            };
            let threads = (0..THREAD_COUNT).map_while(spawn_thread).collect();
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            threads
        })
    }

    fn join_threads(&self) {
        if !self.is_owner_process() {
            return;
        }
        self.shared.lock_queue().is_closed = true;
        self.shared.queue_changed.notify_all();
        for thread in self.threads.take().into_iter().flatten() {
            // SAFETY: this pool created `thread`, and joins it exactly once.
            unsafe { libc::pthread_join(thread, ptr::null_mut()) };
        }
    }

    /// Returns false in a forked child, which has none of the threads and may have inherited a locked mutex.
    fn is_owner_process(&self) -> bool {
        self.process_id == process::id()
    }

    /// Queues `ranges` for reading: at the front of the queue if `is_high_priority`, otherwise at the back.
    pub fn enqueue_ranges(&self, ranges: Vec<Range<u64>>, is_high_priority: bool) {
        if ranges.is_empty() || !self.is_owner_process() {
            return;
        }
        self.threads.borrow_mut().get_or_insert_with(|| self.spawn_threads());
        let mut queue = self.shared.lock_queue();
        let range_count = ranges.len();
        queue.ranges.extend(ranges);
        if is_high_priority {
            queue.ranges.rotate_right(range_count);
        }
        queue.ranges.truncate(MAX_QUEUED_RANGES);
        self.shared.queue_changed.notify_all();
    }
}

impl Drop for ReadAheadPool {
    fn drop(&mut self) {
        self.join_threads();
        POOLS.with_borrow_mut(|pools| {
            pools.retain(|pool| pool.strong_count() > 0);
            pools.shrink_to_fit();
        });
    }
}
