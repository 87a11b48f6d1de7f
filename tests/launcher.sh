#!/usr/bin/env bash
# `make install`, the launcher, and the C example of the manual, run outside the checkout as a user would.
# shellcheck source=scripts/harness.sh
source "$(dirname "$0")/../scripts/harness.sh"
conda_prefix=$build/env/hdf5-2.2.0
# Each test uses an installation that was staged and then moved.
moved_prefix=$scratch/moved
prefix_with_space="$scratch/with space"
sample=$scratch/sample.h5
launcher=$moved_prefix/bin/h5trav-run
unset HDF5_DIR
disable_optimisation
use_build_environment
PATH=$conda_prefix/bin:$PATH:$build/env/test-release/bin

test_install() {
    make -C "$root" install HDF5_DIR="$build/env/hdf5-2.1.0" PREFIX=/opt/h5trav DESTDIR="$PWD/stage"
    make -C "$root" install HDF5_DIR="$conda_prefix" PREFIX=/opt/h5trav DESTDIR="$PWD/stage"
    mv stage/opt/h5trav "$moved_prefix"
    cp -a "$moved_prefix" "$prefix_with_space"
    objdump -p "$moved_prefix/lib/libh5trav.so" | grep 'SONAME *libh5trav.so.2$'
    test -f "$moved_prefix/share/h5trav-rs/cmake/h5trav-rs.cmake"
    "$moved_prefix/bin/h5trav-gen" hard 3 earliest "$sample"
}

test_uninstall() {
    mkdir -p "my prefix/bin"
    touch "my prefix/bin/user-file"
    make -C "$root" install HDF5_DIR="$conda_prefix" PREFIX="$PWD/my prefix"
    make -C "$root" uninstall PREFIX="$PWD/my prefix"
    [[ $(find . ! -type d) == "./my prefix/bin/user-file" ]]
}

test_launcher() {
    cp "$sample" 'a "b".h5'
    H5TRAV_STATS=1 "$1/bin/h5trav-run" h5dump -n 'a "b".h5' >ours 2>errors
    h5dump -n 'a "b".h5' | cmp - ours
    [[ $(<errors) == "h5trav-rs: 2 walks"* ]]
}

test_arguments_signals_and_status() {
    local status=0
    [[ $("$launcher" --version) == "h5trav-run "* && $("$launcher" --help) == *Usage:* ]]
    [[ $("$launcher" h5ls --version) == "h5ls: Version 2.2.0" && $("$launcher" h5dump --help) == *"usage: h5dump"* ]]
    "$launcher" h5diff "$sample" missing.h5 || status=$?
    ((status == 2))

    # h5dump blocks while it opens the pipe.
    mkfifo pipe
    "$launcher" h5dump pipe &
    until [[ $(readlink "/proc/$!/exe") == */h5dump ]]; do sleep 0.05; done
    kill -TERM $!
    wait $! || status=$?
    ((status == 143))

    # Rust ignores SIGPIPE, which the tool must not inherit.
    "$moved_prefix/bin/h5trav-gen" plain 5000 earliest long.h5
    { env --default-signal=PIPE "$launcher" h5ls -r long.h5 || echo $? >status; } | head -n 1
    (($(<status) == 141))
    [[ $(env --ignore-signal=PIPE "$launcher" grep SigIgn /proc/self/status) == \
        "$(env --ignore-signal=PIPE grep SigIgn /proc/self/status)" ]]
}

test_sanitized_program() {
    echo 'int main(int argc, char **argv) { char *buffer = __builtin_malloc(1); return buffer[argc - 1] = 0; }' >sanitized.c
    cc -fsanitize=address sanitized.c -o sanitized
    export ASAN_OPTIONS=detect_leaks=0
    "$launcher" ./sanitized
    assert_fails_with heap-buffer-overflow "$launcher" ./sanitized overflow
}

