"""Runs a sample of h5diff, h5repack, h5dump and h5ls commands under valgrind.

They use the shim build, all of which valgrind can instrument.
"""

import random
from pathlib import Path

import pytest
from wide import ExtendedRandomFile
from writer import RandomFile

from tools import SHIM, Tools, list_seeds

SUPPRESSIONS = Path(__file__).with_name("upstream.supp")
VALGRIND = Tools(
    SHIM.bin_directory, ("valgrind", "--quiet", "--error-exitcode=98", f"--suppressions={SUPPRESSIONS}")
)
SEEDS = list_seeds(3)


def assert_no_memory_error(command, expected_status, seed):
    # A small buffer splits each dataset into tiles.
    result = VALGRIND(command, env={"H5TOOLS_BUFSIZE": ["", "2K"][seed % 2], "H5TRAV_THREADS": "2"})
    assert result.status == expected_status, f"{command}\n{result.stderr}"


@pytest.mark.parametrize("seed", SEEDS)
def test_h5diff_has_no_memory_error(seed):
    array_count = RandomFile("a.h5", seed).array_count
    RandomFile("b.h5", seed, storage_seed=1, changed_array_index=random.Random(seed).randrange(array_count))
    assert_no_memory_error(f"h5diff {['-v2', '-r -d 0.5', '-q -p 0.01'][seed % 3]} a.h5 b.h5", 1, seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_h5repack_has_no_memory_error(seed):
    ExtendedRandomFile("in.h5", seed)
    options = ["-f SHUF -f GZIP=1 -f FLET", "-f LZF -l CHUNK=4x3", "-n -f ZSTD=1", "-l CONTI", ""][seed % 5]
    assert_no_memory_error(f"h5repack --verify -m 1 {options} in.h5 out.h5", 0, seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_h5dump_and_h5ls_have_no_memory_error(seed):
    ExtendedRandomFile("in.h5", seed)
    assert_no_memory_error(f"{['h5dump', 'h5ls -rdv'][seed // 2 % 2]} in.h5", 0, seed)
