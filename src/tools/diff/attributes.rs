//! Compares the attributes of two objects.

use super::comparability::{Operand, plan_comparison};
use super::context::DiffContext;
use super::listing::{DifferenceLister, Origin, ReferenceComparer};
use super::report::print_table_row;
use crate::hdf5::dataspace::Extent;
use crate::hdf5::datatype::values::ValueBuffer;
use crate::hdf5::object::attribute::{Attribute, SizedAttribute, is_dimension_scale_reference_list};
use crate::hdf5::object::location::{IterationOrder, Location};
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::run_probe;
use crate::hdf5::sys::{H5O_INFO_BASIC, H5O_INFO_NUM_ATTRS};
use crate::host::terminal::print_parts;
use crate::model::dataspace::selection::Selection;
use crate::model::dataspace::tiles::Tile;
use crate::model::datatype::descriptor::{TypeClass, ValueSlice};
use crate::model::diff::exclusions::Exclusions;
use crate::model::diff::findings::{Reason, Verdict};
use crate::model::fallible::try_concat;
use crate::model::traverse::links::{LinkStack, get_c_str_at};
use crate::model::traverse::objects::ObjectIdentity;
use crate::model::{Error, Result, TryGrow};
use crate::tools::traverse::index::{find_indexed_path, find_object_path};
use std::cmp::Ordering;
use std::ffi::CStr;

fn add_attribute_context(name: &CStr) -> impl Fn(Error) -> Error {
    |error| error.add_attribute_context(name.to_bytes())
}

/// Returns `name of <path>`, the NUL-terminated label that h5diff prints for an attribute.
fn format_attribute_label(name: &CStr, path: &CStr) -> Result<Vec<u8>> {
    Ok(try_concat(&[name.to_bytes(), b" of <", path.to_bytes(), b">\0"])?)
}

fn list_attribute_names(object: Location, exclusions: &Exclusions) -> Result<LinkStack<()>> {
    let mut names = LinkStack::default();
    // Counting is faster than an iteration, which opens the object again.
    if object.get_info(H5O_INFO_NUM_ATTRS)?.num_attrs == 0 {
        return Ok(names);
    }
    object.for_each_attribute(None, IterationOrder::NATIVE, |name, _| {
        if exclusions.ignores_attribute(name.to_bytes()) { Ok(()) } else { Ok(names.push(name, ())?) }
    })?;
    names.sort_by_name(0, false);
    Ok(names)
}

/// Merges two sorted lists of names. Returns each name, with whether each list contains it.
fn merge_name_lists(names: &[LinkStack<()>; 2]) -> Result<Vec<(&CStr, [bool; 2])>> {
    let mut rows = Vec::new();
    let mut indexes = [0; 2];
    loop {
        let row = match [0, 1]
            .map(|side| (indexes[side] < names[side].len()).then(|| names[side].get_name(indexes[side])))
        {
            [None, None] => return Ok(rows),
            [Some(first), Some(second)] if first.cmp(second) == Ordering::Equal => (first, [true; 2]),
            [Some(first), Some(second)] if first > second => (second, [false, true]),
            [Some(first), _] => (first, [true, false]),
            [None, Some(second)] => (second, [false, true]),
        };
        indexes = [0, 1].map(|side| indexes[side] + usize::from(row.1[side]));
        rows.try_push(row)?;
    }
}

/// Returns the number of differences, and whether either object has attributes.
pub fn compare_attribute_lists(
    context: &mut DiffContext,
    reference_comparer: &mut dyn ReferenceComparer,
    objects: [Location; 2],
    paths: [&CStr; 2],
) -> Result<(u64, bool)> {
    let sides = context.get_sides(paths);
    let names =
        sides.try_map_sides(|side| list_attribute_names(objects[side], &context.options.exclusions))?;
    let rows = merge_name_lists(&names)?;
    let level = context.reporter.verbosity.level;
    if level == 2 {
        print_parts(&[b"   obj1   obj2\n --------------------------------------\n"]);
        rows.iter().for_each(|(name, is_present)| print_table_row(name.to_bytes(), *is_present));
    }
    if level >= 1 {
        let count_rows = |is_present| rows.iter().filter(|row| row.1 == is_present).count();
        let [common_count, first_only_count, second_only_count] =
            [[true, true], [true, false], [false, true]].map(count_rows);
        let line = format!(
            "Attributes status:  {common_count} common, {first_only_count} only in obj1, {second_only_count} only in obj2\n"
        );
        print_parts(&[line.as_bytes()]);
    }
    for (name, [_, is_in_second]) in rows.iter().filter(|row| row.1 != [true; 2]) {
        let side = usize::from(*is_in_second);
        context.reporter.report_unpaired_name(side, paths[side], Some(name));
        context.reporter.diagnostic_count += 1;
    }
    let mut difference_count = 0u64;
    for &(name, _) in rows.iter().filter(|row| row.1 == [true; 2]) {
        let attributes = sides.try_map_sides(|side| {
            Attribute::open(objects[side], name)
                .and_then(Attribute::into_sized)
                .map_err(add_attribute_context(name))
        })?;
        let count = compare_attributes(context, reference_comparer, &attributes, [name; 2], paths, true)?;
        difference_count = difference_count.saturating_add(count);
    }
    Ok((difference_count, !rows.is_empty()))
}

