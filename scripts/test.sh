#!/usr/bin/env bash
# test.sh PART...      runs those parts of scripts/test.mk, after the builds that they need
# test.sh --step NAME  runs one target of that file
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$root"

# One release for each ABI.
conda_releases=(2.1.0 2.2.0)
PATH=$build/env/test/bin:$PATH
export HDF5_SOURCE_TREE=$hdf5_source PYTHONDONTWRITEBYTECODE=1
export CMAKE_C_COMPILER_LAUNCHER=ccache HOST_CC="ccache cc" CCACHE_BASEDIR=$root CCACHE_DIR=${CCACHE_DIR:-$build/ccache}

run_pytest() { pytest --quiet --tb=short --numprocesses "$job_count" -p no:cacheprovider "$@"; }

step_environment() {
    for name in build test "${conda_releases[@]/#/hdf5-}"; do create_environment "$name"; done
    run_quietly pip install -r tests/requirements.txt
}

step_release-environment() { create_environment test-release; }

step_samples() { scripts/setup.sh samples "$build/samples"; }

step_stock-tools() { build_stock; }

step_shim-tools() { build_shim; }

step_shim-tests() {
    use_build_environment
    run_quietly make -C "$build/shim/tools" -j "$job_count"
}

step_drop-in-tests() {
    configure_hdf5 "$build/drop-in" "${shared_release_options[@]}" -DBUILD_TESTING=ON "$shim_option" \
        -DH5TRAV_RS_SCOPE=h5trav
    CARGO_PROFILE_RELEASE_OPT_LEVEL=0 run_quietly make -C "$build/drop-in/tools" -j "$job_count"
}

# Installs h5trav-run with a library for each ABI, as `make install` does.
step_preload() {
    local prefix=$build/launcher
    build_for_conda_hdf5 2.2.0
    # With this copy, cargo compiles the dependencies once.
    [[ -d $build/lib/2.1.0 ]] || cp -a "$build/lib/2.2.0" "$build/lib/2.1.0"
    build_for_conda_hdf5 2.1.0
    run_quietly cargo build --release --locked --target-dir "$build/lib/launcher" -p h5trav-run -p h5trav-loader
    install -D -t "$prefix/bin" "$build/lib/launcher/release/h5trav-run"
    install -D "$build/lib/launcher/release/libh5trav_loader.so" "$prefix/lib/h5trav-rs/loader.so"
    ln -srf -t "$prefix/lib" "$build/lib/2.1.0/release/libh5trav.so.1" "$build/lib/2.2.0/release/libh5trav.so.2"
}

# The runner is built unoptimised, because the tests do not use its timings.
step_runner() {
    local prefix=$build/env/hdf5-2.2.0
    CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off build_runner
    build_walk_program "$prefix/bin" "$prefix" "$prefix/lib"
}

# The tests only link this library, or list its symbols.
step_pinned-library() {
    disable_optimisation
    build_library pinned "$build/stock-prefix"
}

step_lint() {
    # build.rs defines this list for the glue.
    local files replaced_flag="-DGLUE_REPLACED(X)=X(h5tools_init)"
    use_build_environment
    cargo fmt --all --check
    HDF5_DIR=$build/env/hdf5-2.2.0 cargo clippy --quiet --locked --workspace --all-targets -- -D warnings
    HDF5_DIR=$build/env/hdf5-2.1.0 cargo clippy --quiet --locked -- -D warnings
    mapfile -t files < <(find src bench capi-tests cmake tests -name '*.[ch]')
    clang-format --dry-run --Werror "${files[@]}"
    cppcheck --quiet --error-exitcode=1 --enable=warning,portability --inline-suppr --language=c \
        --force "$replaced_flag" '-DH5_VERSION_GE(major,minor,patch)=1' "${files[@]}"
    cc -fsyntax-only "$replaced_flag" -Wall -Wextra -Werror -isystem "$build/env/hdf5-2.2.0/include" src/hdf5/sys/glue.c
    mapfile -t files < <(find scripts capi-tests conda tests -name '*.sh')
    shellcheck --external-sources .ci/run "${files[@]}"
    cmake-lint --suppress-decorations cmake/*.cmake scripts/szip/*.cmake
    ruff format --quiet --check bench scripts tests
    ruff check --quiet bench scripts tests
    mypy --strict --cache-dir "$build/mypy" bench scripts
}

step_unit() { make --no-print-directory check; }

step_upstream() {
    use_build_environment
    for directory in shim drop-in; do
        echo "Upstream's tests of the tools, in build/$directory:"
        ctest --test-dir "$build/$directory" --parallel "$job_count" --no-tests=error --output-on-failure \
            -R '^H5(DUMP|LS|DIFF|REPACK|STAT|FC|COPY)' | grep -Ev '^ +Start +[0-9]+:| Passed +[0-9.]+ sec|\(Disabled\)|^$'
    done
    run_pytest tests/upstream_suite
}

step_tools() { run_pytest tests/tools; }

step_storage() { run_pytest tests/tools/slow_storage.py; }

step_c() { printf '%s\n' "${conda_releases[@]}" | xargs -n 1 -P "$job_count" capi-tests/run.sh; }

step_c-pinned() { capi-tests/run.sh pinned; }

step_limits() { capi-tests/run.sh limits; }

step_progress() { tests/progress.sh; }

step_install() { tests/install-tools.sh; }

step_archive() { tests/archive.sh; }

step_launcher() { tests/launcher.sh; }

step_conda() { tests/conda.sh; }

step_shim() { tests/shim.sh; }

if [[ $1 == --step ]]; then
    "step_$2"
    echo "== $2 took $SECONDS s"
else
    # Only `make test-release` uses link-time optimisation.
    [[ $1 == release ]] || export CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16
    make --file scripts/test.mk --no-print-directory --keep-going --jobs "$job_count" --output-sync=target "$@"
    echo "All of \"$*\" passed in $SECONDS s."
fi
