//! An HDF5 file as the graph that the walker traverses.

pub mod graph;
pub mod listing;
pub mod read_ahead;
