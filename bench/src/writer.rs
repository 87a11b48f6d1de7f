//! A minimal safe wrapper of libhdf5 for writing files.
//!
//! Each function panics if a libhdf5 call fails. libhdf5 has printed its error stack by then.

use clap::ValueEnum;
use hdf5_sys::h5::{H5open, hsize_t};
use hdf5_sys::h5i::{H5Idec_ref, hid_t};
use hdf5_sys::h5p::H5P_DEFAULT;
use hdf5_sys::{h5a, h5ac, h5d, h5f, h5g, h5l, h5p, h5r, h5s, h5t};
use serde::Serialize;
use std::ffi::{CString, c_char, c_void};
use std::path::Path;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Earliest,
    Latest,
}

/// An optional file format feature that is enabled when the file is created.
#[derive(Clone, Copy, PartialEq)]
pub enum FileFeature {
    None,
    CacheImage,
    SharedMessages,
}

/// The storage layout and filter of a dataset. The slices are chunk dimensions.
#[derive(Clone, Copy)]
pub enum StorageLayout<'a> {
    Contiguous,
    Chunked(&'a [u64]),
    Deflated(&'a [u64]),
}

/// An owned HDF5 identifier, closed on drop. The object names that its methods take are relative to it.
pub struct Handle(hid_t);

impl Drop for Handle {
    fn drop(&mut self) {
        let _guard = lock_libhdf5();
        // SAFETY: this handle owns one reference to the identifier.
        unsafe { H5Idec_ref(self.0) };
    }
}

/// Serializes calls, because libhdf5 may not be thread-safe and tests run on several threads.
fn lock_libhdf5() -> MutexGuard<'static, ()> {
    static LIBHDF5_MUTEX: Mutex<()> = Mutex::new(());
    LIBHDF5_MUTEX.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns `status`, or panics if it is negative.
fn check_status<T: PartialOrd + Default>(status: T) -> T {
    assert!(status >= T::default(), "cannot write the file: a libhdf5 call returned a negative status");
    status
}

fn to_c_string(bytes: impl AsRef<[u8]>) -> CString {
    CString::new(bytes.as_ref()).expect("names and string values contain no NUL byte")
}

/// Calls libhdf5 with the mutex held, and checks the return value.
macro_rules! h5_call {
    ($call:expr) => {{
        let _guard = lock_libhdf5();
        // SAFETY: each call in this file passes identifiers, C strings that outlive the call, and buffers
        // of the size that its other arguments specify.
        check_status(unsafe { $call })
    }};
}

impl Handle {
    pub fn create_file(path: &Path, format: Format) -> Self {
        Self::create_file_with_feature(path, format, FileFeature::None)
    }

    pub fn create_file_with_feature(path: &Path, format: Format, feature: FileFeature) -> Self {
        h5_call!(H5open());
        let fapl = Self(h5_call!(h5p::H5Pcreate(*h5p::H5P_CLS_FILE_ACCESS)));
        let low_bound = if format == Format::Latest {
            h5f::H5F_LIBVER_LATEST
        } else {
            h5f::H5F_libver_t::H5F_LIBVER_EARLIEST
        };
        h5_call!(h5p::H5Pset_libver_bounds(fapl.0, low_bound, h5f::H5F_LIBVER_LATEST));
        // A child process that another thread spawns would inherit the file lock.
        h5_call!(h5p::H5Pset_file_locking(fapl.0, false.into(), true.into()));
        let fcpl = Self(h5_call!(h5p::H5Pcreate(*h5p::H5P_CLS_FILE_CREATE)));
        if feature == FileFeature::CacheImage {
            let image_config = h5ac::H5AC_cache_image_config_t {
                version: 1,
                generate_image: true.into(),
                save_resize_status: false.into(),
                entry_ageout: -1,
            };
            h5_call!(h5p::H5Pset_mdc_image_config(fapl.0, &image_config));
        } else if feature == FileFeature::SharedMessages {
            h5_call!(h5p::H5Pset_shared_mesg_nindexes(fcpl.0, 1));
            h5_call!(h5p::H5Pset_shared_mesg_index(fcpl.0, 0, hdf5_sys::h5o::H5O_SHMESG_ALL_FLAG, 1));
        }
        let path = to_c_string(path.as_os_str().as_encoded_bytes());
        Self(h5_call!(h5f::H5Fcreate(path.as_ptr(), h5f::H5F_ACC_TRUNC, fcpl.0, fapl.0)))
    }

    pub fn create_group(&self, name: impl AsRef<[u8]>) -> Self {
        Self(h5_call!(h5g::H5Gcreate2(
            self.0,
            to_c_string(name).as_ptr(),
            H5P_DEFAULT,
            H5P_DEFAULT,
            H5P_DEFAULT
        )))
    }

    pub fn write_i32_dataset(&self, name: impl AsRef<[u8]>, values: &[i32]) {
        self.write_dataset_with_type(name, values, &Self::create_i32_type());
    }

    pub fn write_dataset_with_type(&self, name: impl AsRef<[u8]>, values: &[i32], datatype: &Self) {
        self.write_1d_dataset(name, datatype.0, H5P_DEFAULT, values.len(), values.as_ptr().cast());
    }

    pub fn write_single_chunk_dataset(&self, name: impl AsRef<[u8]>, values: &[i32]) {
        let dcpl = Self(h5_call!(h5p::H5Pcreate(*h5p::H5P_CLS_DATASET_CREATE)));
        h5_call!(h5p::H5Pset_chunk(dcpl.0, 1, &(values.len() as hsize_t)));
        self.write_1d_dataset(name, *h5t::H5T_NATIVE_INT32, dcpl.0, values.len(), values.as_ptr().cast());
    }

    fn create_dataspace(dims: &[u64]) -> Self {
        Self(h5_call!(h5s::H5Screate_simple(dims.len() as _, dims.as_ptr(), ptr::null())))
    }

    fn create_dataset(&self, name: &str, datatype: hid_t, dims: &[u64], layout: StorageLayout) -> Self {
        let dcpl = Self(h5_call!(h5p::H5Pcreate(*h5p::H5P_CLS_DATASET_CREATE)));
        let mut dataspace = Self::create_dataspace(dims);
        if let StorageLayout::Chunked(chunk_dims) | StorageLayout::Deflated(chunk_dims) = layout
            && chunk_dims[0] > dims[0]
        {
            // Chunk dimensions may exceed `dims` only if the maximum dimensions cover them.
            dataspace =
                Self(h5_call!(h5s::H5Screate_simple(dims.len() as _, dims.as_ptr(), chunk_dims.as_ptr())));
        }
        if let StorageLayout::Chunked(chunk_dims) | StorageLayout::Deflated(chunk_dims) = layout {
            h5_call!(h5p::H5Pset_chunk(dcpl.0, chunk_dims.len() as _, chunk_dims.as_ptr()));
        }
        if let StorageLayout::Deflated(_) = layout {
            h5_call!(h5p::H5Pset_deflate(dcpl.0, 1));
        }
        Self(h5_call!(h5d::H5Dcreate2(
            self.0,
            to_c_string(name).as_ptr(),
            datatype,
            dataspace.0,
            H5P_DEFAULT,
            dcpl.0,
            H5P_DEFAULT
        )))
    }

    /// Writes `values` to the hyperslab of this dataset that `start` and `count` select.
    fn write_hyperslab<T>(&self, datatype: hid_t, start: &[u64], count: &[u64], values: &[T]) {
        assert_eq!(
            size_of_val(values) as u64,
            count.iter().product::<u64>() * h5_call!(h5t::H5Tget_size(datatype)) as u64
        );
        let memory_space = Self::create_dataspace(count);
        let file_space = Self(h5_call!(h5d::H5Dget_space(self.0)));
        h5_call!(h5s::H5Sselect_hyperslab(
            file_space.0,
            h5s::H5S_SELECT_SET,
            start.as_ptr(),
            ptr::null(),
            count.as_ptr(),
            ptr::null()
        ));
        h5_call!(h5d::H5Dwrite(
            self.0,
            datatype,
            memory_space.0,
            file_space.0,
            H5P_DEFAULT,
            values.as_ptr().cast()
        ));
    }

    /// Creates a dataset of `dims`, and writes `values` to the hyperslab of `written_dims` at its origin.
    pub fn write_f32_dataset(
        &self,
        name: &str,
        dims: &[u64],
        layout: StorageLayout,
        written_dims: &[u64],
        values: &[f32],
    ) {
        let datatype = *h5t::H5T_NATIVE_FLOAT;
        let dataset = self.create_dataset(name, datatype, dims, layout);
        dataset.write_hyperslab(datatype, &vec![0; dims.len()], written_dims, values);
    }

    pub fn write_u16_dataset(&self, name: &str, dims: &[u64], layout: StorageLayout, values: &[u16]) {
        let datatype = *h5t::H5T_NATIVE_UINT16;
        let dataset = self.create_dataset(name, datatype, dims, layout);
        dataset.write_hyperslab(datatype, &vec![0; dims.len()], dims, values);
    }

    /// Creates a compound type of `size` bytes. Each of `members` is a name, an offset and a datatype.
    fn create_compound_type(size: usize, members: &[(&str, usize, hid_t)]) -> Self {
        let datatype = Self(h5_call!(h5t::H5Tcreate(h5t::H5T_class_t::H5T_COMPOUND, size)));
        members.iter().for_each(|&(name, offset, member_type)| {
            h5_call!(h5t::H5Tinsert(datatype.0, to_c_string(name).as_ptr(), offset, member_type));
        });
        datatype
    }

    /// Writes `values` as a one-dimensional dataset of a compound type with `member_count` floats.
    pub fn write_compound_dataset(
        &self,
        name: &str,
        member_count: usize,
        layout: StorageLayout,
        values: &[f32],
    ) {
        let member_names =
            Vec::from_fn(member_count, |index| format!("{}{}", ["t", "x", "y", "z"][index % 4], index / 4));
        let datatype = Self::create_compound_type(
            4 * member_count,
            &Vec::from_fn(member_count, |index| (&*member_names[index], 4 * index, *h5t::H5T_NATIVE_FLOAT)),
        );
        let dims = [(values.len() / member_count) as u64];
        self.create_dataset(name, datatype.0, &dims, layout).write_hyperslab(datatype.0, &[0], &dims, values);
    }

    fn create_string_type() -> Self {
        let datatype = Self(h5_call!(h5t::H5Tcopy(*h5t::H5T_C_S1)));
        h5_call!(h5t::H5Tset_size(datatype.0, h5t::H5T_VARIABLE));
        datatype
    }

    /// Writes a dataset of variable-length strings, with one write of `column_values` for each column.
    pub fn write_string_dataset(&self, name: &str, column_count: u64, column_values: &[String]) {
        let datatype = Self::create_string_type();
        let row_count = column_values.len() as u64;
        let c_strings = Vec::from_iter(column_values.iter().map(to_c_string));
        let pointers: Vec<*const c_char> = c_strings.iter().map(|string| string.as_ptr()).collect();
        let dataset =
            self.create_dataset(name, datatype.0, &[row_count, column_count], StorageLayout::Contiguous);
        (0..column_count)
            .for_each(|column| dataset.write_hyperslab(datatype.0, &[0, column], &[row_count, 1], &pointers));
    }

    pub fn open_object(&self, name: &str) -> Self {
        Self(h5_call!(hdf5_sys::h5o::H5Oopen(self.0, to_c_string(name).as_ptr(), H5P_DEFAULT)))
    }

    fn write_attribute<T>(&self, name: &str, datatype: &Self, values: &[T]) {
        assert_eq!(size_of::<T>(), h5_call!(h5t::H5Tget_size(datatype.0)));
        let dataspace = Self::create_dataspace(&[values.len() as u64]);
        let attribute = Self(h5_call!(h5a::H5Acreate2(
            self.0,
            to_c_string(name).as_ptr(),
            datatype.0,
            dataspace.0,
            H5P_DEFAULT,
            H5P_DEFAULT
        )));
        h5_call!(h5a::H5Awrite(attribute.0, datatype.0, values.as_ptr().cast()));
    }

    pub fn write_i32_attribute(&self, name: &str, value: i32) {
        self.write_attribute(name, &Self::create_i32_type(), &[value]);
    }

    pub fn write_string_attribute(&self, name: &str, value: &str) {
        self.write_attribute(name, &Self::create_string_type(), &[to_c_string(value).as_ptr()]);
    }

    /// Writes the two attributes by which a dataset and its dimension scale refer to each other.
    pub fn attach_scale(&self, dataset_name: &str, scale_name: &str) {
        let reference_type = *h5t::H5T_STD_REF_OBJ;
        let mut scale_reference = self.get_object_address(scale_name);
        let scale_list = h5t::hvl_t { len: 1, p: (&raw mut scale_reference).cast() };
        self.open_object(dataset_name).write_attribute(
            "DIMENSION_LIST",
            &Self(h5_call!(h5t::H5Tvlen_create(reference_type))),
            &[scale_list],
        );
        let entry_type = Self::create_compound_type(
            16,
            &[("dataset", 0, reference_type), ("dimension", 8, *h5t::H5T_NATIVE_UINT32)],
        );
        self.open_object(scale_name).write_attribute(
            "REFERENCE_LIST",
            &entry_type,
            &[[self.get_object_address(dataset_name), 0]],
        );
    }

    /// Writes a dataset of `H5T_STD_REF_OBJ` references, the kind that MATLAB and netCDF-4 write.
    pub fn write_reference_dataset(&self, name: &str, target_paths: impl Iterator<Item = String>) {
        let references: Vec<u64> = target_paths.map(|path| self.get_object_address(&path)).collect();
        self.write_1d_dataset(
            name,
            *h5t::H5T_STD_REF_OBJ,
            H5P_DEFAULT,
            references.len(),
            references.as_ptr().cast(),
        );
    }

    /// Returns the object header address of `name`, which is also the value of its object reference.
    pub fn get_object_address(&self, name: &str) -> u64 {
        let mut address = 0u64;
        h5_call!(h5r::H5Rcreate(
            (&raw mut address).cast(),
            self.0,
            to_c_string(name).as_ptr(),
            h5r::H5R_type_t::H5R_OBJECT1,
            -1
        ));
        address
    }

    fn write_1d_dataset(
        &self,
        name: impl AsRef<[u8]>,
        datatype: hid_t,
        dcpl: hid_t,
        element_count: usize,
        values: *const c_void,
    ) {
        let name = to_c_string(name);
        let dataspace = Self(h5_call!(h5s::H5Screate_simple(1, &(element_count as hsize_t), ptr::null())));
        let dataset = Self(h5_call!(h5d::H5Dcreate2(
            self.0,
            name.as_ptr(),
            datatype,
            dataspace.0,
            H5P_DEFAULT,
            dcpl,
            H5P_DEFAULT
        )));
        h5_call!(h5d::H5Dwrite(dataset.0, datatype, h5s::H5S_ALL, h5s::H5S_ALL, H5P_DEFAULT, values));
    }

    fn create_i32_type() -> Self {
        Self(h5_call!(h5t::H5Tcopy(*h5t::H5T_NATIVE_INT32)))
    }

    /// Commits a 32-bit integer type, anonymously if `name` is `None`.
    pub fn commit_i32_type(&self, name: Option<&str>) -> Self {
        let datatype = Self::create_i32_type();
        match name {
            Some(name) => h5_call!(h5t::H5Tcommit2(
                self.0,
                to_c_string(name).as_ptr(),
                datatype.0,
                H5P_DEFAULT,
                H5P_DEFAULT,
                H5P_DEFAULT
            )),
            None => h5_call!(h5t::H5Tcommit_anon(self.0, datatype.0, H5P_DEFAULT, H5P_DEFAULT)),
        };
        datatype
    }

    pub fn create_hard_link(&self, name: impl AsRef<[u8]>, target_path: impl AsRef<[u8]>) {
        h5_call!(h5l::H5Lcreate_hard(
            self.0,
            to_c_string(target_path).as_ptr(),
            self.0,
            to_c_string(name).as_ptr(),
            H5P_DEFAULT,
            H5P_DEFAULT
        ));
    }

    pub fn create_soft_link(&self, name: &str, target_path: &str) {
        h5_call!(h5l::H5Lcreate_soft(
            to_c_string(target_path).as_ptr(),
            self.0,
            to_c_string(name).as_ptr(),
            H5P_DEFAULT,
            H5P_DEFAULT
        ));
    }

    pub fn create_external_link(&self, name: &str, target_file: &str, target_path: &str) {
        let target_file = to_c_string(target_file);
        let target_path = to_c_string(target_path);
        h5_call!(h5l::H5Lcreate_external(
            target_file.as_ptr(),
            target_path.as_ptr(),
            self.0,
            to_c_string(name).as_ptr(),
            H5P_DEFAULT,
            H5P_DEFAULT
        ));
    }

    /// Reopens this group by address, so that libhdf5 does not store its path, which grows with depth.
    pub fn reopen_without_path(self) -> Self {
        let address = self.get_object_address(".");
        Self(h5_call!(h5r::H5Rdereference2(
            self.0,
            H5P_DEFAULT,
            h5r::H5R_type_t::H5R_OBJECT1,
            (&raw const address).cast()
        )))
    }
}
