//! Formats numbers as C's `printf` does.
//!
//! A float is scaled, in `f64` arithmetic, to an integer with the requested number of digits. The error is
//! at most a few ULPs, so the result rounds correctly unless its fractional part is close to 0.5. Those
//! rare values fall back to Rust's exact formatting.

use crate::model::datatype::numbers::Ratio;
use num_bigint::BigUint;
use std::fmt::NumBuffer;
use std::io::{Cursor, Write};

/// Calls `write_content`, and pads what it appends to `output` with trailing spaces to `width` bytes.
pub fn write_padded(output: &mut Vec<u8>, width: usize, write_content: impl FnOnce(&mut Vec<u8>)) {
    let start = output.len();
    write_content(output);
    output.resize(output.len().max(start + width), b' ');
}

#[inline]
pub fn write_integer(output: &mut Vec<u8>, is_negative: bool, magnitude: u128) {
    if is_negative {
        output.push(b'-');
    }
    match u64::try_from(magnitude) {
        Ok(digit @ ..10) => output.push(b'0' + digit as u8),
        Ok(magnitude) => output.extend_from_slice(magnitude.format_into(&mut NumBuffer::new()).as_bytes()),
        Err(_) => output.extend_from_slice(magnitude.format_into(&mut NumBuffer::new()).as_bytes()),
    }
}

/// The powers of ten that `f64` represents exactly.
const POWERS_OF_TEN: [f64; 23] = {
    let mut powers = [1.0; 23];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10.0;
        exponent += 1;
    }
    powers
};

/// Returns `value * 10^exponent` rounded to the nearest integer, or `None` if floating-point error could
/// change the result.
#[inline]
fn round_scaled_value(value: f64, exponent: i32) -> Option<u64> {
    let factor = *POWERS_OF_TEN.get(exponent.unsigned_abs() as usize).or(POWERS_OF_TEN.last())?;
    let extra_factor = *POWERS_OF_TEN.get((exponent.unsigned_abs() as usize).saturating_sub(22))?;
    let scaled = if exponent < 0 { value / factor / extra_factor } else { value * factor * extra_factor };
    let integer_part = scaled as i64;
    let offset_from_half = scaled - integer_part as f64 - 0.5;
    (scaled < 1e15 && offset_from_half.abs() > scaled * (2.0 * f64::EPSILON))
        .then(|| integer_part as u64 + u64::from(offset_from_half > 0.0))
}

/// Calls `write_digits` with `digit_count` significant digits of `value`, and with the decimal exponent of
/// the first digit. `value` must be finite and non-negative.
#[inline]
fn with_significant_digits(value: f64, digit_count: usize, write_digits: impl FnOnce(&[u8], i32)) {
    // 78913 / 2¹⁸ approximates log10(2). The decimal exponent is `min_exponent` or `min_exponent + 1`.
    let min_exponent = (((value.to_bits() >> 52) as i32 - 1023) * 78913) >> 18;
    let try_fast_path = || {
        let limit = *POWERS_OF_TEN[..16].get(digit_count)? as u64;
        let digits = round_scaled_value(value, digit_count as i32 - 1 - min_exponent)?;
        if digits < limit {
            Some((digits, min_exponent))
        } else {
            Some((round_scaled_value(value, digit_count as i32 - 2 - min_exponent)?, min_exponent + 1))
        }
    };
    if let Some((digits, exponent)) = try_fast_path() {
        return write_digits(digits.format_into(&mut NumBuffer::new()).as_bytes(), exponent);
    }
    let mut buffer = Cursor::new([0; MAX_PRECISION + 8]);
    write!(buffer, "{value:.*e}", digit_count - 1).expect("digit_count is at most MAX_PRECISION");
    let length = buffer.position() as usize;
    let text = &mut buffer.get_mut()[..length];
    let start = usize::from(digit_count > 1);
    text[start] = text[0];
    let exponent =
        str::from_utf8(&text[start + digit_count + 1..]).ok().and_then(|exponent| exponent.parse().ok());
    write_digits(&text[start..start + digit_count], exponent.expect("`{:e}` prints an exponent"))
}

/// The maximum precision that a format string may request.
pub const MAX_PRECISION: usize = 60;

fn write_scientific_digits(output: &mut Vec<u8>, digits: &[u8], exponent: i32) {
    output.push(digits[0]);
    if digits.len() > 1 {
        output.push(b'.');
        output.extend_from_slice(&digits[1..]);
    }
    output.extend_from_slice(if exponent < 0 { b"e-" } else { b"e+" });
    if exponent.abs() < 10 {
        output.push(b'0');
    }
    write_integer(output, false, exponent.unsigned_abs().into());
}

#[inline]
fn write_general_digits(output: &mut Vec<u8>, digits: &[u8], exponent: i32) {
    let trimmed_digits =
        &digits[..digits.iter().rposition(|&digit| digit != b'0').map_or(1, |last| last + 1)];
    match exponent {
        -4..0 => {
            output.extend_from_slice(&b"0.000"[..(1 - exponent) as usize]);
            output.extend_from_slice(trimmed_digits);
        }
        0.. if (exponent as usize) < digits.len() => {
            let point_index = exponent as usize + 1;
            output.extend_from_slice(&digits[..point_index]);
            if trimmed_digits.len() > point_index {
                output.push(b'.');
                output.extend_from_slice(&trimmed_digits[point_index..]);
            }
        }
        _ => write_scientific_digits(output, trimmed_digits, exponent),
    }
}

