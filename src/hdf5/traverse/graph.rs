//! An HDF5 file as the walker's [`Graph`].

use super::read_ahead::ReadAhead;
use crate::hdf5::file::File;
use crate::hdf5::file::cache::MetadataCache;
use crate::hdf5::object::header::{
    ObjectHeader, estimate_metadata_size, get_dense_listing_size, get_name_heap,
};
use crate::hdf5::object::location::{Handle, IterationOrder, Location};
use crate::hdf5::object::properties::TrackingProperties;
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::suppress_error_output;
use crate::hdf5::sys::{self, H5L_info2_t};
use crate::model::traverse::eviction::{CacheSharing, NameHeap};
use crate::model::traverse::index::ObjectTypeIndex;
use crate::model::traverse::links::{LinkStack, LinkStackMark};
use crate::model::traverse::objects::{FileNumber, ObjectIdentity, Token};
use crate::model::traverse::walker::Graph;
use crate::model::{Error, ErrorKind, Result};
use std::ffi::{CStr, c_uint};
use std::ops::Range;
use std::sync::Arc;

/// If a group's link names exceed this many bytes, the size of its name heap is queried.
const LARGE_NAME_HEAP_BYTES: usize = 512 * 1024;
/// When a listing reaches this many links, the group's total link count is queried.
const LARGE_GROUP_LINK_COUNT: usize = 2048;

/// The information that a traversal needs from each object header.
#[derive(Clone, Copy, PartialEq)]
pub enum HeaderDetail {
    /// These `H5O_INFO_*` fields, for a caller's callbacks.
    Fields(c_uint),
    /// The object's type.
    ObjectType,
    /// The object's type, and [`ObjectHeader::has_own_datatype`].
    DatatypeSharing,
    /// The object's type, and a handle to the object in [`OpenGroup::member_handle`].
    Open,
}

impl HeaderDetail {
    pub fn info_fields(self) -> c_uint {
        if let Self::Fields(fields) = self { fields } else { sys::H5O_INFO_BASIC }
    }
}

/// Options that control how a traversal reads its file.
#[derive(Clone)]
pub struct ReadOptions {
    pub order: IterationOrder,
    pub recursive: bool,
    pub header_detail: HeaderDetail,
    pub cache_sharing: CacheSharing,
    /// Whether the first path of every object is recorded, not only of those expected to have several paths.
    pub records_all_paths: bool,
    /// The index from an earlier traversal of this read-only file, under the same file number.
    pub type_index: Option<Arc<ObjectTypeIndex>>,
}

impl ReadOptions {
    pub fn new(order: IterationOrder, detail: HeaderDetail) -> Self {
        let sharing =
            if let HeaderDetail::Fields(_) = detail { CacheSharing::Caller } else { CacheSharing::Exclusive };
        Self {
            order,
            recursive: true,
            header_detail: detail,
            cache_sharing: sharing,
            records_all_paths: false,
            type_index: None,
        }
    }
}

pub struct OpenGroup {
    pub location: Location,
    pub connector: Connector,
    pub file: FileNumber,
    /// The most recently inspected member. Set only for [`HeaderDetail::Open`].
    pub member_handle: Option<Handle>,
    _handle: Option<Handle>,
    /// Set while the group is not open. `location` is then that of an ancestor.
    deferred_token: Option<Token>,
    /// The name heap of this group if it is large, and otherwise of the nearest ancestor with a large one.
    name_heap: NameHeap,
    prefetch_end: usize,
    previous_was_group: bool,
}

impl OpenGroup {
    pub fn new(handle: Handle, connector: Connector, file: FileNumber) -> Self {
        Self { location: *handle, _handle: Some(handle), ..Self::from_borrowed(Location(0), connector, file) }
    }

    pub fn from_borrowed(location: Location, connector: Connector, file: FileNumber) -> Self {
        Self {
            location,
            connector,
            file,
            member_handle: None,
            _handle: None,
            deferred_token: None,
            name_heap: NameHeap::default(),
            prefetch_end: 0,
            previous_was_group: false,
        }
    }

