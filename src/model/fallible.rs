//! Fallible allocation, which returns an error instead of terminating the host process.

use ahash::{AHashMap, AHashSet};
use std::cell::{Cell, OnceCell};
use std::hash::Hash;

/// An allocation failed, or a table would exceed 2³² − 1 entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

impl From<std::num::TryFromIntError> for OutOfMemory {
    fn from(_: std::num::TryFromIntError) -> Self {
        Self
    }
}

thread_local! {
    static IS_FALLIBLE: Cell<bool> = const { Cell::new(false) };
}

/// Calls `reserve`, such as a `try_reserve`, with allocation failures enabled. Outside this function, the
/// global allocator terminates the process when an allocation fails.
pub fn try_allocate<E>(reserve: impl FnOnce() -> Result<(), E>) -> Result<(), OutOfMemory> {
    IS_FALLIBLE.set(true);
    let result = reserve();
    IS_FALLIBLE.set(false);
    result.map_err(|_| OutOfMemory)
}

/// Returns whether the caller of the current allocation handles a failure.
pub fn is_allocation_fallible() -> bool {
    IS_FALLIBLE.get()
}

/// Vector operations that return an error if an allocation fails.
pub trait TryGrow<T> {
    fn try_push(&mut self, item: T) -> Result<(), OutOfMemory>;
    fn try_extend(&mut self, items: &[T]) -> Result<(), OutOfMemory>
    where
        T: Copy;
}

impl<T> TryGrow<T> for Vec<T> {
    fn try_push(&mut self, item: T) -> Result<(), OutOfMemory> {
        if self.len() == self.capacity() {
            try_allocate(|| self.try_reserve(1))?;
        }
        self.push(item);
        Ok(())
    }

    fn try_extend(&mut self, items: &[T]) -> Result<(), OutOfMemory>
    where
        T: Copy,
    {
        if self.capacity() - self.len() < items.len() {
            try_allocate(|| self.try_reserve(items.len()))?;
        }
        self.extend_from_slice(items);
        Ok(())
    }
}

/// Concatenates `parts`.
pub fn try_concat(parts: &[&[u8]]) -> Result<Vec<u8>, OutOfMemory> {
    let mut bytes = Vec::new();
    try_allocate(|| bytes.try_reserve_exact(parts.iter().map(|part| part.len()).sum()))?;
    parts.iter().for_each(|part| bytes.extend_from_slice(part));
    Ok(bytes)
}

/// Hash table insertion that returns an error if an allocation fails.
pub trait TryInsert<T> {
    /// Inserts `item` and returns whether the key is new.
    fn try_add(&mut self, item: T) -> Result<bool, OutOfMemory>;
}

impl<K: Hash + Eq> TryInsert<K> for AHashSet<K> {
    fn try_add(&mut self, key: K) -> Result<bool, OutOfMemory> {
        try_allocate(|| self.try_reserve(1))?;
        Ok(self.insert(key))
    }
}

impl<K: Hash + Eq, V> TryInsert<(K, V)> for AHashMap<K, V> {
    fn try_add(&mut self, (key, value): (K, V)) -> Result<bool, OutOfMemory> {
        try_allocate(|| self.try_reserve(1))?;
        Ok(self.insert(key, value).is_none())
    }
}

/// A substitute for the unstable `OnceCell::get_or_try_init`.
pub fn get_or_try_init<T, E>(cell: &OnceCell<T>, initialize: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
    cell.get().map_or_else(|| initialize().map(|value| cell.get_or_init(|| value)), Ok)
}

/// Allocates `length` zeroed elements, without writing to newly mapped pages.
pub fn allocate_zeroed<T: bytemuck::Zeroable>(length: usize) -> Result<Vec<T>, OutOfMemory> {
    let mut zeros = Vec::new();
    try_allocate(|| bytemuck::allocation::try_zeroed_vec(length).map(|allocated| zeros = allocated))?;
    Ok(zeros)
}
