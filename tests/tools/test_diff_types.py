"""h5diff on values with different datatypes."""

import h5py
import numpy as np
import pytest
from pairs import assert_h5diff_status, write_file_pair

from tools import OUR_BUILDS

STRING_TYPE = h5py.string_dtype()


def create_sequences(dtype, *values):
    result = np.empty(2, h5py.vlen_dtype(dtype))
    result[0], result[1] = np.array(values, dtype), np.array([3], dtype)
    return result


# Each case has a type and a value, and then a second type with an equal value and a different value. A
# conversion between the types would make the different value equal.
MIXED_TYPE_CASES = {
    "wider members": ("i4,i8", (1, 2), "i8,i4", (1, 2), (1 + 2**32, 2)),
    "float member with a string member": ([("s", STRING_TYPE), ("n", "i8"), ("x", "f4")], ("v", 1, 1))
    + ([("s", STRING_TYPE), ("n", "i4"), ("x", "f8")], ("v", 1, 1), ("v", 1, 1 + 1e-9)),
    "integer member with a string member": (
        [("s", STRING_TYPE), ("c", "i8")],
        ("v", 5),
        [("s", STRING_TYPE), ("c", "i4")],
        ("v", 5),
        ("v", 0),
    ),
    "reordered members": ("i4,i4", (1, 2), [("f1", "i4"), ("f0", "i4")], (2, 1), (1, 2)),
    "longer strings": ("S4,S4", ("ab", "abcd"), "S2,S5", ("ab", "abcd"), ("ab", "abcdX")),
    "8-bit signedness": ("i1,i1", (-1, 7), "i1,u1", (-1, 7), (-1, 135)),
    "64-bit signedness": ("i8,i8", (1, 2**63 - 1), "i8,u8", (1, 2**63 - 1), (1, 2**63)),
    "extra enum member": (
        h5py.enum_dtype({"a": 0, "b": 1}, "i1"),
        1,
        h5py.enum_dtype({"b": 1, "c": 2, "a": 0}, "i4"),
        1,
        2,
    ),
    "renamed enum member": (h5py.enum_dtype({"a": 0, "b": 1}), 1, h5py.enum_dtype({"b": 1, "c": 0}), 1, 0),
    "arrays": ([("a", "i8", 2)], ([1, 2],), [("a", "f4", 2)], ([1, 2],), ([1.5, 2],)),
}
MIXED_TYPE_CASES = {
    name: [np.array([first], first_type), np.array([equal], second_type), np.array([different], second_type)]
    for name, (first_type, first, second_type, equal, different) in MIXED_TYPE_CASES.items()
}
SEQUENCES = [create_sequences("i8", 1, 2), create_sequences("f4", 1, 2), create_sequences("f4", 1.5, 2)]


@pytest.mark.parametrize("as_attribute", [False, True])
@pytest.mark.parametrize("case_name", MIXED_TYPE_CASES)
def test_type_conversion_hides_no_difference(case_name, as_attribute):
    def populate_file(file, values):
        if as_attribute:
            file.attrs.create("x", values, dtype=values.dtype)
        else:
            file["x"] = values

    first, equal, different = MIXED_TYPE_CASES[case_name]
    for second, expected_status in [(equal, 0), (different, 1)]:
        for values in [(first, second), (second, first)]:
            write_file_pair(populate_file, values)
            assert_h5diff_status(expected_status)


def test_sequences_of_integers_and_of_floats_in_attributes():
    for expected_status, second in enumerate(SEQUENCES[1:]):
        write_file_pair(
            lambda file, values: file.attrs.create("x", values, dtype=values.dtype), (SEQUENCES[0], second)
        )
        assert_h5diff_status(expected_status)


@pytest.mark.parametrize(
    "values",
    [
        (np.int8(-1), np.uint8(255)),
        (np.int8(-1), np.uint64(0)),
        (np.int8(-1), np.uint64(2**64 - 1)),
        (h5py.Empty("i4"), np.int32(0)),
    ],
)
def test_attributes_that_are_equal_only_after_conversion_differ(values):
    write_file_pair(lambda file, value: file.attrs.create("x", value), values)
    assert_h5diff_status(1)


@pytest.mark.parametrize("tools", OUR_BUILDS)
@pytest.mark.parametrize(
    ("exponent_bits", "mantissa_bits", "patterns", "values"),
    [
        (4, 3, [0x78, 0x79, 0x7E, 0xFF], [256, 288, 448, -np.nan]),
        (2, 3, [0x18, 0x1F], [4, 7.5]),
        (3, 2, [0x1C, 0x3F], [16, -28]),
        (2, 1, [0x6, 0x7], [4, 6]),
        (5, 2, [0x7B, 0x7C], [57344, np.inf]),
    ],
)
def test_the_largest_exponent_of_narrow_floats(exponent_bits, mantissa_bits, patterns, values, tools):
    datatype, sign_position = h5py.h5t.IEEE_F32LE.copy(), exponent_bits + mantissa_bits
    datatype.set_fields(sign_position, mantissa_bits, exponent_bits, 0, mantissa_bits)
    datatype.set_precision(sign_position + 1)
    datatype.set_size(1)
    datatype.set_ebias(2 ** (exponent_bits - 1) - 1)
    with h5py.File("in.h5", "w") as file, h5py.File("expected.h5", "w") as expected:
        dataset = h5py.h5d.create(file.id, b"d", datatype, h5py.h5s.create_simple((len(patterns),)))
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, np.array(patterns, "u1"), datatype)
        expected["d"] = np.array(values, "f4")
    assert tools("h5diff in.h5 expected.h5").status == 0
    assert tools("h5repack -n --verify in.h5 out.h5").status == 0
    assert tools("h5diff out.h5 expected.h5").status == 0
