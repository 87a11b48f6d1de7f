//! Access to the format, the dump context and the output stream with which upstream's tools print values.

use crate::hdf5::datatype::values::{BufferSlice, ValueBuffer};
use crate::hdf5::object::location::Location;
use crate::hdf5::sys::{self, FILE, glue_context, glue_format_rest, glue_format_start, glue_string};
use crate::host::terminal;
use crate::model::dataspace::selection::Subset;
use crate::model::datatype::descriptor::{TypeClass, ValueSlice};
use crate::model::datatype::numbers::ByteOrder;
use crate::model::format::cells::{Notation, ValueStyle};
use crate::model::format::lines::{LineCursor, LineStyle};
use crate::model::format::strings::{Quoting, has_non_ascii_bytes, shorten_octal_escapes};
use crate::model::format::{FormattedValues, Template};
use crate::model::{Error, Result, TryGrow};
use std::ffi::{CStr, c_char, c_void};
use std::mem::DropGuard;
use std::sync::LazyLock;
use std::{io, ptr, slice};

/// The binary output form that h5dump's `-b` option selects.
#[derive(Clone, Copy, PartialEq)]
pub enum BinaryForm {
    Native,
    File,
    WithByteOrder(ByteOrder),
}

/// An `h5tool_format_t`, viewed as the two parts whose layout is the same in all supported releases.
#[derive(Clone, Copy)]
pub struct ToolFormat<'a> {
    /// The whole struct, for passing to upstream's functions. A pointer derived from `head` would be valid
    /// only for that part.
    pointer: *const c_void,
    head: &'a glue_format_start,
    tail: &'a glue_format_rest,
}

/// Returns the bytes of `string`, or `default` if it is null.
///
/// # Safety
/// `string` must be null or a C string that outlives the result.
unsafe fn get_bytes_or(string: *const c_char, default: &[u8]) -> &[u8] {
    // SAFETY: a non-null `string` is a C string that outlives the result.
    if string.is_null() { default } else { unsafe { CStr::from_ptr(string) }.to_bytes() }
}

impl<'a> ToolFormat<'a> {
    /// Returns `None` if `format` is null, or if this release's `h5tool_format_t` has an unknown size.
    ///
    /// # Safety
    /// `format` must be null or point to an `h5tool_format_t` that outlives `'a`.
    pub unsafe fn new(format: *const c_void) -> Option<Self> {
        // SAFETY: `glue_format_size` has no preconditions.
        static FORMAT_SIZE: LazyLock<usize> = LazyLock::new(|| unsafe { sys::glue_format_size() });
        let tail_offset = FORMAT_SIZE.checked_sub(size_of::<glue_format_rest>())?;
        let is_known_size = [0, sys::GLUE_FORMAT_GAP as usize * size_of::<usize>()]
            .contains(&tail_offset.checked_sub(size_of::<glue_format_start>())?);
        // SAFETY: `format` points to an `h5tool_format_t`, whose size shows that it has both parts at these
        // offsets.
        (is_known_size && !format.is_null()).then(|| unsafe {
            Self { pointer: format, head: &*format.cast(), tail: &*format.byte_add(tail_offset).cast() }
        })
    }

    /// Returns the `printf` formats for `float` and `double`. The release that added the gap also swapped
    /// these two fields.
    fn get_float_formats(self) -> [*const c_char; 2] {
        let [first, second] = self.head.fmt_reals;
        let has_gap = ptr::from_ref(self.tail).addr()
            > ptr::from_ref(self.head).addr() + size_of::<glue_format_start>();
        if has_gap { [first, second] } else { [second, first] }
    }

    /// Whether values are printed as their stored bytes.
    pub fn is_raw(self) -> bool {
        self.head.raw
    }

    /// Returns how strings are quoted and escaped, or `None` if the locale or the format is unsupported.
    pub fn get_quoting(self) -> Option<Quoting> {
        // SAFETY: with a null locale, `setlocale` changes nothing, and returns null or a C string.
        let is_c_locale = unsafe { get_bytes_or(libc::setlocale(libc::LC_ALL, ptr::null()), b"") } == b"C";
        // SAFETY: each string field of the format is null or a C string.
        let has_default_element_format = unsafe { get_bytes_or(self.tail.elmt_fmt, b"%s") } == b"%s";
        (is_c_locale && has_default_element_format && !self.is_raw() && self.tail.str_locale == 0).then_some(
            Quoting { uses_escapes: self.tail.do_escape != 0, max_run_length: self.tail.str_repeat as usize },
        )
    }

    /// Whether 1-byte integers are printed as ASCII characters.
    pub fn prints_ascii_characters(self) -> bool {
        self.tail.ascii != 0
    }
}

/// The signature of `h5tools_str_sprint`.
pub type FormatValueFn = unsafe extern "C" fn(
    *mut glue_string,
    *const c_void,
    sys::hid_t,
    sys::hid_t,
    *mut c_void,
    *mut c_void,
) -> *mut c_char;

