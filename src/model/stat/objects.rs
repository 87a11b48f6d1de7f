//! What h5stat reads from a file and from each of its objects. All sizes are in bytes.

use serde::{Deserialize, Serialize};

/// The size of an index, such as a B-tree, and of its heap.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct IndexSize {
    pub index_bytes: u64,
    pub heap_bytes: u64,
}

impl IndexSize {
    pub fn add(&mut self, other: Self) {
        self.index_bytes = self.index_bytes.wrapping_add(other.index_bytes);
        self.heap_bytes = self.heap_bytes.wrapping_add(other.heap_bytes);
    }

    pub fn get_total(self) -> u64 {
        self.index_bytes.wrapping_add(self.heap_bytes)
    }
}

#[derive(Deserialize, Serialize)]
pub struct ObjectMetadata {
    pub link_count: u64,
    pub attribute_count: u64,
    /// The size of the object header, without a compact dataset's values.
    pub header_bytes: u64,
    pub unused_header_bytes: u64,
    /// The storage of a group's links, or of a dataset's chunk index and external file names.
    pub own_index: IndexSize,
    pub attribute_index: IndexSize,
    pub kind: ObjectKind,
}

impl ObjectMetadata {
    pub fn count_metadata_bytes(&self) -> u64 {
        self.header_bytes
            .wrapping_add(self.own_index.get_total())
            .wrapping_add(self.attribute_index.get_total())
    }
}

#[derive(Deserialize, Serialize)]
pub enum ObjectKind {
    Group { member_count: u64 },
    Dataset(DatasetMetadata),
    Datatype,
    Other,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct DatasetMetadata {
    /// The allocated size of the values, which may be in external files.
    pub storage_bytes: u64,
    pub logical_bytes: u64,
    pub external_file_count: u64,
    pub dims: Vec<u64>,
    /// An `H5D_layout_t`.
    pub layout_index: usize,
    pub chunk_dims: Option<Vec<u64>>,
    /// The identifier and the name of each filter.
    pub filters: Vec<(i32, Vec<u8>)>,
    pub has_committed_datatype: bool,
}

impl DatasetMetadata {
    /// Returns the size of the values in the dataset's own file.
    pub fn get_stored_bytes(&self) -> u64 {
        if self.external_file_count == 0 { self.storage_bytes } else { 0 }
    }
}

#[derive(Serialize)]
pub struct FileMetadata {
    #[serde(skip)]
    pub file_bytes: u64,
    pub superblock_bytes: u64,
    pub superblock_extension_bytes: u64,
    pub user_block_bytes: u64,
    pub shared_message_header_bytes: u64,
    pub shared_messages: IndexSize,
    pub free_space_manager_bytes: u64,
    #[serde(skip)]
    pub free_bytes: u64,
    pub free_space_strategy: &'static str,
    pub is_free_space_persistent: bool,
    pub free_section_threshold: u64,
    pub page_bytes: u64,
    #[serde(skip)]
    pub free_section_sizes: Vec<u64>,
}

impl FileMetadata {
    /// Returns the size of the metadata that belongs to no object.
    pub fn count_metadata_bytes(&self) -> u64 {
        [
            self.superblock_bytes,
            self.superblock_extension_bytes,
            self.user_block_bytes,
            self.shared_message_header_bytes,
            self.shared_messages.get_total(),
            self.free_space_manager_bytes,
        ]
        .into_iter()
        .fold(0, u64::wrapping_add)
    }
}
