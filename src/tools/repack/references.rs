//! Writes the values that contain references, after the traversal. An anonymous target is copied when the
//! first reference to it is found.

use super::attributes::{add_attribute_context, copy_attributes_and_comment};
use super::context::{CopyContext, DeferredWork, Transfer};
use super::datasets::is_logged_after_traversal;
use super::object_map::{MAIN_SCOPE, REFERENCED_SCOPE};
use super::objects::{MergeState, copy_tree};
use super::read_back::verify_written_values;
use super::types::{TypeChange, get_output_type};
use super::values::copy_values;
use super::warnings::Warning;
use crate::hdf5::dataset::Dataset;
use crate::hdf5::datatype::values::ValueBuffer;
use crate::hdf5::file::cache::MetadataCache;
use crate::hdf5::object::attribute::{Attribute, is_dimension_scale_reference_list};
use crate::hdf5::object::header::estimate_metadata_size;
use crate::hdf5::object::location::Location;
use crate::hdf5::object::reference::{Reference, ReferenceReplacement, ReferenceTarget};
use crate::hdf5::{run_probe, sys};
use crate::model::datatype::descriptor::ReferenceKind;
use crate::model::text::Escaped;
use crate::model::traverse::eviction::CacheSharing;
use crate::model::traverse::objects::ObjectId;
use crate::model::{Error, ErrorKind, Result, TryGrow};
use std::ffi::CStr;
use std::mem;

pub fn finish_deferred_work(context: &mut CopyContext, merge_state: &mut MergeState) -> Result<()> {
    let mut input_cache = MetadataCache::new(CacheSharing::Exclusive);
    // `REFERENCE_LIST` attributes keep only references to objects that were copied, so they are written last.
    let is_reference_list = |work: &DeferredWork| matches!(work, DeferredWork::Attribute(name) if is_dimension_scale_reference_list(name));
    // Copying an anonymous target can defer more work.
    while !context.deferred_work.is_empty() {
        let has_only_reference_lists = context.deferred_work.iter().all(|(_, work)| is_reference_list(work));
        for (id, work) in mem::take(&mut context.deferred_work) {
            let is_now_linked = context.objects.forward_used_datatypes.get(&id).is_some_and(Option::is_some);
            if !has_only_reference_lists && is_reference_list(&work) {
                context.deferred_work.try_push((id, work))?;
            } else if !(is_now_linked && matches!(work, DeferredWork::Datatype)) {
                context.objects.scope = context.objects.get_scope(id);
                let result = write_deferred_object(context, merge_state, id, &work, &mut input_cache);
                context.add_object_context(id, result)?;
            }
        }
    }
    Ok(())
}

fn write_deferred_object(
    context: &mut CopyContext,
    merge_state: &mut MergeState,
    id: ObjectId,
    work: &DeferredWork,
    input_cache: &mut MetadataCache,
) -> Result<()> {
    let original = context.objects.open_original(id)?;
    let copy = context.open_copy(id)?;
    context.state.update_object_progress(&context.get_progress_path(id)?, 0, 1);
    let objects = [*original, *copy];
    let mut read_back_transfer = None;
    match work {
        DeferredWork::Dataset(transfer) => {
            read_back_transfer =
                write_deferred_dataset(context, merge_state, id, objects, *transfer)?.then_some(*transfer);
        }
        DeferredWork::Attribute(name) => {
            add_attribute_context(name, write_deferred_attribute(context, merge_state, id, objects, name))?
        }
        DeferredWork::Datatype => {
            context.objects.forward_used_datatypes.remove(&id);
            copy_attributes_and_comment(context, id, objects, &original.list_attributes()?, true)?;
        }
    }
    input_cache.count_object(context.input, || estimate_metadata_size(*original, true));
    context.output.cache.count_object(*context.output.root, || estimate_metadata_size(*original, true));
    copy.close()?;
    read_back_transfer
        .map_or(Ok(()), |transfer| verify_written_values(context, id, &Dataset::new(*original)?, transfer))
}

/// Writes the values of the dataset `id`. Returns whether the copy must be read back.
fn write_deferred_dataset(
    context: &mut CopyContext,
    merge_state: &mut MergeState,
    id: ObjectId,
    [original, copy]: [Location; 2],
    transfer: Transfer,
) -> Result<bool> {
    let dataset = Dataset::new(original)?;
    let input_type = context.memory_types.get_or_insert(dataset.get_datatype()?.location())?;
    let types =
        TypeChange { output_type: get_output_type(context, &input_type)?, input_type, committed: None };
    let mut referrer = Referrer { id, container: original, copies_anonymous_targets: true, merge_state };
    let mut rewrite = |context: &mut CopyContext,
                       values: &mut ValueBuffer,
                       write: &mut dyn FnMut(&ValueBuffer) -> Result<()>| {
        referrer.write_remapped_references(context, values, write)
    };
    let log = context.log;
    let needs_read_back = copy_values(
        context,
        id,
        (&dataset, copy),
        &types,
        transfer,
        &mut log.create_io_times(),
        Some(&mut rewrite),
    )?;
    if context.is_logging() && is_logged_after_traversal(types.input_type.descriptor()) {
        original
            .list_attributes()?
            .iter()
            .for_each(|attribute| log.print_attribute(attribute.name.to_bytes(), &log.create_io_times()));
    }
    Ok(needs_read_back)
}

