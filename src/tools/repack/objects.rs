//! Traverses the input, and copies every object, link and attribute in creation order.

use super::attributes::copy_attributes_and_comment;
use super::context::CopyContext;
use super::datasets::copy_dataset;
use super::log;
use super::object_map::{ANONYMOUS_NAME, MAIN_SCOPE, REFERENCED_SCOPE, Scope};
use super::paths::to_path;
use super::types::commit_datatype;
use super::warnings::Warning;
use crate::hdf5::datatype::Datatype;
use crate::hdf5::file::access::LIBVER_V18;
use crate::hdf5::file::search::{Referrer, SearchPath};
use crate::hdf5::object::creation::LinkDestination;
use crate::hdf5::object::header::estimate_metadata_size;
use crate::hdf5::object::location::{Handle, LinkValue, Location};
use crate::hdf5::object::properties::TrackingProperties;
use crate::hdf5::run_probe;
use crate::hdf5::sys::{self, H5L_info2_t};
use crate::hdf5::traverse::graph::{FileGraph, HeaderDetail};
use crate::host::staging::find_inode;
use crate::model::fallible::try_concat;
use crate::model::text::Escaped;
use crate::model::traverse::objects::ObjectId;
use crate::model::traverse::walker::Visitor;
use crate::model::{Error, Result, TryGrow, TryInsert};
use crate::tools::traverse::{Visit, VisitedObject, Walk};
use std::ffi::{CStr, CString};
use std::mem;

/// With `--merge`, each external link inside a merged object is a level of recursion.
const MAX_MERGE_DEPTH: usize = 256;

/// A link name and its character encoding.
type LinkName = (CString, sys::H5T_cset_t);

/// The state of `--merge` that persists across traversals.
pub struct MergeState {
    last_scope: Scope,
    /// The path and the value of each dangling soft link in a merged file.
    dangling_links: Vec<(Vec<u8>, CString)>,
}

impl MergeState {
    pub fn new() -> Self {
        Self { last_scope: REFERENCED_SCOPE, dangling_links: Vec::new() }
    }

    /// Fails if a soft link that was dangling in its own file resolves to an object in the output.
    pub fn check_dangling_links(&self, context: &CopyContext) -> Result<()> {
        for (path, value) in &self.dangling_links {
            // Query only the link, so that no external file it points to is opened.
            if run_probe(|| context.output.root.get_link_info(value))?.is_some() {
                let error = Error::unreadable(format_args!(
                    "the dangling soft link to \"{}\" would resolve to an object in the output",
                    Escaped(value.to_bytes())
                ));
                return Err(context.input.add_object_context("merge", path, error));
            }
        }
        Ok(())
    }
}

/// Recursively copies the object at `start_path`, relative to `location`. The first call copies the root
/// group. Each later call creates an anonymous object.
pub fn copy_tree(
    context: &mut CopyContext,
    merge_state: &mut MergeState,
    location: Location,
    start_path: &CStr,
) -> Result<()> {
    TreeCopier { context, merge_state, group_stack: Vec::new(), start_links: Vec::new(), is_new_group: false }
        .traverse_tree(location, start_path, None)
}

struct TreeCopier<'t, 'a> {
    context: &'t mut CopyContext<'a>,
    merge_state: &'t mut MergeState,
    /// The copies of the groups on the current path, innermost last.
    group_stack: Vec<(ObjectId, Handle)>,
    /// For each active traversal, the link to create for its start object in the innermost group.
    start_links: Vec<Option<LinkName>>,
    /// Whether the last visited object is a group whose members have not been copied yet.
    is_new_group: bool,
}

impl TreeCopier<'_, '_> {
    fn traverse_tree(
        &mut self,
        location: Location,
        start_path: &CStr,
        start_link: Option<LinkName>,
    ) -> Result<()> {
        if self.start_links.len() >= MAX_MERGE_DEPTH {
            return Err(Error::unreadable(format_args!(
                "external links followed by --merge are nested deeper than {MAX_MERGE_DEPTH} levels"
            )));
        }
        let state = self.context.state;
        let mut walk = Walk::for_whole_file(location, state.process.iteration_order(), HeaderDetail::Open);
        walk.start = start_path;
        walk.reports_failure = false;
        self.start_links.try_push(start_link)?;
        let result = walk.run(state, self);
        self.start_links.pop();
        result
    }

