"""h5repack writes a complete copy, or fails and reports the cause."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from copies import assert_repack_fails, assert_repack_preserves_contents
from reader import read_contents
from writer import (
    COMPOUND_WITH_REFERENCE,
    FIXED_SIZE_TYPES,
    OBJECT_REFERENCE,
    VARIABLE_LENGTH_TYPES,
    RandomFile,
    create_base_file,
    create_bzip2_dataset,
    write_master_file,
)

from tools import BUILD_DIRECTORY, OUR_BUILDS, SHIM, STOCK, list_seeds, sample_cases

# Replaces an empty option string after -v, which would otherwise parse the input path as its level.
FALLBACK_OPTION = "-m 1"
OPTIONS = [
    "",
    "",
    "-f GZIP=2",
    "-f SHUF -f GZIP=1",
    "-f NONE",
    "-f FLET",
    "-l CONTI",
    "-L",
    "-v -m 9",
]
OPTIONS += [
    "-f /target1:GZIP=1",
    "-l CHUNK=2",
    "-l CHUNK=4x3",
    "-L -c 2 -d 1 -s 8",
    "-m 100 -f GZIP=1",
    "-S PAGE -G 512",
]


def snapshot_input_files():
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in Path().rglob("in.h5*")}


@pytest.mark.parametrize("seed", list_seeds(24))
def test_input_files_are_unchanged_and_h5diff_finds_no_difference(seed):
    RandomFile("in.h5", seed)
    snapshot_before, tools = snapshot_input_files(), OUR_BUILDS[seed % len(OUR_BUILDS)]
    assert_repack_preserves_contents(random.Random(seed).choice(OPTIONS), tools=tools)
    assert snapshot_input_files() == snapshot_before
    assert tools("h5diff in.h5 out.h5").status == 0


@pytest.mark.parametrize("first_seed", [10 * seed for seed in list_seeds(2)])
def test_filters_layouts_and_verbose_output_match_stock(first_seed):
    assert sum(compare_with_stock(seed) for seed in range(first_seed, first_seed + 10)) >= 5


def compare_with_stock(seed):
    """Asserts that our h5repack matches stock on a random file. Returns False if stock h5repack fails."""
    os.mkdir(str(seed))
    os.chdir(str(seed))
    RandomFile("in.h5", seed, types=FIXED_SIZE_TYPES + VARIABLE_LENGTH_TYPES[:1])
    command = f"h5repack -v {random.Random(seed).choice(OPTIONS) or FALLBACK_OPTION} in.h5"
    # The default chunk sizes differ, and this variable sets both.
    env = {"H5TOOLS_BUFSIZE": "32"}
    stock_result, our_result = STOCK(f"{command} stock.h5", env=env), SHIM(f"{command} out.h5", env=env)

    assert our_result.status == 0
    if stock_result.status != 0:
        # Upstream fails or crashes on some of these files, which leaves nothing to compare with.
        assert read_contents("out.h5") == read_contents("in.h5")
        return False

    def read_storage_properties(path):
        properties = {}

        def record_dataset(name, item):
            if isinstance(item, h5py.Dataset):
                properties[name] = (
                    item.chunks,
                    item.compression,
                    item.shuffle,
                    item.fletcher32,
                    item.is_virtual,
                )

        with h5py.File(path) as file:
            file.visititems(record_dataset)
        return properties

    # The compression ratio in parentheses is ignored: it may differ if the two layouts differ in size.
    assert [line.split("(")[0] for line in our_result.stdout.splitlines()] == [
        line.split("(")[0] for line in stock_result.stdout.splitlines()
    ]
    assert read_storage_properties("out.h5") == read_storage_properties("stock.h5")
    return True


SAMPLE_FILES = sorted(
    path for path in (BUILD_DIRECTORY / "samples").rglob("*") if path.is_file() and h5py.is_hdf5(path)
)


def test_sample_files_are_found():
    assert len({path.parent for path in SAMPLE_FILES}) >= 2 and len(SAMPLE_FILES) >= 20


@pytest.mark.parametrize("path", sample_cases(SAMPLE_FILES, 0), ids=lambda path: path.name)
def test_sample_file_contents_are_preserved(path):
    os.symlink(path, "in.h5")
    assert_repack_preserves_contents(
        "-f GZIP=1" if len(path.name) % 2 else "", tools=OUR_BUILDS[len(path.name) % len(OUR_BUILDS)]
    )


def add_reference_in_compound(file):
    file["t"] = np.array([(1, file["p"].ref)], COMPOUND_WITH_REFERENCE)


def add_nested_reference_in_attribute(file):
    file.attrs["deep"] = np.array([((1, file["q"].ref),)], [("inner", COMPOUND_WITH_REFERENCE)])


def add_reference_on_committed_datatype(file):
    file["T"] = np.dtype("i4")
    file["T"].attrs["to"] = file["p"].ref


def add_reference_to_later_reference_dataset(file):
    file["p"].attrs["to"] = file.create_dataset("z", data=[file["q"].ref], dtype=OBJECT_REFERENCE).ref


def add_reference_to_anonymous_group(file):
    group = file.create_group("g")
    group["self"], group["d"], group["root"] = group, [7], file["/"]
    group.attrs["up"] = group["d"].ref
    file.create_dataset("to", data=[group.ref], dtype=OBJECT_REFERENCE)
    del file["g"]


def add_second_link_to_datatype(file):
    file["T"] = np.dtype("i4")
    file["U"] = file["T"]


def add_long_attribute_name(file):
    file["p"].attrs["n" * 300] = 1


def add_links_with_creation_order(file):
    group = file.create_group("g", track_order=True)
    group["z"] = 1
    group["m"], group["a"] = group["z"], 2


def add_attributes_with_creation_order(file):
    group = file.create_group("g", track_order=True)
    group.attrs["z"], group.attrs["a"] = 1, 2


UPSTREAM_DATA_LOSS_CASES = [
    add_reference_in_compound,
    add_nested_reference_in_attribute,
    add_reference_on_committed_datatype,
    add_reference_to_later_reference_dataset,
    add_reference_to_anonymous_group,
]
UPSTREAM_DATA_LOSS_CASES += [
    add_second_link_to_datatype,
    add_long_attribute_name,
    add_links_with_creation_order,
    add_attributes_with_creation_order,
]


@pytest.mark.parametrize("populate_file", UPSTREAM_DATA_LOSS_CASES)
def test_contents_that_upstream_loses_are_preserved(populate_file):
    with create_base_file("in.h5") as file:
        populate_file(file)
    for tools in OUR_BUILDS:
        assert_repack_preserves_contents(tools=tools)


def test_comments_and_anonymous_datatypes_are_preserved():
    with create_base_file("in.h5") as file:
        file["T"] = np.dtype("i2")
        file["T"].attrs["unit"] = "m"
        for name in "de":
            file.create_dataset(name, data=[1], dtype=file["T"])
        file.create_group("g")
        for name in (b"d", b"g", b"p"):
            file.id.set_comment(name, b"about " + name)
        del file["T"]
    assert_repack_preserves_contents()
    with h5py.File("out.h5") as file:
        assert [file.id.get_comment(name) for name in (b"d", b"g", b"p")] == [
            b"about d",
            b"about g",
            b"about p",
        ]


@pytest.mark.parametrize("options", ["", "-f /a:GZIP=1", "-f NONE", "-m 1000000 -l CONTI", "-l CHUNK=2x2x2"])
def test_virtual_dataset_stays_virtual_and_source_is_not_modified(options):
    for value in (1, 2):
        os.mkdir(f"run{value}")
        with h5py.File(f"run{value}/src.h5", "w") as file:
            file["raw"] = np.full(4000, value)
    with h5py.File("run1/main.h5", "w") as file:
        layout = h5py.VirtualLayout((4000,), "i8")
        layout[:] = h5py.VirtualSource("src.h5", "raw", (4000,), "i8")
        file.create_virtual_dataset("view", layout)
        file.create_dataset("a", data=[file.ref], dtype=OBJECT_REFERENCE)
    source_bytes = Path("run2/src.h5").read_bytes()
    for tools in OUR_BUILDS:
        assert tools(f"h5repack {options} run1/main.h5 run2/packed.h5").status == 0
        assert Path("run2/src.h5").read_bytes() == source_bytes
    with h5py.File("run2/packed.h5") as file:
        assert file["view"].is_virtual


@pytest.mark.parametrize("tools", OUR_BUILDS)
@pytest.mark.parametrize("options", ["", "-L", "-f GZIP=1"])
def test_missing_filter_fails_only_if_chunks_must_be_decoded(options, tools):
    with create_base_file("in.h5") as file:
        file["again"] = create_bzip2_dataset(file, "signal", np.arange(5000) % 7)
        file["T"] = np.dtype("i2")
        create_bzip2_dataset(file, "typed", np.zeros(5000), file["T"])
    result = tools(f"h5repack {options} in.h5 out.h5")
    assert result.status == 0 and ("copied as raw chunks" in result.stderr) == ("-f" in options)
    assert read_contents("out.h5") == read_contents("in.h5")
    os.remove("out.h5")
    assert_repack_fails(f"{options} --verify", "filter 307", tools)
    assert_repack_fails("-f signal:GZIP=1", "filter 307", tools)
    with h5py.File("in.h5", "a") as file:
        create_bzip2_dataset(file, "to", [file.ref] * 600, OBJECT_REFERENCE)
    assert_repack_fails(options, '"/to" in "in.h5": filter 307', tools)


def test_unsupported_format_version_is_reported():
    with h5py.File("in.h5", "w", libver="v200") as file:
        file.create_dataset("x", data=np.zeros(5000), compression=1)
    assert_repack_fails("", '"/x" in "in.h5": bad version number')


def test_unavailable_requested_filter_is_reported():
    create_base_file("in.h5").close()
    assert_repack_fails("-f UD=32013,0,1,0", "filter 32013 is not available")


@pytest.mark.parametrize("options", ["", "-f SHUF", "-l CHUNK=300x70", "-f GZIP=1"])
@pytest.mark.parametrize("maxshape", [None, (4000, None)])
def test_unallocated_chunks_stay_unallocated(options, maxshape):
    with create_base_file("in.h5", libver="v110") as file:
        file["T"] = np.dtype("f4")
        sparse = file.create_dataset(
            "x", (4000, 3000), file["T"], chunks=(200, 200), fillvalue=5, maxshape=maxshape
        )
        sparse[0, 1000] = sparse[3999, 201] = 1
    assert_repack_preserves_contents(options)
    with h5py.File("out.h5") as file:
        assert file["x"].id.get_num_chunks() <= 12


def test_more_virtual_sources_than_file_descriptors():
    write_master_file("in.h5")
    assert SHIM("h5repack -f GZIP=1 in.h5 out.h5", "--nofile=64").status == 0
    assert read_contents("out.h5") == read_contents("in.h5")


def test_merged_objects_keep_their_references():
    with create_base_file("part.h5") as part:
        add_reference_in_compound(part)
        part["back"] = h5py.ExternalLink("part.h5", "/")
    with h5py.File("in.h5", "w") as file:
        file["part"] = h5py.ExternalLink("part.h5", "/")
    assert SHIM("h5repack --merge in.h5 out.h5").status == 0
    os.remove("part.h5")
    with h5py.File("out.h5") as file:
        assert file[file["part/t"][0]["to"]] == file["part/p"] and file["part/back"] == file["part"]


def test_native_option_converts_datasets_and_attributes():
    with h5py.File("in.h5", "w") as file:
        file["d"] = np.arange(3, dtype=">i4")
        file["d"].attrs["a"] = np.arange(3, dtype=">f8")
    assert SHIM("h5repack -n in.h5 out.h5").status == 0
    with h5py.File("out.h5") as file:
        assert all(
            values.dtype.isnative and list(values) == [0, 1, 2]
            for values in (file["d"], file["d"].attrs["a"])
        )


def write_large_file(**options):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset(
            "d", data=np.random.default_rng(1).integers(0, 9, (64, 256, 256)), chunks=(1, 256, 256), **options
        )


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_run_keeps_existing_output(signal_number):
    write_large_file()
    Path("out.h5").write_text("old")
    child = SHIM.start_process("h5repack -f GZIP=9 in.h5 out.h5")
    while child.poll() is None and not any(
        path.stat().st_size for path in Path().glob(".h5repack-unfinished-*/*")
    ):
        time.sleep(0.01)
    assert [path.stat().st_mode & 0o777 for path in Path().glob(".h5repack-unfinished-*")] == [0o700]
    child.send_signal(signal_number)
    assert child.wait() == -signal_number and Path("out.h5").read_text() == "old"
    assert len(os.listdir()) == 2 + (signal_number == signal.SIGKILL)


@pytest.mark.parametrize("compression", [None, "lzf"])
def test_full_disk_is_reported_and_leaves_no_output(compression):
    write_large_file(compression=compression)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    child = SHIM.start_process(
        "h5repack in.h5 out.h5", "--fsize=1000000", restore_signals=False, stderr=subprocess.PIPE
    )
    assert b"no space left" in child.communicate()[1]
    assert child.wait() == 1 and os.listdir() == ["in.h5"]


def test_full_disk_is_reported_with_many_small_objects():
    with h5py.File("in.h5", "w") as file:
        for n in range(6000):
            file[f"g{n // 200}/d{n}"] = np.arange(10.0)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    for file_size_limit in range(10**5, 10**6, 2 * 10**5):
        child = OUR_BUILDS[2].start_process(
            "h5repack in.h5 out.h5",
            f"--fsize={file_size_limit}",
            restore_signals=False,
            stderr=subprocess.PIPE,
        )
        assert b"no space left" in child.communicate()[1]
        assert child.wait() == 1 and os.listdir() == ["in.h5"]


def test_existing_output_keeps_symlink_and_permissions():
    create_base_file("in.h5").close()
    Path("real.h5").touch(0o600)
    os.symlink("real.h5", "out.h5")
    assert_repack_preserves_contents()
    assert os.path.islink("out.h5") and os.stat("real.h5").st_mode & 0o777 == 0o600
    snapshot_before = snapshot_input_files()
    assert SHIM("h5repack in.h5 ./in.h5").status == 1 and snapshot_input_files() == snapshot_before
    with h5py.File("out.h5"):
        assert_repack_fails("", "locked by another process")


def test_existing_output_keeps_owner_and_group():
    create_base_file("in.h5").close()
    Path("out.h5").touch()
    # Only root can change the owner of a file, or set a group of which the user is not a member.
    uid_and_gid = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), max([os.getegid(), *os.getgroups()]))
    os.chown("out.h5", *uid_and_gid)
    assert_repack_preserves_contents()
    assert (os.stat("out.h5").st_uid, os.stat("out.h5").st_gid) == uid_and_gid


def test_buffer_size_adapts_to_chunks_unless_bufsize_is_set():
    write_large_file()
    file_size, command = os.path.getsize("in.h5"), "h5repack -l CHUNK=64x16x16 -f SHUF in.h5 out.h5"
    default_result, small_buffer_result = SHIM(command), SHIM(command, env={"H5TOOLS_BUFSIZE": "2"})
    assert read_contents("out.h5") == read_contents("in.h5")
    assert default_result.bytes_read < 1.1 * file_size and small_buffer_result.bytes_read > 2 * file_size
