#!/usr/bin/env bash
# The progress line, in a real terminal of 70 columns.
# shellcheck source=scripts/harness.sh
source "$(dirname "$0")/../scripts/harness.sh"
slow_traversal=$scratch/slow-traversal

# capture_terminal COMMAND: appends every screen capture to ./all_screens, and writes the last one to ./final_screen.
capture_terminal() {
    local tmux_command=(tmux -S "$PWD/socket" -f /dev/null)
    "${tmux_command[@]}" new-session -d -x 70 -y 150 "$1; echo finished; sleep 60"
    for _ in $(seq 600); do
        "${tmux_command[@]}" capture-pane -p | sed '/^$/d' | tee -a all_screens >final_screen
        ! grep -q finished final_screen || break
        sleep 0.05
    done
    "${tmux_command[@]}" kill-server
    cat final_screen
}

# assert_progress_shown COMMAND: the progress line appears, and the final screen equals ./expected.
assert_progress_shown() {
    capture_terminal "$1"
    grep -E '^h5trav-rs: [0-9]+ objects, [0-9]+/s, .*\\u\{1b\}\[2J\\n/d[0-9]{7}$' all_screens
    echo finished >>expected
    diff expected final_screen
}

assert_progress_hidden() {
    capture_terminal "$1"
    if grep h5trav-rs all_screens; then false; fi
    grep finished final_screen
}

test_delayed_listing() {
    printf 'd%07d\n' $(seq 98 109) >expected
    assert_progress_shown "PRINT_FROM=100 $slow_traversal $1"
}

test_redirected_stderr() {
    assert_progress_hidden "$slow_traversal 2>log; $slow_traversal 2>&1 | cat >>log"
    [[ ! -s log ]]
}

# Each read takes 10 ms, so that the work exceeds the progress line's 2 s delay on any machine.
prepare_slow_reads() {
    cat >"$scratch/slow.c" <<'EOF'
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <unistd.h>
ssize_t pread64(int descriptor, void *buffer, size_t size, off64_t offset)
{
    usleep(10000);
    return syscall(SYS_pread64, descriptor, buffer, size, offset);
}
EOF
    cc -shared -fPIC "$scratch/slow.c" -o "$scratch/slow.so" &&
        "$root/target/release/h5trav-gen" plain 300 earliest "$scratch/a.h5" &&
        cp "$scratch"/{a,b}.h5
}

# test_tool_progress WRAPPER TOOL FILE: the progress line appears, and is cleared at the end.
test_tool_progress() {
    capture_terminal "$1 env H5TRAV_READAHEAD=0 LD_PRELOAD=$scratch/slow.so $build/shim/bin/$2 $scratch/a.h5 $3"
    if [[ $2 == h5diff ]]; then
        grep -E '^h5trav-rs: [0-9]+ objects' all_screens
    else
        grep -E '^h5trav-rs: copy [0-9]+%, 0:[0-9]+ left, /' all_screens
        grep -E '^h5trav-rs: verify [0-9]+%, 0:[0-9]+ left, /' all_screens
    fi
    [[ $(<final_screen) == finished ]]
}

test_dump_progress() {
    "$root/target/release/h5trav-gen" counts-in-small-chunks 2 earliest "$scratch/counts.h5"
    capture_terminal "env LD_PRELOAD=$scratch/slow.so $build/shim/bin/h5dump $scratch/counts.h5 >dump"
    grep -E '^h5trav-rs: .* [0-9]+% of /data$' all_screens
    [[ $(<final_screen) == finished ]]
}

compile_c_program "$slow_traversal" "$build/stock-prefix" "$build/shim/bin" "$root"/capi-tests/{progress,check}.c || exit
prepare_slow_reads || exit

run_test "a traversal without output shows and clears the progress line" assert_progress_shown "$slow_traversal"
run_test "a listing into a file shows and clears the progress line" assert_progress_shown \
    "PRINT_FROM=0 $slow_traversal >listing"
run_test "the progress line is cleared before a delayed listing" test_delayed_listing ""
run_test "the progress line is cleared before a delayed listing through a pipe" test_delayed_listing "| cat"
run_test "a listing on the terminal shows no progress line" assert_progress_hidden "PRINT_FROM=2 $slow_traversal"
run_test "a listing through a pipe shows no progress line" assert_progress_hidden "PRINT_FROM=2 $slow_traversal | cat"
run_test "the progress line is never written to a file or a pipe" test_redirected_stderr
run_test "H5TRAV_PROGRESS=0" assert_progress_hidden "H5TRAV_PROGRESS=0 $slow_traversal"
run_test "h5diff's comparison" test_tool_progress "" h5diff "$scratch/b.h5"
run_test "h5repack's phases" test_tool_progress "" h5repack "out.h5 --verify"
run_test "h5dump's values, into a file" test_dump_progress
run_test "SIGINT clears the progress line" test_tool_progress "timeout --foreground -s INT 3" h5diff "$scratch/b.h5"
print_summary
