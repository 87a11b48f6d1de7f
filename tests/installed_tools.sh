# shellcheck shell=bash
# Helpers for the tests of `make install-tools` and `make dist`.
# shellcheck source=scripts/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/harness.sh"
unset HDF5_DIR HDF5_SOURCE

# run_make_on_minimal_system ARGUMENT...: the PATH has no conda client, CMake, clang, apt or sudo.
run_make_on_minimal_system() {
    # The directory is persistent, because CMake caches the path of each program.
    local bin=$build/minimal-bin
    mkdir -p "$bin"
    ln -sf /usr/bin/* "$(type -P cargo)" "$(type -P rustc)" "$(type -P python3)" "$(type -P ccache)" "$bin"
    rm -f "$bin"/{micromamba,mamba,conda,cmake,clang*,apt-get,sudo}
    PATH=$bin make -s -C "$root" "$@"
}

# assert_tools_work BIN_DIRECTORY: the tools use h5trav-rs regardless of LD_LIBRARY_PATH, and decode each kind of filter.
assert_tools_work() (
    local szip=$hdf5_source/tools/test/h5repack/testfiles/h5repack_szip.h5
    export LD_LIBRARY_PATH=$build/stock/bin
    for tool in "${tools[@]}"; do
        H5TRAV_STATS=1 "$1/$tool" --version 2>&1 | grep '^h5trav-rs: .* version [0-9]'
    done
    "$1/h5repack" -m 1 -f GZIP=1 "$szip" out.h5
    "$1/h5diff" "$szip" out.h5
    "$1/h5dump" -p out.h5 | grep DEFLATE
    python3 -c 'import h5py, hdf5plugin
h5py.File("bzip2.h5", "w").create_dataset("d", data=range(7000), **hdf5plugin.BZip2())
print(hdf5plugin.PLUGIN_PATH)' >plugins
    HDF5_PLUGIN_PATH=$(<plugins) "$1/h5dump" bzip2.h5 | grep ' 6999$'
)

# Writes two files that need HDF5 2.0: one for an attribute's datatype, and one for a dataset's storage layout.
write_files_in_latest_format() {
    python3 -c 'import h5py
h5py.File("flag.h5", "w", libver="latest").attrs["flag"] = True
h5py.File("packed.h5", "w", libver="latest").create_dataset("d", data=range(99), compression="gzip")'
}
