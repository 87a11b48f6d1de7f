//! Checks whether two datasets or attributes are comparable, with upstream's warnings and reasons.

use super::context::DiffContext;
use super::report::Reporter;
use crate::hdf5::dataspace::Extent;
use crate::hdf5::datatype::Datatype;
use crate::hdf5::sys;
use crate::model::Result;
use crate::model::datatype::descriptor::{TypeClass, TypeDescriptor};
use crate::model::diff::findings::Reason;
use crate::model::diff::plan::ComparisonPlan;
use crate::upstream::diff::{get_class_name, print_datatype_name};
use std::ffi::CStr;

/// One side of a comparison.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub name: &'a CStr,
    pub datatype: &'a Datatype,
    pub descriptor: &'a TypeDescriptor,
    pub extent: &'a Extent,
}

/// Returns `<name0>text0<name1>text1`, with the names of `operands`.
fn join_with_names(operands: [Operand; 2], texts: [impl AsRef<[u8]>; 2]) -> Vec<u8> {
    [0, 1].map(|side| [b"<", operands[side].name.to_bytes(), b">", texts[side].as_ref()].concat()).concat()
}

fn format_dims(dims: &[u64]) -> String {
    match dims {
        [] => "H5S_SCALAR".to_owned(),
        _ => format!("[{}]", Vec::from_iter(dims.iter().map(u64::to_string)).join("x")),
    }
}

/// Returns the reason why the extents are not comparable, if any.
fn find_extent_mismatch(reporter: &Reporter, operands: [Operand; 2]) -> Option<Vec<u8>> {
    let [first, second] = operands.map(|operand| operand.extent);
    if first.dims() != second.dims() {
        let [first, second] = [first, second].map(|extent| {
            let [dims, max_dims] = [extent.dims(), extent.max_dims()].map(format_dims);
            format!(" has rank {}, dimensions {dims}, max dimensions {max_dims}", extent.dims().len())
        });
        return Some(join_with_names(operands, [first + "\nand ", second]));
    }
    if first.max_dims() != second.max_dims() {
        let texts =
            [first, second].map(|extent| format!(" has max dimensions {}\n", format_dims(extent.max_dims())));
        reporter.print_if_verbose(&[
            b"Warning: different maximum dimensions\n",
            &join_with_names(operands, texts),
        ]);
    }
    None
}

fn warn_of_different_datatypes(reporter: &Reporter, operands: [Operand; 2], class: sys::H5T_class_t) {
    reporter.print_if_verbose(&[b"Warning: different storage datatype\n"]);
    for operand in operands.iter().filter(|_| matches!(class, sys::H5T_INTEGER | sys::H5T_FLOAT)) {
        reporter.print_if_verbose(&[b"<", operand.name.to_bytes(), b"> has file datatype "]);
        print_datatype_name(operand.datatype);
        reporter.print_if_verbose(&[b"\n"]);
    }
}

/// Returns the reason why the datatype classes or the extents are not comparable, if any. As in upstream, the
/// warnings are repeated for each member of a compound datatype.
fn find_mismatch(reporter: &Reporter, operands: [Operand; 2], is_member: bool) -> Result<Option<Vec<u8>>> {
    let [first, second] = operands.map(|operand| operand.datatype);
    let format_reason = |texts: [&[u8]; 2]| Ok(Some(join_with_names(operands, texts)));
    let class = first.get_class()?;
    let class_names = [class, second.get_class()?].map(get_class_name);
    if class != second.get_class()? {
        let verb: &[u8] = if is_member { b" has a class " } else { b" is of class " };
        return format_reason([&[verb, class_names[0], b" and "].concat(), &[verb, class_names[1]].concat()]);
    } else if class == sys::H5T_TIME {
        return format_reason([b" and ", &[b" are of class ", class_names[0]].concat()]);
    }
    if reporter.verbosity.is_verbose && !first.location().is_type_equal_to(second.location())? {
        warn_of_different_datatypes(reporter, operands, class);
    }
    if let Some(reason) = find_extent_mismatch(reporter, operands) {
        return Ok(Some(reason));
    } else if class == sys::H5T_STRING
        && first.is_variable_length_string()? != second.is_variable_length_string()?
    {
        return format_reason([b" or ", b" is of mixed string type"]);
    } else if class != sys::H5T_COMPOUND {
        return Ok(None);
    }
    let member_types = [first.list_member_types()?, second.list_member_types()?];
    if member_types[0].len() != member_types[1].len() {
        return Ok(Some(join_with_names(
            operands,
            member_types.map(|types| format!(" has {} members ", types.len())),
        )));
    }
    let mismatches = (0..member_types[0].len()).map(|index| {
        find_mismatch(
            reporter,
            [0, 1].map(|side| Operand { datatype: &member_types[side][index], ..operands[side] }),
            true,
        )
    });
    mismatches.filter_map(Result::transpose).next().transpose()
}

