//! Collects the filters and storage layouts of `-f` and `-l`, and computes a dataset's storage properties from them.

use super::filter_syntax::{FILTER_NONE, parse_filter, parse_number};
use crate::model::dataset::storage::{
    Filter, NBIT, SCALE_OFFSET, SCALE_TYPE_INTEGER, SZIP, StorageLayout, StorageProperties, validate_pipeline,
};
use crate::model::dataspace::tiles;
use crate::model::datatype::descriptor::{TypeClass, TypeDescriptor};
use crate::model::filter::codec::{FLETCHER32, SHUFFLE};

/// The filters and storage layout requested for one dataset, or for all datasets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StorageRequest {
    /// If not empty, replaces the dataset's filter pipeline.
    pub filters: Vec<Filter>,
    pub layout: Option<StorageLayout>,
}

#[derive(Debug, Default, PartialEq)]
pub struct StorageRequests {
    /// Applies to all datasets.
    pub global: StorageRequest,
    /// One entry for each option that names objects: its unparsed list of names, and its request.
    pub per_object: Vec<(Vec<u8>, StorageRequest)>,
}

fn parse_layout(text: &str) -> Result<StorageLayout, String> {
    match text {
        "COMPA" | "COMPACT" => Ok(StorageLayout::Compact),
        "CONTI" | "CONTIGUOUS" | "CHUNK=NONE" => Ok(StorageLayout::Contiguous),
        _ => {
            let dims_text =
                text.strip_prefix("CHUNK=").ok_or("expected one of CHUNK=<n>x<n>..., COMPA or CONTI")?;
            let chunk_dims: Vec<u64> = dims_text.split('X').map(parse_number).collect::<Result<_, _>>()?;
            (chunk_dims.len() <= 32 && !chunk_dims.contains(&0))
                .ok_or("expected at most 32 chunk dimensions, each greater than 0")?;
            Ok(StorageLayout::Chunked(chunk_dims))
        }
    }
}

/// Returns chunk dimensions of at most `max_length` elements that span whole trailing dimensions. The padding in
/// the last chunk takes space in the file, so it is kept within 1/128 of the divided dimension.
fn choose_chunk_dims(dims: &[u64], max_length: u64) -> Vec<u64> {
    let choose_length = |(&dim, max_length): (&u64, u64)| {
        let mut lengths =
            (dim.div_ceil(max_length).max(1)..).map(|chunk_count| dim.div_ceil(chunk_count).max(1));
        lengths
            .find(|&length| dim.next_multiple_of(length) - dim <= dim / 128)
            .expect("length 1 has no padding")
    };
    dims.iter().zip(tiles::choose_slab_shape(dims, max_length)).map(choose_length).collect()
}

/// The properties of a dataset that are needed to apply a [`StorageRequest`].
#[derive(Clone, Copy)]
pub struct DatasetShape<'a> {
    pub dims: &'a [u64],
    pub descriptor: &'a TypeDescriptor,
    /// The maximum size of a chunk whose dimensions are chosen automatically.
    pub max_chunk_bytes: u64,
}

impl StorageRequest {
    pub fn is_empty(&self) -> bool {
        self.filters.is_empty() && self.layout.is_none()
    }

    pub fn adds_filters(&self) -> bool {
        self.filters.iter().any(|filter| filter.id != FILTER_NONE)
    }

    /// Returns whether the request is `-f NONE`.
    pub fn removes_filters(&self) -> bool {
        !self.filters.is_empty() && !self.adds_filters()
    }

    pub fn adds_compression(&self) -> bool {
        self.filters.iter().any(|filter| !matches!(filter.id, FILTER_NONE | SHUFFLE | FLETCHER32))
    }

    /// Returns the requested filters, with one that needs values moved to the front.
    fn build_pipeline(&self) -> Vec<Filter> {
        let mut filters: Vec<_> =
            self.filters.iter().filter(|filter| filter.id != FILTER_NONE).cloned().collect();
        filters.sort_by_key(|filter| !filter.needs_values());
        filters
    }

    /// Merges `other`, the request of a later option, into this request.
    pub fn merge_request(&mut self, other: &Self) -> Result<(), String> {
        let layouts = self.layout.as_ref().zip(other.layout.as_ref());
        layouts
            .is_none_or(|(layout, other_layout)| layout == other_layout)
            .ok_or("another -l option specifies a different storage layout")?;
        self.layout = self.layout.take().or_else(|| other.layout.clone());
        self.filters.extend_from_slice(&other.filters);
        validate_pipeline(&self.build_pipeline(), None)?;
        let is_unchunked = matches!(self.layout, Some(StorageLayout::Compact | StorageLayout::Contiguous));
        Ok((!(is_unchunked && self.adds_filters()))
            .ok_or("filters (-f) require a chunked layout, but -l specifies COMPA or CONTI")?)
    }

