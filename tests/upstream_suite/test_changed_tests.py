"""Runs the upstream tests that the shim disables, and checks them against cmake/changed-tests.txt."""

import json
import re
import subprocess
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD_DIRECTORY = ROOT / "build"
RULE_LINES = (ROOT / "cmake/changed-tests.txt").read_text().splitlines()
RULES = [line.split(" ", 2) for line in RULE_LINES if not line.startswith("#") and not line.endswith(" -")]
NOT_COMPARABLE_FOOTER = re.compile(r"-{32}\nSome objects are not comparable\n-{32}\nUse -c .*\n")


@cache
def load_upstream_tests():
    listing = subprocess.check_output(["ctest", "--show-only=json-v1"], cwd=BUILD_DIRECTORY / "shim")
    return {test["name"]: test for test in json.loads(listing)["tests"]}


def run_upstream_test(test):
    """Runs the command of `test`. Returns its result, and upstream's expected output or None."""
    command = test["command"]
    cmake_variables = dict(re.findall(r"^TEST_(\w+)(?::STRING)?=(.*)$", "\n".join(command), re.MULTILINE))
    if "PROGRAM" in cmake_variables:
        command = [cmake_variables["PROGRAM"], *filter(None, cmake_variables["ARGS"].split(";"))]
    working_directory = Path(cmake_variables.get("FOLDER", "."))
    if "extlinks_src-merge" in test["name"]:
        subprocess.run(
            [BUILD_DIRECTORY / "shim/bin/h5repack", "--merge", *command[-2:]],
            cwd=working_directory,
            check=True,
        )
    reference_path = working_directory / cmake_variables.get("REFERENCE", "")
    expected = (
        re.sub(r"EXIT CODE: \d\n", "", reference_path.read_text()) if reference_path.is_file() else None
    )
    return subprocess.run(
        command, cwd=working_directory, capture_output=True, text=True, check=False
    ), expected


@pytest.mark.parametrize(("pattern", "expected_status", "rule"), RULES, ids=[rule[0] for rule in RULES])
def test_disabled_test_has_expected_status_and_output(pattern, expected_status, rule):
    tests = [test for name, test in load_upstream_tests().items() if re.fullmatch(pattern, name)]
    assert tests
    for test in tests:
        assert {"name": "DISABLED", "value": True} in test["properties"]
        result, expected = run_upstream_test(test)
        assert result.returncode == int(expected_status), test["name"]
        if rule == "same":
            assert result.stdout == expected, test["name"]
        elif rule == "written":
            expected = re.sub(r"Not comparable: .* is an empty dataset\n", "", expected)
            assert NOT_COMPARABLE_FOOTER.sub("", result.stdout) == NOT_COMPARABLE_FOOTER.sub("", expected), (
                test["name"]
            )
        else:
            assert rule.removeprefix("has ") in result.stdout + result.stderr, test["name"]
