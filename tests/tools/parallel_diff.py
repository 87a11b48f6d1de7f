"""Compares ph5diff with h5diff. tests/shim.sh runs this file after it has made a parallel build."""

import json
import re
import subprocess

import h5py
import numpy as np
import pytest
from test_diff_random import check_random_comparison

from tools import BUILD_DIRECTORY, Tools

PARALLEL_BUILD_DIRECTORY = BUILD_DIRECTORY / "parallel"


def run_diff(rank_count, arguments, working_directory="."):
    """Runs ph5diff on `rank_count` ranks, or h5diff if that is 0. Returns the exit status and stdout."""
    program = (
        ["mpirun", "-n", str(rank_count), PARALLEL_BUILD_DIRECTORY / "bin/ph5diff"]
        if rank_count
        else [PARALLEL_BUILD_DIRECTORY / "bin/h5diff"]
    )
    result = subprocess.run(
        [*program, *arguments], cwd=working_directory, capture_output=True, check=False, timeout=60
    )
    return result.returncode, result.stdout


def list_upstream_commands():
    listing = json.loads(
        subprocess.check_output(
            ["ctest", "--show-only=json-v1", "-R", "^MPI_TEST_H5DIFF"], cwd=PARALLEL_BUILD_DIRECTORY
        )
    )
    for test in listing["tests"]:
        cmake_variables = dict(
            re.findall(r"^TEST_(\w+)(?::STRING)?=(.*)$", "\n".join(test.get("command", [])), re.MULTILINE)
        )
        arguments = cmake_variables.get("ARGS", "").split(";")
        # The other tests check command-line parsing, where ph5diff behaves differently from h5diff.
        if test["name"].startswith("MPI") and sum(argument.endswith(".h5") for argument in arguments) == 2:
            program_index = max(
                index for index, argument in enumerate(arguments) if argument.endswith("ph5diff")
            )
            yield pytest.param(
                [argument for argument in arguments[program_index + 1 :] if argument],
                cmake_variables["FOLDER"],
                id=test["name"],
            )


@pytest.mark.parametrize(("arguments", "working_directory"), list(list_upstream_commands()))
def test_ph5diff_status_matches_h5diff_on_upstream_commands(arguments, working_directory):
    assert run_diff(3, arguments, working_directory)[0] == run_diff(0, arguments, working_directory)[0]


@pytest.mark.parametrize(
    ("change", "expected_status"), [(None, 0), ("value", 1), ("attribute", 1), ("shape", 1), ("damage", 2)]
)
def test_worker_rank_result_determines_exit_status(change, expected_status):
    for path in ["a.h5", "b.h5"]:
        with h5py.File(path, "w") as file:
            for name in "xyz":
                is_changed = (path, name) == ("b.h5", "y")
                length = 10**6 + (is_changed and change == "shape")
                dataset = file.create_dataset(name, data=np.zeros(length), chunks=(10**5,), compression=1)
                if is_changed and change == "value":
                    dataset[-1] = 1
                elif is_changed and change == "attribute":
                    dataset.attrs["a"] = 1
                elif is_changed and change == "damage":
                    dataset.id.write_direct_chunk((0,), b"junk")
    assert [run_diff(rank_count, ["a.h5", "b.h5"])[0] for rank_count in (0, 1, 2, 4)] == [expected_status] * 4


@pytest.mark.parametrize("seed", range(12))
def test_ph5diff_agrees_with_exact_arithmetic(seed):
    mpirun = Tools(PARALLEL_BUILD_DIRECTORY / "bin", ("mpirun", "-n", "3"))

    def run_ph5diff(command, **options):
        result = mpirun(f"p{command}", **options)
        # mpirun prints a notice between dashed lines if a rank's exit status is not 0.
        result.stderr = re.sub(r"(?s)-{70,}\n.*-{70,}\n", "", result.stderr)
        return result

    check_random_comparison(seed, run_ph5diff)
