//! Bindings to libhdf5 and thin safe wrappers: RAII handles, and errors that preserve libhdf5's message.

#[macro_use]
pub mod sys;

mod buffers;
mod callback;
pub mod dataset;
pub mod dataspace;
pub mod datatype;
pub mod error;
pub mod file;
mod library;
pub mod object;
pub mod statistics;
pub mod traverse;

pub use error::{run_probe, suppress_error_output};
pub use library::{get_library_generation, get_library_version};
