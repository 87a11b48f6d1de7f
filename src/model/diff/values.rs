//! Compares two slices of values, whose datatypes may differ.
//!
//! A [`ComparisonPlan`] pairs the fields of two datatypes once. [`ComparisonPlan::compare_values`] then
//! compares value by value, and passes each difference to a [`DifferenceSink`].
//! [`ComparisonPlan::count_differences`] computes the same count for plain values column by column, and
//! `compare_values` uses it to skip the blocks that have no difference.

use super::columns::{BlockComparison, GetPosition};
use super::plan::{BLOCK_LENGTH, ComparisonPlan, FormatPair, PlanNode};
use super::summary::DifferenceSummary;
use super::tolerance::Tolerance;
use crate::model::Result;
use crate::model::datatype::descriptor::{
    Padding, PlainSlice, TypeClass, TypeDescriptor, ValueSlice, match_members_by_name,
};
use crate::model::datatype::numbers::{Number, NumberFormat};

/// One difference, which h5diff lists on one line.
pub enum Difference<'a> {
    Numbers(FormatPair, [Number; 2]),
    /// The real parts, and the imaginary parts.
    Complex(FormatPair, [[Number; 2]; 2]),
    /// An index into two strings, and their bytes at that index.
    Characters(usize, [u8; 2]),
    /// The names of two enumeration values. `None` for a value without a name.
    EnumNames([Option<&'a [u8]>; 2]),
    /// The lengths of two variable-length sequences.
    SequenceLengths([usize; 2]),
}

/// Receives each difference, with the index of the value that contains it. `S` is the [`ValueSlice`] type.
pub trait DifferenceSink<S> {
    fn record_difference(&mut self, value_index: usize, difference: Difference);

    /// Returns the number of differences between the targets of two references.
    fn compare_references(&mut self, _value_index: usize, _references: [S; 2]) -> Result<u64> {
        Ok(0)
    }

    /// Called after each value that differs. Returns whether the comparison continues.
    fn finish_value(&mut self, _value_index: usize, _difference_count: u64) -> bool {
        true
    }
}

/// Records the numbers that differ in a summary.
struct SummarySink<'a>(&'a mut DifferenceSummary, GetPosition<'a>);

impl<S> DifferenceSink<S> for SummarySink<'_> {
    fn record_difference(&mut self, value_index: usize, difference: Difference) {
        let (formats, pairs) = match &difference {
            Difference::Numbers(formats, pair) => (formats, std::slice::from_ref(pair)),
            Difference::Complex(formats, parts) => (formats, &parts[..]),
            _ => return,
        };
        pairs.iter().for_each(|&pair| self.0.record_numbers(*formats, pair, || self.1(value_index)));
    }
}

/// Counts the values that differ in any field.
struct ElementCounter<'a>(&'a mut u64);

impl<S> DifferenceSink<S> for ElementCounter<'_> {
    fn record_difference(&mut self, _: usize, _: Difference) {}

    fn finish_value(&mut self, _: usize, _: u64) -> bool {
        *self.0 += 1;
        true
    }
}

impl<S> DifferenceSink<S> for () {
    fn record_difference(&mut self, _: usize, _: Difference) {}
}

/// Returns `bytes` up to the first NUL if `padding` is null-terminated, and otherwise all of `bytes`.
fn truncate_at_terminator(bytes: &[u8], padding: Padding) -> &[u8] {
    let end = bytes.iter().position(|&byte| byte == 0).filter(|_| padding == Padding::NullTerminated);
    &bytes[..end.unwrap_or(bytes.len())]
}

