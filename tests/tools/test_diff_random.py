"""Checks h5diff against exact arithmetic, with random datatypes, values, tolerances and corruption."""

import json
import math
import random
import re
import sys
from fractions import Fraction

import h5py
import numpy as np
import pytest
from h5py import h5d, h5p, h5s, h5t
from wide import BFLOAT16, create_integer_type

from tools import OUR_BUILDS, list_seeds

TYPES = [
    h5t.py_create(np.dtype(name))
    for name in ["i1", "u1", ">i2", "i4", ">u4", "i8", "u8", "f2", "f4", ">f4", "f8", ">f8"]
]
TYPES += [BFLOAT16, create_integer_type(h5t.STD_I32BE, 19, 4)]
BOUNDARY_INTEGERS = [
    0,
    1,
    -1,
    3,
    10,
    13,
    127,
    -128,
    255,
    2**31 - 1,
    -(2**31),
    2**32 - 1,
    2**53,
    2**53 + 1,
    2**63 - 1,
    -(2**63),
    2**64 - 1,
]
BOUNDARY_FLOATS = [
    -0.0,
    0.1,
    1.0000001,
    1e-40,
    5e-324,
    1e38,
    -1.7e308,
    1.7e308,
    math.inf,
    -math.inf,
    math.nan,
]
# Each is exactly representable as a double, so -d and -p mean the same for integers and for floats.
TOLERANCES = ["0.5", "1", "3", "0.25", "0.0009765625", "4294967296"]
DECIMAL_TOLERANCES = [*TOLERANCES, "0", "0.1", "0.3", "1e-7", "1e-320", "9007199254740993"]
SHAPE = (6, 50)


def to_representable_value(datatype, value):
    """Returns `value` if `datatype` can represent it, and otherwise a nearby value that it can."""
    if datatype.get_class() == h5t.FLOAT:
        with np.errstate(over="ignore"):
            converted = np.array(float(value)).astype(datatype.dtype.newbyteorder("="))
        return float((converted.view("u4") & 0xFFFF0000).view("f4") if datatype is BFLOAT16 else converted)
    precision, is_signed = datatype.get_precision(), datatype.get_sign() == h5t.SGN_2
    min_value = -(2 ** (precision - 1)) * is_signed
    return min(max(int(value) if math.isfinite(value) else 0, min_value), min_value + 2**precision - 1)


