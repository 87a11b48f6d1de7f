"""Tests the statements in docs/differences.md that no other test covers.

The behaviour of the stock tools is asserted too, where it is deterministic.
"""

import os
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from h5py import h5p, h5t
from pairs import write_file_pair
from writer import (
    COMPOUND_WITH_REFERENCE,
    OBJECT_REFERENCE,
    create_base_file,
    create_bzip2_dataset,
    get_address,
    overwrite_bytes,
    write_master_file,
)

from tools import BUILD_PAIRS, OUR_BUILDS, SHIM

STOCK_BUILDS = [stock for stock, _ in BUILD_PAIRS]


def assert_exit_statuses(command, stock_status, our_status):
    assert [(stock(command).status, tools(command).status) for stock, tools in BUILD_PAIRS] == [
        (stock_status, our_status)
    ] * 3


def repack_and_open(tools, options="", **run_options):
    assert tools(f"h5repack {options} in.h5 out.h5", **run_options).status == 0
    return h5py.File("out.h5")


def add_dataset_with_corrupt_chunk(file, dtype="i8"):
    dataset = file.create_dataset("x", (5000,), dtype, chunks=(5000,), compression=1)
    dataset.id.write_direct_chunk((0,), b"no deflate stream")


def test_objects_that_are_not_comparable_differ():
    write_file_pair(lambda file, length: file.create_dataset("x", data=np.zeros(length)))
    for stock, ours in BUILD_PAIRS:
        result = ours("h5diff -c a.h5 b.h5")
        assert (result.status, result.stdout) == (1, stock("h5diff -c a.h5 b.h5").stdout)
        assert "Not comparable: </x>" in result.stdout


def test_nested_reference_is_one_difference_on_one_line():
    def populate_file(file, name):
        file["x"], file["y"] = np.arange(5), np.arange(5) + 9
        file["t"] = np.array([(1, file[target].ref) for target in ("p", name, "p")], COMPOUND_WITH_REFERENCE)

    write_file_pair(populate_file, "xy")
    assert_exit_statuses("h5diff a.h5 b.h5", stock_status=0, our_status=1)
    for ours in OUR_BUILDS:
        _, position_line, count_line = ours("h5diff -r a.h5 b.h5 /t").stdout.splitlines()
        assert position_line.startswith("[ 1 ]") and count_line == "1 differences found"


def test_reference_inside_array_is_compared():
    def populate_file(file, name):
        file["t"] = np.array([([file["p"].ref, file[name].ref],)], [("two", OBJECT_REFERENCE, (2,))])

    write_file_pair(populate_file, "pq")
    assert_exit_statuses("h5diff a.h5 b.h5", stock_status=0, our_status=1)
    write_file_pair(populate_file, "qq")
    assert_exit_statuses("h5diff a.h5 b.h5", stock_status=0, our_status=0)


def test_sequence_with_extra_elements_is_one_difference():
    def populate_file(file, length):
        file.create_dataset("x", (1,), h5py.vlen_dtype("i4"))[0] = np.arange(length, dtype="i4")

    write_file_pair(populate_file, [2, 9])
    assert_exit_statuses("h5diff a.h5 b.h5", stock_status=0, our_status=1)
    assert all(ours("h5diff a.h5 b.h5").stdout.endswith("\n1 differences found\n") for ours in OUR_BUILDS)


@pytest.mark.parametrize(
    "dtype", ["i8", COMPOUND_WITH_REFERENCE, h5py.string_dtype()], ids=["plain", "reference", "string"]
)
def test_identical_raw_chunks_are_still_decoded(dtype):
    write_file_pair(lambda file, _: add_dataset_with_corrupt_chunk(file, dtype))
    assert [ours("h5diff a.h5 b.h5").status for ours in OUR_BUILDS] == [2] * 3


