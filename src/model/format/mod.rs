//! Formats values as h5dump and h5ls print them.
//!
//! Each value is first formatted on its own, which any thread can do. [`lines::LineWriter`] then wraps the
//! formatted values into lines, and prefixes each line with the coordinates of its first value.

pub mod binary;
pub mod cells;
pub mod decimal;
pub mod lines;
pub mod options;
pub mod strings;

/// Marks where a line may be wrapped inside a formatted value.
pub const OPTIONAL_LINE_BREAK: u8 = 1;

/// A `printf` format string with at most one `%s`, and no other conversion specifier.
#[derive(Clone, Debug, Default)]
pub struct Template {
    prefix: Vec<u8>,
    /// `None` if the format string has no `%s`.
    suffix: Option<Vec<u8>>,
}

impl Template {
    /// Returns `None` if `format` has any conversion specifier besides one `%s`.
    pub fn new(format: &[u8]) -> Option<Self> {
        let mut parts = format.split(|&byte| byte == b'%');
        let prefix = parts.next()?.to_vec();
        let suffix = match parts.next() {
            Some(part) => Some(part.strip_prefix(b"s")?.to_vec()),
            None => None,
        };
        parts.next().is_none().then_some(Self { prefix, suffix })
    }

    /// Appends the format string to `output`, calling `write_argument` for its `%s`.
    #[inline]
    pub fn write_text(&self, output: &mut Vec<u8>, write_argument: impl FnOnce(&mut Vec<u8>)) {
        output.extend_from_slice(&self.prefix);
        if let Some(suffix) = &self.suffix {
            write_argument(output);
            output.extend_from_slice(suffix);
        }
    }
}

/// The concatenated text of consecutive values.
#[derive(Default)]
pub struct FormattedValues {
    pub text: Vec<u8>,
    /// The offset in `text` at which each value ends.
    pub end_offsets: Vec<usize>,
}
