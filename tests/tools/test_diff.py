"""h5diff's exit status and output, and the number of bytes that it reads."""

import random
import re
import shutil

import h5py
import numpy as np
import pytest
from pairs import assert_h5diff_status, run_h5diff, write_file_pair
from writer import (
    COMPOUND_WITH_REFERENCE,
    FIXED_SIZE_TYPES,
    OBJECT_REFERENCE,
    VARIABLE_LENGTH_TYPES,
    RandomFile,
    create_bzip2_dataset,
    write_master_file,
)

from tools import BUILD_PAIRS, OUR_BUILDS, list_seeds

OPTIONS = ["", "-v", "-r", "-v2", "-q", "-c", "-r -d 0.5", "-r -n 1", "-N", "--exclude-attribute /none"]


@pytest.mark.parametrize("seed", list_seeds(60))
def test_random_file_pairs(seed):
    rng, (stock, ours) = random.Random(seed), BUILD_PAIRS[seed % 3]
    # Upstream compares these types correctly, provided that no sequence changes its length.
    type_options = {"types": FIXED_SIZE_TYPES + VARIABLE_LENGTH_TYPES} if seed % 2 else {}
    array_count = RandomFile("a.h5", seed, **type_options).array_count
    changed_array_index = rng.randrange(array_count) if array_count and rng.random() < 0.7 else None
    changed_dtype = RandomFile(
        "b.h5", seed, rng.randrange(2), changed_array_index, **type_options
    ).changed_dtype
    for options in [*rng.sample(OPTIONS, 3), "--follow-symlinks"]:
        command = f"h5diff {options} a.h5 b.h5"
        result = ours(command)
        stderr = re.sub(r".* matches nothing\n", "", result.stderr)
        assert (result.status, stderr) == (int(changed_dtype is not None), ""), command
        is_sequence = changed_dtype is not None and h5py.check_vlen_dtype(changed_dtype) not in (None, str)
        if (type_options or changed_dtype is None) and not is_sequence and "--" not in options:
            assert result.stdout == stock(command).stdout, command


def test_exclude_path_does_not_exclude_other_hard_links():
    def populate_file(file, value):
        file["a/d"], file["a/e"] = value, 0
        file["b"] = file["a"]

    write_file_pair(populate_file)
    for excluded_path in ["/a", "/a/d", "/b"]:
        assert_h5diff_status(1, f"--exclude-path {excluded_path}")
    assert_h5diff_status(0, "--exclude-path /a --exclude-path /b/d")


def test_exclude_attribute_does_not_exclude_other_hard_links():
    def populate_file(file, value):
        file.create_group("a/g").attrs["x"] = value
        file["b"] = file["a"]

    write_file_pair(populate_file)
    assert_h5diff_status(1, "--exclude-attribute /a")
    assert_h5diff_status(0, "--exclude-attribute /a --exclude-attribute /b")


def test_name_that_sorts_before_slash_is_compared():
    def populate_file(file, value):
        file["a.b"] = value
        file.create_group("a/x" if value == 1 else "a")

    write_file_pair(populate_file)
    assert all("dataset: </a.b> and </a.b>" in result.stdout for result in run_h5diff())


def test_cyclic_graphs_report_only_first_diverging_path():
    def populate_file(file, target_index):
        rng, groups = random.Random(1), [file.create_group(f"s{n:03}") for n in range(300)]
        for n, group in enumerate(groups):
            group["v"], group["l"], group["r"] = n, rng.choice(groups), rng.choice(groups)
        file["z"] = groups[target_index]

    write_file_pair(populate_file)
    assert [result.stdout for result in run_h5diff()] == [
        "dataset: </z/v> and </z/v>\n1 differences found\n"
    ] * 3


def test_tolerance_is_not_applied_transitively():
    """The values of /g, /h and /y each differ by at most 1.5, but /z/v is 0 in a.h5 and 3 in b.h5."""

    def populate_file(file, values):
        file["g/v"], file["h/v"] = values[:2]
        file["y"], file["z"] = file[values[2]], file[values[3]]

    write_file_pair(populate_file, [(0.0, 2.0, "h", "g"), (1.0, 3.0, "g", "h")])
    assert_h5diff_status(1, "-d 1.5")
    assert_h5diff_status(0, "-d 3.5")


def store_in_compound(file, reference):
    file["t"] = np.array([(1, reference)], COMPOUND_WITH_REFERENCE)


def store_in_sequence(file, reference):
    file.create_dataset("t", (1,), h5py.vlen_dtype(OBJECT_REFERENCE))[0] = np.array(
        [reference], OBJECT_REFERENCE
    )


