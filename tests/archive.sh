#!/usr/bin/env bash
# `make dist`, and the tools that `make install-tools` builds from source.
# shellcheck source=tests/installed_tools.sh
source "$(dirname "$0")/installed_tools.sh"

run_make_from_source() (
    disable_optimisation
    run_make_on_minimal_system HDF5_SOURCE="$hdf5_source" "$@"
)

test_upgrade_from_source_build() {
    local command_line
    run_make_from_source install-tools PREFIX="$PWD/my prefix" | grep 'Installed HDF5 1.14.*from source'
    assert_tools_work "my prefix/bin"
    write_files_in_latest_format
    for command_line in "h5dump flag.h5" "h5ls -r -v flag.h5" "h5dump packed.h5" "h5ls packed.h5" "h5ls packed.h5/d" \
        "h5stat packed.h5" "h5format_convert -n packed.h5" "h5repack packed.h5 out.h5"; do
        # shellcheck disable=SC2086 # A tool and its arguments.
        assert_fails_with 'needs 2\.0 or later.*make install-tools' "my prefix/bin"/$command_line
    done

    run_make_on_minimal_system install-tools PREFIX="$PWD/my prefix"
    [[ -z $(find "my prefix" -name 'libhdf5*.so.310*' -o -xtype l) ]]
    assert_tools_work "my prefix/bin"
}

# test_archive MAKE_FUNCTION: the archive of `make dist` needs only the system's own libraries.
test_archive() {
    tar -xzf "$("$1" dist | tail -n 1)"
    ldd h5trav-tools-*/lib/h5trav-rs/tools/bin/* >dependencies
    if grep -Ev ":$|$PWD|vdso|ld-linux|/lib(c|m|dl|rt|pthread|gcc_s)\.so" dependencies; then false; fi
    ls h5trav-tools-*/lib/h5trav-rs/tools/licenses/{hdf5*/*,libaec*/*,libzlib*/*,h5trav-rs/{LICENSE,ahash/*,zstd-sys/*}}
    assert_tools_work h5trav-tools-*/bin
}

test_default_archive() {
    test_archive run_make_on_minimal_system
    ls h5trav-tools-*/lib/h5trav-rs/tools/licenses/{aws-c-s3,openssl,s2n}-*/*
    if grep -rlF -e "$root/" -e "${CARGO_HOME:-$HOME/.cargo}/" h5trav-tools-*; then false; fi
}

run_test "make install-tools from source, and then an upgrade to conda-forge's tools" test_upgrade_from_source_build
run_test "make dist" test_default_archive
run_test "make dist from source" test_archive run_make_from_source
print_summary
