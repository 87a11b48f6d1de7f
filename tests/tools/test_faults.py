"""After an injected I/O error or a change of an input, a tool fails or gives the right output."""

import itertools
import os
import re
import shutil
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from reader import read_contents

from tools import OUR_BUILDS, SEED_MULTIPLIER, SHIM

COMMANDS = [
    "h5dump data/a.h5",
    "h5dump -n 1 data/a.h5",
    "h5ls -r -v -d --follow-symlinks data/a.h5",
    "h5stat data/a.h5",
    "h5diff -r --follow-symlinks data/a.h5 data/b.h5",
    "h5diff data/a.h5 data/b.h5 virtual",
    "h5repack --merge -m 1 -f GZIP=1 data/a.h5 out.h5",
    "h5repack --verify data/a.h5 data/out.h5",
    "h5format_convert -n -v data/a.h5",
]


def write_files():
    """a.h5 and b.h5 differ only in a source and in a link's target. The working directory has decoys of both."""
    os.mkdir("data")
    for name, last_value in [("a", 1), ("b", 2)]:
        for directory, value in [("data", last_value), (".", 3)]:
            for kind in ["source", "target"]:
                with h5py.File(f"{directory}/{name}_{kind}.h5", "w") as file:
                    file.create_dataset("d", data=[5] * 19 + [value], chunks=(10,), compression=1)
        layout = h5py.VirtualLayout((20,), "i8")
        layout[:] = h5py.VirtualSource(f"{name}_source.h5", "d", (20,))
        with h5py.File(f"data/{name}.h5", "w") as file:
            file.create_virtual_dataset("virtual", layout)
            file["link"] = h5py.ExternalLink(f"{name}_target.h5", "d")
            file.create_dataset("own", data=np.arange(3000)).attrs["note"] = "text"
            file.create_dataset("raw", data=np.arange(1, 9), external=[(f"{name}.raw", 0, 64)])


def run_command(tools, command, env=None):
    result = tools(command, env=env)
    # h5ls prints the file number, which counts the attempts to open a file.
    result.stdout = re.sub(r"Location: +\d+", "", result.stdout)
    return result


def run_with_fault(tools, command, fault_library, call, index, fault_command=None):
    """Returns the result, or None if the run had fewer than `index` such calls."""
    env = {"LD_PRELOAD": str(fault_library), "FAULT_CALL": call, "FAULT_INDEX": str(index)}
    # With read-ahead, the number of calls would depend on a clock.
    env |= {"H5TRAV_READAHEAD": "0"} | ({"FAULT_COMMAND": fault_command} if fault_command else {})
    result = run_command(tools, command, env)
    if not os.path.exists("fault.injected"):
        return None
    os.remove("fault.injected")
    return result


def take_output(command):
    path = command.split()[-1]
    if not path.endswith("out.h5") or not os.path.exists(path):
        return None
    contents = read_contents(path)
    os.remove(path)
    return contents


@pytest.mark.parametrize(
    ("command", "call"),
    [
        (command, call)
        for command in COMMANDS
        for call in ["open", "read", *["write"] * ("out.h5" in command)]
    ],
)
def test_an_io_error_gives_a_failure_or_the_right_output(command, call, fault_library):
    write_files()
    failure_status = 2 if command.startswith("h5diff") else 1
    for tools in OUR_BUILDS if SEED_MULTIPLIER > 1 else [OUR_BUILDS[len(command + call) % len(OUR_BUILDS)]]:
        expected, expected_output = run_command(tools, command), take_output(command)
        assert expected.status == failure_status - 1, expected
        for index in itertools.count(1):
            result, output = run_with_fault(tools, command, fault_library, call, index), take_output(command)
            if result is None:
                assert index > 1
                break
            if result.status == failure_status:
                assert output is None, (index, result)
            else:
                assert (result.status, result.stdout, output) == (
                    expected.status,
                    expected.stdout,
                    expected_output,
                ), index


@pytest.mark.parametrize(
    "change", ["truncate -s 40", "sh -c 'printf x | dd of=$0 bs=1 seek=60 conv=notrunc status=none'"]
)
@pytest.mark.parametrize(
    ("command", "path"),
    [(command, "data/a.h5") for command in COMMANDS[:5] + COMMANDS[6:8]]
    + [
        (COMMANDS[index], path)
        for index in (0, 2, 4, 6)
        for path in ["data/a_source.h5", "data/a_target.h5", "a.raw"]
    ],
)
def test_an_input_that_changes_is_a_failure(command, path, change, fault_library):
    write_files()
    os.utime(path, (0, 0))
    tools = OUR_BUILDS[len(command + path + change) % len(OUR_BUILDS)]

    def has_read(index):
        result = run_with_fault(tools, command, fault_library, "read", index, "true")
        # An existing output would add reads.
        take_output(command)
        return result is not None

    last_index = 1
    while has_read(2 * last_index):
        last_index *= 2
    while has_read(last_index + 1):
        last_index += 1
    result = run_with_fault(tools, command, fault_library, "read", last_index, f"{change} {path}")
    assert result.status == (2 if command.startswith("h5diff") else 1) and take_output(command) is None
    assert re.search("was (truncated|modified) while it was being read", result.stderr)


def write_old_and_new_files():
    for path, value in [("out.h5", 1), ("in.h5", 2)]:
        with h5py.File(path, "w") as file:
            file["d"] = np.full(2000, value)


def test_a_killed_overwrite_leaves_no_file_with_mixed_values(fault_library):
    write_old_and_new_files()
    shutil.copy("out.h5", "old.h5")
    for index in itertools.count(1):
        shutil.copy("old.h5", "out.h5")
        result = run_with_fault(
            SHIM, "h5repack in.h5 out.h5", fault_library, "copy", index, "kill -KILL $PPID"
        )
        if result is None:
            assert index > 3
            break
        assert result.status == -signal.SIGKILL
        try:
            with h5py.File("out.h5") as file:
                assert len(set(file["d"][:])) == 1
        except OSError as error:
            assert "Unable to synchronously open file" in str(error)


def test_a_failed_overwrite_keeps_and_names_the_copy(fault_library):
    write_old_and_new_files()
    result = run_with_fault(SHIM, "h5repack in.h5 out.h5", fault_library, "copy", 2)
    assert result.status == 1
    assert read_contents(re.search('the complete copy is "(.*)"', result.stderr)[1]) == read_contents("in.h5")


@pytest.mark.parametrize("tools", OUR_BUILDS)
def test_h5repack_fails_if_its_log_cannot_be_written(tools):
    write_old_and_new_files()
    with open("/dev/full", "w") as full:
        assert tools.start_process("h5repack -v in.h5 new.h5", stdout=full).wait() == 1
    assert not os.path.exists("new.h5")


@pytest.mark.parametrize("tools", OUR_BUILDS)
@pytest.mark.parametrize(
    "command", ["h5ls in.h5/d", "h5dump in.h5", "h5stat in.h5", "h5diff in.h5 intact.h5"]
)
def test_each_tool_says_why_a_file_does_not_open(command, tools):
    with h5py.File("intact.h5", "w", libver=("v110", "v110")) as file:
        file.create_dataset("d", data=np.arange(5), maxshape=(None,))
        file.swmr_mode = True
        file.flush()
        shutil.copy("intact.h5", "in.h5")
    assert "already open for write" in tools(command).stderr
    Path("in.h5").write_bytes(Path("intact.h5").read_bytes()[:-10])
    assert "truncated file" in tools(command).stderr
    with h5py.File("in.h5", "w"):
        assert "unable to lock file" in tools(command).stderr
