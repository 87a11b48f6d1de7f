//! The filters that this library implements, and pipelines of them.

use super::blosc::{self, Blosc};
use super::compressor::{Compressor, compute_max_compressed_size};
use super::framed::{self, Bitshuffle};
use super::shuffle::shuffle_bytes;
use crate::model::fallible::allocate_zeroed;
use crate::model::{Error, ErrorKind, Result, TryGrow};

pub const DEFLATE: i32 = 1;
pub const SHUFFLE: i32 = 2;
pub const FLETCHER32: i32 = 3;
pub const LZF: i32 = 32000;
pub const BLOSC: i32 = 32001;
pub const LZ4: i32 = 32004;
pub const BITSHUFFLE: i32 = 32008;
pub const ZSTD: i32 = 32015;

/// A raw chunk, as stored in the file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredChunk {
    /// Bit `n` is set if filter `n` of the pipeline was skipped.
    pub filter_mask: u32,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FilterStage {
    /// The element size in bytes.
    Shuffle(usize),
    Fletcher32,
    /// A filter whose stream is only the compressor's output.
    Compress(Compressor),
    /// The block size in bytes.
    Lz4(usize),
    Bitshuffle(Bitshuffle),
    Blosc(Blosc),
}

pub fn build_chunk_size_error(actual_size: usize, expected_size: usize) -> Error {
    Error::unreadable(format_args!("chunk size is {actual_size} bytes, expected {expected_size}"))
}

fn compute_fletcher32(bytes: &[u8]) -> u32 {
    let (words, remainder) = bytes.as_chunks::<2>();
    let mut sums = [0u64; 2];
    // A nonzero sum never reduces to 0: a multiple of 65535 reduces to 65535.
    let reduce_sum = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 65535 + 1 };
    for block in
        words.chunks(256).chain(remainder.first().map(|&last| [[last, 0]]).as_ref().map(|last| &last[..]))
    {
        let weighted_words = block.iter().zip((1..=block.len() as u32).rev());
        let (word_sum, weighted_sum) =
            weighted_words.fold((0u32, 0u32), |(word_sum, weighted_sum), (word, weight)| {
                let word = u32::from(u16::from_be_bytes(*word));
                (word_sum + word, weighted_sum + word * weight)
            });
        sums =
            [sums[0] + u64::from(word_sum), sums[1] + sums[0] * block.len() as u64 + u64::from(weighted_sum)]
                .map(reduce_sum);
    }
    (sums[1] << 16 | sums[0]) as u32
}

/// Calls `coder` with an output buffer of `capacity` bytes, and returns the buffer truncated to the length
/// that `coder` returns. Returns `None` if `coder` fails.
fn run_coder(capacity: usize, coder: impl FnOnce(&mut [u8]) -> Option<usize>) -> Result<Option<Vec<u8>>> {
    let mut bytes = allocate_zeroed(capacity)?;
    Ok(coder(&mut bytes).map(|length| {
        bytes.truncate(length);
        bytes
    }))
}

impl FilterStage {
    /// Returns `None` if the filter `id` is not implemented, or if its stored `parameters` are not supported.
    pub fn new(id: i32, parameters: &[u32]) -> Option<Self> {
        const DEFAULT_LZ4_BLOCK_BYTES: usize = 1 << 30;
        Some(match (id, parameters) {
            // libdeflate's level 1 finds no 3-byte matches, which doubles the output for slowly increasing
            // values.
            (DEFLATE, &[1]) => Self::Compress(Compressor::Deflate(2)),
            (DEFLATE, &[level @ ..=9]) => Self::Compress(Compressor::Deflate(level)),
            (SHUFFLE, &[size @ (1..)]) => Self::Shuffle(size as usize),
            (FLETCHER32, _) => Self::Fletcher32,
            (ZSTD, []) => Self::Compress(Compressor::Zstd(zstd::DEFAULT_COMPRESSION_LEVEL)),
            (ZSTD, &[level, ..]) => Self::Compress(Compressor::Zstd(level as i32)),
            (LZF, _) => Self::Compress(Compressor::Lzf),
            (LZ4, &[size @ (1..), ..]) => Self::Lz4(size as usize),
            (LZ4, _) => Self::Lz4(DEFAULT_LZ4_BLOCK_BYTES),
            (BITSHUFFLE, _) => Self::Bitshuffle(Bitshuffle::new(parameters)?),
            (BLOSC, _) => Self::Blosc(Blosc::new(parameters)?),
            _ => return None,
        })
    }