fn write_deferred_attribute(
    context: &mut CopyContext,
    merge_state: &mut MergeState,
    id: ObjectId,
    [original, copy]: [Location; 2],
    name: &CStr,
) -> Result<()> {
    let attribute = Attribute::open(original, name)?.into_sized()?;
    let mut values =
        attribute.read(&context.memory_types.get_or_insert(attribute.get_datatype()?.location())?)?;
    let mut referrer = Referrer {
        id,
        container: attribute.location(),
        copies_anonymous_targets: !is_dimension_scale_reference_list(name),
        merge_state,
    };
    referrer.write_remapped_references(context, &mut values, |values| {
        Attribute::open(copy, name)?.into_sized()?.write(values)
    })
}

/// The dataset or attribute that references were read from.
struct Referrer<'a> {
    /// The dataset, or the attribute's parent object.
    id: ObjectId,
    container: Location,
    /// False for the `REFERENCE_LIST` of a dimension scale, in which an anonymous target is a deleted object.
    copies_anonymous_targets: bool,
    merge_state: &'a mut MergeState,
}

impl Referrer<'_> {
    /// Calls `write` with `values`, in which each reference temporarily points to the copy of its target.
    fn write_remapped_references(
        &mut self,
        context: &mut CopyContext,
        values: &mut ValueBuffer,
        write: impl FnOnce(&ValueBuffer) -> Result<()>,
    ) -> Result<()> {
        let Self { id, container, copies_anonymous_targets, .. } = *self;
        let is_logged = container.get_object_type() == sys::H5O_TYPE_DATASET
            && is_logged_after_traversal(values.descriptor());
        let get_replacement = |reference: &Reference| {
            let Some(target) = self.find_or_copy_target(context, reference)? else {
                let is_in_other_file = copies_anonymous_targets
                    && reference.kind() == ReferenceKind::Revised
                    && !reference.is_null()
                    && reference.open_if_valid(container)?.is_some();
                return Ok(if is_in_other_file {
                    ReferenceReplacement::Unchanged
                } else {
                    ReferenceReplacement::Null
                });
            };
            if is_logged && context.is_logging() {
                let label = if reference.get_target_kind() == ReferenceTarget::Region {
                    b"region"
                } else {
                    b"object"
                };
                let target_path = context.objects.get_path(target)?;
                context.log_object(id, |log, path| {
                    log.print_object("dset", path);
                    log.print_line(&[
                        b"object <",
                        path,
                        b"> ",
                        label,
                        b" reference created to <",
                        &target_path,
                        b">",
                    ]);
                })?;
            }
            if reference.kind() == ReferenceKind::Object {
                return Ok(ReferenceReplacement::Address(context.get_copy_token(target)?));
            }
            reference.create_retargeted(container, *context.open_copy(target)?)
        };
        values.with_replaced_references(get_replacement, write)
    }

    /// Returns the target of `reference`, copying it first if necessary. Returns `None` if the reference is
    /// null or broken, or points into another file.
    fn find_or_copy_target(
        &mut self,
        context: &mut CopyContext,
        reference: &Reference,
    ) -> Result<Option<ObjectId>> {
        let Self { id, container, copies_anonymous_targets, .. } = *self;
        if reference.is_null() {
            return Ok(None);
        } else if let Some(target) =
            reference.to_token().and_then(|token| context.objects.find_referenced_object(id, token))
        {
            return Ok(Some(target));
        }
        // The address of a deleted object can contain arbitrary bytes, so errors are ignored for a
        // `REFERENCE_LIST`.
        let open_target = || reference.open_if_valid(container);
        let Some(target) =
            (if copies_anonymous_targets { open_target()? } else { run_probe(open_target)?.flatten() })
        else {
            let file_name = reference.get_file_name()?;
            if reference.kind() == ReferenceKind::Revised && file_name != container.get_file_name()? {
                return Err(Error::unreadable(format_args!(
                    "the target of a reference to the external file \"{}\" cannot be opened",
                    Escaped(&file_name)
                )));
            } else if copies_anonymous_targets {
                context.add_warning(Warning::BrokenReference, id, "the target object does not exist")?;
            }
            return Ok(None);
        };
        let key = context.objects.get_open_object_key(*target)?;
        if !context.objects.is_in_same_source_file(id, key) {
            return Ok(None);
        } else if context.objects.find_referenced_object(id, key.token).is_none() && copies_anonymous_targets
        {
            // A target outside all `--merge` scopes is copied once, and shared by all of them.
            let shared_scope = if context.objects.is_in_input(id) { MAIN_SCOPE } else { REFERENCED_SCOPE };
            let outer_scope = mem::replace(&mut context.objects.scope, shared_scope);
            let result = copy_tree(context, self.merge_state, *target, c".");
            context.objects.scope = outer_scope;
            result.map_err(|error| match error.kind() {
                ErrorKind::Unreadable => Error::unreadable(format_args!(
                    "a referenced object cannot be read ({}). If the object was deleted, remove the reference",
                    error.cause()
                )),
                _ => error,
            })?;
        }
        Ok(context.objects.find_referenced_object(id, key.token))
    }
}
