"""Checks `--follow-symlinks` on seeded random graphs of several files against a reference model."""

import copy
import os
import random
from contextlib import ExitStack
from dataclasses import dataclass

import h5py
import pytest
from writer import list_paths

from tools import OUR_BUILDS, list_seeds


@dataclass
class Group:
    file_index: int
    path: str
    value: int
    parent_index: int | None = None


@dataclass
class Link:
    owner_index: int
    name: str
    target_index: int
    targets_dataset: bool
    # Within a file: hard, absolute soft or relative soft. Between files: one of three equivalent file paths.
    variant: int


class Graph:
    """A random link graph in which each group holds one dataset.

    Groups in different files have the same paths, so that links to different targets have equal values.
    """

    def __init__(self, rng):
        self.file_count, self.links = rng.randint(1, 3), []
        self.groups = [Group(index, "/", rng.randrange(2)) for index in range(self.file_count)]
        for _ in range(rng.randint(1, 5)):
            parent_index = rng.randrange(len(self.groups))
            parent = self.groups[parent_index]
            sibling_count = sum(group.parent_index == parent_index for group in self.groups)
            path = f"{parent.path}g{sibling_count}/"
            self.groups.append(Group(parent.file_index, path, rng.randrange(2), parent_index))
        for _ in range(rng.randint(1, 8)):
            owner, target = rng.choice([0, rng.randrange(len(self.groups))]), rng.randrange(len(self.groups))
            name = f"l{sum(link.owner_index == owner for link in self.links)}"
            self.links.append(Link(owner, name, target, rng.random() < 0.25, rng.randrange(3)))

    def write(self, directory, dataset_name):
        """Writes the files to `directory`. `dataset_name` is a format string that takes the group index."""
        os.mkdir(directory)
        with ExitStack() as stack:
            files = [
                stack.enter_context(h5py.File(f"{directory}/{n}.h5", "w", libver="v110"))
                for n in range(self.file_count)
            ]
            for index, group in enumerate(self.groups):
                file, name = files[group.file_index], dataset_name.format(index)
                file[group.path + name] = [group.value]
                # If h5diff follows no link at all, it also distinguishes a hard link from a copy of a group.
                file[group.path + "w"] = h5py.SoftLink(name)
            for link in self.links:
                owner, target = self.groups[link.owner_index], self.groups[link.target_index]
                file = files[owner.file_index]
                path = target.path + (dataset_name.format(link.target_index) if link.targets_dataset else ".")
                if owner.file_index != target.file_index:
                    prefix = ["", "./", f"../{directory}/"][link.variant]
                    value = h5py.ExternalLink(f"{prefix}{target.file_index}.h5", path)
                else:
                    value = [file[path], h5py.SoftLink(path), h5py.SoftLink(path.removeprefix(owner.path))][
                        link.variant
                    ]
                file[owner.path + link.name] = value

    def list_members(self, index):
        """Returns {(name, is_dataset): group index} for the members of group `index` except its dataset."""
        children = {
            (group.path.split("/")[-2], False): child
            for child, group in enumerate(self.groups)
            if group.parent_index == index
        }
        links = [link for link in self.links if link.owner_index == index]
        return children | {(link.name, link.targets_dataset): link.target_index for link in links}


def find_object_pairs(first, second):
    """Returns the object pairs that share a path in both graphs, or None if a path exists in only one."""
    pairs, pending = set(), [(0, 0, False)]
    while pending:
        a, b, is_dataset = pair = pending.pop()
        if pair not in pairs and not is_dataset:
            members = first.list_members(a), second.list_members(b)
            if members[0].keys() != members[1].keys():
                return None
            pending += [(members[0][key], members[1][key], key[1]) for key in members[0]]
        pairs.add(pair)
    return pairs


def create_graph_pair(seed):
    """Returns two graphs, and whether their contents differ."""
    rng = random.Random(seed)
    first = Graph(rng)
    second = copy.deepcopy(first)
    link, group_index = rng.choice(second.links), rng.randrange(len(second.groups))
    match seed // len(OUR_BUILDS) % 4:
        case 0:
            second.groups[group_index].value = 7
        case 1:
            link.variant = rng.randrange(3)
        case _:
            link.target_index = group_index
    pairs = find_object_pairs(first, second)
    return (
        first,
        second,
        pairs is None or any(first.groups[a].value != second.groups[b].value for a, b, _ in pairs),
    )


DIFF_SEEDS = list_seeds(150)


def test_seeds_cover_equal_and_different_graphs():
    assert 0.25 < sum(create_graph_pair(seed)[2] for seed in DIFF_SEEDS) / len(DIFF_SEEDS) < 0.75


@pytest.mark.parametrize("seed", DIFF_SEEDS)
def test_h5diff_reports_whether_any_reachable_object_differs(seed):
    first, second, differs = create_graph_pair(seed)
    first.write("a", "v")
    second.write("b", "v")
    assert OUR_BUILDS[seed % len(OUR_BUILDS)]("h5diff -v --follow-symlinks a/0.h5 b/0.h5").status == differs


@pytest.mark.parametrize("seed", list_seeds(36))
def test_h5ls_lists_every_reachable_object(seed):
    graph = Graph(random.Random(seed))
    graph.write("a", "v{}")
    result = OUR_BUILDS[seed % len(OUR_BUILDS)]("h5ls -r --follow-symlinks a/0.h5")
    expected = {f"v{index}" for index, _, is_dataset in find_object_pairs(graph, graph) if not is_dataset}
    assert result.status == 0 and expected <= {path.split("/")[-1] for path in list_paths(result)}