@pytest.mark.parametrize(
    ("dataset_bytes", "expected_listing_count"), [(1 << 10, 8), (300 << 10, 4), (2 << 20, 1)]
)
def test_extra_hard_links_repeat_count_and_repeat_listing_up_to_1_mib(dataset_bytes, expected_listing_count):
    def populate_file(file, value):
        file["d0"] = np.arange(dataset_bytes // 8)
        file["d0"][:3] = -value
        for n in range(1, 8):
            file[f"d{n}"] = file["d0"]

    write_file_pair(populate_file)
    for stock, ours in BUILD_PAIRS:
        stock_output, our_output = (tools("h5diff -r a.h5 b.h5").stdout for tools in (stock, ours))
        assert our_output.count("\n3 differences found") == stock_output.count("position") == 8
        assert our_output.count("position") == expected_listing_count


def test_hard_link_to_group_equals_copy_only_with_follow_symlinks():
    def populate_file(file, copy_value):
        file["g/d"] = 1
        if copy_value is None:
            file["h"] = file["g"]
        else:
            file["h/d"] = copy_value

    write_file_pair(populate_file, [None, 1])
    assert_exit_statuses("h5diff a.h5 b.h5", stock_status=1, our_status=1)
    assert_exit_statuses("h5diff --follow-symlinks a.h5 b.h5", stock_status=1, our_status=0)
    write_file_pair(populate_file, [None, 2])
    assert all(
        "</h/d> and </h/d>" in ours("h5diff --follow-symlinks a.h5 b.h5").stdout for ours in OUR_BUILDS
    )


def test_repeated_link_is_omitted_if_same_object_cyclic_or_in_one_file():
    def populate_file(file, value):
        for n in "12":
            file[f"plain{n}"], file[f"g/cycle{n}"] = h5py.SoftLink("/p"), h5py.SoftLink("/g")
            if value == 1:
                file[f"only/lone{n}"] = h5py.SoftLink("/q")

    def list_reported_links(tools, second_path):
        output = tools(f"h5diff -v --follow-symlinks a.h5 {second_path}").stdout
        return set(re.findall(r"(?:plain|cycle|lone)\d", output))

    write_file_pair(populate_file)
    first_links = {"plain1", "cycle1", "lone1"}
    for stock, ours in BUILD_PAIRS:
        assert list_reported_links(ours, "a.h5") == list_reported_links(stock, "b.h5") == first_links
        assert list_reported_links(ours, "b.h5") == first_links | {"plain2"}


def test_filter_option_materialises_virtual_dataset():
    write_master_file("in.h5", 3)
    with repack_and_open(SHIM, "-f GZIP=1") as file:
        assert not file["all"].is_virtual and list(file["all"][:, 0]) == [1, 2, 3]


def test_repack_fails_on_references_with_missing_filter():
    with create_base_file("in.h5") as file:
        create_bzip2_dataset(file, "to", [file["p"].ref] * 500, OBJECT_REFERENCE)
    results = [ours("h5repack in.h5 out.h5") for ours in OUR_BUILDS]
    assert all(result.status == 1 and 'cannot copy "/to"' in result.stderr for result in results)
    assert "filter 307" in results[0].stderr and os.listdir() == ["in.h5"]
    for stock in STOCK_BUILDS:
        with repack_and_open(stock) as file:
            assert list(file) == ["p", "q"]


def test_repack_fails_if_requested_filter_cannot_be_loaded():
    with h5py.File("in.h5", "w") as file:
        file["d"] = np.arange(5000)
    assert [ours("h5repack -f UD=32013,0,1,0 in.h5 out.h5").status for ours in OUR_BUILDS] == [1] * 3
    for tools in STOCK_BUILDS:
        with repack_and_open(tools, "-f UD=32013,0,1,0") as file:
            assert file["d"].id.get_create_plist().get_nfilters() == 0


def test_repack_leaves_chunks_unallocated():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("d", (4000,), "i4", chunks=(100,))[0] = 1
    for tools in STOCK_BUILDS + OUR_BUILDS:
        with repack_and_open(tools, "-f GZIP=1") as file:
            assert file["d"].id.get_num_chunks() == (1 if tools in OUR_BUILDS else 40)


def test_repack_keeps_comment_and_link_character_set():
    name, lcpl = "é".encode(), h5p.create(h5p.LINK_CREATE)
    lcpl.set_char_encoding(h5t.CSET_UTF8)
    with create_base_file("in.h5") as file:
        file.id.links.create_hard(name, file.id, b"q", lcpl=lcpl)
        file.create_group("g")
        file.id.set_comment(b"g", b"about g")
    for tools in STOCK_BUILDS + OUR_BUILDS:
        with repack_and_open(tools) as file:
            actual = file.id.get_comment(b"g"), file.id.links.get_info(name).cset
        assert actual == ((b"about g", h5t.CSET_UTF8) if tools in OUR_BUILDS else (b"", h5t.CSET_ASCII))


def test_repack_converts_to_native_type_without_other_options():
    with h5py.File("in.h5", "w") as file:
        file["d"] = np.arange(3, dtype=">i4")
    for tools in STOCK_BUILDS + OUR_BUILDS:
        with repack_and_open(tools, "-n") as file:
            assert file["d"].dtype.isnative == (tools in OUR_BUILDS)


def test_repack_failure_keeps_existing_output():
    with create_base_file("in.h5") as file:
        add_dataset_with_corrupt_chunk(file)
    for tools in STOCK_BUILDS + OUR_BUILDS:
        Path("out.h5").write_text("old")
        assert tools("h5repack -f NONE in.h5 out.h5").status == 1
        assert Path("out.h5").read_bytes()[:4] == (b"old" if tools in OUR_BUILDS else b"\x89HDF")
        assert sorted(os.listdir()) == ["in.h5", "out.h5"]


@pytest.mark.parametrize(
    "signal_name", ["SIGHUP", "SIGPIPE", "SIGPWR", "SIGQUIT", "SIGRTMIN", "SIGUSR1", "SIGXCPU", "SIGXFSZ"]
)
def test_temporary_directory_is_in_output_directory_and_removed_on_signal(signal_name):
    with h5py.File("in.h5", "w") as file:
        file["d"] = np.random.default_rng(1).integers(0, 9, 1 << 20)
    os.mkdir("to")
    signal_number = signal.Signals[signal_name]
    child = SHIM.start_process("h5repack -f GZIP=9 in.h5 to/out.h5")
    while child.poll() is None and not any(Path("to").glob(".h5repack-unfinished-*/*")):
        time.sleep(0.01)
    child.send_signal(signal_number)
    assert (child.wait(), os.listdir("to")) == (-signal_number, [])


def test_link_is_already_visited_if_earlier_link_has_same_value_and_target():
    """Two dangling links with the same value count as having the same target."""
    create_base_file("part.h5").close()
    with create_base_file("in.h5") as file:
        for n in "12":
            file[f"soft{n}"], file[f"soft_dangling{n}"] = h5py.SoftLink("/p"), h5py.SoftLink("/none")
            file[f"far{n}"] = h5py.ExternalLink("part.h5", "/q")
            file[f"far_dangling{n}"] = h5py.ExternalLink("none.h5", "/")
        file["with_other_text"] = h5py.SoftLink("p")
    for ours in OUR_BUILDS:
        lines = ours("h5ls -r --follow-symlinks in.h5").stdout.splitlines()
        visited = [line.split()[0] for line in lines if line.endswith("{Already Visited}")]
        assert visited == ["/far2", "/far_dangling2", "/soft2", "/soft_dangling2"]


def test_external_object_location_differs_only_in_file_number():
    create_base_file("part.h5").close()
    with h5py.File("in.h5", "w") as file:
        file["a"], file["b"], file["c"] = (h5py.ExternalLink("part.h5", path) for path in ("/p", "/p", "/q"))
    for build_pair in BUILD_PAIRS:
        stock_output, our_output = (tools("h5ls -rv --follow-symlinks in.h5").stdout for tools in build_pair)
        assert our_output != stock_output and "Location:  1:" in our_output
        assert re.sub(r"Location: +\d+", "", our_output) == re.sub(r"Location: +\d+", "", stock_output)


def test_file_hard_linked_in_two_directories_is_followed_in_each():
    for directory in ("run1", "run2"):
        os.mkdir(directory)
        with h5py.File(f"{directory}/raw.h5", "w") as file:
            file[f"of_{directory}"] = 1
    with h5py.File("run1/index.h5", "w") as file:
        file["raw"] = h5py.ExternalLink("raw.h5", "/")
    os.link("run1/index.h5", "run2/index.h5")
    with h5py.File("in.h5", "w") as file:
        for directory in ("run1", "run2"):
            file[directory] = h5py.ExternalLink(f"{directory}/index.h5", "/")
    for ours in OUR_BUILDS:
        paths = set(ours("h5ls -r --follow-symlinks in.h5").stdout.split())
        assert {"/run1/raw/of_run1", "/run2/raw/of_run2"} <= paths


def test_old_style_reference_to_anonymous_object_prints_empty_path():
    with h5py.File("in.h5", "w") as file:
        group = file.create_group("g")
        group["self"], group["d"] = group, [1]
        file["t"] = np.array([(1, group["d"].ref)], COMPOUND_WITH_REFERENCE)
        del file["g"]
    assert all(re.search(r'DATASET \d+ ""\n', ours("h5dump in.h5").stdout) for ours in OUR_BUILDS)


@pytest.fixture
def damaged_file():
    """Writes intact.h5, and in.h5 with a corrupt header for /g/b. /a refers to an object visited after it."""
    with h5py.File("in.h5", "w") as file:
        for path in ("g/a", "g/b", "g/c", "h/d"):
            file[path] = [7]
        file.create_dataset("a", data=[file["h/d"].ref], dtype=OBJECT_REFERENCE)
        header_address = get_address(file["g/b"])
    shutil.copy("in.h5", "intact.h5")
    overwrite_bytes(header_address, bytes(16))


@pytest.mark.parametrize(
    ("command", "stock_status", "our_status"),
    [
        ("h5ls -r in.h5", 0, 1),
        ("h5dump in.h5", 1, 1),
        ("h5dump -n in.h5", 1, 1),
        ("h5stat in.h5", 1, 1),
        ("h5repack in.h5 out.h5", 1, 1),
        ("h5format_convert in.h5", 0, 1),
        ("h5diff intact.h5 in.h5", 2, 2),
    ],
)
def test_each_tool_reports_damaged_object_once_and_fails(damaged_file, command, stock_status, our_status):
    for stock, ours in BUILD_PAIRS:
        result = ours(command)
        assert (stock(command).status, result.status) == (stock_status, our_status)
        assert result.stderr.count('h5trav-rs: cannot read "/g/b" in "in.h5": ') == 1


@pytest.mark.parametrize("selection", ["-g /h", "-d /a"])
def test_h5dump_prints_intact_group_and_resolves_reference_after_damaged_object(damaged_file, selection):
    for stock, ours in BUILD_PAIRS:
        expected_output = stock(f"h5dump {selection} intact.h5").stdout.replace("intact.h5", "in.h5")
        result = ours(f"h5dump {selection} in.h5")
        assert (result.status, result.stdout) == (1, expected_output) and "(0): 7" in expected_output


def test_full_dump_ends_each_group_at_first_damaged_member(damaged_file):
    for ours in OUR_BUILDS:
        names = re.findall(r'(?:GROUP|DATASET) "(.*)" {', ours("h5dump in.h5").stdout)
        assert names == ["/", "a", "g", "a", "h", "d"]


@pytest.mark.parametrize("options", ["", "-n", "-d /a/d"])
def test_h5dump_prints_nothing_if_the_links_of_a_group_are_damaged(options):
    with h5py.File("in.h5", "w") as file:
        file["a/d"], file["b/d"] = 1, 2
        header_address = get_address(file["b"])
    # The B-tree of a new group follows its 40-byte object header.
    overwrite_bytes(header_address + 40, b"none")
    for tools in STOCK_BUILDS + OUR_BUILDS:
        result = tools(f"h5dump {options} in.h5")
        assert (result.status, result.stdout) == (1, "")


def test_dataset_that_cannot_be_opened_is_an_error_only_if_dumped():
    with create_base_file("in.h5") as file:
        file.create_dataset("d", (1,), "<i4", fillvalue=int.from_bytes(b"fill", "little"))
    # The version of a fill value message is stored 8 bytes before the value.
    overwrite_bytes(Path("in.h5").read_bytes().index(b"fill") - 8, b"\xff")
    assert all(" dataset    /d\n" in ours("h5dump -n in.h5").stdout for ours in OUR_BUILDS)
    assert_exit_statuses("h5dump -n in.h5", stock_status=1, our_status=0)
    assert_exit_statuses("h5dump in.h5", stock_status=1, our_status=1)
    assert [stock("h5dump in.h5").stdout for stock in STOCK_BUILDS] == [""] * 3


def test_h5dump_reports_object_whose_attributes_cannot_be_listed():
    with create_base_file("in.h5", libver="v110") as file:
        file["p"].attrs.update({f"n{n}": n for n in range(20)})
    # 20 attributes use dense storage in a fractal heap, whose direct blocks have this signature.
    overwrite_bytes(Path("in.h5").read_bytes().index(b"FHDB"), b"none")
    assert_exit_statuses("h5dump -n 1 in.h5", stock_status=0, our_status=1)
    assert all('cannot read "/p"' in ours("h5dump -n 1 in.h5").stderr for ours in OUR_BUILDS)


@pytest.mark.parametrize("program", ["h5stat", "h5format_convert"])
def test_open_file_soft_limit_is_raised_to_hard_limit(program):
    create_base_file("in.h5").close()
    for build_pair in BUILD_PAIRS:
        for tools, expected_soft_limit in zip(build_pair, [64, 200], strict=True):
            child = tools.start_process(f"{program} in.h5", "--nofile=64:200", stdout=subprocess.DEVNULL)
            # A process keeps its limits until it is reaped.
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
            limits = resource.prlimit(child.pid, resource.RLIMIT_NOFILE)
            assert (child.wait(), limits) == (0, (expected_soft_limit, 200))


def test_buffer_size_with_invalid_suffix_is_rejected():
    create_base_file("in.h5").close()
    command, env = "h5repack in.h5 out.h5", {"H5TOOLS_BUFSIZE": "1x"}
    for stock, ours in BUILD_PAIRS:
        result = ours(command, env=env)
        assert (stock(command, env=env).status, result.status) == (
            0,
            1,
        ) and "not a valid size" in result.stderr


def test_h5diff_and_h5dump_also_validate_buffer_size():
    write_file_pair(lambda file, _: file.create_dataset("x", data=[1]))
    for tools in OUR_BUILDS:
        results = [
            tools(command, env={"H5TOOLS_BUFSIZE": "1x"}) for command in ["h5diff a.h5 b.h5", "h5dump a.h5"]
        ]
        assert [(result.status, "not a valid size" in result.stderr) for result in results] == [
            (2, True),
            (1, True),
        ]


def test_h5dump_fails_on_unsupported_time_datatype():
    with h5py.File("in.h5", "w") as file:
        dataset = h5py.h5d.create(file.id, b"t", h5t.UNIX_D32LE, h5py.h5s.create_simple((3,)))
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, np.arange(3, dtype="i4"), h5t.UNIX_D32LE)
    for options in ["", "-x", "-d t -b LE -o out.bin"]:
        assert_exit_statuses(f"h5dump {options} in.h5", 0, 1)
    assert_exit_statuses("h5dump -H in.h5", 0, 0)


