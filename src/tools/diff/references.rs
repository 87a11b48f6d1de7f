//! Compares references. Two differ if exactly one is null or broken, or if their targets differ.
//!
//! The values of referenced datasets are compared immediately, as in upstream. The attributes and members of
//! the targets are usually compared when the traversal reaches their paths. Pairs that have no path are
//! deferred until after the traversal. References in the attributes of deferred pairs are not followed,
//! because they point from a dimension scale back to every dataset that uses it.
//!
//! Two targets with the same path are skipped: that path is either compared or excluded on the command line.

use super::attributes::compare_attributes;
use super::context::{DiffContext, ObjectPair};
use super::datasets::{ReachedBy, compare_datasets_once};
use super::listing::{Origin, ReferenceComparer};
use super::regions::compare_regions;
use super::report::Reporter;
use super::traversal::{RowVisitor, Traversal};
use super::trees::LinkTarget;
use crate::hdf5::dataspace::Region;
use crate::hdf5::object::attribute::Attribute;
use crate::hdf5::object::reference::{Reference, ReferenceTarget};
use crate::hdf5::{run_probe, suppress_error_output, sys};
use crate::host::terminal::print_parts;
use crate::model::diff::exclusions::Exclusions;
use crate::model::diff::pairing::{PairingRules, Row, RowRole};
use crate::model::fallible::try_concat;
use crate::model::traverse::links::get_c_str_at;
use crate::model::{Error, Result, TryGrow, TryInsert};
use crate::tools::traverse::index::find_object_path;
use ahash::AHashSet;
use std::ffi::CStr;
use std::mem;

/// The maximum recursion depth for references to datasets of references. Deeper targets are deferred.
const MAX_REFERENCE_DEPTH: usize = 48;
/// Appended to the referrer's path, to name an object that is reachable only through a reference.
const REFERENCED_SUFFIX: &[u8] = b" (referenced)";

#[expect(clippy::large_enum_variant, reason = "the value is returned, never stored")]
enum ResolvedTargets {
    /// At least one reference is null. The flags say which.
    Null([bool; 2]),
    /// At least one reference is broken. The flags say which.
    Broken([bool; 2]),
    Found([LinkTarget; 2], ObjectPair),
}

fn resolve_targets(
    context: &mut DiffContext,
    references: &[Reference; 2],
    origin: &Origin,
) -> Result<ResolvedTargets> {
    let is_null = references.each_ref().map(Reference::is_null);
    if is_null != [false; 2] {
        return Ok(ResolvedTargets::Null(is_null));
    }
    let file_numbers = origin.get_file_numbers()?;
    let targets = context.get_sides(origin.paths).try_map_sides(|side| {
        context.trees.resolve_reference(side, &references[side], origin.containers[side], file_numbers[side])
    })?;
    Ok(match targets {
        [Some(first), Some(second)] => {
            let pair =
                [&first, &second].map(|target| target.info.object.expect("a reference target is an object"));
            ResolvedTargets::Found([first, second], pair)
        }
        targets => ResolvedTargets::Broken(targets.map(|target| target.is_none())),
    })
}

/// Whether `references[side]` is broken. h5repack writes such a reference as null.
fn is_reference_broken(
    context: &DiffContext,
    references: &[Reference; 2],
    origin: &Origin,
    side: usize,
) -> Result<bool> {
    let target = references[side].open_if_valid(origin.containers[side]);
    Ok(target.map_err(|error| context.get_sides(origin.paths).add_context(side, error))?.is_none())
}

fn read_regions(context: &DiffContext, references: &[Reference; 2], origin: &Origin) -> Result<[Region; 2]> {
    context
        .get_sides(origin.paths)
        .try_map_sides(|side| references[side].get_region(origin.containers[side])?.get_region())
}

/// Whether both objects of `pair` are in the files named on the command line and have the same path. Finding
/// the paths requires a traversal of each file.
pub fn have_same_path(
    context: &mut DiffContext,
    targets: &mut [LinkTarget; 2],
    pair: ObjectPair,
) -> Result<bool> {
    if let Some(has_same_path) = context.pairs.get_state(pair).has_same_path {
        return Ok(has_same_path);
    }
    let mut get_path = |side: usize| match context.trees.is_in_main_file(side, pair[side]) {
        true => find_object_path(context.state, targets[side].open_object()?),
        false => Ok(None),
    };
    let paths = [get_path(0)?, get_path(1)?];
    let has_same_path = paths[0] == paths[1] && paths[0].as_ref().is_some_and(|path| !path.is_empty());
    context.pairs.get_state_mut(pair)?.has_same_path = Some(has_same_path);
    Ok(has_same_path)
}

