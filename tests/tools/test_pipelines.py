"""Which filter pipelines h5repack writes, and what a lossy filter may change."""

import random
import struct

import h5py
import hdf5plugin
import numpy as np
import pytest
from copies import assert_repack_fails, assert_repack_preserves_contents
from h5py import h5d, h5p, h5s, h5t, h5z

from tools import OUR_BUILDS, PRELOADED_BUILDS, list_seeds

PLUGINS = {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}


def write_dataset(values, path="in.h5", **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("d", data=values, **options)


def list_filters(path="out.h5"):
    with h5py.File(path) as file:
        properties = file["d"].id.get_create_plist()
        return [properties.get_filter(index)[:3:2] for index in range(properties.get_nfilters())]


def write_chunks_that_skip_a_filter(filter_id, parameters, values, chunk_length, allocation_time):
    with h5py.File("in.h5", "w") as file:
        properties = h5p.create(h5p.DATASET_CREATE)
        properties.set_chunk((chunk_length,))
        properties.set_filter(filter_id, h5z.FLAG_OPTIONAL, parameters)
        properties.set_alloc_time(allocation_time)
        dataset = h5d.create(
            file.id, b"d", h5t.py_create(values.dtype), h5s.create_simple(values.shape), properties
        )
        for offset in range(0, len(values), chunk_length):
            # libhdf5 stores a new filter mask only if the chunk's size changes.
            dataset.write_direct_chunk((offset,), b"x", 1)
            dataset.write_direct_chunk((offset,), values[offset : offset + chunk_length].tobytes(), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-f LZF -f SZIP=8,NN", "SZIP cannot follow filter 32000"),
        ("-f d:SZIP=8,NN -f d:NBIT", "SZIP cannot follow filter 5"),
        ("-f SZIP=8,NN -f SZIP=8,NN", "SZIP cannot follow filter 4"),
        ("-f d:FLET -f d:SZIP=8,NN", "SZIP cannot follow filter 3"),
        ("-f NBIT -f NBIT", "filter 5 cannot follow filter 5"),
        ("-f SOFF=0,IN -f NBIT", "filter 5 cannot follow filter 6"),
        ("-f SOFF=2,DS -f UD=32013", "filter 32013 cannot follow filter 6"),
    ],
)
def test_a_pipeline_that_cannot_restore_its_input_is_refused(options, message):
    write_dataset(np.arange(3003, dtype="i8"))
    assert_repack_fails(options, message)


@pytest.mark.parametrize("tools", OUR_BUILDS)
def test_scale_offset_with_automatic_bits_must_be_lossless(tools):
    write_dataset(np.arange(3000, dtype="i4"))
    assert_repack_preserves_contents("--verify -f SOFF=0,IN", tools=tools)
    # Scale-offset ignores the offset of the bits of a value.
    datatype = h5t.STD_I32LE.copy()
    datatype.set_precision(13)
    datatype.set_offset(5)
    with h5py.File("in.h5", "w") as file:
        h5py.Dataset(h5d.create(file.id, b"d", datatype, h5s.create_simple((3000,))))[...] = (
            np.arange(3000) - 1500
        )
    assert_repack_preserves_contents("--verify -f SOFF=0,IN", tools=tools)


def test_a_packing_filter_that_cannot_apply_leaves_the_compressor():
    write_dataset(np.array([b"text"] * 3000))
    assert_repack_preserves_contents("--verify -f SOFF=2,DS -f GZIP=6")
    with h5py.File("out.h5") as file:
        assert (file["d"].compression, file["d"].scaleoffset) == ("gzip", None)


@pytest.mark.parametrize("tools", PRELOADED_BUILDS)
def test_an_optional_filter_that_cannot_apply_is_left_off(tools):
    values = np.sin(np.arange(20000) / 50).reshape(20, 20, 50)
    low, high = struct.unpack("II", struct.pack("d", 0.001))
    for dtype, filter_count in [(">f8", 0), ("<f8", 1)]:
        write_dataset(values.astype(dtype))
        result = tools(f"h5repack -f UD=32013,1,4,3,0,{low:#x},{high:#x} in.h5 out.h5", env=PLUGINS)
        assert (result.status, len(list_filters())) == (0, filter_count)
        assert ("filter 32013 cannot apply" in result.stderr) == (filter_count == 0)
        with h5py.File("out.h5") as file:
            assert np.abs(file["d"][...] - values).max() <= 0.001 * filter_count


