//! Resolves soft and external links, and records which of them a tool has followed.

use crate::hdf5::file::numbering::FileNumbers;
use crate::hdf5::object::location::{Handle, LinkValue, Location};
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::run_probe;
use crate::hdf5::sys::{self, H5L_info2_t, H5O_type_t};
use crate::model::fallible::get_or_try_init;
use crate::model::traverse::followed_links::{FollowedLinks, LinkHash, LinkText};
use crate::model::traverse::objects::ObjectIdentity;
use crate::model::{Result, TryInsert};
use ahash::AHashSet;
use std::cell::{Cell, OnceCell};
use std::ffi::{CStr, c_int};

/// The values of `h5trav_type_t` that follow those of `H5O_type_t`.
pub const SOFT_LINK: c_int = 3;
pub const USER_DEFINED_LINK: c_int = 4;

/// Returns the `h5trav_type_t` of a link that is not a hard link.
pub fn get_link_trav_type(link: &H5L_info2_t) -> c_int {
    if link.type_ == sys::H5L_TYPE_SOFT { SOFT_LINK } else { USER_DEFINED_LINK }
}

/// A soft, external or user-defined link. Its value and its target are read on first use and cached.
pub struct SymbolicLink<'a> {
    group: Location,
    connector: Connector,
    name: &'a CStr,
    pub info: H5L_info2_t,
    value: OnceCell<Option<LinkValue>>,
    target: OnceCell<Option<ResolvedTarget>>,
    /// Whether a caller has added the link to a `symlink_trav_t`.
    pub is_followed: Cell<bool>,
}

pub struct ResolvedTarget {
    pub identity: ObjectIdentity,
    pub object_type: H5O_type_t,
    /// Keeps an external file open, so that its file number stays the same.
    pub handle: Option<Handle>,
}

impl<'a> SymbolicLink<'a> {
    pub fn new(group: Location, connector: Connector, name: &'a CStr, info: H5L_info2_t) -> Self {
        Self {
            group,
            connector,
            name,
            info,
            value: OnceCell::new(),
            target: OnceCell::new(),
            is_followed: Cell::new(false),
        }
    }

    /// Returns the link at `name` relative to `group`, or `None` if there is no such link.
    pub fn from_path(group: Location, name: &'a CStr) -> Result<Option<Self>> {
        Ok(run_probe(|| group.get_link_info(name))?
            .map(|info| Self::new(group, Connector::from_location(group), name, info)))
    }

    /// Returns the link's type, file name and target path, or `None` if its value is unreadable.
    pub fn get_value(&self) -> Result<Option<LinkText<'_>>> {
        let value =
            get_or_try_init(&self.value, || run_probe(|| self.group.get_link_value(self.name, &self.info)))?;
        Ok(value.as_ref().map(|value| (self.info.type_, value.file_name(), value.path())))
    }

    fn get_destination(&self, file_numbers: &mut FileNumbers) -> Result<Destination> {
        let target = get_or_try_init(&self.target, || self.resolve(file_numbers))?;
        Ok(target.as_ref().map_or(Destination::Dangling, |target| {
            Destination::Object(file_numbers.get_canonical_identity(target.identity))
        }))
    }

    /// Returns an error if the link was treated as dangling, but its target exists and is unreadable.
    pub fn check_target(&self) -> Result<()> {
        if let Some(None) = self.target.get() {
            self.group.open_if_exists(self.name)?;
        }
        Ok(())
    }

    /// Resolves the link, and registers the target's file in `file_numbers`. Returns `None` if the link is
    /// dangling.
    pub fn resolve(&self, file_numbers: &mut FileNumbers) -> Result<Option<ResolvedTarget>> {
        let Self { connector, group, name, .. } = *self;
        let build_target = |info, handle| ResolvedTarget {
            identity: connector.get_identity(group, &info),
            object_type: info.type_,
            handle,
        };
        let query_target = || {
            run_probe(|| {
                group.get_info_by_name(name, sys::H5O_INFO_BASIC).map(|info| build_target(info, None))
            })
        };
        // Querying an object's info is cheaper than opening it, but an external link opens its file either
        // way.
        if self.info.type_ != sys::H5L_TYPE_EXTERNAL {
            match query_target()? {
                Some(target) if !file_numbers.is_registered(target.identity.file_number) => {}
                target => return Ok(target),
            }
        }
        let Some(handle) = run_probe(|| group.open_object(name))? else { return query_target() };
        let info = handle.get_info(sys::H5O_INFO_BASIC)?;
        file_numbers.register_file(*handle, info.fileno)?;
        Ok(Some(build_target(info, Some(handle))))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Destination {
    Object(ObjectIdentity),
    Dangling,
    /// The link was added outside a traversal, so only its value is known.
    Unknown,
}

/// The targets of the links in one `symlink_trav_t`. Link values are identified by their hashes.
#[derive(Default)]
pub struct FollowedLinkIndex {
    destinations: FollowedLinks<Destination>,
    value_hashes: AHashSet<LinkHash>,
    file_numbers: FileNumbers,
    /// The length of the list after the last insertion.
    row_count: usize,
}

impl FollowedLinkIndex {
    /// Records the link at `row_index` of the list. `is_value_new` is true if no earlier row has
    /// `link_value`. `link` is `None` outside a traversal, where only the value is known.
    pub fn add_link(
        &mut self,
        row_index: usize,
        link_value: LinkText,
        is_value_new: bool,
        link: Option<&SymbolicLink>,
    ) -> Result<()> {
        if row_index < self.row_count
            || (is_value_new && self.value_hashes.contains(&LinkHash::from(link_value)))
        {
            // The caller has emptied the list and is reusing it.
            *self = Self::default();
        }
        let value_hash = LinkHash::from(link_value);
        let file_numbers = &mut self.file_numbers;
        self.destinations.insert(
            value_hash,
            link.map_or(Ok(Destination::Unknown), |link| link.get_destination(file_numbers))?,
        )?;
        self.value_hashes.try_add(value_hash)?;
        self.row_count = row_index + 1;
        link.inspect(|link| link.is_followed.set(true));
        Ok(())
    }

    /// Records the actual target of `link`, if it was added by its value alone.
    pub fn resolve_unknown_target(&mut self, link: &SymbolicLink) -> Result<()> {
        let Some(value_hash) = link.get_value()?.map(LinkHash::from) else { return Ok(()) };
        if self.destinations.remove(value_hash, Destination::Unknown) {
            self.destinations.insert(value_hash, link.get_destination(&mut self.file_numbers)?)?;
        }
        Ok(())
    }

    /// Returns whether `link` was already followed to the same target. The list must contain `link_value`.
    pub fn contains(&mut self, link_value: LinkText, link: &SymbolicLink) -> Result<bool> {
        let value_hash = LinkHash::from(link_value);
        Ok(!self.value_hashes.contains(&value_hash)
            || self.destinations.contains(value_hash, Destination::Unknown)
            || self.destinations.contains(value_hash, link.get_destination(&mut self.file_numbers)?))
    }
}