    /// Returns this request and then its fallbacks: without the layout, without the filters that accept only some
    /// datatypes if another compressor remains, and with only the layout.
    pub fn list_with_fallbacks(&self) -> Vec<Self> {
        let mut for_any_datatype = self.clone();
        for_any_datatype.filters.retain(|filter| !matches!(filter.id, SZIP | NBIT | SCALE_OFFSET));
        let mut requests = vec![self.clone(), Self { layout: None, ..self.clone() }];
        if for_any_datatype.adds_compression() && for_any_datatype != *self {
            requests.extend([for_any_datatype.clone(), Self { layout: None, ..for_any_datatype }]);
        }
        requests.push(Self { filters: Vec::new(), ..self.clone() });
        requests.retain(|request| !request.is_empty() || self.is_empty());
        requests.dedup();
        requests
    }

    /// Returns the storage properties of a dataset's copy, or the reason why this request is invalid for it.
    /// `defaults` are the properties that the copy would have without any request.
    pub fn compute_storage_properties(
        &self,
        defaults: &StorageProperties,
        DatasetShape { dims, descriptor, max_chunk_bytes }: DatasetShape,
    ) -> Result<StorageProperties, String> {
        let layout = match &self.layout {
            Some(layout) => layout.clone(),
            None if defaults.get_chunk_dims().is_some() || !self.adds_filters() => defaults.layout.clone(),
            None => {
                StorageLayout::Chunked(choose_chunk_dims(dims, max_chunk_bytes / descriptor.size() as u64))
            }
        };
        let StorageLayout::Chunked(chunk_dims) = &layout else {
            return Ok(StorageProperties::from_layout(layout));
        };
        if dims.is_empty() {
            return Err("a dataset with a scalar or null dataspace cannot be chunked".into());
        } else if chunk_dims.len() != dims.len() {
            return Err(format!(
                "chunk rank {} does not match dataset rank {}",
                chunk_dims.len(),
                dims.len()
            ));
        } else if self.filters.is_empty() {
            return Ok(StorageProperties { layout, ..defaults.clone() });
        }
        let filters = self.build_pipeline();
        for filter in &filters {
            match (filter.id, descriptor.class()) {
                (SZIP | NBIT, TypeClass::VariableString | TypeClass::Sequence(_)) => {
                    return Err("SZIP and NBIT do not support variable-length datatypes".into());
                }
                (SCALE_OFFSET, TypeClass::Number(format))
                    if format.is_float() != (filter.parameters.first() == Some(&SCALE_TYPE_INTEGER)) => {}
                (SCALE_OFFSET, _) => {
                    return Err(
                        "SOFF requires an integer datatype with IN, or a floating-point datatype with DS"
                            .into(),
                    );
                }
                _ => {}
            }
        }
        Ok(StorageProperties {
            filters_partial_chunks: defaults.filters_partial_chunks || filters.is_empty(),
            layout,
            filters,
        })
    }
}

impl StorageRequests {
    pub fn iter(&self) -> impl Iterator<Item = &StorageRequest> {
        self.per_object.iter().map(|(_, request)| request).chain([&self.global])
    }

    pub fn is_empty(&self) -> bool {
        self.global.is_empty() && self.per_object.is_empty()
    }

    /// Parses and adds `argument`, which is the value of `-f` if `is_filter`, and otherwise of `-l`.
    pub fn add_option(&mut self, is_filter: bool, argument: &[u8]) -> Result<(), String> {
        // Object names may contain colons, but a filter or layout cannot.
        let colon_index = argument.iter().rposition(|&byte| byte == b':');
        let specification = String::from_utf8_lossy(&argument[colon_index.map_or(0, |index| index + 1)..])
            .trim()
            .to_ascii_uppercase();
        let request = match is_filter {
            true => StorageRequest { filters: vec![parse_filter(&specification)?], layout: None },
            false => StorageRequest { filters: Vec::new(), layout: Some(parse_layout(&specification)?) },
        };
        match colon_index {
            Some(index @ 1..) => self.per_object.push((argument[..index].to_vec(), request)),
            Some(_) => return Err("expected an object name before the colon".into()),
            None => self.global.merge_request(&request)?,
        }
        let uses_option = |request: &StorageRequest| {
            if is_filter { !request.filters.is_empty() } else { request.layout.is_some() }
        };
        let has_conflict = uses_option(&self.global)
            && self.per_object.iter().any(|(_, request)| uses_option(request) && !request.removes_filters());
        Ok((!has_conflict).ok_or(
            "this option cannot be used both with and without object names, except as <objects>:NONE",
        )?)
    }
}