def store_in_attribute(file, reference):
    file.attrs["t"] = np.array([((1, reference),)], [("inner", COMPOUND_WITH_REFERENCE)])


def store_in_dataset(file, reference):
    file.create_dataset("t", data=[reference], dtype=OBJECT_REFERENCE)


@pytest.mark.parametrize(
    "store_reference", [store_in_compound, store_in_sequence, store_in_attribute, store_in_dataset]
)
@pytest.mark.parametrize("targets", ["pq", "pr", "ps", "gh", "gi", "p-", "p!"])
def test_references_to_different_targets_differ(store_reference, targets):
    """`targets` names the target in each file. "-" is a null reference, and "!" a dangling one."""

    def populate_file(file, name):
        file["r"], file["s"], file["g/d"], file["h/d"], file["i/e"] = [1, 2], [1, 2, 3], 1, 2, 1
        file["r"].attrs["only"] = 1
        dangling_reference = file.create_dataset("gone", data=[1, 2]).ref
        store_reference(
            file, {"-": h5py.Reference(), "!": dangling_reference}[name] if name in "-!" else file[name].ref
        )
        del file["gone"]

    write_file_pair(populate_file, targets)
    assert_h5diff_status(1)
    write_file_pair(populate_file, targets[0] * 2)
    assert_h5diff_status(0)


def test_references_do_not_override_exclusion_or_object_selection():
    def populate_file(file, value):
        file["scale"], file["same"], file["other"] = [0, 1], [5, 6], [value, 0]
        file["scale"].make_scale()
        for name in ("same", "other"):
            file[name].dims[0].attach_scale(file["scale"])

    write_file_pair(populate_file)
    assert_h5diff_status(0, "--exclude-path /other")
    assert [ours("h5diff a.h5 b.h5 /same").status for ours in OUR_BUILDS] == [0] * 3


def test_long_chains_and_cycles_of_references():
    def populate_file(file, value):
        chain_head = file.create_dataset(None, data=[value])
        for n in range(3000):
            h5py.h5o.link(chain_head.id, file.require_group("hidden").id, str(n).encode())
            chain_head = file.create_dataset(None, data=[chain_head.ref, file.ref], dtype=OBJECT_REFERENCE)
        file["first"] = chain_head
        self_referencing = file.create_dataset("loop", (1,), OBJECT_REFERENCE)
        self_referencing[0] = self_referencing.ref

    write_file_pair(populate_file)
    assert [ours("h5diff a.h5 b.h5 /first").status for ours in OUR_BUILDS] == [1] * 3
    assert [ours("h5diff a.h5 b.h5 /loop").status for ours in OUR_BUILDS] == [0] * 3


@pytest.mark.parametrize("other_sequence", [[1, 2, 3], [1], []])
@pytest.mark.parametrize("subset", ["", "/x[0;1;1;1] /x[0;1;1;1]"])
def test_sequences_of_different_lengths(other_sequence, subset):
    def populate_file(file, values):
        file.create_dataset("x", (2,), h5py.vlen_dtype("i4"))[0] = np.array(values, "i4")

    write_file_pair(populate_file, [[1, 2], other_sequence])
    for ours in OUR_BUILDS:
        result = ours(f"h5diff -r a.h5 b.h5 {subset}")
        assert (result.status, f"sequences of 2 and {len(other_sequence)} elements" in result.stdout) == (
            1,
            True,
        )


def test_sequences_of_different_types_are_compared_by_value():
    def populate_file(file, sequence):
        file.create_dataset("x", (1,), h5py.vlen_dtype(sequence.dtype))[0] = sequence

    write_file_pair(populate_file, [np.array([1, 2], "i1"), np.array([1, 2], "i8")])
    assert_h5diff_status(0)
    write_file_pair(populate_file, [np.array([1, 127], "i1"), np.array([1, 300], "i8")])
    assert_h5diff_status(1)


def test_missing_filter_is_reported():
    def populate_file(file, _):
        names = create_bzip2_dataset(file, "names", ["x", "y"] * 30, h5py.string_dtype())
        file["p"].attrs["categories"] = names.ref

    write_file_pair(populate_file)
    for result in run_h5diff():
        assert result.status == 2 and "filter 307" in result.stderr


