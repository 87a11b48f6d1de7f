"""Writes seeded random files, and the small input files that several tests share."""

import os
import random

import h5py
import hdf5plugin
import numpy as np
from h5py import h5d, h5p

OBJECT_REFERENCE = h5py.ref_dtype
COMPOUND_WITH_REFERENCE = np.dtype([("n", "i4"), ("to", OBJECT_REFERENCE)])
FIXED_SIZE_TYPES = [
    "i1",
    "i4",
    ">i4",
    "u8",
    "f4",
    ">f8",
    "S5",
    h5py.enum_dtype({"a": 0, "b": 1, "c": 2, "d": 3}, "u1"),
]
FIXED_SIZE_TYPES += [[("a", "i1"), ("b", ">f8")], np.dtype([("a", "i1"), ("b", "f8", (2,))], align=True)]
VARIABLE_LENGTH_TYPES = [
    h5py.string_dtype(),
    h5py.vlen_dtype(np.dtype("i4")),
    [("s", h5py.string_dtype()), ("n", "i2")],
]
REFERENCE_TYPES = [
    OBJECT_REFERENCE,
    h5py.regionref_dtype,
    COMPOUND_WITH_REFERENCE,
    h5py.vlen_dtype(OBJECT_REFERENCE),
    [("deep", COMPOUND_WITH_REFERENCE), ("two", OBJECT_REFERENCE, (2,))],
]


