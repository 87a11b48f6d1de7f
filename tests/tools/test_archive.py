"""h5repack for an archive: chunk shapes, format versions, paging, linked files, memory, and other programs' formats."""

import os
import shutil
import subprocess
import sys
import zlib

import h5py
import hdf5plugin
import numpy as np
import pytest
from copies import assert_repack_fails, assert_repack_preserves_contents
from virtual import write_virtual_file
from writer import write_master_file

from tools import BUILD_DIRECTORY, BUILD_PAIRS, OUR_BUILDS, SHIM, STOCK

OURS = OUR_BUILDS[2]


@pytest.mark.parametrize(
    ("shape", "buffer_size", "expected_chunks"),
    [
        ((9, 256, 256), "", (3, 256, 256)),
        ((3, 350, 350), "", (1, 350, 350)),
        ((2, 1024, 1024), "", (1, 256, 1024)),
        ((9, 256, 256), "8", (9, 256, 256)),
    ],
)
def test_a_filter_makes_chunks_of_about_one_mebibyte(shape, buffer_size, expected_chunks):
    with h5py.File("in.h5", "w") as file:
        file["d"] = np.ones(shape, "f4")
    assert SHIM("h5repack -f LZ4 in.h5 out.h5", env={"H5TOOLS_BUFSIZE": buffer_size}).status == 0
    with h5py.File("out.h5") as file:
        assert file["d"].chunks == expected_chunks


def test_high_bound_gives_a_file_that_hdf5_1_14_reads():
    inner = np.dtype([("flag", "?"), ("text", h5py.string_dtype()), ("pair", "f4", (2,))])
    with h5py.File("in.h5", "w", libver="latest") as file:
        file["type"], file.attrs["flag"] = np.dtype("i4,f8"), True
        file.create_dataset("table", data=np.array([(1, 2.0)], "i4,f8"), dtype=file["type"], compression=1)
        file["nested"] = np.array([(7, (True, "a", (1, 2)))], [("n", "i2"), ("inner", inner)])
    assert STOCK("h5dump in.h5").status == 1
    assert_repack_preserves_contents("--verify --high=4", tools=OURS)
    assert STOCK("h5dump out.h5").stdout == OURS("h5dump in.h5").stdout.replace("in.h5", "out.h5")


@pytest.mark.parametrize("options", ["--high=4", "-L --high=4"])
def test_high_bound_applies_to_a_dataset_with_a_plugin_filter(options):
    with h5py.File("in.h5", "w", libver="latest") as file:
        file.create_dataset("d", data=np.arange(3000), **hdf5plugin.BZip2())
    assert OURS(f"h5repack {options} in.h5 out.h5").status == 0
    assert STOCK("h5dump -H out.h5").status == 0
    with h5py.File("out.h5") as file:
        assert list(file["d"]) == list(range(3000))


@pytest.mark.parametrize(
    ("options", "expected_size"), [("-S page -G 4K", 4096), ("-a 64k", 65536), ("-a 8", 512)]
)
def test_a_small_user_block_is_padded(options, expected_size):
    with h5py.File("in.h5", "w", userblock_size=512) as file:
        file["d"] = np.arange(5000.0)
    with open("in.h5", "r+b") as file:
        file.write(b"MATLAB 7.3")
    assert SHIM(f"h5repack --verify {options} in.h5 out.h5").status == 0
    with h5py.File("out.h5") as copy, open("out.h5", "rb") as file:
        assert (copy.userblock_size, file.read(11)) == (expected_size, b"MATLAB 7.3\0")
    os.remove("out.h5")
    assert_repack_fails("-G 4M", "add -S PAGE")
    assert_repack_fails("-a 1000", "not a power of two")


