//! Formats integers, floats, fixed-length strings and enumerations, and compounds and arrays of them.

use super::strings::Quoting;
use super::{FormattedValues, Template, decimal};
use crate::model::datatype::descriptor::{Enumeration, Padding, TypeClass, TypeDescriptor};
use crate::model::datatype::numbers::{ByteOrder, NumberFormat};
use std::io::Write;

/// A parsed `printf` conversion specification for one float.
#[derive(Clone, Copy, Debug)]
pub struct Notation {
    write_unpadded: fn(&mut Vec<u8>, f64, usize),
    width: usize,
    precision: usize,
}

impl Notation {
    /// Returns `None` if `format` has flags or literal text, or too large a precision.
    pub fn new(format: &[u8]) -> Option<Self> {
        let (specifier, modifiers) = format.strip_prefix(b"%")?.split_last()?;
        let modifiers = str::from_utf8(modifiers.strip_suffix(b"l").unwrap_or(modifiers)).ok()?;
        let (width, precision) = modifiers.split_once('.').unwrap_or((modifiers, "6"));
        let parse_digits = |digits: &str| {
            digits
                .bytes()
                .all(|byte| byte.is_ascii_digit())
                .then(|| format!("0{digits}").parse::<u8>().ok())
                .flatten()
        };
        let write_unpadded = match specifier {
            b'g' => |output: &mut _, value, precision: usize| {
                decimal::write_general(output, value, precision.max(1))
            },
            b'e' => decimal::write_scientific,
            b'f' => decimal::write_fixed,
            _ => return None,
        };
        (!width.starts_with('0')).then_some(Self {
            write_unpadded,
            width: parse_digits(width)?.into(),
            precision: Some(parse_digits(precision)?.into())
                .filter(|&precision| precision <= decimal::MAX_PRECISION)?,
        })
    }

    #[inline]
    pub fn write_float(&self, output: &mut Vec<u8>, value: f64) {
        let start = output.len();
        (self.write_unpadded)(output, value, self.precision);
        if let Some(padding_width @ 1..) = (start + self.width).checked_sub(output.len()) {
            output.splice(start..start, std::iter::repeat_n(b' ', padding_width));
        }
    }
}

/// The settings of upstream's `h5tool_format_t` that apply to a single value.
#[derive(Clone, Debug, Default)]
pub struct ValueStyle {
    /// The notations for floats of up to 4 bytes and of up to 8 bytes.
    pub float_notations: [Option<Notation>; 2],
    pub quoting: Quoting,
    /// Whether a one-byte integer is printed as a character.
    pub prints_bytes_as_characters: bool,
    /// The prefix, element separator and suffix of an array.
    pub array_delimiters: [Vec<u8>; 3],
    /// Whether a space follows the element separator.
    pub has_space_after_separator: bool,
    /// The prefix, member separator and suffix of a compound, and the text that precedes its first member
    /// and follows its last.
    pub compound_delimiters: [Vec<u8>; 4],
    pub member_name_template: Template,
    /// Whether compound members and array rows are indented.
    pub indents_nested_values: bool,
    /// The text of one indentation level.
    pub indent: Vec<u8>,
    pub indent_level: usize,
    /// Replaces an indentation level of 0.
    pub default_indent_level: usize,
}

#[derive(Debug)]
enum FormatStep {
    Literal(Vec<u8>),
    Integer(NumberFormat),
    Float(NumberFormat, Notation),
    FixedString {
        size: usize,
        is_null_terminated: bool,
        quoting: Quoting,
    },
    Character(Quoting),
    Enumeration(Enumeration),
    Array {
        element_steps: Vec<(usize, FormatStep)>,
        element_size: usize,
        element_count: usize,
        row_length: usize,
        /// The separator between the elements of a row, and the separator between rows.
        separators: [Vec<u8>; 2],
    },
}

/// Formats values of one datatype.
#[derive(Debug)]
pub struct Formatter {
    value_size: usize,
    /// Each step, with the byte offset of its input in the value.
    steps: Vec<(usize, FormatStep)>,
}

impl ValueStyle {
    fn build_indentation(&self, indent_level: usize) -> Vec<u8> {
        self.indent.repeat(if indent_level > 0 { indent_level } else { self.default_indent_level })
    }