# h5repack needs only libhdf5's public API, unless it is given a driver.
test_unsupported_release() {
    cc -shared -fPIC -x c - -o later.so <<'EOF'
char H5_lib_vers_info_g[] = "HDF5 library version: 2.9.0";
int H5get_libversion(unsigned *major, unsigned *minor, unsigned *patch) { return *major = 2, *minor = 9, *patch = 0; }
EOF
    export HDF5_DISABLE_VERSION_CHECK=2 LD_PRELOAD=$PWD/later.so
    assert_runs_as_stock 'does not support HDF5 2\.9' h5ls
    "$launcher" h5repack --verify -m 1 -f ZSTD=1 "$sample" copy.h5
    h5dump -p -H copy.h5 | grep 32015
    # Only our h5diff decodes Zstandard without a plugin.
    "$launcher" h5diff "$sample" copy.h5
    "$launcher" h5repack --src-vfd-name=sec2 "$sample" upstream.h5 2>&1 | grep 'delegating the copy to upstream'
    h5diff "$sample" upstream.h5
}

# Each tool that a command starts loads the library for its ABI exactly once.
test_child_processes() {
    export H5TRAV_STATS=1
    cat >nightly.sh <<EOF
h5ls "$sample"
echo "$sample" | xargs "$build/env/hdf5-2.1.0/bin/h5ls"
echo 'all: ; h5diff $sample $sample' | make -f -
python3 -c 'import subprocess; subprocess.run(["h5stat", "$sample"], check=True)'
"$build/shim/bin/h5ls" "$sample"
EOF
    "$1/bin/h5trav-run" sh -e nightly.sh 2>errors
    [[ $(grep -c '^h5trav-rs: [0-9] walks' errors) == 5 && $(wc -l <errors) == 5 ]]
}

test_c_api_caller() {
    cat >caller.c <<'EOF'
#include <h5trav.h>
#include <stdio.h>
int main(int argc, char **argv)
{
    puts("started");
    return h5trav_print(H5Fopen(argv[argc - 1], H5F_ACC_RDONLY, H5P_DEFAULT));
}
EOF
    compile_c_program h5caller "$conda_prefix" "$conda_prefix/lib" caller.c -no-pie -Wl,-z,lazy
    H5TRAV_STATS=1 "$launcher" ./h5caller "$sample" >out 2>&1
    [[ $(grep -c started out) == 1 ]]
    grep '^h5trav-rs: 1 walks' out
}

# assert_runs_as_stock PATTERN COMMAND...: COMMAND prints stock's output, and one warning that matches PATTERN.
assert_runs_as_stock() {
    H5TRAV_STATS=1 "$launcher" "${@:2}" -r "$sample" >ours 2>errors
    "${@:2}" -r "$sample" | cmp - ours
    [[ $(wc -l <errors) == 1 ]]
    grep -E "runs without h5trav-rs: .*$1" errors
}

test_fallback_to_stock() {
    local status=0
    create_environment hdf5-1.14.6
    assert_runs_as_stock 'linked statically.*make install-tools' "$build/env/hdf5-1.14.6/bin/h5ls"

    mkdir direct
    find "$build/stock/tools/lib" -name '*.c.o' -exec cc -shared -Wl,-Bsymbolic-functions \
        -o "direct/$(readlink "$build/stock/bin/libhdf5_tools.so")" {} +
    LD_LIBRARY_PATH=$PWD/direct assert_runs_as_stock -Bsymbolic-functions "$build/stock/bin/h5ls"

    cp -a "$moved_prefix" single-abi
    rm single-abi/lib/libh5trav.so.1
    launcher=single-abi/bin/h5trav-run assert_runs_as_stock 'no library is installed for HDF5 2\.1' \
        "$build/env/hdf5-2.1.0/bin/h5ls"

    "$launcher" h5none || status=$?
    ((status == 127))
}