    /// Copies the group `original` without its members. `destination` is `None` for the root group.
    fn copy_group(
        &mut self,
        id: ObjectId,
        original: Location,
        destination: Option<LinkDestination>,
    ) -> Result<()> {
        let context = &mut *self.context;
        context.log_object(id, |log, path| log.print_object("group", path))?;
        let attributes = original.list_attributes()?;
        let phase_change_limits = context.options.file.link_phase_change.map(Into::into);
        let output = &context.output;
        let copy = match destination {
            Some(destination) => output.create_with_attribute_capacity(original, &attributes, || {
                destination.create_group(TrackingProperties::from_object(original)?, phase_change_limits)
            })?,
            None => output.root.open_by_token(output.root.get_info(sys::H5O_INFO_BASIC)?.token.__data)?,
        };
        context.objects.record_copy(id, *copy)?;
        copy_attributes_and_comment(context, id, [original, *copy], &attributes, true)?;
        self.is_new_group = true;
        Ok(self.group_stack.try_push((id, copy))?)
    }

    fn copy_link(&mut self, visit: Visit, link: &H5L_info2_t) -> Result<()> {
        let Self { context, merge_state, group_stack, .. } = self;
        let (parent, group) = group_stack.last().expect("a link is in a group");
        let (source_group, path) = (visit.group.location, visit.path.as_bytes());
        let is_outermost = context.objects.scope == MAIN_SCOPE;
        if is_outermost {
            context.log.print_object("link", path);
        }
        let get_link_value =
            || source_group.get_link_value(visit.name, link).map(|value| value.path().to_owned());
        // Inside a merged object, a soft link is kept unless it is an absolute path in another file.
        let is_merged = context.options.merges_external_links
            && match link.type_ {
                sys::H5L_TYPE_SOFT => {
                    is_outermost
                        || (!context.objects.is_in_input(*parent)
                            && get_link_value()?.to_bytes().starts_with(b"/"))
                }
                link_type => link_type == sys::H5L_TYPE_EXTERNAL,
            };
        // `target` keeps its file open, so that the file number stays the same.
        if is_merged && let Some(target) = source_group.open_if_exists(visit.name)? {
            context.objects.get_open_object_key(*target)?;
            merge_state.last_scope += usize::from(is_outermost);
            let inner_scope = if is_outermost { merge_state.last_scope } else { context.objects.scope };
            let outer_scope = mem::replace(&mut context.objects.scope, inner_scope);
            let result =
                self.traverse_tree(source_group, visit.name, Some((visit.name.to_owned(), link.cset)));
            self.context.objects.scope = outer_scope;
            return result;
        }
        if context.options.prunes_external_links
            && is_outermost
            && matches!(link.type_, sys::H5L_TYPE_SOFT | sys::H5L_TYPE_EXTERNAL)
        {
            log::print_pruned_link(path);
            return Ok(());
        }
        if is_merged && !is_outermost && link.type_ == sys::H5L_TYPE_SOFT {
            merge_state.dangling_links.try_push((path.to_vec(), get_link_value()?))?;
        }
        if link.type_ == sys::H5L_TYPE_EXTERNAL && is_outermost {
            check_external_link(context, path, &source_group.get_link_value(visit.name, link)?)?;
        }
        LinkDestination { group: **group, name: Some(visit.name), encoding: link.cset }
            .copy_link(source_group, visit.name)?;
        // The 1.8 format stores the length of a link value in 16 bits, and libhdf5 does not check for
        // overflow.
        let is_truncated =
            link.value_size() > u16::MAX.into() && context.output.format_bounds[0] >= LIBVER_V18;
        (!is_truncated).ok_or_else(|| {
            Error::unreadable(format_args!(
                "the link value has {} bytes, but the 1.8 and later formats allow at most {}; use --low=0",
                link.value_size(),
                u16::MAX
            ))
        })
    }
}

/// Records a warning if the target file of the external link at `path` is found from the input, but not from the
/// output. Fails if the output would replace that file.
fn check_external_link(context: &mut CopyContext, path: &[u8], link: &LinkValue) -> Result<()> {
    let file_name = link.file_name().unwrap_or_default().to_bytes();
    let [input_name, output_name] = [&context.options.input.name, &context.options.output.name];
    let is_found_from = |referrer: &CStr| {
        SearchPath::new(Referrer::ExternalLink, referrer.to_bytes()).finds_from_any_directory(file_name)
    };
    let search_path = SearchPath::new(Referrer::ExternalLink, input_name.to_bytes());
    let target_inode = search_path.list_candidates(file_name).find_map(|path| find_inode(&path));
    if target_inode.is_some_and(|inode| context.output.replaced_files.contains(&inode)) {
        return Err(Error::unreadable("the output would overwrite the target of the external link"));
    }
    let names_output =
        to_path(output_name).file_name().is_some_and(|name| name.as_encoded_bytes() == file_name);
    if !names_output && !is_found_from(output_name) && search_path.finds_from_any_directory(file_name) {
        let cause =
            format!("\"{}\" is not beside the output; copy it there, or use --merge", Escaped(file_name));
        context.warnings.record_warning(Warning::DanglingLink, try_concat(&[path])?, &cause);
    }
    Ok(())
}

