# shellcheck shell=bash disable=SC2154 # install.sh sets `stage`, and common.sh the rest.
# Copies HDF5's tools with h5trav-rs into the staging directory `stage`, for `make install-tools` and `make dist`.

readonly conda_release=2.2.0
readonly private_prefix=lib/h5trav-rs/tools

# stage_programs BIN_DIRECTORY
stage_programs() {
    local file
    mkdir -p "$stage/bin" "$stage/$private_prefix"/{bin,lib,licenses}
    for file in "$1"/*; do
        # Scripts are skipped: they are compiler wrappers, and need headers that are not installed.
        [[ $(head -c 2 "$file") != '#!' && ! -L $file ]] || continue
        cp "$file" "$stage/$private_prefix/bin"
        ln -s "../$private_prefix/bin/${file##*/}" "$stage/bin"
    done
}

# find_package ENVIRONMENT FILE: the unpacked package that provides FILE. Unlike the environment, it contains
# the licences, and no path of the build machine.
find_package() {
    local directory
    directory=$(grep -lF "\"$2\"" "$1"/conda-meta/*.json | head -n 1 | xargs -d '\n' cat |
        sed -En 's/^ *"extracted_package_dir": "(.*)",?$/\1/p')
    [[ -f $directory/$2 ]] || fail "build/conda-cache no longer has $2. Remove $1, and try again."
    echo "$directory"
}

# stage_dependencies ENVIRONMENT BIN_DIRECTORY: the libraries of ENVIRONMENT that the staged programs load
# when they run from BIN_DIRECTORY.
stage_dependencies() {
    local name path package
    while read -r name _ path; do
        path=$(realpath "${path% (*}")
        [[ $path == "$(realpath "$1")"/* ]] || continue
        package=$(find_package "$1" "lib/$name")
        install "$package/lib/$name" "$stage/$private_prefix/lib"
        cp -rT "$package/info/licenses" "$stage/$private_prefix/licenses/${package##*/}"
    done < <(for name in "$stage/$private_prefix"/bin/*; do ldd "$2/${name##*/}"; done | grep -F '=> /' | sort -u -k 1,1)
}

stage_from_conda() {
    local environment=$build/env/hdf5-$conda_release build_directory=$build/lib/$conda_release
    local lib=$stage/$private_prefix/lib package
    build_for_conda_hdf5 $conda_release
    package=$(find_package "$environment" bin/h5dump)
    stage_programs "$package/bin"
    stage_dependencies "$environment" "$environment/bin"

    mv "$lib"/libhdf5_tools.so.* "$lib/libhdf5_tools.so"
    install "$build_directory/release/libh5trav.so" "$lib"
    "$root/scripts/bind.sh" "$lib" .
    mv "$lib/libh5trav.so" "$lib/$(get_soname "$lib/libh5trav.so")"
    (cd "$root" && cmake -DCARGO=cargo -DTARGET_DIRECTORY="$build_directory" -P cmake/licences.cmake)
    cp -r "$build_directory/licences" "$stage/$private_prefix/licenses/h5trav-rs"
}

stage_from_source() {
    local build_directory=$build/tools install_prefix=$build/tools/installed filter
    echo "Building HDF5's tools from source, with the CMake shim"
    # Unlike a RUNPATH, an RPATH takes precedence over LD_LIBRARY_PATH, and applies to indirect dependencies too.
    configure_hdf5 "$build_directory" "${shared_release_options[@]}" -DBUILD_TESTING=OFF "$shim_option" \
        "-DCMAKE_"{EXE,SHARED}"_LINKER_FLAGS=${LDFLAGS:-} -Wl,--disable-new-dtags"
    for filter in DEFLATE SZIP; do
        grep -q "^#define H5_HAVE_FILTER_$filter" "$build_directory/src/H5pubconf.h" ||
            fail "HDF5's build found no $filter filter."
    done
    compile_hdf5 "$build_directory"
    rm -rf "$install_prefix"
    run_quietly cmake --install "$build_directory" --prefix "$install_prefix" --strip

    stage_programs "$install_prefix/bin"
    stage_dependencies "$build/env/build" "$build_directory/bin"
    cp -P "$install_prefix"/lib/libhdf5*.so.* "$stage/$private_prefix/lib"
    cp -rT "$install_prefix/share/licenses" "$stage/$private_prefix/licenses"
    find "$hdf5_source" -maxdepth 1 \( -name 'COPYING*' -o -name 'LICENSE*' \) \
        -exec install -D -m 644 -t "$stage/$private_prefix/licenses/hdf5" {} +
}

# Also sets `tools_description`, which describes the staged tools.
# shellcheck disable=SC2034 # install.sh reads it.
stage_tools() {
    if [[ -z ${HDF5_SOURCE:-} ]]; then
        stage_from_conda
        tools_description="conda-forge's HDF5 $conda_release with h5trav-rs"
    else
        stage_from_source
        tools_description="HDF5 $("$stage/bin/h5ls" --version | awk '{ print $3 }'), built from source with h5trav-rs,"
    fi
}
