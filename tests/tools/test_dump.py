"""h5dump and h5ls print the same values as the stock tools, except where those are incorrect."""

import random
import re
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
from h5py import h5d, h5s, h5t
from wide import BFLOAT16
from writer import FIXED_SIZE_TYPES, VARIABLE_LENGTH_TYPES, create_bzip2_dataset

from tools import BUILD_PAIRS, OUR_BUILDS, SEED_MULTIPLIER, list_seeds

TYPES = [
    *FIXED_SIZE_TYPES,
    *VARIABLE_LENGTH_TYPES[:2],
    "u1",
    ">u2",
    "i8",
    "f2",
    "f8",
    "g",
    "S40",
    "V3",
    "c8",
    "(2,3)f4",
]
TYPES += [[("in", [("s", "S3"), ("m", "i2", (2, 2))], (2,)), ("x", "f4")]]
H5DUMP_OPTIONS = [
    "-y",
    "-r",
    "-e",
    "-x",
    "-w 0",
    "-w 20",
    "-w 47",
    "-m %.9g",
    "-m %12.3e",
    "-m %.2f",
    "-m %+a",
    "-o o.txt",
    "-p",
]
H5LS_OPTIONS = ["-w 30", "-w 200", "-S", "-s", "-l", "-x", "-v"]


def generate_values(dtype, shape, rng):
    values = np.zeros(shape, dtype)
    if values.dtype.names:
        for name in values.dtype.names:
            values[name] = generate_values(values.dtype[name].base, values[name].shape, rng)
    elif values.dtype.hasobject:
        for index in np.ndindex(values.shape):
            length = rng.integers(4)
            values[index] = (
                "ab\n"[:length] if h5py.check_string_dtype(values.dtype) else np.arange(length, dtype="i4")
            )
    elif values.dtype.kind == "S":
        alphabet = np.frombuffer(b'aaaaaaaaaaaab "\\\n\t\0\x01', "u1")
        values = (
            rng.choice(alphabet, (*values.shape, values.itemsize)).view(values.dtype).reshape(values.shape)
        )
    elif values.dtype.kind == "f" and values.itemsize <= 8 and rng.random() < 0.5:
        values = np.frombuffer(rng.bytes(values.nbytes), values.dtype).reshape(values.shape)
    elif values.dtype.kind in "fc":
        values[...] = rng.integers(-9999, 9999, values.shape) / 2 ** rng.integers(0, 12, values.shape)
    elif values.dtype.kind in "iu":
        values[...] = rng.integers(
            0,
            4
            if h5py.check_enum_dtype(values.dtype)
            else 127
            if values.itemsize == 1
            else 10 ** rng.integers(1, 5),
            values.shape,
        )
    return values