/// Returns the number of differences. As in upstream, a length mismatch counts as one difference, and the
/// shorter string is listed first.
fn compare_terminated_strings<S>(
    mut strings: [&[u8]; 2],
    value_index: usize,
    sink: &mut impl DifferenceSink<S>,
) -> u64 {
    if strings[0].len() >= strings[1].len() {
        strings.reverse();
    }
    let [shorter, longer] = strings;
    let mut difference_count = 0;
    for (index, (&a, &b)) in shorter.iter().zip(longer).enumerate().filter(|(_, (a, b))| a != b) {
        sink.record_difference(value_index, Difference::Characters(index, [a, b]));
        difference_count += 1;
    }
    if difference_count == 0 {
        (shorter.len()..longer.len()).for_each(|index| {
            sink.record_difference(value_index, Difference::Characters(index, [0, longer[index]]))
        });
    }
    difference_count + u64::from(shorter.len() != longer.len())
}

/// Returns the number of differences between two fixed-length strings, whose sizes may differ.
fn compare_fixed_strings<S>(
    bytes: [&[u8]; 2],
    paddings: [Padding; 2],
    value_index: usize,
    sink: &mut impl DifferenceSink<S>,
) -> u64 {
    let mut strings = [0, 1].map(|side| truncate_at_terminator(bytes[side], paddings[side]));
    let terminated_second = truncate_at_terminator(strings[1], Padding::NullTerminated);
    let wider_side = usize::from(bytes[1].len() > bytes[0].len());
    let sizes_differ = bytes[0].len() != bytes[1].len();
    let mut pad_bytes = [0; 2];
    if sizes_differ {
        // Replace the padding of the narrower string with that of the wider string.
        let narrower = &mut strings[1 - wider_side];
        if paddings[1 - wider_side] == Padding::SpacePadded {
            *narrower =
                &narrower[..narrower.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)];
        } else if paddings[wider_side] == Padding::SpacePadded {
            *narrower = &narrower[..narrower.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        }
        pad_bytes[1 - wider_side] = if paddings[wider_side] == Padding::SpacePadded { b' ' } else { 0 };
    }
    let has_only_trailing_nuls = |string: &[u8]| {
        string[truncate_at_terminator(string, Padding::NullTerminated).len()..].iter().all(|&byte| byte == 0)
    };
    if paddings[wider_side] == Padding::NullTerminated && strings.into_iter().all(has_only_trailing_nuls) {
        let first = truncate_at_terminator(strings[0], Padding::NullTerminated);
        let second = &strings[1][..terminated_second.len().min(strings[1].len())];
        return compare_terminated_strings([first, second], value_index, sink);
    }
    let pairs = (0..bytes[wider_side].len())
        .map(|index| (index, [1, 0].map(|side| *strings[side].get(index).unwrap_or(&pad_bytes[side]))));
    let differing_pairs = pairs.filter(|(_, [a, b])| a != b);
    differing_pairs
        .map(|(index, pair)| sink.record_difference(value_index, Difference::Characters(index, pair)))
        .count() as u64
}

/// `byte_index` is 0 for the least significant byte.
fn get_bitfield_byte(bitfield: Number, byte_index: usize) -> u8 {
    bitfield.to_abs_integer().expect("a bitfield is an integer").unbounded_shr(8 * byte_index as u32) as u8
}