def test_external_link_to_unreadable_file_is_an_error():
    with h5py.File("in.h5", "w") as file:
        file["d"], file["link"] = 1, h5py.ExternalLink("other.h5", "/d")
    commands = ["h5dump in.h5", "h5ls --follow-symlinks in.h5", "h5ls --follow-symlinks in.h5/link"]
    for command in commands:
        assert_exit_statuses(command, 0, 0)
    Path("other.h5").write_text("junk")
    for command in commands:
        assert_exit_statuses(command, 0, 1)
        assert all(tools(command).stderr.count('other.h5": file signature') == 1 for tools in OUR_BUILDS)
    for command in ["h5dump -d d in.h5", "h5dump -n in.h5", "h5ls in.h5"]:
        assert_exit_statuses(command, 0, 0)


def test_output_to_full_disk_is_an_error():
    write_file_pair(lambda file, _: file.create_dataset("x", data=[1]))
    commands = ["h5dump a.h5", "h5ls a.h5", "h5stat a.h5", "h5diff -v a.h5 b.h5"]
    with open("/dev/full", "wb") as full_device:
        for stock, ours in BUILD_PAIRS:
            assert [stock.start_process(command, stdout=full_device).wait() for command in commands] == [
                0,
                0,
                0,
                0,
            ]
            assert [ours.start_process(command, stdout=full_device).wait() for command in commands] == [
                1,
                1,
                1,
                2,
            ]
    for options in ["-o /dev/full", "-b LE -o /dev/full", "--ddl=/dev/full"]:
        assert_exit_statuses(f"h5dump -d x {options} a.h5", 0, 1)
