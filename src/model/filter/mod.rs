//! The filters that this library implements or validates without libhdf5.

pub mod blosc;
mod blosc_zlib;
pub mod codec;
mod compressor;
pub mod framed;
pub mod packing;
mod shuffle;
