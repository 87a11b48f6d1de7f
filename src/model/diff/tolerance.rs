//! Decides whether two numbers are equal within a tolerance. Results always match exact arithmetic.

use super::limit::{FastVerdict, FloatTerms, IntegerTerms, Limit, WideFloat};
use crate::model::datatype::numbers::{Number, Ratio};
use num_bigint::BigUint;

/// A larger decimal exponent would make the big integers slow. Long doubles end near 10⁴⁹³².
const MAX_DECIMAL_EXPONENT: i32 = 5000;

/// A non-negative decimal number, exactly as it was typed.
#[derive(Clone, Debug)]
pub struct Decimal(Ratio);

impl Default for Decimal {
    fn default() -> Self {
        Self(Ratio(BigUint::ZERO, BigUint::from(1u8)))
    }
}

impl Decimal {
    /// Parses text such as `1.5e-6`. Returns `None` for a negative number or an extreme exponent.
    pub fn parse(text: &str) -> Option<Self> {
        let value = text.parse::<f64>().ok().filter(|&value| value >= 0.0)?;
        let unsigned_text = text.trim_start_matches(['+', '-']);
        if value.is_infinite() && unsigned_text.starts_with(['i', 'I']) {
            return Self::parse(&format!("1e{MAX_DECIMAL_EXPONENT}"));
        }
        let (significand, exponent) = unsigned_text.split_once(['e', 'E']).unwrap_or((unsigned_text, "0"));
        let (integer_part, fraction) = significand.split_once('.').unwrap_or((significand, ""));
        let fraction = fraction.trim_end_matches('0');
        let exponent = exponent.parse::<i32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
        let digits: BigUint = format!("0{integer_part}{fraction}").parse().ok()?;
        let is_valid = (-MAX_DECIMAL_EXPONENT..=MAX_DECIMAL_EXPONENT).contains(&exponent)
            && (digits == BigUint::ZERO || !text.starts_with('-'));
        let compute_power = |exponent: i32| BigUint::from(10u8).pow(exponent.max(0) as u32);
        is_valid.then(|| Self(Ratio(digits * compute_power(exponent), compute_power(-exponent))))
    }

    pub fn is_zero(&self) -> bool {
        self.0.0 == BigUint::ZERO
    }

    pub fn to_f64(&self) -> f64 {
        self.0.to_f64()
    }

    /// Returns the larger of this number and the double that prints as it, such as `0.1f64` for 0.1.
    fn round_up_to_double(&self) -> Ratio {
        let value = self.to_f64();
        let prints_as_self = value < (1u64 << 53) as f64
            && Self::parse(&format!("{value:e}"))
                .is_some_and(|shortest| shortest.0.abs_diff(&self.0).0 == BigUint::ZERO);
        let double = Number::from_f64(value).to_abs_ratio();
        double
            .filter(|double| prints_as_self && double.is_greater_than(&self.0))
            .unwrap_or_else(|| self.0.clone())
    }
}

#[derive(Clone)]
pub enum Tolerance {
    /// Only identical numbers are equal. Two NaNs are equal too, unless their bits are compared.
    Identical { compares_nan_bits: bool },
    /// `--use-system-epsilon`.
    Epsilon { compares_nan_bits: bool },
    /// The limit for two integers, and the limit for other pairs.
    Limits(Box<[Limit; 2]>),
}

impl Default for Tolerance {
    fn default() -> Self {
        Self::Identical { compares_nan_bits: false }
    }
}

impl Tolerance {
    pub const EXACT: Self = Self::Identical { compares_nan_bits: true };

    /// `--atol` and `--rtol`.
    pub fn from_decimals(absolute: &Decimal, relative: &Decimal) -> Self {
        let limit = Limit::new(absolute.0.clone(), relative.0.clone());
        Self::Limits([limit.clone(), limit].into())
    }

