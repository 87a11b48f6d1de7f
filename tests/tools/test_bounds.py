"""Bounds on resource usage relative to the stock tools, for the metrics that are deterministic."""

import os
import shutil

import h5py
import pytest

from tools import BUILD_PAIRS, generate_file, sample_cases

STOCK_TOOLS, OUR_TOOLS = BUILD_PAIRS[2]
OBJECT_COUNT_BY_SHAPE = {
    "columns": 5000,
    "dense": 2500,
    "logger": 12000,
    "long": 5000,
    "long-groups": 4000,
    "image": 8000,
}
OBJECT_COUNT_BY_SHAPE |= {
    "shared-messages": 4000,
    "notes": 4000,
    "chunks": 300,
    "attributes": 2000,
    "types": 3000,
    "deep": 300,
}
COMMANDS = [
    "h5ls -r",
    "h5ls -rv",
    "h5ls -rd",
    "h5stat",
    "h5dump -n",
    "h5dump -n 1",
    "h5dump -N /nothing",
    "h5dump -p",
    "h5diff copy.h5",
]


def generate_identical_files(shape, object_count, file_format):
    generate_file("in.h5", shape, object_count, file_format)
    shutil.copy("in.h5", "copy.h5")


@pytest.mark.parametrize("file_format", ["earliest", "latest"])
@pytest.mark.parametrize("shape", OBJECT_COUNT_BY_SHAPE)
def test_bytes_read_are_at_most_twice_stock(shape, file_format):
    generate_identical_files(shape, OBJECT_COUNT_BY_SHAPE[shape], file_format)
    for command in sample_cases(
        COMMANDS, list(OBJECT_COUNT_BY_SHAPE).index(shape) + 2 * (file_format == "latest")
    ):
        # Each worker process reads shared metadata again, and the parent reads its output from a pipe.
        env = {"H5TRAV_THREADS": "1"}
        stock_result, our_result = STOCK_TOOLS(f"{command} in.h5"), OUR_TOOLS(f"{command} in.h5", env=env)
        assert (our_result.status, our_result.stdout) == (0, stock_result.stdout), command
        assert our_result.bytes_read <= 2 * stock_result.bytes_read, command


def test_link_names_larger_than_metadata_cache_are_not_reread():
    with h5py.File("in.h5", "w", libver=("v110", "v110")) as file:
        file["d"] = 1
        for n in range(130_000):
            file.id.links.create_hard(b"%020d" % n, file.id, b"d")
    stock_result, our_result = STOCK_TOOLS("h5ls -r in.h5"), OUR_TOOLS("h5ls -r in.h5")
    assert (our_result.status, our_result.stdout) == (0, stock_result.stdout)
    assert our_result.bytes_read < stock_result.bytes_read / 5


@pytest.mark.parametrize("command", ["h5ls -r", "h5dump -H", "h5diff copy.h5", "h5stat"])
def test_address_space_is_at_most_50_mb_above_stock(command):
    generate_identical_files("scattered", 1000, "earliest")
    # Stock fails under the lowest limit, so the first limit that suffices is within 20 MB of its minimum.
    stock_limit_mb = next(
        mb for mb in range(20, 999, 20) if STOCK_TOOLS(f"{command} in.h5", f"--as={mb * 10**6}").status == 0
    )
    assert stock_limit_mb > 20
    # Evicting the files from the page cache triggers read-ahead.
    for path in ("in.h5", "copy.h5"):
        with open(path) as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    assert OUR_TOOLS(f"{command} in.h5", f"--as={(stock_limit_mb + 30) * 10**6}").status == 0
