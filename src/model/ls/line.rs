//! The line that h5ls prints for an object without `-v` and `-d`.

use std::io::Write;

const NAME_COLUMN_WIDTH: usize = 24;
/// Upstream truncates a longer name that has a file name prefix.
const MAX_PREFIXED_NAME_BYTES: usize = 2047;
/// Upstream wraps a line near 65,535 columns.
const MAX_LINE_BYTES: usize = 65_000;

/// How h5ls derives the printed name from an object's path.
pub struct NameStyle {
    /// The file name, if the command line has several operands.
    pub file_name: Option<Vec<u8>>,
    /// The length of the start group's path, which is omitted.
    pub start_length: usize,
    pub shows_full_names: bool,
}

/// What follows the object type on a line.
pub enum LineSuffix<'a> {
    /// The result of [`format_extent`] for a dataset, and empty for other objects.
    Text(&'a str),
    /// The first path of an object that was listed before.
    SameAs(&'a [u8]),
}

fn append_escaped(line: &mut Vec<u8>, name: &[u8]) {
    for &byte in name {
        match byte {
            b'"' | b'\\' | b' ' => line.extend([b'\\', byte]),
            b'\x08' => line.extend(b"\\b"),
            b'\t' | b'\n' | b'\r' => line.extend(byte.escape_ascii()),
            b'\x0c' => line.extend(b"\\f"),
            b'!'..=b'~' => line.push(byte),
            _ => write!(line, "\\{byte:03o}").expect("a Vec accepts every write"),
        }
    }
}

impl NameStyle {
    /// Returns `None` if a name is so long that upstream's code must print the line.
    pub fn format_line(&self, path: &[u8], type_name: &str, suffix: LineSuffix) -> Option<Vec<u8>> {
        let mut name = &path[self.start_length..];
        let prefixed_name = self.file_name.as_ref().map(|file_name| [file_name, &b"/"[..], name].concat());
        if let Some(prefixed_name) = &prefixed_name {
            name = Some(prefixed_name).filter(|name| name.len() <= MAX_PREFIXED_NAME_BYTES)?;
        }
        if !self.shows_full_names {
            name = name.rsplit(|&byte| byte == b'/').next()?;
        }
        let first_path = if let LineSuffix::SameAs(first_path) = suffix { first_path } else { b"" };
        let mut line = Vec::with_capacity(name.len() + first_path.len() + 2 * NAME_COLUMN_WIDTH);
        append_escaped(&mut line, name);
        line.resize(line.len().max(NAME_COLUMN_WIDTH) + 1, b' ');
        line.extend(type_name.bytes());
        match suffix {
            LineSuffix::Text(text) => line.extend(text.bytes()),
            LineSuffix::SameAs(_) => line.extend(b", same as "),
        }
        append_escaped(&mut line, first_path);
        line.push(b'\n');
        (line.len() <= MAX_LINE_BYTES).then_some(line)
    }
}

/// Formats a dataset's dimensions, such as ` {10/Inf, 3}`. `is_null` tells a null dataspace from a scalar one.
pub fn format_extent(dims: &[u64], max_dims: &[u64], is_null: bool) -> String {
    let format_dimension = |(&size, &max_size): (&u64, &u64)| match max_size {
        u64::MAX => format!("{size}/Inf"),
        _ if max_size == size => size.to_string(),
        _ => format!("{size}/{max_size}"),
    };
    match dims {
        [] => if is_null { " {NULL}" } else { " {SCALAR}" }.to_owned(),
        _ => format!(" {{{}}}", Vec::from_iter(dims.iter().zip(max_dims).map(format_dimension)).join(", ")),
    }
}
