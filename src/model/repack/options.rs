//! h5repack's options.

use super::requests::StorageRequests;
use crate::model::file_access::FileAccess;
use std::ffi::CString;

/// The properties of the output file. `None` keeps the input file's value, or libhdf5's default.
#[derive(Debug, Default, PartialEq)]
pub struct FileOptions {
    pub uses_latest_format: bool,
    pub low_version_bound: Option<i32>,
    pub high_version_bound: Option<i32>,
    /// `[max_compact, min_dense]` for `H5Pset_link_phase_change`.
    pub link_phase_change: Option<[u32; 2]>,
    /// The minimum size of a shared dataspace, datatype, fill value, filter pipeline and attribute message.
    /// 0 disables sharing.
    pub min_shared_message_sizes: [u32; 5],
    pub user_block_path: Option<CString>,
    pub user_block_size: Option<u64>,
    pub metadata_block_size: Option<u64>,
    pub alignment: Option<u64>,
    pub alignment_threshold: Option<u64>,
    pub file_space_strategy: Option<u32>,
    pub persists_free_space: Option<bool>,
    pub free_space_threshold: Option<u64>,
    pub file_space_page_size: Option<u64>,
}

impl FileOptions {
    /// Returns the low and high library version bounds (`H5F_libver_t`). `default` is the default low bound
    /// of the HDF5 release, and `latest` is its latest version.
    pub fn get_version_bounds(&self, default: i32, latest: i32) -> [i32; 2] {
        let needs_new_format = self.link_phase_change.is_some() || self.min_shared_message_sizes != [0; 5];
        match self.high_version_bound {
            high if self.uses_latest_format => [high.unwrap_or(latest); 2],
            None if needs_new_format && self.low_version_bound.is_none() => [latest; 2],
            high => [
                self.low_version_bound.unwrap_or(default).max(needs_new_format.into()),
                high.unwrap_or(latest),
            ],
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct RepackOptions {
    pub input: FileAccess,
    pub output: FileAccess,
    pub file: FileOptions,
    pub requests: StorageRequests,
    /// `requests` do not apply to datasets that are smaller than this.
    pub min_dataset_bytes: u64,
    pub page_buffer_size: Option<usize>,
    pub verbosity_level: u8,
    pub error_stack_level: i32,
    pub sorts_by_name: bool,
    pub sorts_descending: bool,
    pub uses_native_types: bool,
    pub merges_external_links: bool,
    pub prunes_external_links: bool,
    pub verifies_output: bool,
}