impl PlanNode {
    fn new([first_type, second_type]: [&TypeDescriptor; 2]) -> Option<Self> {
        Some(match (first_type.class(), second_type.class()) {
            (TypeClass::Number(first), TypeClass::Number(second)) => {
                Self::Numbers(FormatPair([*first, *second]))
            }
            (TypeClass::Complex(first), TypeClass::Complex(second)) => {
                Self::Complex(FormatPair([*first, *second]))
            }
            (TypeClass::Bitfield(first), TypeClass::Bitfield(second)) => {
                Self::Bitfields(FormatPair([*first, *second]))
            }
            (TypeClass::Enumeration(_), TypeClass::Enumeration(_)) => Self::Enumerations,
            (TypeClass::Opaque(_), TypeClass::Opaque(_))
            | (TypeClass::Uninterpreted(_), TypeClass::Uninterpreted(_))
                if first_type == second_type =>
            {
                Self::Bytes
            }
            (TypeClass::FixedString(first), TypeClass::FixedString(second)) => {
                Self::FixedStrings([*first, *second])
            }
            (TypeClass::VariableString, TypeClass::VariableString) => Self::VariableStrings,
            (TypeClass::Reference(_), TypeClass::Reference(_)) => Self::References,
            (TypeClass::Sequence(first), TypeClass::Sequence(second)) => {
                Self::Elements(ComparisonPlan::new([first, second])?.into())
            }
            (TypeClass::Array(first, first_dims), TypeClass::Array(second, second_dims))
                if first_dims == second_dims =>
            {
                Self::Elements(ComparisonPlan::new([first, second])?.into())
            }
            (TypeClass::Compound(first), TypeClass::Compound(second)) if first.len() == second.len() => {
                let second_indexes = match_members_by_name(first, second)?;
                let member_plans = first.iter().zip(second_indexes).map(|(member, second_index)| {
                    Some((second_index, Self::new([&member.descriptor, &second[second_index].descriptor])?))
                });
                Self::Members(member_plans.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// Compares the first values of `slices`, and passes each difference to `sink` with `value_index`.
    /// Returns the number of differences.
    pub(super) fn compare_value<'a, S: ValueSlice<'a>>(
        &self,
        slices: [S; 2],
        tolerance: &Tolerance,
        value_index: usize,
        sink: &mut impl DifferenceSink<S>,
    ) -> Result<u64> {
        let get_bytes = || slices.map(ValueSlice::bytes);
        let mut compare_numbers = |formats: FormatPair, bytes: [&[u8]; 2]| {
            let is_different = formats.is_different(bytes, tolerance);
            if is_different {
                sink.record_difference(
                    value_index,
                    Difference::Numbers(formats, formats.decode_numbers(bytes)),
                );
            }
            u64::from(is_different)
        };
        let mut compare_bytes = |a: u8, b: u8| {
            if a == b { 0 } else { compare_numbers(FormatPair([NumberFormat::BYTE; 2]), [&[a], &[b]]) }
        };
        Ok(match self {
            Self::Numbers(formats) => compare_numbers(*formats, get_bytes()),
            Self::Bytes => {
                get_bytes()[0].iter().zip(get_bytes()[1]).map(|(&a, &b)| compare_bytes(a, b)).sum()
            }
            Self::Bitfields(formats) => {
                let [first, second] = formats.decode_numbers(get_bytes());
                (0..formats.0[0].size().max(formats.0[1].size()))
                    .map(|index| {
                        compare_bytes(get_bitfield_byte(first, index), get_bitfield_byte(second, index))
                    })
                    .sum()
            }
            Self::Complex(formats) => {
                let parts = [0, 1].map(|part_index| {
                    [0, 1].map(|side| &get_bytes()[side][part_index * formats.0[side].size()..])
                });
                let is_different = parts.iter().any(|&part| formats.is_different(part, tolerance));
                if is_different {
                    sink.record_difference(
                        value_index,
                        Difference::Complex(*formats, parts.map(|part| formats.decode_numbers(part))),
                    );
                }
                is_different.into()
            }
            Self::Enumerations => {
                let [TypeClass::Enumeration(first), TypeClass::Enumeration(second)] =
                    slices.map(|slice| slice.descriptor().class())
                else {
                    unreachable!("the plan was built for two enumeration datatypes")
                };
                let formats = FormatPair([first.format, second.format]);
                let values = formats.decode_numbers(get_bytes());
                let difference = match [first.find_name(get_bytes()[0]), second.find_name(get_bytes()[1])] {
                    [Some(first_name), Some(second_name)] if first_name != second_name => {
                        Difference::EnumNames([Some(first_name), Some(second_name)])
                    }
                    _ if values[0] == values[1] => return Ok(0),
                    [Some(_), Some(_)] => Difference::Numbers(formats, values),
                    names => Difference::EnumNames(names),
                };
                sink.record_difference(value_index, difference);
                1
            }
            Self::FixedStrings(paddings)
                if paddings[0] == paddings[1] && get_bytes()[0] == get_bytes()[1] =>
            {
                0
            }
            Self::FixedStrings(paddings) => compare_fixed_strings(get_bytes(), *paddings, value_index, sink),
            Self::VariableStrings if slices[0].get_string() == slices[1].get_string() => 0,
            Self::VariableStrings => {
                compare_terminated_strings(slices.map(ValueSlice::get_string), value_index, sink)
            }
            Self::References => sink.compare_references(value_index, slices)?,
            Self::Members(member_plans) => member_plans.iter().enumerate().try_fold(
                0,
                |total, (first_index, (second_index, node))| {
                    let members = [slices[0].get_member(first_index), slices[1].get_member(*second_index)];
                    node.compare_value(members, tolerance, value_index, sink)
                        .map(|difference_count| total + difference_count)
                },
            )?,
            Self::Elements(plan) => {
                let element_slices = slices.map(ValueSlice::get_elements);
                let lengths = element_slices.map(ValueSlice::len);
                let mut difference_count = u64::from(lengths[0] != lengths[1]);
                if difference_count > 0 {
                    sink.record_difference(value_index, Difference::SequenceLengths(lengths));
                }
                plan.visit_candidates(element_slices, tolerance, |index| {
                    let elements = element_slices.map(|slice| slice.get_value(index));
                    difference_count += plan.node.compare_value(elements, tolerance, value_index, sink)?;
                    Ok(true)
                })?;
                difference_count
            }
        })
    }
}

impl ComparisonPlan {
    /// Returns `None` if the datatypes have fields that cannot be paired.
    pub fn new(descriptors: [&TypeDescriptor; 2]) -> Option<Self> {
        Some(Self {
            node: PlanNode::new(descriptors)?,
            has_same_plain_type: descriptors[0].is_plain() && descriptors[0] == descriptors[1],
        })
    }

    /// Whether equal bytes imply equal values.
    pub fn has_same_plain_type(&self) -> bool {
        self.has_same_plain_type
    }

    fn split_into_blocks<'a>(slices: [PlainSlice<'a>; 2]) -> impl Iterator<Item = [PlainSlice<'a>; 2]> {
        let [first_blocks, second_blocks] =
            slices.map(|PlainSlice(descriptor, bytes)| bytes.chunks(BLOCK_LENGTH * descriptor.size()));
        first_blocks.zip(second_blocks).map(move |(first, second)| {
            let value_count = (first.len() / slices[0].0.size()).min(second.len() / slices[1].0.size());
            [(slices[0].0, first), (slices[1].0, second)]
                .map(|(descriptor, bytes)| PlainSlice(descriptor, &bytes[..value_count * descriptor.size()]))
        })
    }

    /// Returns the number of differences between two slices of plain values. Counting stops at `limit` or soon after.
    pub fn count_differences(&self, slices: [PlainSlice; 2], tolerance: &Tolerance, limit: u64) -> u64 {
        let mut count = 0;
        for blocks in Self::split_into_blocks(slices).filter(|blocks| self.may_differ(blocks)) {
            count += BlockComparison::compare_blocks(&self.node, blocks, tolerance, None).difference_count;
            if count >= limit {
                break;
            }
        }
        count
    }

    fn may_differ(&self, [first, second]: &[PlainSlice; 2]) -> bool {
        !self.has_same_plain_type || first.1 != second.1
    }

    /// Returns the number of differences, and their summary. References are treated as equal.
    pub fn summarize_differences<'a, S: ValueSlice<'a>>(
        &self,
        slices: [S; 2],
        tolerance: &Tolerance,
        get_position: GetPosition,
    ) -> Result<(u64, DifferenceSummary)> {
        let mut summary = DifferenceSummary::default();
        if !slices[0].descriptor().is_plain() {
            self.compare_values(slices, &Tolerance::default(), &mut SummarySink(&mut summary, get_position))?;
            return Ok((
                self.compare_values(slices, tolerance, &mut ElementCounter(&mut summary.element_count))?,
                summary,
            ));
        }
        let block_pairs =
            Self::split_into_blocks(slices.map(|slice| PlainSlice(slice.descriptor(), slice.bytes())));
        let candidates = block_pairs.enumerate().filter(|(_, blocks)| self.may_differ(blocks));
        let counts = candidates.map(|(block_index, blocks)| {
            let get_position = |index| get_position(block_index * BLOCK_LENGTH + index);
            BlockComparison::compare_blocks(
                &self.node,
                blocks,
                tolerance,
                Some((&mut summary, &get_position)),
            )
            .difference_count
        });
        Ok((counts.sum(), summary))
    }

    /// Calls `visit` with the index of each value that may differ, until it returns false.
    fn visit_candidates<'a, S: ValueSlice<'a>>(
        &self,
        slices: [S; 2],
        tolerance: &Tolerance,
        mut visit: impl FnMut(usize) -> Result<bool>,
    ) -> Result<()> {
        let value_count = slices[0].len().min(slices[1].len());
        let plain_slices = slices
            .iter()
            .all(|slice| slice.descriptor().is_plain())
            .then(|| slices.map(|slice| PlainSlice(slice.descriptor(), slice.bytes())));
        let mut block_pairs = plain_slices.map(Self::split_into_blocks);
        for start in (0..value_count).step_by(BLOCK_LENGTH) {
            let verdicts = match block_pairs.as_mut().and_then(Iterator::next) {
                Some(blocks) if !self.may_differ(&blocks) => continue,
                Some(blocks) if value_count > 8 => {
                    BlockComparison::compare_blocks(&self.node, blocks, tolerance, None).value_verdicts
                }
                _ => [1; BLOCK_LENGTH],
            };
            for index in memchr::memchr_iter(1, &verdicts[..BLOCK_LENGTH.min(value_count - start)]) {
                if !visit(start + index)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Passes each difference to `sink`, until `sink` stops the comparison. Returns the number of differences found.
    pub fn compare_values<'a, S: ValueSlice<'a>>(
        &self,
        slices: [S; 2],
        tolerance: &Tolerance,
        sink: &mut impl DifferenceSink<S>,
    ) -> Result<u64> {
        let mut total = 0u64;
        self.visit_candidates(slices, tolerance, |index| {
            let difference_count = self.node.compare_value(
                slices.map(|slice| slice.get_value(index)),
                tolerance,
                index,
                sink,
            )?;
            total = total.saturating_add(difference_count);
            Ok(difference_count == 0 || sink.finish_value(index, difference_count))
        })?;
        Ok(total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::datatype::descriptor::Member;
    use crate::model::datatype::numbers::tests::{build_float_format, build_integer_format};
    use crate::model::datatype::numbers::{ByteOrder, NumberFields, X87_FIELDS};
    use crate::model::diff::tolerance::Decimal;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;

    fn list_formats() -> Vec<NumberFormat> {
        let list_with_order = |order| {
            let integers = [1, 2, 4, 8, 16].into_iter().flat_map(move |size| {
                [false, true]
                    .map(|is_signed| build_integer_format(size, order, (0, 8 * size as u32), is_signed))
            });
            integers.chain([
                build_float_format(2, order, 8, 7),
                build_float_format(2, order, 5, 10),
                build_float_format(4, order, 8, 23),
                build_float_format(8, order, 11, 52),
                build_float_format(16, order, 15, 112),
                NumberFormat::new(16, order, NumberFields::Float(X87_FIELDS)).unwrap(),
            ])
        };
        list_with_order(ByteOrder::Little).chain(list_with_order(ByteOrder::Big)).collect()
    }

    /// `class_index` selects a number (0), an array (1) or a compound (2).
    fn build_descriptor(format: NumberFormat, class_index: u8) -> TypeDescriptor {
        let number = TypeDescriptor::new(format.size(), TypeClass::Number(format)).unwrap();
        let array =
            TypeDescriptor::new(3 * format.size(), TypeClass::Array(number.clone().into(), vec![3])).unwrap();
        let members = vec![
            Member { name: "a".into(), offset: 0, descriptor: number.clone() },
            Member { name: "b".into(), offset: format.size(), descriptor: array.clone() },
        ];
        [number, array, TypeDescriptor::new(4 * format.size(), TypeClass::Compound(members)).unwrap()]
            [class_index as usize]
            .clone()
    }

    proptest! {
        #![proptest_config(create_seeded_config(512))]
        #[test]
        fn difference_counts_match_exact_arithmetic(
            first_format in prop::sample::select(list_formats()), second_format in prop::sample::select(list_formats()),
            is_same_format: bool, class_index in 0..3u8, mode in 0..4,
            values in prop::collection::vec((0..120u8, 0..40u8, any::<u8>()), 1200),
        ) {
            let formats = FormatPair([first_format, if is_same_format { first_format } else { second_format }]);
            let encode_values = |side: usize| Vec::from_iter(values.iter().flat_map(|&(value, delta, noise)| {
                let mut bytes = vec![0; formats.0[side].size()];
                let number = Number::new(false, (value + u8::from(side == 1 && delta < 3) * delta).into(), 0);
                formats.0[side].encode_number(number, &mut bytes);
                if side == 1 && delta == 39 && noise < 40 { bytes.fill(noise.wrapping_mul(37)) }
                bytes
            }));
            let bytes = [encode_values(0), encode_values(1)];
            let parse_bound = |required_mode, text| Decimal::parse(if mode == required_mode { text } else { "0" }).unwrap();
            let tolerance = match mode {
                0 | 1 => Tolerance::from_decimals(&parse_bound(0, "1"), &parse_bound(1, "0.02")),
                2 => Tolerance::Epsilon { compares_nan_bits: false },
                _ => Tolerance::default(),
            };
            let expected = (0..values.len()).filter(|index| {
                let [first, second] = formats.decode_numbers([0, 1].map(|side| &bytes[side][index * formats.0[side].size()..]));
                tolerance.build_test(formats.get_epsilon()).is_different_with_big_integers(first, second)
            }).count() as u64;

            let descriptors = formats.0.map(|format| build_descriptor(format, class_index));
            let slices = [0, 1].map(|side| PlainSlice(&descriptors[side], &bytes[side]));
            let plan = ComparisonPlan::new(descriptors.each_ref()).unwrap();
            prop_assert_eq!((plan.count_differences(slices, &tolerance, u64::MAX), plan.compare_values(slices, &tolerance, &mut ())), (expected, Ok(expected)));

            let get_position = |index| vec![index as u64];
            let mut expected_summary = DifferenceSummary::default();
            plan.compare_values(slices, &Tolerance::default(), &mut SummarySink(&mut expected_summary, &get_position)).unwrap();
            plan.compare_values(slices, &tolerance, &mut ElementCounter(&mut expected_summary.element_count)).unwrap();
            let (count, summary) = plan.summarize_differences(slices, &tolerance, &get_position).unwrap();
            prop_assert_eq!(count, expected);
            // Six digits hide the rounding of a quotient of numbers that are not doubles.
            prop_assert_eq!(summary.element_count, expected_summary.element_count);
            prop_assert_eq!(summary.format_details(), expected_summary.format_details());
        }
    }

    #[test]
    fn string_padding_is_ignored() {
        use Padding::*;
        let count_differences = |first: &[u8], second: &[u8], paddings| {
            compare_fixed_strings::<PlainSlice>([first, second], paddings, 0, &mut ())
        };
        assert_eq!(count_differences(b"ab\0x", b"ab\0y", [NullTerminated; 2]), 0);
        assert_eq!(count_differences(b"ab  ", b"ab\0\0\0", [SpacePadded, NullPadded]), 0);
        assert_eq!(count_differences(b"ab\0", b"ab   ", [NullPadded, SpacePadded]), 0);
        assert_eq!(count_differences(b"ab\0\0", b"ab\0y", [NullTerminated, NullPadded]), 1);
        assert_eq!(count_differences(b"abc", b"abcde", [NullTerminated; 2]), 1);
    }
}
