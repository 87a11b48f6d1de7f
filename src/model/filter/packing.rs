//! Size validation for stored chunks that libhdf5 decodes. libhdf5 reads out of bounds if a chunk is too
//! short.

use super::codec::{FilterPipeline, FilterStage, StoredChunk, build_chunk_size_error};
use crate::model::Result;
use crate::model::dataset::storage::{Filter, NBIT, SCALE_OFFSET};

/// Consumes one datatype description from the N-bit filter's `parameters`. Returns the packed size of an
/// element in bits, and its unpacked size in bytes.
fn parse_nbit_type(parameters: &mut dyn Iterator<Item = u64>) -> Option<[u64; 2]> {
    let [class, size] = [parameters.next()?, parameters.next()?];
    let bits = match class {
        // Atomic type: byte order, precision and offset.
        1 => [parameters.next()?, parameters.next()?, parameters.next()?][1],
        // Array type: the base type.
        2 => {
            let [bits, base_size] = parse_nbit_type(parameters)?;
            bits.checked_mul(size.checked_div(base_size)?)?
        }
        // Compound type: the member count, then the offset and the type of each member.
        3 => (0..parameters.next()?).try_fold(0u64, |sum, _| {
            parameters.next()?;
            sum.checked_add(parse_nbit_type(parameters)?[0])
        })?,
        // Any other type is stored unpacked.
        4 => 8 * size,
        _ => return None,
    };
    Some([bits, size])
}

impl Filter {
    /// Returns whether the filter packs elements into fewer bits. Such filters do not validate their input
    /// length.
    pub fn is_bit_packing(&self) -> bool {
        matches!(self.id, NBIT | SCALE_OFFSET)
    }

    /// Returns the number of bytes that this bit-packing filter reads from `stream`, or `None` if the
    /// filter's parameters do not determine it.
    fn compute_packed_size(&self, stream: &[u8]) -> Option<u64> {
        /// The scale-offset header contains the number of bits per element, followed by the minimum value.
        const HEADER_BYTES: u64 = 21;
        let get_parameter = |index: usize| self.parameters.get(index).copied().map(u64::from);
        let (header_bytes, element_bits) = match self.id {
            NBIT if get_parameter(1)? != 0 => (0, 8 * get_parameter(4)?),
            NBIT => (0, parse_nbit_type(&mut self.parameters.iter().skip(3).map(|&value| value.into()))?[0]),
            // Scale-offset stores integers unchanged if the requested bit count is their full width.
            _ if get_parameter(0)? != 0 && get_parameter(1)? == 8 * get_parameter(4)? => {
                (0, get_parameter(1)?)
            }
            _ => (HEADER_BYTES, stream.first_chunk().map_or(0, |bits| u32::from_le_bytes(*bits).into())),
        };
        Some(header_bytes + get_parameter(2)?.checked_mul(element_bits)?.div_ceil(8))
    }
}

/// Fails if `chunk` cannot decode to `expected_size` bytes. Succeeds without checking if that would require
/// decoding a filter that this library does not implement.
pub fn validate_chunk_size(filters: &[Filter], chunk: StoredChunk, expected_size: usize) -> Result<()> {
    let applied_filters = filters.iter().enumerate().filter(|(index, _)| chunk.filter_mask >> index & 1 == 0);
    let mut applied_filters = applied_filters.map(|(_, filter)| filter).peekable();
    let packing_filter = applied_filters.next_if(|filter| filter.is_bit_packing());
    let stages =
        applied_filters.map(|filter| Some((FilterStage::new(filter.id, &filter.parameters)?, false)));
    let Some(outer_pipeline) = stages.collect::<Option<_>>().map(FilterPipeline) else { return Ok(()) };
    let chunk = StoredChunk { filter_mask: 0, ..chunk };
    let Some(packing_filter) = packing_filter else {
        return outer_pipeline.decode(chunk, expected_size).map(drop);
    };
    // Packing adds at most a header.
    let stream = outer_pipeline.decode_with_limit(chunk, expected_size + 1024)?;
    match packing_filter.compute_packed_size(&stream) {
        Some(required_size) if required_size > stream.len() as u64 => {
            Err(build_chunk_size_error(stream.len(), required_size as usize))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejects_truncated_packed_chunk() {
        // Ten compound elements: a 17-bit integer, an array of three 5-bit integers, and a 2-byte string.
        let compound_type = [3, 9, 3, 0, 1, 4, 0, 17, 0, 4, 2, 3, 1, 1, 0, 5, 0, 7, 4, 2];
        let nbit = Filter::new(NBIT, true, &[&[23, 0, 10], &compound_type[..]].concat());
        let scale_offset = Filter::new(SCALE_OFFSET, true, &[2, 0, 10, 0, 4]);
        for (filter, length) in [(nbit, 60), (scale_offset, 21 + 9)] {
            let is_valid = |skipped_filters, length: usize| {
                let bytes = [vec![7], vec![0; length - 1]].concat();
                validate_chunk_size(
                    std::slice::from_ref(&filter),
                    StoredChunk { filter_mask: skipped_filters, bytes },
                    90,
                )
                .is_ok()
            };
            let cases = [(0, length), (0, length - 1), (1, 90), (1, 89)];
            assert_eq!(cases.map(|(mask, length)| is_valid(mask, length)), [true, false, true, false]);
        }
    }
}
