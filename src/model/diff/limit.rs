//! The test `|a − b| ≤ A + R·|a|`, for exact rational `A` and `R`.
//!
//! With `R = P/Q`, the test is `Q·|a − b| − P·|a| − C ≤ 0`, where `C = A·Q`. For `--rtol=0.1`, `a = 10` and
//! `b = 11`, the left side is `10·1 − 1·10 − 0`, which is exactly 0 although 0.1 is not a double.
//!
//! - Two integers are tested with 128-bit products.
//! - Other numbers are tested with error-free transformations. Each sum or product of doubles becomes a rounded
//!   result and an exact error term. The result is certain unless it is smaller than the rounding error in the sum
//!   of the error terms, and that is 0 wherever the arithmetic is exact.
//! - The few remaining pairs are tested with big integers.

use crate::model::datatype::numbers::{Number, Ratio};
use num_bigint::BigUint;
use std::ops::RangeInclusive;

/// A number as the sum of two doubles.
#[derive(Clone, Copy, Default)]
pub struct WideFloat {
    pub high: f64,
    pub low: f64,
    /// An upper bound on the distance between `high + low` and the number.
    pub error: f64,
}

#[inline(always)]
const fn compute_power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The exponents for which a 64-bit significand is split into two doubles.
pub const SPLIT_EXPONENTS: RangeInclusive<i32> = -1022 + 64..=880 + 64;

/// Exceeds the error of any operation that underflows.
const UNDERFLOW_ERROR: f64 = compute_power_of_two(-1000);
/// Exceeds the relative rounding error of the sum of the error terms.
const TAIL_ERROR: f64 = compute_power_of_two(-48);

impl WideFloat {
    #[inline(always)]
    pub fn from_f64(high: f64) -> Self {
        Self { high, low: 0.0, error: 0.0 }
    }

    #[inline(always)]
    fn scale_by(self, factor: f64) -> Self {
        Self { high: self.high * factor, low: self.low * factor, error: self.error * factor }
    }

    /// Equal numbers give equal results. The error is infinite outside the range of doubles.
    #[inline]
    pub fn from_number(number: Number) -> Self {
        let Some((significand @ 1.., exponent)) = number.to_binary_parts() else {
            return Self::from_f64(number.to_f64());
        };
        let shift = significand.leading_zeros();
        let (significand, exponent) = (significand << shift, exponent - shift as i32);
        if !(-1022..=880).contains(&exponent) {
            return number
                .to_exact_f64()
                .map_or(Self { high: 1.0, low: 0.0, error: f64::INFINITY }, Self::from_f64);
        }
        let unit = compute_power_of_two(exponent + 22);
        let signed_unit = if number.is_negative { -unit } else { unit };
        Self {
            high: (significand >> 75) as i64 as f64 * compute_power_of_two(53) * signed_unit,
            low: ((significand >> 22) as i64 & ((1 << 53) - 1)) as f64 * signed_unit,
            error: if significand.trailing_zeros() >= 22 { 0.0 } else { unit },
        }
    }

    /// Returns what [`Self::from_number`] does for `±significand × 2^exponent`, without branches. `significand` must
    /// have its highest bit set or be 0, and `exponent` must be in [`SPLIT_EXPONENTS`].
    #[inline(always)]
    pub fn from_significand(is_negative: bool, significand: u64, exponent: i32) -> Self {
        // AVX2 converts only 32-bit integers to doubles, so the bits are moved into place instead.
        let get_float = |bits: u64, exponent: i32| {
            f64::from_bits(bits | ((exponent + 1023) as u64) << 52 | u64::from(is_negative) << 63)
        };
        let low = get_float(significand & 0x7ff, exponent + 52) - get_float(0, exponent + 52);
        let high = get_float(significand << 1 >> 12, exponent + 63);
        let zero = f64::from_bits(u64::from(is_negative) << 63);
        Self { high: if significand == 0 { zero } else { high }, low, error: 0.0 }
    }

    /// Returns `None` if `ratio` exceeds `2^max_exponent`.
    fn from_ratio(ratio: &Ratio, max_exponent: i32) -> Option<Self> {
        let high = Some(ratio.to_f64()).filter(|&high| high <= compute_power_of_two(max_exponent))?;
        let rounded = Number::from_f64(high).to_abs_ratio()?;
        let residual = ratio.abs_diff(&rounded);
        let low = if rounded.is_greater_than(ratio) { -residual.to_f64() } else { residual.to_f64() };
        Some(Self { high, low, error: if residual.0 == BigUint::ZERO { 0.0 } else { UNDERFLOW_ERROR } })
    }
}

