//! Compares the values of two datasets.

use super::comparability::{Operand, plan_comparison};
use super::context::{DatasetResult, DiffContext, ObjectPair};
use super::counting::{CountMode, DifferenceCounter};
use super::listing::{DifferenceLister, Origin, ReferenceComparer};
use super::trees::LinkTarget;
use crate::hdf5::dataset::Dataset;
use crate::hdf5::dataset::reader::DatasetReader;
use crate::hdf5::dataset::storage::CreationProperties;
use crate::hdf5::dataset::stored_reader::ReadMode;
use crate::hdf5::datatype::memory_type::MemoryType;
use crate::hdf5::datatype::values::ValueBuffer;
use crate::hdf5::object::location::Location;
use crate::host::terminal::print_parts;
use crate::model::dataset::allocation::list_covering_tiles;
use crate::model::dataspace::selection::Selection;
use crate::model::dataspace::tiles::{self, SMALL_TILE_BYTES, Tile, count_elements};
use crate::model::diff::findings::{Reason, Verdict};
use crate::model::diff::plan::ComparisonPlan;
use crate::model::diff::summary::DifferenceSummary;
use crate::model::text::Escaped;
use crate::model::traverse::links::get_c_str_at;
use crate::model::{Result, TryInsert};
use crate::tools::pipeline::{Pipeline, Source, Tiles};
use crate::upstream::tools_library;
use std::ffi::CStr;
use std::mem;
use std::rc::Rc;

/// The differences of a pair are listed again under its other paths, until this many bytes have been compared
/// for listings.
const MAX_RELISTED_BYTES: u64 = 1 << 20;
/// The minimum that each listing counts towards [`MAX_RELISTED_BYTES`].
const MIN_LISTING_BYTES: u64 = 1024;

/// How the comparison reached two datasets.
#[derive(Clone, Copy, PartialEq)]
pub enum ReachedBy {
    Path,
    /// A followed link with the same value as an earlier one. Differences that were already listed are not
    /// repeated.
    RepeatedLink,
    Reference,
    /// A worker process, which prints nothing and only determines whether the datasets are equal. It skips
    /// datasets of more than `max_bytes`.
    Worker {
        max_bytes: u64,
    },
}

fn get_base_name(path: &CStr) -> &CStr {
    let bytes = path.to_bytes();
    let end = bytes.iter().rposition(|&byte| byte != b'/').unwrap_or(0);
    let start = bytes[..end].iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    get_c_str_at(path.to_bytes_with_nul(), start)
}

/// Compares the datasets of `pair`, and returns the number of differences. The result is cached: the values
/// are read again only to list the differences.
pub fn compare_datasets_once(
    context: &mut DiffContext,
    reference_comparer: &mut dyn ReferenceComparer,
    mut targets: [&mut LinkTarget; 2],
    pair: ObjectPair,
    paths: [&CStr; 2],
    reached_by: ReachedBy,
) -> Result<u64> {
    let is_lossy = context
        .copy_changes
        .is_some_and(|changes| changes.lossy_datasets.contains(&context.trees.get_identity(0, pair[0])));
    // Setting the flag first makes a reference cycle count as equal. A lossy copy was already checked by
    // h5repack's read-back.
    if mem::replace(&mut context.pairs.get_state_mut(pair)?.are_values_known_equal, true) || is_lossy {
        return Ok(0);
    }
    let cached_result = context.pairs.dataset_results.remove(&pair);
    let verbosity = context.reporter.verbosity;
    let [previous_diagnostic_count, previous_mismatch_count] =
        [context.reporter.diagnostic_count, context.reporter.mismatch_count];
    let should_list_again = |result: &DatasetResult| {
        let is_within_limit =
            reached_by != ReachedBy::RepeatedLink && result.listed_bytes <= MAX_RELISTED_BYTES;
        verbosity.lists_values() && result.has_listing && (result.listed_bytes == 0 || is_within_limit)
    };
    let comparison = match &cached_result {
        Some(result) if !verbosity.lists_values() && !verbosity.lists_incomparable() => {
            Ok(DatasetResult { listed_bytes: 0, ..result.clone() })
        }
        _ => context.get_sides(paths).try_map_sides(|side| targets[side].open_object()).and_then(|objects| {
            let reusable_result = cached_result.clone().filter(|result| !should_list_again(result));
            compare_datasets(context, reference_comparer, objects, paths, reached_by, reusable_result)
        }),
    };
    let mut result = comparison.clone().unwrap_or_default();
    result.is_mismatch |= context.reporter.mismatch_count > previous_mismatch_count;
    if result.is_mismatch {
        context.reporter.record_incomparable_pair();
    }
    if let Some(cached_result) = &cached_result {
        result.listed_bytes += cached_result.listed_bytes;
        result.verdict.clone_from(&cached_result.verdict);
    }
    if result.is_mismatch && cached_result.is_none() {
        result.verdict.get_or_insert(Verdict::Mismatch(Reason::Type));
    }
    if let Some(verdict) =
        result.verdict.take_if(|_| verbosity.reports_findings() && reached_by != ReachedBy::Reference)
    {
        context.reporter.report_finding(paths, None, verdict);
    }
    let has_diagnostics = context.reporter.diagnostic_count > previous_diagnostic_count;
    if !result.has_no_findings() || has_diagnostics || cached_result.is_some() || comparison.is_err() {
        context.reporter.diagnostic_count += 1;
        context.pairs.get_state_mut(pair)?.are_values_known_equal = false;
        context.pairs.dataset_results.try_add((pair, result))?;
    }
    comparison.map(|result| result.difference_count)
}

