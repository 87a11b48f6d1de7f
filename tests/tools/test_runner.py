"""The A/B benchmark runner, on its built-in suites and on user-supplied files and commands."""

import os
from pathlib import Path

import h5py
import pytest
from runner import create_h5ls_wrapper, run_ab_runner
from writer import create_base_file, write_master_file

from tools import SHIM


def test_stock_and_our_results_agree_on_every_shape():
    commands = (
        "h5dump,h5ls -r --follow-symlinks,h5stat,h5diff -v,h5repack,h5format_convert -n,h5trav-walk gettable"
    )
    status, report, rows = run_ab_runner(
        "--suite", "shapes", "--objects", "250", "--tool", commands, "--plot", "plot.svg"
    )
    assert (status, len(rows)) == (0, 11 * 2 * 7), report
    assert all(row["agree"] is True and row["ours"]["exit_status"] == 0 for row in rows), report
    assert "HDF5 2.2.0" in Path("plot.svg").read_text()


def test_timeout_is_reported_without_estimated_duration():
    bin_directory = create_h5ls_wrapper('[ -n "$LD_PRELOAD" ] || exec sleep 60')
    _, report, [row] = run_ab_runner(
        "--file", "in.h5", "--tool", "h5ls", "--limit", "1", bin_directory=bin_directory
    )
    assert "more than 1 s" in report and (row["stock"], row["agree"]) == ({"more_than_seconds": 1}, None)


def test_user_command_on_two_different_files():
    create_base_file("a.h5").close()
    with create_base_file("b.h5") as file:
        file["p"][0] = 9
    status, report, [row] = run_ab_runner("--", "h5diff", "-r", "a.h5", "b.h5")
    assert (status, row["agree"], row["ours"]["exit_status"]) == (0, True, 1)
    assert row["ours"]["cpu_seconds"] > 0 and row["ours"]["read_bytes"] > 0
    assert all(fragment in report for fragment in ["Machine: ", "stock HDF5 2.2.0", "h5diff -r a.h5 b.h5"])


def test_file_option_accepts_multiple_files_and_directory():
    os.makedirs("data/deeper")
    for path in ("a.h5", "b.h5", "data/c.nc", "data/deeper/d"):
        create_base_file(path).close()
    Path("data/notes.txt").write_text("no HDF5")
    status, _, rows = run_ab_runner("--file", "a.h5", "--file", "b.h5", "--file", "data", "--tool", "h5ls")
    assert (status, len(rows)) == (0, 4)


def test_no_false_mismatch_on_dimension_scales_or_master_file():
    write_master_file("master.h5", 3)
    with h5py.File("master.h5", "a") as file:
        file["x"], file["y"] = [1, 2], [3, 4]
        file["x"].make_scale()
        file["y"].dims[0].attach_scale(file["x"])
    status, report, rows = run_ab_runner(
        "--file", "master.h5", "--tool", "h5dump,h5dump -A,h5diff --follow-symlinks"
    )
    assert status == 0 and [(row["agree"], row["ours"]["exit_status"]) for row in rows] == [(True, 0)] * 3, (
        report
    )


def test_documented_differences_are_labelled():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("unwritten", (3,), "f4").attrs["name"] = "é"
    status, report, rows = run_ab_runner("--file", "in.h5", "--tool", "h5dump,h5diff,h5diff -v")
    assert status == 0 and [(row["agree"], row["is_documented"]) for row in rows] == [(False, True)] * 3, (
        report
    )
    assert "stock's memory" not in report


def test_crash_is_reported_without_speedup():
    bin_directory = create_h5ls_wrapper('[ -z "$LD_PRELOAD" ] || kill -SEGV $$')
    status, report, rows = run_ab_runner(
        "--file", "in.h5", "--tool", "h5ls,h5stat", bin_directory=bin_directory
    )
    [cells] = [line.split("|") for line in report.splitlines() if "ours crashed with signal 11" in line]
    assert (status, cells[6].strip(), rows[1]["agree"]) == (1, "-", True)


def test_output_mismatch_is_reported_and_outputs_are_saved():
    bin_directory = create_h5ls_wrapper('[ -z "$LD_PRELOAD" ] || echo surplus')
    status, report, [row] = run_ab_runner("--file", "in.h5", "--tool", "h5ls", bin_directory=bin_directory)
    output_directory = Path(report.split('Both outputs are in "')[1].split('"')[0])
    assert status == 1 and "surplus" in report and "DIFFER" in report and row["agree"] is False
    assert (output_directory / "ours.txt").read_text() == "surplus\n" + (
        output_directory / "stock.txt"
    ).read_text()


@pytest.mark.parametrize(
    "command, is_accepted",
    [
        ("h5repack -nL -f GZIP=1 --minimum 1 --merge a.h5 b.h5", True),
        ("h5repack -v 0 a.h5 b.h5", True),
        ("h5repack -i a.h5 -no b.h5", True),
        ("h5repack --infile=a.h5 --outfile b.h5", True),
        ("h5repack -ia.h5 -ob.h5", True),
        ("h5repack a.h5 b.h5 -f GZIP=4", False),
        ("h5repack a.h5 b.h5 c.h5", False),
        ("h5format_convert -d p b.h5", True),
        ("h5format_convert b.h5 c.h5", False),
        ("h5dump -d p -yo b.h5 a.h5", True),
        ("h5dump --noindex --ddl=c.h5 -ox b.h5 a.h5", True),
    ],
)
def test_user_files_are_not_modified(command, is_accepted):
    for path in ("a.h5", "b.h5", "c.h5"):
        create_base_file(path, libver="v110").close()
    state_before = {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in Path().glob("*.h5")}
    status, _, stderr = run_ab_runner("--", *command.split())
    assert status == 0 if is_accepted else "takes its options first" in stderr
    assert {
        path: (path.stat().st_mtime_ns, path.read_bytes()) for path in Path().glob("*.h5")
    } == state_before


def test_tools_with_builtin_library_are_rejected_as_baseline():
    create_base_file("in.h5").close()
    assert (
        "have h5trav-rs compiled in" in run_ab_runner("--file", "in.h5", bin_directory=SHIM.bin_directory)[2]
    )


def test_tool_error_message_is_included_in_report():
    create_base_file("in.h5").close()
    status, report, _ = run_ab_runner("--file", "in.h5", "--tool", "h5repack -l p:CHUNK=1x1")
    assert status == 1 and "chunk rank 2" in report
