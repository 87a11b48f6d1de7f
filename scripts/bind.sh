#!/usr/bin/env bash
# bind.sh LIBDIR SUBDIRECTORY: makes the installed tools that load their libraries from LIBDIR use h5trav-rs.
#
# LIBDIR contains libh5trav.so and upstream's libhdf5_tools.so. This script writes an empty library with
# upstream's soname into LIBDIR/SUBDIRECTORY. A tool that finds that library first loads libh5trav.so, and then
# upstream's library.
set -euo pipefail
mkdir -p "$1/$2"
soname=$("${OBJDUMP:-objdump}" -p "$1/libhdf5_tools.so" | awk '$1 == "SONAME" { print $2 }')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

link_empty_library() { "${CC:-cc}" -shared -nostdlib -x c /dev/null -x none "$@"; }

# For a library without a soname, the linker records the file name as the dependency.
link_empty_library -o "$scratch/libhdf5_tools.so"
# Unlike a RUNPATH, an RPATH takes precedence over LD_LIBRARY_PATH.
link_empty_library -o "$1/$2/$soname" -Wl,-soname,"$soname" -Wl,--no-as-needed "$1/libh5trav.so" \
    -L"$scratch" -lhdf5_tools -Wl,--disable-new-dtags,-rpath,"\$ORIGIN/$(realpath --relative-to="$1/$2" "$1")"
