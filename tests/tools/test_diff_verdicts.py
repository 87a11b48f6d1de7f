"""h5diff's exit statuses: 0 (equal), 1 (different) and 2 (error)."""

import h5py
import numpy as np
import pytest
from pairs import assert_h5diff_status, run_h5diff, write_file_pair

from tools import OUR_BUILDS


def test_unwritten_datasets_compare_as_their_fill_values():
    write_file_pair(
        lambda file, _: file.create_dataset("x", (10**6, 10**6), "f4", chunks=(9, 9), fillvalue=3)
    )
    assert [(result.status, result.stdout) for result in run_h5diff()] == [(0, "")] * len(OUR_BUILDS)
    write_file_pair(
        lambda file, value: file.create_dataset(
            "x", (2**31, 2**31, 2), "i1", chunks=(9, 9, 1), fillvalue=value
        )
    )
    assert all(result.status == 1 and f"{2**63} differences" in result.stdout for result in run_h5diff())
    write_file_pair(lambda file, data: file.create_dataset("x", (3,), "i4", data), [None, [0, 0, 1]])
    assert_h5diff_status(1)


def test_unwritten_strings_compare_as_their_fill_value():
    def populate_file(file, is_fully_written):
        dataset = file.create_dataset("s", (6,), h5py.string_dtype(), chunks=(2,), fillvalue=b"none")
        if is_fully_written:
            dataset[:] = "none"
        dataset[2] = "x"

    write_file_pair(populate_file, [True, False])
    assert_h5diff_status(0)


@pytest.mark.parametrize("tolerance", ["-p 1%", "-d 1,5e-6", "--delta=nan", "-d 1x"])
def test_tolerance_must_be_a_number(tolerance):
    write_file_pair(lambda file, value: file.create_dataset("x", data=[value / 10]))
    assert all(
        result.status == 2 and "not a valid tolerance" in result.stderr for result in run_h5diff(tolerance)
    )


def add_virtual_dataset(file, source_path):
    layout = h5py.VirtualLayout((10**5, 10**5), "f8")
    layout[:] = h5py.VirtualSource(source_path, "d", layout.shape)
    file.create_virtual_dataset("v", layout, fillvalue=-1)


def test_missing_virtual_source_reads_as_fill_value_and_unreadable_source_fails():
    write_file_pair(add_virtual_dataset, ["gone.h5"] * 2)
    assert all(
        result.status == 0 and result.stderr.count("\n") == 1 and "gone.h5" in result.stderr
        for result in run_h5diff()
    )
    with open("junk.h5", "w") as invalid_file:
        invalid_file.write("no HDF5 file")
    write_file_pair(add_virtual_dataset, ["gone.h5", "junk.h5"])
    assert all(
        result.status == 2 and '"/v" in "b.h5"' in result.stderr and "junk.h5" in result.stderr
        for result in run_h5diff()
    )


def test_dimension_scales_do_not_override_exclusion_or_object_selection():
    def populate_file(file, value):
        file["t"], file["v"], file["w"] = np.arange(3), np.zeros(3), np.full(3, value)
        file["t"].make_scale()
        for name in "vw":
            file[name].dims[0].attach_scale(file["t"])
        file["v"].attrs["history"] = value

    write_file_pair(populate_file)
    assert_h5diff_status(1)
    assert_h5diff_status(0, "--exclude-attribute /v --exclude-path /w")
    assert [ours("h5diff a.h5 b.h5 /t").status for ours in OUR_BUILDS] == [0] * len(OUR_BUILDS)


def test_two_subsets_of_one_dataset_are_compared():
    write_file_pair(lambda file, _: file.create_dataset("x", data=[1, 2, 3, 1, 2, 4]))
    for ours in OUR_BUILDS:
        assert [ours(f"h5diff a.h5 a.h5 /x[0;1;{count}] /x[3;1;{count}]").status for count in (2, 3, 4)] == [
            0,
            1,
            2,
        ]


def test_summary_has_one_line_per_differing_dataset_or_attribute():
    def populate_file(file, value):
        data = np.ones((300, 400))
        data[7, 9], data[299, 0] = 100 * value, 3 - 2 * value
        file.create_dataset("x", data=data, chunks=(50, 50), compression=1).attrs["a"] = [5, value]

    write_file_pair(populate_file)
    maxima_template = "maximum absolute difference {} at {}, maximum relative difference {} at {}"
    expected = [
        f'h5trav-rs: "/x": 2 of 120000 elements differ; {maxima_template.format(100, [7, 9], 2, [299, 0])}',
        f'h5trav-rs: "a of </x>": 1 of 2 elements differ; {maxima_template.format(1, [1], 1, [1])}',
    ]
    for options in ["", "-q", "-r"]:
        assert [
            result.stderr.splitlines() for result in run_h5diff(options, env={"H5TRAV_SUMMARY": "1"})
        ] == [expected] * len(OUR_BUILDS)


def test_compounds_with_different_member_names_differ():
    write_file_pair(
        lambda file, names: file.create_dataset(
            "x", data=np.array([(1, 2, 3)], [(name, "i4") for name in names])
        ),
        ["abc", "baz"],
    )
    assert_h5diff_status(1)


def test_single_subset_applies_to_both_files():
    write_file_pair(lambda file, value: file.create_dataset("x", data=[0, 0, value]))
    for ours in OUR_BUILDS:
        assert [ours(f"h5diff a.h5 b.h5 /x[0;1;{count}]").status for count in (2, 3)] == [0, 1]


def test_opaque_values_with_different_tags_are_not_comparable():
    def populate_file(file, unit):
        file["t"] = np.array([1, 2], f"M8[{unit}]").astype(h5py.opaque_dtype(np.dtype(f"M8[{unit}]")))

    write_file_pair(populate_file, ["s", "s"])
    assert_h5diff_status(0)
    write_file_pair(populate_file, ["s", "ms"])
    assert_h5diff_status(1)


def test_summary_lists_objects_and_attributes_in_only_one_file():
    def populate_file(file, name):
        file[name] = file.attrs[name] = 1

    write_file_pair(populate_file, ["x", "y"])
    for tools in OUR_BUILDS:
        assert tools("h5diff -q a.h5 b.h5", env={"H5TRAV_SUMMARY": "1"}).stderr.splitlines() == [
            f'h5trav-rs: "{name}": only in the {ordinal} file'
            for name, ordinal in [
                ("x of </>", "first"),
                ("y of </>", "second"),
                ("/x", "first"),
                ("/y", "second"),
            ]
        ]