/// Sorts the entries of a dimension scale's `REFERENCE_LIST` by path and dimension. The list is a set: its order is
/// only that in which the datasets were attached. Removes the entries of excluded datasets.
fn sort_reference_list(context: &DiffContext, values: &mut ValueBuffer, container: Location) -> Result<()> {
    let exclusions = &context.options.exclusions;
    let entries = values.as_slice();
    let TypeClass::Compound(members) = entries.descriptor().class() else { return Ok(()) };
    let ([TypeClass::Reference(_), TypeClass::Number(format)], true) = (
        &Vec::from_iter(members.iter().map(|member| member.descriptor.class()))[..],
        entries.len() > 1 || exclusions.can_exclude_objects(),
    ) else {
        return Ok(());
    };
    let file_number = container.get_info(H5O_INFO_BASIC)?.fileno;
    let is_native = Connector::from_location(container) == Connector::Native;
    let get_key = |index| {
        let (reference, dimension) =
            (entries.get_value(index).get_member(0).as_reference(), entries.get_value(index).get_member(1));
        let token = reference.to_token().filter(|_| is_native);
        let mut path = token.map_or(Ok(None), |token| {
            find_indexed_path(context.state, container, ObjectIdentity { file_number, token })
        })?;
        // The comparison reports a target that is unreadable.
        if path.is_none()
            && !reference.is_null()
            && let Some(Some(target)) = run_probe(|| reference.open_if_valid(container))?
        {
            path = find_object_path(context.state, *target)?;
        }
        Ok((path.unwrap_or_default(), format.decode_number(dimension.bytes()).to_abs_integer(), index))
    };
    let mut keys = (0..entries.len()).map(get_key).collect::<Result<Vec<_>>>()?;
    keys.retain(|(path, ..)| !exclusions.excludes_path_or_ancestor(path));
    keys.sort();
    let mut selected = ValueBuffer::repeat_fill_value(values.memory_type(), None, keys.len() as u64)?;
    for (index, &(.., old_index)) in keys.iter().enumerate() {
        selected.swap_values(index, values, old_index, 1);
    }
    *values = selected;
    Ok(())
}

/// Compares two attributes, and returns the number of differences. For `is_in_attribute`, see [`Origin`].
pub fn compare_attributes(
    context: &mut DiffContext,
    reference_comparer: &mut dyn ReferenceComparer,
    attributes: &[SizedAttribute; 2],
    names: [&CStr; 2],
    paths: [&CStr; 2],
    is_in_attribute: bool,
) -> Result<u64> {
    let read_attribute = |side: usize| {
        let datatype = attributes[side].get_datatype()?;
        let memory_type = context.memory_types.get_or_insert(datatype.location())?;
        Ok((attributes[side].read(&memory_type)?, memory_type, datatype))
    };
    let [
        (first_values, first_memory_type, first_datatype),
        (second_values, second_memory_type, second_datatype),
    ] = context
        .get_sides(paths)
        .try_map_sides(|side| read_attribute(side).map_err(add_attribute_context(names[side])))?;
    let mut extents = attributes.each_ref().map(|attribute| attribute.extent().clone().into_fixed_size());
    let mut values = [first_values, second_values];
    let is_scale_list = is_dimension_scale_reference_list(names[0]);
    if is_scale_list && extents.iter().all(|extent| extent.dims().len() == 1) {
        context.get_sides(paths).try_map_sides(|side| {
            sort_reference_list(context, &mut values[side], attributes[side].location())
        })?;
        extents = values.each_ref().map(|values| Extent::from_dims(&[values.len() as u64]));
    }
    let is_identical = first_memory_type == second_memory_type
        && extents[0] == extents[1]
        && values[0].is_known_equal(&values[1]);
    context.account_for_heap_reads(first_memory_type.descriptor(), extents[0].element_count());
    if is_identical && !context.reporter.verbosity.lists_values() {
        return Ok(0);
    }
    let labels = [format_attribute_label(names[0], paths[0])?, format_attribute_label(names[1], paths[1])?];
    let labels = labels.each_ref().map(|label| get_c_str_at(label, 0));
    let operands = [
        Operand {
            name: names[0],
            datatype: &first_datatype,
            descriptor: first_memory_type.descriptor(),
            extent: &extents[0],
        },
        Operand {
            name: names[1],
            datatype: &second_datatype,
            descriptor: second_memory_type.descriptor(),
            extent: &extents[1],
        },
    ];
    let plan = match plan_comparison(context, operands, false)? {
        Ok(plan) => plan,
        Err(reason) => {
            context.reporter.report_finding(paths, Some(names[0]), Verdict::Mismatch(reason));
            return Ok(0);
        }
    };
    context.reporter.print_values_header("attribute", labels);
    let dims = extents[0].dims();
    let selection = Selection::from_dims(dims);
    let mut origin = Origin::new(attributes.each_ref().map(|attribute| attribute.location()), labels, paths);
    origin.is_in_attribute = is_in_attribute;
    origin.is_scale_list = is_scale_list;
    let mut lister = DifferenceLister::new(&context.tolerance, &origin, &plan, dims, &selection);
    context.is_inexact |= !is_identical;
    let previous_mismatch_count = context.reporter.mismatch_count;
    lister.compare_tile(
        context,
        reference_comparer,
        &Tile::from_dims(dims),
        values.each_mut().map(ValueBuffer::as_slice),
    )?;
    context.reporter.print_values_footer("attribute", labels, lister.difference_count);
    let has_mismatch = context.reporter.mismatch_count > previous_mismatch_count;
    let verdict = context.build_verdict(lister.summary, extents[0].element_count());
    if let Some(verdict) = verdict.or(has_mismatch.then_some(Verdict::Mismatch(Reason::Type))) {
        context.reporter.diagnostic_count += 1;
        context.reporter.report_finding(paths, Some(names[0]), verdict);
    }
    Ok(lister.difference_count)
}
