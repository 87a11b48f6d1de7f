//! Copies an object's attributes and its comment.

use super::context::{CopyContext, DeferredWork};
use super::types::{choose_types, get_output_type};
use crate::hdf5::object::attribute::{Attribute, AttributeInfo, SizedAttribute};
use crate::hdf5::object::header::has_attributes_in_header;
use crate::hdf5::object::location::Location;
use crate::model::datatype::descriptor::TypeClass;
use crate::model::traverse::objects::ObjectId;
use crate::model::{Result, TryGrow};
use std::ffi::CStr;

pub fn add_attribute_context<T>(name: &CStr, result: Result<T>) -> Result<T> {
    result.map_err(|error| error.add_attribute_context(name.to_bytes()))
}

/// Whether `H5Ocopy` copies the `attributes` of `original` correctly. It does if they are stored in the
/// object header, and each datatype is transient, needs no conversion, and is a string or has no
/// variable-length data or references.
pub fn can_object_copy_include_attributes(
    context: &CopyContext,
    original: Location,
    attributes: &[AttributeInfo],
) -> Result<bool> {
    if !attributes.is_empty() && !has_attributes_in_header(original)? {
        return Ok(false);
    }
    for AttributeInfo { name, .. } in attributes {
        let is_copyable = || {
            let datatype = Attribute::open(original, name)?.get_datatype()?;
            let input_type = context.memory_types.get_or_insert(datatype.location())?;
            let is_simple = input_type.descriptor().is_plain()
                || *input_type.descriptor().class() == TypeClass::VariableString;
            Ok(is_simple && !datatype.is_committed()? && get_output_type(context, &input_type)? == input_type)
        };
        if !add_attribute_context(name, is_copyable())? {
            return Ok(false);
        }
    }
    Ok(true)
}

pub fn copy_attributes_and_comment(
    context: &mut CopyContext,
    id: ObjectId,
    [original, copy]: [Location; 2],
    attributes: &[AttributeInfo],
    logs_attributes: bool,
) -> Result<()> {
    if context.output.is_native {
        copy.copy_comment_from(original)?;
    }
    copy_attributes(context, id, [original, copy], attributes, logs_attributes)
}

pub fn copy_attributes(
    context: &mut CopyContext,
    id: ObjectId,
    [original, copy]: [Location; 2],
    attributes: &[AttributeInfo],
    logs_attributes: bool,
) -> Result<()> {
    for info in attributes {
        let mut times = context.log.create_io_times();
        let mut copy_attribute = || {
            let attribute = Attribute::open(original, &info.name)?.into_sized()?;
            let types = choose_types(context, id, &attribute.get_datatype()?)?;
            let output_attribute =
                SizedAttribute::create(copy, info, types.get_output_datatype()?, attribute.extent())?;
            if attribute.extent().element_count() == 0 {
                return Ok(());
            } else if types.input_type.descriptor().has_references() {
                return Ok(context
                    .deferred_work
                    .try_push((id, DeferredWork::Attribute(info.name.clone())))?);
            }
            let values = types.convert_values(times.measure_read(|| attribute.read(&types.input_type))?)?;
            context.output.cache.add_expected_bytes(values.len() * values.descriptor().size());
            times.measure_write(|| output_attribute.write(&values))
        };
        add_attribute_context(&info.name, copy_attribute())?;
        if logs_attributes && context.is_logging() {
            context.log.print_attribute(info.name.to_bytes(), &times);
        }
    }
    Ok(())
}
