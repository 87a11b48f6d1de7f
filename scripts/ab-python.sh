#!/usr/bin/env bash
# ab-python.sh tolerances|detector ARGUMENT...: the benchmarks whose files h5py writes, against conda-forge's tools.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
python=$build/env/test/bin/python stock_bin=$build/env/hdf5-2.2.0/bin library=$build/lib/2.2.0/release/libh5trav.so

create_environment test
run_quietly "$python" -m pip install -r "$root/tests/requirements.txt"
build_for_conda_hdf5 2.2.0
if [[ $1 == tolerances ]]; then
    exec "$python" "$root/bench/tolerances.py" --h5diff "$stock_bin/h5diff" --library "$library" "${@:2}"
fi
build_stock
build_runner
directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT
cd "$directory"
"$python" "$root/bench/detector.py" "$root/target/release/h5trav-ab" --peer "$stock_bin" --library "$library" "${@:2}"
