//! Lossless conversion of plain values to another datatype.

use super::descriptor::{TypeClass, TypeDescriptor, match_members_by_name};
use super::numbers::{ByteOrder, NumberFormat};
use crate::model::OutOfMemory;
use crate::model::fallible::allocate_zeroed;

/// Each pair is `[source, target]`.
#[derive(Debug)]
enum ConversionStep {
    /// Copies this number of bytes.
    Copy(usize),
    /// Reverses this number of bytes.
    SwapBytes(usize),
    ConvertNumber([NumberFormat; 2]),
    /// The offsets and the step of each compound member.
    Members(Vec<([usize; 2], ConversionStep)>),
    /// The element count, the element sizes, and the step for one element.
    Elements(usize, [usize; 2], Box<ConversionStep>),
}

#[derive(Debug)]
pub struct Conversion {
    /// The sizes of a source value and of a target value.
    value_sizes: [usize; 2],
    step: ConversionStep,
}

fn plan_number_conversion(source: NumberFormat, target: NumberFormat) -> Option<ConversionStep> {
    let has_same_fields = (source.size(), source.fields()) == (target.size(), target.fields());
    match [source.order(), target.order()] {
        _ if source == target => Some(ConversionStep::Copy(source.size())),
        [ByteOrder::Little, ByteOrder::Big] | [ByteOrder::Big, ByteOrder::Little] if has_same_fields => {
            Some(ConversionStep::SwapBytes(source.size()))
        }
        _ => target.can_represent(&source).then_some(ConversionStep::ConvertNumber([source, target])),
    }
}

fn plan_conversion(source: &TypeDescriptor, target: &TypeDescriptor) -> Option<ConversionStep> {
    match (source.class(), target.class()) {
        _ if source == target => Some(ConversionStep::Copy(source.size())),
        (TypeClass::Number(source), TypeClass::Number(target))
        | (TypeClass::Bitfield(source), TypeClass::Bitfield(target)) => {
            plan_number_conversion(*source, *target)
        }
        (TypeClass::Enumeration(source), TypeClass::Enumeration(target)) => {
            plan_number_conversion(source.format, target.format)
        }
        (TypeClass::Complex(source), TypeClass::Complex(target)) => Some(ConversionStep::Elements(
            2,
            [source.size(), target.size()],
            plan_number_conversion(*source, *target)?.into(),
        )),
        (TypeClass::Array(source_element, source_dims), TypeClass::Array(target_element, target_dims))
            if source_dims == target_dims =>
        {
            Some(ConversionStep::Elements(
                source.size() / source_element.size(),
                [source_element.size(), target_element.size()],
                plan_conversion(source_element, target_element)?.into(),
            ))
        }
        (TypeClass::Sequence(source_element), TypeClass::Sequence(target_element)) => {
            plan_conversion(source_element, target_element)
        }
        (TypeClass::Compound(source_members), TypeClass::Compound(target_members)) => {
            let pairs = source_members.iter().zip(match_members_by_name(source_members, target_members)?);
            let member_steps = pairs.map(|(source, target_index)| {
                let target = &target_members[target_index];
                Some((
                    [source.offset, target.offset],
                    plan_conversion(&source.descriptor, &target.descriptor)?,
                ))
            });
            member_steps.collect::<Option<_>>().map(ConversionStep::Members)
        }
        _ => None,
    }
}

/// Whether converting from `source` to `target` preserves every value. A [`Conversion`] converts plain values.
/// libhdf5 converts the others, and is reliable only for native number formats, in either byte order.
pub fn is_lossless_conversion(source: &TypeDescriptor, target: &TypeDescriptor) -> bool {
    let is_non_native = |class: &TypeClass| match class {
        TypeClass::Number(format) | TypeClass::Bitfield(format) | TypeClass::Complex(format) => {
            format.native_type().is_none()
        }
        TypeClass::Enumeration(enumeration) => {
            enumeration.format.native_type().is_none()
                || (enumeration.format.order() == ByteOrder::Big) != cfg!(target_endian = "big")
        }
        _ => false,
    };
    plan_conversion(source, target).is_some() && (source.is_plain() || !source.contains_class(is_non_native))
}

