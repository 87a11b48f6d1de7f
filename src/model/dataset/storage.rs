//! A dataset's storage layout and filter pipeline.

use crate::model::dataspace::tiles::count_elements;
use crate::model::datatype::descriptor::{TypeClass, TypeDescriptor};
use crate::model::filter::codec::{
    BITSHUFFLE, BLOSC, DEFLATE, FLETCHER32, FilterPipeline, FilterStage, LZF, SHUFFLE,
};

pub const SZIP: i32 = 4;
pub const NBIT: i32 = 5;
pub const SCALE_OFFSET: i32 = 6;
/// `H5Z_FILTER_RESERVED`: lower filter IDs are reserved for libhdf5.
pub const FIRST_UNRESERVED_ID: i32 = 256;
const ZFP: i32 = 32013;
const ZFP_REVERSIBLE_MODE: u32 = 5;
/// `H5Z_SO_INT`: the first parameter of the scale-offset filter for integers. For floats it is 0.
pub const SCALE_TYPE_INTEGER: u32 = 2;
/// The filters in The HDF Group's registry that have a lossy mode, such as ZFP, SZ, JPEG and BitRound. 37373 is
/// the ID that BitRound had before it was registered.
const LOSSY_PLUGIN_IDS: [i32; 21] = [
    258, 32005, 32007, 32011, 32012, ZFP, 32014, 32016, 32017, 32018, 32019, 32021, 32022, 32023, 32024,
    32028, 32030, 32031, 32032, 32034, 37373,
];

/// The maximum number of parameters (`cd_values`) that libhdf5 returns for a filter.
pub const MAX_PARAMETER_COUNT: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    pub id: i32,
    pub is_optional: bool,
    pub parameters: Vec<u32>,
    pub name: Vec<u8>,
}

/// Decodes the compression mode in a stored ZFP `header`, and returns the filter parameters that select it.
fn decode_zfp_mode(header: &[u32]) -> Option<Vec<u32>> {
    const MIN_EXPONENT: i32 = -1074;
    const MAX_BITS: u32 = 16658;
    // The mode follows a version word, a magic word, and 52 bits of chunk metadata.
    let words =
        header.get(2..)?.iter().take(4).rev().fold(0u128, |bits, &word| bits << 32 | u128::from(word));
    let read_bits = |offset: u32, width: u32| (words >> (52 + offset)) as u32 & ((1 << width) - 1);
    let build_expert_mode = |min_bits, max_bits, max_precision, min_exponent: i32| {
        vec![4, 0, min_bits, max_bits, max_precision, min_exponent as u32]
    };
    Some(match read_bits(0, 12) {
        rate @ ..2048 => build_expert_mode(rate + 1, rate + 1, 64, MIN_EXPONENT),
        precision @ 2048..2176 => build_expert_mode(1, MAX_BITS, precision - 2047, MIN_EXPONENT),
        2176 => vec![ZFP_REVERSIBLE_MODE, 0],
        accuracy @ 2177..4095 => build_expert_mode(1, MAX_BITS, 64, accuracy as i32 - 2177 + MIN_EXPONENT),
        _ => build_expert_mode(
            read_bits(12, 15) + 1,
            read_bits(27, 15) + 1,
            read_bits(42, 7) + 1,
            read_bits(49, 15) as i32 - 16495,
        ),
    })
}

impl Filter {
    pub fn new(id: i32, is_optional: bool, parameters: &[u32]) -> Self {
        Self { id, is_optional, parameters: parameters.to_vec(), name: Vec::new() }
    }

    /// Returns this stored filter with the user's parameters only, without those that its `set_local`
    /// callback derived from the source datatype and chunk dimensions.
    pub fn strip_local_parameters(&self) -> Self {
        let stored = &self.parameters[..];
        let parameters = match self.id {
            SHUFFLE | NBIT | LZF => Vec::new(),
            SZIP | SCALE_OFFSET => stored[..stored.len().min(2)].to_vec(),
            BITSHUFFLE => stored[stored.len().min(3)..].to_vec(),
            ZFP => decode_zfp_mode(stored).unwrap_or_default(),
            _ => stored.to_vec(),
        };
        Self { parameters, ..self.clone() }
    }

    /// Returns whether decoding is known to reproduce the filter's input exactly. `is_encoded_by_us` is false if
    /// libhdf5 may run a plugin. Returns false for LZF, so that its output is always read back.
    pub fn is_known_lossless(&self, is_encoded_by_us: bool) -> bool {
        matches!(self.id, DEFLATE | SHUFFLE | FLETCHER32) || (is_encoded_by_us && self.id != LZF)
    }

    /// Returns whether the filter is built into neither libhdf5 nor this library.
    pub fn is_plugin(&self) -> bool {
        self.id > SCALE_OFFSET && FilterStage::new(self.id, &self.parameters).is_none()
    }

    /// Returns whether the filter, with the user's parameters, is meant to change values.
    pub fn is_lossy(&self) -> bool {
        match (self.id, &self.parameters[..]) {
            // With 0 bits, scale-offset computes the number of bits that integers need.
            (SCALE_OFFSET, [SCALE_TYPE_INTEGER, 0, ..]) | (ZFP, [ZFP_REVERSIBLE_MODE, ..]) => false,
            (id, _) => id == SCALE_OFFSET || LOSSY_PLUGIN_IDS.contains(&id),
        }
    }

