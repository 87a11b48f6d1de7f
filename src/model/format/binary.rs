//! Serializes values as `h5dump -b` does: all fields are concatenated, without padding.

use crate::model::datatype::conversion::swap_byte_order;
use crate::model::datatype::descriptor::{Padding, TypeClass, TypeDescriptor, ValueSlice};
use crate::model::datatype::numbers::{ByteOrder, NumberFields, NumberFormat};
use crate::model::{Error, Result, TryGrow};

/// Appends `values` to `output` in byte order `order`. If a native format of the same size can represent
/// them, they are converted to it.
fn write_numbers(
    output: &mut Vec<u8>,
    format: &NumberFormat,
    values: &[u8],
    order: Option<ByteOrder>,
) -> Result<()> {
    let size = format.size();
    let start = output.len();
    output.try_extend(values)?;
    let Some(order) = order else { return Ok(()) };
    let appended = &mut output[start..];
    let native_format = match format.fields() {
        NumberFields::Integer { is_signed, .. } => {
            NumberFormat::new(size, order, NumberFields::Integer { bits: (0, 8 * size as u32), is_signed })
        }
        NumberFields::Float(_) => NumberFormat::from_ieee_size(size, order),
    };
    if let Some(native_format) =
        native_format.filter(|native| native.fields() != format.fields() && native.can_represent(format))
    {
        appended.fill(0);
        appended
            .chunks_exact_mut(size)
            .zip(values.chunks_exact(size))
            .for_each(|(target, source)| native_format.encode_number(format.decode_number(source), target));
    } else if format.order() == ByteOrder::Vax {
        return Err(Error::unreadable(
            "cannot convert VAX floats to another byte order: use -b NATIVE or -b FILE",
        ));
    } else if format.order() != order {
        swap_byte_order(size, values.chunks_exact(size).zip(appended.chunks_exact_mut(size)));
    }
    Ok(())
}

/// Whether [`write_values`] would copy values of type `descriptor` unchanged.
pub fn is_unchanged(descriptor: &TypeDescriptor, order: Option<ByteOrder>) -> bool {
    matches!(descriptor.class(), TypeClass::Number(format) if order.is_none_or(|order| format.native_type().is_some() && format.order() == order))
}

/// Appends the values of `slice` to `output`. If `order` is `None`, numbers are not converted.
pub fn write_values<'a>(
    output: &mut Vec<u8>,
    slice: impl ValueSlice<'a>,
    order: Option<ByteOrder>,
) -> Result<()> {
    let mut values = (0..slice.len()).map(|index| slice.get_value(index));
    match slice.descriptor().class() {
        TypeClass::Number(format) | TypeClass::Complex(format) | TypeClass::Bitfield(format) => {
            write_numbers(output, format, slice.bytes(), order)
        }
        TypeClass::Enumeration(enumeration) => {
            write_numbers(output, &enumeration.format, slice.bytes(), order)
        }
        TypeClass::Uninterpreted(_) if order.is_some() => Err(Error::unreadable(
            "cannot convert the byte order of a time datatype or an unsupported number format: use -b FILE",
        )),
        TypeClass::FixedString(Padding::NullTerminated) => values.try_for_each(|value| {
            Ok(output.try_extend(value.bytes().split(|&byte| byte == 0).next().unwrap_or_default())?)
        }),
        TypeClass::FixedString(_) | TypeClass::Opaque(_) | TypeClass::Uninterpreted(_) => {
            Ok(output.try_extend(slice.bytes())?)
        }
        TypeClass::VariableString => values.try_for_each(|value| Ok(output.try_extend(value.get_string())?)),
        TypeClass::Array(..) | TypeClass::Sequence(_) => {
            values.try_for_each(|value| write_values(output, value.get_elements(), order))
        }
        TypeClass::Compound(members) => values.try_for_each(|value| {
            (0..members.len()).try_for_each(|index| write_values(output, value.get_member(index), order))
        }),
        TypeClass::Reference(_) => Err(Error::unreadable("binary output (-b) does not support references")),
    }
}