    /// Appends the steps that format a value of type `descriptor` at byte `offset`.
    /// Returns `None` for a datatype that upstream's code must format.
    fn append_steps(
        &self,
        steps: &mut Vec<(usize, FormatStep)>,
        descriptor: &TypeDescriptor,
        offset: usize,
        indent_level: usize,
    ) -> Option<()> {
        let append_literal = |steps: &mut Vec<_>, literal: &[u8]| match steps.last_mut() {
            Some((_, FormatStep::Literal(previous))) => previous.extend(literal),
            _ => steps.push((0, FormatStep::Literal(literal.to_vec()))),
        };
        let is_printed_verbatim = |name: &Vec<u8>| {
            name.len() < 1000
                && name.iter().all(|byte| (b' '..=b'~').contains(byte) && !b"'\"\\?".contains(byte))
        };
        let step = match descriptor.class() {
            TypeClass::Number(format) if format.is_float() => {
                FormatStep::Float(*format, (*self.float_notations.get((format.size() - 1) / 4)?)?)
            }
            TypeClass::Number(format) if self.prints_bytes_as_characters && format.size() == 1 => {
                format.native_type().map(|_| FormatStep::Character(self.quoting))?
            }
            TypeClass::Number(format) => FormatStep::Integer(*format),
            TypeClass::FixedString(padding) => FormatStep::FixedString {
                size: descriptor.size(),
                is_null_terminated: *padding == Padding::NullTerminated,
                quoting: self.quoting,
            },
            TypeClass::Enumeration(enumeration)
                if enumeration.members.iter().all(|(_, name)| is_printed_verbatim(name)) =>
            {
                FormatStep::Enumeration(enumeration.clone())
            }
            TypeClass::Array(element, dims) => {
                let mut element_steps = Vec::new();
                self.append_steps(&mut element_steps, element, 0, indent_level + 1)?;
                let [prefix, separator, suffix] = &self.array_delimiters;
                let build_line_separator =
                    |newline: &[u8]| [separator, newline, &self.build_indentation(indent_level + 1)].concat();
                let element_separator = match self.has_space_after_separator {
                    true if element.contains_class(|class| matches!(class, TypeClass::Array(..))) => {
                        build_line_separator(b"\n ")
                    }
                    true => [separator, &b" "[..]].concat(),
                    false => separator.clone(),
                };
                let separators = [
                    element_separator.clone(),
                    if self.indents_nested_values { build_line_separator(b"\n") } else { element_separator },
                ];
                append_literal(steps, prefix);
                steps.push((
                    offset,
                    FormatStep::Array {
                        element_steps,
                        element_size: element.size(),
                        element_count: descriptor.size() / element.size(),
                        row_length: *dims.last()? as usize,
                        separators,
                    },
                ));
                append_literal(steps, suffix);
                return Some(());
            }
            TypeClass::Compound(members) => {
                let [prefix, separator, suffix, inner_delimiter] = &self.compound_delimiters;
                append_literal(steps, prefix);
                for (index, member) in members.iter().enumerate() {
                    let mut label = if index == 0 { inner_delimiter } else { separator }.clone();
                    label.extend(
                        self.build_indentation(indent_level + 1)
                            .iter()
                            .filter(|_| self.indents_nested_values),
                    );
                    self.member_name_template.write_text(&mut label, |label| label.extend(&member.name));
                    append_literal(steps, &label);
                    self.append_steps(steps, &member.descriptor, offset + member.offset, indent_level + 1)?;
                }
                if self.indents_nested_values {
                    append_literal(
                        steps,
                        &[inner_delimiter.clone(), self.build_indentation(indent_level)].concat(),
                    );
                }
                append_literal(steps, suffix);
                return Some(());
            }
            _ => return None,
        };
        steps.push((offset, step));
        Some(())
    }

    /// Returns `None` if upstream's code must format values of type `descriptor`.
    pub fn build_formatter(&self, descriptor: &TypeDescriptor) -> Option<Formatter> {
        let mut steps = Vec::new();
        self.append_steps(&mut steps, descriptor, 0, self.indent_level)
            .map(|()| Formatter { value_size: descriptor.size(), steps })
    }
}

#[inline]
fn write_integer_value(output: &mut Vec<u8>, format: &NumberFormat, bytes: &[u8]) {
    match format.decode_exact_f64(bytes) {
        Some(value) => decimal::write_integer(output, value < 0.0, (value as i64).unsigned_abs().into()),
        None => {
            let number = format.decode_number(bytes);
            decimal::write_integer(
                output,
                number.is_negative,
                number.to_abs_integer().expect("the format is an integer"),
            );
        }
    }
}

/// Writes an enumeration value that has no name as hexadecimal bytes, in native byte order.
fn write_unnamed_enum_value(output: &mut Vec<u8>, format: &NumberFormat, bytes: &[u8]) {
    let mut bytes = bytes[..format.size()].to_vec();
    if (format.order() == ByteOrder::Big) != cfg!(target_endian = "big") {
        bytes.reverse();
    }
    let hex_bytes: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    _ = write!(output, "{}{}", if bytes.len() == 1 { "0x" } else { "" }, hex_bytes.join(":"));
}

fn write_value(steps: &[(usize, FormatStep)], output: &mut Vec<u8>, value: &[u8]) {
    for (offset, step) in steps {
        let bytes = &value[*offset..];
        match step {
            FormatStep::Literal(literal) => output.extend_from_slice(literal),
            FormatStep::Integer(format) => write_integer_value(output, format, bytes),
            FormatStep::Float(format, notation) => notation.write_float(
                output,
                format.decode_exact_f64(bytes).unwrap_or_else(|| format.decode_number(bytes).to_f64()),
            ),
            FormatStep::FixedString { size, is_null_terminated, quoting } => {
                let terminator_index =
                    bytes[..*size].iter().position(|&byte| *is_null_terminated && byte == 0);
                quoting.write_string(output, &bytes[..terminator_index.unwrap_or(*size)]);
            }
            FormatStep::Character(quoting) => quoting.write_character(output, bytes[0]),
            FormatStep::Enumeration(enumeration) => match enumeration.find_name(bytes) {
                Some(name) => output.extend_from_slice(name),
                None => write_unnamed_enum_value(output, &enumeration.format, bytes),
            },
            FormatStep::Array { element_steps, element_size, element_count, row_length, separators } => {
                for (index, element) in bytes.chunks(*element_size).take(*element_count).enumerate() {
                    if index > 0 {
                        output.extend_from_slice(&separators[usize::from(index % row_length == 0)]);
                    }
                    write_value(element_steps, output, element);
                }
            }
        }
    }
}

impl Formatter {
    pub fn format_values(&self, values: &[u8]) -> FormattedValues {
        let value_count = values.len() / self.value_size;
        let mut formatted = FormattedValues {
            text: Vec::with_capacity(12 * value_count),
            end_offsets: Vec::with_capacity(value_count),
        };
        for value in values.chunks_exact(self.value_size) {
            write_value(&self.steps, &mut formatted.text, value);
            formatted.end_offsets.push(formatted.text.len());
        }
        formatted
    }
}