    /// Returns whether the filter interprets its input as values of the dataset's type, and not as bytes.
    pub fn needs_values(&self) -> bool {
        matches!(self.id, NBIT | SCALE_OFFSET) || LOSSY_PLUGIN_IDS.contains(&self.id)
    }

    fn has_same_encoding(&self, other: &Self) -> bool {
        // The first two parameters of these filters are only the version of the program that wrote them.
        let start = if matches!(self.id, BITSHUFFLE | BLOSC) { 2 } else { 0 };
        self.id == other.id
            && self.parameters.iter().skip(start).eq(other.parameters.iter().skip(start))
            && self.parameters.len() <= MAX_PARAMETER_COUNT
    }
}

/// Fails unless every filter of a pipeline gets input that it can restore. These pipelines are allowed:
///
/// - Only the first filter may need values.
/// - SZIP drops the bytes after its last whole pixel, so only shuffling may precede it, and Fletcher-32 if its
///   four bytes are whole pixels. That is assumed if the dataset's `element_size` is not known yet.
pub fn validate_pipeline(filters: &[Filter], element_size: Option<usize>) -> Result<(), String> {
    let keeps_whole_pixels = |filter: &Filter| {
        filter.id == SHUFFLE || (filter.id == FLETCHER32 && matches!(element_size, None | Some(1 | 2 | 4)))
    };
    for (index, filter) in filters.iter().enumerate().skip(1) {
        if filter.needs_values() {
            return Err(format!(
                "filter {} cannot follow filter {}: a pipeline can have only one of NBIT, SOFF and the lossy filters, \
                 as its first filter",
                filter.id,
                filters[index - 1].id
            ));
        } else if filter.id == SZIP
            && let Some(earlier) = filters[..index].iter().find(|earlier| !keeps_whole_pixels(earlier))
        {
            return Err(format!(
                "SZIP cannot follow filter {}, which changes the length; only SHUF can precede it, and FLET for elements of up to 4 bytes",
                earlier.id
            ));
        }
    }
    Ok(())
}

#[derive(Clone, Debug, PartialEq)]
pub enum StorageLayout {
    Compact,
    Contiguous,
    Chunked(Vec<u64>),
    Virtual,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StorageProperties {
    pub layout: StorageLayout,
    pub filters: Vec<Filter>,
    /// Whether filters are also applied to partial edge chunks.
    pub filters_partial_chunks: bool,
}

impl StorageProperties {
    pub fn from_layout(layout: StorageLayout) -> Self {
        Self { layout, filters: Vec::new(), filters_partial_chunks: true }
    }

    pub fn get_chunk_dims(&self) -> Option<&[u64]> {
        if let StorageLayout::Chunked(chunk_dims) = &self.layout { Some(chunk_dims) } else { None }
    }

    pub fn is_virtual(&self) -> bool {
        self.layout == StorageLayout::Virtual
    }

    /// Returns whether a stored chunk decodes identically with `other`, given the same datatype and
    /// dimensions.
    pub fn has_same_encoding(&self, other: &Self) -> bool {
        self.get_chunk_dims().is_some()
            && (self.get_chunk_dims(), self.filters_partial_chunks, self.filters.len())
                == (other.get_chunk_dims(), other.filters_partial_chunks, other.filters.len())
            && self.filters.iter().zip(&other.filters).all(|(left, right)| left.has_same_encoding(right))
    }

    /// Adds the parameters that the reference plugins derive from the dataset: two version numbers, and the size of an
    /// element or a chunk. `descriptor` is the dataset's datatype.
    pub fn set_local_parameters(&mut self, descriptor: &TypeDescriptor) {
        const MAX_BLOSC_ELEMENT_BYTES: usize = 255;
        let chunk_bytes = count_elements(self.get_chunk_dims().unwrap_or_default())
            .saturating_mul(descriptor.size() as u64);
        let chunk_bytes = chunk_bytes.try_into().unwrap_or(u32::MAX);
        // Variable-length data and references have another size in the file.
        let element_size = if descriptor.is_plain() { descriptor.size() } else { 1 };
        let base_size = match descriptor.class() {
            TypeClass::Array(base, _) => base.size(),
            _ => descriptor.size(),
        };
        let blosc_size = if base_size <= MAX_BLOSC_ELEMENT_BYTES { base_size as u32 } else { 1 };
        for Filter { id, parameters, .. } in &mut self.filters {
            match *id {
                LZF => *parameters = vec![4, 0x0105, chunk_bytes],
                BITSHUFFLE => _ = parameters.splice(..0, [0, 4, element_size as u32]),
                BLOSC => _ = parameters.splice(..parameters.len().min(4), [2, 2, blosc_size, chunk_bytes]),
                _ => {}
            }
        }
    }

    /// Builds the filter pipeline. Returns `None` if there are no filters, or if this library lacks any of
    /// them.
    pub fn build_pipeline(&self) -> Option<FilterPipeline> {
        let create_stage =
            |filter: &Filter| Some((FilterStage::new(filter.id, &filter.parameters)?, filter.is_optional));
        let stages: Vec<_> = self.filters.iter().map(create_stage).collect::<Option<_>>()?;
        (!stages.is_empty()).then_some(FilterPipeline(stages))
    }
}
