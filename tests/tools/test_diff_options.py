"""h5diff as a regression gate: tolerances by path, ignored names, the JSON report, and netCDF-4 files."""

import json

import h5py
import netCDF4
import numpy as np
import pytest
from pairs import assert_h5diff_status, run_h5diff, write_file_pair

from tools import OUR_BUILDS


def read_report(options="", operands="a.h5 b.h5", **run_options):
    """Returns the JSON document, which must be the same for each build."""
    results = [tools(f"h5diff --json {options} {operands}", **run_options) for tools in OUR_BUILDS]
    reports = [json.loads(result.stdout.encode("latin-1"), parse_constant=pytest.fail) for result in results]
    assert [report["exit_status"] for report in reports] == [result.status for result in results]
    assert reports[0]["verdict"] == ["equal", "different", "error"][results[0].status]
    assert results[0].status == 2 or reports[1:] == reports[:-1]
    return reports[0]


def write_netcdf(path, variable_names, created="", units="K"):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("x", 3)
        file.createVariable("x", "f8", ("x",))[:] = [0, 1, 2]
        for name in variable_names:
            variable = file.createVariable(name, "f8", ("x",))
            variable[:], variable.units, variable.created = ord(name), units, created


def test_absolute_and_relative_tolerances_add_up():
    write_file_pair(lambda file, values: file.update(d=values), ([0, 1e11], [1e-16, 1e11 + 1e-3]))
    for options, status in [("--atol=1e-12 --rtol=1e-9", 0), ("--atol=1e-12", 1), ("--rtol=1e-9", 1)]:
        assert_h5diff_status(status, options)


def test_a_tolerance_keeps_its_last_digit():
    write_file_pair(lambda file, value: file.update(d=[value]), (0, 2**53 + 1))
    for option in ["-d ", "--atol="]:
        assert_h5diff_status(0, f"{option}{2**53 + 1}")
        assert_h5diff_status(1, f"{option}{2**53}")


def test_the_last_matching_tolerance_wins():
    def populate_file(file, value):
        file["run:1/fine"], file["run:1/coarse"] = [value / 100], [value]
        file["run:1/coarse"].attrs["mean"] = value

    write_file_pair(populate_file)
    assert_h5diff_status(0, "--atol=0.02 --atol=*/coarse:1")
    assert_h5diff_status(1, "--atol=*/coarse:1 --atol=0.02")
    assert_h5diff_status(0, "--rtol=run:1:1")
    assert_h5diff_status(1, "--atol=/run:1/coarse:1")


@pytest.mark.parametrize("option", ["--atol=/{}:1", "--atol=/{}/*/d:1", "--ignore-path=/{}/*/d"])
@pytest.mark.parametrize("name", ["first", "second"])
def test_path_tolerance_does_not_apply_to_other_hard_links(name, option):
    def populate_file(file, value):
        file["first/g/d"] = [value]
        file["second"], file["first/g/up"] = file["first"], file["first/g"]

    write_file_pair(populate_file)
    assert_h5diff_status(1, option.format(name))
    assert_h5diff_status(0, option.format("*"))


def test_a_referenced_dataset_has_its_own_tolerance():
    def populate_file(file, value):
        file["values"] = [value]
        file["index"] = np.array([file["values"].ref], h5py.ref_dtype)

    write_file_pair(populate_file)
    assert_h5diff_status(0, "--atol=values:1")
    assert_h5diff_status(1, "--atol=index:1")


def test_ignoring_an_attribute_hides_no_other():
    write_netcdf("a.h5", "uv", created="Monday")
    write_netcdf("b.h5", "uv", created="Tuesday")
    assert_h5diff_status(0, "--ignore-attribute=creat*")
    write_netcdf("b.h5", "uv", created="Tuesday", units="C")
    report = read_report("--ignore-attribute=created")
    assert [(entry["path"], entry["attribute"]) for entry in report["differences"]] == [
        ("/u", "units"),
        ("/v", "units"),
    ]


def test_the_order_of_netcdf_variables_does_not_matter():
    write_netcdf("a.h5", "uvw")
    write_netcdf("b.h5", "wuv")
    assert_h5diff_status(0)
    with h5py.File("b.h5", "a") as file:
        entries = file["x"].attrs["REFERENCE_LIST"]
        entries[0] = entries[1]
        file["x"].attrs.modify("REFERENCE_LIST", entries)
    assert_h5diff_status(1)


def test_literal_name_takes_precedence_over_subset():
    write_file_pair(lambda file, value: file.update({"ch": range(600), "ch[1]": np.arange(600) + value}))
    for tools in OUR_BUILDS:
        assert [tools(f"h5diff a.h5 b.h5 {name}").status for name in ["ch[1]", "ch[2]", "ch[1] ch[2]"]] == [
            1,
            0,
            1,
        ]


