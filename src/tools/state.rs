//! The state that persists between exported calls: a [`ThreadState`] for each thread, and one shared
//! [`ProcessState`].

use crate::hdf5::file::FileStamp;
use crate::hdf5::object::header::ObjectHeader;
use crate::hdf5::object::location::{IterationOrder, Location};
use crate::hdf5::statistics::measure_stored_bytes;
use crate::hdf5::{self, sys};
use crate::host::diagnostics::{print_diagnostic, report_error};
use crate::host::progress::Progress;
use crate::host::stats::Stats;
use crate::host::{limits, settings, terminal};
use crate::model::progress::PhaseProgress;
use crate::model::traverse::index::FileIndexes;
use crate::model::{Error, Result, TryInsert};
use ahash::AHashSet;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// The maximum number of unreadable objects that one task reports individually.
const MAX_REPORTED_OBJECTS: u64 = 20;

/// Locks `mutex`, even if it is poisoned.
pub fn lock_ignoring_poison<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Cached indexes of files, keyed by libhdf5's file numbers. The numbers are valid only until `H5close`.
#[derive(Default)]
pub struct FileIndexCache {
    /// Identifies the initialization of libhdf5 that the cache belongs to. It changes at each `H5close`.
    library_generation: u64,
    pub indexes: FileIndexes<ObjectHeader, FileStamp>,
    /// The error context (operation, object path and file name) of each unreadable object reported so far.
    reported_objects: AHashSet<String>,
}

pub struct ProcessState {
    pub stats: Stats,
    /// The index type and the iteration order that `h5trav_set_index` sets.
    iteration_order: [AtomicI32; 2],
    /// Whether `h5trav_print` lists attributes. `h5trav_set_verbose` sets this.
    pub lists_attributes: AtomicBool,
    index_cache: Mutex<Option<FileIndexCache>>,
}

impl ProcessState {
    pub const fn new() -> Self {
        Self {
            stats: Stats::new(),
            iteration_order: [AtomicI32::new(sys::H5_INDEX_NAME), AtomicI32::new(sys::H5_ITER_INC)],
            lists_attributes: AtomicBool::new(false),
            index_cache: Mutex::new(None),
        }
    }

    pub fn iteration_order(&self) -> IterationOrder {
        IterationOrder {
            index_type: self.iteration_order[0].load(Relaxed),
            direction: self.iteration_order[1].load(Relaxed),
        }
    }

    pub fn set_iteration_order(&self, order: IterationOrder) {
        self.iteration_order[0].store(order.index_type, Relaxed);
        self.iteration_order[1].store(order.direction, Relaxed);
    }

    /// Runs `operation` with the file index cache locked. `operation` must not call libhdf5: a thread that is
    /// waiting for the cache may hold libhdf5's global lock.
    pub fn with_index_cache<T>(&self, operation: impl FnOnce(&mut FileIndexCache) -> T) -> Result<T> {
        let library_generation = hdf5::get_library_generation()?;
        let mut cache = lock_ignoring_poison(&self.index_cache);
        cache.take_if(|cache| cache.library_generation != library_generation);
        Ok(operation(
            cache.get_or_insert_with(|| FileIndexCache { library_generation, ..FileIndexCache::default() }),
        ))
    }

    /// Prints the statistics if they are enabled, and frees the cache. Runs at process exit.
    pub fn shut_down(&self) {
        if settings::get().is_stats_enabled {
            self.stats.print();
        }
        lock_ignoring_poison(&self.index_cache).take();
    }
}

/// The state of one thread. It has no destructor, so it remains usable in `atexit` handlers.
pub struct ThreadState {
    pub process: &'static ProcessState,
    /// The number of nested tasks that are running.
    task_depth: Cell<usize>,
    progress: Cell<Option<Progress>>,
    unreadable_count: Cell<u64>,
    /// The time at which control last passed from C into the library. `None` while the timer is stopped.
    timer_start: Cell<Option<Instant>>,
}

impl ThreadState {
    pub const fn new(process: &'static ProcessState) -> Self {
        let progress = Cell::new(None);
        let timer_start = Cell::new(None);
        Self { process, task_depth: Cell::new(0), progress, unreadable_count: Cell::new(0), timer_start }
    }

    /// Starts timing for `H5TRAV_STATS`. Called when control passes from C into the library.
    pub fn start_timer(&self) {
        if settings::get().is_stats_enabled {
            self.stop_timer();
            self.timer_start.set(Some(Instant::now()));
        }
    }

