//! File-independent datatypes, for values in memory and for new objects.
//!
//! A datatype from a file can point into that file's shared message heap, and so can its `H5Tcopy`.
//! These datatypes are therefore decoded from the output of `H5Tencode`.

use super::Datatype;
use crate::hdf5::object::location::Location;
use crate::hdf5::run_probe;
use crate::hdf5::sys::hid_t;
use crate::model::datatype::conversion::is_lossless_conversion;
use crate::model::datatype::descriptor::TypeDescriptor;
use crate::model::fallible::get_or_try_init;
use crate::model::{Error, Result};
use ahash::AHashMap;
use std::cell::{OnceCell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;

pub struct MemoryType {
    encoded: Vec<u8>,
    /// Used only for reads and writes, never to create objects, because a conversion sorts its members.
    transfer_datatype: Datatype,
    creation_datatype: OnceCell<Datatype>,
    descriptor: TypeDescriptor,
    /// The outer `None` means that there is no native type. The inner `None` means that this type is native.
    native: OnceCell<Option<Option<Rc<Self>>>>,
}

impl MemoryType {
    fn new(encoded: Vec<u8>) -> Result<Rc<Self>> {
        // SAFETY: both callers pass the output of `Datatype::encode`.
        let transfer_datatype = unsafe { Datatype::decode(&encoded) }?;
        Ok(Rc::new(Self {
            descriptor: transfer_datatype.build_descriptor()?,
            transfer_datatype,
            creation_datatype: OnceCell::new(),
            native: OnceCell::new(),
            encoded,
        }))
    }

    pub fn from_datatype(datatype: Location) -> Result<Rc<Self>> {
        let mut encoded = Vec::new();
        Datatype::encode(datatype, &mut encoded)?;
        Self::new(encoded)
    }

    pub fn descriptor(&self) -> &TypeDescriptor {
        &self.descriptor
    }

    pub(crate) fn id(&self) -> hid_t {
        self.transfer_datatype.id()
    }

    /// Returns a new datatype that the caller owns and may commit.
    pub fn create_datatype(&self) -> Result<Datatype> {
        // SAFETY: `self.encoded` is the output of `Datatype::encode`.
        unsafe { Datatype::decode(&self.encoded) }
    }

    /// Returns the datatype with which to create a dataset or an attribute.
    pub fn get_creation_datatype(&self) -> Result<&Datatype> {
        get_or_try_init(&self.creation_datatype, || self.create_datatype())
    }

    /// Returns the type that `H5Tget_native_type` selects, or `None` if there is none.
    pub fn get_native_type(self: &Rc<Self>) -> Result<Option<Rc<Self>>> {
        let native = get_or_try_init(&self.native, || {
            let Some(native) = run_probe(|| self.create_datatype()?.get_native_type())? else {
                return Ok(None);
            };
            let native = Self::from_datatype(native.location())?;
            Ok::<_, Error>(Some((native != *self).then_some(native)))
        })?;
        Ok(native.as_ref().map(|native| native.as_ref().unwrap_or(self).clone()))
    }

    /// Returns the native type only if it represents every value of this type exactly.
    pub fn get_exact_native_type(self: &Rc<Self>) -> Result<Option<Rc<Self>>> {
        Ok(self
            .get_native_type()?
            .filter(|native| native == self || is_lossless_conversion(&self.descriptor, &native.descriptor)))
    }

    /// Returns an upper bound on the file space for this datatype and `value_count` values, stored in either
    /// this type or its native type.
    pub fn estimate_max_stored_bytes(self: &Rc<Self>, value_count: u64) -> u64 {
        let native_size =
            self.get_exact_native_type().ok().flatten().map_or(0, |native| native.descriptor.size());
        // The pointer to a variable-length string takes 16 bytes in the file.
        let value_size =
            self.descriptor.size().max(native_size) * if self.descriptor.is_plain() { 1 } else { 2 };
        value_count.saturating_mul(value_size as u64).saturating_add(self.encoded.len() as u64)
    }
}

impl PartialEq for MemoryType {
    fn eq(&self, other: &Self) -> bool {
        self.encoded == other.encoded
    }
}

/// Recently used memory types, keyed by encoding. Most files have few datatypes, each used by many objects.
#[derive(Default)]
pub struct MemoryTypeCache {
    entries: RefCell<AHashMap<Vec<u8>, Rc<MemoryType>>>,
    /// Whether each datatype is rebuilt, so that it has the earliest format version that can hold it.
    pub uses_earliest_version: bool,
}

impl MemoryTypeCache {
    /// Looks up `datatype` in a thread-local cache. For exported functions that are called once per object
    /// and have no context in which to keep a cache.
    pub fn get_from_thread_cache(datatype: Location) -> Result<Rc<MemoryType>> {
        thread_local! {
            /// The library generation and its cache. Never dropped, because `H5close` closes the handles, and
            /// libhdf5 then reuses their identifiers.
            static THREAD_CACHE: RefCell<(u64, ManuallyDrop<MemoryTypeCache>)> = RefCell::default();
        }
        let generation = crate::hdf5::get_library_generation()?;
        THREAD_CACHE.with_borrow_mut(|cache| {
            if cache.0 != generation {
                *cache = (generation, ManuallyDrop::default());
            }
            cache.1.get_or_insert(datatype)
        })
    }

    pub fn get_or_insert(&self, datatype: Location) -> Result<Rc<MemoryType>> {
        const MAX_ENTRY_COUNT: usize = 1024;
        let mut encoded = Vec::new();
        Datatype::encode(datatype, &mut encoded)?;
        let mut entries = self.entries.borrow_mut();
        if let Some(memory_type) = entries.get(&encoded) {
            return Ok(memory_type.clone());
        } else if entries.len() >= MAX_ENTRY_COUNT {
            entries.clear();
        }
        let mut memory_type = MemoryType::new(encoded.clone())?;
        if self.uses_earliest_version {
            memory_type = MemoryType::from_datatype(memory_type.create_datatype()?.rebuild()?.location())?;
        }
        entries.insert(encoded, memory_type.clone());
        Ok(memory_type)
    }
}
