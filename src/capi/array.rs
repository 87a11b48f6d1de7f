//! Hash indexes for the arrays in C structs.
//!
//! Callers own the structs, and the ABI has no spare field, so the indexes are stored in a registry
//! keyed by the struct's address. That address is never dereferenced, because the caller may have freed
//! the struct.

use super::memory::{ArrayFields, free};
use crate::hdf5::object::tokens::Connector;
use crate::model::OutOfMemory;
use crate::model::traverse::followed_links::LinkText;
use crate::model::traverse::objects::Token;
use crate::model::traverse::row_index::{RowIndex, Rows};
use crate::tools::state::lock_ignoring_poison;
use crate::tools::traverse::links::FollowedLinkIndex;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, PartialEq)]
pub enum IndexKind {
    Name,
    Token,
}

#[derive(PartialEq, Eq, Hash)]
pub enum RowKey<'a> {
    Path(&'a [u8]),
    Link(LinkText<'a>),
    Token(Token),
}

/// The indexes of one struct. Each index is built on its first query.
#[derive(Default)]
pub struct ArrayIndexes {
    row_indexes: [RowIndex; 2],
    connector: Option<Connector>,
    pub followed_links: Option<Box<FollowedLinkIndex>>,
}

/// Maps the address of a struct to its indexes.
///
/// Each entry has its own lock. An operation on an entry may call libhdf5, which has a global lock, so
/// the map's lock is held only for a lookup.
pub struct ArrayIndexRegistry(Mutex<BTreeMap<usize, Arc<Mutex<ArrayIndexes>>>>);

impl ArrayIndexRegistry {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// Runs `operation` on the indexes of the struct at `address`, and creates them if necessary.
    pub fn with_indexes<R>(&self, address: usize, operation: impl FnOnce(&mut ArrayIndexes) -> R) -> R {
        let indexes = lock_ignoring_poison(&self.0).entry(address).or_default().clone();
        operation(&mut lock_ignoring_poison(&indexes))
    }

    /// Runs `operation` on the indexes of the struct at `address`. Returns `None` if it has none.
    pub fn with_existing_indexes<R>(
        &self,
        address: usize,
        operation: impl FnOnce(&mut ArrayIndexes) -> R,
    ) -> Option<R> {
        let indexes = lock_ignoring_poison(&self.0).get(&address)?.clone();
        Some(operation(&mut lock_ignoring_poison(&indexes)))
    }

    pub fn remove_indexes(&self, address: usize) {
        lock_ignoring_poison(&self.0).remove(&address);
    }

    pub fn clear(&self) {
        lock_ignoring_poison(&self.0).clear();
    }
}

/// A C struct that contains a growable array.
pub trait CArray: Sized {
    type Row;

    fn rows(&self) -> &[Self::Row];

    fn array_fields(&mut self) -> ArrayFields<'_, Self::Row>;

    /// Returns the key of `row` at `key_index`, counted from 0, or `None` if the row has no more keys.
    fn get_key<'a>(
        &self,
        row: &'a Self::Row,
        index_kind: IndexKind,
        key_index: usize,
        connector: Connector,
    ) -> Option<RowKey<'a>>;

    /// Frees the memory that `row` owns.
    ///
    /// # Safety
    /// `row` must not be used afterwards.
    unsafe fn free_row(row: &Self::Row);

    /// Returns the VOL connector that produced the rows' tokens. Under a non-native connector, equal
    /// tokens may have different bytes.
    fn get_connector(&self) -> Connector {
        Connector::Native
    }

    /// Returns the registry key. It is unique to this array: the `symlink_trav_t` inside a
    /// `trav_info_t` is not its first field.
    fn address(&self) -> usize {
        (&raw const *self).addr()
    }

    /// Runs `query` on the index of `index_kind` and a view of the rows.
    fn query_index<'a, R>(
        &'a self,
        indexes: &mut ArrayIndexes,
        index_kind: IndexKind,
        query: impl FnOnce(&mut RowIndex, &ArrayView<'a, Self>) -> R,
    ) -> R {
        let connector = *indexes.connector.get_or_insert_with(|| self.get_connector());
        query(
            &mut indexes.row_indexes[index_kind as usize],
            &ArrayView { array: self, index_kind, connector },
        )
    }

    /// Returns the index of the first row that has the key that `build_key` returns.
    fn find_row<'a>(
        &'a self,
        registry: &ArrayIndexRegistry,
        index_kind: IndexKind,
        build_key: impl FnOnce(Connector) -> RowKey<'a>,
    ) -> Result<Option<usize>, OutOfMemory> {
        registry.with_indexes(self.address(), |indexes| {
            self.query_index(indexes, index_kind, |index, view| {
                index.find_first_row(view, &build_key(view.connector))
            })
        })
    }

    /// Appends a row. `create_row` is called only after the array has grown, so a failed allocation
    /// changes and leaks nothing.
    fn push_row(
        &mut self,
        registry: &ArrayIndexRegistry,
        create_row: impl FnOnce() -> Self::Row,
    ) -> Result<(), OutOfMemory> {
        self.array_fields().push(create_row)?;
        self.index_new_keys(registry, &[IndexKind::Name, IndexKind::Token], self.rows().len() - 1, 0)
    }

    /// Adds the keys of the row at `row_index`, from `first_key_index` on, to the existing indexes of
    /// `index_kinds`.
    fn index_new_keys(
        &self,
        registry: &ArrayIndexRegistry,
        index_kinds: &[IndexKind],
        row_index: usize,
        first_key_index: usize,
    ) -> Result<(), OutOfMemory> {
        let add_keys = |indexes: &mut ArrayIndexes| {
            index_kinds.iter().try_for_each(|&index_kind| {
                self.query_index(indexes, index_kind, |index, view| {
                    index.record_added_keys(view, row_index, first_key_index)
                })
            })
        };
        registry.with_existing_indexes(self.address(), add_keys).unwrap_or(Ok(()))
    }

    /// Frees the rows, and leaves the array empty.
    fn clear(&mut self, registry: &ArrayIndexRegistry) {
        registry.remove_indexes(self.address());
        // SAFETY: the array owns its rows and their `malloc` block, and is empty afterwards, so nothing
        // is used after it is freed.
        unsafe {
            self.rows().iter().for_each(|row| Self::free_row(row));
            free(self.array_fields().take_allocation());
        }
    }
}

/// A view of an array that exposes the keys of one [`IndexKind`].
pub struct ArrayView<'a, A> {
    array: &'a A,
    index_kind: IndexKind,
    connector: Connector,
}

impl<'a, A: CArray> Rows for ArrayView<'a, A> {
    type Key = RowKey<'a>;

    fn len(&self) -> usize {
        self.array.rows().len()
    }

    fn get_key(&self, row_index: usize, key_index: usize) -> Option<RowKey<'a>> {
        self.array.get_key(&self.array.rows()[row_index], self.index_kind, key_index, self.connector)
    }
}
