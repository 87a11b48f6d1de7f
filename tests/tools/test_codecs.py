"""The built-in filter implementations, with different thread counts."""

import os
import subprocess
import sys
import zlib
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from copies import assert_repack_fails, assert_repack_preserves_contents

from tools import BUILD_PAIRS, OUR_BUILDS

VALUES = np.random.default_rng(1).poisson(9, (40, 150, 170)).astype("i4")
PLUGIN_ENVIRONMENT = {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}


def write_chunked_file(path="in.h5", values=VALUES, chunks=(3, 64, 64), **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("d", data=values, chunks=chunks, **options)


@pytest.mark.parametrize("tools", OUR_BUILDS)
@pytest.mark.parametrize(
    "options", [{"compression": "lzf", "shuffle": True}, hdf5plugin.Zstd(5)], ids=["lzf", "zstd"]
)
def test_each_tool_decodes_chunks_written_by_h5py(options, tools):
    write_chunked_file("plain.h5", VALUES[:3])
    write_chunked_file(values=VALUES[:3], **options)
    with h5py.File("in.h5", "a") as file, h5py.File("plain.h5", "a") as unfiltered_file:
        file.create_dataset("s", data=["a", "bc"] * 99, dtype=h5py.string_dtype(), **options)
        unfiltered_file["s"] = ["a", "bc"] * 99
    assert tools("h5diff in.h5 plain.h5").status == 0
    for command in ["h5dump", "h5ls -d"]:
        assert (
            tools(f"{command} in.h5").stdout.replace("in.h5", "plain.h5")
            == tools(f"{command} plain.h5").stdout
        )
    assert_repack_preserves_contents("--verify -f NONE", tools=tools)


@pytest.mark.parametrize("env", [{}, PLUGIN_ENVIRONMENT], ids=["builtin", "plugins"])
@pytest.mark.parametrize(("filter_option", "filter_id"), [("ZSTD=3", 32015), ("LZF", 32000), ("GZIP=1", 1)])
def test_h5py_decodes_our_chunks_including_incompressible_ones(filter_option, filter_id, env):
    noise = np.random.default_rng(2).integers(-(2**31), 2**31, (3, 150, 170), "i4")
    write_chunked_file(values=np.concatenate([VALUES, noise]))
    for tools in OUR_BUILDS[1:] if env else OUR_BUILDS:
        assert tools(f"h5repack -f {filter_option} in.h5 out.h5", env=env).status == 0
        with h5py.File("in.h5") as input_file, h5py.File("out.h5") as output_file:
            assert (
                np.array_equal(input_file["d"], output_file["d"])
                and output_file["d"].id.get_create_plist().get_filter(0)[0] == filter_id
            )
        assert os.path.getsize("out.h5") < 0.6 * os.path.getsize("in.h5")


def test_output_is_independent_of_thread_count_and_resource_limits(fault_library):
    write_chunked_file()
    distinct_outputs = set()
    for thread_count, limits, preload in [
        ("1", "", ""),
        ("2", "", ""),
        ("16", "", ""),
        ("16", "--as=400000000", ""),
        ("16", "", fault_library),
    ]:
        command = "h5repack -f SHUF -f GZIP=4 -f FLET -l CHUNK=7x50x33 in.h5 out.h5"
        assert (
            OUR_BUILDS[2](
                command,
                limits,
                {"H5TRAV_THREADS": thread_count, "LD_PRELOAD": preload, "FAULT_CALL": "pthread_create"},
            ).status
            == 0
        )
        distinct_outputs.add(Path("out.h5").read_bytes())
    assert len(distinct_outputs) == 1 and os.path.exists("fault.injected")


@pytest.mark.parametrize("level", range(1, 10))
@pytest.mark.parametrize("values", [VALUES[:6], np.arange(153000, dtype="i4").reshape(6, 150, 170)])
def test_compressed_size_is_within_5_percent_of_stock(values, level):
    write_chunked_file(values=values)
    stock, ours = BUILD_PAIRS[2]
    assert [
        tools(f"h5repack -f GZIP={level} in.h5 {output_path}").status
        for tools, output_path in [(stock, "s.h5"), (ours, "o.h5")]
    ] == [0, 0]
    assert os.path.getsize("o.h5") <= 1.05 * os.path.getsize("s.h5")


@pytest.mark.parametrize(
    "stream",
    [zlib.compress(bytes(length)) for length in (39, 41, 10**7)] + [zlib.compress(bytes(40))[:-1], b"junk"],
)
def test_corrupt_or_wrong_size_deflate_stream_is_an_error(stream):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("d", (10,), "i4", chunks=(10,), compression=1).id.write_direct_chunk((0,), stream)
    Path("same.h5").write_bytes(Path("in.h5").read_bytes())
    for tools in OUR_BUILDS:
        assert [tools(command).status for command in ["h5diff in.h5 same.h5", "h5dump in.h5"]] == [2, 1]
        for options in ["-f NONE", "-f GZIP=1", "--verify"]:
            assert_repack_fails(options, "chunk", tools)


@pytest.mark.parametrize("length", [16, 50000])
@pytest.mark.parametrize("pipeline", ["unfiltered", "scale-offset", "deflated scale-offset", "n-bit"])
def test_truncated_chunk_that_libhdf5_would_overread_is_an_error(pipeline, length):
    datatype, dcpl = h5py.h5t.STD_I32LE.copy(), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    dcpl.set_chunk((length,))
    if pipeline == "n-bit":
        datatype.set_precision(17)
        dcpl.set_filter(h5py.h5z.FILTER_NBIT, h5py.h5z.FLAG_OPTIONAL)
    elif "scale-offset" in pipeline:
        dcpl.set_scaleoffset(h5py.h5z.SO_INT, 0)
    if "deflated" in pipeline:
        dcpl.set_deflate(1)

    def create_dataset(file):
        return h5py.h5d.create(file.id, b"d", datatype, h5py.h5s.create_simple((length,)), dcpl)

    with h5py.File("intact.h5", "w") as file:
        h5py.Dataset(create_dataset(file))[:] = np.arange(length)
    with h5py.File("intact.h5") as intact_file, h5py.File("in.h5", "w") as file:
        raw_chunk = intact_file["d"].id.read_direct_chunk((0,))[1]
        truncated_chunk = (
            zlib.compress(zlib.decompress(raw_chunk)[:-3]) if "deflated" in pipeline else raw_chunk[:-3]
        )
        create_dataset(file).write_direct_chunk((0,), truncated_chunk)
    for tools in OUR_BUILDS:
        commands = ["h5dump intact.h5", "h5dump in.h5", "h5ls -d in.h5", "h5diff intact.h5 in.h5"]
        commands += ["h5repack -m 1 -l CONTI in.h5 out.h5", "h5repack --verify in.h5 out.h5"]
        assert [tools(command).status for command in commands] == [0, 1, 1, 2, 1, 1]


def test_filter_mask_skips_filters():
    write_chunked_file("plain.h5", np.arange(20, dtype="i4"), (10,))
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset(
            "d", (20,), "i4", chunks=(10,), maxshape=(None,), compression=1, shuffle=True
        )
        dataset[:10] = range(10)
        dataset.id.write_direct_chunk((10,), np.arange(10, 20, dtype="i4").tobytes(), filter_mask=3)
    for tools in OUR_BUILDS:
        assert tools("h5diff in.h5 plain.h5").status == 0
        assert_repack_preserves_contents("-l CHUNK=3", tools=tools)


@pytest.mark.parametrize("tools", OUR_BUILDS)
@pytest.mark.parametrize("libver", ["earliest", "v110"])
def test_filter_stored_without_name_is_copied(libver, tools):
    # libhdf5 stores no name for a filter that is not registered. `-f` makes h5repack register this one.
    write_chunked_file("named.h5", VALUES[:3, :64, :64], **hdf5plugin.Zstd(1))
    script = f"""
import h5py
with h5py.File("named.h5") as named, h5py.File("in.h5", "w", libver=("{libver}", "v110")) as file:
    source = named["d"]
    file.create_dataset_like("d", source, compression=32015, allow_unknown_filter=True)
    file["d"].id.write_direct_chunk((0, 0, 0), source.id.read_direct_chunk((0, 0, 0))[1])
    file["other"] = range(1000)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert b"Zstandard" not in Path("in.h5").read_bytes()
    assert_repack_preserves_contents("-f other:ZSTD=1", tools=tools)