/// Compares the values of the datasets `objects`. Given a `cached_result`, only repeats the diagnostics for
/// the datatypes and dataspaces.
pub fn compare_datasets(
    context: &mut DiffContext,
    reference_comparer: &mut dyn ReferenceComparer,
    objects: [Location; 2],
    paths: [&CStr; 2],
    reached_by: ReachedBy,
    cached_result: Option<DatasetResult>,
) -> Result<DatasetResult> {
    let options = context.options;
    let sides = context.get_sides(paths);
    let datasets = sides.try_map_sides(|side| Dataset::new(objects[side]))?;
    let datatypes = sides.try_map_sides(|side| datasets[side].get_datatype())?;
    let memory_types =
        sides.try_map_sides(|side| context.memory_types.get_or_insert(datatypes[side].location()))?;
    let extents = datasets.each_ref().map(Dataset::extent);
    let has_subsets = options.has_subsets() && reached_by != ReachedBy::Reference;
    let read_small_values =
        || Some([datasets[0].read_if_small(&memory_types[0])?, datasets[1].read_if_small(&memory_types[1])?]);
    let small_values = (!has_subsets && cached_result.is_none()).then(read_small_values).flatten();
    if let Some([first, second]) = &small_values
        && memory_types[0] == memory_types[1]
        && extents[0] == extents[1]
        && first.is_known_equal(second)
    {
        return Ok(DatasetResult::default());
    }

    let creation_properties = small_values
        .is_none()
        .then(|| sides.try_map_sides(|side| datasets[side].get_creation_properties()))
        .transpose()?;
    let virtual_count =
        creation_properties.iter().flatten().filter(|properties| properties.storage.is_virtual()).count();
    let [first_path, second_path] = paths.map(CStr::to_bytes);
    let has_external_storage =
        creation_properties.iter().flatten().any(|properties| properties.is_external() != Ok(false));
    let total_bytes = extents[0].element_count().saturating_mul(memory_types[0].descriptor().size() as u64);
    if let ReachedBy::Worker { max_bytes } = reached_by
        && (virtual_count > 0 || has_external_storage || total_bytes > max_bytes)
    {
        // The parent must open other files itself, to notice that they are missing or have changed.
        context.reporter.diagnostic_count += 1;
        return Ok(DatasetResult::default());
    } else if virtual_count > 0 {
        context.reporter.diagnostic_count += 1;
        if context.reporter.verbosity.lists_incomparable() {
            print_parts(&[b"Warning: <", first_path, b"> or <", second_path, b"> is a virtual dataset\n"]);
        }
    }
    let create_incomparable_result =
        |reason| Ok(DatasetResult { verdict: Some(Verdict::Mismatch(reason)), ..DatasetResult::default() });
    let operands = [0, 1].map(|side| Operand {
        name: paths[side],
        datatype: &datatypes[side],
        descriptor: memory_types[side].descriptor(),
        extent: extents[side],
    });
    let plan = match plan_comparison(context, operands, true)? {
        Ok(plan) => plan,
        Err(reason) => return create_incomparable_result(reason),
    };
    let dims = extents[0].dims();
    let selections = sides.try_map_sides(|side| match &options.subsets[side] {
        Some(subset) if has_subsets => subset.to_selection(dims),
        _ => Ok(Selection::from_dims(dims)),
    })?;
    if selections[0].dims() != selections[1].dims() {
        let reason = [b"the subsets of <", first_path, b"> and <", second_path, b"> have different shapes"];
        context.reporter.report_incomparable_pair(&reason);
        return create_incomparable_result(Reason::Shape);
    } else if let Some(result) = cached_result {
        return Ok(DatasetResult { listed_bytes: 0, ..result });
    }

    let previous_diagnostic_count = context.reporter.diagnostic_count;
    let element_count = count_elements(selections[0].dims());
    let origin = Origin::new(objects, paths.map(get_base_name), paths);
    let (difference_count, summary) = match small_values {
        Some(mut values) => {
            let mut lister = DifferenceLister::new(&context.tolerance, &origin, &plan, dims, &selections[0]);
            lister.compare_tile(
                context,
                reference_comparer,
                &Tile::from_dims(dims),
                values.each_mut().map(ValueBuffer::as_slice),
            )?;
            context.is_inexact = true;
            (lister.difference_count, lister.summary)
        }
        None => {
            let creation_properties =
                creation_properties.expect("creation properties are loaded unless the values are small");
            let readers = create_readers(context, &datasets, creation_properties, &memory_types, paths)?;
            let mut selections = selections.into_iter();
            let sources = readers.each_ref().map(|reader| Source {
                reader,
                selection: selections.next().expect("there is one item per side"),
            });
            let add_context = |side, error| sides.add_context(side, error);
            let mut pipeline = Pipeline::new(context.state, sources, first_path);
            pipeline.add_context = &add_context;
            let result = match context.copy_changes {
                Some(changes) if virtual_count == 2 && changes.have_same_sources(&readers)? => {
                    Default::default()
                }
                _ => compare_tiles(context, reference_comparer, &pipeline, &plan, &origin, reached_by)?,
            };
            warn_about_missing_source(context, &readers, paths)?;
            result
        }
    };
    let listed_bytes =
        element_count.saturating_mul(memory_types[0].descriptor().size() as u64).max(MIN_LISTING_BYTES);
    Ok(DatasetResult {
        difference_count,
        is_mismatch: false,
        has_listing: difference_count > 0 || context.reporter.diagnostic_count > previous_diagnostic_count,
        listed_bytes: if context.reporter.verbosity.lists_values() { listed_bytes } else { 0 },
        verdict: context.build_verdict(summary, element_count),
    })
}

