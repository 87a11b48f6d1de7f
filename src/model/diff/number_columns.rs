//! Compares two columns of numbers with vector instructions.

use super::limit::{FastVerdict, SPLIT_EXPONENTS, WideFloat, subtract_wide};
use super::plan::{BLOCK_LENGTH, FormatPair};
use super::tolerance::{FastTestUser, ToleranceTest};
use crate::model::datatype::numbers::{ByteOrder, NativeNumber, Number, NumberFormat};
use multiversion::multiversion;

/// The bias of an x87 long double's exponent, if its significand is taken as an integer.
const X87_BIAS: i32 = 16383 + 63;

/// At most [`BLOCK_LENGTH`] numbers, which are `stride` bytes apart. The first starts at `bytes[0]`.
#[derive(Clone, Copy)]
pub struct NumberColumn<'a> {
    pub format: NumberFormat,
    pub bytes: &'a [u8],
    pub stride: usize,
}

impl NumberColumn<'_> {
    pub fn get_number(&self, index: usize) -> Number {
        self.format.decode_number(&self.bytes[index * self.stride..])
    }

    /// Sets each of `values` to `decode` of the corresponding number's bytes, in little-endian order.
    #[inline(always)]
    fn decode_each<const SIZE: usize, T>(&self, values: &mut [T], decode: impl Fn([u8; SIZE]) -> T) {
        let reverse_bytes = |bytes: &[u8; SIZE]| std::array::from_fn(|index| bytes[SIZE - 1 - index]);
        let contiguous = values.iter_mut().zip(self.bytes.as_chunks::<SIZE>().0);
        match (self.stride == SIZE, self.format.order() == ByteOrder::Big) {
            (true, false) => contiguous.for_each(|(value, bytes)| *value = decode(*bytes)),
            (true, true) => contiguous.for_each(|(value, bytes)| *value = decode(reverse_bytes(bytes))),
            (false, is_big_endian) => {
                for (value, bytes) in values.iter_mut().zip(self.bytes.chunks(self.stride)) {
                    let bytes = bytes.first_chunk().expect("bytes contains a complete value");
                    *value = decode(if is_big_endian { reverse_bytes(bytes) } else { *bytes });
                }
            }
        }
    }

    /// The format must [fit in a double](NumberFormat::fits_in_double).
    #[inline(always)]
    fn decode_doubles(&self, values: &mut [f64]) {
        if let Some(native_type) = self.format.native_type() {
            with_native_type!(native_type, T => self.decode_each(values, |bytes| T::from_le_bytes(bytes) as f64));
        } else if let Some(decode) = self.format.get_half_float_decoder() {
            self.decode_each(values, |bytes| decode(u16::from_le_bytes(bytes)));
        } else {
            values.iter_mut().enumerate().for_each(|(index, value)| *value = self.get_number(index).to_f64());
        }
    }

    #[inline(always)]
    fn decode_wide_floats(&self, length: usize) -> [[f64; BLOCK_LENGTH]; 3] {
        let [mut high, mut low, mut error] = [[0.0; BLOCK_LENGTH]; 3];
        if self.format.fits_in_double() {
            self.decode_doubles(&mut high[..length]);
            return [high, low, error];
        }
        // Each number as a significand, and as an x87 sign and exponent.
        let mut parts = [[0u64; 2]; BLOCK_LENGTH];
        let normalize = |is_negative: bool, magnitude: u64| {
            let shift = magnitude.leading_zeros() % 64;
            [magnitude << shift, u64::from(is_negative) << 15 | (X87_BIAS as u64 - u64::from(shift))]
        };
        match self.format.native_type() {
            Some(NativeNumber::I64) => self.decode_each(&mut parts[..length], |bytes| {
                let value = i64::from_le_bytes(bytes);
                normalize(value < 0, value.unsigned_abs())
            }),
            Some(_) => {
                self.decode_each(&mut parts[..length], |bytes| normalize(false, u64::from_le_bytes(bytes)))
            }
            None if self.format.is_x87() => self.decode_each(&mut parts[..length], |bytes| {
                let bits = u128::from_le_bytes(bytes);
                [bits as u64, (bits >> 64) as u64 & 0xffff]
            }),
            None => parts.fill([1, 0]),
        }
        let mut are_all_decoded = true;
        for (index, &[significand, sign_and_exponent]) in parts.iter().enumerate().take(length) {
            let exponent = (sign_and_exponent & 0x7fff) as i32 - X87_BIAS;
            let is_normal = (significand >> 63 == 1) & SPLIT_EXPONENTS.contains(&exponent);
            let is_zero = (significand == 0) & (sign_and_exponent & 0x7fff != 0x7fff);
            let exponent = if is_normal { exponent } else { 0 };
            let number = WideFloat::from_significand(sign_and_exponent >> 15 == 1, significand, exponent);
            (high[index], low[index]) = (number.high, number.low);
            error[index] = if is_normal | is_zero { 0.0 } else { 1.0 };
            are_all_decoded &= is_normal | is_zero;
        }
        for index in (0..length).take_while(|_| !are_all_decoded) {
            if error[index] != 0.0 {
                WideFloat { high: high[index], low: low[index], error: error[index] } =
                    WideFloat::from_number(self.get_number(index));
            }
        }
        [high, low, error]
    }

    /// The format must be a native integer of up to 16 bits.
    #[inline(always)]
    fn decode_narrow_integers(&self, length: usize) -> [i32; BLOCK_LENGTH] {
        let mut values = [0; BLOCK_LENGTH];
        let native_type = self.format.native_type().expect("the format is native");
        with_native_type!(native_type, T => self.decode_each(&mut values[..length], |bytes| T::from_le_bytes(bytes) as i32));
        values
    }

    /// The format must be a native integer.
    #[inline(always)]
    fn decode_integers(&self, length: usize) -> [i128; BLOCK_LENGTH] {
        let mut values = [0; BLOCK_LENGTH];
        let native_type = self.format.native_type().expect("the format is native");
        with_native_type!(native_type, T => self.decode_each(&mut values[..length], |bytes| T::from_le_bytes(bytes) as i128));
        values
    }
}

