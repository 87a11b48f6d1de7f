//! Calls into upstream's tools library, and its private structs.

pub mod diff;
pub mod error_handler;
pub mod file_access;
pub mod mpi;
pub mod printer;
pub mod releases;
pub mod tools_library;
