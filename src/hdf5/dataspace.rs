//! Dataspaces.

use super::file::File;
use super::object::location::{Handle, Location};
use super::sys::{self, hid_t};
use crate::model::dataset::mapping::StoredSelection;
use crate::model::dataspace::selection::Hyperslab;
use crate::model::dataspace::tiles::{Tile, count_elements};
use crate::model::fallible::allocate_zeroed;
use crate::model::{Error, Result};
use std::ptr;

const MAX_RANK: usize = sys::H5S_MAX_RANK as usize;

pub struct Dataspace(pub(super) Handle);

/// The current and maximum dimensions of a dataspace. A scalar or null dataspace has rank 0.
#[derive(Clone, PartialEq)]
pub struct Extent {
    dims: Vec<u64>,
    max_dims: Vec<u64>,
    is_null: bool,
}

impl Extent {
    pub fn from_dims(dims: &[u64]) -> Self {
        Self { dims: dims.to_vec(), max_dims: dims.to_vec(), is_null: false }
    }

    pub fn dims(&self) -> &[u64] {
        &self.dims
    }

    /// An unlimited dimension is `u64::MAX`.
    pub fn max_dims(&self) -> &[u64] {
        &self.max_dims
    }

    pub fn element_count(&self) -> u64 {
        if self.is_null { 0 } else { count_elements(&self.dims) }
    }

    /// Creates a dataspace with this extent that is not associated with any file.
    pub fn create_dataspace(&self) -> Result<Dataspace> {
        // SAFETY: `dims` and `max_dims` both have `rank` elements.
        let id = unsafe {
            match self.dims.len() {
                0 => check!(H5Screate(if self.is_null { sys::H5S_NULL } else { sys::H5S_SCALAR })),
                rank => check!(H5Screate_simple(rank as _, self.dims.as_ptr(), self.max_dims.as_ptr())),
            }
        };
        id.map(Dataspace::new)
    }

    pub fn is_extendible(&self) -> bool {
        self.dims != self.max_dims
    }

    /// Restores the unlimited dimensions of `object`. If the file's lengths are narrower than 8 bytes,
    /// libhdf5 decodes the all-ones marker of an unlimited dimension as an ordinary number.
    pub fn normalize_unlimited_dims(mut self, object: Location) -> Result<Self> {
        for max_dim in
            self.max_dims.iter_mut().filter(|max_dim| [u16::MAX.into(), u32::MAX.into()].contains(*max_dim))
        {
            if max_dim.count_ones() as usize
                == 8 * File::from_object(object)?.get_address_and_length_sizes()?[1]
            {
                *max_dim = u64::MAX;
            }
        }
        Ok(self)
    }

    /// Sets the maximum dimensions to the current dimensions.
    pub fn into_fixed_size(self) -> Self {
        Self { max_dims: self.dims.clone(), ..self }
    }
}

/// The selection of a region reference.
#[derive(PartialEq)]
pub struct Region {
    pub selection_type: sys::H5S_sel_type,
    pub rank: usize,
    /// The coordinates of each point, or of both corners of each block. An unlimited selection has the type
    /// `H5S_SEL_N`, and stores the start, stride, count and block of each axis here.
    pub coordinates: Vec<u64>,
}

impl Dataspace {
    pub(super) fn new(id: hid_t) -> Self {
        Self(Handle::new(id))
    }

    pub fn id(&self) -> hid_t {
        self.0.id()
    }

    pub fn create_simple(dims: &[u64]) -> Result<Self> {
        // SAFETY: the rank argument is the length of `dims`.
        unsafe { check!(H5Screate_simple(dims.len() as _, dims.as_ptr(), ptr::null())) }.map(Self::new)
    }

    pub fn get_extent(&self) -> Result<Extent> {
        let mut dims = [0; MAX_RANK];
        let mut max_dims = [0; MAX_RANK];
        // SAFETY: both arrays have `MAX_RANK` elements.
        let rank = unsafe {
            check!(H5Sget_simple_extent_dims(self.id(), dims.as_mut_ptr(), max_dims.as_mut_ptr()))
        }?;
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        let is_null = rank == 0 && unsafe { check!(H5Sget_simple_extent_type(self.id())) }? == sys::H5S_NULL;
        Ok(Extent {
            dims: dims[..rank as usize].to_vec(),
            max_dims: max_dims[..rank as usize].to_vec(),
            is_null,
        })
    }

