//! Wraps formatted values into lines, with the same line breaks as upstream.

use super::{FormattedValues, OPTIONAL_LINE_BREAK, Template, decimal};
use crate::model::dataspace::selection::Selection;
use crate::model::dataspace::tiles::count_elements;
use std::ffi::c_char;

/// The settings of upstream's `h5tool_format_t` that apply to lines.
#[derive(Clone, Debug, Default)]
pub struct LineStyle {
    pub width: usize,
    /// 0 means unlimited.
    pub max_values_per_line: usize,
    /// Follows a value. Usually a comma.
    pub value_suffix: Vec<u8>,
    /// Precedes the next value on the same line. Usually a space.
    pub value_separator: Vec<u8>,
    /// The text before and the text after each newline.
    pub line_delimiters: [Vec<u8>; 2],
    /// Separates the coordinates in a line prefix.
    pub axis_separator: Vec<u8>,
    /// Encloses the coordinates.
    pub coordinates_template: Template,
    /// Replace `line_prefix` on the first line, and on a line that continues a value.
    pub prefix_overrides: [Option<Template>; 2],
    /// Encloses the output of `coordinates_template`.
    pub line_prefix: Template,
    /// If true, the indentation precedes the line prefix. Otherwise it follows the prefix.
    pub shows_coordinates: bool,
    /// The text of one indentation level.
    pub indent: Vec<u8>,
    pub indent_level: usize,
    /// Whether each row of the last dimension starts a new line.
    pub breaks_after_rows: bool,
    /// Whether a value that does not fit in the remainder of a line starts a new line.
    pub avoids_splitting_values: bool,
}

/// The state of the current output line, which upstream keeps between calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct LineCursor {
    pub column: usize,
    pub values_in_line: usize,
    pub needs_new_line: bool,
    pub was_previous_multiline: bool,
    pub prefix_width: usize,
    /// Whether any value has been printed.
    pub is_continuation: bool,
}

/// The blocks in which upstream prints a dataset. Their boundaries affect the line breaks.
pub enum OutputBlocks {
    /// An entire dataset, in hyperslabs of this shape.
    Hyperslabs(Vec<u64>),
    /// A subset, row by row. Each row starts a new line, and the last row of a plane has no trailing comma.
    Rows,
}

pub struct LineWriter<'a> {
    style: &'a LineStyle,
    selection: &'a Selection,
    pub cursor: LineCursor,
    /// The size of the dataset's last dimension.
    row_length: u64,
    is_subset: bool,
    max_block_length: u64,
    /// A block also ends at each multiple of this number of values.
    block_alignment: u64,
    /// The value suffix is omitted after each multiple of this number of values.
    plane_length: u64,
    /// The index of the next value in the selection.
    next_index: u64,
    /// The index of the next value in its row.
    index_in_row: u64,
    block_end: u64,
    plane_end: u64,
}

impl<'a> LineWriter<'a> {
    pub fn new(
        style: &'a LineStyle,
        dims: &[u64],
        selection: &'a Selection,
        blocks: OutputBlocks,
        cursor: LineCursor,
    ) -> Self {
        let selected_dims = selection.dims();
        let multiply_last_dims = |dim_count: usize| {
            count_elements(&selected_dims[selected_dims.len().saturating_sub(dim_count)..])
        };
        let ([max_block_length, block_alignment], plane_length) = match &blocks {
            OutputBlocks::Rows => ([multiply_last_dims(1); 2], multiply_last_dims(2)),
            OutputBlocks::Hyperslabs(shape) => {
                let split_axis = (0..dims.len()).rfind(|&axis| shape[axis] < dims[axis]).unwrap_or(0);
                ([count_elements(shape), count_elements(&dims[split_axis..])], count_elements(dims))
            }
        };
        let row_length = dims.last().copied().unwrap_or(0);
        Self {
            style,
            selection,
            cursor,
            row_length,
            is_subset: matches!(blocks, OutputBlocks::Rows),
            max_block_length,
            block_alignment,
            plane_length,
            next_index: 0,
            index_in_row: 0,
            block_end: 0,
            plane_end: plane_length,
        }
    }