    /// Opens a member by token if possible, because libhdf5 stores the full path of an object opened by name,
    /// which is quadratic in depth. A token does not cross a mount point, and a non-native connector may not
    /// support opening by token.
    pub fn open_member(&self, name: &CStr, identity: ObjectIdentity) -> Result<Handle> {
        let can_use_token = self.connector == Connector::Native && identity.file_number == self.file;
        if can_use_token {
            self.location.open_by_token(identity.token)
        } else {
            self.location.open_object(name)
        }
    }
}

pub struct FileGraph {
    options: ReadOptions,
    /// The number of the file in which the traversal starts. Fast paths, read-ahead and cache eviction apply
    /// only to this file.
    root_file_number: FileNumber,
    has_short_addresses: bool,
    /// The index built by this traversal so far. It stays empty for [`HeaderDetail::Fields`].
    pub type_index: ObjectTypeIndex,
    pub cache: MetadataCache,
    read_ahead: ReadAhead,
}

impl FileGraph {
    pub fn new(start: Location, root_file_number: FileNumber, options: ReadOptions) -> Self {
        let get_address_size = || {
            suppress_error_output(|| {
                File::from_object(start)?.get_address_and_length_sizes().map(|[size, _]| size)
            })
        };
        let mut cache = MetadataCache::new(options.cache_sharing);
        if options.type_index.as_ref().is_some_and(|type_index| type_index.fits_in_cache)
            && options.header_detail != HeaderDetail::ObjectType
        {
            cache.disable_tuning();
        }
        Self {
            root_file_number,
            has_short_addresses: options.header_detail == HeaderDetail::ObjectType
                && get_address_size().is_ok_and(|size| size <= 8),
            type_index: ObjectTypeIndex::default(),
            cache,
            read_ahead: ReadAhead::new(),
            options,
        }
    }

    pub fn is_read_ahead_active(&self) -> bool {
        matches!(self.read_ahead, ReadAhead::Running(_))
    }

    /// Opens an object of `file` outside a traversal. `later_tokens` are those that will be opened next.
    pub fn open_by_token(
        &mut self,
        file: Location,
        token: Token,
        later_tokens: impl Iterator<Item = Token>,
    ) -> Result<Handle> {
        self.read_ahead.prefetch_tokens(file, later_tokens);
        let object = self.read_ahead.measure_read(file, || file.open_by_token(token))?;
        self.cache.count_object(file, || {
            estimate_metadata_size(*object, object.get_object_type() == sys::H5O_TYPE_DATASET)
        });
        Ok(object)
    }

    /// Reserves capacity in the metadata cache and in `links` for the rest of a listing that began at
    /// `start_mark`.
    fn reserve_for_large_group(
        &mut self,
        group: Location,
        links: &mut LinkStack<H5L_info2_t>,
        start_mark: LinkStackMark,
    ) {
        if let Ok(Some(listing)) = suppress_error_output(|| get_dense_listing_size(group)) {
            self.cache.reserve_for_listing(group, listing);
            links.reserve_links(start_mark, listing.link_count);
        }
    }