    /// Returns the hyperslab of each axis, or `None` unless the selection is a regular hyperslab.
    fn get_regular_hyperslabs(&self) -> Result<Option<Vec<Hyperslab>>> {
        let id = self.id();
        let mut parameters = [[0; MAX_RANK]; 4];
        let [start, stride, count, block] = parameters.each_mut().map(|parameter| parameter.as_mut_ptr());
        // SAFETY: all four arrays have `MAX_RANK` elements.
        unsafe {
            if check!(H5Sget_select_type(id))? != sys::H5S_SEL_HYPERSLABS
                || check!(H5Sis_regular_hyperslab(id))? == 0
            {
                return Ok(None);
            }
            check!(H5Sget_regular_hyperslab(id, start, stride, count, block))?;
        }
        let rank = self.get_extent()?.dims.len();
        Ok(Some(Vec::from_fn(rank, |axis| parameters.each_ref().map(|parameter| parameter[axis]))))
    }

    /// Returns the selection of a virtual dataset's mapping, or `None` if it is empty.
    pub fn get_stored_selection(&self) -> Result<Option<StoredSelection>> {
        if let Some(hyperslabs) = self.get_regular_hyperslabs()? {
            let is_empty = hyperslabs.iter().any(|hyperslab| hyperslab[2..].contains(&0));
            return Ok((!is_empty).then_some(StoredSelection::Regular(hyperslabs)));
        }
        let Region { selection_type, rank, coordinates } = self.get_region()?;
        match selection_type {
            sys::H5S_SEL_NONE => Ok(None),
            sys::H5S_SEL_ALL => Ok(Some(StoredSelection::All)),
            sys::H5S_SEL_HYPERSLABS if rank > 0 => {
                let blocks = coordinates.chunks(2 * rank).map(|corners| Tile {
                    start: corners[..rank].to_vec(),
                    shape: Vec::from_fn(rank, |axis| {
                        corners[rank + axis].saturating_sub(corners[axis]).saturating_add(1)
                    }),
                });
                Ok(Some(StoredSelection::Blocks(blocks.collect())))
            }
            _ => Err(Error::unreadable(format_args!(
                "a mapping has the unsupported selection type {selection_type}"
            ))),
        }
    }

    pub(super) fn select_all(&self) -> Result<hid_t> {
        // SAFETY: the call takes no pointers, and libhdf5 validates its argument.
        unsafe { check!(H5Sselect_all(self.id())) }.map(|_| self.id())
    }

    /// Selects the union of `hyperslabs`.
    pub(super) fn select_hyperslabs(&self, hyperslabs: &[Vec<Hyperslab>]) -> Result<()> {
        for (index, per_axis) in hyperslabs.iter().enumerate() {
            let operation = if index == 0 { sys::H5S_SELECT_SET } else { sys::H5S_SELECT_OR };
            let parameters: [[u64; MAX_RANK]; 4] = std::array::from_fn(|parameter_index| {
                std::array::from_fn(|axis| {
                    per_axis.get(axis).map_or(1, |hyperslab| hyperslab[parameter_index])
                })
            });
            let [start, stride, count, block] = parameters.each_ref().map(|parameter| parameter.as_ptr());
            // SAFETY: all four arrays have `MAX_RANK` elements.
            unsafe { check!(H5Sselect_hyperslab(self.id(), operation, start, stride, count, block)) }?;
        }
        Ok(())
    }

    pub fn get_region(&self) -> Result<Region> {
        let id = self.id();
        let rank = self.get_extent()?.dims.len();
        // An unlimited selection has no block list.
        if let Some(hyperslabs) = self.get_regular_hyperslabs()?
            && hyperslabs.as_flattened().contains(&u64::MAX)
        {
            return Ok(Region { selection_type: sys::H5S_SEL_N, rank, coordinates: hyperslabs.concat() });
        }
        // SAFETY: `coordinates` is sized for `count` points, or for both corners of `count` blocks.
        unsafe {
            let selection_type = check!(H5Sget_select_type(id))?;
            let mut coordinates = Vec::new();
            if selection_type == sys::H5S_SEL_POINTS {
                let count = check!(H5Sget_select_elem_npoints(id))? as usize;
                coordinates = allocate_zeroed(count.saturating_mul(rank))?;
                check!(H5Sget_select_elem_pointlist(id, 0, count as u64, coordinates.as_mut_ptr()))?;
            } else if selection_type == sys::H5S_SEL_HYPERSLABS {
                let count = check!(H5Sget_select_hyper_nblocks(id))? as usize;
                coordinates = allocate_zeroed(count.saturating_mul(2 * rank))?;
                check!(H5Sget_select_hyper_blocklist(id, 0, count as u64, coordinates.as_mut_ptr()))?;
            }
            Ok(Region { selection_type, rank, coordinates })
        }
    }
}
