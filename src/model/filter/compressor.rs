//! The general-purpose compressors, each of which codes one buffer at a time.

use libdeflater::{CompressionLvl, Compressor as DeflateCompressor, Decompressor};
use std::cell::RefCell;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compressor {
    Deflate(u32),
    Zstd(i32),
    Lzf,
    /// LZ4's block format.
    Lz4,
}

/// Reusable contexts. Creating one takes longer than encoding or decoding a small chunk.
#[derive(Default)]
struct ContextCache {
    deflate_compressor: Option<(u32, DeflateCompressor)>,
    deflate_decompressor: Option<Decompressor>,
    zstd_compressor: Option<(i32, zstd::bulk::Compressor<'static>)>,
    zstd_decompressor: Option<zstd::bulk::Decompressor<'static>>,
}

thread_local! {
    static CONTEXTS: RefCell<ContextCache> = RefCell::default();
}

/// Returns an upper bound on the output of any compressor for `length` bytes.
pub fn compute_max_compressed_size(length: usize) -> usize {
    length + length / 8 + 1024
}

impl Compressor {
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Deflate(_) => "deflate",
            Self::Zstd(_) => "Zstandard",
            Self::Lzf => "LZF",
            Self::Lz4 => "LZ4",
        }
    }

    /// Returns the compressed length, or `None` if `output` is too short.
    pub fn compress(self, input: &[u8], output: &mut [u8]) -> Option<usize> {
        CONTEXTS.with_borrow_mut(|contexts| match self {
            Self::Deflate(level) => {
                if contexts.deflate_compressor.as_ref().is_none_or(|(cached_level, _)| *cached_level != level)
                {
                    contexts.deflate_compressor =
                        Some((level, DeflateCompressor::new(CompressionLvl::new(level as i32).ok()?)));
                }
                contexts.deflate_compressor.as_mut()?.1.zlib_compress(input, output).ok()
            }
            Self::Zstd(level) => {
                if contexts.zstd_compressor.as_ref().is_none_or(|(cached_level, _)| *cached_level != level) {
                    contexts.zstd_compressor = Some((level, zstd::bulk::Compressor::new(level).ok()?));
                }
                contexts.zstd_compressor.as_mut()?.1.compress_to_buffer(input, output).ok()
            }
            Self::Lzf => lzf_rust::compress(input, output).ok().filter(|&length| length > 0),
            Self::Lz4 => {
                let capacity = output.len().min(i32::MAX as usize);
                lz4::block::compress_to_buffer(input, None, false, &mut output[..capacity]).ok()
            }
        })
    }

    /// Returns the decompressed length, or `None` if `input` is corrupt or `output` is too short.
    pub fn decompress(self, input: &[u8], output: &mut [u8]) -> Option<usize> {
        CONTEXTS.with_borrow_mut(|contexts| match self {
            Self::Deflate(_) => contexts
                .deflate_decompressor
                .get_or_insert_with(Decompressor::new)
                .zlib_decompress(input, output)
                .ok(),
            Self::Zstd(_) => {
                contexts.zstd_decompressor.get_or_insert_default().decompress_to_buffer(input, output).ok()
            }
            Self::Lzf => lzf_rust::decompress(input, output).ok(),
            Self::Lz4 => {
                i32::try_from(input.len()).ok()?;
                lz4::block::decompress_to_buffer(input, Some(output.len().try_into().ok()?), output).ok()
            }
        })
    }
}
