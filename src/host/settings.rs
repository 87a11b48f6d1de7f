//! Settings from environment variables.
#![forbid(unsafe_code)]

use super::diagnostics;
use crate::model::buffer_size::{self, BufferSize};
use crate::model::text::Escaped;
use std::env;
use std::sync::{LazyLock, Once};

pub struct Settings {
    pub is_stats_enabled: bool,
    pub is_read_ahead_enabled: bool,
    pub is_progress_enabled: bool,
    pub is_summary_enabled: bool,
}

/// Returns the boolean settings, which are read on the first call.
pub fn get() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
        is_stats_enabled: read_flag("H5TRAV_STATS", false),
        is_summary_enabled: read_flag("H5TRAV_SUMMARY", false),
        is_read_ahead_enabled: read_flag("H5TRAV_READAHEAD", true),
        is_progress_enabled: read_flag("H5TRAV_PROGRESS", true)
            && env::var_os("TERM").is_none_or(|term| term != "dumb"),
    });
    &SETTINGS
}

/// Reads the boolean environment variable `name`. Returns `default` if it is unset, empty or invalid.
fn read_flag(name: &str, default: bool) -> bool {
    let value = env::var_os(name).unwrap_or_default();
    match value.as_encoded_bytes().trim_ascii().to_ascii_lowercase().as_slice() {
        b"" => default,
        b"1" | b"on" | b"yes" | b"true" => true,
        b"0" | b"off" | b"no" | b"false" => false,
        _ => {
            let value = Escaped(value.as_encoded_bytes());
            diagnostics::print_diagnostic(format_args!("{name}=\"{value}\" is ignored: use 1 or 0"));
            default
        }
    }
}

/// Returns the thread count in `H5TRAV_THREADS`, or `None` if it is unset or invalid.
pub fn read_thread_count() -> Option<usize> {
    let value = env::var_os("H5TRAV_THREADS").unwrap_or_default();
    let text = value.as_encoded_bytes().trim_ascii();
    let thread_count = str::from_utf8(text).ok().and_then(|text| text.parse::<usize>().ok());
    if thread_count.is_none() && !text.is_empty() {
        diagnostics::print_diagnostic(format_args!(
            "H5TRAV_THREADS=\"{}\" is ignored: expected a non-negative integer",
            Escaped(text)
        ));
    }
    thread_count
}

/// Returns the result of [`read_buffer_size`], cached on the first call.
pub fn get_buffer_size() -> Option<u64> {
    static BUFFER_BYTES: LazyLock<Option<u64>> = LazyLock::new(read_buffer_size);
    *BUFFER_BYTES
}

/// Returns the current value of `H5TOOLS_BUFSIZE` in bytes, or `None` if it is unset. An invalid value
/// terminates the process, because upstream's h5repack crashes if this step returns a failure.
pub fn read_buffer_size() -> Option<u64> {
    static UNIT_WARNING: Once = Once::new();
    let value = env::var_os("H5TOOLS_BUFSIZE").unwrap_or_default();
    let escaped_value = Escaped(value.as_encoded_bytes());
    match buffer_size::parse_buffer_size(value.as_encoded_bytes()) {
        BufferSize::Unset => None,
        BufferSize::Bytes(bytes) => Some(bytes),
        BufferSize::UnitlessBytes(bytes) => {
            UNIT_WARNING.call_once(|| {
                diagnostics::print_diagnostic(format_args!(
                    "H5TOOLS_BUFSIZE=\"{escaped_value}\" is interpreted as bytes; a number below 1048576 means MiB"
                ))
            });
            Some(bytes)
        }
        BufferSize::Invalid => super::exit::exit_with_message(format_args!(
            "H5TOOLS_BUFSIZE=\"{escaped_value}\" is not a valid size. Expected a number of MiB (64), \
             a byte count of at least 1048576 (536870912), or a number with a unit (512M, 1 GiB). \
             The size must be above 0 and below 8 EiB."
        )),
    }
}
