//! Decodes and encodes integers and floats of any HDF5 format, without rounding.

use num_bigint::{BigInt, BigUint};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    Little,
    Big,
    /// Little-endian 16-bit words, with the most significant word first.
    Vax,
}

/// `(offset, length)` in bits. Offset 0 is the least significant bit.
pub type BitRange = (u32, u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatFields {
    pub sign_position: u32,
    pub exponent: BitRange,
    pub mantissa: BitRange,
    pub exponent_bias: i32,
    /// Whether the leading 1 of a normalized mantissa is not stored (`H5T_NORM_IMPLIED`).
    pub has_implicit_bit: bool,
}

pub const X87_FIELDS: FloatFields = FloatFields {
    sign_position: 79,
    exponent: (64, 15),
    mantissa: (0, 64),
    exponent_bias: 16383,
    has_implicit_bit: false,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberFields {
    Integer { bits: BitRange, is_signed: bool },
    Float(FloatFields),
}

/// The formats that the CPU supports, ignoring byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NativeNumber {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

/// Evaluates `$body` with `$type` as an alias of the Rust type for `$native`, a [`NativeNumber`].
macro_rules! with_native_type {
    ($native:expr, $type:ident => $body:expr) => {
        with_native_type!($native, $type, $body; I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64, U64 u64, F32 f32, F64 f64)
    };
    ($native:expr, $type:ident, $body:expr; $($variant:ident $primitive:ty),*) => {
        match $native {
            $($crate::model::datatype::numbers::NativeNumber::$variant => {
                type $type = $primitive;
                #[allow(clippy::unnecessary_cast, reason = "in one match arm, the cast is to the same type")]
                let result = $body;
                result
            })*
        }
    };
}

const fn build_ieee_fields(exponent_bits: u32, mantissa_bits: u32) -> NumberFields {
    NumberFields::Float(FloatFields {
        sign_position: exponent_bits + mantissa_bits,
        exponent: (mantissa_bits, exponent_bits),
        mantissa: (0, mantissa_bits),
        exponent_bias: (1 << (exponent_bits - 1)) - 1,
        has_implicit_bit: true,
    })
}

/// `f64` represents every integer below this limit exactly.
const EXACT_INTEGER_LIMIT: f64 = (1u64 << 53) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NumberFormat {
    size: usize,
    order: ByteOrder,
    fields: NumberFields,
    native_type: Option<NativeNumber>,
}

/// An exact number. `==` compares values, except that +0 and -0 differ and NaNs are compared bitwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    pub is_negative: bool,
    pub magnitude: Magnitude,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Magnitude {
    Zero,
    /// `(significand, exponent)`, for the value `significand * 2^exponent`. The significand is odd.
    Finite(u128, i32),
    Infinite,
    /// The payload is aligned to the most significant bit.
    Nan(u128),
}

/// Returns a mask of the lowest `bit_count` bits.
fn make_bit_mask(bit_count: u32) -> u128 {
    u128::MAX.unbounded_shr(128 - bit_count)
}

impl NumberFormat {
    pub const BYTE: Self = Self {
        size: 1,
        order: ByteOrder::Little,
        fields: NumberFields::Integer { bits: (0, 8), is_signed: false },
        native_type: Some(NativeNumber::U8),
    };
    pub const DOUBLE: Self = Self {
        size: 8,
        order: ByteOrder::Little,
        fields: build_ieee_fields(11, 52),
        native_type: Some(NativeNumber::F64),
    };

    /// Returns `None` if the precision exceeds 128 bits, or if a field extends beyond `size` bytes.
    pub fn new(size: usize, order: ByteOrder, fields: NumberFields) -> Option<Self> {
        use NativeNumber::*;
        let is_valid_range = |(offset, length): BitRange, max_length| {
            (1..=max_length).contains(&length) && (offset as usize + length as usize).div_ceil(8) <= size
        };
        let has_valid_fields = match fields {
            NumberFields::Integer { bits, .. } => is_valid_range(bits, 128),
            NumberFields::Float(float) => {
                is_valid_range((float.sign_position, 1), 1)
                    && is_valid_range(float.exponent, 20)
                    && is_valid_range(float.mantissa, 127)
                    && float.exponent_bias.abs() < 1 << 20
            }
        };
        let native_type = match (size, fields) {
            _ if order == ByteOrder::Vax => None,
            (1 | 2 | 4 | 8, NumberFields::Integer { bits, is_signed }) if bits == (0, 8 * size as u32) => {
                Some(
                    [[U8, I8], [U16, I16], [U32, I32], [U64, I64]][size.ilog2() as usize]
                        [usize::from(is_signed)],
                )
            }
            (4, _) if fields == build_ieee_fields(8, 23) => Some(F32),
            (8, _) if fields == build_ieee_fields(11, 52) => Some(F64),
            _ => None,
        };
        let order = if size == 1 { ByteOrder::Little } else { order };
        (has_valid_fields && (order != ByteOrder::Vax || size.is_multiple_of(2))).then_some(Self {
            size,
            order,
            fields,
            native_type,
        })
    }

    /// Returns the IEEE 754 format of `size` bytes, or `None` unless `size` is 4 or 8.
    pub fn from_ieee_size(size: usize, order: ByteOrder) -> Option<Self> {
        let fields_by_size = [(4, build_ieee_fields(8, 23)), (8, build_ieee_fields(11, 52))];
        Self::new(size, order, fields_by_size.into_iter().find(|entry| entry.0 == size)?.1)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn order(&self) -> ByteOrder {
        self.order
    }

    pub fn fields(&self) -> NumberFields {
        self.fields
    }

    pub fn native_type(&self) -> Option<NativeNumber> {
        self.native_type
    }

    pub fn is_float(&self) -> bool {
        matches!(self.fields, NumberFields::Float(_))
    }

    pub fn is_signed(&self) -> bool {
        !matches!(self.fields, NumberFields::Integer { is_signed: false, .. })
    }

    /// Whether the largest exponent stands for infinity and NaN. In VAX floats, FP8 E4M3, FP6 and FP4 it gives
    /// finite values, except for the NaN of E4M3.
    pub fn has_infinity(&self) -> bool {
        let NumberFields::Float(float) = self.fields else { return false };
        let is_fp6_or_fp4 = matches!(float.get_widths_and_bias(), (2, 3, 1) | (3, 2, 3) | (2, 1, 1));
        self.order != ByteOrder::Vax && !float.is_fp8_e4m3() && !is_fp6_or_fp4
    }

    /// Returns the offset in memory of a byte of the value. `significance` is 0 for the least significant byte.
    fn get_byte_offset(&self, significance: usize) -> usize {
        match self.order {
            ByteOrder::Little => significance,
            ByteOrder::Big => self.size - 1 - significance,
            ByteOrder::Vax => (self.size - 1 - significance) ^ 1,
        }
    }

    #[inline]
    fn read_bits(&self, bytes: &[u8], (offset, length): BitRange) -> u128 {
        if let (Some(&bytes), ByteOrder::Little, ..=16) = (bytes.first_chunk(), self.order, self.size) {
            return u128::from_le_bytes(bytes) >> offset & make_bit_mask(length);
        } else if let (Some(&bytes), ByteOrder::Big, ..=16) = (bytes.first_chunk(), self.order, self.size) {
            return u128::from_be_bytes(bytes) >> (128 - 8 * self.size as u32 + offset)
                & make_bit_mask(length);
        }
        let read_shifted_byte = |significance: u32| {
            let byte = u128::from(bytes[self.get_byte_offset(significance as usize)]);
            (8 * significance).checked_sub(offset).map_or_else(|| byte >> (offset % 8), |shift| byte << shift)
        };
        (offset / 8..(offset + length).div_ceil(8))
            .fold(0, |bits, significance| bits | read_shifted_byte(significance))
            & make_bit_mask(length)
    }

    fn write_bits(&self, bytes: &mut [u8], (offset, length): BitRange, bits: u128) {
        let bits = bits & make_bit_mask(length);
        for significance in offset / 8..(offset + length).div_ceil(8) {
            bytes[self.get_byte_offset(significance as usize)] |= (8 * significance)
                .checked_sub(offset)
                .map_or_else(|| bits << (offset % 8), |shift| bits >> shift)
                as u8;
        }
    }

    /// Decodes the value at the start of `bytes`.
    #[inline]
    pub fn decode_number(&self, bytes: &[u8]) -> Number {
        let float = match self.fields {
            NumberFields::Float(float) => float,
            NumberFields::Integer { bits, is_signed } => {
                let value = self.read_bits(bytes, bits);
                let is_negative = is_signed && value >> (bits.1 - 1) == 1;
                return Number::new(
                    is_negative,
                    if is_negative { value.wrapping_neg() & make_bit_mask(bits.1) } else { value },
                    0,
                );
            }
        };
        let is_negative = self.read_bits(bytes, (float.sign_position, 1)) == 1;
        let exponent = self.read_bits(bytes, float.exponent);
        let mantissa = self.read_bits(bytes, float.mantissa);
        let fraction_bits = float.count_fraction_bits();
        let is_fp8_nan = float.is_fp8_e4m3() && mantissa == make_bit_mask(float.mantissa.1);
        if exponent == make_bit_mask(float.exponent.1) && (self.has_infinity() || is_fp8_nan) {
            let payload = mantissa.unbounded_shl(128 - fraction_bits);
            let magnitude = if payload == 0 { Magnitude::Infinite } else { Magnitude::Nan(payload) };
            return Number { is_negative, magnitude };
        }
        let implicit_bit = u128::from(float.has_implicit_bit && exponent > 0) << fraction_bits;
        Number::new(
            is_negative,
            mantissa | implicit_bit,
            (exponent as i32).max(1) - float.exponent_bias - fraction_bits as i32,
        )
    }

    /// Decodes the value at the start of `bytes`, or returns `None` if `f64` might not represent it exactly.
    #[inline]
    pub fn decode_exact_f64(&self, bytes: &[u8]) -> Option<f64> {
        let Some(native_type) = self.native_type else { return self.decode_number(bytes).to_exact_f64() };
        let value = with_native_type!(native_type, T => {
            let bytes = *bytes.first_chunk().expect("bytes contains a complete value");
            (if self.order == ByteOrder::Big { T::from_be_bytes(bytes) } else { T::from_le_bytes(bytes) }) as f64
        });
        (self.is_float() || value.abs() < EXACT_INTEGER_LIMIT).then_some(value)
    }

    /// Whether `f64` represents every value of this format exactly.
    pub fn fits_in_double(&self) -> bool {
        match self.fields {
            NumberFields::Integer { bits, .. } => bits.1 <= 53,
            NumberFields::Float(_) => self.native_type.is_some() || Self::DOUBLE.can_represent(self),
        }
    }

    /// Whether this is the long double of x86-64.
    pub fn is_x87(&self) -> bool {
        (self.size, self.fields) == (16, NumberFields::Float(X87_FIELDS)) && self.order != ByteOrder::Vax
    }

    /// Returns a branchless decoder if the format is float16 or bfloat16.
    #[inline]
    pub fn get_half_float_decoder(&self) -> Option<impl Fn(u16) -> f64 + use<>> {
        let exponent_bits =
            [5, 8].into_iter().find(|&bits| self.fields == build_ieee_fields(bits, 15 - bits))?;
        // Shifted into an `f32`, the fields are right apart from the exponent's bias.
        let scale = f32::from_bits((254 - ((1 << (exponent_bits - 1)) - 1)) << 23);
        let exponent_mask = 0x8000 - (0x8000 >> exponent_bits);
        (self.size == 2 && self.order != ByteOrder::Vax).then_some(move |bits: u16| {
            let shifted = u32::from(bits & 0x7fff) << (8 + exponent_bits);
            let is_finite = bits & exponent_mask != exponent_mask;
            let magnitude = if is_finite {
                f32::from_bits(shifted) * scale
            } else {
                f32::from_bits(shifted | 0x7f80_0000)
            };
            f64::from(f32::from_bits(magnitude.to_bits() | u32::from(bits & 0x8000) << 16))
        })
    }

    /// Whether this format represents every value of `other` exactly.
    pub fn can_represent(&self, other: &Self) -> bool {
        match (self.fields, other.fields) {
            (
                NumberFields::Integer { bits, is_signed },
                NumberFields::Integer { bits: other_bits, is_signed: is_other_signed },
            ) => is_signed == is_other_signed && bits.1 >= other_bits.1,
            (NumberFields::Float(float), NumberFields::Float(other_float)) => {
                let get_max_exponent = |format: &Self, float: FloatFields| {
                    make_bit_mask(float.exponent.1) as i32 - float.exponent_bias
                        + i32::from(!format.has_infinity())
                };
                let get_min_exponent =
                    |float: FloatFields| -float.exponent_bias - float.count_fraction_bits() as i32;
                self.has_infinity()
                    && float.count_fraction_bits() >= other_float.count_fraction_bits()
                    && get_max_exponent(self, float) >= get_max_exponent(other, other_float)
                    && get_min_exponent(float) <= get_min_exponent(other_float)
            }
            _ => false,
        }
    }

    /// Encodes a number into `bytes`, which must be zeroed. The number must come from a format that this one
    /// [can represent](Self::can_represent).
    pub fn encode_number(&self, Number { is_negative, magnitude }: Number, bytes: &mut [u8]) {
        let float = match (self.fields, magnitude) {
            (NumberFields::Float(float), _) => float,
            (NumberFields::Integer { bits, .. }, Magnitude::Finite(significand, exponent)) => {
                let value = significand << exponent;
                return self.write_bits(bytes, bits, if is_negative { value.wrapping_neg() } else { value });
            }
            (NumberFields::Integer { .. }, _) => return,
        };
        let fraction_bits = float.count_fraction_bits();
        let (biased_exponent, mantissa) = match magnitude {
            Magnitude::Zero => (0, 0),
            Magnitude::Infinite => (u128::MAX, 1 << fraction_bits),
            Magnitude::Nan(payload) => {
                (u128::MAX, 1 << fraction_bits | payload.unbounded_shr(128 - fraction_bits))
            }
            Magnitude::Finite(significand, exponent) => {
                let biased_exponent = (exponent + significand.ilog2() as i32 + float.exponent_bias).max(0);
                (
                    biased_exponent as u128,
                    significand
                        << (exponent - (biased_exponent.max(1) - float.exponent_bias - fraction_bits as i32)),
                )
            }
        };
        self.write_bits(bytes, (float.sign_position, 1), is_negative.into());
        self.write_bits(bytes, float.exponent, biased_exponent);
        self.write_bits(bytes, float.mantissa, mantissa);
    }
}

impl FloatFields {
    fn get_widths_and_bias(&self) -> (u32, u32, i32) {
        (self.exponent.1, self.mantissa.1, self.exponent_bias)
    }

    fn is_fp8_e4m3(&self) -> bool {
        self.get_widths_and_bias() == (4, 3, 7)
    }

    /// Returns the number of mantissa bits after the binary point.
    fn count_fraction_bits(&self) -> u32 {
        self.mantissa.1 - u32::from(!self.has_implicit_bit)
    }
}

/// A non-negative rational number: `(numerator, denominator)`.
#[derive(Clone, Debug)]
pub struct Ratio(pub BigUint, pub BigUint);

impl Ratio {
    /// Returns `significand * 2^exponent`.
    fn from_binary_parts(significand: BigUint, exponent: i32) -> Self {
        Self(significand << exponent.max(0) as u32, BigUint::from(1u8) << (-exponent).max(0) as u32)
    }

    pub fn is_greater_than(&self, other: &Self) -> bool {
        &self.0 * &other.1 > &other.0 * &self.1
    }

    pub fn abs_diff(&self, other: &Self) -> Self {
        let [first, second] = [&self.0 * &other.1, &other.0 * &self.1];
        Self(if first > second { first - second } else { second - first }, &self.1 * &other.1)
    }

    pub fn divide_by(&self, divisor: &Self) -> Self {
        Self(&self.0 * &divisor.1, &self.1 * &divisor.0)
    }

    /// Returns an approximation that is accurate enough for printing and ordering.
    pub fn to_f64(&self) -> f64 {
        let shift = 100 + self.1.bits() as i64 - self.0.bits() as i64;
        let quotient = (&self.0 << shift.max(0) as u64) / (&self.1 << (-shift).max(0) as u64);
        Number::new(false, u128::try_from(quotient).expect("the quotient has about 100 bits"), -shift as i32)
            .to_f64()
    }
}

impl Number {
    /// Returns the number with the absolute value `significand * 2^exponent`.
    pub fn new(is_negative: bool, significand: u128, exponent: i32) -> Self {
        let trailing_zeros = significand.trailing_zeros();
        let magnitude = if significand == 0 {
            Magnitude::Zero
        } else {
            Magnitude::Finite(significand >> trailing_zeros, exponent + trailing_zeros as i32)
        };
        Self { is_negative, magnitude }
    }

    pub fn from_f64(value: f64) -> Self {
        NumberFormat::DOUBLE.decode_number(&value.to_le_bytes())
    }

    pub fn is_nan(&self) -> bool {
        matches!(self.magnitude, Magnitude::Nan(_))
    }

    pub fn is_finite(&self) -> bool {
        matches!(self.magnitude, Magnitude::Zero | Magnitude::Finite(..))
    }

    pub fn is_zero(&self) -> bool {
        self.magnitude == Magnitude::Zero
    }

    pub fn to_f64(self) -> f64 {
        let pow2 = |exponent: i32| f64::from_bits(((exponent.clamp(-1022, 1023) + 1023) as u64) << 52);
        let magnitude = match self.magnitude {
            Magnitude::Zero => 0.0,
            Magnitude::Finite(significand, exponent) => {
                significand as f64 * pow2(exponent / 2) * pow2(exponent - exponent / 2)
            }
            Magnitude::Infinite => f64::INFINITY,
            Magnitude::Nan(_) => f64::NAN,
        };
        magnitude.copysign(if self.is_negative { -1.0 } else { 1.0 })
    }

    /// Returns `None` if the conversion to `f64` would round.
    pub fn to_exact_f64(self) -> Option<f64> {
        let Magnitude::Finite(significand, exponent) = self.magnitude else { return Some(self.to_f64()) };
        let bit_width = significand.bit_width() as i32;
        (bit_width <= 53 && exponent >= -1074 && bit_width + exponent <= 1024).then(|| self.to_f64())
    }

    /// Returns `(significand, exponent)`, if the number is finite.
    pub fn to_binary_parts(self) -> Option<(u128, i32)> {
        match self.magnitude {
            Magnitude::Zero => Some((0, 0)),
            Magnitude::Finite(significand, exponent) => Some((significand, exponent)),
            _ => None,
        }
    }

    /// Returns the absolute value, if it is an integer of at most 128 bits.
    pub fn to_abs_integer(self) -> Option<u128> {
        let (significand, exponent) = self.to_binary_parts()?;
        (0..=significand.leading_zeros().min(127) as i32).contains(&exponent).then(|| significand << exponent)
    }

    /// Returns the absolute value, if it is finite.
    pub fn to_abs_ratio(self) -> Option<Ratio> {
        self.to_binary_parts()
            .map(|(significand, exponent)| Ratio::from_binary_parts(significand.into(), exponent))
    }

    /// Returns `|self - other|`, if both are integers and the result has at most 128 bits.
    pub fn integer_abs_diff(self, other: Self) -> Option<u128> {
        let [magnitude, other_magnitude] = [self.to_abs_integer()?, other.to_abs_integer()?];
        if self.is_negative == other.is_negative {
            Some(magnitude.abs_diff(other_magnitude))
        } else {
            magnitude.checked_add(other_magnitude)
        }
    }

    /// Returns `|self - other|`, if both are finite.
    pub fn abs_diff(self, other: Self) -> Option<Ratio> {
        let parts = [self.to_binary_parts()?, other.to_binary_parts()?];
        let min_exponent = parts[0].1.min(parts[1].1);
        let align_significand = |number: Self, (significand, exponent): (u128, i32)| {
            let aligned = BigInt::from(significand) << (exponent - min_exponent) as u32;
            if number.is_negative { -aligned } else { aligned }
        };
        let difference = align_significand(self, parts[0]) - align_significand(other, parts[1]);
        Some(Ratio::from_binary_parts(difference.into_parts().1, min_exponent))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;

    pub fn build_float_format(
        size: usize,
        order: ByteOrder,
        exponent_bits: u32,
        mantissa_bits: u32,
    ) -> NumberFormat {
        NumberFormat::new(size, order, build_ieee_fields(exponent_bits, mantissa_bits)).unwrap()
    }

    pub fn build_integer_format(
        size: usize,
        order: ByteOrder,
        bits: BitRange,
        is_signed: bool,
    ) -> NumberFormat {
        NumberFormat::new(size, order, NumberFields::Integer { bits, is_signed }).unwrap()
    }

    fn build_x87_format() -> NumberFormat {
        let fields = FloatFields {
            sign_position: 79,
            exponent: (64, 15),
            mantissa: (0, 64),
            exponent_bias: 16383,
            has_implicit_bit: false,
        };
        NumberFormat::new(16, ByteOrder::Little, NumberFields::Float(fields)).unwrap()
    }

    proptest! {
        #![proptest_config(create_seeded_config(512))]
        #[test]
        fn decoded_floats_match_native_floats(bits: u32, shift in 0..32u32) {
            let single = f32::from_bits(bits >> shift);
            let decoded = build_float_format(4, ByteOrder::Big, 8, 23).decode_number(&single.to_be_bytes()).to_exact_f64().unwrap();
            prop_assert!(decoded.to_bits() == f64::from(single).to_bits() || (decoded.is_nan() && single.is_nan()));
            let bfloat16 = build_float_format(2, ByteOrder::Little, 8, 7).decode_number(&single.to_le_bytes()[2..]).to_f64();
            let truncated = f64::from(f32::from_bits(single.to_bits() & !0xffff));
            prop_assert!(bfloat16 == truncated || (bfloat16.is_nan() && truncated.is_nan()));
        }

        #[test]
        fn doubles_round_trip_through_wider_formats(bits: u64, shift in 0..64u32) {
            let number = NumberFormat::DOUBLE.decode_number(&(bits >> shift).to_le_bytes());
            for format in [build_x87_format(), build_float_format(16, ByteOrder::Big, 15, 112), build_float_format(8, ByteOrder::Big, 11, 52)] {
                let mut bytes = [0; 16];
                format.encode_number(number, &mut bytes);
                prop_assert!(format.can_represent(&NumberFormat::DOUBLE));
                prop_assert_eq!(format.decode_number(&bytes), number);
            }
        }

        #[test]
        fn integers_ignore_padding_bits(bits: u128, offset in 0..64u32, length in 1..65u32) {
            let expected = (bits << (128 - offset - length)) as i128 >> (128 - length);
            let format = build_integer_format(16, ByteOrder::Big, (offset, length), true);
            let number = format.decode_number(&bits.to_be_bytes());
            prop_assert_eq!((number.is_negative, number.to_abs_integer()), (expected < 0, Some(expected.unsigned_abs())));
            let mut bytes = [0; 16];
            format.encode_number(number, &mut bytes);
            prop_assert_eq!(u128::from_be_bytes(bytes), bits & make_bit_mask(length) << offset);
        }
    }

    #[test]
    fn float16_and_bfloat16_cannot_represent_each_other() {
        let [float16, bfloat16] =
            [build_float_format(2, ByteOrder::Little, 5, 10), build_float_format(2, ByteOrder::Little, 8, 7)];
        assert!(
            !float16.can_represent(&bfloat16)
                && !bfloat16.can_represent(&float16)
                && build_float_format(4, ByteOrder::Little, 8, 23).can_represent(&bfloat16)
        );
    }

    #[test]
    fn x87_format_has_an_explicit_leading_bit() {
        let bytes = [0, 0, 0, 0, 0, 0, 0, 0xc0, 0xff, 0x3f, 0xaa, 0xaa, 0xaa, 0xaa, 0xaa, 0xaa];
        assert_eq!(build_x87_format().decode_number(&bytes).to_exact_f64(), Some(1.5));
    }
}