@pytest.mark.parametrize(
    "dataset_options",
    [
        [{"fillvalue": 1}, {"fillvalue": 2}],
        [{"dtype": "<i4"}, {"dtype": ">i4", "first_chunk_value": 1 << 24}],
        [{"shuffle": True}, {"copies_raw_chunk": True}],
    ],
)
def test_identical_raw_chunks_with_different_values_differ(dataset_options):
    def populate_file(file, options):
        first_chunk_value, copies_raw_chunk = (
            options.pop("first_chunk_value", 1),
            options.pop("copies_raw_chunk", False),
        )
        dataset = file.create_dataset(
            "x", (20000,), **{"dtype": "i4", **options}, chunks=(5000,), compression=1
        )
        dataset[:5000] = first_chunk_value
        if copies_raw_chunk:
            with h5py.File("a.h5") as first_file:
                dataset.id.write_direct_chunk((0,), first_file["x"].id.read_direct_chunk((0,))[1])

    write_file_pair(populate_file, dataset_options)
    assert_h5diff_status(1)


def test_attribute_names_are_not_truncated():
    write_file_pair(lambda file, value: file.attrs.create("n" * 300, value))
    assert_h5diff_status(1)
    write_file_pair(lambda file, _: file.attrs.create("n" * 300, 1))
    assert_h5diff_status(0)


@pytest.mark.parametrize("options", ["", "-r"])
def test_dataset_with_many_links_is_read_once_and_output_is_bounded(options):
    def populate_file(file, value):
        file["flat"] = np.arange(1e6)
        file["flat"][:50] = -value
        file.create_dataset("to", data=[file["flat"].ref] * 100, dtype=OBJECT_REFERENCE)
        for n in range(100):
            file[f"soft{n}"], file[f"hard{n}"] = h5py.SoftLink("/flat"), file["flat"]

    write_file_pair(populate_file)
    for result in run_h5diff(f"--follow-symlinks {options}"):
        assert result.status == 1 and result.bytes_read < 2.1 * 16e6 and result.stdout.count("\n") < 500


def test_large_dataset_report_matches_stock_and_decodes_each_chunk_about_once():
    def populate_file(file, value):
        cube = file.create_dataset("cube", (256, 512, 512), "f4", chunks=(256, 128, 128), fillvalue=1)
        cube[:, :128, :128] = 0
        cube[40, 5, 5] = cube[200, 6, 6] = value

    write_file_pair(populate_file)
    (stock, ours), command = BUILD_PAIRS[2], "h5diff -r a.h5 b.h5"
    expected, unlimited_result, limited_result = (
        stock(command),
        ours(command),
        ours(command, f"--as={600 << 20}"),
    )
    assert (
        expected.stdout.count("position") == 2
        and unlimited_result.stdout == limited_result.stdout == expected.stdout
    )
    assert (
        unlimited_result.bytes_read < 2.2 * 2 * (16 << 20)
        and limited_result.peak_rss_bytes < (600 << 20) / 4 + 100e6
    )


def test_file_descriptor_exhaustion_fails():
    arguments = "--follow-symlinks a.h5 b.h5 /links"
    write_master_file("a.h5")
    with h5py.File("part0.h5", "a") as part:
        for n in range(1, 100):
            with h5py.File(f"part{n - 1}.h5", "a") if n > 1 else part as previous_part:
                previous_part["next"] = h5py.ExternalLink(f"part{n}.h5", "/")
    shutil.copy("a.h5", "b.h5")
    for ours in OUR_BUILDS:
        result = ours(f"h5diff {arguments}", "--nofile=64")
        assert result.status == 2 and "too many open files" in result.stderr
        assert ours(f"h5diff {arguments}", "--nofile=64:1000").status == 0


def test_object_reachable_only_by_reference_is_compared():
    def populate_file(file, value):
        file["hidden/d"] = value
        store_in_compound(file, file["hidden"].ref)
        file["hidden/self"] = file["hidden"]
        del file["hidden"]

    write_file_pair(populate_file)
    assert all("</t (referenced)/d>" in ours("h5diff a.h5 b.h5 /t").stdout for ours in OUR_BUILDS)


def test_references_to_groups_and_datatypes_print_upstream_warning():
    def populate_file(file, _):
        file["T"] = np.dtype("i4")
        file.create_dataset("r", data=[file.create_group("g").ref, file["T"].ref], dtype=OBJECT_REFERENCE)

    write_file_pair(populate_file)
    for stock, ours in BUILD_PAIRS:
        assert "of group object" in ours("h5diff -v a.h5 b.h5").stdout == stock("h5diff -v a.h5 b.h5").stdout


def test_unallocated_chunks_are_compared_by_fill_value_in_bounded_memory():
    def populate_file(file, value):
        file.create_dataset("d", (64, 512, 512), "f4", chunks=(64, 32, 32), compression=1, fillvalue=value)
        file["d"][:, :32, :32] = 0

    write_file_pair(populate_file, (1, 1))
    assert [result.status for result in run_h5diff("-v", limits="--as=120000000")] == [0] * 3
    write_file_pair(populate_file, (1, 2))
    assert_h5diff_status(1, "-q")
