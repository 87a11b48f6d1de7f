#!/usr/bin/env bash
# `make install-tools`, and its tools outside the checkout.
# shellcheck source=tests/installed_tools.sh
source "$(dirname "$0")/installed_tools.sh"

test_installation() {
    mkdir -p "my prefix/bin"
    touch "my prefix/bin/h5ls"
    PREFIX="$PWD/my prefix" assert_fails_with "h5ls belongs to another installation" \
        "$root/scripts/install.sh" install-tools
    mv "my prefix/bin/h5ls" "my prefix/bin/user-file"

    run_make_on_minimal_system install-tools PREFIX="$PWD/my prefix" | grep "Installed conda-forge's HDF5 2.2.0"
    mv "my prefix" moved
    [[ $(ls moved/lib) == h5trav-rs && -z $(find moved -xtype l) ]]
    assert_tools_work moved/bin
    write_files_in_latest_format
    moved/bin/h5dump flag.h5 | grep '(0): TRUE'
    moved/bin/h5repack --verify packed.h5 copy.h5
    PATH=$PWD/moved/bin:$PATH "$root/target/release/h5trav-ab" --budget 0 --file packed.h5 --tool h5ls |
        grep 'stock HDF5 2.2.0, and HDF5 2.2.0 installed with h5trav-rs'
    nm -D moved/lib/h5trav-rs/tools/lib/libhdf5.so.* | grep H5Pset_fapl_ros3

    make -C "$root" uninstall PREFIX="$PWD/moved"
    [[ $(find moved ! -type d) == moved/bin/user-file && -z $(find moved -name 'h5trav*') ]]
}

test_custom_channel() {
    mkdir -p channel/noarch
    echo '{}' >channel/noarch/repodata.json
    CONDA_CHANNEL=$PWD/channel assert_fails_with "hdf5 ==2.0.0 .* from the channel $PWD/channel" \
        create_environment hdf5-2.0.0
}

test_source_archive() {
    use_build_environment
    mkdir -p hdf5-9/tools/lib
    touch hdf5-9/tools/lib/h5trav.c
    tar -czf "my source.tar.gz" hdf5-9
    "$root/scripts/setup.sh" source "$PWD/tree" "$PWD/my source.tar.gz"
    test -f tree/tools/lib/h5trav.c
    HDF5_SOURCE=$PWD/typo PREFIX=$PWD assert_fails_with 'typo does not exist' "$root/scripts/install.sh" install-tools
}

run_test "make install-tools, without conda, CMake or root" test_installation
run_test "CONDA_CHANNEL" test_custom_channel
run_test "HDF5_SOURCE as an archive" test_source_archive
print_summary
