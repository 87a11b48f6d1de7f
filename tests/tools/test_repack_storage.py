"""h5repack on deleted objects, virtual datasets, external storage and unallocated chunks."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from copies import assert_repack_fails, assert_repack_preserves_contents
from writer import create_base_file, write_master_file

from tools import OUR_BUILDS, SHIM


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("names", [("old", "kept"), ("kept", "old")])
def test_deleted_dataset_with_dimension_scale_is_not_copied(names, compression):
    with h5py.File("in.h5", "w") as file:
        file["x"] = np.arange(9000.0)
        for name in names:
            values = np.frombuffer(f"{name:8}".encode() * 9000, "f8")
            file.create_dataset(name, data=values, compression=compression).dims[0].attach_scale(file["x"])
    with h5py.File("in.h5", "a") as file:
        del file["old"]
    shutil.copy("in.h5", "copy.h5")
    for tools in OUR_BUILDS:
        assert tools("h5repack -f NONE in.h5 out.h5").status == 0
        assert b"kept    kept" in Path("out.h5").read_bytes()
        assert b"old     old" not in Path("out.h5").read_bytes()
        with h5py.File("out.h5") as file:
            assert file["kept"].dims[0][0] == file["x"]
        assert tools("h5diff in.h5 copy.h5").status == 0
    assert SHIM("h5repack in.h5 out.h5").status == 0 and SHIM("h5diff in.h5 out.h5").status == 0


def test_reference_to_unreadable_deleted_dataset_is_reported():
    with h5py.File("in.h5", "w") as file:
        # The raw data of this dataset is written last, so deleting it truncates the file.
        deleted_dataset = file.create_dataset("old", data=np.arange(9000), compression=1)
        file.create_group("g").attrs["to"], file["kept"] = deleted_dataset.ref, np.arange(999)
    with h5py.File("in.h5", "a") as file:
        del file["old"]
    assert_repack_fails("", '"/g" in "in.h5": attribute "to": a referenced object cannot be read')


def test_merge_copies_dimension_scale_but_not_other_attached_datasets():
    with h5py.File("part.h5", "w") as file:
        file["x"], file["linked"], file["other"] = [7, 8], [1, 2], np.array([b"unlinked"] * 2)
        for name in ("linked", "other"):
            file[name].dims[0].attach_scale(file["x"])
    with h5py.File("links.h5", "w") as file:
        file["d"] = h5py.ExternalLink("part.h5", "/linked")
    assert SHIM("h5repack --merge links.h5 in.h5").status == 0
    assert b"unlinked" not in Path("in.h5").read_bytes()
    # The dimension scale is now anonymous, and a second copy must keep it.
    assert_repack_preserves_contents()
    with h5py.File("out.h5") as file:
        assert list(file["d"].dims[0][0]) == [7, 8]


def write_virtual_file(path, source_path):
    with h5py.File(path, "w") as file:
        file["z"] = np.arange(3000)
        layout = h5py.VirtualLayout((3001,), "i8")
        layout[:3000] = h5py.VirtualSource(source_path, "z", (3000,))
        file.create_virtual_dataset("view", layout, fillvalue=-1)


def test_merged_virtual_dataset_keeps_its_values():
    write_virtual_file("part.h5", ".")
    with h5py.File("in.h5", "w") as file:
        file["view"], file["z"] = h5py.ExternalLink("part.h5", "/view"), np.zeros(3000, "i8")
    assert SHIM("h5repack --merge in.h5 out.h5").status == 0
    with h5py.File("out.h5") as file:
        assert list(file["view"]) == [*range(3000), -1]
    write_virtual_file("part.h5", "absent.h5")
    assert_repack_fails("--merge", 'in "absent.h5" is missing')


def test_virtual_dataset_with_missing_source_stays_virtual():
    os.makedirs("run/raw")
    write_virtual_file("run/raw/source.h5", ".")
    for source_path, vds_prefix, is_source_found in [
        ("source.h5", "", False),
        ("100%%.h5", "", False),
        ("source.h5", "/none:run/raw", True),
        ("source.h5", "${ORIGIN}/raw", True),
        ("raw/source.h5", "", True),
        ("run/raw/source.h5", "", True),
        ("/moved/source.h5", "run/raw", True),
    ]:
        write_virtual_file("run/in.h5", source_path)
        result = SHIM("h5repack -f GZIP=1 run/in.h5 out.h5", env={"HDF5_VDS_PREFIX": vds_prefix})
        assert result.status == 0 and ("remains a virtual dataset" in result.stderr) != is_source_found
        with h5py.File("out.h5") as file:
            assert file["view"][7] == 7 if is_source_found else file["view"].is_virtual


@pytest.mark.parametrize("options", ["-n", "-f GZIP=1"])
def test_external_dataset_keeps_fill_value_and_maximum_dimensions(options):
    Path("values.raw").touch()
    with h5py.File("in.h5", "w") as file:
        dcpl = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        dcpl.set_external(b"values.raw", 0, 4000)
        dcpl.set_fill_value(np.array(9))
        h5py.h5d.create(file.id, b"d", h5py.h5t.STD_I32BE, h5py.h5s.create_simple((600,), (1000,)), dcpl)
        file["d"][:] = np.arange(600)
    assert SHIM(f"h5repack {options} in.h5 out.h5").status == 0
    with h5py.File("out.h5") as file:
        assert (file["d"].fillvalue, file["d"].maxshape, file["d"][599]) == (9, (1000,), 599)


def test_rechunking_across_unallocated_chunk_uses_bounded_memory():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("d", (1000, 60, 60), "u1", chunks=(1, 60, 60))[:999] = 1
    assert SHIM("h5repack -l CHUNK=1000x1x1 in.h5 out.h5", "--as=200000000").status == 0
    assert SHIM("h5diff in.h5 out.h5").status == 0


def test_unwritten_strings_keep_fill_value():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("s", (400,), h5py.string_dtype(), chunks=(10,), fillvalue="none")[3] = "x"
    assert SHIM("h5repack in.h5 out.h5").status == 0
    with h5py.File("out.h5", "a") as file:
        assert list(file["s"][[2, 3, 399]]) == [b"none", b"x", b"none"]


def test_nbit_leaves_strings_unchanged():
    with h5py.File("in.h5", "w") as file:
        file["s"] = ["a"] * 400
    assert_repack_preserves_contents("-f NBIT")


def test_output_creation_failure_is_reported():
    create_base_file("in.h5").close()
    assert_repack_fails("--low=0 --high=1 -S PAGE", 'cannot write "out.h5": ')


@pytest.mark.parametrize("tools", OUR_BUILDS)
def test_verify_requires_virtual_sources_to_resolve_from_output_directory(tools):
    write_master_file("in.h5", 2)
    os.mkdir("subdirectory")
    assert tools("h5repack --verify in.h5 out.h5").status == 0
    result = tools("h5repack --verify in.h5 subdirectory/out.h5")
    assert result.status == 1 and "would not find its source files" in result.stderr
    assert os.listdir("subdirectory") == []
