//! The library that `h5trav-run` preloads into every process of a command.
//!
//! It exports none of our functions, so it does not affect programs other than the HDF5 tools. In a tool,
//! it loads the libh5trav for that tool's ABI before `main`, and rebinds the tool's imports to it.

mod image;
#[path = "../../../src/upstream/releases.rs"]
mod releases;

use image::Image;
use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::{env, fs};

const EXPORTS: &str = include_str!("../../../cmake/exports.txt");
const TOOL_NAMES: [&str; 7] =
    ["h5dump", "h5ls", "h5diff", "ph5diff", "h5repack", "h5stat", "h5format_convert"];
const INSTALL_HINT: &str = "Run `make install-tools` to build tools that include h5trav-rs.";

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = initialize_loader;

extern "C" fn initialize_loader() {
    if let Err(reason) = attach_library() {
        let program = env::current_exe().unwrap_or_default();
        // A write error is ignored, so that the tool runs even if stderr is closed.
        let _ = io::stderr()
            .write_all(format!("h5trav-run: {program:?} runs without h5trav-rs: {reason}\n").as_bytes());
    }
}

/// Disables AddressSanitizer's check that its runtime is the first loaded library. That is safe because this
/// library interposes none of the functions that the sanitizer intercepts.
// SAFETY: the signature matches the sanitizer's declaration of this function.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

fn find_symbol(library: *mut c_void, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: `library` is a `dlopen` handle or `RTLD_DEFAULT`.
    Some(unsafe { libc::dlsym(library, name.as_ptr()) }).filter(|address| !address.is_null())
}

fn is_tools_library(path: &CStr) -> bool {
    let name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    name.starts_with(b"libhdf5") && name.windows(6).any(|window| window == b"_tools")
}

/// Parses libhdf5's version string, such as "HDF5 library version: 2.2.0". An API call would initialize
/// libhdf5 before the program has configured it.
fn read_hdf5_release() -> Option<releases::Release> {
    // SAFETY: libhdf5 defines this symbol as a C string.
    let text = unsafe { CStr::from_ptr(find_symbol(libc::RTLD_DEFAULT, c"H5_lib_vers_info_g")?.cast()) };
    releases::parse(text.to_str().ok()?.split_once(": ")?.1)
}

fn is_current_executable(name: &str) -> bool {
    env::current_exe().is_ok_and(|path| path.ends_with(name))
}

/// Returns the names of the functions that are safe to replace in `release`.
fn list_replaceable_functions(
    release @ [major, minor, _]: releases::Release,
) -> Result<Vec<&'static str>, String> {
    if releases::has_known_traversal_abi(release) {
        Ok(EXPORTS
            .lines()
            .filter(|row| !row.starts_with('#'))
            .filter_map(|row| row.split(' ').next())
            .collect())
    } else if releases::has_known_api(release)
        && ["h5diff", "h5repack"].into_iter().any(is_current_executable)
    {
        Ok(vec!["h5tools_setprogname", "h5tools_close"])
    } else {
        Err(format!("this version does not support HDF5 {major}.{minor}."))
    }
}

fn open_library(
    images: &[Image],
    release @ [major, minor, _]: releases::Release,
) -> Result<*mut c_void, String> {
    let abi = releases::find_abi(release).expect("a release with replaceable functions has an ABI");
    let loader = images
        .iter()
        .find(|image| image.contains_address(EXPORTS.as_ptr() as usize))
        .expect("the loader's own image is loaded");
    let loader_path =
        fs::canonicalize(OsStr::from_bytes(loader.path.to_bytes())).map_err(|error| error.to_string())?;
    let path = loader_path.with_file_name(format!("../libh5trav.so.{}", abi.number));
    if !path.exists() {
        return Err(format!(
            "no library is installed for HDF5 {major}.{minor}. Run `make install` with HDF5_DIR set to its prefix."
        ));
    }
    let path = CString::new(path.as_os_str().as_bytes()).expect("paths contain no NUL byte");
    // SAFETY: `path` is our own library, which is safe to load. After a failure, `dlerror` returns a C string.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        if library.is_null() { Err(format!("{:?}", CStr::from_ptr(libc::dlerror()))) } else { Ok(library) }
    }
}

/// Rebinds the imports of an HDF5 tool to libh5trav. An error is the reason why a tool runs without it.
fn attach_library() -> Result<(), String> {
    let images = Image::list_loaded();
    let Some(tools_library) = images.iter().find(|image| is_tools_library(image.path)) else {
        return match TOOL_NAMES.into_iter().any(is_current_executable)
            && !images[0].contains_bytes(b"h5trav-rs")
        {
            true => Err(format!("the HDF5 tools library is linked statically. {INSTALL_HINT}")),
            false => Ok(()),
        };
    };
    if find_symbol(libc::RTLD_DEFAULT, c"h5trav_blocks_create").is_some() {
        // The program was built with the shim, or already loads libh5trav.
        return Ok(());
    }
    // The tools library calls this function across source files, so it is an import unless bound at link time.
    if !tools_library.list_imports().any(|import| import.name == c"trav_info_init") {
        return Err(format!("the HDF5 tools library was linked with -Bsymbolic-functions. {INSTALL_HINT}"));
    }
    let release = read_hdf5_release().ok_or("cannot read the HDF5 version from H5_lib_vers_info_g.")?;
    let function_names = list_replaceable_functions(release)?;
    let library = open_library(&images, release)?;
    for image in images.iter().filter(|image| {
        image.path == tools_library.path || image.list_needed_libraries().any(is_tools_library)
    }) {
        let replaced_imports = image
            .list_imports()
            .filter(|import| function_names.iter().any(|name| name.as_bytes() == import.name.to_bytes()));
        // SAFETY: each of our functions has the signature of the upstream function of the same name, and no
        // other thread has started.
        unsafe {
            image.rebind_imports(
                replaced_imports.filter_map(|import| Some((import, find_symbol(library, import.name)?))),
            )
        }
        .map_err(|error| error.to_string())?;
    }
    Ok(())
}