    /// Writes the dataset coordinates of the next value.
    fn write_coordinates(&self, output: &mut Vec<u8>) {
        let dims = self.selection.dims();
        let mut indexes = [0; 32];
        let mut quotient = self.next_index;
        for axis in (1..dims.len()).rev() {
            [indexes[axis], quotient] = [quotient % dims[axis], quotient / dims[axis]];
        }
        indexes[0] = quotient;
        decimal::write_integer(
            output,
            false,
            if dims.is_empty() { 0 } else { self.selection.get_coordinate(0, quotient).into() },
        );
        for (axis, &index) in indexes[..dims.len()].iter().enumerate().skip(1) {
            output.extend_from_slice(&self.style.axis_separator);
            decimal::write_integer(output, false, self.selection.get_coordinate(axis, index).into());
        }
    }

    fn start_line(&mut self, output: &mut Vec<u8>, is_inside_value: bool) {
        let style = self.style;
        if self.cursor.column > 0 {
            output.extend_from_slice(&style.line_delimiters[0]);
            output.push(b'\n');
            output.extend_from_slice(&style.line_delimiters[1]);
        }
        let write_indentation = |output: &mut Vec<u8>, indent_level| {
            (0..indent_level).for_each(|_| output.extend_from_slice(&style.indent))
        };
        if style.shows_coordinates {
            write_indentation(output, style.indent_level.saturating_sub(1));
        }
        let is_at_origin = || {
            self.next_index == 0
                && (0..self.selection.dims().len()).all(|axis| self.selection.get_coordinate(axis, 0) == 0)
        };
        let prefix_override = if is_inside_value {
            style.prefix_overrides[1].as_ref()
        } else {
            style.prefix_overrides[0].as_ref().filter(|_| is_at_origin())
        };
        let prefix_start = output.len();
        prefix_override.unwrap_or(&style.line_prefix).write_text(output, |output| {
            style.coordinates_template.write_text(output, |output| self.write_coordinates(output))
        });
        // Upstream counts one more indentation level than it prints before the coordinates, unless it prints none.
        let counted_levels =
            if style.shows_coordinates && style.indent_level < 2 { 0 } else { style.indent_level };
        let prefix_width = output.len() - prefix_start + counted_levels * style.indent.len();
        if !style.shows_coordinates {
            write_indentation(output, style.indent_level);
        }
        self.cursor = LineCursor {
            column: prefix_width,
            prefix_width,
            values_in_line: 0,
            needs_new_line: false,
            ..self.cursor
        };
    }

    /// Writes the concatenation of `parts`, a section of a value that cannot be wrapped.
    /// Returns whether it started a new line.
    #[inline]
    fn write_section(&mut self, output: &mut Vec<u8>, parts: [&[u8]; 2], is_first_section: bool) -> bool {
        let style = self.style;
        let length = parts[0].len() + parts[1].len();
        let starts_line = self.cursor.needs_new_line
            || self.cursor.column + length + style.value_separator.len() + style.line_delimiters[0].len()
                > style.width;
        if starts_line {
            self.start_line(output, !is_first_section);
        } else if is_first_section && self.cursor.is_continuation {
            append_delimiter(output, &style.value_separator);
            self.cursor.column += style.value_separator.len();
        }
        output.extend_from_slice(parts[0]);
        append_delimiter(output, parts[1]);
        self.cursor.column += length;
        starts_line
    }

