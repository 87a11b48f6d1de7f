//! Describes a datatype by the offset and class of each field of a value in memory.

use super::numbers::NumberFormat;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferenceKind {
    /// `hobj_ref_t`: an object address.
    Object,
    /// `hdset_reg_ref_t`: the location of a selection in the file's global heap.
    Region,
    /// `H5R_ref_t`, of HDF5 1.12 and later.
    Revised,
}

/// `H5T_str_t`: the bytes that follow a string that is shorter than its datatype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// A NUL byte, followed by arbitrary bytes.
    NullTerminated,
    NullPadded,
    SpacePadded,
}

/// A member of a compound datatype.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub name: Vec<u8>,
    pub offset: usize,
    pub descriptor: TypeDescriptor,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enumeration {
    pub format: NumberFormat,
    /// `(value bytes, name)` pairs, sorted.
    pub members: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Enumeration {
    /// Returns the name of the value at the start of `bytes`.
    pub fn find_name(&self, bytes: &[u8]) -> Option<&[u8]> {
        let index =
            self.members.binary_search_by(|(value, _)| value[..].cmp(&bytes[..self.format.size()])).ok()?;
        Some(&self.members[index].1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Number(NumberFormat),
    /// A real and an imaginary part, each in this format.
    Complex(NumberFormat),
    Enumeration(Enumeration),
    Bitfield(NumberFormat),
    /// A fixed-length string.
    FixedString(Padding),
    /// Holds the tag of the opaque datatype.
    Opaque(Vec<u8>),
    /// A time, or a number that is too wide to decode. Holds the encoded datatype: values are comparable
    /// only if their encoded datatypes are equal.
    Uninterpreted(Vec<u8>),
    /// A variable-length string: a pointer to a C string.
    VariableString,
    /// A variable-length sequence (`hvl_t`): a length, and a pointer to the elements.
    Sequence(Box<TypeDescriptor>),
    Reference(ReferenceKind),
    /// The element type and the dimensions.
    Array(Box<TypeDescriptor>, Vec<u64>),
    Compound(Vec<Member>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeDescriptor {
    size: usize,
    class: TypeClass,
    is_plain: bool,
}

impl TypeDescriptor {
    /// Returns `None` if `size` is 0, or is inconsistent with the fields of `class`.
    pub fn new(size: usize, class: TypeClass) -> Option<Self> {
        let (is_size_valid, is_plain) = match &class {
            TypeClass::Number(format)
            | TypeClass::Bitfield(format)
            | TypeClass::Enumeration(Enumeration { format, .. }) => (format.size() == size, true),
            TypeClass::Complex(format) => (2 * format.size() == size, true),
            TypeClass::FixedString(_) | TypeClass::Opaque(_) | TypeClass::Uninterpreted(_) => (true, true),
            TypeClass::VariableString => (size >= size_of::<usize>(), false),
            TypeClass::Sequence(_) => (size >= 2 * size_of::<usize>(), false),
            TypeClass::Reference(kind) => (*kind != ReferenceKind::Revised || size >= 64, false),
            TypeClass::Array(element, dims) => (
                crate::model::dataspace::tiles::count_elements(dims).checked_mul(element.size as u64)
                    == Some(size as u64),
                element.is_plain,
            ),
            TypeClass::Compound(members) => (
                members.iter().all(|member| member.offset.saturating_add(member.descriptor.size) <= size),
                members.iter().all(|member| member.descriptor.is_plain),
            ),
        };
        (is_size_valid && size > 0).then_some(Self { size, class, is_plain })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn class(&self) -> &TypeClass {
        &self.class
    }

    /// Whether values are plain old data: without pointers or references, and so independent of the file.
    pub fn is_plain(&self) -> bool {
        self.is_plain
    }

    /// Whether the class of this datatype, or of any nested datatype, satisfies `predicate`.
    pub fn contains_class(&self, predicate: fn(&TypeClass) -> bool) -> bool {
        predicate(&self.class)
            || match &self.class {
                TypeClass::Sequence(element) | TypeClass::Array(element, _) => {
                    element.contains_class(predicate)
                }
                TypeClass::Compound(members) => {
                    members.iter().any(|member| member.descriptor.contains_class(predicate))
                }
                _ => false,
            }
    }

    /// Returns the minimum size in bytes of a read or write that amortizes libhdf5's comparison of the memory
    /// and file datatypes. That comparison sorts the members of each compound in quadratic time.
    pub fn compute_min_transfer_bytes(&self) -> u64 {
        match &self.class {
            TypeClass::Sequence(element) | TypeClass::Array(element, _) => {
                element.compute_min_transfer_bytes()
            }
            TypeClass::Compound(members) => {
                32 * (members.len() as u64).pow(2)
                    + members.iter().map(|member| member.descriptor.compute_min_transfer_bytes()).sum::<u64>()
            }
            _ => 0,
        }
    }

    pub fn has_references(&self) -> bool {
        !self.is_plain && self.contains_class(|class| matches!(class, TypeClass::Reference(_)))
    }

    /// Whether libhdf5 allocates memory for each value that it reads.
    pub fn owns_memory(&self) -> bool {
        !self.is_plain
            && self.contains_class(|class| {
                matches!(
                    class,
                    TypeClass::VariableString
                        | TypeClass::Sequence(_)
                        | TypeClass::Reference(ReferenceKind::Revised)
                )
            })
    }
}

/// Returns, for each member of `first`, the index of the member of `second` with the same name.
/// Returns `None` if `second` lacks one of the names.
pub fn match_members_by_name(first: &[Member], second: &[Member]) -> Option<Vec<usize>> {
    let index_by_name: ahash::AHashMap<_, _> =
        second.iter().enumerate().map(|(index, member)| (&member.name, index)).collect();
    first.iter().map(|member| index_by_name.get(&member.name).copied()).collect()
}

/// Values of one datatype that are contiguous in memory.
pub trait ValueSlice<'a>: Copy {
    fn descriptor(self) -> &'a TypeDescriptor;
    fn len(self) -> usize;
    /// Returns the bytes of all values, which must be plain.
    fn bytes(self) -> &'a [u8];
    /// Returns a slice of only the value at `index`.
    fn get_value(self, index: usize) -> Self;
    /// Returns the member at `index` of the first value, which must be a compound.
    fn get_member(self, index: usize) -> Self;
    /// Returns the elements of the first value, which must be an array or a sequence.
    fn get_elements(self) -> Self;
    /// Returns the contents of the first value, which must be a variable-length string.
    fn get_string(self) -> &'a [u8];

    /// Returns the size of the strings and sequences that the values point to.
    fn count_heap_bytes(self) -> usize {
        let values = (0..self.len()).map(|index| self.get_value(index));
        match self.descriptor().class() {
            _ if self.descriptor().is_plain() => 0,
            TypeClass::VariableString => values.map(|value| value.get_string().len()).sum(),
            TypeClass::Sequence(element) => values
                .map(Self::get_elements)
                .map(|slice| slice.len() * element.size() + slice.count_heap_bytes())
                .sum(),
            TypeClass::Array(..) => values.map(|value| value.get_elements().count_heap_bytes()).sum(),
            TypeClass::Compound(members) => values
                .flat_map(|value| {
                    (0..members.len()).map(move |index| value.get_member(index).count_heap_bytes())
                })
                .sum(),
            _ => 0,
        }
    }
}

/// A slice of plain values: their datatype and their bytes.
#[derive(Clone, Copy)]
pub struct PlainSlice<'a>(pub &'a TypeDescriptor, pub &'a [u8]);

impl<'a> ValueSlice<'a> for PlainSlice<'a> {
    fn descriptor(self) -> &'a TypeDescriptor {
        self.0
    }

    fn len(self) -> usize {
        self.1.len() / self.0.size
    }

    fn bytes(self) -> &'a [u8] {
        self.1
    }

    fn get_value(self, index: usize) -> Self {
        Self(self.0, &self.1[index * self.0.size..][..self.0.size])
    }

    fn get_member(self, index: usize) -> Self {
        let TypeClass::Compound(members) = &self.0.class else { panic!("expected a compound datatype") };
        Self(&members[index].descriptor, &self.1[members[index].offset..][..members[index].descriptor.size])
    }

    fn get_elements(self) -> Self {
        let TypeClass::Array(element, _) = &self.0.class else { panic!("expected an array datatype") };
        Self(element, &self.1[..self.0.size])
    }

    fn get_string(self) -> &'a [u8] {
        panic!("a PlainSlice cannot contain a variable-length string")
    }
}