fn report_missing_attributes(
    reporter: &mut Reporter,
    [is_first_missing, is_second_missing]: [bool; 2],
) -> u64 {
    reporter.diagnostic_count += 1;
    if !reporter.verbosity.is_quiet {
        print_parts(&[
            b"Warning: Cannot open referenced attribute",
            if is_first_missing { b"1\n" } else { b"2\n" },
        ]);
    }
    (is_first_missing != is_second_missing).into()
}

/// Marks each visited pair of objects as excluded.
struct ExclusionMarker;

impl RowVisitor for ExclusionMarker {
    const REPORTS_ERRORS: bool = false;

    fn visit_row(&mut self, context: &mut DiffContext, row: Row<LinkTarget>) -> Result<bool> {
        if let [Some(first), Some(second)] = row.targets.map(|target| target?.info.object) {
            context.pairs.get_state_mut([first, second])?.is_excluded = true;
        }
        Ok(false)
    }
}

#[derive(Default)]
pub struct ReferenceFollower<'a> {
    /// The start paths and the exclusions below them, until the excluded objects have been marked.
    unmarked_exclusions: Option<([&'a CStr; 2], &'a Exclusions)>,
    /// Whether the start paths or the exclusions omit any object.
    is_partial: bool,
    /// The paths of the row that is being compared.
    pub row_paths: [Vec<u8>; 2],
    /// Whether the deferred pairs are being compared.
    pub is_comparing_deferred: bool,
    /// Pairs of targets, each with an index into `deferred_paths`.
    deferred_pairs: Vec<(ObjectPair, usize)>,
    deferred_paths: Vec<[Vec<u8>; 2]>,
    /// The current recursion depth of comparisons of referenced datasets.
    depth: usize,
    /// The referenced attributes whose comparison is in progress, keyed by parent objects and attribute
    /// names.
    active_attributes: AHashSet<(ObjectPair, [Vec<u8>; 2])>,
}

impl ReferenceComparer for ReferenceFollower<'_> {
    fn compare_references(
        &mut self,
        context: &mut DiffContext,
        references: &[Reference; 2],
        origin: &Origin,
        is_nested: bool,
    ) -> Result<Option<u64>> {
        if !is_nested {
            return self.compare_top_level_references(context, references, origin);
        }
        let differs = self.are_nested_targets_different(context, references, origin);
        // Looking up a path traverses the whole file, so this check runs last.
        let is_deleted = |side: usize| -> Result<bool> {
            if references[side].is_null() {
                return Ok(true);
            }
            // If the target has a path, its own row reports the failure.
            let target = run_probe(|| references[side].open_if_valid(origin.containers[side]))?.flatten();
            target.map_or(Ok(true), |target| {
                Ok(find_object_path(context.state, *target)?.is_some_and(|name| name.is_empty()))
            })
        };
        if origin.is_scale_list && !matches!(differs, Ok(false)) && is_deleted(0)? && is_deleted(1)? {
            return Ok(Some(0));
        }
        Ok((!differs?).then_some(0))
    }
}

