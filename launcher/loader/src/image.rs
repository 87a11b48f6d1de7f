//! Reads and patches the ELF images (the executable and its shared libraries) that are loaded in memory.

use elf::abi::{DT_JMPREL, DT_NEEDED, DT_NULL, DT_PLTRELSZ, DT_RELA, DT_RELASZ, DT_STRTAB, DT_SYMTAB};
use elf::{dynamic::Elf64_Dyn, relocation::Elf64_Rela, symbol::Elf64_Sym};
use libc::{Elf64_Phdr, PF_R, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD};
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::{io, slice};

/// A loaded ELF image. The references are `'static` because no image is unloaded before `main`.
pub struct Image {
    pub path: &'static CStr,
    base_address: usize,
    segments: &'static [Elf64_Phdr],
}

/// A relocation: the dynamic linker writes the address of the symbol `name` to `target`.
#[derive(Clone, Copy)]
pub struct Import {
    pub name: &'static CStr,
    target: *mut *mut c_void,
}

impl Image {
    /// Returns all loaded images, starting with the executable.
    pub fn list_loaded() -> Vec<Self> {
        unsafe extern "C" fn push_image(
            info: *mut libc::dl_phdr_info,
            _: usize,
            images: *mut c_void,
        ) -> c_int {
            // SAFETY: `info` describes a loaded image, and `images` is the vector below.
            unsafe {
                let info = &*info;
                (*images.cast::<Vec<Image>>()).push(Image {
                    path: CStr::from_ptr(info.dlpi_name),
                    base_address: info.dlpi_addr as usize,
                    segments: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                });
            }
            0
        }
        let mut images = Vec::new();
        // SAFETY: `push_image` expects a pointer to a `Vec<Image>`.
        unsafe { libc::dl_iterate_phdr(Some(push_image), (&raw mut images).cast()) };
        images
    }

    /// Returns the address range of each readable segment of `segment_type`.
    fn list_segment_ranges(&self, segment_type: u32) -> impl Iterator<Item = Range<usize>> {
        let readable_segments = self
            .segments
            .iter()
            .filter(move |segment| segment.p_type == segment_type && segment.p_flags & PF_R != 0);
        readable_segments.map(|segment| {
            let start = self.base_address.wrapping_add(segment.p_vaddr as usize);
            start..start + segment.p_memsz as usize
        })
    }

    pub fn contains_address(&self, address: usize) -> bool {
        self.list_segment_ranges(PT_LOAD).any(|range| range.contains(&address))
    }

    pub fn contains_bytes(&self, needle: &[u8]) -> bool {
        self.list_segment_ranges(PT_LOAD).any(|range| {
            // SAFETY: the range is mapped and readable.
            !unsafe { libc::memmem(range.start as _, range.len(), needle.as_ptr().cast(), needle.len()) }
                .is_null()
        })
    }

    /// Returns the value of each entry of the dynamic section that has `tag`.
    fn list_dynamic_values(&self, tag: i64) -> impl Iterator<Item = usize> {
        // SAFETY: a `PT_DYNAMIC` segment is an array of `Elf64_Dyn`.
        let entries =
            self.list_segment_ranges(PT_DYNAMIC).flat_map(|range| unsafe { cast_slice::<Elf64_Dyn>(range) });
        let entries = entries.take_while(|entry| entry.d_tag != DT_NULL);
        entries.filter(move |entry| entry.d_tag == tag).map(|entry| entry.d_un as usize)
    }

    /// Returns the absolute address in the dynamic entry `tag`. The dynamic linker has already added the
    /// base address, unless the dynamic segment is read-only.
    fn get_dynamic_address(&self, tag: i64) -> Option<usize> {
        self.list_dynamic_values(tag).next().map(|value| {
            if self.contains_address(value) { value } else { self.base_address.wrapping_add(value) }
        })
    }

    pub fn list_needed_libraries(&self) -> impl Iterator<Item = &'static CStr> {
        let string_table = self.get_dynamic_address(DT_STRTAB).unwrap_or_default();
        // SAFETY: each `DT_NEEDED` value is the offset of a C string in the string table.
        self.list_dynamic_values(DT_NEEDED)
            .map(move |offset| unsafe { CStr::from_ptr((string_table + offset) as _) })
    }

    pub fn list_imports(&self) -> impl Iterator<Item = Import> {
        let [string_table, symbol_table] =
            [DT_STRTAB, DT_SYMTAB].map(|tag| self.get_dynamic_address(tag).unwrap_or_default());
        let relocation_tables = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)].into_iter().filter_map(
            |(table_tag, size_tag)| {
                let start = self.get_dynamic_address(table_tag)?;
                // SAFETY: on 64-bit Linux, both tables are arrays of `Elf64_Rela`.
                Some(unsafe {
                    cast_slice::<Elf64_Rela>(start..start + self.list_dynamic_values(size_tag).next()?)
                })
            },
        );
        relocation_tables.flatten().filter(|entry| entry.r_info >> 32 != 0).map(move |entry| {
            // SAFETY: `r_info` contains an index into the symbol table, and `st_name` is an offset into the
            // string table.
            let name = unsafe {
                let symbol = &*(symbol_table as *const Elf64_Sym).add((entry.r_info >> 32) as usize);
                CStr::from_ptr((string_table + symbol.st_name as usize) as _)
            };
            Import { name, target: self.base_address.wrapping_add(entry.r_offset as usize) as _ }
        })
    }

    /// Redirects each import in `bindings` to the function that it is paired with.
    ///
    /// # Safety
    /// Each import belongs to this image, and has the signature of its new function. No other thread is running.
    pub unsafe fn rebind_imports(
        &self,
        bindings: impl Iterator<Item = (Import, *mut c_void)>,
    ) -> io::Result<()> {
        // SAFETY: the range is the RELRO segment, which the dynamic linker made read-only after relocation.
        let set_protection = |protection| unsafe {
            let page_size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            self.list_segment_ranges(PT_GNU_RELRO).try_for_each(|range| {
                let [start, end] = [range.start, range.end].map(|address| address - address % page_size);
                if libc::mprotect(start as _, end - start, protection) == 0 {
                    Ok(())
                } else {
                    Err(io::Error::last_os_error())
                }
            })
        };
        set_protection(libc::PROT_READ | libc::PROT_WRITE)?;
        // SAFETY: each target is a relocation of this image and is now writable, and no other thread reads it.
        bindings.for_each(|(import, function)| unsafe { import.target.write(function) });
        set_protection(libc::PROT_READ)
    }
}

/// # Safety
/// `range` contains valid values of `T`, and stays mapped.
unsafe fn cast_slice<T>(range: Range<usize>) -> &'static [T] {
    // SAFETY: the caller guarantees that `range` contains values of `T` and stays mapped.
    unsafe { slice::from_raw_parts(range.start as _, range.len() / size_of::<T>()) }
}
