"""Environment variables, and preloading into a process with an incompatible libhdf5 or none."""

import re
import subprocess

import pytest

from tools import BUILD_PAIRS, OUR_BUILDS, generate_file, get_conda_build, get_library_path, preload_directly


@pytest.mark.parametrize("ours", OUR_BUILDS)
def test_h5trav_stats_prints_one_line(ours):
    def get_stderr(value):
        return ours("h5ls -r in.h5", env={"H5TRAV_STATS": value}).stderr

    generate_file("in.h5", "hard", 10)
    for value in ["1", " Yes\r"]:
        assert re.fullmatch(r"h5trav-rs: 1 walks \(.*\), 24 links, 15 objects, .*\n", get_stderr(value))
    assert [get_stderr(value) for value in ["", "0", "off"]] == [""] * 3
    assert get_stderr("%n\x1b") == 'h5trav-rs: H5TRAV_STATS="%n\\u{1b}" is ignored: use 1 or 0\n'


@pytest.mark.parametrize(("stock", "ours"), BUILD_PAIRS)
def test_all_references_are_resolved_in_one_traversal(stock, ours):
    generate_file("in.h5", "references", 300)
    result = ours("h5dump in.h5", env={"H5TRAV_STATS": "1"})
    assert result.stdout == stock("h5dump in.h5").stdout
    # One traversal resolves the references, and the other builds h5dump's object tables.
    assert result.stderr.startswith("h5trav-rs: 2 walks")


@pytest.mark.parametrize(("stock", "ours"), BUILD_PAIRS)
def test_h5repack_validates_buffer_size(stock, ours):
    generate_file("in.h5", "scattered", 2)
    command = "h5repack -f GZIP=1 in.h5 out.h5"
    for value, message_count in [("", 0), ("64", 0), ("1 GiB", 0), ("1B", 0), ("536870912", 1)]:
        result = ours(command, env={"H5TOOLS_BUFSIZE": value})
        assert (result.status, len(result.stderr.splitlines())) == (0, message_count), value
        assert stock("h5diff in.h5 out.h5").status == 0
    for value in ["abc", "0", "-5", "17592186044416G", "%s%n"]:
        result = ours(command, env={"H5TOOLS_BUFSIZE": value})
        assert (
            result.status == 1 and f'H5TOOLS_BUFSIZE="{value}"' in result.stderr and "512M" in result.stderr
        )


@pytest.mark.parametrize(("tools_release", "library_release"), [("2.1.0", "2.2.0"), ("2.2.0", "2.1.0")])
def test_abi_mismatch_is_rejected(tools_release, library_release):
    generate_file("in.h5", "plain", 1)
    mismatched_tools = preload_directly(get_conda_build(tools_release)[0], library_release)
    # h5diff must exit with status 2, because status 1 means that the files differ.
    expected_statuses = {
        "h5ls -r in.h5": 1,
        "h5dump in.h5": 1,
        "h5diff in.h5 in.h5": 2,
        "h5repack in.h5 out.h5": 1,
    }
    for command, expected_status in expected_statuses.items():
        result = mismatched_tools(command)
        assert (result.status, result.stdout) == (expected_status, ""), command
        assert result.stderr.startswith(f"h5trav-rs: this process has HDF5 {tools_release}")


def test_process_without_libhdf5_is_unaffected():
    environment = {"LD_PRELOAD": get_library_path("2.2.0"), "LD_BIND_NOW": "1", "H5TRAV_STATS": "1"}
    result = subprocess.run(
        ["cat", "/proc/self/maps"], env=environment, capture_output=True, text=True, check=True
    )
    assert result.stderr == "" and "libh5trav.so" in result.stdout and "libhdf5" not in result.stdout