def test_a_larger_copy_and_each_repeated_warning_are_reported():
    with h5py.File("in.h5", "w") as file:
        for index in range(30):
            file[f"d{index}"] = [index]
    assert "larger than the input" in SHIM("h5repack -f GZIP=1 in.h5 out.h5").stderr
    assert SHIM("h5repack -m 64K -f GZIP=1 in.h5 out.h5").stderr == ""
    assert "(and 29 more" in SHIM("h5repack -l CHUNK=1x1 in.h5 out.h5").stderr
    result = SHIM("h5repack -v --verify -l CHUNK=1x1 in.h5 out.h5")
    assert len(result.stderr.splitlines()) == 30 and result.stdout.endswith(
        'Verified: "out.h5" equals "in.h5".\n'
    )


@pytest.mark.parametrize("tools", OUR_BUILDS)
@pytest.mark.parametrize("is_unlimited", [False, True])
def test_verify_compares_the_values_of_other_source_files(tools, is_unlimited):
    os.mkdir("origin"), os.mkdir("archive")
    max_shape, stop = ((None,), h5py.h5s.UNLIMITED) if is_unlimited else (None, 4)
    layout = h5py.VirtualLayout((4,), "i8", maxshape=max_shape)
    layout[:stop] = h5py.VirtualSource("frames.h5", "d", (4,), maxshape=max_shape)[:stop]
    with h5py.File("origin/frames.h5", "w") as frames, h5py.File("origin/master.h5", "w") as master:
        frames.create_dataset("d", data=[1, 2, 3, 4], maxshape=max_shape)
        master.create_virtual_dataset("all", layout)
    command = "h5repack --verify origin/master.h5 archive/master.h5"
    assert tools(command).status == 1 and os.listdir("archive") == []
    assert tools("h5repack --verify origin/frames.h5 archive/frames.h5").status == 0
    assert tools(command).status == 0 and sorted(os.listdir("archive")) == ["frames.h5", "master.h5"]
    with h5py.File("archive/frames.h5", "a") as frames:
        frames["d"][3] = 9
    assert 'differs from the input at "/all"' in tools(command).stderr


def test_a_link_that_dangles_in_the_copy_is_named():
    os.mkdir("archive")
    write_master_file("in.h5", 1)
    assert SHIM("h5repack in.h5 out.h5").stderr == ""
    assert '"/links/part0" is an external link that dangles' in SHIM("h5repack in.h5 archive/out.h5").stderr
    shutil.copy("part0.h5", "archive")
    assert SHIM("h5repack in.h5 archive/out.h5").stderr == ""


def test_none_keeps_a_dataset_virtual():
    with h5py.File("source.h5", "w") as file:
        file["d"] = np.arange(4, dtype="i4")
    write_virtual_file("in.h5", [4], "source.h5")
    for options, is_virtual in [
        ("-f GZIP=1", False),
        ("-f GZIP=1 -f /d:NONE", True),
        ("-f d:none -l CONTI", True),
    ]:
        assert ("the copy stores its values" in SHIM(f"h5repack {options} in.h5 out.h5").stderr) != is_virtual
        with h5py.File("out.h5") as file:
            assert file["d"].is_virtual == is_virtual


