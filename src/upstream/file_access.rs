//! Opens files as upstream's tools do, with the VOL connector and the virtual file driver from the command
//! line.

use super::tools_library::get_upstream_function;
use crate::hdf5::error::check_status;
use crate::hdf5::file::File;
use crate::hdf5::file::access::{FileAccessProperties, add_option_context};
use crate::hdf5::object::location::{Handle, Location};
use crate::hdf5::suppress_error_output;
use crate::hdf5::sys::{self, glue_plugin, hid_t};
use crate::host::diagnostics::report_error;
use crate::host::inputs;
use crate::model::file_access::{FileAccess, Plugin};
use crate::model::text::Escaped;
use crate::model::{Error, Result};
use std::ffi::{CStr, CString, OsStr, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

fn describe_plugin(plugin: &Plugin, info: *const c_void) -> glue_plugin {
    let (kind, id) = match *plugin {
        Plugin::Name(ref name) => (0, sys::glue_plugin_id { name: name.as_ptr() }),
        Plugin::Number(value) => (1, sys::glue_plugin_id { value }),
    };
    glue_plugin { kind, info, u: id }
}

fn as_info_pointer(info: &Option<CString>) -> *const c_void {
    info.as_ref().map_or(ptr::null(), |text| text.as_ptr().cast())
}

/// Builds the onion driver's configuration struct. `info` holds only the revision number, which defaults to
/// 0.
fn parse_onion_info(info: &Option<CString>) -> Result<sys::H5FD_onion_fapl_info_t> {
    let revision = info.as_ref().map_or(Some(0), |text| text.to_str().ok()?.trim().parse().ok());
    let revision_num = revision.ok_or_else(|| {
        Error::unreadable(format_args!(
            "expected a revision number, got {:?}",
            info.as_deref().unwrap_or_default()
        ))
    })?;
    Ok(sys::H5FD_onion_fapl_info_t { version: 1, page_size: 32, revision_num, ..Default::default() })
}

/// Creates a file access property list with the connector and the driver of `access`. `format_option` returns
/// the tool's option name for `vol`, `vfd` or `vfd-info`, for error messages.
pub fn create_access_properties(
    access: &FileAccess,
    format_option: impl Fn(&str) -> String,
) -> Result<FileAccessProperties> {
    let properties = FileAccessProperties::new()?;
    let fapl_id = properties.property_list.id();
    if let Some(connector) = &access.connector {
        let mut connector = describe_plugin(connector, as_info_pointer(&access.connector_info));
        // SAFETY: `connector` points to strings of `access`, which outlive the call.
        let status = check_status(|| unsafe { tools!(h5tools_set_fapl_vol)(fapl_id, &mut connector) });
        add_option_context(&format_option("vol"), status)?;
    }
    if let Some(driver) = &access.driver {
        let onion_info =
            (*driver == Plugin::Name(c"onion".into())).then(|| parse_onion_info(&access.driver_info));
        let onion_info = add_option_context(&format_option("vfd-info"), onion_info.transpose())?;
        let info = onion_info
            .as_ref()
            .map_or(as_info_pointer(&access.driver_info), |info| ptr::from_ref(info).cast());
        let mut driver = describe_plugin(driver, info);
        // SAFETY: `driver` points to strings of `access` or to `onion_info`, which outlive the call.
        let status = check_status(|| unsafe { tools!(h5tools_set_fapl_vfd)(fapl_id, &mut driver) });
        add_option_context(&format_option("vfd"), status)?;
    }
    Ok(properties)
}

/// Opens the file `name` read-only. Tries every driver unless `access` selects one. If all attempts fail,
/// returns the error of the first.
pub fn open_file(name: &CStr, access: &FileAccess, properties: &FileAccessProperties) -> Result<File> {
    let open_with_any_driver = |error| {
        // SAFETY: `name` is a C string. The driver name buffer is null, so `h5tools_fopen` does not write to
        // it.
        let id = suppress_error_output(|| unsafe {
            get_upstream_function(|functions| functions.h5tools_fopen)(
                name.as_ptr(),
                sys::GLUE_READ_ONLY,
                properties.property_list.id(),
                access.has_plugin(),
                ptr::null_mut(),
                0,
            )
        });
        if id < 0 { Err(error) } else { Ok(File(Handle::new(id))) }
    };
    inputs::record_opened_files(name, || {
        File::open_with_properties(name, *properties.property_list).or_else(open_with_any_driver)
    })
}

pub fn is_regular_file(name: &CStr) -> bool {
    Path::new(OsStr::from_bytes(name.to_bytes())).is_file()
}

/// Runs `open`, which calls upstream's `h5tools_fopen` for the file `name`. Upstream's tools say only that they
/// are unable to open a file, so this prints the cause if the file exists.
pub fn open_and_explain_failure(
    name: &CStr,
    flags: c_uint,
    access_properties: Location,
    open: impl FnOnce() -> hid_t,
) -> hid_t {
    let id = if flags == sys::GLUE_READ_ONLY { inputs::record_opened_files(name, open) } else { open() };
    if id < 0
        && is_regular_file(name)
        && let Err(error) = suppress_error_output(|| File::open_with_properties(name, access_properties))
    {
        report_error(&error.add_operation_context(format_args!("open \"{}\"", Escaped(name.to_bytes()))));
    }
    id
}

/// Returns whether the file can be opened without `h5tools_fopen` and `h5tools_set_fapl_*`. Those functions
/// are private, so an unknown release may have changed them.
pub fn can_open_without_tools_library(access: &FileAccess) -> bool {
    !access.has_plugin() && suppress_error_output(|| File::open(&access.name)).is_ok()
}
