//! Read-ahead for an HDF5 file: decides when to start, and supplies the file descriptor and header offsets.

use crate::hdf5::file::File;
use crate::hdf5::object::location::Location;
use crate::hdf5::object::tokens;
use crate::hdf5::suppress_error_output;
use crate::hdf5::sys::{H5L_info2_t, H5O_token_t};
use crate::host::read_ahead::{ReadAheadPool, measure_blocked_time};
use crate::host::settings;
use crate::model::blocks::BlockSet;
use crate::model::traverse::links::LinkStack;
use crate::model::traverse::objects::Token;
use crate::model::traverse::read_ahead::{Stopwatch, WINDOW_LINK_COUNT, plan_reads};
use std::ops::Range;
use std::rc::Rc;

pub enum ReadAhead {
    Measuring(Stopwatch),
    Running(ActiveReadAhead),
    Disabled,
}

pub struct ActiveReadAhead {
    // Fields drop in declaration order, so the threads are joined before the file can close.
    pool: Rc<ReadAheadPool>,
    fetched_blocks: BlockSet,
    user_block_size: u64,
    call_count: usize,
    _file: File,
}

impl ReadAhead {
    pub fn new() -> Self {
        if settings::get().is_read_ahead_enabled {
            Self::Measuring(Stopwatch::default())
        } else {
            Self::Disabled
        }
    }

    /// Times `read`, which reads an object header in the file of `group`, and starts read-ahead if
    /// reads are slow.
    pub fn measure_read<T>(&mut self, group: Location, read: impl FnOnce() -> T) -> T {
        let Self::Measuring(stopwatch) = self else { return read() };
        if !stopwatch.should_sample() {
            return read();
        }
        let (result, latency) = measure_blocked_time(read);
        if stopwatch.record_latency(latency) {
            *self = ActiveReadAhead::start(group).map_or(Self::Disabled, Self::Running);
        }
        result
    }

    /// Prefetches the object headers of the links after `pending.start`.
    /// `prefetch_end` is the index of the group's first link that has not been prefetched.
    pub fn prefetch_headers(
        &mut self,
        group: Location,
        links: &LinkStack<H5L_info2_t>,
        pending: Range<usize>,
        prefetch_end: &mut usize,
    ) {
        let Self::Running(active) = self else { return };
        if *prefetch_end < pending.end.min(pending.start + WINDOW_LINK_COUNT / 2) {
            let is_high_priority = *prefetch_end <= pending.start;
            let batch =
                (pending.start + 1).max(*prefetch_end)..pending.end.min(pending.start + WINDOW_LINK_COUNT);
            *prefetch_end = batch.end;
            let tokens = batch.filter_map(|index| links.get_link(index).hard_link_token());
            active.enqueue_tokens(group, tokens, is_high_priority);
        }
    }

    /// Prefetches the object headers at `tokens`. Consecutive calls pass nearly the same, so most are skipped.
    pub fn prefetch_tokens(&mut self, file: Location, tokens: impl Iterator<Item = Token>) {
        const CALL_INTERVAL: usize = 8;
        let Self::Running(active) = self else { return };
        active.call_count += 1;
        if active.call_count % CALL_INTERVAL == 1 {
            active.enqueue_tokens(file, tokens.take(WINDOW_LINK_COUNT).map(Into::into), false);
        }
    }
}

impl ActiveReadAhead {
    fn enqueue_tokens(
        &mut self,
        location: Location,
        tokens: impl Iterator<Item = H5O_token_t>,
        is_high_priority: bool,
    ) {
        let addresses = tokens.filter_map(|token| tokens::get_native_address(location, token));
        let offsets = addresses.filter_map(|address| address.checked_add(self.user_block_size));
        self.pool.enqueue_ranges(
            suppress_error_output(|| plan_reads(&mut self.fetched_blocks, offsets)),
            is_high_priority,
        );
    }

    fn start(group: Location) -> Option<Self> {
        let file = suppress_error_output(|| File::from_object(group)).ok()?;
        let descriptor = file.get_file_descriptor()?;
        let user_block_size = file.get_user_block_size().ok()?;
        Some(Self {
            pool: ReadAheadPool::new(descriptor),
            fetched_blocks: BlockSet::default(),
            user_block_size,
            call_count: 0,
            _file: file,
        })
    }
}
