//! The bindings that bindgen generates from `glue.h`.

#[macro_use]
pub mod imports;

#[allow(non_camel_case_types, non_snake_case, non_upper_case_globals, dead_code)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/sys.rs"));
}

pub use generated::*;
