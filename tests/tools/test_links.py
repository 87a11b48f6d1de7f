"""Expected results for soft and external links that upstream follows incorrectly."""

import os
from pathlib import Path

import h5py
from h5py import ExternalLink, SoftLink
from writer import list_paths

from tools import OUR_BUILDS


def write_file(path, members):
    """Writes `members`, a dict of values by path. A string value is the target group of a hard link."""
    Path(path).parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, value in members.items():
            file[name] = file.require_group(value) if isinstance(value, str) else value


def assert_exit_status(command, expected_status):
    assert [ours(command).status for ours in OUR_BUILDS] == [expected_status] * len(OUR_BUILDS), command


def assert_stdout_contains(command, *expected_words):
    for ours in OUR_BUILDS:
        assert set(expected_words) <= set(ours(command).stdout.split()), command


def test_external_links_to_same_path_in_different_files():
    for file_stem, last_value in [("a", 2), ("b", 99), ("c", 2)]:
        for n, value in enumerate([0, 1, last_value]):
            write_file(f"{file_stem}{n}.h5", {"entry/data": value})
        write_file(
            f"{file_stem}.h5", {f"scan{n}": ExternalLink(f"{file_stem}{n}.h5", "/entry") for n in range(3)}
        )
    assert_exit_status("h5diff --follow-symlinks a.h5 b.h5", 1)
    assert_exit_status("h5diff --follow-symlinks a.h5 c.h5", 0)
    assert_stdout_contains("h5ls -r --follow-symlinks a.h5", "/scan0/data", "/scan1/data", "/scan2/data")


def test_same_file_name_in_different_directories():
    directories = ["run1", "run2"]
    for directory in directories:
        write_file(f"{directory}/raw.h5", {directory: 1})
        write_file(f"{directory}/index.h5", {"raw": ExternalLink("raw.h5", "/")})
    write_file(
        "master.h5", {directory: ExternalLink(f"{directory}/index.h5", "/") for directory in directories}
    )
    assert_stdout_contains("h5ls -r --follow-symlinks master.h5", "/run1/raw/run1", "/run2/raw/run2")


def test_relative_soft_links_with_the_same_value():
    datasets = dict.fromkeys(["a/data/a", "b/data/b", "a/data/data/inner"], 1)
    write_file("in.h5", datasets | dict.fromkeys(["a/link", "b/link", "a/data/link"], SoftLink("data")))
    assert_stdout_contains("h5ls -r --follow-symlinks in.h5", "/a/link/a", "/b/link/b")
    # h5ls follows a link on its command line before any traversal has begun.
    assert_stdout_contains("h5ls -r --follow-symlinks in.h5/a/link", "/link/inner")


def test_link_to_already_visited_target():
    for objects in [{"x": 1, "y": 2}, {"x/data": 1, "y/data": 2}]:
        for file_stem, target in [("a", "/x"), ("b", "/y"), ("c", "/x")]:
            links = {"z0": SoftLink("/x"), "z1": SoftLink("/y"), "z2": SoftLink(target)}
            write_file(f"{file_stem}.h5", objects | links)
        assert_exit_status("h5diff --follow-symlinks a.h5 b.h5", 1)
        assert_exit_status("h5diff --follow-symlinks a.h5 c.h5", 0)
        assert_stdout_contains("h5diff -v --follow-symlinks a.h5 c.h5", "</z2>")
    assert_stdout_contains("h5diff --follow-symlinks a.h5 b.h5", "</z2/data>")


def test_second_hard_link_to_different_group():
    for target in ["x", "y", "empty"]:
        write_file(f"{target}.h5", {"x/data": 1, "y/data": 2, "empty_too": "empty", "z": target})
    assert_exit_status("h5diff x.h5 y.h5", 1)
    assert_exit_status("h5diff x.h5 empty.h5", 1)


def test_cycle_terminates_with_equivalent_file_paths():
    for file_stem in "ab":
        for n in range(3):
            prefixes = {"dot": ".", "parent": f"../{file_stem}", "symbolic": "again"}
            links = {
                name: ExternalLink(f"{prefix}/{(n + 1) % 3}.h5", "/") for name, prefix in prefixes.items()
            }
            write_file(f"{file_stem}/{n}.h5", links | {f"value{n}": n})
        os.symlink(".", f"{file_stem}/again")
    assert_exit_status("h5diff --follow-symlinks a/0.h5 b/0.h5", 0)
    for ours in OUR_BUILDS:
        # The root, and one listing for each of the nine links.
        assert sum("value" in path for path in list_paths(ours("h5ls -r --follow-symlinks a/0.h5"))) == 10


def test_target_reachable_by_many_paths_is_visited_once():
    # 8**14 paths lead to the last level.
    links = {f"level{n:02}/link{k}": SoftLink(f"/level{n + 1:02}") for n in range(14) for k in range(8)}
    for file_stem, value in [("a", 1), ("b", 2), ("c", 1)]:
        write_file(f"{file_stem}.h5", links | {"level14/data": value})
    assert_exit_status("h5diff --follow-symlinks a.h5 b.h5 /level00", 1)
    assert_exit_status("h5diff --follow-symlinks a.h5 c.h5", 0)
    assert_exit_status("h5ls -r --follow-symlinks a.h5", 0)


def test_group_pairs_are_compared_at_any_link_depth():
    # Cycles of 4 and 5 groups give 20 pairs. With only a step of 1, the last pair is at a depth of 19 links.
    for steps in [[1], [1, 6]]:
        for group_count in [4, 5]:
            links = {
                f"g{n}/step{k}": SoftLink(f"/g{(n + k) % group_count}")
                for n in range(group_count)
                for k in steps
            }
            write_file(f"ring{group_count}.h5", links | {f"g{n}/data": 1 for n in range(group_count)})
        assert_exit_status("h5diff --follow-symlinks ring4.h5 ring5.h5 /g0", 0)
    for value in [1, 2]:
        links = {f"g{n}/next": SoftLink(f"/g{n + 1}") for n in range(40)}
        write_file(f"chain{value}.h5", links | {"g40/data": value})
    assert_exit_status("h5diff --follow-symlinks chain1.h5 chain2.h5 /g0", 1)