    /// Stops timing. Called when control passes to C, through a return or a callback.
    pub fn stop_timer(&self) {
        if let Some(timer_start) = self.timer_start.take() {
            self.process.stats.elapsed_nanoseconds.add(timer_start.elapsed().as_nanos() as u64);
        }
    }

    /// Starts a traversal, a comparison or a copy. The progress line and the limit on reported errors apply
    /// to the outermost task.
    pub fn start_task(&self) -> ProgressScope<'_> {
        self.push_task(false)
    }

    /// Starts a task during which only this library prints to the terminal.
    pub fn start_silent_task(&self) -> ProgressScope<'_> {
        self.push_task(true)
    }

    pub fn is_progress_active(&self) -> bool {
        self.progress.get().is_some()
    }

    fn push_task(&self, is_silent: bool) -> ProgressScope<'_> {
        if self.task_depth.replace(self.task_depth.get() + 1) == 0 {
            self.progress.set(Progress::start(is_silent));
        }
        ProgressScope(self)
    }

    /// Updates the progress line for the object at `path`, and adds `new_object_count` to its total.
    /// `percent` is the completed part of a large object.
    pub fn update_progress(&self, path: &[u8], new_object_count: u64, percent: Option<u64>) {
        if let Some(mut progress) = self.progress.get() {
            progress.update(path, new_object_count, percent);
            self.progress.set(Some(progress));
        }
    }

    /// Updates the progress line after `completed_count` of the `total_count` parts of the object at `path`.
    pub fn update_object_progress(&self, path: &[u8], completed_count: u64, total_count: u64) {
        self.update_phase(|phase| phase.set_object_fraction(completed_count as f64 / total_count as f64));
        self.update_progress(
            path,
            0,
            (total_count > 1).then(|| (completed_count as f64 / total_count as f64 * 100.0) as u64),
        );
    }

    /// Makes the progress line show the share of `total_bytes` that the phase `name` has completed.
    pub fn start_phase(&self, name: &'static str, total_bytes: u64) {
        self.progress.update(|mut progress| {
            progress
                .iter_mut()
                .for_each(|progress| progress.start_phase(PhaseProgress::new(name, total_bytes)));
            progress
        });
    }

    /// Calls `update` if the progress line shows a phase.
    pub fn update_phase(&self, update: impl FnOnce(&mut PhaseProgress)) {
        if let Some(mut progress) = self.progress.get()
            && let Some((phase, _)) = &mut progress.phase
        {
            update(phase);
            self.progress.set(Some(progress));
        }
    }

    /// Makes the input object that `open_object` returns the current object of the phase.
    pub fn start_phase_object(&self, open_object: impl FnOnce() -> Result<Location>) {
        // The work itself reports an object that cannot be read.
        self.update_phase(|phase| {
            phase.start_object(
                hdf5::suppress_error_output(|| measure_stored_bytes(open_object()?)).unwrap_or(0),
            )
        });
    }

    /// Returns the maximum size in bytes of each of `buffer_count` buffers that need `requested_bytes` each.
    /// `H5TOOLS_BUFSIZE` overrides the computed limit.
    pub fn compute_buffer_limit(&self, buffer_count: u64, requested_bytes: u64) -> u64 {
        settings::get_buffer_size()
            .unwrap_or_else(|| limits::compute_buffer_limit(buffer_count, requested_bytes))
    }

    /// Prints an error from a traversal. An error that affects only one object is omitted if it was reported
    /// before, or if the task has reached [`MAX_REPORTED_OBJECTS`].
    pub fn report_traversal_error(&self, error: &Error) {
        if error.kind().is_recoverable() {
            let record_object =
                |cache: &mut FileIndexCache| cache.reported_objects.try_add(error.operation().to_owned());
            let is_duplicate = matches!(self.process.with_index_cache(record_object), Ok(Ok(false)));
            if is_duplicate
                || self.unreadable_count.replace(self.unreadable_count.get() + 1) >= MAX_REPORTED_OBJECTS
            {
                return;
            }
        }
        report_error(error);
    }
}

/// Ends a task when dropped. The outermost scope erases the progress line and prints the number of omitted
/// errors.
pub struct ProgressScope<'a>(&'a ThreadState);

impl Drop for ProgressScope<'_> {
    fn drop(&mut self) {
        let state = self.0;
        if state.task_depth.replace(state.task_depth.get() - 1) > 1 {
            return;
        }
        if state.progress.take().is_some() {
            terminal::erase_progress_line();
        }
        let omitted_count = state.unreadable_count.take().saturating_sub(MAX_REPORTED_OBJECTS);
        if omitted_count > 0 {
            print_diagnostic(format_args!("cannot read {omitted_count} more objects"));
        }
    }
}
