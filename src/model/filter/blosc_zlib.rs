//! Converts a Blosc stream to and from the zlib compressor, so that c-blosc needs no zlib. A bundled zlib would
//! conflict with that of libhdf5 in a program that links our static library.
//!
//! ```text
//! version (1 byte) | compressor version (1) | flags (1) | element size (1) | decoded size (4) | block size (4)
//!     | stream size (4) | offset of each block (4) | length (4) | part of a block | length (4) | ...
//! ```
//!
//! Numbers are little-endian. A part whose length is its decoded length is not compressed.

use super::compressor::{Compressor, compute_max_compressed_size};
use crate::model::TryGrow;
use crate::model::fallible::{allocate_zeroed, try_concat};

const HEADER_BYTES: usize = 16;
const FLAGS_OFFSET: usize = 2;
const FLAG_UNCOMPRESSED: u8 = 0x02;
const FLAG_UNSPLIT: u8 = 0x10;
/// The bits of the flags that identify the compressor.
const FORMAT_MASK: u8 = 0xe0;
const FORMAT_BLOSCLZ: u8 = 0;
const FORMAT_ZLIB: u8 = 3 << 5;

pub fn uses_zlib(stream: &[u8]) -> bool {
    stream.get(FLAGS_OFFSET).is_some_and(|flags| flags & FORMAT_MASK == FORMAT_ZLIB)
}

/// Returns a stream with the blocks of the zlib `stream`, but without compression.
pub fn remove_zlib(stream: &[u8]) -> Option<Vec<u8>> {
    transcode_stream(stream, Compressor::Deflate(0), None)
}

pub fn replace_zstd_with_zlib(stream: &[u8], level: u32) -> Option<Vec<u8>> {
    transcode_stream(stream, Compressor::Zstd(0), Some(Compressor::Deflate(level)))
}

fn read_number(stream: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*stream.get(offset..)?.first_chunk()?) as usize)
}

fn write_number(stream: &mut [u8], offset: usize, number: usize) -> Option<()> {
    *stream[offset..].first_chunk_mut()? = i32::try_from(number).ok()?.to_le_bytes();
    Some(())
}

fn transcode_stream(stream: &[u8], decoder: Compressor, encoder: Option<Compressor>) -> Option<Vec<u8>> {
    let &[_, _, flags, element_size @ (1..)] = stream.first_chunk()? else { return None };
    let (size, element_size) = (read_number(stream, 4)?, usize::from(element_size));
    let block_size = read_number(stream, 8).filter(|block_size| (1..=size).contains(block_size))?;
    let (block_count, prefix_length) = match flags & FLAG_UNCOMPRESSED {
        0 => (size.div_ceil(block_size), HEADER_BYTES + 4 * size.div_ceil(block_size)),
        _ => (0, stream.len()),
    };
    let mut output = try_concat(&[stream.get(..prefix_length)?]).ok()?;
    output[FLAGS_OFFSET] = flags & !FORMAT_MASK | encoder.map_or(FORMAT_BLOSCLZ, |_| FORMAT_ZLIB);
    let mut decoded_buffer = allocate_zeroed(block_size).ok()?;
    let mut encoded_buffer =
        allocate_zeroed(encoder.map_or(0, |_| compute_max_compressed_size(block_size))).ok()?;
    for block_index in 0..block_count {
        let (entry_offset, output_offset) = (HEADER_BYTES + 4 * block_index, output.len());
        write_number(&mut output, entry_offset, output_offset)?;
        let mut offset = read_number(stream, entry_offset)?;
        // A whole block of at least 128 elements of up to 16 bytes has one part for each byte of an element.
        let length = block_size.min(size - block_index * block_size);
        let is_split = flags & FLAG_UNSPLIT == 0
            && length == block_size
            && element_size <= 16
            && length >= 128 * element_size;
        let part_count = if is_split { element_size } else { 1 };
        let decoded = &mut decoded_buffer[..length / part_count];
        for _ in 0..part_count {
            let part = stream.get(offset + 4..)?.get(..read_number(stream, offset)?)?;
            offset += 4 + part.len();
            if part.len() == decoded.len() {
                decoded.copy_from_slice(part);
            } else if decoder.decompress(part, decoded)? != decoded.len() {
                return None;
            }
            let encoded_length = encoder.and_then(|encoder| encoder.compress(decoded, &mut encoded_buffer));
            let part = encoded_length
                .filter(|&length| length < decoded.len())
                .map_or(&*decoded, |length| &encoded_buffer[..length]);
            output
                .try_extend(&(part.len() as u32).to_le_bytes())
                .and_then(|()| output.try_extend(part))
                .ok()?;
        }
    }
    let stream_size = output.len();
    write_number(&mut output, 12, stream_size).map(|()| output)
}
