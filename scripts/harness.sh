# shellcheck shell=bash
# The harness of the shell tests: `run_test` runs one test, and `print_summary` sets the script's exit status.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
pass_count=0
failure_count=0

# run_test NAME COMMAND...: runs a test in a new directory. The test fails at its first failing command.
run_test() {
    local directory status start_seconds=$SECONDS
    directory=$(mktemp -d "$scratch/test.XXXXXX")
    # Not in a condition, where bash would ignore -e.
    (
        set -eux -o pipefail
        cd "$directory"
        "${@:2}"
    ) >"$scratch/log" 2>&1
    status=$?
    if ((status == 0)); then
        pass_count=$((pass_count + 1))
        echo "ok after $((SECONDS - start_seconds)) s: $1$(sed -n 's/^measured:/:/p' "$scratch/log")"
    else
        failure_count=$((failure_count + 1))
        echo "FAILED: $1"
        tail -n 40 "$scratch/log" | cut -c 1-300
    fi
    rm -rf "$directory"
}

# assert_fails_with PATTERN COMMAND...: COMMAND exits with status 1, and its output matches PATTERN.
assert_fails_with() {
    local status=0
    "${@:2}" >failure_output 2>&1 || status=$?
    cat failure_output
    ((status == 1))
    grep -Eq -- "$1" failure_output
}

print_summary() {
    echo "$pass_count passed, $failure_count failed"
    ((failure_count == 0))
}
