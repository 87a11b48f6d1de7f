//! The thread pool that decodes, encodes, compares and formats values. Its threads never call libhdf5.
#![forbid(unsafe_code)]

use super::{limits, settings, signals};
use crate::model::dataset::chunks::ParallelMap;
use crate::model::{Error, Result};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock, mpsc};

const MAX_THREAD_COUNT: usize = 16;
/// The pool starts once the jobs of the process add up to this many bytes of values.
const POOL_START_BYTES: u64 = 1 << 20;
/// A smaller job runs on the calling thread, because dispatching it would take longer than running it.
pub const MIN_PARALLEL_BYTES: u64 = 64 << 10;
/// The address space budgeted for each thread. The C library reserves 128 MiB for the thread's arena, and the
/// rest is for its buffers.
const ADDRESS_SPACE_PER_THREAD: u64 = 512 << 20;

static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();

/// Prevents the pool from starting, so that all work runs on the calling thread. For MPI ranks and worker processes.
pub fn disable_thread_pool() {
    POOL.get_or_init(|| None);
}

/// Returns the limit on the threads of the pool, and on worker processes.
pub fn get_max_worker_count() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(|| {
        let get_core_count = || std::thread::available_parallelism().map_or(1, usize::from);
        settings::read_thread_count().unwrap_or_else(get_core_count).min(MAX_THREAD_COUNT)
    });
    *COUNT
}

/// Returns `None` if at most one thread is allowed, or if the threads cannot be spawned.
fn create_pool() -> Option<ThreadPool> {
    let max_by_address_space =
        usize::try_from(limits::get_free_address_space() / ADDRESS_SPACE_PER_THREAD).unwrap_or(usize::MAX);
    let thread_count =
        Some(get_max_worker_count().min(max_by_address_space)).filter(|&thread_count| thread_count > 1)?;
    signals::with_signals_blocked(|| {
        ThreadPoolBuilder::new().num_threads(thread_count).thread_name(|_| "h5trav-rs".into()).build().ok()
    })
}

/// The thread pool for one job, or `None` to run the job on the calling thread.
#[derive(Clone, Copy)]
pub struct Threads(Option<&'static ThreadPool>);

impl Threads {
    pub const NONE: Self = Self(None);

    /// Selects the pool for a job that processes `byte_count` bytes of values, if the job is large enough.
    pub fn select_for_byte_count(byte_count: u64) -> Self {
        static TOTAL_BYTES: AtomicU64 = AtomicU64::new(0);
        let capped_bytes = byte_count.min(POOL_START_BYTES);
        let should_use_pool = byte_count >= MIN_PARALLEL_BYTES
            && TOTAL_BYTES.fetch_add(capped_bytes, Relaxed) + capped_bytes >= POOL_START_BYTES;
        Self(should_use_pool.then(|| POOL.get_or_init(create_pool).as_ref()).flatten())
    }

    pub fn count(self) -> usize {
        self.0.map_or(1, ThreadPool::current_num_threads)
    }

    /// Applies `transform` to each of `jobs` on the pool, and passes the results to `consume` in order, until
    /// `consume` returns false.
    ///
    /// `jobs` and `consume` run on the calling thread. At most `max_job_count` jobs are in flight, but at least one.
    pub fn map_in_order<J: Send, R: Send>(
        self,
        max_job_count: u64,
        jobs: impl Iterator<Item = Result<J>>,
        transform: impl Fn(J) -> Result<R> + Sync,
        mut consume: impl FnMut(R) -> Result<bool>,
    ) -> Result<()> {
        let Some(pool) = self.0 else {
            for job in jobs {
                if !consume(transform(job?)?)? {
                    break;
                }
            }
            return Ok(());
        };
        let max_in_flight = max_job_count.clamp(1, 2 * self.count() as u64);
        let transform = &transform;
        let mut has_failed = false;
        let mut jobs = jobs.take_while(|job| !std::mem::replace(&mut has_failed, job.is_err())).fuse();
        pool.in_place_scope_fifo(|scope| {
            let mut receivers = VecDeque::new();
            loop {
                for job in jobs.by_ref().take(max_in_flight as usize - receivers.len()) {
                    let (sender, receiver) = mpsc::sync_channel(1);
                    // The send fails only if the loop has returned early and dropped the receiver.
                    scope.spawn_fifo(move |_| _ = sender.send(job.and_then(transform)));
                    receivers.push_back(receiver);
                }
                let Some(receiver) = receivers.pop_front() else { return Ok(()) };
                // `recv` fails if the worker panicked. The scope then propagates that panic.
                if !consume(receiver.recv().map_err(Error::unreadable)??)? {
                    return Ok(());
                }
            }
        })
    }
}

impl ParallelMap for Threads {
    fn map<T: Send, U: Send>(
        &self,
        items: Vec<T>,
        transform: impl Fn(T) -> Result<U> + Sync + Send,
    ) -> Result<Vec<U>> {
        match self.0.filter(|_| items.len() > 1) {
            // Collect all results first, so that the first error in order is returned for any thread count.
            Some(pool) => pool
                .install(|| items.into_par_iter().map(transform).collect::<Vec<_>>())
                .into_iter()
                .collect(),
            None => items.into_iter().map(transform).collect(),
        }
    }
}
