//! Formats the lines in which h5diff lists differences, as upstream does.

use super::plan::FormatPair;
use super::summary::{compute_differences, estimate_differences};
use super::values::Difference;
use crate::model::datatype::numbers::Number;
use crate::model::format::decimal::{self, write_general, write_padded};
use crate::model::format::strings::Quoting;
use std::io::Write;

/// The table of differences for one dataset or attribute.
pub struct DifferenceListing<'a> {
    pub text: Vec<u8>,
    pub names: [&'a [u8]; 2],
    pub dims: &'a [u64],
    /// Whether the tolerance is relative, which adds a column for the relative difference.
    pub is_relative: bool,
    pub has_heading: bool,
}

const COLUMN_WIDTH: usize = 15;

fn write_column(output: &mut Vec<u8>, width: usize, write_content: impl FnOnce(&mut Vec<u8>)) {
    write_padded(output, width, write_content);
    output.push(b' ');
}

/// Returns the four numeric columns: both numbers, their absolute difference and their relative difference,
/// as C computes them in a floating-point type of `float_size` bytes.
fn compute_float_columns(float_size: usize, [first, second]: [f64; 2]) -> [f64; 4] {
    // Upstream's absolute value negates a NaN, and the CPU produces a negative NaN from two infinities.
    let compute_abs = |value: f64| match [first, second].into_iter().find(|operand| operand.is_nan()) {
        Some(nan) => -nan,
        None => value.abs(),
    };
    let [first_f32, second_f32] = [first as f32, second as f32];
    let is_single_precision =
        float_size <= 4 && [f64::from(first_f32), f64::from(second_f32)] == [first, second];
    let [difference, relative_difference] = if is_single_precision {
        [first_f32 - second_f32, 1.0 - second_f32 / first_f32].map(f64::from)
    } else {
        [first - second, 1.0 - second / first]
    };
    [first, second, compute_abs(difference), compute_abs(relative_difference)]
}

/// Writes `value`, and returns true, if an error of a few ULPs in it cannot change the text.
fn write_estimate(output: &mut Vec<u8>, value: f64, precision: usize) -> bool {
    let start = output.len();
    write_general(output, value * (1.0 - 16.0 * f64::EPSILON), precision);
    let end = output.len();
    write_general(output, value * (1.0 + 16.0 * f64::EPSILON), precision);
    let is_certain = value.is_normal() && output[start..end] == output[end..];
    output.truncate(if is_certain { end } else { start });
    is_certain
}

/// `column` is an index into the result of [`compute_float_columns`].
fn write_float_field(
    output: &mut Vec<u8>,
    formats: FormatPair,
    pair: [Number; 2],
    column: usize,
    precision: usize,
) {
    let float_size = formats.get_common_float_size().expect("at least one format is a float");
    let [first, second] = pair;
    let exceeds_f64 = float_size > 8 || pair.iter().any(|number| number.to_exact_f64().is_none());
    let estimate_value = || match column {
        0 | 1 => Some(pair[column].to_f64()),
        _ => estimate_differences(pair).map(|differences| differences[column - 2]),
    };
    if exceeds_f64 && estimate_value().is_some_and(|value| write_estimate(output, value, precision)) {
        return;
    }
    let exact_value = exceeds_f64.then(|| match column {
        0 | 1 => pair[column].to_abs_ratio(),
        2 => first.abs_diff(second),
        _ => Some(first.abs_diff(second)?.divide_by(&first.to_abs_ratio().filter(|_| !first.is_zero())?)),
    });
    match exact_value.flatten() {
        Some(value) => {
            decimal::write_general_ratio(output, column < 2 && pair[column].is_negative, &value, precision)
        }
        None => write_general(
            output,
            compute_float_columns(float_size, pair.map(Number::to_f64))[column],
            precision,
        ),
    }
}

/// `column` has the same meaning as in [`write_float_field`].
fn write_integer_field(output: &mut Vec<u8>, [first, second]: [Number; 2], column: usize) {
    let number = [first, second][column.min(1)];
    match column {
        0 | 1 => decimal::write_integer(
            output,
            number.is_negative,
            number.to_abs_integer().expect("the format is an integer"),
        ),
        2 => match first.integer_abs_diff(second) {
            Some(difference) => decimal::write_integer(output, false, difference),
            None => output.extend(first.abs_diff(second).expect("integers are finite").0.to_string().bytes()),
        },
        _ => decimal::write_fixed(output, compute_differences([first, second])[1], 6),
    }
}

fn write_escaped_character(output: &mut Vec<u8>, byte: u8) {
    Quoting { uses_escapes: true, max_run_length: 0 }.write_character(output, byte);
}