class RandomFile:
    """Writes a random file to `path`.

    `seed` determines the objects and their values, and `storage_seed` determines their storage properties.
    `array_count` counts the random datasets and attributes. The one with the index `changed_array_index` gets
    a different value in one element, and `changed_dtype` records its type.
    """

    def __init__(
        self,
        path,
        seed,
        storage_seed=0,
        changed_array_index=None,
        types=FIXED_SIZE_TYPES + VARIABLE_LENGTH_TYPES + REFERENCE_TYPES,
    ):
        self.rng, self.storage_rng = random.Random(seed), random.Random(f"{seed} {storage_seed}")
        self.path, self.changed_array_index, self.types = path, changed_array_index, types
        self.array_count, self.changed_dtype = 0, None
        with self.create_file() as file:
            # The deleted dataset leaves free space, so the objects of a copy have different addresses.
            file["hole"] = np.zeros(self.storage_rng.randrange(1, 999))
            self.targets = [file.create_dataset(f"target{n}", data=np.arange(6) + n) for n in range(4)]
            del file["hole"]
            groups, objects = [file["/"]], list(self.targets)
            for n in range(self.rng.randrange(3, 12)):
                group, name = self.rng.choice(groups), self.rng.choice(["a", "a.", "é", "z"]) + str(n)
                objects += self.add_random_member(group, name, groups, objects)
            for owner in objects + groups[:1]:
                for n in self.rng.sample(range(12), self.rng.choice([0, 0, 1, 3, 10])):
                    dtype, shape = np.dtype(self.rng.choice(types)), self.rng.choice([(1,), (3,), (2, 2)])
                    owner.attrs.create(f"n{n}", self.generate_values(dtype, shape), dtype=dtype)

    def create_file(self):
        options = {
            "libver": self.storage_rng.choice(["earliest", "v110"]),
            "userblock_size": self.storage_rng.choice([0, 512]),
        }
        return h5py.File(self.path, "w", track_order=self.rng.random() < 0.3, **options)

    def add_random_member(self, group, name, groups, objects):
        """Adds a group, a link or a dataset to `group`, and returns the objects that it created."""
        member_kind = self.rng.randrange(10)
        if member_kind < 2:
            groups.append(group.create_group(name, track_order=self.rng.random() < 0.5))
            return groups[-1:]
        if member_kind < 4:
            target = self.rng.choice(objects + groups)
            group[name] = target if member_kind == 2 else h5py.SoftLink(target.name)
            return []
        dtype = np.dtype(self.rng.choice(self.types))
        shape = self.rng.choice([(), (1,), (7,), (5, 6), (3, 4, 5)] + [(90, 800)] * (not dtype.hasobject))
        values, committed_types = self.generate_values(dtype, shape or (1,)).reshape(shape), []
        # h5py cannot read back a committed datatype that is a sequence of references.
        if member_kind == 4 and h5py.check_vlen_dtype(dtype) != OBJECT_REFERENCE:
            h5py.h5t.py_create(dtype, logical=True).copy().commit(group.id, f"{name}type".encode())
            committed_types = [group[name + "type"]]
        return [
            *committed_types,
            self.create_dataset(group, name, values, committed_types[0] if committed_types else dtype),
        ]

    def create_dataset(self, group, name, values, dtype):
        storage_rng, shape, options = self.storage_rng, values.shape, {}
        is_fixed_size = not values.dtype.hasobject
        layout = storage_rng.choice(["contiguous", "chunked", "chunked", "compact", "external", "virtual"])
        if layout == "virtual" and is_fixed_size and shape and dtype is values.dtype:
            source_path = f"{self.path}.source{self.array_count}"
            with h5py.File(source_path, "w") as file:
                file.create_dataset("d", data=values, dtype=dtype)
            virtual_layout = h5py.VirtualLayout(shape, dtype)
            virtual_layout[...] = h5py.VirtualSource(os.path.basename(source_path), "d", shape, dtype)
            return group.create_virtual_dataset(name, virtual_layout)
        if layout == "chunked" and shape:
            options["chunks"] = tuple(storage_rng.randint(max(1, length // 8), length) for length in shape)
            options["compression"] = storage_rng.choice([None, "gzip"])
            options["maxshape"] = storage_rng.choice([None, (*shape[:-1], None)])
            options["shuffle"], options["fletcher32"] = (
                is_fixed_size and storage_rng.random() < 0.3 for _ in range(2)
            )
        elif layout == "compact" and values.size < 100:
            options["dcpl"] = h5p.create(h5p.DATASET_CREATE)
            options["dcpl"].set_layout(h5d.COMPACT)
        elif layout == "external" and is_fixed_size and shape:
            options["external"] = [(f"{self.path}.raw{self.array_count}", 0, values.nbytes)]
        dataset = group.create_dataset(name, shape, dtype, **options)
        dataset.id.write(h5py.h5s.ALL, h5py.h5s.ALL, np.ascontiguousarray(values))
        return dataset

    def generate_values(self, dtype, shape):
        numbers = np.random.default_rng(self.rng.getrandbits(32)).integers(0, 4, shape)
        element_index = self.rng.choice([0, numbers.size - 1, self.rng.randrange(numbers.size)])
        if self.array_count == self.changed_array_index:
            numbers.flat[element_index] = (numbers.flat[element_index] + 1) % 4
            self.changed_dtype = dtype
        self.array_count += 1
        values = np.zeros(shape, dtype)
        self.fill_values(values, numbers)
        return values

    def fill_values(self, values, numbers):
        """Maps distinct `numbers` to distinct `values`. In a compound, only the last member varies."""
        if values.dtype.names:
            for name in values.dtype.names:
                member_numbers = numbers if name == values.dtype.names[-1] else numbers * 0
                self.fill_values(
                    values[name],
                    member_numbers.reshape(
                        member_numbers.shape + (1,) * (values[name].ndim - member_numbers.ndim)
                    ),
                )
        elif not values.dtype.hasobject:
            values[...] = numbers
        else:
            for index, number in np.ndenumerate(np.broadcast_to(numbers, values.shape)):
                values[index] = self.create_object_value(values.dtype, number)

    def create_object_value(self, dtype, number):
        element_type = h5py.check_vlen_dtype(dtype)
        if element_type is str:
            # Upstream reads past the end of the shorter of two strings, so the lengths differ by at most 1.
            return ["a", "ab", "ac", "b"][number]
        if element_type is not None and element_type.hasobject:
            return np.array([self.targets[0].ref, self.targets[number].ref], OBJECT_REFERENCE)
        if element_type is not None:
            return np.arange(number + 1, dtype=element_type)
        if h5py.check_ref_dtype(dtype) is h5py.RegionReference:
            return self.targets[1].regionref[number : number + 2]
        return self.targets[number].ref


def create_bzip2_dataset(group, name, values, dtype=None):
    """Creates a dataset whose filter (307) the tools lack, unless they find the plugins of hdf5plugin."""
    return group.create_dataset(name, data=values, dtype=dtype, **hdf5plugin.BZip2())


def create_base_file(path, **options):
    """Returns an open new file with the datasets /p and /q.

    A deleted dataset leaves free space before them, so they have different addresses in a copy.
    """
    file = h5py.File(path, "w", **options)
    file["hole"], file["p"], file["q"] = np.zeros(999), [1, 2], [3, 4]
    del file["hole"]
    return file


def write_master_file(path, source_count=100):
    """Writes `source_count` files, and at `path` an external link to each and the virtual dataset /all."""
    layout = h5py.VirtualLayout((source_count, 300), "i8")
    with h5py.File(path, "w") as master:
        for n in range(source_count):
            with h5py.File(f"part{n}.h5", "w") as part:
                part["d"] = np.full(300, n + 1)
            master[f"links/part{n}"] = h5py.ExternalLink(f"part{n}.h5", "/")
            layout[n] = h5py.VirtualSource(f"part{n}.h5", "d", (300,), "i8")
        master.create_virtual_dataset("all", layout)


def get_address(h5py_object):
    return h5py.h5o.get_info(h5py_object.id).addr


def overwrite_bytes(offset, data, path="in.h5"):
    with open(path, "rb+") as file:
        os.pwrite(file.fileno(), data, offset)


def list_paths(result):
    """Returns the first word of each line of stdout, which is an object path in the output of h5ls."""
    return [line.split()[0] for line in result.stdout.splitlines() if line.strip()]
