"""No tool exits with status 0 after it has read only part of a file."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from writer import create_bzip2_dataset, write_master_file

from tools import BUILD_PAIRS, OUR_BUILDS


def test_file_descriptor_exhaustion_fails_unless_hard_limit_is_higher():
    command = "h5dump -g /links in.h5"
    write_master_file("in.h5")
    for stock, ours in BUILD_PAIRS:
        result = ours(command, "--nofile=64")
        assert result.status == 1 and "too many open files" in result.stderr
        raised_limit_result = ours(command, "--nofile=64:1000")
        assert (raised_limit_result.status, raised_limit_result.stdout) == (0, stock(command).stdout)


def test_h5ls_fails_if_external_link_exhausts_file_descriptors():
    for n in range(40):
        with h5py.File(f"{n}.h5", "w") as file:
            file["next"] = h5py.ExternalLink(f"{n + 1}.h5", "/") if n < 39 else 1
    for ours in OUR_BUILDS:
        # libhdf5 follows at most 16 links in one path.
        result = ours("h5ls -r --follow-symlinks 0.h5", "--nofile=12")
        assert result.status == 1 and "too many open files" in result.stderr


def test_h5ls_fails_on_unreadable_values():
    with h5py.File("in.h5", "w") as file:
        create_bzip2_dataset(file, "d", np.zeros(5000))
    assert [(ours("h5ls in.h5").status, ours("h5ls -d in.h5").status) for ours in OUR_BUILDS] == [(0, 1)] * 3


@pytest.mark.parametrize("command", ["h5ls -v in.h5", "h5ls -v in.h5/d", "h5ls --verbose -r in.h5"])
def test_h5ls_fails_on_unreadable_attributes(command):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("d", data=[1]).attrs["damaged"] = 1
    assert [ours(command).status for ours in OUR_BUILDS] == [0] * 3
    # The attribute name is followed by the datatype message, whose first byte holds the version.
    intact_bytes = Path("in.h5").read_bytes()
    Path("in.h5").write_bytes(intact_bytes.replace(b"damaged\0\x10", b"damaged\0\xf0"))
    for ours in OUR_BUILDS:
        result = ours(command)
        assert result.status == 1 and 'cannot read "/d"' in result.stderr
