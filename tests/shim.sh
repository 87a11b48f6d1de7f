#!/usr/bin/env bash
# The CMake shim, in each common build configuration of HDF5. build/shim covers a checkout, Make, gcc, Release and shared.
# shellcheck source=scripts/harness.sh
source "$(dirname "$0")/../scripts/harness.sh"
sample=$hdf5_source/tools/test/h5dump/testfiles/tall.h5
# ccache would change the paths that these tests check.
unset HDF5_DIR CMAKE_C_COMPILER_LAUNCHER
use_build_environment
PATH=$PATH:$build/env/test-release/bin

hash_source_tree() {
    (cd "$hdf5_source" && find . -printf '%p %T@\n' -type f -exec cat {} + | sha256sum)
}

# assert_uses_h5trav BIN_DIRECTORY: the traversal and an overridden function come from h5trav-rs, and match upstream's result.
assert_uses_h5trav() {
    H5TRAV_STATS=1 "$1/h5dump" -n "$sample" >ours 2>errors
    "$build/stock/bin/h5dump" -n "$sample" | cmp - ours
    [[ $(<errors) == "h5trav-rs: 2 walks"* ]]
    H5TOOLS_BUFSIZE=abc assert_fails_with 'not a valid size' "$1/h5repack" "$sample" out.h5
}

test_exported_symbols() {
    local list_symbols=(nm -D --defined-only --just-symbols)
    assert_uses_h5trav "$build/shim/bin"
    [[ -z $(find "$build/shim" -name 'h5trav.c.o') ]]
    LC_ALL=C sort -u <("${list_symbols[@]}" "$build/stock/bin/libhdf5_tools.so") <(list_exports) >expected
    "${list_symbols[@]}" "$build/shim/bin/libhdf5_tools.so" | grep -v ^h5trav_rs_ | LC_ALL=C sort | diff expected -
}

# assert_exported_target_links PREFIX TARGET: a project that uses only HDF5's own CMake package links h5trav-rs.
assert_exported_target_links() {
    mkdir user
    cat >user/CMakeLists.txt <<EOF
cmake_minimum_required(VERSION 3.19)
project(user C)
find_package(ZLIB REQUIRED)
find_package(SZIP REQUIRED PATHS "$root/scripts/szip")
find_package(HDF5 CONFIG REQUIRED COMPONENTS C Tools static shared)
add_executable(walk "$root/bench/c/walk.c")
target_include_directories(walk PRIVATE "$root/include")
target_link_libraries(walk PRIVATE $2)
EOF
    cmake -S user -B user/build -DCMAKE_PREFIX_PATH="$1;$build/env/build"
    cmake --build user/build
    H5TRAV_STATS=1 user/build/walk gettable "$sample" 2>&1 | grep 'h5trav-rs: 1 walks'
    rm -r user
}

assert_static_libhdf5_links() {
    local lib=$build/lib/pinned/release libraries=("$1"/lib/lib{z,sz}.so.? "-Wl,-rpath,$1/lib" -lm)
    link_walk_program() {
        cc -I"$root/include" -I"$2/include" "$root/bench/c/walk.c" -o walk "$1" "$2"/lib/libhdf5_debug.a "${libraries[@]}"
    }
    link_walk_program "$lib/libh5trav.so" "$1"
    LD_LIBRARY_PATH=$lib assert_fails_with 'With a static libhdf5, link libh5trav\.a' ./walk gettable "$sample"
    link_walk_program "$lib/libh5trav.a" "$1"
    ./walk gettable "$sample"
}

