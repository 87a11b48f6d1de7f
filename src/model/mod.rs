//! Algorithms and policies. This layer does not call libhdf5 or store C pointers.
#![deny(unsafe_code)]

#[macro_use]
pub mod datatype;

pub mod blocks;
pub mod buffer_size;
pub mod command_line;
pub mod dataset;
pub mod dataspace;
pub mod diff;
pub mod error;
pub mod fallible;
pub mod file_access;
pub mod filter;
pub mod format;
pub mod json;
pub mod ls;
pub mod progress;
pub mod repack;
pub mod stat;
pub mod text;
pub mod traverse;

#[cfg(test)]
mod fuzz_tests;
#[cfg(test)]
mod testing;

pub use error::{Error, ErrorKind, Result};
pub use fallible::{OutOfMemory, TryGrow, TryInsert, try_allocate};
