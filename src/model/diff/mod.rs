//! h5diff's options, object pairing, and value comparison.

mod columns;
pub mod command_line;
pub mod exclusions;
pub mod findings;
mod limit;
pub mod listing;
mod number_columns;
pub mod options;
pub mod pairing;
pub mod pattern;
pub mod plan;
pub mod summary;
pub mod tolerance;
pub mod tolerance_rules;
pub mod values;
