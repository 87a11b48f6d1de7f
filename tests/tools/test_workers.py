"""Worker processes change neither the output nor the exit status of h5ls, h5stat and h5diff."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from writer import FIXED_SIZE_TYPES, VARIABLE_LENGTH_TYPES, get_address, overwrite_bytes

from tools import BUILD_PAIRS, OUR_BUILDS, SHIM, generate_file, list_seeds

LISTINGS = [
    "h5ls -r a.h5",
    "h5ls a.h5/g0",
    "h5ls -rf a.h5/g0/ b.h5",
    "h5ls -rv a.h5 b.h5",
    "h5ls -rd a.h5",
    "h5ls -r --follow-symlinks a.h5",
    "h5stat a.h5",
]
COMPARISONS = [f"h5diff {options} a.h5 b.h5" for options in ["", "-r", "-v", "-v2", "--json -d 0.5"]]
COMMANDS = ["h5ls -r a.h5", "h5ls -rv a.h5", "h5stat a.h5", "h5diff a.h5 b.h5"]


def write_random_file(path, seed, changed_fraction=0):
    """Writes about 700 objects, and returns their addresses."""
    rng, change_rng = random.Random(seed), random.Random(seed)
    with h5py.File("source.h5", "w") as file:
        file.create_dataset("d", data=np.arange(4), maxshape=(None,))
    with h5py.File(path, "w", libver=(rng.choice(["earliest", "v110"]), "v110")) as file:
        groups, group_fraction = [file.create_group("g0")], rng.choice([0.003, 0.05, 0.4])
        objects = list(groups)
        for index in range(800):
            group, name = rng.choice(groups), rng.choice(["n", "a b", 'é"\\', "\t\x01"]) + str(index)
            value, kind = 1 + (change_rng.random() < changed_fraction), rng.random()
            if rng.random() < group_fraction:
                groups.append(group.create_group(name))
                objects.append(groups[-1])
            elif kind < 0.1:
                group[name] = rng.choice(objects)
            elif kind < 0.12:
                group[name] = rng.choice([h5py.SoftLink("/absent"), h5py.ExternalLink("absent.h5", "/")])
            elif kind < 0.125:
                layout = h5py.VirtualLayout((4,), "i8", maxshape=(None,))
                layout[: h5py.h5s.UNLIMITED] = h5py.VirtualSource("source.h5", "d", (4,), maxshape=(None,))[
                    : h5py.h5s.UNLIMITED
                ]
                objects.append(group.create_virtual_dataset(name, layout))
            elif kind < 0.14:
                group[name] = np.dtype("i4")
            elif kind < 0.4:
                dtype = rng.choice(FIXED_SIZE_TYPES + VARIABLE_LENGTH_TYPES[:1])
                objects.append(group.create_dataset(name, rng.choice([(), (0,), (2, 3)]), dtype))
            else:
                values = np.full(20_000 if kind > 0.998 else rng.randrange(1, 30), value)
                options = rng.choice([{}, {}, {"maxshape": (None,)}, {"compression": 1}])
                objects.append(group.create_dataset(name, data=values, **options))
            if rng.random() < 0.3:
                objects[-1].attrs[f"a{index}"] = rng.choice([value, "text"])
        return [get_address(member) for member in objects]


def assert_worker_count_changes_nothing(tools, command):
    serial, *others = (tools(command, env={"H5TRAV_THREADS": count}) for count in ["1", "2", "16"])
    assert others == [serial] * 2, command
    return serial


@pytest.mark.parametrize("seed", list_seeds(3))
def test_random_files_give_the_output_of_stock(seed):
    stock, ours = BUILD_PAIRS[seed % len(BUILD_PAIRS)]
    write_random_file("a.h5", seed)
    write_random_file("b.h5", seed, [0, 0.01, 0.9][(seed + seed // 3) % 3])
    for command in LISTINGS:
        result = assert_worker_count_changes_nothing(ours, command)
        assert (result.status, result.stderr) == (0, "")
        # The file numbers count the attempts to open a file, and differ from stock's after a virtual dataset.
        expected, actual = (
            re.sub(r"Location: +\d+", "", text) for text in (stock(command).stdout, result.stdout)
        )
        assert actual == expected, command
    for command in COMPARISONS:
        assert assert_worker_count_changes_nothing(ours, command).status == ((seed + seed // 3) % 3 > 0)


@pytest.mark.parametrize("seed", list_seeds(3))
def test_damaged_files_give_the_same_errors(seed):
    rng, ours = random.Random(seed), OUR_BUILDS[seed % len(OUR_BUILDS)]
    addresses = write_random_file("a.h5", seed)
    shutil.copy("a.h5", "b.h5")
    for address in rng.sample(addresses[1:], rng.choice([1, 5, 40])):
        overwrite_bytes(address, b"\xff" * 4, "a.h5")
    for command in [*COMMANDS, "h5ls -rd a.h5", "h5diff -v a.h5 b.h5"]:
        result = assert_worker_count_changes_nothing(ours, command)
        assert result.status == 1 + command.startswith("h5diff") and "cannot read" in result.stderr


def write_plain_files(object_count):
    generate_file("a.h5", "plain", object_count)
    shutil.copy("a.h5", "b.h5")


def build_fault_environment(fault_library, call, **variables):
    return {"LD_PRELOAD": str(fault_library), "FAULT_CALL": call, "H5TRAV_THREADS": "2", **variables}


@pytest.mark.parametrize("command", COMMANDS)
def test_only_many_objects_need_a_fork_and_its_failure_is_harmless(command, fault_library):
    env = build_fault_environment(fault_library, "fork")
    for object_count, variables, is_fork_expected in [
        (40, {}, False),
        (1000, {"H5TRAV_THREADS": "1"}, False),
        (1000, {"HDF5_DRIVER": "stdio"}, False),
        (1000, {}, True),
    ]:
        write_plain_files(object_count)
        for ours in OUR_BUILDS:
            assert ours(command, env=env | variables) == ours(command, env=variables)
            assert os.path.exists("fault.injected") == is_fork_expected


@pytest.mark.parametrize("command", COMMANDS)
def test_a_killed_worker_is_a_failure_that_names_the_object(command, fault_library):
    write_plain_files(1000)
    env = build_fault_environment(
        fault_library, "child_read", FAULT_INDEX="20", FAULT_COMMAND="kill -KILL $PPID"
    )
    for ours in OUR_BUILDS:
        result = ours(command, env=env)
        assert result.status == 1 + command.startswith("h5diff")
        assert re.search(r'"/.+" in "a.h5": a worker process has terminated with signal: 9', result.stderr)
        if command == "h5ls -r a.h5":
            assert len(ours(command).stdout.splitlines()) - len(
                result.stdout.splitlines()
            ) == result.stderr.count("\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_read_error_in_a_worker_is_a_failure_or_the_right_output(command, fault_library):
    write_plain_files(600)
    expected = SHIM(command)
    for index in range(1, 12):
        result = SHIM(
            command, env=build_fault_environment(fault_library, "child_read", FAULT_INDEX=str(index))
        )
        assert result == expected
        os.remove("fault.injected")


def wait_until(is_done):
    deadline = time.monotonic() + 60
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(process_id):
    try:
        return ") Z" not in Path(f"/proc/{process_id}/stat").read_text()
    except OSError:
        return False


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL, signal.SIGPIPE])
def test_workers_end_with_their_parent(signal_number):
    write_plain_files(5000)
    # The listing exceeds the pipe's capacity, so the parent blocks.
    with SHIM.start_process("h5ls -rv a.h5", env={"H5TRAV_THREADS": "2"}, stdout=subprocess.PIPE) as parent:
        children_path = Path(f"/proc/{parent.pid}/task/{parent.pid}/children")
        wait_until(lambda: len(children_path.read_text().split()) == 2)
        worker_ids = children_path.read_text().split()
        if signal_number == signal.SIGPIPE:
            parent.stdout.close()
        else:
            parent.send_signal(signal_number)
        assert parent.wait() == -signal_number
    wait_until(lambda: not any(map(is_running, worker_ids)))


def test_workers_do_not_buffer_large_attributes():
    with h5py.File("a.h5", "w", libver=("v108", "v110")) as file:
        for index in range(200):
            file.create_group(f"g{index}").attrs["a"] = np.arange(25_000)
    result = SHIM("h5ls -rvd a.h5", limits="--data=40000000", env={"H5TRAV_THREADS": "2"})
    assert result.status == 0 and result.stdout.count("24999") == 200