def is_difference(a, b, limits):
    """`limits` are the absolute and the relative tolerance, or None."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a != b and not (math.isnan(a) and math.isnan(b))
    distance = abs(Fraction(a) - Fraction(b))
    if limits is None:
        return distance > 0 or math.copysign(1, a) != math.copysign(1, b)
    return distance > limits[0] + limits[1] * abs(Fraction(a))


def choose_tolerance(rng):
    """Returns the options, and the limits that they mean for /x."""
    text, absolute, relative = rng.choice(TOLERANCES), *rng.choices(DECIMAL_TOLERANCES, k=2)
    return rng.choice(
        [
            ("", None),
            (f"-d {text}", (Fraction(text), 0)),
            (f"-p {text}", (0, Fraction(text))),
            (f"--rtol={relative}", (0, Fraction(relative))),
            (f"--atol={absolute} --rtol={relative}", (Fraction(absolute), Fraction(relative))),
            (f"--atol=9 --rtol=/:{relative} --atol=*:{absolute}", (Fraction(absolute), Fraction(relative))),
        ]
    )


def assert_report_is_exact(report, pairs, expected_count):
    finite_pairs = [(Fraction(a), Fraction(b)) for a, b in pairs if math.isfinite(a) and math.isfinite(b)]
    maxima = {
        "max_absolute": max(abs(a - b) for a, b in finite_pairs),
        "max_relative": max((abs((a - b) / a) for a, b in finite_pairs if a), default=0),
    }
    entries = report["differences" if expected_count else "within_tolerance"]
    assert len(entries) == bool(expected_count or maxima["max_absolute"])
    for entry in entries:
        assert entry["count"] == expected_count
        assert entry["nan_mismatches"] == sum(math.isnan(a) != math.isnan(b) for a, b in pairs)
        for key, maximum in maxima.items():
            assert bool(entry[key]) == bool(maximum)
            if maximum:
                assert entry[key]["difference"] == pytest.approx(
                    float(min(maximum, Fraction(sys.float_info.max))), rel=1e-15, abs=0
                )
                assert (entry[key]["first"], entry[key]["second"]) == pairs[
                    np.ravel_multi_index(entry[key]["position"], SHAPE)
                ]


def write_values(path, datatype, values, nesting, rng):
    """Writes `values` as the dataset or attribute x.

    The first value is the fill value, and a chunk that holds only that value is left unallocated. Returns the
    file offset of the first chunk if that chunk has a checksum, and otherwise None.
    """
    array = np.array(values, datatype.dtype.newbyteorder("=")).reshape(SHAPE)
    file_type = datatype
    if nesting != "plain":
        array = np.rec.fromarrays(
            [array.reshape(*SHAPE, 1), np.zeros(SHAPE, "i1")], [("x", array.dtype, (1,)), ("k", "i1")]
        )
        file_type = h5t.create(h5t.COMPOUND, datatype.get_size() + 3)
        file_type.insert(b"x", rng.randrange(3), h5t.array_create(datatype, (1,)))
        file_type.insert(b"k", datatype.get_size() + 2, h5t.STD_I8LE)
    with h5py.File(path, "w") as file:
        if nesting == "attribute":
            return h5py.h5a.create(file.id, b"x", file_type, h5s.create_simple(SHAPE)).write(array)
        dcpl, chunk_shape = h5p.create(h5p.DATASET_CREATE), rng.choice([None, (1, 50), (4, 7)])
        if chunk_shape:
            dcpl.set_chunk(chunk_shape)
            dcpl.set_fill_value(array[0, :1].copy())
            if rng.random() < 0.7:
                dcpl.set_deflate(1)
                dcpl.set_fletcher32()
        # An unlimited dimension keeps a small dataset from being read in a single call.
        dataspace = h5s.create_simple(SHAPE, (h5s.UNLIMITED, SHAPE[1]) if chunk_shape else SHAPE)
        dataset = h5py.Dataset(h5d.create(file.id, b"x", file_type, dataspace, dcpl))
        for row in range(SHAPE[0]):
            if not chunk_shape or array[row].tobytes() != array[0, :1].tobytes() * SHAPE[1]:
                selection = dataset.id.get_space()
                selection.select_hyperslab((row, 0), (1, SHAPE[1]))
                dataset.id.write(h5s.create_simple((1, SHAPE[1])), selection, array[row : row + 1].copy())
        has_checksummed_chunk = dataset.fletcher32 and dataset.id.get_num_chunks()
        return dataset.id.get_chunk_info(0).byte_offset if has_checksummed_chunk else None


@pytest.mark.parametrize("seed", list_seeds(75))
def test_exit_status_and_difference_count_are_exact(seed):
    check_random_comparison(seed, OUR_BUILDS[seed % len(OUR_BUILDS)])


def check_random_comparison(seed, tools):
    rng = random.Random(seed)
    types, nesting = [rng.choice(TYPES), rng.choice(TYPES)], rng.choice(["plain", "member", "attribute"])
    tolerance_option, limits = choose_tolerance(rng)
    absolute, relative = map(float, limits or (1, 1))
    first_values = [
        to_representable_value(types[0], to_representable_value(types[1], rng.choice(BOUNDARY_INTEGERS[:6])))
    ] * math.prod(SHAPE)
    second_values = [to_representable_value(types[1], first_values[0] + (rng.random() < 0.1))] * len(
        first_values
    )
    for index in rng.sample(range(1, len(first_values)), rng.choice([0, 1, 3, 200])):
        first_values[index] = to_representable_value(
            types[0], rng.choice(BOUNDARY_INTEGERS + BOUNDARY_FLOATS)
        )
        candidates = [
            first_values[index],
            first_values[index] + 1,
            first_values[index] * 1.25,
            first_values[index] - absolute - relative * abs(first_values[index]),
            rng.choice(BOUNDARY_INTEGERS + BOUNDARY_FLOATS),
        ]
        second_values[index] = to_representable_value(types[1], rng.choice(candidates))
    chunk_offsets = [
        write_values(*arguments, nesting, rng)
        for arguments in [("a.h5", types[0], first_values), ("b.h5", types[1], second_values)]
    ]

    type_classes = [
        (datatype.get_class(), datatype.get_class() == h5t.INTEGER and datatype.get_sign())
        for datatype in types
    ]
    is_comparable = nesting != "plain" or type_classes[0] == type_classes[1]
    pairs = list(zip(first_values, second_values, strict=True))
    expected_count = sum(is_difference(a, b, limits) for a, b in pairs)
    for mode in ["", "--json", rng.choice(["-q", "-r", "-v"])]:
        result = tools(
            f"h5diff {mode} {tolerance_option} --no-compact-subset a.h5 b.h5",
            env={"H5TOOLS_BUFSIZE": rng.choice(["", "100B"])},
        )
        assert (result.status, result.stderr) == (int(expected_count > 0 or not is_comparable), ""), result
        if is_comparable and mode == "--json":
            assert_report_is_exact(json.loads(result.stdout), pairs, expected_count)
        elif is_comparable and mode != "-q":
            assert sum(map(int, re.findall(r"(\d+) differences? found", result.stdout))) == expected_count

    damaged_index = rng.randrange(2)
    if chunk_offsets[damaged_index] and is_comparable:
        with open(f"{'ab'[damaged_index]}.h5", "r+b") as file:
            file.seek(chunk_offsets[damaged_index] + 1)
            file.write(b"\xff")
        result = tools(f"h5diff {rng.choice(['', '-q', '-r'])} {tolerance_option} a.h5 b.h5")
        assert result.status == 2 and f'"/x" in "{"ab"[damaged_index]}.h5"' in result.stderr, result