def measure_peak_bytes(tools, command, env=None):
    """Returns the peak memory of the tool alone. A child of this process would start with ours."""
    script = (
        "import os, sys; print(os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    )
    program, *arguments = command.split()
    output = subprocess.check_output(
        [sys.executable, "-Sc", script, *tools.launcher, tools.bin_directory / program, *arguments],
        env=env or {},
    )
    return 1024 * int(output.split()[-1])


def test_decoded_chunks_count_against_the_buffer_size():
    chunk = zlib.compress(np.ones(8 << 20, "i4").tobytes(), 1)
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset("d", (12, 8 << 20), "i4", chunks=(1, 8 << 20), compression=1)
        for row_index in range(12):
            dataset.id.write_direct_chunk((row_index, 0), chunk)
    env = {"H5TRAV_THREADS": "16", "H5TOOLS_BUFSIZE": "32"}
    assert measure_peak_bytes(OURS, "h5dump -d d -s 0,0 -c 12,30000 -o values.txt in.h5", env) < 80 << 20


def test_long_strings_are_read_in_pieces():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("d", data=[f"{index:020000}" for index in range(3000)], dtype=h5py.string_dtype())
    peaks = [measure_peak_bytes(tools, "h5dump -o values.txt in.h5") for tools in BUILD_PAIRS[2]]
    assert peaks[1] < peaks[0]
    assert_repack_preserves_contents("--verify -l CHUNK=7")


def test_few_long_strings_count_against_the_buffer_size():
    for path in "a.h5", "b.h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("d", data=["x" * 100_000] * 500, dtype=h5py.string_dtype())
    assert measure_peak_bytes(OURS, "h5diff a.h5 b.h5", {"H5TOOLS_BUFSIZE": "1"}) < 60 << 20


def test_a_chunk_larger_than_the_buffer_is_read_once():
    with h5py.File("a.h5", "w") as file:
        values = np.random.default_rng(0).integers(0, 999, (400, 3000))
        file.create_dataset("d", data=values, chunks=(400, 1000), compression=1)
    shutil.copy("a.h5", "b.h5")
    result = SHIM("h5diff a.h5 b.h5", env={"H5TOOLS_BUFSIZE": "0.25"})
    assert result.status == 0 and result.bytes_read < 2.2 * os.path.getsize("a.h5")


# Each reader brings its own libhdf5, so each runs in its own process. A script defines write() and read().
FORMAT_SCRIPTS = {
    "netCDF-4": """
import netCDF4
def write(path):
    with netCDF4.Dataset(path, "w") as data:
        data.createDimension("time", None), data.createDimension("x", 300)
        data.createVariable("name", str, ("x",))[0] = "é"
        variable = data.createGroup("model").createVariable("t", "f4", ("time", "x"), fill_value=-9)
        variable[:3], variable.units = 1.5, "K"
def read(path):
    data = netCDF4.Dataset(path)
    variable = data["model/t"]
    return str(data), variable.dimensions, variable.__dict__, variable[:].tolist(), data["name"][:].tolist()
""",
    "NeXus": """
from nexusformat import nexus
def write(path):
    entry = nexus.NXentry(nexus.NXdata(nexus.NXfield(range(900), name="counts"), nexus.NXfield(range(900), name="angle")))
    nexus.NXroot(entry).save(path)["entry"].makelink(entry["data/counts"])
def read(path):
    root = nexus.nxload(path)
    return root.tree, root["entry/counts"].nxdata.tolist()
""",
    "AnnData": """
import anndata, pandas, scipy.sparse
def write(path):
    cells = pandas.DataFrame({"kind": pandas.Categorical(["a", "b"] * 50)}, index=[f"c{n}" for n in range(100)])
    anndata.AnnData(scipy.sparse.eye_array(100, format="csr"), cells, uns={"note": "é"}).write_h5ad(path)
def read(path):
    data = anndata.read_h5ad(path)
    return data.X.toarray().tolist(), data.obs.to_dict(), dict(data.uns)
""",
    "MATLAB": f"""
import pymatreader, shutil
def write(path):
    shutil.copy("{BUILD_DIRECTORY}/samples/pymatreader/v73.mat", path)
def read(path):
    return repr(pymatreader.read_mat(path))
""",
    "PyTables": """
import tables
def write(path):
    with tables.open_file(path, "w", filters=tables.Filters(5, "blosc")) as file:
        file.create_table("/", "rows", {"n": tables.Int32Col(), "s": tables.StringCol(4)}).append([(1, b"ab")] * 999)
def read(path):
    with tables.open_file(path) as file:
        return file.root.rows[:].tolist()
""",
}


@pytest.mark.parametrize("format_name", FORMAT_SCRIPTS)
def test_the_own_reader_of_a_format_reads_the_copy(format_name):
    def run_script(statement):
        subprocess.run([sys.executable, "-c", FORMAT_SCRIPTS[format_name] + statement], check=True)

    run_script("write('in.h5')")
    for options, path in [("", "plain.h5"), ("-m 1K -f SHUF -f GZIP=4 --low=2 -S PAGE -G 4K", "packed.h5")]:
        assert OURS(f"h5repack --verify {options} in.h5 {path}").status == 0
    run_script("assert read('in.h5') == read('plain.h5') == read('packed.h5')")