test_offline_archive_build() {
    local copy="$PWD/my crate"
    disable_optimisation
    cargo package --quiet --locked --no-verify --allow-dirty --manifest-path "$root/Cargo.toml" --target-dir .
    mkdir -p "$copy/.cargo"
    tar -xzf package/h5trav-*.crate -C "$copy" --strip-components=1
    (cd "$copy" && cargo vendor --locked >.cargo/config.toml)
    export CARGO_HOME=$PWD/empty CARGO_NET_OFFLINE=true

    configure_hdf5 "$PWD/my build" -G Ninja -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug -DBUILD_TESTING=OFF \
        -DBUILD_SHARED_LIBS=OFF -DCMAKE_PROJECT_HDF5_INCLUDE="$copy/cmake/h5trav-rs.cmake"
    compile_hdf5 "my build"
    assert_uses_h5trav "my build/bin"

    sed -i 's/s in the library/s in the changed library/' "$copy/src/host/stats.rs"
    compile_hdf5 "my build"
    install_hdf5 "my build" "$PWD/my prefix"
    rm -rf "my build" "$copy"
    assert_uses_h5trav "my prefix/bin"
    grep 'changed library' errors
    assert_exported_target_links "$PWD/my prefix" hdf5_tools-static
    assert_static_libhdf5_links "$PWD/my prefix"
}

test_fetch_content_build() {
    disable_optimisation
    git init --quiet repository
    cp -a "$root"/{Cargo.toml,Cargo.lock,LICENSE,build.rs,src,cmake,bench,launcher,tests} repository
    git -C repository add .
    git -C repository -c user.name=test -c user.email=test@example.org commit --quiet -m copy
    # The FetchContent example from the manual.
    awk '/^```cmake/ { in_block = 1; next } in_block && /^```/ { exit } in_block' "$root/docs/integration.md" |
        sed "s|<git URL>|file://$PWD/repository|; s|<commit>|$(git -C repository rev-parse HEAD)|" >fetch.cmake

    configure_hdf5 "$PWD/build" -DCMAKE_BUILD_TYPE=Debug -DBUILD_TESTING=OFF -DBUILD_SHARED_LIBS=ON -DBUILD_STATIC_LIBS=ON \
        -DCMAKE_PROJECT_HDF5_INCLUDE="$PWD/fetch.cmake"
    compile_hdf5 build
    install_hdf5 build "$PWD/prefix"

    cmake -DH5TRAV_RS_SCOPE=h5trav build
    compile_hdf5 build
    H5TRAV_STATS=1 build/bin/h5dump -n "$sample" 2>&1 | grep '^h5trav-rs: 2 walks'
    nm build/bin/{libhdf5_tools_debug.so,h5repack} >symbols
    if grep h5trav_rs_upstream symbols; then false; fi
    build/bin/h5repack "${sample%/*}/thlink.h5" out.h5

    rm -rf build repository
    assert_uses_h5trav prefix/bin
    assert_exported_target_links "$PWD/prefix" hdf5_tools-shared
    assert_exported_target_links "$PWD/prefix" hdf5_tools-static
}

# Uses the compiler flags of Ubuntu's and Fedora's packages, apart from Fedora's own spec files.
test_distribution_flags() {
    disable_optimisation
    export CFLAGS='-g -O2 -flto=auto -ffat-lto-objects -fexceptions -fno-omit-frame-pointer -fstack-protector-strong'
    CFLAGS+=" -fstack-clash-protection -Wformat -Werror=format-security -D_FORTIFY_SOURCE=2"
    CFLAGS+=" -ffile-prefix-map=$hdf5_source=. -ffile-prefix-map=$PWD=."
    export LDFLAGS='-Wl,-Bsymbolic-functions -Wl,-z,relro -Wl,-z,now -Wl,--as-needed -flto=auto -ffat-lto-objects'
    # libhdf5 itself takes most of the build time and contains no h5trav-rs code, so it is not optimised.
    echo 'add_compile_options(-O0 -g0 -fno-lto -U_FORTIFY_SOURCE)' >unoptimised.cmake
    configure_hdf5 "$PWD/build" -DCMAKE_BUILD_TYPE=None -DBUILD_STATIC_LIBS=OFF -DBUILD_TESTING=OFF "$shim_option" \
        -DCMAKE_PROJECT_HDF5_SRC_INCLUDE="$PWD/unoptimised.cmake"
    compile_hdf5 build
    install_hdf5 build "$PWD/prefix"
    assert_uses_h5trav prefix/bin
    ls prefix/share/licenses/h5trav-rs/{LICENSE,{ahash,hashbrown,libc}/LICENSE-MIT}

    # The debug information gives the source file of each replaced function.
    nm --defined-only prefix/lib/libhdf5_tools.so | awk 'NR == FNR { exported[$1]; next } $3 in exported { print $1 }' \
        <(list_exports) - | addr2line -i -a -p -e prefix/lib/libhdf5_tools.so >origins
    (($(tr '\n' ' ' <origins | sed 's/0x0/\n/g' | grep -c 'h5trav-rs/.*src/capi/') == $(list_exports | wc -l)))
    nm prefix/bin/h5repack | grep ' U h5tools_setprogname'
    if grep -aoE "$root|$PWD|${CARGO_HOME:-$HOME/.cargo}" prefix/lib/libhdf5_tools.so prefix/bin/h5repack; then false; fi
}