    /// `-d` and `-p`. As in upstream, the doubles 0 and 0.1 are within `-d 0.1`.
    pub fn from_upstream_options(absolute: &Decimal, relative: &Decimal) -> Self {
        let integer_limit = Limit::new(absolute.0.clone(), relative.0.clone());
        Self::Limits(
            [integer_limit, Limit::new(absolute.round_up_to_double(), relative.round_up_to_double())].into(),
        )
    }

    pub fn is_relative(&self) -> bool {
        matches!(self, Self::Limits(limits) if limits[0].float_terms.is_relative())
    }

    /// Whether equality under this tolerance is transitive.
    pub fn is_transitive(&self) -> bool {
        matches!(self, Self::Identical { .. })
    }

    /// Returns the test for one pair of formats. `epsilon` is the machine epsilon of the wider format,
    /// or 0 for two integers.
    pub fn build_test(&self, epsilon: f64) -> ToleranceTest<'_> {
        match *self {
            Self::Limits(ref limits) => ToleranceTest::Limit(&limits[usize::from(epsilon > 0.0)]),
            Self::Epsilon { compares_nan_bits } if epsilon > 0.0 => {
                ToleranceTest::Epsilon { epsilon, compares_nan_bits }
            }
            Self::Epsilon { compares_nan_bits } | Self::Identical { compares_nan_bits } => {
                ToleranceTest::Identical { compares_nan_bits }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum ToleranceTest<'a> {
    Identical { compares_nan_bits: bool },
    Epsilon { epsilon: f64, compares_nan_bits: bool },
    Limit(&'a Limit),
}

/// Receives the fast test of a tolerance. Each test has its own type, so that a loop over it is specialized.
pub trait FastTestUser {
    type Output;
    fn use_test(self, test_pair: impl Fn(WideFloat, WideFloat) -> FastVerdict) -> Self::Output;
}

impl FastTestUser for [WideFloat; 2] {
    type Output = FastVerdict;

    #[inline(always)]
    fn use_test(self, test_pair: impl Fn(WideFloat, WideFloat) -> FastVerdict) -> FastVerdict {
        test_pair(self[0], self[1])
    }
}

impl ToleranceTest<'_> {
    /// Returns the test for two integers of up to 64 bits, if there is one.
    pub fn get_integer_terms(&self) -> Option<IntegerTerms> {
        if let Self::Limit(limit) = self { limit.integer_terms } else { Some(IntegerTerms::EXACT) }
    }

    /// `IS_WIDE` must be true unless all numbers are doubles.
    #[inline(always)]
    pub fn run_fast_test<const IS_WIDE: bool, U: FastTestUser>(&self, user: U) -> U::Output {
        match *self {
            Self::Identical { compares_nan_bits } => user.use_test(
                #[inline(always)]
                |a, b| {
                    let are_nans = a.high.is_nan() & b.high.is_nan();
                    let has_same_parts =
                        (a.high.to_bits() == b.high.to_bits()) & (!IS_WIDE | (a.low == b.low));
                    let is_certain = !IS_WIDE | (a.error + b.error == 0.0);
                    FastVerdict {
                        is_equal: (are_nans & !compares_nan_bits) | (!are_nans & has_same_parts & is_certain),
                        is_different: !are_nans & !has_same_parts,
                    }
                },
            ),
            Self::Epsilon { epsilon, compares_nan_bits } => user.use_test(
                #[inline(always)]
                |a, b| {
                    let verdict = FloatTerms::from_epsilon(epsilon).test_pair::<IS_WIDE, false>(a, b);
                    FastVerdict {
                        is_equal: verdict.is_equal & !(compares_nan_bits & a.high.is_nan()),
                        ..verdict
                    }
                },
            ),
            Self::Limit(&Limit { float_terms, .. }) if float_terms.is_relative() => user.use_test(
                #[inline(always)]
                |a, b| float_terms.test_pair::<IS_WIDE, true>(a, b),
            ),
            Self::Limit(&Limit { float_terms, .. }) => user.use_test(
                #[inline(always)]
                |a, b| float_terms.test_pair::<IS_WIDE, false>(a, b),
            ),
        }
    }

    /// Whether `first` and `second` differ by more than the tolerance.
    pub fn is_different(&self, first: Number, second: Number) -> bool {
        let verdict = self.run_fast_test::<true, _>([first, second].map(WideFloat::from_number));
        verdict.is_different || (!verdict.is_equal && self.is_different_with_big_integers(first, second))
    }

    pub(super) fn is_different_with_big_integers(&self, first: Number, second: Number) -> bool {
        let compares_nan_bits = matches!(
            self,
            Self::Identical { compares_nan_bits: true } | Self::Epsilon { compares_nan_bits: true, .. }
        );
        if first == second || (first.is_nan() && second.is_nan() && !compares_nan_bits) {
            return false;
        }
        let get_magnitude = |number: Number| number.to_abs_ratio().expect("the number is finite");
        match *self {
            Self::Identical { .. } => true,
            Self::Epsilon { epsilon, .. } => first.abs_diff(second).is_none_or(|difference| {
                !get_magnitude(Number::from_f64(epsilon)).is_greater_than(&difference)
            }),
            Self::Limit(limit) => first
                .abs_diff(second)
                .is_none_or(|difference| limit.is_exceeded(&difference, &get_magnitude(first))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;
    use proptest::sample::select;

    fn parse_pair(texts: [&str; 2]) -> [Decimal; 2] {
        texts.map(|text| Decimal::parse(text).unwrap())
    }

    fn is_different(texts: [&str; 2], first: f64, second: f64) -> bool {
        let [absolute, relative] = parse_pair(texts);
        let tolerance = Tolerance::from_upstream_options(&absolute, &relative);
        tolerance.build_test(f64::EPSILON).is_different(Number::from_f64(first), Number::from_f64(second))
    }

    #[test]
    fn handles_non_finite_extreme_and_zero_values() {
        assert!(is_different(["0", ".5"], f64::INFINITY, 1.0) && is_different(["inf", "0"], f64::NAN, 1.0));
        assert!(
            !is_different(["0", ".5"], f64::INFINITY, f64::INFINITY)
                && !is_different(["1", "0"], f64::NAN, -f64::NAN)
        );
        assert!(is_different(["0", ".5"], 1e-300, 3e-300) && is_different(["0", ".5"], 0.0, 5e-324));
        assert!(
            !is_different(["0", "2"], f64::MAX, -f64::MAX)
                && is_different(["1.8e308", "0"], f64::MAX, -f64::MAX)
        );
        assert!(is_different(["1", "0"], 1.0, -1e-30) && !is_different(["1", "0"], 1.0, 1e-30));
        assert!(!is_different(["1e-9", "0"], 0.0, -0.0));
    }

    #[test]
    fn upstream_options_include_the_double_that_prints_as_the_tolerance() {
        assert!(!is_different(["0", "0.3"], 10.0, 13.0) && !is_different(["0.1", "0"], 0.0, 0.1));
        assert!(
            is_different(["0", "0.3"], 10.0, 13f64.next_up())
                && is_different(["0.1", "0"], 0.0, 0.1f64.next_up())
        );
        assert!(is_different(["9007199254740995", "0"], 0.0, 9007199254740996.0));
    }

    #[test]
    fn values_at_the_limit_need_no_big_integers() {
        for (texts, first, second) in
            [(["0", "0.1"], 70.0, 77.0), (["1", "0"], 5.0, 6.0), (["0.5", "0.3"], 5.0, 7.0)]
        {
            let [absolute, relative] = parse_pair(texts);
            let tolerance = Tolerance::from_decimals(&absolute, &relative);
            let pair = [first, second].map(WideFloat::from_f64);
            assert!(tolerance.build_test(f64::EPSILON).run_fast_test::<false, _>(pair).is_equal, "{texts:?}");
        }
    }

    #[test]
    fn narrow_integer_test_matches_the_wide_one() {
        let values = [-32768, -32767, -11, -1, 0, 1, 10, 11, 32767, 59577, 65535];
        for texts in
            [["0", "0.1"], ["1", "0"], ["98302", "0"], ["1e30", "0"], ["0.5", "1.6383"], ["1e9", "16383"]]
        {
            let [absolute, relative] = parse_pair(texts);
            let terms = Limit::new(absolute.0, relative.0).integer_terms.unwrap();
            let is_different = terms.get_narrow_test().unwrap();
            for (a, b) in values.into_iter().flat_map(|a| values.map(|b| (a, b))) {
                assert_eq!(is_different(a, b), terms.is_different(a.into(), b.into()), "{texts:?} {a} {b}");
            }
        }
    }

    /// Returns the numbers with `bit_count` significant bits that surround `first + limit`, or `first − limit`.
    fn find_number_near_limit(
        first: Number,
        limit: &Ratio,
        is_below: bool,
        bit_count: u32,
        offset: i128,
    ) -> Number {
        let magnitude = first.to_abs_ratio().unwrap();
        let sum = Ratio(&magnitude.0 * &limit.1 + &limit.0 * &magnitude.1, &magnitude.1 * &limit.1);
        let target = if is_below { magnitude.abs_diff(limit) } else { sum };
        let shift = i64::from(bit_count) - 1 + target.1.bits() as i64 - target.0.bits() as i64;
        let significand = (&target.0 << shift.max(0) as u64) / (&target.1 << (-shift).max(0) as u64);
        let is_negative = first.is_negative != (is_below && limit.is_greater_than(&magnitude));
        Number::new(
            is_negative,
            u128::try_from(significand).unwrap().saturating_add_signed(offset),
            -shift as i32,
        )
    }

    proptest! {
        #![proptest_config(create_seeded_config(20_000))]
        #[test]
        fn fast_tests_match_big_integers(
            texts in prop::array::uniform2(select(vec![
                "0", "0", "0e-5", "1", "0.1", "0.3", "2.5", "1e-6", "1e-12", "1e-30", "1e-320", "1e-400", "1e15", "1e70",
                "1e300", "0.12345678901234567890123", "9007199254740993", "0.0009765625",
            ])),
            (significand, significant_bits, is_negative) in (any::<u128>(), 0..128u32, any::<bool>()),
            exponent in prop_oneof![0..1, -80..20, -1200..1100],
            bit_count in select(vec![24, 53, 53, 64, 113]),
            (is_below, offset, mode) in (any::<bool>(), -1..3i128, 0..8usize),
        ) {
            let first = Number::new(is_negative, significand.unbounded_shr(128 - significant_bits % bit_count), exponent);
            let [absolute, relative] = parse_pair(if mode < 2 { [["0", "0.0009765625"][mode], "0"] } else { texts });
            let magnitude = first.to_abs_ratio().unwrap();
            let (Ratio(a, b), Ratio(p, q)) = (&absolute.0, &relative.0);
            let limit = Ratio(a * q * &magnitude.1 + b * p * &magnitude.0, b * q * &magnitude.1);
            let second = find_number_near_limit(first, &limit, is_below, bit_count, offset);
            let tolerance = match mode {
                0 => Tolerance::default(),
                1 => Tolerance::Epsilon { compares_nan_bits: false },
                2 => Tolerance::from_upstream_options(&absolute, &relative),
                _ => Tolerance::from_decimals(&absolute, &relative),
            };
            let test = tolerance.build_test(0.0009765625);
            let expected = test.is_different_with_big_integers(first, second);
            prop_assert_eq!(test.is_different(first, second), expected);
            if let Some((a, b)) = first.to_exact_f64().zip(second.to_exact_f64()) {
                let verdict = test.run_fast_test::<false, _>([a, b].map(WideFloat::from_f64));
                prop_assert!((!verdict.is_equal || !expected) && (!verdict.is_different || expected));
            }
            let to_integer = |number: Number| {
                let magnitude = i128::from(u64::try_from(number.to_abs_integer()?).ok()?);
                Some(if number.is_negative { -magnitude } else { magnitude })
            };
            if let (Some(terms), Some(a), Some(b), 3..) = (test.get_integer_terms(), to_integer(first), to_integer(second), mode) {
                prop_assert_eq!(terms.is_different(a, b), expected);
            }
        }
    }
}