/// Calls `$body` with `$get_pair` as a function from an index to the two numbers as [`WideFloat`]s, and with the
/// constant `$is_wide`. The buffers stay on the stack of the caller, which is compiled for each instruction set.
macro_rules! with_float_pairs {
    ($columns:expr, $length:expr, |$get_pair:ident, $is_wide:ident| $body:expr) => {
        if $columns.iter().all(|column| column.format.fits_in_double()) {
            const $is_wide: bool = false;
            let mut values = [[0.0; BLOCK_LENGTH]; 2];
            $columns[0].decode_doubles(&mut values[0][..$length]);
            $columns[1].decode_doubles(&mut values[1][..$length]);
            let $get_pair =
                |index: usize| [WideFloat::from_f64(values[0][index]), WideFloat::from_f64(values[1][index])];
            $body
        } else {
            const $is_wide: bool = true;
            let parts = [$columns[0].decode_wide_floats($length), $columns[1].decode_wide_floats($length)];
            let get_number = |side: usize, index: usize| WideFloat {
                high: parts[side][0][index],
                low: parts[side][1][index],
                error: parts[side][2][index],
            };
            let $get_pair = |index: usize| [get_number(0, index), get_number(1, index)];
            $body
        }
    };
}

/// Runs a fast test on each pair, and returns whether any result is inconclusive.
struct VerdictWriter<'a, F> {
    get_pair: F,
    /// 0 for an equal pair, 1 for a different one, and [`INCONCLUSIVE`] otherwise.
    verdicts: &'a mut [u8],
}

const INCONCLUSIVE: u8 = 2;

impl<F: Fn(usize) -> [WideFloat; 2]> FastTestUser for VerdictWriter<'_, F> {
    type Output = bool;

    #[inline(always)]
    fn use_test(self, test_pair: impl Fn(WideFloat, WideFloat) -> FastVerdict) -> bool {
        // Lanes as wide as a double keep the loop free of packing instructions.
        let mut wide_verdicts = [0u64; BLOCK_LENGTH];
        for (index, verdict) in wide_verdicts.iter_mut().enumerate().take(self.verdicts.len()) {
            let [first, second] = (self.get_pair)(index);
            let FastVerdict { is_equal, is_different } = test_pair(first, second);
            *verdict = if is_equal {
                0
            } else if is_different {
                1
            } else {
                INCONCLUSIVE.into()
            };
        }
        self.verdicts
            .iter_mut()
            .zip(&wide_verdicts)
            .for_each(|(verdict, wide_verdict)| *verdict = *wide_verdict as u8);
        self.verdicts.iter().fold(0, |all, verdict| all | verdict) >= INCONCLUSIVE
    }
}