@pytest.mark.parametrize(
    "option",
    ["--exclude-path=/x", "--exclude-attribute=/x", "--ignore-path=x*", "--ignore-attribute=x", "--rtol=x:1"],
)
def test_unmatched_option_prints_one_warning(option):
    write_file_pair(lambda file, _: None)
    name, value = option.removesuffix(":1").split("=")
    message = f'{name} "{value}" matches nothing'
    assert {(result.status, result.stderr) for result in run_h5diff(option)} == {
        (0, f"h5trav-rs: {message}\n")
    }
    assert read_report(option)["warnings"] == [message]
    write_file_pair(lambda file, _: file.create_group("x").attrs.update(x=1))
    assert_h5diff_status(0, option)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.h5", "expected two file names"),
        ("--atoll=1 a.h5 b.h5", "unknown option --atoll"),
        ("-d 1 -p 1 a.h5 b.h5", "cannot be combined"),
        ("-d 1 --rtol=1 a.h5 b.h5", "cannot be combined"),
        ("-n 0 a.h5 b.h5", "expected a positive integer"),
        ("--ignore-path=a[ a.h5 b.h5", "unclosed ["),
        ("a.h5 b.h5 --atol=1", "must precede the file names"),
        ("--no-dangling-links a.h5 b.h5", "must be used along with"),
        ("a.h5 absent.h5", 'cannot open "absent.h5"'),
        ("a.h5 b.h5 /absent", "/absent"),
    ],
)
def test_an_error_exits_2_and_is_in_the_report(arguments, message):
    write_file_pair(lambda file, _: None)
    for tools in OUR_BUILDS:
        result = tools(f"h5diff {arguments}")
        assert result.status == 2 and message in result.stdout + result.stderr
    [error] = read_report(operands=arguments)["errors"]
    assert message in error


def test_a_fatal_error_is_in_the_report():
    write_file_pair(lambda file, _: None)
    assert "not a valid size" in read_report(env={"H5TOOLS_BUFSIZE": "abc"})["errors"][0]


def test_the_report_has_each_kind_of_finding():
    def populate_file(file, value):
        is_second = value == 2
        file["values"] = [[0, 8, np.nan], [2, 12, np.inf]] if is_second else [[0.0, 8, 1], [1, 8, 0]]
        file["margin"] = np.array([2**62, 4]) + is_second * np.array([1, 0])
        file["shape"], file["type"] = np.zeros(value), [b"x" if is_second else 1]
        file[b"only\xff" if is_second else "only"] = file["p"]
        file["link"] = h5py.SoftLink(f"/{value}")
        file["p"].attrs[f"note{value}"] = 1

    write_file_pair(populate_file)
    report = read_report("--atol=margin:1")
    assert report["only_in_first"] == [
        {"path": "/only", "attribute": None},
        {"path": "/p", "attribute": "note1"},
    ]
    assert report["only_in_second"][0]["path"] == {"text": "/only\ufffd", "hex": b"/only\xff".hex()}
    differences = {entry.pop("path"): entry for entry in report["differences"]}
    assert {path: entry["reason"] for path, entry in differences.items()} == {
        f"/{reason}": reason for reason in ["link", "shape", "type", "values"]
    }
    assert differences["/values"] == {
        "attribute": None,
        "reason": "values",
        "count": 4,
        "total_count": 6,
        "nan_mismatches": 1,
        "infinity_mismatches": 1,
        "max_absolute": {"difference": 4, "position": [1, 1], "first": 8, "second": 12},
        "max_relative": {"difference": 1, "position": [1, 0], "first": 1, "second": 2},
    }
    [margin] = report["within_tolerance"]
    assert margin["max_absolute"] == {"difference": 1, "position": [0], "first": 2**62, "second": 2**62 + 1}


def test_an_unreadable_dataset_is_in_the_report():
    write_file_pair(lambda file, _: file.create_dataset("d", data=range(9), compression=1))
    with h5py.File("b.h5", "a") as file:
        file["d"].id.write_direct_chunk((0,), b"junk")
    [error] = read_report()["errors"]
    assert error.startswith('cannot read "/d" in "b.h5"')


def test_a_zero_relative_tolerance_may_have_an_exponent():
    write_file_pair(lambda file, value: file.update(d=[value]), (1.0, 1000.0))
    assert_h5diff_status(1, "--atol=0.5 --rtol=0e-5")


def test_a_malformed_subset_is_not_one_element():
    write_file_pair(lambda file, value: file.update(d=[0, value]))
    assert read_report(operands="a.h5 b.h5 d[:]")["exit_status"] == 2


def test_a_reference_to_itself_does_not_change_the_tolerance_of_an_object():
    def populate_file(file, value):
        file["a"] = [0]
        file["g/b"] = file["g/c"] = file["a"]
        file["a"].attrs.update(gain=value, owner=file["a"].ref)

    write_file_pair(populate_file)
    assert_h5diff_status(1, "--atol=/g/b:5 --ignore-path=/a")


@pytest.mark.parametrize("option", ["--ignore-path=/w", "--exclude-path /w"])
def test_an_added_netcdf_variable_can_be_ignored(option):
    write_netcdf("a.h5", "uv")
    write_netcdf("b.h5", "wuv")
    assert_h5diff_status(0, option)
