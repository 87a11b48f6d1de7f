//! The totals of h5stat's report. As in upstream, a sum of sizes wraps around; only a corrupt file causes that.

use super::objects::{DatasetMetadata, FileMetadata, IndexSize, ObjectKind, ObjectMetadata};
use serde::Serialize;
use std::collections::BTreeMap;

/// The number of occurrences of each value.
#[derive(Default, Serialize)]
pub struct Histogram(pub BTreeMap<u64, u64>);

impl Histogram {
    pub fn add_value(&mut self, value: u64) {
        *self.0.entry(value).or_default() += 1;
    }

    pub fn get_count(&self, value: u64) -> u64 {
        self.0.get(&value).copied().unwrap_or(0)
    }

    pub fn get_max(&self) -> u64 {
        self.0.last_key_value().map_or(0, |(&value, _)| value)
    }

    /// Returns the counts by the largest power of ten that does not exceed the value. 0 is its own bin.
    pub fn group_by_decade(&self) -> Self {
        let mut bins = Self::default();
        for (&value, count) in &self.0 {
            *bins.0.entry(value.checked_ilog10().map_or(0, |exponent| 10u64.pow(exponent))).or_default() +=
                count;
        }
        bins
    }
}

/// The totals for one type of object.
#[derive(Default, Serialize)]
pub struct ObjectTotals {
    pub count: u64,
    pub header_bytes: u64,
    pub unused_header_bytes: u64,
    #[serde(flatten)]
    pub index: IndexSize,
}

#[derive(Serialize)]
pub struct DatatypeTotals {
    pub dataset_count: u64,
    pub committed_count: u64,
    pub encoded_bytes: usize,
    pub element_bytes: usize,
}

#[derive(Default, Serialize)]
pub struct Statistics {
    pub groups: ObjectTotals,
    pub datasets: ObjectTotals,
    pub committed_datatypes: ObjectTotals,
    pub symbolic_link_count: u64,
    pub other_count: u64,
    pub max_hard_link_count: u64,
    pub groups_by_member_count: Histogram,
    pub objects_by_attribute_count: Histogram,
    pub attributes: IndexSize,
    pub datasets_by_rank: Histogram,
    pub one_dimensional_datasets_by_size: Histogram,
    /// The keys are `H5D_layout_t` values.
    pub datasets_by_layout: Histogram,
    /// The keys are filter identifiers. 0 stands for no filter.
    pub datasets_by_filter: Histogram,
    /// The distinct datatypes of datasets, in order of first use.
    pub datatypes: Vec<DatatypeTotals>,
    pub data_bytes: u64,
    pub external_data_bytes: u64,
    pub external_file_count: u64,
}

/// The division of a file's size. `unaccounted_bytes` is negative if the parts exceed the file.
#[derive(Serialize)]
pub struct SpaceSummary {
    pub file_bytes: u64,
    pub data_bytes: u64,
    pub metadata_bytes: u64,
    pub free_bytes: u64,
    pub unaccounted_bytes: i128,
}

impl Statistics {
    pub fn add_object(&mut self, object: &ObjectMetadata) {
        self.max_hard_link_count = self.max_hard_link_count.max(object.link_count);
        let totals = match &object.kind {
            &ObjectKind::Group { member_count } => {
                self.groups_by_member_count.add_value(member_count);
                &mut self.groups
            }
            ObjectKind::Dataset(dataset) => {
                self.add_dataset(dataset);
                &mut self.datasets
            }
            ObjectKind::Datatype => &mut self.committed_datatypes,
            ObjectKind::Other => return self.other_count += 1,
        };
        totals.count += 1;
        totals.header_bytes = totals.header_bytes.wrapping_add(object.header_bytes);
        totals.unused_header_bytes = totals.unused_header_bytes.wrapping_add(object.unused_header_bytes);
        totals.index.add(object.own_index);
        self.attributes.add(object.attribute_index);
        self.objects_by_attribute_count.add_value(object.attribute_count);
    }

    fn add_dataset(&mut self, dataset: &DatasetMetadata) {
        self.data_bytes = self.data_bytes.wrapping_add(dataset.get_stored_bytes());
        self.external_data_bytes =
            self.external_data_bytes.wrapping_add(dataset.storage_bytes - dataset.get_stored_bytes());
        self.external_file_count += dataset.external_file_count;
        self.datasets_by_layout.add_value(dataset.layout_index as u64);
        self.datasets_by_rank.add_value(dataset.dims.len() as u64);
        if let [size] = dataset.dims[..] {
            self.one_dimensional_datasets_by_size.add_value(size);
        }
        let filter_ids = dataset.filters.iter().map(|&(id, _)| id as u64);
        filter_ids
            .chain(dataset.filters.is_empty().then_some(0))
            .for_each(|id| self.datasets_by_filter.add_value(id));
    }

    pub fn summarize_space(&self, file: &FileMetadata, file_bytes: u64) -> SpaceSummary {
        let metadata_bytes = [&self.groups, &self.datasets, &self.committed_datatypes]
            .into_iter()
            .flat_map(|totals| [totals.header_bytes, totals.index.get_total()])
            .chain([self.attributes.get_total(), file.count_metadata_bytes()])
            .fold(0, u64::wrapping_add);
        let accounted_bytes = metadata_bytes.wrapping_add(self.data_bytes).wrapping_add(file.free_bytes);
        SpaceSummary {
            file_bytes,
            data_bytes: self.data_bytes,
            metadata_bytes,
            free_bytes: file.free_bytes,
            unaccounted_bytes: i128::from(file_bytes) - i128::from(accounted_bytes),
        }
    }
}
