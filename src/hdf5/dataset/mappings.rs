//! Reads the mappings of a virtual dataset, and finds the other files that hold a dataset's values.

use super::storage::CreationProperties;
use crate::hdf5::buffers::read_string;
use crate::hdf5::dataspace::Dataspace;
use crate::hdf5::file::search::{self, Referrer, SearchPath};
use crate::model::dataset::mapping::{StoredMapping, create_rank_error};
use crate::model::{Result, TryGrow};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

impl CreationProperties {
    /// Returns the mappings that select any element. The dataset must be virtual.
    pub fn list_virtual_mappings(&self) -> Result<Vec<StoredMapping>> {
        let id = self.property_list.id();
        let (mut count, mut mappings) = (0, Vec::new());
        // SAFETY: `count` is valid for writes, and each `buffer` is valid for writes of `size` bytes.
        unsafe {
            check!(H5Pget_virtual_count(id, &mut count))?;
            for index in 0..count {
                let virtual_space = Dataspace::new(check!(H5Pget_virtual_vspace(id, index))?);
                let Some(virtual_selection) = virtual_space.get_stored_selection()? else { continue };
                let source_space = Dataspace::new(check!(H5Pget_virtual_srcspace(id, index))?);
                let source_names = [
                    read_string(|buffer, size| check!(H5Pget_virtual_filename(id, index, buffer, size)))?,
                    read_string(|buffer, size| check!(H5Pget_virtual_dsetname(id, index, buffer, size)))?,
                ];
                // libhdf5 empties the selection if the source has a higher rank than the mapping.
                let source_selection =
                    source_space.get_stored_selection()?.ok_or_else(|| create_rank_error(&source_names))?;
                mappings.try_push(StoredMapping { source_names, virtual_selection, source_selection })?;
            }
        }
        Ok(mappings)
    }

    /// Returns the paths of the external storage files, for a dataset in the file `file_name`.
    pub fn list_external_file_paths(&self, file_name: &[u8]) -> Result<Vec<PathBuf>> {
        let prefix = search::read_prefix("HDF5_EXTFILE_PREFIX", file_name);
        Ok(self.list_external_file_names()?.iter().map(|name| prefix.join(OsStr::from_bytes(name))).collect())
    }

    /// Returns, for each mapping, whether its first source file is found from any working directory,
    /// if the virtual dataset's file is named `file_name`.
    pub fn list_cwd_independent_sources(&self, file_name: &[u8]) -> Result<Vec<bool>> {
        let search_path = SearchPath::new(Referrer::VirtualDataset, file_name);
        let is_cwd_independent = |mapping: &StoredMapping| {
            let [name, _] = mapping.expand_names(0);
            name == b"." || search_path.finds_from_any_directory(&name)
        };
        Ok(self.list_virtual_mappings()?.iter().map(is_cwd_independent).collect())
    }
}
