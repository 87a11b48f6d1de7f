#!/usr/bin/env bash
# `make ab`: builds both sets of tools and the runner, and forwards its arguments to the runner.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
conda_prefix=$build/env/hdf5-2.2.0

build_stock
build_shim
build_for_conda_hdf5 2.2.0
"$root/scripts/setup.sh" samples "$build/samples"
for toolset in stock shim; do
    build_walk_program "$build/$toolset/bin" "$build/stock-prefix" "$build/$toolset/bin"
done
build_walk_program "$conda_prefix/bin" "$conda_prefix" "$conda_prefix/lib"
compile_c_program "$build/h5trav-blocks" "$build/stock-prefix" "$build/shim/bin" "$root/bench/c/blocks.c"
build_runner

exec "$root/target/release/h5trav-ab" --original "$build/stock/bin" --shim "$build/shim/bin" \
    --peer "$conda_prefix/bin" --library "$build/lib/2.2.0/release/libh5trav.so" \
    --real "$build/samples/pymatreader/test_epochs_onefile_h5.set" \
    --work "$build/ab" --json "$build/ab.json" ${FILE:+"--file=${FILE/#\~\//$HOME/}"} "$@"