fn link_datatype(
    context: &mut CopyContext,
    id: ObjectId,
    original: Location,
    copy: &Datatype,
    destination: LinkDestination,
) -> Result<()> {
    context.log_object(id, |log, path| log.print_object("type", path))?;
    destination.link_or_retain(copy.location())?;
    copy_attributes_and_comment(context, id, [original, copy.location()], &original.list_attributes()?, true)
}

/// Creates a hard link at `destination`, in the group `parent`, to the existing copy of the object `id`.
fn link_existing_copy(
    context: &mut CopyContext,
    id: ObjectId,
    parent: ObjectId,
    destination: LinkDestination,
    original: Option<Location>,
) -> Result<()> {
    if let (Some(None), Some(original), Some(name)) =
        (context.objects.forward_used_datatypes.get(&id), original, destination.name)
    {
        let parent_path = if parent == 0 { Vec::new() } else { context.objects.get_path(parent)? };
        context
            .objects
            .forward_used_datatypes
            .try_add((id, Some([&parent_path, &b"/"[..], name.to_bytes()].concat())))?;
        let copy = Datatype::from_committed(context.open_copy(id)?);
        return link_datatype(context, id, original, &copy, destination);
    }
    if context.objects.get_recorded_token(id).is_some() {
        return destination.link_or_retain(*context.open_copy(id)?);
    }
    // Opening the parent group is cheaper than opening a dataset.
    let group = context.open_copy(context.objects.get_first_link(id).0)?;
    destination.create_hard_link(*group, context.objects.get_first_link(id).1)
}

impl Visitor<FileGraph> for TreeCopier<'_, '_> {
    fn visit_object(&mut self, visit: Visit, object: VisitedObject) -> Result<()> {
        let context = &mut *self.context;
        let (parent, group) =
            self.group_stack.last().map_or((0, *context.output.root), |(id, group)| (*id, **group));
        let link_name = match visit.link {
            Some(link) => Some((visit.name.to_owned(), link.cset)),
            None => self.start_links.last().cloned().expect("a traversal is active"),
        };
        let (name, encoding) = link_name
            .as_ref()
            .map_or((None, sys::H5T_CSET_ASCII), |(name, encoding)| (Some(&**name), *encoding));
        let destination = LinkDestination { group, name, encoding };
        let start_object =
            visit.is_start.then(|| visit.group.location.open_object(visit.name)).transpose()?;
        let original = start_object.as_ref().or(visit.group.member_handle.as_ref()).map(|handle| **handle);
        let key = match &start_object {
            Some(start_object) => context.objects.get_open_object_key(**start_object),
            None => context.objects.get_key(visit.group.location, object.identity),
        }?;
        self.is_new_group = false;
        context.output.cache.add_expected_bytes(2 * (visit.name.count_bytes() + 64));
        if let Some(id) = context.objects.find(key) {
            let result = link_existing_copy(context, id, parent, destination, original);
            return context.add_object_context(id, result);
        }

        let is_root = context.objects.is_empty();
        let (parent, name) =
            name.map_or((0, if is_root { c"/" } else { ANONYMOUS_NAME }), |name| (parent, name));
        let object_type = object.info.object_type;
        let id = context.objects.insert(key, object_type, parent, name)?;
        let original = original.expect("a new object is open");
        context.state.start_phase_object(|| Ok(original));
        let result = match object_type {
            sys::H5O_TYPE_GROUP => self.copy_group(id, original, (!is_root).then_some(destination)),
            sys::H5O_TYPE_DATASET => copy_dataset(context, id, original, destination),
            sys::H5O_TYPE_NAMED_DATATYPE => commit_datatype(context, id, original)
                .and_then(|copy| link_datatype(context, id, original, &copy, destination)),
            _ => Err(Error::unreadable(format_args!("unknown object type {object_type}"))),
        };
        self.context
            .output
            .cache
            .count_object(group, || estimate_metadata_size(original, object_type == sys::H5O_TYPE_DATASET));
        self.context.add_object_context(id, result)
    }

    fn visit_link(&mut self, visit: Visit, link: &H5L_info2_t) -> Result<()> {
        self.copy_link(visit, link)
            .map_err(|error| visit.group.location.add_object_context("copy", visit.path.as_bytes(), error))
    }

    fn should_enter_group(&self) -> bool {
        self.is_new_group
    }

    fn leave_group(&mut self) -> Result<()> {
        self.group_stack.pop();
        Ok(())
    }

    fn should_continue_after_error(&self) -> bool {
        false
    }
}