/// Returns the rounded sum and its exact error.
#[inline(always)]
fn add_exactly(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}

/// Returns the rounded product and its error, which is exact if `a` is an integer.
#[inline(always)]
fn multiply_exactly(a: f64, b: f64) -> (f64, f64) {
    (a * b, a.mul_add(b, -(a * b)))
}

/// Returns `a − b`, with the rounded difference in `high`.
#[inline(always)]
pub fn subtract_wide<const IS_WIDE: bool>(a: WideFloat, b: WideFloat) -> WideFloat {
    let (high, low) = add_exactly(a.high, -b.high);
    if !IS_WIDE {
        return WideFloat { high, low, error: 0.0 };
    }
    let (low_difference, first_error) = add_exactly(a.low, -b.low);
    let (low, second_error) = add_exactly(low, low_difference);
    let (high, low) = add_exactly(high, low);
    WideFloat { high, low, error: first_error.abs() + second_error.abs() + a.error + b.error }
}

/// The result of a fast test. It is inconclusive if both fields are false.
#[derive(Clone, Copy)]
pub struct FastVerdict {
    pub is_equal: bool,
    pub is_different: bool,
}

/// `Q`, `P` and `C` as doubles.
#[derive(Clone, Copy)]
pub struct FloatTerms {
    denominator: f64,
    numerator: WideFloat,
    constant: WideFloat,
    /// False if `P` or `C` was too large and is replaced by a smaller value.
    can_reject: bool,
    /// Whether a difference at the limit fails.
    is_strict: bool,
}

impl FloatTerms {
    /// The test `|a − b| < epsilon`.
    pub fn from_epsilon(epsilon: f64) -> Self {
        let constant = WideFloat::from_f64(epsilon);
        Self {
            denominator: 1.0,
            numerator: WideFloat::default(),
            constant,
            can_reject: true,
            is_strict: true,
        }
    }

    pub fn is_relative(&self) -> bool {
        self.numerator.high != 0.0 || self.numerator.error != 0.0
    }

    /// The function has no branches, so that a loop over it is vectorized. `IS_WIDE` must be true if `a` or `b` is
    /// not a double, and `IS_RELATIVE` if [`Self::is_relative`].
    #[inline(always)]
    pub fn test_pair<const IS_WIDE: bool, const IS_RELATIVE: bool>(
        &self,
        a: WideFloat,
        b: WideFloat,
    ) -> FastVerdict {
        let are_finite = a.high.is_finite() & b.high.is_finite();
        let are_same_non_finite = (a.high == b.high) | (a.high.is_nan() & b.high.is_nan());
        let is_identical = (a.high == b.high) & (!IS_WIDE | ((a.low == b.low) & (a.error + b.error == 0.0)));
        // Large numbers are scaled down, so that no product overflows.
        let is_large =
            (a.high.abs() > compute_power_of_two(700)) | (b.high.abs() > compute_power_of_two(700));
        let scale = if is_large { compute_power_of_two(-324) } else { 1.0 };
        let [a, b, constant] = [a.scale_by(scale), b.scale_by(scale), self.constant.scale_by(scale)];
        let mut error = constant.error + if is_large { compute_power_of_two(-800) } else { 0.0 };

        let difference = subtract_wide::<IS_WIDE>(a, b);
        let mut head = difference.high.abs();
        let mut tail =
            if difference.high < 0.0 { -difference.low } else { difference.low } * self.denominator;
        let mut tail_magnitude = tail.abs() + constant.low.abs();
        if IS_RELATIVE {
            let (scaled_difference, difference_error) = multiply_exactly(self.denominator, head);
            let (scaled_magnitude, magnitude_error) = multiply_exactly(self.numerator.high, a.high.abs());
            let (sum, sum_error) = add_exactly(scaled_difference, -scaled_magnitude);
            let low_products = [
                self.numerator.low * a.high.abs(),
                if IS_WIDE { self.numerator.high * a.low.abs() } else { 0.0 },
            ];
            let product_error = difference_error - magnitude_error;
            head = sum;
            tail += sum_error + product_error - low_products[0] - low_products[1];
            tail_magnitude += sum_error.abs() + product_error.abs() + low_products[0].abs() + low_products[1];
            error += self.numerator.error * (1.0 + a.high.abs());
        }
        if IS_WIDE {
            error += 2.0 * (self.denominator * difference.error + self.numerator.high * a.error);
        }
        let (head, head_error) = add_exactly(head, -constant.high);
        let excess = head + (tail + head_error - constant.low);
        let margin = error + TAIL_ERROR * (tail_magnitude + head_error.abs());
        let is_at_limit = (excess == 0.0) & (margin == 0.0);
        let is_within = (excess < -margin) | (is_at_limit & !self.is_strict) | is_identical;
        let is_beyond = ((excess > margin) | (is_at_limit & self.is_strict)) & self.can_reject;
        FastVerdict {
            is_equal: (are_finite & is_within) | (!are_finite & are_same_non_finite),
            is_different: (are_finite & is_beyond) | (!are_finite & !are_same_non_finite),
        }
    }
}