impl<'a> ReferenceFollower<'a> {
    pub fn new(start_paths: [&'a CStr; 2], exclusions: &'a Exclusions) -> Self {
        let is_partial = start_paths != [c"/"; 2] || exclusions.can_exclude_objects();
        Self { unmarked_exclusions: Some((start_paths, exclusions)), is_partial, ..Self::default() }
    }

    /// Returns the deferred pair at `index` and its paths. Comparing a pair can append more pairs.
    pub fn get_deferred_pair(&self, index: usize) -> Option<(ObjectPair, [Vec<u8>; 2])> {
        self.deferred_pairs
            .get(index)
            .map(|&(pair, path_index)| (pair, self.deferred_paths[path_index].clone()))
    }

    /// Compares references that are not nested in another datatype, with upstream's counts and messages.
    fn compare_top_level_references(
        &mut self,
        context: &mut DiffContext,
        references: &[Reference; 2],
        origin: &Origin,
    ) -> Result<Option<u64>> {
        let target_kind = references[0].get_target_kind();
        let (mut targets, pair) = match resolve_targets(context, references, origin)? {
            ResolvedTargets::Found(targets, pair) if target_kind == references[1].get_target_kind() => {
                (targets, pair)
            }
            ResolvedTargets::Null([first, second]) => {
                let is_equal = first == second
                    || (context.copy_changes.is_some()
                        && is_reference_broken(context, references, origin, first.into())?);
                return Ok(Some((!is_equal).into()));
            }
            ResolvedTargets::Broken(is_broken) if target_kind == ReferenceTarget::Attribute => {
                return Ok(Some(report_missing_attributes(&mut context.reporter, is_broken)));
            }
            ResolvedTargets::Broken([true, true]) if target_kind == ReferenceTarget::Region => {
                return Ok(Some(0));
            }
            ResolvedTargets::Broken([true, true]) => {
                return Err(Error::unreadable(
                    "the target of an object reference cannot be opened in either file",
                ));
            }
            _ => return Ok(None),
        };
        let [first, second] = origin.names.map(CStr::to_bytes);
        let difference_count = match (target_kind, targets[0].target_type) {
            (ReferenceTarget::Region, _) => {
                compare_regions(&context.reporter, read_regions(context, references, origin)?, &mut targets)?
            }
            (ReferenceTarget::Attribute, _) => {
                return self.compare_target_attributes(context, references, pair, origin).map(Some);
            }
            (_, object_type) if object_type != targets[1].target_type => {
                if !context.reporter.verbosity.is_quiet {
                    print_parts(&[b"Different object types referenced: <", first, b"> and <", second, b">"]);
                }
                context.reporter.record_incomparable_pair();
                return Ok(Some(0));
            }
            (_, sys::H5O_TYPE_DATASET) => {
                Some(self.compare_target_values(context, &mut targets, pair, origin)?)
            }
            (_, object_type) => {
                let label: &[u8] = match object_type {
                    sys::H5O_TYPE_GROUP => b"group ",
                    sys::H5O_TYPE_NAMED_DATATYPE => b"named datatypes ",
                    _ => b"",
                };
                let reporter = &mut context.reporter;
                reporter.print_if_verbose(&[
                    b"Warning: Comparison not possible of ",
                    label,
                    b"object types referenced: <",
                ]);
                reporter.print_if_verbose(&[first, b"> and <", second, b">\n"]);
                // The targets are compared later, so upstream's final "not comparable" message is kept only
                // for `-v`.
                reporter.outcome.is_incomparable |= reporter.verbosity.is_verbose;
                reporter.diagnostic_count += 1;
                Some(0)
            }
        };
        if difference_count == Some(0) {
            self.defer_pair(context, pair, origin)?;
        }
        Ok(difference_count)
    }

    fn are_nested_targets_different(
        &mut self,
        context: &mut DiffContext,
        references: &[Reference; 2],
        origin: &Origin,
    ) -> Result<bool> {
        let (mut targets, pair) = match resolve_targets(context, references, origin)? {
            ResolvedTargets::Null([first, second]) if first != second => {
                return Ok(!is_reference_broken(context, references, origin, first.into())?);
            }
            ResolvedTargets::Null([first, second]) | ResolvedTargets::Broken([first, second]) => {
                return Ok(first != second);
            }
            ResolvedTargets::Found(targets, pair) => (targets, pair),
        };
        let target_kind = references[0].get_target_kind();
        if (target_kind, targets[0].target_type) != (references[1].get_target_kind(), targets[1].target_type)
            || (target_kind == ReferenceTarget::Region
                && read_regions(context, references, origin).map(|[first, second]| first != second)?)
        {
            return Ok(true);
        }
        self.mark_excluded_objects(context)?;
        let is_object = target_kind != ReferenceTarget::Attribute;
        if context.pairs.get_state(pair).is_excluded
            || (is_object && self.is_partial && have_same_path(context, &mut targets, pair)?)
        {
            return Ok(false);
        }
        let (difference_count, outcome) = context.compare_silently(|context| match target_kind {
            ReferenceTarget::Attribute => self.compare_target_attributes(context, references, pair, origin),
            _ if targets[0].target_type == sys::H5O_TYPE_DATASET => {
                self.compare_target_values(context, &mut targets, pair, origin)
            }
            _ => Ok(0),
        });
        let differs = (difference_count? > 0 || outcome.has_differences())
            && !(is_object && have_same_path(context, &mut targets, pair)?);
        if !differs && is_object {
            self.defer_pair(context, pair, origin)?;
        }
        Ok(differs)
    }

    fn should_follow_references(&self, origin: &Origin) -> bool {
        !(self.is_comparing_deferred && origin.is_in_attribute)
    }

    fn compare_target_values(
        &mut self,
        context: &mut DiffContext,
        targets: &mut [LinkTarget; 2],
        pair: ObjectPair,
        origin: &Origin,
    ) -> Result<u64> {
        if !self.should_follow_references(origin) || self.depth >= MAX_REFERENCE_DEPTH {
            context.pairs.get_state_mut(pair)?.exceeds_depth_limit |= self.depth >= MAX_REFERENCE_DEPTH;
            return Ok(0);
        }
        let referrer_tolerance = context.tolerance.clone();
        if context.options.tolerances.depends_on_path() {
            // The row stores its results under its own tolerance, so its pair must keep that.
            let path = match context.row_pair == Some(pair) {
                true => Some(self.row_paths[0].clone()),
                false => find_object_path(context.state, targets[0].open_object()?)?,
            };
            context.select_tolerance(pair, &path.unwrap_or_default())?;
        }
        self.depth += 1;
        let difference_count = compare_datasets_once(
            context,
            self,
            targets.each_mut(),
            pair,
            origin.names,
            ReachedBy::Reference,
        );
        self.depth -= 1;
        context.tolerance = referrer_tolerance;
        if origin.is_scale_list {
            // The targets may be deleted objects. Otherwise their own row reports the error.
            return difference_count.inspect_err(|_| _ = context.pairs.dataset_results.remove(&pair));
        }
        context.recover_from_error(origin.names, difference_count)
    }

    fn compare_target_attributes(
        &mut self,
        context: &mut DiffContext,
        references: &[Reference; 2],
        pair: ObjectPair,
        origin: &Origin,
    ) -> Result<u64> {
        let open_attribute =
            |side: usize| Attribute::open_referenced(&references[side], origin.containers[side]);
        let attributes = match context.get_sides(origin.paths).try_map_sides(open_attribute)? {
            [Some(first), Some(second)] => [first, second],
            attributes => {
                return Ok(report_missing_attributes(
                    &mut context.reporter,
                    attributes.map(|attribute| attribute.is_none()),
                ));
            }
        };
        let get_name =
            |side: usize| Ok::<_, Error>(try_concat(&[&references[side].get_attribute_name()?, b"\0"])?);
        let key = (pair, [get_name(0)?, get_name(1)?]);
        if self.active_attributes.len() >= MAX_REFERENCE_DEPTH {
            return Err(Error::unreadable(format_args!(
                "attribute references are nested deeper than {MAX_REFERENCE_DEPTH} levels"
            )));
        }
        if !self.active_attributes.try_add(key.clone())? {
            return Ok(0);
        }
        let names = key.1.each_ref().map(|name| get_c_str_at(name, 0));
        let difference_count =
            compare_attributes(context, self, &attributes, names, origin.names, origin.is_in_attribute);
        self.active_attributes.remove(&key);
        difference_count
    }

    fn defer_pair(&mut self, context: &mut DiffContext, pair: ObjectPair, origin: &Origin) -> Result<()> {
        if !self.should_follow_references(origin) || context.trees.is_same_object(pair) {
            return Ok(());
        }
        let pair_state = context.pairs.get_state_mut(pair)?;
        if pair_state.is_compared || mem::replace(&mut pair_state.is_deferred, true) {
            return Ok(());
        }
        // All targets in a reference chain use the path of the first referrer, with a single suffix.
        let add_suffix = |path: &[u8]| try_concat(&[path.trim_suffix(REFERENCED_SUFFIX), REFERENCED_SUFFIX]);
        let paths = [add_suffix(&self.row_paths[0])?, add_suffix(&self.row_paths[1])?];
        if self.deferred_paths.last() != Some(&paths) {
            self.deferred_paths.try_push(paths)?;
        }
        Ok(self.deferred_pairs.try_push((pair, self.deferred_paths.len() - 1))?)
    }

    /// Marks the pairs that `--exclude-path` names, so that references to them are not followed.
    pub fn mark_excluded_objects(&mut self, context: &mut DiffContext) -> Result<()> {
        let Some((start_paths, exclusions)) = self.unmarked_exclusions.take() else { return Ok(()) };
        let rules =
            PairingRules { exclusions: &Exclusions::default(), ..context.get_pairing_rules(false, false) };
        let mut traversal = Traversal { context, visitor: &mut ExclusionMarker };
        for name in exclusions.object_paths.iter().filter(|name| name.len() > 1) {
            let join_path = |side: usize| try_concat(&[start_paths[side].to_bytes(), name, b"\0"]);
            let paths = [join_path(0)?, join_path(1)?];
            suppress_error_output(|| {
                traversal.visit_rows(
                    rules,
                    paths.each_ref().map(|path| get_c_str_at(path, 0)),
                    RowRole::Listed,
                )
            })?;
        }
        Ok(())
    }
}
