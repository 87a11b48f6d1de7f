//! A dataset's storage: its layout, its filter pipeline and its chunks.

pub mod allocation;
pub mod chunks;
pub mod fetched;
pub mod mapping;
pub mod storage;
