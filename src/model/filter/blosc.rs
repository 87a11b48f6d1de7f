//! The Blosc filter, through c-blosc's functions that use no global state.
#![allow(unsafe_code)]

use super::blosc_zlib;
use blosc_src::{blosc_cbuffer_validate, blosc_compress_ctx, blosc_decompress_ctx};
use std::ffi::CStr;

/// The compressors by their code. Snappy is not built in, because it needs a C++ runtime.
pub const COMPRESSOR_NAMES: [Option<&CStr>; 6] =
    [Some(c"blosclz"), Some(c"lz4"), Some(c"lz4hc"), None, Some(c"zlib"), Some(c"zstd")];
/// The first four parameters depend on the dataset. These are the defaults of the rest: level, shuffle, compressor.
const DEFAULT_OPTIONS: [u32; 3] = [5, 1, 0];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Blosc {
    element_size: u32,
    level: u32,
    /// 0 for none, 1 for bytes, 2 for bits.
    shuffle_mode: u32,
    compressor_name: &'static CStr,
}

/// Returns the decoded size of `stream`, or `None` if its header is invalid.
pub fn read_decoded_size(stream: &[u8]) -> Option<usize> {
    let mut size = 0;
    // SAFETY: `stream` is passed with its length, and `size` is valid for writes.
    (unsafe { blosc_cbuffer_validate(stream.as_ptr().cast(), stream.len(), &mut size) } == 0).then_some(size)
}

/// Returns the decoded length, or `None` if `input` is corrupt or `output` is too short.
pub fn decode_blosc(input: &[u8], output: &mut [u8]) -> Option<usize> {
    let size = read_decoded_size(input).filter(|&size| size <= output.len())?;
    if blosc_zlib::uses_zlib(input) {
        return decode_blosc(&blosc_zlib::remove_zlib(input)?, output);
    }
    // SAFETY: the header was validated against the length of `input`, and `output` holds `size` bytes.
    let length = unsafe { blosc_decompress_ctx(input.as_ptr().cast(), output.as_mut_ptr().cast(), size, 1) };
    usize::try_from(length).ok().filter(|&length| length == size)
}

impl Blosc {
    /// Returns `None` if `parameters` are invalid, or name a compressor that is not built in.
    pub fn new(parameters: &[u32]) -> Option<Self> {
        let [level @ ..=9, shuffle_mode @ ..=2, compressor_code] =
            std::array::from_fn(|index| parameters.get(4 + index).copied().unwrap_or(DEFAULT_OPTIONS[index]))
        else {
            return None;
        };
        let element_size = parameters.get(2).map_or(1, |&size| size.max(1));
        Some(Self {
            element_size,
            level,
            shuffle_mode,
            compressor_name: (*COMPRESSOR_NAMES.get(compressor_code as usize)?)?,
        })
    }

    /// Returns the encoded length, or `None` if `input` exceeds Blosc's limit of 2 GiB.
    pub fn encode(self, input: &[u8], output: &mut [u8]) -> Option<usize> {
        const ZLIB_BLOCK_BYTES: usize = 1 << 20;
        if self.compressor_name != c"zlib" || input.is_empty() {
            return self.compress_blocks(input, output, 0);
        }
        let intermediate = Self { compressor_name: c"zstd", level: self.level.min(1), ..self };
        let length = intermediate.compress_blocks(input, output, ZLIB_BLOCK_BYTES)?;
        let stream = blosc_zlib::replace_zstd_with_zlib(&output[..length], self.level)?;
        output.get_mut(..stream.len())?.copy_from_slice(&stream);
        Some(stream.len())
    }

    /// With a `block_size` of 0, c-blosc chooses one.
    fn compress_blocks(self, input: &[u8], output: &mut [u8], block_size: usize) -> Option<usize> {
        // SAFETY: both buffers are passed with their lengths, and the name is NUL-terminated.
        let length = unsafe {
            blosc_compress_ctx(
                self.level as _,
                self.shuffle_mode as _,
                self.element_size as _,
                input.len(),
                input.as_ptr().cast(),
                output.as_mut_ptr().cast(),
                output.len().min(input.len() + blosc_src::BLOSC_MAX_OVERHEAD as usize),
                self.compressor_name.as_ptr(),
                block_size,
                1,
            )
        };
        usize::try_from(length).ok().filter(|&length| length > 0)
    }
}