    fn read_links_in_order(&mut self, group: &OpenGroup, links: &mut LinkStack<H5L_info2_t>) -> Result<()> {
        let ReadOptions { order, recursive, .. } = self.options;
        let first_index = links.len();
        let start_mark = links.get_mark();
        let IterationOrder { index_type: index, direction } = order;
        if !matches!(
            (index, direction),
            (sys::H5_INDEX_NAME | sys::H5_INDEX_CRT_ORDER, sys::H5_ITER_INC..=sys::H5_ITER_NATIVE)
        ) {
            return Err(ErrorKind::InvalidArgument.into());
        }
        let mut read_links = |order, links: &mut LinkStack<_>| {
            let push_link = |name: &CStr, link: &_| {
                if links.len() - first_index == LARGE_GROUP_LINK_COUNT && group.file == self.root_file_number
                {
                    self.reserve_for_large_group(group.location, links, start_mark);
                }
                Ok(links.push(name, *link)?)
            };
            group.location.for_each_link(order, push_link)
        };
        // To sort, libhdf5 builds a table with one allocation per link, which 1.14 frees incorrectly if the
        // group is corrupt. So the links are always read in native order first.
        let mut result = read_links(IterationOrder::NATIVE, links);
        let has_creation_order =
            || (first_index..links.len()).any(|link_index| links.get_link(link_index).corder_valid);
        if index == sys::H5_INDEX_CRT_ORDER && result.is_ok() && (!recursive || has_creation_order()) {
            links.truncate(start_mark);
            match suppress_error_output(|| read_links(order, links)) {
                // As in H5Lvisit and H5Literate, only a recursive traversal falls back to name order.
                Err(error) if error.kind().is_recoverable() && links.len() == first_index => {
                    if TrackingProperties::from_object(group.location)?.link_order_flags != 0 {
                        return Err(error);
                    } else if !recursive {
                        return Err(Error::new(ErrorKind::InvalidArgument, error.cause()));
                    }
                    result = read_links(IterationOrder::NATIVE, links);
                }
                result => return result,
            }
        }
        if direction != sys::H5_ITER_NATIVE {
            links.sort_by_name(first_index, direction == sys::H5_ITER_DEC);
        }
        result
    }

    /// Whether a type index shows that `target` is a dataset, so that its header need not be read.
    fn is_known_dataset(&self, target: ObjectIdentity, was_visited: bool) -> bool {
        match &self.options.type_index {
            _ if matches!(self.options.header_detail, HeaderDetail::Fields(_)) => false,
            _ if was_visited => self.type_index.is_dataset(target),
            Some(type_index) => {
                self.options.header_detail == HeaderDetail::ObjectType && type_index.is_dataset(target)
            }
            None => false,
        }
    }
}

/// Reads the header of a hard link's `target` with the cheapest call that provides `detail`.
/// The fast paths apply only to datasets: a group may be a mount point, which only a lookup by name crosses.
fn read_header(
    group: &mut OpenGroup,
    name: &CStr,
    target: ObjectIdentity,
    detail: HeaderDetail,
    has_short_addresses: bool,
) -> Result<(ObjectIdentity, ObjectHeader)> {
    let location = group.location;
    let is_native = group.connector == Connector::Native;
    let try_fast_path = || match detail {
        HeaderDetail::ObjectType if is_native && has_short_addresses => {
            Ok(ObjectHeader::read_dataset_by_address(location, target.token))
        }
        HeaderDetail::DatatypeSharing if is_native => ObjectHeader::read_dataset_by_name(location, name),
        _ => Ok(None),
    };
    if detail == HeaderDetail::Open {
        let member = group.member_handle.insert(group.open_member(name, target)?);
        return Ok((target, ObjectHeader::from_object_type(member.get_object_type())));
    }
    // Objects of the same type tend to be adjacent, so after a group the fast path would probably be wasted.
    if !group.previous_was_group
        && let Some(header) = try_fast_path()?
    {
        return Ok((target, header));
    }
    let info = location.get_info_by_name(name, detail.info_fields())?;
    let needs_datatype_sharing = group.previous_was_group
        && info.type_ == sys::H5O_TYPE_DATASET
        && detail == HeaderDetail::DatatypeSharing;
    let header = if needs_datatype_sharing { try_fast_path()? } else { None };
    Ok((group.connector.get_identity(location, &info), header.unwrap_or(ObjectHeader::new(&info))))
}

impl Graph for FileGraph {
    type Group = OpenGroup;
    type Link = H5L_info2_t;
    type Info = ObjectHeader;

    fn is_group(header: &ObjectHeader) -> bool {
        header.object_type == sys::H5O_TYPE_GROUP
    }

    fn list_links(&mut self, group: &mut OpenGroup, links: &mut LinkStack<H5L_info2_t>) -> Result<()> {
        let initial_count = links.len();
        let initial_bytes = links.estimate_memory_bytes();
        let initial_name_bytes = links.count_name_bytes();
        let result = self.read_links_in_order(group, links);
        // Lookups by name read the names again, but read each entry of the group's index only once.
        let uses_name_lookup =
            !matches!(self.options.header_detail, HeaderDetail::ObjectType | HeaderDetail::Open);
        self.cache.add_expected_bytes(if uses_name_lookup {
            48 * (links.len() - initial_count)
        } else {
            2 * (links.estimate_memory_bytes() - initial_bytes)
        });
        if uses_name_lookup && links.count_name_bytes() - initial_name_bytes > LARGE_NAME_HEAP_BYTES {
            group.name_heap =
                suppress_error_output(|| get_name_heap(group.location)).unwrap_or(group.name_heap);
        }
        result
    }

