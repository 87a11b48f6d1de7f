#!/usr/bin/env bash
# `make conda`, and its package in a fresh environment outside the checkout, on a machine without Rust.
# shellcheck source=scripts/harness.sh
source "$(dirname "$0")/../scripts/harness.sh"
unset HDF5_DIR
conda=$build/env/test-release/bin/micromamba
export MAMBA_ROOT_PREFIX=$build/micromamba
# This micromamba has its own certificate bundle, and ignores the standard variable.
export MAMBA_SSL_VERIFY=${SSL_CERT_FILE:-$build/env/test-release/ssl/cacert.pem}
environment=$scratch/environment
sample=$scratch/sample.h5

run_in_environment() { env -i PATH="$environment/bin:/usr/bin:/bin" H5TRAV_STATS=1 "$@"; }

list_checksums() {
    (cd "$environment" && find bin lib include -type f -exec sha256sum {} + -o -type l -printf '%p %l\n' | sort)
}

uses_h5trav() { [[ $(run_in_environment "$1" --version 2>&1) == *"h5trav-rs: "* ]]; }

test_build_and_install() {
    make -s -C "$root" conda | tail -n 1 >"$scratch/package"
    "$conda" create --quiet --yes --prefix "$environment" --override-channels --channel "${CONDA_CHANNEL:-conda-forge}" \
        'hdf5=2.2.0=nompi*'
    list_checksums >"$scratch/original-checksums"
    cp "$(<"$scratch/package")" .
    "$conda" install --quiet --yes --prefix "$environment" "$PWD"/h5trav-rs-*.conda
    [[ $(<"$scratch/package") == *"/h5trav-rs-$(run_in_environment h5ls --version 2>&1 | sed -En 's/.*, version ([^,]*),.*/\1/p')-"* ]]
}

test_tools_use_h5trav() {
    for tool in "${tools[@]}"; do uses_h5trav "$tool"; done
    "$build/env/test/bin/python" -c 'import h5py, sys
h5py.File(sys.argv[1], "w", libver="latest").create_dataset("d", data=range(7000), compression="lzf")' "$sample"
    run_in_environment h5repack --verify -f ZSTD=3 "$sample" copy.h5
    run_in_environment h5diff "$sample" copy.h5
    run_in_environment h5dump copy.h5 | grep ' 6999$'
    run_in_environment h5copy -i "$sample" -o part.h5 -s d -d e
}

# glibc selects only one of the two subdirectories, so this test preloads each library explicitly.
test_each_glibc_subdirectory() {
    local lib=$environment/lib
    for subdirectory in tls glibc-hwcaps/x86-64-v2; do
        run_in_environment LD_PRELOAD="$lib/$subdirectory/libhdf5_tools.so.320" h5ls "$sample" 2>&1 | grep '^h5trav-rs: 1 walks'
    done
}

test_no_side_effects() {
    [[ -z $(list_checksums | comm -13 - "$scratch/original-checksums") && ! -e $environment/etc/conda/activate.d ]]
    # h5py loads libhdf5 this way, and a program that links libhdf5 loads the same files.
    run_in_environment "$build/env/test/bin/python" -c 'import ctypes, sys
for name in "hdf5", "hdf5_hl": ctypes.CDLL(f"{sys.argv[1]}/lib/lib{name}.so.320").H5open()
print(open("/proc/self/maps").read())' "$environment" >maps
    grep libhdf5_hl maps
    if grep -E 'h5trav\.so|hdf5_tools' maps; then false; fi
}

test_required_glibc_version() {
    objdump -T "$environment/lib/libh5trav.so" | grep -Eo 'GLIBC_[0-9.]+' | sort -uV >versions
    [[ $(cat versions - <<<GLIBC_2.17 | sort -V | tail -n 1) == GLIBC_2.17 ]]
}

test_uninstall() {
    "$conda" remove --quiet --yes --force --prefix "$environment" h5trav-rs
    list_checksums | diff - "$scratch/original-checksums"
    run_in_environment h5dump --version | grep -x 'h5dump: Version 2.2.0'
    if uses_h5trav h5dump; then false; fi
}

run_test "make conda, and installing its package" test_build_and_install
run_test "the environment's tools use h5trav-rs" test_tools_use_h5trav
run_test "the libraries for old and new glibc both load h5trav-rs" test_each_glibc_subdirectory
run_test "no other file changes, and no other program loads h5trav-rs" test_no_side_effects
run_test "the library requires at most glibc 2.17" test_required_glibc_version
run_test "removing the package restores the stock tools" test_uninstall
print_summary