/// Copies each value of `size` bytes from the first slice of a pair to the second, in the opposite byte order.
pub fn swap_byte_order<'a>(size: usize, pairs: impl Iterator<Item = (&'a [u8], &'a mut [u8])>) {
    #[inline(always)]
    fn swap_values<'a>(size: usize, pairs: impl Iterator<Item = (&'a [u8], &'a mut [u8])>) {
        for (source, target) in pairs {
            target[..size].copy_from_slice(&source[..size]);
            target[..size].reverse();
        }
    }
    // With a constant size, each swap compiles to one instruction.
    match size {
        2 => swap_values(2, pairs),
        4 => swap_values(4, pairs),
        8 => swap_values(8, pairs),
        _ => swap_values(size, pairs),
    }
}

impl ConversionStep {
    /// Converts `value_count` values, which are `strides[0]` bytes apart in `source` and `strides[1]` in `target`.
    fn convert_strided_values(
        &self,
        source: &[u8],
        target: &mut [u8],
        strides: [usize; 2],
        value_count: usize,
    ) {
        let pairs = source.chunks(strides[0]).zip(target.chunks_mut(strides[1])).take(value_count);
        match self {
            Self::Copy(size) => {
                pairs.for_each(|(source, target)| target[..*size].copy_from_slice(&source[..*size]))
            }
            Self::SwapBytes(size) => swap_byte_order(*size, pairs),
            Self::ConvertNumber([source_format, target_format]) => pairs.for_each(|(source, target)| {
                target_format.encode_number(source_format.decode_number(source), target)
            }),
            Self::Elements(element_count, element_sizes, step) => pairs.for_each(|(source, target)| {
                step.convert_strided_values(source, target, *element_sizes, *element_count)
            }),
            Self::Members(members) => members.iter().for_each(|(offsets, step)| {
                step.convert_strided_values(
                    &source[offsets[0]..],
                    &mut target[offsets[1]..],
                    strides,
                    value_count,
                )
            }),
        }
    }
}

impl Conversion {
    /// Returns `None` unless both datatypes are plain, and `target` can represent every value of `source`.
    pub fn new(source: &TypeDescriptor, target: &TypeDescriptor) -> Option<Self> {
        let step = plan_conversion(source, target).filter(|_| source.is_plain() && target.is_plain())?;
        Some(Self { value_sizes: [source.size(), target.size()], step })
    }

    pub fn convert_values(&self, values: &[u8]) -> Result<Vec<u8>, OutOfMemory> {
        /// A block of this many values stays in the CPU cache while its members are converted one by one.
        const BLOCK_LENGTH: usize = 512;
        let [source_size, target_size] = self.value_sizes;
        let mut converted =
            allocate_zeroed((values.len() / source_size).checked_mul(target_size).ok_or(OutOfMemory)?)?;
        for (source, target) in
            values.chunks(BLOCK_LENGTH * source_size).zip(converted.chunks_mut(BLOCK_LENGTH * target_size))
        {
            self.step.convert_strided_values(source, target, self.value_sizes, source.len() / source_size);
        }
        Ok(converted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::datatype::descriptor::Member;
    use crate::model::datatype::numbers::tests::{build_float_format, build_integer_format};

    fn build_compound(size: usize, members: &[(&str, usize, NumberFormat)]) -> TypeDescriptor {
        let build_member = |&(name, offset, format): &(&str, usize, NumberFormat)| Member {
            name: name.into(),
            offset,
            descriptor: TypeDescriptor::new(format.size(), TypeClass::Number(format)).unwrap(),
        };
        TypeDescriptor::new(size, TypeClass::Compound(members.iter().map(build_member).collect())).unwrap()
    }

    #[test]
    fn members_are_matched_by_name_and_converted_losslessly() {
        let source = build_compound(
            5,
            &[
                ("n", 0, build_integer_format(3, ByteOrder::Big, (4, 12), true)),
                ("x", 3, build_float_format(2, ByteOrder::Big, 8, 7)),
            ],
        );
        let target = build_compound(
            8,
            &[
                ("x", 0, build_float_format(4, ByteOrder::Little, 8, 23)),
                ("n", 4, build_integer_format(2, ByteOrder::Little, (0, 16), true)),
            ],
        );
        let converted = Conversion::new(&source, &target)
            .unwrap()
            .convert_values(&[0xaa, 0xff, 0xe5, 0x3f, 0xc0].repeat(600))
            .unwrap();
        assert_eq!(
            converted,
            [&1.5f32.to_le_bytes()[..], &(-2i16).to_le_bytes(), &[0, 0]].concat().repeat(600)
        );
        assert!(Conversion::new(&target, &source).is_none());
    }
}
