#!/usr/bin/env bash
# Runs the C tests of one release (pinned, 2.1.0 or 2.2.0), or the `limits`. `make test` builds their prerequisites.
#
# A test in same/ must pass, and print identical output, with upstream's tools library and with ours.
# A test in ours/ covers behaviour that is missing or incorrect upstream.
# shellcheck source=scripts/harness.sh
source "$(dirname "$0")/../scripts/harness.sh"
test_directory=$root/capi-tests
pinned_prefix=$build/stock-prefix
memcheck=(valgrind --quiet --error-exitcode=98 --leak-check=full --child-silent-after-fork=yes)
export GRAPH_COUNT=$((50 * ${H5TRAV_TEST_MORE:-1}))

get_hdf5_prefix() { if [[ $1 == pinned ]]; then echo "$pinned_prefix"; else echo "$build/env/hdf5-$1"; fi; }

# compile_with_h5trav SOURCE RELEASE: compiles ./ours, linked to the shim's library or to libh5trav.so.
compile_with_h5trav() {
    local prefix lib=$build/lib/$2/release
    prefix=$(get_hdf5_prefix "$2")
    if [[ $2 == pinned ]]; then
        compile_c_program ours "$prefix" "$build/shim/bin" "$1" "$test_directory/check.c"
    else
        compile_c_program ours "$prefix" "$prefix/lib" "$1" "$test_directory/check.c" \
            -L"$lib" -Wl,-rpath,"$lib" -lh5trav
    fi
}

# test_against_stock SOURCE RELEASE
test_against_stock() {
    local prefix
    prefix=$(get_hdf5_prefix "$2")
    compile_c_program stock "$prefix" "$prefix/lib" "$1" "$test_directory/check.c"
    compile_with_h5trav "$@"
    H5TRAV_STATS=1 ./stock >stock.out 2>stock.err || { cat stock.err && false; }
    H5TRAV_STATS=1 ./ours >ours.out 2>ours.err || { cat ours.err && false; }
    diff --text stock.out ours.out | head -n 20
    # h5trav-rs ran only in ./ours, and printed only its statistics line to stderr.
    [[ ! -s stock.err && $(<ours.err) == "h5trav-rs: "*" in the library" && $(wc -l <ours.err) == 1 ]]
    GRAPH_COUNT=4 "${memcheck[@]}" ./ours >/dev/null
}

# test_with_valgrind SOURCE RELEASE
test_with_valgrind() {
    compile_with_h5trav "$@"
    "${memcheck[@]}" ./ours
}

test_pass_through_connector() {
    export HDF5_VOL_CONNECTOR='pass_through under_vol=0;under_info={}' GRAPH_COUNT=$((GRAPH_COUNT / 2))
    test_against_stock "$test_directory/same/references.c" "$1"
    test_against_stock "$test_directory/same/random_graphs.c" "$1"
    grep -aq 'connector pass_through' ours.out
}

# test_without_valgrind NAME RELEASE: for a test whose behaviour valgrind would change.
test_without_valgrind() {
    compile_with_h5trav "$test_directory/$1.c" "$2"
    ./ours
}

# test_allocation_failures RELEASE [WRAPPER...]
test_allocation_failures() {
    local prefix
    prefix=$(get_hdf5_prefix "$1")
    compile_c_program ours "$prefix" "$prefix/lib" "$test_directory/allocation.c" "$test_directory/check.c" \
        "$build/lib/$1/release/libh5trav.a" -Wl,--wrap=malloc,--wrap=realloc
    "${@:2}" ./ours
}

test_limit() {
    compile_with_h5trav "$test_directory/limits.c" 2.2.0
    ulimit -v $((4 << 20))
    LIMIT=$1 timeout 300 ./ours >out
    tail -n 1 out
}

test_abi() {
    cc -std=gnu11 -fsyntax-only -DOUR_HEADERS -I"$root/include" -I"$(get_hdf5_prefix "$1")/include" "$root/cmake/abi.c"
    for header in "$root"/include/*.h; do
        for language in "c -std=c99" "c++ -std=c++11"; do
            # shellcheck disable=SC2086 # Two options.
            cc -x $language -pedantic -Wall -Wextra -Werror -fsyntax-only -isystem "$(get_hdf5_prefix "$1")/include" "$header"
        done
    done
    nm -D --defined-only "$build/lib/$1/release/libh5trav.so" | cut -d ' ' -f 3 | LC_ALL=C sort | diff - <(list_exports)
}

release=${1:?expected pinned, 2.1.0, 2.2.0 or limits}
if [[ $release == limits ]]; then
    for name in deep names wide external odd; do
        run_test "limit: $name" test_limit "$name"
    done
    # Each case ends in _exit, so memory that is still in use is reachable, not leaked.
    for library_release in 2.1.0 2.2.0; do
        run_test "failed allocations, under valgrind ($library_release)" test_allocation_failures $library_release \
            "${memcheck[@]}" --errors-for-leak-kinds=definite --show-leak-kinds=definite
    done
else
    run_test "the ABI, with our headers ($release)" test_abi "$release"
    run_test "the pass-through connector ($release)" test_pass_through_connector "$release"
    for source in "$test_directory"/same/*.c; do
        run_test "${source#"$test_directory/"} ($release)" test_against_stock "$source" "$release"
    done
    for source in "$test_directory"/ours/*.c; do
        run_test "${source#"$test_directory/"} ($release)" test_with_valgrind "$source" "$release"
    done
fi
if [[ $release == 2.* ]]; then
    run_test "two threads ($release)" test_without_valgrind threads "$release"
    run_test "read-ahead ($release)" test_without_valgrind read_ahead "$release"
    run_test "out of memory in libhdf5 ($release)" test_without_valgrind shortage "$release"
    run_test "failed allocations ($release)" test_allocation_failures "$release"
fi
print_summary