/// The output state for one call that prints the values of a dataset or an attribute.
pub struct Printer<'a> {
    format: ToolFormat<'a>,
    context: *mut glue_context,
    /// Null if output is suppressed.
    stream: *mut FILE,
    format_value: FormatValueFn,
}

impl<'a> Printer<'a> {
    /// # Safety
    /// `context` must point to the `h5tools_context_t` of a known release, and no other code may use it while
    /// the printer exists.
    pub unsafe fn new(
        format: ToolFormat<'a>,
        context: *mut c_void,
        is_attribute: bool,
        format_value: FormatValueFn,
    ) -> Self {
        // SAFETY: the imports point to global variables of the tools library.
        let stream = unsafe {
            if is_attribute && Self::get_binary_form().is_none() {
                *tools!(rawattrstream)
            } else {
                *tools!(rawdatastream)
            }
        };
        Self { format, context: context.cast(), stream, format_value }
    }

    fn context(&self) -> &glue_context {
        // SAFETY: `new` requires a valid context that only this printer uses. Upstream's code modifies it
        // only during a method that takes `&mut self`.
        unsafe { &*self.context }
    }

    pub fn is_raw(&self) -> bool {
        self.format.is_raw()
    }

    pub fn prints_ascii_characters(&self) -> bool {
        self.format.prints_ascii_characters()
    }

    /// Returns the binary output form, or `None` for text output.
    pub fn get_binary_form() -> Option<BinaryForm> {
        // SAFETY: the imports point to global variables of the tools library.
        let form = unsafe {
            (*tools!(bin_output) != 0 && !(*tools!(rawdatastream)).is_null()).then(|| *tools!(bin_form))
        }?;
        Some(match form {
            1 => BinaryForm::File,
            2 => BinaryForm::WithByteOrder(ByteOrder::Little),
            3 => BinaryForm::WithByteOrder(ByteOrder::Big),
            _ => BinaryForm::Native,
        })
    }

    /// Returns the subset of the dataset that the command line selects, if any.
    pub fn get_subset(&self) -> Option<Subset> {
        // SAFETY: `sset` is null or points to upstream's `subset_t`.
        unsafe { read_subset(self.context().sset) }
    }

    fn get_indent_level(&self) -> usize {
        Some(self.context().indent_level)
            .filter(|&level| level > 0)
            .unwrap_or(self.context().default_indent_level) as usize
    }

    /// Returns the format's line settings, or `None` if this library does not support them.
    pub fn get_line_style(&self) -> Option<LineStyle> {
        let format = self.format.tail;
        // SAFETY: each string field of the format is null or a C string.
        let copy_string = |string, default: &[u8]| unsafe { get_bytes_or(string, default) }.to_vec();
        let parse_prefix = |prefix: *const c_char| {
            if prefix.is_null() { Some(None) } else { Template::new(&copy_string(prefix, b"")).map(Some) }
        };
        let indent = copy_string(format.line_indent, b"%");
        let omits_indexes = copy_string(format.idx_fmt, b"%s").is_empty();
        let is_supported = (omits_indexes
            || matches!(&copy_string(format.idx_n_fmt, b"%lu")[..], b"%lu" | b"%llu"))
            && !indent.contains(&b'%');
        is_supported.then_some(LineStyle {
            width: Some(format.line_ncols as usize).filter(|&width| width > 0).unwrap_or(80),
            max_values_per_line: format.line_per_line,
            value_suffix: copy_string(format.elmt_suf1, b","),
            value_separator: copy_string(format.elmt_suf2, b" "),
            line_delimiters: [copy_string(format.line_suf, b""), copy_string(format.line_sep, b"")],
            axis_separator: copy_string(format.idx_sep, b","),
            coordinates_template: Template::new(&copy_string(format.idx_fmt, b"%s: "))?,
            prefix_overrides: [parse_prefix(format.line_1st)?, parse_prefix(format.line_cont)?],
            line_prefix: parse_prefix(format.line_pre)??,
            shows_coordinates: format.pindex != 0,
            indent,
            indent_level: self.get_indent_level(),
            breaks_after_rows: format.arr_linebreak != 0,
            avoids_splitting_values: format.line_multi_new == 1,
        })
    }

