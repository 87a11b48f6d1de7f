#!/usr/bin/env bash
set -euo pipefail

[[ -z ${OWN_RUST:-} ]] || PATH=$OWN_RUST/bin:$PATH
export HDF5_DIR=$PREFIX LIBCLANG_PATH=$BUILD_PREFIX/lib BINDGEN_EXTRA_CLANG_ARGS=--sysroot=$CONDA_BUILD_SYSROOT
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$CC
unset CARGO_BUILD_TARGET

mkdir -p built
cargo build --release --locked --target-dir built --message-format=json-render-diagnostics >built/messages.json
cmake -DCARGO=cargo -DTARGET_DIRECTORY="$PWD/built" -P cmake/licences.cmake

install built/release/libh5trav.so "$PREFIX/lib/libh5trav.so.2"
ln -s libh5trav.so.2 "$PREFIX/lib/libh5trav.so"
install -m 644 -t "$PREFIX/include" include/*.h
# glibc searches these subdirectories before each directory of a tool's RPATH: tls up to glibc 2.36, and
# glibc-hwcaps from 2.33 on.
for subdirectory in tls glibc-hwcaps/x86-64-v2; do
    scripts/bind.sh "$PREFIX/lib" $subdirectory
done