test_parallel_build() {
    disable_optimisation
    # Open MPI otherwise refuses root, and more ranks than cores.
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    export OMPI_CC=cc
    # The ranks are all on this machine, and need no network.
    export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm
    configure_hdf5 "$build/parallel" -G Ninja "${shared_release_options[@]}" -DBUILD_TESTING=ON -DHDF5_ENABLE_PARALLEL=ON \
        -DCMAKE_C_FLAGS_RELEASE=-DNDEBUG -DMPIEXEC_MAX_NUMPROCS=3 "$shim_option"
    compile_hdf5 "$build/parallel" tools/all
    assert_uses_h5trav "$build/parallel/bin"
    cp "$sample" copy.h5
    H5TRAV_STATS=1 mpirun -n 3 "$build/parallel/bin/ph5diff" "$sample" copy.h5 >output 2>&1
    [[ $(grep -c '^h5trav-rs: . walks' output) == 3 && $(wc -l <output) == 3 ]]
    # Each rank can fail the run, and Open MPI need not wait before it kills the others.
    PRTE_MCA_odls_base_sigkill_timeout=0 "$build/env/test/bin/python" -B -m pytest --quiet \
        --numprocesses "$job_count" -p no:cacheprovider "$root/tests/tools/parallel_diff.py" | tee results
    echo "measured: $(tail -n 1 results)"
}

# Each edit is to a copy of one header, which comes first on the include path.
test_incompatible_source_tree() {
    local lib=$hdf5_source/tools/lib
    compile_abi_checks() {
        cc -fsyntax-only -I. -I"$lib" -I"$hdf5_source/src" -I"$build/stock-prefix/include" "$root/cmake/abi.c"
    }
    compile_abi_checks
    while read -r header edit; do
        cp "$lib"/*.h .
        sed -i "$edit" "$header"
        assert_fails_with 'h5trav-rs does not support this HDF5' compile_abi_checks
    done <<'EOF'
h5trav.h s/size_t *nlinks;/size_t nlinks; int extra;/
h5trav.h s/h5trav_print(hid_t fid/&, int extra/
h5tools.h s/h5tools_fopen(/&int extra, /
h5tools.h s/int *do_escape;/int extra; &/
EOF
}

original_checksum=$(hash_source_tree)
run_test "h5trav.c is replaced, and no Rust symbol is exported" test_exported_symbols
run_test "a tree whose structs or signatures differ fails to compile" test_incompatible_source_tree
run_test "a package archive, offline, with spaces, Ninja, clang, Debug and static" test_offline_archive_build
run_test "FetchContent, with Make, gcc, shared and static, and then H5TRAV_RS_SCOPE=h5trav" test_fetch_content_build
run_test "a distribution's flags" test_distribution_flags
run_test "ph5diff under mpirun" test_parallel_build
run_test "upstream's tree is unchanged" test "$original_checksum" == "$(hash_source_tree)"
print_summary