    /// Returns the format's value settings, or `None` if this library does not support them.
    pub fn get_value_style(&self) -> Option<ValueStyle> {
        let ToolFormat { head, tail: format, .. } = self.format;
        // SAFETY: each string field of the format is null or a C string.
        let copy_string = |string, default: &[u8]| unsafe { get_bytes_or(string, default) }.to_vec();
        let is_decimal = |format| matches!(&copy_string(format, b"%d")[..], [b'%', modifiers @ .., b'd' | b'u'] if modifiers.iter().all(|modifier| b"hl".contains(modifier)));
        // SAFETY: the import points to a global variable of the tools library.
        let is_supported = unsafe { *tools!(packed_bits_num) } == 0
            && head.fmt_integers.into_iter().all(is_decimal)
            && self.context().cmpd_listv.is_null();
        is_supported.then_some(ValueStyle {
            float_notations: self
                .format
                .get_float_formats()
                .map(|format| Notation::new(&copy_string(format, b"%g"))),
            quoting: self.format.get_quoting()?,
            prints_bytes_as_characters: self.format.prints_ascii_characters(),
            array_delimiters: [
                copy_string(format.arr_pre, b"["),
                copy_string(format.arr_sep, b",\x01"),
                copy_string(format.arr_suf, b"]"),
            ],
            has_space_after_separator: !format.arr_sep.is_null(),
            compound_delimiters: [
                copy_string(format.cmpd_pre, b"{"),
                copy_string(format.cmpd_sep, b", \x01"),
                copy_string(format.cmpd_suf, b"}"),
                copy_string(format.cmpd_end, b""),
            ],
            member_name_template: Template::new(&copy_string(format.cmpd_name, b""))?,
            indents_nested_values: format.arr_linebreak != 0,
            indent: copy_string(format.line_indent, b""),
            indent_level: self.context().indent_level as usize,
            default_indent_level: self.context().default_indent_level as usize,
        })
    }

    pub fn cursor(&self) -> LineCursor {
        let context = self.context();
        LineCursor {
            column: context.cur_column,
            values_in_line: context.cur_elmt,
            needs_new_line: context.need_prefix != 0,
            was_previous_multiline: context.prev_multiline != 0,
            prefix_width: context.prev_prefix_len,
            is_continuation: context.continuation != 0,
        }
    }

    pub fn set_cursor(&mut self, cursor: LineCursor) {
        // SAFETY: `new` requires a valid context that only this printer uses.
        let context = unsafe { &mut *self.context };
        context.cur_column = cursor.column;
        context.cur_elmt = cursor.values_in_line;
        context.need_prefix = cursor.needs_new_line.into();
        context.prev_multiline = cursor.was_previous_multiline.into();
        context.prev_prefix_len = cursor.prefix_width;
        context.continuation = cursor.is_continuation.into();
    }

    /// Formats the elements of `values` in `range` with upstream's code. `container` is the dataset or
    /// attribute that they were read from.
    pub fn format_values(
        &mut self,
        container: Location,
        values: &mut ValueBuffer,
        range: std::ops::Range<usize>,
    ) -> Result<FormattedValues> {
        let datatype = values.datatype_id();
        let elements: BufferSlice = values.as_slice();
        let mut formatted_values = FormattedValues::default();
        // SAFETY: `string` starts zeroed and only upstream's functions modify it. Each element has the type
        // `datatype`.
        unsafe {
            let mut string =
                DropGuard::new(glue_string::default(), |mut string| tools!(h5tools_str_close)(&mut string));
            for element in range.map(|index| elements.get_value(index)) {
                let value = element.as_ptr();
                tools!(h5tools_str_reset)(&mut *string);
                (self.format_value)(
                    &mut *string,
                    self.format.pointer,
                    container.id(),
                    datatype,
                    value,
                    self.context.cast(),
                );
                let text = get_bytes_or(string.s, b"");
                // For the members of a composite value, upstream's `h5tools_str_sprint` calls itself instead
                // of our replacement, so its escapes are corrected here.
                if !matches!(
                    element.descriptor().class(),
                    TypeClass::VariableString | TypeClass::FixedString(_)
                ) && has_non_ascii_bytes(element)
                {
                    formatted_values.text.try_extend(&shorten_octal_escapes(text))?;
                } else {
                    formatted_values.text.try_extend(text)?;
                }
                formatted_values.end_offsets.push(formatted_values.text.len());
            }
        }
        Ok(formatted_values)
    }

    pub fn has_stream(&self) -> bool {
        !self.stream.is_null()
    }

    pub fn may_reach_terminal(&self) -> bool {
        // SAFETY: a non-null `stream` is open.
        self.has_stream()
            && unsafe { libc::fileno(self.stream.cast()) } == libc::STDOUT_FILENO
            && terminal::may_stdout_reach_terminal()
    }

    pub fn write_bytes(&self, bytes: &[u8]) -> Result<()> {
        // SAFETY: the closure is called only for a non-null `stream`, which is open. `fwrite` reads
        // `bytes.len()` bytes.
        let write_bytes =
            || unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), self.stream.cast()) };
        if self.has_stream() && write_bytes() != bytes.len() {
            return Err(
                Error::from_write_error(io::Error::last_os_error()).add_operation_context("write the output")
            );
        }
        Ok(())
    }
}

/// Copies the start, stride, count and block arrays of a `subset_t`. Returns `None` if `subset` is null.
///
/// # Safety
/// `subset` must be null or point to a `subset_t` in which each `data` is null or has `len` elements.
pub unsafe fn read_subset(subset: *const c_void) -> Option<Subset> {
    // SAFETY: a `subset_t` consists of four lists, and each non-null `data` has `len` elements.
    unsafe {
        let lists = subset.cast::<[sys::glue_subset_list; 4]>().as_ref()?;
        Some(Subset(lists.map(|list| {
            if list.data.is_null() {
                Vec::new()
            } else {
                slice::from_raw_parts(list.data, list.len as usize).to_vec()
            }
        })))
    }
}
