//! h5stat: its command line, its statistics, and its reports.

pub mod command_line;
pub mod objects;
pub mod report;
pub mod statistics;
pub mod usage;
