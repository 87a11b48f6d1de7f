//! File access and file creation property lists for h5repack's input and output.

use super::File;
use crate::hdf5::get_library_version;
use crate::hdf5::object::location::{Handle, Location};
use crate::hdf5::object::properties::{PropertyListClass, TrackingProperties};
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::run_probe;
use crate::hdf5::sys::{self, GLUE_DEFAULT};
use crate::model::repack::options::FileOptions;
use crate::model::{Error, Result};
use std::ffi::CStr;

/// The earliest format version that supports dense attribute storage.
pub const LIBVER_V18: i32 = sys::H5F_LIBVER_V18;

/// Returns the defaults of h5repack's `--low` and `--high`. The upper bound is `H5F_LIBVER_LATEST`.
pub fn get_default_format_bounds() -> Result<[i32; 2]> {
    let list = PropertyListClass::FileAccess.create_property_list()?;
    let [mut low, mut high] = [0; 2];
    // SAFETY: both output pointers refer to local integers.
    unsafe { check!(H5Pget_libver_bounds(list.id(), &mut low, &mut high)) }?;
    // libhdf5 raised its default lower bound in 2.0, but upstream's h5repack uses it only from 2.2 on.
    Ok([if get_library_version() >= Some([2, 2, 0]) { low } else { sys::H5F_LIBVER_EARLIEST }, high])
}

/// Adds the command-line option `name` to the error in `result`.
pub fn add_option_context<T>(name: &str, result: Result<T>) -> Result<T> {
    result.map_err(|error| error.add_operation_context(format_args!("use {name}")))
}

/// A file access property list.
pub struct FileAccessProperties {
    pub property_list: Handle,
}

impl FileAccessProperties {
    pub fn new() -> Result<Self> {
        Ok(Self { property_list: PropertyListClass::FileAccess.create_property_list()? })
    }

    /// Selects the core driver without a backing store, for trial writes to an in-memory file.
    pub fn with_core_driver() -> Result<Self> {
        let list = PropertyListClass::FileAccess.create_property_list()?;
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        unsafe { check!(H5Pset_fapl_core(list.id(), 1 << 16, false)) }?;
        Ok(Self { property_list: list })
    }

    pub fn set_page_buffer_size(&self, size: usize) -> Result<()> {
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        add_option_context(
            "--page-buffer-size",
            unsafe { check!(H5Pset_page_buffer_size(self.property_list.id(), size, 0, 0)) }.map(drop),
        )
    }

    /// Whether the VOL connector stores native files, so that a file name is a file system path.
    pub fn uses_native_files(&self) -> Result<bool> {
        let mut capability_flags = 0;
        // SAFETY: the output pointer refers to a local integer.
        unsafe { check!(H5Pget_vol_cap_flags(self.property_list.id(), &mut capability_flags)) }?;
        Ok(capability_flags & u64::from(sys::H5VL_CAP_FLAG_NATIVE_FILES) != 0)
    }

    /// Sets the format version bounds, and the alignment and metadata block size from `options`.
    pub fn set_options(&self, options: &FileOptions, [low, high]: [i32; 2]) -> Result<()> {
        let id = self.property_list.id();
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        unsafe {
            add_option_context("--low and --high", check!(H5Pset_libver_bounds(id, low, high)))?;
            if let Some(alignment) = options.alignment {
                add_option_context(
                    "--alignment",
                    check!(H5Pset_alignment(id, options.alignment_threshold.unwrap_or(0), alignment)),
                )?;
            }
            if let Some(size) = options.metadata_block_size {
                add_option_context("--metadata_block_size", check!(H5Pset_meta_block_size(id, size)))?;
            }
        }
        Ok(())
    }

    pub fn create_file(&self, name: &CStr, creation_properties: Option<Location>) -> Result<File> {
        let creation_properties = creation_properties.map_or(GLUE_DEFAULT, Location::id);
        // SAFETY: the only pointer argument is a live NUL-terminated string.
        unsafe {
            check!(H5Fcreate(name.as_ptr(), sys::GLUE_TRUNCATE, creation_properties, self.property_list.id()))
        }
        .map(|id| File(Handle::new(id)))
    }
}

/// Returns the page size of a copy of `input`, or `None` if it is not paged.
pub fn get_output_page_size(input: &File, options: &FileOptions) -> Result<Option<u64>> {
    let input_settings = input.get_file_space_settings()?;
    let is_paged =
        options.file_space_strategy.unwrap_or(input_settings.strategy) == sys::H5F_FSPACE_STRATEGY_PAGE;
    (is_paged || options.file_space_page_size.is_none()).ok_or_else(|| {
        Error::unreadable("the output is not paged; add -S PAGE").add_operation_context("use -G")
    })?;
    Ok(is_paged.then(|| options.file_space_page_size.unwrap_or(input_settings.page_size)))
}

