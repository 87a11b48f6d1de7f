//! Chooses the datatypes of copied datasets and attributes.

use super::context::{CopyContext, DeferredWork};
use super::object_map::ANONYMOUS_NAME;
use super::warnings::Warning;
use crate::hdf5::datatype::Datatype;
use crate::hdf5::datatype::memory_type::MemoryType;
use crate::hdf5::datatype::values::ValueBuffer;
use crate::hdf5::object::location::Location;
use crate::hdf5::object::properties::TrackingProperties;
use crate::hdf5::sys;
use crate::model::datatype::conversion::Conversion;
use crate::model::traverse::objects::ObjectId;
use crate::model::{Result, TryGrow, TryInsert};
use std::rc::Rc;

/// The input and output datatypes of a dataset or an attribute.
pub struct TypeChange {
    pub input_type: Rc<MemoryType>,
    pub output_type: Rc<MemoryType>,
    /// The committed datatype in the output file, if the input datatype is committed.
    pub committed: Option<Datatype>,
}

impl TypeChange {
    /// Returns the datatype to create the copy with.
    pub fn get_output_datatype(&self) -> Result<&Datatype> {
        self.committed.as_ref().map_or_else(|| self.output_type.get_creation_datatype(), Ok)
    }

    /// Returns `None` if the datatypes are equal, or if libhdf5 converts the values while writing them, as it
    /// does for all datatypes with variable-length data or references.
    pub fn plan_conversion(&self) -> Option<Conversion> {
        (self.input_type != self.output_type)
            .then(|| Conversion::new(self.input_type.descriptor(), self.output_type.descriptor()))
            .flatten()
    }

    pub fn convert_values(&self, values: ValueBuffer) -> Result<ValueBuffer> {
        let Some(conversion) = self.plan_conversion() else { return Ok(values) };
        Ok(ValueBuffer::from_plain_bytes(
            &self.output_type,
            conversion.convert_values(values.as_plain_bytes())?,
        ))
    }
}

/// Returns `None` if `-n` is given and no native datatype represents `input_type` exactly.
fn get_requested_type(context: &CopyContext, input_type: &Rc<MemoryType>) -> Result<Option<Rc<MemoryType>>> {
    if context.options.uses_native_types {
        input_type.get_exact_native_type()
    } else {
        Ok(Some(input_type.clone()))
    }
}

pub fn get_output_type(context: &CopyContext, input_type: &Rc<MemoryType>) -> Result<Rc<MemoryType>> {
    Ok(get_requested_type(context, input_type)?.unwrap_or_else(|| input_type.clone()))
}

pub fn commit_datatype(context: &mut CopyContext, id: ObjectId, original: Location) -> Result<Datatype> {
    let mut copy =
        get_output_type(context, &context.memory_types.get_or_insert(original)?)?.create_datatype()?;
    let tracking_properties = TrackingProperties::from_object(original)?;
    context.output.create_with_attribute_capacity(original, &original.list_attributes()?, || {
        copy.commit(*context.output.root, tracking_properties)
    })?;
    context.objects.record_copy(id, copy.location())?;
    Ok(copy)
}

/// Returns the copy of the committed datatype `original`, creating it if the traversal has not reached it
/// yet.
fn get_committed_copy(context: &mut CopyContext, original: Location) -> Result<Datatype> {
    let key = context.objects.get_open_object_key(original)?;
    if let Some(id) = context.objects.find(key) {
        return context.open_copy(id).map(Datatype::from_committed);
    }
    let id = context.objects.insert(key, sys::H5O_TYPE_NAMED_DATATYPE, 0, ANONYMOUS_NAME)?;
    context.objects.forward_used_datatypes.try_add((id, None))?;
    context.deferred_work.try_push((id, DeferredWork::Datatype))?;
    commit_datatype(context, id, original)
}

/// Chooses the datatypes for the dataset `id`, or for an attribute of the object `id`.
pub fn choose_types(context: &mut CopyContext, id: ObjectId, original: &Datatype) -> Result<TypeChange> {
    let input_type = context.memory_types.get_or_insert(original.location())?;
    if get_requested_type(context, &input_type)?.is_none() {
        context.add_warning(
            Warning::KeepsDatatype,
            id,
            "no native datatype is guaranteed to represent the values exactly",
        )?;
    }
    let committed =
        if original.is_committed()? { Some(get_committed_copy(context, original.location())?) } else { None };
    Ok(TypeChange { output_type: get_output_type(context, &input_type)?, input_type, committed })
}