    /// Appends `values`, the next values of the selection, to `output`.
    pub fn write_values(&mut self, values: &FormattedValues, output: &mut Vec<u8>) {
        let style = self.style;
        // Upstream compares `char`s, which may be signed.
        let is_printable = |byte: &u8| *byte as c_char >= b' ' as c_char;
        let is_all_printable = values
            .text
            .iter()
            .chain(&style.value_suffix)
            .fold(true, |result, byte| result & is_printable(byte));
        let delimiter_width = style.value_separator.len() + style.line_delimiters[0].len();
        let mut written_count = 0;
        while let Some(&end) = values.end_offsets.get(written_count) {
            let value = &values.text
                [written_count.checked_sub(1).map_or(0, |previous| values.end_offsets[previous])..end];
            if self.next_index == self.block_end {
                self.block_end = self
                    .next_index
                    .saturating_add(self.max_block_length)
                    .min((self.next_index / self.block_alignment + 1).saturating_mul(self.block_alignment));
                self.index_in_row = 0;
                self.cursor.needs_new_line |= self.is_subset;
            }
            let mut suffix = &style.value_suffix[..];
            if self.next_index + 1 == self.plane_end {
                self.plane_end = self.plane_end.saturating_add(self.plane_length);
                suffix = &[];
            }

            let cursor = &mut self.cursor;
            let required_width = delimiter_width
                + if is_all_printable {
                    value.len() + suffix.len()
                } else {
                    value.iter().chain(suffix).filter(|byte| is_printable(byte)).count()
                };
            if style.avoids_splitting_values && cursor.column + required_width > style.width {
                cursor.needs_new_line |=
                    cursor.was_previous_multiline || cursor.prefix_width + required_width <= style.width;
            }
            if style.breaks_after_rows && cursor.values_in_line > 0 {
                let values_in_line = cursor.values_in_line as u64;
                cursor.needs_new_line |= values_in_line >= self.row_length
                    && values_in_line.is_multiple_of(self.row_length)
                    || self.index_in_row == self.row_length;
                if self.index_in_row == self.row_length {
                    self.index_in_row = 0;
                }
            }
            cursor.needs_new_line |= (1..=cursor.values_in_line).contains(&style.max_values_per_line);

            let mut is_multiline = false;
            if is_all_printable && required_width > delimiter_width {
                self.write_section(output, [value, suffix], true);
            } else {
                let suffixed_value = [value, suffix].concat();
                let sections = suffixed_value
                    .split(|&byte| byte == OPTIONAL_LINE_BREAK)
                    .filter(|section| !section.is_empty());
                for (index, section) in sections.enumerate() {
                    is_multiline |= self.write_section(output, [section, &[]], index == 0) && index > 0;
                }
            }
            self.cursor.was_previous_multiline = is_multiline;
            self.cursor.values_in_line += 1;
            self.cursor.is_continuation = true;
            self.index_in_row += 1;
            self.next_index += 1;
            written_count += 1;
            if is_all_printable {
                written_count += self.fill_line(values, written_count, output);
            }
        }
    }

    /// The fast path for most values: writes `values` from `start_index` on, for as long as they only extend
    /// the current line. Returns the number of values written.
    fn fill_line(&mut self, values: &FormattedValues, start_index: usize, output: &mut Vec<u8>) -> usize {
        /// A copy of constant size is inlined, with no call to `memcpy`.
        const COPY_SIZE: usize = 32;
        let style = self.style;
        let ([separator], [suffix], false, 0) = (
            &style.value_separator[..],
            &style.value_suffix[..],
            self.cursor.needs_new_line,
            style.max_values_per_line,
        ) else {
            return 0;
        };
        let remaining_in_row = if style.breaks_after_rows {
            self.row_length.saturating_sub(self.index_in_row.max(self.cursor.values_in_line as u64))
        } else {
            u64::MAX
        };
        let max_count =
            remaining_in_row.min(self.block_end - self.next_index).min(self.plane_end - 1 - self.next_index);
        let mut column = self.cursor.column;
        let mut written_count = 0;
        for &[start, end] in values.end_offsets[start_index - 1..].array_windows().take(max_count as usize) {
            column += end - start + 2;
            let Some(padded_value) = values.text[start..].first_chunk::<COPY_SIZE>().filter(|_| {
                end - start <= COPY_SIZE && column + style.line_delimiters[0].len() <= style.width
            }) else {
                break;
            };
            let value_end = output.len() + 1 + end - start;
            output.push(*separator);
            output.extend_from_slice(padded_value);
            output.truncate(value_end);
            output.push(*suffix);
            self.cursor.column = column;
            written_count += 1;
        }
        self.cursor.values_in_line += written_count;
        self.cursor.was_previous_multiline &= written_count == 0;
        self.index_in_row += written_count as u64;
        self.next_index += written_count as u64;
        written_count
    }
}

/// Avoids a call to `memcpy` for a one-byte `delimiter`.
#[inline]
fn append_delimiter(output: &mut Vec<u8>, delimiter: &[u8]) {
    if let [byte] = delimiter { output.push(*byte) } else { output.extend_from_slice(delimiter) }
}
