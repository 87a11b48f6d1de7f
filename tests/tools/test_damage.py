"""Files with incorrect hard link counts, unreadable objects and random corruption."""

import os
import random
import shutil
import signal
from pathlib import Path

import h5py
import pytest
from writer import get_address, list_paths, overwrite_bytes

from tools import BUILD_PAIRS, HDF5_SOURCE, OUR_BUILDS, generate_file, list_seeds


def test_incorrect_link_count_loses_no_object():
    with h5py.File("in.h5", "w") as file:
        file["a/d"] = [5]
        file["alias"], file["e"], file["a/root"] = file["a"], file["a/d"], file["/"]
        header_addresses = [get_address(file[name]) for name in "/ae"]
    shutil.copy("in.h5", "intact.h5")
    for header_address in header_addresses:
        # A version 1 object header stores the hard link count at offset 4.
        overwrite_bytes(header_address + 4, b"\1")
    for stock, ours in BUILD_PAIRS:
        expected = stock("h5ls -r intact.h5")
        assert ours("h5ls -r in.h5") == expected
        assert ours("h5repack in.h5 out.h5").status == 0
        assert stock("h5ls -r out.h5") == expected
        assert "(0): 5" in stock("h5dump -d /alias/d out.h5").stdout


def test_stock_duplicates_objects_whose_link_count_is_too_low():
    with h5py.File("in.h5", "w") as file:
        file["a/d"] = [5]
        file["alias"], file["e"] = file["a"], file["a/d"]
        header_addresses = [get_address(file[name]) for name in "ae"]
    expected = OUR_BUILDS[0]("h5dump -n in.h5").stdout
    for header_address in header_addresses:
        overwrite_bytes(header_address + 4, b"\1")
    for stock, ours in BUILD_PAIRS:
        assert ours("h5dump -n in.h5").stdout == expected != stock("h5dump -n in.h5").stdout
        assert stock("h5repack in.h5 out.h5").status == 0
        with h5py.File("out.h5") as file:
            assert list(file["alias"]) == [] and file["e"] != file["a/d"]


@pytest.mark.parametrize("ours", OUR_BUILDS)
def test_traversal_continues_after_a_damaged_object_and_then_fails(ours):
    with h5py.File("in.h5", "w") as file:
        file["a"] = file["c"] = [1]
        header_address = get_address(file.create_dataset("b", data=[1]))
    overwrite_bytes(header_address, bytes(16))
    expected_message = 'h5trav-rs: cannot read "/b" in "in.h5": bad object header version number\n'
    listing = ours("h5ls -r in.h5")
    assert (listing.status, list_paths(listing), listing.stderr) == (1, ["/", "/a", "/c"], expected_message)
    assert " dataset    /c\n" in ours("h5dump -n in.h5").stdout
    assert "(0): 1" in ours("h5dump -d /c in.h5").stdout
    for command in ["h5dump -x", "h5format_convert -n -v"]:
        result = ours(f"{command} in.h5")
        assert result.status == 1 and expected_message in result.stderr, command


@pytest.mark.parametrize("ours", OUR_BUILDS)
def test_group_with_unreadable_links_is_reported(ours):
    with h5py.File("in.h5", "w") as file:
        for name in "abc":
            file[f"{name}/d"] = [1]
        header_address = get_address(file["b"])
    # The B-tree of a new group follows its 40-byte object header.
    overwrite_bytes(header_address + 40, b"none")
    listing = ours("h5ls -r in.h5")
    assert list_paths(listing) == ["/", "/a", "/a/d", "/b", "/c", "/c/d"]
    assert listing.stderr == 'h5trav-rs: cannot read "/b" in "in.h5": wrong B-tree signature\n'
    assert ours("h5repack in.h5 out.h5").status == 1


@pytest.mark.parametrize("ours", OUR_BUILDS)
def test_names_of_damaged_objects_are_escaped_and_limited_to_20(ours):
    with h5py.File("in.h5", "w") as file:
        header_addresses = [get_address(file.create_dataset(f"\x1b[2J%n{n:02}", data=[1])) for n in range(50)]
    for header_address in header_addresses:
        overwrite_bytes(header_address, bytes(16))
    lines = ours("h5ls -r in.h5").stderr.splitlines()
    assert lines[0] == r'h5trav-rs: cannot read "/\u{1b}[2J%n00" in "in.h5": bad object header version number'
    assert lines[20:] == ["h5trav-rs: cannot read 30 more objects"]


@pytest.mark.parametrize("ours", OUR_BUILDS)
@pytest.mark.parametrize("message_version", ["old", "new"])
def test_h5dump_fails_if_dataset_cannot_be_opened(message_version, ours):
    """Replaces upstream's two tests on these files, which the shim disables."""
    shutil.copy(next(HDF5_SOURCE.glob(f"tools/**/tCVE_2018_11206_fill_{message_version}.h5")), "in.h5")
    result = ours("h5dump in.h5")
    assert result.status == 1 and "h5dump error: unable to dump dataset" in result.stderr
    assert 'GROUP "/" {' in result.stdout and ours("h5dump -n in.h5").stdout.count(" dataset ") == 2


COMMANDS = [
    "h5ls -r --follow-symlinks in.h5",
    "h5dump in.h5",
    "h5dump -n in.h5",
    "h5stat in.h5",
    "h5diff --follow-symlinks intact.h5 in.h5",
    "h5repack in.h5 out.h5",
    "h5ls -r -v in.h5",
    "h5dump -H in.h5",
]
LIMITS = "--cpu=20 --as=2000000000 --fsize=10000000"


def damage_randomly(data, file_format, rng):
    data = bytearray(data)
    if rng.randrange(5):
        # Most of a small file is padding.
        nonzero_offset = rng.choice([offset for offset, byte in enumerate(data) if byte])
        data[min(nonzero_offset + rng.randrange(2), len(data) - 1)] = rng.randrange(256)
        return data
    del data[rng.randrange(96, len(data)) :]
    if file_format == "earliest":
        # libhdf5 rejects a file that is shorter than the end-of-file address in its version 0 superblock.
        data[40:48] = len(data).to_bytes(8, "little")
    return data


def has_crashed(result):
    """SIGXFSZ is not a crash: it ends a dump that exceeds --fsize, as with corrupt dataset dimensions."""
    return result.status < 0 and result.status != -signal.SIGXFSZ


@pytest.mark.parametrize(("file_format", "seed_count"), [("earliest", 192), ("latest", 48)])
@pytest.mark.parametrize("shape", ["hard", "groups", "deep", "soft", "types", "references"])
def test_random_corruption_crashes_only_if_stock_crashes(shape, file_format, seed_count):
    generate_file("intact.h5", shape, 12, file_format)
    intact_bytes, reported_count = Path("intact.h5").read_bytes(), 0
    for seed in list_seeds(seed_count):
        (stock, ours), command = BUILD_PAIRS[seed % len(BUILD_PAIRS)], COMMANDS[seed % len(COMMANDS)]
        Path("in.h5").write_bytes(
            damage_randomly(intact_bytes, file_format, random.Random(f"{shape} {seed}"))
        )
        result = ours(command, LIMITS)
        reported_count += "h5trav-rs: cannot read" in result.stderr
        assert "panicked" not in result.stderr, (seed, command, result.stderr)
        assert not has_crashed(result) or has_crashed(stock(command, LIMITS)), (seed, command, result.stderr)
        os.remove("in.h5")
    assert reported_count > seed_count / 20
