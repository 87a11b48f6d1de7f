//! The host process: settings, diagnostics, the terminal, resource limits, threads, worker processes and temporary files.

pub mod allocator;
pub mod diagnostics;
pub mod exit;
pub mod inputs;
pub mod limits;
pub mod processes;
pub mod progress;
pub mod read_ahead;
pub mod settings;
mod signals;
pub mod staging;
pub mod stats;
mod temporary;
pub mod terminal;
pub mod threads;
pub mod workers;
