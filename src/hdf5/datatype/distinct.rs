//! Sets of datatypes that `H5Tequal` tells apart.

use super::Datatype;
use crate::model::Result;
use ahash::AHashMap;
use serde::{Deserialize, Serialize};

/// The output of `H5Tencode`, which is valid in another process.
#[derive(Clone, Deserialize, Serialize, PartialEq, Eq, Hash)]
pub struct EncodedDatatype(Vec<u8>);

impl EncodedDatatype {
    pub fn new(datatype: &Datatype) -> Result<Self> {
        let mut length = 0;
        // SAFETY: with a null buffer, `H5Tencode` only sets `length`.
        unsafe { check!(H5Tencode(datatype.id(), std::ptr::null_mut(), &mut length)) }?;
        let mut bytes = Vec::new();
        Datatype::encode(datatype.location(), &mut bytes)?;
        bytes.truncate(length);
        Ok(Self(bytes))
    }

    pub fn count_bytes(&self) -> usize {
        self.0.len()
    }

    pub fn decode(&self) -> Result<Datatype> {
        // SAFETY: `new` has encoded the bytes, in this process or in one that it has forked.
        unsafe { Datatype::decode(&self.0) }
    }
}

/// Maps each distinct datatype to a value.
pub struct DatatypeMap<T>(AHashMap<usize, Vec<(Datatype, T)>>);

impl<T> DatatypeMap<T> {
    pub fn new() -> Self {
        Self(AHashMap::new())
    }

    /// Returns the value of `datatype`. If it has none, calls `create_value` with the datatype and its size.
    pub fn get_or_try_insert(
        &mut self,
        datatype: Datatype,
        create_value: impl FnOnce(&Datatype, usize) -> Result<T>,
    ) -> Result<&T> {
        let size = datatype.get_size()?;
        let entries = self.0.entry(size).or_default();
        let mut comparisons = entries
            .iter()
            .map(|(known, _)| known.location().is_type_equal_to(datatype.location()))
            .enumerate();
        if let Some((index, is_equal)) = comparisons.find(|(_, is_equal)| *is_equal != Ok(false)) {
            return is_equal.map(|_| &entries[index].1);
        }
        let value = create_value(&datatype, size)?;
        Ok(&entries.push_mut((datatype, value)).1)
    }
}
