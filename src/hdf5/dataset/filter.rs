//! Queries filter pipelines, and registers our built-in filters with libhdf5.

use crate::hdf5::object::location::Location;
use crate::hdf5::{suppress_error_output, sys};
use crate::model::dataset::storage::{Filter, MAX_PARAMETER_COUNT};
use crate::model::fallible::try_concat;
use crate::model::filter::codec::{BITSHUFFLE, BLOSC, FilterStage, LZ4, LZF, ZSTD};
use crate::model::text::Escaped;
use crate::model::{Error, ErrorKind, Result};
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_uint, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{panic, ptr, slice};

/// The identifiers of the filters that this library has registered, as a codec or as a placeholder.
fn lock_registered_ids() -> MutexGuard<'static, BTreeSet<i32>> {
    static IDS: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());
    IDS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the filter pipeline of the dataset creation property list `properties`.
pub(crate) fn get_filter_pipeline(properties: Location) -> Result<Vec<Filter>> {
    let get_filter = |index| {
        let mut parameters = vec![0; MAX_PARAMETER_COUNT];
        let mut parameter_count = parameters.len();
        let mut name = [0; 1024];
        let mut flags = 0;
        let name_pointer = name.as_mut_ptr().cast();
        // SAFETY: `parameters` is passed with its length, and `name` with less than its length.
        let id = unsafe {
            check!(H5Pget_filter2(
                properties.id(),
                index,
                &mut flags,
                &mut parameter_count,
                parameters.as_mut_ptr(),
                name.len() - 1,
                name_pointer,
                ptr::null_mut()
            ))
        }?;
        parameters.resize(parameter_count, 0);
        let name = CStr::from_bytes_until_nul(&name).map_or_default(CStr::to_bytes).to_vec();
        Ok(Filter { id, is_optional: flags & sys::H5Z_FLAG_OPTIONAL != 0, parameters, name })
    };
    // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
    (0..unsafe { check!(H5Pget_nfilters(properties.id())) }? as u32).map(get_filter).collect()
}

/// The `H5Z_func_t` callback that runs our codec for filter `ID`.
unsafe extern "C" fn apply_filter<const ID: i32>(
    flags: c_uint,
    parameter_count: usize,
    parameters: *const c_uint,
    input_size: usize,
    capacity: *mut usize,
    buffer: *mut *mut c_void,
) -> usize {
    // SAFETY: `parameters` has `parameter_count` elements. `*buffer` holds `input_size` bytes, and is a
    // libhdf5 allocation of `*capacity` bytes.
    let run_codec = || unsafe {
        let stage = FilterStage::new(
            ID,
            if parameter_count == 0 { &[] } else { slice::from_raw_parts(parameters, parameter_count) },
        )?;
        let mut bytes = try_concat(&[slice::from_raw_parts((*buffer).cast(), input_size)]).ok()?;
        if flags & sys::H5Z_FLAG_REVERSE != 0 {
            let max_size = stage.compute_max_decoded_size(&bytes);
            bytes = stage.decode(bytes, max_size).ok()?;
        } else if !stage.encode(&mut bytes).ok()? {
            return None;
        }
        if bytes.len() > *capacity {
            *buffer = ptr::NonNull::new(call!(H5resize_memory(*buffer, bytes.len())))?.as_ptr();
            *capacity = bytes.len();
        }
        ptr::copy_nonoverlapping(bytes.as_ptr(), (*buffer).cast(), bytes.len());
        Some(bytes.len())
    };
    // A return value of 0 reports a failure to libhdf5.
    panic::catch_unwind(run_codec).ok().flatten().unwrap_or(0)
}

fn register_filter(id: i32, name: &'static CStr, callback: sys::H5Z_func_t) -> Result<()> {
    let class = sys::H5Z_class2_t {
        version: sys::H5Z_CLASS_T_VERS as _,
        id,
        encoder_present: 1,
        decoder_present: 1,
        name: name.as_ptr(),
        can_apply: None,
        set_local: None,
        filter: callback,
    };
    lock_registered_ids().insert(id);
    // SAFETY: libhdf5 copies `class`, and retains only the pointer to `name`, which is `'static`.
    unsafe { check!(H5Zregister((&raw const class).cast())) }.map(drop)
}

/// Ensures that libhdf5 can apply `filter`. If neither libhdf5 nor a plugin provides it, registers our
/// built-in codec. If there is none, the error names the filter.
pub fn ensure_available(filter: &Filter) -> Result<()> {
    let is_ours = lock_registered_ids().contains(&filter.id);
    match filter.id {
        // A plugin is overridden: its `set_local` would repeat the parameters that `set_local_parameters` has added.
        BITSHUFFLE => register_filter(
            BITSHUFFLE,
            c"bitshuffle; see https://github.com/kiyo-masui/bitshuffle",
            Some(apply_filter::<BITSHUFFLE>),
        ),
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        id if !is_ours && suppress_error_output(|| unsafe { call!(H5Zfilter_avail(id)) }) > 0 => Ok(()),
        ZSTD => register_filter(ZSTD, c"Zstandard", Some(apply_filter::<ZSTD>)),
        LZF => register_filter(LZF, c"lzf", Some(apply_filter::<LZF>)),
        LZ4 => register_filter(LZ4, c"lz4", Some(apply_filter::<LZ4>)),
        BLOSC if !filter.is_plugin() => register_filter(BLOSC, c"blosc", Some(apply_filter::<BLOSC>)),
        id => {
            let name = match &filter.name[..] {
                _ if id == BLOSC => " (Blosc with a compressor that is not built in, such as Snappy)".into(),
                [] => String::new(),
                name => format!(" ({})", Escaped(name)),
            };
            let cause = format_args!(
                "filter {id}{name} is not available; set HDF5_PLUGIN_PATH to the directory of its plugin"
            );
            Err(Error::new(ErrorKind::MissingFilter, cause))
        }
    }
}

/// Makes the built-in filters available before upstream's code reads datasets that we do not inspect.
pub fn ensure_builtin_filters_available() -> Result<()> {
    [LZF, BLOSC, LZ4, BITSHUFFLE, ZSTD]
        .into_iter()
        .try_for_each(|id| ensure_available(&Filter::new(id, true, &[])))
}

/// Registers a placeholder for an unavailable `filter`, so that a dataset can be created with it and receive
/// raw chunks.
pub fn register_placeholder(filter: &Filter) -> Result<()> {
    if lock_registered_ids().contains(&filter.id) {
        return Ok(());
    }
    let name = CString::new(filter.name.clone()).expect("a string from libhdf5 has no interior NUL");
    // Filter 0 has no codec, so the placeholder fails if it is applied.
    register_filter(filter.id, Box::leak(name.into_boxed_c_str()), Some(apply_filter::<0>))
}
