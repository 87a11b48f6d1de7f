//! The LZ4 and bitshuffle filters, whose streams have the same frame.
//!
//! ```text
//! decoded size (8 bytes) | block size (4) | length (4) | compressed block | length (4) | ...
//! ```
//!
//! All numbers count bytes, and are big-endian. Each function returns the length of its output, or `None` if the
//! input is invalid or the output does not fit.

use super::compressor::Compressor;
use super::shuffle::{shuffle_bits, unshuffle_bits};
use crate::model::fallible::allocate_zeroed;

const LENGTH_BYTES: usize = 4;

/// Returns the decoded size and the block size of `stream`, and advances it to the first block.
pub fn read_header(stream: &mut &[u8]) -> Option<[usize; 2]> {
    let size = u64::from_be_bytes(*stream.split_off(..8)?.as_array()?);
    Some([size.try_into().ok()?, read_length(stream)?])
}

fn read_length(stream: &mut &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(*stream.split_off(..LENGTH_BYTES)?.as_array()?) as usize)
}

fn read_block<'a>(stream: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = read_length(stream)?;
    stream.split_off(..length)
}

struct FrameWriter<'a> {
    output: &'a mut [u8],
    length: usize,
}

impl<'a> FrameWriter<'a> {
    fn new(output: &'a mut [u8], decoded_size: usize, block_size: usize) -> Option<Self> {
        let mut writer = Self { output, length: 0 };
        writer.write_bytes(&(decoded_size as u64).to_be_bytes())?;
        writer.write_bytes(&u32::try_from(block_size).ok()?.to_be_bytes())?;
        Some(writer)
    }

    fn write_bytes(&mut self, bytes: &[u8]) -> Option<usize> {
        self.output[self.length..].get_mut(..bytes.len())?.copy_from_slice(bytes);
        self.length += bytes.len();
        Some(self.length)
    }

    /// `encode` fills the start of its buffer with the block, and returns the length.
    fn write_block(&mut self, encode: impl FnOnce(&mut [u8]) -> Option<usize>) -> Option<()> {
        let block_length = encode(self.output.get_mut(self.length + LENGTH_BYTES..)?)?;
        self.write_bytes(&u32::try_from(block_length).ok()?.to_be_bytes())?;
        self.length += block_length;
        Some(())
    }
}

pub fn encode_lz4(input: &[u8], output: &mut [u8], block_size: usize) -> Option<usize> {
    let block_size = block_size.min(input.len()).max(1);
    let mut writer = FrameWriter::new(output, input.len(), block_size)?;
    for block in input.chunks(block_size) {
        // A block that has its decoded length is not compressed.
        writer.write_block(|buffer| {
            Compressor::Lz4.compress(block, buffer).filter(|&length| length < block.len()).or_else(|| {
                buffer.get_mut(..block.len())?.copy_from_slice(block);
                Some(block.len())
            })
        })?;
    }
    Some(writer.length)
}

pub fn decode_lz4(mut input: &[u8], output: &mut [u8]) -> Option<usize> {
    let [size, block_size @ (1..)] = read_header(&mut input)? else { return None };
    for target in output.get_mut(..size)?.chunks_mut(block_size) {
        let block = read_block(&mut input)?;
        if block.len() == target.len() {
            target.copy_from_slice(block);
        } else if Compressor::Lz4.decompress(block, target)? != target.len() {
            return None;
        }
    }
    Some(size)
}

/// The bitshuffle filter. Without a compressor, its stream has no frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bitshuffle {
    element_size: usize,
    /// A multiple of the size of eight elements.
    pub block_size: usize,
    pub compressor: Option<Compressor>,
}

impl Bitshuffle {
    pub const LZ4_CODE: u32 = 2;
    pub const ZSTD_CODE: u32 = 3;

    /// `parameters` are those in a file: two of version, the element size, the block length in elements, the
    /// compressor and its level. The last three may be absent.
    pub fn new(parameters: &[u32]) -> Option<Self> {
        const DEFAULT_BLOCK_BYTES: usize = 8192;
        const MIN_DEFAULT_BLOCK_LENGTH: usize = 128;
        let &[_, _, element_size @ (1..), ref options @ ..] = parameters else { return None };
        let get_option = |index: usize| options.get(index).copied().unwrap_or(0);
        let element_size = element_size as usize;
        let block_length = match get_option(0) as usize {
            0 => (DEFAULT_BLOCK_BYTES / element_size / 8 * 8).max(MIN_DEFAULT_BLOCK_LENGTH),
            length => Some(length).filter(|length| length % 8 == 0)?,
        };
        let compressor = match get_option(1) {
            0 => None,
            Self::LZ4_CODE => Some(Compressor::Lz4),
            Self::ZSTD_CODE => Some(Compressor::Zstd(get_option(2) as i32)),
            _ => return None,
        };
        Some(Self { element_size, block_size: block_length.checked_mul(element_size)?, compressor })
    }

    /// Returns the length of the part of `size` bytes that is shuffled. Up to seven last elements are only copied.
    fn compute_shuffled_size(self, size: usize) -> Option<usize> {
        size.is_multiple_of(self.element_size).then(|| size - size % (8 * self.element_size))
    }

    pub fn encode(self, input: &[u8], output: &mut [u8]) -> Option<usize> {
        let (shuffled_part, remainder) = input.split_at(self.compute_shuffled_size(input.len())?);
        let mut buffers = allocate_zeroed(2 * self.block_size.min(input.len())).ok()?;
        let mut writer = match self.compressor {
            Some(_) => FrameWriter::new(output, input.len(), self.block_size)?,
            None => FrameWriter { output, length: 0 },
        };
        for block in shuffled_part.chunks(self.block_size) {
            let (scratch, planes) = buffers[..2 * block.len()].split_at_mut(block.len());
            shuffle_bits(block, scratch, planes, self.element_size);
            match self.compressor {
                Some(compressor) => writer.write_block(|buffer| compressor.compress(planes, buffer))?,
                None => _ = writer.write_bytes(planes)?,
            }
        }
        writer.write_bytes(remainder)
    }

    pub fn decode(self, mut input: &[u8], output: &mut [u8]) -> Option<usize> {
        let [size, block_size] =
            if self.compressor.is_some() { read_header(&mut input)? } else { [input.len(), self.block_size] };
        let block_size = match block_size / self.element_size {
            0 => Self::new(&[0, 0, self.element_size as u32])?.block_size,
            length => Some(length).filter(|length| length % 8 == 0)? * self.element_size,
        };
        let (shuffled_part, remainder) =
            output.get_mut(..size)?.split_at_mut(self.compute_shuffled_size(size)?);
        let mut buffers = allocate_zeroed(2 * block_size.min(size)).ok()?;
        for target in shuffled_part.chunks_mut(block_size) {
            let (scratch, buffer) = buffers[..2 * target.len()].split_at_mut(target.len());
            let planes = match self.compressor {
                Some(compressor) => (compressor.decompress(read_block(&mut input)?, buffer)? == target.len())
                    .then_some(&*buffer)?,
                None => input.split_off(..target.len())?,
            };
            unshuffle_bits(planes, scratch, target, self.element_size);
        }
        remainder.copy_from_slice(input.get(..remainder.len())?);
        Some(size)
    }
}