    fn get_name(self) -> &'static str {
        match self {
            Self::Shuffle(_) => "shuffle",
            Self::Fletcher32 => "Fletcher-32",
            Self::Compress(compressor) => compressor.get_name(),
            Self::Lz4(_) => "LZ4",
            Self::Bitshuffle(_) => "bitshuffle",
            Self::Blosc(_) => "Blosc",
        }
    }

    /// Returns an upper bound on the encoded size of `length` bytes.
    fn compute_max_encoded_size(self, length: usize) -> usize {
        /// Covers a block's length field, and a compressor's header.
        const BLOCK_OVERHEAD_BYTES: usize = 32;
        match self {
            Self::Shuffle(_) => length,
            Self::Fletcher32 => length + 4,
            Self::Lz4(block_size) | Self::Bitshuffle(Bitshuffle { block_size, .. }) => {
                compute_max_compressed_size(length) + length / block_size * BLOCK_OVERHEAD_BYTES
            }
            Self::Compress(_) | Self::Blosc(_) => compute_max_compressed_size(length),
        }
    }

    /// Encodes `bytes` in place. Returns false, with `bytes` unchanged, if the filter cannot encode them: LZF must
    /// reduce their size, bitshuffle needs whole elements, and Blosc less than 2 GiB.
    pub fn encode(self, bytes: &mut Vec<u8>) -> Result<bool> {
        let capacity = self.compute_max_encoded_size(bytes.len());
        let encoded = match self {
            Self::Shuffle(size) => Some(shuffle_bytes::<false>(std::mem::take(bytes), size)?),
            Self::Fletcher32 => {
                return Ok(bytes.try_extend(&compute_fletcher32(bytes).to_le_bytes()).map(|()| true)?);
            }
            // If a later write skipped the filter and gave the same size, libhdf5 would keep the old filter mask.
            Self::Compress(Compressor::Lzf) => {
                run_coder(bytes.len().saturating_sub(1), |output| Compressor::Lzf.compress(bytes, output))?
            }
            Self::Compress(compressor) => Some(
                run_coder(capacity, |output| compressor.compress(bytes, output))?
                    .ok_or(ErrorKind::OutOfMemory)?,
            ),
            Self::Lz4(block_size) => {
                run_coder(capacity, |output| framed::encode_lz4(bytes, output, block_size))?
            }
            Self::Bitshuffle(bitshuffle) => run_coder(capacity, |output| bitshuffle.encode(bytes, output))?,
            Self::Blosc(blosc) => run_coder(capacity, |output| blosc.encode(bytes, output))?,
        };
        Ok(encoded.map(|encoded| *bytes = encoded).is_some())
    }

    /// Decodes `bytes`. Decompression fails if the output would exceed `max_size` bytes.
    pub fn decode(self, mut bytes: Vec<u8>, max_size: usize) -> Result<Vec<u8>> {
        let decoded = match self {
            Self::Shuffle(size) => return shuffle_bytes::<true>(bytes, size),
            Self::Fletcher32 => {
                let is_valid = bytes.split_last_chunk().is_some_and(|(data, stored_checksum)| {
                    let [a, b, c, d] = compute_fletcher32(data).to_le_bytes();
                    // HDF5 before 1.6.3 stored the checksum in the second byte order.
                    [[a, b, c, d], [b, a, d, c]].contains(stored_checksum)
                });
                is_valid.ok_or_else(|| {
                    Error::unreadable("Fletcher-32 checksum mismatch: chunk data is corrupt")
                })?;
                bytes.truncate(bytes.len() - 4);
                return Ok(bytes);
            }
            Self::Compress(compressor) => run_coder(max_size, |output| compressor.decompress(&bytes, output)),
            Self::Lz4(_) => run_coder(max_size, |output| framed::decode_lz4(&bytes, output)),
            Self::Bitshuffle(bitshuffle) => run_coder(max_size, |output| bitshuffle.decode(&bytes, output)),
            Self::Blosc(_) => run_coder(max_size, |output| blosc::decode_blosc(&bytes, output)),
        };
        decoded?.ok_or_else(|| {
            Error::unreadable(format_args!(
                "{} decompression failed: chunk data is corrupt or expands to more than {max_size} bytes",
                self.get_name()
            ))
        })
    }

    /// Returns an upper bound on the decoded size of `bytes`, for a caller that does not know the chunk size.
    pub fn compute_max_decoded_size(self, bytes: &[u8]) -> usize {
        /// 3 bytes of LZF decode to at most 264 bytes.
        const MAX_LZF_RATIO: usize = 88;
        /// 4 bytes of Zstandard decode to at most 128 KiB. The other compressors reach less.
        const MAX_RATIO: usize = 32768;
        let declared_size = match self {
            Self::Compress(Compressor::Lzf) => Some(bytes.len() * MAX_LZF_RATIO),
            Self::Bitshuffle(Bitshuffle { compressor: None, .. }) => Some(bytes.len()),
            Self::Lz4(_) | Self::Bitshuffle(_) => framed::read_header(&mut { bytes }).map(|[size, _]| size),
            Self::Blosc(_) => blosc::read_decoded_size(bytes),
            Self::Compress(Compressor::Zstd(_)) => {
                zstd::zstd_safe::get_frame_content_size(bytes).ok().flatten().map(|size| size as usize)
            }
            _ => None,
        };
        declared_size.unwrap_or(u32::MAX as usize).min(bytes.len() * MAX_RATIO)
    }
}

