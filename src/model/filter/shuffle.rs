//! Transposes the bytes or the bits of elements, so that similar values compress better.

use crate::model::Result;
use crate::model::fallible::allocate_zeroed;
use multiversion::multiversion;

const SPLIT_BYTES: usize = 512;

/// Doing this k times gives the byte planes of elements of 2^k bytes.
#[inline(always)]
fn split_even_and_odd_bytes(block: &[u8; SPLIT_BYTES]) -> [u8; SPLIT_BYTES] {
    let mut output = [0; SPLIT_BYTES];
    let (even_bytes, odd_bytes) = output.split_at_mut(SPLIT_BYTES / 2);
    for ((&pair, even_byte), odd_byte) in block.as_chunks().0.iter().zip(even_bytes).zip(odd_bytes) {
        let pair = u16::from_le_bytes(pair);
        (*even_byte, *odd_byte) = (pair as u8, (pair >> 8) as u8);
    }
    output
}

/// With a constant element size `N` that is a power of two, the compiler vectorizes these loops.
#[inline(always)]
fn shuffle_fixed_size<const INVERSE: bool, const N: usize>(input: &[u8], output: &mut [u8]) {
    let element_count = input.len() / N;
    if INVERSE {
        let planes: [&[u8]; N] =
            std::array::from_fn(|byte_index| &input[byte_index * element_count..][..element_count]);
        for (index, element) in output.as_chunks_mut::<N>().0[..element_count].iter_mut().enumerate() {
            *element = std::array::from_fn(|byte_index| planes[byte_index][index]);
        }
    } else {
        let (blocks, remainder) = input.as_chunks::<SPLIT_BYTES>();
        for (block_index, &(mut block)) in blocks.iter().enumerate() {
            (0..N.ilog2()).for_each(|_| block = split_even_and_odd_bytes(&block));
            for (byte_index, part) in block.chunks_exact(SPLIT_BYTES / N).enumerate() {
                output[byte_index * element_count + block_index * part.len()..][..part.len()]
                    .copy_from_slice(part);
            }
        }
        let first_index = blocks.len() * SPLIT_BYTES / N;
        for (offset, &byte) in remainder.iter().enumerate() {
            output[offset % N * element_count + first_index + offset / N] = byte;
        }
    }
}

/// Transposes `input`, which has at least one element and no partial one, into byte planes: byte 0 of every element,
/// then byte 1, and so on. If `INVERSE` is true, restores the original order.
#[multiversion(targets("x86_64+avx2"))]
fn transpose_bytes<const INVERSE: bool>(input: &[u8], output: &mut [u8], element_size: usize) {
    const BLOCK_LENGTH: usize = 256;
    let element_count = input.len() / element_size;
    match element_size {
        1 => output.copy_from_slice(input),
        2 => shuffle_fixed_size::<INVERSE, 2>(input, output),
        4 => shuffle_fixed_size::<INVERSE, 4>(input, output),
        8 => shuffle_fixed_size::<INVERSE, 8>(input, output),
        _ => {
            for block_start in (0..element_count).step_by(BLOCK_LENGTH) {
                for byte_index in 0..element_size {
                    let plane_start = byte_index * element_count;
                    let plane = plane_start + block_start
                        ..plane_start + element_count.min(block_start + BLOCK_LENGTH);
                    let strided_range = block_start * element_size + byte_index..;
                    if INVERSE {
                        let targets = output[strided_range].iter_mut().step_by(element_size);
                        targets.zip(&input[plane]).for_each(|(target, source)| *target = *source);
                    } else {
                        let sources = input[strided_range].iter().step_by(element_size);
                        output[plane].iter_mut().zip(sources).for_each(|(target, source)| *target = *source);
                    }
                }
            }
        }
    }
}

/// Applies or reverses HDF5's shuffle filter. The bytes after the last whole element stay in place.
pub fn shuffle_bytes<const INVERSE: bool>(bytes: Vec<u8>, element_size: usize) -> Result<Vec<u8>> {
    let length = bytes.len() / element_size * element_size;
    if element_size == 1 || length <= element_size {
        return Ok(bytes);
    }
    let mut output = allocate_zeroed(bytes.len())?;
    transpose_bytes::<INVERSE>(&bytes[..length], &mut output[..length], element_size);
    output[length..].copy_from_slice(&bytes[length..]);
    Ok(output)
}

/// Transposes each eight bytes as a matrix of 8×8 bits, by swapping ever larger squares across its diagonal.
#[multiversion(targets("x86_64+avx2"))]
fn transpose_bit_matrices(bytes: &mut [u8]) {
    for matrix in bytes.as_chunks_mut::<8>().0 {
        let mut bits = u64::from_le_bytes(*matrix);
        for (distance, mask) in [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0xf0f0_f0f0)] {
            let difference = (bits ^ bits >> distance) & mask;
            bits ^= difference | difference << distance;
        }
        *matrix = bits.to_le_bytes();
    }
}

/// Transposes `input`, whose element count is a multiple of 8, into bit planes: bit 0 of every element, then bit 1,
/// and so on. `scratch` and `output` have the length of `input`.
pub fn shuffle_bits(input: &[u8], scratch: &mut [u8], output: &mut [u8], element_size: usize) {
    let element_count = input.len() / element_size;
    transpose_bytes::<false>(input, scratch, element_size);
    transpose_bit_matrices(scratch);
    for (plane, target) in scratch.chunks(element_count).zip(output.chunks_mut(element_count)) {
        transpose_bytes::<false>(plane, target, 8);
    }
}

/// Reverses [`shuffle_bits`].
pub fn unshuffle_bits(input: &[u8], scratch: &mut [u8], output: &mut [u8], element_size: usize) {
    let element_count = input.len() / element_size;
    for (plane, target) in input.chunks(element_count).zip(scratch.chunks_mut(element_count)) {
        transpose_bytes::<true>(plane, target, 8);
    }
    transpose_bit_matrices(scratch);
    transpose_bytes::<true>(scratch, output, element_size);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(create_seeded_config(256))]
        #[test]
        fn shuffle_groups_bytes_into_planes(size in 1..12usize, bytes in prop::collection::vec(any::<u8>(), 0..3000)) {
            let shuffled_length = bytes.len() / size * size;
            let planes = (0..size).flat_map(|byte| bytes[..shuffled_length].iter().skip(byte).step_by(size));
            prop_assert!(shuffle_bytes::<false>(bytes.clone(), size).unwrap().iter().eq(planes.chain(&bytes[shuffled_length..])));
        }

        #[test]
        fn bit_shuffle_groups_bits_into_planes(size in 1..12usize, bytes in prop::collection::vec(any::<u8>(), 96..1000)) {
            let count = bytes.len() / size / 8 * 8;
            let input = &bytes[..count * size];
            let [mut scratch, mut output] = [input.to_vec(), input.to_vec()];
            shuffle_bits(input, &mut scratch, &mut output, size);
            let get_bit = |bytes: &[u8], index: usize| bytes[index / 8] >> (index % 8) & 1;
            for index in 0..8 * input.len() {
                prop_assert_eq!(get_bit(&output, index), get_bit(input, index % count * 8 * size + index / count));
            }
        }
    }
}
