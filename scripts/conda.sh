#!/usr/bin/env bash
# `make conda`: builds conda/recipe.yaml into build/conda, with the Rust on PATH, and prints the package's path.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

command -v rustc >/dev/null || { echo "make conda: install Rust 1.100 or later." >&2 && exit 1; }
create_environment rattler-build
rm -f "$build"/conda/*/h5trav-rs-*.conda
echo "Building the conda package"
H5TRAV_RUST=$(cd "$root" && rustc --print sysroot) run_quietly "$build/env/rattler-build/bin/rattler-build" build \
    --recipe "$root/conda/recipe.yaml" --channel "${CONDA_CHANNEL:-conda-forge}" --output-dir "$build/conda"
ls "$build"/conda/*/h5trav-rs-*.conda
