//! Reads the target HDF5's headers: chooses the ABI, generates the bindings and compiles the C glue.
#![cfg_attr(not(feature = "hdf5"), allow(dead_code, unused_imports))]

#[path = "src/upstream/releases.rs"]
mod releases;

use std::path::{Path, PathBuf};
use std::{env, fs, process};

#[cfg(not(feature = "hdf5"))]
fn main() {}

#[cfg(feature = "hdf5")]
fn main() {
    let output_directory = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let include_directories = find_include_directories();
    let abi = detect_abi(&include_directories, &output_directory);
    println!("cargo::rustc-check-cfg=cfg(abi_2, shim)");
    println!("cargo::rerun-if-env-changed=H5TRAV_SHIM_SCOPE");
    let shim_scope = env::var_os("H5TRAV_SHIM_SCOPE");
    if shim_scope.is_some() {
        println!("cargo::rustc-cfg=shim");
    }
    if abi == 2 {
        println!("cargo::rustc-cfg=abi_2");
    }
    generate_bindings(&include_directories, &output_directory);
    compile_glue(&include_directories, shim_scope.is_some_and(|scope| scope == "all"));
    emit_link_arguments(abi);
}

fn fail_build(message: &str) -> ! {
    println!("cargo::error={message}");
    process::exit(1)
}

fn find_include_directories() -> Vec<PathBuf> {
    println!("cargo::rerun-if-env-changed=HDF5_DIR");
    println!("cargo::rerun-if-env-changed=H5TRAV_INCLUDE_PATH");
    let mut directories: Vec<PathBuf> =
        env::var_os("H5TRAV_INCLUDE_PATH").map(|path| env::split_paths(&path).collect()).unwrap_or_default();
    directories.retain(|directory| directory.is_dir());
    directories.extend(env::var_os("HDF5_DIR").map(|prefix| Path::new(&prefix).join("include")));
    if !directories.iter().any(|directory| directory.join("hdf5.h").is_file()) {
        fail_build(&format!(
            "hdf5.h was not found (searched {directories:?}). Set HDF5_DIR to the prefix that contains include/hdf5.h."
        ));
    }
    directories
}

#[cfg(feature = "hdf5")]
/// Returns the ABI number of the HDF5 release that `H5public.h` defines.
fn detect_abi(include_directories: &[PathBuf], output_directory: &Path) -> u32 {
    let probe_path = output_directory.join("release.c");
    fs::write(&probe_path, "#include <H5public.h>\nrelease: H5_VERS_MAJOR H5_VERS_MINOR\n")
        .expect("OUT_DIR is writable");
    let Ok(expanded) = cc::Build::new().includes(include_directories).file(&probe_path).try_expand() else {
        fail_build(
            "HDF5's headers do not compile. For a parallel HDF5, add the directory of mpi.h to H5TRAV_INCLUDE_PATH.",
        )
    };
    let expanded = String::from_utf8_lossy(&expanded);
    let after_marker = expanded.rsplit("release:").next().unwrap_or_default();
    let lines = after_marker.lines().filter(|line| !line.starts_with('#'));
    let release: Vec<u32> =
        lines.flat_map(str::split_whitespace).filter_map(|token| token.parse().ok()).collect();
    let [major, minor] = release[..] else {
        fail_build("H5public.h does not define H5_VERS_MAJOR and H5_VERS_MINOR.")
    };
    let [min_major, min_minor, _] = releases::ABIS[0].first;
    releases::find_abi([major, minor, 0]).map(|abi| abi.number).unwrap_or_else(|| {
        fail_build(&format!(
            "h5trav-rs needs HDF5 {min_major}.{min_minor} or later, but found {major}.{minor}."
        ))
    })
}

/// Returns the compiler flag that defines `GLUE_REPLACED`, the list of the replaced functions whose upstream
/// definitions we call.
fn build_replaced_functions_flag() -> String {
    let called_rows = include_str!("cmake/exports.txt").lines().filter(|row| row.ends_with(" called"));
    let names = called_rows.filter_map(|row| row.split(' ').next());
    names.fold("-DGLUE_REPLACED(X)=".into(), |flag, name| format!("{flag} X({name})"))
}

#[cfg(feature = "hdf5")]
fn generate_bindings(include_directories: &[PathBuf], output_directory: &Path) {
    bindgen::builder()
        .header("src/hdf5/sys/glue.h")
        .clang_args(include_directories.iter().map(|directory| format!("-I{}", directory.display())))
        .clang_arg(build_replaced_functions_flag())
        .allowlist_item("(glue|GLUE)_.*")
        .allowlist_var("H5O_(INFO|NATIVE_INFO)_.*|H5FD_FEAT_.*|H5AC__CURR_.*|H5_VERS_M.*|H5S_MAX_RANK|H5Z_FLAG_.*|H5O_COPY_.*|H5F_OBJ_.*|H5Z_CLASS_T_VERS|H5L_LINK_CLASS_T_VERS|H5D_CHUNK_DONT_.*|H5VL_CAP_FLAG_NATIVE_FILES")
        .allowlist_type("hvl_t|H5Z_class2_t|H5FD_onion_fapl_info_t")
        // Integers, not Rust enums: files contain link types that the C enum does not list.
        .default_enum_style(bindgen::EnumVariation::Consts)
        .prepend_enum_name(false)
        .derive_default(true)
        .generate_comments(false)
        .parse_callbacks(Box::new(bindgen::CargoCallbacks::new()))
        .generate()
        .expect("bindgen reads HDF5's headers")
        .write_to_file(output_directory.join("sys.rs"))
        .expect("OUT_DIR is writable");
}

/// Compiles the glue twice, because the shared and the static library need different symbol bindings.
///
/// The shared library must load into a process that has no libhdf5, so its references are weak.
/// A weak reference extracts no member from a static libhdf5, so the static library's are strong.
/// The weak copy comes first on the linker's command line, but `-bundle` keeps it out of `libh5trav.a`.
#[cfg(feature = "hdf5")]
fn compile_glue(include_directories: &[PathBuf], wraps_upstream: bool) {
    println!("cargo::rerun-if-changed=src/hdf5/sys/glue.c");
    let mut glue = cc::Build::new();
    glue.includes(include_directories).flag(build_replaced_functions_flag()).file("src/hdf5/sys/glue.c");
    if wraps_upstream {
        glue.define("GLUE_SHIM", None);
    }
    glue.clone().define("GLUE_WEAK", None).link_lib_modifier("-bundle").compile("glue_weak");
    glue.compile("glue");
}

fn emit_link_arguments(abi: u32) {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libh5trav.so.{abi}");
    // libc and libhdf5 keep pointers to our handlers, so the library must never be unloaded.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    // Calls between our exports must bind to our definitions, whatever the symbol lookup order.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic-functions");
    // A preloaded library must not determine which libgcc_s the host process loads.
    if env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|libc| libc == "gnu") {
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}
