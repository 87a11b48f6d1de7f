//! What takes the space in a file: the reports of `--largest` and `--du`.

use super::objects::{DatasetMetadata, ObjectKind, ObjectMetadata};
use super::statistics::SpaceSummary;
use crate::model::json::Name;
use crate::model::text::{Escaped, format_size};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct DatasetUsage {
    path: Name,
    stored_bytes: u64,
    logical_bytes: u64,
    shape: Vec<u64>,
    chunk_shape: Option<Vec<u64>>,
    filters: Vec<FilterName>,
}

#[derive(Serialize)]
struct FilterName {
    id: i32,
    name: Name,
}

impl FilterName {
    /// A plugin's name often continues with a description or a URL.
    fn format_short_name(&self) -> String {
        let name =
            self.name.0.trim_prefix(b"HDF5 ").split(|byte| b" ;:,".contains(byte)).next().unwrap_or_default();
        if name.is_empty() { self.id.to_string() } else { Escaped(name).to_string() }
    }
}

/// The datasets with the most stored bytes. Among equal ones, the first in traversal order wins.
pub struct LargestDatasets {
    max_count: usize,
    added_count: u64,
    datasets: BTreeMap<(Reverse<u64>, u64), DatasetUsage>,
}

impl LargestDatasets {
    pub fn new(max_count: usize) -> Self {
        Self { max_count, added_count: 0, datasets: BTreeMap::new() }
    }

    pub fn add_dataset(&mut self, path: &[u8], dataset: DatasetMetadata) {
        let stored_bytes = dataset.get_stored_bytes();
        self.added_count += 1;
        let usage = DatasetUsage {
            path: Name(path.to_vec()),
            stored_bytes,
            logical_bytes: dataset.logical_bytes,
            shape: dataset.dims,
            chunk_shape: dataset.chunk_dims,
            filters: Vec::from_iter(
                dataset.filters.into_iter().map(|(id, name)| FilterName { id, name: Name(name) }),
            ),
        };
        self.datasets.insert((Reverse(stored_bytes), self.added_count), usage);
        if self.datasets.len() > self.max_count {
            self.datasets.pop_last();
        }
    }

    pub fn into_sorted(self) -> Vec<DatasetUsage> {
        self.datasets.into_values().collect()
    }
}

#[derive(Serialize)]
pub struct GroupUsage {
    path: Name,
    data_bytes: u64,
    metadata_bytes: u64,
}

impl GroupUsage {
    fn get_total(&self) -> u64 {
        self.data_bytes.saturating_add(self.metadata_bytes)
    }
}

/// The size of each group down to a depth, with all that is below it.
pub struct GroupSizes {
    max_depth: usize,
    groups: Vec<GroupUsage>,
    /// The indexes in `groups` of the ancestors of the last object, from the root.
    ancestors: Vec<usize>,
}

impl GroupSizes {
    pub fn new(max_depth: usize) -> Self {
        Self { max_depth, groups: Vec::new(), ancestors: Vec::new() }
    }

    /// Objects must be added in depth-first order, each at its first path.
    pub fn add_object(&mut self, path: &[u8], object: &ObjectMetadata) {
        let depth = path.trim_suffix(b"/").iter().filter(|&&byte| byte == b'/').count();
        self.ancestors.truncate(depth);
        let data_bytes = match &object.kind {
            ObjectKind::Group { .. } if depth <= self.max_depth => {
                self.ancestors.push(self.groups.len());
                self.groups.push(GroupUsage { path: Name(path.to_vec()), data_bytes: 0, metadata_bytes: 0 });
                0
            }
            ObjectKind::Dataset(dataset) => dataset.get_stored_bytes(),
            _ => 0,
        };
        for &index in &self.ancestors {
            let group = &mut self.groups[index];
            group.data_bytes = group.data_bytes.saturating_add(data_bytes);
            group.metadata_bytes = group.metadata_bytes.saturating_add(object.count_metadata_bytes());
        }
    }

    pub fn into_sorted(mut self) -> Vec<GroupUsage> {
        self.groups.sort_by_key(|group| Reverse(group.get_total()));
        self.groups
    }
}

fn format_shape(dims: &[u64]) -> String {
    if dims.is_empty() { "-".into() } else { Vec::from_iter(dims.iter().map(u64::to_string)).join("x") }
}

/// Aligns the first three columns of `rows` to the right, and the others to the left.
fn format_table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = Vec::from_iter([heading.map(String::from)].into_iter().chain(rows));
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let format_cell = |(column, (cell, width)): (usize, (&String, usize))| match column {
        _ if column == N - 1 => format!("{cell}\n"),
        ..3 => format!("{cell:>width$}  "),
        _ => format!("{cell:width$}  "),
    };
    rows.iter().flat_map(|row| row.iter().zip(widths).enumerate().map(format_cell)).collect()
}

pub fn format_largest_datasets(datasets: &[DatasetUsage]) -> String {
    let rows = datasets.iter().map(|dataset| {
        let ratio = dataset.logical_bytes as f64 / dataset.stored_bytes as f64;
        let filters = Vec::from_iter(dataset.filters.iter().map(FilterName::format_short_name)).join(",");
        [
            format_size(dataset.stored_bytes),
            format_size(dataset.logical_bytes),
            if ratio.is_finite() { format!("{ratio:.2}") } else { "-".into() },
            format_shape(&dataset.shape),
            format_shape(dataset.chunk_shape.as_deref().unwrap_or_default()),
            if filters.is_empty() { "-".into() } else { filters },
            Escaped(&dataset.path.0).to_string(),
        ]
    });
    format_table(["Stored", "Logical", "Ratio", "Shape", "Chunks", "Filters", "Dataset"], rows)
}

/// `file_metadata_bytes` is the size of the metadata that belongs to no object.
pub fn format_group_sizes(groups: &[GroupUsage], file_metadata_bytes: u64, space: &SpaceSummary) -> String {
    let group_rows = groups.iter().map(|group| {
        let [total, data, metadata] =
            [group.get_total(), group.data_bytes, group.metadata_bytes].map(format_size);
        [total, data, metadata, Escaped(&group.path.0).to_string()]
    });
    let unaccounted_bytes = space.unaccounted_bytes.max(0) as u64;
    let file_rows = [
        (file_metadata_bytes, "superblock, user block and shared messages"),
        (space.free_bytes, "free space, which h5repack reclaims"),
        (unaccounted_bytes, "unaccounted: variable-length data, and unused space that h5repack reclaims"),
        (space.file_bytes, "file size"),
    ]
    .map(|(bytes, label)| [format_size(bytes), String::new(), String::new(), label.into()]);
    format_table(["Total", "Data", "Metadata", "Group"], group_rows.chain(file_rows))
}
