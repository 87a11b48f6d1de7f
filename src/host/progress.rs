//! The progress line, shown on the terminal during a long operation while the tool prints nothing there.
#![forbid(unsafe_code)]

use super::{processes, settings, terminal};
use crate::model::progress::PhaseProgress;
use crate::model::text;
use std::fs;
use std::io::{self, IsTerminal};
use std::sync::Once;
use std::time::{Duration, Instant};

/// The delay before the tool's output is first polled, so that short operations have no overhead.
const POLL_DELAY: Duration = Duration::from_secs(1);
/// How long the tool must print nothing before the progress line appears.
const DISPLAY_DELAY: Duration = Duration::from_secs(2);
const UPDATE_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub struct Progress {
    start_time: Instant,
    next_poll_time: Duration,
    object_count: u64,
    /// The result of [`read_output_position`] at the last poll.
    output_position: Option<OutputPosition>,
    /// The elapsed time at which output from the tool was last detected.
    last_output_time: Duration,
    is_silent: bool,
    /// The current phase, and the elapsed time at its start.
    pub phase: Option<(PhaseProgress, Duration)>,
}

#[derive(Clone, Copy, PartialEq)]
struct OutputPosition {
    /// The bytes that this thread has passed to write system calls.
    written_bytes: u64,
    /// The bytes in the buffer of C's `stdout`.
    buffered_bytes: usize,
}

impl Progress {
    /// Returns `None` if progress is disabled or stderr is not a terminal.
    ///
    /// `is_silent` means that only this library prints during the operation. That output erases the progress
    /// line itself, so it need not be polled.
    pub fn start(is_silent: bool) -> Option<Self> {
        (settings::get().is_progress_enabled && io::stderr().is_terminal()).then(|| Self {
            start_time: Instant::now(),
            next_poll_time: POLL_DELAY,
            object_count: 0,
            output_position: None,
            last_output_time: Duration::ZERO,
            is_silent,
            phase: None,
        })
    }

    pub fn start_phase(&mut self, phase: PhaseProgress) {
        self.phase = Some((phase, self.start_time.elapsed()));
    }

    /// Adds `new_object_count` to the total, and redraws the line for the object at `path` if an update is
    /// due. `percent` is the completed part of a large object.
    pub fn update(&mut self, path: &[u8], new_object_count: u64, percent: Option<u64>) {
        self.object_count += new_object_count;
        let elapsed = self.start_time.elapsed();
        let mut has_printed = self
            .output_position
            .is_some_and(|position| position.buffered_bytes != terminal::get_buffered_byte_count());
        if !has_printed && elapsed >= self.next_poll_time {
            self.next_poll_time = elapsed + UPDATE_INTERVAL;
            let must_poll_output = !self.is_silent && terminal::may_stdout_reach_terminal();
            has_printed = must_poll_output
                && read_output_position()
                    .is_none_or(|current| self.output_position.is_some_and(|previous| previous != current));
            if !has_printed && elapsed >= self.last_output_time + DISPLAY_DELAY {
                self.draw_line(elapsed, path, percent);
            }
            self.output_position = must_poll_output.then(read_output_position).flatten();
        }
        if has_printed {
            terminal::erase_progress_line();
            self.last_output_time = elapsed;
            self.next_poll_time = elapsed + POLL_DELAY;
            self.output_position = None;
        }
    }

    fn draw_line(&self, elapsed: Duration, path: &[u8], percent: Option<u64>) {
        let Some(width) = terminal::get_foreground_width().filter(|_| !processes::is_worker()) else {
            return;
        };
        let object_count = self.object_count;
        let objects_per_second = self.object_count as f64 / elapsed.as_secs_f64();
        let percent_text = percent.map(|percent| format!("{percent}% of ")).unwrap_or_default();
        // Truncate to the terminal width, because a wrapped line cannot be erased.
        let mut line = match self.phase {
            Some((phase, start_time)) => format!("h5trav-rs: {}, ", phase.format_state(elapsed - start_time)),
            None => format!("h5trav-rs: {object_count} objects, {objects_per_second:.0}/s, {percent_text}"),
        };
        line.truncate(width - 1);
        line += &text::escape_path_suffix(path, width - 1 - line.len());
        static INSTALL_HANDLERS: Once = Once::new();
        INSTALL_HANDLERS.call_once(super::exit::install_signal_handlers);
        terminal::show_progress_line(&line);
    }
}

/// Returns a value that changes whenever this thread prints or writes to any file.
fn read_output_position() -> Option<OutputPosition> {
    let buffered_bytes = terminal::get_buffered_byte_count();
    let counters = fs::read_to_string("/proc/thread-self/io").ok()?;
    let written_bytes = counters.lines().find_map(|line| line.strip_prefix("wchar: "))?.parse().ok()?;
    Some(OutputPosition { written_bytes, buffered_bytes })
}
