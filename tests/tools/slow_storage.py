"""Read-ahead on the A/B runner's slow file system. It needs FUSE, so only `make test-release` runs it."""

from pathlib import Path

import pytest
from runner import create_h5ls_wrapper, run_ab_runner


@pytest.mark.parametrize("read_ahead", [1, 0])
def test_read_ahead_starts_on_slow_storage_and_changes_no_result(read_ahead):
    script = f'H5TRAV_READAHEAD={read_ahead} "$real" "$@" 2>>"$0.errors"; tail -n 1 "$0.errors" >&2; exit'
    options = [
        "--suite",
        "shapes",
        "--format",
        "earliest",
        "--shape",
        "scattered",
        "--objects",
        "300",
        "--storage",
        "slow",
    ]
    _, report, rows = run_ab_runner(*options, "--tool", "h5ls -r", bin_directory=create_h5ls_wrapper(script))
    assert rows[0]["agree"] is True, report
    assert f"({read_ahead} with read-ahead)" in Path("bin/h5ls.errors").read_text()
