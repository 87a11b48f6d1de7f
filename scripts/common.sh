# shellcheck shell=bash
# The builds that the Makefile's targets share. All of them are under build/:
#
#   env/<name>            the conda environments that scripts/setup.sh lists
#   stock, stock-prefix   HDF5_SOURCE or the pinned HDF5, unmodified, and its installation
#   shim                  the same source with cmake/h5trav-rs.cmake
#   lib/<release>         our libraries, built against env/hdf5-<release>
#   launcher              h5trav-run, with those libraries

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
source_argument=${HDF5_SOURCE:-$build/hdf5}
source_argument=$(realpath -m "${source_argument/#\~\//$HOME/}")
hdf5_source=$source_argument
[[ ! -f $source_argument ]] || hdf5_source=$build/hdf5-$(sha256sum <"$source_argument" | cut -c 1-16)
job_count=$(nproc)
tools=(h5dump h5ls h5diff h5repack h5stat h5format_convert)
# HDF5 2.0 renamed the option for zlib.
hdf5_options=(-DHDF5_BUILD_HL_LIB=OFF -DHDF5_BUILD_EXAMPLES=OFF -DHDF5_BUILD_UTILS=OFF -DCMAKE_INSTALL_LIBDIR=lib
    -DHDF5_ENABLE_Z_LIB_SUPPORT=ON -DHDF5_ENABLE_ZLIB_SUPPORT=ON -DHDF5_ENABLE_SZIP_SUPPORT=ON
    -DHDF5_ENABLE_SZIP_ENCODING=ON "-DSZIP_DIR=$root/scripts/szip" "-DCMAKE_PREFIX_PATH=$build/env/build")
shared_release_options=(-DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DBUILD_STATIC_LIBS=OFF)
shim_option=-DCMAKE_PROJECT_HDF5_INCLUDE=$root/cmake/h5trav-rs.cmake
unset MAKEFLAGS MFLAGS MAKELEVEL DESTDIR
mkdir -p "$build"

# Runs a command, and shows its output only if it fails.
run_quietly() {
    local log
    log=$("$@" 2>&1) || {
        tail -n 60 <<<"$log" >&2
        echo "failed: $*" >&2
        return 1
    }
}

create_environment() { "$root/scripts/setup.sh" environment "$1"; }

# Puts CMake on PATH, and configures bindgen to use the environment's libclang.
use_build_environment() {
    create_environment build
    [[ $PATH == "$build/env/build/bin:"* ]] || PATH=$build/env/build/bin:$PATH
    # That libclang has no stddef.h, so bindgen uses the C compiler's.
    BINDGEN_EXTRA_CLANG_ARGS=$(printf -- '-isystem %q' "$(cc -print-file-name=include)")
    export LIBCLANG_PATH=$build/env/build/lib BINDGEN_EXTRA_CLANG_ARGS
}

# link_filter_libraries PREFIX: HDF5's binaries search only their own directory and ../lib for zlib and libaec.
link_filter_libraries() {
    mkdir -p "$1/lib"
    ln -sf -t "$1/lib" "$build"/env/build/lib/lib{z,sz,aec}.so.?
}

# configure_hdf5 BUILD_DIRECTORY OPTION...
configure_hdf5() {
    local settings="$hdf5_source ${hdf5_options[*]} $*"
    use_build_environment
    "$root/scripts/setup.sh" source "$hdf5_source" "$source_argument"
    [[ ! -f $1/settings || $(<"$1/settings") != "$settings" ]] || return 0
    rm -rf "$1"
    run_quietly cmake -S "$hdf5_source" -B "$1" "${hdf5_options[@]}" "${@:2}"
    link_filter_libraries "$1"
    echo "$settings" >"$1/settings"
}

# compile_hdf5 BUILD_DIRECTORY [TARGET...]
compile_hdf5() {
    run_quietly cmake --build "$1" --parallel "$job_count" ${2:+--target} "${@:2}"
}

# install_hdf5 BUILD_DIRECTORY PREFIX
install_hdf5() {
    run_quietly cmake --install "$1" --prefix "$2"
    link_filter_libraries "$2"
}

list_exports() { awk '!/^#/ { print $1 }' "$root/cmake/exports.txt"; }

get_soname() { objdump -p "$1" | awk '$1 == "SONAME" { print $2 }'; }

# build_library NAME HDF5_PREFIX: builds our libraries against an installed HDF5, into build/lib/NAME/release.
build_library() {
    local target_directory=$build/lib/$1 flags
    use_build_environment
    mkdir -p "$target_directory"
    # `make dist` packs the result, so it must contain no path of the build machine.
    read -ra flags <<<"${RUSTFLAGS:-}"
    flags+=("--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo" "--remap-path-prefix=$root=h5trav-rs")
    # cmake/licences.cmake reads the crates' paths from the JSON messages.
    (IFS=$'\x1f' && cd "$root" && HDF5_DIR=$2 CARGO_ENCODED_RUSTFLAGS="${flags[*]}" cargo build --quiet --release --locked \
        --target-dir "$target_directory" --message-format=json-render-diagnostics >"$target_directory/messages.json")
    ln -sf libh5trav.so "$target_directory/release/$(get_soname "$target_directory/release/libh5trav.so")"
}

# build_for_conda_hdf5 RELEASE
build_for_conda_hdf5() {
    create_environment "hdf5-$1"
    echo "Building h5trav-rs for conda-forge's HDF5 $1"
    build_library "$1" "$build/env/hdf5-$1"
}

# compile_c_program OUTPUT HDF5_PREFIX LIBRARY_DIRECTORY ARGUMENT...
compile_c_program() {
    cc -std=gnu11 -O2 -g -Wall -Wextra -Werror -I"$root/include" -isystem "$2/include" -o "$1" "${@:4}" \
        -L"$3" -Wl,-rpath,"$3" -Wl,--allow-shlib-undefined -lhdf5_tools -lhdf5 -pthread -ldl -lm
}

# For tests of installation or linking. Cargo then takes a quarter of the time.
disable_optimisation() { export CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16; }

build_stock() {
    echo "Building the stock tools"
    configure_hdf5 "$build/stock" "${shared_release_options[@]}" -DBUILD_TESTING=OFF
    compile_hdf5 "$build/stock"
    install_hdf5 "$build/stock" "$build/stock-prefix"
}

build_shim() {
    echo "Building the tools with the CMake shim"
    configure_hdf5 "$build/shim" "${shared_release_options[@]}" -DBUILD_TESTING=ON "$shim_option"
    compile_hdf5 "$build/shim" "${tools[@]}"
}

# The file generator links the stock libhdf5.
build_runner() {
    echo "Building the A/B runner"
    HDF5_DIR=$build/stock-prefix run_quietly cargo build --release --locked --manifest-path "$root/bench/Cargo.toml" \
        --target-dir "$root/target"
}

# build_walk_program BIN_DIRECTORY HDF5_PREFIX LIBRARY_DIRECTORY: adds h5trav-walk, the C API benchmark, to a set of tools.
build_walk_program() {
    compile_c_program "$1/h5trav-walk" "$2" "$3" "$root/bench/c/walk.c"
}