/// A dataset's filters in encoding order, each with a flag that is true if the filter is optional.
#[derive(Clone, Debug, PartialEq)]
pub struct FilterPipeline(pub Vec<(FilterStage, bool)>);

impl FilterPipeline {
    pub fn encode(&self, bytes: Vec<u8>) -> Result<StoredChunk> {
        let mut chunk = StoredChunk { filter_mask: 0, bytes };
        for (index, &(stage, is_optional)) in self.0.iter().enumerate() {
            if !stage.encode(&mut chunk.bytes)? {
                is_optional.ok_or_else(|| {
                    Error::unreadable(format_args!(
                        "the {} filter is mandatory, but cannot encode a chunk",
                        stage.get_name()
                    ))
                })?;
                chunk.filter_mask |= 1 << index;
            }
        }
        chunk.bytes.shrink_to_fit();
        Ok(chunk)
    }

    /// Decodes `chunk`. Fails unless the result has exactly `expected_size` bytes.
    pub fn decode(&self, chunk: StoredChunk, expected_size: usize) -> Result<Vec<u8>> {
        let bytes = self.decode_with_limit(chunk, expected_size)?;
        if bytes.len() == expected_size {
            Ok(bytes)
        } else {
            Err(build_chunk_size_error(bytes.len(), expected_size))
        }
    }

    /// Decodes `chunk`. The output of each decompression stage is limited to the size that the preceding
    /// stages can produce when they encode `max_size` bytes.
    pub fn decode_with_limit(&self, chunk: StoredChunk, max_size: usize) -> Result<Vec<u8>> {
        let skipped_filters = chunk.filter_mask;
        let mut bytes = chunk.bytes;
        let list_applied_stages =
            |end: usize| (0..end).filter(move |index| skipped_filters >> index & 1 == 0);
        for index in list_applied_stages(self.0.len()).rev() {
            let stage_limit = list_applied_stages(index)
                .fold(max_size, |limit, earlier| self.0[earlier].0.compute_max_encoded_size(limit));
            bytes = self.0[index].0.decode(bytes, stage_limit)?;
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;

    fn create_stage(id: i32, parameters: &[u32]) -> FilterStage {
        FilterStage::new(id, parameters).unwrap()
    }

    fn generate_stages() -> impl Strategy<Value = Vec<FilterStage>> {
        let stage = prop_oneof![
            (0..10u32).prop_map(|level| create_stage(DEFLATE, &[level])),
            (1..12usize).prop_map(FilterStage::Shuffle),
            prop::sample::select(vec![FLETCHER32, ZSTD, LZF]).prop_map(|id| create_stage(id, &[])),
            (0..999u32).prop_map(|block_size| create_stage(LZ4, &[block_size])),
            (1..9u32, 0..5u32, prop::sample::select(vec![0, 2, 3]))
                .prop_map(|(size, block, code)| create_stage(BITSHUFFLE, &[0, 4, size, 8 * block, code])),
            (1..9u32, 0..10u32, 0..3u32, prop::sample::select(vec![0, 1, 2, 4, 5])).prop_map(
                |(size, level, mode, code)| create_stage(BLOSC, &[2, 2, size, 0, level, mode, code])
            ),
        ];
        prop::collection::vec(stage, 0..4)
    }

    proptest! {
        #![proptest_config(create_seeded_config(512))]
        #[test]
        fn any_pipeline_round_trips(stages in generate_stages(), bytes in prop::collection::vec(any::<u8>(), 1..3000), byte_mask: u8) {
            let bytes = Vec::from_iter(bytes.iter().map(|byte| byte & byte_mask));
            let pipeline = FilterPipeline(stages.into_iter().map(|stage| (stage, true)).collect());
            let chunk = pipeline.encode(bytes.clone()).unwrap();
            prop_assert!(pipeline.decode(chunk.clone(), bytes.len() - 1).is_err() && pipeline.decode(chunk.clone(), bytes.len() + 1).is_err());
            prop_assert_eq!(pipeline.decode(chunk, bytes.len()).unwrap(), bytes);
        }

        #[test]
        fn checksummed_stream_detects_bit_flip(bytes in prop::collection::vec(any::<u8>(), 1..3000), offset: usize) {
            for stage in [FilterStage::Fletcher32, create_stage(DEFLATE, &[6])] {
                let pipeline = FilterPipeline(vec![(stage, true)]);
                let mut chunk = pipeline.encode(bytes.clone()).unwrap();
                let length = chunk.bytes.len();
                chunk.bytes[offset % length] ^= 1;
                prop_assert!(pipeline.decode(chunk, bytes.len()).ok().is_none_or(|decoded| decoded == bytes));
            }
        }
    }

    #[test]
    fn fletcher_sums_big_endian_words() {
        assert_eq!(
            [&b""[..], b"\x01\x02\x03", &[0xff; 2000]].map(compute_fletcher32),
            [0, 0x0504_0402, 0xffff_ffff]
        );
    }
}
