//! A compact set of objects from one file, which uses four to eight bytes per object.

use super::objects::{FileNumber, ObjectIdentity};
use crate::model::{OutOfMemory, TryGrow, try_allocate};
use ahash::AHashMap;

/// A native token is an address, and object headers are clustered. The tokens in each 256 KiB range
/// therefore share a bucket, which stores their low bits in sorted order.
const LOW_BITS: u32 = 18;

#[derive(Default)]
pub struct ObjectSet {
    /// The file number of the first inserted object.
    file_number: Option<FileNumber>,
    buckets: AHashMap<u128, Vec<u32>>,
    object_count: usize,
}

/// Returns the high bits and the low bits of the token of `object`.
fn split_token(object: ObjectIdentity) -> (u128, u32) {
    let token = u128::from_le_bytes(object.token);
    (token >> LOW_BITS, token as u32 & ((1 << LOW_BITS) - 1))
}

impl ObjectSet {
    pub fn contains(&self, object: ObjectIdentity) -> bool {
        let (high_bits, low_bits) = split_token(object);
        self.file_number == Some(object.file_number)
            && self.buckets.get(&high_bits).is_some_and(|bucket| bucket.binary_search(&low_bits).is_ok())
    }

    /// Inserts `object`. Returns false if it belongs to another file, which the set cannot store.
    pub fn insert(&mut self, object: ObjectIdentity) -> Result<bool, OutOfMemory> {
        if *self.file_number.get_or_insert(object.file_number) != object.file_number {
            return Ok(false);
        }
        let (high_bits, low_bits) = split_token(object);
        try_allocate(|| self.buckets.try_reserve(1))?;
        let bucket = self.buckets.entry(high_bits).or_default();
        if let Err(index) = bucket.binary_search(&low_bits) {
            bucket.try_push(low_bits)?;
            bucket[index..].rotate_right(1);
            self.object_count += 1;
        }
        Ok(true)
    }

    pub fn estimate_memory_bytes(&self) -> usize {
        self.buckets.capacity() * size_of::<(u128, Vec<u32>)>() + self.object_count * 2 * size_of::<u32>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;
    use std::collections::HashSet;

    proptest! {
        #![proptest_config(create_seeded_config(512))]
        #[test]
        fn matches_reference_hash_set(token_parts in prop::collection::vec((0u128..6, 0..127u32, 0u128..4), 0..60)) {
            let mut objects = ObjectSet::default();
            let mut expected = HashSet::new();
            for (high_bits, shift, low_bits) in token_parts {
                let object = ObjectIdentity { file_number: 1, token: (high_bits << shift | low_bits).to_le_bytes() };
                prop_assert_eq!(objects.contains(object), !expected.insert(object));
                prop_assert_eq!(objects.insert(object), Ok(true));
                let other_file_object = ObjectIdentity { file_number: 2, ..object };
                prop_assert_eq!((objects.insert(other_file_object), objects.contains(other_file_object)), (Ok(false), false));
            }
        }
    }
}
