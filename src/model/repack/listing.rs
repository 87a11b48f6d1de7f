//! Formats the requested filters and storage layouts for `-v`, as upstream does.

use super::filter_syntax::FILTER_NONE;
use super::requests::StorageRequest;
use crate::model::dataset::storage::{Filter, StorageLayout};
use crate::model::filter::codec::{DEFLATE, FLETCHER32, SHUFFLE};

/// Indexed by filter ID.
const FILTER_NAMES: [&str; 7] = ["NONE", "GZIP", "SHUFFLE", "FLETCHER32", "SZIP", "NBIT", "SOFF"];

fn format_chunk_dims(chunk_dims: &[u64]) -> String {
    chunk_dims.iter().map(|size| format!("{size} ")).collect()
}

/// Returns the line for a `filter` that applies to all datasets.
fn format_global_filter(filter: &Filter) -> String {
    match (filter.id, &filter.parameters[..]) {
        (FILTER_NONE, _) => " Uncompress all\n".into(),
        (id @ (SHUFFLE | FLETCHER32), _) => format!(" All with {}\n", FILTER_NAMES[id as usize]),
        (DEFLATE, [level]) => format!(" All with GZIP, parameter {level}\n"),
        (crate::model::dataset::storage::SZIP, [mask, ..]) => {
            format!(" All with SZIP, parameter {}\n", mask & !129)
        }
        (id, _) => format!(" User Defined {id}\n"),
    }
}

/// `global` applies to all datasets. `per_object` has one request for each object name.
pub fn format_requests(global: &StorageRequest, per_object: &[(Vec<u8>, StorageRequest)]) -> Vec<u8> {
    let mut output = Vec::new();
    let format_object_line =
        |name: &[u8], description: String| [b" <", name, b"> ", description.as_bytes(), b"\n"].concat();
    let format_global_layout = |layout_name: &str, suffix: &str| {
        format!("All objects to modify layout are...\n Apply {layout_name} layout to all{suffix}\n")
    };
    let heading = match &global.layout {
        None => "No all objects to modify layout\n".into(),
        Some(StorageLayout::Chunked(chunk_dims)) => {
            format_global_layout("chunked", &format!("with dimension [ {}]", format_chunk_dims(chunk_dims)))
        }
        Some(StorageLayout::Compact) => format_global_layout("compact", ""),
        Some(_) => format_global_layout("contiguous", ""),
    };
    output.extend(heading.bytes());
    for (name, request) in per_object {
        if let Some(StorageLayout::Chunked(chunk_dims)) = &request.layout {
            output.extend(format_object_line(
                name,
                format!("with chunk size {}", format_chunk_dims(chunk_dims)),
            ));
        }
    }
    output.extend(
        if global.filters.is_empty() {
            "No all objects to apply filter\n"
        } else {
            "All objects to apply filter are...\n"
        }
        .bytes(),
    );
    output.extend(global.filters.iter().flat_map(|filter| format_global_filter(filter).into_bytes()));
    for (name, request) in per_object {
        for Filter { id, .. } in &request.filters {
            output.extend(format_object_line(
                name,
                FILTER_NAMES.get(*id as usize).map_or(format!("with UD filter {id}"), |filter_name| {
                    format!("with {filter_name} filter")
                }),
            ));
        }
    }
    output
}