/// Creates a reader for each dataset, and warns about a missing filter.
fn create_readers(
    context: &DiffContext,
    datasets: &[Dataset; 2],
    creation_properties: [CreationProperties; 2],
    memory_types: &[Rc<MemoryType>; 2],
    paths: [&CStr; 2],
) -> Result<[DatasetReader; 2]> {
    let sides = context.get_sides(paths);
    if context.reporter.verbosity.is_verbose
        && let Some(side) =
            creation_properties.iter().position(|properties| properties.ensure_filters_available().is_err())
    {
        tools_library::warn_if_filter_unavailable(paths[side], &creation_properties[side]);
    }
    let mut creation_properties = creation_properties.into_iter();
    sides.try_map_sides(|side| {
        DatasetReader::new(
            &datasets[side],
            creation_properties.next().expect("there is one item per side"),
            memory_types[side].clone(),
            ReadMode::Allocated,
        )
    })
}

fn warn_about_missing_source(
    context: &mut DiffContext,
    readers: &[DatasetReader; 2],
    paths: [&CStr; 2],
) -> Result<()> {
    if let Some((side, missing_source)) =
        (0..2).find_map(|side| Some((side, readers[side].describe_missing_source()?)))
    {
        let path = paths[side].to_bytes();
        let file_name = match context.copy_changes {
            Some(changes) if side == 1 => changes.output_path.clone(),
            _ => context.get_sides(paths).files[side].get_file_name()?,
        };
        context.reporter.report_warning(format!(
            "\"{}\" in \"{}\" is compared with fill values: {missing_source}",
            Escaped(path),
            Escaped(&file_name)
        ));
    }
    Ok(())
}

