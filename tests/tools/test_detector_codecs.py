"""Bitshuffle, LZ4 and Blosc, with hdf5plugin as the oracle."""

import random

import h5py
import hdf5plugin
import numpy as np
import pytest
from copies import assert_repack_fails, assert_repack_preserves_contents

from tools import BUILD_PAIRS, OUR_BUILDS, SHIM, list_seeds

PLUGINS = {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}
CODECS = [hdf5plugin.Bitshuffle(), hdf5plugin.Bitshuffle(cname="zstd"), hdf5plugin.LZ4(), hdf5plugin.Blosc()]


def choose_codec(rng):
    """Returns the value of -f, and h5py's options for the same filter."""
    match rng.randrange(3):
        case 0:
            name, length = rng.choice(["lz4", "zstd", "none"]), rng.choice([0, 8, 24, 4096])
            level = rng.randint(1, 9)
            option = f"BSHUF={name},block={length}" + f",level={level}" * (name == "zstd")
            return option, hdf5plugin.Bitshuffle(length, name, level)
        case 1:
            size = rng.choice([0, 1, 100, 4096])
            return f"LZ4=block={size}", hdf5plugin.LZ4(size)
        case _:
            name, level = rng.choice(["blosclz", "lz4", "lz4hc", "zlib", "zstd"]), rng.randrange(10)
            mode = rng.randrange(3)
            option = f"BLOSC={name},level={level},shuffle={['none', 'byte', 'bit'][mode]}"
            return option, hdf5plugin.Blosc(name, level, mode)


def read_dataset(path):
    with h5py.File(path) as file:
        return file["d"].id.get_create_plist().get_filter(0)[:3:2], file["d"][...].tobytes()


@pytest.mark.parametrize("seed", list_seeds(48))
def test_both_directions_match_the_plugin(seed):
    rng, tools = random.Random(seed), OUR_BUILDS[seed % len(OUR_BUILDS)]
    option, codec = choose_codec(rng)
    dtype = np.dtype(rng.choice(["u1", "u2", "i4", "u8", "V3", "V16", "V300", "V9000"]))
    length = rng.choice([1, 7, 8, 9, 1001, 40_003][: 6 if dtype.itemsize < 99 else 4])
    byte_limit = rng.choice([1, 4, 256])
    values = np.random.default_rng(seed).integers(0, byte_limit, length * dtype.itemsize, "u1").view(dtype)
    chunks = (rng.randint(length // 3 + 1, length),)
    for path, options in [("plain.h5", {}), ("plugin.h5", codec)]:
        with h5py.File(path, "w") as file:
            file.create_dataset("d", data=values, chunks=chunks, **options)
    assert tools("h5diff plain.h5 plugin.h5").status == 0
    parameters = codec["compression_opts"]
    numeric_option = f"UD={codec['compression']},1,{len(parameters)}," + ",".join(map(str, parameters))
    env = PLUGINS if seed % 6 == 1 else {}
    for text in (option, numeric_option):
        assert tools(f"h5repack --verify -f {text} plain.h5 out.h5", env=env).status == 0
        assert read_dataset("out.h5") == read_dataset("plugin.h5"), text


@pytest.mark.parametrize("codec", CODECS)
def test_every_tool_reads_without_a_plugin(codec):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("d", data=np.arange(600, dtype="u2").reshape(6, 100), chunks=(2, 100), **codec)
        # The Blosc plugin divides by zero when it writes variable-length data.
        length = 2 if isinstance(codec, hdf5plugin.Blosc) else None
        file.create_dataset("s", data=[b"a", b"bc"] * 50, dtype=h5py.string_dtype(length=length), **codec)
        file["region"] = file["d"].regionref[1, :5]
    stock, ours = BUILD_PAIRS[2]
    for command in ["h5dump", "h5dump -R", "h5dump -x -d d", "h5ls -d"]:
        assert ours(f"{command} in.h5") == stock(f"{command} in.h5", env=PLUGINS), command
    for options in ["--verify", "--verify -L", "--verify -l d:CHUNK=3x7", "-f NONE"]:
        assert_repack_preserves_contents(options)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("damage", [lambda chunk: chunk[:-3], lambda chunk: chunk[:7] + b"\x7f" + chunk[8:]])
def test_a_damaged_stream_is_an_error(codec, damage):
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset("d", data=np.arange(4000) // 9, chunks=(4000,), **codec)
        dataset.id.write_direct_chunk((0,), damage(dataset.id.read_direct_chunk((0,))[1]))
    assert SHIM("h5dump in.h5").status == 1
    assert_repack_fails("--verify", "chunk")


@pytest.mark.parametrize(
    "option", ["BSHUF=block=5", "BSHUF=level=3", "BLOSC=level=10", "BLOSC=snappy", "LZ4=fast=1"]
)
def test_invalid_parameters_are_refused(option):
    assert_repack_fails(f"-f {option}", "expected")


def test_blosc_with_snappy_needs_the_plugin():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("a", data=np.arange(999), **hdf5plugin.Blosc())
        file.create_dataset("b", data=np.arange(999), **hdf5plugin.Blosc("snappy"))
    assert_repack_fails("--verify", "such as Snappy) is not available")
    assert_repack_preserves_contents("-L")