/// `Q`, `P` and `C` for integers of up to 64 bits. `C` is rounded down.
#[derive(Clone, Copy)]
pub struct IntegerTerms {
    denominator: u64,
    numerator: u64,
    constant: u128,
}

impl IntegerTerms {
    pub const EXACT: Self = Self { denominator: 1, numerator: 0, constant: 0 };

    /// Returns the test for integers of up to 16 bits, if 32 bits suffice for its products.
    #[inline(always)]
    pub fn get_narrow_test(&self) -> Option<impl Fn(i32, i32) -> bool + use<>> {
        let [denominator, numerator] = [self.denominator as u32, self.numerator as u32];
        let constant = self.constant.min(1 << 31) as u32;
        (self.denominator.max(self.numerator) < 1 << 14).then_some(move |a: i32, b: i32| {
            denominator * a.abs_diff(b) > numerator * a.unsigned_abs() + constant
        })
    }

    #[inline(always)]
    pub fn is_different(&self, a: i128, b: i128) -> bool {
        u128::from(self.denominator) * a.abs_diff(b)
            > u128::from(self.numerator) * u128::from(a.unsigned_abs() as u64) + self.constant
    }
}

#[derive(Clone)]
pub struct Limit {
    absolute: Ratio,
    relative: Ratio,
    pub float_terms: FloatTerms,
    /// `None` if `P` or `Q` is too large.
    pub integer_terms: Option<IntegerTerms>,
}

impl Limit {
    pub fn new(absolute: Ratio, relative: Ratio) -> Self {
        let Ratio(numerator, denominator) = &relative;
        let scale_ratio = |ratio: &Ratio, factor: &BigUint| Ratio(&ratio.0 * factor, ratio.1.clone());
        let is_double = |integer: &BigUint| {
            integer.bits() <= 200 && integer.bits() - integer.trailing_zeros().unwrap_or(0) <= 53
        };
        let one = BigUint::from(1u8);
        // Only the relative test multiplies the difference by `Q`.
        let is_scaled = *numerator != BigUint::ZERO && is_double(numerator) && is_double(denominator);
        let factor = if is_scaled { denominator } else { &one };
        let terms = [(&relative, 200), (&absolute, 1021)].map(|(ratio, max_exponent)| {
            WideFloat::from_ratio(&scale_ratio(ratio, factor), max_exponent)
                .ok_or(compute_power_of_two(max_exponent))
        });
        let [mut float_numerator, constant] = terms.map(|term| term.unwrap_or_else(WideFloat::from_f64));
        if float_numerator.high.fract() != 0.0 {
            float_numerator.error = UNDERFLOW_ERROR;
        }
        let float_terms = FloatTerms {
            denominator: Ratio(factor.clone(), one.clone()).to_f64(),
            numerator: float_numerator,
            constant,
            can_reject: terms.iter().all(Result::is_ok),
            is_strict: false,
        };
        let to_factor = |integer: &BigUint| u64::try_from(integer).ok().filter(|&factor| factor < 1 << 62);
        let integer_terms =
            to_factor(numerator).zip(to_factor(denominator)).map(|(numerator, denominator)| {
                let constant = u128::try_from(&absolute.0 * denominator / &absolute.1)
                    .unwrap_or(u128::MAX)
                    .min(1 << 127);
                IntegerTerms { denominator, numerator, constant }
            });
        Self { absolute, relative, float_terms, integer_terms }
    }

    /// Whether `difference` exceeds the limit for a first number of `magnitude`.
    pub fn is_exceeded(&self, difference: &Ratio, magnitude: &Ratio) -> bool {
        let relative_part = Ratio(&self.relative.0 * &magnitude.0, &self.relative.1 * &magnitude.1);
        let Ratio(numerator, denominator) = &self.absolute;
        let limit = Ratio(
            numerator * &relative_part.1 + &relative_part.0 * denominator,
            denominator * &relative_part.1,
        );
        difference.is_greater_than(&limit)
    }
}
