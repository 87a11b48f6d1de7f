//! The counters that `H5TRAV_STATS` prints: the work done, and the time spent in the library excluding
//! callbacks.
#![forbid(unsafe_code)]

use super::diagnostics::print_diagnostic;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub struct AtomicCounter(AtomicU64);

impl AtomicCounter {
    const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }
}

pub struct Stats {
    pub walk_count: AtomicCounter,
    pub read_ahead_count: AtomicCounter,
    pub link_count: AtomicCounter,
    pub object_count: AtomicCounter,
    pub elapsed_nanoseconds: AtomicCounter,
}

impl Stats {
    pub const fn new() -> Self {
        Self {
            walk_count: AtomicCounter::new(),
            read_ahead_count: AtomicCounter::new(),
            link_count: AtomicCounter::new(),
            object_count: AtomicCounter::new(),
            elapsed_nanoseconds: AtomicCounter::new(),
        }
    }

    pub fn print(&self) {
        let [walk_count, read_ahead_count, link_count, object_count, nanoseconds] = [
            &self.walk_count,
            &self.read_ahead_count,
            &self.link_count,
            &self.object_count,
            &self.elapsed_nanoseconds,
        ]
        .map(|counter| counter.0.load(Relaxed));
        let seconds = nanoseconds as f64 / 1e9;
        print_diagnostic(format_args!(
            "{walk_count} walks ({read_ahead_count} with read-ahead), {link_count} links, \
             {object_count} objects, version {}, {seconds:.6} s in the library",
            env!("CARGO_PKG_VERSION")
        ));
    }
}
