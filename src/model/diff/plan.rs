//! Maps each field of one datatype to the field of another that it is compared with.
//! The `values` module builds and executes these plans.

use super::limit::WideFloat;
use super::tolerance::Tolerance;
use crate::model::datatype::descriptor::Padding;
use crate::model::datatype::numbers::{Number, NumberFormat};

/// A block of this many values stays in the CPU cache while its columns are compared one by one.
pub(super) const BLOCK_LENGTH: usize = 256;

/// The formats of the two numbers in a comparison.
#[derive(Clone, Copy, Debug)]
pub struct FormatPair(pub [NumberFormat; 2]);

impl FormatPair {
    /// Returns the size in bytes of the narrowest C floating-point type for arithmetic on both formats,
    /// or `None` if both are integers.
    pub fn get_common_float_size(&self) -> Option<usize> {
        let get_size = |format: &NumberFormat| if format.is_float() { format.size() } else { 8 };
        self.0.iter().any(NumberFormat::is_float).then(|| get_size(&self.0[0]).max(get_size(&self.0[1])))
    }

    /// Returns the machine epsilon of the common floating-point type, or 0 if both formats are integers.
    pub(super) fn get_epsilon(&self) -> f64 {
        match self.get_common_float_size() {
            None => 0.0,
            Some(..=4) => f32::EPSILON.into(),
            Some(..=8) => f64::EPSILON,
            Some(_) => f64::EPSILON / 2048.0,
        }
    }

    pub(super) fn decode_numbers(&self, bytes: [&[u8]; 2]) -> [Number; 2] {
        [0, 1].map(|side| self.0[side].decode_number(bytes[side]))
    }

    /// Whether the numbers in `bytes` differ by more than `tolerance`.
    #[inline]
    pub(super) fn is_different(&self, bytes: [&[u8]; 2], tolerance: &Tolerance) -> bool {
        let test = tolerance.build_test(self.get_epsilon());
        let try_fast_path = || {
            let [first, second] =
                [self.0[0].decode_exact_f64(bytes[0])?, self.0[1].decode_exact_f64(bytes[1])?];
            let verdict = test.run_fast_test::<false, _>([first, second].map(WideFloat::from_f64));
            (verdict.is_equal || verdict.is_different).then_some(verdict.is_different)
        };
        try_fast_path().unwrap_or_else(|| {
            let [first, second] = self.decode_numbers(bytes);
            test.is_different(first, second)
        })
    }
}

#[derive(Debug)]
pub(super) enum PlanNode {
    Numbers(FormatPair),
    Complex(FormatPair),
    Enumerations,
    /// Each byte is compared as a number, starting with the least significant.
    Bitfields(FormatPair),
    Bytes,
    FixedStrings([Padding; 2]),
    VariableStrings,
    References,
    /// The plan for the elements of arrays or sequences.
    Elements(Box<ComparisonPlan>),
    /// For each member of the first compound, the index of the matching member of the second, and their plan.
    Members(Vec<(usize, PlanNode)>),
}

#[derive(Debug)]
pub struct ComparisonPlan {
    pub(super) node: PlanNode,
    /// Whether equal bytes imply equal values.
    pub(super) has_same_plain_type: bool,
}
