"""Assertions for the two valid results of h5repack: a complete copy, or a failure that leaves no file."""

import os

from reader import read_contents

from tools import SHIM

# An option that applies to all datasets may be inapplicable to some, which only causes a warning.
ALLOWED_WARNINGS = (
    "without some of the requested -f and -l settings",
    "keeps its datatype despite -n",
    "is larger than the input",
    "the copy stores its values",
)


def assert_repack_preserves_contents(options="", input_path="in.h5", tools=SHIM, output_path="out.h5"):
    result = tools(f"h5repack {options} {input_path} {output_path}")
    assert result.status == 0, result
    assert all(any(warning in line for warning in ALLOWED_WARNINGS) for line in result.stderr.splitlines()), (
        result
    )
    # -n changes the datatypes, and -s makes the file track the creation order of attributes.
    comparison_flags = [option not in options.split() for option in ("-n", "-s")]
    assert read_contents(output_path, *comparison_flags) == read_contents(input_path, *comparison_flags)


def assert_repack_fails(options, expected_message, tools=SHIM, **run_options):
    files_before = sorted(os.listdir())
    result = tools(f"h5repack {options} in.h5 out.h5", **run_options)
    assert result.status == 1 and expected_message in result.stderr, result
    assert sorted(os.listdir()) == files_before