impl DifferenceListing<'_> {
    fn write_heading(&mut self, is_relative: bool) {
        let output = &mut self.text;
        let dims: Vec<_> = self.dims.iter().map(u64::to_string).collect();
        let size = if dims.is_empty() { "H5S_SCALAR".to_owned() } else { format!("[{}]", dims.join("x")) };
        _ = writeln!(output, "{:16}{size}{:11}{size}", "size:", "");
        for title in [b"position", self.names[0], self.names[1]] {
            write_column(output, COLUMN_WIDTH, |output| output.extend(title));
        }
        _ = match is_relative {
            true => writeln!(output, "{:15} {:15}\n{:-<72}", "difference", "relative", ""),
            false => writeln!(output, "{:20}\n{:-<60}", "difference", ""),
        };
    }

    /// Writes the heading before the first line, and then `position`. For a scalar string,
    /// `character_index` is printed as the position.
    fn start_line(&mut self, position: &[u64], character_index: Option<usize>, is_relative: bool) {
        if !std::mem::replace(&mut self.has_heading, true) {
            self.write_heading(is_relative);
        }
        let output = &mut self.text;
        match (position, character_index) {
            ([], Some(index)) => _ = write!(output, "[ {index}]"),
            ([], None) => output.extend(b"      "),
            _ => {
                output.extend(b"[ ");
                position.iter().for_each(|&coordinate| {
                    write_column(output, 0, |output| decimal::write_integer(output, false, coordinate.into()))
                });
                output.push(b']');
            }
        }
        output.extend([b' '; 10]);
    }

    /// Writes a line for a kind of difference that upstream has no format for.
    pub fn write_message(&mut self, position: &[u64], message: &str) {
        let position: String = position.iter().map(|coordinate| format!("{coordinate} ")).collect();
        _ = writeln!(self.text, "[ {position}]          {message}");
    }

    pub fn write_difference(&mut self, position: &[u64], difference: Difference) {
        match difference {
            Difference::SequenceLengths([first, second]) => {
                return self.write_message(position, &format!("sequences of {first} and {second} elements"));
            }
            Difference::Characters(index, [first, second]) => {
                self.start_line(position, Some(index), false);
                self.text.extend(b"  ");
                write_escaped_character(&mut self.text, first);
                self.text.extend([b' '; 12]);
                write_escaped_character(&mut self.text, second);
            }
            Difference::EnumNames(names) => {
                self.start_line(position, None, false);
                let [first, second] = names.map(|name| name.unwrap_or(b"**INVALID VALUE**"));
                write_column(&mut self.text, 16, |output| output.extend(first));
                write_padded(&mut self.text, 17, |output| output.extend(second));
            }
            Difference::Numbers(formats, pair) => {
                let is_relative = self.is_relative && !pair.iter().any(Number::is_nan);
                let precision = if is_relative { 10 } else { 6 };
                self.start_line(position, None, is_relative);
                self.write_numeric_columns(is_relative, pair[0].is_zero(), |output, column| {
                    match formats.get_common_float_size() {
                        Some(_) => write_float_field(output, formats, pair, column, precision),
                        None => write_integer_field(output, pair, column),
                    }
                });
            }
            Difference::Complex(formats, [real, imaginary]) => {
                let is_relative =
                    self.is_relative && ![real, imaginary].as_flattened().iter().any(Number::is_nan);
                let precision = if is_relative { 10 } else { 6 };
                self.start_line(position, None, is_relative);
                let is_divisor_zero = real[0].is_zero() || imaginary[0].is_zero();
                self.write_numeric_columns(is_relative, is_divisor_zero, |output, column| {
                    let mut imaginary_text = Vec::new();
                    write_float_field(&mut imaginary_text, formats, imaginary, column, precision);
                    if column == 3 {
                        output.push(b'(');
                        write_padded(output, 14, |output| {
                            write_float_field(output, formats, real, column, precision)
                        });
                        _ = write!(output, ",{:>14})", String::from_utf8_lossy(&imaginary_text));
                    } else {
                        write_float_field(output, formats, real, column, precision);
                        let plus_sign = (imaginary_text[0] != b'-').then_some(b'+');
                        output.extend(plus_sign.into_iter().chain(imaginary_text).chain(*b"i"));
                    }
                });
            }
        }
        self.text.push(b'\n');
    }

    fn write_numeric_columns(
        &mut self,
        is_relative: bool,
        is_divisor_zero: bool,
        write_field: impl Fn(&mut Vec<u8>, usize),
    ) {
        let output = &mut self.text;
        (0..3).for_each(|column| write_column(output, COLUMN_WIDTH, |output| write_field(output, column)));
        match (is_relative, is_divisor_zero) {
            (false, _) => _ = output.pop(),
            (true, true) => output.extend(b"not comparable"),
            (true, false) => write_padded(output, 14, |output| write_field(output, 3)),
        }
    }
}
