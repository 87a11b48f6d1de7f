"""Writes virtual datasets with random valid mappings."""

import math
import random

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

FILL_VALUE = -7


def create_space(dims, *hyperslabs, max_dims=None):
    """Each hyperslab is a list with the start, stride, count and block of each axis."""
    space = h5s.create_simple(tuple(dims), max_dims)
    for index, per_axis in enumerate(hyperslabs):
        start, stride, count, block = zip(*per_axis, strict=True)
        space.select_hyperslab(start, count, stride, block, h5s.SELECT_OR if index else h5s.SELECT_SET)
    return space


def create_virtual_dataset(group, name, space, mappings, dtype="i4"):
    """Each mapping is a virtual selection, a file name, a dataset path and a source selection."""
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_layout(h5d.VIRTUAL)
    if np.dtype(dtype).kind != "O":
        properties.set_fill_value(np.array(FILL_VALUE, dtype))
    for virtual_space, file_name, path, source_space in mappings:
        properties.set_virtual(virtual_space, file_name.encode(), path.encode(), source_space)
    h5d.create(group.id, name.encode(), h5t.py_create(np.dtype(dtype), logical=True), space, properties)


def write_virtual_file(path, dims, source_name, source_space=None, source_path="d"):
    """Writes /d, which maps all of `dims` to `source_space`, or to all of the source."""
    with h5py.File(path, "w") as file:
        mapping = create_space(dims), source_name, source_path, source_space or create_space(dims)
        create_virtual_dataset(file, "d", create_space(dims), [mapping])


class RandomVirtualFile:
    """Writes /d into `path`, and its sources into files whose names start with `path`."""

    def __init__(self, path, seed):
        self.rng, self.path, self.source_count = random.Random(seed), path, 0
        self.is_string = seed % 7 == 6
        self.dtype = h5py.string_dtype() if self.is_string else self.rng.choice(["i4", ">i4", "f8"])
        with h5py.File(path, "w") as file:
            if seed % 3:
                self.create_fixed(file, "d", [self.rng.randint(2, 9) for _ in range(self.rng.randint(1, 3))])
            else:
                self.create_unlimited(file)

    def choose_hyperslab(self, length):
        start = self.rng.randrange(length)
        block = self.rng.randint(1, length - start)
        stride = block + self.rng.randrange(3)
        return start, stride, self.rng.randint(1, (length - start - block) // stride + 1), block

    def place_array(self, shape):
        """Returns hyperslabs that select an array of `shape`, and dimensions that contain them."""
        hyperslabs = []
        for length in shape:
            block = self.rng.choice([divisor for divisor in range(1, length + 1) if length % divisor == 0])
            hyperslabs.append((self.rng.randrange(3), block + self.rng.randrange(2), length // block, block))
        dims = [start + stride * (count - 1) + block for start, stride, count, block in hyperslabs]
        return hyperslabs, [length + self.rng.randrange(2) for length in dims]

    def write_source(self, file_name, dims, may_nest=True):
        if self.rng.randrange(9) == 0:
            return
        with h5py.File(file_name, "w") as file:
            if may_nest and self.rng.randrange(6) == 0:
                self.create_fixed(file, "d", dims, may_nest=False)
                return
            values = self.rng.randrange(100) * 100 + np.arange(math.prod(dims)).reshape(dims)
            chunks = self.rng.choice([None, tuple(self.rng.randint(1, length) for length in dims)])
            options = {"chunks": chunks, "compression": chunks and self.rng.choice([None, "gzip"])}
            if self.is_string:
                file.create_dataset("d", data=values.astype("S").astype(object), dtype=self.dtype, **options)
            else:
                file["d"] = file.create_dataset(
                    None, data=values, dtype=self.rng.choice([self.dtype] * 3 + ["i8", ">f4"]), **options
                )

    def get_next_source_name(self):
        self.source_count += 1
        return f"{self.path}.{self.source_count}"

    def create_fixed(self, file, name, dims, may_nest=True):
        mappings = []
        # libhdf5 omits the fill value if overlapping mappings have as many elements as the dataset.
        has_background = self.rng.randrange(2)
        for index in range(self.rng.randint(2, 4) if has_background else 1):
            unions = [
                [self.choose_hyperslab(length) for length in dims] for _ in range(self.rng.choice([1, 1, 3]))
            ]
            space = create_space(dims, *([] if has_background and index == 0 else unions))
            count, file_name = space.get_select_npoints(), self.get_next_source_name()
            shapes = [[count], [1, count], [2, count // 2] if count % 2 == 0 else [count, 1]]
            if len(unions) == 1 and space.get_select_type() != h5s.SEL_ALL:
                shapes += [[count * block for _, _, count, block in unions[0]]] * 4
            shape = self.rng.choice(shapes)
            hyperslabs, source_dims = self.place_array(shape)
            if self.rng.randrange(4) == 0:
                source_space, source_dims = create_space(shape), shape
            else:
                source_space = create_space(source_dims, hyperslabs)
            self.write_source(file_name, source_dims, may_nest)
            while has_background and index == 0 and not h5py.is_hdf5(file_name):
                self.write_source(file_name, source_dims, may_nest)
            mappings.append((space, file_name, "d", source_space))
        create_virtual_dataset(file, name, create_space(dims), mappings, self.dtype)

    def create_unlimited(self, file):
        """Interleaves the rows of several sources that grow, or that are numbered by `%b`."""
        mapping_count, block, width = self.rng.randint(1, 3), self.rng.randint(1, 3), self.rng.randint(1, 4)
        mappings, max_dims = [], (h5s.UNLIMITED, width)
        for index in range(mapping_count):
            rows, columns = (index * block, mapping_count * block, h5s.UNLIMITED, block), (0, 1, 1, width)
            space, name = (
                create_space([0, width], [rows, columns], max_dims=max_dims),
                self.get_next_source_name(),
            )
            if self.rng.randrange(2):
                for block_index in range(self.rng.randrange(5)):
                    self.write_source(f"{name}.{block_index}", [block, width], may_nest=False)
                mappings.append((space, f"{name}.%b", "d", create_space([block, width])))
                continue
            self.write_source(name, [self.rng.randint(1, 11), width], may_nest=False)
            source_rows = self.rng.choice([(0, 1, 1, h5s.UNLIMITED), (1, 3, h5s.UNLIMITED, 2)])
            mappings.append(
                (space, name, "d", create_space([0, width], [source_rows, columns], max_dims=max_dims))
            )
        create_virtual_dataset(file, "d", create_space([0, width], max_dims=max_dims), mappings, self.dtype)
