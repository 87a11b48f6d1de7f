//! Datatypes, number formats, and datatype conversion.

#[macro_use]
pub mod numbers;
pub mod conversion;
pub mod descriptor;
