"""Virtual datasets: their values and the search for their sources, with libhdf5 as the oracle."""

import os
import random
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from copies import assert_repack_fails
from virtual import RandomVirtualFile, create_space, create_virtual_dataset, write_virtual_file
from writer import write_master_file

from tools import BUILD_PAIRS, OUR_BUILDS, list_seeds


def write_source(path, values, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("d", data=values, **options)
        file["unrelated"] = np.full(20, 99)


@pytest.mark.parametrize("seed", list_seeds(42))
def test_random_mappings_have_the_values_of_libhdf5(seed):
    RandomVirtualFile("in.h5", seed)
    stock, ours = BUILD_PAIRS[seed // 3 % len(BUILD_PAIRS)]
    with h5py.File("in.h5") as file, h5py.File("plain.h5", "w") as plain:
        values = file["d"][...]
        plain.create_dataset("d", data=values, dtype=file["d"].dtype)
    strides = ",".join("2" * values.ndim)
    counts = ",".join(str(length // 2) for length in values.shape)
    commands = ["h5dump", "h5dump --vds-view-first-missing", "h5dump --vds-gap-size=1"]
    for command in commands if seed % 3 == 0 else ["h5dump", f"h5dump -d d -S {strides} -c {counts}"]:
        assert ours(f"{command} in.h5") == stock(f"{command} in.h5"), command
    env = {"H5TOOLS_BUFSIZE": ["", "64B"][seed % 2]}
    assert ours("h5diff in.h5 plain.h5", env=env).status == 0
    assert ours("h5repack -m 1 -f GZIP=1 in.h5 out.h5", env=env).status == 0
    with h5py.File("out.h5") as file:
        assert np.array_equal(file["d"][...], values)


@pytest.mark.parametrize("seed", list_seeds(24))
def test_a_file_is_found_where_libhdf5_finds_it(seed):
    rng = random.Random(seed)
    directories = [
        ".",
        "top",
        "top/data",
        "top/data/data",
        "data",
        "other",
        "links",
        "links/data",
        "absolute",
    ]
    for index, directory in enumerate(directories):
        os.makedirs(directory, exist_ok=True)
        if rng.randrange(3) == 0:
            write_source(f"{directory}/source.h5", [index])
    name = rng.choice(
        ["source.h5", "source.h5", "data/source.h5", "../source.h5", f"{os.getcwd()}/absolute/source.h5"]
    )
    write_virtual_file("top/in.h5", [1], name)
    with h5py.File("top/in.h5", "a") as file:
        file["link"] = h5py.ExternalLink(name, "d")
    os.symlink("../top/in.h5", "links/in.h5")
    entries = [
        "",
        ".",
        "other",
        "other/",
        "absent",
        "${ORIGIN}",
        "${ORIGIN}/data",
        "${ORIGIN}data",
        os.path.abspath("data"),
    ]
    prefix = ":".join(rng.choices(entries, k=rng.choice([0, 1, 1, 2, 3])))
    env = {"HDF5_VDS_PREFIX": prefix, "HDF5_EXT_PREFIX": prefix}
    stock, ours = BUILD_PAIRS[seed % len(BUILD_PAIRS)]
    command = f"h5dump {rng.choice(['top/in.h5', 'links/in.h5', os.path.abspath('top/in.h5')])}"
    assert ours(command, env=env) == stock(command, env=env)


@pytest.mark.parametrize("ours", OUR_BUILDS)
@pytest.mark.parametrize(
    ("source_values", "dims", "hyperslabs", "message"),
    [
        (range(6), [12], [[(0, 1, 1, 12)]], "needs dimensions [12], but the dataset has dimensions [6]"),
        (range(6), [12], [], "(dimensions [12]), but selects 6 in the dataset, which has dimensions [6]"),
        (5, [2, 3], [[(0, 1, 1, 2), (0, 1, 1, 3)]], "has rank 2, but the dataset has dimensions []"),
    ],
)
def test_a_mapping_that_exceeds_its_source_is_an_error(source_values, dims, hyperslabs, message, ours):
    write_source("source.h5", np.array(source_values, "i4"))
    write_virtual_file("in.h5", dims, "source.h5", create_space(dims, *hyperslabs))
    write_virtual_file("nested.h5", dims, "in.h5")
    for command, status in [("h5dump in.h5", 1), ("h5ls -d nested.h5", 1), ("h5diff in.h5 nested.h5", 2)]:
        result = ours(command)
        assert result.status == status and message in result.stderr and "99" not in result.stdout, command
    assert_repack_fails("-m 1 -f GZIP=1", message, ours)


@pytest.mark.parametrize("ours", OUR_BUILDS)
def test_the_unwritten_rows_of_a_numbered_source_are_fill_values(ours):
    write_source("part0.h5", np.arange(4, dtype="i4"))
    write_source("part1.h5", np.arange(2, dtype="i4"))
    max_dims = (h5py.h5s.UNLIMITED,)
    space = create_space([0], [(0, 4, h5py.h5s.UNLIMITED, 4)], max_dims=max_dims)
    with h5py.File("in.h5", "w") as file:
        mapping = space, "part%b.h5", "d", create_space([4], [(0, 1, 1, 4)])
        create_virtual_dataset(file, "d", create_space([0], max_dims=max_dims), [mapping])
    assert "(0): 0, 1, 2, 3, 0, 1, -7, -7\n" in ours("h5dump in.h5").stdout


@pytest.mark.parametrize("ours", OUR_BUILDS)
def test_overlapping_mappings_leave_the_fill_value_elsewhere(ours):
    write_source("source.h5", np.array([1, 2, 3], "i4"))
    with h5py.File("in.h5", "w") as file:
        mappings = [
            (create_space([6], [(start, 1, 1, 3)]), "source.h5", "d", create_space([3])) for start in (0, 1)
        ]
        create_virtual_dataset(file, "d", create_space([6]), mappings)
    assert "(0): 1, 1, 2, 3, -7, -7\n" in ours("h5dump in.h5").stdout


@pytest.mark.parametrize("ours", OUR_BUILDS)
def test_a_short_chunk_of_a_source_is_an_error(ours):
    write_source("source.h5", np.arange(100, dtype="i4"), chunks=(50,), compression=1)
    with h5py.File("source.h5", "a") as file:
        file["d"].id.write_direct_chunk((50,), zlib.compress(bytes(8)))
    write_virtual_file("in.h5", [100], "source.h5")
    result = ours("h5dump in.h5")
    assert result.status == 1 and "chunk size is 8 bytes, expected 200" in result.stderr


@pytest.mark.parametrize("ours", OUR_BUILDS)
def test_many_sources_need_few_descriptors(ours):
    write_master_file("in.h5", 100)
    assert ours("h5repack -l all:CONTI in.h5 out.h5", "--nofile=20:20").status == 0
    assert ours("h5diff in.h5 out.h5 all", "--nofile=20:20").status == 0
    with h5py.File("out.h5") as file:
        assert np.array_equal(file["all"][:, 0], np.arange(1, 101))


def test_mappings_that_share_a_chunk_read_it_once():
    values = np.random.default_rng(0).integers(0, 999, (200, 1000), "i4")
    write_source("source.h5", values, chunks=(100, 1000), compression=1)
    layout, source = (
        h5py.VirtualLayout(values.shape, "i4"),
        h5py.VirtualSource("source.h5", "d", values.shape),
    )
    for row_index in range(200):
        layout[row_index] = source[199 - row_index]
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("d", layout)
    result = OUR_BUILDS[0]("h5dump -b FILE -o values.bin -d d in.h5")
    assert Path("values.bin").read_bytes() == values[::-1].tobytes()
    assert result.bytes_read < 2 * os.path.getsize("source.h5")
