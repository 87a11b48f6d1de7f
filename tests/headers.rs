//! Checks that `include/` matches cbindgen's output for `src/capi`. `make header` regenerates it.

#[path = "../src/upstream/releases.rs"]
mod releases;

use std::{env, fs};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

const TRAVERSAL_PREAMBLE: &str = r#"#include <hdf5.h>
#include <stdbool.h>

#include "h5trav_blocks.h"

/** 1 for HDF5 @OLD@, and 2 for HDF5 @NEW@. It is the number in the library's soname. */
#if H5_VERSION_GE(@FIRST@, 0)
#define H5TRAV_ABI 2
#define H5TRAV_ABI_2
#else
#define H5TRAV_ABI 1
#endif

/** The type of the object or link at a path. */
typedef enum {
  H5TRAV_TYPE_UNKNOWN = -1,
  H5TRAV_TYPE_GROUP,
  H5TRAV_TYPE_DATASET,
  H5TRAV_TYPE_NAMED_DATATYPE,
  H5TRAV_TYPE_LINK,
  H5TRAV_TYPE_UDLINK
} h5trav_type_t;"#;

/// Compares `include/<name>.h` with the header that cbindgen generates from `modules` of `src/capi`.
fn assert_header_is_current(name: &str, description: &str, preamble: &str, modules: &[&str]) {
    let mut config = cbindgen::Config {
        language: cbindgen::Language::C,
        header: Some(format!("/* h5trav-rs: {description}\n * Generated from src/capi by `make header`. */")),
        include_guard: Some(format!("RS_{}_H", name.to_uppercase())),
        after_includes: Some(preamble.to_owned()),
        no_includes: true,
        cpp_compat: true,
        usize_is_size_t: true,
        ..Default::default()
    };
    config.defines.insert("abi_2".to_owned(), "H5TRAV_ABI_2".to_owned());
    config.export.exclude.push("h5trav_type_t".to_owned());
    config.export.item_types = {
        use cbindgen::ItemType::*;
        vec![Enums, Structs, Typedefs, OpaqueItems, Functions]
    };
    let builder = cbindgen::Builder::new().with_config(config);
    let builder = modules
        .iter()
        .fold(builder, |builder, module| builder.with_src(format!("{ROOT}/src/capi/{module}.rs")));
    let mut header = Vec::new();
    builder.generate().unwrap().write(&mut header);

    let path = format!("{ROOT}/include/{name}.h");
    let header = String::from_utf8(header).unwrap();
    if env::var_os("H5TRAV_WRITE_HEADERS").is_some() {
        fs::write(&path, &header).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == header, "{path} is out of date: run `make header`");
}

#[test]
fn traversal_header_is_current() {
    let description = "traversal of an HDF5 file. This header replaces upstream's h5trav.h.";
    let [old_abi, new_abi] = &releases::ABIS;
    let preamble = TRAVERSAL_PREAMBLE.replace("@OLD@", old_abi.releases).replace("@NEW@", new_abi.releases);
    let preamble = preamble.replace("@FIRST@", &format!("{}, {}", new_abi.first[0], new_abi.first[1]));
    assert_header_is_current(
        "h5trav",
        description,
        &preamble,
        &["h5trav/visit", "h5trav/abi", "h5trav/info", "h5trav/table", "h5trav/symlinks"],
    );
}

#[test]
fn block_tracker_header_is_current() {
    assert_header_is_current("h5trav_blocks", "the block tracker.", "#include <stdint.h>", &["blocks"]);
}

#[test]
fn tools_header_is_current() {
    let description = "the replaced functions of upstream's h5tools_utils.h and h5tools_str.h.";
    assert_header_is_current(
        "h5trav_tools",
        description,
        "#include <hdf5.h>\n#include <stdbool.h>",
        &["h5tools_utils", "h5tools_str"],
    );
}