/// Sets each of `verdicts` to 1 if the corresponding numbers of `columns` differ, and otherwise to 0.
#[multiversion(targets("x86_64+avx2+fma+bmi2+lzcnt"))]
pub fn mark_differences(columns: [NumberColumn<'_>; 2], test: ToleranceTest<'_>, verdicts: &mut [u8]) {
    let length = verdicts.len();
    let formats = FormatPair(columns.map(|column| column.format));
    let are_native_integers =
        formats.0.iter().all(|format| format.native_type().is_some() && !format.is_float());
    if are_native_integers && formats.0[0] == formats.0[1] && matches!(test, ToleranceTest::Identical { .. })
    {
        let native_type = formats.0[0].native_type().expect("the format is native");
        return with_native_type!(native_type, T => {
            let mut values = [[T::default(); BLOCK_LENGTH]; 2];
            columns[0].decode_each(&mut values[0][..length], T::from_le_bytes);
            columns[1].decode_each(&mut values[1][..length], T::from_le_bytes);
            for ((verdict, first), second) in verdicts.iter_mut().zip(&values[0]).zip(&values[1]) {
                *verdict = (first != second).into();
            }
        });
    } else if are_native_integers
        && formats.0.iter().all(|format| format.size() <= 2)
        && let Some(is_different) = test.get_integer_terms().and_then(|terms| terms.get_narrow_test())
    {
        let [first, second] =
            [columns[0].decode_narrow_integers(length), columns[1].decode_narrow_integers(length)];
        for ((verdict, &first), &second) in verdicts.iter_mut().zip(&first).zip(&second) {
            *verdict = is_different(first, second).into();
        }
        return;
    } else if are_native_integers
        && !formats.0.iter().all(NumberFormat::fits_in_double)
        && let Some(terms) = test.get_integer_terms()
    {
        let [first, second] = [columns[0].decode_integers(length), columns[1].decode_integers(length)];
        for ((verdict, &first), &second) in verdicts.iter_mut().zip(&first).zip(&second) {
            *verdict = terms.is_different(first, second).into();
        }
        return;
    }
    let is_inconclusive = with_float_pairs!(columns, length, |get_pair, IS_WIDE| {
        test.run_fast_test::<IS_WIDE, _>(VerdictWriter { get_pair, verdicts })
    });
    for index in (0..length).take_while(|_| is_inconclusive) {
        if verdicts[index] == INCONCLUSIVE {
            let [first, second] = columns.map(|column| column.get_number(index));
            verdicts[index] = test.is_different_with_big_integers(first, second).into();
        }
    }
}

/// The pairs of two columns that matter for a summary.
#[derive(Default)]
pub struct ColumnExtremes {
    /// The largest absolute and the largest relative difference of finite numbers, each with its first index.
    pub maxima: [(f64, usize); 2],
    /// The number of pairs with exactly one NaN.
    pub nan_count: u64,
    /// The number of other unequal pairs with an infinity.
    pub infinity_count: u64,
    /// The indexes of the pairs whose difference is outside the range of doubles. They are not in `maxima`.
    pub unmeasured_indexes: Vec<usize>,
}

#[multiversion(targets("x86_64+avx2+fma+bmi2+lzcnt"))]
pub fn find_extremes(columns: [NumberColumn<'_>; 2], length: usize) -> ColumnExtremes {
    let mut extremes = ColumnExtremes::default();
    let mut differences = [[0.0; BLOCK_LENGTH]; 2];
    with_float_pairs!(columns, length, |get_pair, IS_WIDE| {
        for index in 0..length.min(BLOCK_LENGTH) {
            let [first, second] = get_pair(index);
            let are_finite = first.high.is_finite() & second.high.is_finite();
            let has_nan = first.high.is_nan() | second.high.is_nan();
            extremes.nan_count += u64::from(first.high.is_nan() != second.high.is_nan());
            extremes.infinity_count += u64::from(!are_finite & !has_nan & (first.high != second.high));
            let difference = subtract_wide::<IS_WIDE>(first, second);
            let absolute = if difference.error.is_finite() { difference.high.abs() } else { f64::NAN };
            let absolute = if are_finite { absolute } else { 0.0 };
            differences[0][index] = absolute;
            differences[1][index] = if are_finite & (first.high != 0.0) {
                absolute / (first.high + first.low).abs()
            } else {
                0.0
            };
        }
    });
    if differences[0].iter().fold(false, |any, absolute| any | !absolute.is_finite()) {
        extremes.unmeasured_indexes =
            (0..length).filter(|&index| !differences[0][index].is_finite()).collect();
        extremes
            .unmeasured_indexes
            .iter()
            .for_each(|&index| [differences[0][index], differences[1][index]] = [0.0; 2]);
    }
    for (maximum, differences) in extremes.maxima.iter_mut().zip(&differences) {
        // Non-negative doubles have the order of their bits.
        let max_bits =
            differences.iter().fold(0, |max_bits, difference| max_bits.max(difference.to_bits() as i64))
                as u64;
        let index = differences.iter().position(|difference| difference.to_bits() == max_bits);
        *maximum = (f64::from_bits(max_bits), index.unwrap_or(0));
    }
    extremes
}