test_installed_runner() {
    cp "$sample" input.h5
    chmod a-w input.h5
    "$prefix_with_space/bin/h5trav-ab" --file input.h5 --runs 1 --work . >table
    (($(grep -c '| same[ ,]' table) == 7))
    cmp input.h5 "$sample"
}

# extract_example LANGUAGE: prints the first LANGUAGE code block of docs/c-api.md.
extract_example() {
    awk -v start="\`\`\`$1" '$0 == start { in_block = 1; next } in_block && /^```/ { exit } in_block' \
        "$root/docs/c-api.md"
}

test_example_with_pkg_config() {
    local flags
    extract_example c >list.c
    read -ra flags < <(PKG_CONFIG_PATH=$moved_prefix/lib/pkgconfig pkg-config --cflags --libs h5trav)
    cc -std=c99 -Wall -Werror list.c "${flags[@]}" -o list
    c++ -x c++ list.c "${flags[@]}" -o list++
    [[ $(./list "$sample" | grep -c item) == 3 && $(./list++ "$sample") == "$(./list "$sample")" ]]
}

test_example_with_cmake() {
    extract_example c >list.c
    extract_example cmake | sed "s/h5trav::h5trav/h5trav::$1/" >CMakeLists.txt
    cmake -B build -DCMAKE_PREFIX_PATH="$prefix_with_space"
    cmake --build build
    [[ $(build/list "$sample" | grep -c item) == 3 ]]
}

test_reference_without_tools_library() {
    local flags source=$root/capi-tests/lone_reference.c
    cc "$source" -I"$moved_prefix/include" -I"$conda_prefix/include" -L"$moved_prefix/lib" -L"$conda_prefix/lib" \
        -Wl,-rpath,"$moved_prefix/lib:$conda_prefix/lib" -Wl,--as-needed -lh5trav -lhdf5_tools -lhdf5 -o with_manual_flags
    read -ra flags < <(PKG_CONFIG_PATH=$moved_prefix/lib/pkgconfig pkg-config --cflags --libs h5trav)
    cc "$source" "${flags[@]}" -o with_pkg_config
    cp "$source" list.c
    extract_example cmake >CMakeLists.txt
    cmake -B build -DCMAKE_PREFIX_PATH="$moved_prefix"
    cmake --build build
    for program in ./with_manual_flags ./with_pkg_config build/list; do
        [[ $(H5TOOLS_BUFSIZE=8 $program "$sample") == " \"$sample/\" \"$sample/\"" ]]
    done
}

test_old_hdf5() {
    mkdir -p old/include
    touch old/include/hdf5.h
    printf '#define H5_VERS_MAJOR 1\n#define H5_VERS_MINOR 10\n' >old/include/H5public.h
    if HDF5_DIR=$PWD/old cargo check --manifest-path "$root/Cargo.toml" 2>errors; then false; fi
    grep 'needs HDF5 1.14 or later, but found 1.10' errors
}

run_test "make install" test_install
run_test "make uninstall" test_uninstall
run_test "the launcher" test_launcher "$moved_prefix"
run_test "the launcher, from a path with a space" test_launcher "$prefix_with_space"
run_test "arguments, signals and exit status" test_arguments_signals_and_status
run_test "a script, xargs, make and Python, with both ABIs" test_child_processes "$moved_prefix"
run_test "the same, from a path with a space" test_child_processes "$prefix_with_space"
run_test "a program with AddressSanitizer" test_sanitized_program
run_test "an unsupported HDF5 release" test_unsupported_release
run_test "a program that calls the C API" test_c_api_caller
run_test "tools that cannot be rebound fall back to stock" test_fallback_to_stock
run_test "the installed runner" test_installed_runner
run_test "the example, with pkg-config" test_example_with_pkg_config
run_test "the example, with find_package" test_example_with_cmake h5trav
run_test "the example, linked statically" test_example_with_cmake static
run_test "a caller that formats a reference, linked in three ways" test_reference_without_tools_library
run_test "an HDF5 that is too old" test_old_hdf5
print_summary
