//! Datatypes.

pub mod distinct;
pub mod memory_type;
pub mod values;

use super::buffers::take_allocated_string;
use super::error::check_status;
use super::object::location::{Handle, Location};
use super::sys::{self, hid_t};
use crate::model::command_line::to_c_string;
use crate::model::datatype::descriptor::{
    Enumeration, Member, Padding, ReferenceKind, TypeClass, TypeDescriptor,
};
use crate::model::datatype::numbers::{ByteOrder, FloatFields, NumberFields, NumberFormat};
use crate::model::fallible::allocate_zeroed;
use crate::model::{Error, Result};

/// `H5T_COMPLEX`, which HDF5 1.14 does not define.
pub const COMPLEX_CLASS: sys::H5T_class_t = 11;

pub struct Datatype(pub(crate) Handle);

impl Datatype {
    pub(crate) fn new(id: hid_t) -> Self {
        Self(Handle::new(id))
    }

    pub fn id(&self) -> hid_t {
        self.0.id()
    }

    pub fn location(&self) -> Location {
        *self.0
    }

    /// Wraps the handle of an open committed datatype.
    pub fn from_committed(object: Handle) -> Self {
        Self(object)
    }

    pub fn from_dataset(dataset: Location) -> Result<Self> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        unsafe { check!(H5Dget_type(dataset.id())) }.map(Self::new)
    }

    /// Serialises `datatype` into `bytes` with `H5Tencode`. The encoding does not depend on any file.
    pub(crate) fn encode(datatype: Location, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.resize(bytes.len().max(256), 0);
        loop {
            let capacity = bytes.len();
            let mut required_size = capacity;
            // SAFETY: `bytes` is passed with its length. If that is too small, only `required_size` is set.
            unsafe { check!(H5Tencode(datatype.id(), bytes.as_mut_ptr().cast(), &mut required_size)) }?;
            if required_size <= capacity {
                return Ok(());
            }
            *bytes = allocate_zeroed(required_size)?;
        }
    }

    /// # Safety
    /// `bytes` must be the output of `Datatype::encode`.
    pub(crate) unsafe fn decode(bytes: &[u8]) -> Result<Self> {
        // SAFETY: `bytes` holds a complete encoded datatype.
        let decoded =
            Self::new(check_status(|| unsafe { sys::glue_decode_type(bytes.as_ptr().cast(), bytes.len()) })?);
        // Only `H5Tcopy` converts the references inside a variable-length sequence to their memory form.
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        unsafe { check!(H5Tcopy(decoded.id())) }.map(Self::new)
    }

    fn get_reference_datatype(kind: ReferenceKind) -> Location {
        // SAFETY: libhdf5 initialises these variables before it returns any datatype.
        Location(unsafe {
            match kind {
                ReferenceKind::Object => *import!(H5T_STD_REF_OBJ_g),
                ReferenceKind::Region => *import!(H5T_STD_REF_DSETREG_g),
                ReferenceKind::Revised => *import!(H5T_STD_REF_g),
            }
        })
    }

    pub fn get_native_type(&self) -> Result<Self> {
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        unsafe { check!(H5Tget_native_type(self.id(), sys::H5T_DIR_DEFAULT)) }.map(Self::new)
    }

    /// Returns the base type of an array, a variable-length sequence, an enumeration or a complex number.
    fn get_base_type(&self) -> Result<Self> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        unsafe { check!(H5Tget_super(self.id())) }.map(Self::new)
    }

    /// Calls `convert` with the index and name of each member of a compound or an enumeration.
    fn map_members<T>(&self, convert: impl Fn(u32, Vec<u8>) -> Result<T>) -> Result<Vec<T>> {
        // SAFETY: no pointers are passed, and `H5Tget_member_name` returns a string that the caller frees.
        unsafe {
            let count = check!(H5Tget_nmembers(self.id()))? as u32;
            (0..count)
                .map(|index| {
                    convert(index, take_allocated_string(|| call!(H5Tget_member_name(self.id(), index)))?)
                })
                .collect()
        }
    }

    /// Returns the datatypes of a compound's members, in index order.
    pub fn list_member_types(&self) -> Result<Vec<Self>> {
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        self.map_members(|index, _| unsafe { check!(H5Tget_member_type(self.id(), index)) }.map(Self::new))
    }

    /// Builds an equal datatype from its parts. It has the earliest format version, whatever this one has.
    fn rebuild(self) -> Result<Self> {
        let (id, size) = (self.id(), self.get_size()?);
        let get_base_type = || self.get_base_type()?.rebuild();
        // SAFETY: each name is NUL-terminated, `value` has the size of the enumeration, and `dims` has the maximum rank.
        unsafe {
            Ok(match self.get_class()? {
                sys::H5T_COMPOUND => {
                    let compound = Self::new(check!(H5Tcreate(sys::H5T_COMPOUND, size))?);
                    self.map_members(|index, name| {
                        let member = Self::new(check!(H5Tget_member_type(id, index))?).rebuild()?;
                        let offset = call!(H5Tget_member_offset(id, index));
                        check!(H5Tinsert(compound.id(), to_c_string(&*name).as_ptr(), offset, member.id()))
                    })?;
                    compound
                }
                sys::H5T_ENUM => {
                    let base = get_base_type()?;
                    let enumeration = Self::new(check!(H5Tenum_create(base.id()))?);
                    self.map_members(|index, name| {
                        let mut value = vec![0u8; size];
                        check!(H5Tget_member_value(id, index, value.as_mut_ptr().cast()))?;
                        check!(H5Tenum_insert(
                            enumeration.id(),
                            to_c_string(&*name).as_ptr(),
                            value.as_ptr().cast()
                        ))
                    })?;
                    enumeration
                }
                sys::H5T_ARRAY => {
                    let (base, mut dims) = (get_base_type()?, [0; sys::H5S_MAX_RANK as usize]);
                    let rank = check!(H5Tget_array_dims2(id, dims.as_mut_ptr()))?;
                    Self::new(check!(H5Tarray_create2(base.id(), rank as _, dims.as_ptr()))?)
                }
                sys::H5T_VLEN => {
                    let base = get_base_type()?;
                    Self::new(check!(H5Tvlen_create(base.id()))?)
                }
                _ => self,
            })
        }
    }

    pub fn is_variable_length_string(&self) -> Result<bool> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        Ok(unsafe { check!(H5Tis_variable_str(self.id())) }? > 0)
    }

    pub fn get_class(&self) -> Result<sys::H5T_class_t> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        unsafe { check!(H5Tget_class(self.id())) }
    }

    pub(crate) fn get_size(&self) -> Result<usize> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        Some(unsafe { call!(H5Tget_size(self.id())) })
            .filter(|&size| size > 0)
            .ok_or_else(|| Error::unreadable("corrupt datatype: H5Tget_size returned 0"))
    }

    pub fn is_committed(&self) -> Result<bool> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        Ok(unsafe { check!(H5Tcommitted(self.id())) }? > 0)
    }

    /// Returns the format of an integer, bitfield or floating-point type, or `None` if it is unsupported.
    fn get_number_format(&self) -> Result<Option<NumberFormat>> {
        let id = self.id();
        // SAFETY: the only pointer arguments refer to the elements of `float_fields`.
        unsafe {
            let order = match check!(H5Tget_order(id))? {
                sys::H5T_ORDER_BE => ByteOrder::Big,
                sys::H5T_ORDER_VAX => ByteOrder::Vax,
                _ => ByteOrder::Little,
            };
            let fields = match self.get_class()? {
                sys::H5T_FLOAT => {
                    let mut float_fields = [0; 5];
                    let [sign, exponent, exponent_bits, mantissa, mantissa_bits] = float_fields.each_mut();
                    check!(H5Tget_fields(id, sign, exponent, exponent_bits, mantissa, mantissa_bits))?;
                    let float_fields = float_fields.map(|field| field as u32);
                    NumberFields::Float(FloatFields {
                        sign_position: float_fields[0],
                        exponent: (float_fields[1], float_fields[2]),
                        mantissa: (float_fields[3], float_fields[4]),
                        // `H5Tget_ebias` and `H5Tget_precision` cannot fail for a type that has bit fields.
                        exponent_bias: call!(H5Tget_ebias(id)).try_into().unwrap_or(i32::MAX),
                        has_implicit_bit: check!(H5Tget_norm(id))? == sys::H5T_NORM_IMPLIED,
                    })
                }
                class => NumberFields::Integer {
                    bits: (check!(H5Tget_offset(id))? as u32, call!(H5Tget_precision(id)) as u32),
                    is_signed: class == sys::H5T_INTEGER && check!(H5Tget_sign(id))? != sys::H5T_SGN_NONE,
                },
            };
            Ok(NumberFormat::new(self.get_size()?, order, fields))
        }
    }

    fn build_enumeration_class(&self, format: NumberFormat) -> Result<TypeClass> {
        let mut members = self.map_members(|index, name| {
            let mut value = vec![0; format.size().max(self.get_size()?)];
            // SAFETY: `value` is at least as large as the datatype.
            unsafe { check!(H5Tget_member_value(self.id(), index, value.as_mut_ptr().cast())) }?;
            Ok((value, name))
        })?;
        members.sort();
        Ok(TypeClass::Enumeration(Enumeration { format, members }))
    }

    /// Returns `None` for `H5T_TIME` and for an unsupported number format.
    fn build_type_class(&self) -> Result<Option<TypeClass>> {
        let id = self.id();
        let build_element_descriptor = || self.get_base_type()?.build_descriptor().map(Box::new);
        // SAFETY: the only pointer argument is `dims`, which has `H5S_MAX_RANK` elements.
        // `H5Tget_tag` returns a string that the caller frees.
        unsafe {
            Ok(Some(match self.get_class()? {
                sys::H5T_INTEGER | sys::H5T_FLOAT => {
                    return Ok(self.get_number_format()?.map(TypeClass::Number));
                }
                sys::H5T_BITFIELD => return Ok(self.get_number_format()?.map(TypeClass::Bitfield)),
                COMPLEX_CLASS => {
                    return Ok(self.get_base_type()?.get_number_format()?.map(TypeClass::Complex));
                }
                sys::H5T_ENUM => match self.get_base_type()?.get_number_format()? {
                    Some(format) => self.build_enumeration_class(format)?,
                    None => return Ok(None),
                },
                sys::H5T_STRING if self.is_variable_length_string()? => TypeClass::VariableString,
                sys::H5T_STRING => TypeClass::FixedString(match check!(H5Tget_strpad(id))? {
                    sys::H5T_STR_NULLTERM => Padding::NullTerminated,
                    sys::H5T_STR_SPACEPAD => Padding::SpacePadded,
                    _ => Padding::NullPadded,
                }),
                sys::H5T_OPAQUE => TypeClass::Opaque(take_allocated_string(|| call!(H5Tget_tag(id)))?),
                sys::H5T_VLEN => TypeClass::Sequence(build_element_descriptor()?),
                sys::H5T_ARRAY => {
                    let mut dims = [0; sys::H5S_MAX_RANK as usize];
                    let rank = check!(H5Tget_array_dims2(id, dims.as_mut_ptr()))?;
                    TypeClass::Array(build_element_descriptor()?, dims[..rank as usize].to_vec())
                }
                sys::H5T_REFERENCE => {
                    let is_kind = |kind| self.0.is_type_equal_to(Self::get_reference_datatype(kind));
                    TypeClass::Reference(
                        match (is_kind(ReferenceKind::Object)?, is_kind(ReferenceKind::Region)?) {
                            (true, _) => ReferenceKind::Object,
                            (_, true) => ReferenceKind::Region,
                            _ => ReferenceKind::Revised,
                        },
                    )
                }
                sys::H5T_COMPOUND => TypeClass::Compound(self.map_members(|index, name| {
                    let descriptor = Self::new(check!(H5Tget_member_type(id, index))?).build_descriptor()?;
                    Ok(Member { name, offset: call!(H5Tget_member_offset(id, index)), descriptor })
                })?),
                sys::H5T_TIME => return Ok(None),
                class => {
                    return Err(Error::unreadable(format_args!("unknown datatype class {class}")));
                }
            }))
        }
    }

    pub(crate) fn build_descriptor(&self) -> Result<TypeDescriptor> {
        let encode_foreign_class = || {
            let mut bytes = Vec::new();
            Self::encode(*self.0, &mut bytes).map(|()| TypeClass::Uninterpreted(bytes))
        };
        TypeDescriptor::new(self.get_size()?, self.build_type_class()?.map_or_else(encode_foreign_class, Ok)?)
            .ok_or_else(|| {
                Error::unreadable("corrupt datatype: the size is inconsistent with the class or members")
            })
    }
}

impl Location {
    pub fn is_type_equal_to(self, other: Self) -> Result<bool> {
        // SAFETY: no pointers are passed, and libhdf5 validates the arguments.
        Ok(unsafe { check!(H5Tequal(self.id(), other.id())) }? > 0)
    }
}
