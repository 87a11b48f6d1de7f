"""Writes a.h5 and b.h5, and compares them with each build of h5diff."""

from writer import create_base_file

from tools import OUR_BUILDS


def write_file_pair(populate_file, values=(1, 2), **options):
    """Creates a.h5 and b.h5, and calls `populate_file(file, value)` on each with its item of `values`."""
    for path, value in zip(["a.h5", "b.h5"], values, strict=True):
        with create_base_file(path, **options) as file:
            populate_file(file, value)


def run_h5diff(options="", **run_options):
    """Compares a.h5 with b.h5, and returns one result for each of OUR_BUILDS."""
    return [ours(f"h5diff {options} a.h5 b.h5", **run_options) for ours in OUR_BUILDS]


def assert_h5diff_status(expected_status, options=""):
    assert [(result.status, result.stderr) for result in run_h5diff(options)] == [
        (expected_status, "")
    ] * len(OUR_BUILDS)
