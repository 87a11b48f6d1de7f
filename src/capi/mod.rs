//! The C API: the exported symbols, in modules named after the upstream source files that they replace.
//!
//! The doc comments of exports and C types become the comments of the headers in `include/`.
#![allow(non_camel_case_types)]

mod array;
mod blocks;
mod boundary;
mod h5tools;
mod h5tools_dump;
mod h5tools_filters;
mod h5tools_program;
mod h5tools_str;
mod h5tools_utils;
mod memory;

mod h5trav {
    mod abi;
    pub mod info;
    mod symlinks;
    pub mod table;
    mod visit;
}