/// Counts the differences in a first pass. To list them, a second pass reads the differing tiles in row-major
/// order.
fn compare_tiles(
    context: &mut DiffContext,
    reference_comparer: &mut dyn ReferenceComparer,
    pipeline: &Pipeline<2>,
    plan: &ComparisonPlan,
    origin: &Origin,
    reached_by: ReachedBy,
) -> Result<(u64, DifferenceSummary)> {
    let options = context.options;
    let Source { reader, selection } = &pipeline.sources[0];
    let (extent, descriptor) = (reader.dataset().extent(), reader.memory_type().descriptor());
    let mut lister = DifferenceLister::new(&context.tolerance, origin, plan, extent.dims(), selection);
    let (slab_bytes, slab_threshold_bytes) = tools_library::get_buffer_sizes();
    lister.slab_shape = (extent.element_count().saturating_mul(pipeline.element_size)
        >= slab_threshold_bytes)
        .then(|| tiles::choose_slab_shape(extent.dims(), slab_bytes / pipeline.element_size));
    let mut list_differences =
        |context: &mut DiffContext,
         lister: &mut DifferenceLister,
         regions: Option<&mut dyn Iterator<Item = Tile>>| {
            let (dims, shape) = (pipeline.dims(), pipeline.choose_row_major_shape(SMALL_TILE_BYTES));
            let tiles =
                Tiles::new(dims, &shape, regions.map(|regions| list_covering_tiles(dims, &shape, regions)));
            pipeline.read_tiles(tiles, |tile, mut values| {
                lister.compare_tile(
                    context,
                    reference_comparer,
                    tile,
                    values.each_mut().map(ValueBuffer::as_slice),
                )
            })
        };

    // Comparing reference targets prints output immediately, so references are read in a single pass.
    if descriptor.has_references() && extent.element_count() > 0 {
        let fill_values = pipeline.read_each_source(|source| {
            source.reader.creation_properties().get_effective_fill_value(source.reader.memory_type())
        })?;
        let mut regions =
            pipeline.list_allocated_regions().filter(|_| fill_values.iter().all(Option::is_none));
        list_differences(context, &mut lister, regions.as_mut().map(|regions| regions as _))?;
        context.is_inexact = true;
        return Ok((lister.difference_count, lister.summary));
    }
    context.account_for_heap_reads(descriptor, extent.element_count());
    let mode = match reached_by {
        _ if options.verbosity.prints_json => CountMode::TotalWithSummary,
        ReachedBy::Worker { .. } => CountMode::FirstDifference,
        _ if options.verbosity.prints_summary => CountMode::TotalWithSummary,
        // The second pass counts what it lists.
        _ if options.verbosity.lists_values() => CountMode::UpTo(1),
        _ => CountMode::UpTo(options.max_difference_count.unwrap_or(u64::MAX)),
    };
    let differences =
        DifferenceCounter { plan, tolerance: &context.tolerance, mode }.count_differences(pipeline)?;
    context.is_inexact |= differences.is_inexact;
    if differences.count == 0 || !context.reporter.verbosity.lists_values() {
        return Ok((
            differences.count.min(options.max_difference_count.unwrap_or(u64::MAX)),
            differences.summary,
        ));
    }
    lister.stops_at_count_limit = true;
    list_differences(
        context,
        &mut lister,
        differences.tiles.map(Vec::into_iter).as_mut().map(|regions| regions as _),
    )?;
    // The first pass determines the result, even if a file was modified in between.
    Ok((lister.difference_count.max(1), differences.summary))
}
