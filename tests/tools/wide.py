"""Seeded random files that cover unusual datatypes, creation properties and all file format versions."""

import random

import h5py
import hdf5plugin
import numpy as np
from h5py import h5a, h5d, h5f, h5p, h5s, h5t
from writer import FIXED_SIZE_TYPES, REFERENCE_TYPES, VARIABLE_LENGTH_TYPES, RandomFile

LIBVER_BOUNDS = [h5f.LIBVER_EARLIEST, h5f.LIBVER_V18, h5f.LIBVER_V110, h5f.LIBVER_V112, h5f.LIBVER_V114]


def create_integer_type(base, precision, offset=0):
    datatype = base.copy()
    datatype.set_precision(precision)
    datatype.set_offset(offset)
    return datatype


def create_float_type(base, exponent_bits, mantissa_bits):
    datatype = base.copy()
    datatype.set_fields(exponent_bits + mantissa_bits, mantissa_bits, exponent_bits, 0, mantissa_bits)
    datatype.set_precision(exponent_bits + mantissa_bits + 1)
    datatype.set_size((exponent_bits + mantissa_bits) // 8 + 1)
    datatype.set_ebias(2 ** (exponent_bits - 1) - 1)
    return datatype


def wrap_in_compound(datatype):
    compound = h5t.create(h5t.COMPOUND, 2 + 3 * datatype.get_size())
    compound.insert(b"b", 1, h5t.array_create(datatype, (2,)))
    compound.insert(b"a", 2 + 2 * datatype.get_size(), datatype)
    return compound


BFLOAT16 = create_float_type(h5t.IEEE_F32LE, 8, 7)
UNUSUAL_TYPES = [
    create_integer_type(h5t.STD_I16BE, 12, 3),
    create_integer_type(h5t.STD_I32LE, 24),
    create_integer_type(h5t.STD_U64BE, 33, 5),
    BFLOAT16,
]
UNUSUAL_TYPES += [
    create_float_type(h5t.IEEE_F64BE, 9, 22),
    h5t.py_create(np.dtype(">f2")),
    h5t.py_create(np.dtype("g")),
]
UNUSUAL_TYPES += [wrap_in_compound(datatype) for datatype in UNUSUAL_TYPES[:3]]
FILTER_OPTIONS = [
    {},
    {"compression": "lzf"},
    hdf5plugin.Zstd(),
    {"compression": 1, "shuffle": True},
    {"fletcher32": True},
]


class ExtendedRandomFile(RandomFile):
    def __init__(self, path, seed):
        rng = random.Random(f"{seed} format")
        self.low_bound_index = rng.randrange(len(LIBVER_BOUNDS))
        # With 4-byte addresses, libhdf5 itself corrupts references and the newer chunk indexes.
        self.offset_and_length_sizes = (
            rng.choice([(8, 8), (4, 8), (4, 4)]) if self.low_bound_index < 2 else (8, 8)
        )
        super().__init__(
            path,
            seed,
            types=FIXED_SIZE_TYPES
            + VARIABLE_LENGTH_TYPES
            + REFERENCE_TYPES * (self.offset_and_length_sizes == (8, 8)),
        )
        with h5py.File(
            path, "a", libver=(["earliest", "v108", "v110", "v112", "v114"][self.low_bound_index], "v114")
        ) as file:
            for n in range(self.rng.randrange(4)):
                self.add_unusual_dataset(file, f"odd{n}".encode())
            for n in range(self.rng.randrange(3)):
                self.add_sparse_dataset(file, f"sparse{n}")
            file["nothing"], file["none"] = h5py.Empty("f4"), np.zeros((0, 3))
            file["dangling"] = self.rng.choice([h5py.SoftLink("/gone"), h5py.ExternalLink("gone.h5", "/")])
            if self.low_bound_index and self.rng.random() < 0.3:
                self.rng.choice([file, file["target0"], file["none"]]).attrs["large"] = np.arange(9000.0)

    def create_file(self):
        rng, fcpl, fapl = self.rng, h5p.create(h5p.FILE_CREATE), h5p.create(h5p.FILE_ACCESS)
        fapl.set_libver_bounds(LIBVER_BOUNDS[self.low_bound_index], h5f.LIBVER_V114)
        fcpl.set_userblock(rng.choice([0, 0, 4096]))
        fcpl.set_sizes(*self.offset_and_length_sizes)
        if rng.random() < 0.3:
            fcpl.set_link_creation_order(h5p.CRT_ORDER_TRACKED | h5p.CRT_ORDER_INDEXED)
            fcpl.set_attr_creation_order(h5p.CRT_ORDER_TRACKED | h5p.CRT_ORDER_INDEXED)
        if rng.random() < 0.2 and self.offset_and_length_sizes == (8, 8):
            fcpl.set_file_space_strategy(h5f.FSPACE_STRATEGY_PAGE, rng.random() < 0.5, 1)
        return h5py.File(h5f.create(self.path.encode(), fcpl=fcpl, fapl=fapl))

    def add_unusual_dataset(self, file, name):
        datatype, dataspace = self.rng.choice(UNUSUAL_TYPES), h5s.create_simple((4, 6))
        values = np.zeros((4, 6), datatype.dtype)
        self.fill_values(values, np.arange(24).reshape(4, 6) * 5)
        dataset = h5d.create(file.id, name, datatype, dataspace)
        dataset.write(h5s.ALL, h5s.ALL, values)
        h5a.create(dataset, b"same", datatype, dataspace).write(values)

    def add_sparse_dataset(self, file, name):
        rng, shape = self.rng, (9, 11, 13)
        max_shape = rng.choice([None, (None, 11, 13), (9, None, 20), (12, 11, None), (None, None, 13)])
        chunks = tuple(rng.randint(1, length) for length in shape)
        dataset = file.create_dataset(
            name,
            shape,
            rng.choice([">i2", "f8"]),
            chunks=chunks,
            maxshape=max_shape,
            fillvalue=rng.choice([None, 7]),
            **rng.choice(FILTER_OPTIONS),
        )
        for value in range(rng.randrange(5)):
            dataset[tuple(rng.randrange(length) for length in shape)] = value