/// Writes the sign of `value`, then `nan` or `inf` if applicable. Returns the absolute value if it is finite.
#[inline]
fn write_sign_and_non_finite(output: &mut Vec<u8>, value: f64) -> Option<f64> {
    if value.is_sign_negative() {
        output.push(b'-');
    }
    if !value.is_finite() {
        output.extend_from_slice(if value.is_nan() { b"nan" } else { b"inf" });
    }
    value.is_finite().then_some(value.abs())
}

/// Writes `value` as `%.<precision>g` does.
#[inline]
pub fn write_general(output: &mut Vec<u8>, value: f64, precision: usize) {
    match write_sign_and_non_finite(output, value) {
        Some(0.0) => output.push(b'0'),
        Some(magnitude) => with_significant_digits(magnitude, precision.max(1), |digits, exponent| {
            write_general_digits(output, digits, exponent)
        }),
        None => {}
    }
}

/// Writes `value` as `%.<precision>e` does.
pub fn write_scientific(output: &mut Vec<u8>, value: f64, precision: usize) {
    if let Some(magnitude) = write_sign_and_non_finite(output, value) {
        with_significant_digits(magnitude, precision + 1, |digits, exponent| {
            write_scientific_digits(output, digits, exponent)
        });
    }
}

/// Writes `value` as `%.<precision>f` does.
pub fn write_fixed(output: &mut Vec<u8>, value: f64, precision: usize) {
    let Some(magnitude) = write_sign_and_non_finite(output, value) else { return };
    let Some(digits) = round_scaled_value(magnitude, precision as i32) else {
        _ = write!(output, "{magnitude:.precision$}");
        return;
    };
    let mut buffer = NumBuffer::new();
    let digits = digits.format_into(&mut buffer).as_bytes();
    let (integer_part, fraction) = digits.split_at(digits.len().saturating_sub(precision));
    output.extend_from_slice(if integer_part.is_empty() { b"0" } else { integer_part });
    if precision > 0 {
        output.push(b'.');
        output.resize(output.len() + precision - fraction.len(), b'0');
        output.extend_from_slice(fraction);
    }
}

/// Writes an arbitrary-precision rational number as `%.<precision>g` does.
pub fn write_general_ratio(
    output: &mut Vec<u8>,
    is_negative: bool,
    Ratio(numerator, denominator): &Ratio,
    precision: usize,
) {
    output.extend(is_negative.then_some(b'-'));
    if numerator.bits() == 0 {
        return output.push(b'0');
    }
    let pow10 = |exponent: i32| BigUint::from(10u8).pow(exponent.max(0) as u32);
    let min_exponent = ((numerator.bits() as f64 - denominator.bits() as f64 - 1.0)
        * std::f64::consts::LOG10_2)
        .floor() as i32;
    for exponent in min_exponent.. {
        let shift = precision as i32 - 1 - exponent;
        let [numerator, denominator] = [numerator * pow10(shift), denominator * pow10(-shift)];
        let quotient = &numerator / &denominator;
        let doubled_remainder = (numerator % &denominator) << 1u8;
        let rounds_up =
            doubled_remainder > denominator || (doubled_remainder == denominator && quotient.bit(0));
        let digits = (quotient + u8::from(rounds_up)).to_string();
        if digits.len() == precision {
            return write_general_digits(output, digits.as_bytes(), exponent);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::datatype::numbers::Number;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;

    fn format_float(write_float: fn(&mut Vec<u8>, f64, usize), value: f64, precision: usize) -> String {
        let mut output = Vec::new();
        write_float(&mut output, value, precision);
        String::from_utf8(output).unwrap()
    }

    #[test]
    fn output_matches_printf() {
        let cases = [
            (0.0001, "0.0001"),
            (0.00001, "1e-05"),
            (999999.5, "1e+06"),
            (100000.0, "100000"),
            (-0.0, "-0"),
            (1234.5625, "1234.56"),
            (1.5e300, "1.5e+300"),
            (5e-324, "4.94066e-324"),
            (-f64::NAN, "-nan"),
            (100000.5, "100000"),
            (100001.5, "100002"),
            (0.99999951, "1"),
        ];
        cases
            .into_iter()
            .for_each(|(value, expected)| assert_eq!(format_float(write_general, value, 6), expected));
        assert_eq!(
            [format_float(write_scientific, 0.0, 2), format_float(write_scientific, 25.0, 0)],
            ["0.00e+00", "2e+01"]
        );
        assert_eq!([format_float(write_fixed, -0.004, 2), format_float(write_fixed, 2.5, 0)], ["-0.00", "2"]);
    }

    proptest! {
        #![proptest_config(create_seeded_config(20_000))]
        #[test]
        fn fast_path_matches_exact_formatting(
            significand: u64, shift in 0..64u32, exponent in -130..90i32, precision in 1..19usize,
        ) {
            let value = (significand >> shift) as f64 * 2f64.powi(exponent);
            let mut expected = Vec::new();
            write_general_ratio(&mut expected, false, &Number::from_f64(value).to_abs_ratio().unwrap(), precision);
            prop_assert_eq!(format_float(write_general, value, precision).into_bytes(), expected);
            prop_assert_eq!(format_float(write_fixed, value, precision), format!("{value:.precision$}"));
        }
    }
}