    fn get_link_target(&self, group: &OpenGroup, link: &H5L_info2_t) -> Option<ObjectIdentity> {
        Some(ObjectIdentity {
            file_number: group.file,
            token: group.connector.canonicalize_token(group.location, link.hard_link_token()?),
        })
    }

    fn read_object_info(
        &mut self,
        group: &mut OpenGroup,
        links: &LinkStack<H5L_info2_t>,
        pending: Range<usize>,
        was_visited: bool,
    ) -> Result<(ObjectIdentity, ObjectHeader)> {
        let name = links.get_name(pending.start);
        let detail = self.options.header_detail;
        let target = self
            .get_link_target(group, links.get_link(pending.start))
            .expect("the walker inspects only hard links");
        group.member_handle = None;
        if let Some(token) = group.deferred_token {
            *group = OpenGroup::new(group.location.open_by_token(token)?, group.connector, group.file);
        }
        if group.file != self.root_file_number {
            return read_header(group, name, target, detail, false);
        }
        if was_visited && !matches!(detail, HeaderDetail::Fields(_)) {
            self.type_index.multiply_linked.insert(target)?;
        }
        if self.is_known_dataset(target, was_visited) {
            return Ok((target, ObjectHeader::from_object_type(sys::H5O_TYPE_DATASET)));
        }
        self.read_ahead.prefetch_headers(group.location, links, pending, &mut group.prefetch_end);
        let (identity, header) = self.read_ahead.measure_read(group.location, || {
            read_header(group, name, target, detail, self.has_short_addresses)
        })?;
        group.previous_was_group = Self::is_group(&header);
        if header.object_type != sys::H5O_TYPE_DATASET && !matches!(detail, HeaderDetail::Fields(_)) {
            self.type_index.non_datasets.insert(target)?;
        }
        self.cache.name_heap = group.name_heap;
        self.cache.count_object(group.location, || match &group.member_handle {
            Some(member) => estimate_metadata_size(**member, header.object_type == sys::H5O_TYPE_DATASET),
            None => estimate_metadata_size(*group.open_member(name, identity)?, false),
        });
        Ok((identity, header))
    }

    fn record_followed_link(&mut self, group: &OpenGroup) {
        const TYPICAL_HEADER_BYTES: usize = 256;
        if group.file == self.root_file_number {
            self.cache.name_heap = group.name_heap;
            self.cache.count_object(group.location, || Ok(TYPICAL_HEADER_BYTES));
        }
    }

    fn should_store_object(&self, identity: ObjectIdentity, header: &ObjectHeader) -> bool {
        let is_shared = match &self.options.type_index {
            Some(type_index) => type_index.multiply_linked.contains(identity),
            None => matches!(self.options.header_detail, HeaderDetail::Fields(_)) && header.link_count != 1,
        };
        self.options.records_all_paths || is_shared || identity.file_number != self.root_file_number
    }

    fn defer_group(&self, parent: &OpenGroup, identity: ObjectIdentity) -> Option<OpenGroup> {
        Some(OpenGroup {
            deferred_token: Some(identity.token),
            ..OpenGroup::from_borrowed(parent.location, parent.connector, parent.file)
        })
    }

    fn open_group(
        &mut self,
        parent: &mut OpenGroup,
        name: &CStr,
        identity: ObjectIdentity,
    ) -> Result<OpenGroup> {
        let handle = parent.member_handle.take().map_or_else(|| parent.open_member(name, identity), Ok)?;
        Ok(OpenGroup {
            name_heap: parent.name_heap,
            ..OpenGroup::new(handle, parent.connector, identity.file_number)
        })
    }
}