/// Builds the file creation property list for a copy of `input`. `user_block_size` is in bytes.
pub fn build_file_creation_properties(
    input: &File,
    options: &FileOptions,
    user_block_size: u64,
) -> Result<Handle> {
    const SHARED_MESSAGE_FLAGS: [u32; 5] = [
        sys::GLUE_SHARED_SDSPACE,
        sys::GLUE_SHARED_DTYPE,
        sys::GLUE_SHARED_FILL,
        sys::GLUE_SHARED_PLINE,
        sys::GLUE_SHARED_ATTR,
    ];
    let input_settings = input.get_file_space_settings()?;
    let list = PropertyListClass::File.create_property_list()?;
    let output_id = list.id();
    TrackingProperties::from_object(*input.open_object(c"/")?)?.apply_to(*list)?;
    let shared_indexes: Vec<_> = SHARED_MESSAGE_FLAGS
        .into_iter()
        .zip(options.min_shared_message_sizes)
        .filter(|&(_, min_size)| min_size > 0)
        .collect();
    // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
    unsafe {
        add_option_context("--block", check!(H5Pset_userblock(output_id, user_block_size)))?;
        if let Some([max_compact, min_dense]) = options.link_phase_change {
            add_option_context(
                "--compact and --indexed",
                check!(H5Pset_link_phase_change(output_id, max_compact, min_dense)),
            )?;
        }
        check!(H5Pset_shared_mesg_nindexes(output_id, shared_indexes.len() as u32))?;
        for (index, (message_flag, min_size)) in shared_indexes.into_iter().enumerate() {
            add_option_context(
                "--ssize",
                check!(H5Pset_shared_mesg_index(output_id, index as u32, message_flag, min_size)),
            )?;
        }
        add_option_context(
            "--fs_strategy",
            check!(H5Pset_file_space_strategy(
                output_id,
                options.file_space_strategy.unwrap_or(input_settings.strategy),
                options.persists_free_space.unwrap_or(input_settings.is_persistent),
                options.free_space_threshold.unwrap_or(input_settings.threshold)
            )),
        )?;
        let page_size = options.file_space_page_size.unwrap_or(input_settings.page_size);
        add_option_context("--fs_pagesize", check!(H5Pset_file_space_page_size(output_id, page_size)))?;
    }
    Ok(list)
}

/// How a file manages its free space.
#[derive(Default)]
pub(crate) struct FileSpaceSettings {
    pub strategy: sys::H5F_fspace_strategy_t,
    pub is_persistent: bool,
    pub threshold: u64,
    pub page_size: u64,
}

impl File {
    pub(crate) fn get_file_space_settings(&self) -> Result<FileSpaceSettings> {
        let (properties, mut settings) = (self.get_creation_properties()?, FileSpaceSettings::default());
        let FileSpaceSettings { strategy, is_persistent, threshold, page_size } = &mut settings;
        // SAFETY: each output pointer refers to a field of `settings`.
        unsafe {
            check!(H5Pget_file_space_strategy(properties.id(), strategy, is_persistent, threshold))?;
            check!(H5Pget_file_space_page_size(properties.id(), page_size))?;
        }
        Ok(settings)
    }

    /// Whether a forked child can read the file through the same identifier.
    pub fn is_safe_to_fork(&self) -> bool {
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        let uses_posix_driver = || unsafe {
            let posix_properties = PropertyListClass::FileAccess.create_property_list()?;
            check!(H5Pset_fapl_sec2(posix_properties.id()))?;
            let properties = self.get_access_properties()?;
            Ok(check!(H5Pget_driver(properties.id()))? == check!(H5Pget_driver(posix_properties.id()))?)
        };
        self.is_read_only()
            && Connector::from_location(**self) == Connector::Native
            && run_probe(uses_posix_driver) == Ok(Some(true))
    }

    pub fn get_size(&self) -> Result<u64> {
        let mut size = 0;
        // SAFETY: the output pointer refers to a local integer.
        unsafe { check!(H5Fget_filesize(self.id(), &mut size)) }?;
        Ok(size)
    }

    /// Sets the format version bounds for objects that are created after this call.
    pub fn set_format_bounds(&self, [low, high]: [i32; 2]) -> Result<()> {
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        unsafe { check!(H5Fset_libver_bounds(self.id(), low, high)) }.map(drop)
    }

    /// Whether addresses and lengths are 8 bytes wide, and the file has no shared message index. The encoding
    /// of a header message is then valid in any other such file.
    pub fn has_portable_messages(&self) -> Result<bool> {
        let properties = self.get_creation_properties()?;
        let mut index_count = 0;
        // SAFETY: the output pointer refers to a local integer.
        unsafe { check!(H5Pget_shared_mesg_nindexes(properties.id(), &mut index_count)) }?;
        Ok(index_count == 0 && self.get_address_and_length_sizes()? == [8, 8])
    }

    /// Flushes and closes the file. Fails if an object in it is open, because libhdf5 would defer the close.
    pub fn close(self) -> Result<()> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        let open_count =
            unsafe { check!(H5Fget_obj_count(self.id(), sys::H5F_OBJ_ALL | sys::H5F_OBJ_LOCAL)) }?;
        (open_count == 1 && !Handle::has_any_close_failed())
            .ok_or_else(|| Error::unreadable("an object in the file is still open or failed to close"))?;
        // SAFETY: the handle owns one reference, and `ManuallyDrop` prevents a second release.
        unsafe { check!(H5Fclose(std::mem::ManuallyDrop::new(self).id())) }.map(drop)
    }
}