@pytest.mark.parametrize("seed", list_seeds(45))
def test_output_matches_stock_for_random_values_and_options(seed):
    rng, numpy_rng = random.Random(seed), np.random.default_rng(seed)
    stock, ours = BUILD_PAIRS[seed % len(BUILD_PAIRS)]
    dtype, shape = (
        np.dtype(rng.choice(TYPES)),
        rng.choice([(1,), (300,), (9, 4), (3, 90), (4, 5, 6), (70, 100)]),
    )
    with h5py.File("in.h5", "w") as file:
        chunks = rng.choice([None, tuple(rng.randint(1 + length // 4, length) for length in shape)])
        dataset = file.create_dataset(
            "g/d", shape, dtype, chunks=chunks, compression=chunks and rng.choice([None, 1])
        )
        dataset.id.write(
            h5s.ALL,
            h5s.ALL,
            generate_values(dtype, shape, numpy_rng),
            h5t.py_create(dtype) if dtype.shape else None,
        )
        attribute_shape = rng.choice([(1,), (2, 3)])
        dataset.attrs.create("a", generate_values(dtype, attribute_shape, numpy_rng), dtype=dtype)
    commands = [
        f"h5dump {' '.join(rng.sample(H5DUMP_OPTIONS, count))} --enable-error-stack=0" for count in (0, 1, 2)
    ]
    commands += [f"h5ls -rd {rng.choice(H5LS_OPTIONS)}"]
    starts = [rng.randrange(length) for length in shape]
    counts = [rng.randint(1, length - start) for start, length in zip(starts, shape, strict=True)]
    commands += [f"h5dump -d /g/d -s {','.join(map(str, starts))} -c {','.join(map(str, counts))}"]
    # In binary output, stock cannot write variable-length strings, writes the padding bytes of a long double,
    # and alters a half-precision NaN.
    if not dtype.hasobject and dtype not in ("g", "f2"):
        commands += [f"h5dump -d /g/d -o o.txt -b {rng.choice(['NATIVE', 'FILE'])}"]

    def capture_output(tools, command):
        Path("o.txt").write_text("")
        result = tools(f"{command} in.h5", env={"H5TOOLS_BUFSIZE": rng.choice(["", "200B"])})
        # Stock prints the memory adjacent to a short fill value.
        text = re.sub(r"<hdf5:FillValue.*?</hdf5:FillValue>", "", result.stdout, flags=re.DOTALL)
        # Before 2.3, stock omits the closing quote of a string.
        text = re.sub('"$', "", text, flags=re.MULTILINE) if command.startswith("h5ls -rd -s") else text
        return result.status, text, Path("o.txt").read_bytes()

    for command in commands:
        assert capture_output(ours, command) == capture_output(stock, command), command


@pytest.mark.parametrize("float_format", ["%g", "%.17g", "%.3e", "%.4f", "%.0f"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_random_floats_and_rounding_ties_match_printf(dtype, float_format):
    rng = np.random.default_rng(3)
    rounding_ties = rng.integers(-(10**7), 10**7, 20000) / 2.0 ** rng.integers(0, 9, 20000)
    with h5py.File("in.h5", "w") as file:
        file["d"] = np.concatenate(
            [np.frombuffer(rng.bytes(160000 * SEED_MULTIPLIER), dtype), rounding_ties.astype(dtype)]
        )
    stock, ours = BUILD_PAIRS[2]
    assert ours(f"h5dump -m {float_format} in.h5").stdout == stock(f"h5dump -m {float_format} in.h5").stdout


def test_output_lines_continue_across_hyperslab_boundaries():
    with h5py.File("in.h5", "w") as file:
        # Upstream reads hyperslabs of 32 MiB. These strings are large in memory, but short when printed.
        datatype = h5py.h5t.C_S1.copy()
        datatype.set_size(4000)
        for name, shape in [("rows", (120, 75)), ("long", (1, 9000))]:
            file.create_dataset(name, shape, h5py.Datatype(datatype))[...] = (
                np.arange(9000).reshape(shape).astype("S")
            )
    for stock, ours in BUILD_PAIRS:
        assert ours("h5dump in.h5").stdout == stock("h5dump in.h5").stdout


@pytest.mark.parametrize("seed", list_seeds(12))
def test_subset_values_are_printed_with_correct_coordinates(seed):
    rng, shape = random.Random(seed), (9, 8, 7, 60)[seed % 4 :]
    all_values = np.arange(np.prod(shape), dtype="i4").reshape(shape)
    with h5py.File("in.h5", "w") as file:
        file.create_dataset(
            "d", data=all_values, chunks=tuple(rng.randint(2, length) for length in shape), compression=1
        )
    hyperslab_parameters = []
    for length in shape:
        start, block = rng.randrange(3), rng.randint(1, 3)
        stride = block + rng.randrange(3)
        hyperslab_parameters.append((start, stride, (length - start - block) // stride + 1, block))
    options = " ".join(
        f"{name} {','.join(str(parameters[n]) for parameters in hyperslab_parameters)}"
        for n, name in enumerate(["-s", "-S", "-c", "-k"])
    )
    expected = all_values[
        np.ix_(
            *[
                [start + stride * n + k for n in range(count) for k in range(block)]
                for start, stride, count, block in hyperslab_parameters
            ]
        )
    ]
    tools = OUR_BUILDS[seed % len(OUR_BUILDS)]
    lines = re.findall(r"\(([\d,]+)\): (.*)", tools(f"h5dump -d d {options} in.h5").stdout)
    rows = [[int(value) for value in re.findall(r"\d+", text)] for _, text in lines]
    assert [value for row in rows for value in row] == expected.ravel().tolist()
    assert [row[0] for row in rows] == [
        all_values[tuple(map(int, coordinates.split(",")))] for coordinates, _ in lines
    ]
    assert tools(f"h5dump -d d {options} -b BE -o o.bin in.h5").status == 0
    assert Path("o.bin").read_bytes() == expected.astype(">i4").tobytes()


@pytest.mark.parametrize("tools", OUR_BUILDS)
def test_binary_output_of_compounds_enumerations_and_strings(tools):
    rows = np.array([(1, 2.5), (3, 4.5)], np.dtype([("n", "i2"), ("x", ">f8")], align=True))
    with h5py.File("in.h5", "w") as file:
        file["c"], file.attrs["c"], file["s"] = rows, rows, ["ab", "", "cde"]
        file["e"] = np.array([1, 7], h5py.enum_dtype({"a": 1}, "i2"))
    little_endian_bytes = rows.astype([("n", "<i2"), ("x", "<f8")]).tobytes()
    for options, expected in [
        ("-d c -b LE", little_endian_bytes),
        ("-a c -b LE", little_endian_bytes),
        ("-d e -b BE", b"\0\1\0\7"),
        ("-d s -b NATIVE", b"abcde"),
    ]:
        assert tools(f"h5dump {options} -o o.bin in.h5").status == 0
        assert Path("o.bin").read_bytes() == expected


@pytest.mark.parametrize("tools", OUR_BUILDS)
def test_utf8_bfloat16_and_string_fill_values_print_correctly(tools):
    """The stock tools print these values incorrectly."""
    with h5py.File("in.h5", "w") as file:
        file.attrs["variable"], file["fixed"] = "µm", np.bytes_("µm".encode())
        h5d.create(file.id, b"brain", BFLOAT16, h5s.create_simple((1,))).write(
            h5s.ALL, h5s.ALL, np.array([99840], "f4")
        )
        file.create_dataset("sparse", (4,), h5py.string_dtype(), chunks=(2,), fillvalue=b"none")[0] = "x"
    result = tools("h5dump in.h5")
    assert result.status == 0 and result.stdout.count(r'"\302\265m"') == 2
    assert "(0): 99840" in result.stdout and '"x", "none", "none", "none"' in result.stdout


@pytest.mark.parametrize("command", ["h5dump", "h5ls -d"])
def test_unreadable_values_fail_and_report_cause(command):
    with h5py.File("filter.h5", "w") as file:
        create_bzip2_dataset(file, "d", np.zeros(5000))
    compound_type = h5t.create(h5t.COMPOUND, 4)
    compound_type.insert(b"when", 0, h5t.UNIX_D32BE)
    with h5py.File("time.h5", "w") as file:
        h5d.create(file.id, b"d", compound_type, h5s.create_simple((1,)))
    for tools in OUR_BUILDS:
        for path, expected_message in [("filter.h5", "filter 307"), ("time.h5", "no native memory type")]:
            result = tools(f"{command} {path}")
            assert result.status == 1 and expected_message in result.stderr


@pytest.mark.parametrize("tools", OUR_BUILDS)
def test_xml_and_region_output_use_builtin_filters_and_report_read_errors(tools):
    """With -x and -R, upstream's code in h5dump reads the values itself."""
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("s", data=[b"word"] * 99, dtype="S4", compression="lzf")
        file["c"] = np.array([("é",)], [("s", h5py.string_dtype())])
    result = tools("h5dump -x in.h5")
    assert result.status == 0 and result.stdout.count("word") == 99 and r'"\303\251"' in result.stdout
    with h5py.File("in.h5", "w") as file:
        target = create_bzip2_dataset(file, "s", [b"word"] * 99, "S4")
        file.create_dataset("r", data=[target.regionref[:2]], dtype=h5py.regionref_dtype)
    assert [tools(f"h5dump {options} in.h5").status for options in ["-x", "-R -d r", "-d r"]] == [1, 1, 0]


@pytest.mark.parametrize("tools", OUR_BUILDS)
def test_missing_filter_is_ignored_if_no_chunk_uses_it(tools):
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset(
            "d", (9000,), "i4", chunks=(9000,), compression=32099, allow_unknown_filter=True
        )
        dataset[:] = 7
    assert tools("h5dump in.h5").stdout.count("7,") >= 8999


@pytest.mark.parametrize(("stock", "ours"), BUILD_PAIRS)
def test_any_precision_prints_as_in_stock(stock, ours):
    with h5py.File("in.h5", "w") as file:
        file["d"] = [1.5, 0.1, 1e300, 5e-324]
    for notation in ["%.60e", "%.61g", "%.70e", "%.255f", "%99.60g"]:
        assert ours(f"h5dump -m {notation} in.h5") == stock(f"h5dump -m {notation} in.h5")


@pytest.mark.parametrize("ours", OUR_BUILDS)
def test_h5ls_closes_the_quotation_of_characters(ours):
    with h5py.File("in.h5", "w") as file:
        file["d"] = np.frombuffer(b"pump running", "i1")
        file["d"].attrs["unit"] = np.frombuffer(b"bar", "i1")
    output = ours("h5ls -vds in.h5").stdout
    assert '"pump running"\n' in output and '"bar"\n' in output


@pytest.mark.parametrize("ours", OUR_BUILDS)
def test_xml_is_well_formed_for_any_bytes(ours):
    with h5py.File("in.h5", "w") as file:
        file[b"caf\xe9"] = np.array([b"20 \xb0C", b"\x1b[0m", "é".encode()])
        file.attrs[b"\xff"] = np.bytes_(b"\xfe")
    document = ours("h5dump -x in.h5").stdout.encode("latin-1")
    text = "".join(ElementTree.fromstring(document).itertext())
    assert all(value in text for value in [r'"20 \260C"', r'"\033[0m"', '"é"'])


@pytest.mark.parametrize("ours", OUR_BUILDS)
def test_listing_attributes_by_creation_order_reports_damage(ours):
    for tracks_order in [True, False]:
        with h5py.File("in.h5", "w", libver=("v110", "v110")) as file:
            dataset = file.create_dataset("d", data=[1], track_order=tracks_order)
            dataset.attrs.update({f"name{index}": index for index in range(30)})
        assert ours("h5dump -n 1 -q creation_order in.h5").status == 0
        Path("in.h5").write_bytes(Path("in.h5").read_bytes().replace(b"name17", b"Xame17"))
        assert ours("h5dump -n 1 -q creation_order in.h5").status == 1
