//! Reads the copy of a dataset back, if a conversion or a filter could have changed its values.

use super::context::{CopyContext, Transfer};
use crate::hdf5::dataset::Dataset;
use crate::hdf5::dataset::reader::DatasetReader;
use crate::hdf5::dataset::stored_reader::ReadMode;
use crate::hdf5::datatype::values::BufferSlice;
use crate::host::diagnostics::print_diagnostic;
use crate::model::dataset::allocation::list_covering_tiles;
use crate::model::datatype::descriptor::{TypeClass, ValueSlice};
use crate::model::diff::plan::ComparisonPlan;
use crate::model::diff::tolerance::Tolerance;
use crate::model::text::Escaped;
use crate::model::traverse::objects::ObjectId;
use crate::model::{Error, Result, TryInsert};
use crate::tools::diff::counting::{CountMode, DifferenceCounter};
use crate::tools::pipeline::{Pipeline, Source, Tiles};

/// Compares the copy of the dataset `id` with `original`. The copy must be closed, so that all of its chunks
/// have passed through the filter pipeline.
pub fn verify_written_values(
    context: &mut CopyContext,
    id: ObjectId,
    original: &Dataset,
    transfer: Transfer,
) -> Result<()> {
    let copy = context.open_copy(id)?;
    let copy = Dataset::new(*copy)?;
    let path = context.objects.get_path(id)?;
    let create_reader = |dataset: &Dataset| {
        DatasetReader::new(
            dataset,
            dataset.get_creation_properties()?,
            context.memory_types.get_or_insert(dataset.get_datatype()?.location())?,
            ReadMode::Allocated,
        )
    };
    let readers = [create_reader(original)?, create_reader(&copy)?];
    let plan = ComparisonPlan::new(readers.each_ref().map(|reader| reader.memory_type().descriptor()));
    let plan = plan.ok_or_else(|| Error::unreadable("the input and output datatypes are not comparable"))?;
    let add_context = |side, error: Error| match side {
        1 if error.kind().is_recoverable() => {
            Error::unreadable(format_args!("the output dataset cannot be read back: {}", error.cause()))
        }
        _ => error,
    };
    let mut pipeline = Pipeline::new(context.state, readers.each_ref().map(Source::select_all), &path);
    pipeline.add_context = &add_context;
    let counter =
        DifferenceCounter { plan: &plan, tolerance: &Tolerance::EXACT, mode: CountMode::TotalWithSummary };
    let summary = counter.count_differences(&pipeline)?.summary;
    if summary.element_count == 0 {
        return Ok(());
    }
    let largest_differences = summary.format_details();
    let change_description = format!(
        "{} of {} elements{largest_differences}",
        summary.element_count,
        original.extent().element_count()
    );
    if !transfer.is_lossy {
        let hint = "Use another filter (-f NONE, -f GZIP=6), or omit -f, -l and -n";
        return Err(Error::unreadable(format_args!("the copy would change {change_description}. {hint}")));
    }
    let max_error = summary.maxima[0].as_ref().map_or(0.0, |maximum| maximum.difference);
    let non_finite_count = summary.nan_count + summary.infinity_count;
    let range = measure_range(context, &readers[0], &path)?;
    if non_finite_count > 0 || max_error > range {
        let reason = match non_finite_count {
            0 => format!("that exceeds the range of the values, {range:e}"),
            _ => "values would change between finite and NaN or infinite".to_owned(),
        };
        return Err(Error::unreadable(format_args!(
            "the lossy filter would change {change_description}; {reason}. Use other parameters or another filter"
        )));
    }
    print_diagnostic(format_args!(
        "\"{}\": the lossy filter has changed {change_description}",
        Escaped(&path)
    ));
    Ok(context.lossy_datasets.try_add(context.objects.get_identity(id)).map(drop)?)
}

/// Returns the difference between the largest and the smallest finite number of a dataset. If they are equal,
/// returns their magnitude.
fn measure_range(context: &CopyContext, reader: &DatasetReader, path: &[u8]) -> Result<f64> {
    let pipeline = Pipeline::new(context.state, [Source::select_all(reader)], path);
    let (dims, tile_shape) = (pipeline.dims(), pipeline.choose_tile_shape(None));
    let tile_list =
        pipeline.list_allocated_regions().map(|regions| list_covering_tiles(dims, &tile_shape, regions));
    let mut bounds = [f64::INFINITY, f64::NEG_INFINITY];
    pipeline.read_tiles(Tiles::new(dims, &tile_shape, tile_list), |_, [mut values]| {
        extend_bounds(&mut bounds, values.as_slice());
        Ok(true)
    })?;
    let [min, max] = bounds;
    Ok(if min == max { max.abs() } else { max - min })
}

fn extend_bounds(bounds: &mut [f64; 2], values: BufferSlice) {
    let elements = (0..values.len()).map(|index| values.get_value(index));
    match values.descriptor().class() {
        TypeClass::Number(format) | TypeClass::Complex(format) => {
            for bytes in values.bytes().chunks(format.size()) {
                let value =
                    format.decode_exact_f64(bytes).unwrap_or_else(|| format.decode_number(bytes).to_f64());
                if value.is_finite() {
                    *bounds = [bounds[0].min(value), bounds[1].max(value)];
                }
            }
        }
        TypeClass::Array(..) | TypeClass::Sequence(_) => {
            elements.for_each(|value| extend_bounds(bounds, value.get_elements()))
        }
        TypeClass::Compound(members) => elements.for_each(|value| {
            (0..members.len()).for_each(|index| extend_bounds(bounds, value.get_member(index)))
        }),
        _ => {}
    }
}