@pytest.mark.parametrize("tools", PRELOADED_BUILDS)
def test_a_lossy_filter_that_destroys_the_values_fails(tools):
    write_dataset(1000 + np.arange(4096.0) / 1e6)
    assert_repack_fails("-f UD=32013,1,3,2,0,4", "exceeds the range of the values", tools, env=PLUGINS)
    write_dataset(np.r_[np.arange(4095.0), np.nan])
    assert_repack_fails("-f UD=32013,1,3,2,0,30", "between finite and NaN or infinite", tools, env=PLUGINS)


@pytest.mark.parametrize("tools", OUR_BUILDS)
@pytest.mark.parametrize("allocation_time", [h5d.ALLOC_TIME_EARLY, h5d.ALLOC_TIME_LATE])
def test_filter_masks_survive_early_allocation(allocation_time, tools):
    write_chunks_that_skip_a_filter(h5z.FILTER_SHUFFLE, (), np.arange(64, dtype="i4"), 32, allocation_time)
    assert_repack_preserves_contents("--low=2 --high=2", tools=tools)
    write_chunks_that_skip_a_filter(
        h5z.FILTER_DEFLATE, (4,), np.arange(44, dtype="u1") * 37, 11, allocation_time
    )
    assert_repack_preserves_contents("--low=2 --high=2", tools=tools)


@pytest.mark.parametrize("tools", OUR_BUILDS)
def test_a_missing_reserved_filter_is_copied(tools):
    write_chunks_that_skip_a_filter(200, (), np.arange(640, dtype="i4"), 32, h5d.ALLOC_TIME_INCR)
    assert tools("h5repack -f GZIP=1 in.h5 out.h5").status == 0
    with h5py.File("out.h5") as file:
        assert list_filters() == [(200, ())] and np.array_equal(file["d"], np.arange(640))


@pytest.mark.parametrize("seed", list_seeds(12))
def test_lzf_agrees_with_the_filter_of_h5py(seed):
    rng, tools = random.Random(seed), OUR_BUILDS[seed % len(OUR_BUILDS)]
    data = bytearray()
    while len(data) < 40000:
        distance, length = (
            rng.choice([1, 2, 255, 256, 8191, 8192, 8193]),
            rng.choice([2, 3, 8, 9, 263, 264, 265, 999]),
        )
        data += rng.randbytes(rng.choice([1, 31, 32, 33, 500]))
        for _ in range(length * (distance <= len(data))):
            data.append(data[-distance])
    values, chunk_length = np.frombuffer(data, "u1"), [4, 5, 33, 300, 9000, 40000][seed % 6]
    write_dataset(values, chunks=(chunk_length,), compression="lzf")
    assert_repack_preserves_contents("-f NONE", tools=tools, output_path="plain.h5")
    assert_repack_preserves_contents("-f LZF", "plain.h5", tools)
    assert list_filters() == list_filters("in.h5") == [(32000, (4, 261, chunk_length))]


@pytest.mark.parametrize("tools", OUR_BUILDS)
def test_h5py_can_write_into_our_lzf_chunks(tools):
    write_dataset(np.zeros(8, ">i4"))
    assert tools("h5repack -m 1 -f LZF -l CHUNK=1 in.h5 out.h5").status == 0
    with h5py.File("out.h5", "a") as file:
        file["d"][0] = 111
    with h5py.File("out.h5") as file:
        assert file["d"][0] == 111


@pytest.mark.parametrize("tools", OUR_BUILDS)
def test_lzf_without_parameters_stays_readable(tools):
    """Release 0.3.0 wrote no parameters, and chunks that were as long as their values."""
    write_dataset(np.zeros(4000, ">i4"), "expected.h5")
    write_chunks_that_skip_a_filter(31999, (), np.zeros(4000, ">i4"), 1, h5d.ALLOC_TIME_INCR)
    with h5py.File("in.h5", "a") as file:
        for index in range(4000):
            file["d"].id.write_direct_chunk((index,), b"x")
            # One literal zero, and a match of three bytes at distance 1.
            file["d"].id.write_direct_chunk((index,), b"\x00\x00\x20\x00")
    with open("in.h5", "r+b") as file:
        contents = file.read()
        file.seek(contents.index(struct.pack("<HHH", 31999, 0, h5z.FLAG_OPTIONAL)))
        file.write(struct.pack("<H", 32000))
    assert list_filters("in.h5") == [(32000, ())]
    assert tools("h5diff in.h5 expected.h5").status == 0
    assert tools("h5repack --verify in.h5 out.h5").status == 0
    assert tools("h5diff out.h5 expected.h5").status == 0