/// Returns whether the base type of `descriptor` is signed, or `None` if it is not an integer type.
fn get_signedness(descriptor: &TypeDescriptor) -> Option<bool> {
    match descriptor.class() {
        TypeClass::Number(format) if !format.is_float() => Some(format.is_signed()),
        TypeClass::Enumeration(enumeration) => Some(enumeration.format.is_signed()),
        TypeClass::Array(element, _) | TypeClass::Sequence(element) => get_signedness(element),
        _ => None,
    }
}

/// Returns the plan for comparing `operands`, or reports them as not comparable and returns the reason. If
/// `requires_same_sign` is true, as for datasets, signed and unsigned integers are not comparable.
pub fn plan_comparison(
    context: &mut DiffContext,
    operands: [Operand; 2],
    requires_same_sign: bool,
) -> Result<Result<ComparisonPlan, Reason>> {
    let [first, second] = operands;
    let has_same_type_and_dims =
        first.descriptor == second.descriptor && first.extent.dims() == second.extent.dims();
    let mut reason = None;
    if !has_same_type_and_dims
        || first.extent != second.extent
        || (context.options.verbosity.is_verbose
            && !first.datatype.location().is_type_equal_to(second.datatype.location())?)
    {
        context.reporter.diagnostic_count += 1;
        // Upstream's rules would reject equal time datatypes, and some datatypes that h5repack has converted.
        let skips_type_rules = context.copy_changes.is_some()
            || (has_same_type_and_dims
                && first.descriptor.contains_class(|kind| matches!(kind, TypeClass::Uninterpreted(_))));
        reason = match skips_type_rules {
            true if first.extent.dims() == second.extent.dims() => None,
            true => find_extent_mismatch(&context.reporter, operands),
            false => find_mismatch(&context.reporter, operands, false)?,
        };
    }
    let describe_sign = |is_signed| if is_signed { " has sign H5T_SGN_2" } else { " has sign H5T_SGN_NONE" };
    let reason = match (reason, operands.map(|operand| get_signedness(operand.descriptor))) {
        (Some(reason), _) => reason,
        _ if first.extent.element_count() != second.extent.element_count() => {
            join_with_names(operands, [" or ", " is an empty dataset"])
        }
        (_, [Some(is_first_signed), Some(is_second_signed)])
            if requires_same_sign && is_first_signed != is_second_signed =>
        {
            join_with_names(
                operands,
                [&format!("{} and ", describe_sign(is_first_signed)), describe_sign(is_second_signed)],
            )
        }
        _ => match ComparisonPlan::new([first.descriptor, second.descriptor]) {
            None => join_with_names(
                operands,
                [" and ", " have datatype members with different names, classes or dimensions"],
            ),
            Some(plan) => return Ok(Ok(plan)),
        },
    };
    context.reporter.report_incomparable_pair(&[&reason]);
    let [first_shape, second_shape] =
        operands.map(|operand| (operand.extent.dims(), operand.extent.element_count()));
    Ok(Err(if first_shape == second_shape { Reason::Type } else { Reason::Shape }))
}
