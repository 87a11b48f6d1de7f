#!/usr/bin/env bash
# `make install`, `install-tools`, `dist` and `uninstall`. No installed file contains its own
# path, so the installation is relocatable.
set -euo pipefail
action=$1
prefix=${PREFIX:?}
prefix=${prefix/#\~\//$HOME/}
destination=${DESTDIR:-}$prefix
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/tools.sh
source "$root/scripts/tools.sh"
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$root/Cargo.toml")
# The library and the tools each have a manifest, which lists their installed files.
library_manifest=share/h5trav-rs/manifest.txt
tools_manifest=share/h5trav-rs/manifest-tools.txt
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

fail() {
    echo "make $action: $*" >&2
    exit 1
}

# remove_installed_files MANIFEST
remove_installed_files() {
    local path
    [[ -f $destination/$1 ]] || return 0
    while IFS= read -r path; do
        rm -f "$destination/$path"
    done <"$destination/$1"
    for path in share/h5trav-rs lib/cmake/h5trav lib/h5trav-rs; do
        [[ ! -d $destination/$path ]] || find "$destination/$path" -depth -type d -empty -delete
    done
}

# write_manifest MANIFEST
write_manifest() {
    install -D -m 644 /dev/null "$stage/$1"
    (cd "$stage" && find . ! -type d | cut -c 3- | sort >"$1")
}

# install_staged_files MANIFEST
install_staged_files() {
    local path
    write_manifest "$1"
    remove_installed_files "$1"
    while IFS= read -r path; do
        mkdir -p "$(dirname "$destination/$path")"
        cp -P --remove-destination "$stage/$path" "$destination/$path"
    done <"$stage/$1"
}

stage_library() {
    local target_directory=$build/lib/install hdf5_prefix installed_library text
    local release_directory=$target_directory/release soname source_directory=$stage/share/h5trav-rs
    [[ -n ${HDF5_DIR:-} ]] ||
        fail "set HDF5_DIR to the prefix of the HDF5 whose tools you use, such as a conda environment."
    hdf5_prefix=$(realpath -m "${HDF5_DIR/#\~\//$HOME/}")
    [[ -f $hdf5_prefix/include/hdf5.h ]] ||
        fail "$hdf5_prefix has no include/hdf5.h. HDF5_DIR must be the prefix of an HDF5."
    use_build_environment
    (cd "$root" && HDF5_DIR=$hdf5_prefix cargo build --release --locked --target-dir "$target_directory" \
        -p h5trav -p h5trav-run -p h5trav-loader -p h5trav-bench)
    soname=$(get_soname "$release_directory/libh5trav.so")

    install -D -t "$stage/bin" "$release_directory"/h5trav-{run,ab,gen}
    install -D "$release_directory/libh5trav_loader.so" "$stage/lib/h5trav-rs/loader.so"
    # An installed library for the other ABI is preserved.
    for installed_library in "$destination"/lib/libh5trav.so.[0-9]; do
        [[ ! -f $installed_library ]] || cp -p "$installed_library" "$stage/lib"
    done
    install "$release_directory/libh5trav.so" "$stage/lib/$soname"
    ln -s "$soname" "$stage/lib/libh5trav.so"
    install -m 644 -t "$stage/lib" "$release_directory/libh5trav.a"
    install -D -m 644 -t "$stage/include" "$root"/include/*.h

    mkdir -p "$stage/lib/pkgconfig" "$stage/lib/cmake/h5trav" "$source_directory"
    for template in pkgconfig/h5trav.pc cmake/h5trav/h5trav-config{,-version}.cmake; do
        text=$(<"$root/cmake/$(basename "$template").in")
        text=${text//@VERSION@/"$version"}
        printf '%s\n' "${text//@HDF5_DIR@/"$hdf5_prefix"}" >"$stage/lib/$template"
    done

    # The shim compiles the library for the HDF5 that it is building, so the source is installed too.
    (cd "$root" && cargo package --quiet --locked --no-verify --allow-dirty --target-dir "$target_directory")
    tar -xzmf "$target_directory/package/h5trav-$version.crate" -C "$source_directory" \
        --strip-components=1 --no-same-owner
}

case $action in
    install)
        stage_library
        install_staged_files $library_manifest
        echo "Installed into $destination. Try: $prefix/bin/h5trav-run h5ls -r FILE"
        ;;
    install-tools)
        stage_tools
        for link in "$stage"/bin/*; do
            installed_path=$destination/bin/${link##*/}
            [[ ! -e $installed_path || $(readlink "$installed_path") == "$(readlink "$link")" ]] ||
                fail "$installed_path belongs to another installation." \
                    "Choose another PREFIX, and put its bin directory first on PATH."
        done
        install_staged_files $tools_manifest
        echo "Installed $tools_description into $destination. Try: $prefix/bin/h5ls -r FILE"
        ;;
    dist)
        stage_tools
        write_manifest $tools_manifest
        archive_name=h5trav-tools-$version-hdf5-$("$stage/bin/h5ls" --version | awk '{ print $3 }')-$(uname -m)
        chmod 755 "$stage"
        tar -czf "$build/$archive_name.tar.gz" -C "$stage" --owner=0 --group=0 --transform "s|^\.|$archive_name|S" .
        echo "$build/$archive_name.tar.gz"
        ;;
    uninstall)
        [[ -f $destination/$library_manifest || -f $destination/$tools_manifest ]] ||
            fail "h5trav-rs is not installed in $destination"
        remove_installed_files $library_manifest
        remove_installed_files $tools_manifest
        ;;
esac
