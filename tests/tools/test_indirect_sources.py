"""Virtual sources that are reached through links, patterns or other virtual datasets, and odd mappings."""

import fcntl
import os

import h5py
import numpy as np
import pytest
from h5py import h5d, h5s, h5t
from virtual import create_space, create_virtual_dataset, write_virtual_file

from tools import OUR_BUILDS, SHIM

UNLIMITED = h5s.UNLIMITED


def write_source(path, values, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("d", data=values, **options)


def write_unlimited_file(path, source_names, dims=(1,), axis=0):
    """Writes /d, which interleaves the sources along the unlimited `axis`."""

    def select_slices(start, stride):
        hyperslab = [(0, 1, 1, length) for length in dims]
        hyperslab[axis] = (start, stride, UNLIMITED, 1)
        return create_space(dims, hyperslab, max_dims=(*dims[:axis], UNLIMITED, *dims[axis + 1 :]))

    mappings = [
        (select_slices(index, len(source_names)), name, "d", select_slices(0, 1))
        for index, name in enumerate(source_names)
    ]
    with h5py.File(path, "w") as file:
        create_virtual_dataset(file, "d", select_slices(0, 1), mappings)


def write_indirect_master(kind):
    """Writes a/in.h5, whose values come from a/s1.h5. b/ gets hard links to the files in between."""
    os.mkdir("a")
    os.mkdir("b")
    write_source("a/s1.h5", [1, 2])
    if kind == "nested":
        write_virtual_file("a/s0.h5", [2], "s1.h5")
        write_virtual_file("a/in.h5", [2], "s0.h5")
    elif kind == "link":
        with h5py.File("a/s0.h5", "w") as file:
            file["d"] = h5py.ExternalLink("s1.h5", "d")
        write_virtual_file("a/in.h5", [2], "s0.h5")
    else:
        write_source("a/s0.h5", [1, 2])
        space = create_space([2], [(0, 2, UNLIMITED, 2)], max_dims=(UNLIMITED,))
        with h5py.File("a/in.h5", "w") as file:
            create_virtual_dataset(file, "d", space, [(space, "s%b.h5", "d", create_space([2]))])
    os.link("a/s0.h5", "b/s0.h5")


@pytest.mark.parametrize("tools", OUR_BUILDS)
@pytest.mark.parametrize("kind", ["nested", "link", "pattern"])
def test_verify_compares_indirect_sources(kind, tools):
    write_indirect_master(kind)
    assert tools("h5repack --verify a/in.h5 b/in.h5").status == 1
    for values, expected_status in ([1, 3], 1), ([1, 2], 0):
        write_source("b/s1.h5", values)
        assert tools("h5repack --verify a/in.h5 b/in.h5").status == expected_status


@pytest.mark.parametrize("kind", ["nested", "link", "pattern"])
def test_an_indirect_source_is_not_overwritten(kind):
    write_indirect_master(kind)
    for input_path in ["a/in.h5"] + ["a/s0.h5"] * (kind != "pattern"):
        result = SHIM(f"h5repack {input_path} a/s1.h5")
        assert (
            result.status == 1
            and ("may be a source" if kind == "pattern" else "would overwrite") in result.stderr
        )
    with h5py.File("a/s1.h5") as file:
        assert list(file["d"]) == [1, 2]


def test_verify_names_a_source_that_stays_beside_the_input():
    os.mkdir("a")
    os.mkdir("b")
    write_source("a/s.h5", [1])
    write_virtual_file("a/in.h5", [1], os.path.abspath("a/s.h5"))
    for output_path, expects_warning in ("b/in.h5", True), ("a/out.h5", False):
        result = SHIM(f"h5repack --verify a/in.h5 {output_path}")
        assert (result.status, "still reads" in result.stderr) == (0, expects_warning)


def test_verify_accepts_a_source_with_the_name_of_its_own_file():
    os.mkdir("b")
    write_virtual_file("in.h5", [2], "in.h5", source_path="s")
    with h5py.File("in.h5", "a") as file:
        file["s"] = [1, 2]
    result = SHIM("h5repack --verify in.h5 b/in.h5")
    assert (result.status, result.stderr) == (0, "")
    assert "depend on the input" in SHIM("h5repack --verify in.h5 out.h5").stderr


@pytest.mark.parametrize("tools", OUR_BUILDS)
@pytest.mark.parametrize(
    ("dims", "axis", "source_dims"), [((1, 2), 0, (3, 2, 2)), ((2, 1), 1, (4,)), ((1, 2), 0, (4,))]
)
def test_an_unlimited_mapping_of_another_rank_is_an_error(dims, axis, source_dims, tools):
    write_source("s.h5", np.ones(source_dims, "i4"))
    write_unlimited_file("in.h5", ["s.h5"], dims, axis)
    for command in ["h5dump in.h5", "h5ls -d in.h5", "h5repack -f GZIP=1 in.h5 out.h5"]:
        result = tools(command)
        assert result.status == 1 and "rank" in result.stderr, command


@pytest.mark.parametrize("tools", OUR_BUILDS)
def test_an_unlimited_source_can_be_virtual(tools):
    write_source("s.h5", [1, 2, 3])
    write_unlimited_file("inner.h5", ["s.h5"])
    write_unlimited_file("in.h5", ["inner.h5"])
    result = tools("h5dump in.h5")
    assert result.status == 0 and "(0): 1" in result.stdout


@pytest.mark.parametrize("tools", OUR_BUILDS)
def test_an_extent_that_misses_a_source_is_an_error(tools):
    names = [f"s{index}.h5" for index in range(40)]
    for name in names:
        write_source(name, [1, 2])
    write_unlimited_file("in.h5", names)
    assert "( 80 )" in tools("h5dump -H in.h5").stdout
    assert tools("h5dump -H in.h5", limits="--nofile=20").status == 1
    with open(names[0]) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert tools("h5dump -H in.h5").status == 1


def test_references_in_a_source_are_not_looked_up_in_the_virtual_file():
    for stem in "ab":
        with h5py.File(f"{stem}_source.h5", "w") as file:
            file["target"] = ord(stem)
            file["d"] = np.array([file["target"].ref], h5py.ref_dtype)
        with h5py.File(f"{stem}.h5", "w") as file:
            mapping = create_space([1]), f"{stem}_source.h5", "d", create_space([1])
            create_virtual_dataset(file, "d", create_space([1]), [mapping], h5py.ref_dtype)
    for command, expected_status in ("h5diff a.h5 b.h5", 2), ("h5repack -l d:CONTI a.h5 out.h5", 1):
        result = SHIM(command)
        assert result.status == expected_status and "references into the source" in result.stderr
    assert SHIM("h5repack --verify a.h5 out.h5").status == 0


@pytest.mark.parametrize("tools", OUR_BUILDS)
def test_an_fp8_source_keeps_its_largest_values(tools):
    datatype = h5t.IEEE_F32LE.copy()
    datatype.set_fields(7, 3, 4, 0, 3)
    datatype.set_precision(8)
    datatype.set_size(1)
    datatype.set_ebias(7)
    with h5py.File("s.h5", "w", libver=("v108", "v110")) as file:
        dataset = h5d.create(file.id, b"d", datatype, create_space([2]))
        dataset.write(h5s.ALL, h5s.ALL, np.array([0x38, 0x7E], "u1"), datatype)
    with h5py.File("in.h5", "w") as file:
        create_virtual_dataset(
            file, "d", create_space([2]), [(create_space([2]), "s.h5", "d", create_space([2]))], "f4"
        )
    assert "(0): 1, 448" in tools("h5dump in.h5").stdout


def test_a_reshaped_source_is_not_read_for_each_tile():
    values = np.random.default_rng(0).integers(0, 4, (1500, 3000), "i4")
    write_source("s.h5", values, chunks=(1500, 1500), compression=1)
    write_virtual_file("in.h5", [values.size], "s.h5", create_space(values.shape))
    result = SHIM("h5repack -l CONTI in.h5 out.h5")
    assert result.status == 0 and result.bytes_read < 3 * os.path.getsize("s.h5")
