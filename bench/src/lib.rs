//! Writes the HDF5 files that the benchmarks and the tests read.

pub mod shapes;
pub mod writer;
