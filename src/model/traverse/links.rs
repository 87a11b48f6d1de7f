//! The links of every group on the walker's stack, in two shared buffers.

use crate::model::{OutOfMemory, TryGrow, try_allocate};
use std::ffi::CStr;

/// A group's links are stored after those of its parent, so leaving a group truncates the buffers.
pub struct LinkStack<L> {
    entries: Vec<LinkEntry<L>>,
    names: Vec<u8>,
}

struct LinkEntry<L> {
    name_offset: usize,
    link: L,
}

/// The saved buffer lengths of a [`LinkStack`].
#[derive(Clone, Copy)]
pub struct LinkStackMark {
    entry_count: usize,
    name_bytes: usize,
}

impl<L> Default for LinkStack<L> {
    fn default() -> Self {
        Self { entries: Vec::new(), names: Vec::new() }
    }
}

impl<L> LinkStack<L> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn estimate_memory_bytes(&self) -> usize {
        size_of_val(&self.entries[..]) + self.names.len()
    }

    pub fn count_name_bytes(&self) -> usize {
        self.names.len()
    }

    pub fn push(&mut self, name: &CStr, link: L) -> Result<(), OutOfMemory> {
        let name_offset = self.names.len();
        self.names.try_extend(name.to_bytes_with_nul())?;
        self.entries.try_push(LinkEntry { name_offset, link })
    }

    /// Reserves capacity for `link_count` links after `start`, assuming the average name length so far.
    ///
    /// Growth by doubling would fragment the C heap. A corrupt file may overstate `link_count`, so an
    /// allocation failure is ignored.
    pub fn reserve_links(&mut self, start: LinkStackMark, link_count: usize) {
        let listed_count = self.entries.len() - start.entry_count;
        let listed_name_bytes = self.names.len() - start.name_bytes;
        let remaining_count = link_count.saturating_sub(listed_count);
        let bytes_per_name = listed_name_bytes / listed_count.max(1) + 1;
        let _ = try_allocate(|| {
            self.entries
                .try_reserve(remaining_count)
                .and_then(|()| self.names.try_reserve(remaining_count.saturating_mul(bytes_per_name)))
        });
    }

    pub fn get_link(&self, index: usize) -> &L {
        &self.entries[index].link
    }

    pub fn get_name(&self, index: usize) -> &CStr {
        get_c_str_at(&self.names, self.entries[index].name_offset)
    }

    /// Sorts the links from `start_index` onward by the bytes of their names, as `strcmp` does.
    pub fn sort_by_name(&mut self, start_index: usize, is_descending: bool) {
        let names = &self.names;
        let entries = &mut self.entries[start_index..];
        // A terminating NUL sorts first, so the bytes after it affect only the order of equal names.
        entries.sort_unstable_by(|a, b| names[a.name_offset..].cmp(&names[b.name_offset..]));
        if is_descending {
            entries.reverse();
        }
    }

    pub fn get_mark(&self) -> LinkStackMark {
        LinkStackMark { entry_count: self.entries.len(), name_bytes: self.names.len() }
    }

    pub fn truncate(&mut self, mark: LinkStackMark) {
        self.entries.truncate(mark.entry_count);
        self.names.truncate(mark.name_bytes);
    }
}

/// Returns the C string at `offset` in `buffer`, which must consist of NUL-terminated strings.
pub fn get_c_str_at(buffer: &[u8], offset: usize) -> &CStr {
    CStr::from_bytes_until_nul(&buffer[offset..]).expect("every stored name ends in NUL")
}
